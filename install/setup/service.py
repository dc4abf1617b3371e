"""The process of the Deployment forestay-setup. It needs neither etcd nor a certificate in order to run."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Collection
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from aiohttp import web

from forestay.api.errors import StatusError
from forestay.api.names import API_SERVICE
from forestay.controllers.runner import Next, Runner
from forestay.controllers.webhooks.configuration import watch_one
from forestay.install.routes import API_SERVICES
from forestay.install.setup import once
from forestay.install.setup.certificates import ETCD, ETCD_SERVER, SERVING, Certificates, Incomplete, Times
from forestay.install.setup.own_secrets import SECRETS
from forestay.install.setup.parts import Part
from forestay.kube.client import Cluster

log = logging.getLogger(__name__)

_LONGEST_RETRY_SECONDS = 2
_LONGEST_PAUSE_SECONDS = 60
_EXPIRY = "forestay_certificate_expiry_timestamp_seconds"


class Setup:
    def __init__(self, cluster: Cluster, times: Times, supplied: Collection[Part], runs_etcd: bool) -> None:
        unused = [ETCD_SERVER] if Part.ETCD in supplied and not runs_etcd else []
        self._cluster = cluster
        self._times = times
        self._certificates = {
            Part.SERVING: Certificates(cluster, SERVING, times, Part.SERVING in supplied),
            Part.ETCD: Certificates(cluster, ETCD, times, Part.ETCD in supplied, unused),
        }
        self._tasks: dict[Part, Callable[[], Awaitable[bool | None]]] = {
            part: each.keep for part, each in self._certificates.items()
        }
        for part, make in ((Part.RECORD_KEY, once.make_record_key), (Part.POLICY, once.make_admin_policy)):
            if part not in supplied:
                self._tasks[part] = partial(make, cluster)
        self._undone = set(self._tasks)
        self._failures: dict[Part, str] = {}
        self._runner = Runner("setup", self._reconcile, workers=len(self._tasks))

    async def run(self) -> None:
        watched = [(API_SERVICES, API_SERVICE, Part.SERVING)]
        watched += [(SECRETS, name, Part.SERVING) for name in SERVING.secrets]
        watched += [(SECRETS, name, Part.ETCD) for name in ETCD.secrets]
        async with asyncio.TaskGroup() as tasks:
            for collection, name, part in watched:
                wake = partial(self._runner.enqueue, part)
                tasks.create_task(watch_one(self._cluster, collection, name, wake))
            for part in self._tasks:
                self._runner.enqueue(part)
            tasks.create_task(self._runner.run())

    async def _reconcile(self, part: Part) -> Next:
        try:
            is_changing = await self._tasks[part]()
        except (StatusError, Incomplete) as error:
            if self._failures.get(part) != str(error):
                log.warning("%s is not in place yet: %s", part, error)
            self._failures[part] = str(error)
            if isinstance(error, Incomplete):
                self._undone.add(part)
            return Next.retry(_LONGEST_RETRY_SECONDS)
        self._failures.pop(part, None)
        self._undone.discard(part)
        span = self._times.settle if is_changing else self._times.lifetime
        # A certificate that was issued under a shorter lifetime than today's must not lapse in the pause.
        now = datetime.now(UTC)
        ends = self._certificates[part].expiries.values() if part in self._certificates else ()
        span = min([span, *(end - now for end in ends if end > now)])
        return Next.after(min(_LONGEST_PAUSE_SECONDS, span.total_seconds() / 10))

    def routes(self) -> list[web.RouteDef]:
        async def live(_: web.Request) -> web.Response:
            return web.Response(text="ok")

        async def ready(_: web.Request) -> web.Response:
            waiting = ", ".join(sorted(self._undone))
            return web.Response(status=503, text=f"waiting for {waiting}") if waiting else await live(_)

        async def metrics(_: web.Request) -> web.Response:
            lines = [f"# HELP {_EXPIRY} When the certificate in a Secret expires.", f"# TYPE {_EXPIRY} gauge"]
            for each in self._certificates.values():
                lines += [
                    f'{_EXPIRY}{{secret="{name}"}} {at.timestamp()}' for name, at in each.expiries.items()
                ]
            return web.Response(text="\n".join(lines) + "\n")

        return [web.get("/livez", live), web.get("/readyz", ready), web.get("/metrics", metrics)]


async def serve(
    kubeconfig: Path | None,
    address: str,
    port: int,
    times: Times,
    supplied: Collection[Part],
    runs_etcd: bool,
) -> None:
    cluster = await Cluster.connect(kubeconfig)
    setup, app = Setup(cluster, times, supplied, runs_etcd), web.Application()
    app.add_routes(setup.routes())
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    work = asyncio.create_task(setup.run())
    try:
        await web.TCPSite(runner, address, port).start()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, work.cancel)
        await work
    finally:
        work.cancel()
        await runner.cleanup()
        await cluster.close()
