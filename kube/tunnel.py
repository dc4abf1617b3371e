"""Forward a loopback port to a pod's port, as `kubectl port-forward` does."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp

from forestay.api.errors import StatusError
from forestay.kube.client import Cluster

_PROTOCOL = "v4.channel.k8s.io"
_DATA = b"\0"
_READ_BYTES = 32 * 1024


class Tunnel:
    def __init__(self, cluster: Cluster, namespace: str, pod: str, port: int) -> None:
        self.failure = ""
        """Why the last connection could not be made."""
        self._cluster = cluster
        self._pod = pod
        self._path = f"/api/v1/namespaces/{namespace}/pods/{pod}/portforward?ports={port}"
        self._connections: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[int]:
        def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._connections.add(task := asyncio.create_task(self._serve(reader, writer)))
            task.add_done_callback(self._connections.discard)

        server = await asyncio.start_server(connected, "127.0.0.1", 0)
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            server.close()
            for task in self._connections:
                task.cancel()
            await asyncio.gather(*self._connections, return_exceptions=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            async with self._cluster.websocket(self._path, _PROTOCOL) as socket:
                sending = asyncio.create_task(_send(reader, socket))
                try:
                    await self._receive(socket, writer)
                finally:
                    sending.cancel()
        except (StatusError, OSError) as error:
            self.failure = f"cannot forward a port to the pod {self._pod}: {error}"
        finally:
            writer.close()

    async def _receive(self, socket: aiohttp.ClientWebSocketResponse, writer: asyncio.StreamWriter) -> None:
        """Relay the pod's data. A message's first byte is its channel, which opens with the port number."""
        opened: set[bytes] = set()
        async for message in socket:
            if message.type is not aiohttp.WSMsgType.BINARY:
                return
            channel, data = message.data[:1], message.data[1:]
            if channel not in opened:
                opened.add(channel)
                data = data[2:]
            if channel == _DATA:
                writer.write(data)
                await writer.drain()
            elif data:
                raise OSError(data.decode(errors="replace"))


async def _send(reader: asyncio.StreamReader, socket: aiohttp.ClientWebSocketResponse) -> None:
    with suppress(OSError, aiohttp.ClientError):
        while data := await reader.read(_READ_BYTES):
            await socket.send_bytes(_DATA + data)
    await socket.close()
