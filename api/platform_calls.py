"""The bodies and answers of a Platform's subresources."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from forestay.api.errors import FieldError
from forestay.api.model import Json, Model
from forestay.api.module import Channel
from forestay.api.platform_spec import WebUrl
from forestay.api.platform_status import Attempt, Component, FailoverMode, RecoveryAction, Update
from forestay.api.scalars import ObjectName
from forestay.api.versions import Version


class UpdateBody(Model):
    """Write a version into the spec, with a new `requestID`."""

    module: ObjectName | None = None
    """The module to pin. Default: the core, whose version is the Platform's."""
    version: Version | None = None
    """The version. Default: the one that status shows as available."""


class UpdateResult(Model):
    """The spec is written, and a controller carries the update out."""

    result: Literal["Started", "Queued"]
    """Queued: another update has to end first."""
    module: str
    """The module whose version was written."""
    version: str
    """That version."""
    pins: dict[str, str] | None = None
    """Every pin that was written. An empty body may write several."""
    request_id: str = Field(alias="requestID")
    """The new `requestID`, as `status.update` and `status.lastAttempt` will name it."""


class CheckResult(Model):
    """What is available after the catalog was read."""

    checked: bool = False
    """False if no controller answered in time. The request stays stored."""
    version: str | None = None
    """The core's version."""
    available: str | None = None
    """A higher version of the core that the channel offers."""
    release_channel: Channel | None = None
    """The channel in use."""
    components: list[Component] = Field(default_factory=list)
    """Each module, with what is available for it."""
    error: str | None = None
    """Why the catalog could not be read. The last good one was used."""


class PlatformHistory(Model):
    """The updates that were tried."""

    planned: bool = False
    """False before the first reconcile."""
    update: Update | None = None
    """The one that is running."""
    history: list[Attempt] = Field(default_factory=list)
    """The last 10 that ended, newest first."""


class PlatformRollbackBody(Model):
    """Return to the versions before the last update."""

    expect_update: int | None = Field(default=None, ge=1)
    """Answer 409, and change nothing, if the update to undo has another number than this."""


class RecoveryBody(Model):
    """Set the core up for a peer, or undo that."""

    action: RecoveryAction
    """`setup` makes this core the primary, `join` makes it the standby, and `disable` undoes either."""
    peer_url: WebUrl | None = Field(None, alias="peerURL")
    """The peer's recovery Service. Required for `join`."""
    failover_mode: FailoverMode | None = None
    """Whether the standby takes over by itself. Default: `manual`."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        if fields.get("action") == "join" and fields.get("peerURL") is None:
            yield FieldError("peerURL", "Required value: join needs the primary's URL", "FieldValueRequired")
        for name in ("peerURL", "failoverMode"):
            if fields.get("action") == "disable" and fields.get(name) is not None:
                yield FieldError(name, "Forbidden: only setup and join take it", "FieldValueForbidden")


class PlatformRequestResult(Model):
    """The request is stored, and a controller carries it out."""

    result: Literal["Started", "Queued"]
    """Queued: an update has to end first."""
    id: str
    """The request, as `status.request` names it."""
    versions: dict[str, str] | None = None
    """For a rollback, the versions that it restores."""
