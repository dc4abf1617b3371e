"""What becomes of an Application that leaves an app set: it is suspended, or deleted with its objects."""

from collections.abc import Collection, Iterable

from forestay.api.application import APPLICATION
from forestay.api.errors import StatusError
from forestay.api.events import EventType
from forestay.api.model import Json
from forestay.api.names import API_VERSION, DELIVERY_FINALIZER, FIELD_MANAGER, GROUP, OWNER_ANNOTATION
from forestay.api.reasons import Reason
from forestay.api.sync import APP_SET_FILE
from forestay.api.sync_status import AppSetStatus, MassRemoval
from forestay.delivery.failures import Failure
from forestay.delivery.model.desired import Desired, digest
from forestay.delivery.model.plan import Leftover
from forestay.delivery.runtime.session import Session
from forestay.kube.client import MERGE_PATCH
from forestay.kube.discovery import Resource
from forestay.kube.objects import ObjectRef, annotation, dig

_APPLICATIONS = Resource(API_VERSION, APPLICATION.name, APPLICATION.plural, namespaced=True)
_MOST_NAMES = 100
_TRIES = 5


class AppSet:
    """Handles the Applications of an app set. For any other kind of unit, its methods do nothing."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._held_by: list[str] = []
        self._removal: MassRemoval | None = None

    async def mass_removal(self, desired: Desired) -> MassRemoval | None:
        """The Applications that would leave, if they are most of a set that has or had `forEach`."""
        session, self._removal = self._session, None
        if not (session.unit.is_app_set and session.ledger.current):
            return None
        releases = desired.content.releases
        try:
            running = (await session.journal.content(session.ledger.current.content)).releases
            names = {each.body["metadata"]["name"] for release in running for each in release.objects}
        except Failure:  # its manifests are lost, and the inventory is the next best account
            running, names = [], set(self._members(session.journal.inventory))
        leaving = sorted(names - set(self._members(desired.objects)))
        if any(each.has_for_each for each in (*running, *releases)) and len(leaving) > max(1, len(names) / 2):
            removal_id = digest(leaving, session.ledger.salt)[:12]
            self._removal = MassRemoval(
                id=removal_id, applications=leaving[:_MOST_NAMES], count=len(leaving), of=len(names)
            )
        return self._removal

    async def holding_back(self, desired: Desired, doomed: Collection[ObjectRef]) -> list[str]:
        """The names of the Applications that must plan before any `doomed` one is deleted.

        Until they have, it is not known which objects they take over from the Applications that leave.
        """
        self._held_by = []
        if self._members(doomed) and (members := self._members(desired.objects)):
            listed = self._session.shared.cluster.items(_APPLICATIONS.collection(desired.content.namespace))
            planned = {body["metadata"]["name"] async for body in listed if _has_planned(body)}
            self._held_by = [name for name in members if name not in planned]
        return self._held_by

    async def suspend(self, leftovers: Iterable[Leftover]) -> None:
        """Suspend the leftover Applications, except those being deleted or passing to another Sync."""
        session = self._session
        for ref, live in ((each.ref, each.live) for each in leftovers):
            if not self.includes(ref) or dig(live, "spec", "syncPolicy", "suspend"):
                continue
            if not await session.inherited([ref]) and await self._change(ref, {"suspend": True}):
                message = f"{ref.name} left the set: suspended, and still deployed"
                session.announce(EventType.ORPHANED, message)

    def includes(self, ref: ObjectRef) -> bool:
        return bool(self._members([ref]))

    async def prepare_deletion(self, ref: ObjectRef) -> None:
        """Make an Application delete its objects when it is deleted.

        The finalizer is added with `deletionPolicy`, or the delete could arrive before the controller adds
        it. A suspended Application is resumed only once it is being deleted, so a refused delete leaves it
        suspended.
        """
        if self.includes(ref):
            await self._change(ref, {"deletionPolicy": "delete"}, [DELIVERY_FINALIZER])
            await self._change(ref, {"suspend": False}, deleting=True)

    def note_deletion(self, ref: ObjectRef) -> None:
        ledger = self._session.ledger
        if self.includes(ref) and ledger.pruned_applications[-1:] != [ref.name]:
            earlier = [name for name in ledger.pruned_applications if name != ref.name]
            ledger.pruned_applications = [*earlier, ref.name][-_MOST_NAMES:]

    def describe(
        self, running: Desired | None, wanted: Desired | None, failure: Failure | None
    ) -> AppSetStatus:
        session = self._session
        source, current, assessed = session.unit.spec.source, session.ledger.current, session.ledger.assessed
        status = AppSetStatus(source=f"{source.repo_url}//{source.path or APP_SET_FILE}")
        is_behind = wanted is None or current is None or wanted.digest != current.content
        if failure and failure.reason is Reason.AWAITING_CONFIRMATION:
            status.unconfirmed_removal = self._removal
        if failure and is_behind:
            status.error = session.masker.text(failure.message)[:4000]
        if current is None or running is None:
            return status
        is_latest = assessed is not None and assessed.content == current.content
        status.revision = assessed.source_revision if assessed and is_latest else current.source_revision
        status.loaded_at, status.stale = current.created, is_behind
        members, owned = self._members(running.objects), self._members(session.journal.inventory)
        orphaned = sorted(set(owned) - set(members))
        held_by = self._held_by if any(each.doomed for each in session.journal.inventory.values()) else []
        status.applications = len(members)
        status.pruned = [name for name in session.ledger.pruned_applications if name not in owned]
        status.orphaned, status.prune_held_by = orphaned[:_MOST_NAMES], held_by[:_MOST_NAMES]
        status.omitted = len(orphaned[_MOST_NAMES:]) + len(held_by[_MOST_NAMES:]) or None
        return status

    def _members(self, refs: Iterable[ObjectRef]) -> list[str]:
        unit = self._session.unit
        place = GROUP, APPLICATION.name, unit.namespace
        return sorted(ref.name for ref in refs if ref[:3] == place) if unit.is_app_set else []

    async def _change(
        self, ref: ObjectRef, policy: Json, finalizers: Collection[str] = (), *, deleting: bool = False
    ) -> bool:
        """Patch an Application's `syncPolicy` and finalizers if it is ours. Returns whether it did."""
        session, path = self._session, _APPLICATIONS.path(ref)
        for tries_left in reversed(range(_TRIES)):
            live = await session.shared.cluster.find(path)
            if live is None or annotation(live, OWNER_ANNOTATION) != session.unit.mark:
                return False
            metadata, has = live["metadata"], live["metadata"].get("finalizers", [])
            missing = [name for name in finalizers if name not in has]
            is_done = not missing and policy.items() <= live["spec"].get("syncPolicy", {}).items()
            is_ours = session.journal.inventory[ref].uid in ("", metadata["uid"])
            if is_done or not is_ours or ("deletionTimestamp" in metadata) != deleting:
                return False
            guarded = {"resourceVersion": metadata["resourceVersion"], "finalizers": has + missing or None}
            patch = {"metadata": guarded, "spec": {"syncPolicy": policy}}
            await session.bind([ref.namespace])
            try:
                params = {"fieldManager": FIELD_MANAGER}
                await session.deployer.request("PATCH", path, patch, params=params, content_type=MERGE_PATCH)
                break
            except StatusError as error:
                if error.code != 409 or not tries_left:
                    raise
        return True


def _has_planned(body: Json) -> bool:
    is_current = dig(body, "status", "observedGeneration") == body["metadata"]["generation"]
    return is_current and dig(body, "status", "sync", "state") in ("Synced", "OutOfSync")
