import asyncio
import random
import resource
import socket
from contextlib import asynccontextmanager, closing

import pytest

from forestay.dev.node.relay import start_relay


@asynccontextmanager
async def relayed(port):
    listener = socket.create_server(("127.0.0.1", 0))
    with closing(await start_relay(listener, port)):
        yield lambda: asyncio.open_connection(*listener.getsockname())


@pytest.fixture
async def connect():
    """Connects, through a relay, to a server that sends everything back once the client has finished."""

    async def echo(reader, writer):
        with closing(writer):
            writer.write(await reader.read())

    with closing(await asyncio.start_server(echo, "127.0.0.1", backlog=4096)) as server:
        async with relayed(server.sockets[0].getsockname()[1]) as connect:
            yield connect


async def exchange(connection, data):
    reader, writer = connection
    with closing(writer):
        writer.write(data)
        writer.write_eof()
        return await reader.read()


async def test_an_answer_arrives_whole_after_the_client_has_stopped_sending(connect):
    data = random.Random(0).randbytes(8_000_000)
    assert await exchange(await connect(), data) == data


async def test_over_a_thousand_connections_are_open_at_once(connect):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < 5000:
        pytest.skip("needs 5,000 open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    connections = [await connect() for _ in range(1100)]
    sent = [b"%d" % number for number in range(1100)]
    assert await asyncio.gather(*map(exchange, connections, sent)) == sent


async def test_the_client_is_cut_off_when_nothing_listens():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        async with relayed(unused.getsockname()[1]) as connect:
            reader, writer = await connect()
            with closing(writer):
                assert await reader.read() == b""
