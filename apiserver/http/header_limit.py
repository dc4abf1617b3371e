"""Bound the total size of a request's headers.

aiohttp bounds only their number and the size of each. Both must be generous, because each of a user's groups
takes a header, and their product would let a client that has not authenticated fill 256 MiB per connection.
"""

import asyncio

from aiohttp import StreamReader, web
from aiohttp.typedefs import Handler

from forestay.apiserver.http.connections import Place

_TOTAL_BYTES = 2**20  # as kube-apiserver
_LINE_BYTES = 64 * 1024
_MOST_HEADERS = 4096
_HEADER_BYTES = 200  # what the objects of one parsed header take besides its text
_SLIGHT_BYTES = 16 * 1024
_END_OF_HEADERS = b"\r\n\r\n"
_PROBLEM = b"the request's headers are larger than %d bytes in all" % _TOTAL_BYTES
_REFUSAL = (
    b"HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\n"
    b"Content-Length: %d\r\n\r\n%s" % (len(_PROBLEM), _PROBLEM)
)


class BoundedConnection(web.RequestHandler):
    """Counts the reads that neither end the headers nor bring any of the body, so trailers are bounded too.

    The first and the last read of the headers may go uncounted, so what is within the limit always passes.
    The application must have the middleware `note_body`.
    """

    def __init__(self, server: web.Server, place: Place) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            auto_decompress=False,
            max_line_size=_LINE_BYTES,
            max_field_size=_LINE_BYTES,
            max_headers=_MOST_HEADERS,
            access_log=None,  # type: ignore[arg-type]  # aiohttp documents None, and its annotation omits it
        )
        self.place = place
        self.unfinished_body: StreamReader | None = None
        self._counted_bytes = 0
        self._last_bytes = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.place.transport = self.transport

    def connection_lost(self, exc: BaseException | None) -> None:
        self.place.leave()
        super().connection_lost(exc)

    def note_request(self, request: web.Request) -> None:
        """The headers of the last request stay in memory, as do those that are queued behind it."""
        self.place.note_request()
        if self.place.held > _SLIGHT_BYTES and not self._messages:
            self.place.hold(
                sum(len(name) + len(value) + _HEADER_BYTES for name, value in request.raw_headers)
            )

    def data_received(self, data: bytes) -> None:
        body = self.unfinished_body
        before = body.total_bytes if body else 0
        super().data_received(data)
        seam = self._last_bytes + data[:3]  # the end of the headers may be split between reads
        self._last_bytes = (self._last_bytes + data[-3:])[-3:]
        if (body and body.total_bytes > before) or _END_OF_HEADERS in seam or _END_OF_HEADERS in data:
            self._counted_bytes = 0
        else:
            self._counted_bytes += len(data)
        taken = body.total_bytes - before if body else 0
        headers = 0 if taken else data.count(b"\r\n")
        self.place.hold(self.place.held + len(data) - taken + _HEADER_BYTES * headers)
        if body and body.is_eof():
            self.unfinished_body = None  # an idle connection must not keep it in memory
        if self._counted_bytes > _TOTAL_BYTES and self.transport:
            self.transport.write(_REFUSAL)
            self.force_close()


def trust_connection(request: web.BaseRequest) -> None:
    """Call once the request has proved to come from the front proxy."""
    if isinstance(request.protocol, BoundedConnection):
        request.protocol.place.trust()


@web.middleware
async def note_body(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Tell the connection which stream takes the body, so that it does not count the body as headers.

    The little that arrives before this runs is counted, but aiohttp stops reading well short of the limit.
    """
    if isinstance(connection := request.protocol, BoundedConnection):
        connection.note_request(request)
        if not request.content.is_eof():
            connection.unfinished_body = request.content
    return await handler(request)
