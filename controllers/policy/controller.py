"""Publish the Policies to the cluster, and report on each, for as long as this replica has the lease."""

import asyncio
import logging
from collections.abc import Iterable
from typing import NoReturn

from forestay.admission.policy.contradictions import contradictions
from forestay.admission.policy.rules import CompiledPolicy, Rules
from forestay.admission.policy.verdict import listed
from forestay.admission.webhooks.index import PolicyIndex
from forestay.api.errors import StatusError
from forestay.api.model import Json, Resource
from forestay.api.policy import PolicySpec, Violation
from forestay.api.validation import field_errors
from forestay.apiserver.registry import Registry
from forestay.controllers.policy.publisher import Publisher
from forestay.controllers.policy.status import Assessment, news
from forestay.controllers.policy.violations import Violations
from forestay.controllers.runner import Next, Runner
from forestay.kube.client import Cluster
from forestay.kube.events import record_event
from forestay.storage.errors import StorageError
from forestay.storage.leases import Fence
from forestay.storage.objects import Stored

log = logging.getLogger(__name__)

_CLUSTER = "the webhook configurations"
_LONGEST_RETRY_SECONDS = 10


class PolicyController:
    def __init__(
        self, index: PolicyIndex, registry: Registry, cluster: Cluster, publisher: Publisher
    ) -> None:
        self._index = index
        self._registry = registry
        self._cluster = cluster
        self._publisher = publisher
        self._fence: Fence | None = None
        self._publishing = Runner("policies", self._publish)
        self._reporting = Runner("policies", self._report)
        self._failure = ""
        self._selected: dict[str, set[str]] = {}
        """The namespaces that each Policy's status was last worked out from."""
        self._violations: Violations | None = None
        self._rules_changed = asyncio.Event()
        index.on_change(self._index_changed)
        registry.storage.cache.subscribe(registry.kind.plural, self._policy_changed)

    async def run(self, fence: Fence) -> None:
        """Work until cancelled. Each term starts afresh, since another replica may have held the lease."""
        await self._registry.storage.cache.catch_up()
        await self._index.namespaces.synced.wait()
        self._fence, self._failure, self._publisher.published = fence, "", {}
        self._publishing = Runner("policies", self._publish)
        self._reporting = Runner("policies", self._report)
        self._publishing.enqueue(_CLUSTER)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._publisher.watch(lambda: self._publishing.enqueue(_CLUSTER)))
            tasks.create_task(self._publishing.run())
            tasks.create_task(self._reporting.run())
            tasks.create_task(self._watch_workloads())

    def _report_on(self, names: Iterable[str]) -> None:
        for name in names:
            self._reporting.enqueue(name)

    def _policy_changed(self, old: Stored | None, new: Stored | None) -> None:
        self._report_on(each.key.name for each in (old, new) if each)

    def _index_changed(self, namespace: str | None) -> None:
        if namespace is None:
            self._rules_changed.set()
            self._publishing.enqueue(_CLUSTER)
        elif self._publisher.published:
            rules = self._index.known_rules(namespace)
            self._report_on(name for name, selected in self._selected.items() if namespace in selected)
            self._report_on(policy.name for policy in (rules.policies if rules else ()))
            if self._violations and not rules:
                self._violations.forget(namespace)

    async def _publish(self, _: str) -> Next:
        try:
            await self._publisher.publish()
            self._failure = ""
        except (StatusError, OSError) as error:
            if isinstance(error, StatusError) and error.code == 409:
                return Next.retry()  # a write conflict is not worth reporting
            self._failure = f"cannot write the webhook configurations or the copy of the Policies: {error}"
            log.warning("%s", self._failure)
        self._report_on(self._index.specs)
        return Next.retry(_LONGEST_RETRY_SECONDS) if self._failure else Next.never()

    async def _watch_workloads(self) -> NoReturn:
        """Every Pod of the cluster passes through these watches, so they run only while a rule needs them."""
        while True:
            await self._until_workloads_are_judged(True)
            self._violations = Violations(self._cluster, self._reporting.enqueue)
            try:
                async with asyncio.TaskGroup() as tasks:
                    watching = self._violations.run(lambda: self._report_on(self._index.specs))
                    task = tasks.create_task(watching)
                    await self._until_workloads_are_judged(False)
                    task.cancel()
            finally:
                self._violations = None

    async def _until_workloads_are_judged(self, expected: bool) -> None:
        while any(policy.judges_workloads for policy in self._index.policies.all) != expected:
            self._rules_changed.clear()
            await self._rules_changed.wait()

    async def _report(self, name: str) -> Next:
        try:
            await self._update_status(name)
        except StorageError as error:
            log.warning("cannot write the status of Policy %s: %s", name, error)
            return Next.retry()
        return Next.never()

    async def _update_status(self, name: str) -> None:
        stored = self._registry.storage.cache.get(self._registry.key("", name))
        policy = next((each for each in self._index.policies.all if each.name == name), None)
        if stored is None or policy is None:
            self._selected.pop(name, None)
            return
        body = stored.decode()
        if not self._failure and self._publisher.published.get(name) != body["spec"]:
            return  # publishing asks for another report
        assessment = await self._assess(policy, body["spec"])
        before = body.get("status", {})
        if assessment.status(body) == before:
            return

        def change(current: Json) -> Json:
            nonlocal before
            before = current.get("status", {})
            return assessment.status(current) if current["spec"] == body["spec"] else before

        about = Resource.model_validate(body)
        written = await self._registry.change_status("", name, about.metadata.uid, change, fence=self._fence)
        if written and written.get("status", {}) != before:
            for warning, reason, message in news(before, written["status"]):
                await record_event(self._cluster, about, reason, message, warning=warning)

    async def _assess(self, policy: CompiledPolicy, spec: Json) -> Assessment:
        failure, namespaces, watch = self._failure, self._namespaces_of(policy), self._violations
        self._selected[policy.name] = set(namespaces)
        violations: list[Violation] | None = None if policy.judges_workloads else []
        remarks = []
        if watch and policy.judges_workloads:
            violations = await watch.of(policy.name, namespaces.items()) if watch.synced else None
            if watch.error:
                remarks.append(f"status.violations may be out of date: {watch.error}")
        if not self._publisher.copy_fits:
            remarks.append("the Policies do not fit a ConfigMap, so the webhooks cannot start without etcd")
        contradicted = await _contradictions(policy, namespaces.items())
        return Assessment(failure, field_errors(PolicySpec, spec), contradicted, violations, remarks)

    def _namespaces_of(self, policy: CompiledPolicy) -> dict[str, Rules]:
        """The namespaces that the Policy selects, with their rules, including named ones yet to be made."""
        named = (name for name in policy.spec.namespaces or () if "*" not in name)
        names = {*named, *(name for _, name in self._index.namespaces.items)}
        found = {
            name: self._index.known_rules(name) or self._index.policies.selecting(name, {}) for name in names
        }
        return {name: rules for name, rules in found.items() if policy in rules.policies}


async def _contradictions(policy: CompiledPolicy, namespaces: Iterable[tuple[str, Rules]]) -> list[str]:
    sharing: dict[Rules, list[str]] = {}
    for namespace, rules in namespaces:
        sharing.setdefault(rules, []).append(namespace)
    places: dict[str, list[str]] = {}
    for rules, names in sharing.items():
        await asyncio.sleep(0)
        for contradiction in contradictions(policy, rules):
            places.setdefault(contradiction, []).extend(names)
    return sorted(f"{text} (in {listed(sorted(names), 3)})" for text, names in places.items())
