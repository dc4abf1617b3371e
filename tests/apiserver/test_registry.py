"""What strategies and controllers rely on: the registry in process, subresources and the admission order."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import pytest

from forestay.admission.request import User
from forestay.api.errors import StatusError
from forestay.apiserver.http import gateway
from forestay.apiserver.registry import Registry
from forestay.apiserver.writer import Writer
from forestay.storage.errors import Fenced
from tests.apiserver.embedded import LIMITS, storage_of
from tests.apiserver.samples import GROUP_PATH, Apps, answer, application, invalid_fields, names, refusal
from tests.support.versions import skip_before
from tests.support.waiting import eventually

HOLD = "example.com/hold"


@pytest.fixture
def calls(embedded, namespace):
    return Apps(embedded, namespace)


def identity(obj):
    return tuple(obj["metadata"][name] for name in ("namespace", "name", "uid"))


def observed(generation):
    return lambda obj: {"observedGeneration": generation}


@contextmanager
def installed(api, name, version, specs):
    head = {"apiVersion": f"admissionregistration.k8s.io/{version}", "metadata": {"name": name}}
    api.apply(*(head | {"kind": kind, "spec": spec} for kind, spec in specs.items()))
    try:
        yield
    finally:
        api.kubectl("delete", ",".join(specs), name)


def matching(namespace, operations, resource):
    rule = {"apiGroups": ["forestay.dev"], "apiVersions": ["*"], "operations": operations}
    return {
        "resourceRules": [rule | {"resources": [resource]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
    }


def mutating(api, namespace, operations, resource, patch_type, expression):
    skip_before("1.34", "MutatingAdmissionPolicy")
    field = {"JSONPatch": "jsonPatch", "ApplyConfiguration": "applyConfiguration"}[patch_type]
    specs = {
        "MutatingAdmissionPolicy": {
            "matchConstraints": matching(namespace, operations, resource),
            "reinvocationPolicy": "Never",
            "mutations": [{"patchType": patch_type, field: {"expression": expression}}],
        },
        "MutatingAdmissionPolicyBinding": {"policyName": namespace},
    }
    return installed(api, namespace, "v1beta1", specs)


def refusing(api, namespace, expression):
    """A real ValidatingAdmissionPolicy on every write in the namespace."""
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": matching(namespace, ["*"], "*/*"),
            "validations": [
                {"expression": f"!({expression})", "message": "by policy", "reason": "Forbidden"}
            ],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": namespace, "validationActions": ["Deny"]},
    }
    return installed(api, namespace, "v1", specs)


def test_change_status_survives_races_and_is_silent_when_idle(calls, embedded):
    registry, created = embedded.registry, calls.create()

    def count(obj):
        return {"observedGeneration": obj["status"]["observedGeneration"] + 1}

    async def race():
        await asyncio.gather(*(registry.change_status(*identity(created), count) for _ in range(10)))

    embedded.call(race())
    current = calls.get()
    assert (current["status"]["observedGeneration"], current["metadata"]["generation"]) == (9, 1)
    assert ("forestay", "status") in [
        (each["manager"], each.get("subresource")) for each in current["metadata"]["managedFields"]
    ]
    assert embedded.call(registry.change_status(*identity(created), observed(9))) == current
    assert embedded.call(registry.change_status(calls.namespace, "web", "other-uid", count)) is None
    assert embedded.call(registry.find(calls.namespace, "web")) == current
    with pytest.raises(StatusError, match=r"status\.typo"):
        embedded.call(registry.change_status(*identity(created), lambda obj: {"typo": 1}))
    calls.delete()
    assert embedded.call(registry.change_status(*identity(created), count)) is None


def test_own_writes_are_fenced(calls, embedded):
    registry, created = embedded.registry, calls.create()

    async def lost_fence():
        async with registry.storage.leases.hold(calls.namespace, "tests") as fence:
            return fence

    fence = embedded.call(lost_fence())
    with pytest.raises(Fenced):
        embedded.call(registry.change_status(*identity(created), observed(1), fence=fence))
    with pytest.raises(Fenced):
        embedded.call(registry.change_finalizers(*identity(created), add=[HOLD], fence=fence))
    assert calls.get() == created


def test_change_finalizers(calls, embedded):
    created = calls.create()

    def change(**options):
        return embedded.call(embedded.registry.change_finalizers(*identity(created), **options))

    held = change(add=[HOLD])
    assert held["metadata"]["finalizers"] == [HOLD] and change(add=[HOLD]) == held
    calls.delete()
    with pytest.raises(StatusError, match="being deleted"):
        change(add=["example.com/late"])
    assert change(remove=[HOLD]) is None
    refusal(calls.send("GET", "web"), 404, "NotFound")


def test_a_stored_invalid_field_blocks_only_changes_to_itself(calls, embedded):
    registry, created = embedded.registry, calls.create(finalizers=[HOLD])
    created["spec"] |= {"syncPolicy": {"interval": "soon"}, "fromANewerVersion": True}
    key, revision = registry.key(calls.namespace, "web"), int(created["metadata"]["resourceVersion"])
    embedded.call(registry.storage.objects.update(key, created, revision))

    assert embedded.call(registry.change_status(*identity(created), observed(1)))["spec"] == created["spec"]
    assert calls.merge("web/status", {"status": {"observedGeneration": 2}})["metadata"]["generation"] == 1
    calls.merge("web", {"spec": {"syncPolicy": {"historyMax": 1}}})
    later = {"spec": {"syncPolicy": {"interval": "later"}}}
    assert invalid_fields(calls.send("PATCH", "web", later)) == ["spec.syncPolicy.interval"]
    calls.delete()
    calls.merge("web", {"metadata": {"finalizers": None}})
    assert calls.list()["items"] == []


def test_a_stream_of_writes_does_not_leave_the_cache_behind(calls, embedded):
    registry = embedded.registry

    async def is_cached_once_written(name):
        await registry.create(calls.namespace, application(name), Writer(User("controller")))
        return registry.storage.cache.get(registry.key(calls.namespace, name)) is not None

    async def stream():
        return await asyncio.gather(*(is_cached_once_written(f"web-{number}") for number in range(40)))

    assert embedded.call(stream()) == [True] * 40


def test_a_verdict_on_a_premise_that_fails_is_given_again(calls):
    version = calls.create("first")["metadata"]["resourceVersion"]
    stale = {"presume": str(int(version) - 1)}
    refusal(calls.send("POST", body=application(labels=stale | {"refuse": ""})), 403, "Forbidden")
    calls.create("passes-again", labels=stale)
    calls.create("presumed", labels={"presume": str(2**40), "refuse": ""})
    assert names(calls.list()) == ["first", "passes-again", "presumed"]


def test_the_strategy_judges_writes_from_http_and_in_process(calls, embedded):
    refused = calls.send("POST", body=application(labels={"warn": "", "refuse": ""}))
    refusal(refused, 403, "Forbidden")
    assert refused.headers["Warning"] == r'299 - "CREATE of \"web\" by admin"'
    writer, registry = Writer(User("controller")), embedded.registry
    for labels in ({"warn": "1"}, {"warn": "2"}):
        embedded.call(registry.apply(calls.namespace, "web", application(labels=labels), writer))
    assert writer.warnings == ['CREATE of "web"\nby controller', 'UPDATE of "web"\nby controller']
    assert "Warning" not in calls.send("PATCH", "web/status", {"status": {"observedGeneration": 1}}).headers


def test_the_clusters_admission_covers_every_write_but_our_own_status(api, calls, embedded):
    created = calls.create()
    calls.create("free")
    with refusing(api, calls.namespace, "request.name != 'free'"):
        eventually(lambda: calls.send("PATCH", "web", {}).status == 403)
        for method, name, body in (
            ("POST", "", application("new")),
            ("PUT", "web", created),
            ("PATCH", "web/status", {}),
            ("POST", "web/echo", {}),
            ("DELETE", "web", None),
            ("DELETE", "", None),
        ):
            assert "by policy" in refusal(calls.send(method, name, body), 403, "Forbidden")["message"]
        assert names(calls.list()) == ["web"]
        assert invalid_fields(calls.send("POST", body=application("Invalid"))) == ["metadata.name"]
        changed = embedded.call(embedded.registry.change_status(*identity(created), observed(1)))
        assert changed["status"]["observedGeneration"] == 1


def test_a_subresource_gets_a_checked_body_and_its_answer_an_envelope(calls):
    created = calls.create()
    body = {"apiVersion": "v1", "kind": "Anything", "metadata": {"name": "web"}, "word": "hi", "times": None}
    response = calls.send("POST", "web/echo", body, params={"dryRun": "All"})
    echo = answer(response)
    assert (echo["apiVersion"], echo["kind"], identity(echo)) == (
        "forestay.dev/v1alpha1",
        "Echo",
        identity(created),
    )
    assert (echo["body"], echo["dryRun"], echo["generation"]) == ({"word": "hi"}, True, 1)
    assert response.headers["Warning"] == '299 - "echoed"'
    assert answer(calls.send("POST", "web/echo"))["body"] == {}
    assert answer(calls.send("GET", "web/echo", params={"cluster": "edge"}))["query"] == {"cluster": "edge"}

    assert invalid_fields(calls.send("POST", "web/echo", {"word": 1, "times": 0})) == ["times", "word"]
    misspelt = calls.send("POST", "web/echo", {"wrod": "hi"}, params={"fieldValidation": "Ignore"})
    assert "wrod: unknown field; echo takes word, times" in refusal(misspelt, 400, "BadRequest")["message"]
    refusal(calls.send("POST", "gone/echo", {}), 404, "NotFound")
    refusal(calls.send("GET", "web/hold"), 405, "MethodNotAllowed")


def test_past_the_limit_only_api_requests_are_refused(calls, embedded):
    calls.create()
    strategy = embedded.registry.strategy
    strategy.release.clear()
    with ThreadPoolExecutor(4) as pool:
        held = [pool.submit(calls.send, "POST", "web/hold") for _ in range(4)]
        try:
            eventually(lambda: strategy.held == 4)
            busy = calls.send("GET", "web")
            assert "requests-in-flight=4" in refusal(busy, 429, "TooManyRequests")["message"]
            assert busy.headers["Retry-After"] == "1"
            answer(embedded.request("GET", GROUP_PATH))
            assert (
                answer(embedded.presenting(None).request("POST", "/webhooks/count", b"x" * 7_000_000))
                == 7_000_000
            )
            with calls.watch() as events:
                assert next(events)["type"] == "ADDED"
        finally:
            embedded.loop.call_soon_threadsafe(strategy.release.set)
    assert [each.result().status for each in held] == [200] * 4
    calls.get()


def test_a_request_that_takes_too_long_is_ended_with_504(calls, embedded, monkeypatch):
    calls.create()
    strategy = embedded.registry.strategy
    strategy.release.clear()
    monkeypatch.setattr(gateway, "_REQUEST_SECONDS", 0.3)
    late = calls.send("POST", "web/hold")
    refusal(late, 504, "Timeout")
    assert (late.headers["Retry-After"], strategy.held) == ("1", 0)


@pytest.mark.parametrize(
    ("patch_type", "expression"),
    [
        ("JSONPatch", "[JSONPatch{op: 'add', path: '/times', value: size(object.word)}]"),
        ("ApplyConfiguration", "Object{times: size(object.word)}"),
    ],
)
def test_the_body_of_a_call_is_mutated_and_then_checked_again(api, calls, patch_type, expression):
    calls.create()
    with mutating(api, calls.namespace, ["CONNECT"], "applications/echo", patch_type, expression):
        eventually(lambda: answer(calls.send("POST", "web/echo", {"word": "hi"}))["body"].get("times") == 2)
        assert invalid_fields(calls.send("POST", "web/echo", {"word": ""})) == ["times"]


def test_mutators_run_after_ownership_is_recorded_and_before_validation(api, calls):
    adding = "Object{metadata: Object.metadata{labels: {'added': object.metadata.annotations.wish}}}"
    body = application(annotations={"wish": "one"})
    with mutating(api, calls.namespace, ["CREATE", "UPDATE"], "*", "ApplyConfiguration", adding):
        eventually(lambda: "labels" in answer(calls.apply(body, dryRun="All"), 201)["metadata"])
        created = answer(calls.apply(body), 201)
        assert created["metadata"]["labels"] == {"added": "one"}
        assert "f:labels" not in created["metadata"]["managedFields"][0]["fieldsV1"]["f:metadata"]
        assert answer(calls.apply(body)) == created
        assert invalid_fields(calls.apply(application(annotations={"wish": "not valid"}))) == [
            "metadata.labels"
        ]


def test_a_write_is_never_judged_by_a_cache_that_lags(api, calls, embedded):
    async def with_frozen_cache():
        async with storage_of(api.site) as closed_soon:
            await closed_soon.cache.ready.wait()
        storage = replace(embedded.registry.storage, cache=closed_soon.cache)
        return Registry(embedded.registry.strategy, storage, embedded.registry.chain, LIMITS)

    cached, writer = calls.create(labels={"a": "cached"}), Writer(User("controller"))
    registry = embedded.call(with_frozen_cache())

    def label(obj):
        return obj | {"metadata": obj["metadata"] | {"labels": cached["metadata"]["labels"]}}

    current = calls.label("web", a="newer")
    assert (
        label(embedded.call(registry.replace(calls.namespace, "web", label(current), writer)).decode())
        == calls.get()
    )
    calls.label("web", a="newer")
    embedded.call(registry.patch(calls.namespace, "web", label, writer))
    assert calls.get()["metadata"]["labels"] == {"a": "cached"}
    with pytest.raises(StatusError, match="has been modified"):
        embedded.call(registry.replace(calls.namespace, "web", cached, writer))
    calls.delete()
    with pytest.raises(StatusError, match="not found"):
        embedded.call(registry.delete(calls.namespace, "web", writer))
