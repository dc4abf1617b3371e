"""Objects that are in the inventory and no longer declared. One leaves the inventory only once it is gone."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import groupby

from forestay.admission.policy.verdict import listed as names_in_short
from forestay.api.errors import StatusError
from forestay.api.ledger import Entry
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable, listed
from forestay.delivery.rollout.app_sets import AppSet
from forestay.delivery.rollout.guard import Guard, Kept, is_custom
from forestay.delivery.rollout.neighbours import Objection
from forestay.delivery.rollout.session import Session, Wait
from forestay.delivery.rollout.steps import stage_of
from forestay.delivery.rollout.survey import Survey
from forestay.delivery.rollout.targets import Desired
from forestay.delivery.rollout.traffic import for_each
from forestay.kube.discovery import Resource
from forestay.kube.objects import ObjectRef

_OBJECTS_STAGE = stage_of(ObjectRef("", "Pod", "", ""))


@dataclass
class Leftover:
    ref: ObjectRef
    entry: Entry
    resource: Resource
    live: Json
    objection: str | None
    """Why it is not to be deleted."""


@dataclass
class Pruned:
    refreshing: Wait | None = None
    """Others must check the repository first."""
    lingering: Wait | None = None
    """A delete was accepted, and the object is still there."""
    errors: list[str] = field(default_factory=list)

    @property
    def failure(self) -> Retryable | None:
        return Retryable(Reason.PRUNE_FAILED, listed(self.errors)) if self.errors else None


class Pruner:
    def __init__(self, session: Session, survey: Survey, guard: Guard, app_set: AppSet) -> None:
        self.postponed: dict[ObjectRef, str] = {}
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
        if current is None or desired.digest in ("", current.content):
            for ref in set(refs) - {leftover.ref for leftover in found}:
                del inventory[ref]
        leaving: set[ObjectRef] = set()
        guard = Guard(self._session, only_plans=True)
        for leftover in sorted(found, key=_deletion_order):
            leftover.objection = self._unwanted(leftover.entry, releases) or await guard.objection(
                leftover.ref, leftover.live, leaving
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
        if doomed := await self._unclaimed(doomed, result):
            await self._session.journal.save()
            self._survey.forget_dry_runs()
        leaving = {leftover.ref for leftover in doomed}
        for order, group in groupby(sorted(doomed, key=_deletion_order), _deletion_order):
            await self._session.send_each([*group], lambda leftover: self._delete(leftover, leaving, result))
            # A custom resource may need its operator, which comes next, to clear a finalizer.
            if result.lingering and order == (-_OBJECTS_STAGE, False):
                break
        if self._session.unit.deleting and not (result.refreshing or result.lingering or result.errors):
            await self._announce_what_stays(leftovers)
        return result

    async def _find(self, ref: ObjectRef) -> Leftover | None:
        session = self._session
        entry = session.journal.inventory[ref]
        resource = await session.shared.discovery.find_in_any_version(entry.api_version, entry.kind)
        # The watch misses an object that has lost our label, so a Job's absence is confirmed, not assumed.
        if resource and (seen := await self._survey.look(resource, ref, confirm=True)):
            if self._bodies.get(ref, ("",))[0] != seen.fingerprint:
                self._bodies[ref] = (
                    seen.fingerprint,
                    await session.shared.cluster.find(resource.path(ref)) or {},
                )
            if live := self._bodies[ref][1]:
                return Leftover(ref, entry, resource, live, None)
        return None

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
        return session.shared.neighbours.objections(session.unit, refs, since)

    async def _unclaimed(self, doomed: list[Leftover], result: Pruned) -> list[Leftover]:
        objections = await self.objections([each.ref for each in doomed])
        for ref, objection in objections.items():
            self.postponed[ref] = objection.message
            if objection.is_brief:
                result.refreshing = Wait(objection.message, Reason.PRUNE_FAILED)
        # One that waits may be needed by others, or lie inside them: the order holds only if all wait.
        return [] if result.refreshing else [each for each in doomed if each.ref not in objections]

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
