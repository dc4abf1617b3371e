"""Answer calls of `diff`. Each is worked out beside the Platform's passes, and changes nothing."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from forestay.api.application import ApplicationSpec
from forestay.api.content import Release
from forestay.api.errors import StatusError
from forestay.api.ledger import PREVIEW_RECORDS
from forestay.api.model import Json, timestamp
from forestay.api.platform_calls import ModuleDiff, PlatformDiff
from forestay.api.platform_status import PendingDiff
from forestay.api.platform_update import Change, ModuleState
from forestay.api.reasons import Reason
from forestay.controllers.platform.drivers.chart_checks import check_chart
from forestay.controllers.platform.drivers.module_images import settle_images
from forestay.controllers.platform.drivers.trial_renders import TrialRenders
from forestay.controllers.platform.model import advice, attempts
from forestay.controllers.platform.model.installed import CHART
from forestay.controllers.platform.model.planner import plan_update
from forestay.controllers.platform.model.previews import after_calling_update, images_as_manifest, outline
from forestay.controllers.platform.model.rollback import plan_rollback
from forestay.controllers.platform.model.situation import Situation
from forestay.controllers.platform.runtime.records import ReleaseRecords
from forestay.controllers.platform.runtime.session import Session
from forestay.controllers.platform.update.decision import ungranted, until_window
from forestay.delivery.engine.previews import preview_record
from forestay.delivery.failures import Failure, Retryable, Stalled, listed
from forestay.delivery.model.differences import Pair
from forestay.delivery.model.module_advice import for_module
from forestay.delivery.runtime.session import as_failure
from forestay.delivery.status.diff import diff_texts
from forestay.kube.objects import ObjectRef
from forestay.storage.errors import OverBudget

_UNCOLLECTED_KEPT = 8


@dataclass
class Previews:
    session: Session
    records: ReleaseRecords
    wake: Callable[[], None]

    async def answer(self, now: Situation, obstacle: Failure | None) -> None:
        """Start on new questions, and leave the finished answers as records for the API to collect."""
        session, tasks = self.session, self.session.memory.previews
        for question in session.status.previews or ():
            if question.id not in tasks:
                as_it_is = replace(
                    now, platform=now.platform.model_copy(deep=True)
                )  # later passes change status
                tasks[question.id] = asyncio.create_task(self._diff(as_it_is, question, obstacle))
                tasks[question.id].add_done_callback(lambda _: self.wake())
            elif tasks[question.id].done():
                await _leave(session, question, tasks.pop(question.id).result())

    async def _diff(self, now: Situation, question: PendingDiff, obstacle: Failure | None) -> PlatformDiff:
        diff = PlatformDiff(
            versions=question.versions, release=now.log.current.number if now.log.current else None
        )
        if update := now.platform.status.update:
            message = f"update {update.number} is running, and has to end first"
            if question.rollback:
                message += f"; to stop it and restore what it changed, {advice.by_command('abort')}"
            problems: list[Failure] = [Retryable(Reason.PROGRESSING, message)]
        elif obstacle and not question.rollback:
            problems = [obstacle]
        else:
            changes, problems = _plan(now, question, diff)
            problems += ungranted(now, changes, self.session.rules)
            diff.planned, diff.drains = bool(changes or not problems), attempts.begin(now, changes).drains
            for _, group in groupby(changes, lambda change: change.name):
                diff.modules.append(await self._of_module([*group], problems))
        if problems:
            diff.reason, diff.error = (
                problems[0].reason.value,
                listed([*dict.fromkeys(each.message for each in problems)]),
            )
        return diff

    async def _of_module(self, changes: list[Change], problems: list[Failure]) -> ModuleDiff:
        first = changes[0]
        shown = outline(first)
        try:
            if first.kind == CHART:
                await self._add_manifests(first, shown)
                if first.after:
                    await check_chart(self.session, self.records, first)
            else:
                namespace = self.session.namespace
                for each in changes:
                    try:
                        await settle_images(self.session, each)
                    except Failure as failure:  # the diff is still shown
                        problems.append(failure)
                        break
                pairs = [
                    Pair(
                        ObjectRef("apps", each.kind, namespace, each.workload),
                        images_as_manifest(each, each.before),
                        images_as_manifest(each, each.after),
                    )
                    for each in changes
                ]
                shown.diff = await _text(pairs, [])
        except (Failure, StatusError) as error:
            problems.append(as_failure(error))
        return shown

    async def _add_manifests(self, change: Change, shown: ModuleDiff) -> None:
        before, state = await self._recorded(change.before), change.after
        after = await self._recorded(state)
        if state and not state.manifests:
            spec = ApplicationSpec.model_validate(state.application)
            try:
                after = await (await TrialRenders.of(self.session, change.workload, spec, before)).render(
                    known=before
                )
            except Failure as failure:
                message = for_module(failure.message, failure.reason)
                if failure.reason is not Reason.RENDER_FAILED:
                    raise failure.reworded(f"{change.title}: {message}") from None
                shown.note = f"Without `lookup` and CRDs that are yet to come, it does not render: {message}"
                return
            if any(release.looked_up for release in before):
                shown.note = "It was rendered without `lookup`, so values kept that way show as changed."
        elif state is None:
            shown.note = "Its claims and their Secrets, its CRDs and its Namespaces stay."
        old, new = _bodies(before), _bodies(after)
        pairs = [
            Pair(ref, old.get(ref), new.get(ref))
            for ref in sorted(old.keys() | new.keys())
            if old.get(ref) != new.get(ref)
        ]
        shown.diff = await _text(
            pairs, [text for release in (*before, *after) for text in release.secret_strings]
        )

    async def _recorded(self, state: ModuleState | None) -> list[Release]:
        return (
            (await self.records.manifests(state.manifests)).content.releases
            if state and state.manifests
            else []
        )


async def refuse_previews(session: Session, failure: Failure) -> None:
    """Answer with the failure that ended a pass, so that no caller waits for a plan that cannot be made.

    The answer names no release, which tells it from a plan that was made and would be refused.
    """
    for question in session.status.previews or ():
        if task := session.memory.previews.pop(question.id, None):
            task.cancel()
        diff = PlatformDiff(versions=question.versions, reason=failure.reason.value, error=failure.message)
        await _leave(session, question, diff)


async def _leave(session: Session, question: PendingDiff, diff: PlatformDiff) -> None:
    records, owner, fence = session.registry.storage.records, session.owner, session.fence
    versions = await records.versions(owner)
    left = sorted((name for name in versions if name.startswith(PREVIEW_RECORDS)), key=versions.__getitem__)
    for oldest in left[:-_UNCOLLECTED_KEPT]:
        await records.delete(owner, oldest, fence=fence)
    try:
        await records.write(owner, PREVIEW_RECORDS + question.id, preview_record(diff), fence=fence)
    except OverBudget as error:
        session.status.announce(Reason.LIMIT_EXCEEDED, f"A diff could not be stored: {error}", warning=True)
    session.take_preview(question.id)


def _plan(now: Situation, question: PendingDiff, diff: PlatformDiff) -> tuple[list[Change], list[Failure]]:
    if question.rollback:
        try:
            undoing = now.log.undoing(now.platform.status, question.to_release)
        except ValueError as error:
            return [], [Stalled(Reason.NOT_ALLOWED, str(error))]
        way_back = plan_rollback(now, undoing)
        diff.to_release, diff.undoes, diff.notes = (
            undoing.previous.number,
            undoing.current.update,
            way_back.notes,
        )
        return way_back.changes, way_back.problems
    plan = plan_update(after_calling_update(now, question.versions))
    diff.notes = [
        f"{each.name} stays as it is, since its change was rejected or undone" for each in plan.standing
    ]
    if (opening := until_window(now)) and now.restarts_core(plan.changes):
        diff.notes.append(f"it would wait for the maintenance window that opens at {timestamp(opening)}")
    return plan.changes, plan.problems


def _bodies(releases: Sequence[Release]) -> dict[ObjectRef, Json]:
    return {
        ObjectRef.of(each.body): each.body
        for release in releases
        for each in (*release.objects, *release.hooks)
    }


async def _text(pairs: list[Pair], secrets: list[str]) -> str:
    return (await diff_texts({"": pairs}, secrets)).get("", "")
