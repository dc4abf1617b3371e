"""Which hooks a sync would run, and how they differ from those that were last applied."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from forestay.api.calls import HookChange
from forestay.api.hook_phases import SYNC_FAIL
from forestay.api.ledger import Revision
from forestay.api.steps import StepKey
from forestay.delivery.core import history
from forestay.delivery.core.actions import HookEvents
from forestay.delivery.failures import Failure
from forestay.delivery.model.changes import Action, Changes
from forestay.delivery.model.desired import Desired, Target
from forestay.delivery.model.plan import PlannedHook
from forestay.delivery.model.proposal import Cause, Proposal
from forestay.delivery.model.steps import Step, after_failure, steps
from forestay.delivery.runtime.session import Session
from forestay.delivery.survey.content_checks import Checks
from forestay.delivery.survey.dry_runs import Survey
from forestay.delivery.survey.helm_records import helm_records
from forestay.kube.pacing import sized


def compare_hooks(
    before: Sequence[Target], after: Sequence[Target], order: Sequence[Step], done: Collection[StepKey] = ()
) -> list[PlannedHook]:
    """The hooks that would run, in order, followed by the others that were added, changed or removed."""
    runs: dict[Target, tuple[str, ...]] = {}
    for step in order:
        if step.key.action == "hook" and step.key not in done:
            runs[step.targets[-1]] = (*runs.get(step.targets[-1], ()), step.key.occasion or "")
    planned, replaced = [], set()
    for hook in dict.fromkeys([*runs, *after]):
        # Hooks may share a name if they share no event.
        namesakes = [each for each in before if each.ref == hook.ref]
        old = max(namesakes, key=lambda each: len(each.events & hook.events), default=None)
        replaced.add(old)
        change: HookChange = "added" if not old else "unchanged" if old.digest == hook.digest else "changed"
        if change != "unchanged" or hook in runs:
            planned.append(PlannedHook(hook, change, old, runs.get(hook, ())))
    return planned + [PlannedHook(each, "removed", each) for each in before if each not in replaced]


async def plan_hooks(
    session: Session, checks: Checks, survey: Survey, desired: Desired, changes: Changes
) -> list[PlannedHook]:
    ledger, policy = session.ledger, session.unit.policy
    current = ledger.current
    if current and current.content == desired.digest:
        # A sync of the same content runs only the hooks that an unfinished operation has left.
        operation = ledger.operation or current.unfinished
        if not operation:
            return []
        events = operation.events
        done = [key for key in operation.steps_done if ledger.operation or key.occasion != SYNC_FAIL]
        before = desired.hooks
    else:
        names = {each.name for each in desired.content.releases}
        before = [each for each in await _hooks_of(checks, current) if each.release in names]
        if not (desired.hooks or before or ledger.installed.keys() - names):
            return []
        events, _ = await hook_events(session, survey, Proposal(Cause.SYNC, desired), changes)
        done = []
    leaving = [
        hook
        for name, event in events.items()
        if event == "delete"
        for hook in await _hooks_of(checks, history.last_with(ledger, name))
        if hook.release == name
    ]
    order = [
        *steps(desired, events, leaving, prune_first=policy.prune_first),
        *after_failure(desired, events),
    ]
    return compare_hooks([*before, *leaving], desired.hooks, order, done)


async def hook_events(
    session: Session, survey: Survey, proposal: Proposal, changes: Changes | None = None
) -> HookEvents:
    """Choose each release's Helm event. The content is planned only if needed, and `changes` is not given.

    A release that Helm or another unit installed counts as adopted, so no install hook runs over live data.
    """
    ledger, policy, desired = session.ledger, session.unit.policy, proposal.desired
    namespace = desired.content.namespace
    digests = await sized(len(desired.objects), lambda: desired.release_digests(ledger.salt))
    adopted: set[str] = set()
    if proposal.cause is Cause.SYNC and digests.keys() - ledger.installed_in(namespace).keys():
        planned = (await survey.plan(desired) if changes is None else changes).values()
        adopted = {each.target.release for each in planned if each.action is Action.TAKE_OVER}
        adopted -= {each.target.release for each in planned if each.action is not Action.TAKE_OVER}
        if policy.adopt:
            adopted.update(await helm_records(session.shared.cluster, namespace))
    return HookEvents(history.hook_events(ledger, proposal, digests, adopted, prune=policy.prune), digests)


async def _hooks_of(checks: Checks, revision: Revision | None) -> list[Target]:
    with suppress(Failure):  # an old revision that can no longer be built must not stop a new one
        if revision:
            return (await checks.desired(revision.content)).hooks
    return []
