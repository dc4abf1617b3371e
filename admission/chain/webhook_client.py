"""Reach a webhook by its URL or its Service, over TLS that is verified against its caBundle."""

import asyncio
import base64
import re
import ssl
import time
from dataclasses import dataclass
from urllib.parse import quote

import aiohttp
import orjson
from yarl import URL  # noqa: TID251 (aiohttp takes its URLs in this form)

from forestay.admission.chain.review import CallFailed, Unreachable
from forestay.api.errors import StatusError, unavailable
from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.kube.client import JSON, Cluster

_MOST_RETRIES = 10
_SERVICE_SECONDS = 5
_KEPT_CONTEXTS = 128


class _Busy(CallFailed):
    def __init__(self, status: int, seconds: int) -> None:
        super().__init__(f"it answered with HTTP {status}")
        self.seconds = seconds


@dataclass(frozen=True)
class _Target:
    url: URL
    host: str
    """The name that the certificate must have."""


class WebhookClient:
    def __init__(self, cluster: Cluster, limits: Limits) -> None:
        self._cluster = cluster
        self._limits = limits
        self._session: aiohttp.ClientSession | None = None
        self._services: dict[str, tuple[float, Json]] = {}
        self._contexts: dict[tuple[str, str], ssl.SSLContext] = {}

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()

    async def post(self, config: Json, review: Json, seconds: int) -> bytes:
        target = await self._resolve(config)
        context = await self._context(config.get("caBundle", ""), target.host)
        try:
            async with asyncio.timeout(seconds):
                return await self._call(target, context, orjson.dumps(review), seconds)
        except TimeoutError:
            raise Unreachable(f"it did not answer within its timeoutSeconds of {seconds}") from None
        except (aiohttp.ClientError, ssl.SSLError) as error:
            raise Unreachable(str(error) or type(error).__name__) from error

    async def _call(self, target: _Target, context: ssl.SSLContext, data: bytes, seconds: int) -> bytes:
        """As kube-apiserver does, ask again after a `Retry-After`, for as long as the timeout allows."""
        deadline = time.monotonic() + seconds
        for _ in range(_MOST_RETRIES):
            try:
                return await self._exchange(target, context, data, seconds)
            except _Busy as busy:
                if time.monotonic() + busy.seconds >= deadline:
                    raise
                await asyncio.sleep(busy.seconds)
        return await self._exchange(target, context, data, seconds)

    async def _exchange(self, target: _Target, context: ssl.SSLContext, data: bytes, seconds: int) -> bytes:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "forestay-admission", "Content-Type": JSON, "Accept": JSON},
            )
        async with self._session.post(
            target.url.with_query(timeout=f"{seconds}s"),
            data=data,
            headers={"Host": target.url.with_host(target.host).host_port_subcomponent or ""},
            ssl=context,
            server_hostname=target.host,
            allow_redirects=False,
        ) as response:
            if response.status in (401, 403):
                raise Unreachable(f"it answered with HTTP {response.status}")
            pause = response.headers.get("Retry-After", "")
            if (response.status == 429 or response.status >= 500) and re.fullmatch("[0-9]{1,6}", pause):
                raise _Busy(response.status, int(pause))
            if not 200 <= response.status <= 206:
                raise CallFailed(f"it answered with HTTP {response.status}")
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > self._limits.request_bytes:
                    raise CallFailed(f"its answer is over {self._limits.describe('request_bytes')}")
            return bytes(body)

    async def _resolve(self, config: Json) -> _Target:
        try:
            if "url" in config:
                url = URL(config["url"])
                return _Target(url, url.raw_host or "")
            service = config["service"]
            port = service.get("port", 443)
            address = await self._address(service["namespace"], service["name"], port)
            url = URL.build(scheme="https", host=address, port=port, path=service.get("path") or "/")
        except ValueError as error:
            raise Unreachable(f"its address is invalid: {error}") from error
        return _Target(url, f"{service['name']}.{service['namespace']}.svc")

    async def _address(self, namespace: str, name: str, port: int) -> str:
        spec = await self._service(namespace, name)
        if spec.get("type") == "ExternalName":
            return str(spec["externalName"])
        if spec.get("clusterIP", "None") == "None":
            raise Unreachable(f"the Service {namespace}/{name} has no cluster IP")
        if all(served["port"] != port for served in spec.get("ports", ())):
            raise Unreachable(f"the Service {namespace}/{name} has no port {port}")
        return str(spec["clusterIP"])

    async def _service(self, namespace: str, name: str) -> Json:
        """Kept for a moment only: following every Service of the cluster would cost far more."""
        path = f"/api/v1/namespaces/{quote(namespace, safe='')}/services/{quote(name, safe='')}"
        expires, spec = self._services.get(path, (0.0, {}))
        if expires > time.monotonic():
            return spec
        try:
            service = await self._cluster.find(path)
        except StatusError as error:  # our fault, which must not let a write past a webhook that fails open
            raise unavailable(f"cannot read the Service {namespace}/{name} of a webhook: {error}") from error
        if service is None:
            raise Unreachable(f"the Service {namespace}/{name} does not exist")
        now, spec = time.monotonic(), dict(service["spec"])
        self._services = {key: kept for key, kept in self._services.items() if kept[0] > now}
        self._services[path] = now + _SERVICE_SECONDS, spec
        return spec

    async def _context(self, bundle: str, host: str) -> ssl.SSLContext:
        """Connections are pooled by context, so one for each name keeps two names at one address apart."""
        if (bundle, host) not in self._contexts:
            context = await asyncio.to_thread(_trusting, bundle)
            if len(self._contexts) >= _KEPT_CONTEXTS:
                self._contexts.clear()
            self._contexts.setdefault((bundle, host), context)
        return self._contexts[bundle, host]


def _trusting(bundle: str) -> ssl.SSLContext:
    """Without a bundle, the system's authorities are trusted."""
    try:
        context = ssl.create_default_context(cadata=base64.b64decode(bundle).decode("ascii") or None)
    except (ssl.SSLError, ValueError) as error:
        raise Unreachable("its caBundle holds no PEM certificate") from error
    # Go trusts any certificate in the bundle, root or not, demands fewer extensions, and ignores the CN.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    return context
