"""Which hooks a sync would run, and how they differ from those that were last applied."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from forestay.api.calls import HookChange
from forestay.api.ledger import Revision
from forestay.delivery.apply.workers import Stages
from forestay.delivery.failures import Failure
from forestay.delivery.model import history
from forestay.delivery.model.changes import Action, Changes
from forestay.delivery.model.desired import Desired, Target, release_digests
from forestay.delivery.model.steps import Step, steps
from forestay.delivery.runtime.journal import sized
from forestay.delivery.survey.adoption import helm_records


@dataclass(frozen=True)
class PlannedHook:
    target: Target
    change: HookChange
    before: Target | None
    runs: tuple[str, ...] = ()
    """The events at which this sync would run it."""


def compare_hooks(
    before: Sequence[Target], after: Sequence[Target], order: Sequence[Step], done: Collection[str] = ()
) -> list[PlannedHook]:
    """Those that run, in the order in which they do, and then the others that differ."""
    runs: dict[Target, tuple[str, ...]] = {}
    for step in order:
        if step.action == "hook" and step.name not in done:
            runs[step.targets[-1]] = (*runs.get(step.targets[-1], ()), step.occasion)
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


async def plan_hooks(stages: Stages, desired: Desired, changes: Changes) -> list[PlannedHook]:
    ledger, policy = stages.session.ledger, stages.session.unit.policy
    current = ledger.current
    if current and current.content == desired.digest:
        # A sync of the same content only goes on with what was left undone.
        operation = ledger.operation or current.unfinished
        if not operation:
            return []
        events, done = operation.events, operation.done
        before = desired.hooks
    else:
        names = {each.name for each in desired.content.releases}
        before = [each for each in await _hooks_of(stages, current) if each.release in names]
        if not (desired.hooks or before or ledger.installed.keys() - names):
            return []
        events, done = await _events(stages, desired, changes), []
    leaving = await _leaving(stages, events)
    order = steps(desired, events, leaving, prune_first=policy.prune_first)
    return compare_hooks([*before, *leaving], desired.hooks, order, done)


async def _events(stages: Stages, desired: Desired, changes: Changes) -> dict[str, str]:
    session, content = stages.session, desired.content
    ledger, policy = session.ledger, session.unit.policy
    digests = await sized(len(desired.objects), lambda: release_digests(content, ledger.salt))
    revision = Revision.model_construct(namespace=content.namespace, release_digests=digests)  # type: ignore[call-arg]
    adopted = {each.target.release for each in changes.values() if each.action is Action.TAKE_OVER}
    adopted -= {each.target.release for each in changes.values() if each.action is not Action.TAKE_OVER}
    if policy.adopt and digests.keys() - ledger.installed_in(content.namespace).keys():
        adopted.update(await helm_records(session.shared.cluster, content.namespace))
    return history.hook_events(
        ledger, revision, rollback=False, force=False, prune=policy.prune, adopted=adopted
    )


async def _leaving(stages: Stages, events: Mapping[str, str]) -> list[Target]:
    """The hooks of each release that would be deleted, from the last revision that had it."""
    hooks = []
    for name in (name for name, event in events.items() if event == "delete"):
        revisions = reversed(stages.session.ledger.revisions)
        last = next((each for each in revisions if name in each.release_digests), None)
        hooks += [hook for hook in await _hooks_of(stages, last) if hook.release == name]
    return hooks


async def _hooks_of(stages: Stages, revision: Revision | None) -> list[Target]:
    with suppress(Failure):  # an old revision that can no longer be built must not stop a new one
        if revision:
            return (await stages.checks.desired(revision.content)).hooks
    return []
