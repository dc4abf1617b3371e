"""One unit in memory, which drives the pure core and checks its rules.

It stands in for `engine/executor.py`, and says nothing about how Kubernetes behaves.
"""

from dataclasses import replace

from forestay.admission.policy.verdict import Verdict
from forestay.api.application import ApplicationSpec
from forestay.api.errors import StatusError
from forestay.api.ledger import Assessed, Content, Entry, Ledger
from forestay.api.reasons import Reason
from forestay.delivery.core import actions, history, pruning, scaling
from forestay.delivery.core.decide import Progress, decide, phases
from forestay.delivery.core.fights import Fights
from forestay.delivery.core.findings import CheckState, Findings, Memory, SourceCheck
from forestay.delivery.core.turn import Facts, Failed, Now
from forestay.delivery.failures import Failure, Retryable
from forestay.delivery.health.seen import Seen
from forestay.delivery.health.verdict import HEALTHY, MISSING, Health
from forestay.delivery.masking import Masker
from forestay.delivery.model.changes import Action, Change, refusal, was_applied
from forestay.delivery.model.desired import build, digest
from forestay.delivery.model.plan import Leftover, Plan, Standing
from forestay.delivery.model.pod_use import RunningPod
from forestay.delivery.model.unit import Unit, owner_mark
from forestay.kube.objects import ObjectRef
from forestay.storage.layout import Key
from forestay.storage.records import Owner
from tests.delivery.building import KINDS, release
from tests.delivery.core.world import Live, Pod

MASKER = Masker([])
_CANNOT_SHRINK = StatusError(422, "Invalid", "size: it cannot shrink")


class SimulatedUnit:
    def __init__(self, world, name, **policy):
        self.world, self.name, self.mark = world, name, owner_mark("default", "Application", "shop", name)
        policy = {"prune": True, "rollbackOnFailure": True, "timeout": "1h", **policy}
        source = {"repoURL": "https://git.example.com/shop.git", "path": name}
        spec = ApplicationSpec.model_validate({"source": source, "syncPolicy": policy})
        self.unit = Unit(Owner(Key("applications", "shop", name), name), self.mark, 1, spec, None)
        self.saved = Ledger(salt=""), {}
        self.is_gate_shut = False
        self.hook_runs, self.doomed_at = [], {}
        world.units[self.mark] = self

    def restart(self):
        self.ledger, self.inventory = (
            self.saved[0],
            {ref: Entry(**fields) for ref, fields in self.saved[1].items()},
        )
        self.memory, self.source = Memory(Fights(1000), failed_at=self.world.now()), SourceCheck()
        self.looked, self.needed_at, self.seen_at, self.request_id = None, self.world.now(), 0, ""
        self.running_pass, self.findings, self.doomed_at = None, Findings(self.source), {}
        self.neighbour = self.world.neighbours.add(self.mark)
        self.world.neighbours.note_inventory(self.neighbour, self.inventory)

    def save(self):
        self.saved = self.ledger, {ref: vars(each).copy() for ref, each in self.inventory.items()}

    @property
    def owes_a_look(self):
        return not self.looked and (
            not self.source.is_current or self.source.complete_until < self.neighbour.wanted_at
        )

    def look(self):
        """A source check, whose result the next pass takes in."""
        world = self.world
        self.looked = None if world.is_source_down else len(world.commits) - 1, world.now()
        world.woken.add(self.mark)

    def run_pass(self):
        """Yields after each command, where another unit may run or the controller may die."""
        world, unit = self.world, self.unit
        world.woken.discard(self.mark)
        world.neighbours.note_unit(self.neighbour, unit)
        self.findings = Findings(self.source)
        for phase in phases(unit):
            results = {}
            while True:
                facts = Facts(
                    unit,
                    self.inventory,
                    self.neighbour.declaration,
                    MASKER,
                    self.memory,
                    self.findings,
                    results,
                )
                decision = decide(phase, facts, self.ledger, Now(world.now(), "2030-01-01T00:00:00Z"))
                if decision.ledger is not self.ledger:
                    self._check_transition(self.ledger, decision.ledger)
                self.ledger, self.memory, self.findings = decision.ledger, decision.memory, decision.findings
                for action in decision.actions:
                    try:
                        results[action] = getattr(self, type(action).__name__)(**vars(action))
                    except Failure as failure:
                        results[action] = Failed(failure)
                    if isinstance(action, actions.Command):
                        yield
                if decision.progress is Progress.PHASE_ENDED:
                    break
                if decision.progress is Progress.GOES_ON:
                    results = {action: result for action, result in results.items() if action.is_lasting}
        self.save()
        if self.findings.wake_at is not None and self.findings.wake_at <= world.now():
            world.woken.add(self.mark)

    def _check_transition(self, before, after):
        was, now = before.current, after.current
        is_new = now is not None and (was is None or was.number != now.number)
        if (is_new or (after.operation and not before.operation)) and not now.restores:
            assert not self.is_gate_shut, "a sync has started although a gate is shut"
        if is_new and before.held and not now.restores and now.requested_by == "forestay":
            rejected, restored, wanted = (self._images(each.content) for each in (before.held, was, now))
            assert wanted != rejected or rejected == restored, "automation has brought back what was rejected"
        if now and now.status == "Good" and not is_new and was.status != "Good":
            targets = self.Resolve(now.content).objects.values()
            assert all(each.health is HEALTHY for each in self.CheckHealth(targets)), (
                "an unhealthy revision is Good"
            )
        if before.operation and before.operation.type == "sync" and not before.operation.setback:
            ended = after.revision(was.number)
            if ended.status in ("Failed", "Applied") and before.operation.events:
                due = {"SyncFail"} if ended.status == "Failed" else {"PreSync", "Sync", "PostSync"}
                for hook in self.Resolve(was.content).hooks:
                    has_run = (was.number, hook.ref.name) in self.hook_runs
                    assert has_run or not hook.events & due, f"the hook {hook.ref.name} was left out"
        if before.operation and before.operation.type == "rollback" and not after.operation:
            left_out = history.left_out(now)
            for ref, change in self.DryRun(None, self.Resolve(now.content).objects.values()).items():
                is_ours = (live := self.world.objects.get(ref)) and live.owner == self.mark
                assert not (is_ours and change.is_pending) or (ref in left_out and change.rejection), (
                    f"the rollback has not restored {ref}"
                )

    def _images(self, content):
        """All that the content declares, but for the numbers of replicas."""
        targets = self.Resolve(content).objects.values()
        return {each.ref: each.body.get("spec", {}) | {"replicas": 0} for each in targets}

    def PollSource(self, request):
        world = self.world
        if request and request.id != self.request_id:
            self.request_id, self.needed_at = request.id, world.now()
            self.source = replace(self.source, state=CheckState.OUTDATED)
        if self.looked:
            (commit, at), self.looked = self.looked, None
            failure = Retryable(Reason.SOURCE_UNREACHABLE, "no answer") if commit is None else None
            state = CheckState.FAILED if failure else CheckState.RENDERED
            revision = None if failure else str(commit)
            if revision != self.source.revision or not self.source.is_current:
                self.seen_at = at
            state = state if at >= self.needed_at else CheckState.OUTDATED
            self.source = SourceCheck(state, revision, failure, started_at=at, complete_until=at)
            if not failure:
                bodies = world.commits[commit][self.name]
                if (name := digest([self.name, bodies], "")) not in world.contents:
                    content = Content.model_construct(
                        namespace="shop", registry_auth=None, releases=[release(*bodies)]
                    )
                    world.contents[name] = build(content, name, KINDS, self.mark, lambda ref: True)
                assessed = Assessed(source_revision=revision, inputs="", content=name)
                self.ledger = self.ledger.model_copy(update={"assessed": assessed})
        return self.source

    def Resolve(self, digest):
        return self.world.contents[digest]

    def RequirePermission(self, desired):
        return None

    def OnlyScales(self, wanted, rejected, restored):
        return scaling.only_scales(*(self.Resolve(each).content for each in (wanted, rejected, restored)))

    def Declare(self, declaration):
        self.world.neighbours.note_declaration(self.neighbour, declaration)

    def Save(self, at_once):
        if at_once:
            self.save()

    def PassGates(self, proposal):
        if proposal.restores:
            return None
        if self.is_gate_shut:
            return Retryable(Reason.DEPENDENCY_NOT_READY, "not yet")
        if failure := refusal(self.DryRun(None, proposal.desired.objects.values()).values()):
            raise failure
        return None

    def PlanHooks(self, proposal):
        digests = {"web": proposal.desired.digest}
        return actions.HookEvents(
            history.hook_events(self.ledger, proposal, digests, (), prune=True), digests
        )

    def DryRun(self, desired, targets):
        return {target.ref: self._change(target) for target in targets}

    def _change(self, target):
        live, applied = (
            self.world.objects.get(target.ref),
            was_applied(target, self.inventory.get(target.ref)),
        )
        if live is None:
            return Change(target, Action.CREATE, drifted=applied)
        body = {"metadata": {"uid": live.uid}}
        if live.owner != self.mark and self.world.neighbours.keeps(
            live.owner, target.ref, self.mark, self.seen_at
        ):
            return Change(target, Action.CONFLICT, objection="it is someone else's")
        if live.body is target.body or (applied and live.body == target.body):
            return Change(target, Action.UNCHANGED if applied else Action.UPDATE, live=body)
        shrinks = target.body["spec"].get("size", 0) < live.body["spec"].get("size", 0)
        action = (
            Action.UPDATE if live.owner == self.mark and target.ref in self.inventory else Action.TAKE_OVER
        )
        return Change(target, action, (), applied, body, rejection=_CANNOT_SHRINK if shrinks else None)

    def MakePlan(self, desired, running, after_writes):
        return Plan(
            desired, Verdict(), self.DryRun(None, desired.objects.values()), self.FindLeftovers(desired, None)
        )

    def EnterNewObjects(self, desired, targets):
        return None

    def _enter(self, target):
        if (ref := target.ref) not in self.inventory:
            self.inventory[ref] = Entry(
                api_version="v1", kind=ref.kind, namespace="shop", name=ref.name, release="web"
            )
        self.doomed_at.pop(ref, None)
        self.inventory[ref].doomed, self.inventory[ref].hook = False, bool(target.events)
        return self.inventory[ref]

    def Apply(self, desired, targets):
        world, changes = self.world, self.DryRun(None, targets).values()
        if failure := refusal(changes):
            raise failure
        for change in changes:
            entry = self._enter(change.target)
            if change.is_pending:
                history.note_intent(entry, change, self.ledger)
        self.save()
        for target in (change.target for change in changes if change.is_pending):
            number = self.ledger.current.number
            live = world.objects.setdefault(
                target.ref, Live(str(world.now()), {}, self.mark, (self.mark, number))
            )
            world.woken.add(live.owner)
            live.body, live.owner, entry = target.body, self.mark, self.inventory[target.ref]
            entry.uid, entry.digest, entry.revision = live.uid, target.digest, number
            if target.ref.kind == "Deployment":
                for pod in world.pods:  # a release that never starts leaves the old pods serving
                    pod.is_old |= pod.workload == target.ref and target.body["spec"]["image"] != "bad"
                used = ObjectRef("", "ConfigMap", "shop", target.body["spec"]["uses"])
                world.pods.append(Pod(target.ref, frozenset([used])))
        return actions.Applied()

    def CheckHealth(self, targets):
        def standing(target):
            live = self.world.objects.get(target.ref)
            if not (live and live.owner == self.mark and target.ref in self.inventory):
                return Standing(target, MISSING)
            health = Health("Degraded", "it crashes") if live.body["spec"].get("image") == "bad" else HEALTHY
            return Standing(target, health, _SEEN[health])

        return [standing(target) for target in targets]

    def FindAwaitingHooks(self, desired, targets):
        return set()

    def ClearHook(self, hook):
        self._enter(hook).uid = ""
        return True

    def StartHook(self, hook):
        if self._enter(hook).uid:
            return
        operation, current = history.under_way(self.ledger)
        run, is_asked_for = (current.number, hook.ref.name), operation.requested_by != "forestay"
        may_repeat = is_asked_for and (_fails(hook) or "SyncFail" in hook.events)
        assert may_repeat or run not in self.hook_runs, "a hook has run twice for one revision"
        assert operation.type != "repair", "a repair has run a hook"
        assert ("SyncFail" in hook.events) == bool(operation.failure), "SyncFail hooks are only for a failure"
        if "PreSync" in hook.events:
            written = [each for each in self.inventory.values() if each.revision == current.number]
            assert not written, "an object was written before the PreSync hook"
        if "PostSync" in hook.events and operation.type == "sync":
            assert any(key.action == "verify" for key in operation.steps_done), "PostSync has not waited"
        self.inventory[hook.ref].uid = "started"
        self.hook_runs.append(run)
        self.save()

    def WatchHook(self, hook):
        return actions.HookRun(True, Health("Degraded", "it fails") if _fails(hook) else HEALTHY)

    def CleanUpHooks(self, hooks, outcome):
        return None

    def FindHeirs(self, refs):
        return {ref for ref in refs if self.world.neighbours.heir(self.mark, ref)}

    def FindLeftovers(self, desired, only):
        found = []
        for ref in [
            ref for ref in self.inventory if ref not in desired.refs and (only is None or ref in only)
        ]:
            entry, live = self.inventory[ref], self.world.objects.get(ref)
            if live and live.owner == self.mark:
                is_in_source = ref in self.neighbour.declares
                why = pruning.reason_to_keep(
                    self.unit, self.ledger, entry, desired, is_in_source=is_in_source
                )
                found.append(
                    Leftover(ref, entry, None, {"metadata": live.body["metadata"]}, entry.doomed, why)
                )
            elif desired.digest == self.ledger.current.content:
                del self.inventory[ref]
        return found

    def Doom(self, leftovers, doomed):
        for ref in leftovers:
            self.inventory[ref].doomed = ref in doomed
        self.doomed_at = {ref: self.doomed_at.get(ref, self.world.now()) for ref in doomed}

    def FindPods(self, refs):
        pods = self.world.pods
        return [
            RunningPod(ObjectRef("", "Pod", "shop", pod.workload.name), pod.uses, pod.is_old, None)
            for pod in pods
        ]

    def ArePodsGoing(self, pods):
        return all(pod.is_terminating for pod in pods)

    def AskNeighbours(self, refs, undone, since):
        self.asked_about = {pod_use for pod in self.world.pods for pod_use in pod.uses}
        return self.world.neighbours.objections(self.unit, refs, self.seen_at, self.world.now(), undone)

    def Delete(self, leftovers, leaving):
        world, current, kept = self.world, self.ledger.current, {}
        for ref in (each.ref for each in leftovers):
            if (live := world.objects[ref]).owner != self.mark:
                kept[ref] = "it has been taken over meanwhile"
                continue
            assert ref not in self.asked_about, f"{ref} is deleted while a pod uses it"
            assert self.source.complete_until > self.doomed_at[ref], "the newest commit was not looked at"
            if (revision := self.source.revision) is not None:
                is_ours = ref.name in world.declared(int(revision), self.name)
                assert is_ours or ref.name not in world.declared(int(revision)), (
                    f"{ref} is another's to declare"
                )
            is_missing = revision is not None and not world.declared(int(revision), self.name)
            if revision is None or is_ours or is_missing:
                creator, number = live.creator
                is_undone = current.restores and creator == self.mark and number > current.restores
                assert is_undone or not is_missing, f"{ref} is deleted, though only its folder is missing"
                assert is_undone, f"{ref} may be declared, and no rejected revision created it"
            del world.objects[ref], self.inventory[ref], self.doomed_at[ref]
            for pod in world.pods:
                pod.is_old |= pod.workload == ref
        return actions.Deleted([], kept, {})


def _fails(hook):
    return hook.body.get("spec", {}).get("fails")


def _seen(health):
    body = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "", "uid": "", "resourceVersion": ""},
    }
    return replace(Seen.of(body), health=health)


_SEEN = {health: _seen(health) for health in (HEALTHY, Health("Degraded", "it crashes"))}
