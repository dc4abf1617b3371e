"""Recent events, and the watches that read them.

A watch is only a position in the one shared history. So a slow reader holds no memory, and it cannot
skip an event: once the history has dropped one that it has not read, it ends.
"""

import asyncio
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Literal, Self

from forestay.storage.errors import Compacted
from forestay.storage.objects import Stored

MOST_EVENTS = 10_000
MOST_BYTES = 24 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class Event:
    type: Literal["ADDED", "MODIFIED", "DELETED"]
    revision: int
    new: Stored | None
    old: Stored | None
    """As it was, with the resourceVersion that it had. `old.at(revision)` gives it the event's."""


@dataclass
class _Log:
    """The events of one resource."""

    complete_after: int
    events: deque[Event] = field(default_factory=deque)
    waiting: set[asyncio.Future[bool]] = field(default_factory=set)

    def wake(self) -> None:
        for waiter in self.waiting:
            _wake(waiter, True)


def _wake(waiter: asyncio.Future[bool], has_grown: bool) -> None:
    if not waiter.done():
        waiter.set_result(has_grown)


class History:
    def __init__(self, complete_after: int, revision: int) -> None:
        self.revision = revision
        """Every event up to this one has been added."""
        self.closed = False
        self.logs: defaultdict[str, _Log] = defaultdict(lambda: _Log(complete_after))
        self._oldest_first: deque[_Log] = deque()
        self._bytes = 0

    def add(self, resource: str, event: Event) -> None:
        log = self.logs[resource]
        log.events.append(event)
        log.wake()
        self._oldest_first.append(log)
        self._bytes += _weight(event)
        while len(self._oldest_first) > MOST_EVENTS or self._bytes > MOST_BYTES:
            log = self._oldest_first.popleft()
            dropped = log.events.popleft()
            log.complete_after = dropped.revision
            self._bytes -= _weight(dropped)

    def close(self) -> None:
        self.closed = True
        self._oldest_first.clear()
        for log in self.logs.values():
            log.events.clear()
            log.wake()


def _weight(event: Event) -> int:
    # The new object costs nothing more: it is in the cache, or is the old one of a later event.
    return len(event.old.data) if event.old else 0


class Watch:
    """The events of one resource after a revision, each once and in order."""

    def __init__(self, history: History, resource: str, since: int) -> None:
        self.revision = since
        """The bookmark: `next` has returned every event up to here."""
        self._history = history
        self._log = history.logs[resource]
        self._check_complete()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """There is nothing to release, as the history does not know its readers."""

    async def next(self, timeout: float | None = None) -> list[Event]:
        """Wait for the next events; there are none if `timeout` passes first. Cancelling loses nothing.

        Raises Compacted if the reader fell too far behind, or the cache had to load afresh.
        """
        # A bare future and timer: each event wakes every watcher, and asyncio's own helpers doubled the cost.
        loop = asyncio.get_running_loop()
        end, may_wait = None if timeout is None else loop.time() + timeout, True
        while not (unread := self._unread()) and may_wait:
            waiter: asyncio.Future[bool] = loop.create_future()
            timer = None if end is None else loop.call_at(end, _wake, waiter, False)
            self._log.waiting.add(waiter)
            try:
                may_wait = await waiter
            finally:
                self._log.waiting.remove(waiter)
                if timer:
                    timer.cancel()
        self.revision = max(self.revision, self._history.revision)
        return unread

    def _unread(self) -> list[Event]:
        self._check_complete()
        unread = []
        for event in reversed(self._log.events):
            if event.revision <= self.revision:
                break
            unread.append(event)
        return unread[::-1]

    def _check_complete(self) -> None:
        if self._history.closed or self.revision < self._log.complete_after:
            raise Compacted(f"the changes since revision {self.revision} are no longer kept")
