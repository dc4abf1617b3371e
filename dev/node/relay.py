"""Carry one loopback port from one network namespace to another.

A socket stays in the namespace where it was made. So one process can listen in the first namespace,
move to the second, and make every onward connection there.
"""

import asyncio
import ctypes
import os
import resource
import socket
import sys
from contextlib import closing, suppress
from pathlib import Path

import uvloop

_LOOPBACK = "127.0.0.1"
_CLONE_NEWNET = 0x40000000
_BACKLOG = 4096
_CHUNK_BYTES = 256 * 1024


def main(listen_in: str, connect_in: str, port: int, ready: Path) -> None:
    uvloop.run(_serve(listen_across(listen_in, connect_in, port, ready), port))


def listen_across(listen_in: str, connect_in: str, port: int, ready: Path) -> socket.socket:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with Path(listen_in).open("rb") as first, Path(connect_in).open("rb") as second:
        _enter(first.fileno())
        listener = socket.create_server((_LOOPBACK, port), backlog=_BACKLOG)
        _enter(second.fileno())
    ready.touch()
    return listener


def _enter(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, _CLONE_NEWNET):  # os.setns needs Python 3.12
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


async def _serve(listener: socket.socket, port: int) -> None:
    server = await start_relay(listener, port)
    await server.serve_forever()


async def start_relay(listener: socket.socket, port: int) -> asyncio.Server:
    """Join each connection that `listener` accepts to a new one to `port`."""

    async def join(near_reader: asyncio.StreamReader, near_writer: asyncio.StreamWriter) -> None:
        with closing(near_writer), suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection(_LOOPBACK, port, limit=_CHUNK_BYTES)
            with closing(far_writer):
                await asyncio.gather(copy(near_reader, far_writer), copy(far_reader, near_writer))

    return await asyncio.start_server(join, sock=listener, backlog=_BACKLOG, limit=_CHUNK_BYTES)


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """An end in one direction is passed on, and leaves the other open. A failure closes both."""
    try:
        while (data := await reader.read(_CHUNK_BYTES)) and not writer.is_closing():
            writer.write(data)
            await writer.drain()
        if not writer.is_closing():
            writer.write_eof()
    except OSError:
        writer.close()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), Path(sys.argv[4]))
