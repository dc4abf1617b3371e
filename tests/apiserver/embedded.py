"""A second replica inside the test process, with a strategy, routes and limits that the tests choose."""

import asyncio
import queue
import threading
from contextlib import contextmanager, suppress

from aiohttp import web
from pydantic import Field

from forestay.admission.chain.chain import Chain
from forestay.api.application import APPLICATION
from forestay.api.errors import forbidden
from forestay.api.limits import Limits
from forestay.api.model import Model
from forestay.apiserver.registry import Registry
from forestay.apiserver.server import ServerSettings, serve_api
from forestay.apiserver.strategy import Strategy, Subresource
from forestay.dev.etcd import etcd_url
from forestay.dev.https import LOOPBACK
from forestay.dev.server import ETCD
from forestay.dev.settings import free_ports
from forestay.kube.client import Cluster
from forestay.storage.etcd import EtcdSettings
from forestay.storage.keyring import Keyring
from forestay.storage.objects import Premise
from forestay.storage.open import open_storage
from tests.support.cluster import Replica
from tests.support.waiting import eventually

LIMITS = Limits(requests_in_flight=4, stalled_reader_seconds=1)


class EchoBody(Model):
    word: str = ""
    times: int = Field(default=1, ge=1)


class Picky(Strategy):
    def __init__(self):
        super().__init__(
            APPLICATION,
            [
                Subresource("echo", "Echo", {"GET": self._echo, "POST": self._echo}, EchoBody),
                Subresource("hold", "Hold", {"POST": self._hold}),
            ],
        )
        self.held = 0
        self.release = asyncio.Event()

    async def admit(self, request):
        labels = request.object["metadata"].get("labels", {})
        if "warn" in labels:
            request.warnings.append(f'{request.operation} of "{request.name}"\nby {request.user.name}')
        if "presume" in labels and request.premises is not None:
            request.premises.append(Premise(self.kind.plural, int(labels["presume"])))
        elif "refuse" in labels:
            raise forbidden("refused by the strategy")

    async def _echo(self, call):
        call.warnings.append("echoed")
        return {
            "body": call.body,
            "user": call.user.to_user_info(),
            "query": dict(call.query),
            "dryRun": call.dry_run,
            "generation": call.object["metadata"]["generation"],
        }

    async def _hold(self, call):
        self.held += 1
        try:
            await self.release.wait()
        finally:
            self.held -= 1
        return {}


class Embedded(Replica):
    def __init__(self, site, port, registry):
        super().__init__(site, "embedded", port)
        self.registry = registry
        self.task = asyncio.current_task()
        self.loop = asyncio.get_running_loop()

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(60)


@contextmanager
def embedded_server(site, awaited_paths=("/readyz", "/apis")):
    started = queue.Queue()
    thread = threading.Thread(target=asyncio.run, args=[_serve(site, started)], daemon=True)
    thread.start()
    running = started.get(timeout=60)
    try:
        eventually(lambda: _answers(running, awaited_paths))
        yield running
    finally:
        running.loop.call_soon_threadsafe(running.task.cancel)
        thread.join()


def _answers(running, paths):
    with suppress(OSError):
        return all(running.request("GET", path).status == 200 for path in paths)


async def _count_bytes(request):
    return web.json_response(len(await request.read()))


def etcd_of(site):
    credentials = site.credentials
    url = etcd_url(site.settings.forestay_etcd_ports[0])
    return EtcdSettings((url,), credentials.authority(ETCD), *credentials.identity(f"{ETCD}-client"))


def storage_of(site):
    return open_storage(etcd_of(site), Keyring.load(site.credentials.record_key), LIMITS)


async def _serve(site, started):
    credentials, [port] = site.credentials, free_ports(1)
    settings = ServerSettings(LOOPBACK, port, *credentials.identity("forestay-server"))
    routes = [web.post("/webhooks/count", _count_bytes)]
    cluster = await Cluster.connect(credentials.kubeconfig("forestay"))
    chain = Chain(cluster, LIMITS)
    with suppress(asyncio.CancelledError):
        async with storage_of(site) as storage:
            registry = Registry(Picky(), storage, chain, LIMITS)
            started.put(Embedded(site, port, registry))
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(chain.run())
                tasks.create_task(serve_api(settings, storage, cluster, [registry], LIMITS, routes))
    await cluster.close()
