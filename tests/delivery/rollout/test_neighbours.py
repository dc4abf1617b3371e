from forestay.api.application import ApplicationSpec
from forestay.delivery.rollout.neighbours import Neighbours
from forestay.delivery.rollout.unit import Unit, owner_mark
from forestay.kube.objects import ObjectRef
from forestay.storage.layout import Key
from forestay.storage.records import Owner

LEAVING = ObjectRef("", "ConfigMap", "shop", "old")
SINCE = 2


def crowd(count, wake):
    neighbours = Neighbours("default", wake, lambda unit, ref: True)
    spec = ApplicationSpec.model_validate({"source": {"repoURL": "https://git.example.com/shop.git"}})
    for name in map(str, range(count)):
        mark = owner_mark("default", "Application", "shop", name)
        neighbour = neighbours.add(mark)
        neighbour.unit = Unit(Owner(Key("applications", "shop", name), name), mark, 1, spec, None)
        neighbour.checked_at, neighbour.declares = SINCE - 1, frozenset()
    return neighbours, *neighbours.by_mark.values()


def test_a_prune_asks_all_that_follow_the_repository_and_is_woken_once_if_they_answer_in_order():
    woken = []
    neighbours, asker, *others = crowd(4, woken.append)
    assert neighbours.objections(asker.unit, [LEAVING], SINCE)[LEAVING].is_brief
    assert woken == [each.unit.mark for each in others]
    for other in others:
        other.checked_at = SINCE
        neighbours.tell_waiting(other)
    assert woken.count(asker.unit.mark) == 1
    assert not neighbours.objections(asker.unit, [LEAVING], SINCE)


def test_a_prune_is_woken_by_whoever_holds_it_up_next():
    woken = []
    neighbours, asker, *others = crowd(4, woken.append)
    others[1].is_unsure = True
    for other in reversed(others):
        assert neighbours.objections(asker.unit, [LEAVING], SINCE)[LEAVING].is_brief
        woken.clear()
        other.checked_at = SINCE
        neighbours.tell_waiting(other)
        assert woken == [asker.unit.mark]
    assert "cannot tell" in neighbours.objections(asker.unit, [LEAVING], SINCE)[LEAVING].message
    assert others[1].waiting == {asker.unit.mark}
