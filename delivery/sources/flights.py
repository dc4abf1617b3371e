"""Merge concurrent fetches of one thing, like Go's singleflight. Each caller's Policies judge every URL."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from forestay.admission.policy.endpoints import Contact
from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable

Visit = str | Contact
"""A URL that is about to be fetched, or a connection that is about to be made for one."""
Permit = Callable[[Visit], None]
Answer = TypeVar("Answer")

# How long a failed fetch is reused: simultaneous callers share it, and a retry asks the server again.
FAILURE_SECONDS = 2.0
_KEPT_SECONDS = 3600
_AT_ONCE = 32
# A steady stream of callers would keep the server busy without a break. So after a shared fetch, the next one
# waits this long for each caller that shared it, and more callers can join meanwhile.
_GATHER_SECONDS = 0.05
_LONGEST_GATHER_SECONDS = 2.0


class _Flight:
    task: asyncio.Task[Any]

    def __init__(self, permit: Permit) -> None:
        self.started = math.inf
        self.ended = math.inf
        self.visits: list[Visit] = []
        self.refused = False
        self.joined = 0
        self._permit = permit

    def permit(self, visit: Visit) -> None:
        if visit not in self.visits:
            self.visits.append(visit)
        try:
            self._permit(visit)
        except Exception:
            self.refused = True
            raise

    def serves(self, asked: float, max_age: float | None) -> bool:
        if self.refused or self.task.cancelled():
            return False
        if max_age is None:
            return not self.task.done()
        if self.task.done() and self.task.exception() and asked - self.ended > FAILURE_SECONDS:
            return False
        return asked - self.started <= max_age


class Flights:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._flights: dict[Hashable, _Flight] = {}
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def join(
        self,
        key: Hashable,
        subject: str,
        permit: Permit,
        work: Callable[[Permit], Awaitable[Answer]],
        max_age: float | None = None,
    ) -> Answer:
        """Share work that started within `max_age` seconds, or without that, work that is still running."""
        asked = time.monotonic()
        while True:
            flight = self._flights.get(key)
            ours = flight is None or not flight.serves(asked, max_age)
            if flight is None or ours:
                flight = self._start(key, subject, permit, work)
                if max_age is None:  # its result is not reused
                    flight.task.add_done_callback(partial(self._forget, key))
            if not flight.task.done():
                flight.joined += not ours
                await asyncio.wait([flight.task])  # unlike a plain await, this leaves it running for others
            if not ours:
                for visit in flight.visits:
                    permit(visit)
            if ours or not flight.refused:
                answer: Answer = flight.task.result()
                return answer

    def _start(
        self, key: Hashable, subject: str, permit: Permit, work: Callable[[Permit], Awaitable[Any]]
    ) -> _Flight:
        earlier = self._flights.pop(key, None)
        self._forget_old()
        flight = self._flights[key] = _Flight(permit)
        flight.task = asyncio.create_task(self._fly(flight, earlier, subject, work))
        flight.task.add_done_callback(lambda task: task.cancelled() or task.exception())  # marks it as seen
        return flight

    async def _fly(
        self, flight: _Flight, earlier: _Flight | None, subject: str, work: Callable[[Permit], Awaitable[Any]]
    ) -> Any:
        if earlier:
            await asyncio.wait([earlier.task])  # whoever asks meanwhile joins this flight
            pause = min(earlier.joined * _GATHER_SECONDS, _LONGEST_GATHER_SECONDS)
            await asyncio.sleep(earlier.ended + pause - time.monotonic() if earlier.ended < math.inf else 0)
            earlier = None  # or a failure's traceback would keep every earlier flight in memory
        try:
            async with self._slots, asyncio.timeout(self._limits.fetch_seconds):
                flight.started = time.monotonic()
                return await work(flight.permit)
        except TimeoutError:
            message = f"fetching {subject} took longer than {self._limits.describe('fetch_seconds')}"
            raise Retryable(Reason.SOURCE_UNREACHABLE, message) from None
        finally:
            flight.ended = time.monotonic()

    def _forget(self, key: Hashable, ended: asyncio.Future[Any]) -> None:
        if (flight := self._flights.get(key)) and flight.task is ended:
            del self._flights[key]

    def _forget_old(self) -> None:
        for key, flight in list(islice(self._flights.items(), 2)):
            if time.monotonic() - flight.ended > _KEPT_SECONDS:
                del self._flights[key]
