"""One render in progress."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from forestay.api.content import Manifest
from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.source import SecretRef
from forestay.delivery.failures import Retryable
from forestay.delivery.render.compatibility import Compatibility
from forestay.delivery.render.documents import Encoded, check_size
from forestay.delivery.render.order import Order
from forestay.delivery.render.turns import Turns
from forestay.delivery.sources.credentials import ANONYMOUS, Credentials
from forestay.delivery.sources.fetcher import Fetcher
from forestay.delivery.sources.programs import too_slow

_BYTES_BETWEEN_PAUSES = 256 * 1024


@dataclass
class Job:
    order: Order
    fetcher: Fetcher
    limits: Limits
    slots: asyncio.Semaphore
    compatibility: Compatibility
    credentials: Credentials = ANONYMOUS
    """Those of the source's own repository."""
    checkout: Path | None = None
    folder_turns: Turns = field(default_factory=Turns)
    _objects: int = 0
    _bytes: int = 0
    _seconds: float = 0

    @property
    def root(self) -> Path:
        assert self.checkout, "validation demands repoURL wherever a file is named"
        return self.checkout

    async def credentials_for(self, url: str, secret: SecretRef | None) -> Credentials:
        server = self.fetcher.admit(url)
        if secret is None:
            return ANONYMOUS
        data = await self.order.read("Secret", secret.name)
        if data is None:
            message = (
                f"Secret {self.order.scope}/{secret.name} does not exist; create it, or correct secretRef"
            )
            raise Retryable(Reason.REFERENCE_NOT_FOUND, message)
        return Credentials.from_secret(self.order.scope, secret.name, data, server)

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Work that needs a processor. Waiting for a turn, and fetching, do not count toward the limit."""
        clock = asyncio.get_running_loop().time
        async with self.slots:
            started = clock()
            try:
                async with asyncio.timeout(self.limits.render_seconds - self._seconds):
                    yield
            except TimeoutError:
                raise too_slow(self.limits) from None
            self._seconds += clock() - started

    async def decode(self, encoded: list[Encoded]) -> list[Manifest]:
        self._objects += len(encoded)
        self._bytes += sum(len(body) for _, body in encoded)
        check_size(self._objects, self._bytes, self.limits)
        manifests, since_pause = [], 0
        for file, body in encoded:
            manifests.append(Manifest(file=file, body=orjson.loads(body)))
            since_pause += len(body)
            if since_pause > _BYTES_BETWEEN_PAUSES:
                since_pause = 0
                await asyncio.sleep(0)
        return manifests
