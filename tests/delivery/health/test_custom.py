"""Health checks in CEL, in real worker processes."""

import asyncio

import pytest

from forestay.admission.cel.evaluator import TooCostly
from forestay.admission.cel.health_checks import faults
from forestay.api.application import ApplicationSpec
from forestay.api.health_checks import HealthCheck, check_for
from forestay.api.limits import Limits
from forestay.api.validation import field_errors
from forestay.delivery.health.custom import health_by

READY = "status.conditions.filter(e, e.type == 'Ready').all(e, e.status == '{}')"
ISSUING = "status.conditions.exists(e, e.type == 'Issuing' && e.status == 'True')"


def check(current="true", **fields):
    return HealthCheck.model_validate({"apiVersion": "example.com/v1", "current": current, **fields})


def widget(kind="Widget", **fields):
    return {"apiVersion": "example.com/v1", "kind": kind, "metadata": {"generation": 2}, **fields}


def conditions(**states):
    return {"conditions": [{"type": name, "status": state} for name, state in states.items()]}


@pytest.mark.parametrize(
    ("status", "state", "words"),
    [
        (conditions(Ready="True"), "Healthy", ""),
        (conditions(Ready="False"), "Degraded", "failed is true"),
        (conditions(Ready="False", Issuing="True"), "Progressing", "inProgress is true"),
        (conditions(Ready="Unknown"), "Progressing", "current is false"),
        (conditions(Ready="False") | {"observedGeneration": 1}, "Progressing", "has not seen"),
        (conditions(Ready="True") | {"observedGeneration": "a1b2"}, "Healthy", ""),
        ({}, "Progressing", "has no value yet"),
        (None, "Progressing", "has no value yet"),
    ],
)
async def test_expressions_are_asked_in_flux_s_order(status, state, words):
    flux = check(READY.format("True"), failed=READY.format("False"), inProgress=ISSUING)
    health = await health_by(flux, widget() if status is None else widget(status=status), Limits())
    assert health.state == state
    assert words in health.message


@pytest.mark.parametrize(
    "source",
    [
        "status.ceph.health in ['HEALTH_OK', 'HEALTH_WARN']",
        "status.?missing.orValue('x') == 'x' && !has(status.missing)",
        "string(base64.decode(data.word)).lowerAscii() == 'hi'",
        "sets.contains([1, 2], [metadata.generation])",
        "size(data) > 0.5 && type(kind) == string",
        "timestamp(status.at) > timestamp('2020-01-01T00:00:00Z')",
    ],
)
async def test_flux_s_library_is_there(source):
    body = widget(
        status={"ceph": {"health": "HEALTH_WARN"}, "at": "2024-01-01T00:00:00Z"}, data={"word": "SGk="}
    )
    assert await faults([check(source)], Limits()) == []
    assert await health_by(check(source), body, Limits()) == ("Healthy", "", False, False)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("status.ready ==", "Syntax error"),
        ("isReady(status)", "undeclared reference to 'isReady'"),
        ("size(status.conditions)", "must give true or false"),
        (" ", "Syntax error"),
    ],
)
async def test_a_bad_expression_is_named(source, words):
    [fault] = await faults([check(), check(failed=source)], Limits())
    assert fault.startswith("spec.healthChecks[1].failed: ")
    assert words in fault


async def test_a_value_that_is_no_boolean_is_no_pass_and_a_secret_is_not_quoted():
    assert (
        await health_by(check("status.phase"), widget(status={"phase": "x"}), Limits())
    ).state == "Progressing"
    secret = widget("Secret", data={"key": "hunter2"})
    assert "hunter2" not in (await health_by(check("{'a': true}[data.key]"), secret, Limits())).message


async def test_a_costly_expression_is_stopped_while_the_event_loop_runs():
    endless = check("spec.all(a, sets.contains(spec, spec))")
    task = asyncio.create_task(health_by(endless, widget(spec=[*range(9000)]), Limits(cel_seconds=1)))
    _, pending = await asyncio.wait([task], timeout=0.05)
    assert pending
    with pytest.raises(TooCostly, match="cel-seconds"):
        await task


async def test_too_many_loops_are_no_missing_field():
    health = await health_by(check("spec.all(a, a >= 0)"), widget(spec=[*range(10_001)]), Limits())
    assert (health.state, "10,000 times" in health.message) == ("Degraded", True)


def test_the_nearest_check_wins_and_one_kind_has_only_one():
    group, kind, other = check("1 == 1"), check(kind="Widget"), check("false", kind="Gadget")
    assert check_for("example.com", "Widget", [[group, kind]]) is kind
    assert check_for("example.com", "Gadget", [[kind, group], [other]]) is group
    assert check_for("", "Widget", [[group, kind]]) is None
    twice = [kind.to_json(), kind.to_json() | {"apiVersion": "example.com/v2"}]
    spec = {"source": {"repoURL": "https://git.example.com/a.git"}, "healthChecks": twice}
    assert [each.field for each in field_errors(ApplicationSpec, spec)] == ["healthChecks"]


@pytest.mark.parametrize(("api_version", "is_valid"), [("apps/v1", True), ("v1", True), ("apps", False)])
def test_a_group_without_its_version_does_not_pass_for_the_core_group(api_version, is_valid):
    assert bool(field_errors(HealthCheck, {"apiVersion": api_version, "current": "true"})) != is_valid
