"""Find the objects that are no longer declared, and delete those that `core/pruning.py` has chosen.

An object leaves the inventory only once it is proved to be gone, or has passed to another owner.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from forestay.api.errors import StatusError
from forestay.api.ledger import Entry
from forestay.api.model import Json
from forestay.api.names import OWNER_ANNOTATION
from forestay.delivery.core.actions import Deleted
from forestay.delivery.core.pruning import reason_to_keep
from forestay.delivery.health.seen import fingerprint
from forestay.delivery.model.desired import Desired
from forestay.delivery.model.plan import Leftover
from forestay.delivery.model.pod_use import USABLE_KINDS
from forestay.delivery.model.steps import deletion_order, is_custom
from forestay.delivery.prune.absence import NotServed, locate, read_or_prove_absent
from forestay.delivery.prune.app_sets import AppSet
from forestay.delivery.prune.data_keys import DataKeys, namespace_of
from forestay.delivery.prune.guard import Guard, Kept
from forestay.delivery.runtime.session import Session
from forestay.delivery.survey.dry_runs import Survey
from forestay.kube.discovery import Resource
from forestay.kube.objects import ObjectRef, annotation
from forestay.kube.pacing import for_each

_UNSERVED_LOOK_SECONDS = 10


class Pruner:
    def __init__(self, session: Session, survey: Survey, app_set: AppSet) -> None:
        self._session = session
        self._survey = survey
        self._guard = Guard(session)
        self._keys = DataKeys(session)
        self._app_set = app_set
        self._bodies: dict[ObjectRef, tuple[str, Json]] = {}

    async def leftovers(self, desired: Desired, only: Collection[ObjectRef] | None = None) -> list[Leftover]:
        """The inventory's objects that `desired` does not declare, each with any reason to keep it."""
        session, inventory = self._session, self._session.journal.inventory
        self._bodies = {ref: known for ref, known in self._bodies.items() if ref in inventory}
        releases = {release.name for release in desired.content.releases}
        undeclared = (ref for ref in inventory if ref not in desired.refs and (only is None or ref in only))
        refs = [ref for ref in undeclared if not _outlives(inventory[ref], releases)]
        # The runs of a hook with `generateName` are declared under its placeholder.
        refs = [
            ref for ref in refs if ref._replace(name=inventory[ref].run_of or ref.name) not in desired.refs
        ]
        held = [ref for ref in refs if ref not in desired.unmanaged]  # unmanaged ones are only forgotten
        found = {each.ref: each for each in await for_each(held, self._find) if each}
        ties = await self._keys.ties(desired, held, found)
        current = session.ledger.current
        # Planning other content, as a preview does, must not remove objects from the inventory.
        if current is None or desired.digest in ("", current.content):
            self._keys.remember(ties)
            for ref in set(refs) - found.keys():
                del inventory[ref]
        leaving: set[ObjectRef] = set()
        guard, declared = Guard(session, only_plans=True), session.neighbour.declares
        for ref in sorted(found, key=deletion_order):
            each = found[ref]
            if objection := (
                each.objection
                or reason_to_keep(
                    session.unit, session.ledger, each.entry, desired, is_in_source=ref in declared
                )
                or await guard.objection(ref, each.live, leaving)
            ):
                found[ref] = replace(each, objection=objection)
            else:
                leaving.add(ref)
        for ref in sorted(leaving):  # only now is it known which claims and Namespaces go
            if objection := await self._keys.objection(ref, leaving, ties.get(ref, ())):
                found[ref] = replace(found[ref], objection=objection)
        return list(found.values())

    async def delete(self, leftovers: Collection[Leftover], leaving: Collection[ObjectRef]) -> Deleted:
        result = Deleted([], {}, {})
        await self._session.save()  # store the decision to delete before acting on it
        self._survey.forget_dry_runs()
        await self._session.send_each(leftovers, lambda leftover: self._delete(leftover, leaving, result))
        return result

    async def _find(self, ref: ObjectRef) -> Leftover | None:
        """Read a leftover object. None if it is gone, or has passed to another owner."""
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
            why = "the cluster serves its kind in no version now"
            return Leftover(ref, entry, unserved, stub, entry.doomed, why)

    async def _find_at(self, resource: Resource, ref: ObjectRef, entry: Entry) -> Leftover | None:
        session = self._session
        # The watch misses an object that has lost our label, so a Job's absence is confirmed, not assumed.
        seen = await self._survey.look(resource, ref, confirm=True)
        if seen is None or self._bodies.get(ref, ("",))[0] != seen.fingerprint:
            live = await read_or_prove_absent(session.shared.cluster, resource, ref)
            if live is None or (seen is None and annotation(live, OWNER_ANNOTATION) != session.unit.mark):
                return None
            self._bodies[ref] = fingerprint(live), live
        return Leftover(ref, entry, resource, self._bodies[ref][1], entry.doomed)

    async def _delete(self, leftover: Leftover, leaving: Collection[ObjectRef], result: Deleted) -> None:
        ref, unit = leftover.ref, self._session.unit
        why = f"its {unit.kind} is being deleted" if unit.deleting else "it is no longer declared"
        try:
            # A claim goes before its Secret, but after a custom resource. Its delete may have been put off.
            if objection := await self._keys.objection(ref, leaving if is_custom(ref) else ()):
                if namespace_of(ref) not in leaving:
                    raise Kept(objection)
                result.lingering.append(ref)  # the Namespace takes both along, or neither
                return
            if self._app_set.includes(ref):  # dry-run first, so one that stays keeps its deletionPolicy
                await self._guard.rehearse(leftover.resource, ref, leaving)
            await self._app_set.prepare_deletion(ref)
            is_gone = await self._guard.delete(leftover.resource, ref, why, leaving)
            self._app_set.note_deletion(ref)
            is_unused = leftover.entry.hook or ref.group_kind in USABLE_KINDS  # so it can break no pod
            if not (is_unused or "deletionTimestamp" in leftover.live["metadata"]):
                self._session.note_change()
            if is_gone:
                del self._session.journal.inventory[ref]
            else:
                result.lingering.append(ref)
        except Kept as kept:
            result.kept[ref] = str(kept)
        except StatusError as error:
            result.refused[ref] = str(error)


def _outlives(entry: Entry, releases: Collection[str]) -> bool:
    """Whether this hook object stays as long as its release, as under Helm: it may hold a password."""
    return entry.hook and entry.release in releases and entry.kind not in ("Job", "Pod")
