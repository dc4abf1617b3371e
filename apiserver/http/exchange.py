"""One request, and the sending of its answer."""

import asyncio
import logging
import math
import zlib
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import orjson
from aiohttp import web

from forestay.admission.request import User
from forestay.api.errors import StatusError
from forestay.api.limits import Limits
from forestay.apiserver.http.forms import JSON, YAML, Form, Shape
from forestay.apiserver.http.target import Query, Target, printable
from forestay.apiserver.objects.yaml_documents import from_json, indented
from forestay.kube.offload import offload

log = logging.getLogger(__name__)

_LARGE_BYTES = 128 * 1024
_NEVER_WAITS_BYTES = 32 * 1024
_CHUNK_BYTES = 256 * 1024
_REWRITE_SECONDS = 30
_TRUE = ("1", "t", "T", "true", "True", "TRUE")
_WARNING_CHARACTERS = 4096
_SHORTENED_WARNING_CHARACTERS = 256


@dataclass
class Answer:
    pieces: Sequence[bytes]
    code: int = 200
    media_type: str = JSON
    headers: dict[str, str] = field(default_factory=dict)

    async def as_asked(self, query: Query) -> "Answer":
        """Handlers always give compact JSON."""
        if self.media_type == YAML:
            rewrite = from_json
        elif self.pieces and query.get("pretty") in _TRUE:
            rewrite = indented
        else:
            return self
        return replace(self, pieces=[await offload(rewrite, b"".join(self.pieces), seconds=_REWRITE_SECONDS)])

    @classmethod
    def of_error(cls, error: StatusError) -> "Answer":
        seconds = error.details.get("retryAfterSeconds")
        headers = {"Retry-After": str(math.ceil(seconds))} if isinstance(seconds, int | float) else {}
        return cls([orjson.dumps(error.to_status()), b"\n"], error.code, headers=headers)


@dataclass
class Exchange:
    request: web.BaseRequest
    target: Target
    user: User
    limits: Limits
    warnings: list[str] = field(default_factory=list)
    name: str = ""
    """For the audit line: that of the object, once a create has one."""
    dry_run: bool = False

    def header(self, name: str) -> str:
        return printable(",".join(self.request.headers.getall(name, ())))

    def form(self, shape: Shape) -> Form:
        return Form.choose(self.header("Accept"), self.target.query, shape)

    async def send(self, answer: Answer) -> web.StreamResponse:
        headers = [
            ("Content-Type", answer.media_type),
            *answer.headers.items(),
            *_warning_headers(self.warnings),
        ]
        if sum(map(len, answer.pieces)) < _LARGE_BYTES:
            return web.Response(body=b"".join(answer.pieces), status=answer.code, headers=headers)
        gzip = "gzip" in map(str.strip, self.header("Accept-Encoding").split(","))
        if gzip:
            headers += [("Content-Encoding", "gzip"), ("Vary", "Accept-Encoding")]
        stream = Stream(self, web.StreamResponse(status=answer.code, headers=headers))
        async with stream:
            packer = zlib.compressobj(1, wbits=31)
            for chunk in chunks(answer.pieces):
                await stream.write(await asyncio.to_thread(packer.compress, chunk) if gzip else chunk)
            if gzip:
                await stream.write(packer.flush())
        return stream.response


class Stream:
    """An answer that is sent bit by bit. If the reader leaves or stalls, the block ends quietly."""

    def __init__(self, exchange: Exchange, response: web.StreamResponse) -> None:
        self.response = response
        self._exchange = exchange
        self._chunked_to: asyncio.Transport | None = None

    async def __aenter__(self) -> "Stream":
        with suppress(ConnectionError):  # the first write finds that out too
            await self.response.prepare(request := self._exchange.request)
            if self.response.headers.get("Transfer-Encoding") == "chunked" and request.method != "HEAD":
                self._chunked_to = request.transport
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        if kind is None:
            with suppress(ConnectionError):
                await self._while_read(self.response.write_eof())
                return False
        # Only a broken connection tells the client that what it got is incomplete.
        if transport := self._exchange.request.transport:
            transport.abort()
        return kind is not None and issubclass(kind, ConnectionError)

    def write_at_once(self, data: bytes) -> bool:
        """Send a little, unless the reader lags. aiohttp can only write from a task."""
        to = self._chunked_to
        if not to or to.is_closing() or to.get_write_buffer_size() + len(data) > _NEVER_WAITS_BYTES:
            return False
        if data:
            to.write(b"%x\r\n%s\r\n" % (len(data), data))
        return True

    async def write(self, data: bytes) -> None:
        if not data or self._exchange.request.method == "HEAD":
            return
        await self._while_read(self.response.write(data))
        if len(data) >= _LARGE_BYTES:
            await asyncio.sleep(0)  # a fast reader never makes the write wait

    async def _while_read(self, sending: Awaitable[None]) -> None:
        exchange = self._exchange
        try:
            async with asyncio.timeout(exchange.limits.stalled_reader_seconds):
                await sending
        except TimeoutError:
            limit = exchange.limits.describe("stalled_reader_seconds")
            log.warning(
                "%r stopped reading %r for longer than %s", exchange.user.name, exchange.target.path, limit
            )
            raise ConnectionAbortedError from None


def chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    gathered, size = [], 0
    for piece in pieces:
        gathered.append(piece)
        size += len(piece)
        if size >= _CHUNK_BYTES:
            yield b"".join(gathered)
            gathered, size = [], 0
    if gathered:
        yield b"".join(gathered)


def _warning_headers(warnings: list[str]) -> Iterator[tuple[str, str]]:
    """Each once, and within the size that Kubernetes keeps to."""
    texts = [*dict.fromkeys(filter(None, warnings))]
    if sum(map(len, texts)) > _WARNING_CHARACTERS:
        texts = [text[:_SHORTENED_WARNING_CHARACTERS] for text in texts]
    sent = 0
    for text in texts:
        if sent >= _WARNING_CHARACTERS:
            return
        sent += len(text)
        clean = "".join(character if character.isprintable() else " " for character in text)
        yield "Warning", '299 - "{}"'.format(clean.replace("\\", "\\\\").replace('"', '\\"'))
