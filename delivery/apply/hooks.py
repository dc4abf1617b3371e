"""Run Helm's hooks. One that a crash interrupts is picked up, or run again if nothing is left of it."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from forestay.api.ledger import Operation
from forestay.api.reasons import Reason
from forestay.delivery.apply.writer import Writer
from forestay.delivery.failures import Stalled
from forestay.delivery.health.seen import Seen
from forestay.delivery.model.changes import Action, refusal, was_applied
from forestay.delivery.model.desired import Desired, Target
from forestay.delivery.model.steps import Step, hook_step_name
from forestay.delivery.prune.guard import Guard, Kept
from forestay.delivery.runtime.session import Session, Wait
from forestay.delivery.survey.dry_runs import Survey
from forestay.delivery.survey.monitor import Monitor
from forestay.kube.objects import ObjectRef, annotation

_RUN_TO_AN_END = {("batch", "Job"), ("", "Pod")}
_WEBHOOKS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
_WATCH_LAG_SECONDS = 5


class Hooks:
    def __init__(
        self, session: Session, survey: Survey, guard: Guard, writer: Writer, monitor: Monitor
    ) -> None:
        self._session = session
        self._survey = survey
        self._guard = guard
        self._writer = writer
        self._monitor = monitor
        self._missed: dict[str, float] = {}

    async def run(self, operation: Operation, step: Step) -> Wait | None:
        session, hook = self._session, step.targets[-1]
        await session.shared.identities.bind(session.unit, [hook.ref.namespace] if hook.ref.namespace else [])
        if operation.hook != step.name:
            if not await self._clear_the_last_run(hook):
                session.again_in(1)
                return Wait(
                    f"waiting for the last run of the hook {hook.ref} to be deleted", Reason.HOOK_FAILED
                )
            operation.hook = step.name
            session.journal.enter(hook).uid = ""
        if not session.journal.enter(hook).uid and (wait := await self._create(hook)):
            return wait
        return await self._await_end(operation, step) if hook.ref.group_kind in _RUN_TO_AN_END else None

    async def awaiting_force(self, desired: Desired, targets: Iterable[Target]) -> set[ObjectRef]:
        """Webhook configurations that were deleted, and must not come back without their release's hooks.

        A hook may have to add the CA. Without it, the webhook would refuse every write that it covers.
        """
        session = self._session
        operation, inventory = session.ledger.operation, session.journal.inventory
        idle = {hook.release for hook in desired.hooks}.difference(operation.events if operation else ())
        return {
            target.ref
            for target in targets
            if target.ref.kind in _WEBHOOKS
            and target.release in idle
            and was_applied(target, inventory.get(target.ref))
            and await self._survey.look(target.resource, target.ref) is None
        }

    async def clean_up(self, hooks: Sequence[Target], outcome: str = "hook-succeeded") -> None:
        for hook in reversed(hooks):
            if outcome in _delete_policies(hook):
                with suppress(Kept):
                    await self._delete(hook, f"its delete policy is {outcome}")

    async def _clear_the_last_run(self, hook: Target) -> bool:
        session = self._session
        if (live := await session.shared.cluster.find(hook.path)) is None:
            return True
        action, objection = await self._survey.ownership(hook.ref, live)
        if action is Action.CONFLICT:
            raise Stalled(Reason.CONFLICT, f"{hook}: {objection}")
        must_go = hook.ref.group_kind in _RUN_TO_AN_END
        if not must_go and "before-hook-creation" not in _delete_policies(hook):
            return True
        if action is not Action.UPDATE:
            await self._writer.claim(hook, live["metadata"]["resourceVersion"])
        try:
            return await self._delete(hook, "the hook is about to run again")
        except Kept as kept:
            if must_go:
                raise Stalled(Reason.HOOK_FAILED, f"{hook}: its last run cannot be deleted: {kept}") from None
            return True

    async def _create(self, hook: Target) -> Wait | None:
        self._session.journal.enter(hook).digest = ""  # a hook is written whether or not it has changed
        change = await self._survey.examine(hook)
        if failure := refusal([change]):
            raise failure
        await self._session.announce("HookStarted", f"Running the hook {hook.ref}")
        ignored = ("/data",) if self._session.keeps_secret(hook.ref) else ()
        return await self._writer.write([replace(change, ignored=ignored)])

    async def _await_end(self, operation: Operation, step: Step) -> Wait | None:
        session, hook = self._session, step.targets[-1]
        entry = session.journal.enter(hook)
        standing = await self._monitor.standing(hook)
        seen: Seen | None = session.shared.observer.finished(entry.uid) or standing.seen
        if seen is None:
            # The watch may yet tell how it ended. If it does not, nobody saw it, and it runs again.
            missed_at = self._missed.setdefault(entry.uid, time.monotonic())
            if time.monotonic() - missed_at > _WATCH_LAG_SECONDS:
                entry.uid, self._missed = "", {}
            session.again_in(1)
        elif seen.finished and seen.health.state == "Healthy":
            return None
        elif seen.finished or (
            standing.health.state == "Degraded" and session.unit.policy.rollback_on_failure
        ):
            await self._clean_up_after_failure(operation, step)
            why = seen.health.message if seen.finished else standing.health.message
            raise Stalled(Reason.HOOK_FAILED, f"the {step.name} failed: {why}")
        detail = f": {standing.health.message}" if standing.health.state == "Degraded" else ""
        return Wait(f"waiting for the {step.name} to complete{detail}", Reason.HOOK_FAILED)

    async def _clean_up_after_failure(self, operation: Operation, step: Step) -> None:
        """Another try repeats no Job that passed, but must make the accounts and scripts again."""
        *earlier, failed = step.targets
        needed = {
            hook_step_name(step.occasion, each)
            for each in earlier
            if each.ref.group_kind not in _RUN_TO_AN_END
        }
        await self.clean_up([failed], "hook-failed")
        await self.clean_up(earlier)
        operation.done = [name for name in operation.done if name not in needed]
        operation.hook = None

    async def _delete(self, hook: Target, why: str) -> bool:
        if gone := await self._guard.delete(hook.resource, hook.ref, why):
            self._session.journal.inventory.pop(hook.ref, None)
        return gone


def _delete_policies(hook: Target) -> set[str]:
    policies = annotation(hook.body, "helm.sh/hook-delete-policy") or "before-hook-creation"
    return {policy.strip().lower() for policy in policies.split(",")}
