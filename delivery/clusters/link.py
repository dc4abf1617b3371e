"""Keep one cluster's connection, and know whether it works.

Work is never started on a cluster that failed its last probe, so an outage costs one probe at a time and
not a timeout for every object. A client is closed when a probe fails or the kubeconfig changes, so that
its users drop their caches, which may be stale or describe a different cluster. A renewed token
is given to the client that exists, so that it interrupts nothing.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from forestay.api.clouds import CloudIdentity
from forestay.api.errors import StatusError
from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.delivery.clouds.logins import CloudLogins
from forestay.delivery.clusters.certificates import Validity
from forestay.delivery.clusters.client import REJECTED, RemoteCluster
from forestay.delivery.clusters.kubeconfig import read_kubeconfig, url_problem
from forestay.delivery.clusters.tokens import Claims, ExpiringToken
from forestay.delivery.failures import Failure, Retryable
from forestay.kube.answers import TooLarge
from forestay.kube.client import METADATA_LIST, Cluster
from forestay.kube.kubeconfig import Kubeconfig
from forestay.kube.offload import offload

log = logging.getLogger(__name__)

_PROBE_EVERY_SECONDS = 10
_ANSWER_SECONDS = 10
_FIRST_RETRY_SECONDS = 0.5
_PARSE_SECONDS = 10
_LONGEST_TEXT = 300
_REASONS_OF_A_CLUSTER = {
    Reason.AUTHENTICATION_FAILED: Reason.CREDENTIALS_REJECTED,
    Reason.SOURCE_UNREACHABLE: Reason.CLUSTER_UNAVAILABLE,
}


class KubeconfigData(NamedTuple):
    origin: str
    """Where it came from, for messages."""
    data: bytes


class CloudCluster(NamedTuple):
    clouds: CloudLogins
    namespace: str
    identity: CloudIdentity
    resource: str

    async def sign_in(self) -> tuple[Kubeconfig, str]:
        """The token is apart from the rest, since only a change of the rest calls for another client."""
        try:
            login = await self.clouds.for_cluster(self.namespace, self.identity, self.resource)
        except Failure as failure:
            raise Retryable(
                _REASONS_OF_A_CLUSTER.get(failure.reason, failure.reason), failure.message
            ) from None
        if problem := url_problem(str(login.server)):
            raise Retryable(Reason.CLUSTER_UNAVAILABLE, f"the address that its cloud gave: {problem}")
        return Kubeconfig(login.server.rstrip("/"), authority=login.authority), login.token


Wanted = KubeconfigData | CloudCluster | Failure


@dataclass(frozen=True)
class Standing:
    """The result of the last probe of a cluster: a working client, or why there is none."""

    client: Cluster | None = None
    failure: Failure | None = None
    server: str | None = None
    version: str | None = None
    skips_verification: bool = False
    token: ExpiringToken | None = None
    certificate: Validity | None = None
    """Of the client certificate, if the kubeconfig has one."""


class Link:
    def __init__(
        self, limits: Limits, on_change: Callable[[], None], successor_of: Callable[[str], str | None]
    ) -> None:
        self.standing: Standing | None = None
        """None until the first probe has ended."""
        self.settled = asyncio.Event()
        self._limits = limits
        self._on_change = on_change
        self._successor_of = successor_of
        self._successor: str | None = None
        """The renewed token, as it was stored at the last probe."""
        self._passed_over: str | None = None
        """A renewed token that was rejected while the kubeconfig's own worked."""
        self._wanted: Wanted | None = None
        self._read: tuple[KubeconfigData, Kubeconfig] | None = None
        self._client: RemoteCluster | None = None
        self._look_now = asyncio.Event()

    @property
    def original_token(self) -> str | None:
        """The token in the kubeconfig that was last read, whether or not it works."""
        return self._read[1].token if self._read else None

    def use(self, wanted: Wanted) -> None:
        if wanted != self._wanted:
            self._wanted = wanted
            self._look_now.set()
        elif self._read and self._successor != self._successor_of(self._read[1].token):
            self._look_now.set()

    async def run(self) -> NoReturn:
        delay = _FIRST_RETRY_SECONDS
        try:
            await self._look_now.wait()
            while True:
                wanted, before = self._wanted, self._client
                standing = await self._assess()
                self._publish(standing)
                if before and before is not self._client:
                    await before.close()
                if wanted is self._wanted:
                    self._look_now.clear()  # an error in the probe itself must not trigger another
                delay = _PROBE_EVERY_SECONDS if standing.client else delay
                with suppress(TimeoutError):
                    async with asyncio.timeout(delay):
                        await self._look_now.wait()
                        await asyncio.sleep(_FIRST_RETRY_SECONDS / 10)
                delay = _FIRST_RETRY_SECONDS if standing.client else min(delay * 2, _PROBE_EVERY_SECONDS)
        finally:
            self.settled.set()
            if self._client:
                await self._client.close()

    async def _assess(self) -> Standing:
        wanted, config, client = self._wanted, None, self._client
        assert wanted is not None
        try:
            if isinstance(wanted, Failure):
                raise wanted.with_traceback(None)
            if isinstance(wanted, CloudCluster):
                self._read = None
                config, given = await wanted.sign_in()
            else:
                config = await self._parse(wanted)
                given = config.token
            async with AsyncExitStack() as on_failure:
                if client is None or client.config != config:
                    client = RemoteCluster(config, self._look_now.set, self._limits)
                    on_failure.push_async_callback(client.close)
                token, version = await self._try_tokens(client, given)
                on_failure.pop_all()
        except Exception as error:
            self._client = None
            return Standing(failure=_explained(error, wanted), server=config.server if config else None)
        self._client = client
        expiring = None if config.key else ExpiringToken.of(token, config.token)  # a certificate comes first
        certificate = Validity.of(config.certificate)
        return Standing(
            client, None, config.server, version, config.skips_verification, expiring, certificate
        )

    async def _try_tokens(self, client: RemoteCluster, original: str) -> tuple[str, str]:
        """Return the token that works, the renewed one for choice, and the cluster's version."""
        passed_over = self._passed_over
        self._successor, self._passed_over = self._successor_of(original), None
        successor, rejection = self._successor, None
        for token in [successor, original] if successor and successor != passed_over else [original]:
            client.use_token(token)
            try:
                version = await probe(client)
            except Failure as failure:
                if failure.reason is not Reason.CREDENTIALS_REJECTED:
                    raise
                rejection = rejection or _with_expiry(failure, token, client.config.certificate)
                continue
            self._passed_over = None if token == successor else successor
            return token, version
        assert rejection
        raise rejection

    async def _parse(self, wanted: KubeconfigData) -> Kubeconfig:
        if self._read is None or self._read[0] != wanted:
            config = await offload(read_kubeconfig, wanted.data, self._limits, seconds=_PARSE_SECONDS)
            self._read = wanted, config
        return self._read[1]

    def _publish(self, standing: Standing) -> None:
        before, self.standing = self.standing, standing
        self.settled.set()
        if before is None or _summary(before) != _summary(standing):
            self._on_change()


async def probe(client: Cluster) -> str:
    """Return the cluster's version. A list follows, since /version proves neither our rights nor etcd."""
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            version = (await client.request("GET", "/version"))["gitVersion"]
            await client.request("GET", "/api/v1/namespaces", params={"limit": "1"}, accept=METADATA_LIST)
        return str(version)[:_LONGEST_TEXT]
    except TimeoutError:
        message = f"it did not answer within {_ANSWER_SECONDS} s"
    except (KeyError, TypeError):
        message = "what answers there is not Kubernetes"
    except TooLarge as error:
        message = error.message
    except StatusError as error:
        if error.reason == REJECTED or error.code == 403:
            why = "may not list namespaces" if error.code == 403 else "are not accepted"
            raise Retryable(Reason.CREDENTIALS_REJECTED, f"the credentials {why} there") from None
        # What a server says may quote the request, credentials included.
        is_ours = error.__cause__ is not None
        cause = error.message.removeprefix("the cluster did not answer: ")[:_LONGEST_TEXT]
        message = f"it did not answer: {cause}" if is_ours else f"it answers with HTTP {error.code}"
    raise Retryable(Reason.CLUSTER_UNAVAILABLE, message)


def _with_expiry(rejection: Failure, token: str, certificate: bytes) -> Failure:
    if (validity := Validity.of(certificate)) and validity.expires < time.time():
        return rejection.reworded(f"{rejection.message}: {validity.warning('expired')}")
    if (claims := Claims.of(token)) and claims.expires < time.time():
        advice = "store a new one, as `forestay cluster add` does"
        return rejection.reworded(f"{rejection.message}: the token expired at {claims.expires_at}; {advice}")
    return rejection


def _explained(error: Exception, wanted: Wanted) -> Failure:
    if not isinstance(error, Failure):
        log.error("cannot connect to a cluster: %s", type(error).__name__)
        return Retryable(Reason.CLUSTER_UNAVAILABLE, f"Forestay could not connect ({type(error).__name__})")
    if isinstance(wanted, KubeconfigData) and error.reason is not Reason.CLUSTER_UNAVAILABLE:
        return error.reworded(f"{wanted.origin}: {error.message}")
    return error


def _summary(standing: Standing) -> tuple[object, ...]:
    failure = standing.failure
    return standing.client, standing.server, standing.version, standing.token, failure and failure.args
