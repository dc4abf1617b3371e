"""Begin a revision. Everything that can be known to fail is found here, before the first write."""

from collections.abc import Mapping

from forestay.api.delivery_status import PendingRequest
from forestay.api.ledger import AUTOMATION, Revision
from forestay.api.model import timestamp
from forestay.delivery.apply.workers import Stages
from forestay.delivery.core.partial_apply import refused_copies
from forestay.delivery.engine.source_check import cluster_version
from forestay.delivery.model import history
from forestay.delivery.model.changes import Action, Change, hook_refusal, refusal_up_front
from forestay.delivery.model.desired import Desired, release_digests
from forestay.delivery.model.steps import Step, steps
from forestay.delivery.runtime.journal import sized
from forestay.delivery.status.diff import examine_hooks
from forestay.delivery.survey.adoption import helm_records, secret_refusal
from forestay.kube.objects import ObjectRef
from forestay.kube.pacing import in_batches


async def start_sync(
    stages: Stages, desired: Desired, source_revision: str, request: PendingRequest | None
) -> None:
    session = stages.session
    ledger, policy = session.ledger, session.unit.policy
    force = bool(request and request.force)
    await stages.checks.require(desired)
    revision = await _new_revision(
        stages, desired, source_revision, request.requested_by if request else AUTOMATION
    )
    adopted = await _running_already(stages, desired)
    events = history.hook_events(
        ledger, revision, rollback=False, force=force, prune=policy.prune, adopted=adopted
    )
    changes = await require_feasible(stages, desired, events, force=force)
    if await stages.writer.create_namespaces(desired):  # only now can what goes there be dry-run
        changes = await require_feasible(stages, desired, events, force=force)
    history.begin(ledger, revision, events, force=force)
    await _enter_new_objects(stages, steps(desired, events, prune_first=policy.prune_first)[0], changes)


async def _enter_new_objects(stages: Stages, first: Step, changes: Mapping[ObjectRef, Change]) -> None:
    """If the first step only creates, its intent is stored with the operation, which saves a write."""
    journal, number = stages.session.journal, history.next_number(stages.session.ledger) - 1
    planned = [changes[target.ref] for target in first.targets] if first.action == "apply" else []
    if all(change.action is Action.CREATE and not change.rejection for change in planned):
        async for batch in in_batches(planned):
            for change in batch:
                if change.target.ref not in journal.inventory:
                    journal.enter(change.target).created_by = number


async def _running_already(stages: Stages, desired: Desired) -> set[str]:
    """Releases that Helm or a former owner installed, whose install hooks must not run over live data."""
    session = stages.session
    changes = (await stages.survey.plan(desired)).values()
    running = {change.target.release for change in changes if change.action is Action.TAKE_OVER}
    running -= {change.target.release for change in changes if change.action is not Action.TAKE_OVER}
    if session.unit.policy.adopt:
        running.update(await helm_records(session.shared.cluster, desired.content.namespace))
    return running


async def start_rollback(
    stages: Stages, to: Revision, reason: str, requested_by: str, keep_secrets: bool
) -> None:
    session = stages.session
    desired = await stages.checks.desired(to.content)
    await stages.checks.require(desired)
    # What automation restores was running a moment ago, and is better than what has just failed.
    if requested_by != AUTOMATION and any(release.kube_version for release in desired.content.releases):
        version = await cluster_version(session.shared.cluster)
        await session.shared.renderer.compatibility.require(desired.content.releases, version)
    revision = await _new_revision(stages, desired, to.source_revision, requested_by)
    revision.restores, revision.keep_secrets = to.number, keep_secrets
    events = history.hook_events(
        session.ledger,
        revision,
        rollback=True,
        force=False,
        prune=session.unit.policy.prune,
        adopted=set(),
    )
    history.hold(session.ledger, to, reason, requested_by)
    revision.undoes_after = history.last_accepted(session.ledger, to)
    history.begin(session.ledger, revision, events)
    stages.survey.forget_dry_runs()


async def require_feasible(
    stages: Stages, desired: Desired, events: dict[str, str], *, force: bool = False
) -> dict[ObjectRef, Change]:
    session = stages.session
    await stages.writer.require_namespaces(desired)
    changes = await stages.survey.plan(desired)
    makes_room = session.unit.policy.prune_first and not desired.refs.issuperset(session.journal.inventory)
    hooks = await examine_hooks(stages, desired)
    order = steps(desired, events)
    running = {step.targets[-1] for step in order if step.action == "hook"}
    written = [*changes.values(), *(change for change in hooks if change.target in running)]
    spared = refused_copies(changes) if session.unit.layout else {}
    judged = changes | {ref: Change(changes[ref].target, Action.UNCHANGED) for ref in spared}
    failure = (
        refusal_up_front(desired, order, judged, makes_room)
        or hook_refusal(desired, hooks)
        or (None if force else secret_refusal(written))
    )
    if failure:
        raise failure
    return changes


async def _new_revision(
    stages: Stages, desired: Desired, source_revision: str, requested_by: str
) -> Revision:
    session = stages.session
    return Revision(
        number=history.next_number(session.ledger),
        source_revision=source_revision,
        releases=history.versions_of(desired.content),
        status="Progressing",
        created=timestamp(),
        requested_by=requested_by,
        owner=session.unit.mark,
        content=desired.digest,
        namespace=desired.content.namespace,
        release_digests=await sized(
            len(desired.objects), lambda: release_digests(desired.content, session.ledger.salt)
        ),
    )
