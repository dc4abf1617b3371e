"""The bodies and answers of the delivery subresources."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from pydantic import Field

from forestay.api.delivery_status import (
    Drift,
    HealthState,
    ObjectIdentity,
    ReleaseAction,
    ReleaseVersion,
    Suspension,
    SyncState,
)
from forestay.api.errors import FieldError
from forestay.api.model import Json, Model
from forestay.api.scalars import checked_by, matching, seconds
from forestay.api.signatures import Signer
from forestay.api.source import Revision

RevisionState = Literal["Progressing", "Applied", "Good", "Failed", "Superseded", "RolledBack"]
HookChange = Literal["added", "changed", "removed", "unchanged"]
CommitOrDigest = Annotated[
    str, matching(r"(sha256:)?[0-9a-f]{7,}", 71, "a commit hash of at least 7 digits, or a digest")
]


def moment(text: str) -> datetime:
    """A time, or a duration from now."""
    try:
        if "T" not in text:
            return datetime.now(UTC) + timedelta(seconds=seconds(text))
        if (time := datetime.fromisoformat(text)).tzinfo:
            return time.astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise ValueError('must be a time such as "2030-01-02T15:04:05Z", or a duration such as "2h"')


class SyncBody(Model):
    """Check the source now, and apply it."""

    expect_revision: CommitOrDigest | None = None
    """Answer 409, and apply nothing, if the source is at another revision."""
    refresh_only: bool = False
    """Only check the source. An automated Application still applies what is new."""
    override_hold: bool = False
    """Apply content that was rolled back."""
    force: bool = False
    """Render charts again and run their hooks, even if nothing changed."""
    confirm_removal: (
        Annotated[str, matching("[0-9a-f]{12}", 12, "the id that the Sync's status gives")] | None
    ) = None
    """Let most of an app set go. The id is in `status.appSet.unconfirmedRemoval`."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        if fields.get("confirmRemoval") and fields.get("refreshOnly"):
            yield FieldError(
                "confirmRemoval", "Forbidden: refreshOnly confirms nothing", "FieldValueForbidden"
            )


class RollbackBody(Model):
    """Apply the stored manifests of an earlier revision."""

    to: int | None = Field(default=None, ge=1)
    """The revision's number. Default: the last good one before this."""
    keep_secrets: bool = False
    """Leave live Secret data alone."""


class RequestResult(Model):
    """The request is stored, and a controller carries it out."""

    result: Literal["Started", "Queued", "AlreadyQueued"]
    """Started: nothing was running. Queued: something is. AlreadyQueued: it joined one that was waiting."""
    id: str
    """The request, as `status.request` and `status.lastRequest` name it."""
    to: int | None = None
    """The revision that a rollback restores."""


class SuspendBody(Model):
    """Stop acting until `resume`."""

    reason: str | None = Field(default=None, max_length=1000)
    """Why, for whoever finds the Application paused."""
    until: Annotated[str, checked_by(moment)] | None = None
    """When to resume unasked: a time, or a duration from now."""


class ResumeBody(Model):
    """End a pause."""

    reason: str | None = Field(default=None, max_length=1000)
    """Why, for the Event."""


class SuspensionResult(Model):
    """The pause as it now stands."""

    suspended: Suspension | None = None
    """Absent if there is none."""


class PreviewBody(Model):
    """Show what another revision would change."""

    revision: Revision | None = None
    """A branch, tag, commit or digest, or a published chart's version. Default: that of the spec, now."""


class HookDiff(ObjectIdentity):
    """A hook that a sync would run, or that differs from the one last applied."""

    change: HookChange
    """added, changed, removed or unchanged."""
    runs: list[str] = Field(default_factory=list)
    """When the sync would run it, such as `pre-upgrade` or `PreSync`. `SyncFail` is only if it fails."""


class ReleaseDiff(Model):
    """What a sync would do to one release."""

    release: str
    """Its name."""
    action: ReleaseAction
    """install, upgrade, unchanged or delete."""
    diff: str = ""
    """A unified diff from the cluster to the source, with deletions and changed hooks."""
    hooks: list[HookDiff] = Field(default_factory=list)
    """Those that would run, in their order, and then the others that differ."""


class PolicyVerdict(Model):
    """What `allow` and the Policies say."""

    allowed: bool
    """Whether the revision may be applied."""
    message: str | None = None
    """Every problem, and what would make it pass."""
    warnings: list[str] = Field(default_factory=list)
    """What is only warned about."""


class Diff(Model):
    """What a sync would change."""

    planned: bool = False
    """False until the source has been rendered, and while it cannot be."""
    revision: str | None = None
    """The commit or digest that was compared."""
    releases: list[ReleaseDiff] = Field(default_factory=list)
    """Each release."""
    verdict: PolicyVerdict | None = None
    """What `allow` and the Policies say."""
    reason: str | None = None
    """The name of what would stop a sync."""
    error: str | None = None
    """What would stop a sync."""


class HistoryEntry(Model):
    """One revision."""

    number: int
    """Counts up from 1."""
    source_revision: str
    """The commit or digest."""
    releases: list[ReleaseVersion]
    """Each release, with its chart and version."""
    status: RevisionState
    """Progressing, Applied, Good (it passed the stability window), Failed, Superseded or RolledBack."""
    created: str
    """When it started."""
    requested_by: str
    """A user, or `forestay` for automation."""
    owner: str
    """The owner mark on its objects."""
    signers: list[Signer] | None = None
    """Who signed its sources, and then its images, where a Policy has `signatures` for them."""
    restores: int | None = None
    """For a rollback, the revision whose manifests it applied."""
    error: str | None = None
    """Why it failed."""


class History(Model):
    """The revisions that were applied."""

    planned: bool = False
    """False before the first reconcile."""
    revisions: list[HistoryEntry] = Field(default_factory=list)
    """Newest first."""


class Replicas(Model):
    """A workload's pods."""

    desired: int
    """How many there should be."""
    ready: int
    """How many are Ready."""


class ResourceState(ObjectIdentity):
    """One object."""

    release: str
    """The release that declares it, or did."""
    sync: SyncState
    """Whether it matches the source."""
    health: HealthState
    """Whether it works."""
    message: str | None = None
    """Why it is not healthy."""
    drift: Drift | None = None
    """How it left what was applied."""
    replicas: Replicas | None = None
    """For a workload, its pods."""


class Resources(Model):
    """Every object that is declared or still in the inventory."""

    planned: bool = False
    """False before the first reconcile."""
    resources: list[ResourceState] = Field(default_factory=list)
    """Each object."""
