"""Keep a collection of cluster objects in memory, current through a watch."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, NoReturn, TypeVar

from forestay.api.errors import StatusError
from forestay.api.model import Json
from forestay.kube.client import Cluster, Params
from forestay.kube.objects import is_before
from forestay.kube.pacing import in_batches

log = logging.getLogger(__name__)

T = TypeVar("T")
Key = tuple[str, str]
"""Namespace (empty where there is none) and name."""

_FIRST_RETRY_SECONDS = 0.2
_LONGEST_RETRY_SECONDS = 10.0


class Informer(Generic[T]):
    """Holds what `keep` makes of each object, and calls `on_change(old, new)` when that changes."""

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
        """Set once a whole list has arrived. Until then `items` proves nothing."""
        self.error: StatusError | None = None
        """Why `items` may be out of date now."""
        self._cluster = cluster
        self._path = path
        self._keep = keep
        self._params = params
        self._on_change = on_change
        self._version = ""
        self._advanced = asyncio.Event()

    async def reach(self, version: str, seconds: float) -> None:
        """Wait, but no longer than that, for `items` to show the write that got this resourceVersion."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self.error and is_before(self._version, version):
                    await self._advanced.wait()

    async def run(self) -> NoReturn:
        delay = _FIRST_RETRY_SECONDS
        while True:
            try:
                version = await self._list()
                while True:
                    version = await self._watch(version)
                    delay = _FIRST_RETRY_SECONDS
            except StatusError as error:
                if error.code != 410:
                    if self.error is None:
                        log.warning("cannot follow %s: %s", self._path, error)
                    self.error = error
            await asyncio.sleep(delay)
            delay = min(delay * 2, _LONGEST_RETRY_SECONDS)

    async def _list(self) -> str:
        listed: dict[Key, T] = {}
        version = ""
        async for page in self._cluster.pages(self._path, self._params):
            version = page["metadata"]["resourceVersion"]
            # The items of a built-in kind's list do not say what they are.
            type_fields = {"apiVersion": page["apiVersion"], "kind": page["kind"].removesuffix("List")}
            async for batch in in_batches(page["items"] or ()):
                listed |= {_key(item): self._keep(type_fields | item) for item in batch}
        for key in self.items.keys() - listed.keys():
            self._store(key, None)
        async for pairs in in_batches(listed.items()):
            for key, item in pairs:
                self._store(key, item)
        self.error = None
        self.synced.set()
        self._advance(version)
        return version

    async def _watch(self, version: str) -> str:
        async for event in self._cluster.watch(self._path, version, self._params):
            body = event["object"]
            version = body["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                self._store(_key(body), None if event["type"] == "DELETED" else self._keep(body))
            self._advance(version)
        return version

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
