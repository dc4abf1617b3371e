"""A hostile cluster, played by a server of the test's own."""

import asyncio
import gzip
import ssl
import tracemalloc
from contextlib import suppress

import orjson
import pytest
from aiohttp import web

from forestay.api.errors import StatusError
from forestay.api.limits import MIB, Limits
from forestay.delivery.clusters.client import RemoteCluster
from forestay.install.pki import Authority
from forestay.kube.informer import Informer
from forestay.kube.kubeconfig import Kubeconfig
from tests.support.waiting import eventually_async

LIMITS = Limits(cluster_answer_bytes=MIB, cluster_list_bytes=4 * MIB)


@pytest.fixture
async def serving(aiohttp_server, tmp_path):
    clients = []

    async def start(handler):
        authority, tls = Authority.create("edge"), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(*authority.issue("edge", hosts=["127.0.0.1"]).write(tmp_path, "edge"))
        app = web.Application()
        app.router.add_get("/things", handler)
        server = await aiohttp_server(app, ssl=tls)
        config = Kubeconfig(f"https://127.0.0.1:{server.port}", authority=authority.certificate)
        clients.append(RemoteCluster(config, lambda: None, LIMITS))
        return clients[-1]

    yield start
    for each in clients:
        await each.close()


def page(items, **metadata):
    metadata["resourceVersion"] = "1"
    return web.json_response({"apiVersion": "v1", "kind": "ThingList", "metadata": metadata, "items": items})


@pytest.mark.parametrize("how", ["request", "error", "watch"])
async def test_a_compressed_body_is_refused_before_it_is_unpacked(serving, how):
    body = gzip.compress(b" " * 64 * MIB, 1)

    async def answer(_):
        return web.Response(
            status=500 if how == "error" else 200, body=body, headers={"Content-Encoding": "gzip"}
        )

    cluster = await serving(answer)
    tracemalloc.start()
    try:
        with pytest.raises(StatusError, match="cluster-answer-bytes"):
            await (
                anext(cluster.watch("/things", "1")) if how == "watch" else cluster.request("GET", "/things")
            )
        assert tracemalloc.get_traced_memory()[1] < 16 * MIB
    finally:
        tracemalloc.stop()


async def test_a_small_answer_counts_as_what_it_would_be_parsed_into(serving):
    async def answer(_):
        return page([{}] * 50_000)

    with pytest.raises(StatusError, match="cluster-answer-bytes"):
        await (await serving(answer)).request("GET", "/things")


async def test_unfinished_answers_share_a_limit(serving):
    async def answer(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b" " * (MIB - 1))
        await ended.wait()
        return response

    ended, cluster = asyncio.Event(), await serving(answer)
    requests = [asyncio.create_task(cluster.request("GET", "/things")) for _ in range(5)]
    done, _ = await asyncio.wait(requests, timeout=10, return_when=asyncio.FIRST_COMPLETED)
    ended.set()
    await asyncio.gather(*requests, return_exceptions=True)
    assert "together" in str(done.pop().exception())


async def test_a_list_without_end_is_refused(serving):
    async def answer(_):
        return page([{"text": "x" * 100_000}], **{"continue": "more"})

    cluster = await serving(answer)
    with pytest.raises(StatusError, match="cluster-list-bytes"):
        [each async for each in cluster.items("/things")]


async def test_large_objects_are_listed_in_smaller_pages(serving):
    async def answer(request):
        start = int(request.query.get("continue", 0))
        end = min(start + int(request.query["limit"]), 30)
        return page([{"text": "x" * 100_000}] * (end - start), **({"continue": str(end)} if end < 30 else {}))

    assert len([each async for each in (await serving(answer)).items("/things")]) == 30


async def test_a_watch_cannot_add_objects_without_end(serving):
    async def answer(request):
        if "watch" not in request.query:
            return page([])
        response = web.StreamResponse()
        await response.prepare(request)
        with suppress(ConnectionError):
            for number in range(200):
                body = {"metadata": {"name": str(number), "resourceVersion": "2"}, "text": "x" * 100_000}
                await response.write(orjson.dumps({"type": "ADDED", "object": body}) + b"\n")
        return response

    cluster = await serving(answer)
    informer = Informer(cluster, "/things", lambda body: body)
    running = asyncio.create_task(informer.run())
    try:
        await eventually_async(lambda: "cluster-list-bytes" in str(informer.error))
        assert len(informer.items) < 100
    finally:
        running.cancel()
    await asyncio.wait([running])
    assert (cluster.room.kept, cluster.room.taken) == (0, 0)
