"""What it would take to bring the cluster to some content, and how its objects are doing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from forestay.admission.policy.verdict import Verdict
from forestay.api.calls import HookChange
from forestay.api.ledger import Entry
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.delivery.health.seen import Seen
from forestay.delivery.health.verdict import Health
from forestay.delivery.model.changes import Change, Changes
from forestay.delivery.model.desired import Desired, Target
from forestay.delivery.model.differences import Pair
from forestay.kube.discovery import Resource
from forestay.kube.objects import ObjectRef


class Wait(NamedTuple):
    """A step is not done yet. Nothing blocks on it: the unit is woken when something changes."""

    message: str
    reason: Reason = Reason.TIMED_OUT
    """What the step fails with if the wait lasts too long."""


@dataclass(frozen=True, eq=False)
class Leftover:
    """An object of the inventory that is no longer declared."""

    ref: ObjectRef
    entry: Entry
    resource: Resource
    live: Json
    is_doomed: bool
    """Whether a sync had already decided to delete the object when this value was made."""
    objection: str | None = None
    """Why the object must not be deleted, if there is a reason."""


@dataclass(frozen=True)
class PlannedHook:
    target: Target
    change: HookChange
    before: Target | None
    runs: tuple[str, ...] = ()
    """The events or phases at which this sync would run the hook."""


class LabelDrift(NamedTuple):
    """The entries in which a namespace differs from `namespaceMetadata`."""

    ref: ObjectRef
    live: Json
    wanted: Json
    refusal: str
    """Why some of them may not be written, or empty."""


@dataclass(frozen=True)
class Plan:
    desired: Desired
    verdict: Verdict
    changes: Changes
    leftovers: list[Leftover]
    hook_dry_runs: Sequence[Change] = ()
    """Dry runs of the hooks, made only for content that has not been synced yet."""
    hooks: Sequence[PlannedHook] = ()
    relabelled: Sequence[Pair] = ()
    """What `namespaceMetadata` would change."""
    label_drift: Sequence[LabelDrift] = ()


class Standing(NamedTuple):
    """The health of one declared object, its pods and its stability window taken into account."""

    target: Target
    health: Health
    seen: Seen | None = None
    in_window: bool = False
    """The object is healthy, but its stability window has not passed yet."""
    is_untried: bool = False
    """The object is healthy, but nothing has run since it was last written, as when it is paused."""

    @property
    def is_stable(self) -> bool:
        return self.health.state == "Healthy" and not self.in_window

    def __str__(self) -> str:
        why = "it is in its stability window" if self.in_window else self.health.message
        return f"{self.target.ref}: {why}"
