"""Publish the Policies to the cluster, and report on each, for as long as this replica has the lease."""

import asyncio
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

from forestay.admission.policy.contradictions import contradictions
from forestay.admission.policy.rules import CompiledPolicy, Rules
from forestay.admission.policy.verdict import listed
from forestay.admission.webhooks import policy_copy
from forestay.admission.webhooks.index import PolicyIndex
from forestay.api.model import Json
from forestay.api.policy import PolicySpec, Violation
from forestay.api.validation import field_errors
from forestay.apiserver.registry import Registry
from forestay.controllers.policy.configurations import mutating_webhooks, validating_webhooks
from forestay.controllers.policy.images import ImageExaminations
from forestay.controllers.policy.status import Assessment
from forestay.controllers.policy.violations import Violations
from forestay.controllers.runner import Next, Runner
from forestay.controllers.webhooks.configuration import Endpoint, KeptObject, Publisher, configuration
from forestay.kube.client import Cluster
from forestay.storage.leases import Fence
from forestay.storage.objects import Stored

_MUTATING = configuration("Mutating", "forestay-policy")
_VALIDATING = configuration("Validating", "forestay-policy")
_COPY = KeptObject("v1", "ConfigMap", policy_copy.COLLECTION, policy_copy.NAME, "binaryData")
"""The webhooks start from this while etcd is down."""


class PolicyController:
    def __init__(
        self,
        index: PolicyIndex,
        registry: Registry,
        cluster: Cluster,
        port: int,
        ca_file: Path,
        images: ImageExaminations,
    ) -> None:
        self._images = images
        self._index = index
        self._registry = registry
        self._cluster = cluster
        self._fence: Fence | None = None
        kept = [_MUTATING, _VALIDATING, _COPY]
        self._publisher = Publisher(cluster, port, ca_file, kept, self._publish, self._note_outcome)
        self._published: dict[str, Json] = {}
        """The specs, by name, that the webhook configurations were last seen to cover."""
        self._copy_fits = True
        self._failure = ""
        self._reporting = Runner("policies", self._report)
        self._selected: dict[str, set[str]] = {}
        """The namespaces that each Policy's status was last worked out from."""
        self._violations: Violations | None = None
        self._rules_changed = asyncio.Event()
        index.on_change(self._index_changed)
        images.records.on_change(self._images_changed)
        registry.storage.cache.subscribe(registry.kind.plural, self._policy_changed)

    async def run(self, fence: Fence) -> None:
        """Work until cancelled. Each term starts afresh, since another replica may have held the lease."""
        await self._registry.storage.cache.catch_up()
        await self._index.namespaces.synced.wait()
        await self._images.records.informer.synced.wait()
        self._fence, self._failure, self._published = fence, "", {}
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._images.run())
            tasks.create_task(self._publisher.run())
            tasks.create_task(self._reporting.run())
            tasks.create_task(self._watch_workloads())

    def _policy_changed(self, old: Stored | None, new: Stored | None) -> None:
        self._reporting.enqueue(*(each.key.name for each in (old, new) if each))

    def _images_changed(self, namespace: str) -> None:
        if self._violations:
            self._violations.images_changed(namespace)

    def _index_changed(self, namespace: str | None) -> None:
        if namespace is None:
            self._rules_changed.set()
            self._publisher.wake()
        elif self._published:
            rules = self._index.known_rules(namespace)
            self._reporting.enqueue(*(name for name, each in self._selected.items() if namespace in each))
            if rules:
                self._reporting.enqueue(*(policy.name for policy in rules.policies))
            elif self._violations:
                self._violations.forget(namespace)

    async def _publish(self, endpoint: Endpoint) -> None:
        policies, specs = self._index.policies, dict(self._index.specs)
        # The mutator goes first, or the validator would refuse an untagged image that is about to be pinned.
        await _MUTATING.write(self._cluster, mutating_webhooks(policies, endpoint))
        await _VALIDATING.write(self._cluster, validating_webhooks(policies, endpoint))
        packed = await asyncio.to_thread(policy_copy.pack, specs)
        await _COPY.write(self._cluster, packed)
        self._published, self._copy_fits = specs, packed is not None

    def _note_outcome(self, error: Exception | None) -> None:
        what = "the webhook configurations or the copy of the Policies"
        self._failure = f"cannot write {what}: {error}" if error else ""
        self._reporting.enqueue(*self._index.specs)

    async def _watch_workloads(self) -> NoReturn:
        """Every Pod of the cluster passes through these watches, so they run only while a rule needs them."""
        while True:
            await self._until_workloads_are_judged(True)
            self._violations = Violations(self._cluster, self._images, self._reporting.enqueue)
            try:
                async with asyncio.TaskGroup() as tasks:
                    watching = self._violations.run(lambda: self._reporting.enqueue(*self._index.specs))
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
        stored = self._registry.storage.cache.get(self._registry.key("", name))
        policy = next((each for each in self._index.policies.all if each.name == name), None)
        if stored is None or policy is None:
            self._selected.pop(name, None)
            return Next.never()
        body = stored.decode()
        if not self._failure and self._published.get(name) != body["spec"]:
            return Next.never()  # publishing asks for another report
        assessment = await self._assess(policy, body["spec"])

        def change(current: Json) -> Json:
            is_same = current["spec"] == body["spec"]
            return assessment.status(current) if is_same else current.get("status", {})

        if change(body) != body.get("status"):
            await self._registry.change_status("", name, body["metadata"]["uid"], change, fence=self._fence)
        return Next.never()

    async def _assess(self, policy: CompiledPolicy, spec: Json) -> Assessment:
        failure, namespaces, watch = self._failure, self._namespaces_of(policy), self._violations
        self._selected[policy.name] = set(namespaces)
        violations: list[Violation] | None = None if policy.judges_workloads else []
        remarks = []
        if watch and policy.judges_workloads:
            violations = await watch.of(policy.name, namespaces.items()) if watch.synced else None
            if watch.error:
                remarks.append(f"status.violations may be out of date: {watch.error}")
        if not self._copy_fits:
            remarks.append("the Policies do not fit a ConfigMap, so the webhooks cannot start without etcd")
        contradicted = await _contradictions(policy, namespaces.items())
        return Assessment(failure, field_errors(PolicySpec, spec), contradicted, violations, remarks)

    def _namespaces_of(self, policy: CompiledPolicy) -> dict[str, Rules]:
        """The namespaces that the Policy selects, with their rules, including named ones yet to be made."""
        named = (name for name in policy.spec.namespaces or () if "*" not in name)
        names = {*named, *(name for _, name in self._index.namespaces.items)}
        index = self._index
        found = {name: index.known_rules(name) or index.policies.selecting(name, {}) for name in names}
        forms = {policy, policy.without_grant}
        return {name: rules for name, rules in found.items() if not forms.isdisjoint(rules.policies)}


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
