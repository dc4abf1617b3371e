"""Random stories for the pure core, in which the controller may die between any two commands."""

import copy
import random
from dataclasses import replace
from functools import cache

import pytest

from forestay.api.delivery_status import PendingRequest
from forestay.delivery.core import applying, operation, pruning, scaling, source, start
from forestay.delivery.core.decide import decide
from forestay.delivery.model.plan import Standing
from forestay.delivery.ownership import neighbours
from tests.delivery.building import argo_hook, hook, manifest
from tests.delivery.core import simulated_unit as simulation
from tests.delivery.core.simulated_unit import SimulatedUnit
from tests.delivery.core.world import World

FOLDERS = "abc"
EVENTS = 2 * ("move", "revert", "bad_release") + ("swap", "remove", "release", "scale", "lose_folder")
EVENTS += ("roll_back", "suspend", "outage", "shut_gate", "bad_hook")
MIGRATION = hook("Job", "migrate", "pre-upgrade")
ARGO_HOOKS = [argo_hook("Job", phase, phase) for phase in ("PreSync", "Sync", "SyncFail")]
HOOK_NAMES = {"migrate", "PreSync", "Sync", "PostSync", "SyncFail"}


class Story:
    def __init__(self, seed, manual):
        self.random, self.world, self.requests = random.Random(seed), World(), 100
        self.units = [SimulatedUnit(self.world, name, automated=name != manual) for name in FOLDERS]
        self.tree = {
            "lost": None,
            "homes": {"x": "a", "y": "b", "z": "c"},
            "web": {
                name: {"image": "good", "uses": f"{name}-0", "replicas": 1, "size": 1} for name in FOLDERS
            },
        }
        self.trees = []

    def play(self, beginning):
        """It starts from what another story saved after its first sync, which would be the same each time."""
        self.commit()
        self.world.contents = beginning.world.contents
        self.world.objects = {ref: replace(live) for ref, live in beginning.world.objects.items()}
        self.world.pods = [replace(pod) for pod in beginning.world.pods]
        for unit, before in zip(self.units, beginning.units, strict=True):
            unit.saved = before.saved
        self.world.restart()
        uids = {ref: live.uid for ref, live in self.world.objects.items()}
        for _ in range(5):
            getattr(self, self.random.choice(EVENTS))(self.random.choice(self.units))
            if self.tree != self.trees[-1]:
                self.commit()
            for unit in self.random.sample(self.units, self.random.randint(0, 2)):
                self.hear(unit)
            self.run(self.random.choice([3, 10, 40]), crashes=0.01)
        self.world.is_source_down, self.tree["lost"] = False, None
        for unit in self.units:
            unit.unit, unit.is_gate_shut = replace(unit.unit, suspended=False), False
            self.release(unit)
            self.tree["web"][unit.name]["size"] = 99
        self.commit()
        self.settle()
        live = {ref.name: each for ref, each in self.world.objects.items()}
        assert live.keys() == self.world.declared(-1) - HOOK_NAMES, (
            "the cluster is not as the last commit declares"
        )
        assert not [each for each in live.values() if each.body["spec"].get("image") == "bad"]
        always = set.intersection(*map(self.world.declared, range(len(self.trees))))
        assert all(live[ref.name].uid == uid for ref, uid in uids.items() if ref.name in always), (
            "a UID is lost"
        )

    def commit(self):
        folders = {name: [] for name in FOLDERS}
        for name, web in self.tree["web"].items():
            spec = {key: web[key] for key in ("image", "uses", "replicas")}
            folders[name] += [
                manifest("Deployment", f"web-{name}", spec=spec),
                manifest("ConfigMap", web["uses"], spec={}),
                manifest("ServiceAccount", f"claim-{name}", spec={"size": web["size"]}),
            ]
        for name, home in self.tree["homes"].items():
            folders[home].append(manifest("ConfigMap", name, spec={}))
        folders["a"].append(MIGRATION)
        outcome = {"fails": True} if self.tree["web"]["b"].get("fails_its_test") else {}
        folders["b"] += [*ARGO_HOOKS, argo_hook("Job", "PostSync", "PostSync", spec=outcome)]
        self.world.commits.append(folders | {name: [] for name in FOLDERS if name == self.tree["lost"]})
        self.trees.append(copy.deepcopy(self.tree))

    def hear(self, unit):
        if unit.unit.policy.automated:
            unit.look()
        else:
            self.call(unit, type="sync")

    def call(self, unit, **body):
        self.requests += 1
        request = PendingRequest(id=str(self.requests), requested_by="someone", requested_at="", **body)
        unit.unit = replace(unit.unit, request=request)
        self.world.woken.add(unit.mark)

    def run(self, steps, crashes=0.0):
        """Whether all have come to rest."""
        for _ in range(steps):
            busy = [
                each
                for each in self.units
                if each.running_pass or each.mark in self.world.woken or each.owes_a_look
            ]
            if not busy:
                return True
            unit = self.random.choice(busy)
            if self.random.random() < crashes:
                self.world.restart()
            elif unit.owes_a_look and self.random.random() < 0.7:
                unit.look()
            else:
                unit.running_pass = unit.running_pass or unit.run_pass()
                if next(unit.running_pass, "ended"):
                    unit.running_pass = None
        return False

    def settle(self):
        newest = str(len(self.trees) - 1)
        for _ in range(6):
            for unit in self.units:
                current, assessed = unit.ledger.current, unit.ledger.assessed
                is_done = current and current.status == "Good" and current.content == assessed.content
                if unit.ledger.held and unit.source.revision == newest:  # it met a conflict in mid-sync
                    self.call(unit, type="sync", override_hold=True)
                elif unit.source.revision != newest or not is_done:
                    self.hear(unit)
            assert self.run(3000), "the units wake each other without end"
            if any(pod.is_old for pod in self.world.pods):
                self.world.end_old_pods()
            elif all(
                each.findings.wanted is each.findings.running and not each.findings.failure
                for each in self.units
            ):
                return

    def move(self, unit):
        self.tree["homes"][self.random.choice("xyz")] = unit.name

    def swap(self, unit):
        swapped = dict(zip(FOLDERS, self.random.sample(FOLDERS, 3), strict=True))
        self.tree["homes"] = {name: swapped[home] for name, home in self.tree["homes"].items()}

    def remove(self, unit):
        self.tree["homes"].pop(self.random.choice("xyz"), None)

    def lose_folder(self, unit):
        """As when a commit renames it by mistake."""
        self.tree["lost"] = unit.name

    def revert(self, unit):
        self.tree = copy.deepcopy(self.trees[max(len(self.trees) - 2, 0)])

    def release(self, unit):
        self.tree["web"][unit.name] |= {"image": "good", "uses": f"{unit.name}-{len(self.trees)}"}
        self.tree["web"][unit.name].pop("fails_its_test", None)

    def bad_hook(self, unit):
        self.release(self.units[1])
        self.tree["web"]["b"]["fails_its_test"] = True

    def bad_release(self, unit):
        """It also grows a claim, which cannot be undone, and may bring an object from another folder."""
        self.release(unit)
        self.move(unit)
        self.tree["web"][unit.name] |= {"image": "bad", "size": len(self.trees) + 1}

    def scale(self, unit):
        for web in self.tree["web"].values():
            web["replicas"] += 1

    def roll_back(self, unit):
        if good := unit.ledger.previous_good():
            self.call(unit, type="rollback", to=good.number)

    def suspend(self, unit):
        unit.unit = replace(unit.unit, suspended=not unit.unit.suspended)

    def outage(self, unit):
        self.world.is_source_down ^= True

    def shut_gate(self, unit):
        if not unit.running_pass:
            unit.is_gate_shut ^= True


@cache
def first_sync():
    story = Story(0, manual=None)
    story.commit()
    story.world.restart()
    story.settle()
    return story


def play(seeds):
    for seed in seeds:
        try:
            Story(seed, [None, *FOLDERS][seed % 4]).play(first_sync())
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error


@pytest.mark.parametrize("first", range(0, 2000, 500))
def test_no_story_breaks_a_rule(first):
    play(range(first, first + 500))


def test_deciding_changes_nothing_that_it_was_given(monkeypatch):
    def checked(phase, facts, ledger, now):
        def state():
            return ledger.model_dump_json(), vars(facts.memory).copy(), vars(facts.findings).copy()

        before = state()
        decision = decide(phase, facts, ledger, now)
        assert state() == before
        assert decide(phase, facts, ledger, now).ledger == decision.ledger
        return decision

    monkeypatch.setattr(simulation, "decide", checked)
    play(range(20))


def all_or_nothing(turn, desired, targets):
    return applying.apply(turn, desired, targets), {}


def without_gates(turn, proposal, real=start.start):
    ask = turn.ask
    turn.ask = lambda question: None if type(question).__name__ == "PassGates" else ask(question)
    return real(turn, proposal)


@pytest.mark.parametrize(
    ("owner", "name", "broken", "complaint"),
    [
        (neighbours.Neighbours, "_doubt", lambda *_: None, "another's to declare"),
        (neighbours.Neighbours, "_own_objection", lambda *_: None, "newest commit|another's to declare"),
        (source, "require_objects", lambda *_: None, "only its folder is missing"),
        (pruning, "users_of", lambda *_: {}, "a pod uses it"),
        (pruning.history, "is_undone", lambda *_: True, "no rejected revision created it"),
        (operation, "apply_what_can_be", all_or_nothing, "has not restored"),
        (scaling, "only_scales", lambda *_: False, "brought back what was rejected"),
        (operation, "_verify", lambda *_: [], None),
        (source, "start", without_gates, "a gate is shut"),
        (operation.hooks, "have_work_after_failure", lambda *_: False, "SyncFail was left out"),
    ],
    ids=[
        "others",
        "newest commit",
        "absence",
        "pods",
        "created",
        "all it can",
        "hold",
        "health",
        "gates",
        "SyncFail",
    ],
)
def test_the_stories_notice_a_broken_rule(monkeypatch, owner, name, broken, complaint):
    first_sync()
    monkeypatch.setattr(owner, name, broken)
    if complaint is None:  # a sync that does not wait is no fault, until its revision is promoted unseen
        monkeypatch.setattr(Standing, "is_stable", True)
        complaint = "an unhealthy revision is Good"
    with pytest.raises(AssertionError, match=complaint):
        play(range(2000))
