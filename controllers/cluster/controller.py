"""Write each Cluster's reachability into its status, and keep its token and its Modules current."""

import time
from collections.abc import Callable

from forestay.api.cluster import CatalogStatus, ClusterStatus
from forestay.api.errors import StatusError
from forestay.api.events import EventType
from forestay.api.model import Json, Metadata
from forestay.api.module import MODULE
from forestay.api.reasons import Reason
from forestay.apiserver.registry import Registry
from forestay.controllers.changes import follow, inputs
from forestay.controllers.cluster.catalog import carry_out, is_switched_off, modules_of, plan_copies
from forestay.controllers.cluster.renewal import Renewal, Renewer, status_of
from forestay.controllers.conditions import Verdict, conclude
from forestay.controllers.runner import Next, Runner
from forestay.delivery.clusters.client import RemoteCluster
from forestay.delivery.clusters.link import Standing
from forestay.delivery.clusters.pool import Connections
from forestay.delivery.failures import listed
from forestay.kube.client import Cluster
from forestay.kube.objects import dig
from forestay.storage.database import Fence
from forestay.storage.errors import Stale
from forestay.storage.objects import Key

_RECHECK_SECONDS = 20  # for edits to the copies, and for a Forestay that is installed there later
_EXPIRED_TOKENS = "(expired tokens)"  # a key of the queue that no Cluster can have
_SWEEP_SECONDS = 6 * 3600
_orders = inputs(metadata=["labels"])


class ClusterController:
    def __init__(self, registry: Registry, connections: Connections, instance: str) -> None:
        self._registry = registry
        self._cache = registry.storage.cache
        self._connections = connections
        self._instance = instance
        self._runner = Runner("clusters", self._reconcile, lane=lambda name: name)
        self._renewer = Renewer(connections.local)
        self._fence: Fence
        self._switched_off: set[str] = set()
        """Modules whose label turns copying off, or did when they were deleted."""
        connections.on_change(self._runner.enqueue)
        follow(self._cache, registry.kind, _orders, lambda key, _: self._runner.enqueue(key.name))
        follow(self._cache, MODULE, _orders, self._module_changed)

    async def run(self, fence: Fence) -> None:
        await self._cache.catch_up()
        self._fence = fence
        self._runner.enqueue(_EXPIRED_TOKENS, *self._connections.labels)
        await self._runner.run()

    def _module_changed(self, key: Key, body: Json | None) -> None:
        if body:
            note = self._switched_off.add if is_switched_off(body) else self._switched_off.discard
            note(key.name)
        self._runner.enqueue(*self._connections.labels)

    def _still_kept(self, catalog: CatalogStatus | None) -> list[str]:
        """The copies in status, less those switched off. This needs no answer from their cluster."""
        names = catalog.modules if catalog else None
        return [name for name in names or () if name not in self._switched_off]

    async def _reconcile(self, name: str) -> Next:
        if name == _EXPIRED_TOKENS:
            return await self._sweep()
        await self._cache.catch_up()  # a stale cache would make us delete good copies
        stored = self._cache.get(self._registry.key("", name))
        if stored is None or (standing := self._connections.standing(name)) is None:
            return Next.never()
        body = stored.decode()
        renewal = await self._renew(name, body, standing)
        again = Next.after(renewal.again_in)
        metadata = Metadata.model_validate(body["metadata"])
        catalog = ClusterStatus.model_validate(body.get("status", {})).catalog
        if is_switched_off(body):
            catalog = CatalogStatus(state="Off", modules=self._still_kept(catalog))
        elif standing.client and not self._fence.only_report:
            try:
                catalog = await self._copy(metadata, standing.client, catalog)
                again = Next.after(_RECHECK_SECONDS)
            except StatusError as error:
                if error.code == 409 or self._connections.standing(name) != standing:
                    return Next.retry()
                await self._report(
                    metadata, standing, renewal, None, f"HTTP {error.code}: {error.message[:500]}"
                )
                return Next.retry(_RECHECK_SECONDS)
        await self._report(metadata, standing, renewal, catalog)
        return again

    async def _sweep(self) -> Next:
        try:
            await self._renewer.remove_expired()
        except StatusError:
            return Next.retry()
        return Next.after(_SWEEP_SECONDS)

    async def _renew(self, name: str, body: Json, standing: Standing) -> Renewal:
        if dig(body, "spec", "renewToken") is False:
            # A restored spec may be out of date, and a deleted token cannot be brought back.
            if not self._fence.only_report and (secret := self._connections.unwanted_successor(name)):
                await self._renewer.discard(secret)
            status = status_of(standing.token, "Off") if standing.token else None
            return Renewal(status, again_in=_RECHECK_SECONDS, is_off=True)
        if not (standing.token and isinstance(standing.client, RemoteCluster)):
            # A certificate comes near its end without any event that would ask for a pass.
            return Renewal(again_in=_RECHECK_SECONDS if standing.certificate else None)
        return await self._renewer.keep_fresh(name, standing.client, standing.token)

    async def _copy(
        self, metadata: Metadata, cluster: Cluster, before: CatalogStatus | None
    ) -> CatalogStatus:
        copied = self._still_kept(before)
        if (there := await modules_of(cluster)) is None:
            return CatalogStatus(state="NoForestay", modules=copied)
        modules = [each.decode() for each in self._cache.list(MODULE.plural, None).items]
        copied = [name for name in copied if name not in self._switched_off]  # it may have changed meanwhile
        plan = plan_copies(modules, metadata.labels, there, copied, self._instance)
        if not set(copied).issuperset(plan.kept):
            intent = {"catalog": CatalogStatus(state="Copying", modules=plan.kept).to_json()}
            if not await self._change_status(metadata, lambda current: current.get("status", {}) | intent):
                raise Stale(f"the Cluster {metadata.name} is gone")
        refusals = await carry_out(cluster, plan)
        if plan.deletes and not refusals:
            self._runner.enqueue(metadata.name)  # they leave the list once they are seen to be gone
        return CatalogStatus(
            state="Failed" if refusals else "Copied",
            modules=plan.kept,
            skipped=plan.conflicts or None,
            error=listed(refusals) if refusals else None,
        )

    async def _report(
        self,
        metadata: Metadata,
        standing: Standing,
        renewal: Renewal,
        catalog: CatalogStatus | None,
        error: str = "",
    ) -> None:
        """Write the Cluster's status. With `error`, the stored list of copied Modules is left unchanged."""
        verdict = _verdict(standing, renewal, error or (catalog.error if catalog else None))

        def change(current: Json) -> Json:
            status = ClusterStatus.model_validate(current.get("status", {}))
            status.reachable = standing.client is not None
            status.server = standing.server or status.server  # by which `cluster add` knows the cluster
            status.version = standing.version or status.version
            if (warning := _not_renewed(renewal)) and not (status.token and status.token.error):
                status.announce(EventType.TOKEN_NOT_RENEWED, warning, warning=True)
            # During an outage the last known expiry is the deadline, unless that token may be discarded.
            if standing.client or renewal.is_off:
                status.token = renewal.status
            if standing.client:
                status.certificate_expires_at = (
                    standing.certificate.expires_at if standing.certificate else None
                )
            copied = status.catalog.modules if status.catalog else None
            status.catalog = CatalogStatus(state="Failed", modules=copied, error=error) if error else catalog
            if status.catalog:
                status.catalog.modules = self._still_kept(status.catalog) or None
            if all(each.reason != verdict.reason for each in status.conditions):
                status.announce(verdict.reason, verdict.message, warning=verdict.state != "Ready")
            conclude(status, metadata.generation, verdict)
            return status.to_json()

        await self._change_status(metadata, change)

    async def _change_status(self, metadata: Metadata, change: Callable[[Json], Json]) -> Json | None:
        return await self._registry.change_status("", metadata.name, metadata.uid, change, fence=self._fence)


def _not_renewed(renewal: Renewal) -> str:
    if (token := renewal.status) and token.error:
        return f"its token expires at {token.expires_at} and cannot be renewed: {token.error}"
    return ""


def _verdict(standing: Standing, renewal: Renewal, catalog_error: str | None) -> Verdict:
    if failure := standing.failure:
        return Verdict(failure.state, failure.reason, failure.message)
    if renewal.is_urgent:
        return Verdict("Reconciling", Reason.TOKEN_EXPIRING, _not_renewed(renewal))
    if (certificate := standing.certificate) and certificate.is_near_its_end(time.time()):
        return Verdict("Reconciling", Reason.CERTIFICATE_EXPIRING, certificate.warning("expires"))
    if catalog_error:
        message = f"its copy of the catalog is not current: {catalog_error}"
        return Verdict("Reconciling", Reason.COPY_FAILED, message)
    unverified = "its certificate is not checked" if standing.skips_verification else ""
    notes = ["it answers, and accepts the credentials", unverified, _not_renewed(renewal)]
    notes += [certificate.warning("expires")] if certificate else []
    return Verdict("Ready", Reason.REACHABLE, "; ".join(filter(None, notes)))
