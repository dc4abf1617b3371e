"""HTTP requests in which each redirect must pass the same Policy and address checks as the first URL."""

import asyncio
import hashlib
import itertools
import re
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from urllib.parse import urljoin

import aiohttp
import orjson
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL  # noqa: TID251 (aiohttp takes its URLs in this form)

from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.text import decode_text
from forestay.api.urls import Location, parse_url, without_query
from forestay.delivery.failures import Retryable, Stalled
from forestay.delivery.sources.cache import Cache
from forestay.delivery.sources.credentials import Credentials
from forestay.delivery.sources.flights import Permit
from forestay.delivery.sources.network import Network, Route, admit
from forestay.delivery.sources.paths import too_large
from forestay.delivery.sources.pauses import PauseKey, Pauses

_MOST_REDIRECTS = 10
_DOCUMENT_BYTES = 4 * 1024 * 1024
_WEB_PAGE = re.compile(r"\s*(<[?!].*)?<(!doctype html|html|head|body)\b", re.I | re.S)
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=15)


class NoTls(Retryable):
    """The server does not speak TLS at all."""


def join_url(base: str, reference: str) -> str:
    try:
        return urljoin(base, reference)
    except ValueError:
        raise Stalled(Reason.SOURCE_REFUSED, f"{without_query(base)} points to a malformed URL") from None


class _Checked(AbstractResolver):
    def __init__(self, addresses: list[str]) -> None:
        self._addresses = addresses

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._addresses
        ]

    async def close(self) -> None:
        return


@lru_cache(maxsize=16)
def _tls_context(ca: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many private CAs lack what Python 3.13 demands
    if ca:
        context.load_verify_locations(cadata=ca)
    return context


@dataclass(frozen=True)
class Web:
    credentials: Credentials
    permit: Permit
    network: Network
    limits: Limits
    cache: Cache
    pauses: Pauses
    source: str
    """The URL of what is being fetched. A `Retry-After` from any server on the way pauses it."""

    @property
    def pause_key(self) -> PauseKey:
        return PauseKey(self.source, self.credentials.key)

    @property
    def allow_local(self) -> bool:
        return self.network.allow_local

    async def route(self, location: Location, url: str) -> Route:
        return await self.network.route(location, url, self.permit)

    @asynccontextmanager
    async def get(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        *,
        admitted: bool = False,
        method: str = "GET",
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Follow redirects. `admitted` skips the Policies for `url`, which they allowed as `oci://...`."""
        first = None
        for _ in range(_MOST_REDIRECTS):
            is_source = admitted and not first
            permit = (lambda _: None) if is_source else self.permit
            location = admit(without_query(url), permit, self.allow_local, "a redirect" if first else "a URL")
            if location.scheme not in ("https", "http"):
                raise Stalled(Reason.SOURCE_REFUSED, f"{without_query(url)} must start with https://")
            if not re.fullmatch(r"[!-~]*", url):
                raise Stalled(Reason.SOURCE_REFUSED, f"the query of {without_query(url)} must be %-encoded")
            first = first or location
            sent = dict(headers or {})
            if location.origin != first.origin:
                sent.pop("Authorization", None)
            if login := self.credentials.authorization(location):
                sent["Authorization"] = login
            async with self.request(method, url, sent, known_as=self.source if is_source else "") as response:
                if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
                    yield response
                    return
                url = join_url(url, response.headers["Location"])
        raise Retryable(Reason.SOURCE_UNREACHABLE, f"{without_query(url)} redirects too many times")

    @asynccontextmanager
    async def request(
        self, method: str, url: str, headers: dict[str, str], body: object = None, *, known_as: str = ""
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Ask a URL that the caller has admitted. This adds no credentials and follows no redirect.

        `known_as` is the URL under which it was admitted, if that is another.
        """
        location = parse_url(without_query(url))
        for tries in itertools.count():
            await self.pauses.wait(self.pause_key, tries)
            route = await self.route(location, known_as or without_query(url))
            async with self._send(method, url, route, headers, body) as response:
                retry_after, date = (response.headers.get(name, "") for name in ("Retry-After", "Date"))
                if not self.pauses.note(self.pause_key, response.status, retry_after, date):
                    yield response
                    return

    @asynccontextmanager
    async def _send(
        self, method: str, url: str, route: Route, headers: dict[str, str], body: object
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        connector = aiohttp.TCPConnector(
            ssl=await asyncio.to_thread(_tls_context, self.credentials.ca),
            resolver=None if route.proxy else _Checked(route.addresses),
        )
        headers = {"User-Agent": "forestay", "Accept-Encoding": "identity"} | headers
        try:
            async with (
                aiohttp.ClientSession(
                    connector=connector, timeout=_TIMEOUT, auto_decompress=False
                ) as session,
                session.request(
                    method,
                    URL(url, encoded=True),
                    json=body,
                    headers=headers,
                    proxy=route.proxy,
                    allow_redirects=False,
                ) as response,
            ):
                yield response
        except aiohttp.ClientError as error:
            raise _unreachable(without_query(url), error) from None

    def expect_success(self, response: aiohttp.ClientResponse, subject: str, missing: Reason) -> None:
        if response.status in (401, 403):
            raise self.credentials.refused_by(subject)
        if response.status == 404:
            raise Retryable(missing, f"{subject} does not exist; check its name")
        if response.status != 200:
            raise Retryable(Reason.SOURCE_UNREACHABLE, f"{subject} answered with HTTP {response.status}")

    async def save(self, response: aiohttp.ClientResponse, file: Path, subject: str) -> str:
        """Write the body, and return its digest."""
        digest, size = hashlib.sha256(), 0
        with file.open("wb") as output:
            async for chunk in response.content.iter_chunked(2**20):
                size += len(chunk)
                if size > self.limits.checkout_bytes:
                    raise too_large(subject, self.limits)
                digest.update(chunk)
                await asyncio.to_thread(output.write, chunk)
        return f"sha256:{digest.hexdigest()}"

    async def download(self, url: str, file: Path, expected: str) -> str:
        async with self.get(url) as response:
            self.expect_success(response, without_query(url), Reason.PATH_NOT_FOUND)
            digest = await self.save(response, file, without_query(url))
        if not without_query(url).lower().endswith((".html", ".htm")):
            with file.open("rb") as saved:
                if _WEB_PAGE.match(decode_text(saved.read(1024))):
                    raise not_the_source(without_query(url), expected)
        return digest


async def read_document(response: aiohttp.ClientResponse, subject: str) -> bytes:
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > _DOCUMENT_BYTES:
            raise Stalled(Reason.LIMIT_EXCEEDED, f"{subject} sent a manifest or token of over 4 MiB")
    return bytes(data)


def parse_json(data: bytes) -> object:
    """None if it is not JSON."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return None


def not_the_source(url: str, expected: str) -> Retryable:
    advice = "check the URL, and whether a proxy on the way asks for a sign-in"
    message = f"{url} answered with a web page or the like, not {expected}; {advice}"
    return Retryable(Reason.SOURCE_UNREACHABLE, message)


def _unreachable(url: str, error: aiohttp.ClientError) -> Retryable:
    """aiohttp's own messages quote URLs whole, and a proxy's password with them."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return untrusted(url)
    if isinstance(error, aiohttp.ClientConnectorSSLError):
        return NoTls(Reason.SOURCE_UNREACHABLE, f"{url} could not be reached: the TLS handshake failed")
    cause = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
    return Retryable(Reason.SOURCE_UNREACHABLE, f"{url} could not be reached: {cause}")


def untrusted(url: str) -> Retryable:
    advice = "for a private CA, put ca.crt in the secretRef's Secret"
    return Retryable(Reason.SOURCE_UNREACHABLE, f"the certificate of {url} is not trusted; {advice}")
