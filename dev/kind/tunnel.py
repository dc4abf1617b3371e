"""Carry many TCP connections over one pair of pipes.

The address at which a container reaches its host's loopback differs between Docker Desktop, Docker on Linux
and Podman, and some have none. All of them carry a container's standard input and output.

This file is also the program at the far end. It runs in a plain Python image, so it imports only the
standard library.
"""

import asyncio
import itertools
import socket
import struct
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from enum import IntEnum
from functools import partial

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Connect = Callable[[str, int], Awaitable[Streams]]

LOOPBACK = "127.0.0.1"

_HEADER = struct.Struct("!BII")  # the message, the connection's number, and the length of what follows
_CHUNK_BYTES = 64 * 1024
# A connection may have this many chunks under way. So one whose reader has stalled holds up no other.
_WINDOW = 16
_BACKLOG = 4096


class _Message(IntEnum):
    READY = 0
    CONNECT = 1
    CONNECTED = 2
    DATA = 3
    TAKEN = 4
    END_OF_DATA = 5
    CLOSE = 6


class _Connection:
    def __init__(self) -> None:
        self.inbox: asyncio.Queue[tuple[_Message, bytes]] = asyncio.Queue()
        self.window = asyncio.Semaphore(_WINDOW)
        self.sending: asyncio.Task[None] | None = None

    def close(self) -> None:
        """What has arrived is still delivered."""
        self.inbox.put_nowait((_Message.CLOSE, b""))
        if self.sending:
            self.sending.cancel()


class Tunnel:
    """One end. Connections begin at the end that has no `connect`, and the other end makes them."""

    def __init__(
        self, reader: asyncio.StreamReader, write: Callable[[bytes], None], connect: Connect | None = None
    ) -> None:
        self.is_other_end_ready = asyncio.Event()
        self._reader = reader
        self._write = write
        self._connect = connect
        self._connections: dict[int, _Connection] = {}
        self._numbers = itertools.count()
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        """Until the other end has gone."""
        self._send(_Message.READY, 0)
        try:
            with suppress(asyncio.IncompleteReadError):
                while True:
                    message, number, length = _HEADER.unpack(await self._reader.readexactly(_HEADER.size))
                    self._receive(_Message(message), number, await self._reader.readexactly(length))
        finally:
            for connection in self._connections.values():
                connection.close()

    async def listen(self, port: int) -> asyncio.Server:
        """Lead this port of the loopback to the same one at the other end."""

        async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            try:
                number = await self._ask_for(LOOPBACK, port)
            except OSError:
                writer.close()
            else:
                await self._join(number, reader, writer)

        return await asyncio.start_server(accept, LOOPBACK, port, backlog=_BACKLOG)

    async def open_connection(self, host: str, port: int) -> Streams:
        """As asyncio's function of this name would at the other end."""
        number = await self._ask_for(host, port)
        outer, inner = socket.socketpair()
        self._start(self._join(number, *await asyncio.open_connection(sock=inner)))
        return await asyncio.open_connection(sock=outer)

    def _receive(self, message: _Message, number: int, data: bytes) -> None:
        if message is _Message.READY:
            self.is_other_end_ready.set()
        elif message is _Message.CONNECT and self._connect:
            host, port = data.decode().split()
            self._connections[number] = _Connection()
            self._start(self._answer(number, self._connect(host, int(port))))
        elif connection := self._connections.get(number):
            if message is _Message.TAKEN:
                connection.window.release()
            elif message is _Message.CLOSE:
                connection.close()
            else:
                connection.inbox.put_nowait((message, data))

    async def _ask_for(self, host: str, port: int) -> int:
        number = next(self._numbers)
        connection = self._connections[number] = _Connection()
        self._send(_Message.CONNECT, number, f"{host} {port}".encode())
        try:
            answer, _ = await connection.inbox.get()
            if answer is not _Message.CONNECTED:
                raise ConnectionRefusedError(f"the other end could not connect to {host}:{port}")
        except BaseException:
            self._forget(number)
            raise
        return number

    async def _answer(self, number: int, connecting: Awaitable[Streams]) -> None:
        try:
            reader, writer = await connecting
        except OSError:
            self._forget(number)
        else:
            self._send(_Message.CONNECTED, number)
            await self._join(number, reader, writer)

    async def _join(self, number: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """An end of data in one direction is passed on, and leaves the other open. A failure closes both."""
        connection = self._connections[number]
        sending = connection.sending = asyncio.create_task(self._send_all(number, reader))
        try:
            with suppress(OSError):
                while (received := await connection.inbox.get())[0] is _Message.DATA:
                    writer.write(received[1])
                    await writer.drain()
                    self._send(_Message.TAKEN, number)
                if received[0] is _Message.END_OF_DATA:
                    writer.write_eof()
                    await asyncio.wait([sending])
        finally:
            sending.cancel()
            writer.close()
            self._forget(number)

    async def _send_all(self, number: int, reader: asyncio.StreamReader) -> None:
        connection = self._connections[number]
        try:
            while data := await reader.read(_CHUNK_BYTES):
                await connection.window.acquire()
                self._send(_Message.DATA, number, data)
        except OSError:
            connection.close()
        else:
            self._send(_Message.END_OF_DATA, number)

    def _forget(self, number: int) -> None:
        del self._connections[number]
        self._send(_Message.CLOSE, number)

    def _send(self, message: _Message, number: int, data: bytes = b"") -> None:
        self._write(_HEADER.pack(message, number, len(data)) + data)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


async def _far_end(port: int | None) -> None:
    """Listen on `port`. Without one, make the connections that the other end asks for."""
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    await loop.connect_read_pipe(partial(asyncio.StreamReaderProtocol, reader), sys.stdin)
    output, _ = await loop.connect_write_pipe(asyncio.Protocol, sys.stdout)
    tunnel = Tunnel(reader, output.write, None if port else asyncio.open_connection)
    if port:
        await tunnel.listen(port)
    await tunnel.run()


if __name__ == "__main__":
    asyncio.run(_far_end(int(sys.argv[1]) if sys.argv[1:] else None))
