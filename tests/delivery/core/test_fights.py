from forestay.delivery.core.fights import Fights, opponent
from forestay.kube.objects import ObjectRef

FOUGHT, CALM = (ObjectRef("", "ConfigMap", "shop", name) for name in ("fought", "calm"))


def owned(**fields_by_manager):
    entries = [
        {"manager": manager, "fieldsV1": {f"f:{name}": {} for name in names}}
        for manager, names in fields_by_manager.items()
    ]
    return {"metadata": {"managedFields": entries}}


def test_repairs_of_one_object_stay_within_the_threshold_in_any_minute():
    fights, repaired = Fights(3), []
    for now in range(150):
        if not fights.back_off(FOUGHT, now):
            fights = fights.after_repairs([FOUGHT], now)
            repaired.append(now)
    assert repaired == [0, 1, 2, 60, 61, 62, 120, 121, 122]
    assert (fights.back_off(FOUGHT, 150), fights.back_off(CALM, 150)) == (30, 0)


def test_the_opponent_is_whoever_loses_fields_to_the_repair():
    live = owned(forestay="a", operator="bc", bystander="d")
    assert opponent(live, owned(forestay="ab", operator="c", bystander="d")) == 'the field manager "operator"'
    assert (
        opponent(live, owned(forestay="ae", operator="bc", bystander="d"))
        == "something that removes its fields"
    )
    assert opponent(None, None) == "something that deletes it"
