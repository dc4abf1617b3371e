"""When to check the source. A check runs beside the unit's passes, so a slow host delays no rollback."""

import asyncio
import time
from dataclasses import replace
from typing import NamedTuple

from forestay.api.content import Selection
from forestay.api.delivery_status import Hold, PendingRequest
from forestay.api.errors import StatusError
from forestay.api.ledger import Content
from forestay.api.reasons import Reason
from forestay.delivery.core.findings import CheckState, SourceCheck
from forestay.delivery.core.history import is_source_held
from forestay.delivery.engine.earlier_revisions import verify_earlier_revisions
from forestay.delivery.engine.image_orders import has_open_images, signing_inputs
from forestay.delivery.engine.poll_schedule import Schedule, oldest_shared_look
from forestay.delivery.engine.release_numbers import known_releases, releases_of
from forestay.delivery.engine.source_check import Fetch, Rendered, listable_clusters
from forestay.delivery.failures import Failure, Stalled
from forestay.delivery.model.desired import digest
from forestay.delivery.render.config_sync.unstructured import select
from forestay.delivery.render.steps.pipeline import render_references
from forestay.delivery.runtime.session import Session, as_failure
from forestay.delivery.survey.content_checks import Checks

_CHECKS_WITHOUT_A_PASS = 9
_A_POLICY_MAY_CURE = (Reason.NOT_ALLOWED, Reason.SOURCE_REFUSED)
_WILL_FAIL_AGAIN = (Reason.INVALID_MANIFEST, Reason.PATH_NOT_FOUND)


class _Running(NamedTuple):
    """A source check in progress. `poll` collects its result, or `_check_ended` does if nothing changed."""

    task: asyncio.Task[Rendered | None]
    fetch: Fetch
    started_at: float
    not_before: float
    """The check may not reuse a remote lookup made before this time."""
    held: Hold | None


class SourcePoller:
    """Schedules and runs one unit's source checks. `last` holds the latest result."""

    def __init__(self, session: Session, checks: Checks) -> None:
        self.last = SourceCheck()
        self._session = session
        self._checks = checks
        self._running: _Running | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._schedule = Schedule()
        self._quiet_checks_left = 0
        self._needed_at = 0.0
        """`last` stays outdated until a check that began at or after this time has ended."""
        self._inputs = ""
        self._listed = ""
        self._request_id = ""
        self._reselection: list[Selection] | None = None
        self._renders_again = False
        self._verified_under: list[object] = []
        """The rules under which this process has last verified the earlier revisions."""
        self._verified: dict[str, Content] = {}
        """What that found, until a pass stores it."""

    def check_again(self) -> None:
        self._needed_at, self.last = time.monotonic(), replace(self.last, state=CheckState.OUTDATED)

    def check_now(self) -> None:
        """Make the next check due now, without marking the last result as outdated."""
        self._schedule.due = 0

    def render_again(self) -> None:
        """Make a check due that renders even an unchanged commit, since a remote base may have changed."""
        self._schedule.due, self._renders_again = 0, True

    def rest(self) -> None:
        """Note that the unit is settled, so the next few checks that find no change need not wake it."""
        if not self._running:
            self._quiet_checks_left = _CHECKS_WITHOUT_A_PASS

    def cancel(self) -> None:
        self._stop_timer()
        if self._running:
            self._running.task.cancel()
            self._running = None

    def policies_changed(self) -> None:
        if self._running or (self.last.failure and self.last.failure.reason in _A_POLICY_MAY_CURE):
            self._session.shared.neighbours.ask_to_check(self._session.neighbour, time.monotonic())

    async def poll(self, request: PendingRequest | None) -> SourceCheck:
        """Collect the result of a finished check, start a check if one is due, and return what is known."""
        session, self._quiet_checks_left = self._session, 0
        self._stop_timer()  # the timer would check the new spec under the old inputs
        inputs, listed = await self._digest_inputs(), await self._digest_listings()
        if (inputs, listed) != (self._inputs, self._listed):
            self.cancel()
            self._inputs, self._listed, self.last = inputs, listed, replace(self.last, failure=None)
            self.check_again()
        if request and request.id != self._request_id:
            self._request_id = request.id
            self.check_again()
        # Restart a check that began before a hold, since it may be rendering the rejected chart again, or
        # whose `.Release.Revision` number a newer revision has taken.
        running = self._running
        if running and (session.ledger.held not in (None, running.held) or running.fetch.is_overtaken):
            self.cancel()
        if self._running and self._running.task.done():
            await self._collect(self._running)
        if (reselection := await self._select_again()) != self._reselection:
            self._reselection = reselection
            if reselection:
                self.check_again()
        if not self._running:
            self._start_if_due(request)
        return self.last

    def _start_if_due(self, request: PendingRequest | None) -> None:
        wanted_at = self._session.neighbour.wanted_at
        if not self.last.is_current or self.last.complete_until < wanted_at:
            self._start(max(self._needed_at, wanted_at), None if self.last.is_current else request)
        elif (delay := self._schedule.seconds_left(self._session.unit, time.monotonic())) <= 0:
            self._start_routine_check()
        else:  # starting a check needs no pass
            self._timer = asyncio.get_running_loop().call_later(delay, self._start_routine_check)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _start_routine_check(self) -> None:
        max_age = 0 if self.last.failure else oldest_shared_look(self._session.unit.policy.interval_seconds)
        self._start(time.monotonic() - max_age, None)

    def _start(self, not_before: float, request: PendingRequest | None) -> None:
        session = self._session
        fetch = Fetch(session, self._checks, session.unit.spec.source)
        task = asyncio.create_task(self._check(fetch, not_before, request))
        task.add_done_callback(self._check_ended)
        self._running = _Running(task, fetch, time.monotonic(), not_before, session.ledger.held)

    def _check_ended(self, task: asyncio.Task[Rendered | None]) -> None:
        session, mark = self._session, self._session.unit.mark
        if self._quiet_checks_left and (running := self._running) and running.task is task:
            stands = not (task.cancelled() or task.exception() or task.result())
            is_watched = session.shared.observer.watches.are_current(mark)
            is_awaited = session.neighbour.waiting or session.neighbour.wanted_at > self.last.complete_until
            if stands and running.fetch.revision == self.last.revision and is_watched and not is_awaited:
                self._running, self._quiet_checks_left = None, self._quiet_checks_left - 1
                self._note_end(running, None)
                self._start_if_due(None)
                return
        session.shared.wake(mark)

    async def _check(
        self, fetch: Fetch, not_before: float, request: PendingRequest | None
    ) -> Rendered | None:
        """Resolve the source, and render it if needed. Returns None if the last render is still valid."""
        revision = await fetch.resolve(time.monotonic() - not_before)
        ledger = self._session.ledger
        same_spec = self._inputs + fetch.cluster_version  # after a cluster upgrade, check the charts again
        inputs = same_spec + self._listed
        if ledger.assessed and ledger.assessed.inputs != inputs:
            await self._verify_earlier_revisions()
        if request and request.force and not request.refresh_only:
            # A new render of held content would differ in its random values, and so slip past the hold.
            may_differ = request.override_hold or not ledger.held
            if may_differ and revision.startswith(request.expect_revision or ""):
                self._renders_again = True  # if this render fails, do not fall back on the last one
                return await fetch.render(revision, inputs, ())
        assessed, failure = ledger.assessed, self.last.failure
        if self._renders_again and not ledger.held:
            assessed, failure = None, None
        # During a hold, another list of clusters would be new content, and so bring the rejected commit back.
        is_frozen = is_source_held(ledger) and not (request and request.override_hold)
        is_same = assessed and (
            assessed.inputs.startswith(same_spec)
            if is_frozen and self._session.unit.is_app_set
            else assessed.inputs == inputs
        )
        if assessed and is_same and assessed.source_revision == revision:
            if not (self._reselection or await has_open_images(self._session)):
                return None
            failure = None
        if not request and revision == self.last.revision and failure and failure.reason in _WILL_FAIL_AGAIN:
            raise Stalled(failure.reason, failure.message)
        return await fetch.render(revision, inputs, await known_releases(self._session), keeps_digests=True)

    async def _verify_earlier_revisions(self) -> None:
        """This precedes the first render under a new rule, since its failure may call for a rollback."""
        if (rules := await signing_inputs(self._session)) and rules != self._verified_under:
            self._verified = await verify_earlier_revisions(self._session, self._checks)
            self._verified_under = rules

    async def _collect(self, running: _Running) -> None:
        session = self._session
        self._running, failure = None, None
        try:
            while self._verified:
                await session.journal.keep_content(*self._verified.popitem())
            if rendered := running.task.result():
                session.note_secrets(rendered.content.secret_strings)
                await session.journal.keep_content(rendered.assessed.content, rendered.content)
                session.ledger.assessed = rendered.assessed
                self._renders_again = False
        except (Failure, StatusError) as error:
            failure = as_failure(error)
        self._note_end(running, failure)

    def _note_end(self, running: _Running, failure: Failure | None) -> None:
        session, fetch, started_at = self._session, running.fetch, running.started_at
        # Move `source_seen_at` only on news, or units that wait for each other would ask for checks forever.
        if started_at >= self._needed_at and not self.last.is_current:
            session.source_seen_at = max(started_at, fetch.resolved_at)
        elif fetch.revision != self.last.revision:  # all units that shared the lookup get the same time
            session.source_seen_at = max(session.source_seen_at, fetch.resolved_at or started_at)
        state = CheckState.FAILED if failure else CheckState.RENDERED
        self.last = SourceCheck(
            state if started_at >= self._needed_at else CheckState.OUTDATED,
            fetch.revision,
            failure,
            fetch.declares,
            fetch.cluster_version,
            started_at,
            max(self.last.complete_until, running.not_before),
        )
        crowd = len(session.shared.neighbours.by_mark)
        self._schedule.note_end(session.unit, failure, fetch.resolved_at, crowd, time.monotonic())

    async def _select_again(self) -> list[Selection] | None:
        """What the dynamic NamespaceSelectors select now, or None if the last render selected the same."""
        session = self._session
        unit, ledger = session.unit, session.ledger
        # During a hold, another selection would be new content, and so bring the rejected commit back.
        if not unit.layout or ledger.held:
            return None
        releases = await releases_of(session, ledger.assessed)
        if not (before := [each for release in releases for each in release.selections]):
            return None
        live = await session.shared.observer.namespaces(unit.mark)
        now = [select(each.selector, live) for each in before]
        return None if now == before else now

    async def _digest_listings(self) -> str:
        """Digest what an app set's `forEach` depends on besides the source's files."""
        session = self._session
        if not session.unit.is_app_set:
            return ""
        return digest(
            [await listable_clusters(session), session.unit.policy.allow_empty], session.ledger.salt
        )

    async def _digest_inputs(self) -> str:
        """Digest all that a render depends on besides the source's files, and watch the objects it reads."""
        unit, observer = self._session.unit, self._session.shared.home_observer
        spec = unit.spec
        versions = [
            await observer.version_of(unit.mark, f"{kind.lower()}s", unit.namespace, name)
            for kind, name in sorted(render_references(spec.source))
        ]
        if unit.cluster:  # its other watches are on the remote cluster, which `Loop` tidies
            observer.watches.drop_unused(unit.mark)
        looks_up_with = spec.allow.to_json(), unit.policy.adopt, unit.user
        inputs = spec.source.to_json(), unit.destination, spec.registry_auth, versions, looks_up_with
        metadata = spec.destination.namespace_metadata
        optional = unit.layout and vars(unit.layout), metadata and metadata.to_json(), unit.cluster_variables
        more = [each for each in (*optional, await signing_inputs(self._session)) if each]
        return digest([inputs, *more] if more else inputs, self._session.ledger.salt)
