"""Watches: the first state, then each event once and in order, with bookmarks between."""

import asyncio
import random
from collections.abc import AsyncIterator, Hashable, Iterable
from contextlib import asynccontextmanager

import orjson
from aiohttp import web

from forestay.api.model import Json, Kind
from forestay.api.names import API_VERSION
from forestay.apiserver.http import options
from forestay.apiserver.http.exchange import Exchange, Stream, chunks
from forestay.apiserver.http.forms import JSON, Form
from forestay.apiserver.http.options import WatchOptions
from forestay.apiserver.listing import Listing, Position, Selection, list_page
from forestay.apiserver.objects.failures import from_storage
from forestay.storage.cache import Event, Watch
from forestay.storage.errors import Compacted, FutureRevision
from forestay.storage.objects import Stored
from forestay.storage.open import Storage

_BOOKMARK_SECONDS = 60
_SHORTEST_DEFAULT_SECONDS = 1800
_MOST_EVENTS_AT_ONCE = 4
_SHARED_LINE_BYTES = 4 * 1024 * 1024


class _SharedLines:
    """The latest events, each encoded once for all who watch in the same form."""

    def __init__(self) -> None:
        self._lines: dict[Hashable, bytes] = {}
        self._size = 0

    def line(
        self, kind: Kind, form: Form, event_type: str, stored: Stored, revision: int, columns: bool
    ) -> bytes:
        key = stored.key, revision, event_type, form, columns
        if (line := self._lines.get(key)) is None:
            data = stored.data if revision == stored.revision else stored.at(revision).data
            line = _line(event_type, form.of_object(kind, data, columns=columns))
            if self._size > _SHARED_LINE_BYTES:
                self._lines, self._size = {}, 0
            self._lines[key] = line
            self._size += len(line)
        return line


class _Watcher:
    """What one client gets."""

    def __init__(
        self, kind: Kind, form: Form, selection: Selection, stream: Stream, shared: _SharedLines
    ) -> None:
        self._kind = kind
        self._form = form
        self._selection = selection
        self._stream = stream
        self._shared = shared
        self._has_sent_columns = form.conversion != "Table"

    async def send_initial(self, listing: Listing, mark_end: bool) -> None:
        await self._send(self._own_line("ADDED", stored.data) for stored in listing.items)
        listing.items.clear()  # the watch may last for hours, and these may be replaced long before
        if mark_end:
            await self._send_bookmark(
                listing.revision, {"annotations": {"k8s.io/initial-events-end": "true"}}
            )

    async def follow(self, watch: Watch, asked: WatchOptions) -> None:
        clock = asyncio.get_running_loop().time
        # A spread keeps the clients of a restarted server from all coming back at once.
        end = clock() + (asked.seconds or _SHORTEST_DEFAULT_SECONDS * (1 + random.random()))
        while clock() < end:
            due = min(clock() + _BOOKMARK_SECONDS, end)
            while (left := due - clock()) > 0:
                events = await watch.next(left, self._send_at_once)
                await self._send(filter(None, map(self._event_line, events)))
            if asked.bookmarks:
                await self._send_bookmark(watch.revision, {})

    def _send_at_once(self, events: list[Event]) -> bool:
        """Whether they are sent. Many events, or a reader that lags, are left to `follow`."""
        if len(events) > _MOST_EVENTS_AT_ONCE or not self._has_sent_columns:
            return False
        return self._stream.write_at_once(b"".join(filter(None, map(self._event_line, events))))

    def _event_line(self, event: Event) -> bytes | None:
        """An object that enters the selection is added, and one that leaves it is deleted."""
        old = event.old if event.old and self._selection.matches(event.old) else None
        new = event.new if event.new and self._selection.matches(event.new) else None
        if not (shown := new or old):
            return None
        event_type = "MODIFIED" if new and old else "ADDED" if new else "DELETED"
        return self._shared.line(self._kind, self._form, event_type, shown, event.revision, self._columns())

    async def _send_bookmark(self, revision: int, more: Json) -> None:
        metadata = {"resourceVersion": str(revision)} | more
        obj = {"apiVersion": API_VERSION, "kind": self._kind.name, "metadata": metadata}
        await self._stream.write(self._own_line("BOOKMARK", orjson.dumps(obj)))

    def _own_line(self, event_type: str, data: bytes) -> bytes:
        return _line(event_type, self._form.of_object(self._kind, data, columns=self._columns()))

    def _columns(self) -> bool:
        """Only the first table of a watch describes its columns."""
        first, self._has_sent_columns = not self._has_sent_columns, True
        return first

    async def _send(self, lines: Iterable[bytes]) -> None:
        for chunk in chunks(lines):
            await self._stream.write(chunk)


class Watches:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._shared = _SharedLines()
        self._open: set[asyncio.Timeout] = set()
        self._ending = False

    def end_all(self) -> None:
        """End each watch between two events, so that its client carries on with another replica."""
        self._ending = True
        for scope in self._open:
            if not scope.expired():
                scope.reschedule(0)

    async def serve(self, exchange: Exchange, kind: Kind) -> web.StreamResponse:
        form, selection = exchange.form("watch"), options.selection(exchange.target)
        asked = options.watch(exchange.target.query)
        stream = Stream(exchange, web.StreamResponse(headers={"Content-Type": JSON}))
        try:
            start = await self._starting_point(selection, asked)
            watch = self._storage.cache.watch(selection.resource, start.revision)
        except (Compacted, FutureRevision) as error:
            async with stream:
                await stream.write(_error_line(error))
            return stream.response

        watcher = _Watcher(kind, form, selection, stream, self._shared)
        async with stream:
            try:
                async with self._until_shutdown():
                    with watch:
                        await watcher.send_initial(start, asked.mark_initial_end)
                        await watcher.follow(watch, asked)
            except Compacted as error:
                await stream.write(_error_line(error))
        return stream.response

    async def _starting_point(self, selection: Selection, asked: WatchOptions) -> Listing:
        if asked.initial_events:
            return await list_page(self._storage, selection, Position(asked.revision))
        if asked.revision:
            return Listing([], asked.revision)
        await self._storage.cache.catch_up(asked.revision)
        return Listing([], self._storage.cache.list(selection.resource, selection.namespace).revision)

    @asynccontextmanager
    async def _until_shutdown(self) -> AsyncIterator[None]:
        scope = asyncio.timeout(0 if self._ending else None)
        try:
            async with scope:
                self._open.add(scope)
                yield
        except TimeoutError:
            if not scope.expired():
                raise
        finally:
            self._open.discard(scope)


def _line(event_type: str, data: bytes) -> bytes:
    return b'{"type":"%s","object":%s}\n' % (event_type.encode(), data.rstrip(b"\n"))


def _error_line(error: Compacted | FutureRevision) -> bytes:
    """Inside a 200, because some clients retry an HTTP 410 with the same resourceVersion."""
    return _line("ERROR", orjson.dumps(from_storage(error).to_status()))
