"""The total of a request's headers, against the real server on loopback."""

import asyncio
import socket
import ssl
from contextlib import suppress

import aiohttp
import pytest
from aiohttp import web

from forestay.api.limits import Limits
from forestay.apiserver.server import ServerSettings, serve_routes
from forestay.install.pki import Authority

LINE = b"X-Remote-Group: " + b"g" * 1006 + b"\r\n"  # 1 KiB
LONG_LINE = b"X-Remote-Group: " + b"g" * 60_000 + b"\r\n"


@pytest.fixture
async def server(tmp_path):
    async def count(request):
        return web.Response(text=str(len(await request.read())))

    async def announce():
        listening.set()

    authority, listening = Authority.create("ca"), asyncio.Event()
    files = authority.issue("server", hosts=["127.0.0.1"]).write(tmp_path, "server")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = ServerSettings("127.0.0.1", port, *files)
    serving = asyncio.create_task(serve_routes(settings, Limits(), [web.post("/", count)], None, [announce]))
    async with asyncio.timeout(30):
        await listening.wait()
    yield port, ssl.create_default_context(cadata=authority.certificate.decode())
    settings.shutdown.asked.set()
    await serving


async def test_large_headers_and_bodies_do_not_add_up_on_one_connection(server):
    port, tls = server
    reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
    async with asyncio.timeout(60):
        for size in (0, 8_000_000, 0, 0):
            head = b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n" % size
            writer.write(head + LINE * 1000 + b"\r\n" + b"x" * size)
            assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
            assert await reader.readexactly(len(str(size))) == b"%d" % size
    writer.close()


async def test_a_large_body_may_come_in_chunks(server):
    async def chunks():
        for _ in range(80):
            yield b"x" * 100_000

    port, tls = server
    async with aiohttp.request(
        "POST", f"https://127.0.0.1:{port}/", data=chunks(), connector=(pool := aiohttp.TCPConnector(ssl=tls))
    ) as response:
        assert await response.text() == "8000000"
    await pool.close()


@pytest.mark.parametrize("earlier", [b"", b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nx"])
async def test_headers_are_refused_before_they_end(server, earlier):
    port, tls = server
    reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
    async with asyncio.timeout(30):
        if earlier:
            writer.write(earlier)
            await reader.readuntil(b"\r\n\r\n1")
        # The last byte is the one too many, so that the server has read everything when it closes.
        writer.write((b"POST / HTTP/1.1\r\nHost: a\r\n" + LONG_LINE * 18)[: 2**20 + 1])
        answer = await reader.read()
    assert b" 400 " in answer.splitlines()[0]
    assert b"headers are larger than 1048576 bytes" in answer
    writer.close()


async def test_endless_trailers_are_refused(server):
    port, tls = server
    reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
    async with asyncio.timeout(30):
        writer.write(b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n")
        writer.write(LONG_LINE * 30)
        with suppress(ConnectionError, ssl.SSLError):  # a server that closes with bytes unread resets
            assert b" 400 " in await reader.readline()
    writer.close()


async def test_a_large_body_that_nobody_reads_is_not_taken_for_headers(server):
    port, tls = server
    reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
    async with asyncio.timeout(30):
        writer.write(b"GET /livez HTTP/1.1\r\nHost: a\r\nContent-Length: 4000000\r\n\r\n" + b"x" * 4_000_000)
        writer.write(b"GET /livez HTTP/1.1\r\nHost: a\r\n\r\n")
        for _ in range(2):
            assert (await reader.readuntil(b"\r\n\r\nok")).startswith(b"HTTP/1.1 200")
    writer.close()
