"""An aggregated API that does nothing but keep what it is given: what the relay and the libraries cost.

It has Forestay's libraries and Forestay's etcd. It checks no caller and no object, and manages no fields.
A write is one put, and every read comes from memory.
"""

import asyncio
import base64
import ssl
import sys
import uuid
from collections import defaultdict
from pathlib import Path

import orjson
import uvloop
from aiohttp import web

from benchmarks.stack import Stack
from forestay.api.names import VERSION
from forestay.dev.etcd import etcd_url
from forestay.dev.https import Endpoint
from forestay.dev.server import ETCD
from forestay.dev.settings import free_ports
from forestay.storage import messages
from forestay.storage.etcd import Etcd, EtcdSettings

IDLE_GROUP = "idle.example.com"

_NAME = "idle-api"
_ROOT = f"/apis/{IDLE_GROUP}/{VERSION}"
_STORED_BYTES = 2500
_OBJECTS_IN_A_WRITE = 100


def install_idle_api(stack: Stack) -> None:
    [port], site = free_ports(1), stack.site
    keys = site.credentials
    etcd = [
        etcd_url(site.settings.forestay_etcd_ports[0]),
        keys.authority(ETCD),
        *keys.identity(f"{ETCD}-client"),
    ]
    arguments = map(str, [port, *keys.identity("forestay-server"), *etcd])
    site.daemons.ensure(_NAME, [sys.executable, "-m", __name__, *arguments], {"PYTHONPATH": sys.path[0]})
    endpoint = Endpoint(port, keys.authority("forestay"), None)
    site.daemons.wait_for(_NAME, lambda: endpoint.probe(_ROOT), needs=[_NAME])
    own = stack.get(f"/apis/apiregistration.k8s.io/v1/apiservices/{VERSION}.forestay.dev")
    spec = own["spec"] | {"group": IDLE_GROUP, "service": own["spec"]["service"] | {"port": port}}
    spec["caBundle"] = base64.b64encode(keys.authority("forestay").read_bytes()).decode()
    metadata = {"name": f"{VERSION}.{IDLE_GROUP}"}
    stack.apply({"apiVersion": own["apiVersion"], "kind": own["kind"], "metadata": metadata, "spec": spec})


class _IdleApi:
    def __init__(self, etcd: Etcd) -> None:
        self._etcd = etcd
        self._objects: dict[str, bytes] = {}
        self._by_share: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        self._watchers: set[web.StreamResponse] = set()

    async def write(self, request: web.Request) -> web.Response:
        data = await request.read()
        obj = orjson.loads(data)
        metadata = obj["metadata"]
        if request.method == "POST":
            metadata |= {
                "uid": str(uuid.uuid4()),
                "creationTimestamp": "2026-01-01T00:00:00Z",
                "generation": 0,
            }
            obj["padding"] = "x" * (_STORED_BYTES - len(orjson.dumps(obj)))
        put = messages.put(f"/idle/{metadata['name']}".encode(), orjson.dumps(obj))
        reply = await self._etcd.call(messages.TXN, messages.TXN.request(success=[put]), repeatable=True)
        metadata |= {"resourceVersion": str(reply.header.revision), "generation": metadata["generation"] + 1}
        data = self._objects[metadata["name"]] = orjson.dumps(obj)
        self._by_share[metadata["labels"]["share"]][metadata["name"]] = data
        line = b'{"type":"MODIFIED","object":%s}\n' % data
        for watcher in list(self._watchers):
            await watcher.write(line)
        return _json(data)

    async def get(self, request: web.Request) -> web.Response:
        return _json(self._objects[request.match_info["name"]])

    async def list_or_watch(self, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        if "watch" in request.query:
            self._watchers.add(response)
            try:
                await asyncio.Future()
            finally:
                self._watchers.remove(response)
        share = request.query.get("labelSelector", "").partition("=")[2]
        items = (
            []
            if "limit" in request.query
            else [*(self._by_share[share] if share else self._objects).values()]
        )
        opening = b'{"metadata":{"resourceVersion":"1"},"items":['
        for first in range(0, len(items), _OBJECTS_IN_A_WRITE):
            await response.write(opening + b",".join(items[first : first + _OBJECTS_IN_A_WRITE]))
            opening = b","
        await response.write_eof(b"]}" if items else opening + b"]}")
        return response


async def _discovery(_: web.Request) -> web.Response:
    listed = {"kind": "APIResourceList", "apiVersion": "v1", "resources": []}
    return _json(orjson.dumps(listed | {"groupVersion": f"{IDLE_GROUP}/{VERSION}"}))


def _json(data: bytes) -> web.Response:
    return web.Response(body=data, content_type="application/json")


async def _application(url: str, *files: str) -> web.Application:
    api, application = _IdleApi(Etcd(EtcdSettings((url,), *map(Path, files)))), web.Application()
    path = _ROOT + "/namespaces/{namespace}/applications"
    application.add_routes(
        [
            web.get(_ROOT, _discovery),
            web.get(path, api.list_or_watch),
            web.post(path, api.write),
            web.get(path + "/{name}", api.get),
            web.put(path + "/{name}", api.write),
        ]
    )
    return application


if __name__ == "__main__":
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*sys.argv[2:4])
    web.run_app(
        _application(*sys.argv[4:]),
        host="127.0.0.1",
        port=int(sys.argv[1]),
        ssl_context=tls,
        access_log=None,
        handler_cancellation=True,
        loop=uvloop.new_event_loop(),
    )
