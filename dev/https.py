"""Blocking HTTPS requests to a port on loopback."""

import json
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any

from forestay.dev.daemons import NotYet
from forestay.install.pki import IdentityFiles

LOOPBACK = "127.0.0.1"

Headers = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Response:
    status: int
    headers: Message
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def __repr__(self) -> str:
        return f"{self.status} {self.text.strip()[:2000]}"


class Endpoint:
    def __init__(self, port: int, authority: Path, client: IdentityFiles | None) -> None:
        self.port = port
        self.tls = ssl.create_default_context(cafile=authority)
        if client:
            self.tls.load_cert_chain(*client)

    @contextmanager
    def open(
        self, method: str, path: str, body: bytes | None, headers: Headers, timeout: float
    ) -> Iterator[HTTPResponse]:
        with closing(HTTPSConnection(LOOPBACK, self.port, context=self.tls, timeout=timeout)) as connection:
            connection.putrequest(method, path, skip_accept_encoding=True)
            for name, value in headers:
                connection.putheader(name, value)
            if body is not None:
                connection.putheader("Content-Length", str(len(body)))
            connection.endheaders(body)
            with connection.getresponse() as response:
                yield response

    def request(
        self, method: str, path: str, body: bytes | None = None, headers: Headers = (), timeout: float = 70
    ) -> Response:
        with self.open(method, path, body, headers, timeout) as response:
            return Response(response.status, response.headers, response.read())

    def probe(self, path: str, headers: Headers = ()) -> Response:
        """A GET that raises NotYet unless it succeeds."""
        response = self.request("GET", path, headers=headers, timeout=10)
        if response.status != 200:
            raise NotYet(f"GET {path} answered {response!r}")
        return response
