import pytest

from forestay.api.application import IgnoredDifference
from forestay.api.content import Manifest, Release
from forestay.api.ledger import Content
from forestay.delivery.model.desired import build
from forestay.delivery.model.shed_claims import as_written, check_autoscaled, shed_claims
from forestay.kube.discovery import Resource


def database(replicas, when_scaled="Delete", start=0, pods=0):
    spec = {
        "replicas": replicas,
        "ordinals": {"start": start},
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": when_scaled},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
    }
    head = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}}
    return head | {"spec": spec, "status": {"replicas": pods}}


@pytest.mark.parametrize(
    ("live", "predicted", "ordinals"),
    [
        (database(3), database(1), [1, 2]),
        (database(1), database(0), [0]),
        (database(1), database(3), []),
        (database(3), database(1, "Retain"), []),
        (database(3, "Retain"), database(2), [2]),
        (database(2), database(2, start=1), [0]),
        (database(1, "Retain", pods=2), database(1), [1]),
        (database(1, pods=2), database(1), []),
    ],
)
def test_the_claims_that_a_write_sheds(live, predicted, ordinals):
    assert shed_claims(live, predicted) == [f"data-db-{each}" for each in ordinals]


@pytest.mark.parametrize("annotations", [{}, {"helm.sh/hook": "post-install"}])
def test_an_autoscaler_in_the_render_needs_the_consent_beforehand(annotations):
    target = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"}
    head = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "db"}}
    head["metadata"]["annotations"] = annotations
    bodies = [database(2), head | {"spec": {"scaleTargetRef": target}}]
    release = Release(name="", objects=[Manifest(file="a.yaml", body=each) for each in bodies])
    kinds = {key: Resource(*key, "", True) for key in ((each["apiVersion"], each["kind"]) for each in bodies)}
    desired = build(Content(namespace="shop", releases=[release]), "", kinds, "mark", bool)
    assert "pruneVolumes: true" in check_autoscaled(desired, has_consent=False).message
    assert check_autoscaled(desired, has_consent=True).allowed


def test_without_a_dry_run_replicas_count_unless_they_are_left_to_others():
    live, rule = database(2), IgnoredDifference(kind="StatefulSet", json_pointers=["/spec/replicas"])
    assert shed_claims(live, as_written(live, database(1), [])) == ["data-db-1"]
    assert shed_claims(live, as_written(live, database(1), [rule])) == []
    assert shed_claims(live, as_written(live, database(None), [])) == []
