import asyncio
from unittest.mock import AsyncMock

import pytest
from aiohttp import web

from forestay.api.names import SYSTEM_NAMESPACE
from forestay.apiserver.push import bodies, endpoint
from tests.apiserver.push.test_events import SECRET, event

LIMIT = 10_000


class Served:
    """The endpoint on a port of its own, with its Secret read."""

    def __init__(self):
        self.endpoint = endpoint.PushEndpoint(None, AsyncMock())
        self.endpoint._secret.items[SYSTEM_NAMESPACE, endpoint.SECRET] = [SECRET]
        self.endpoint._secret.synced.set()
        self.writers = []

    async def stall(self, sent):
        """Begin a wrongly signed request, and return the stream of its answer."""
        reader, writer = await asyncio.open_connection(self.client.host, self.client.port)
        self.writers.append(writer)
        head = f"POST /push HTTP/1.1\r\nHost: a\r\nX-Gitea-Signature: 0\r\nContent-Length: {LIMIT}\r\n\r\n"
        writer.write(head.encode() + b"x" * sent)
        return reader

    async def holds(self, count):
        async with asyncio.timeout(30):
            while self.endpoint._bodies.held_bytes != count:
                await asyncio.sleep(0.01)

    async def push(self):
        headers, body = event("GitHub")
        return (await self.client.post("/push", data=body, headers=headers)).status


@pytest.fixture
async def served(aiohttp_client, monkeypatch):
    monkeypatch.setattr(bodies, "_SECONDS", 60)
    served, app = Served(), web.Application(client_max_size=LIMIT)
    app.add_routes(served.endpoint.routes)
    served.client = await aiohttp_client(app)
    yield served
    for writer in served.writers:
        writer.close()
    await served.holds(0)


async def test_slow_callers_do_not_keep_a_push_out(served):
    for _ in range(64):
        await served.stall(1)
    await served.holds(64)
    assert await served.push() == 202
    await served.holds(64)


async def test_the_largest_body_gives_way_when_there_is_no_room(served):
    largest = await served.stall(LIMIT - 1)
    for _ in range(7):
        await served.stall(LIMIT - 2)
    await served.holds(8 * LIMIT - 15)
    assert await served.push() == 202
    assert b" 503 " in await largest.readline()
    assert b"this was the largest" in await largest.readuntil(b"503}")
    await served.holds(7 * (LIMIT - 2))


async def test_a_body_that_does_not_end_is_given_up(served, monkeypatch):
    monkeypatch.setattr(bodies, "_SECONDS", 0.01)
    answer = await (await served.stall(1)).readuntil(b"503}")
    assert b" 503 " in answer
    assert b"was not read within" in answer


@pytest.mark.parametrize(("size", "code"), [(LIMIT, 401), (LIMIT + 1, 413)])
async def test_a_body_has_a_limit(served, size, code):
    answer = await served.client.post("/push", data=b"x" * size, headers={"X-Gitea-Signature": "0"})
    assert answer.status == code
