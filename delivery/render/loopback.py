"""Serve HTTP on loopback, to a confined program that may reach nothing else."""

import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web


@asynccontextmanager
async def on_loopback(handle: Callable[[web.BaseRequest], Awaitable[web.Response]]) -> AsyncIterator[int]:
    """Yield the port. Other processes on this host can reach it, so `handle` must ask for a secret."""
    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    try:
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(runner, listener).start()
        yield listener.getsockname()[1]
    finally:
        await runner.cleanup()
