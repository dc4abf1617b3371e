"""Compaction, and the removal of chunks that nothing uses.

A replica only compacts to a revision that it saw a whole interval ago. So replicas need not agree: however
many there are, every revision can be read for at least that long. It compacts several times in an interval,
since etcd's file stays as large as the most that it ever held.
"""

import asyncio
import logging
from collections import deque
from contextlib import suppress
from itertools import count
from typing import NoReturn

from forestay.storage.chunks import Chunks
from forestay.storage.database import Database
from forestay.storage.errors import Compacted, StorageError
from forestay.storage.messages import COMPACT

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 300.0
ROUNDS_IN_AN_INTERVAL = 5
_COMPACT_SECONDS = 30.0


async def keep_tidy(database: Database, chunks: Chunks) -> NoReturn:
    seen = deque([0] * ROUNDS_IN_AN_INTERVAL)
    compacted = swept = 0
    rounds = count()
    while True:
        try:
            seen.append((await database.read()).revision)
            if (due := seen.popleft()) > compacted:
                await compact(database, due)
                compacted = due
            if next(rounds) % ROUNDS_IN_AN_INTERVAL == 0 and due > swept:
                await chunks.sweep(due)
                swept = due
        except StorageError as error:
            if not database.guard.problem:
                log.warning("cannot compact etcd now: %s", error)
        await asyncio.sleep(INTERVAL_SECONDS / ROUNDS_IN_AN_INTERVAL)


async def compact(database: Database, revision: int) -> None:
    with suppress(Compacted):  # another replica has got further
        request = COMPACT.request(revision=revision)
        await database.etcd.call(COMPACT, request, repeatable=True, seconds=_COMPACT_SECONDS)
