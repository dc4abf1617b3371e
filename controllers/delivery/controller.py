"""Run the units of every delivered kind in one Fleet, so that they know of each other's objects."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from forestay.admission.webhooks.index import PolicyIndex
from forestay.controllers.delivery.reconciler import Job, Reconciler, Term
from forestay.controllers.delivery.shards import SHARDS, Shards, shard_lease
from forestay.controllers.runner import Next, Runner
from forestay.delivery.clusters.pool import Connections
from forestay.delivery.engine.fleet import Fleet, FleetSettings
from forestay.delivery.model.unit import Unit
from forestay.delivery.render.renderer import Renderer
from forestay.storage.database import Fence
from forestay.storage.open import Storage
from forestay.storage.sharing import Piece


class DeliveryController:
    def __init__(
        self,
        settings: FleetSettings,
        storage: Storage,
        connections: Connections,
        policies: PolicyIndex,
        renderer: Renderer,
        reconcilers: Sequence[Reconciler],
        workers: int,
    ) -> None:
        """There are `workers` for each cluster."""
        self._settings = settings
        self._storage = storage
        self._connections = connections
        self._policies = policies
        self._renderer = renderer
        self._reconcilers = {each.kind.name: each for each in reconcilers}
        self._workers = workers
        self._fleet: Fleet | None = None
        self._shards = Shards[Job]()
        policies.on_change(lambda namespace: self._fleet.policies_changed(namespace) if self._fleet else None)

    @asynccontextmanager
    async def term(self, fence: Fence) -> AsyncIterator[None]:
        """For as long as this replica's own lease holds. Its shards come and go inside."""
        fleet = self._fleet = Fleet(
            self._settings,
            self._connections,
            self._policies,
            self._renderer,
            self._storage,
            fence,
            self._wake,
            self,
        )
        runner = Runner[Job]("delivery", self._reconcile, self._workers, self._lane)
        self._shards = Shards()
        try:
            for reconciler in self._reconcilers.values():
                reconciler.begin(Term(fleet, fence, self._shards, runner.enqueue))
            with self._storage.pushes.heard_by(fleet.pushed):
                async with asyncio.TaskGroup() as tasks:
                    running = tasks.create_task(fleet.run()), tasks.create_task(runner.run())
                    yield
                    for task in running:
                        task.cancel()
        finally:
            self._fleet = None
            for reconciler in self._reconcilers.values():
                reconciler.end()

    def shards(self) -> dict[str, Piece]:
        """By the name of the lease that each needs."""
        return {shard_lease(shard): partial(self._run_shard, shard) for shard in range(SHARDS)}

    def describe(self, mark: str) -> Unit | None:
        return self._reconcilers[mark.split("/")[1]].describe(mark)

    def reports_conflict(self, mark: str) -> bool:
        return self._reconcilers[mark.split("/")[1]].reports_conflict(mark)

    async def _run_shard(self, shard: int, fence: Fence) -> None:
        await self._storage.cache.catch_up()  # with what its last holder wrote
        self._shards.fences[shard] = fence
        try:
            self._shard_changed(shard)
            await asyncio.Event().wait()
        finally:
            del self._shards.fences[shard]
            await self._shards.stop(lambda job, its: its == shard)
            self._shard_changed(shard)

    def _shard_changed(self, shard: int) -> None:
        for reconciler in self._reconcilers.values():
            reconciler.shard_changed(shard)

    async def _reconcile(self, job: Job) -> Next:
        return await self._reconcilers[job.kind].reconcile(job)

    def _lane(self, job: Job) -> str:
        return self._reconcilers[job.kind].cluster_of(job)

    def _wake(self, mark: str) -> None:
        for reconciler in self._reconcilers.values():
            reconciler.wake(mark)
