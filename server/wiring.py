"""Put the parts of one replica together, and run them until a signal says to stop."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from functools import partial

import uvloop

from forestay.admission.chain.chain import Chain
from forestay.admission.webhooks.endpoints import Webhooks
from forestay.admission.webhooks.index import PolicyIndex
from forestay.admission.webhooks.protections import Protections
from forestay.api.cluster import CLUSTER
from forestay.apiserver.http.shutdown import Shutdown
from forestay.apiserver.kinds.application import ApplicationStrategy
from forestay.apiserver.kinds.health_checks import PolicyStrategy
from forestay.apiserver.kinds.module import ModulePatchStrategy, ModuleStrategy
from forestay.apiserver.kinds.platform import PlatformStrategy
from forestay.apiserver.kinds.sync import SyncStrategy
from forestay.apiserver.push.endpoint import PushEndpoint
from forestay.apiserver.registry import Registry
from forestay.apiserver.server import ServerSettings, serve_api, serve_routes
from forestay.apiserver.strategy import Strategy
from forestay.controllers.application.reconciler import Applications
from forestay.controllers.cluster.controller import ClusterController
from forestay.controllers.delivery.controller import DeliveryController
from forestay.controllers.delivery.reconciler import DeliveredKind
from forestay.controllers.events import EventPoster
from forestay.controllers.module.controller import ModuleController
from forestay.controllers.platform.controller import PlatformController
from forestay.controllers.platform.runtime.session import Services
from forestay.controllers.platform.update.self_update import SelfUpdates
from forestay.controllers.policy.controller import PolicyController
from forestay.controllers.policy.images import ImageExaminations
from forestay.controllers.store.turns import turn
from forestay.controllers.store.witness import Witness
from forestay.controllers.sync.reconciler import Syncs
from forestay.controllers.webhooks.drift import drift_webhook
from forestay.controllers.webhooks.images import image_webhook
from forestay.delivery.clouds.logins import CloudLogins
from forestay.delivery.clusters.pool import Connections
from forestay.delivery.engine.fleet import FleetSettings
from forestay.delivery.render.renderer import Renderer
from forestay.delivery.sources.cluster_addresses import ClusterAddresses
from forestay.kube.client import Cluster
from forestay.kube.kubeconfig import KubeconfigError
from forestay.server.kinds import all_kinds
from forestay.server.monitoring import Monitoring
from forestay.server.settings import Role, Settings
from forestay.storage.defragmenting import Defragmenter
from forestay.storage.errors import StorageError
from forestay.storage.etcd import EtcdSettings
from forestay.storage.guard import Guard
from forestay.storage.keyring import Keyring
from forestay.storage.open import Storage, open_storage
from forestay.storage.sharing import Piece, Sharer, replica_lease

log = logging.getLogger(__name__)

_LEASE_RETRY_SECONDS = 1.0
_FIRST_LOAD_SECONDS = 5
# While a thread works on a large Application, the loop waits this long after each of its system calls.
_THREAD_SLICE_SECONDS = 0.0005
_ALLOCATIONS_BETWEEN_COLLECTIONS = 5000
HOLDER = f"{socket.gethostname()}/{os.getpid()}"

Job = Coroutine[None, None, object]


class CannotStart(Exception):
    """A setting is wrong, and the message says which."""


def run(settings: Settings) -> None:
    sys.setswitchinterval(_THREAD_SLICE_SECONDS)
    # What was imported stays for good, and walking it again would only stall the webhooks.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    with suppress(asyncio.CancelledError):
        uvloop.run(_run(settings))


async def _run(settings: Settings) -> None:
    shutdown, task = Shutdown(settings.shutdown_delay), asyncio.current_task()
    assert task

    def stop() -> None:
        if settings.shutdown_delay and not shutdown.asked.is_set():
            shutdown.asked.set()
        else:
            task.cancel()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    etcd = EtcdSettings(
        settings.etcd_servers, settings.etcd_ca_file, settings.etcd_cert_file, settings.etcd_key_file
    )
    async with AsyncExitStack() as stack:
        try:
            keyring = Keyring.load(settings.record_key_file)
            guard = Guard(awaits_cluster=True)
            storage = await stack.enter_async_context(open_storage(etcd, keyring, settings.limits, guard))
            cluster = await Cluster.connect(settings.kubeconfig)
        except KubeconfigError as error:
            raise CannotStart(f"no cluster to talk to ({error}); check --kubeconfig") from error
        except (ValueError, OSError) as error:
            raise CannotStart(error) from error
        stack.push_async_callback(cluster.close)
        replica = _Replica(settings, storage, cluster)
        try:
            async with asyncio.TaskGroup() as tasks:
                for job in replica.jobs():
                    tasks.create_task(job)
                await replica.serve(shutdown)
                task.cancel()
        except* CannotStart as errors:
            raise errors.exceptions[0] from None


class _Replica:
    def __init__(self, settings: Settings, storage: Storage, cluster: Cluster) -> None:
        self._settings = settings
        self._storage = storage
        self._cluster = cluster
        self._chain = Chain(cluster, settings.limits, settings.skipped_webhooks)
        self._index = PolicyIndex(
            storage.cache, cluster, settings.exempt_namespaces, storage.image_questions.announce
        )
        self._protections = Protections(storage, settings.instance_id)
        strategy = ApplicationStrategy(self._index, storage, settings.limits)
        self._applications = Registry(strategy, storage, self._chain, settings.limits)
        self._syncs = Registry(
            SyncStrategy(self._index, storage, settings.limits), storage, self._chain, settings.limits
        )
        self._policies = Registry(PolicyStrategy(settings.limits), storage, self._chain, settings.limits)
        self._clusters = Registry(Strategy(CLUSTER), storage, self._chain, settings.limits)
        self._modules = Registry(ModuleStrategy(storage.cache), storage, self._chain, settings.limits)
        self._patches = Registry(ModulePatchStrategy(storage.cache), storage, self._chain, settings.limits)
        strategy_of_platforms = PlatformStrategy(self._index, storage)
        self._platforms = Registry(strategy_of_platforms, storage, self._chain, settings.limits)
        self._push = PushEndpoint(cluster, storage.pushes)

    def jobs(self) -> list[Job]:
        jobs: list[Job] = [self._index.run(), self._protections.run()]
        jobs.append(Witness(self._cluster, self._storage.guard).run())
        jobs.append(self._chain.run())  # controllers need it too, for a Platform's child Applications
        if self._settings.role != Role.CONTROLLERS:
            jobs.append(self._push.run())
        if self._settings.role != Role.API:
            jobs += self._controllers()
            etcd, own_turn = self._storage.database.etcd.settings, partial(turn, self._cluster, HOLDER)
            jobs.append(Defragmenter(etcd, self._storage.guard, own_turn).run())
        return jobs

    async def serve(self, shutdown: Shutdown) -> None:
        settings = self._settings
        port = ServerSettings(
            settings.bind_address, settings.port, settings.tls_cert_file, settings.tls_key_file, shutdown
        )
        monitoring = Monitoring(self._storage, all_kinds(), settings.tls_cert_file, settings.role).routes
        try:
            if settings.role == Role.CONTROLLERS:
                await serve_routes(port, settings.limits, monitoring)
            else:
                registries = [
                    self._applications,
                    self._syncs,
                    self._policies,
                    self._clusters,
                    self._modules,
                    self._patches,
                    self._platforms,
                ]
                routes = Webhooks(self._index, self._protections, self._cluster).routes
                routes += [*monitoring, *self._push.routes]
                # A pod that took requests before its cache has loaded would answer them with 503.
                loaded, given_up = self._storage.cache.ready, time.monotonic() + _FIRST_LOAD_SECONDS
                ready = {
                    "policies": self._index.ready.is_set,
                    "the records of images": self._index.images.informer.synced.is_set,
                    "the first load": lambda: loaded.is_set() or time.monotonic() > given_up,
                }
                await serve_api(
                    port, self._storage, self._cluster, registries, settings.limits, routes, ready
                )
        except (OSError, ValueError) as error:
            raise CannotStart(f"cannot serve on port {settings.port}: {error}") from error

    def _controllers(self) -> list[Job]:
        settings, index, cluster = self._settings, self._index, self._cluster
        clouds = CloudLogins(cluster)
        addresses = ClusterAddresses(cluster)
        renderer = Renderer(
            settings.cache_dir, settings.limits, settings.allow_local_sources, clouds, addresses
        )
        examinations = ImageExaminations(index, self._storage.image_questions, cluster, renderer.sources)
        policies = PolicyController(
            index, self._policies, cluster, settings.service_port, settings.tls_ca_file, examinations
        )
        fleet = FleetSettings(settings.instance_id, settings.fight_threshold)
        connections = Connections(
            cluster, self._storage.cache, settings.limits, clouds, settings.cluster_name
        )
        kinds: list[DeliveredKind] = [
            Applications(self._applications, cluster, settings.instance_id, settings.cluster_name),
            Syncs(self._syncs, connections, settings.instance_id, settings.cluster_name),
        ]
        delivery = DeliveryController(
            fleet, self._storage, connections, index, renderer, kinds, settings.workers
        )
        drift = drift_webhook(
            self._protections,
            cluster,
            settings.exempt_namespaces,
            settings.service_port,
            settings.tls_ca_file,
        )
        images = image_webhook(index, cluster, settings.service_port, settings.tls_ca_file)
        modules = ModuleController(self._modules, self._patches, cluster, index, renderer)
        services = Services(
            self._platforms,
            self._applications,
            connections,
            index,
            renderer,
            settings.instance_id,
            settings.service_proxy,
        )
        platforms = PlatformController(
            services, SelfUpdates(settings.self_update, settings.self_update_delay)
        )
        events = EventPoster(self._storage.cache, cluster)
        singles: dict[str, Piece] = {
            "clusters": ClusterController(self._clusters, connections, settings.instance_id).run,
            "record-key": self._storage.resealer.run,
            "policies": policies.run,
            "drift-webhook": lambda _: drift.run(),
            "image-webhook": lambda _: images.run(),
            "modules": modules.run,
            "platforms": platforms.run,
            "events": lambda _: events.run(),
        }
        return [
            connections.run(),
            addresses.run(),
            self._share(delivery, singles),
        ]

    async def _share(self, delivery: DeliveryController, singles: dict[str, Piece]) -> None:
        """Run this replica's share of the shards, and of the controllers that run only once."""
        storage = self._storage
        await storage.cache.ready.wait()
        while True:
            try:
                async with storage.leases.hold(replica_lease(HOLDER), HOLDER) as term, delivery.term(term):
                    await Sharer(storage.database, HOLDER, term, [delivery.shards(), singles]).run()
            except* StorageError as errors:
                log.warning("the controllers wait for this replica's lease again: %s", _first(errors))
            await asyncio.sleep(_LEASE_RETRY_SECONDS)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
