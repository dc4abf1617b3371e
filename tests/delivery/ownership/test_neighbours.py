"""When a unit may delete an object that others could declare."""

from dataclasses import replace

import pytest

from forestay.api.application import ApplicationSpec
from forestay.api.ledger import UpcomingUnit
from forestay.api.sync import SyncSpec
from forestay.delivery.model.unit import Unit, owner_mark
from forestay.delivery.ownership.declarations import Declaration, Knowledge
from forestay.delivery.ownership.neighbours import Delay, Neighbours
from forestay.kube.objects import ObjectRef
from forestay.storage.layout import Key
from forestay.storage.records import Owner

LEAVING = ObjectRef("", "ConfigMap", "shop", "old")
URL = "https://git.example.com/shop.git"
SINCE = 2


class Crowd:
    """Units that last checked their source before the first of them saw the commit `c1`."""

    def __init__(self, count):
        self.woken, self.now = [], SINCE
        self.neighbours = Neighbours(
            "default", self.woken.append, lambda home, scope, ref: home == ref.namespace
        )
        self.asker, *self.others = (self.add(str(number)) for number in range(count))
        self.checks(self.asker)

    def add(self, name, namespace="shop", cluster="", app_set=False, **source):
        source = {"repoURL": URL, **source}
        sync = SyncSpec.model_validate({"source": source, "sourceFormat": "appSet"}) if app_set else None
        spec = ApplicationSpec.model_validate({"source": source, "destination": {"cluster": cluster or None}})
        mark = owner_mark("default", "Sync" if sync else "Application", namespace, name, cluster)
        neighbour = self.neighbours.add(mark)
        owner = Owner(Key("applications", namespace, name), name)
        self.neighbours.note_unit(neighbour, Unit(owner, mark, 1, spec, None, sync=sync))
        self.neighbours.note_declaration(neighbour, Declaration(Knowledge.RENDERED, frozenset(), "c0", 1, 1))
        return neighbour

    def checks(self, neighbour, commit="c1", declares=(), knowledge=Knowledge.RENDERED, upcoming=()):
        self.now += 1
        generation = neighbour.unit.generation
        known = Declaration(knowledge, frozenset(declares), commit, generation, self.now, tuple(upcoming))
        self.neighbours.note_declaration(neighbour, known)

    def objection(self, undone=()):
        self.now += 1
        return self.neighbours.objections(self.asker.unit, [LEAVING], SINCE, self.now, undone).get(LEAVING)

    def after_own_check(self, **found):
        assert self.objection() == (Delay.CHECKING, "checking that no newer commit declares it")
        self.checks(self.asker, **found)
        return self.objection()


def upcoming(namespace="shop", repository="git.example.com/shop"):
    return [UpcomingUnit(kind="Application", namespace=namespace, name="new", repository=repository)]


def test_a_prune_asks_all_that_follow_the_repository_and_is_woken_once_if_they_answer_in_order():
    crowd = Crowd(4)
    assert crowd.objection().delay is Delay.CHECKING
    assert crowd.woken == [each.mark for each in crowd.others]
    for other in crowd.others:
        crowd.checks(other)
    assert crowd.woken.count(crowd.asker.mark) == 1
    assert crowd.after_own_check() is None


def test_a_prune_is_woken_by_whoever_holds_it_up_next():
    crowd = Crowd(4)
    for other in reversed(crowd.others):
        assert crowd.objection().delay is Delay.CHECKING
        crowd.woken.clear()
        crowd.checks(other, knowledge=Knowledge.FAILED if other is crowd.others[1] else Knowledge.RENDERED)
        assert crowd.woken == [crowd.asker.mark]
    assert "cannot tell" in crowd.objection().message
    assert crowd.others[1].waiting == {crowd.asker.mark}


def test_what_another_declares_at_a_later_commit_says_nothing_of_this_one():
    crowd = Crowd(2)
    crowd.checks(crowd.others[0], "c2")
    assert "the same commit" in crowd.objection().message
    assert sorted(crowd.woken) == [crowd.asker.mark, crowd.others[0].mark]
    crowd.objection()
    assert len(crowd.woken) == 2, "those who have been asked are not asked again"
    crowd.checks(crowd.asker, "c2")
    assert crowd.after_own_check(commit="c2") is None


def test_a_branch_under_another_name_is_caught_by_the_last_check():
    crowd = Crowd(1)
    crowd.checks(crowd.add("named", revision="main"), "c2")
    assert crowd.after_own_check(commit="c2", declares=[LEAVING]).delay is Delay.CHECKING
    crowd.checks(crowd.asker, "c2", declares=[LEAVING])
    assert crowd.objection().message == "the source declares it again"


@pytest.mark.parametrize("knowledge", [Knowledge.FAILED, Knowledge.NO_CONTENT])
def test_a_prune_waits_for_its_own_source(knowledge):
    crowd = Crowd(1)
    crowd.checks(crowd.asker, knowledge=knowledge)
    assert crowd.after_own_check(knowledge=knowledge).delay is Delay.UNKNOWN


def test_what_a_lone_units_rejected_revision_created_needs_no_source():
    crowd = Crowd(1)
    crowd.checks(crowd.asker, None, [LEAVING], Knowledge.FAILED)
    assert crowd.objection(undone=[LEAVING]) is None


def test_a_check_under_the_spec_before_does_not_count():
    crowd = Crowd(1)
    other = crowd.add("repointed", repoURL="https://git.example.com/elsewhere.git")
    crowd.checks(other)
    crowd.neighbours.note_generation(other, 2)
    assert "repointed to check" in crowd.objection().message
    crowd.neighbours.note_unit(other, replace(other.unit, generation=2))
    assert crowd.asker.mark in crowd.woken
    assert crowd.after_own_check() is None


@pytest.mark.parametrize("place", ["", "edge"])
def test_a_unit_that_is_about_to_be_created_is_waited_for(place):
    crowd = Crowd(1)
    crowd.asker, parent = crowd.add("asker", cluster=place), crowd.add("set", app_set=True)
    for each in crowd.neighbours.by_mark.values():
        crowd.checks(each, upcoming=upcoming() if each is parent else ())
    assert crowd.objection() == (
        Delay.HANDOVER,
        "Sync shop/set has yet to apply Application shop/new, which may declare it",
    )
    crowd.checks(parent)
    assert crowd.after_own_check() is None


@pytest.mark.parametrize(
    ("home", "child"),
    [("other", upcoming()), ("other", upcoming("other")), ("shop", upcoming(repository="example.com/x"))],
    ids=["the Sync may not create it", "it could not own the object", "it follows another repository"],
)
def test_an_upcoming_unit_without_a_say_holds_nothing_up(home, child):
    crowd = Crowd(1)
    crowd.checks(crowd.add("set", home, app_set=True), upcoming=child)
    assert crowd.after_own_check() is None


def test_a_unit_that_is_being_deleted_needs_the_others_at_one_commit_and_lets_go_at_once():
    crowd = Crowd(3)
    crowd.checks(crowd.asker, declares=[LEAVING])
    crowd.neighbours.note_unit(crowd.asker, replace(crowd.asker.unit, deleting=True))
    assert not crowd.neighbours.keeps(crowd.asker.mark, LEAVING, crowd.others[0].mark, SINCE)
    crowd.checks(crowd.others[0], "c1")
    crowd.checks(crowd.others[1], "c2")
    assert "the same commit" in crowd.objection().message
    crowd.checks(crowd.others[0], "c2")
    assert crowd.objection() is None


def test_a_unit_that_its_set_declares_again_leaves_its_objects_to_its_successor():
    crowd = Crowd(1)
    crowd.neighbours.note_unit(crowd.asker, replace(crowd.asker.unit, deleting=True))
    itself = ObjectRef("forestay.dev", "Application", "shop", crowd.asker.unit.name)
    crowd.checks(crowd.add("set", app_set=True), declares=[itself])
    assert crowd.objection().delay is Delay.SUCCESSOR


def test_an_object_that_came_back_and_left_again_needs_another_last_look():
    crowd = Crowd(1)
    assert crowd.after_own_check() is None
    crowd.checks(crowd.asker, "c2", declares=[LEAVING])
    crowd.checks(crowd.asker, "c3")
    assert crowd.objection().delay is Delay.CHECKING


def test_a_unit_that_is_being_deleted_or_gone_is_waited_for_while_its_set_declares_it():
    crowd = Crowd(1)
    child, parent = crowd.add("new"), crowd.add("set", app_set=True)
    crowd.checks(child)
    crowd.checks(parent)
    crowd.neighbours.note_declaration(parent, replace(parent.declaration, children=tuple(upcoming())))
    assert crowd.after_own_check() is None
    crowd.neighbours.note_unit(child, replace(child.unit, deleting=True))
    assert "yet to apply Application shop/new" in crowd.objection().message
    crowd.neighbours.remove(child.mark)
    assert "yet to apply Application shop/new" in crowd.objection().message
    crowd.woken.clear()
    crowd.add("new")
    assert crowd.asker.mark in crowd.woken
