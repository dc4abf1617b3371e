"""What a Sync's status has beyond an Application's."""

from pydantic import Field

from forestay.api.delivery_status import (
    DeliveryStatus,
    HealthState,
    ObjectIdentity,
    PendingPreview,
    PendingRequest,
    RequestAnswer,
    Suspension,
    SyncState,
)
from forestay.api.model import Model
from forestay.api.reasons import State

_ANSWERS_KEPT = 20


class MassRemoval(Model):
    """A change that would remove most of the set, and waits for someone to confirm it."""

    id: str
    """What `sync` takes as `confirmRemoval`. It stands for exactly these Applications."""
    applications: list[str]
    """The first 100 that would leave."""
    count: int
    """How many would leave."""
    of: int
    """How many the set has now."""


class AppSetStatus(Model):
    """The set of Applications. Absent unless `sourceFormat` is `appSet`."""

    source: str
    """The repository and the file."""
    revision: str | None = None
    """The commit or digest of the last good set."""
    loaded_at: str | None = None
    """When that set was taken in."""
    error: str | None = None
    """Why the file is refused, or cannot be read."""
    stale: bool = False
    """Whether the last good set runs in place of what the source now gives."""
    applications: int = 0
    """How many Applications the last good set has."""
    orphaned: list[str] = Field(default_factory=list)
    """Applications that left the set. They are suspended, and still deployed."""
    pruned: list[str] = Field(default_factory=list)
    """The last Applications that were deleted with their objects."""
    prune_held_by: list[str] = Field(default_factory=list)
    """Applications that have not planned yet, and so hold every deletion back."""
    unconfirmed_removal: MassRemoval | None = None
    """A change that would remove most of the set, and waits for someone to confirm it."""
    omitted: int | None = None
    """How many more names belong in `orphaned` and `pruneHeldBy`."""


class Conflict(ObjectIdentity):
    """An object that another Sync or an Application declares too."""

    other: str
    """Who else declares it."""
    kept: bool
    """Whether this Sync is the one that owns it."""


class ClusterState(Model):
    """One cluster of a fleet."""

    name: str
    """The Cluster."""
    state: State
    """Which of its three conditions is true."""
    reason: str
    """Why, as a name to alert on."""
    message: str | None = None
    """The start of the message, unless it is Ready."""
    sync: SyncState = "Unknown"
    """Whether it matches the source."""
    health: HealthState = "Unknown"
    """Whether its objects work."""
    revision: str | None = None
    """The commit or digest that was assessed for it."""


class FleetStatus(Model):
    """The selected clusters. `status?cluster=NAME` gives the whole status of one."""

    summary: str
    """`ready` and `total`, as in 2/3."""
    ready: int
    """Clusters that are Ready."""
    total: int
    """Clusters that are selected."""
    clusters: list[ClusterState] = Field(default_factory=list)
    """Each cluster, those that are not Ready first."""
    omitted: int | None = None
    """How many more there are."""


class ClusterCalls(Model):
    """What has been asked of one cluster of a fleet."""

    cluster: str
    """The Cluster."""
    request: PendingRequest | None = None
    """A call of `sync` or `rollback` that has not started yet."""
    last_request: RequestAnswer | None = None
    """The controller's word on the last request that it looked at."""
    suspended: Suspension | None = None
    """A pause asked for through `suspend`."""
    previews: list[PendingPreview] | None = None
    """POSTs to `diff` that have no answer yet."""


class FollowStatus(DeliveryStatus):
    """What Forestay last saw. Only Forestay writes it."""

    app_set: AppSetStatus | None = None
    """The set of Applications. Absent unless `sourceFormat` is `appSet`."""
    conflicts_with: list[Conflict] | None = Field(default=None, alias="conflicts")
    """Objects that another Sync or an Application declares too."""
    conflicts_omitted: int | None = None
    """How many more of those there are."""
    fleet: FleetStatus | None = None
    """The selected clusters. Absent without `clusterSelector`."""
    cluster_calls: list[ClusterCalls] | None = None
    """What has been asked of single clusters of a fleet."""

    def forget_old_calls(self) -> None:
        """An answer stays only for long enough to be collected."""
        entries = sorted(self.cluster_calls or [], key=lambda each: each.cluster)
        answers = sorted(int(each.last_request.id) for each in entries if each.last_request)[-_ANSWERS_KEPT:]
        self.cluster_calls = [
            each
            for each in entries
            if each.request
            or each.suspended
            or each.previews
            or (each.last_request and int(each.last_request.id) in answers)
        ] or None
