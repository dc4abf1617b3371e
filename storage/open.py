"""Put the parts of storage together and run their background work."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NoReturn

from forestay.api.limits import Limits
from forestay.api.push import Push
from forestay.api.signatures import ImageQuestion
from forestay.storage import layout
from forestay.storage.broadcast import Broadcast
from forestay.storage.budget import Budget
from forestay.storage.cache import WatchCache
from forestay.storage.chunks import Chunks
from forestay.storage.database import Database
from forestay.storage.etcd import Etcd, EtcdSettings
from forestay.storage.guard import Guard
from forestay.storage.keyring import Keyring
from forestay.storage.leases import Leases
from forestay.storage.legacies import Legacies
from forestay.storage.objects import ObjectStore
from forestay.storage.records import Records
from forestay.storage.resealing import Resealer
from forestay.storage.upkeep import keep_tidy

log = logging.getLogger(__name__)

_RESTART_SECONDS = 1.0


@dataclass(frozen=True)
class Storage:
    objects: ObjectStore
    cache: WatchCache
    records: Records
    leases: Leases
    pushes: Broadcast[Push]
    image_questions: Broadcast[ImageQuestion]
    resealer: Resealer
    database: Database

    @property
    def legacies(self) -> Legacies:
        return Legacies(self.database)

    @property
    def guard(self) -> Guard:
        return self.database.guard


@asynccontextmanager
async def open_storage(
    settings: EtcdSettings, keyring: Keyring, limits: Limits, guard: Guard | None = None
) -> AsyncIterator[Storage]:
    """Yield at once, even with etcd down. Raises ValueError for settings that cannot work."""
    etcd = Etcd(settings)
    database = Database(etcd, guard)
    cache, chunks = WatchCache(database), Chunks(database)
    records = Records(database, keyring, chunks, Budget(database, limits))
    pushes, resealer = Broadcast(database, layout.PUSH, Push), Resealer(database, keyring)
    questions = Broadcast(database, layout.IMAGE_QUESTION, ImageQuestion)
    jobs = (
        cache.follow,
        pushes.follow,
        questions.follow,
        cache.keep_checking,
        lambda: keep_tidy(database, chunks),
    )
    tasks = [asyncio.create_task(_keep_running(job)) for job in jobs]
    try:
        yield Storage(
            ObjectStore(database), cache, records, Leases(database), pushes, questions, resealer, database
        )
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await etcd.close()


async def _keep_running(job: Callable[[], Awaitable[NoReturn]]) -> None:
    while True:
        try:
            await job()
        except Exception:
            log.exception("a background task of storage failed, and will start again")
        await asyncio.sleep(_RESTART_SECONDS)
