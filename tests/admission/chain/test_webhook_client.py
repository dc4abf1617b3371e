"""Finding a webhook, and asking it again."""

import base64
import ssl
import time

import pytest
from aiohttp import web

from forestay.admission.chain.review import CallFailed
from forestay.admission.chain.webhook_client import WebhookClient
from forestay.api.limits import Limits
from forestay.install.pki import Authority


async def test_a_service_resolves_to_its_cluster_ip_under_its_own_name(kubernetes, connection, namespace):
    """The local Forestay has no route to a cluster IP, so nothing is dialled."""

    def service(name, **spec):
        metadata = {"namespace": namespace, "name": name}
        spec["ports"] = [{"port": 8443}]
        return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}

    def resolve(name, port):
        reference = {"namespace": namespace, "name": name, "port": port, "path": "/check"}
        return WebhookClient(connection, Limits())._resolve({"service": reference})

    stored, _ = kubernetes.apply(service("hooks"), service("headless", clusterIP="None"))
    target = await resolve("hooks", 8443)
    assert (target.url.host, target.url.port, target.url.path) == (
        stored["spec"]["clusterIP"],
        8443,
        "/check",
    )
    assert target.host == f"hooks.{namespace}.svc"
    with pytest.raises(CallFailed, match="has no port 443"):
        await resolve("hooks", 443)
    with pytest.raises(CallFailed, match="has no cluster IP"):
        await resolve("headless", 8443)


async def test_a_busy_webhook_is_asked_again_if_its_timeout_allows(aiohttp_server, tmp_path):
    pauses, calls = ["1", None, "60"], []

    async def answer(request):
        calls.append(time.monotonic())
        pause = pauses.pop(0)
        return web.Response(status=429, headers={"Retry-After": pause}) if pause else web.Response(text="yes")

    authority, app = Authority.create("hooks"), web.Application()
    app.router.add_post("/", answer)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*authority.issue("hook", hosts=["127.0.0.1"]).write(tmp_path, "hook"))
    server = await aiohttp_server(app, ssl=tls)
    config = {"url": str(server.make_url("/")), "caBundle": base64.b64encode(authority.certificate).decode()}
    client = WebhookClient(None, Limits())
    try:
        assert await client.post(config, {}, 30) == b"yes"
        assert calls[1] - calls[0] > 0.9
        with pytest.raises(CallFailed, match="HTTP 429"):
            await client.post(config, {}, 30)
    finally:
        await client.close()
