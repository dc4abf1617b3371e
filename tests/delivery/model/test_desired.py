"""From stored content to the objects that are written."""

import copy

import pytest

from forestay.api.ledger import Content
from forestay.delivery.failures import Retryable, Stalled
from forestay.delivery.model.desired import release_digests
from tests.delivery.building import MARK, desired, hook, manifest, release, widget_definition


def bodies(*manifests, **options):
    return [target.body for target in desired(release(*manifests), **options).objects.values()]


def test_an_object_gets_its_namespace_and_marks_and_loses_what_the_server_sets():
    exported = manifest(
        "ConfigMap",
        "map",
        {"forestay.dev/owner": "forged"},
        metadata={"uid": "1", "resourceVersion": "2"},
        status={},
    )
    stored = copy.deepcopy(exported)
    [body] = bodies(exported)
    assert body == {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "name": "map",
            "namespace": "shop",
            "labels": {"forestay.dev/managed": "default"},
            "annotations": {"forestay.dev/owner": MARK},
        },
    }
    assert exported == stored


def test_scope_comes_from_the_cluster_or_from_a_crd_beside_the_object():
    misplaced = manifest("Namespace", "other", metadata={"namespace": "shop"})
    elsewhere = manifest("Secret", "login", metadata={"namespace": "other"})
    found = bodies(misplaced, elsewhere, manifest("Widget", "widget"), widget_definition())
    assert [each["metadata"].get("namespace") for each in found] == [None, "other", "shop", None]


def test_the_destination_namespace_is_left_out_unless_it_may_be_written():
    namespaces = manifest("Namespace", "shop"), manifest("Namespace", "other")
    assert [each["metadata"]["name"] for each in bodies(*namespaces, writes_namespace=False)] == ["other"]
    assert len(bodies(*namespaces)) == 2


def test_string_data_becomes_data_and_wins():
    [body] = bodies(
        manifest("Secret", "login", data={"a": "b2xk", "b": "b2xk"}, stringData={"a": "new", "c": None})
    )
    assert (body["data"], "stringData" in body) == ({"a": "bmV3", "b": "b2xk", "c": ""}, False)


def test_the_pull_secret_is_added_once_and_only_in_the_destination():
    def pod(name, namespace, *secrets):
        spec = {"imagePullSecrets": [{"name": each} for each in secrets]}
        return manifest("Pod", name, metadata={"namespace": namespace}, spec=spec)

    pods = pod("a", "shop", "own"), pod("b", "shop", "pull"), pod("c", "other")
    found = bodies(*pods, registry_auth="pull")
    assert [[each["name"] for each in body["spec"]["imagePullSecrets"]] for body in found] == [
        ["own", "pull"],
        ["pull"],
        [],
    ]


def test_every_problem_is_listed_with_its_file():
    with pytest.raises(Stalled) as caught:
        bodies(
            manifest("ConfigMap", "twice"),
            manifest("ConfigMap", "twice", metadata={"namespace": "shop"}, data={"a": "b"}),
            hook("ConfigMap", "twice", "pre-install"),
            manifest("ConfigMap", "flag", {"forestay.dev/prune": False}),
            manifest("ConfigMap", "late", {"forestay.dev/wave": "soon"}),
            manifest("Secret", "pin", stringData={"pin": 987654}),
            manifest("Gadget", "unknown"),
        )
    assert sorted(caught.value.message.split("\n- ")[1:]) == [
        "3.yaml: ConfigMap flag: metadata.annotations[forestay.dev/prune] must be a string; quote it",
        "4.yaml: ConfigMap late: the annotation forestay.dev/wave must be a whole number",
        "5.yaml: Secret pin: stringData.pin must be a string; quote it",
        "6.yaml: the cluster serves no kind Gadget in example.com/v1",
        "ConfigMap shop/twice is declared twice: in 0.yaml and in 1.yaml",
        "ConfigMap shop/twice is declared twice: in 0.yaml and, as a hook, in 2.yaml",
    ]


def test_an_unknown_kind_alone_is_worth_another_try():
    with pytest.raises(Retryable, match="install its CRD"):
        desired(release(manifest("Gadget", "unknown"))).require_served()


def test_hooks_may_share_a_name_but_not_an_event_too():
    first = hook("Job", "migrate", "pre-install")
    assert len(desired(release(first, hook("Job", "migrate", "pre-upgrade"))).hooks) == 2
    with pytest.raises(Stalled, match="shop/migrate is declared twice"):
        desired(release(first), release(hook("Job", "migrate", "pre-upgrade,pre-install"), name="other"))


def test_a_digest_follows_what_is_written_and_not_files_or_order():
    def digest(*manifests, namespace="shop", salt="salt", wave=0):
        return release_digests(Content(namespace=namespace, releases=[release(*manifests, wave=wave)]), salt)[
            "web"
        ]

    a, b = manifest("ConfigMap", "a"), manifest("ConfigMap", "b")
    assert digest(a, b) == digest(b, a)
    others = [digest(a, b), digest(a, hook("Job", "c", "pre-install")), digest(a, namespace="other")]
    assert len({digest(a), digest(a, salt="other"), digest(a, wave=1), *others}) == 6
