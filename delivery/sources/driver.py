"""What each kind of source implements. `drivers.py` chooses one for a URL."""

from pathlib import Path
from typing import NamedTuple, Protocol


class Fetched(NamedTuple):
    path: Path
    """A repository's folder or a chart's archive. It is read-only, and lasts until the Fetcher closes."""
    revision: str
    """The full commit hash or digest."""


class Driver(Protocol):
    """One repository or chart. It is made from a `Remote`, which applies the Policies, limits and cache.

    `revision` is a branch, tag, version, commit or digest, or None for the source's default. What the server
    said about it up to `max_age` seconds ago may be used again.
    """

    async def fetch(self, revision: str | None, max_age: float) -> Fetched: ...

    async def resolve(self, revision: str | None, max_age: float) -> str:
        """The full commit hash or digest. Override this if the server can tell it without a download."""
        return (await self.fetch(revision, max_age)).revision


class ChartDriver(Driver, Protocol):
    async def versions(self, max_age: float) -> list[str]:
        """All that are published, in no order."""
