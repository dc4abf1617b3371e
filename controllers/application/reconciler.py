"""Deliver an Application to the cluster that it names, once those in `dependsOn` are Ready."""

from dataclasses import replace
from functools import partial

from forestay.admission.policy.grants import may_observe
from forestay.admission.policy.rules import Rules
from forestay.api.application import APPLICATION, Application
from forestay.api.cluster import CLUSTER
from forestay.api.model import Json
from forestay.api.platform import FROZEN_ANNOTATION, PLATFORM, PLATFORM_LABEL
from forestay.apiserver.registry import Registry
from forestay.controllers.application.dependencies import Dependencies
from forestay.controllers.changes import follow, inputs
from forestay.controllers.delivery.index import Index, Job, Term, orders
from forestay.controllers.delivery.units import deliver, unit_of
from forestay.controllers.runner import Next
from forestay.delivery.model.unit import Unit
from forestay.kube.client import Cluster
from forestay.kube.informer import Key
from forestay.kube.objects import dig
from forestay.storage.objects import Key as StoredKey
from forestay.storage.records import Owner


class Applications:
    def __init__(self, registry: Registry, local: Cluster, instance: str, local_name: str = "") -> None:
        """The Cluster named `local_name` holds the variables of the local cluster."""
        self._local_name = local_name
        self._dependencies = Dependencies()
        self.index = Index(registry, instance, local)
        self.index.follow(self._changed)
        self._cache = registry.storage.cache
        follow(self._cache, PLATFORM, inputs(), self._platform_changed)
        follow(self._cache, CLUSTER, inputs(), self._cluster_changed)

    def outline(self, body: Json, cluster: str) -> Unit:
        application = Application.model_validate(body)
        return unit_of(self.index, application, application.spec, application.status)

    def _changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        cluster = str(dig(new, "spec", "destination", "cluster") or "")
        self.index.place(key, {cluster: self.index.job(key)} if new else None)
        affected = self._dependencies.update(key, new) | ({key} if orders(old) != orders(new) else set())
        self.index.enqueue(*map(self.index.job, affected))

    def _platform_changed(self, key: StoredKey, body: Json | None) -> None:
        stored = self._cache.list(APPLICATION.plural, key.namespace).items if self.index.term else ()
        children = (each.key for each in stored if each.labels.get(PLATFORM_LABEL) == key.name)
        self.index.enqueue(*(self.index.job((each.namespace, each.name)) for each in children))

    def _cluster_changed(self, key: StoredKey, body: Json | None) -> None:
        names = {key.name, ""} if key.name == self._local_name else {key.name}
        self.index.enqueue(
            *(self.index.job(each) for each, units in self.index.units.items() if names & units.keys())
        )

    def _cluster_variables(self, application: Application) -> dict[str, str]:
        name = application.spec.destination.cluster or self._local_name
        is_asked = name and application.spec.source.has_variables
        stored = self._cache.get(StoredKey(CLUSTER.plural, "", name)) if is_asked else None
        return dig(stored.decode(), "spec", "variables") or {} if stored else {}

    def _platform_of(self, application: Application) -> Owner | None:
        metadata = application.metadata
        key = StoredKey(PLATFORM.plural, metadata.namespace, metadata.labels.get(PLATFORM_LABEL, ""))
        stored = self._cache.get(key) if key.name else None
        found = stored.decode()["metadata"] if stored else None
        return Owner(key, found["uid"]) if found else None

    def settle_units(self, term: Term, job: Job) -> str | None:
        clusters = self.index.units.get(job.key, {})
        term.fleet.retain(self.index.mark(job.key), clusters)
        return self.index.mark(job.key, self.index.cluster_of(job)) if clusters else None

    async def converge(self, term: Term, job: Job, body: Json) -> Next:
        application = Application.model_validate(body)
        parent = self._platform_of(application)
        home = application.metadata.namespace
        rules = await term.fleet.policies.rules_for(home) if application.spec.depends_on else Rules()
        sees = partial(may_observe, home, rules)
        unit = replace(
            unit_of(self.index, application, application.spec, application.status),
            blocked=self._dependencies.blocker(job.key, sees),
            needs=tuple(map(self.index.mark, self._dependencies.needs(job.key, sees))),
            cluster_variables=self._cluster_variables(application),
            parent=parent,
            is_frozen=parent is not None and FROZEN_ANNOTATION in application.metadata.annotations,
        )
        return await deliver(self.index, term, body, unit, application.status)
