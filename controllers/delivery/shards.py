"""Which replica delivers what.

Objects that follow one repository share a shard, and so a replica: one fetch serves them, and they can ask
each other to look at a commit before anything is pruned. An object runs in the shard that its status
names. When its repository changes, that shard stops it and only then names the next, so no two ever run it.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from typing import Generic, NamedTuple, Self, TypeVar

from forestay.api.model import Json
from forestay.api.repository_names import repository_key
from forestay.delivery.engine.cluster_connection import Passes
from forestay.kube.objects import dig
from forestay.storage.database import Fence

J = TypeVar("J", bound=Hashable)

SHARDS = 16
"""Replicas of different releases run side by side, so neither this nor the hash may change."""


def shard_lease(shard: int) -> str:
    return f"delivery-{shard}"


class Placement(NamedTuple):
    stored: int | None
    wanted: int

    @classmethod
    def of(cls, body: Json) -> Self:
        url, stored = dig(body, "spec", "source", "repoURL"), dig(body, "status", "shard")
        key = (
            repository_key(url) if isinstance(url, str) else "{namespace}/{name}".format_map(body["metadata"])
        )
        wanted = int.from_bytes(hashlib.sha256(key.encode(errors="replace")).digest()[:8]) % SHARDS
        return cls(stored if stored in range(SHARDS) else None, wanted)

    @property
    def shard(self) -> int:
        """The shard that is responsible for the object now."""
        return self.wanted if self.stored is None else self.stored


class Shards(Generic[J]):
    """The shards whose leases this replica holds, and the jobs that are running in them."""

    def __init__(self) -> None:
        self.fences: dict[int, Fence] = {}
        self._running: dict[J, tuple[int, Passes, asyncio.Event]] = {}

    @asynccontextmanager
    async def running(self, job: J, shard: int) -> AsyncIterator[None]:
        """Raises Interrupted if the job is stopped."""
        _, passes, ended = self._running[job] = shard, Passes(), asyncio.Event()
        try:
            async with passes.passing():
                yield
        finally:
            del self._running[job]
            ended.set()

    async def stop(self, is_meant: Callable[[J, int], bool]) -> None:
        """Cancel the jobs that match, and wait for them to end. Each step of delivery is safe to repeat."""
        meant = [each for job, each in self._running.items() if is_meant(job, each[0])]
        for _, passes, _ in meant:
            passes.interrupt()
        for _, _, ended in meant:
            await ended.wait()
