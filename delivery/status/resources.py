"""Each object's sync state, health and drift, for `resources` and for the lists in status."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from forestay.api.calls import Replicas, ResourceState
from forestay.api.delivery_status import Drift, FieldDrift, HealthState, SyncState
from forestay.api.model import Json
from forestay.delivery.core.findings import Findings, Postponement
from forestay.delivery.health.rules import health_of
from forestay.delivery.health.verdict import HEALTHY, MISSING, SILENT, Health
from forestay.delivery.masking import Masker
from forestay.delivery.model.changes import Change, explain, leaving_to_others, was_applied
from forestay.delivery.model.desired import Target
from forestay.delivery.model.differences import changed_fields, declared_part
from forestay.delivery.runtime.session import Session
from forestay.kube.objects import ObjectRef

_MOST_FIELDS = 20
_LONGEST_MESSAGE = 1000
_UNKNOWN = Health("Unknown")


class Listed(NamedTuple):
    """A `ResourceState` that is cheap to build, since each pass lists every object. Its text is masked."""

    ref: ObjectRef
    release: str
    sync: SyncState
    health: HealthState
    message: str | None
    replicas: tuple[int, int] | None
    drift: Drift | None

    def as_model(self) -> ResourceState:
        return ResourceState(
            **self.ref._asdict(),
            release=self.release,
            sync=self.sync,
            health=self.health,
            message=self.message,
            drift=self.drift,
            replicas=Replicas(desired=self.replicas[0], ready=self.replicas[1]) if self.replicas else None,
        )


def list_resources(
    session: Session, found: Findings, postponed: Mapping[ObjectRef, Postponement]
) -> dict[ObjectRef, Listed]:
    targets: dict[ObjectRef, Target] = {}
    for desired in filter(None, (found.running, found.wanted)):
        targets |= desired.objects
    states = {ref: _declared(session, found, target) for ref, target in targets.items()}
    for leftover in found.to_running.leftovers if found.to_running else ():
        ref = leftover.ref
        why = leftover.objection or (postponed[ref].message if ref in postponed else "it waits to be deleted")
        state = states.get(ref) or _listed(
            session.masker, ref, leftover.entry.release, "OutOfSync", _health_of_leftover(leftover.live)
        )
        states[ref] = state._replace(drift=Drift(reason="Unexpected", message=session.masker.text(why)))
    if plan := found.to_running:
        for ref, live, wanted, refusal in plan.label_drift:
            message = session.masker.text(refusal or found.unrepaired.get(ref, ""))[:_LONGEST_MESSAGE]
            drift = _modified(changed_fields(live, wanted, session.masker), message or None)
            sync: SyncState = "OutOfSync" if any(each.ref == ref for each in plan.relabelled) else "Synced"
            release = next((each.name for each in plan.desired.content.releases), "")
            states.setdefault(ref, _listed(session.masker, ref, release, sync, HEALTHY, drift=drift))
    return states


def listing_hash(states: Iterable[Listed]) -> int:
    return hash(tuple((each[:-1], each.drift.model_dump_json()) if each.drift else each for each in states))


def _health_of_leftover(live: Json) -> Health:
    """A leftover's health. A custom resource with no status is Unknown, since nothing waits for one."""
    health = health_of(live)
    return _UNKNOWN if health == SILENT else health


def _declared(session: Session, found: Findings, target: Target) -> Listed:
    ref = target.ref
    standing = found.standings.get(ref) if found.standings else None
    health = standing.health if standing else _UNKNOWN if ref in session.journal.inventory else MISSING
    replicas = standing.seen.replicas if standing and standing.seen else None
    sync, drift = _sync_state(session, found, target), None
    change = found.to_running.changes.get(ref) if found.to_running else None
    if change and change.drifted:
        drift = _drift(change, found.unrepaired.get(ref), session.masker)
    elif sync == "OutOfSync" and (held := session.ledger.held):
        drift = Drift(reason="RolledBack") if found.wanted and found.wanted.digest == held.content else None
    return _listed(session.masker, ref, target.release, sync, health, replicas, drift)


def _sync_state(session: Session, found: Findings, target: Target) -> SyncState:
    if found.wanted is None:
        return "Unknown"
    if target.ref not in found.wanted.objects:
        return "OutOfSync"
    if found.to_wanted:
        return "OutOfSync" if found.to_wanted.changes[target.ref].is_pending else "Synced"
    return "Synced" if was_applied(target, session.journal.inventory.get(target.ref)) else "OutOfSync"


def _drift(change: Change, message: str | None, masker: Masker) -> Drift:
    if change.rejection:
        message = explain(change.target, change.rejection, change.live)
    message = message and masker.text(message)[:_LONGEST_MESSAGE]
    if change.live is None:
        return Drift(reason="Missing", message=message)
    if change.predicted:
        fields = changed_fields(change.live, change.predicted, masker)
    else:
        declared = leaving_to_others(change.target.body, change.live, change.ignored)
        fields = changed_fields(declared_part(change.live, declared), declared, masker)
    return _modified(fields, message)


def _modified(fields: list[FieldDrift], message: str | None) -> Drift:
    omitted = max(len(fields) - _MOST_FIELDS, 0) or None
    return Drift(reason="Modified", fields=fields[:_MOST_FIELDS], fields_omitted=omitted, message=message)


def _listed(
    masker: Masker,
    ref: ObjectRef,
    release: str,
    sync: SyncState,
    health: Health,
    replicas: tuple[int, int] | None = None,
    drift: Drift | None = None,
) -> Listed:
    namespace, name = masker.text(ref.namespace), masker.text(ref.name)
    if name != ref.name or namespace != ref.namespace:
        ref = ref._replace(namespace=namespace, name=name)
    return Listed(ref, release, sync, health.state, masker.text(health.message) or None, replicas, drift)
