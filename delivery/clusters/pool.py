"""A connection to each Cluster, which follows its Secret."""

import asyncio
from base64 import b64decode
from collections.abc import Callable
from functools import partial

from forestay.api.clouds import CloudIdentity
from forestay.api.cluster import CLUSTER, ClusterSpec, KubeconfigRef
from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.names import ADMIN_NAMESPACE
from forestay.api.reasons import Reason
from forestay.api.validation import field_errors
from forestay.delivery.clouds.logins import CloudLogins
from forestay.delivery.clusters.link import CloudCluster, KubeconfigData, Link, Standing
from forestay.delivery.clusters.tokens import successor_name, token_in
from forestay.delivery.failures import Failure, Retryable, Stalled
from forestay.delivery.model.cluster_facts import ClusterFacts
from forestay.kube.client import Cluster
from forestay.kube.informer import Informer
from forestay.storage.cache import WatchCache
from forestay.storage.objects import Stored

SECRETS = f"/api/v1/namespaces/{ADMIN_NAMESPACE}/secrets"
_NOT_HELM_RECORDS = {"fieldSelector": "type!=helm.sh/release.v1"}
_USUAL_KEYS = ("kubeconfig", "value", "value.yaml")


class Connections:
    def __init__(
        self, local: Cluster, cache: WatchCache, limits: Limits, clouds: CloudLogins, local_name: str = ""
    ) -> None:
        self._local_name = local_name
        self.local = local
        self.labels: dict[str, dict[str, str]] = {}
        """The labels of every Cluster, by name. It is complete once the cache is ready."""
        self._limits = limits
        self._clouds = clouds
        self._specs: dict[str, Json] = {}
        self._links: dict[str, Link] = {}
        self._listeners: list[Callable[[str], None]] = []
        self._changed = asyncio.Event()
        self._secrets = Informer(
            local, SECRETS, _data, params=_NOT_HELM_RECORDS, on_change=lambda old, new: self._changed.set()
        )
        cache.subscribe(CLUSTER.plural, self._cluster_changed)

    def on_change(self, listener: Callable[[str], None]) -> Callable[[], None]:
        """Tell `listener` of each Cluster that comes, goes, or changes its labels or standing.

        Returns a function that unsubscribes.
        """
        self._listeners.append(listener)
        return partial(self._listeners.remove, listener)

    def variables(self, name: str) -> dict[str, str]:
        """The empty name is the local cluster, which has those of the Cluster with its name."""
        return self._specs.get(name or self._local_name, {}).get("variables") or {}

    def facts(self) -> tuple[ClusterFacts, ...]:
        return tuple(
            ClusterFacts(name, self.labels[name], self.variables(name)) for name in sorted(self.labels)
        )

    def standing(self, name: str) -> Standing | None:
        """A cluster's last probe result, or None before the first. The empty name is the local cluster."""
        if not name:
            return Standing(self.local)
        if link := self._links.get(name):
            return link.standing
        return Standing(failure=Retryable(Reason.CLUSTER_NOT_FOUND, "there is no Cluster of that name"))

    async def get(self, name: str) -> Cluster:
        """Raises a Failure at once if the cluster is out of reach. It waits only for a first probe.

        The client stops working when the cluster fails or its credentials change, so ask again each time.
        """
        while (standing := self.standing(name)) is None:
            await self._links[name].settled.wait()
            await asyncio.sleep(0)
        if standing.client:
            return standing.client
        assert standing.failure
        raise standing.failure.reworded(f"cluster {name}: {standing.failure.message}")

    def unwanted_successor(self, name: str) -> str | None:
        """The Secret of this Cluster's renewed token, if it exists and no Cluster renews that token."""
        if not (name in self._links and (token := self._links[name].original_token)):
            return None
        # Before its first probe, a Cluster may yet turn out to have the same token.
        is_wanted = any(
            self._renews(other) and (link.standing is None or link.original_token == token)
            for other, link in self._links.items()
        )
        secret = successor_name(token)
        return secret if not is_wanted and (ADMIN_NAMESPACE, secret) in self._secrets.items else None

    async def run(self) -> None:
        running: dict[Link, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while not self._links:  # most installations never need these Secrets
                self._changed.clear()
                await self._changed.wait()
            tasks.create_task(self._secrets.run())
            await self._secrets.synced.wait()
            while await self._changed.wait():
                self._changed.clear()
                for link in running.keys() - self._links.values():
                    running.pop(link).cancel()
                for name, link in self._links.items():
                    link.use(self._way_in(self._specs[name]))
                    if link not in running:
                        running[link] = tasks.create_task(link.run())

    def _cluster_changed(self, old: Stored | None, new: Stored | None) -> None:
        if new:
            name, body = new.key.name, new.decode()
            spec, labels = body.get("spec", {}), body["metadata"].get("labels") or {}
            if (spec, labels) == (self._specs.get(name), self.labels.get(name)):
                return
            self._specs[name], self.labels[name] = spec, labels
            if name not in self._links:
                self._links[name] = Link(
                    self._limits, partial(self._tell, name), partial(self._successor_of, name)
                )
        elif old:
            name = old.key.name
            del self._specs[name], self.labels[name]
            self._links.pop(name).settled.set()
        else:
            return
        self._changed.set()
        self._tell(name)

    def _way_in(self, spec: Json) -> KubeconfigData | CloudCluster | Failure:
        if problems := field_errors(ClusterSpec, spec):  # which another version of Forestay accepted
            message = ", ".join(f"spec.{problem.field}: {problem.message}" for problem in problems)
            return Stalled(Reason.INVALID_SPEC, message)
        named = ClusterSpec.model_validate(spec)
        if (ref := named.secret_ref) is None:
            assert named.provider and named.service_account_name and named.resource
            identity = CloudIdentity(named.provider, named.service_account_name)
            return CloudCluster(self._clouds, ADMIN_NAMESPACE, identity, named.resource)
        return kubeconfig_in(ref, self._secrets.items.get((ADMIN_NAMESPACE, ref.name)))

    def _renews(self, name: str) -> bool:
        return name in self._specs and self._specs[name].get("renewToken") is not False

    def _successor_of(self, name: str, token: str) -> str | None:
        if not self._renews(name):
            return None
        return token_in(self._secrets.items.get((ADMIN_NAMESPACE, successor_name(token))))

    def _tell(self, name: str) -> None:
        for listener in list(self._listeners):
            listener(name)


def kubeconfig_in(ref: KubeconfigRef, secret: dict[str, str] | None) -> KubeconfigData | Failure:
    where = f"Secret {ADMIN_NAMESPACE}/{ref.name}"
    if secret is None:
        return Retryable(Reason.REFERENCE_NOT_FOUND, f"spec.secretRef.name: there is no {where}")
    candidates = [ref.key] if ref.key else list(secret) if len(secret) == 1 else _USUAL_KEYS
    if key := next((each for each in candidates if each in secret), None):
        return KubeconfigData(f"the kubeconfig in {where}", b64decode(secret[key]))
    message = f"spec.secretRef.key: {where} has no key {' or '.join(candidates)}; name the one that it uses"
    return Retryable(Reason.REFERENCE_NOT_FOUND, message)


def _data(secret: Json) -> dict[str, str]:
    return secret.get("data") or {}
