import json
import subprocess

import pytest

from tests.support.commands import SCRIPTS, error_of, rows_of
from tests.support.platforms import GOOD, MISSING
from tests.support.waiting import eventually


def test_check_update_and_roll_back(forestay, own_kit):
    kit, (first, second, _) = own_kit, GOOD
    kit.module(kit.core, versions=GOOD, channels={"ga": second})
    kit.platform(stability={"windowSeconds": 1, "maxWaitSeconds": 10})
    eventually(lambda: kit.status().get("available") == second)
    shown = forestay("platform", "status").stdout
    assert "Phase:       UpdateAvailable" in shown
    assert [kit.core, "core", "Deployment", first, second, "yes"] in rows_of(shown)
    assert f"Available:   {second} on the channel ga" in forestay("platform", "check").stdout
    assert rows_of(forestay("get", "platforms").stdout)[1][:3] == ["acme", first, second]
    assert "not found" in error_of(forestay("platform", "status", "other", code=2))
    assert "forestay-platform-manager" in error_of(forestay.holding("view")("platform", "update", code=2))

    lines = forestay("platform", "update", "--wait").stdout.splitlines()
    assert lines[0] == f"Platform {kit.namespace}/acme: update to {kit.core} {second} started"
    assert any(line.endswith(f"{kit.core} {first} -> {second}  Updated") for line in lines)
    assert ": Succeeded" in lines[-1]
    assert kit.version(kit.core) == second

    assert ": Succeeded" in forestay("platform", "rollback", "--wait").stdout
    assert kit.version(kit.core) == first
    assert json.loads(forestay("platform", "status", "-o", "json", code=None).stdout)["status"]["held"]

    kit.platform(updatePolicy="gitops", version=first)
    assert "managed in Git" in error_of(forestay("platform", "update", "--version", second, code=2))


@pytest.mark.long
def test_a_module_that_fails_gives_exit_code_1(forestay, kit):
    kit.platform(stability={"windowSeconds": 1, "maxWaitSeconds": 10})
    eventually(lambda: kit.status().get("phase") == "Current")
    failed = forestay(
        "platform", "update", "--module", "chronos", "--version", MISSING, "--wait", code=1
    ).stdout
    assert f"chronos {GOOD[0]} -> {MISSING}  Restored" in failed
    assert "Phase:       Degraded" in forestay("platform", "status", code=1).stdout


@pytest.mark.long
def test_an_update_whose_place_is_taken_gives_exit_code_1(forestay, kit):
    _, ours, theirs = GOOD
    kit.platform(stability={"windowSeconds": 1, "maxWaitSeconds": 30})
    eventually(lambda: kit.status().get("phase") == "Current")
    kit.set_pipelines({"billing": "stuck"})
    update = ["platform", "update", "--wait", "--timeout=90s", "--version"]
    command = [SCRIPTS / "forestay", *update, ours, "--kubeconfig", forestay.kubeconfig]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as first:
        eventually(lambda: kit.status().get("update", {}).get("step") == "Drain")
        forestay("platform", "update", "--version", theirs)
        eventually(lambda: kit.status().get("update", {}).get("target") == theirs)
        kit.unstick()
        assert f"{kit.core} is at {theirs}, not {ours}" in first.communicate()[0]
    assert first.returncode == 1
