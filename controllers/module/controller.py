"""Write the status of Modules and ModulePatches, for as long as this replica has the lease."""

import asyncio
from functools import partial

from forestay.admission.policy.endpoints import Endpoints
from forestay.admission.webhooks.index import PolicyIndex
from forestay.api.application import APPLICATION
from forestay.api.errors import StatusError
from forestay.api.events import StatusWithEvents
from forestay.api.model import Json, Kind, Resource
from forestay.api.module import MODULE, MODULE_PATCH, Module, ModulePatch, ModulePatchStatus, ModuleStatus
from forestay.api.module_rules import unknown_keys
from forestay.api.module_use import Use
from forestay.api.platform import PLATFORM, PLATFORM_LABEL
from forestay.api.reasons import Reason
from forestay.api.source import Source
from forestay.api.validation import field_errors, readable
from forestay.apiserver.registry import Registry
from forestay.controllers.changes import follow, inputs
from forestay.controllers.conditions import Verdict, conclude
from forestay.controllers.module.verdicts import judge_keys, judge_module, judge_patch
from forestay.controllers.runner import Next, Runner
from forestay.delivery.engine.source_check import permit_source
from forestay.delivery.failures import Failure, listed
from forestay.delivery.render.order import Capabilities, Order
from forestay.delivery.render.renderer import Renderer
from forestay.kube.client import Cluster
from forestay.kube.objects import dig
from forestay.storage.database import Fence
from forestay.storage.objects import Key, Stored

_MOST_LISTED = 100
_PATCH_WORKERS = 4  # a worker may be busy fetching a chart
_orders = inputs()


class ModuleController:
    def __init__(
        self, modules: Registry, patches: Registry, cluster: Cluster, index: PolicyIndex, renderer: Renderer
    ) -> None:
        self._registries = {registry.kind.plural: registry for registry in (modules, patches)}
        self._cluster = cluster
        self._index = index
        self._renderer = renderer
        self._cache = cache = modules.storage.cache
        self._fence: Fence | None = None
        self._modules: dict[str, Module] = {}
        self._uses: dict[str, Use] = {}
        self._module_runner = Runner("modules", self._report_module)
        self._patch_runner = Runner("module patches", self._report_patch, _PATCH_WORKERS)
        follow(cache, MODULE, _orders, self._module_changed)
        follow(cache, MODULE_PATCH, _orders, lambda key, _: self._patch_runner.enqueue(key))
        cache.subscribe(PLATFORM.plural, self._platform_changed)
        cache.subscribe(APPLICATION.plural, self._application_changed)

    async def run(self, fence: Fence) -> None:
        """Work until cancelled."""
        await self._cache.catch_up()
        self._fence = fence
        self._wake(None)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._module_runner.run())
            tasks.create_task(self._patch_runner.run())

    def _wake(self, namespace: str | None) -> None:
        """Enqueue every Module, and the patches of this namespace or of all."""
        self._module_runner.enqueue(*self._keys(MODULE, None))
        self._patch_runner.enqueue(*self._keys(MODULE_PATCH, namespace))

    def _keys(self, kind: Kind, namespace: str | None) -> list[Key]:
        is_loaded = self._cache.ready.is_set()
        return [each.key for each in self._cache.list(kind.plural, namespace).items] if is_loaded else []

    def _module_changed(self, key: Key, body: Json | None) -> None:
        self._modules.pop(key.name, None)
        if body and (module := readable(Module, body)):
            self._modules[key.name] = module
        self._wake(None)

    def _platform_changed(self, old: Stored | None, new: Stored | None) -> None:
        use = Use.of(new.decode()) if new else None
        if (stored := new or old) and use != self._uses.get(namespace := stored.key.namespace):
            self._uses.pop(namespace, None)
            if use:
                self._uses[namespace] = use
            self._wake(namespace)

    def _application_changed(self, old: Stored | None, new: Stored | None) -> None:
        is_child = new is not None and PLATFORM_LABEL in new.labels
        if new and is_child and (not old or _orders(old.decode()) != _orders(new.decode())):
            self._patch_runner.enqueue(*self._keys(MODULE_PATCH, new.key.namespace))

    async def _report_module(self, key: Key) -> Next:
        if not (stored := self._cache.get(key)):
            return Next.never()
        body = stored.decode()
        users = sorted(namespace for namespace, use in self._uses.items() if use.uses(key.name))
        status = ModuleStatus(
            type="chart" if dig(body, "spec", "source") else "workload",
            used_by=users[:_MOST_LISTED],
            used_by_omitted=len(users[_MOST_LISTED:]) or None,
        )
        module = self._modules.get(key.name)
        verdict = judge_module(module, self._modules, self._uses) if module else _invalid(Module, body)
        await self._store(key, body, status, verdict)
        return Next.never()

    async def _report_patch(self, key: Key) -> Next:
        if not (stored := self._cache.get(key)):
            return Next.never()
        body, status, again = stored.decode(), ModulePatchStatus(), Next.never()
        if field_errors(ModulePatch, body):
            await self._store(key, body, status, _invalid(ModulePatch, body))
            return again
        patch, use = ModulePatch.model_validate(body), self._uses.get(key.namespace)
        verdict = judge_patch(patch, self._modules, use)
        source = use and self._installed_source(key.namespace, use.application_of(patch.spec.module))
        if verdict.state == "Ready" and patch.spec.custom_values and source and source.chart:
            version = source.chart.version or source.revision or ""
            try:
                defaults = await self._renderer.default_values(await self._order(key, source))
            except (Failure, StatusError) as error:
                reason = error.reason if isinstance(error, Failure) else Reason.CLUSTER_UNAVAILABLE
                message = f"its keys cannot be compared with {patch.spec.module} {version}: {error.message}"
                verdict, again = Verdict("Reconciling", reason, message), Next.retry()
            else:
                unknown = unknown_keys(patch.spec.custom_values, defaults)
                status = ModulePatchStatus(
                    version=version,
                    unknown_keys=unknown[:_MOST_LISTED],
                    unknown_keys_omitted=len(unknown[_MOST_LISTED:]) or None,
                )
                verdict = judge_keys(unknown, patch.spec.module, version)
        await self._store(key, body, status, verdict)
        return again

    def _installed_source(self, namespace: str, application: str | None) -> Source | None:
        stored = self._cache.get(Key(APPLICATION.plural, namespace, application)) if application else None
        return Source.model_validate(stored.decode()["spec"]["source"]) if stored else None

    async def _order(self, key: Key, source: Source) -> Order:
        rules = await self._index.rules_for(key.namespace)
        permit, endpoints = partial(permit_source, rules), Endpoints.of(key.namespace, rules)
        read = partial(self._cluster.read_data, key.namespace)
        return Order(
            source,
            key.name,
            key.namespace,
            key.namespace,
            permit,
            read,
            Capabilities("", ()),
            endpoints=endpoints,
            rules=rules,
        )

    async def _store(self, key: Key, body: Json, found: StatusWithEvents, verdict: Verdict) -> None:
        def change(current: Json) -> Json:
            before = StatusWithEvents.model_validate(current.get("status", {}))
            status = found.model_copy(update=dict(before))  # to keep its conditions' times and its events
            conclude(status, body["metadata"]["generation"], verdict)
            is_news = not before.conditions or before.conditions[0].message != status.conditions[0].message
            if is_news and verdict.reason != Reason.VALID:
                status.announce(verdict.reason, verdict.message, warning=True)
            return status.to_json()

        registry, uid = self._registries[key.resource], body["metadata"]["uid"]
        await registry.change_status(key.namespace, key.name, uid, change, fence=self._fence)


def _invalid(model: type[Resource], body: Json) -> Verdict:
    problems = [f"{problem.field}: {problem.message}" for problem in field_errors(model, body)]
    return Verdict("Stalled", Reason.INVALID_SPEC, listed(problems))
