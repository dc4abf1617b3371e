"""Carry the stored operation on, one step in each turn. Every step may be run again after a crash."""

from collections.abc import Mapping

from forestay.api.events import EventType
from forestay.api.hook_phases import OF_EVERY_SYNC
from forestay.api.ledger import AUTOMATION, Content, FailedHook, Operation, Revision, Setback
from forestay.api.reasons import Reason
from forestay.api.scalars import seconds
from forestay.api.steps import StepKey
from forestay.delivery.core import actions, history, hooks, untried
from forestay.delivery.core.actions import Targets
from forestay.delivery.core.applying import apply, apply_what_can_be, refused_copies
from forestay.delivery.core.pruning import going_last, prune
from forestay.delivery.core.source import rollback_to
from forestay.delivery.core.start import start
from forestay.delivery.core.suspects import prune_suspects
from forestay.delivery.core.turn import Turn
from forestay.delivery.failures import Failure, Retryable, Stalled, is_outage, listed
from forestay.delivery.health.built_in import is_built_in
from forestay.delivery.health.verdict import MISSING
from forestay.delivery.model.desired import DEFINITION, STATEFUL_SET, Desired
from forestay.delivery.model.plan import Standing, Wait
from forestay.delivery.model.proposal import Cause, Proposal
from forestay.delivery.model.steps import LATE_KINDS, Step, after_failure, steps
from forestay.kube.objects import ObjectRef

_RETRY_SECONDS = 2
_RUN_ONCE = (("batch", "Job"), ("", "Pod"))
_PRUNE_LAST = StepKey(action="prune", occasion="last")
_NOTHING = Desired("", Content(namespace="", releases=[]), {}, [])


def operate(turn: Turn) -> None:
    if not turn.ledger.operation:
        return
    operation, _ = history.under_way(turn.ledger)
    is_rollback_by_hand = operation.type == "rollback" and operation.requested_by != AUTOMATION
    if turn.unit.suspended and not is_rollback_by_hand:
        turn.memory.waiting_since = None  # time spent suspended does not count against the timeout
        return
    if operation.failure:
        _see_failure_through(turn, Failure(Reason(operation.failure.reason), operation.failure.message))
        return
    desired = _NOTHING
    try:
        desired = turn.ask(actions.Resolve(history.under_way(turn.ledger)[1].content))
        if operation.type != "rollback":
            desired.require_served()
        turn.ask(actions.RequirePermission(desired))
        if _take_a_step(turn, desired):
            _finish(turn, desired)
    except Failure as failure:
        if isinstance(failure, Retryable) and _time_left(turn) > 0:
            raise
        if hooks.have_work_after_failure(operation, desired):
            history.under_way(turn.edit())[0].failure = _setback(turn, failure)
            turn.memory.waiting_since, turn.goes_on = None, True
            turn.then(actions.Save())
        else:
            _fail(turn, failure)


def _see_failure_through(turn: Turn, failure: Failure) -> None:
    """Run the SyncFail hooks before the failure counts, and so before any rollback."""
    operation, revision = history.under_way(turn.ledger)
    desired = _NOTHING
    try:
        desired = turn.ask(actions.Resolve(revision.content))
        turn.ask(actions.RequirePermission(desired))
        if not operation.setback and not _take_next(turn, desired, after_failure(desired, operation.events)):
            return
        hooks.clean_up_after_sync_fail(turn, desired)
    except Failure as further:
        if isinstance(further, Retryable) and _time_left(turn) > 0:
            raise
        if not operation.setback:
            history.under_way(turn.edit())[0].setback, turn.goes_on = _setback(turn, further), True
            return
    if (setback := operation.setback) and setback.message != failure.message:
        failure = failure.reworded(f"{failure.message}\nAfter that: {setback.message}")
    _fail(turn, failure, desired)


def _setback(turn: Turn, failure: Failure) -> Setback:
    return Setback(reason=failure.reason.value, message=turn.storable(failure.message))


def remove(turn: Turn) -> None:
    """Removal never fails for good: it is tried until it is done, or `deletionPolicy` changes."""
    unit, operation = turn.unit, turn.ledger.operation
    if unit.suspended:
        raise Stalled(Reason.SUSPENDED, "it is suspended; resume it, or set deletionPolicy to orphan")
    if not turn.ledger.current:
        return
    if turn.memory.deleting_since is None:
        turn.memory.deleting_since, turn.goes_on = turn.now.monotonic, True
    elif not (operation and operation.type == "delete"):
        if delay := start(turn, Proposal(Cause.REMOVAL, _NOTHING)):
            raise delay
        turn.goes_on = True
    elif operation.failed_hook and operation.failed_hook.generation == unit.generation:
        raise Stalled(Reason.HOOK_FAILED, operation.failed_hook.message)
    else:
        turn.ask(actions.RequirePermission(None))
        try:
            _take_a_step(turn, _NOTHING)
        except Stalled as failure:
            if failure.reason is Reason.HOOK_FAILED:
                failed = FailedHook(generation=unit.generation, message=turn.storable(failure.message))
                history.under_way(turn.edit())[0].failed_hook = failed
            raise


def _take_a_step(turn: Turn, desired: Desired) -> bool:
    (operation, _), policy = history.under_way(turn.ledger), turn.unit.policy
    leaving = hooks.of_leaving_releases(turn, operation)
    order = steps(desired, operation.events, leaving, wait=policy.waits, prune_first=policy.prune_first)
    if policy.prune_first and not turn.unit.deleting:
        order = [*order, Step(_PRUNE_LAST)]
    if desired.namespace_metadata or turn.ledger.labelled:
        label = Step(StepKey(action="label"))
        order = [*order, label] if turn.unit.deleting else [label, *order]
    return _take_next(turn, desired, order, is_followed=bool(leaving))


def _take_next(turn: Turn, desired: Desired, order: list[Step], *, is_followed: bool = False) -> bool:
    """Run the first step that is not done, as far as it goes now. True only if all were done already."""
    (operation, _), policy = history.under_way(turn.ledger), turn.unit.policy
    done = set(operation.steps_done)
    if not (step := next((each for each in order if each.key not in done), None)):
        return True
    try:
        if wait := _run(turn, step, desired, is_followed=is_followed):
            if (left := _time_left(turn)) <= 0:
                raise Stalled(wait.reason, f"gave up after {policy.timeout}: {wait.message}")
            turn.wake_in(left)
            turn.findings.wait = wait
            return False
    except Failure as failure:
        # Helm's hook is the chart's own word on whether going back is safe. Nothing else stops a rollback.
        is_veto = step.runs_a_hook and step.key.occasion not in OF_EVERY_SYNC
        is_unreachable = failure.reason is Reason.CLUSTER_UNAVAILABLE
        may_pass = isinstance(failure, Retryable) and (is_unreachable or _time_left(turn) > 0)
        if operation.type != "rollback" or is_veto or may_pass:
            raise
        history.under_way(turn.edit())[0].setback = operation.setback or _setback(turn, failure)
        if step.key.action == "hook":  # it has not started, so there is nothing to wait for
            history.finish_step(turn.ledger, step.key.model_copy(update={"action": "await"}))
    if not turn.goes_on:  # a hook sets that when it has only got ready to start
        history.finish_step(turn.edit(), step.key)
        turn.memory.waiting_since, turn.goes_on = None, True
        if step.runs_a_hook:  # the only kind of step that is not harmless to repeat
            turn.then(actions.Save())
    return False


def _run(turn: Turn, step: Step, desired: Desired, *, is_followed: bool) -> Wait | None:
    match step.key.action:
        case "apply":
            if step.key.stage == LATE_KINDS and (wait := _await_kinds(turn, desired, step)):
                return wait
            targets = _without_awaiting_hooks(turn, desired, step.targets)
            wait, refused = _apply(turn, desired, targets)
            _note_left_out(turn, targets, refused)
            definitions = (each for each in targets if each.ref.group_kind == DEFINITION)
            accepted = tuple(each for each in definitions if each.ref not in refused)
            return wait or _wait_for(_verify(turn, desired, accepted))
        case "verify":
            operation, revision = history.under_way(turn.ledger)
            if step.key.occasion and operation.setback:  # a rollback does not wait twice for the same wave
                return None
            left_out = history.left_out(revision)
            targets = _without_awaiting_hooks(turn, desired, step.targets)
            unstable = _verify(turn, desired, tuple(each for each in targets if each.ref not in left_out))
            if _create_again(turn, desired, unstable):
                return _wait_for(unstable)
            if unstable and not is_followed:  # a delete hook must run before its release is pruned
                prune_suspects(turn, desired, unstable)
            return _wait_for(unstable)
        case "hook" | "await":
            return hooks.run(turn, step, desired)
        case "label":
            turn.do(actions.LabelNamespaces(desired))
            return None
        case "clean":
            return turn.do(actions.CleanUpHooks(step.targets))
        case _:
            only = None
            if not turn.unit.deleting and (last := going_last(turn, desired)):
                if turn.unit.policy.prune_first and step.key != _PRUNE_LAST:
                    only = (
                        frozenset(each.ref for each in turn.ask(actions.FindLeftovers(desired, None))) - last
                    )
                elif wait := _run(turn, _verifying_all(desired), desired, is_followed=True):
                    return wait
            elif step.key == _PRUNE_LAST:
                return None
            pruned = prune(turn, desired, decide=True, only=only)
            # Unless something must come after it, a slow or refused delete is left to later passes.
            if not (is_followed or turn.unit.deleting or turn.unit.policy.prune_first):
                return pruned.checking if pruned.checking and _time_left(turn) > 1 else None
            if pruned.failure and history.under_way(turn.ledger)[0].type != "rollback":
                raise pruned.failure
            return pruned.wait


def _await_kinds(turn: Turn, desired: Desired, step: Step) -> Wait | None:
    """A rollback goes on without them, as it does without any object whose kind has gone."""
    wave = step.key.release_wave, step.key.wave
    missing = [desired.unserved[ref] for ref, its_wave in desired.awaited.items() if its_wave == wave]
    if not missing or history.under_way(turn.ledger)[0].type == "rollback":
        return None
    turn.wake_in(_RETRY_SECONDS)
    return Wait(f"waiting for a CRD: {listed(missing)}", Reason.UNKNOWN_KIND)


def _verifying_all(desired: Desired) -> Step:
    return Step(StepKey(action="verify", occasion="pre-prune"), tuple(desired.objects.values()))


def _wait_for(unstable: list[Standing]) -> Wait | None:
    return Wait(listed([str(each) for each in unstable], 5)) if unstable else None


def _without_awaiting_hooks(turn: Turn, desired: Desired, targets: Targets) -> Targets:
    withheld = turn.ask(actions.FindAwaitingHooks(desired, targets)) if desired.hooks else ()
    return tuple(each for each in targets if each.ref not in withheld) if withheld else targets


def _apply(turn: Turn, desired: Desired, targets: Targets) -> tuple[Wait | None, dict[ObjectRef, Failure]]:
    if history.under_way(turn.ledger)[0].type == "rollback":
        return apply_what_can_be(turn, desired, targets)
    refused = refused_copies(turn.ask(actions.DryRun(desired, targets))) if turn.unit.layout else {}
    accepted = tuple(each for each in targets if each.ref not in refused) if refused else targets
    return apply(turn, desired, accepted), refused


def _note_left_out(turn: Turn, tried: Targets, refused: Mapping[ObjectRef, Failure]) -> None:
    if refused or history.under_way(turn.ledger)[1].left_out:
        causes = {ref: turn.storable(failure.message) for ref, failure in refused.items()}
        history.note_left_out(turn.edit(), (target.ref for target in tried), causes)


def _verify(turn: Turn, desired: Desired, targets: Targets) -> list[Standing]:
    """Gives the objects that are not stable yet, and raises if one of them has failed."""
    if not targets:
        return []
    (operation, _), inventory = history.under_way(turn.ledger), turn.facts.inventory
    standings = turn.ask(actions.CheckHealth(targets))
    if stateful_sets := tuple(each for each in standings if each.target.ref.group_kind == STATEFUL_SET):
        turn.do(actions.ClearStuckPods(desired, stateful_sets))
    absent = frozenset(each.target.ref for each in standings if not each.seen)
    if operation.type != "rollback":
        absent -= turn.facts.declaration.refs or absent
    if absent:  # what has passed to another owner is not waited for
        passed_on = absent.difference(inventory) | turn.ask(actions.FindHeirs(absent))
        standings = [each for each in standings if each.target.ref not in passed_on]
    fails_fast = turn.unit.policy.rollback_on_failure
    healths = ((each, each.health if fails_fast else each.seen.health) for each in standings if each.seen)
    degraded = (each for each, health in healths if health.state == "Degraded")
    if broken := [str(each) for each in degraded if _fails_at_once(turn, operation, each)]:
        raise Stalled(Reason.UNHEALTHY, listed(broken))
    return [each for each in standings if not each.is_stable]


def _create_again(turn: Turn, desired: Desired, unstable: list[Standing]) -> bool:
    """Someone may delete an object after its step has applied it, and no wait would bring it back.

    A Job, a Pod or a custom resource such as a workflow may have gone because its work was done, and must not
    run a second time.
    """
    gone = [each.target for each in unstable if each.health == MISSING]
    pauses = {each: turn.memory.fights.back_off(each.ref, turn.now.monotonic) for each in gone}
    lasting = (each for each in gone if is_built_in(each.ref.group) and each.ref.group_kind not in _RUN_ONCE)
    lost = tuple(each for each in lasting if not pauses[each])
    if longest := max(pauses.values(), default=0):
        turn.wake_in(longest)
    if not lost:
        return False
    wait, refused = _apply(turn, desired, lost)
    _note_left_out(turn, lost, refused)
    if not wait:
        turn.memory.fights = turn.memory.fights.after_repairs((each.ref for each in lost), turn.now.monotonic)
        turn.wake_in(0)
    return True


def _fails_at_once(turn: Turn, operation: Operation, degraded: Standing) -> bool:
    """An object that broke under a good revision is only waited for, since a rollback would not mend it."""
    if degraded.seen and degraded.seen.finished:  # a Job or Pod that has ended cannot recover
        return True
    target = degraded.target
    written_by, good = turn.facts.inventory[target.ref].revision, turn.ledger.last_good()
    if not good or operation.type != "sync":
        return written_by >= operation.revision
    if (operation.down_since or {}).get(str(target.ref)) == 0:
        return False
    # One that a rejected revision created may have outlasted the rollback, if its delete had to wait.
    return written_by > good.number or target.ref not in turn.ask(actions.Resolve(good.content)).refs


def _time_left(turn: Turn) -> float:
    """Each step has the whole timeout, from when it first had to wait."""
    if turn.memory.waiting_since is None:
        turn.memory.waiting_since = turn.now.monotonic
    return turn.memory.waiting_since + seconds(turn.unit.policy.timeout) - turn.now.monotonic


def _finish(turn: Turn, desired: Desired) -> None:
    operation, revision = history.under_way(turn.ledger)
    if turn.unit.policy.adopt and operation.type != "rollback":
        turn.do(actions.RetireHelmRecords(desired))
    if operation.type == "rollback" and (wait := _restore_the_rest(turn, desired, revision)):
        turn.findings.wait = wait
        return
    if operation.setback:
        raise Stalled(Reason(operation.setback.reason), operation.setback.message)
    ended = history.succeed(turn.edit(), turn.now.timestamp)
    turn.then(actions.Save(at_once=False))
    if operation.type == "rollback":
        event = EventType.ROLLED_BACK, f"Revision {revision.number} restored revision {revision.restores}"
    else:
        event = EventType.SYNCED, f"Synced revision {revision.number} ({revision.source_revision})"
    turn.announce(*event, revision=revision.number, sync=ended)


def _restore_the_rest(turn: Turn, desired: Desired, revision: Revision) -> Wait | None:
    """What refused an object, such as a webhook or a quota, may itself have been restored since."""
    targets = tuple(desired.objects[ref] for ref in history.left_out(revision) if ref in desired.objects)
    if not targets:
        return None
    wait, refused = apply_what_can_be(turn, desired, targets)
    _note_left_out(turn, targets, refused)
    passing = (each for each in refused.values() if isinstance(each, Retryable))
    wait = wait or next((Wait(each.message) for each in passing if each.reason is Reason.APPLY_FAILED), None)
    if wait and (left := _time_left(turn)) > 0:
        turn.wake_in(min(left, _RETRY_SECONDS))
        return wait
    return None


def _fail(turn: Turn, failure: Failure, desired: Desired = _NOTHING) -> None:
    """The failure and the rollback that it causes are stored together, or not at all."""
    operation, revision = history.under_way(turn.ledger)
    message, rollback = turn.storable(failure.message), None
    if operation.type == "sync" and (good := turn.ledger.last_good()):
        try:
            untried.demote_after_failure(turn, good, failure.reason)
            good = turn.ledger.last_good() or good
            if turn.unit.policy.rollback_on_failure and good.content != revision.content:
                rollback = rollback_to(turn, good, AUTOMATION, message, good.keep_secrets)
                if delay := turn.ask(actions.PassGates(rollback)):
                    raise delay
        except Failure as obstacle:
            if is_outage(obstacle):
                raise
            rollback = None
            message += f"\nRevision {good.number} cannot be restored: {turn.storable(obstacle.message)}"
    hooks.prepare_retry(turn, desired)
    ended = history.fail(turn.edit(), Failure(failure.reason, message), turn.now.timestamp)
    failed = f"Revision {revision.number} failed: {message}"
    turn.announce(EventType.SYNC_FAILED, failed, warning=True, revision=revision.number, sync=ended)
    turn.memory.failed_at, turn.goes_on = turn.now.monotonic, True
    turn.wake_in(0)  # a request or newer content may be waiting
    if rollback:
        start(turn, rollback)
        restoring = f"Restoring revision {rollback.restores}"
        turn.announce(EventType.ROLLING_BACK, restoring, warning=True, revision=rollback.restores)
    else:
        turn.then(actions.Save())
