"""An Application is one unit, in the cluster that it names. It may wait for others."""

from dataclasses import replace

from forestay.api.application import Application
from forestay.api.model import Json
from forestay.apiserver.registry import Registry
from forestay.controllers.application.dependencies import Dependencies
from forestay.controllers.delivery.reconciler import Job, Reconciler, Term, orders
from forestay.controllers.runner import Next
from forestay.delivery.model.unit import Unit
from forestay.kube.client import Cluster
from forestay.kube.informer import Key
from forestay.kube.objects import dig


class Applications(Reconciler):
    def __init__(self, registry: Registry, local: Cluster, instance: str) -> None:
        self._dependencies = Dependencies()
        super().__init__(registry, local, instance)

    def cluster_of(self, job: Job) -> str:
        return next(iter(self._units.get(job.key, ())), "")

    def _sketch(self, body: Json, cluster: str) -> Unit:
        application = Application.model_validate(body)
        return self._unit(application, application.spec, application.status)

    def _changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        cluster = str(dig(new, "spec", "destination", "cluster") or "")
        self._place(key, {cluster: Job(self.kind.name, key)} if new else None)
        affected = self._dependencies.update(key, new) | ({key} if orders(old) != orders(new) else set())
        self._enqueue(Job(self.kind.name, each) for each in affected)

    def _settle_units(self, term: Term, job: Job) -> str | None:
        clusters = self._units.get(job.key, {})
        term.fleet.retain(self._mark(job.key), clusters)
        return self._mark(job.key, self.cluster_of(job)) if clusters else None

    async def _converge(self, term: Term, job: Job, body: Json) -> Next:
        application = Application.model_validate(body)
        unit = replace(
            self._unit(application, application.spec, application.status),
            blocked=self._dependencies.blocker(job.key),
            needs=tuple(map(self._mark, self._dependencies.needs(job.key))),
        )
        return await self._deliver(term, body, unit, application.status)
