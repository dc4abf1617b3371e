import copy
import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forestay.api.errors import StatusError
from forestay.apiserver.fields.last_applied import ANNOTATION
from forestay.apiserver.fields.manager import FieldManager, unchanged
from tests.apiserver.fields.sample import SCHEMA, widget


@pytest.fixture
def fields():
    ticks = itertools.count()
    return FieldManager(SCHEMA, now=lambda: f"2030-01-01T00:00:{next(ticks):02}Z")


def owners(obj):
    return {entry["manager"]: entry["fieldsV1"] for entry in obj["metadata"].get("managedFields", [])}


def refusal(call, *args, **options):
    with pytest.raises(StatusError) as caught:
        call(*args, **options)
    return caught.value


def test_an_update_takes_what_it_changes(fields):
    live = fields.update(None, widget({"title": "a", "size": 1}, finalizers=["x/y"]), "first")
    live = fields.update(live, widget({"title": "a", "size": 2}, finalizers=["x/y"]), "second")
    assert owners(live) == {
        "first": {
            "f:metadata": {"f:finalizers": {".": {}, 'v:"x/y"': {}}},
            "f:spec": {".": {}, "f:title": {}},
        },
        "second": {"f:spec": {"f:size": {}}},
    }


def test_changing_anothers_field_conflicts_unless_forced(fields):
    live = fields.apply(None, widget({"ports": [{"number": 1, "name": "a"}]}), "first")
    change = widget({"ports": [{"number": 1, "name": "b"}]})
    error = refusal(fields.apply, live, change, "second")
    assert (error.code, error.reason) == (409, "Conflict")
    assert error.details["causes"] == [
        {
            "reason": "FieldManagerConflict",
            "message": 'conflict with "first"',
            "field": '.spec.ports[number=1,protocol="TCP"].name',
        }
    ]
    forced = fields.apply(live, change, "second", force=True)
    assert forced["spec"] == change["spec"]
    assert "f:name" not in json.dumps(owners(forced)["first"])


def test_a_dropped_field_goes_with_its_last_owner(fields):
    live = fields.apply(None, widget({"title": "a", "size": 1}), "first")
    live = fields.apply(live, widget({"title": "a", "size": 1}), "second")
    live = fields.apply(live, widget({"title": "a"}), "first")
    assert live["spec"] == {"title": "a", "size": 1}
    assert fields.apply(live, widget({"title": "a"}), "second")["spec"] == {"title": "a"}


def test_a_value_that_loses_its_last_part_stays_valid(fields):
    live = fields.apply(None, widget({"values": {"a": 1}}), "user")
    assert fields.apply(live, widget({"values": {}}), "user")["spec"] == {"values": {}}


def test_true_is_not_one(fields):
    live = fields.apply(None, widget({"values": {"a": [1]}}), "first")
    assert refusal(fields.apply, live, widget({"values": {"a": [True]}}), "second").code == 409


def test_merged_items_keep_the_appliers_order_and_the_others_places(fields):
    live = fields.apply(None, widget({"tags": ["a", "b", "c", "d"]}), "first")
    assert fields.apply(live, widget({"tags": ["x", "b", "y"]}), "second")["spec"]["tags"] == list("axbcdy")
    assert fields.apply(live, widget({"tags": ["c", "a"]}), "second")["spec"]["tags"] == list("bcda")


def test_each_endpoint_owns_only_what_it_writes(fields):
    both = widget({"title": "a"}, labels={"a": "b"}) | {"status": {"observedGeneration": 1}}
    live = fields.apply(None, both, "user")
    live = fields.apply(live, both, "controller", subresource="status")
    assert owners(live)["controller"] == {"f:status": {"f:observedGeneration": {}}}
    assert owners(live)["user"].keys() == {"f:metadata", "f:spec"}


def test_a_write_that_changes_nothing_keeps_its_times(fields):
    live = fields.apply(None, widget({"title": "a"}), "user")
    assert fields.apply(live, widget({"title": "a"}), "user") == live
    assert fields.update(live, widget({"title": "a"}), "other") == live
    later = fields.apply(live, widget({"title": "a"}) | {"status": {}}, "user")
    del later["status"]
    assert later != live
    assert unchanged(live, later)
    assert not unchanged(live, fields.apply(live, widget({"title": "a"}), "sharer"))


def test_a_write_may_replace_or_clear_the_owners(fields):
    live = fields.update(None, widget({"title": "a"}), "first")
    renamed = [live["metadata"]["managedFields"][0] | {"manager": "heir"}]
    replacing = widget({"title": "a"}, managedFields=renamed)
    assert owners(fields.update(live, replacing, "x")).keys() == {"heir"}
    assert owners(fields.update(live, replacing, "x", subresource="status")).keys() == {"first"}

    cleared = fields.update(live, widget({"title": "b"}, managedFields=[{}]), "x")
    assert owners(fields.update(cleared, widget({"title": "c"}), "x")) == {}
    assert "before-first-apply" in refusal(fields.apply, cleared, widget({"title": "c"}), "x").message


@pytest.mark.parametrize(
    "damage", [{"operation": "Other"}, {"time": "soon"}, {"fieldsV1": {"k:{": {}}}, {"apiVersion": "v0"}]
)
def test_entries_that_cannot_be_read_lose_nothing(fields, damage):
    live = fields.update(None, widget({"title": "a"}), "first")
    entry = live["metadata"]["managedFields"][0] | {"manager": "heir"} | damage
    assert fields.update(live, widget({"title": "a"}, managedFields=[entry]), "x") == live


def test_kubectl_takes_over_only_what_still_matches_the_annotation(fields):
    recorded = {ANNOTATION: json.dumps(widget({"title": "a", "size": 1}))}
    live = fields.update(None, widget({"title": "a", "size": 2}, annotations=recorded), "client-side")
    error = refusal(fields.apply, live, widget({"title": "b", "size": 3}), "kubectl")
    assert [cause["field"] for cause in error.details["causes"]] == [".spec.size"]
    assert refusal(fields.apply, live, widget({"title": "b"}), "other").code == 409
    moved = fields.apply(live, widget({"title": "b"}), "kubectl")
    assert json.loads(moved["metadata"]["annotations"][ANNOTATION]) == widget({"title": "b"})


def test_the_oldest_updaters_are_folded_into_one(fields):
    live = None
    for count in range(1, 14):
        live = fields.update(live, widget({"tags": [str(n) for n in range(count)]}), f"writer-{count}")
    assert list(owners(live)) == ["ancient-changes", *(f"writer-{count}" for count in range(5, 14))]
    assert owners(live)["ancient-changes"]["f:spec"]["f:tags"].keys() == {
        ".",
        *(f'v:"{n}"' for n in range(4)),
    }


def test_a_list_that_became_atomic_is_owned_whole(fields):
    live = fields.apply(None, widget({"tags": ["a"]}), "first")
    schema = copy.deepcopy(SCHEMA)
    del schema["properties"]["spec"]["properties"]["tags"]["x-kubernetes-list-type"]
    assert refusal(FieldManager(schema).apply, live, widget({"tags": ["b"]}), "second").code == 409


def test_a_body_that_cannot_be_merged_is_refused_with_every_problem(fields):
    spec = {"title": 1.1, "tags": ["a", "a"], "ports": [None], "size": True}
    error = refusal(fields.apply, None, widget(spec), "user")
    assert error.code == 422
    named = [cause["field"] for cause in error.details["causes"]]
    assert named == ["spec.title", "spec.tags[1]", "spec.ports[0]", "spec.size"]
    assert "quote it" in error.message
    unknown = refusal(fields.apply, None, widget({"titel": "a"}), "user")
    assert (unknown.code, "spec.titel: unknown field" in unknown.message) == (400, True)
    assert refusal(fields.apply, None, widget({}, managedFields=[]), "user").code == 400


NAMES = st.sampled_from(["title", "pace", "paces", "tags", "ports", "number", "selector", "values", "files"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 1) | st.just("a"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)
WRITES = st.tuples(st.booleans(), st.sampled_from("ab"), st.dictionaries(NAMES, VALUES, max_size=2))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(WRITES, max_size=5))
def test_any_body_is_managed_or_refused_and_no_argument_changes(writes):
    fields, live = FieldManager(SCHEMA), None
    for applying, manager, spec in writes:
        body = widget(spec)
        before = copy.deepcopy((live, body))
        try:
            new = (fields.apply if applying else fields.update)(live, body, manager)
        except StatusError as error:
            assert applying and error.code in (400, 409, 422)
            new = live
        assert (live, body) == before
        live = new
