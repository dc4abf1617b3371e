"""When to check the source. A check runs beside the unit's passes, so a slow host delays no rollback."""

import asyncio
import time
from contextlib import suppress

from forestay.api.content import Release, Selection
from forestay.api.delivery_status import Hold, PendingRequest
from forestay.api.errors import StatusError
from forestay.api.reasons import Reason
from forestay.api.scalars import seconds
from forestay.delivery.engine.poll_schedule import oldest_shared_look, until_next_check
from forestay.delivery.engine.source_check import Fetch, Rendered
from forestay.delivery.failures import Failure, Retryable, Stalled
from forestay.delivery.model.desired import digest
from forestay.delivery.render.config_sync.unstructured import select
from forestay.delivery.render.steps.pipeline import render_references
from forestay.delivery.runtime.session import Session, as_failure
from forestay.delivery.survey.content_checks import Checks
from forestay.kube.objects import ObjectRef

_FIRST_RETRY_SECONDS = 1.0
_CHECKS_WITHOUT_A_PASS = 9
_WILL_FAIL_AGAIN = (Reason.INVALID_MANIFEST, Reason.PATH_NOT_FOUND)


class Intake:
    def __init__(self, session: Session, checks: Checks) -> None:
        self.failure: Failure | None = None
        self.revision: str | None = None
        """What the source resolved to in the last check, even if it could not be rendered."""
        self.cluster_version = ""
        """What that check judged the charts against."""
        self.refused_refs: frozenset[ObjectRef] | None = None
        """What the last check rendered, if that render was refused for what it looked up."""
        self.checked_at = 0.0
        self.complete_until = 0.0
        """Every commit from before this has been seen. A check may share an earlier look at the remote."""
        self._not_before = 0.0
        self._session = session
        self._checks = checks
        self._running: tuple[asyncio.Task[Rendered | None], Fetch, float] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._quiet_checks_left = 0
        self._held: Hold | None = None
        self._inputs = ""
        self._request_id = ""
        self._reselection: list[Selection] | None = None
        self._needed_at = self._ended_at = self._next_at = 0.0
        self._retry_seconds = 0.0
        self._renders_again = False

    @property
    def is_current(self) -> bool:
        """Whether a check has ended that began after the last change of the spec, and the last request."""
        return self.checked_at >= self._needed_at > 0

    def check_again(self) -> None:
        self._needed_at = time.monotonic()

    def check_now(self) -> None:
        """As if the interval were over. What is known of the source stands meanwhile."""
        self._next_at = 0

    def render_again(self) -> None:
        """The same commit may lead to other objects, through a remote base. A hold must outlast that."""
        self._next_at, self._renders_again = 0, True

    def rest(self) -> None:
        """The pass has left nothing to look at again, so a check with no news need not lead to another."""
        if not self._running:
            self._quiet_checks_left = _CHECKS_WITHOUT_A_PASS

    def cancel(self) -> None:
        self._stop_timer()
        if self._running:
            self._running[0].cancel()
            self._running = None

    def policies_changed(self) -> None:
        if self._running or (self.failure and self.failure.reason is Reason.NOT_ALLOWED):
            self._session.shared.neighbours.ask_to_check(self._session.neighbour, time.monotonic())

    async def poll(self, request: PendingRequest | None) -> None:
        """Take in a check that has ended, and start one that is due."""
        session, self._quiet_checks_left = self._session, 0
        self._stop_timer()  # it would check the new spec under the old inputs
        inputs = await self._digest_inputs()
        now = time.monotonic()
        if inputs != self._inputs:
            self.cancel()
            self._inputs, self._needed_at, self.failure = inputs, now, None
        if request and request.id != self._request_id:
            self._request_id, self._needed_at = request.id, now
        if self._running and session.ledger.held not in (None, self._held):
            self.cancel()  # it began before the hold, and may be rendering the rejected chart anew
        if self._running and self._running[1].is_overtaken:
            self.cancel()  # it starts again below, and gives the chart a number that is free
        if self._running and self._running[0].done():
            await self._collect(*self._running)
        if (reselection := await self._select_again()) != self._reselection:
            self._reselection = reselection
            self._needed_at = time.monotonic() if reselection else self._needed_at
        if self._running:
            return
        # The interval may have been shortened since the last check.
        self._next_at = min(self._next_at, self._ended_at + session.unit.policy.interval_seconds)
        wanted_at = max(self._needed_at, session.neighbour.wanted_at)
        if self.checked_at < self._needed_at or self.complete_until < session.neighbour.wanted_at:
            self._start(wanted_at, None if self.is_current else request)
        elif now >= self._next_at:
            self._start_routine_check()
        else:
            self._set_timer()

    def _set_timer(self) -> None:
        """Starting a check needs no pass."""
        self._stop_timer()
        delay = self._next_at - time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(delay, self._start_routine_check)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _start_routine_check(self) -> None:
        max_age = 0 if self.failure else oldest_shared_look(self._session.unit.policy.interval_seconds)
        self._start(time.monotonic() - max_age, None)

    def _start(self, not_before: float, request: PendingRequest | None) -> None:
        session = self._session
        self._stop_timer()
        self._not_before = not_before
        fetch = Fetch(session, self._checks, session.unit.spec.source)
        task = asyncio.create_task(self._check(fetch, not_before, request))
        task.add_done_callback(self._check_ended)
        self._running, self._held = (task, fetch, time.monotonic()), session.ledger.held

    def _check_ended(self, task: asyncio.Task[Rendered | None]) -> None:
        session, mark = self._session, self._session.unit.mark
        if self._quiet_checks_left and self._running and self._running[0] is task:
            _, fetch, started_at = self._running
            stands = not (task.cancelled() or task.exception() or task.result())
            is_watched = session.shared.observer.watches.are_current(mark)
            if stands and fetch.revision == self.revision and is_watched and not session.neighbour.waiting:
                self._running, self._quiet_checks_left = None, self._quiet_checks_left - 1
                self._note_end(fetch, started_at)
                self._set_timer()
                return
        session.shared.wake(mark)

    async def _check(
        self, fetch: Fetch, not_before: float, request: PendingRequest | None
    ) -> Rendered | None:
        """None means that the last render stands."""
        ledger = self._session.ledger
        revision = await fetch.resolve(time.monotonic() - not_before)
        inputs = self._inputs + fetch.cluster_version  # with another version, the charts are judged again
        if request and request.force and not request.refresh_only:
            # A new render of held content would differ in its random values, and so slip past the hold.
            may_differ = request.override_hold or not ledger.held
            if may_differ and revision.startswith(request.expect_revision or ""):
                self._renders_again = True  # if this fails, the last render must not pass for its result
                return await fetch.render(revision, inputs, ())
        assessed, failure = ledger.assessed, self.failure
        if self._renders_again and not ledger.held:
            assessed, failure = None, None
        if assessed and (assessed.source_revision, assessed.inputs) == (revision, inputs):
            if not self._reselection:
                return None
            failure = None
        if not request and revision == self.revision and failure and failure.reason in _WILL_FAIL_AGAIN:
            raise Stalled(failure.reason, failure.message)
        return await fetch.render(revision, inputs, await self.known_releases())

    async def _collect(self, task: asyncio.Task[Rendered | None], fetch: Fetch, started_at: float) -> None:
        self._running = None
        try:
            if rendered := task.result():
                await self._keep(rendered)
                self._renders_again = False
            self.failure = None
        except (Failure, StatusError) as error:
            self.failure = as_failure(error)
        self._note_end(fetch, started_at)

    def _note_end(self, fetch: Fetch, started_at: float) -> None:
        session = self._session
        self.refused_refs = fetch.declares
        # Units that wait for each other would ask for checks without end if one with no news counted.
        if not self.is_current:
            session.source_seen_at = max(started_at, fetch.resolved_at)
        elif fetch.revision != self.revision:  # the same moment for all who shared the look
            session.source_seen_at = max(session.source_seen_at, fetch.resolved_at or started_at)
        self.revision, self.cluster_version = fetch.revision, fetch.cluster_version
        self.checked_at, self.complete_until = started_at, max(self.complete_until, self._not_before)
        self._ended_at, interval = time.monotonic(), session.unit.policy.interval_seconds
        if isinstance(self.failure, Retryable):
            sync = session.unit.sync
            first = seconds(sync.sync_policy.retry_period) if sync else _FIRST_RETRY_SECONDS
            self._retry_seconds = min(interval, self._retry_seconds * 2 or first)
            self._next_at = self._ended_at + self._retry_seconds
        else:
            age = 0 if self.failure else self._ended_at - fetch.resolved_at
            crowd = len(session.shared.neighbours.by_mark)
            self._retry_seconds, self._next_at = 0, self._ended_at + until_next_check(interval, age, crowd)

    async def _keep(self, rendered: Rendered) -> None:
        session = self._session
        session.note_secrets(text for release in rendered.content.releases for text in release.secret_strings)
        await session.journal.keep_content(rendered.assessed.content, rendered.content)
        session.ledger.assessed = rendered.assessed

    async def _select_again(self) -> list[Selection] | None:
        """What the dynamic NamespaceSelectors find now, if the last render saw something else."""
        session = self._session
        unit, ledger = session.unit, session.ledger
        # During a hold, another selection would be new content, and so bring the rejected commit back.
        if not (unit.layout and ledger.assessed) or ledger.held:
            return None
        try:
            content = await session.journal.content(ledger.assessed.content)
        except Failure:  # the pass reports it
            return None
        if not (before := [each for release in content.releases for each in release.selections]):
            return None
        live = await session.shared.observer.namespaces(unit.mark)
        now = [select(each.selector, live) for each in before]
        return None if now == before else now

    async def known_releases(self) -> list[Release]:
        """Held ones come first: rendered again, they could get another digest and slip past the hold."""
        ledger = self._session.ledger
        known: list[Release] = []
        for holder in (ledger.held, ledger.assessed, ledger.current, ledger.last_good()):
            with suppress(Failure):
                known += (await self._session.journal.content(holder.content)).releases if holder else ()
        return known

    async def _digest_inputs(self) -> str:
        """All but the source's own files that a render depends on. Naming a Secret here also watches it."""
        unit, observer = self._session.unit, self._session.shared.home_observer
        spec = unit.spec
        versions = [
            await observer.version_of(unit.mark, f"{kind.lower()}s", unit.namespace, name)
            for kind, name in sorted(render_references(spec.source))
        ]
        if unit.cluster:  # the rest of its watches are there
            observer.watches.drop_unused(unit.mark)
        looks_up_with = spec.allow.to_json(), unit.policy.adopt, unit.user
        inputs = spec.source.to_json(), unit.destination, spec.registry_auth, versions, looks_up_with
        if layout := unit.layout:
            return digest([inputs, vars(layout)], self._session.ledger.salt)
        return digest(inputs, self._session.ledger.salt)
