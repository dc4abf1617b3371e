"""Objects that are in the inventory and no longer declared. One leaves the inventory only once it is gone."""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

from forestay.admission.policy.verdict import listed as names_in_short
from forestay.api.errors import StatusError
from forestay.api.ledger import Entry
from forestay.api.model import Json
from forestay.api.names import OWNER_ANNOTATION
from forestay.api.reasons import Reason
from forestay.api.scalars import seconds
from forestay.delivery.failures import Retryable, listed
from forestay.delivery.health.seen import fingerprint
from forestay.delivery.model import history
from forestay.delivery.model.desired import Desired
from forestay.delivery.model.steps import stage_of
from forestay.delivery.ownership.neighbours import Delay, Objection
from forestay.delivery.prune.absence import NotServed, locate, read_or_prove_absent
from forestay.delivery.prune.app_sets import AppSet
from forestay.delivery.prune.guard import Guard, Kept, is_custom
from forestay.delivery.prune.running_pods import RunningPod, is_going, pods_near, users_of
from forestay.delivery.runtime.session import Session, Wait
from forestay.delivery.runtime.traffic import for_each
from forestay.delivery.survey.dry_runs import Survey
from forestay.kube.discovery import Resource
from forestay.kube.objects import ObjectRef, annotation

_UNSERVED_LOOK_SECONDS = 10
_OBJECTS_STAGE = stage_of(ObjectRef("", "Pod", "", ""))


@dataclass
class Leftover:
    ref: ObjectRef
    entry: Entry
    resource: Resource
    live: Json
    objection: str | None
    """Why it is not to be deleted."""
    is_spared: bool = False
    """Its delete waits for a pod or for another unit, so this unit has nothing left to do about it."""


@dataclass
class Pruned:
    refreshing: Wait | None = None
    """Others must check the repository first."""
    lingering: Wait | None = None
    """A delete was accepted, and the object is still there."""
    handover: Wait | None = None
    """The unit is being deleted, and another has yet to take an object over."""
    errors: list[str] = field(default_factory=list)

    @property
    def wait(self) -> Wait | None:
        return self.refreshing or self.lingering or self.handover

    @property
    def failure(self) -> Retryable | None:
        return Retryable(Reason.PRUNE_FAILED, listed(self.errors)) if self.errors else None


class Pruner:
    def __init__(self, session: Session, survey: Survey, guard: Guard, app_set: AppSet) -> None:
        self.postponed: dict[ObjectRef, str] = {}
        self.spared: frozenset[ObjectRef] = frozenset()
        self._session = session
        self._survey = survey
        self._guard = guard
        self._app_set = app_set
        self._bodies: dict[ObjectRef, tuple[str, Json]] = {}
        self._deleting_since = 0.0
        self._left_behind: set[ObjectRef] = set()

    async def leftovers(self, desired: Desired) -> list[Leftover]:
        inventory = self._session.journal.inventory
        self._bodies = {ref: known for ref, known in self._bodies.items() if ref in inventory}
        releases = {release.name for release in desired.content.releases}
        refs = [
            ref for ref, entry in inventory.items() if not (ref in desired.refs or _outlives(entry, releases))
        ]
        held = [ref for ref in refs if ref not in desired.unmanaged]  # the rest is forgotten, as if gone
        found = [each for each in await for_each(held, self._find) if each]
        current = self._session.ledger.current
        # A mere plan for other content must not make the running revision forget an object.
        if is_running := current is None or desired.digest in ("", current.content):
            for ref in set(refs) - {leftover.ref for leftover in found}:
                del inventory[ref]
        leaving: set[ObjectRef] = set()
        guard = Guard(self._session, only_plans=True)
        for leftover in sorted(found, key=_deletion_order):
            leftover.is_spared = is_running and leftover.ref in self.spared
            leftover.objection = (
                leftover.objection
                or self._unwanted(leftover.entry, releases)
                or (self.outlives_rollback(leftover.ref) if is_running else None)
                or await guard.objection(leftover.ref, leftover.live, leaving)
            )
            if not leftover.objection:
                leaving.add(leftover.ref)
        return found

    async def prune(self, desired: Desired, *, decide: bool) -> Pruned:
        """With `decide`, doom whatever may be deleted. Then delete what is doomed."""
        leftovers = await self.leftovers(desired)
        for leftover in leftovers:
            leftover.entry.doomed = not leftover.objection and (decide or leftover.entry.doomed)
        result, self.postponed = Pruned(), {}
        doomed = [each for each in leftovers if each.entry.doomed]
        if unplanned := await self._app_set.holding_back(desired, [each.ref for each in doomed]):
            why = f"waiting for the Applications that have not planned yet: {names_in_short(unplanned)}"
            self.postponed, doomed = {each.ref: why for each in doomed}, []
        in_use = await self._in_use(doomed)
        if doomed := await self._unclaimed(
            [each for each in doomed if each.ref not in in_use], in_use, result
        ):
            await self._session.journal.save()
            self._survey.forget_dry_runs()
        leaving = {leftover.ref for leftover in doomed}
        for order, group in groupby(sorted(doomed, key=_deletion_order), _deletion_order):
            await self._session.send_each([*group], lambda leftover: self._delete(leftover, leaving, result))
            # A custom resource may need its operator, which comes next, to clear a finalizer.
            if result.lingering and order == (-_OBJECTS_STAGE, False):
                break
        for pods in in_use.values():  # asked only now, since their workloads may just have been deleted
            if not result.lingering and all([await is_going(self._session, pod) for pod in pods]):
                result.lingering = Wait(f"waiting for the pod {pods[0].ref.name} to end", Reason.PRUNE_FAILED)
        if self._session.unit.deleting and not (result.wait or result.errors):
            await self._announce_what_stays(leftovers)
        return result

    def outlives_rollback(self, ref: ObjectRef) -> str | None:
        """A rollback deletes what the source still declares only if a rejected revision created it."""
        session = self._session
        current, entry = session.ledger.current, session.journal.inventory.get(ref)
        if not (current and current.restores and entry) or session.unit.deleting:
            return None
        if history.is_undone(session.ledger, entry) or ref not in session.neighbour.declares:
            return None
        return "it was there before the revision that was rolled back"

    async def _find(self, ref: ObjectRef) -> Leftover | None:
        """None if it is gone, or has passed to someone else."""
        session, entry = self._session, self._session.journal.inventory[ref]
        resource = await session.shared.discovery.find_in_any_version(entry.api_version, entry.kind)
        with suppress(NotServed):
            if resource:
                return await self._find_at(resource, ref, entry)
        try:
            resource = await locate(session.shared.cluster, entry.api_version, ref)
            return resource and await self._find_at(resource, ref, entry)
        except NotServed:
            session.again_in(_UNSERVED_LOOK_SECONDS)
            stub = {"apiVersion": entry.api_version, "kind": ref.kind, "metadata": {"name": ref.name}}
            unserved = Resource(entry.api_version, ref.kind, "", bool(ref.namespace))
            return Leftover(ref, entry, unserved, stub, "the cluster serves its kind in no version now")

    async def _find_at(self, resource: Resource, ref: ObjectRef, entry: Entry) -> Leftover | None:
        session = self._session
        # The watch misses an object that has lost our label, so a Job's absence is confirmed, not assumed.
        seen = await self._survey.look(resource, ref, confirm=True)
        if seen is None or self._bodies.get(ref, ("",))[0] != seen.fingerprint:
            live = await read_or_prove_absent(session.shared.cluster, resource, ref)
            if live is None or (seen is None and annotation(live, OWNER_ANNOTATION) != session.unit.mark):
                return None
            self._bodies[ref] = fingerprint(live), live
        return Leftover(ref, entry, resource, self._bodies[ref][1], None)

    def _unwanted(self, entry: Entry, releases: Collection[str]) -> str | None:
        unit = self._session.unit
        if unit.deleting:
            return None
        if entry.release in releases:
            return (
                None
                if unit.policy.prunes_resources
                else "deleting it needs spec.syncPolicy.pruneResources, which defaults to prune"
            )
        return None if unit.policy.prune else "deleting its release needs spec.syncPolicy.prune"

    async def objections(self, refs: Collection[ObjectRef]) -> dict[ObjectRef, Objection]:
        """What other units have, or may have, against deleting these."""
        session, since = self._session, self._session.source_seen_at
        if session.unit.deleting:  # it checks no source any more, and its successor may be brand new
            since = self._deleting_since = self._deleting_since or time.monotonic()
        if not refs:
            return {}
        await session.shared.distant.learn_of_heirs(session.unit, refs)
        inventory = session.journal.inventory
        undone = {
            ref for ref in refs if ref in inventory and history.is_undone(session.ledger, inventory[ref])
        }
        return session.shared.neighbours.objections(session.unit, refs, since, time.monotonic(), undone)

    async def _in_use(self, doomed: list[Leftover]) -> dict[ObjectRef, list[RunningPod]]:
        bodies = {each.ref: each.live for each in doomed if "deletionTimestamp" not in each.live["metadata"]}
        in_use = users_of(bodies, await pods_near(self._session, bodies))
        for ref, (pod, *_) in in_use.items():
            # The pods of a class may be in namespaces that this unit's readers cannot see.
            self.postponed[ref] = f"{f'the pod {pod.ref.name}' if ref.namespace else 'a pod'} still uses it"
        return in_use

    async def _unclaimed(
        self, doomed: list[Leftover], in_use: Collection[ObjectRef], result: Pruned
    ) -> list[Leftover]:
        refs = {each.ref for each in doomed}
        self._session.shared.neighbours.forget_clearances(self._session.neighbour, refs)
        objections = await self.objections(refs)
        for ref, objection in objections.items():
            self.postponed[ref] = objection.message
            if objection.delay is Delay.CHECKING:
                result.refreshing = Wait(objection.message, Reason.PRUNE_FAILED)
            elif objection.delay is Delay.HANDOVER and self._awaits_heirs():
                result.handover = Wait(f"{ref} is not deleted: {objection.message}", Reason.PRUNE_FAILED)
        self.spared = frozenset(in_use).union(
            ref for ref, objection in objections.items() if objection.delay is Delay.HANDOVER
        )
        # One that waits may be needed by others, or lie inside them: the order holds only if all wait.
        return [] if result.refreshing else [each for each in doomed if each.ref not in objections]

    def _awaits_heirs(self) -> bool:
        """Once a deleted unit has gone, nobody would prune an object that its heir then does not take."""
        unit = self._session.unit
        return unit.deleting and time.monotonic() < self._deleting_since + seconds(unit.policy.timeout)

    async def _announce_what_stays(self, leftovers: list[Leftover]) -> None:
        """Status goes with the unit, so an Event is the only place to say it."""
        reasons = {each.ref: each.objection for each in leftovers if each.objection} | self.postponed
        if news := [f"{ref}: {why}" for ref, why in reasons.items() if ref not in self._left_behind]:
            self._left_behind.update(reasons)
            await self._session.announce("Orphaned", f"Not deleted: {listed(news)}", warning=True)

    async def _delete(self, leftover: Leftover, leaving: set[ObjectRef], result: Pruned) -> None:
        ref, unit = leftover.ref, self._session.unit
        why = f"its {unit.kind} is being deleted" if unit.deleting else "it is no longer declared"
        try:
            if self._app_set.includes(ref):  # one that stays must keep its own deletionPolicy
                await self._guard.rehearse(leftover.resource, ref, leaving)
            await self._app_set.prepare_deletion(ref)
            is_gone = await self._guard.delete(leftover.resource, ref, why, leaving)
            self._app_set.note_deletion(ref)
            if is_gone:
                del self._session.journal.inventory[ref]
            else:
                result.lingering = Wait(f"waiting for {ref} to be deleted", Reason.PRUNE_FAILED)
            return
        except Kept as kept:
            self.postponed[ref] = str(kept)
        except StatusError as error:
            self.postponed[ref] = f"the cluster refuses to delete it: {error}"
            result.errors.append(f"{ref}: {self.postponed[ref]}")
        leaving.discard(ref)


def _outlives(entry: Entry, releases: Collection[str]) -> bool:
    """As under Helm, what a hook made stays as long as its release: it may be a password made once."""
    return entry.hook and entry.release in releases and entry.kind not in ("Job", "Pod")


def _deletion_order(leftover: Leftover) -> tuple[int, bool]:
    """The stages backwards, and within one, custom resources first."""
    return -stage_of(leftover.ref), not is_custom(leftover.ref)
