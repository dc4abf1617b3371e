"""Poll `spec.catalogURL` in the background, so that no reconcile waits, and keep the last good catalog."""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from pydantic import ValidationError

from forestay.admission.policy.endpoints import Endpoints
from forestay.api.model import timestamp
from forestay.api.platform_status import CATALOG_RECORD, CatalogStatus, StoredCatalog
from forestay.api.reasons import Reason
from forestay.controllers.platform.catalog.reader import Catalog, fetch_catalog
from forestay.controllers.platform.runtime.session import Session
from forestay.delivery.engine.source_check import permit_source
from forestay.delivery.failures import Failure, Retryable
from forestay.storage.errors import Unreadable

_RETRY_SECONDS = 300
_FIRST_LOAD_RETRY_SECONDS = 30
_LONGEST_ERROR = 2000


class Vendor:
    def __init__(self, session: Session, wake: Callable[[], None]) -> None:
        self._session = session
        self._wake = wake
        spec = session.platform.spec
        self._url = None if spec.offline else spec.catalog_url

    @property
    def catalog(self) -> Catalog:
        return (self._url and self._session.memory.vendor) or {}

    @property
    def unread(self) -> Failure | None:
        """Why no version may change yet: without the catalog, digests and modules' versions are unknown."""
        memory, known = self._session.memory, self._session.status.catalog or CatalogStatus()
        if self._url and known.url != self._url:
            return Retryable(Reason.PROGRESSING, "reading the catalog")
        if self._url and memory.vendor is None:
            advice = "no version changes until the catalog has been read once, or spec.offline is set"
            return Retryable(Reason.CATALOG_UNAVAILABLE, advice)
        return None

    async def poll(self) -> None:
        """Store the result of a finished fetch, and start another if one is due."""
        session = self._session
        memory, status = session.memory, session.status
        if memory.reading and memory.reading[0] != self._url:
            memory.reading[2].cancel()
            memory.reading = None
        if not self._url:
            status.catalog = CatalogStatus(answered=status.check_request) if status.check_request else None
            memory.vendor = None
            return
        known = status.catalog = status.catalog or CatalogStatus()
        if memory.vendor is None and known.loaded_at:
            await self._load()
        if memory.reading and memory.reading[2].done():
            await self._collect(known, *memory.reading)
        wait = self._seconds_left(known)
        if known.url != self._url or known.answered != status.check_request or wait <= 0:
            self._start()
        else:
            session.again_in(wait)

    def doubt(self, why: Hashable) -> bool:
        """Fetch ahead of schedule, once for each distinct `why`. Returns whether a fetch is in progress."""
        memory = self._session.memory
        if self._url and memory.read_for != why:
            memory.read_for = why
            self._start()
        return memory.reading is not None

    def _seconds_left(self, known: CatalogStatus) -> float:
        if known.checked_at is None:
            return 0
        interval = self._session.platform.spec.check_interval_minutes * 60
        if self._session.memory.vendor is None:
            interval = _FIRST_LOAD_RETRY_SECONDS
        elif known.error:
            interval = _RETRY_SECONDS
        return interval - (datetime.now(UTC) - datetime.fromisoformat(known.checked_at)).total_seconds()

    def _start(self) -> None:
        session = self._session
        if self._url and session.memory.reading is None:
            sources, permit = session.services.renderer.sources, partial(permit_source, session.rules)
            endpoints = Endpoints.of(session.namespace, session.rules)
            task = asyncio.create_task(fetch_catalog(sources, self._url, permit, endpoints, session.rules))
            task.add_done_callback(lambda _: self._wake())
            session.memory.reading = self._url, session.status.check_request, task

    async def _collect(
        self, known: CatalogStatus, url: str, request: str | None, task: asyncio.Task[Catalog]
    ) -> None:
        session, error = self._session, None
        session.memory.reading = None
        try:
            catalog = task.result()
            data = StoredCatalog(modules=catalog).model_dump_json(exclude_none=True).encode()
            records = session.registry.storage.records
            await records.write(session.owner, CATALOG_RECORD, data, fence=session.fence)
            session.memory.vendor, known.loaded_at = catalog, timestamp()
        except Failure as failure:
            error = failure.message[:_LONGEST_ERROR]
            if error != known.error:
                session.status.announce(Reason.CATALOG_UNAVAILABLE, error, warning=True)
        known.url, known.checked_at, known.error, known.answered = url, timestamp(), error, request

    async def _load(self) -> None:
        """Load the stored catalog. An unreadable one counts as missing, so it is fetched again."""
        session = self._session
        with suppress(Unreadable, ValidationError):
            if record := await session.registry.storage.records.read(session.owner, CATALOG_RECORD):
                stored = await asyncio.to_thread(StoredCatalog.model_validate_json, record.data)
                session.memory.vendor = stored.modules
