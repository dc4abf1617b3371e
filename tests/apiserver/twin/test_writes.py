"""Hand-picked writes. The pair compares every answer; `expect` makes sure that a case is the one meant."""

import json

import pytest

from forestay.apiserver.fields.last_applied import ANNOTATION
from tests.apiserver.twin import differences
from tests.apiserver.twin.pair import APPLY_PATCH, JSON_PATCH, MERGE_PATCH, SOME_TIME

OWNER = {"apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": "1"}
METADATA_CASES = {
    "bad-name": {"name": "Not_A_Name"},
    "no-name": {"name": ""},
    "name-with-slash": {"name": "a/b"},
    "other-namespace": {"namespace": "default"},
    "generated-name": {"name": "", "generateName": "twin-generated-"},
    "bad-prefix": {"name": "", "generateName": "Generated-"},
    "version": {"resourceVersion": "1"},
    "set-by-server": {"uid": "mine", "generation": 7, "creationTimestamp": SOME_TIME, "selfLink": "/x"},
    "deleting": {"deletionTimestamp": SOME_TIME, "deletionGracePeriodSeconds": 5},
    "bad-time": {"creationTimestamp": "yesterday"},
    "empties": {"annotations": {}, "finalizers": [], "ownerReferences": None, "creationTimestamp": None},
    "null-label": {"labels": {"a": None}},
    "bad-labels": {"labels": {"not a key": "not a value"}},
    "label-number": {"labels": {"a": 1}},
    "labels-list": {"labels": []},
    "big-annotation": {"annotations": {"a": "x" * 262144}},
    "bare-finalizer": {"finalizers": ["bare"]},
    "repeated-finalizer": {"finalizers": ["example.com/a", "example.com/a"]},
    "both-policies": {"finalizers": ["orphan", "foregroundDeletion"]},
    "repeated-owner": {"ownerReferences": [OWNER, OWNER]},
    "incomplete-owner": {"ownerReferences": [{"uid": "1"}]},
    "two-controllers": {"ownerReferences": [OWNER | {"controller": True, "uid": uid} for uid in "12"]},
    "unknown": {"lables": {"a": "b"}},
    "empty-entry": {"managedFields": [{}]},
    "broken-entry": {"managedFields": [{"manager": "x", "operation": "Other"}]},
}
BODY_CASES = {
    "no-spec": {"spec": None},
    "spec-list": {"spec": []},
    "wrong-types": {"spec": {"source": {"repoURL": 1}, "syncPolicy": {"automated": "yes", "historyMax": -1}}},
    "status": {"status": {"observedGeneration": 4}},
    "unknown": {"other": 1},
    "no-kind": {"kind": None},
    "other-kind": {"kind": "Other"},
    "no-version": {"apiVersion": None},
    "other-version": {"apiVersion": "forestay.dev/v9"},
    "no-metadata": {"metadata": None},
    "metadata-text": {"metadata": "a"},
}
SPEC_CASES = {
    "nulls": {"allow": None, "syncPolicy": {"automated": None}},
    "null-item": {"allow": {"secrets": [None]}},
    "whole-float": {"syncPolicy": {"historyMax": 3.0}},
    "fraction": {"syncPolicy": {"historyMax": 3.5}},
    "beyond-int64": {"syncPolicy": {"historyMax": 2**63}},
}


@pytest.mark.parametrize("case", METADATA_CASES)
def test_metadata_of_a_new_object(pair, case):
    body = pair.object()
    body["metadata"] |= METADATA_CASES[case]
    differs = differences.DRY_CREATE_WITH_VERSION if case == "version" else None
    pair.send("POST", pair.collection, body, dryRun="All", differs=differs)


@pytest.mark.parametrize("method", ["PUT", "PATCH"])
@pytest.mark.parametrize("case", METADATA_CASES)
def test_metadata_of_a_changed_object(applications, method, case):
    live = applications.create()
    base = live["metadata"] if method == "PUT" else {}
    body = (live if method == "PUT" else {}) | {"metadata": base | METADATA_CASES[case]}
    applications.send(method, applications.path(), body, dryRun="All")


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH"])
@pytest.mark.parametrize("case", [*BODY_CASES, *SPEC_CASES])
def test_odd_bodies_are_answered_as_by_a_crd(applications, method, case):
    base = applications.object() if method == "POST" else applications.create()
    change = BODY_CASES.get(case) or {"spec": base["spec"] | SPEC_CASES[case]}
    body = change if method == "PATCH" else {key: v for key, v in (base | change).items() if v is not None}
    path = applications.collection if method == "POST" else applications.path()
    differs = differences.INVALID_PATCH if (method, case) == ("PATCH", "no-version") else None
    applications.send(method, path, body, differs=differs)


@pytest.mark.parametrize("media", [None, "application/yaml", MERGE_PATCH, JSON_PATCH, APPLY_PATCH])
@pytest.mark.parametrize("text", ["", "{", "[]", "null", "1", "{}"])
def test_bodies_that_are_no_object(applications, media, text):
    applications.create()
    method = "PATCH" if "patch" in (media or "") else "PUT"
    applications.send(method, applications.path(), text, media=media, fieldManager="test")


@pytest.mark.parametrize("validation", ["Strict", "Warn", "Ignore", "", "Other"])
@pytest.mark.parametrize("how", ["create", "replace", "merge", "json", "status"])
def test_unknown_and_repeated_fields_are_treated_as_by_a_crd(applications, validation, how):
    pair = applications
    body = pair.object() if how == "create" else pair.create()
    body["spec"]["typo"] = body["metadata"]["typo"] = 1
    text = json.dumps(body).replace('"spec": {', '"spec": {"allow": {}, "allow": {}, ', 1)
    request = {
        "create": ("POST", pair.collection, text),
        "replace": ("PUT", pair.path(), text),
        "merge": ("PATCH", pair.path(), text),
        "json": ("PATCH", pair.path(), [{"op": "add", "path": "/spec/typo", "value": 1, "other": 1}]),
        "status": ("PUT", pair.path(subresource="status"), text),
    }[how]
    pair.send(*request, media=JSON_PATCH if how == "json" else None, fieldValidation=validation)


def test_a_post_to_an_objects_path_creates_that_object_only(applications):
    pair = applications
    pair.send("POST", pair.path(), pair.object(), expect=201)
    pair.send("POST", pair.path(), pair.object("b"), differs=differences.CREATE_UNDER_ANOTHER_NAME)


@pytest.mark.parametrize("media", [MERGE_PATCH, JSON_PATCH])
@pytest.mark.parametrize("text", ["{", "1"])
def test_a_missing_object_counts_before_a_malformed_patch(applications, media, text):
    applications.send("PATCH", applications.path(), text, media=media, expect=404)


def test_names_and_versions_are_checked(pair):
    live = pair.create()
    pair.send("POST", pair.collection, pair.object(), expect=409)
    pair.send("POST", pair.collection, pair.object(), dryRun="All", expect=409)
    pair.send(
        "POST", pair.collection, pair.object("b", resourceVersion="1"), differs=differences.MALFORMED_REQUEST
    )
    pair.send("PUT", pair.path(), pair.object(), expect=422)
    pair.send("PUT", pair.path("b"), pair.object("b", resourceVersion="1"), expect=404)
    pair.send("PUT", pair.path("b"), live, expect=400)
    pair.send("PATCH", pair.path("b"), {}, expect=404)
    assert pair.send("PUT", pair.path(), live, expect=200) == live
    pair.send("PATCH", pair.path(), {"metadata": {"labels": {"a": "b"}}}, expect=200)
    pair.send("PUT", pair.path(), live, expect=409)
    pair.send("PUT", pair.path(subresource="status"), live, expect=409)


def test_a_create_needs_its_namespace(applications):
    path = applications.collection.replace("/twin/", "/no-such-namespace/")
    applications.send("POST", path, applications.object(), expect=404)
    applications.apply(applications.object(), "a", f"{path}/{applications.name()}", expect=404)


@pytest.mark.parametrize(
    "params",
    [{"dryRun": "Some"}, {"fieldManager": "x" * 129}, {"fieldManager": "a\tb"}, {"force": "true"}],
    ids=["dry-run", "long-manager", "unprintable-manager", "force"],
)
@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_bad_options_are_answered_as_by_a_crd(applications, method, params):
    body = applications.object() if method == "POST" else applications.create()
    path = applications.collection if method == "POST" else applications.path()
    applications.send(method, path, None if method == "DELETE" else body, **params)


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "test", "path": "/spec/source/repoURL", "value": "other"},
        {"op": "remove", "path": "/spec/nothing"},
        {"op": "remove", "path": "/spec/source"},
        {"op": "add", "path": "/spec/allow/secrets/-", "value": "a"},
        {"op": "move", "from": "/metadata/labels", "path": "/metadata/annotations"},
        {"op": "replace", "path": "/metadata/resourceVersion", "value": "1"},
        {"op": "remove", "path": "/metadata/resourceVersion"},
        {"op": "other", "path": "/spec"},
        {"path": "/spec"},
    ],
    ids=lambda operation: f"{operation.get('op')}{operation['path']}",
)
def test_json_patches_work_as_on_a_crd(applications, operation):
    applications.create()
    applications.send("PATCH", applications.path(), [operation], media=JSON_PATCH)


@pytest.mark.parametrize(
    "media", ["application/strategic-merge-patch+json", "application/json", "text/plain"]
)
def test_other_patch_types_are_refused(applications, media):
    applications.create()
    applications.send("PATCH", applications.path(), {}, media=media, expect=415)


def test_what_an_apply_needs(pair):
    body = pair.object()
    pair.send("PATCH", pair.path(), body, media=APPLY_PATCH, expect=422)
    pair.apply(body, "a", pair.path("b"), expect=400)
    pair.apply(body, "a", pair.path(subresource="status"), expect=404)
    pair.apply(pair.object(uid="other"), "a", expect=409)
    pair.apply(body | {"kind": "Other"}, "a", expect=400)
    live = pair.apply(body, "a", expect=201)
    pair.apply(live, "a", expect=400)
    pair.apply(pair.object(uid="other"), "a")
    pair.apply(pair.object(resourceVersion="1"), "a", expect=409)
    pair.apply({key: value for key, value in body.items() if key != "metadata"}, "b")
    assert pair.apply(pair.object(creationTimestamp=None), "a", expect=200)["spec"] == live["spec"]


def test_an_apply_that_creates_ignores_a_version(pair):
    pair.apply(pair.object(resourceVersion="1"), "a", expect=201)


def test_an_applied_null_is_refused_along_with_the_other_problems(applications):
    spec = {"allow": None, "syncPolicy": {"historyMax": -1, "automated": None}}
    refusal = applications.apply(applications.object(spec=spec), "a", expect=422)
    assert [field for field, _ in refusal["causes"]] == ["spec.allow", "spec.syncPolicy.historyMax"]


def test_an_apply_may_be_yaml(applications):
    text = f"""
        apiVersion: forestay.dev/v1alpha1
        kind: Application
        metadata: {{name: {applications.name()}}}
        spec:
          source:
            repoURL: https://git.example.com/web.git
            revision: first
            revision: second
            chart: {{path: chart, inlineValues: {{a: 1e3, b: yes, c: 010, d: ~, e: 2020-01-01}}}}
    """
    applications.apply(text, "a", fieldValidation="Strict", expect=400)
    applications.apply(text, "a", expect=201)


def test_an_apply_that_does_not_fit_the_schema(applications):
    unknown = applications.object(spec={"typo": 1})
    for validation in ("Strict", "Warn", "Ignore"):
        applications.apply(unknown, "a", fieldValidation=validation, differs=differences.MALFORMED_REQUEST)
    wrong = applications.object(spec={"syncPolicy": {"automated": "yes"}})
    applications.apply(wrong, "a", differs=differences.INVALID_PATCH)


def test_a_write_hands_its_fields_to_an_applier(pair):
    [entry] = pair.create(annotations={"a": "b"})["metadata"]["managedFields"]
    heir = entry | {"manager": "heir", "operation": "Apply", "time": SOME_TIME}
    patch = [{"op": "replace", "path": "/metadata/managedFields", "value": [heir]}]
    pair.send("PATCH", pair.path(subresource="status"), patch, media=JSON_PATCH, expect=200)
    pair.send("PATCH", pair.path(), patch, media=JSON_PATCH, expect=200)
    assert "annotations" not in pair.apply(pair.object(), "heir", expect=200)["metadata"]


@pytest.mark.parametrize("entries", [None, [], [{}]], ids=str)
def test_only_one_empty_entry_clears_the_owners(pair, entries):
    pair.create()
    cleared = pair.send("PATCH", pair.path(), {"metadata": {"managedFields": entries}}, expect=200)
    assert ("managedFields" in cleared["metadata"]) == (entries != [{}])
    pair.apply(pair.object(labels={"run": "other"}), "a", expect=409)
    pair.apply(pair.object(), "a", expect=200)


def test_an_apply_takes_over_from_a_client_side_one(pair):
    first = pair.object(labels={"kept": "a", "edited": "a"})
    pair.create(labels=first["metadata"]["labels"], annotations={ANNOTATION: json.dumps(first)})
    pair.send("PATCH", pair.path(), {"metadata": {"labels": {"edited": "b"}}}, fieldManager="editor")
    pair.apply(pair.object(labels={"kept": "c", "edited": "c"}), "kubectl", expect=409)
    pair.apply(pair.object(labels={"kept": "c"}), "other", expect=409)
    pair.apply(pair.object(labels={"kept": "c"}, annotations={"note": "<é>"}), "kubectl", expect=200)


def test_the_oldest_updaters_are_folded(applications):
    applications.create()
    for number in range(12):
        patch = {"metadata": {"labels": {f"label-{number}": "a"}}}
        live = applications.send("PATCH", applications.path(), patch, fieldManager=f"writer-{number:02}")
    assert "ancient-changes" in [entry["manager"] for entry in live["metadata"]["managedFields"]]


def test_finalizers_hold_a_deletion(pair):
    live = pair.create(finalizers=["example.com/a"])
    pair.send("DELETE", pair.path(), {"preconditions": {"uid": "other"}}, expect=409)
    pair.send("DELETE", pair.path(), {"preconditions": {"resourceVersion": "1"}}, expect=409)
    pair.send("DELETE", pair.path(), {"dryRun": ["All"]}, expect=200)
    pair.send("DELETE", pair.path(), {"preconditions": {"uid": live["metadata"]["uid"]}}, expect=200)
    pair.send("DELETE", pair.path(), expect=200)
    pair.send("POST", pair.collection, pair.object(), expect=409)
    pair.send("PATCH", pair.path(), {"metadata": {"finalizers": ["example.com/b"]}}, expect=422)
    pair.send("PATCH", pair.path(), {"metadata": {"deletionTimestamp": None}})
    pair.send("PATCH", pair.path(), {"metadata": {"finalizers": []}}, expect=200)
    pair.send("DELETE", pair.path(), expect=404)


@pytest.mark.parametrize(
    "options",
    [
        {"propagationPolicy": "Foreground"},
        {"propagationPolicy": "Orphan"},
        {"propagationPolicy": "Background"},
        {"propagationPolicy": "Other"},
        {"orphanDependents": True},
        {"orphanDependents": False},
        {"orphanDependents": True, "propagationPolicy": "Orphan"},
        {"gracePeriodSeconds": 30},
        {"apiVersion": "v1", "kind": "DeleteOptions"},
        {"apiVersion": "meta.k8s.io/v1", "kind": "DeleteOptions"},
    ],
    ids=lambda options: "-".join(f"{name}={value}" for name, value in options.items()),
)
@pytest.mark.parametrize("finalizers", [[], ["orphan"]], ids=["plain", "orphaning"])
def test_delete_options_work_as_on_a_crd(applications, options, finalizers):
    """Only the first answer is compared: after it, the garbage collector is at work."""
    applications.create("a", finalizers=finalizers)
    applications.send("DELETE", applications.path("a"), options)
    applications.create("b", finalizers=finalizers)
    query = {name: json.dumps(value).strip('"') for name, value in options.items()}
    applications.send("DELETE", applications.path("b"), **query)


@pytest.mark.parametrize("options", [{"gracePeriodSeconds": "soon"}, {"apiVersion": "v1", "kind": "Other"}])
def test_malformed_delete_options_are_answered_as_by_a_crd(applications, options):
    applications.create()
    applications.send("DELETE", applications.path(), options, differs=differences.MALFORMED_REQUEST)


def test_a_collection_is_deleted_as_on_a_crd(pair):
    pair.send("DELETE", pair.collection, labelSelector=pair.selector, expect=200)
    pair.create("a", labels={"tier": "web"})
    pair.create("b", labels={"tier": "web"}, finalizers=["example.com/a"])
    pair.create("c")
    pair.send("DELETE", pair.collection, labelSelector=pair.selector, dryRun="All", expect=200)
    pair.send("DELETE", pair.collection, labelSelector=pair.selector, fieldSelector="spec.a=b", expect=400)
    pair.send("DELETE", pair.collection, labelSelector=f"{pair.selector},tier=web", expect=200)
    assert [item["metadata"]["name"] for item in pair.list()["items"]] == [pair.name("b"), pair.name("c")]
