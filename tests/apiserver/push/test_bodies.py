"""The routes that anyone may call, each on a port of its own."""

import asyncio
import json
from unittest.mock import AsyncMock

import pytest
from aiohttp import web

from forestay.admission.webhooks.endpoints import VALIDATE_PATH, Webhooks
from forestay.api.names import SYSTEM_NAMESPACE
from forestay.apiserver.push import endpoint
from tests.admission.webhooks.test_reviews import review
from tests.apiserver.push.test_events import SECRET, event

LIMIT = 10_000


class Served:
    def __init__(self, client, bodies, path, headers, body):
        self.client, self.bodies, self.path, self.writers = client, bodies, path, []
        self._sound = {"headers": headers, "data": body}

    async def stall(self, sent):
        """Begin a request that is neither signed nor a review, and return the stream of its answer."""
        reader, writer = await asyncio.open_connection(self.client.host, self.client.port)
        self.writers.append(writer)
        head = (
            f"POST {self.path} HTTP/1.1\r\nHost: a\r\nX-Gitea-Signature: 0\r\nContent-Length: {LIMIT}\r\n\r\n"
        )
        writer.write(head.encode() + b"x" * sent)
        return reader

    async def holds(self, count):
        async with asyncio.timeout(30):
            while self.bodies.held_bytes != count:
                await asyncio.sleep(0.01)

    async def is_answered(self):
        return (await self.client.post(self.path, **self._sound)).ok


@pytest.fixture(params=["push", "webhooks"])
async def served(request, aiohttp_client):
    if request.param == "push":
        routed, call = endpoint.PushEndpoint(None, AsyncMock()), (endpoint.PATH, *event("GitHub"))
        routed._secret.items[SYSTEM_NAMESPACE, endpoint.SECRET] = [SECRET]
        routed._secret.synced.set()
    else:
        routed = Webhooks(None, None, None)
        call = VALIDATE_PATH, {}, json.dumps(review(operation="DELETE", object=None))
    routed._bodies._seconds = 60
    app = web.Application(client_max_size=LIMIT)
    app.add_routes(routed.routes)
    served = Served(await aiohttp_client(app), routed._bodies, *call)
    yield served
    for writer in served.writers:
        writer.close()
    await served.holds(0)


async def test_slow_callers_do_not_keep_others_out(served):
    for _ in range(64):
        await served.stall(1)
    await served.holds(64)
    assert await served.is_answered()
    await served.holds(64)


async def test_the_largest_body_gives_way_when_there_is_no_room(served):
    room = served.bodies._room
    largest = await served.stall(LIMIT - 1)
    for _ in range(room - 1):
        await served.stall(LIMIT - 2)
    await served.holds(room * (LIMIT - 2) + 1)
    assert await served.is_answered()
    assert b" 503 " in await largest.readline()
    assert b"was the largest" in await largest.readuntil(b"503}")
    await served.holds((room - 1) * (LIMIT - 2))


async def test_a_body_that_does_not_end_is_given_up(served):
    served.bodies._seconds = 0.01
    answer = await (await served.stall(1)).readuntil(b"503}")
    assert b" 503 " in answer
    assert b"was not read and judged within" in answer


@pytest.mark.parametrize(("size", "codes"), [(LIMIT, (400, 401)), (LIMIT + 1, (413,))])
async def test_a_body_has_a_limit(served, size, codes):
    answer = await served.client.post(served.path, data=b"x" * size, headers={"X-Gitea-Signature": "0"})
    assert answer.status in codes
