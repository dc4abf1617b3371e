"""The limits on connections, against the real server on loopback."""

import asyncio
import socket
import ssl
from contextlib import suppress

import pytest
from aiohttp import web

from forestay.api.limits import MIB, Limits
from forestay.apiserver.http import connections
from forestay.apiserver.http.header_limit import trust_connection
from forestay.apiserver.server import ServerSettings, serve_routes
from forestay.install.pki import Authority
from tests.support.waiting import eventually_async

ROOM = 8


class Client:
    def __init__(self, port, tls):
        self._port, self._tls, self.writers = port, tls, []

    async def connect(self, sent=b"", *, tls=True, address="127.0.0.1"):
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", self._port, ssl=self._tls if tls else None, local_addr=(address, 0)
        )
        self.writers.append(writer)
        writer.write(sent)
        with suppress(ConnectionError):
            await writer.drain()
        return reader, writer

    async def ask(self, connection, path="/livez"):
        reader, writer = connection
        writer.write(f"GET {path} HTTP/1.1\r\nHost: a\r\n\r\n".encode())
        async with asyncio.timeout(10):
            return (await reader.readuntil(b"\r\n\r\nok")).startswith(b"HTTP/1.1 200")


def still_open(crowd):
    return sum(not (reader.at_eof() or reader.exception()) for reader, _ in crowd)


@pytest.fixture
async def client(tmp_path):
    async def prove(request):
        trust_connection(request)
        return web.Response(text="ok")

    async def announce():
        listening.set()

    authority, listening = Authority.create("ca"), asyncio.Event()
    files = authority.issue("server", hosts=["127.0.0.1"]).write(tmp_path, "server")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings, limits = (
        ServerSettings("127.0.0.1", port, *files),
        Limits(connections=1, anonymous_connections=ROOM),
    )
    serving = asyncio.create_task(
        serve_routes(settings, limits, [web.get("/prove", prove)], None, [announce])
    )
    async with asyncio.timeout(30):
        await listening.wait()
    client = Client(port, ssl.create_default_context(cadata=authority.certificate.decode()))
    yield client
    for writer in client.writers:
        writer.transport.abort()
    settings.shutdown.asked.set()
    await serving


@pytest.mark.parametrize(("tls", "sent"), [(False, b""), (True, b""), (True, b"GET /livez HTTP/1.1\r\nHo")])
async def test_idle_and_slow_connections_give_way(client, tls, sent):
    proved, one_too_many = await client.connect(), await client.connect()
    assert await client.ask(proved, "/prove")
    assert await client.ask(one_too_many, "/prove")
    crowd = [await client.connect(sent, tls=tls) for _ in range(3 * ROOM)]
    await eventually_async(lambda: still_open([one_too_many, *crowd]) == ROOM, 5)
    assert not still_open([one_too_many])
    assert await client.ask(proved)
    assert await client.ask(await client.connect())


async def test_a_crowd_from_one_address_leaves_those_of_another_alone(client):
    earlier = await client.connect()
    crowd = [await client.connect(address="127.0.0.2") for _ in range(3 * ROOM)]
    await eventually_async(lambda: still_open(crowd) == ROOM - 1, 5)
    assert await client.ask(earlier)


async def test_unfinished_headers_share_a_limit(client, monkeypatch):
    monkeypatch.setattr(connections, "HEADER_ROOM", MIB)
    steady = await client.connect()
    headers = b"GET / HTTP/1.1\r\n" + (b"X-Long: " + b"x" * 50_000 + b"\r\n") * 8
    crowd = [await client.connect(headers) for _ in range(5)]
    await eventually_async(lambda: still_open(crowd) == 2, 5)
    for _ in range(2000):  # what has been answered no longer counts
        assert await client.ask(steady)
    assert still_open(crowd) == 2
