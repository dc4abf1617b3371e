"""The state machine of one unit. Each pass does the same four things, from what the ledger says:

1. consider the source and any request, and perhaps store a new operation;
2. carry the stored operation on, as far as it will go without waiting;
3. with no operation left, compare the cluster with the current revision, and repair it;
4. report.

A pass never waits for a pod, a hook or a Git host. So a fix, a rollback or a pause is always seen at once.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from forestay.api.delivery_status import Hold, PendingRequest, RequestAnswer
from forestay.api.errors import StatusError
from forestay.api.ledger import AUTOMATION, FailedHook, Revision, UpcomingUnit
from forestay.api.reasons import Reason
from forestay.delivery.apply.stuck_pods import clear_stuck_pods
from forestay.delivery.apply.workers import Stages
from forestay.delivery.core.operation import Operator
from forestay.delivery.core.scaling import only_scales
from forestay.delivery.core.start import require_feasible, start_rollback, start_sync
from forestay.delivery.core.upkeep import Repairer
from forestay.delivery.engine.sync_extras import Follower, with_last_labels
from forestay.delivery.failures import Failure, Retryable, Stalled
from forestay.delivery.model import history
from forestay.delivery.model.desired import Desired
from forestay.delivery.model.plan import Findings, Plan
from forestay.delivery.model.unit import Unit
from forestay.delivery.ownership.declarations import Declaration, knowledge_after, upcoming_units
from forestay.delivery.ownership.neighbours import describe
from forestay.delivery.runtime.journal import sized
from forestay.delivery.runtime.session import Session, as_failure
from forestay.delivery.status.diff import make_plan
from forestay.delivery.status.drift_protection import Protector
from forestay.delivery.status.report import Report, Reporter
from forestay.delivery.survey.content_checks import require_objects
from forestay.kube.objects import ObjectRef

_CONFIGURATION = ("ConfigMap", "Secret")


class Machine:
    def __init__(self, session: Session) -> None:
        self.stages = Stages(session)
        self._session = session
        self._operator = Operator(self.stages)
        self._repairer = Repairer(self.stages)
        self._protector = Protector(self.stages)
        self._reporter = Reporter(self.stages)
        self._follower = Follower(self.stages)
        self._found = Findings()
        self._accepted: RequestAnswer | None = None

    def policies_changed(self) -> None:
        self.stages.checks.reconsider()
        self.stages.intake.policies_changed()

    async def advance(self, unit: Unit) -> Report:
        session = self._session
        if unit.generation != session.unit.generation:
            self.stages.checks.reconsider()
            self._operator.failed_at = 0
        if session.unit.suspended and not unit.suspended:
            self.stages.intake.check_again()  # the pause may have been for a fix in Git
        session.unit = unit = with_last_labels(unit, session.ledger)
        session.shared.neighbours.note_unit(session.neighbour, unit)
        session.next_pass, self._accepted, self._found = None, None, Findings()
        self.stages.survey.begin_pass()
        if unit.deleting:
            await self._attempt(self._remove)
            await session.journal.save()
            return self._reporter.removal_report(self._found)
        if unit.sync:
            self._follower.begin_pass(unit.sync.sync_policy)
        for phase in (
            self._consider_rollback,
            self._consider_source,
            self._operate,
            self._recount_upcoming,
            self._maintain,
            self._compare_with_source,
        ):
            await self._attempt(phase)
        await self._attempt(lambda: self._protector.publish(self._found))
        await self._attempt(self._tidy)
        report = await self._reporter.report(self._found, self._accepted)
        await session.flush()
        self._protector.describe(report.status)
        session.shared.neighbours.note_report(session.neighbour, is_usable=report.is_usable)
        if report.state == "Ready" and self._is_all_watched():
            self.stages.intake.rest()
        return (
            await self._follower.end_pass(unit.sync.sync_policy, self._found, report) if unit.sync else report
        )

    def _is_all_watched(self) -> bool:
        """No watch tells of a Sync's rivals, of an object that lost our label, or when an orphan may go."""
        unit, plan = self._session.unit, self._found.to_running
        return (
            not unit.sync and unit.spec.drift_detection == "live" and plan is not None and not plan.leftovers
        )

    async def _attempt(self, phase: Callable[[], Awaitable[None]]) -> None:
        """A failure ends its phase only: a broken commit must not delay the rollback of the one before."""
        try:
            await phase()
        except (Failure, StatusError) as error:
            failure = as_failure(error)
            self._found.failure = self._found.failure or failure
            # The intake has its own clock for the source.
            self._found.retry |= isinstance(failure, Retryable) and failure is not self.stages.intake.failure

    def _request(self, kind: str) -> PendingRequest | None:
        request, answered = self._session.unit.request, self._session.ledger.answered
        return (
            request
            if request and request.type == kind and not (answered and answered.id == request.id)
            else None
        )

    def _reply(self, request: PendingRequest, refusal: str | None = None) -> RequestAnswer:
        revision = self.stages.intake.revision if request.type == "sync" else None
        return RequestAnswer(id=request.id, revision=revision, refusal=refusal)

    async def _answer(self, request: PendingRequest, refusal: str | None = None) -> None:
        session = self._session
        session.ledger.answered = self._reply(request, refusal and session.masker.text(refusal)[:2000])
        if refusal:
            message = f"The {request.type} that {request.requested_by} asked for is refused: {refusal}"
            await session.announce("RequestRefused", message, warning=True)

    async def _consider_rollback(self) -> None:
        if not (request := self._request("rollback")):
            return
        session = self._session
        if not (to := session.ledger.revision(request.to or 0)):
            await self._answer(request, f"revision {request.to} has left the history")
            return
        try:
            reason = f"rolled back by {request.requested_by}"
            await start_rollback(self.stages, to, reason, request.requested_by, request.keep_secrets)
        except Failure as failure:
            if failure.reason is Reason.CLUSTER_UNAVAILABLE:
                raise
            await self._answer(request, failure.message)
            return
        await self._answer(request)
        await session.journal.save()
        await session.announce("RollingBack", f"Restoring revision {to.number} for {request.requested_by}")

    async def _consider_source(self) -> None:
        session, intake = self._session, self.stages.intake
        await intake.poll(self._request("sync"))
        if not intake.is_current:
            return
        request = self._request("sync")
        if request and intake.revision and not intake.revision.startswith(request.expect_revision or ""):
            await self._answer(
                request, f"the source is at {intake.revision}, not at {request.expect_revision}"
            )
        elif request and request.refresh_only:
            await self._answer(request)
        try:
            self._found.wanted = await self._wanted()
            await self._decide(self._found.wanted)
        except Failure as failure:
            if failure.reason is Reason.CLUSTER_UNAVAILABLE:
                raise  # which says nothing about the request, so that keeps waiting
            request = self._request("sync")
            if request or self._found.wanted:  # automation tries to sync only what it could read
                error = session.masker.text(failure.message)[:2000]
                history.note_refused_sync(
                    session.ledger, intake.revision or "", error, asked_for=bool(request)
                )
            if request:
                await self._answer(request, failure.message)
            raise

    async def _wanted(self) -> Desired:
        """What the source gives. The neighbours learn of it, or that it is unknown, at the same time."""
        session, intake = self._session, self.stages.intake
        assessed = session.ledger.assessed
        try:
            if intake.failure or assessed is None:
                raise intake.failure or Retryable(Reason.RENDER_FAILED, "the source has not been rendered")
            wanted = await self.stages.checks.desired(assessed.content)
            require_objects(wanted, session.unit)
        except (Failure, StatusError) as error:
            known = session.neighbour.declaration
            refs = known.refs if intake.refused_refs is None else intake.refused_refs
            await self._declare(as_failure(error), refs, known.upcoming)
            raise error.with_traceback(None) from None
        await self._declare(None, wanted.refs, await self._upcoming(wanted))
        return wanted

    async def _declare(
        self, failure: Failure | None, refs: frozenset[ObjectRef] | None, upcoming: tuple[UpcomingUnit, ...]
    ) -> None:
        session, intake = self._session, self.stages.intake
        knowledge = knowledge_after(failure, resolved=intake.revision is not None)
        await self._publish(
            Declaration(
                knowledge, refs, intake.revision, session.unit.generation, intake.complete_until, upcoming
            )
        )

    async def _publish(self, declaration: Declaration) -> None:
        session = self._session
        if any(each not in declaration.upcoming for each in session.neighbour.declaration.upcoming):
            await session.shared.distant.catch_up()  # so that a unit just created speaks for itself
        session.journal.note_declared(declaration.refs, declaration.upcoming)
        session.shared.neighbours.note_declaration(session.neighbour, declaration)

    async def _upcoming(self, wanted: Desired) -> tuple[UpcomingUnit, ...]:
        session, running = self._session, None
        if wanted.own_kinds and session.ledger.current:
            with suppress(Failure):
                running = await self.stages.checks.desired(session.ledger.current.content)
        return tuple(upcoming_units(wanted, running, session.journal.inventory))

    async def _recount_upcoming(self) -> None:
        """The operation may have applied units, or a rollback may have taken their change back."""
        if (wanted := self._found.wanted) and wanted.own_kinds:
            known = self._session.neighbour.declaration
            await self._publish(replace(known, upcoming=await self._upcoming(wanted)))

    async def _decide(self, wanted: Desired) -> None:
        session = self._session
        ledger, unit, request = session.ledger, session.unit, self._request("sync")
        current = ledger.current
        is_current = current is not None and current.content == wanted.digest
        if ledger.held and is_current:
            ledger.held = None  # the source has come back to what was restored
        elif ledger.held and current and ledger.held.content != wanted.digest:
            await self._extend_hold(ledger.held, wanted, current)
        if ledger.held and ledger.held.content == wanted.digest and not (request and request.override_hold):
            if request:
                await self._answer(
                    request, f"the source still gives revision {ledger.held.number}, which is held"
                )
            return
        self._accepted = self._reply(request) if request else None
        is_due = (
            not is_current and unit.policy.automated
            if request is None
            else not (is_current and ledger.operation)
        )
        if isinstance(unit.blocked, Stalled):  # worth reporting before it holds up a sync
            self._found.failure = unit.blocked
        if unit.suspended or not is_due:
            return
        if blocked := self._blocker():
            self._found.failure = blocked
            return
        if current and request and is_current and not request.force:
            await self.stages.checks.require(wanted)
            await require_feasible(self.stages, wanted, {})
            history.begin_again(ledger, current, request.requested_by)
        else:
            await start_sync(self.stages, wanted, self.stages.intake.revision or "", request)
        if request:
            await self._answer(request)
        await session.journal.save()
        who = request.requested_by if request else "automation"
        await session.announce("SyncStarted", f"Syncing {self.stages.intake.revision} for {who}")

    async def _extend_hold(self, held: Hold, wanted: Desired, restored: Revision) -> None:
        session = self._session
        with suppress(Stalled):  # stored manifests that are missing cannot be compared
            rejected = await session.journal.content(held.content)
            running = await session.journal.content(restored.content)
            if await sized(len(wanted.objects), lambda: only_scales(wanted.content, rejected, running)):
                history.extend_hold(session.ledger, held, wanted.digest)

    def _blocker(self) -> Failure | None:
        """Why no sync may start, or start again. A rollback does not ask."""
        session = self._session
        if session.unit.blocked:
            return session.unit.blocked
        # One commit may change a unit and what it depends on, and that must go first.
        session.shared.distant.learn_of_dependencies(session.unit)
        if lagging := session.shared.neighbours.lagging(session.unit, session.source_seen_at):
            names = ", ".join(map(describe, lagging))
            return Retryable(
                Reason.DEPENDENCY_NOT_READY, f"waiting for {names} to be Ready at the same commit"
            )
        return None

    async def _operate(self) -> None:
        session = self._session
        if not (operation := session.ledger.operation):
            return
        by_hand = operation.type == "rollback" and operation.requested_by != AUTOMATION
        if session.unit.suspended and not by_hand:
            self._operator.stop_the_clock()
            return
        with session.shared.observer.holding_back(session.unit.mark) as changed:
            self._found.wait = await self._operator.advance()
            if session.ledger.operation:
                return
            if self._has_arrived():
                # The rest of this pass looks at every object afresh, so its own writes call for no other.
                await self.stages.survey.sightings.catch_up()
                self.stages.survey.begin_pass()
                changed.clear()
            else:
                session.again_in(0)  # a request or newer content may be waiting

    def _has_arrived(self) -> bool:
        """Whether the operation has brought what the source gives, and nothing was waiting for its end."""
        unit, ledger, found = self._session.unit, self._session.ledger, self._found
        if unit.request or ledger.held or found.failure or not (found.wanted and ledger.current):
            return False
        return ledger.current.content == found.wanted.digest and ledger.current.status == "Applied"

    async def _maintain(self) -> None:
        ledger, found = self._session.ledger, self._found
        if current := ledger.current:
            found.running = await self.stages.checks.desired(current.content)
            if not ledger.operation:
                await self._attempt(self._repair)
            await self._watch_over(found.running)

    async def _compare_with_source(self) -> None:
        found = self._found
        if found.wanted and not self._session.ledger.operation:
            is_running = found.running is not None and found.wanted.digest == found.running.digest
            found.to_wanted = found.to_running if is_running else await self._plan(found.wanted)
            held = self._session.ledger.held
            if not (held and held.content == found.wanted.digest):  # what is held is not up for applying
                await self.stages.checks.require(found.wanted)

    async def _plan(self, desired: Desired) -> Plan:
        return await make_plan(
            self.stages, desired, await self.stages.checks.verdict(desired), self._found.running
        )

    async def _repair(self) -> None:
        session, found = self._session, self._found
        if found.running is None or not (current := session.ledger.current):
            return
        plan = found.to_running = await self._plan(found.running)
        if session.unit.suspended or not self.stages.intake.is_current:
            return  # a check that was asked for may bring the very change that looks like drift
        await self.stages.checks.require(plan.desired)
        automated = session.unit.policy.automated
        drifted = [change.target for change in plan.changes.values() if change.drifted]
        for ref in await self.stages.hooks.awaiting_force(plan.desired, drifted):
            found.unrepaired[ref] = 'its hooks may have to complete it; sync with {"force": true}'
        repaired = automated and await self._repairer.repair(plan, found)
        # What newer content declares again must not be deleted while that waits for its turn.
        is_settled = current.status in ("Applied", "Good") and self._is_goal(found.wanted)
        if (is_settled and await self._repairer.prune(plan, found, decide=automated)) or repaired:
            plan = found.to_running = await self._plan(plan.desired)
        if is_settled:
            await self.stages.app_set.suspend((each.ref, each.live) for each in plan.leftovers)

    async def _watch_over(self, running: Desired) -> None:
        session, found = self._session, self._found
        standings = await self.stages.monitor.standings(running.objects.values())
        found.standings = {standing.target.ref: standing for standing in standings}
        if session.ledger.operation or not (current := session.ledger.current):
            return
        changes = found.to_running.changes if found.to_running else {}
        if current.left_out:
            history.note_left_out(current, (ref for ref, each in changes.items() if not each.is_pending), {})
        reconfigured = any(each.drifted for ref, each in changes.items() if ref.kind in _CONFIGURATION)
        if current.status == "Applied" and not reconfigured and all(each.is_stable for each in standings):
            current.status = "Good"
        may_write = current.status != "Good" and (current.restores or not session.unit.suspended)
        if may_write and (await self.stages.checks.verdict(running)).allowed:
            await clear_stuck_pods(session, standings)
        has_only_to_end = found.to_running is not None and found.to_running.is_met and not running.hooks
        may_act = (session.unit.policy.automated or has_only_to_end) and not session.unit.suspended
        is_owed = current.status == "Failed" and may_act and self._is_goal(found.wanted)
        if is_owed and self._repairer.is_retry_due(current, found, self._operator.failed_at):
            if blocked := None if current.restores else self._blocker():
                raise blocked.with_traceback(None)
            history.begin_again(session.ledger, current, AUTOMATION)
            session.again_in(0)

    def _is_goal(self, wanted: Desired | None) -> bool:
        """Whether the current revision is where the unit should stay: the source gives it, or is held."""
        ledger = self._session.ledger
        return wanted is not None and wanted.digest in [
            each.content for each in (ledger.current, ledger.held) if each
        ]

    async def _remove(self) -> None:
        session = self._session
        ledger = session.ledger
        self.stages.intake.cancel()
        if session.unit.suspended:
            raise Stalled(Reason.SUSPENDED, "it is suspended; resume it, or set deletionPolicy to orphan")
        if ledger.current and not (ledger.operation and ledger.operation.type == "delete"):
            history.begin_removal(ledger, ledger.current)
        if not (operation := ledger.operation) or not ledger.current:
            return
        if operation.failed_hook and operation.failed_hook.generation == session.unit.generation:
            raise Stalled(Reason.HOOK_FAILED, operation.failed_hook.message)
        try:
            self._found.wait = await self._operator.run_steps(operation, ledger.current)
        except Stalled as failure:
            if failure.reason is Reason.HOOK_FAILED:
                message = session.masker.text(failure.message)[:2000]
                operation.failed_hook = FailedHook(generation=session.unit.generation, message=message)
            raise

    async def _tidy(self) -> None:
        session, found = self._session, self._found
        ledger = session.ledger
        in_use = {each.content for each in (ledger.assessed, ledger.current, ledger.held) if each}
        await session.journal.tidy(session.unit.policy.history_max, in_use)
        self.stages.checks.keep_only(in_use)
        if self.stages.intake.is_current and not ledger.operation and not found.failure:
            self.stages.survey.keep_only(filter(None, (found.wanted, found.running)))
            session.shared.observer.watches.drop_unused(session.unit.mark)
