"""Stop serving without failing a request.

A pod gets its signal while the cluster still sends it new connections, and kube-apiserver keeps old ones open
for later requests. So a server carries on for a while, and closes each connection after its next answer.
"""

import asyncio
import logging
from collections.abc import Callable

from aiohttp import web

log = logging.getLogger(__name__)

_LONGEST_REQUEST_SECONDS = 60
HURRIED_SECONDS = 5


class Shutdown:
    def __init__(self, delay: float = 0) -> None:
        self.asked = asyncio.Event()
        self.patience = _LONGEST_REQUEST_SECONDS if delay else HURRIED_SECONDS
        """How long the requests that are running after the delay may take."""
        self._delay = delay

    async def drain(self, end_watches: Callable[[], None]) -> None:
        """Wait for the signal, and then until it is safe to stop listening."""
        await self.asked.wait()
        log.info("shutting down in %g s", self._delay)
        await asyncio.sleep(self._delay / 2)
        # A watch that comes back over an old connection must find it open. It is then sent away again.
        end_watches()
        await asyncio.sleep(self._delay / 2)

    async def discourage_reuse(self, _: web.BaseRequest, response: web.StreamResponse) -> None:
        if self.asked.is_set():
            response.headers["Connection"] = "close"
            response.force_close()
