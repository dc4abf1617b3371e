"""Apply the `healthChecks` of a unit and its Policies. Each version of an object is evaluated once."""

import time
from typing import NamedTuple

from forestay.admission.cel.evaluator import TooCostly
from forestay.api.health_checks import HealthCheck, check_for
from forestay.delivery.health.custom import health_by
from forestay.delivery.health.seen import Seen
from forestay.delivery.health.verdict import MISSING, Health, failing
from forestay.delivery.model.desired import Target
from forestay.delivery.runtime.session import Session
from forestay.kube.objects import ObjectRef, is_before

# A check that overran is not tried on the next object at once, or one unit could keep a worker busy for good.
_REST_SECONDS = 300


class _Result(NamedTuple):
    check: HealthCheck
    version: str
    health: Health


class CustomHealth:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._lists: list[list[HealthCheck]] = []
        self._results: dict[ObjectRef, _Result] = {}
        self._overran: dict[str, tuple[float, Health]] = {}

    async def learn(self) -> None:
        """Find out which checks hold now. Call this before `check_of`."""
        session, now = self._session, time.monotonic()
        rules = await session.shared.policies.rules_for(session.unit.namespace)
        lists = session.unit.spec.health_checks, *(policy.spec.health_checks for policy in rules.policies)
        self._lists = [each for each in lists if each]
        self._results = {ref: each for ref, each in self._results.items() if ref in session.journal.inventory}
        self._overran = {key: each for key, each in self._overran.items() if each[0] > now}

    def check_of(self, ref: ObjectRef) -> HealthCheck | None:
        return check_for(ref.group, ref.kind, self._lists)

    async def health(self, check: HealthCheck, target: Target, seen: Seen) -> Health:
        session, ref = self._session, target.ref
        observer = session.shared.observer
        newest = await observer.latest_version(session.unit.mark, target.resource, ref)
        known = self._results.get(ref)
        versions = filter(None, (seen.version, newest))
        if known and known.check == check and not any(is_before(known.version, each) for each in versions):
            return known.health
        key = check.model_dump_json()
        async with observer.health_turn:
            if key not in self._overran:
                if (body := await session.shared.cluster.find(target.path)) is None:
                    return MISSING
                try:
                    health = await health_by(check, body, session.shared.renderer.sources.limits)
                    self._results[ref] = _Result(check, body["metadata"]["resourceVersion"], health)
                    return health
                except TooCostly as error:
                    health = failing(f"its health check was stopped: {error}")
                    self._overran[key] = time.monotonic() + _REST_SECONDS, health
        until, health = self._overran[key]
        session.again_in(max(until - time.monotonic(), 0))
        return health
