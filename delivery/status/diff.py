"""Plan a whole revision for display: for status, for `diff` and for a preview."""

from collections.abc import Sequence

from forestay.admission.policy.verdict import Verdict
from forestay.api.calls import Diff, HookDiff, PolicyVerdict, ReleaseDiff
from forestay.api.delivery_status import ReleaseAction
from forestay.api.reasons import Reason
from forestay.delivery.apply.workers import Workers
from forestay.delivery.core.applying import without_refused_copies
from forestay.delivery.failures import Failure, Retryable, Stalled
from forestay.delivery.masking import Masker
from forestay.delivery.model.adoption import secret_refusal
from forestay.delivery.model.changes import Action, Change, hook_refusal, refusal_up_front, was_applied
from forestay.delivery.model.desired import Desired, Target
from forestay.delivery.model.differences import Pair, unified_diffs
from forestay.delivery.model.plan import Plan
from forestay.delivery.model.steps import steps
from forestay.delivery.survey.hook_plan import plan_hooks
from forestay.delivery.survey.namespaces import label_changes
from forestay.kube.offload import WorkerDied, offload

_DIFF_SECONDS = 120


async def make_plan(workers: Workers, desired: Desired, verdict: Verdict, running: Desired | None) -> Plan:
    """Plan a revision. Content that is not allowed is compared with the stored manifests, not dry-run."""
    if verdict.allowed:
        changes = await workers.survey.plan(desired)
    else:
        changes = {ref: _on_paper(workers, target, running) for ref, target in desired.objects.items()}
    is_new = running is None or running.digest != desired.digest
    hooks = await workers.survey.examine_hooks(desired) if verdict.allowed and is_new else []
    leftovers = await workers.pruner.leftovers(desired)
    planned = await plan_hooks(workers.session, workers.checks, workers.survey, desired, changes)
    is_compared = verdict.allowed and (is_new or workers.survey.compares_live)
    relabelled, label_drift = await label_changes(workers.session, desired) if is_compared else ([], [])
    return Plan(desired, verdict, changes, leftovers, hooks, planned, relabelled, label_drift)


def _on_paper(workers: Workers, target: Target, running: Desired | None) -> Change:
    if was_applied(target, workers.session.journal.inventory.get(target.ref)):
        return Change(target, Action.UNCHANGED)
    before = running.objects.get(target.ref) if running else None
    return Change(target, Action.UPDATE, live=before.body) if before else Change(target, Action.CREATE)


def obstacle(workers: Workers, plan: Plan) -> Failure | None:
    """The failure that a sync of this plan would meet, if the plan already shows one."""
    if not plan.verdict.allowed:
        return Stalled(Reason.NOT_ALLOWED, plan.verdict.message)
    if not (plan.hook_dry_runs or any(change.is_pending for change in plan.changes.values())):
        return None
    actions = release_actions(workers, plan)
    events = {name: action for name, action in actions.items() if action != "unchanged"}
    makes_room = workers.session.unit.policy.prune_first and bool(plan.leftovers)
    # When only some namespaces refuse their copy of a manifest, a sync goes on without those copies. So they
    # are reported only once the content is synced.
    current = workers.session.ledger.current
    is_synced = current is not None and current.content == plan.desired.digest
    changes = plan.changes if is_synced else without_refused_copies(workers.session.unit, plan.changes)
    return (
        refusal_up_front(plan.desired, steps(plan.desired, events), changes, makes_room)
        or hook_refusal(plan.desired, plan.hook_dry_runs)
        or secret_refusal(plan.changes.values(), workers.session.unit)
    )


def release_actions(workers: Workers, plan: Plan) -> dict[str, ReleaseAction]:
    installed, current = workers.session.ledger.installed, workers.session.ledger.current
    changed = {each.target.release for each in plan.changes.values() if each.is_pending and not each.drifted}
    changed |= {each.entry.release for each in plan.leftovers if not each.objection}
    changed |= {each.target.release for each in plan.hooks}
    changed |= {each.name for each in plan.desired.content.releases[:1] if plan.relabelled}
    applied = {*installed, *(current.release_digests if current else ())}
    actions: dict[str, ReleaseAction] = {}
    for name in (release.name for release in plan.desired.content.releases):
        actions[name] = "install" if name not in applied else "upgrade" if name in changed else "unchanged"
    return actions | {name: "delete" for name in sorted(changed) if name not in actions}


def pairs_by_release(workers: Workers, plan: Plan) -> dict[str, list[Pair]]:
    pairs: dict[str, list[Pair]] = {name: [] for name in release_actions(workers, plan)}
    for first in list(pairs.values())[:1]:
        first += plan.relabelled
    for ref, change in plan.changes.items():
        if change.action is Action.REPLACE or change.then_replace:
            pairs[change.target.release].append(Pair(ref, change.live, None))
            pairs[change.target.release].append(Pair(ref, None, change.target.body))
        elif change.is_pending:
            # Show a new object as declared: the cluster's defaults are noise, and some are random.
            after = (change.predicted if change.live else None) or change.target.body
            pairs[change.target.release].append(Pair(ref, change.live, after))
    for leftover in plan.leftovers:
        if not leftover.objection:
            pairs[leftover.entry.release].append(Pair(leftover.ref, leftover.live, None))
    for hook in plan.hooks:
        if hook.change in ("added", "changed"):
            before = hook.before.body if hook.before else None
            pairs[hook.target.release].append(Pair(hook.target.ref, before, hook.target.body))
    return pairs


async def diff_texts(pairs: dict[str, list[Pair]], secrets: Sequence[str]) -> dict[str, str]:
    if not any(pairs.values()):
        return {}
    try:
        texts = await offload(unified_diffs, list(pairs.values()), secrets, seconds=_DIFF_SECONDS)
    except (TimeoutError, MemoryError, WorkerDied) as error:
        raise Retryable(Reason.LIMIT_EXCEEDED, f"the diff could not be made: {error}") from error
    return dict(zip(pairs, texts, strict=True))


def diff_answer(workers: Workers, plan: Plan, texts: dict[str, str], masker: Masker) -> Diff:
    releases = {
        name: ReleaseDiff(release=name, action=action, diff=texts.get(name, ""), hooks=[])
        for name, action in release_actions(workers, plan).items()
    }
    for hook in plan.hooks:
        shown = HookDiff(**masker.value(hook.target.ref._asdict()), change=hook.change, runs=list(hook.runs))
        releases[hook.target.release].hooks.append(shown)
    warnings = [masker.text(warning) for warning in plan.verdict.warnings]
    message = masker.text(plan.verdict.message) or None
    verdict = PolicyVerdict(allowed=plan.verdict.allowed, message=message, warnings=warnings)
    return Diff(planned=True, releases=list(releases.values()), verdict=verdict)


def with_failure(diff: Diff, failure: Failure | None, masker: Masker) -> Diff:
    if failure:
        diff.reason, diff.error = failure.reason.value, masker.text(failure.message)
        if failure.reason is Reason.NOT_ALLOWED and diff.verdict is None:
            diff.verdict = PolicyVerdict(allowed=False, message=diff.error)
    return diff
