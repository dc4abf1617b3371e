"""Sum up the clusters of a fleet in a status that stays small however many there are."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from forestay.api.delivery_status import DriftStatus, HealthStatus, RequestAnswer, SyncState, SyncStatus
from forestay.api.reasons import Reason, State
from forestay.api.sync_status import ClusterState, FleetStatus, FollowStatus
from forestay.controllers.conditions import conditions
from forestay.delivery.failures import listed
from forestay.delivery.health.rules import worst

_MOST_LISTED = 100
_LONGEST_MESSAGE = 300
_STATES: tuple[State, ...] = ("Stalled", "Reconciling", "Ready")
_SYNC_STATES: tuple[SyncState, ...] = ("OutOfSync", "Unknown", "Synced")
_DRIFT_STATES: tuple[Literal["Detected", "Unknown", "None"], ...] = ("Detected", "Unknown", "None")


@dataclass(frozen=True)
class Member:
    """One cluster, after its last pass."""

    status: FollowStatus
    answered: str | None = None
    """The id of the last sync or rollback request that this cluster accepted or refused."""
    is_absent: bool = False
    """It is suspended or out of reach, so a request to the whole fleet does not wait for it."""
    removed: bool = False
    posted_until: int = 0
    """The time of the last of its events that has been posted."""

    @property
    def has_synced(self) -> bool:
        return bool(self.status.sync and self.status.sync.last_sync)


def summed_up(
    before: FollowStatus, generation: int, members: Mapping[str, Member], selected: Collection[str]
) -> FollowStatus:
    """The Sync's status from its clusters'. `selected` names those that match now, and may be newer."""
    clusters = sorted((_state(name, each.status, generation) for name, each in members.items()), key=_urgency)
    ready = sum(each.state == "Ready" for each in clusters)
    state, reason, message = _verdict(clusters)
    revisions = {each.revision for each in clusters}
    healths = [each.status.health for each in members.values() if each.status.health]
    drifts = [each.status.drift.state if each.status.drift else "Unknown" for each in members.values()]
    status = FollowStatus(
        observed_generation=generation,
        conditions=conditions(state, reason, message, generation, before.conditions),
        sync=SyncStatus(
            state=min((each.sync for each in clusters), key=_SYNC_STATES.index, default="Unknown"),
            revision=revisions.pop() if len(revisions) == 1 else None,
        ),
        health=HealthStatus(
            state=worst(each.health for each in clusters) if clusters else "Unknown",
            healthy=sum(each.healthy for each in healths),
            total=sum(each.total for each in healths),
        ),
        drift=DriftStatus(state=min(drifts, key=_DRIFT_STATES.index, default="Unknown")),
        fleet=FleetStatus(
            summary=f"{ready}/{len(clusters)}",
            ready=ready,
            total=len(clusters),
            clusters=clusters[:_MOST_LISTED],
            omitted=len(clusters[_MOST_LISTED:]) or None,
        ),
        error=message if any(each.status.error for each in members.values()) else None,
        warnings=_common_warnings(members.values()),
        request=before.request,
        last_request=before.last_request,
        suspended=before.suspended if before.suspended and before.suspended.seconds_left() > 0 else None,
        cluster_calls=before.cluster_calls,
        shard=before.shard,
        events=before.events,
    )
    if not clusters and all(each.reason != reason for each in before.conditions):
        status.announce(reason, message, warning=True)
    _answer(status, members)
    for calls in status.cluster_calls or ():
        if calls.cluster not in selected:  # only its pause is worth keeping until it returns
            calls.request = calls.previews = None
    status.forget_old_calls()
    return status


def _state(name: str, status: FollowStatus, generation: int) -> ClusterState:
    holding = next((each for each in status.conditions if each.status == "True"), None)
    if holding is None or status.observed_generation != generation:
        return ClusterState(name=name, state="Reconciling", reason=Reason.PROGRESSING, message="starting")
    state: State = next((each for each in _STATES if each == holding.type), "Reconciling")
    sync, health = status.sync or SyncStatus(), status.health or HealthStatus()
    message = holding.message.removeprefix(f"cluster {name}: ")
    start = message[:_LONGEST_MESSAGE] + "..." * (len(message) > _LONGEST_MESSAGE)
    return ClusterState(
        name=name,
        state=state,
        reason=holding.reason,
        message=None if state == "Ready" else start,
        sync=sync.state,
        health=health.state,
        revision=sync.revision,
    )


def _urgency(cluster: ClusterState) -> tuple[int, bool, str]:
    return _STATES.index(cluster.state), cluster.reason == Reason.PROGRESSING, cluster.name


def _verdict(clusters: list[ClusterState]) -> tuple[State, Reason, str]:
    if not clusters:
        advice = "check their labels, and that a Policy has them in grant.clusters"
        return "Stalled", Reason.NO_CLUSTERS, f"spec.clusterSelector matches no granted Cluster; {advice}"
    if not (behind := [each for each in clusters if each.state != "Ready"]):
        return "Ready", Reason.SYNCED, "every selected cluster is synced and healthy"
    message = listed([f"cluster {each.name}: {each.message}" for each in behind], 5)
    return behind[0].state, Reason(behind[0].reason), message


def _common_warnings(members: Iterable[Member]) -> list[str] | None:
    """The warnings shared by all clusters that have warnings, such as one about the spec."""
    lists = [each.status.warnings for each in members if each.status.warnings]
    return [text for text in lists[0] if all(text in other for other in lists)] or None if lists else None


def _answer(status: FollowStatus, members: Mapping[str, Member]) -> None:
    """A request to the whole fleet waits until every cluster that can has taken it."""
    if not (request := status.request):
        return
    if all(each.is_absent or int(each.answered or 0) >= int(request.id) for each in members.values()):
        latest = ((name, each.status.last_request) for name, each in sorted(members.items()))
        answers = [(name, answer) for name, answer in latest if answer and answer.id == request.id]
        refusals = [f"cluster {name}: {answer.refusal}" for name, answer in answers if answer.refusal]
        status.request = None
        status.last_request = RequestAnswer(
            id=request.id,
            revision=next((answer.revision for _, answer in answers), None),
            refusal=listed(refusals, 5) if refusals else None if answers else "no cluster could take it",
        )
