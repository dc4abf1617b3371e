"""Run hooks. One that a crash interrupts is picked up, or run again if nothing is left of it."""

from collections.abc import Collection

from forestay.api.content import Release
from forestay.api.events import EventType
from forestay.api.hook_phases import OF_EVERY_SYNC, SYNC_FAIL
from forestay.api.ledger import Operation
from forestay.api.reasons import Reason
from forestay.api.steps import StepAction, StepKey
from forestay.delivery.core import actions, history
from forestay.delivery.core.actions import Targets
from forestay.delivery.core.pruning import ask_neighbours, outlives_rollback
from forestay.delivery.core.turn import Turn
from forestay.delivery.failures import Stalled
from forestay.delivery.model.desired import RUN_TO_AN_END, Desired, Target
from forestay.delivery.model.hook_events import is_of_deletion, with_events
from forestay.delivery.model.plan import Wait
from forestay.delivery.model.steps import Step, hook_key, is_custom
from forestay.delivery.ownership.neighbours import Delay


def run(turn: Turn, step: Step, desired: Desired) -> Wait | None:
    hook, operation = step.targets[-1], history.under_way(turn.ledger)[0]
    if step.key.action == "hook" and operation.hook_started != step.key:
        return _get_ready(turn, step, desired)
    is_in_wave = hook.follows_argo and not is_of_deletion(step.key.occasion)
    if wait := turn.do(actions.StartHook(hook)):
        return wait
    if step.key.action == "hook" and (is_in_wave or not (hook.follows_argo or _runs_to_an_end(hook))):
        return None
    has_ended, health = turn.ask(actions.WatchHook(hook))
    if has_ended and health.state == "Healthy":
        return None
    if has_ended or (health.state == "Degraded" and turn.unit.policy.rollback_on_failure):
        if not is_in_wave:
            _clean_up_after_failure(turn, step)
        elif operation.type == "rollback":
            turn.do(actions.CleanUpHooks((hook,), "hook-failed"))
        else:
            _forget(turn, [hook_key(step.key.occasion, hook)])
        raise Stalled(Reason.HOOK_FAILED, f"the {step} failed: {health.message}")
    detail = f": {health.message}" if health.state == "Degraded" else ""
    return Wait(f"waiting for the {step} to complete{detail}", Reason.HOOK_FAILED)


def have_work_after_failure(operation: Operation, desired: Desired) -> bool:
    return operation.type == "sync" and bool(_phased(operation, desired))


def clean_up_after_sync_fail(turn: Turn, desired: Desired) -> None:
    """Argo CD deletes each hook by how the whole sync ended, and a SyncFail hook by how that phase ended."""
    operation, _ = history.under_way(turn.ledger)
    done, phased = set(operation.steps_done), _phased(operation, desired)

    def has_passed(hook: Target, phase: str, action: StepAction = "await") -> bool:
        return hook_key(phase, hook, action) in done

    def may_be_running(hook: Target) -> bool:
        return any(has_passed(hook, phase, "hook") and not has_passed(hook, phase) for phase in hook.events)

    of_failure = tuple(hook for hook in phased if SYNC_FAIL in hook.events)
    has_succeeded = all(has_passed(hook, SYNC_FAIL) for hook in of_failure)
    ended = (hook for hook in phased if not may_be_running(hook))
    failed = tuple(hook for hook in ended if not (has_succeeded and hook in of_failure))
    turn.do(actions.CleanUpHooks(failed, "hook-failed"))
    if has_succeeded:
        turn.do(actions.CleanUpHooks(of_failure))


def prepare_retry(turn: Turn, desired: Desired) -> None:
    """Another try skips the hooks that have done their work, but needs a ServiceAccount or the like again."""
    operation, _ = history.under_way(turn.ledger)
    lasting = (
        each for each in _phased(operation, desired) if not (_runs_to_an_end(each) or is_custom(each.ref))
    )
    if keys := [hook_key(phase, hook) for hook in lasting for phase in hook.events & OF_EVERY_SYNC]:
        _forget(turn, keys)


def _phased(operation: Operation, desired: Desired) -> Targets:
    phases = OF_EVERY_SYNC | {SYNC_FAIL}
    return tuple(hook for hook in desired.hooks if hook.release in operation.events and hook.events & phases)


def of_leaving_releases(turn: Turn, operation: Operation) -> Targets:
    """The hooks of each release that goes and has delete hooks, from the last revision that had it."""
    found: Targets = ()
    for name in (name for name, event in operation.events.items() if event == "delete"):
        last = history.last_with(turn.ledger, name)
        releases = turn.ask(actions.ReadContent(last.content)).releases if last else []
        if last and any(release.name == name and _has_delete_hooks(release) for release in releases):
            desired = turn.ask(actions.Resolve(last.content))
            turn.ask(actions.RequirePermission(desired))
            found += tuple(hook for hook in desired.hooks if hook.release == name)
    return found


def _get_ready(turn: Turn, step: Step, desired: Desired) -> Wait | None:
    hook = step.targets[-1]
    if is_of_deletion(step.key.occasion):
        # Such a hook may wipe a database, so it is skipped if any object of its release lives on.
        last = history.last_with(turn.ledger, hook.release)
        objects = turn.ask(actions.Resolve(last.content)).objects if last else {}
        refs = frozenset(ref for ref, target in objects.items() if target.release == hook.release)
        staying = (refs & desired.refs) | turn.ask(actions.FindHeirs(refs))
        declared = refs & (turn.facts.declaration.refs or frozenset())
        entries = ((ref, turn.facts.inventory.get(ref)) for ref in declared)
        staying |= {ref for ref, entry in entries if outlives_rollback(turn.unit, turn.ledger, entry)}
        objections = {} if staying else ask_neighbours(turn, refs)
        staying |= {ref for ref, objection in objections.items() if objection.delay is Delay.SUCCESSOR}
        if staying:
            turn.announce(EventType.HOOK_SKIPPED, f"Not running the {step}: {min(staying)} is still wanted")
            return None
        if objections:
            return Wait(next(iter(objections.values())).message, Reason.PRUNE_FAILED)
    if not turn.do(actions.ClearHook(hook)):
        turn.wake_in(1)
        return Wait(f"waiting for the last run of the hook {hook.ref} to be deleted", Reason.HOOK_FAILED)
    history.under_way(turn.edit())[0].hook_started, turn.goes_on = step.key, True
    return None


def _clean_up_after_failure(turn: Turn, step: Step) -> None:
    """Another try skips the Jobs that passed. Other hooks, such as a ServiceAccount, are made again."""
    *earlier, failed = step.targets
    turn.do(actions.CleanUpHooks((failed,), "hook-failed"))
    turn.do(actions.CleanUpHooks(tuple(earlier)))
    _forget(turn, [hook_key(step.key.occasion, each) for each in earlier if not _runs_to_an_end(each)])


def _forget(turn: Turn, keys: Collection[StepKey]) -> None:
    operation, _ = history.under_way(turn.edit())
    operation.steps_done = [key for key in operation.steps_done if key not in keys]
    operation.hook_started = None


def _runs_to_an_end(hook: Target) -> bool:
    return hook.ref.group_kind in RUN_TO_AN_END


def _has_delete_hooks(release: Release) -> bool:
    return any(is_of_deletion(event) for _, events in with_events(release) for event in events or ())
