from forestay.delivery.health.stability import Stability
from forestay.kube.objects import ObjectRef

WEB = ObjectRef("apps", "Deployment", "shop", "web")


def test_a_restart_starts_the_window_again_and_a_new_pod_does_not():
    stability = Stability()
    assert stability.stable_for(WEB, {"a": 3}, now=100) == 0
    assert stability.stable_for(WEB, {"a": 3, "b": 0}, now=110) == 10
    assert stability.stable_for(WEB, {"a": 3, "b": 1}, now=115) == 0
    assert stability.stable_for(WEB, {"a": 3}, now=119) == 4
    stability.reset(WEB)
    assert stability.stable_for(WEB, {"a": 3}, now=200) == 0


def test_restarts_count_as_crashes_until_they_are_forgiven():
    stability = Stability()
    assert stability.crashes(WEB, {"old": 7, "new": 7}, recent={"new"}) == {"new": 1}
    stability.interrupt(WEB)
    assert stability.crashes(WEB, {"old": 8, "new": 9}, recent=()) == {"old": 1, "new": 3}
    assert stability.crashes(WEB, {"old": 8}, recent=()) == {"old": 1}
    stability.forgive(WEB, {"old": 8})
    assert stability.crashes(WEB, {"old": 8}, recent={"old"}) == {}
