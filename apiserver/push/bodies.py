"""Hold the bodies of callers who have proved nothing yet, since a signature covers the whole body.

A number of slots would let that many slow callers shut out all others. So bytes are counted as they arrive,
and when there are too many, the largest body gives way. A real event is small, and waits for no one.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from forestay.api.errors import StatusError, bad_request, unavailable

_SECONDS = 10
_ROOM_IN_LARGEST_BODIES = 8


class Bodies:
    def __init__(self) -> None:
        self.held_bytes = 0
        self._sizes: dict[asyncio.Timeout, int] = {}
        """By the deadline that ends its request."""

    @asynccontextmanager
    async def hold(self, request: web.Request) -> AsyncIterator[bytes]:
        """The body counts until the block ends, and the block can be cut short. Raises StatusError."""
        deadline = asyncio.timeout(_SECONDS)
        self._sizes[deadline] = 0
        try:
            async with deadline:
                yield await self._read(request, deadline)
        except TimeoutError:
            if deadline not in self._sizes:
                raise _crowded_out() from None
            raise unavailable(f"the event was not read within {_SECONDS} seconds") from None
        finally:
            self.held_bytes -= self._sizes.pop(deadline, 0)

    async def _read(self, request: web.Request, deadline: asyncio.Timeout) -> bytes:
        data, limit = bytearray(), request.client_max_size
        try:
            while chunk := await request.content.readany():
                if deadline not in self._sizes:
                    raise _crowded_out()
                if len(data) + len(chunk) > limit:
                    message = f"the event is larger than {limit} bytes; see the limit request-bytes"
                    raise StatusError(413, "RequestEntityTooLarge", message)
                data += chunk
                self._sizes[deadline] += len(chunk)
                self.held_bytes += len(chunk)
                self._shrink_to(_ROOM_IN_LARGEST_BODIES * limit)
            return bytes(data)
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise bad_request("the body broke off before its end") from None
        finally:
            data.clear()  # an error's traceback would keep it

    def _shrink_to(self, room: int) -> None:
        while self.held_bytes > room:
            largest = max(self._sizes, key=self._sizes.__getitem__)
            self.held_bytes -= self._sizes.pop(largest)
            if not largest.expired():
                largest.reschedule(0)


def _crowded_out() -> StatusError:
    return unavailable(
        "too many bytes of events are arriving at once, and this was the largest; send it again"
    )
