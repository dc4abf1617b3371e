"""Write each Cluster's reachability into its status, and keep its copies of the Modules current."""

import logging
from functools import partial

from forestay.api.cluster import CatalogStatus, ClusterStatus
from forestay.api.errors import StatusError
from forestay.api.model import Json, Resource
from forestay.api.module import MODULE
from forestay.api.reasons import Reason, State
from forestay.apiserver.registry import Registry
from forestay.controllers.changes import inputs
from forestay.controllers.cluster.catalog import carry_out, is_switched_off, modules_of, plan_copies
from forestay.controllers.conditions import conditions
from forestay.controllers.runner import Next, Runner
from forestay.delivery.clusters.link import Standing
from forestay.delivery.clusters.pool import Connections
from forestay.delivery.failures import Stalled, listed
from forestay.kube.client import Cluster
from forestay.kube.events import record_event
from forestay.storage.database import Fence
from forestay.storage.errors import Stale, Unavailable
from forestay.storage.objects import Stored

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 20  # for edits to the copies, and for a Forestay that is installed there later
_orders = inputs(metadata=["labels"])


class ClusterController:
    def __init__(self, registry: Registry, connections: Connections, instance: str) -> None:
        self._registry = registry
        self._cache = registry.storage.cache
        self._connections = connections
        self._instance = instance
        self._runner: Runner[str] | None = None
        self._switched_off: set[str] = set()
        """Modules whose label turns copying off, or did when they were deleted."""
        connections.on_change(self._wake)
        self._cache.subscribe(registry.kind.plural, self._cluster_changed)
        self._cache.subscribe(MODULE.plural, self._module_changed)

    async def run(self, fence: Fence) -> None:
        await self._cache.catch_up()
        self._runner = Runner("clusters", partial(self._reconcile, fence), lane=lambda name: name)
        self._wake(*self._connections.labels)
        try:
            await self._runner.run()
        finally:
            self._runner = None

    def _wake(self, *names: str) -> None:
        if self._runner:
            for name in names:
                self._runner.enqueue(name)

    def _cluster_changed(self, old: Stored | None, new: Stored | None) -> None:
        if new and (old is None or _orders(old.decode()) != _orders(new.decode())):
            self._wake(new.key.name)

    def _module_changed(self, old: Stored | None, new: Stored | None) -> None:
        if new:
            note = self._switched_off.add if is_switched_off(new.decode()) else self._switched_off.discard
            note(new.key.name)
        if not (old and new) or _orders(old.decode()) != _orders(new.decode()):
            self._wake(*self._connections.labels)

    def _still_kept(self, catalog: CatalogStatus | None) -> list[str]:
        """The copies in status, less those switched off. This needs no answer from their cluster."""
        names = catalog.modules if catalog else None
        return [name for name in names or () if name not in self._switched_off]

    async def _reconcile(self, fence: Fence, name: str) -> Next:
        try:
            await self._cache.catch_up()  # a stale cache would make us delete good copies
            stored = self._cache.get(self._registry.key("", name))
            if stored is None or (standing := self._connections.standing(name)) is None:
                return Next.never()
            return await self._converge(fence, stored.decode(), standing)
        except (Unavailable, Stale) as error:
            log.info("the Cluster %s waits for storage: %s", name, error)
            return Next.retry()

    async def _converge(self, fence: Fence, body: Json, standing: Standing) -> Next:
        about = Resource.model_validate(body)
        catalog = ClusterStatus.model_validate(body.get("status", {})).catalog
        copied = self._still_kept(catalog)
        again = Next.never()
        if is_switched_off(body):
            catalog = CatalogStatus(state="Off", modules=copied or None)
        elif standing.client and not fence.only_report:
            try:
                catalog = await self._copy(fence, about, standing.client, copied)
                again = Next.after(_RECHECK_SECONDS)
            except StatusError as error:
                if error.code == 409 or self._connections.standing(about.metadata.name) != standing:
                    return Next.retry()
                await self._report(fence, about, standing, None, f"HTTP {error.code}: {error.message[:500]}")
                return Next.retry(_RECHECK_SECONDS)
        await self._report(fence, about, standing, catalog)
        return again

    async def _copy(
        self, fence: Fence, about: Resource, cluster: Cluster, copied: list[str]
    ) -> CatalogStatus:
        metadata = about.metadata
        if (there := await modules_of(cluster)) is None:
            return CatalogStatus(state="NoForestay", modules=copied or None)
        modules = [each.decode() for each in self._cache.list(MODULE.plural, None).items]
        copied = [name for name in copied if name not in self._switched_off]  # it may have changed meanwhile
        plan = plan_copies(modules, metadata.labels, there, copied, self._instance)

        def intend(current: Json) -> Json:
            status = ClusterStatus.model_validate(current.get("status", {}))
            status.catalog = CatalogStatus(state="Copying", modules=plan.kept)
            return status.to_json()

        is_news = not set(copied).issuperset(plan.kept)
        if is_news and not await self._registry.change_status(
            "", metadata.name, metadata.uid, intend, fence=fence
        ):
            raise Stale(f"the Cluster {metadata.name} is gone")
        refusals = await carry_out(cluster, plan)
        if plan.deletes and not refusals:
            self._wake(metadata.name)  # they leave the list once they are seen to be gone
        return CatalogStatus(
            state="Failed" if refusals else "Copied",
            modules=plan.kept or None,
            skipped=plan.conflicts or None,
            error=listed(refusals) if refusals else None,
        )

    async def _report(
        self,
        fence: Fence,
        about: Resource,
        standing: Standing,
        catalog: CatalogStatus | None,
        error: str = "",
    ) -> None:
        """Write the Cluster's status. With `error`, the stored list of copied Modules is left unchanged."""
        state, reason, message = _verdict(standing, error or (catalog.error if catalog else None))
        metadata, before = about.metadata, ""

        def change(current: Json) -> Json:
            nonlocal before
            status = ClusterStatus.model_validate(current.get("status", {}))
            before = next((each.reason for each in status.conditions), "")
            status.reachable, status.server = standing.client is not None, standing.server
            status.version = standing.version or status.version
            copied = status.catalog.modules if status.catalog else None
            status.catalog = CatalogStatus(state="Failed", modules=copied, error=error) if error else catalog
            if status.catalog:
                status.catalog.modules = self._still_kept(status.catalog) or None
            status.observed_generation = metadata.generation
            status.conditions = conditions(state, reason, message, metadata.generation, status.conditions)
            return status.to_json()

        written = await self._registry.change_status("", metadata.name, metadata.uid, change, fence=fence)
        if written and reason != before:
            await record_event(self._connections.local, about, reason, message, warning=state != "Ready")


def _verdict(standing: Standing, catalog_error: str | None) -> tuple[State, Reason, str]:
    if failure := standing.failure:
        return "Stalled" if isinstance(failure, Stalled) else "Reconciling", failure.reason, failure.message
    if catalog_error:
        return "Reconciling", Reason.COPY_FAILED, f"its copy of the catalog is not current: {catalog_error}"
    unverified = "; its certificate is not checked" if standing.skips_verification else ""
    return "Ready", Reason.REACHABLE, f"it answers, and accepts the credentials{unverified}"
