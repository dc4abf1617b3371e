"""Carry the stored operation as far as it will go now. Every step may be run again after a crash."""

import time
from collections.abc import Collection, Mapping

from forestay.api.content import Release
from forestay.api.errors import StatusError
from forestay.api.ledger import AUTOMATION, Content, Operation, Revision, Setback
from forestay.api.reasons import Reason
from forestay.api.scalars import seconds
from forestay.delivery.apply.stuck_pods import clear_stuck_pods
from forestay.delivery.apply.workers import Stages
from forestay.delivery.core.partial_apply import apply_what_can_be, refused_copies
from forestay.delivery.core.start import start_rollback
from forestay.delivery.failures import Failure, Retryable, Stalled, listed
from forestay.delivery.model import history
from forestay.delivery.model.desired import DEFINITION, Desired, Target
from forestay.delivery.model.steps import Step, steps
from forestay.delivery.runtime.session import Wait, as_failure
from forestay.delivery.survey.adoption import helm_records, retire_helm_record
from forestay.kube.objects import ObjectRef, annotation

_LONGEST_STORED_ERROR = 2000
_RETRY_SECONDS = 2


class Operator:
    def __init__(self, stages: Stages) -> None:
        self.failed_at = time.monotonic()
        self._stages = stages
        self._session = stages.session
        self._timed: tuple[Operation, int, float] | None = None

    def stop_the_clock(self) -> None:
        """Time spent suspended does not count against a wait."""
        self._timed = None

    async def advance(self) -> Wait | None:
        """Raises Retryable while a step is worth another try. Any other failure ends the operation."""
        ledger = self._session.ledger
        while (operation := ledger.operation) and (revision := ledger.current):
            try:
                if wait := await self.run_steps(operation, revision):
                    return wait
                await self._succeed(operation, revision)
            except (Failure, StatusError) as error:
                failure = as_failure(error)
                if isinstance(failure, Retryable) and self._time_left(operation) > 0:
                    raise failure from None
                await self._fail(operation, revision, failure)
                self._session.again_in(0)  # a request or newer content may be waiting
        return None

    async def run_steps(self, operation: Operation, revision: Revision) -> Wait | None:
        """None once every step is done."""
        stages, policy = self._stages, self._session.unit.policy
        if operation.type == "delete":
            await stages.checks.require_claim()
            desired = Desired("", Content(namespace=self._session.unit.destination, releases=[]), {}, [])
        else:
            desired = await stages.checks.desired(revision.content)
            await stages.checks.require(desired)
        leaving = await self._leaving_hooks(operation)
        for step in steps(
            desired, operation.events, leaving, wait=policy.waits, prune_first=policy.prune_first
        ):
            if step.name in operation.done:
                continue
            try:
                if wait := self._in_time(
                    await self._run(step, operation, revision, desired, leaving), operation
                ):
                    return wait
            except Stalled as failure:
                # A hook is the chart's own word on whether going back is safe. Nothing else stops a rollback.
                if operation.type != "rollback" or step.action == "hook":
                    raise
                message = self._session.masker.text(failure.message)[:_LONGEST_STORED_ERROR]
                operation.setback = operation.setback or Setback(reason=failure.reason.value, message=message)
            operation.done.append(step.name)
            operation.hook = None
            if step.action == "hook":  # the only kind of step that is not harmless to repeat
                await self._session.journal.save()
        if operation.type == "rollback" and (
            wait := await self._restore_the_rest(operation, revision, desired)
        ):
            return wait
        if operation.setback:
            raise Stalled(Reason(operation.setback.reason), operation.setback.message)
        return None

    def _in_time(self, wait: Wait | None, operation: Operation) -> Wait | None:
        if wait:
            if (left := self._time_left(operation)) <= 0:
                raise Stalled(
                    wait.reason, f"gave up after {self._session.unit.policy.timeout}: {wait.message}"
                )
            self._session.again_in(left)
        return wait

    async def _restore_the_rest(
        self, operation: Operation, revision: Revision, desired: Desired
    ) -> Wait | None:
        """What refused an object, such as a webhook or a quota, may itself have been restored since."""
        if not (
            targets := [desired.objects[ref] for ref in history.left_out(revision) if ref in desired.objects]
        ):
            return None
        applied = await apply_what_can_be(self._stages.writer, desired, targets)
        self._note_left_out(revision, targets, applied.refused)
        passing = next(
            (
                each
                for each in applied.refused.values()
                if each.reason is Reason.APPLY_FAILED and isinstance(each, Retryable)
            ),
            None,
        )
        if (passing or applied.wait) and (left := self._time_left(operation)) > 0:
            self._session.again_in(min(left, _RETRY_SECONDS))
            return applied.wait or Wait(str(passing))
        return None

    async def _apply(
        self, operation: Operation, revision: Revision, desired: Desired, targets: list[Target]
    ) -> Wait | None:
        stages = self._stages
        if operation.type == "rollback":
            wait, refused = await apply_what_can_be(stages.writer, desired, targets)
        else:
            refused = (
                refused_copies(await stages.survey.plan(desired, targets))
                if self._session.unit.layout
                else {}
            )
            wait = await stages.writer.apply(desired, [each for each in targets if each.ref not in refused])
        self._note_left_out(revision, targets, refused)
        return wait

    def _note_left_out(
        self, revision: Revision, tried: list[Target], refused: Mapping[ObjectRef, Failure]
    ) -> None:
        if refused or revision.left_out:
            causes = {ref: self._session.masker.text(each.message) for ref, each in refused.items()}
            history.note_left_out(revision, (target.ref for target in tried), causes)

    async def _run(
        self, step: Step, operation: Operation, revision: Revision, desired: Desired, leaving: list[Target]
    ) -> Wait | None:
        stages = self._stages
        withheld = await stages.hooks.awaiting_force(desired, step.targets)
        targets = [target for target in step.targets if target.ref not in withheld]
        match step.action:
            case "apply":
                wait = await self._apply(operation, revision, desired, targets)
                definitions = [target for target in step.targets if target.ref.group_kind == DEFINITION]
                return wait or await self._verify(definitions, operation)
            case "verify":
                return await self._verify(targets, operation)
            case "hook" if step.occasion.endswith("-delete") and operation.hook != step.name:
                return await self._start_delete_hook(step, operation, desired)
            case "hook":
                return await stages.hooks.run(operation, step)
            case "clean":
                await stages.hooks.clean_up(step.targets)
                return None
            case "prune":
                return await self._prune(operation, desired, has_delete_hooks=bool(leaving))

    async def _start_delete_hook(self, step: Step, operation: Operation, desired: Desired) -> Wait | None:
        """Such a hook may wipe a database, so it is skipped if any object of its release lives on."""
        session, hook = self._session, step.targets[-1]
        last = self._last_with(hook.release)
        objects = (await self._stages.checks.desired(last.content)).objects if last else {}
        refs = [ref for ref, target in objects.items() if target.release == hook.release]
        inherited = await session.inherited(refs)
        staying = desired.refs.union(inherited, filter(self._stages.pruner.outlives_rollback, refs))
        if survivor := next((ref for ref in refs if ref in staying), None):
            await session.announce("HookSkipped", f"Not running the {step.name}: {survivor} is still wanted")
            return None
        if objections := await self._stages.pruner.objections(refs):
            return Wait(next(iter(objections.values())).message, Reason.PRUNE_FAILED)
        return await self._stages.hooks.run(operation, step)

    def _last_with(self, release: str) -> Revision | None:
        newest_first = reversed(self._session.ledger.revisions)
        return next((each for each in newest_first if release in each.release_digests), None)

    async def _verify(self, targets: Collection[Target], operation: Operation) -> Wait | None:
        inventory, policy = self._session.journal.inventory, self._session.unit.policy
        current = self._session.ledger.current
        left_out = history.left_out(current) if current else {}
        standings = await self._stages.monitor.standings(
            [each for each in targets if each.ref not in left_out]
        )
        await clear_stuck_pods(self._session, standings)
        if operation.type == "rollback":
            # What has passed to another owner was not restored, and is not waited for.
            absent = {each.target.ref for each in standings if not each.seen}
            passed_on = (absent - inventory.keys()) | await self._session.inherited(absent)
            standings = [each for each in standings if each.target.ref not in passed_on]
        good = self._session.ledger.last_good()
        first_suspect = good.number + 1 if good and operation.type == "sync" else operation.revision
        broken = [
            str(standing)
            for standing in standings
            if standing.seen
            and inventory[standing.target.ref].revision >= first_suspect
            and (standing.health if policy.rollback_on_failure else standing.seen.health).state == "Degraded"
        ]
        if broken:
            raise Stalled(Reason.UNHEALTHY, listed(broken))
        unstable = [str(standing) for standing in standings if not standing.is_stable]
        return Wait(listed(unstable, 5)) if unstable else None

    async def _prune(self, operation: Operation, desired: Desired, has_delete_hooks: bool) -> Wait | None:
        """Unless something must come after it, a slow or refused delete is left to later passes."""
        pruned = await self._stages.pruner.prune(desired, decide=True)
        if operation.type == "delete" or has_delete_hooks or self._session.unit.policy.prune_first:
            if pruned.failure:
                raise pruned.failure
            return pruned.wait
        return pruned.refreshing if self._time_left(operation) > 1 else None

    async def _leaving_hooks(self, operation: Operation) -> list[Target]:
        """The delete hooks of each release that goes, from the last revision that had it."""
        hooks: list[Target] = []
        for name in (name for name, event in operation.events.items() if event == "delete"):
            last = self._last_with(name)
            releases = (await self._session.journal.content(last.content)).releases if last else []
            if last and any(release.name == name and _has_delete_hooks(release) for release in releases):
                desired = await self._stages.checks.desired(last.content)
                await self._stages.checks.require(desired)
                hooks += [hook for hook in desired.hooks if hook.release == name]
        return hooks

    def _time_left(self, operation: Operation) -> float:
        """Each step has the whole timeout, from when it first had to wait."""
        now, timed = time.monotonic(), self._timed
        if timed is None or timed[0] is not operation or timed[1] != len(operation.done):
            timed = self._timed = operation, len(operation.done), now
        return timed[2] + seconds(self._session.unit.policy.timeout) - now

    async def _succeed(self, operation: Operation, revision: Revision) -> None:
        session = self._session
        if session.unit.policy.adopt:
            content = await session.journal.content(revision.content)
            records = await helm_records(session.shared.cluster, content.namespace)
            for name in (
                name
                for release in content.releases
                if release.charts
                for name in records.get(release.name, ())
            ):
                await retire_helm_record(session.deployer, content.namespace, name)
        history.succeed(session.ledger, operation, revision)
        await session.journal.save_soon()
        if operation.type == "rollback":
            session.announce_when_stored(
                "RolledBack", f"Revision {revision.number} restored revision {revision.restores}"
            )
        else:
            session.announce_when_stored(
                "Synced", f"Synced revision {revision.number} ({revision.source_revision})"
            )

    async def _fail(self, operation: Operation, revision: Revision, failure: Failure) -> None:
        session = self._session
        message = session.masker.text(failure.message)[:_LONGEST_STORED_ERROR]
        good = session.ledger.last_good()
        undo = operation.type == "sync" and session.unit.policy.rollback_on_failure
        if undo and good and good.content != revision.content:
            # Judged first, so that the failure and the rollback are stored together or not at all.
            if obstacle := await self._obstacle(good):
                message, good = f"{message}\nRevision {good.number} cannot be restored: {obstacle}", None
        else:
            good = None
        history.fail(session.ledger, operation, revision, Failure(failure.reason, message))
        self.failed_at = time.monotonic()
        if good:
            await start_rollback(self._stages, good, message, AUTOMATION, good.keep_secrets)
        await session.journal.save()
        await session.announce("SyncFailed", f"Revision {revision.number} failed: {message}", warning=True)
        if good:
            await session.announce("RollingBack", f"Restoring revision {good.number}", warning=True)

    async def _obstacle(self, good: Revision) -> str | None:
        try:
            await self._stages.checks.require(await self._stages.checks.desired(good.content))
        except Failure as failure:
            if failure.reason is Reason.CLUSTER_UNAVAILABLE:
                raise
            return self._session.masker.text(failure.message)[:_LONGEST_STORED_ERROR]
        return None


def _has_delete_hooks(release: Release) -> bool:
    return any("-delete" in (annotation(hook.body, "helm.sh/hook") or "").lower() for hook in release.hooks)
