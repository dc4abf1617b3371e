"""An HTTP proxy on the machine's loopback that leads to the node's Services and pods, and nowhere else."""

import asyncio
import ipaddress
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from pathlib import Path

import uvloop

from forestay.api.urls import parse_endpoint
from forestay.dev.choices import MOST_NODES
from forestay.dev.network import POD_RANGE, SERVICE_RANGE, node_ids
from forestay.dev.node.relay import copy, listen_across

_RANGES = [ipaddress.ip_network(POD_RANGE), ipaddress.ip_network(SERVICE_RANGE)]
_NODES = {node.address for node in node_ids(MOST_NODES)}
_CONNECT_SECONDS = 10

_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def is_inside(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return host not in _NODES and any(address in network for network in _RANGES)


async def carry(
    near_reader: asyncio.StreamReader,
    near_writer: asyncio.StreamWriter,
    connect: Callable[[str, int], Awaitable[_Streams]] = asyncio.open_connection,
) -> None:
    with closing(near_writer), suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
        first, _, headers = (await near_reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
        method, target, version = first.decode().split()
        try:
            url = parse_endpoint(f"//{target}" if method == "CONNECT" else target)
        except ValueError as error:
            near_writer.write(_head(f"400 The URL {error}"))
            return
        if not is_inside(url.host):
            near_writer.write(_head("403 Only Service and pod addresses"))
            return
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                far_reader, far_writer = await connect(url.host, url.port or 80)
        except OSError:
            near_writer.write(_head("502 Bad Gateway"))
            return
        with closing(far_writer):
            if method == "CONNECT":
                near_writer.write(_head("200 OK"))
            else:
                path = (url.path or "/") + (f"?{url.query}" if url.query else "")
                far_writer.write(f"{method} {path} {version}\r\nConnection: close\r\n".encode() + headers)
            await asyncio.gather(copy(near_reader, far_writer), copy(far_reader, near_writer))


def _head(status: str) -> bytes:
    return f"HTTP/1.1 {status}\r\n\r\n".encode()


async def _serve(listener: socket.socket) -> None:
    await (await asyncio.start_server(carry, sock=listener)).serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(listen_across(sys.argv[1], sys.argv[2], int(sys.argv[3]), Path(sys.argv[4]))))
