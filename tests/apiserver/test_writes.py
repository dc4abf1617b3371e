"""Create, replace, patch and status, through the real kube-apiserver."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import yaml

from tests.apiserver.samples import (
    JSON_PATCH,
    Apps,
    answer,
    application,
    applications,
    invalid_fields,
    refusal,
    version,
)

NINE_MINUTES = {"syncPolicy": {"interval": "9m"}}


def managers(obj):
    entries = obj["metadata"]["managedFields"]
    return {(entry["manager"], entry["operation"], entry.get("subresource")) for entry in entries}


def test_the_server_sets_its_own_fields(apps):
    forged = {"uid": "mine", "generation": 7, "deletionTimestamp": "2020-01-01T00:00:00Z"}
    created = answer(
        apps.send("POST", body=application(**forged) | {"status": {"observedGeneration": 9}}), 201
    )
    metadata = created["metadata"]
    assert re.fullmatch(r"[-0-9a-f]{36}", metadata["uid"]) and "deletionTimestamp" not in metadata
    assert (metadata["generation"], metadata["namespace"]) == (1, apps.namespace)
    assert created["status"]["observedGeneration"] == -1
    assert managers(created) == {("forestay-tests", "Update", None)}
    assert apps.get() == created


def test_names_are_checked_and_can_be_generated(apps):
    apps.create()
    taken = refusal(apps.send("POST", body=application()), 409, "AlreadyExists")
    assert taken["details"] == {"name": "web", "group": "forestay.dev", "kind": "applications"}
    assert re.fullmatch("web-[a-z0-9]{5}", apps.create(None, generateName="web-")["metadata"]["name"])
    assert len(apps.create(None, generateName="w" * 100)["metadata"]["name"]) == 63
    assert invalid_fields(apps.send("POST", body=application(None))) == ["metadata.name"]
    refusal(apps.send("POST", body=application("other", namespace="elsewhere")), 400, "BadRequest")
    refusal(apps.send("PUT", "web", application("other")), 400, "BadRequest")
    refusal(apps.send("POST", body=application("other", resourceVersion="5")), 400, "BadRequest")


def test_one_refusal_names_every_invalid_field(apps):
    body = application("Web", {"syncPolicy": {"interval": "soon", "historyMax": -1}}, labels={"a b": "c"})
    assert invalid_fields(apps.send("POST", body=body)) == [
        "metadata.labels",
        "metadata.name",
        "spec.syncPolicy.historyMax",
        "spec.syncPolicy.interval",
    ]


def test_bodies_of_another_type(apps):
    assert invalid_fields(apps.send("POST", body=application() | {"kind": "Policy"})) == ["kind"]
    for body in (application() | {"apiVersion": "v1"}, application(labels={"a": 1}), [], "{"):
        refusal(apps.send("POST", body=body), 400, "BadRequest")
    xml = {"Content-Type": "application/xml"}
    refusal(apps.send("POST", body=application(), headers=xml), 415, "UnsupportedMediaType")


def test_a_replace_needs_the_current_version_and_uid(apps):
    stale = apps.create()
    current = apps.label("web", a="b")
    assert invalid_fields(apps.send("PUT", "web", application())) == ["metadata.resourceVersion"]
    refusal(apps.send("PUT", "web", stale), 409, "Conflict")
    refusal(
        apps.send("PUT", "web", application(resourceVersion=version(current), uid="other")), 409, "Conflict"
    )
    refusal(apps.send("PUT", "gone", application("gone", resourceVersion="1")), 404, "NotFound")
    replaced = answer(apps.send("PUT", "web", application(resourceVersion=version(current))))
    assert "labels" not in replaced["metadata"] and replaced["metadata"]["uid"] == stale["metadata"]["uid"]
    assert invalid_fields(apps.send("PATCH", "web", {"metadata": {"uid": "other"}})) == ["metadata.uid"]


def test_a_write_that_changes_nothing_is_silent(apps):
    created = answer(apps.apply(application()), 201)
    with apps.watch(resourceVersion=version(created)) as events:
        assert answer(apps.apply(application())) == created
        assert answer(apps.send("PUT", "web", created)) == created
        assert answer(apps.send("PUT", "web/status", created)) == created
        assert apps.merge("web", {"metadata": {"labels": {}, "generation": 9}}) == created
        changed = apps.label("web", a="b")
        assert next(events) == {"type": "MODIFIED", "object": changed}


def test_generation_follows_the_spec_and_status_is_written_apart(apps):
    apps.create()
    assert apps.label("web", a="b")["metadata"]["generation"] == 1
    both = {"spec": NINE_MINUTES, "status": {"observedGeneration": 1}, "metadata": {"labels": {"c": "d"}}}
    after_status = apps.merge("web/status", both)
    assert after_status["status"]["observedGeneration"] == after_status["metadata"]["generation"] == 1
    assert "syncPolicy" not in after_status["spec"] and after_status["metadata"]["labels"] == {"a": "b"}
    assert ("forestay-tests", "Update", "status") in managers(after_status)
    after_main = apps.merge("web", both | {"status": {"observedGeneration": 5}})
    assert (after_main["metadata"]["generation"], after_main["status"]["observedGeneration"]) == (2, 1)
    twice = {"status": {"conditions": [{"type": "Ready", "status": "True"}] * 2}}
    assert invalid_fields(apps.send("PATCH", "web/status", twice)) == ["status.conditions[1]"]


def test_unknown_and_repeated_fields_follow_field_validation(apps):
    as_json = json.dumps(application(spec={"typo": 1})).replace('"name"', '"name": "first", "name"')
    as_yaml = yaml.safe_dump(application(spec={"typo": 1})).replace("  name:", "  name: first\n  name:")
    for body, content_type in ((as_json, "application/json"), (as_yaml, "application/yaml")):
        sent = {"body": body, "headers": {"Content-Type": content_type}}
        strict = refusal(apps.send("POST", params={"fieldValidation": "Strict"}, **sent), 400, "BadRequest")
        assert 'duplicate field "metadata.name", unknown field "spec.typo"' in strict["message"]
        warned = apps.send("POST", params={"dryRun": "All"}, **sent)
        assert warned.headers.get_all("Warning") == [
            r'299 - "duplicate field \"metadata.name\""',
            r'299 - "unknown field \"spec.typo\""',
        ]
        silent = apps.send("POST", params={"dryRun": "All", "fieldValidation": "Ignore"}, **sent)
        assert "typo" not in answer(silent, 201)["spec"] and "Warning" not in silent.headers
    apps.create()
    strict_patch = apps.send("PATCH", "web", {"spec": {"typo": 1}}, params={"fieldValidation": "Strict"})
    assert invalid_fields(strict_patch) == ["patch"]


def test_invalid_options_are_listed_together(apps):
    params = {"dryRun": "Some", "fieldValidation": "Lax", "fieldManager": "m" * 129, "force": "true"}
    assert invalid_fields(apps.send("PATCH", "web", {}, params=params)) == sorted(params)


def test_each_patch_type_is_applied_or_refused(apps):
    apps.create()
    strategic = {"Content-Type": "application/strategic-merge-patch+json"}
    refusal(apps.send("PATCH", "web", {}, headers=strategic), 415, "UnsupportedMediaType")
    add = [{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}]
    assert answer(apps.send("PATCH", "web", add, headers=JSON_PATCH))["metadata"]["labels"] == {"a": "b"}
    failing = [{"op": "test", "path": "/metadata/labels/a", "value": "c"}]
    refusal(apps.send("PATCH", "web", failing, headers=JSON_PATCH), 422, "Invalid")
    refusal(apps.send("PATCH", "gone", {}), 404, "NotFound")
    applied = answer(apps.apply(yaml.safe_dump(application(spec=NINE_MINUTES))))
    assert applied["spec"]["syncPolicy"]["interval"] == "9m"


def test_racing_patches_all_land(apps):
    created = apps.create()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda index: apps.label("web", **{f"k{index}": "v"}), range(24)))
    assert len(apps.get()["metadata"]["labels"]) == 24
    refusal(apps.send("PATCH", "web", {"metadata": {"resourceVersion": version(created)}}), 409, "Conflict")


def test_apply_conflicts_force_and_dropped_fields(apps):
    assert invalid_fields(apps.apply(application(), manager="")) == ["fieldManager"]
    answer(apps.apply(application(labels={"a": "1", "b": "1"}), "first"), 201)
    conflict = refusal(apps.apply(application(labels={"a": "2"}), "second"), 409, "Conflict")
    assert [cause["reason"] for cause in conflict["details"]["causes"]] == ["FieldManagerConflict"]
    answer(apps.apply(application(labels={"a": "2"}), "second", force="true"))
    assert answer(apps.apply(application(), "first"))["metadata"]["labels"] == {"a": "2"}
    refusal(apps.apply(application("gone"), name="gone/status"), 404, "NotFound")
    refusal(apps.apply(application("gone", uid="old"), name="gone"), 409, "Conflict")
    refusal(apps.apply(application() | {"kind": "Policy"}), 400, "BadRequest")


def test_managed_fields_can_be_cleared(apps):
    apps.create()
    assert "managedFields" not in apps.merge("web", {"metadata": {"managedFields": [{}]}})["metadata"]


def test_dry_runs_predict_and_leave_no_trace(apps):
    dry = {"dryRun": "All"}
    assert "resourceVersion" not in answer(apps.apply(application(), **dry), 201)["metadata"]
    assert apps.list()["items"] == []
    created = answer(apps.apply(application()), 201)
    predicted = answer(apps.apply(application(spec=NINE_MINUTES), **dry))
    refusal(apps.send("POST", body=application(), params=dry), 409, "AlreadyExists")
    assert answer(apps.send("DELETE", "web", params=dry))["status"] == "Success"
    assert answer(apps.send("DELETE", body={"dryRun": ["All"]}))["items"] == [created]
    assert apps.get() == created and version(predicted) == version(created)
    real = answer(apps.apply(application(spec=NINE_MINUTES)))
    assert (real["spec"], real["metadata"]["generation"]) == (
        predicted["spec"],
        predicted["metadata"]["generation"],
    )


def test_a_create_needs_its_namespace(api):
    status = refusal(api.request("POST", applications("no-such-namespace"), application()), 404, "NotFound")
    assert status["details"]["kind"] == "namespaces"


def test_a_chunked_body_without_a_content_type(apps):
    result = apps.client.kubectl("create", "--raw", apps.path, "-f", "-", input=application())
    assert json.loads(result.stdout) == apps.get()


def test_limits_are_named_in_their_refusals(direct):
    def refused(body, code, reason):
        return refusal(direct.send("POST", body=body), code, reason)["message"]

    assert "request-bytes" in refused(b" " * (3 * 2**20 + 1), 413, "RequestEntityTooLarge")
    assert "nesting" in refused("[" * 201 + "]" * 201, 400, "BadRequest")
    assert "nesting" in refused("[" * 100_000, 400, "BadRequest")
    owners = [{"apiVersion": "v1", "kind": "X", "name": "n" * 1_500_000, "uid": "u"}]
    assert "object-bytes" in refused(application(ownerReferences=owners), 413, "RequestEntityTooLarge")
    assert "metadata.annotations: Too long" in refused(
        application(annotations={"a": "x" * 2**18}), 422, "Invalid"
    )


def audited(api, namespace):
    lines = [line for line in api.forestay.log.splitlines() if f'"namespace":"{namespace}"' in line]
    return [json.loads(line[line.index("{") :]) for line in lines]


def test_the_audit_line_covers_each_call_of_a_subresource(api, apps, direct, namespace):
    apps.create()
    apps.get("web/status")
    apps.merge("web/status", {"status": {"observedGeneration": 1}})
    apps.get("web/history")
    apps.send("POST", "web/sync", {}, params={"dryRun": "All"})
    apps.send("POST", "web/rollback", {"hunter2": "hunter2"})
    direct.send("POST", "web/suspend", {}, user="stranger")
    direct.send("POST", "web/sync", {}, user="stranger", params={"dryRun": "All"})
    assert [
        (each["user"], each["verb"], each["subresource"], each["name"], each["code"], "dryRun" in each)
        for each in audited(api, namespace)[1:]
    ] == [
        ("admin", "patch", "status", "web", 200, False),
        ("admin", "get", "history", "web", 200, False),
        ("admin", "create", "sync", "web", 200, True),
        ("admin", "create", "rollback", "web", 400, False),
        ("stranger", "create", "suspend", "web", 403, False),
        ("stranger", "create", "sync", "web", 403, True),
    ]
    assert "hunter2" not in api.forestay.log


def test_the_audit_line_says_who_did_what_and_quotes_no_body(api, namespace):
    apps = Apps(api, namespace)
    name = apps.create(None, generateName="web-", annotations={"password": "hunter2"})["metadata"]["name"]
    apps.get(name)
    apps.send("PATCH", name, {"metadata": {"labels": {"a": "hunter2!"}}}, params={"dryRun": "All"})
    Apps(api.forestay, namespace).send("DELETE", name, user="stranger", headers={"Audit-ID": "1"})
    records = audited(api, namespace)
    assert [
        (each["user"], each["verb"], each["name"], each["code"], "dryRun" in each) for each in records
    ] == [
        ("admin", "create", name, 201, False),
        ("admin", "patch", name, 422, True),
        ("stranger", "delete", name, 403, False),
    ]
    assert all(each["auditID"] for each in records) and "hunter2" not in api.forestay.log
