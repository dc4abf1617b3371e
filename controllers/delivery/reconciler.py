"""Give an object's spec to the delivery state machine, and write what it reports."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from forestay.api.application import ApplicationSpec
from forestay.api.delivery_status import DeliveryStatus, PendingPreview, Suspension
from forestay.api.errors import FieldError
from forestay.api.model import Json, Metadata, Resource, Status
from forestay.api.names import DELIVERY_FINALIZER
from forestay.api.reasons import Reason
from forestay.api.validation import field_errors
from forestay.apiserver.registry import Registry
from forestay.controllers.delivery.first_reports import FirstReports
from forestay.controllers.delivery.shards import Placement, Shards
from forestay.controllers.delivery.status import merged
from forestay.controllers.runner import Next
from forestay.delivery.engine.cluster_connection import Interrupted
from forestay.delivery.engine.fleet import Fleet, Outcome
from forestay.delivery.model.unit import Announce, Unit, on_cluster, owner_mark, split_mark
from forestay.delivery.status.report import Report
from forestay.kube.client import Cluster
from forestay.kube.events import record_event
from forestay.kube.informer import Key
from forestay.kube.objects import dig
from forestay.storage.database import Fence
from forestay.storage.errors import Fenced, Stale, Unavailable, Unreadable
from forestay.storage.objects import Stored
from forestay.storage.records import Owner

log = logging.getLogger(__name__)

_TERMINATING_TRY_SECONDS = 30
_DELETING_LOOK_SECONDS = 5
_WRITTEN_BY_THE_API = ("request", "suspended", "previews")
_ROUTINE = (Reason.PROGRESSING, Reason.SYNCED)
_NORMAL = (Reason.AWAITING_SYNC, Reason.SUSPENDED, Reason.DEPENDENCY_NOT_READY)


class Job(NamedTuple):
    kind: str
    key: Key
    member: str = ""
    """One cluster of a fleet. Empty for the object as a whole."""


@dataclass(frozen=True)
class Term:
    """What lasts for as long as this replica holds its lease."""

    fleet: Fleet
    fence: Fence
    """A job gets that of its shard here."""
    shards: Shards[Job]
    enqueue: Callable[[Job], None]


class Reconciler(ABC):
    status_model = DeliveryStatus

    def __init__(self, registry: Registry, local: Cluster, instance: str) -> None:
        self.kind = registry.kind
        self._registry = registry
        self._local = local
        self._instance = instance
        self._units: dict[Key, dict[str, Job]] = {}
        """For each object, the job that runs its unit in each cluster."""
        self._placements: dict[Key, Placement] = {}
        self._generations: dict[Key, int] = {}
        self._moving: set[Key] = set()
        self._sketches: dict[Key, dict[str, Unit | None]] = {}
        self._in_conflict: set[Key] = set()
        self._term: Term | None = None
        self._deleting_since: dict[Key, float] = {}
        self._valid: dict[Key, tuple[str, int]] = {}
        self._first_reports = FirstReports()
        self._reported: dict[Key, str] = {}
        """The resourceVersion that the last report left."""
        registry.storage.cache.subscribe(self.kind.plural, self._stored_changed)

    @abstractmethod
    def _changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        """Call `_place`, and enqueue whatever the change concerns."""

    @abstractmethod
    def _settle_units(self, term: Term, job: Job) -> str | None:
        """Forget the units that `job` no longer runs. Returns the mark of the one that it does."""

    @abstractmethod
    async def _converge(self, term: Term, job: Job, body: Json) -> Next:
        """For an object that is valid, and is not on its way out without a finalizer."""

    @abstractmethod
    def cluster_of(self, job: Job) -> str:
        """The one that the job may have to wait for."""

    @abstractmethod
    def _sketch(self, body: Json, cluster: str) -> Unit:
        """As much of a unit as its neighbours need to know."""

    def begin(self, term: Term) -> None:
        self._term = term
        for key, units in self._units.items():
            self._expect(key, units)

    def shard_changed(self, shard: int) -> None:
        """This replica has taken it, or has stopped its jobs."""
        for key in sorted(key for key, each in self._placements.items() if each.shard == shard):
            self._placement_changed(key)

    def end(self) -> None:
        self._term = None

    def wake(self, mark: str) -> None:
        """A mark comes from the cluster, where anyone may have written it."""
        key, cluster = self._parse(mark)
        if (job := self._units.get(key, {}).get(cluster)) and self._is_here(key):
            self._enqueue([job])

    def describe(self, mark: str) -> Unit | None:
        key, cluster = self._parse(mark)
        if not (stored := self._registry.storage.cache.get(self._registry.key(*key))):
            return None
        known = self._sketches.setdefault(key, {})
        if cluster not in known:
            body = stored.decode()
            known[cluster] = None if field_errors(self.kind.model, body) else self._sketch(body, cluster)
        unit = known[cluster]
        return unit if unit and unit.mark == mark else None

    def reports_conflict(self, mark: str) -> bool:
        return self._parse(mark)[0] in self._in_conflict

    def _parse(self, mark: str) -> tuple[Key, str]:
        owner, cluster = split_mark(mark)
        namespace, _, name = owner.removeprefix(self._mark(("", ""))[:-1]).partition("/")
        return (namespace, name), cluster

    async def reconcile(self, job: Job) -> Next:
        assert self._term
        mark = self._settle_units(self._term, job)
        stored = self._registry.storage.cache.get(self._registry.key(*job.key))
        if stored is None or not self._is_here(job.key) or (job.member and not mark):
            return Next.never()
        placement = self._placements[job.key]
        term = replace(self._term, fence=self._term.shards.fences[placement.shard])
        try:
            async with term.shards.running(job, placement.shard):
                if placement.stored == placement.wanted and job.key not in self._moving:
                    return await self._reconcile(term, job, stored.decode(), mark)
                if not job.member:
                    uid = stored.decode()["metadata"]["uid"]
                    if placement.stored is None and job.key not in self._moving:
                        await self._registry.change_status(*job.key, uid, _placed, fence=term.fence)
                    else:
                        await self._move(term, job, uid, placement.shard)
        except Interrupted:
            pass
        except (Unavailable, Stale, Fenced) as error:
            log.info("%s %s/%s waits for storage: %s", job.kind, *job.key, error)
            return Next.retry()
        return Next.never()

    async def _move(self, term: Term, job: Job, uid: str, shard: int) -> None:
        """Nothing of the object runs here until the cache shows where it went."""
        self._moving.add(job.key)
        await term.shards.stop(lambda other, _: other != job and other._replace(member="") == job)
        self._let_go(term, job.key)

        def change(body: Json) -> Json:
            placement, status = Placement.of(body), body.get("status", {})
            return {**status, "shard": placement.wanted} if placement.stored in (None, shard) else {**status}

        await self._registry.change_status(*job.key, uid, change, fence=term.fence)
        await self._registry.storage.cache.catch_up()
        self._moving.discard(job.key)
        self._enqueue(self._jobs(job.key))

    def _let_go(self, term: Term, key: Key) -> None:
        """What is in memory will be out of date once another shard has run the object."""
        for cluster in self._units.get(key, ()):
            term.fleet.restart(self._mark(key, cluster), here=self._is_here(key))

    def _is_here(self, key: Key) -> bool:
        placement = self._placements.get(key)
        return bool(self._term and placement and placement.shard in self._term.shards.fences)

    def _placement_changed(self, key: Key) -> None:
        if self._term and not self._is_here(key):
            self._first_reports.forget(key)
            self._let_go(self._term, key)
        self._expect(key, self._units.get(key, ()))
        self._enqueue(self._jobs(key))

    async def _reconcile(self, term: Term, job: Job, body: Json, mark: str | None) -> Next:
        has_work = await self._settle_finalizer(term, job.key, body)
        if has_work and not (problems := self._problems(job.key, body)):
            return await self._converge(term, job, body)
        if mark:
            term.fleet.set_aside(mark)
        if not has_work or job.member:
            return Next.never()
        # Another version of Forestay accepted it.
        message = ", ".join(f"{problem.field}: {problem.message}" for problem in problems)
        await self._write_status(term, job.key, body, _stalled(Reason.INVALID_SPEC, message))
        return next_look(deleting="deletionTimestamp" in body["metadata"])

    def _problems(self, key: Key, body: Json) -> list[FieldError]:
        """A spec that has passed is not checked again."""
        spec = body["metadata"]["uid"], body["metadata"]["generation"]
        problems = [] if self._valid.get(key) == spec else field_errors(self.kind.model, body)
        if not problems and key in self._placements:
            self._valid[key] = spec
        return problems

    def _stored_changed(self, old: Stored | None, new: Stored | None) -> None:
        if not (stored := new or old):
            return
        key = stored.key.namespace, stored.key.name
        before, body = old.decode() if old else None, new.decode() if new else None
        placed = self._placements.pop(key, None)
        if body:
            self._placements[key], self._generations[key] = Placement.of(body), body["metadata"]["generation"]
        else:
            self._moving.discard(key)
            self._first_reports.forget(key)
            for each in (self._deleting_since, self._valid, self._reported, self._generations):
                each.pop(key, None)
        if orders(before) != orders(body):
            self._sketches.pop(key, None)
        (self._in_conflict.add if _reports_conflict(body) else self._in_conflict.discard)(key)
        self._changed(key, before, body)
        if body and placed != self._placements[key]:
            self._placement_changed(key)

    def _place(self, key: Key, units: dict[str, Job] | None) -> None:
        """At once, since the objects of a unit that is not expected look abandoned."""
        if units is None:
            self._units.pop(key, None)
            return
        self._units[key] = units
        self._expect(key, units)

    def _expect(self, key: Key, clusters: Iterable[str]) -> None:
        if self._term:
            for cluster in clusters:
                self._term.fleet.expect(
                    self._mark(key, cluster), self._generations.get(key, 0), here=self._is_here(key)
                )

    def _jobs(self, key: Key) -> list[Job]:
        return [*dict.fromkeys([Job(self.kind.name, key), *self._units.get(key, {}).values()])]

    def _enqueue(self, jobs: Iterable[Job]) -> None:
        if self._term:
            for job in jobs:
                self._term.enqueue(job)

    def _mark(self, key: Key, cluster: str = "") -> str:
        return on_cluster(owner_mark(self._instance, self.kind.name, *key), cluster)

    def _unit(self, resource: Resource, spec: ApplicationSpec, calls: DeliveryStatus) -> Unit:
        """`calls` has the request and the pause."""
        metadata = resource.metadata
        key = metadata.namespace, metadata.name
        return Unit(
            Owner(self._registry.key(*key), metadata.uid),
            self._mark(key, spec.destination.cluster or ""),
            metadata.generation,
            spec,
            partial(record_event, self._local, _identity(resource)),
            calls.request,
            suspended=spec.sync_policy.suspend
            or bool(calls.suspended and calls.suspended.seconds_left() > 0),
            deleting=metadata.deletion_timestamp is not None,
        )

    async def _deliver(self, term: Term, body: Json, unit: Unit, status: DeliveryStatus) -> Next:
        """One pass of an object that is one unit."""
        key = unit.namespace, unit.name
        outcome = await advance(term, unit, status.previews or ())
        if outcome.report.removed:
            await self._release(term, key, unit.owner.uid)
            return Next.never()
        if key not in self._placements:  # it was deleted meanwhile
            return Next.never()
        if (delay := self._first_reports.delay(key, status, outcome)) > 0:
            return Next.after(min(delay, delay if outcome.again_in is None else outcome.again_in))
        await self._write_status(term, key, body, outcome)
        await announce_trouble(unit.announce, status, outcome.report)
        return next_look(outcome, status.suspended, deleting=unit.deleting)

    async def _release(self, term: Term, key: Key, uid: str) -> None:
        await self._registry.change_finalizers(*key, uid, remove=[DELIVERY_FINALIZER], fence=term.fence)

    async def _settle_finalizer(self, term: Term, key: Key, body: Json) -> bool:
        """Only `deletionPolicy: delete` needs one. Whether there is more to do for this object."""
        metadata = body["metadata"]
        deleting, has = "deletionTimestamp" in metadata, DELIVERY_FINALIZER in metadata.get("finalizers", ())
        needs = dig(body, "spec", "syncPolicy", "deletionPolicy") == "delete"
        if deleting:
            needs = needs and has and not await self._has_tried_enough(key)
        else:
            self._deleting_since.pop(key, None)
        if needs != has:
            add, remove = ([DELIVERY_FINALIZER], []) if needs else ([], [DELIVERY_FINALIZER])
            await self._registry.change_finalizers(*key, metadata["uid"], add, remove, term.fence)
        return needs or not deleting

    async def _has_tried_enough(self, key: Key) -> bool:
        """An object must not keep its namespace from being deleted."""
        now = time.monotonic()
        if now - self._deleting_since.setdefault(key, now) < _TERMINATING_TRY_SECONDS:
            return False
        namespace = await self._local.find(f"/api/v1/namespaces/{key[0]}")
        if is_going := namespace is None or "deletionTimestamp" in namespace["metadata"]:
            log.warning("%s/%s goes with its namespace, and may leave objects elsewhere", *key)
        return is_going

    async def _write_status(self, term: Term, key: Key, body: Json, outcome: Outcome) -> None:
        generation, uid = body["metadata"]["generation"], body["metadata"]["uid"]

        def change(current: Json) -> Json:
            status = self.status_model.model_validate(current.get("status", {}))
            return merged(status, generation, outcome.report, outcome.previews_answered).to_json()

        version = body["metadata"]["resourceVersion"]
        if self._reported.get(key) == version and change(body) == body["status"]:
            return
        self._reported.pop(key, None)  # a write may happen although it fails
        written = await self._registry.change_status(*key, uid, change, fence=term.fence)
        if written and key in self._placements:
            self._reported[key] = written["metadata"]["resourceVersion"]
        if outcome.previews_answered:  # the next pass reads the cache, and must not meet them again
            await self._registry.storage.cache.catch_up()


async def advance(term: Term, unit: Unit, previews: Sequence[PendingPreview]) -> Outcome:
    try:
        return await term.fleet.advance(unit, previews, term.fence)
    except Unreadable as error:
        term.fleet.set_aside(unit.mark)
        return _stalled(Reason.RECORDS_UNREADABLE, str(error))


async def announce_trouble(announce: Announce, before: Status, report: Report) -> None:
    known = next((each.reason for each in before.conditions if each.type == "Ready"), None)
    if report.is_conclusive and report.reason not in (*_ROUTINE, known):
        await announce(report.reason, report.message, warning=report.reason not in _NORMAL)


def next_look(outcome: Outcome | None = None, pause: Suspension | None = None, *, deleting: bool) -> Next:
    pause_left = pause.seconds_left() if pause else 0
    timers = [
        outcome.again_in if outcome else None,
        pause_left if 0 < pause_left < float("inf") else None,
        _DELETING_LOOK_SECONDS if deleting else None,
    ]
    again_in = min((timer for timer in timers if timer is not None), default=None)
    if outcome and outcome.report.retry:
        return Next.retry(again_in)
    return Next.never() if again_in is None else Next.after(again_in)


def orders(body: Json | None) -> list[object] | None:
    """What people tell the controller. Its own status writes are no reason to run again."""
    if body is None:
        return None
    metadata = body["metadata"]
    told = [dig(body, "status", name) for name in _WRITTEN_BY_THE_API]
    return [metadata["uid"], metadata["generation"], metadata.get("finalizers"), *told]


def _identity(resource: Resource) -> Resource:
    """A unit stays in memory, and its Events need nothing else of the object."""
    metadata = resource.metadata
    named = Metadata(name=metadata.name, namespace=metadata.namespace, uid=metadata.uid)
    return Resource(api_version=resource.api_version, kind=resource.kind, metadata=named)


def _placed(body: Json) -> Json:
    """A new object has run nowhere, so there is nothing to stop. It starts when the cache shows its shard."""
    placement = Placement.of(body)
    return {**body.get("status", {}), "shard": placement.shard}


def _reports_conflict(body: Json | None) -> bool:
    verdicts = [*(dig(body, "status", "conditions") or ()), *(dig(body, "status", "fleet", "clusters") or ())]
    return any(each.get("reason") == Reason.CONFLICT for each in verdicts)


def _stalled(reason: Reason, message: str) -> Outcome:
    return Outcome(Report("Stalled", reason, message, DeliveryStatus(error=message), retry=True), None, ())
