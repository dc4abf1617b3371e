"""What the core carries from one decision to the next, besides the ledger. A crash may lose all of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from forestay.api.delivery_status import RequestAnswer
from forestay.delivery.core.fights import Fights
from forestay.delivery.failures import Failure
from forestay.delivery.model.desired import Desired
from forestay.delivery.model.other_tools import Effect, asks_for
from forestay.delivery.model.plan import Plan, Standing, Wait
from forestay.kube.objects import ObjectRef


class CheckState(Enum):
    OUTDATED = auto()
    """The spec has changed or someone has asked for a check, and that check has not ended yet."""
    RENDERED = auto()
    FAILED = auto()


@dataclass(frozen=True)
class SourceCheck:
    """The result of the last check of a unit's source. What it rendered is `Ledger.assessed`."""

    state: CheckState = CheckState.OUTDATED
    revision: str | None = None
    """What the source resolved to, even if that could not be rendered."""
    failure: Failure | None = None
    refused_refs: frozenset[ObjectRef] | None = None
    """The objects of a render that was refused because a chart's `lookup` reached beyond `allow`."""
    cluster_version: str = ""
    """What it judged the charts against."""
    started_at: float = 0
    complete_until: float = 0
    """It saw every commit from before this time. A check may share an earlier look at the remote."""

    @property
    def is_current(self) -> bool:
        return self.state is not CheckState.OUTDATED


class Postponement(NamedTuple):
    """Why an object that is to be pruned is still there."""

    message: str
    is_spared: bool = False
    """It waits for a pod or for another unit, so this unit has nothing left to do about it."""


@dataclass
class Memory:
    """Lasts from pass to pass. Losing it can only make a wait longer."""

    fights: Fights
    failed_at: float
    """When an operation last failed. It is tried again only after a later source check."""
    waiting_since: float | None = None
    """When the running step first had to wait."""
    deleting_since: float | None = None
    postponed: Mapping[ObjectRef, Postponement] = field(default_factory=dict)
    left_behind: frozenset[ObjectRef] = frozenset()
    """What an Event has already named as outliving the deleted unit."""

    def is_met(self, plan: Plan) -> bool:
        """Whether the unit has nothing left to do for a plan."""
        spared = {ref for ref, why in self.postponed.items() if why.is_spared}
        spared |= {each.ref for each in plan.leftovers if asks_for(each.live, Effect.EXTRANEOUS)}
        is_pending = bool(plan.relabelled) or any(change.is_pending for change in plan.changes.values())
        return not is_pending and all(each.objection or each.ref in spared for each in plan.leftovers)


@dataclass
class Findings:
    """What one pass has found out so far. The report is made from it."""

    source: SourceCheck
    wanted: Desired | None = None
    """What the source gives, if that is known."""
    unusable: Failure | None = None
    """Why a source that has been checked gives nothing."""
    running: Desired | None = None
    """The current revision."""
    to_wanted: Plan | None = None
    to_running: Plan | None = None
    """Neither plan is made while an operation runs."""
    standings: Mapping[ObjectRef, Standing] | None = None
    unrepaired: Mapping[ObjectRef, str] = field(default_factory=dict)
    accepted: RequestAnswer | None = None
    """For a sync that was asked for and has yet to start."""
    wait: Wait | None = None
    failure: Failure | None = None
    """The first of this pass."""
    retry: bool = False
    """Whether any failure, first or not, may clear by itself."""
    wake_at: float | None = None
