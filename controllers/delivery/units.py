"""Make a unit from an object, run one pass of it in the Fleet, and publish the result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from forestay.api.application import ApplicationSpec
from forestay.api.delivery_status import DeliveryStatus, PendingPreview, Suspension
from forestay.api.model import Json, Metadata, Resource
from forestay.api.names import DELIVERY_FINALIZER, OWNER_ANNOTATION
from forestay.api.reasons import Reason
from forestay.controllers.delivery.index import Index, Term
from forestay.controllers.delivery.status import merged
from forestay.controllers.runner import Next
from forestay.delivery.engine.fleet import Outcome
from forestay.delivery.model.module_advice import advised, for_module
from forestay.delivery.model.unit import Unit
from forestay.delivery.status.report import Report
from forestay.kube.events import record_event
from forestay.kube.informer import Key
from forestay.storage.errors import Unreadable
from forestay.storage.records import Owner

_DELETING_LOOK_SECONDS = 5


def unit_of(index: Index, of: Resource, spec: ApplicationSpec, calls: DeliveryStatus) -> Unit:
    """`calls` holds the pending sync or rollback request and the suspension that apply to this unit."""
    metadata = of.metadata
    key = metadata.namespace, metadata.name
    # A unit stays in memory, so it keeps only as much of the object as its Events need.
    named = Metadata(name=metadata.name, namespace=metadata.namespace, uid=metadata.uid)
    about = Resource(api_version=of.api_version, kind=of.kind, metadata=named)
    return Unit(
        Owner(index.registry.key(*key), metadata.uid),
        index.mark(key, spec.destination.cluster or ""),
        metadata.generation,
        spec,
        partial(record_event, index.local, about),
        calls.request,
        suspended=spec.sync_policy.suspend or bool(calls.suspended and calls.suspended.seconds_left() > 0),
        deleting=metadata.deletion_timestamp is not None,
        declared_by=(metadata.annotations or {}).get(OWNER_ANNOTATION, ""),
    )


async def deliver(index: Index, term: Term, body: Json, unit: Unit, status: DeliveryStatus) -> Next:
    """Reconcile an object that has a single unit, and write its status."""
    key = unit.namespace, unit.name
    outcome = await advance(term, unit, status.previews or ())
    if outcome.report.removed:
        await remove_finalizer(index, term, key, unit.owner.uid)
        return Next.never()
    if key not in index.entries:  # it was deleted meanwhile
        return Next.never()
    if (delay := index.first_reports.delay(key, status, outcome)) > 0:
        return Next.after(min(delay, delay if outcome.again_in is None else outcome.again_in))
    await write_status(index, term, key, body, _of_a_module(unit, outcome) if unit.platform else outcome)
    return next_look(outcome, status.suspended, deleting=unit.deleting)


def _of_a_module(unit: Unit, outcome: Outcome) -> Outcome:
    report = outcome.report
    message, status = for_module(report.message, report.reason), advised(unit, report.status)
    if status.error == for_module(report.message):
        status.error = message
    return replace(outcome, report=replace(report, message=message, status=status))


async def remove_finalizer(index: Index, term: Term, key: Key, uid: str) -> None:
    await index.registry.change_finalizers(*key, uid, remove=[DELIVERY_FINALIZER], fence=term.fence)


async def write_status(index: Index, term: Term, key: Key, body: Json, outcome: Outcome) -> None:
    metadata, entry = body["metadata"], index.entries.get(key)

    def change(current: Json) -> Json:
        status = index.status_model.model_validate(current.get("status", {}))
        return merged(status, metadata["generation"], outcome.report, outcome.previews_answered).to_json()

    if entry:
        if entry.reported == metadata["resourceVersion"] and change(body) == body["status"]:
            return
        entry.reported = None  # a write that raises may still have been stored
    written = await index.registry.change_status(*key, metadata["uid"], change, fence=term.fence)
    if written and entry:
        entry.reported = written["metadata"]["resourceVersion"]
    if outcome.previews_answered:  # or the next pass would find them in the cache and answer them again
        await index.registry.storage.cache.catch_up()


async def advance(term: Term, unit: Unit, previews: Sequence[PendingPreview]) -> Outcome:
    try:
        return await term.fleet.advance(unit, previews, term.fence)
    except Unreadable as error:
        term.fleet.set_aside(unit.mark)
        return stalled(Reason.RECORDS_UNREADABLE, str(error))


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
    return Next.after(again_in)


def stalled(reason: Reason, message: str) -> Outcome:
    return Outcome(Report("Stalled", reason, message, DeliveryStatus(error=message), retry=True), None, ())
