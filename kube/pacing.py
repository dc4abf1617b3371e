"""Go through many items on the event loop without keeping it from its other work."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

_BATCH = 200


async def in_batches(items: Iterable[T]) -> AsyncIterator[list[T]]:
    """Yield batches, and let other tasks run between them. A pause for each item would cost too much."""
    rest = iter(items)
    while batch := list(islice(rest, _BATCH)):
        yield batch
        if len(batch) == _BATCH:
            await asyncio.sleep(0)
