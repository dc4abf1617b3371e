"""Between operations: keep the cluster at the current revision, and see that revision through."""

from forestay.api.events import EventType
from forestay.api.ledger import Revision
from forestay.api.reasons import Reason
from forestay.delivery.core import actions, history, untried
from forestay.delivery.core.actions import Targets
from forestay.delivery.core.applying import apply_what_can_be
from forestay.delivery.core.fights import opponent
from forestay.delivery.core.pruning import prune
from forestay.delivery.core.start import start
from forestay.delivery.core.turn import Turn
from forestay.delivery.failures import Failure, listed
from forestay.delivery.model.adoption import secret_refusal
from forestay.delivery.model.changes import Action, Change, refusal, was_applied
from forestay.delivery.model.desired import STATEFUL_SET, Desired
from forestay.delivery.model.plan import Plan
from forestay.delivery.model.proposal import Cause, Proposal
from forestay.delivery.model.steps import apply_steps
from forestay.kube.objects import ObjectRef

_CONFIGURATION = ("ConfigMap", "Secret")
_RECOVERS_BY_ITSELF = (Reason.TIMED_OUT, Reason.UNHEALTHY)


def repair(turn: Turn) -> None:
    """Undo drift, and go on with deletes that had to wait. The source need not be readable for the first."""
    findings, current, automated = turn.findings, turn.ledger.current, turn.unit.policy.automated
    if not current:
        return
    running = findings.running = turn.ask(actions.Resolve(current.content))
    if turn.ledger.operation:
        return
    plan = findings.to_running = turn.ask(actions.MakePlan(running, running))
    if turn.unit.suspended or not findings.source.is_current:
        return  # a check that was asked for may bring the very change that looks like drift
    turn.ask(actions.RequirePermission(running))
    if running.hooks and (drifted := tuple(each.target for each in plan.changes.values() if each.drifted)):
        for ref in turn.ask(actions.FindAwaitingHooks(running, drifted)):
            _leave(turn, ref, 'its hooks may have to complete it; sync with {"force": true}')
    has_finished = current.status in ("Applied", "Good")
    has_labelled = automated and _repair_labels(turn, plan)
    has_written = automated and (_undo_drift(turn, plan, has_finished=has_finished) or has_labelled)
    # What newer content declares again must not be deleted while that waits for its turn.
    is_settled = has_finished and _is_goal(turn)
    if is_settled and any(each.is_doomed or (automated and not each.objection) for each in plan.leftovers):
        pruned = prune(turn, running, decide=automated)
        findings.wait, has_written = findings.wait or pruned.wait, has_written or pruned.deleted
        turn.note_failure(pruned.failure)
    if has_written:
        plan = findings.to_running = turn.ask(actions.MakePlan(running, running, after_writes=True))
    if is_settled and turn.unit.is_app_set and plan.leftovers:
        turn.then(actions.SuspendDismissed(tuple(plan.leftovers)))


def watch_health(turn: Turn) -> None:
    """Promote a revision that has proved stable, and try one that failed again when that may help."""
    findings, current = turn.findings, turn.ledger.current
    if not (current and (running := findings.running)):
        return
    standings = turn.ask(actions.CheckHealth(tuple(running.objects.values())))
    findings.standings = {each.target.ref: each for each in standings}
    if turn.ledger.operation:
        return
    untried.demote_for(turn, (each for each in standings if each.health.state == "Degraded"))
    changes = findings.to_running.changes if findings.to_running else {}
    left_out = history.left_out(current).keys() - running.unserved.keys() if findings.to_running else ()
    if written := [ref for ref in left_out if ref not in changes or not changes[ref].is_pending]:
        history.note_left_out(turn.edit(), written, {})
    # Pods that run with configuration which someone has edited prove nothing of the revision.
    is_as_declared = not any(each.drifted for ref, each in changes.items() if ref.kind in _CONFIGURATION)
    may_rise = current.status == "Applied" or (current.status == "Good" and current.untried)
    if may_rise and is_as_declared and all(each.is_stable for each in standings):
        waiting = [str(each.target.ref) for each in standings if each.is_untried] or None
        if (current.status, current.untried) != ("Good", waiting):
            promoted = turn.edit().revisions[-1]
            promoted.status, promoted.untried = "Good", waiting
        return
    stateful_sets = tuple(each for each in standings if each.target.ref.group_kind == STATEFUL_SET)
    if stateful_sets and current.status != "Good" and (current.restores or not turn.unit.suspended):
        turn.then(actions.ClearStuckPods(running, stateful_sets))
    if current.status == "Failed" and _may_retry(turn, running) and _is_retry_due(turn, current):
        if delay := start(turn, Proposal(Cause.AGAIN, running, restores=current.restores)):
            raise delay
        turn.wake_in(0)


def compare_with_source(turn: Turn) -> None:
    """Plan what a sync would do, for status and `diff`."""
    findings, held = turn.findings, turn.ledger.held
    if not (wanted := findings.wanted) or turn.ledger.operation:
        return
    if findings.running is not None and wanted.digest == findings.running.digest:
        findings.to_wanted = findings.to_running
    else:
        findings.to_wanted = turn.ask(actions.MakePlan(wanted, findings.running))
    if not (held and held.content == wanted.digest):  # what is held is not up for applying
        turn.ask(actions.RequirePermission(wanted))


def _is_goal(turn: Turn) -> bool:
    """Whether the current revision is where the unit should stay: the source gives it, or is held."""
    wanted, ledger = turn.findings.wanted, turn.ledger
    goals = [each.content for each in (ledger.current, ledger.held) if each]
    return wanted is not None and wanted.digest in goals


def _repair_labels(turn: Turn, plan: Plan) -> bool:
    """Whether anything was written. A failure does not keep the objects from being repaired."""
    if not plan.relabelled:
        return False
    ref = plan.relabelled[0].ref
    if seconds := turn.memory.fights.back_off(ref, turn.now.monotonic):
        turn.wake_in(seconds)
        _leave(turn, ref, "something undoes each repair of its labels, so Forestay backs off")
        return False
    try:
        turn.do(actions.LabelNamespaces(plan.desired))
    except Failure as failure:
        _leave(turn, ref, failure.message, failure)
        return False
    turn.memory.fights = turn.memory.fights.after_repairs([ref], turn.now.monotonic)
    turn.announce(EventType.DRIFT_REPAIRED, f"Repaired {ref}")
    return True


def _undo_drift(turn: Turn, plan: Plan, *, has_finished: bool) -> bool:
    """Also writes what a finished revision had to leave out, once it can. Whether anything was written."""
    owed = [
        change.target
        for change in plan.changes.values()
        if change.is_pending and (change.drifted or (has_finished and not refusal([change])))
        if not _backs_off(turn, change)
    ]
    repaired: list[ObjectRef] = []
    for step in apply_steps(owed):
        targets = _repairable(turn, plan.desired, step.targets)
        wait, refused = apply_what_can_be(turn, plan.desired, targets)
        for ref, failure in refused.items():  # one that has not drifted is reported as left out already
            _leave(turn, ref, failure.message, failure if plan.changes[ref].drifted else None)
        if wait:
            turn.findings.wait = wait
            break
        repaired += [target.ref for target in targets if target.ref not in refused]
    if repaired:
        turn.memory.fights = turn.memory.fights.after_repairs(repaired, turn.now.monotonic)
        turn.announce(EventType.DRIFT_REPAIRED, f"Repaired {listed([*map(str, repaired)])}")
    return bool(repaired)


def _repairable(turn: Turn, desired: Desired, targets: Targets) -> Targets:
    for ref, change in turn.ask(actions.DryRun(desired, targets)).items():
        awaits_its_kind = change.rejection is not None and change.rejection.code == 404
        if not awaits_its_kind and (failure := refusal([change]) or secret_refusal([change], turn.unit)):
            _leave(turn, ref, failure.message, failure)
    return tuple(target for target in targets if target.ref not in turn.findings.unrepaired)


def _backs_off(turn: Turn, change: Change) -> bool:
    ref = change.target.ref
    if seconds := turn.memory.fights.back_off(ref, turn.now.monotonic):
        turn.wake_in(seconds)
        who = opponent(change.live, change.predicted)
        _leave(turn, ref, f"{who} undoes each repair, so Forestay backs off")
    return ref in turn.findings.unrepaired


def _leave(turn: Turn, ref: ObjectRef, why: str, failure: Failure | None = None) -> None:
    turn.findings.unrepaired = {**turn.findings.unrepaired, ref: why}
    turn.note_failure(failure)


def _may_retry(turn: Turn, running: Desired) -> bool:
    """Without `automated`, only if every object is applied and healthy, so that no write follows."""
    plan = turn.findings.to_running
    has_only_to_end = plan is not None and turn.memory.is_met(plan) and not running.hooks
    return (turn.unit.policy.automated or has_only_to_end) and not turn.unit.suspended and _is_goal(turn)


def _is_retry_due(turn: Turn, revision: Revision) -> bool:
    """A failed hook is never run again unasked. What was only slow carries on once it is stable."""
    findings, inventory = turn.findings, turn.facts.inventory
    if revision.reason in _RECOVERS_BY_ITSELF:
        standings = (findings.standings or {}).items()
        applied = [each for ref, each in standings if was_applied(each.target, inventory.get(ref))]
        return bool(applied) and all(each.is_stable for each in applied)
    if revision.reason == Reason.CONFLICT and _has_been_let_go(findings.to_running):
        return True
    return revision.reason != Reason.HOOK_FAILED and findings.source.started_at > turn.memory.failed_at


def _has_been_let_go(plan: Plan | None) -> bool:
    """A plan does not show a conflict over a hook, so content with hooks waits for the next source check."""
    needed = {change.action for change in plan.changes.values()} if plan and not plan.desired.hooks else ()
    return Action.TAKE_OVER in needed and Action.CONFLICT not in needed
