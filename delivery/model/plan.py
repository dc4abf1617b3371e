"""What one pass found out, from which the report is made."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from forestay.admission.policy.verdict import Verdict
from forestay.delivery.failures import Failure
from forestay.delivery.model.changes import Change, Changes
from forestay.delivery.model.desired import Desired
from forestay.delivery.prune.pruner import Leftover
from forestay.delivery.runtime.session import Wait
from forestay.delivery.survey.monitor import Standing
from forestay.kube.objects import ObjectRef


@dataclass(frozen=True)
class Plan:
    """What it would take to bring the cluster to `desired`."""

    desired: Desired
    verdict: Verdict
    changes: Changes
    leftovers: list[Leftover]
    hooks: Sequence[Change] = ()
    """Examined only for content that has yet to be synced."""

    @property
    def is_met(self) -> bool:
        pending = any(change.is_pending for change in self.changes.values())
        return not pending and all(leftover.objection or leftover.is_spared for leftover in self.leftovers)


@dataclass
class Findings:
    wanted: Desired | None = None
    """What the source gives, if that is known."""
    running: Desired | None = None
    """The current revision."""
    to_wanted: Plan | None = None
    to_running: Plan | None = None
    """Neither plan is made while an operation runs."""
    standings: dict[ObjectRef, Standing] | None = None
    unrepaired: dict[ObjectRef, str] = field(default_factory=dict)
    wait: Wait | None = None
    failure: Failure | None = None
    """The first of this pass."""
    retry: bool = False
    """Whether any, first or not, may clear by itself."""
