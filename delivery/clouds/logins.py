"""Sign in to a cloud as a ServiceAccount, and keep what it gives in memory until shortly before its end."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar, cast

from forestay.api.clouds import CloudIdentity, Provider, match_host, own_hosts
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.api.urls import Location
from forestay.delivery.clouds import aws, azure, gcp
from forestay.delivery.clouds.accounts import Account
from forestay.delivery.clouds.exchange import Exchange
from forestay.delivery.clouds.grants import ClusterLogin, Grant, SourceLogin
from forestay.delivery.clouds.keys import key_request
from forestay.delivery.failures import Failure, Stalled
from forestay.delivery.sources.credentials import ANONYMOUS, Credentials
from forestay.kube.client import Cluster

_EARLY_SECONDS = 300  # a fetch that starts with a token must be able to finish with it
_LONGEST_SECONDS = 3600  # so that a right which was withdrawn ends within the hour
_RETRY_SECONDS = 10

G = TypeVar("G", bound=Grant)


class _Cloud(Protocol):
    async def source_login(self, exchange: Exchange, location: Location) -> SourceLogin: ...

    async def cluster_login(self, exchange: Exchange, resource: str) -> ClusterLogin: ...


_CLOUDS: dict[Provider, _Cloud] = {"aws": aws, "gcp": gcp, "azure": azure}


@dataclass
class _Kept:
    account: Account | None = None
    outcome: Grant | Failure | None = None
    expires: float = 0
    ask_again: float = 0
    last_used: float = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def works(self, now: float) -> bool:
        return isinstance(self.outcome, Grant) and now < self.expires


class CloudLogins:
    """One for each process. Nothing is shared between namespaces, or between the accounts of one."""

    def __init__(self, home: Cluster, clock: Callable[[], float] = time.time) -> None:
        self._home = home
        self._clock = clock
        self._kept: dict[tuple[str, CloudIdentity, str], _Kept] = {}

    async def for_source(self, namespace: str, identity: CloudIdentity, location: Location) -> Credentials:
        if not match_host(identity.provider, location):
            raise Stalled(
                Reason.SOURCE_REFUSED, f"{own_hosts(identity.provider)}, and not to {location.host}"
            )
        cloud = _CLOUDS[identity.provider]
        # A registry's login serves all its repositories, while CodeCommit's is signed for one.
        target = location.host + (location.path if location.scheme == "https" else "")
        account, given = await self._get(
            namespace, identity, target, lambda exchange: cloud.source_login(exchange, location)
        )
        return ANONYMOUS.with_short_lived(
            f"what {account} may read in {identity.provider}",
            (namespace, *identity, account.uid, repr(sorted(account.annotations.items()))),
            location,
            login=given.login,
            bearer_token=given.bearer_token,
        )

    async def for_cluster(self, namespace: str, identity: CloudIdentity, resource: str) -> ClusterLogin:
        cloud = _CLOUDS[identity.provider]
        _, given = await self._get(
            namespace, identity, resource, lambda exchange: cloud.cluster_login(exchange, resource)
        )
        return given

    async def unwrap_key(self, namespace: str, identity: CloudIdentity, entry: Json) -> bytes:
        """The key of a SOPS file, from its entry for this identity's cloud."""
        _, given = await self._get(namespace, identity, repr(entry), key_request(identity.provider, entry))
        return given.key

    async def _get(
        self, namespace: str, identity: CloudIdentity, target: str, ask: Callable[[Exchange], Awaitable[G]]
    ) -> tuple[Account, G]:
        kept = self._entry((namespace, identity, target))
        async with kept.turn:
            try:
                account = await Account.read(self._home, namespace, identity.account)
                if account != kept.account:
                    kept.account, kept.outcome, kept.ask_again = account, None, 0
                if self._clock() >= kept.ask_again:
                    await self._renew(kept, Exchange(account), ask)
            except Failure as failure:
                if not (_is_outage(failure) and kept.works(self._clock())):
                    raise
            if isinstance(kept.outcome, Failure):
                raise kept.outcome.reworded(kept.outcome.message)
            assert kept.account
            return kept.account, cast(G, kept.outcome)

    async def _renew(self, kept: _Kept, exchange: Exchange, ask: Callable[[Exchange], Awaitable[G]]) -> None:
        """While the cloud is down, what it gave before serves until it expires."""
        try:
            given = await exchange.run(ask)
        except Failure as failure:
            now = self._clock()
            kept.ask_again = now + min(max(exchange.retry_after, _RETRY_SECONDS), _LONGEST_SECONDS)
            if _is_outage(failure) and kept.works(now):
                kept.ask_again = min(kept.ask_again, kept.expires)
            else:
                kept.outcome = failure.reworded(failure.message)  # without the frames, which hold tokens
            return
        now, life = self._clock(), min(given.expires - time.time(), _LONGEST_SECONDS)
        kept.outcome, kept.expires = given, now + life
        kept.ask_again = now + max(life - _EARLY_SECONDS, life / 2, _RETRY_SECONDS)

    def _entry(self, key: tuple[str, CloudIdentity, str]) -> _Kept:
        now = self._clock()
        if key not in self._kept:
            self._kept = {
                other: kept for other, kept in self._kept.items() if now - kept.last_used < _LONGEST_SECONDS
            }
        kept = self._kept.setdefault(key, _Kept())
        kept.last_used = now
        return kept


def _is_outage(failure: Failure) -> bool:
    return failure.reason is Reason.SOURCE_UNREACHABLE
