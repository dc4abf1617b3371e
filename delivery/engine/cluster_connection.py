"""What the units of one cluster share, for as long as one connection to it lasts."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from forestay.delivery.runtime.session import Shared

log = logging.getLogger(__name__)


class Interrupted(Exception):
    """The pass was ended from outside, as a crash would end it."""


class Passes:
    """The passes running against one cluster, so that they can be interrupted when its connection ends."""

    def __init__(self) -> None:
        self._limits: set[asyncio.Timeout] = set()

    @asynccontextmanager
    async def passing(self) -> AsyncIterator[None]:
        limit = asyncio.timeout(None)
        try:
            async with limit:
                self._limits.add(limit)
                yield
        except TimeoutError:
            if limit.expired():
                raise Interrupted from None
            raise
        finally:
            self._limits.discard(limit)

    def interrupt(self) -> None:
        while self._limits:
            self._limits.pop().reschedule(0)


class Site(Passes):
    def __init__(self, shared: Shared) -> None:
        super().__init__()
        self.shared = shared
        self.marks: set[str] = set()
        """The owner marks of the units that deliver to this cluster."""
        # Not in a task group, so that a failure in one cluster does not stop the others.
        self._upkeep = asyncio.create_task(shared.identities.run())
        self._upkeep.add_done_callback(_note_end)

    def close(self) -> None:
        """Stop all work here. Passes are interrupted, so that an outage is not stored as a failed sync."""
        self.interrupt()
        self._upkeep.cancel()
        self.shared.observer.watches.close()


def _note_end(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.error("the deployers' bindings are no longer kept", exc_info=error)
