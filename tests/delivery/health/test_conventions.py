import random

import pytest

from forestay.delivery.health.rules import health_of
from forestay.delivery.health.seen import Seen
from forestay.delivery.health.verdict import SILENT, UNSEEN
from forestay.delivery.observe.status_habits import Habit, declares_status, patience


def custom(*conditions, of="example.com/Widget", spec=None, metadata=None, **status):
    group, kind = of.split("/")
    return {
        "apiVersion": f"{group}/v1",
        "kind": kind,
        "metadata": {"name": "one", "generation": 5, **(metadata or {})},
        "spec": spec or {},
        "status": status | ({"conditions": list(conditions)} if conditions else {}),
    }


def said(name, status, reason="", **more):
    return {"type": name, "status": str(status), "reason": reason, **more}


READY = said("Ready", True)


def rollout(step=None, **status):
    spec = {"strategy": {"canary": {"steps": [step]}}}
    return custom(of="argoproj.io/Rollout", spec=spec, currentStepIndex=0, **status)


@pytest.mark.parametrize(
    ("live", "expected"),
    [
        (custom(said("NotReady", True, "TimeoutException")), "Degraded"),
        (custom(said("NotReady", True, "Creating")), "Progressing"),
        (custom(said("NotReady", True), READY), "Healthy"),
        (custom(READY, said("NotReady", True)), "Degraded"),
        (custom(READY, said("Synced", False, "ReconcileError")), "Degraded"),
        (custom(READY, said("Degraded", True)), "Degraded"),
        (custom(READY, said("Degraded", False), said("NoErrors", True)), "Healthy"),
        (custom(READY, said("FailureDomainsReady", True)), "Healthy"),
        (custom(READY, said("BackupSucceeded", False), backupStatus="Failed"), "Healthy"),
        (custom(READY, said("SyncFailed", True, observedGeneration=2), observedGeneration=4), "Progressing"),
        (custom(said("DatabaseReady", False)), "Progressing"),
        (custom(said("Available", True), said("Progressing", True, "NewReplicaSetAvailable")), "Healthy"),
        (custom(said("Available", True), said("Progressing", False, "DeadlineExceeded")), "Degraded"),
        (custom(parents=[{"conditions": [said("Accepted", False, "NoMatchingParent")]}]), "Progressing"),
        (custom(history=[{"conditions": [said("Failed", True)]}], lastState="Failed"), "Healthy"),
        (custom(phase="Running"), "Healthy"),
        (custom(phase="Provisioning"), "Progressing"),
        (custom(state="CONFIG_ERROR"), "Degraded"),
        (custom(jobStatus={"state": "FAILED"}), "Degraded"),
        (custom(ready=False), "Progressing"),
        (custom(errorMessage="no such bucket"), "Degraded"),
        (custom(spec={"replicas": 3}, readyReplicas=2), "Progressing"),
        (custom(of="example.com/CronBackup"), "Healthy"),
        (custom(of="monitoring.coreos.com/ServiceMonitor"), "Healthy"),
        (custom(said("Launched", True), of="karpenter.sh/NodeClaim"), "Progressing"),
        (rollout({"pause": {"duration": "1m"}}, pauseConditions=[{}], phase="Paused"), "Progressing"),
    ],
)
def test_conventions(live, expected):
    assert health_of(live).state == expected


@pytest.mark.parametrize(
    "live",
    [
        custom(READY, observedGeneration=4),
        custom(READY, observedGeneration="4"),
        custom(said("Ready", True, observedGeneration=4), observedGeneration=5),
        custom(said("Ready", True, observedGeneration="4"), said("Other", True, observedGeneration=5)),
        custom(parents=[{"conditions": [said("Accepted", True, observedGeneration=4)]}]),
        custom(said("Stalled", True), observedGeneration=4),
        rollout(abort=True, observedGeneration="4"),
    ],
)
def test_a_status_of_an_older_generation_proves_neither_health_nor_failure(live):
    assert health_of(live) == UNSEEN


def test_a_hash_or_a_condition_that_was_left_behind_holds_nothing_up():
    assert health_of(custom(READY, observedGeneration="7d9f8c6b5")).state == "Healthy"
    left_behind = said("SyncFailed", True, observedGeneration=2)
    assert health_of(custom(said("Ready", True, observedGeneration=5), left_behind)).state == "Healthy"


def test_without_a_status_subresource_the_status_is_always_one_generation_behind():
    def written(observed, **how):
        writers = [{"fieldsV1": {"f:spec": {}}}, {"fieldsV1": {"f:status": {}}, **how}]
        return health_of(custom(READY, metadata={"managedFields": writers}, observedGeneration=observed))

    assert written(4).state == "Healthy"
    assert written(3) == written(4, subresource="status") == UNSEEN


@pytest.mark.parametrize(
    "live",
    [
        custom(spec={"suspend": True}),
        custom(said("Ready", False), spec={"paused": True}, observedGeneration=1),
        custom(said("Synced", False, "ReconcilePaused")),
        custom(said("Ready", False), said("Paused", True)),
        custom(said("Available", False), spec={"replicas": 0}),
        custom(phase="Suspended"),
        rollout({"pause": {}}, pauseConditions=[{}], phase="Paused"),
    ],
)
def test_a_chosen_state_is_healthy_and_says_what_waits(live):
    health = health_of(live)
    assert health.state == "Healthy"
    assert health.message


def test_only_a_failure_that_the_operator_has_given_up_on_is_final():
    retried, final = (
        custom(said("Ready", False, "ApplyFailed")),
        [custom(said("Stalled", True)), rollout(abort=True)],
    )
    assert health_of(retried).may_recover
    assert [health_of(each)[::2] for each in final] == [("Degraded", False)] * 2


def test_an_empty_status_is_silence():
    assert health_of(custom()) == health_of(custom(conditions=[], phase="")) == SILENT


def test_no_status_is_too_odd_to_judge():
    chance = random.Random(1)
    names = ["conditions", "type", "status", "reason", "phase", "state", "statuses", "observedGeneration"]
    names += ["replicas", "readyReplicas", "error", "message", "pauseConditions", "currentStepIndex", "", "-"]
    leaves = [None, True, False, 0, 2, 1.5, "", "-", "Ready", "True", "Failed", "7", "9" * 5000, "²"]
    kinds = ["example.com/Widget", "argoproj.io/Rollout", "gloo.solo.io/Proxy"]

    def anything(depth):
        if depth == 0 or chance.random() < 0.3:
            return chance.choice(leaves)
        if chance.random() < 0.4:
            return [anything(depth - 1) for _ in range(2)]
        return {name: anything(depth - 1) for name in chance.sample(names, 5)}

    bodies = (
        custom(of=chance.choice(kinds)) | {"spec": anything(1), "status": anything(3)} for _ in range(3000)
    )
    assert {health_of(each).state for each in bodies} == {"Healthy", "Progressing", "Degraded"}


NOW, EARLIER = "2030-01-01T12:00:00Z", "2030-01-01T11:00:00Z"


@pytest.mark.parametrize(
    ("habit", "timeout", "expected"),
    [
        (Habit(True, silent=(NOW,)), 60, 30),
        (Habit(True, silent=(NOW, NOW)), 3600, 120),
        (Habit(True, is_known_to_report=True), 60, None),
        (Habit(True, reporting=1, silent=(NOW, NOW)), 60, None),
        (Habit(True, silent=(EARLIER, NOW)), 60, 0),
        (Habit(True, reporting=1, silent=(EARLIER, NOW)), 60, 30),
    ],
)
def test_the_other_objects_of_a_kind_tell_how_long_to_wait_for_a_status(habit, timeout, expected):
    assert patience(habit, NOW, timeout) == expected


def test_a_definition_declares_a_status_by_subresource_or_by_schema():
    versions = [
        {"name": "v1", "subresources": {"status": {}}},
        {"name": "v2", "schema": {"openAPIV3Schema": {"properties": {"status": {}}}}},
        {"name": "v3", "schema": {"openAPIV3Schema": {"properties": {"spec": {}}}}},
    ]
    declared = [declares_status({"spec": {"versions": versions}}, each["name"]) for each in versions]
    assert declared == [True, True, False]


@pytest.mark.parametrize("spec", [{}, {"suspend": True}])
@pytest.mark.parametrize(
    ("status", "state"),
    [
        ({}, "Progressing"),
        ({"progress": "0/0"}, "Progressing"),
        ({"phase": "Pending"}, "Progressing"),
        ({"phase": "Running"}, "Progressing"),
        ({"phase": "Succeeded"}, "Healthy"),
        ({"phase": "Error"}, "Degraded"),
    ],
)
def test_a_workflow_hook_ends_only_with_its_last_phase(spec, status, state):
    metadata = {"uid": "1", "resourceVersion": "1"}
    health = Seen.of(custom(of="argoproj.io/Workflow", spec=spec, metadata=metadata, **status)).health_as_hook
    assert (health.state, health.may_recover) == (state, False)
