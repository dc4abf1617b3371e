"""Argo CD's options that decide when an object is pruned, and whether it counts meanwhile."""

import pytest

from tests.delivery.building import manifest
from tests.delivery.core.simulated_unit import SimulatedUnit
from tests.delivery.core.world import World

ARGO = "argocd.argoproj.io"
PLAIN = manifest("ConfigMap", "plain", spec={})
LAST = manifest("ConfigMap", "last", {f"{ARGO}/sync-options": "PruneLast=true"}, spec={})


def web(image):
    return manifest("Deployment", "web", spec={"image": image, "uses": "nothing"})


def started(**policy):
    unit = SimulatedUnit(World(), "a", **{"automated": True, **policy})
    unit.world.restart()
    return unit


def commit(unit, *bodies):
    """Gives the names of the objects that exist once the unit has done what it can."""
    unit.world.commits.append({"a": list(bodies)})
    for _ in range(5):
        unit.look()
        list(unit.run_pass())
    return {ref.name for ref in unit.world.objects}


def test_prune_last_outlasts_prune_first_until_all_is_healthy():
    unit = started(pruneFirst=True, rollbackOnFailure=False)
    commit(unit, web("good"), PLAIN, LAST)
    assert commit(unit, web("bad")) == {"web", "last"}
    assert commit(unit, web("good")) == {"web"}
    assert not unit.ledger.operation


def test_prune_last_is_no_suspect_while_something_is_down():
    unit = started()
    commit(unit, web("bad"), PLAIN, LAST)
    assert commit(unit, web("bad")) == {"web", "last"}
    assert commit(unit, web("good")) == {"web"}


@pytest.mark.parametrize(("options", "is_met"), [("IgnoreExtraneous", True), ("ServerSideDiff=true", False)])
def test_an_extraneous_object_is_no_difference(options, is_met):
    unit = started()
    commit(unit, web("good"), manifest("ConfigMap", "old", {f"{ARGO}/compare-options": options}, spec={}))
    desired = unit.findings.running
    only_web = type(desired)("", desired.content, dict([*desired.objects.items()][:1]), [])
    plan = unit.MakePlan(only_web, desired, after_writes=False)
    assert [each.ref.name for each in plan.leftovers if not each.objection] == ["old"]
    assert unit.memory.is_met(plan) == is_met
