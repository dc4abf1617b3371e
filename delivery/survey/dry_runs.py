"""Gather the facts about declared objects. Preview, drift detection and apply all plan from these.

Only a dry run can tell whether a manifest and a live object agree, since the cluster adds defaults and
rewrites values. It is skipped for as long as the object is as our last write, or the last dry run, left it.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from forestay.api.errors import StatusError
from forestay.api.ledger import AUTOMATION, Entry
from forestay.api.model import Json
from forestay.api.names import CREATED_FOR_ANNOTATION, FIELD_MANAGER, OWNER_ANNOTATION
from forestay.api.reasons import Reason
from forestay.delivery.health.seen import Seen, fingerprint
from forestay.delivery.model import cluster_rules, exemptions
from forestay.delivery.model.changes import (
    Action,
    Change,
    is_kind_leaving,
    unserved,
    was_applied,
    with_version,
)
from forestay.delivery.model.desired import AUTOSCALERS, NAMESPACE, Desired, Target, scale_target
from forestay.delivery.model.immutable_fields import asks_for_replacement
from forestay.delivery.model.protection import protection
from forestay.delivery.model.shed_claims import shed_claims, sheds, with_autoscaler, without_consent
from forestay.delivery.ownership.neighbours import describe
from forestay.delivery.render.config_sync.annotations import pointers_to_all
from forestay.delivery.runtime.session import Session
from forestay.delivery.survey.ignored_fields import IgnoredFields
from forestay.delivery.survey.namespaces import against_writing
from forestay.delivery.survey.update_prediction import rehearse
from forestay.delivery.survey.watched_objects import Watched, WatchedObjects
from forestay.kube.discovery import Resource
from forestay.kube.objects import ObjectRef, annotation, dig
from forestay.kube.pacing import for_each, in_batches

_TRIES = 3


class Survey:
    def __init__(self, session: Session) -> None:
        self.watched = WatchedObjects(session)
        self._session = session
        self._this_pass: dict[tuple[ObjectRef, str], Change] = {}
        self._lasting: dict[tuple[ObjectRef, str], tuple[str, Change]] = {}
        self._likely_absent: dict[tuple[Resource, str], bool] = {}
        """Whether new objects seem to be absent, by kind and namespace, so that their reads can be skipped.

        The first of each is always read, which proves that the deployer may read them.
        """
        self._doubted: set[ObjectRef] = set()
        self._ignored = IgnoredFields(session)
        self._is_previewing = False

    def begin_pass(self) -> None:
        self._this_pass, self._likely_absent = {}, {}
        self._session.legacies.clear()

    def forget_dry_runs(self) -> None:
        """Drop this pass's dry runs and all pending changes, since a write may have made them wrong."""
        self._this_pass = {}
        self._lasting = {key: known for key, known in self._lasting.items() if not known[1].is_pending}

    def doubt_everything(self) -> None:
        """Dry-run each object again: the cluster's defaults and webhooks may have changed since."""
        self._doubted, self._lasting = set(self._session.journal.inventory), {}

    def note_write(self, target: Target, stored: Json) -> None:
        self._doubted.discard(target.ref)
        self.watched.note_write(target, stored)

    def keep_only(self, wanted: Iterable[Desired]) -> None:
        declared = [desired.objects for desired in wanted]
        self._lasting = {
            (ref, digest): known
            for (ref, digest), known in self._lasting.items()
            if any(ref in objects and objects[ref].digest == digest for objects in declared)
        }
        self.watched.forget_departed()

    def glance(self, target: Target, watched: Watched) -> Seen | None:
        """Like `look`, but from the watches alone, so None does not prove that the object is gone."""
        entry = self._session.journal.inventory.get(target.ref)
        seen = entry and self.watched.find(watched.get(target.resource), target.ref, entry)
        return seen if entry and seen and self._is_ours(entry, seen.uid, seen.mark) else None

    async def look(self, resource: Resource, ref: ObjectRef, *, confirm: bool = False) -> Seen | None:
        """An object of the inventory as it is now, or None if it is gone or has passed to someone else."""
        entry = self._session.journal.inventory.get(ref)
        if entry is None:
            return None
        seen = self.watched.find(await self.watched.watch(resource), ref, entry) if entry.uid else None
        if seen is None and (confirm or not entry.completed):
            live = await self._session.shared.cluster.find(resource.path(ref))
            seen = Seen.of(live) if live else None
        return seen if seen and self._is_ours(entry, seen.uid, seen.mark) else None

    def expired_failure(self, target: Target, entry: Entry) -> str:
        """Why a Job that its TTL has removed failed, or "" if it may be created again.

        A forced sync reruns it. So does deleting a Job that has no TTL, which only a person would do.
        """
        operation = self._session.ledger.operation
        has_ttl = dig(target.body, "spec", "ttlSecondsAfterFinished") is not None
        is_retried = operation is not None and operation.force and entry.revision != operation.revision
        return entry.failure if has_ttl and was_applied(target, entry) and not is_retried else ""

    async def plan(
        self, desired: Desired, targets: Collection[Target] | None = None
    ) -> dict[ObjectRef, Change]:
        """Work out the change that each object of `desired` needs, or only each of `targets`."""
        changes = await self._plan(desired, desired.objects.values() if targets is None else targets)
        refused = [(change, change.rejection) for change in changes.values() if change.rejection]
        missed = {change.target.resource for change, error in refused if error.code == 404}
        gone = {resource for resource in missed if not await self._is_served(resource)}
        for change, error in refused:
            target = change.target
            is_gone = target.resource in gone or is_kind_leaving(error)
            if is_gone and target.ref.group_kind not in desired.definitions:
                changes[target.ref] = replace(change, rejection=unserved(target))
            elif rules := await self._changing_rules(desired, target.ref, error):
                changes[target.ref] = replace(change, lifted_by=rules)
        return changes

    async def _is_served(self, resource: Resource) -> bool:
        found = await self._session.shared.discovery.find(resource.api_version, resource.kind, afresh=True)
        if found and found != resource:
            self._session.again_in(0)  # the kind has moved, so resolve the content again
        return found == resource

    async def _changing_rules(
        self, desired: Desired, refused: ObjectRef, error: StatusError
    ) -> tuple[ObjectRef, ...]:
        """The objects behind the cluster's refusal, such as a quota, that `desired` changes or removes."""
        session = self._session
        suspects = cluster_rules.suspects(refused, error, desired, session.journal.inventory)
        declared = [desired.objects[ref] for ref in suspects if ref in desired.objects]
        changes = await self._plan(desired, declared) if declared else {}
        rules = {ref: change.live for ref, change in changes.items() if cluster_rules.alters_rule(change)}
        if session.unit.policy.prune or session.unit.policy.prunes_resources:
            for ref in set(suspects) - desired.refs - desired.unmanaged:
                entry = session.journal.inventory[ref]
                resource = await session.shared.discovery.find_in_any_version(entry.api_version, entry.kind)
                live = resource and await session.shared.cluster.find(resource.path(ref))
                if live and not protection(live):
                    rules[ref] = live
        return tuple(ref for ref, live in rules.items() if cluster_rules.is_part_of_rule(ref, live, error))

    async def _plan(self, desired: Desired, targets: Collection[Target]) -> dict[ObjectRef, Change]:
        session = self._session
        await session.bind(each.ref.namespace for each in targets)
        await self._ignored.learn(desired)
        inventory = session.journal.inventory
        edited = (each for each in targets if not was_applied(each, inventory.get(each.ref)))
        watched = await self.watched.watch_all(targets if self.compares_live else edited)
        changes: dict[ObjectRef, Change] = {}
        unknown = []
        async for batch in in_batches(targets):
            for target in batch:
                if not (known := self._remembered(target, watched)):
                    unknown.append(target)
                changes[target.ref] = known or self._as_absent(target)
        names = list({each.ref.namespace for each in unknown} - {""})
        exists = dict(zip(names, await for_each(names, session.shared.identities.exists), strict=True))
        unknown = [each for each in unknown if exists.get(each.ref.namespace, True)]
        examined = await session.send_each(unknown, self._examine_for_this_pass)
        return changes | {change.target.ref: change for change in examined}

    def _as_absent(self, target: Target) -> Change:
        applied = was_applied(target, self._session.journal.inventory.get(target.ref))
        return Change(target, Action.CREATE, self._ignored.of(target), drifted=applied)

    @contextmanager
    def as_asked_for(self) -> Iterator[None]:
        """Plan as for a manually requested sync, which is what a preview must show."""
        self._is_previewing = True
        try:
            yield
        finally:
            self._is_previewing = False

    @property
    def compares_live(self) -> bool:
        """Whether to compare with live objects. A requested sync does, whatever `driftDetection` says."""
        operation = self._session.ledger.operation
        is_asked_for = self._is_previewing or bool(operation and operation.requested_by != AUTOMATION)
        return is_asked_for or self._session.unit.spec.drift_detection != "manifest"

    async def left_to_others(self, desired: Desired) -> dict[ObjectRef, tuple[str, ...]]:
        """For each object, JSON pointers to the fields that are not compared."""
        await self._ignored.learn(desired)
        known = {ref: self._ignored.of(each) for ref, each in desired.objects.items()}
        exempt = (each for each in desired.objects.values() if exemptions.may_drift(each.body))
        return known | {each.ref: tuple(pointers_to_all(each.body)) for each in exempt}

    async def examine(self, target: Target) -> Change:
        """Read and dry-run one object as the deployer, without using any cached result."""
        for _ in range(_TRIES):
            change = await self._examine_once(target)
            if not _is_torn(change):
                break
        is_written = change.is_pending and not (change.rejection or change.objection)
        if is_written and target.ref.group_kind == NAMESPACE:
            self._lasting.pop((target.ref, target.digest), None)  # the Policies may change while it does not
            if found := await against_writing(self._session, change):
                return replace(change, rejection=StatusError(403, Reason.NOT_ALLOWED.value, "; ".join(found)))
        return change

    async def examine_hooks(self, desired: Desired) -> list[Change]:
        await self._session.bind(each.ref.namespace for each in desired.hooks)
        return await for_each(desired.hooks, self.examine)

    async def _examine_once(self, target: Target) -> Change:
        session, ref = self._session, target.ref
        entry, change = session.journal.inventory.get(ref), self._as_absent(target)
        ignored, applied = change.ignored, change.drifted
        if ref.namespace and not await session.shared.identities.exists(ref.namespace):
            return change
        kin, is_new = (target.resource, ref.namespace), not (entry and entry.uid)
        if is_new and self._likely_absent.get(kin) and (created := await self._predict_creation(target)):
            return replace(change, predicted=created)
        self._likely_absent.setdefault(kin, not session.unit.policy.adopt)
        try:
            live = await session.deployer.find(target.path)
        except StatusError as error:  # a failed read does not show that the object is missing
            self._likely_absent[kin] = False
            return replace(change, drifted=False, rejection=error)
        if is_new:
            self._likely_absent[kin] = live is None
        if live is None and entry and applied and ref.kind == "Job" and not entry.hook:
            await self.watched.await_departure(target, entry)
            if entry.completed or self.expired_failure(target, entry):
                return Change(target, Action.UNCHANGED)
        try:
            if live:
                action, objection = await self.ownership(ref, live)
                if action is Action.CONFLICT:
                    return Change(target, action, objection=objection)
                may_drift = applied and action is Action.UPDATE and exemptions.may_drift(live)
                if may_drift or exemptions.is_paused(target.body, live):
                    ignored = (*ignored, *pointers_to_all(target.body))
                change = Change(target, action, ignored, applied, live)
            change = await rehearse(session.deployer, session.shared.discovery, change)
        except StatusError as error:
            if await self._may_replace(change, error):
                if change.action is Action.TAKE_OVER:
                    return replace(change, then_replace=True)
                return replace(change, action=Action.REPLACE)
            return replace(change, rejection=error)
        predicted = change.predicted
        if live and predicted and (loss := await self._objection_to_shedding(live, predicted)):
            return replace(change, rejection=StatusError(403, Reason.NOT_ALLOWED.value, loss))
        if live and predicted and change.drifted and fingerprint(predicted) == fingerprint(live):
            change = Change(target, Action.UNCHANGED, ignored)
            if entry:  # the UID may have been lost in a crash, or changed by a restore from backup
                entry.uid = live["metadata"]["uid"]
        if live and change.action in (Action.UNCHANGED, Action.UPDATE):
            self._lasting[ref, target.digest] = fingerprint(live), change
        return change

    async def _objection_to_shedding(self, live: Json, predicted: Json) -> str | None:
        has_consent = self._session.unit.policy.prune_volumes
        starts_shedding = sheds(predicted) and not sheds(live)
        if starts_shedding and not has_consent and (left := await self._autoscaler_of(ObjectRef.of(live))):
            return with_autoscaler(f"its autoscaler {left.name}, which must be pruned first,").message
        if not (names := shed_claims(live, predicted)):
            return None
        if not has_consent:
            return without_consent(names).message
        path = f"/api/v1/namespaces/{live['metadata']['namespace']}/persistentvolumeclaims"
        async for claim in self._session.shared.cluster.items(path):
            if (name := claim["metadata"]["name"]) in names and (why := protection(claim)):
                return f"scaling it down would delete the claim {name}, and {why}"
        return None

    async def _autoscaler_of(self, scaled: ObjectRef) -> ObjectRef | None:
        """One that an earlier revision declared goes on scaling until it is pruned."""
        shared = self._session.shared
        for ref, entry in list(self._session.journal.inventory.items()):
            if ref.group_kind in AUTOSCALERS and ref.namespace == scaled.namespace:
                resource = await shared.discovery.find(entry.api_version, ref.kind)
                live = await shared.cluster.find(resource.path(ref)) if resource else None
                if live and scale_target(live) == scaled:
                    return ref
        return None

    async def ownership(self, ref: ObjectRef, live: Json) -> tuple[Action, str]:
        session, mark = self._session, annotation(live, OWNER_ANNOTATION)
        entry = session.journal.inventory.get(ref)
        if entry and self._is_ours(entry, live["metadata"]["uid"], mark):
            return Action.UPDATE, ""
        if mark is None:
            made_for = annotation(live, CREATED_FOR_ANNOTATION) if ref.group_kind == NAMESPACE else None
            if session.unit.policy.adopt or made_for == session.unit.mark:
                return Action.ADOPT, ""
            advice = "set spec.syncPolicy.adopt to take it"
            return Action.CONFLICT, f"it exists, and Forestay does not own it; {advice}"
        if mark != session.unit.mark and await session.is_kept_by(mark, ref):
            return Action.CONFLICT, f"it belongs to {describe(mark)}, and passes here when that lets go of it"
        if not await session.may_take(mark, ref, live["metadata"]["uid"]):
            advice = "set spec.syncPolicy.adopt to take it"
            return Action.CONFLICT, f"{describe(mark)} left it behind, and not from this source; {advice}"
        return Action.TAKE_OVER, ""

    def _is_ours(self, entry: Entry, uid: str, mark: str | None) -> bool:
        """Whether the object has our mark, or has lost it but has the recorded UID, which is only drift."""
        return mark == self._session.unit.mark or (mark is None and uid == entry.uid)

    def _remembered(self, target: Target, watched: Watched) -> Change | None:
        """The change that the object needs, if the ledger, the watches or an earlier dry run already tell."""
        session, ref = self._session, target.ref
        if entry := session.journal.inventory.get(ref):
            applied = was_applied(target, entry)
            if applied and not self.compares_live:
                return Change(target, Action.UNCHANGED)
            seen = self.watched.find(watched.get(target.resource), ref, entry)
            if seen is None and applied and (entry.completed or self.expired_failure(target, entry)):
                return Change(target, Action.UNCHANGED)
            state = seen and (seen.fingerprint, self._ignored.of(target))
            if applied and state == (entry.fingerprint, tuple(entry.ignored)) and ref not in self._doubted:
                return Change(target, Action.UNCHANGED)
            was, known = self._lasting.get((ref, target.digest), ("", None))
            if known and state == (was, known.ignored) and applied == (known.drifted or not known.is_pending):
                return _about(target, known)
        known = self._this_pass.get((ref, target.digest))
        return known and _about(target, known)

    async def _examine_for_this_pass(self, target: Target) -> Change:
        change = await self.examine(target)
        if change.live is None:  # plans never show a new object's prediction, so save the memory
            change = replace(change, predicted=None)
        self._this_pass[target.ref, target.digest] = change
        return change

    async def _predict_creation(self, target: Target) -> Json | None:
        """Dry-run a create, which in one request proves that the object is absent and predicts it.

        Returns None on any error, and the caller then reads the object first.
        """
        try:
            body = with_version(target.body, None)
            return await self._session.deployer.apply(target.path, body, FIELD_MANAGER, dry_run=True)
        except StatusError:
            return None

    async def _may_replace(self, change: Change, error: StatusError) -> bool:
        """Whether a rejected update can be done by deleting and recreating the object.

        The manifest must ask for that, and be valid as a new object, or the old one would be deleted for
        nothing.
        """
        target = change.target
        is_invalid_update = error.code == 422 and change.action in (Action.UPDATE, Action.TAKE_OVER)
        if not (is_invalid_update and asks_for_replacement(target.body)):
            return False
        try:
            path = target.resource.collection(target.ref.namespace)
            await self._session.deployer.request("POST", path, target.body, params={"dryRun": "All"})
        except StatusError as refusal:
            causes = [cause.get("message", "") for cause in refusal.details.get("causes", ())]
            is_only_taken = bool(causes) and all("allocated" in each for each in causes)
            return refusal.reason == "AlreadyExists" or is_only_taken
        return True


def _about(target: Target, change: Change) -> Change:
    """Point a cached change at `target`, since another revision may have the same object in another file."""
    return change if change.target is target else replace(change, target=target)


def _is_torn(change: Change) -> bool:
    """Whether the object changed between our read and our dry run, which would show that edit as ours."""
    if change.rejection:
        return change.rejection.code == 409
    versions = {dig(each, "metadata", "resourceVersion") for each in (change.live, change.predicted) if each}
    return len(versions) > 1
