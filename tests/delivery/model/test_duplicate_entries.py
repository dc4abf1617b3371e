"""Items and whole objects that a render holds twice."""

import copy

import pytest

from forestay.delivery.failures import Stalled
from forestay.delivery.model.duplicate_entries import without_repeats
from tests.delivery.building import desired, hook, manifest, release, widget_definition


def folded(pod=None, **container):
    body = manifest("Pod", "web", spec={"containers": [{"name": "main", **container}], **(pod or {})})
    before = copy.deepcopy(body)
    result, warnings = without_repeats(body)
    assert body == before
    return result["spec"] | result["spec"]["containers"][0], warnings


def env(*pairs):
    return [dict(zip(("name", "value"), pair.split("="), strict=True)) for pair in pairs]


def test_each_variable_ends_with_the_value_that_the_kubelet_would_give_it():
    spec, warnings = folded(env=env("A=1", "B=$(A) $$(A)", "A=$(A):2", "A=$(A):3", "C=$(A)"))
    assert spec["env"] == env("B=1 $$(A)", "A=1:2:3", "C=$(A)")
    assert warnings == ["the container main lists A more than once in env; the last wins"]


def test_a_first_value_that_is_used_and_cannot_be_written_out_is_refused():
    first = {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    assert folded(env=[first, *env("A=2")])[0]["env"] == env("A=2")
    with pytest.raises(ValueError, match="another name"):
        folded(env=[first, *env("A=$(A)-2")])


def test_other_lists_are_folded_only_where_nothing_is_lost():
    aliases = [{"ip": "10.0.0.1", "hostnames": [name]} for name in "ab"]
    ports = [{"containerPort": 80, "name": "http"}, {"containerPort": 80, "protocol": "TCP"}]
    spec, warnings = folded({"hostAliases": aliases, "imagePullSecrets": [{"name": "a"}] * 2}, ports=ports)
    assert spec["hostAliases"] == [{"ip": "10.0.0.1", "hostnames": ["a", "b"]}]
    assert (spec["imagePullSecrets"], spec["ports"], len(warnings)) == (
        [{"name": "a"}],
        [ports[0] | ports[1]],
        3,
    )
    named = [{"containerPort": 80, "name": name} for name in ("http", "metrics")]
    assert folded(ports=named)[0]["ports"] == named


@pytest.mark.parametrize("malformed", ["text", [None, None], [{"name": []}] * 2, [{}, {}]])
def test_a_malformed_list_is_left_for_the_cluster_to_refuse(malformed):
    assert folded(env=malformed)[0]["env"] == malformed


def test_equal_copies_of_an_object_count_once_in_the_earliest_wave():
    both = release(widget_definition(), widget_definition(), name="late", wave=1)
    [target] = desired(both, release(widget_definition(), name="early")).objects.values()
    assert target.release == "early"
    assert len(desired(release(*[hook("Job", "migrate", "pre-install")] * 2)).hooks) == 1
    with pytest.raises(Stalled, match="declared twice"):
        desired(release(manifest("ConfigMap", "a"), manifest("ConfigMap", "a", data={"b": "c"})))
