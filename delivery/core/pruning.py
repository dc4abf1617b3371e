"""Decide which objects that are no longer declared are deleted now, and why the others stay.

An object is deleted when all of these let it go, in this order: the spec and the guard (`FindLeftovers`), an
app set's new Applications, the pods that use it, and the other units.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import groupby

from forestay.admission.policy.verdict import listed as names_in_short
from forestay.api.events import EventType
from forestay.api.ledger import Entry, Ledger
from forestay.api.reasons import Reason
from forestay.api.scalars import seconds
from forestay.delivery.core import actions, history
from forestay.delivery.core.actions import Refs
from forestay.delivery.core.findings import Postponement
from forestay.delivery.core.turn import Turn
from forestay.delivery.failures import Retryable, listed
from forestay.delivery.model.desired import Desired
from forestay.delivery.model.other_tools import Effect, asks_for
from forestay.delivery.model.plan import Leftover, Wait
from forestay.delivery.model.pod_use import RunningPod, users_of
from forestay.delivery.model.steps import deletion_order, is_custom
from forestay.delivery.model.unit import Unit
from forestay.delivery.ownership.neighbours import Delay, Objection
from forestay.kube.objects import ObjectRef


@dataclass
class Pruned:
    deleted: bool = False
    """At least one delete was accepted."""
    checking: Wait | None = None
    """A source check has to end first."""
    lingering: Wait | None = None
    """Something is on its way out, or on its way to another unit."""
    postponed: dict[ObjectRef, Postponement] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)

    @property
    def wait(self) -> Wait | None:
        return self.checking or self.lingering

    @property
    def failure(self) -> Retryable | None:
        return Retryable(Reason.PRUNE_FAILED, listed(self.errors)) if self.errors else None

    def wait_for(self, message: str) -> None:
        self.lingering = self.lingering or Wait(message, Reason.PRUNE_FAILED)


def reason_to_keep(
    unit: Unit, ledger: Ledger, entry: Entry, desired: Desired, *, is_in_source: bool
) -> str | None:
    """What the spec and the history say against deleting an object that `desired` does not declare."""
    if unit.deleting:
        return None
    is_running = ledger.current is not None and ledger.current.content == desired.digest
    if not (is_running and _is_debris(ledger, entry)) or unit.policy.prune_resources is False:
        if any(release.name == entry.release for release in desired.content.releases):
            if not unit.policy.prunes_resources:
                return "deleting it needs spec.syncPolicy.pruneResources, which defaults to prune"
        elif not unit.policy.prune:
            return "deleting its release needs spec.syncPolicy.prune"
    if is_running and is_in_source and outlives_rollback(unit, ledger, entry):
        return "it was there before the revision that was rolled back"
    current = ledger.current if is_running else None
    left_out = current.left_out if current and not current.restores else None
    if any(each.namespace == entry.namespace for each in left_out or ()):
        return "its namespace has refused an object of the same revision, which may be its successor"
    return None


def _is_debris(ledger: Ledger, entry: Entry) -> bool:
    """What no successful sync has included was never in service, so its rollback needs no `prune`."""
    syncs = [each for each in ledger.revisions if each.number >= entry.created_by and not each.restores]
    is_known = ledger.revision(entry.created_by) is not None and history.is_undone(ledger, entry)
    return is_known and all(each.status in ("Failed", "Superseded") for each in syncs)


def outlives_rollback(unit: Unit, ledger: Ledger, entry: Entry | None) -> bool:
    """Of what the source still declares, a rollback deletes only what a rejected revision created."""
    is_rollback = bool(ledger.current and ledger.current.restores) and not unit.deleting
    return is_rollback and entry is not None and not history.is_undone(ledger, entry)


def prune(turn: Turn, desired: Desired, *, decide: bool, only: Refs | None = None) -> Pruned:
    """With `decide`, doom whatever may be deleted. Then delete what is doomed and no longer needed."""
    result, leftovers = Pruned(), turn.ask(actions.FindLeftovers(desired, only))
    doomed = [each for each in leftovers if not each.objection and (decide or each.entry.doomed)]
    if leftovers:
        turn.do(actions.Doom(_refs(leftovers), _refs(doomed)))
    if turn.unit.is_app_set and (unplanned := turn.ask(actions.FindUnplanned(desired, _refs(doomed)))):
        why = f"waiting for the Applications that have not planned yet: {names_in_short(unplanned)}"
        result.postponed = {each.ref: Postponement(why) for each in doomed}
    elif doomed:
        in_use = _in_use(turn, doomed, result)
        _delete(turn, _unclaimed(turn, [each for each in doomed if each.ref not in in_use], result), result)
        for pods in in_use.values():  # asked only now, since their workloads may just have been deleted
            if not result.lingering and turn.ask(actions.ArePodsGoing(tuple(pods))):
                result.wait_for(f"waiting for the pod {pods[0].ref.name} to end")
    turn.memory.postponed = result.postponed
    if turn.unit.deleting and not (result.wait or result.errors):
        _announce_what_stays(turn, leftovers)
    return result


def going_last(turn: Turn, desired: Desired) -> Refs:
    """The leftovers that `PruneLast` keeps until everything that is declared is healthy."""
    leftovers = (each for each in turn.ask(actions.FindLeftovers(desired, None)) if not each.objection)
    return frozenset(each.ref for each in leftovers if asks_for(each.live, Effect.PRUNE_LAST))


def ask_neighbours(turn: Turn, refs: Refs) -> Mapping[ObjectRef, Objection]:
    entries = ((ref, turn.facts.inventory.get(ref)) for ref in refs)
    undone = frozenset(ref for ref, entry in entries if entry and _is_undone(turn, entry))
    return turn.ask(actions.AskNeighbours(refs, undone, turn.memory.deleting_since))


def _is_undone(turn: Turn, entry: Entry) -> bool:
    return entry.created_by > 0 if turn.unit.deleting else history.is_undone(turn.ledger, entry)


def _refs(leftovers: Collection[Leftover]) -> Refs:
    return frozenset(each.ref for each in leftovers)


def _in_use(turn: Turn, doomed: list[Leftover], result: Pruned) -> dict[ObjectRef, list[RunningPod]]:
    bodies = {each.ref: each.live for each in doomed if "deletionTimestamp" not in each.live["metadata"]}
    in_use = users_of(bodies, turn.ask(actions.FindPods(frozenset(bodies))))
    for ref, (pod, *_) in in_use.items():
        # The pods of a class may be in namespaces that this unit's readers cannot see.
        user = f"the pod {pod.ref.name}" if ref.namespace else "a pod"
        result.postponed[ref] = Postponement(f"{user} still uses it", is_spared=True)
    return in_use


def _unclaimed(turn: Turn, doomed: list[Leftover], result: Pruned) -> list[Leftover]:
    undone = frozenset(each.ref for each in doomed if _is_undone(turn, each.entry))
    since = turn.memory.deleting_since
    objections = turn.ask(actions.AskNeighbours(_refs(doomed), undone, since))
    # Once a deleted unit has gone, nobody would prune an object that its heir then does not take.
    awaits_heirs = since is not None and turn.now.monotonic < since + seconds(turn.unit.policy.timeout)
    for ref, (delay, message) in objections.items():
        result.postponed[ref] = Postponement(message, is_spared=delay is Delay.HANDOVER)
        if delay is Delay.CHECKING:
            result.checking = Wait(message, Reason.PRUNE_FAILED)
        elif delay is Delay.HANDOVER and awaits_heirs:
            result.wait_for(f"{ref} is not deleted: {message}")
    # One that waits may be needed by others, or lie inside them: the order holds only if all wait.
    return [] if result.checking else [each for each in doomed if each.ref not in objections]


def _delete(turn: Turn, doomed: list[Leftover], result: Pruned) -> None:
    def order(leftover: Leftover) -> tuple[int, bool]:
        return deletion_order(leftover.ref)

    leaving = _refs(doomed)
    for group in (tuple(group) for _, group in groupby(sorted(doomed, key=order), order)):
        lingering, kept, refused = turn.do(actions.Delete(group, leaving))
        refusals = {ref: f"the cluster refuses to delete it: {error}" for ref, error in refused.items()}
        result.postponed |= {ref: Postponement(why) for ref, why in (kept | refusals).items()}
        result.errors += [f"{ref}: {why}" for ref, why in refusals.items()]
        result.deleted |= len(kept) + len(refused) < len(group)
        leaving = leaving.difference(kept, refused)
        if lingering:
            result.wait_for(f"waiting for {lingering[0]} to be deleted")
            if is_custom(lingering[0]):  # it may need its operator, which comes next, to clear a finalizer
                break


def _announce_what_stays(turn: Turn, leftovers: list[Leftover]) -> None:
    """Status goes with the unit, so an Event is the only place to say it."""
    reasons = {each.ref: each.objection for each in leftovers if each.objection}
    reasons |= {ref: why.message for ref, why in turn.memory.postponed.items()}
    if news := [f"{ref}: {why}" for ref, why in reasons.items() if ref not in turn.memory.left_behind]:
        turn.memory.left_behind = turn.memory.left_behind.union(reasons)
        turn.announce(EventType.ORPHANED, f"Not deleted: {listed(news)}", warning=True)
