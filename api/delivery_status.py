"""The status of something that is delivered from a source: sync, health and drift, each by itself."""

import time
from datetime import UTC, datetime
from typing import Annotated, Literal

from forestay.api.events import StatusWithEvents
from forestay.api.model import Model
from forestay.api.scalars import matching

RequestId = Annotated[str, matching("[0-9]+", 30, "a number")]
SyncState = Literal["Synced", "OutOfSync", "Unknown"]
HealthState = Literal["Healthy", "Progressing", "Degraded", "Missing", "Unknown"]
DriftReason = Literal["Modified", "Missing", "Unexpected", "RolledBack"]
ReleaseAction = Literal["install", "upgrade", "unchanged", "delete"]
OperationType = Literal["sync", "repair", "rollback", "delete"]


def next_request_id(*earlier: str | None) -> str:
    """A number that is above these, also if the clock was set back."""
    return str(max([time.time_ns() // 1000, *map(int, filter(None, earlier))]) + 1)


class Summary(Model):
    """The releases, counted by what a sync would do."""

    install: int = 0
    """Releases that are not installed yet."""
    upgrade: int = 0
    """Releases whose content has changed."""
    unchanged: int = 0
    """Releases whose content is as it was applied."""
    drifted: int = 0
    """Releases with an object that someone changed or deleted."""


class LastSync(Model):
    """The last sync that ended. A rollback by hand counts as one; an automatic rollback does not."""

    revision: str = ""
    """The commit or digest."""
    started_at: str
    """When it started."""
    finished_at: str
    """When it ended."""
    succeeded: bool
    """Whether every step passed."""
    error: str | None = None
    """Why it failed."""


class SyncStatus(Model):
    """Whether the cluster matches the source."""

    state: SyncState = "Unknown"
    """Synced, OutOfSync, or Unknown while the source or the cluster cannot be read."""
    revision: str | None = None
    """The full commit hash or digest that was assessed."""
    summary: Summary | None = None
    """The releases, counted by what a sync would do."""
    last_sync: LastSync | None = None
    """The last sync that ended."""


class HealthStatus(Model):
    """Whether the objects work."""

    state: HealthState = "Unknown"
    """The worst state of any object."""
    healthy: int = 0
    """Workloads that are healthy."""
    total: int = 0
    """All workloads."""
    message: str | None = None
    """What is wrong with the worst objects."""


class ObjectIdentity(Model):
    """An object in the cluster."""

    group: str = ""
    """Its API group, empty for the core group."""
    kind: str
    """Its kind."""
    namespace: str = ""
    """Its namespace, if it has one."""
    name: str
    """Its name."""


class FieldDrift(Model):
    """One field. Secret data and environment values read `set`, `absent` or `differs`."""

    path: str
    """The field."""
    desired: str
    """What was declared."""
    live: str
    """What the cluster has."""


class Drift(Model):
    """How one object left what was applied."""

    reason: DriftReason
    """Modified, Missing, Unexpected (no longer declared) or RolledBack (Forestay restored it)."""
    fields: list[FieldDrift] | None = None
    """The fields that were modified."""
    fields_omitted: int | None = None
    """How many more fields there are."""
    message: str | None = None
    """Why it is not repaired."""


class DriftedObject(Drift, ObjectIdentity):
    """An object that left what was applied."""


class DriftStatus(Model):
    """Whether the cluster left what was applied. Absent with `driftDetection: manifest`."""

    state: Literal["None", "Detected", "Unknown"] = "Unknown"
    """None, Detected or Unknown."""
    objects: list[DriftedObject] | None = None
    """The objects that drifted."""
    omitted: int | None = None
    """How many more there are. The `resources` subresource has them all."""


class Protection(Model):
    """What `preventDrift` covers."""

    objects: int
    """How many objects. The webhook leaves out those in exempt namespaces."""
    digest: str
    """Changes with the objects, and with the fields that are left to others."""


class Orphan(ObjectIdentity):
    """An object that is no longer declared and has not been deleted."""

    message: str
    """Why it is still there."""


class LeftOut(ObjectIdentity):
    """An object that is not as its revision declares it."""

    message: str
    """Why it is not as the revision declares it."""


class ReleaseVersion(Model):
    """One release."""

    name: str
    """Its name."""
    chart: str | None = None
    """Its chart, if it has one."""
    version: str | None = None
    """The chart's version."""


class Compat(Model):
    """A chart's `kubeVersion` against the cluster."""

    compatible: bool
    """Whether the chart admits the cluster's version. If it does not, nothing of the revision is applied."""
    kube_version: str | None = None
    """The versions that the chart asks for. Absent if any will do."""
    cluster_version: str
    """The cluster's version at the last check of the source."""


class ReleaseStatus(ReleaseVersion):
    """One release."""

    revision: int | None = None
    """The number of the revision that last changed it."""
    action: ReleaseAction
    """What a sync would do to it."""
    wave: int = 0
    """Its wave."""
    sync: SyncState
    """Whether its objects match the source."""
    health: HealthState
    """The worst state of its objects."""
    compat: Compat | None = None
    """Its chart's `kubeVersion` against the cluster. Absent without a chart."""


class Hold(Model):
    """Content that was rolled back. Automation does not apply it again."""

    content: str
    """A digest of the rejected objects."""
    revision: str
    """The commit or digest that first brought them."""
    number: int
    """Their revision's number in the history."""
    reason: str
    """Why they were rolled back."""
    requested_by: str
    """Who rolled them back."""
    since: str
    """When."""
    only_scaled: bool | None = None
    """The source has changed since, but only in numbers of replicas, so it is held too."""


class OperationStatus(Model):
    """What Forestay is doing now."""

    type: OperationType
    """A sync of new content, a sync that only repairs, a rollback, or the removal of everything."""
    revision: int
    """The number of the revision that it applies."""
    started_at: str
    """When it started."""
    requested_by: str
    """Who asked for it."""


class PendingRequest(Model):
    """A call of `sync` or `rollback` that has not started yet."""

    id: RequestId
    """A number that rises with each request."""
    type: Literal["sync", "rollback"]
    """The subresource that was called."""
    requested_by: str
    """Who called it."""
    requested_at: str
    """When."""
    expect_revision: str | None = None
    """The sync is refused if the source is at another revision."""
    refresh_only: bool = False
    """Only check the source."""
    override_hold: bool = False
    """Apply held content."""
    force: bool = False
    """Render again and run hooks."""
    confirm_removal: str | None = None
    """The removal from an app set that is confirmed."""
    to: int | None = None
    """The number of the revision to restore."""
    manifests: str | None = None
    """In place of `to`, for a Platform's child: the manifests to restore from the Platform's record."""
    keep_secrets: bool = False
    """Leave live Secret data alone."""


class RequestAnswer(Model):
    """The controller's word on the last request that it looked at."""

    id: RequestId
    """The request."""
    revision: str | None = None
    """For a sync, what the source resolved to."""
    refusal: str | None = None
    """Why it will not run."""


class Suspension(Model):
    """A pause asked for through `suspend`. Nothing that is applied from Git erases it."""

    requested_by: str
    """Who asked."""
    since: str
    """When."""
    reason: str | None = None
    """Why."""
    until: str | None = None
    """When it ends by itself."""

    def seconds_left(self) -> float:
        if self.until is None:
            return float("inf")
        return (datetime.fromisoformat(self.until) - datetime.now(UTC)).total_seconds()


class PendingPreview(Model):
    """A POST to `diff` that has no answer yet."""

    id: str
    """Names the answer."""
    revision: str | None = None
    """The revision to preview. Default: that of the spec."""


class DeliveryStatus(StatusWithEvents):
    """What Forestay last saw. Only Forestay writes it."""

    sync: SyncStatus | None = None
    """Whether the cluster matches the source."""
    health: HealthStatus | None = None
    """Whether the objects work."""
    drift: DriftStatus | None = None
    """Whether the cluster left what was applied. Absent with `driftDetection: manifest`."""
    protection: Protection | None = None
    """What `preventDrift` covers. Absent without it."""
    releases: list[ReleaseStatus] | None = None
    """Each release."""
    releases_omitted: int | None = None
    """How many more releases there are."""
    orphaned: list[Orphan] | None = None
    """Objects that are no longer declared and have not been deleted."""
    orphaned_omitted: int | None = None
    """How many more of those there are."""
    not_restored: list[LeftOut] | None = None
    """Objects that the last rollback could not put back."""
    not_restored_omitted: int | None = None
    """How many more of those there are."""
    error: str | None = None
    """The error of the last reconcile."""
    shard: int | None = None
    """Its share of the controllers' work. All that follow one repository have the same."""
    warnings: list[str] | None = None
    """What is accepted but unwise, and what a Policy only warns about."""
    warnings_omitted: int | None = None
    """How many more warnings there are."""
    held: Hold | None = None
    """Content that was rolled back. Automation does not apply it again."""
    operation: OperationStatus | None = None
    """What Forestay is doing now."""
    request: PendingRequest | None = None
    """A call of `sync` or `rollback` that has not started yet."""
    last_request: RequestAnswer | None = None
    """The controller's word on the last request that it looked at."""
    suspended: Suspension | None = None
    """A pause asked for through `suspend`."""
    previews: list[PendingPreview] | None = None
    """POSTs to `diff` that have no answer yet."""
