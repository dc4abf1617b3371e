"""The client for another cluster, whose address and credentials came from a Secret."""

import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

import aiohttp

from forestay.api.errors import StatusError, unavailable
from forestay.api.limits import Limits
from forestay.delivery.clusters.kubeconfig import refused
from forestay.delivery.masking import Masker
from forestay.delivery.sources.addresses import is_forbidden
from forestay.kube.answers import Room
from forestay.kube.client import Cluster
from forestay.kube.credentials import Credentials, load_client_certificate, tls_context
from forestay.kube.kubeconfig import Kubeconfig

REJECTED = "CredentialsRejected"
_LONGEST_ERROR = 32 * 1024


class _Bearer:
    """The current token, which a client shares with the copies that act as other users."""

    def __init__(self, token: str) -> None:
        self.token = token
        self.masker = Masker([token] if token else [])

    async def header(self) -> str:
        return f"Bearer {self.token}" if self.token else ""


class RemoteCluster(Cluster):
    """A 401 is raised as 503, like an outage, since it says nothing about the object that was asked for."""

    def __init__(
        self, config: Kubeconfig, on_trouble: Callable[[], None], limits: Limits | None = None
    ) -> None:
        self._bearer = _Bearer(config.token)
        # Without the raw entries, nothing in the kubeconfig can name a program to run or a file to read.
        self._credentials = Credentials(
            replace(config, cluster={}, user={}, authorization=self._bearer.header)
        )
        self.config = config
        self.room: Room = Room(limits or Limits())
        self._identity = {}
        self._on_trouble = on_trouble
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=_tls_context(config), limit=0, socket_factory=checked_socket),
            headers={"User-Agent": "forestay", "Accept-Encoding": "gzip"},
        )

    def use_token(self, token: str) -> None:
        """Send another token of the same user from now on. Requests and watches under way go on."""
        bearer = self._bearer
        if token != bearer.token:
            bearer.token, bearer.masker = token, Masker([each for each in (bearer.token, token) if each])

    async def _read(self, response: aiohttp.ClientResponse) -> bytearray:
        with self.room.answer() as answer:
            async for chunk in response.content.iter_any():
                answer.add(chunk)
            return answer.take()

    async def _lines(self, response: aiohttp.ClientResponse) -> AsyncGenerator[bytearray, None]:
        with self.room.answer() as answer:
            async for chunk in response.content.iter_any():
                *ends, start = chunk.split(b"\n")
                for end in ends:
                    answer.add(end)
                    yield answer.take()
                answer.add(start)

    @asynccontextmanager
    async def _open(self, *request: Any, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        if self._session.closed:
            raise unavailable("the connection to the cluster has been closed")
        try:
            async with super()._open(*request, **options) as response:
                yield response
        except StatusError as error:
            if error.code == 401 or error.code >= 500:
                self._on_trouble()
            if error.code == 401:
                raise StatusError(503, REJECTED, "the cluster has rejected the credentials") from None
            # A proxy's error page may quote the request, and the message goes into status and Events.
            error.message = self._bearer.masker.text(error.message)[:_LONGEST_ERROR]
            error.args = (error.message,)
            raise


def checked_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Refuse forbidden addresses as the socket is made, where no DNS answer or spelling can evade it."""
    family, kind, protocol, _, (host, *_) = address
    try:
        if is_forbidden(host):
            raise OSError(0, "it has a link-local, multicast or metadata address, which Forestay never uses")
    except ValueError:
        raise OSError(0, "its address is not written in the usual form") from None
    return socket.socket(family, kind, protocol)


def _tls_context(config: Kubeconfig) -> ssl.SSLContext:
    try:
        config.authority.decode("ascii")  # `tls_context` would skip other bytes, and might be left with none
        context = tls_context(config.authority, b"", b"", skips_verification=config.skips_verification)
    except (ssl.SSLError, ValueError):
        raise refused(["certificate-authority-data: must hold certificates in PEM form"]) from None
    if config.key:
        try:
            load_client_certificate(context, config.certificate, config.key)
        except ssl.SSLError:
            advice = "must be a certificate and its unencrypted key, in PEM form"
            raise refused([f"client-certificate-data and client-key-data: {advice}"]) from None
    return context
