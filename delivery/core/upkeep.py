"""Between operations: keep the cluster at the current revision, and see that revision through."""

import time
from collections.abc import Collection

from forestay.api.ledger import Revision
from forestay.api.reasons import Reason
from forestay.delivery.apply.workers import Stages
from forestay.delivery.core.fights import Fights, opponent
from forestay.delivery.core.partial_apply import apply_what_can_be
from forestay.delivery.failures import listed
from forestay.delivery.model.changes import Action, Change, refusal, was_applied
from forestay.delivery.model.desired import Target
from forestay.delivery.model.plan import Findings, Plan
from forestay.delivery.model.steps import apply_steps
from forestay.delivery.survey.adoption import secret_refusal
from forestay.kube.objects import ObjectRef

_RECOVERS_BY_ITSELF = (Reason.TIMED_OUT, Reason.UNHEALTHY)


class Repairer:
    def __init__(self, stages: Stages) -> None:
        self._stages = stages
        self._session = stages.session
        self._fights = Fights(stages.session.shared.fight_threshold)

    async def repair(self, plan: Plan, findings: Findings) -> bool:
        """Undo drift. Whether anything was written."""
        drifted = [
            each for each in plan.changes.values() if self._is_owed(each) and self._may_repair(each, findings)
        ]
        repaired: list[ObjectRef] = []
        for step in apply_steps(change.target for change in drifted):
            targets = await self._repairable(plan, step.targets, findings)
            wait, refused = await apply_what_can_be(self._stages.writer, plan.desired, targets)
            for ref, failure in refused.items():
                findings.unrepaired[ref] = failure.message
                if plan.changes[ref].drifted:  # the rest is reported as left out of its revision
                    findings.failure = findings.failure or failure
            if wait:
                findings.wait = wait
                break
            written = [target.ref for target in targets if target.ref not in refused]
            repaired += written
            self._fights.note_repairs(written, time.monotonic())
        if repaired:
            await self._session.announce("DriftRepaired", f"Repaired {listed([*map(str, repaired)])}")
        return bool(repaired)

    def _is_owed(self, change: Change) -> bool:
        """Drift, or an object that a finished revision had to leave out and can now write."""
        if not change.is_pending:
            return False
        current = self._session.ledger.current
        has_finished = current is not None and current.status in ("Applied", "Good")
        return change.drifted or (has_finished and not refusal([change]))

    async def _repairable(self, plan: Plan, targets: Collection[Target], findings: Findings) -> list[Target]:
        """One object that the cluster refuses must not leave the others as they are."""
        for ref, change in (await self._stages.survey.plan(plan.desired, targets)).items():
            awaits_its_kind = change.rejection is not None and change.rejection.code == 404
            if not awaits_its_kind and (failure := refusal([change]) or secret_refusal([change])):
                findings.unrepaired[ref] = failure.message
                findings.failure = findings.failure or failure
        return [target for target in targets if target.ref not in findings.unrepaired]

    async def prune(self, plan: Plan, findings: Findings, *, decide: bool) -> bool:
        """Whether anything was deleted, or is now spared or no longer spared."""
        inventory = self._session.journal.inventory
        if not any(each.entry.doomed or (decide and not each.objection) for each in plan.leftovers):
            return False
        before = len(inventory), self._stages.pruner.spared
        pruned = await self._stages.pruner.prune(plan.desired, decide=decide)
        findings.wait = findings.wait or pruned.wait
        findings.failure = findings.failure or pruned.failure
        return (len(inventory), self._stages.pruner.spared) != before

    def is_retry_due(self, revision: Revision, findings: Findings, failed_at: float) -> bool:
        """A failed hook is never run again unasked. What was only slow carries on once it is stable."""
        inventory = self._session.journal.inventory
        if revision.reason in _RECOVERS_BY_ITSELF:
            applied = [
                each
                for ref, each in (findings.standings or {}).items()
                if was_applied(each.target, inventory.get(ref))
            ]
            is_due = bool(applied) and all(standing.is_stable for standing in applied)
        else:
            is_due = revision.reason != Reason.HOOK_FAILED and self._stages.intake.checked_at > failed_at
        return is_due or (revision.reason == Reason.CONFLICT and _has_been_let_go(findings.to_running))

    def _may_repair(self, change: Change, findings: Findings) -> bool:
        target = change.target
        if seconds := self._fights.back_off(target.ref, time.monotonic()):
            self._session.again_in(seconds)
            findings.unrepaired[target.ref] = (
                f"{opponent(change.live, change.predicted)} undoes each repair, so Forestay backs off"
            )
        return target.ref not in findings.unrepaired


def _has_been_let_go(plan: Plan | None) -> bool:
    """A plan does not show a conflict over a hook, so content with hooks waits for the next source check."""
    actions = {change.action for change in plan.changes.values()} if plan and not plan.desired.hooks else ()
    return Action.TAKE_OVER in actions and Action.CONFLICT not in actions
