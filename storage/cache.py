"""Every object in memory, as encoded JSON, current through one watch on etcd.

etcd 3.4 cannot be trusted to say how far a watch has got. Instead every write of an object also puts one
marker key. Reading the marker gives the last revision that the watch must deliver, and once it has, the
cache is known to be right up to the revision of that read.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import aclosing, suppress
from itertools import groupby
from typing import NoReturn

from forestay.storage import layout, messages
from forestay.storage.database import Database
from forestay.storage.errors import FutureRevision, StorageError, Unavailable
from forestay.storage.etcd import CALL_SECONDS
from forestay.storage.history import Event as Event
from forestay.storage.history import History
from forestay.storage.history import Watch as Watch
from forestay.storage.index import Index
from forestay.storage.messages_pb2 import Change
from forestay.storage.objects import SCAN_BATCH, Key, Page, Stored, read_entry

log = logging.getLogger(__name__)

Subscriber = Callable[[Stored | None, Stored | None], None]

HEARTBEAT_SECONDS = 1.0
OUTAGE_SECONDS = 5.0
_RETRY_SECONDS = 0.2
_LOAD_BATCH_SECONDS = 20.0


class WatchCache:
    def __init__(self, database: Database) -> None:
        self.ready = asyncio.Event()
        """Set once the first load is done."""
        self._available = False
        self._database = database
        self._index = Index()
        self._history = History(0, 0)
        self._subscribers: defaultdict[str, tuple[Subscriber, ...]] = defaultdict(tuple)
        self._announced = 0
        self._progress = asyncio.Event()
        self._confirmed_at = 0.0
        self._problem = ""

    @property
    def available(self) -> bool:
        """False while starting, during a lasting outage, and while the guard refuses the store."""
        is_replaced = self._history.revision <= self._database.etcd.offset
        return self._available and not is_replaced and not self._database.guard.problem

    @property
    def announced(self) -> int:
        """Subscribers have heard of every change up to this revision."""
        return self._announced

    async def catch_up(self, revision: int | None = None) -> None:
        """Become at least as fresh as `revision`, or else as etcd is now."""
        if revision is not None and self.ready.is_set() and revision <= self._history.revision:
            return
        deadline = asyncio.get_running_loop().time() + CALL_SECONDS
        now, marker = await self._database.get(layout.MARKER)
        if revision is not None and revision > now:
            raise FutureRevision(f"revision {revision} is ahead of the current one, {now}")
        try:
            await self._reach(marker.mod_revision if marker else 1, deadline)
        except TimeoutError:
            raise Unavailable(self._problem or "the cache has not caught up with etcd yet") from None
        self._history.revision = max(self._history.revision, now)
        self._confirm()

    async def keep_pace(self, written: int) -> None:
        """Let a writer wait a while for its own write, or a stream of them would leave the cache behind."""
        if self.available:
            with suppress(TimeoutError):
                await self._reach(written, asyncio.get_running_loop().time() + CALL_SECONDS)

    async def _reach(self, revision: int, deadline: float) -> None:
        if self._announced < revision:
            async with asyncio.timeout_at(deadline):
                while self._announced < revision:
                    await self._progress.wait()

    def get(self, key: Key) -> Stored | None:
        self._require_ready()
        return self._index.get(key)

    def list(self, resource: str, namespace: str | None) -> Page:
        """The last known state, also while etcd is away."""
        self._require_ready()
        return Page(self._index.select(resource, namespace), self._history.revision)

    def watch(self, resource: str, since: int) -> Watch:
        """Raises Compacted if `since` is too old. If it is ahead of this cache, the watch waits."""
        self._require_ready()
        return Watch(self._history, resource, since)

    def subscribe(self, resource: str, on_change: Subscriber) -> None:
        """Call `on_change(old, new)` for what exists now and for every later change, across reloads."""
        self._subscribers[resource] += (on_change,)
        for stored in self._index.select(resource, None):
            _tell([on_change], None, stored)

    async def follow(self) -> NoReturn:
        loaded = False
        while True:
            try:
                if not loaded:
                    await self._load()
                    loaded = True
                await self._apply_changes()
                loaded = False
                continue
            except Unavailable as error:
                self._note(error)
            except StorageError as error:
                self._note(error)
                loaded = False
            await asyncio.sleep(_RETRY_SECONDS)

    async def keep_checking(self) -> NoReturn:
        """Keep `available` true to the facts and move bookmarks forward, with reads only."""
        await self.ready.wait()
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            try:
                await self.catch_up()
            except StorageError as error:
                if self._available and time.monotonic() - self._confirmed_at > OUTAGE_SECONDS:
                    log.error("storage is unavailable: %s", error)
                    self._available = False

    def _require_ready(self) -> None:
        # An empty answer would say that nothing exists.
        if not self.ready.is_set():
            raise Unavailable(self._problem or "the cache has not loaded from etcd yet")

    def _note(self, error: StorageError) -> None:
        if not self._problem and not self._database.guard.problem:  # the guard speaks for itself
            log.warning("the cache is not following etcd: %s", error)
        self._problem = str(error)

    def _confirm(self) -> None:
        if not self._available and self._confirmed_at:
            log.info("storage is available again")
        self._available, self._confirmed_at, self._problem = True, time.monotonic(), ""

    async def _load(self) -> None:
        now, marker = await self._database.get(layout.MARKER)
        before, index, pause = self._index, Index(), _Pacer()
        async for _, found in self._database.scan(
            layout.OBJECTS, batch=SCAN_BATCH, revision=now, seconds=_LOAD_BATCH_SECONDS
        ):
            for stored in (read_entry(entry) for entry in found.entries if entry.key != layout.MARKER):
                known = before.get(stored.key)
                index.put(known if known and known.revision == stored.revision else stored)
                await pause()

        self._database.guard.saw(marker.mod_revision if marker else 0)
        self._history.close()
        revision = max(now, self._history.revision)
        self._index, self._history = index, History(marker.mod_revision if marker else 0, revision)
        # Whoever subscribes from here on starts from the new index.
        subscribers = self._subscribers.copy()
        for resource, old, new in _differences(before, index):
            _tell(subscribers[resource], old, new)
            await pause()
        self.ready.set()
        self._confirm()
        self._announce(now)

    async def _apply_changes(self) -> None:
        """Return if the store is replaced or wiped, which must not pass for the deletion of objects."""
        await self._database.read()  # a watch by itself would follow any store
        # Start one revision early: etcd leaves out a deletion made at the very revision it compacted to.
        start = self._history.revision
        stream = self._database.etcd.watch(layout.OBJECTS, start, messages.end_of(layout.OBJECTS))
        pause = _Pacer()
        async with aclosing(stream):
            async for batch in stream:
                for revision, group in groupby(batch, lambda change: change.entry.mod_revision):
                    if revision > start:
                        changes = list(group)
                        for marker in (each for each in changes if each.entry.key == layout.MARKER):
                            if marker.deleted or marker.entry.value:
                                return
                            self._database.guard.saw(revision, revision)
                        self._apply(revision, [each for each in changes if each.entry.key != layout.MARKER])
                        await pause()

    def _apply(self, revision: int, changes: Iterable[Change]) -> None:
        events = []
        for change in changes:
            if not change.deleted:
                new = read_entry(change.entry)
                old = self._index.put(new)
                events.append((new.key.resource, Event("MODIFIED" if old else "ADDED", revision, new, old)))
            elif old := self._index.remove(layout.parse_object_key(change.entry.key)):
                events.append((old.key.resource, Event("DELETED", revision, None, old)))
        self._history.revision = max(self._history.revision, revision)
        for resource, event in events:
            self._history.add(resource, event)
            _tell(self._subscribers[resource], event.old, event.new)
        self._announce(revision)

    def _announce(self, revision: int) -> None:
        self._announced = revision
        self._progress.set()
        self._progress.clear()


class _Pacer:
    """Lets other tasks run during a long stretch of work."""

    def __init__(self) -> None:
        self._due = 0.0

    async def __call__(self) -> None:
        if time.monotonic() > self._due:
            await asyncio.sleep(0)
            self._due = time.monotonic() + 0.005


def _differences(before: Index, after: Index) -> Iterator[tuple[str, Stored | None, Stored | None]]:
    for gone in before.everything():
        if after.get(gone.key) is None:
            yield gone.key.resource, gone, None
    for new in after.everything():
        if (old := before.get(new.key)) is not new:
            yield new.key.resource, old, new


def _tell(subscribers: Sequence[Subscriber], old: Stored | None, new: Stored | None) -> None:
    for subscriber in subscribers:
        try:
            subscriber(old, new)
        except Exception:
            log.exception("a subscriber failed on %s", next(each.key for each in (new, old) if each))
