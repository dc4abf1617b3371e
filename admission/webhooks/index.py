"""The current Policies and the labels of every namespace, in memory."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterable

from forestay.admission.policy.rules import CompiledPolicy, Policies, Rules
from forestay.admission.policy.tenant_labels import Namespace
from forestay.admission.webhooks import policy_copy
from forestay.admission.webhooks.image_records import Announce, ImageRecords
from forestay.admission.webhooks.managed_images import ManagedImages
from forestay.api.errors import unavailable
from forestay.api.model import Json
from forestay.api.policy import POLICY, PolicySpec
from forestay.api.validation import field_errors
from forestay.kube.client import Cluster
from forestay.kube.informer import Informer
from forestay.storage.cache import WatchCache
from forestay.storage.errors import Unavailable
from forestay.storage.objects import Stored

log = logging.getLogger(__name__)

_NAMESPACES = "/api/v1/namespaces"
_NAMESPACE_NAME = re.compile(r"[a-z0-9-]{1,63}")
_PERMITS_NOTHING: Json = {"sources": [], "images": [], "hostPaths": []}


class PolicyIndex:
    def __init__(
        self,
        cache: WatchCache,
        cluster: Cluster,
        exempt: Iterable[str] = (),
        announce: Announce | None = None,
    ) -> None:
        self.ready = asyncio.Event()
        """Set once the Policies have come from etcd or, failing that, from their copy in the cluster."""
        self.specs: dict[str, Json] = {}
        """What etcd holds, by name. It is complete only once the cache is ready."""
        self.namespaces = Informer(cluster, _NAMESPACES, Namespace.of, on_change=self._namespace_changed)
        self.managed_images = ManagedImages(cache)
        """The one thing that admission changes in what Git declared, so delivery must know of it too."""
        self.images = ImageRecords(cluster, announce)
        self._cache = cache
        self._cluster = cluster
        self._exempt = tuple(exempt)
        self._from_etcd: dict[str, CompiledPolicy] = {}
        self._in_force: dict[str, CompiledPolicy] = {}
        self._policies: Policies | None = None
        self._rules: dict[str, Rules] = {}
        self._labelled_from: dict[str, set[str]] = {}
        """For a tenant's namespace, the others whose grants depend on its own."""
        self._listeners: list[Callable[[str | None], None]] = []
        cache.subscribe(POLICY.plural, self._policy_changed)

    async def run(self) -> None:
        copy = Informer(
            self._cluster,
            policy_copy.COLLECTION,
            policy_copy.unpack,
            params={"fieldSelector": f"metadata.name={policy_copy.NAME}"},
            on_change=self._copy_changed,
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.namespaces.run())
            tasks.create_task(self.images.informer.run())
            following_copy = tasks.create_task(copy.run())
            await self._cache.ready.wait()
            following_copy.cancel()
            self._enforce(self._from_etcd)

    async def catch_up(self) -> None:
        """Hear of every Policy that another replica may have acted on. Raises a 503 while etcd is away."""
        try:
            await self._cache.catch_up()
        except Unavailable as error:
            raise unavailable(str(error)) from error

    def on_change(self, listener: Callable[[str | None], None]) -> None:
        """Call `listener` with a namespace whose rules may have changed, or with None for all of them."""
        self._listeners.append(listener)

    @property
    def policies(self) -> Policies:
        """Raises a 503 until `ready`, since no Policies would mean no restrictions."""
        if self._in_force is not self._from_etcd and self._cache.ready.is_set():
            self._enforce(self._from_etcd)
        if not self.ready.is_set():
            raise unavailable("the Policies have not loaded yet")
        if self._policies is None:
            self._policies = Policies(self._in_force.values(), self._exempt)
        return self._policies

    def known_rules(self, namespace: str) -> Rules | None:
        """The rules by the labels last seen, or None for a namespace that has not been seen."""
        policies = self.policies
        if namespace not in self._rules and (known := self.namespaces.items.get(("", namespace))):
            self._rules[namespace] = self._rules_of(known, policies)
        return self._rules.get(namespace)

    async def rules_for(self, namespace: str, *, live: bool = False) -> Rules:
        """A namespace that does not exist has only its name. Raises StatusError if that cannot be told."""
        if not live and self.namespaces.error is None and (rules := self.known_rules(namespace)):
            return rules
        body = None
        by_label = any(policy.selector for policy in self.policies.all)
        if by_label and _NAMESPACE_NAME.fullmatch(namespace):
            body = await self._cluster.find(f"{_NAMESPACES}/{namespace}")
        return self._rules_of(Namespace.of(body) if body else Namespace(namespace, {}, {}), self.policies)

    def _rules_of(self, namespace: Namespace, policies: Policies) -> Rules:
        def find(home: str) -> Namespace | None:
            self._labelled_from.setdefault(home, set()).add(namespace.name)
            return self.namespaces.items.get(("", home))

        return namespace.rules(policies, find)

    def _enforce(self, policies: dict[str, CompiledPolicy]) -> None:
        self._in_force, self._policies, self._rules = policies, None, {}
        self.ready.set()
        self._tell(None)

    def _policy_changed(self, old: Stored | None, new: Stored | None) -> None:
        if new is not None:
            name, spec = new.key.name, new.decode().get("spec", {})
            if self.specs.get(name) == spec:
                return
            self.specs[name], self._from_etcd[name] = spec, _compile(name, spec)
        elif old is not None:
            del self.specs[old.key.name], self._from_etcd[old.key.name]
        if self._cache.ready.is_set():
            self._enforce(self._from_etcd)

    def _copy_changed(self, _: dict[str, Json] | None, specs: dict[str, Json] | None) -> None:
        if specs is not None and not self._cache.ready.is_set():
            self._enforce({name: _compile(name, spec) for name, spec in specs.items()})

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if namespace := new or old:
            for name in {namespace.name, *self._labelled_from.pop(namespace.name, ())}:
                self._rules.pop(name, None)
                self._tell(name)

    def _tell(self, namespace: str | None) -> None:
        for listener in self._listeners:
            listener(namespace)


def _compile(name: str, spec: Json) -> CompiledPolicy:
    """Another version may have stored a spec that this one cannot read. It must not fail open."""
    if not (problems := field_errors(PolicySpec, spec)):
        return CompiledPolicy(name, PolicySpec.model_validate(spec))
    log.error("Policy %s permits nothing until spec.%s is corrected", name, problems[0].field)
    scope = ("namespaces", "namespaceSelector", "action")
    closed = _PERMITS_NOTHING | {key: spec[key] for key in scope if isinstance(spec, dict) and key in spec}
    if field_errors(PolicySpec, closed):
        closed = _PERMITS_NOTHING | {"namespaces": ["*"]}
    return CompiledPolicy(name, PolicySpec.model_validate(closed))
