"""Keep a collection of cluster objects in memory, current through a watch."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Generic, NoReturn, TypeVar

from forestay.api.errors import StatusError
from forestay.api.model import Json
from forestay.kube.answers import Tally, TooLarge
from forestay.kube.client import LONGEST_THROTTLE_SECONDS, WATCH_SECONDS, Cluster, Params
from forestay.kube.objects import is_before
from forestay.kube.pacing import in_batches

log = logging.getLogger(__name__)

T = TypeVar("T")
Key = tuple[str, str]
"""Namespace (empty where there is none) and name."""

_FIRST_RETRY_SECONDS = 0.2
_LONGEST_RETRY_SECONDS = 10.0
_CATCH_UP_SECONDS = 1


class Informer(Generic[T]):
    """Caches `keep(object)` for each object, and calls `on_change(old, new)` when that value changes."""

    def __init__(
        self,
        cluster: Cluster,
        path: str,
        keep: Callable[[Json], T],
        *,
        params: Params | None = None,
        on_change: Callable[[T | None, T | None], None] = lambda old, new: None,
    ) -> None:
        self.items: dict[Key, T] = {}
        self.synced = asyncio.Event()
        """Set once the first list is complete. Until then, absence from `items` means nothing."""
        self.error: StatusError | None = None
        """Why `items` may be out of date now."""
        self._cluster = cluster
        self._path = path
        self._keep = keep
        self._params = params
        self._on_change = on_change
        self._version = ""
        self._advanced = asyncio.Event()

    @cached_property
    def _tally(self) -> Tally:
        return Tally(self._cluster.room)

    @property
    def is_current(self) -> bool:
        return self.synced.is_set() and self.error is None

    async def reach(self, version: str, seconds: float) -> None:
        """Wait up to `seconds` for `items` to include the write with this resourceVersion."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self.error and is_before(self._version, version):
                    await self._advanced.wait()

    async def run(self) -> NoReturn:
        """List, then watch. A failed watch resumes from the last version seen, and only a 410 lists again."""
        try:
            await self._follow()
        finally:
            self._tally.keep_only(())

    async def _follow(self) -> NoReturn:
        delay, must_list = _FIRST_RETRY_SECONDS, True
        while True:
            try:
                await (self._list() if must_list else self._catch_up())
                must_list = False
                while True:
                    await self._watch(WATCH_SECONDS)
                    delay = _FIRST_RETRY_SECONDS
            except StatusError as error:
                if error.code == 410:
                    must_list = True
                else:
                    must_list |= isinstance(error, TooLarge)  # the watch would meet the same event again
                    if self.error is None:
                        log.warning("cannot follow %s: %s", self._path, error)
                    self.error = error
                asked = min(error.throttled_for or 0, LONGEST_THROTTLE_SECONDS)
            await asyncio.sleep(max(delay, asked))
            delay = min(delay * 2, _LONGEST_RETRY_SECONDS)

    async def _catch_up(self) -> None:
        """Take in what was missed, and only then clear `error`.

        A watch does not say when it has sent its backlog, so this one is short and is read to its end.
        """
        page = await self._cluster.request("GET", self._path, params={**(self._params or {}), "limit": "1"})
        newest = page["metadata"]["resourceVersion"]
        if is_before(newest, self._version):
            # The cluster was restored or replaced. It would accept the watch, and send nothing.
            raise StatusError(410, "Expired", f"the cluster has gone back to version {newest}")
        if newest != self._version:
            await self._watch(_CATCH_UP_SECONDS)
        self.error = None

    async def _list(self) -> None:
        listed: dict[Key, T] = {}
        self._tally.keep_only(self.items)  # without what a failed list had read
        version = ""
        async for page in self._cluster.pages(self._path, self._params):
            version = page["metadata"]["resourceVersion"]
            # The items of a built-in kind's list do not say what they are.
            type_fields = {"apiVersion": page["apiVersion"], "kind": page["kind"].removesuffix("List")}
            async for batch in in_batches(page["items"] or ()):
                for item in batch:
                    self._tally.put(_key(item), item)
                listed |= {_key(item): self._keep(type_fields | item) for item in batch}
        self._tally.keep_only(listed)
        for key in self.items.keys() - listed.keys():
            self._store(key, None)
        async for pairs in in_batches(listed.items()):
            for key, item in pairs:
                self._store(key, item)
        self.error = None
        self.synced.set()
        self._advance(version)

    async def _watch(self, seconds: int) -> None:
        async for event in self._cluster.watch(self._path, self._version, self._params, seconds):
            body = event["object"]
            if event["type"] == "DELETED":
                self._tally.remove(_key(body))
                self._store(_key(body), None)
            elif event["type"] != "BOOKMARK":
                self._tally.put(_key(body), body)
                self._store(_key(body), self._keep(body))
            self._advance(body["metadata"]["resourceVersion"])

    def _advance(self, version: str) -> None:
        self._version = version
        self._advanced.set()
        self._advanced.clear()

    def _store(self, key: Key, new: T | None) -> None:
        old = self.items.pop(key, None)
        if new is not None:
            self.items[key] = new
        if old != new:
            self._on_change(old, new)


def _key(body: Json) -> Key:
    return body["metadata"].get("namespace", ""), body["metadata"]["name"]
