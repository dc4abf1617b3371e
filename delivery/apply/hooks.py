"""Create, watch and delete the objects of hooks, as `core/hooks.py` asks."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from forestay.api.events import EventType
from forestay.api.hook_phases import HELM_HOOK
from forestay.api.ledger import Entry
from forestay.api.reasons import Reason
from forestay.delivery.apply.writer import Writer
from forestay.delivery.core.actions import HookRun
from forestay.delivery.failures import Stalled
from forestay.delivery.model.changes import Action, was_applied
from forestay.delivery.model.cluster_rules import WEBHOOK_KINDS
from forestay.delivery.model.desired import RUN_TO_AN_END, Desired, Target
from forestay.delivery.model.generated_names import name_for_run
from forestay.delivery.model.hook_events import named_policies
from forestay.delivery.model.plan import Wait
from forestay.delivery.prune.guard import Guard, Kept
from forestay.delivery.runtime.session import Session
from forestay.delivery.survey.dry_runs import Survey
from forestay.delivery.survey.monitor import Monitor
from forestay.kube.objects import ObjectRef, annotation

_WATCH_LAG_SECONDS = 5
_EARLIER_RUNS_KEPT = 2


class Hooks:
    def __init__(self, session: Session, survey: Survey, writer: Writer, monitor: Monitor) -> None:
        self._session = session
        self._survey = survey
        self._guard = Guard(session)
        self._writer = writer
        self._monitor = monitor
        self._missed: dict[str, float] = {}

    async def clear(self, declared: Target) -> bool:
        hook = self._this_run(declared)
        await self._session.bind([hook.ref.namespace])
        if hook is not declared:
            await self._delete_earlier_runs(declared, hook)
        if is_clear := await self._clear_the_last_run(hook):
            self._enter(declared, hook).uid = ""
        return is_clear

    async def start(self, declared: Target) -> Wait | None:
        hook = self._this_run(declared)
        await self._session.bind([hook.ref.namespace])
        if (entry := self._enter(declared, hook)).uid:
            return None
        entry.digest = ""  # a hook is written whether or not it has changed
        change = await self._writer.examine(hook)
        self._session.announce(EventType.HOOK_STARTED, f"Running the hook {hook.ref}")
        ignored = ("/data",) if self._session.keeps_secret(hook.ref) else ()
        return await self._writer.write([replace(change, ignored=ignored)])

    async def watch(self, declared: Target) -> HookRun:
        hook = self._this_run(declared)
        session, entry = self._session, self._enter(declared, hook)
        standing = await self._monitor.standing(hook)
        seen = session.shared.observer.finished(entry.uid) or standing.seen
        if seen is None:
            # The hook is gone. The watch may still report how it ended; if not, the hook is run again.
            if time.monotonic() - self._missed.setdefault(entry.uid, time.monotonic()) > _WATCH_LAG_SECONDS:
                entry.uid, self._missed = "", {}
            session.again_in(1)
        elif hook.ref.group_kind not in RUN_TO_AN_END:
            has_failed = standing.health.state == "Degraded" and not standing.health.may_recover
            return HookRun(has_failed or standing.health.state == "Healthy", standing.health)
        return HookRun(True, seen.health) if seen and seen.finished else HookRun(False, standing.health)

    async def awaiting_force(self, desired: Desired, targets: Iterable[Target]) -> set[ObjectRef]:
        """The deleted webhook configurations that must not be recreated unless their release's hooks run.

        A hook may have to add the CA bundle. Without it, the webhook would refuse every write that it covers.
        """
        session = self._session
        operation, inventory = session.ledger.operation, session.journal.inventory
        with_hooks = {hook.release for hook in desired.hooks if annotation(hook.body, HELM_HOOK)}
        idle = with_hooks.difference(operation.events if operation else ())
        return {
            target.ref
            for target in targets
            if target.ref.kind in WEBHOOK_KINDS
            and target.release in idle
            and was_applied(target, inventory.get(target.ref))
            and await self._survey.look(target.resource, target.ref) is None
        }

    async def clean_up(self, hooks: Sequence[Target], outcome: str) -> None:
        for hook in map(self._this_run, reversed(hooks)):
            if outcome in _delete_policies(hook):
                with suppress(Kept):
                    await self._delete(hook, f"its delete policy is {outcome}")

    def _this_run(self, declared: Target) -> Target:
        """The hook under the name that it has in the current revision."""
        ledger = self._session.ledger
        name = name_for_run(declared.body, ledger.current.number if ledger.current else 0, ledger.salt)
        if name is None:
            return declared
        body = declared.body | {"metadata": declared.body["metadata"] | {"name": name}}
        return replace(declared, ref=declared.ref._replace(name=name), body=body)

    def _enter(self, declared: Target, hook: Target) -> Entry:
        entry = self._session.journal.enter(hook)
        entry.run_of = None if hook is declared else declared.ref.name
        return entry

    async def _delete_earlier_runs(self, declared: Target, hook: Target) -> None:
        """The latest that have ended stay for their logs, unless the hook itself names BeforeHookCreation."""
        inventory = self._session.journal.inventory
        runs = [
            ref for ref, entry in inventory.items() if ref._replace(name=entry.run_of or "") == declared.ref
        ]
        earlier = sorted(set(runs) - {hook.ref}, key=lambda ref: inventory[ref].revision, reverse=True)
        is_asked = "before-hook-creation" in named_policies(hook.body, follows_argo=hook.follows_argo)
        for age, ref in enumerate(earlier):
            seen = await self._survey.look(hook.resource, ref)
            is_running = ref.group_kind in RUN_TO_AN_END and seen is not None and not seen.finished
            if is_asked or is_running or age >= _EARLIER_RUNS_KEPT:
                with suppress(Kept):
                    await self._delete(replace(hook, ref=ref), "the hook is about to run again")

    async def _clear_the_last_run(self, hook: Target) -> bool:
        session = self._session
        if (live := await session.shared.cluster.find(hook.path)) is None:
            return True
        action, objection = await self._survey.ownership(hook.ref, live)
        if action is Action.CONFLICT:
            raise Stalled(Reason.CONFLICT, f"{hook}: {objection}")
        must_go = hook.ref.group_kind in RUN_TO_AN_END
        if not must_go and "before-hook-creation" not in _delete_policies(hook):
            return True
        if action is not Action.UPDATE:
            await self._writer.claim(hook, live)
        try:
            return await self._delete(hook, "the hook is about to run again")
        except Kept as kept:
            if must_go:
                raise Stalled(Reason.HOOK_FAILED, f"{hook}: its last run cannot be deleted: {kept}") from None
            return True

    async def _delete(self, hook: Target, why: str) -> bool:
        if gone := await self._guard.delete(hook.resource, hook.ref, why):
            self._session.journal.inventory.pop(hook.ref, None)
        return gone


def _delete_policies(hook: Target) -> set[str]:
    return named_policies(hook.body, follows_argo=hook.follows_argo) or {"before-hook-creation"}
