"""Two Python webhooks that allow everything: the least that any webhook could cost."""

import base64
import ssl
import sys

import orjson
import uvloop
from aiohttp import web

from benchmarks.stack import Stack
from forestay.api.model import Json
from forestay.dev.https import Endpoint
from forestay.dev.settings import free_ports

_NAME = "idle-webhooks"
_REGISTRATION = "admissionregistration.k8s.io/v1"


def install_idle_webhooks(stack: Stack, namespace: str, group: str, resource: str) -> None:
    [port], site = free_ports(1), stack.site
    authority, identity = site.credentials.authority("forestay"), site.credentials.identity("forestay-server")
    command = [sys.executable, "-m", __name__, str(port), *map(str, identity)]
    site.daemons.ensure(_NAME, command, {"PYTHONPATH": sys.path[0]})
    site.daemons.wait_for(_NAME, lambda: Endpoint(port, authority, None).request("GET", "/"), needs=[_NAME])
    rule = {"apiGroups": [group], "apiVersions": ["*"], "resources": [resource]}
    webhook: Json = {
        "name": "idle.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
        "clientConfig": {
            "url": f"https://127.0.0.1:{port}/",
            "caBundle": base64.b64encode(authority.read_bytes()).decode(),
        },
    }
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        stack.apply(
            {"apiVersion": _REGISTRATION, "kind": kind, "metadata": {"name": _NAME}, "webhooks": [webhook]}
        )


async def _allow(request: web.Request) -> web.Response:
    review = orjson.loads(await request.read())
    review["response"] = {"uid": review.pop("request")["uid"], "allowed": True}
    return web.Response(body=orjson.dumps(review), content_type="application/json")


if __name__ == "__main__":
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*sys.argv[2:])
    application = web.Application()
    application.router.add_post("/", _allow)
    loop = uvloop.new_event_loop()
    web.run_app(
        application, host="127.0.0.1", port=int(sys.argv[1]), ssl_context=tls, access_log=None, loop=loop
    )
