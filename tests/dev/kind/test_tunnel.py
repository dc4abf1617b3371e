"""Both ends as the driver runs them. The far one is a plain process here, and not a container."""

import asyncio
import os
import socket
import struct
import sys
from contextlib import closing

import pytest

from forestay.dev.kind import near_end
from forestay.dev.kind.tunnel import LOOPBACK, Tunnel
from forestay.dev.settings import free_ports
from tests.support.waiting import eventually_async


@pytest.fixture
async def ends():
    """Connections to `port` arrive at `handle`, by way of the tunnel."""
    tasks, closers = [], []

    async def start(handle):
        server = await asyncio.start_server(handle, LOOPBACK, 0)
        target = server.sockets[0].getsockname()[1]
        pipes = [await asyncio.open_connection(sock=each) for each in socket.socketpair()]
        listening = Tunnel(pipes[0][0], pipes[0][1].write)
        connecting = Tunnel(
            pipes[1][0], pipes[1][1].write, lambda *_: asyncio.open_connection(LOOPBACK, target)
        )
        tasks.extend(asyncio.create_task(each.run()) for each in (listening, connecting))
        [port] = free_ports(1)
        closers.extend([server, await listening.listen(port), *(writer for _, writer in pipes)])
        return port, server, [listening, connecting]

    yield start
    for each in closers:
        each.close()
    await asyncio.gather(*tasks, return_exceptions=True)


async def answer_at_the_end(reader, writer):
    with closing(writer):
        writer.write((await reader.read())[::-1])
        await writer.drain()


async def exchange(port, data):
    reader, writer = await asyncio.open_connection(LOOPBACK, port)
    with closing(writer):
        writer.write(data)
        writer.write_eof()
        return await reader.read()


async def until_forgotten(tunnels):
    await eventually_async(lambda: not any(each._connections for each in tunnels))


async def test_connections_side_by_side_keep_their_bytes_and_may_end_one_direction_first(ends):
    port, _, tunnels = await ends(answer_at_the_end)
    sent = [os.urandom(size) for size in (0, 1, 70_000, 3_000_000) * 3]
    assert await asyncio.gather(*(exchange(port, each) for each in sent)) == [each[::-1] for each in sent]
    await until_forgotten(tunnels)


async def test_a_stalled_reader_stops_its_own_sender_and_no_other(ends):
    sent, stopped = [], asyncio.Event()

    async def handle(reader, writer):
        if await reader.readline() == b"ping\n":
            await answer_at_the_end(reader, writer)
            return
        with closing(writer), pytest.raises(ConnectionError):
            while True:
                writer.write(bytes(1 << 20))
                await writer.drain()
                sent.append(1)
                await asyncio.sleep(0)
        stopped.set()

    port, _, tunnels = await ends(handle)
    _, stalled = await asyncio.open_connection(LOOPBACK, port)
    stalled.write(b"flood\n")
    for _ in range(100):
        assert await exchange(port, b"ping\nab") == b"ba"
    assert 0 < len(sent) < 50

    stalled.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    stalled.transport.abort()
    await asyncio.wait_for(stopped.wait(), 10)
    await until_forgotten(tunnels)


async def test_a_port_that_is_closed_at_the_other_end_closes_the_connection(ends):
    port, server, tunnels = await ends(answer_at_the_end)
    server.close()
    reader, writer = await asyncio.open_connection(LOOPBACK, port)
    with closing(writer):
        assert await reader.read() == b""
    with pytest.raises(ConnectionRefusedError):
        await tunnels[0].open_connection(LOOPBACK, port)
    await until_forgotten(tunnels)


def far_python(before):
    """An interpreter with only the standard library, which runs `before` and then the far end's program."""
    return [
        sys.executable,
        "-I",
        "-S",
        "-c",
        f"import sys; {before}; _, code, *sys.argv[1:] = sys.argv[1:]; exec(code)",
    ]


async def test_the_relay_leads_only_to_its_own_port(tmp_path):
    far_port, ready = free_ports(1)[0], tmp_path / "ready"
    async with await asyncio.start_server(answer_at_the_end, LOOPBACK, 0) as server:
        # The far end listens on another port, and asks for that one.
        python = far_python(f"sys.argv[-1] = '{far_port}'")
        serving = asyncio.create_task(
            near_end.serve(near_end.RELAY, server.sockets[0].getsockname()[1], ready, python)
        )
        await eventually_async(ready.exists)
        assert await exchange(far_port, b"ab") == b"ba"
        serving.cancel()
        await asyncio.wait([serving])


async def test_the_proxy_connects_at_the_far_end_and_only_to_services_and_pods(tmp_path):
    port, ready = free_ports(1)[0], tmp_path / "ready"
    async with await asyncio.start_server(answer_at_the_end, LOOPBACK, 0) as server:
        service = server.sockets[0].getsockname()[1]
        routed = "import asyncio; real = asyncio.open_connection; "
        routed += f"asyncio.open_connection = lambda _, port: real('{LOOPBACK}', port)"
        serving = asyncio.create_task(near_end.serve(near_end.PROXY, port, ready, far_python(routed)))
        await eventually_async(ready.exists)

        def connect(host):
            return exchange(port, f"CONNECT {host}:{service} HTTP/1.1\r\n\r\nab".encode())

        assert await connect("10.96.0.9") == b"HTTP/1.1 200 OK\r\n\r\nba"
        assert (await connect(LOOPBACK)).startswith(b"HTTP/1.1 403")
        server.close()
        assert (await connect("10.96.0.9")).startswith(b"HTTP/1.1 502")
        serving.cancel()
        await asyncio.wait([serving])


async def test_a_far_end_that_fails_is_never_reported_ready(tmp_path):
    await near_end.serve(near_end.RELAY, 1, tmp_path / "ready", far_python("sys.exit(1)"))
    assert not (tmp_path / "ready").exists()
