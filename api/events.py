"""What happened to a unit. The ledger stores each with the change that it announces."""

from enum import StrEnum

from forestay.api.delivery_status import LastSync
from forestay.api.model import Model


class EventType(StrEnum):
    """The value is the reason of the Kubernetes Event. Users alert on them, so none ever changes."""

    SYNC_STARTED = "SyncStarted"
    SYNCED = "Synced"
    SYNC_FAILED = "SyncFailed"
    SYNC_REFUSED = "SyncRefused"
    """Makes no Kubernetes Event, since the reason of the conditions makes one."""
    ROLLING_BACK = "RollingBack"
    ROLLED_BACK = "RolledBack"
    REQUEST_REFUSED = "RequestRefused"
    HOOK_STARTED = "HookStarted"
    HOOK_SKIPPED = "HookSkipped"
    NAMESPACE_CREATED = "NamespaceCreated"
    DRIFT_REPAIRED = "DriftRepaired"
    DELETED = "Deleted"
    ORPHANED = "Orphaned"
    CONFLICT = "Conflict"


class Event(Model):
    type: EventType
    message: str
    warning: bool = False
    revision: int | None = None
    """The number of the revision that it is about."""
    sync: LastSync | None = None
    """Set if it ends a sync, or a rollback that someone asked for."""
    nanoseconds: int = 0
    """When it was stored. No two events of a unit share this, so it is also the event's identity."""
