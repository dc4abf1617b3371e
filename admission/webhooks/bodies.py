"""Hold the bodies that anyone may send: reviews, and push events, whose signature covers the whole body.

A number of slots would let that many slow callers shut out all others. So bytes are counted as they arrive,
and when there are too many, the largest body gives way. A real one is small, and waits for no one.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from forestay.api.errors import StatusError, bad_request, unavailable


class Bodies:
    def __init__(self, noun: str, *, seconds: float, room: int) -> None:
        """`room` is counted in bodies of the largest size allowed."""
        self.held_bytes = 0
        self._noun = noun
        self._seconds = seconds
        self._room = room
        self._sizes: dict[asyncio.Timeout, int] = {}
        """By the deadline that ends its request."""

    @asynccontextmanager
    async def hold(self, request: web.Request) -> AsyncIterator[bytes]:
        """The body counts until the block ends, and the block can be cut short. Raises StatusError."""
        deadline = asyncio.timeout(self._seconds)
        self._sizes[deadline] = 0
        try:
            async with deadline:
                yield await self._read(request, deadline)
        except TimeoutError:
            if deadline not in self._sizes:
                raise self._crowded_out() from None
            raise unavailable(
                f"the {self._noun} was not read and judged within {self._seconds} seconds"
            ) from None
        finally:
            self.held_bytes -= self._sizes.pop(deadline, 0)

    async def _read(self, request: web.Request, deadline: asyncio.Timeout) -> bytes:
        data, limit = bytearray(), request.client_max_size
        try:
            while chunk := await request.content.readany():
                if deadline not in self._sizes:
                    raise self._crowded_out()
                if len(data) + len(chunk) > limit:
                    message = f"the {self._noun} is larger than {limit} bytes; see the limit request-bytes"
                    raise StatusError(413, "RequestEntityTooLarge", message)
                data += chunk
                self._sizes[deadline] += len(chunk)
                self.held_bytes += len(chunk)
                self._shrink_to(self._room * limit)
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

    def _crowded_out(self) -> StatusError:
        return unavailable(
            f"too much is arriving at once, and this {self._noun} was the largest; send it again"
        )
