"""The client against a core that misbehaves, on loopback."""

import asyncio
import math
import time

import pytest
from aiohttp import web

from forestay.api.acting import leased_until
from forestay.api.core_url import check_core_url
from forestay.api.platform_spec import CoreHub
from forestay.api.platform_status import CoreEndpoint
from forestay.controllers.platform.core import client as core_client
from forestay.controllers.platform.core.client import CoreClient
from forestay.controllers.platform.core.route import Route
from forestay.delivery.failures import Retryable

LICENSE = "the-license-text"


class Core:
    def __init__(self):
        self.calls = []
        self.token = "first-token"
        self.answer = lambda request: web.json_response([])
        self.client = None

    async def handle(self, request):
        self.calls.append(f"{request.method} {request.raw_path}")
        if request.path == "/api/modules":
            assert await request.json() == {"tag": "test", "license": LICENSE}
            return web.json_response({"token": self.token})
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return web.Response(status=401)
        answer = self.answer(request)
        return await answer if asyncio.isfuture(answer) else answer


@pytest.fixture
async def core(aiohttp_server, monkeypatch):
    core, app = Core(), web.Application()
    app.router.add_route("*", "/{path:.*}", core.handle)
    server = await aiohttp_server(app)
    auth = {"licenseSecretRef": {"name": "s", "key": "k"}, "tag": "test"}
    hub = CoreHub(url=f"http://core:{server.port}/api/", module_auth=auth)

    async def find_route(cluster, namespace, endpoint):
        return Route(check_core_url(endpoint.hub.url), "127.0.0.1", False)

    async def read_secret(*_):
        return LICENSE.encode()

    monkeypatch.setattr(core_client, "find_route", find_route)
    monkeypatch.setattr(core_client, "read_secret", read_secret)
    core.client = CoreClient(None, "shop", CoreEndpoint(hub=hub, pod_labels={}))
    return core


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        ({"status": 307, "headers": {"Location": "/elsewhere"}}, "redirects are not followed"),
        ({"status": 500, "text": f"first-token {LICENSE}"}, "HTTP 500"),
        ({"text": f"<html>{LICENSE}"}, "with JSON"),
        ({"text": '{"pipelines": []}'}, "a list of"),
        ({"text": '[{"id": "a", "state": "first-token"}]'}, "in the states running"),
        ({"text": '[{"id": "a", "state": []}]'}, "in the states running"),
        ({"text": '[{"id": "..", "state": "running"}]'}, "unique string"),
        ({"text": '[{"id": 1, "state": "running"}]'}, "unique string"),
        ({"text": '[{"id": "a", "state": "running"}, {"id": "a", "state": "stopped"}]'}, "unique string"),
        ({"text": '["a"]'}, "unique string"),
        ({"text": "[" + " " * 2**20 + "]"}, "at most 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_answer_is_a_failure_that_quotes_nothing(core, answer, says):
    core.answer = lambda request: web.Response(**answer)
    with pytest.raises(Retryable, match=says) as failure:
        await core.client.pipelines()
    assert "first-token" not in failure.value.message
    assert LICENSE not in failure.value.message
    assert core.calls == ["POST /api/modules", "GET /api/pipelines"]


async def test_a_core_that_hangs_is_given_up_on(core, monkeypatch):
    never = asyncio.get_running_loop().create_future()
    core.answer = lambda request: never
    monkeypatch.setattr(core_client, "CALL_SECONDS", 0.2)
    with pytest.raises(Retryable, match="did not answer GET /pipelines within"):
        await core.client.pipelines()
    never.cancel()


async def test_nothing_is_sent_once_the_lease_has_run_out(core):
    end = math.inf
    with leased_until(lambda: end):
        await core.client.pause("a")
        end = -math.inf
        for _ in ("with the token that was kept", "and without"):
            with pytest.raises(Retryable, match="lease has run out"):
                await core.client.resume("a")
    assert core.calls == ["POST /api/modules", "PUT /api/pipelines/a/maintenance"]


async def test_the_token_is_kept_until_the_core_forgets_it(core):
    await asyncio.gather(core.client.pause("a"), core.client.pause("b"))
    assert core.calls.count("POST /api/modules") == 1
    core.token = "second-token"
    await core.client.resume("a/b ?")
    assert core.calls[-2:] == ["POST /api/modules", "DELETE /api/pipelines/a%2Fb%20%3F/maintenance"]


async def test_a_404_counts_only_if_the_pipeline_is_gone(core):
    listed = [{"id": "here", "state": "maintenance"}]
    core.answer = lambda request: web.json_response(listed, status=200 if request.method == "GET" else 404)
    await core.client.resume("gone")
    with pytest.raises(Retryable, match="HTTP 404"):
        await core.client.resume("here")


async def test_the_channel(core):
    for settings, channel in (
        ({"releaseChannel": "beta"}, "beta"),
        ({"releaseChannel": ""}, None),
        ({}, None),
    ):
        core.answer = lambda request, settings=settings: web.json_response(settings)
        assert await core.client.release_channel() == channel
    core.answer = lambda request: web.json_response({"releaseChannel": "nightly"})
    with pytest.raises(Retryable, match="one of ga, beta, alpha"):
        await core.client.release_channel()


@pytest.mark.parametrize(
    "url",
    [
        *("https://127.0.0.1:1717", "https://[::1]", "https://core.shop.example.com", "https://a@core"),
        *(
            "https://core?a",
            "https://core/../a",
            "https://core:0",
            "https://core:70000",
            "ftp://core",
            "core",
        ),
    ],
)
def test_a_url_that_names_no_service_is_refused(url):
    with pytest.raises(ValueError, match="must name a Service"):
        check_core_url(url)


def test_the_forms_of_a_services_name():
    for host in ("core.shop", "core.shop.svc", "core.shop.svc.cluster.local"):
        assert check_core_url(f"https://{host}") == ("https", host, "core", "shop", 443, "")


async def test_after_a_short_retry_after_the_call_is_sent_again(core):
    answers = [web.Response(status=429, headers={"Retry-After": "1"}), web.Response()]
    core.answer = lambda request: answers.pop(0)
    started = time.monotonic()
    await core.client.pause("a")
    assert not answers and time.monotonic() - started >= 1


async def test_a_long_retry_after_holds_back_every_call(core):
    core.answer = lambda request: web.Response(status=503, headers={"Retry-After": "120"})
    for call in (core.client.pipelines, core.client.release_channel, lambda: core.client.resume("a")):
        with pytest.raises(Retryable, match="HTTP 503, and asked for no request until") as failure:
            await call()
        assert failure.value.reason == "CoreUnreachable"
    assert core.calls == ["POST /api/modules", "GET /api/pipelines"]
