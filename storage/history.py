"""Recent events, and the watches that read them.

A watch is only a position in the one shared history. So a slow reader holds no memory, and it cannot
skip an event: once the history has dropped one that it has not read, it ends.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, Self

from forestay.storage.errors import Compacted
from forestay.storage.objects import Stored

MOST_EVENTS = 10_000
MOST_BYTES = 24 * 1024 * 1024
MOST_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Event:
    type: Literal["ADDED", "MODIFIED", "DELETED"]
    revision: int
    new: Stored | None
    old: Stored | None
    """As it was, with the resourceVersion that it had. `old.at(revision)` gives it the event's."""


Taker = Callable[[list[Event]], bool]


@dataclass
class _Log:
    """The events of one resource."""

    complete_after: int
    events: deque[Event] = field(default_factory=deque)
    waiting: set[Callable[[], None]] = field(default_factory=set)
    _is_due: bool = False

    def wake(self) -> None:
        """A moment later, so that a burst of events reaches each reader in one piece."""
        if self.waiting and not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_soon(self._tell)

    def _tell(self) -> None:
        self._is_due = False
        for tell in list(self.waiting):
            tell()


class History:
    def __init__(self, complete_after: int, revision: int) -> None:
        self.revision = revision
        """Every event up to this one has been added."""
        self.closed = False
        self.logs: defaultdict[str, _Log] = defaultdict(lambda: _Log(complete_after))
        self._oldest_first: deque[tuple[float, _Log]] = deque()
        self._bytes = 0

    def add(self, resource: str, event: Event) -> None:
        log, now, kept = self.logs[resource], time.monotonic(), self._oldest_first
        log.events.append(event)
        log.wake()
        kept.append((now, log))
        self._bytes += _weight(event)
        while kept and (
            len(kept) > MOST_EVENTS or self._bytes > MOST_BYTES or kept[0][0] < now - MOST_SECONDS
        ):
            _, log = kept.popleft()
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

    async def next(self, timeout: float | None = None, take: Taker | None = None) -> list[Event]:
        """Wait for the next events; there are none if `timeout` passes first. Cancelling loses nothing.

        Events that come during the wait are offered to `take`, and the wait goes on if it says that it has
        dealt with them. That spares waking a task for each watcher at each event.

        Raises Compacted if the reader fell too far behind, or the cache had to load afresh.
        """
        if not self._unread():
            has_news = asyncio.Event()
            tell = partial(self._offer, take, has_news)
            self._log.waiting.add(tell)
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(timeout):
                        await has_news.wait()
            finally:
                self._log.waiting.remove(tell)
        unread = self._unread()
        self.revision = max(self.revision, self._history.revision)
        return unread

    def _offer(self, take: Taker | None, has_news: asyncio.Event) -> None:
        with suppress(Exception):  # it must not reach other readers, and this one's task will meet it again
            if not (unread := self._unread()) or (take and take(unread)):
                self.revision = max(self.revision, self._history.revision)
                return
        has_news.set()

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
