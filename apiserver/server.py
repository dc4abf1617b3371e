"""The one TLS port: the aggregated API, the routes of others such as the webhooks, and health."""

import asyncio
import logging
import resource
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from aiohttp import web

from forestay.api.limits import Limits
from forestay.apiserver.http.authentication import Authenticator
from forestay.apiserver.http.authorization import Authorizer
from forestay.apiserver.http.connections import Listener
from forestay.apiserver.http.gateway import Gateway
from forestay.apiserver.http.header_limit import BoundedConnection, note_body
from forestay.apiserver.http.shutdown import HURRIED_SECONDS, Shutdown
from forestay.apiserver.http.tls import ServingContext
from forestay.apiserver.registry import Registry
from forestay.kube.client import Cluster
from forestay.storage.open import Storage

log = logging.getLogger(__name__)

Readiness = Mapping[str, Callable[[], bool]]

_OPEN_FILES = 65_536


@dataclass(frozen=True)
class ServerSettings:
    bind_address: str
    """Empty for every address of both families."""
    port: int
    cert_file: Path
    key_file: Path
    shutdown: Shutdown = field(default_factory=Shutdown)


async def serve_api(
    settings: ServerSettings,
    storage: Storage,
    cluster: Cluster,
    registries: Sequence[Registry],
    limits: Limits,
    extra_routes: Iterable[web.AbstractRouteDef] = (),
    readiness: Readiness | None = None,
) -> None:
    """Serve until shut down or cancelled. The caller runs the registries' admission chain.

    `extra_routes` get no authentication and no limit on requests in flight. `/readyz` passes once each
    check in `readiness` does. Raises OSError or ValueError if the port or the certificate cannot be used.
    """
    authenticator = Authenticator(cluster)
    gateway = Gateway(registries, storage, authenticator, Authorizer(cluster), limits)
    checks = {
        "front-proxy": authenticator.is_ready,
        "admission": lambda: all(registry.chain.ready for registry in registries),
        **(readiness or {}),
    }
    routes = [*extra_routes, web.route("*", r"/{path:[\s\S]*}", gateway.handle)]
    await serve_routes(settings, limits, routes, checks, [authenticator.run], gateway.watches.end_all)


async def serve_routes(
    settings: ServerSettings,
    limits: Limits,
    routes: Iterable[web.AbstractRouteDef] = (),
    readiness: Readiness | None = None,
    background: Iterable[Callable[[], Coroutine[None, None, object]]] = (),
    on_shutdown: Callable[[], None] = lambda: None,
) -> None:
    """Serve health and `routes` until shut down or cancelled. Alone, this suits a replica with no API."""
    _allow_many_connections()
    tls = ServingContext(settings.cert_file, settings.key_file)
    # An admission review holds an object twice, and some more.
    app = web.Application(client_max_size=3 * limits.request_bytes, middlewares=[note_body])
    shutdown = settings.shutdown
    app.on_response_prepare.append(shutdown.discourage_reuse)
    app.add_routes([*_health_routes(readiness or {}, shutdown), *routes])
    # aiohttp waits for the shutdown timeout twice.
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=shutdown.patience / 2)
    await runner.setup()
    assert runner.server
    listening = ExitStack()
    try:
        listener = Listener(partial(BoundedConnection, runner.server), tls, limits)
        listening.enter_context(listener.listening(settings.bind_address, settings.port))
        log.info("serving on %s port %d", settings.bind_address or "every address,", settings.port)
        async with asyncio.TaskGroup() as tasks:
            jobs = [tasks.create_task(job()) for job in (tls.follow_files, *background)]
            with listening:
                await shutdown.drain(on_shutdown)
            await runner.cleanup()
            for each in jobs:
                each.cancel()
    finally:
        listening.close()
        if runner.server:
            on_shutdown()
            with suppress(TimeoutError):
                await asyncio.wait_for(runner.cleanup(), HURRIED_SECONDS)


def _health_routes(readiness: Readiness, shutdown: Shutdown) -> list[web.RouteDef]:
    """None of them depends on etcd, because the webhooks must keep answering without it."""

    async def live(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def ready(_: web.Request) -> web.Response:
        if shutdown.asked.is_set():
            return web.Response(status=503, text="shutting down")
        if waiting := [name for name, is_ready in readiness.items() if not is_ready()]:
            return web.Response(status=503, text=f"waiting for {', '.join(waiting)}")
        return web.Response(text="ok")

    return [web.get("/livez", live), web.get("/healthz", live), web.get("/readyz", ready)]


def _allow_many_connections() -> None:
    """Each watch holds a connection, and the usual soft limit is 1,024 files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # macOS allows less than it reports
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
