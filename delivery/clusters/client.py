"""The client for another cluster, whose address and credentials came from a Secret."""

import os
import socket
import ssl
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import aiohttp

from forestay.api.errors import StatusError, unavailable
from forestay.api.model import Json
from forestay.delivery.clusters.kubeconfig import is_forbidden, refused
from forestay.delivery.masking import Masker
from forestay.kube.client import Cluster
from forestay.kube.kubeconfig import Kubeconfig

REJECTED = "CredentialsRejected"


class _Credentials:
    """What the client reads of kubernetes-asyncio's Configuration, whose loader would run and read things."""

    def __init__(self, config: Kubeconfig) -> None:
        self.host = config.server
        self.tls_server_name = config.tls_server_name
        self._token = config.token

    async def auth_settings(self) -> dict[str, Json]:
        return {"token": {"key": "Authorization", "value": self._token and f"Bearer {self._token}"}}


class RemoteCluster(Cluster):
    """Rejected credentials give 503, as an outage does: neither says anything about what was asked."""

    def __init__(self, config: Kubeconfig, on_trouble: Callable[[], None]) -> None:
        self._configuration = _Credentials(config)
        self._identity = {}
        self._on_trouble = on_trouble
        self._masker = Masker([config.token] if config.token else [])
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=_tls_context(config), limit=0, socket_factory=checked_socket),
            headers={"User-Agent": "forestay"},
        )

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
            error.message = self._masker.text(error.message)
            error.args = (error.message,)
            raise


def checked_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """The last step before connecting, so no answer from DNS and no spelling of an address gets past it."""
    family, kind, protocol, _, (host, *_) = address
    try:
        if is_forbidden(host):
            raise OSError(0, "it has a link-local, multicast or metadata address, which Forestay never uses")
    except ValueError:
        raise OSError(0, "its address is not written in the usual form") from None
    return socket.socket(family, kind, protocol)


def _tls_context(config: Kubeconfig) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cadata=config.authority.decode("ascii") or None)
    except (ssl.SSLError, ValueError):
        raise refused(["certificate-authority-data: must hold certificates in PEM form"]) from None
    # Python 3.13 demands extensions that the certificates of many clusters lack.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if config.skips_verification:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if config.key:
        try:
            with _as_file(config.certificate + b"\n" + config.key) as path:
                context.load_cert_chain(path, password=b"")  # without one, OpenSSL asks the terminal
        except ssl.SSLError:
            advice = "must be a certificate and its unencrypted key, in PEM form"
            raise refused([f"client-certificate-data and client-key-data: {advice}"]) from None
    return context


@contextmanager
def _as_file(data: bytes) -> Iterator[str]:
    """Python loads a key only by its path. On Linux it still never touches a disk."""
    if sys.platform == "linux":
        with os.fdopen(os.memfd_create("key"), "wb", buffering=0) as memory:
            memory.write(data)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(data)
            yield file.name
