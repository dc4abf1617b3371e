"""Webhooks treat Forestay's kinds as they treat a CRD."""

import json
import threading

import pytest

from forestay.api.names import GROUP
from forestay.api.policy import POLICY
from forestay.install.pki import Authority
from tests.admission.chain.twins import DRY_RUN, GROUPS, SPEC, TWIN_GROUP, rule
from tests.admission.chain.webhook_server import Raw, encoded, patching

FAILED_CALL = (500, "InternalError")
CREATED = (201, None)


class Hooks:
    def __init__(self, both, server):
        self._both = both
        self._server = server

    def hook(self, name, *rules, **fields):
        url = f"https://127.0.0.1:{self._server.server_port}/{name}"
        return {
            "name": f"{name}.example.com",
            "clientConfig": {"url": url, "caBundle": self._server.ca_bundle},
            "rules": rules or [rule()],
            "namespaceSelector": self._both.here,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        } | fields

    def only_for(self, name, **fields):
        """A hook for the objects with the label `case: NAME`."""
        return self.hook(name, objectSelector={"matchLabels": {"case": name}}, **fields)

    def install(self, *, mutating=(), validating=()):
        """Each configuration gets one more hook, which shows when both servers have seen it."""
        for kind, hooks in (("Mutating", mutating), ("Validating", validating)):
            if hooks:
                marker = self.only_for(kind.lower())
                self._server.answers[kind.lower()] = {"warnings": ["seen"]}
                self._both.install(
                    {
                        "apiVersion": "admissionregistration.k8s.io/v1",
                        "kind": f"{kind}WebhookConfiguration",
                        "metadata": {"name": self._both.namespace},
                        "webhooks": [marker, *hooks],
                    }
                )
                self._wait_for(kind.lower())
        self._server.calls.clear()

    def _wait_for(self, marker):
        self._both.settle(lambda: '299 - "seen"' in self._both.try_create(labels={"case": marker}).warnings)

    def called(self):
        """The hooks called since last time, in order, which must be the same for both kinds."""
        ours, theirs = ([call.hook for call in self._server.calls_for(group)] for group in GROUPS)
        self._server.calls.clear()
        assert sorted(ours) == sorted(theirs)
        return ours


@pytest.fixture
def hooks(both, server):
    return Hooks(both, server)


def add_label(key):
    return {"op": "add", "path": f"/metadata/labels/{key}", "value": "yes"}


@pytest.mark.exclusive  # its wildcard covers every test's cluster-scoped objects
def test_a_webhook_is_told_the_same_about_each_operation(both, server, hooks):
    everything = rule("*", resources=["*/*"])
    hooks.install(mutating=[hooks.hook("first", everything)], validating=[hooks.hook("last", everything)])
    both.create(metadata={"labels": {"a": "b"}}, params={"fieldManager": "me"})
    both.patch("/shop", {"spec": {"source": {"path": "prod"}}}, params=DRY_RUN)
    both.patch("/shop/status", {"status": {"observedGeneration": 7}}, params=DRY_RUN)
    both.delete("/shop", params={"propagationPolicy": "Background"})

    def told(group):
        for call in server.calls_for(group):
            request = json.loads(json.dumps(call.review["request"]).replace(group, "GROUP"))
            for key in ("object", "oldObject"):
                request[key] = request[key] and (request[key]["spec"], request[key]["metadata"]["labels"])
            yield call.target, request | {"uid": None}

    # A write that loses a race with a controller is admitted again.
    ours, theirs = ([*{json.dumps(call, sort_keys=True): call for call in told(g)}.values()] for g in GROUPS)
    assert ours == theirs
    operations = [request["operation"] for _, request in ours]
    assert operations == ["CREATE"] * 2 + ["UPDATE"] * 4 + ["DELETE"] * 2


@pytest.mark.exclusive  # its wildcard covers every test's cluster-scoped objects
def test_rules_and_selectors_choose_the_webhooks(both, hooks):
    mine = {"matchLabels": {"test": both.namespace}}
    hooks.install(
        validating=[
            hooks.hook("main", rule("*", resources=["*"])),
            hooks.hook("status", rule("UPDATE", resources=["*/status"])),
            hooks.hook("below", rule("UPDATE", resources=["applications/*"])),
            hooks.hook("deletes", rule("DELETE")),
            hooks.hook("version", rule("*", apiVersions=["v1"])),
            hooks.hook("elsewhere", rule("*"), namespaceSelector={"matchLabels": {"no": "such-label"}}),
            hooks.hook("labelled", rule("*"), objectSelector=mine),
            hooks.hook("cluster", rule(resources=["*"], scope="Cluster"), objectSelector=mine),
            hooks.hook("namespaced", rule(resources=["*"], scope="Namespaced"), objectSelector=mine),
        ]
    )
    both.create(metadata={"labels": mine["matchLabels"]})
    assert set(hooks.called()) == {"main", "labelled", "namespaced"}
    # A namespace selector never excludes a cluster-scoped object.
    policy = {"namespaces": [both.namespace]}
    assert both.try_create(kind=POLICY, spec=policy, labels=mine["matchLabels"]).outcome == CREATED
    assert set(hooks.called()) == {"main", "cluster"}
    both.patch("/shop/status", {"status": {"observedGeneration": 7}}, params=DRY_RUN)
    assert set(hooks.called()) == {"status", "below"}
    both.patch("/shop", {"metadata": {"labels": None}}, params=DRY_RUN)  # the old object still matches
    assert set(hooks.called()) == {"main", "below", "labelled"}
    both.delete("/shop", params=DRY_RUN)
    assert set(hooks.called()) == {"main", "deletes", "labelled"}


def test_match_conditions(both, hooks):
    def when(name, *expressions, **fields):
        conditions = [{"name": f"c{index}", "expression": text} for index, text in enumerate(expressions)]
        return hooks.only_for(name, matchConditions=conditions, **fields)

    broken = "object.spec.missing == 1"
    hooks.install(
        validating=[
            when(
                "true", "object.metadata.name == 'shop'", "authorizer.requestResource.check('get').allowed()"
            ),
            when("false", broken, "request.operation == 'DELETE'"),
            when("closed", broken, "true"),
            when("open", broken, failurePolicy="Ignore"),
        ]
    )
    for case, outcome, called in [
        ("true", CREATED, ["true"]),
        ("false", CREATED, []),
        ("closed", (403, "Forbidden"), []),
        ("open", CREATED, []),
    ]:
        assert (both.try_create(labels={"case": case}).outcome, hooks.called()) == (outcome, called), case


def test_denials_and_warnings_reach_the_writer(both, server, hooks):
    hooks.install(validating=[hooks.hook("judge"), hooks.hook("adviser")])
    server.answers["adviser"] = {"warnings": ['mind "this"', "twice", "twice", "two\nlines"]}
    causes = {"causes": [{"reason": "FieldValueInvalid", "field": "spec"}]}
    for status, outcome in [
        (None, (400, None)),
        ({"code": 200, "message": "no"}, (400, None)),
        ({"code": 403, "reason": "Forbidden"}, (403, "Forbidden")),
        ({"code": 422, "reason": "Invalid", "message": "no", "details": causes}, (422, "Invalid")),
    ]:
        server.answers["judge"] = {"allowed": False, "status": status}
        answer = both.create()
        assert (answer.outcome, answer.same_words) == (outcome, True)
        assert answer.warnings == [r'299 - "mind \"this\""', '299 - "twice"']
    assert both.cluster.request("GET", both.path(GROUP, "/shop")).status == 404


def test_an_unusable_answer_is_a_failed_call(both, server, hooks):
    pair = [hooks.only_for("closed"), hooks.only_for("open", failurePolicy="Ignore")]
    mutators = [hooks.only_for("m-closed"), hooks.only_for("m-open", failurePolicy="Ignore")]
    hooks.install(mutating=mutators, validating=pair)

    def wrong_version(request):
        return Raw(200, json.dumps({"response": {"uid": request["uid"], "allowed": True}}).encode())

    patch = patching(add_label("a"))
    for_all = [Raw(500, b"{}"), Raw(200, b"<html>"), Raw(200, b"{}"), Raw(200, b"[]"), wrong_version]
    for_all += [{"uid": "other"}, {"allowed": "true"}, {"warnings": [1]}]
    for_mutators = [{"patch": patch["patch"]}, {"patchType": "JSONPatch"}, patch | {"patchType": "Merge"}]
    for_mutators += [patch | {"patch": "not base64"}]
    for prefix, answers in (("", [*for_all, patch]), ("m-", for_all + for_mutators)):
        for answer in answers:
            server.answers[f"{prefix}closed"] = server.answers[f"{prefix}open"] = answer
            refused = both.try_create(labels={"case": f"{prefix}closed"})
            assert refused.outcome == FAILED_CALL, answer
            assert f'failed calling webhook "{prefix}closed.example.com"' in refused.message
            assert both.try_create(labels={"case": f"{prefix}open"}).outcome == CREATED, answer


def test_the_first_review_version_that_we_know_is_used(both, server, hooks):
    hooks.install(mutating=[hooks.hook("old", admissionReviewVersions=["v9", "v1beta1", "v1"])])
    lenient = {"response": {"allowed": True, "patch": encoded([add_label("old")])}}
    server.answers["old"] = Raw(200, json.dumps(lenient).encode())
    assert both.try_create(labels={"a": "b"}).body["labels"] == {"a": "b", "old": "yes"}
    assert {call.review["apiVersion"] for call in server.calls} == {"admission.k8s.io/v1beta1"}


def test_timeouts_and_validators_side_by_side(both, server, hooks):
    slow = {"objectSelector": {"matchLabels": {"case": "slow"}}, "timeoutSeconds": 1}
    meeting = {"objectSelector": {"matchLabels": {"case": "meet"}}}
    hooks.install(
        validating=[hooks.hook("slow", **slow), hooks.hook("a", **meeting), hooks.hook("b", **meeting)]
    )
    released, barrier = threading.Event(), threading.Barrier(2, timeout=20)

    def meet(_):
        barrier.wait()
        return {}

    server.answers |= {"slow": lambda _: {"allowed": released.wait(30)}, "a": meet, "b": meet}
    assert both.try_create(labels={"case": "meet"}).outcome == CREATED
    answer = both.try_create(labels={"case": "slow"})
    released.set()
    assert answer.outcome == FAILED_CALL
    assert "timeoutSeconds" in answer.message


def test_a_service_is_resolved_and_its_certificate_verified(both, server, hooks):
    def through(case, name, namespace="default", bundle=server.ca_bundle):
        service = {"namespace": namespace, "name": name, "port": server.server_port, "path": f"/{case}"}
        return hooks.only_for(case, clientConfig={"service": service, "caBundle": bundle})

    for namespace in ("default", both.namespace):
        metadata = {"namespace": namespace, "name": "hooks"}
        spec = {"type": "ExternalName", "externalName": "localhost"}
        both.install({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})
    hooks.install(
        validating=[
            through("right", "hooks"),
            through("other-name", "hooks", both.namespace),
            through("other-authority", "hooks", bundle=encoded(Authority.create("other").certificate)),
            through("no-authority", "hooks", bundle=encoded(b"not PEM")),
            through("missing", "no-such-service"),
        ]
    )
    both.settle(lambda: both.try_create(labels={"case": "right"}).outcome == CREATED)
    assert {call.target for call in server.calls} == {
        f"hooks.default.svc:{server.server_port}/right?timeout=10s"
    }
    server.calls.clear()
    for case in ("other-name", "other-authority", "no-authority", "missing"):
        assert both.try_create(labels={"case": case}).outcome == FAILED_CALL, case
    assert hooks.called() == []


def test_mutators_run_in_turn_with_defaults_between_and_validation_after(both, server, hooks):
    hooks.install(mutating=[hooks.hook("one"), hooks.hook("two")], validating=[hooks.hook("judge")])
    server.answers["one"] = patching(
        {"op": "replace", "path": "/spec/syncPolicy", "value": {"prune": True}},
        {"op": "add", "path": "/spec/source/repoURL", "value": SPEC["source"]["repoURL"]},
        {"op": "add", "path": "/spec/unknown", "value": 1},
    )
    server.answers["two"] = patching(
        {"op": "copy", "from": "/spec/syncPolicy/interval", "path": "/spec/source/revision"}
    )
    stored = both.create(spec={"source": {}}).body["spec"]
    assert stored["source"] == SPEC["source"] | {"revision": stored["syncPolicy"]["interval"]}
    assert hooks.called() == ["one", "two", "judge"]

    server.answers["two"] = patching({"op": "add", "path": "/spec/syncPolicy/historyMax", "value": -1})
    assert both.try_create("other").outcome == (422, "Invalid")
    assert hooks.called() == ["one", "two"]


def test_a_patch_that_cannot_stand_refuses_the_write_even_when_failing_open(both, server, hooks):
    both.create()
    hooks.install(mutating=[hooks.hook("rogue", rule("*"), failurePolicy="Ignore")])
    for operation in [
        {"op": "remove", "path": "/spec/missing"},
        {"op": "add", "path": "/spec/missing/deeper", "value": 1},
        {"op": "test", "path": "/kind", "value": "Other"},
        {"op": "frobnicate", "path": "/spec"},
        {"op": "remove", "path": "/kind"},
    ]:
        server.answers["rogue"] = patching(operation)
        assert both.try_create("other").outcome == FAILED_CALL, operation
    server.answers["rogue"] = patching(add_label("a"))
    assert both.delete("/shop").outcome == FAILED_CALL


def test_a_mutator_cannot_move_an_object(both, server, hooks):
    both.create()
    hooks.install(mutating=[hooks.hook("rogue", rule("CREATE", "UPDATE"))])
    server.answers["rogue"] = patching({"op": "add", "path": "/metadata/namespace", "value": "default"})
    assert both.try_create("other").code == 400
    server.answers["rogue"] = patching({"op": "add", "path": "/metadata/name", "value": "other"})
    response = both.cluster.request("PATCH", both.path(GROUP, "/shop"), {"spec": {"source": {"path": "a"}}})
    assert response.status in (400, 422), response.text
    assert both.cluster.request("GET", both.path(GROUP, "/other")).status == 404


def test_if_needed_reinvokes_once_after_a_later_change(both, server, hooks):
    again = {"reinvocationPolicy": "IfNeeded"}
    hooks.install(mutating=[hooks.hook("a", **again), hooks.hook("b"), hooks.hook("c", **again)])

    def count(request):
        return patching(add_label(f"n{len(request['object']['metadata']['labels'])}"))

    for changers, called in [("", "abc"), ("a", "abc"), ("b", "abca"), ("c", "abca"), ("abc", "abcac")]:
        server.answers = dict.fromkeys(changers, count)
        labels = both.try_create(labels={"first": "yes"}).body["labels"]
        assert "".join(hooks.called()) == called
        assert len(labels) == 1 + sum(name in changers for name in called)


def test_each_item_of_a_collection_delete_is_admitted(both, server, hooks):
    for name in ("a", "b"):
        both.create(name)
    hooks.install(validating=[hooks.hook("keeper", rule("DELETE"))])
    server.answers["keeper"] = lambda request: {
        "allowed": request["oldObject"]["metadata"]["name"] == "a",
        "status": {"code": 403, "reason": "Forbidden"},
    }
    assert both.delete().outcome == (403, "Forbidden")
    for group in (GROUP, TWIN_GROUP):
        items = both.cluster.get(both.path(group))["items"]
        assert [
            item["metadata"]["name"] for item in items if "deletionTimestamp" not in item["metadata"]
        ] == ["b"]


@pytest.mark.exclusive  # its wildcard covers every test's cluster-scoped objects
def test_a_call_of_a_subresource_is_admitted_as_connect(both, server, hooks):
    """A CRD has no such subresource, so there is nothing to compare with."""
    both.create()
    connect = rule("CONNECT", resources=["applications/sync"])
    hooks.install(validating=[hooks.hook("freeze", connect), hooks.hook("main", rule("*", resources=["*"]))])
    server.answers["freeze"] = {"allowed": False, "status": {"code": 403, "message": "frozen"}}
    response = both.cluster.request("POST", both.path(GROUP, "/shop/sync"), {})
    assert response.status == 403
    assert response.json["message"].endswith("denied the request: frozen")
    [call] = server.calls_for(GROUP)
    request = call.review["request"]
    assert (call.hook, request["name"], request["subResource"]) == ("freeze", "shop", "sync")


def test_the_whole_chain_has_a_time_limit(both, server, hooks):
    hooks.install(mutating=[hooks.only_for("slow", failurePolicy="Ignore", timeoutSeconds=30)])
    released = threading.Event()
    server.answers["slow"] = lambda _: {"allowed": released.wait(60)}
    with both.cluster.replica("--limit", "admission-seconds=1") as replica:
        response = replica.request("POST", both.path(GROUP), both.body(GROUP, labels={"case": "slow"}))
    released.set()
    assert (response.status, response.json["reason"]) == (504, "Timeout")
    assert "admission-seconds=1" in response.json["message"]
