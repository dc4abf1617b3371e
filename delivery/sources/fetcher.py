"""What every driver fetches through, so that Policies, limits and the cache apply to all sources alike."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from forestay.admission.policy.endpoints import NO_ENDPOINTS, Contact, Endpoints
from forestay.admission.policy.rules import NO_RULES, Rules
from forestay.admission.policy.signed_sources import check_origin, demands_on
from forestay.admission.policy.signers import keys_of
from forestay.api.keys.public_key import PublicKey
from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.signatures import Examined, Origin
from forestay.api.urls import Location, without_query
from forestay.delivery.failures import Failure, Stalled
from forestay.delivery.sources.cache import Cache, Entry, Fill
from forestay.delivery.sources.cluster_addresses import ClusterAddresses
from forestay.delivery.sources.credentials import Credentials
from forestay.delivery.sources.flights import FAILURE_SECONDS, Answer, Flights, Permit, Visit
from forestay.delivery.sources.github_tokens import signed_in
from forestay.delivery.sources.network import Network, admit
from forestay.delivery.sources.paths import SubmodulesNeeded, printable
from forestay.delivery.sources.pauses import Pauses
from forestay.delivery.sources.web import Web

_MOST_SUBMODULES = 100

IsEnough = Callable[[Examined], bool]
Examine = Callable[[list[PublicKey], IsEnough], Awaitable[Examined]]
"""Finds which of the keys signed something. It may stop looking once it has enough."""


class Sources:
    def __init__(
        self, cache_dir: Path, limits: Limits, allow_local: bool, cluster: ClusterAddresses | None = None
    ) -> None:
        self.limits = limits
        self.allow_local = allow_local
        self.network = Network(allow_local, cluster)
        self.flights = Flights(limits)
        self.cache = Cache(cache_dir, limits, self.flights)
        self.pauses = Pauses()
        # A fetch waits for its token while it holds one of the slots of `flights`, so tokens have their own.
        self.tokens = Flights(limits)


class Fetcher(AsyncExitStack):
    """The fetches of one render. The folders that it hands out last until it is closed.

    Closing it raises CacheDamaged if another program changed them, so act on what was read only after that.
    """

    def __init__(
        self,
        sources: Sources,
        permit: Callable[[str], None],
        submodules: dict[str, set[str]] | None = None,
        endpoints: Endpoints = NO_ENDPOINTS,
        rules: Rules = NO_RULES,
    ) -> None:
        super().__init__()
        self.sources = sources
        self.urls: list[str] = []
        self.rules = rules
        self.origins: list[Origin] | None = [] if rules.signs_sources else None
        """What was fetched and who signed it, if a Policy asks that of any source."""
        self.answered_at = 0.0
        """When a server gave the newest answer that this render used, perhaps to another render."""
        self.submodules = {} if submodules is None else submodules
        """The paths of the submodules to fetch, by the URL of the outermost repository."""
        self.checkouts: dict[Path, str] = {}
        """The URL of each Git checkout."""
        self._permit = permit
        self._require = partial(sources.network.require, endpoints)

    def permit(self, visit: Visit) -> None:
        """Raise unless the Policies allow it, and record a URL for the release."""
        if isinstance(visit, Contact):
            self._require(visit)
            return
        self._permit(visit)
        self._require(Contact.by_name(visit))
        if visit not in self.urls:
            self.urls.append(visit)

    def admit(self, url: str, role: str = "a URL") -> Location:
        return admit(url, self.permit, self.sources.allow_local, role)

    async def scratch(self) -> Path:
        return await self.enter_async_context(self.sources.cache.scratch())

    async def cached(self, key: tuple[str, ...], url: str, fill: Fill) -> Entry:
        return await self.enter_async_context(self.sources.cache.use(key, url, self.permit, fill))

    def want(self, needed: SubmodulesNeeded) -> None:
        """Add the submodules that a render reached to `submodules`, for its next try to fetch."""
        url = self.checkouts.get(needed.root, "")
        wanted = self.submodules.setdefault(url, set())
        if not url or wanted.issuperset(needed.paths):
            raise Stalled(
                Reason.SOURCE_REFUSED,
                f"the render reads the submodule {printable(needed.paths[0])}, which has `update = none` "
                "or no URL in .gitmodules; correct that, or keep the render out of it",
            )
        wanted.update(needed.paths)
        if sum(map(len, self.submodules.values())) > _MOST_SUBMODULES:
            raise Stalled(Reason.LIMIT_EXCEEDED, f"the render reads more than {_MOST_SUBMODULES} submodules")


class Remote(NamedTuple):
    """One URL with its credentials. Renders share a fetch only if they have the same credentials."""

    fetcher: Fetcher
    url: str
    credentials: Credentials
    named_by: Sequence[str] = ()
    """The sources that led to it, the nearest first, unless a hash fixes it."""
    asked_for: str | None = None
    """The revision as it was written, if the driver is given what that resolved to."""

    async def require_signed(self, revision: str = "", examine: Examine | None = None) -> None:
        """Each driver calls this before its files are read. With no `examine`, it cannot be signed."""
        fetcher = self.fetcher
        if fetcher.origins is None:
            return
        origin = Origin(url=without_query(self.url), revision=revision, named_by=[*self.named_by])
        demands = demands_on(origin, fetcher.rules)
        found = Examined(
            cause=None if examine else "a file or chart that is served over HTTP cannot carry one"
        )

        def is_enough(found: Examined) -> bool:
            return not any(required.problem(found) for _, required in demands)

        try:
            if demands and examine:
                found = await examine(keys_of(required for _, required in demands), is_enough)
        except Failure as failure:
            if any(policy.enforced for policy, _ in demands):
                raise
            found = Examined(cause=failure.message)
        origin.signers, origin.cause = found.signers, found.cause
        if not (verdict := check_origin(origin, fetcher.rules)).allowed:
            raise Stalled(Reason.NOT_ALLOWED, verdict.message)
        if origin not in fetcher.origins:
            fetcher.origins.append(origin)

    async def ask(
        self, key: tuple[str, ...], max_age: float, work: Callable[[Web], Awaitable[Answer]]
    ) -> Answer:
        """Run `work`, or reuse the answer of a run with this `key` that began within `max_age` seconds."""

        async def timed(permit: Permit) -> tuple[Answer, float]:
            return await self._run(permit, work), time.monotonic()

        fetcher, url = self.fetcher, without_query(self.url)
        key = (url, *key, self.credentials.key)
        answer, at = await fetcher.sources.flights.join(key, url, fetcher.permit, timed, max_age)
        fetcher.answered_at = max(fetcher.answered_at, at)
        return answer

    async def cached(self, kind: str, *version: str, fill: Callable[[Web, Path], Awaitable[None]]) -> Entry:
        """The cache's folder for a version that never changes. `fill` writes it if it is not there."""
        url = without_query(self.url)
        key = (kind, url, *version, self.credentials.key, str(self.fetcher.sources.allow_local))
        return await self.fetcher.cached(
            key, url, lambda target, permit: self._run(permit, lambda web: fill(web, target))
        )

    async def download(self) -> Path:
        """Fetch a single file. It has no version, so it is not cached."""
        await self.require_signed()
        file = await self.fetcher.scratch() / "file"
        await self.ask(("file", str(file)), 0, lambda web: web.download(self.url, file, "the file"))
        return file

    async def _run(self, permit: Permit, work: Callable[[Web], Awaitable[Answer]]) -> Answer:
        sources, credentials, url = self.fetcher.sources, self.credentials, without_query(self.url)
        web = Web(credentials, permit, sources.network, sources.limits, sources.cache, sources.pauses, url)
        app = credentials.github_app
        if app is None or admit(url, permit, sources.allow_local).origin != credentials.origin:
            return await work(web)
        async with signed_in(web, app, sources.tokens) as with_token:
            return await work(with_token)


def listing_ages(max_age: float) -> tuple[float, ...]:
    """The `max_age` of each try at finding a name: one that an older listing lacks may be new."""
    return (max_age, FAILURE_SECONDS) if max_age > FAILURE_SECONDS else (max_age,)
