"""One render in progress."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import orjson

from forestay.api.clouds import CloudIdentity
from forestay.api.content import Manifest, Release
from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.source import SecretRef
from forestay.delivery.clouds.logins import CloudLogins
from forestay.delivery.failures import Refusals, Retryable
from forestay.delivery.render.compatibility import Compatibility
from forestay.delivery.render.documents import Encoded, check_size
from forestay.delivery.render.inputs import Inputs, Sealed, attempt
from forestay.delivery.render.memory_folders import PLACE, MemoryFolder
from forestay.delivery.render.order import Order
from forestay.delivery.render.parameters import Parameter
from forestay.delivery.render.turns import Turns
from forestay.delivery.sources.credentials import ANONYMOUS, Credentials
from forestay.delivery.sources.driver import Driver
from forestay.delivery.sources.drivers import files_driver
from forestay.delivery.sources.fetcher import Fetcher, Remote
from forestay.delivery.sources.programs import in_worker, time_limit
from forestay.kube.offload import Arguments, Result

_BYTES_BETWEEN_PAUSES = 256 * 1024


@dataclass
class Job:
    order: Order
    fetcher: Fetcher
    limits: Limits
    slots: asyncio.Semaphore
    compatibility: Compatibility
    folder_turns: Turns = field(default_factory=Turns)
    clouds: CloudLogins | None = None
    credentials: Credentials = ANONYMOUS
    """The credentials of the source's own repository."""
    checkout: Path | None = None
    named_by: Sequence[str] | None = None
    """The sources that led to the chart at hand, the nearest first, if a kustomization lists it."""
    secret_strings: set[str] = field(default_factory=set)
    """What the steps want masked, in this render's failures and wherever its objects are shown."""
    encrypted_files: str = ""
    """The names of Kustomize's inputs that hold SOPS ciphertext, for a message."""
    inputs: Inputs = field(default_factory=Inputs)
    decrypt: Callable[[Sealed], Awaitable[bytes]] | None = None
    parameters: list[Parameter] = field(default_factory=list)
    """A chart's values that win over all those of the spec."""
    _objects: int = 0
    _bytes: int = 0
    _seconds: float = 0

    @property
    def root(self) -> Path:
        assert self.checkout, "validation demands repoURL wherever a file is named"
        return self.checkout

    def repository(self, url: str, named_by: Sequence[str] = (), asked_for: str | None = None) -> Driver:
        return files_driver(Remote(self.fetcher, url, self.credentials, named_by, asked_for))

    async def credentials_for(self, url: str, secret: SecretRef | CloudIdentity | None) -> Credentials:
        server = self.fetcher.admit(url)
        if secret is None:
            return ANONYMOUS
        if isinstance(secret, CloudIdentity):
            if self.clouds is None:
                message = (
                    f"{url} needs provider {secret.provider}, with which only the controllers can sign in"
                )
                raise Retryable(Reason.AUTHENTICATION_FAILED, message)
            return await self.clouds.for_source(self.order.scope, secret, server)
        data = await self.order.read("Secret", secret.name)
        if data is None:
            problem = f"Secret {self.order.scope}/{secret.name} does not exist"
            raise Retryable(Reason.REFERENCE_NOT_FOUND, f"{problem}; create it, or correct secretRef")
        return Credentials.from_secret(self.order.scope, secret.name, data, server)

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Hold a worker slot, and count the time toward render-seconds, which omits waits and fetches."""
        clock = asyncio.get_running_loop().time
        async with self.slots, time_limit(self.limits, self._seconds):
            started = clock()
            yield
            self._seconds += clock() - started

    async def run(self, function: Callable[[*Arguments, Limits], Result], *args: *Arguments) -> Result:
        """Call `function(*args, limits)` in a worker process, on the render's time."""
        async with self.working():
            return await in_worker(self.limits, function, *args, self.limits)

    async def run_in_turn(
        self, function: Callable[[*Arguments, Limits], Result], *args: *Arguments
    ) -> Result:
        """Like `run`, for work that is usually too quick to be worth a second worker."""
        async with self.folder_turns.take():
            return await self.run(function, *args)

    async def run_on_files(
        self, function: Callable[[*Arguments, Inputs, Limits], Result], *args: *Arguments
    ) -> Result:
        """Like `run`, with `inputs` too. It runs again once the files that it met are decrypted."""
        while True:
            results, sealed, secrets = await self.run(partial(attempt, function, args), self.inputs)
            self.secret_strings |= secrets
            if results:
                return results[0]
            assert self.decrypt
            with Refusals() as refusals:
                for file in sealed:
                    with refusals.gathering():
                        self.inputs.opened[file] = await self.decrypt(file)

    async def memory_folder(self) -> Path:
        """A private folder for what must never reach a disk. It lasts as long as the render."""
        try:
            folder = MemoryFolder()
        except OSError as error:
            message = f"secrets are rendered in {PLACE}, which cannot be used: {error.strerror}"
            raise Retryable(Reason.RENDER_FAILED, message) from None
        self.fetcher.push_async_callback(asyncio.to_thread, folder.remove)
        return folder.path

    @contextmanager
    def for_listed_chart(self, order: Order, checkout: Path) -> Iterator[None]:
        """A chart that a kustomization lists is told other things, and counts toward the same limits."""
        own = self.order, self.checkout, self.parameters
        self.order, self.checkout, self.parameters = order, checkout, []
        try:
            yield
        finally:
            self.order, self.checkout, self.parameters = own

    def forget_sizes(self) -> None:
        """What was decoded so far is replaced by what comes next, and so must not count twice."""
        self._objects = self._bytes = 0

    async def release_of(self, encoded: list[Encoded]) -> Release:
        return Release(
            name=self.order.name,
            objects=await self.decode(encoded),
            urls=self.fetcher.urls,
            origins=self.fetcher.origins,
        )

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
