"""Bind each namespace's deployer where it may write, so that Kubernetes enforces the boundary too."""

import asyncio
import logging
from collections.abc import Iterable
from typing import NamedTuple

from forestay.admission.policy.grants import grants_namespace, permits_cluster_resource
from forestay.admission.policy.tenant_labels import Namespace
from forestay.admission.webhooks.index import PolicyIndex
from forestay.api import names
from forestay.api.acting import housekeeping
from forestay.api.errors import StatusError
from forestay.api.model import Json
from forestay.api.names import DEPLOYER_USER_PREFIX
from forestay.api.sync import Scope
from forestay.delivery.model.unit import Unit, on_cluster, split_mark
from forestay.delivery.runtime.remote_role import REMOTE_DEPLOYER_ROLE, ensure_remote_role
from forestay.kube.client import Cluster
from forestay.kube.informer import Informer
from forestay.kube.objects import ObjectRef
from forestay.kube.owners import owned_by_role

log = logging.getLogger(__name__)

_RBAC = "rbac.authorization.k8s.io"
_BINDING_LABEL = f"{names.GROUP}/deployer-binding"
_SETTLE_TRIES = 100
_SETTLE_SECONDS = 0.05
_RETRY_SECONDS = 5


class _Binding(NamedTuple):
    uid: str
    is_intact: bool


class Identities:
    def __init__(self, cluster: Cluster, index: PolicyIndex, instance: str, name: str = "") -> None:
        """`name` is the Cluster object's name, or empty for the local cluster."""
        self._cluster = cluster
        self._name = name
        role = REMOTE_DEPLOYER_ROLE if name else names.DEPLOYER_ROLE
        self._role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role}
        self._namespaces = Informer(cluster, "/api/v1/namespaces", Namespace.of) if name else index.namespaces
        self._index = index
        self._instance = instance
        self._changed = asyncio.Event()
        self._bindings = Informer(
            cluster,
            f"/apis/{_RBAC}/v1/rolebindings",
            self._binding,
            params={"labelSelector": f"{_BINDING_LABEL}={instance}"},
            on_change=lambda old, new: self._changed.set(),
        )
        self._binding_now: dict[tuple[str, str], asyncio.Task[None]] = {}

    def policies_changed(self) -> None:
        self._changed.set()

    async def run(self) -> None:
        """Keep deleting the deployer RoleBindings whose namespace grant has been withdrawn."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._bindings.run())
            if self._name:
                tasks.create_task(self._namespaces.run())
            while await self._changed.wait():
                self._changed.clear()
                try:
                    await self._revoke_ungranted()
                except StatusError as error:
                    log.warning("cannot take back a deployer's binding yet: %s", error)
                    await asyncio.sleep(_RETRY_SECONDS)
                    self._changed.set()

    async def may_write_in(self, home: str, namespace: str) -> bool:
        return namespace == home or grants_namespace(await self._index.rules_for(home), namespace)

    async def reaches(self, unit: Unit, namespace: str) -> bool:
        """Whether the grants let a unit into a namespace."""
        if unit.scope == "root":
            is_open = namespace != names.SYSTEM_NAMESPACE
            return is_open and (await self._index.rules_for(unit.namespace)).grants_root
        return await self.may_write_in(unit.namespace, namespace)

    def may_hold(self, home: str, scope: Scope | None, ref: ObjectRef) -> bool:
        """Whether the grants could let a unit in `home` own this object. True if they are not known yet."""
        if ref.namespace == home or (rules := self._index.known_rules(home)) is None:
            return True
        if scope == "root":
            return rules.grants_root
        if ref.namespace:
            return grants_namespace(rules, ref.namespace)
        return permits_cluster_resource(rules.grant, ref)

    async def exists(self, namespace: str) -> bool:
        known = ("", namespace) in self._namespaces.items
        return known or await self._cluster.find(f"/api/v1/namespaces/{namespace}") is not None

    async def create_namespace(self, unit: Unit, namespace: str) -> bool:
        """Create a granted namespace if it is missing, and return whether it was.

        The namespace gets no owner mark, so Forestay never deletes it.
        """
        if not await self.reaches(unit, namespace) or await self.exists(namespace):
            return False
        annotations = {names.CREATED_FOR_ANNOTATION: unit.mark} if unit.sync else None
        body = {"metadata": {"name": namespace, "annotations": annotations}}
        await self._cluster.create_if_absent("/api/v1/namespaces", body)
        return True

    async def bind_deployer(self, home: str, namespaces: Iterable[str]) -> None:
        for namespace in namespaces:
            key = namespace, on_cluster(DEPLOYER_USER_PREFIX + home, self._name)
            bound = self._bindings.items.get(key)
            if key not in self._binding_now:
                if bound and bound.is_intact:
                    continue
                if not (await self.may_write_in(home, namespace) and await self.exists(namespace)):
                    continue
            await self._bind_once(key)

    async def _bind_once(self, key: tuple[str, str]) -> None:
        """Write a RoleBinding once for all callers, since a namespace's units often need it together."""
        if key not in self._binding_now:
            self._binding_now[key] = asyncio.create_task(self._write_binding(*key))
            self._binding_now[key].add_done_callback(lambda _: self._binding_now.pop(key))
        await asyncio.shield(self._binding_now[key])

    async def _write_binding(self, namespace: str, user: str) -> None:
        metadata = {"name": user, "namespace": namespace, "labels": {_BINDING_LABEL: self._instance}}
        if self._name:
            await ensure_remote_role(self._cluster)
        else:
            metadata |= await owned_by_role(self._cluster, names.DEPLOYER_ROLE)
        body = {
            "apiVersion": f"{_RBAC}/v1",
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": self._role,
            "subjects": _subjects(user),
        }
        with housekeeping():  # even a dry run needs the binding
            await self._cluster.apply(_path(namespace, user), body, names.FIELD_MANAGER)
        # kube-apiserver authorizes from a cache, which takes a moment to learn of the binding.
        access = {"resourceAttributes": {"namespace": namespace, "verb": "patch", "resource": "configmaps"}}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        for _ in range(_SETTLE_TRIES):
            review = await self._cluster.acting_as(user).request("POST", path, {"spec": access})
            if review["status"]["allowed"]:
                return
            await asyncio.sleep(_SETTLE_SECONDS)

    async def _revoke_ungranted(self) -> None:
        for (namespace, user), binding in list(self._bindings.items.items()):
            home, cluster = split_mark(user.removeprefix(DEPLOYER_USER_PREFIX))
            if cluster != self._name or not user.startswith(DEPLOYER_USER_PREFIX):
                continue  # it belongs to another installation, which delivers to this cluster or runs in it
            if not await self.may_write_in(home, namespace) and await self._is_withdrawn(home, namespace):
                log.info("%s is no longer granted the namespace %s, and loses its binding", home, namespace)
                with housekeeping():
                    await self._cluster.delete(_path(namespace, user), binding.uid)

    async def _is_withdrawn(self, home: str, namespace: str) -> bool:
        """Confirm against fresh Policies: another replica may have bound for a grant not yet seen here."""
        await self._index.catch_up()
        return not grants_namespace(await self._index.rules_for(home, live=True), namespace)

    def _binding(self, body: Json) -> _Binding:
        intact = body["roleRef"] == self._role and body.get("subjects") == _subjects(body["metadata"]["name"])
        lacks_owner = not self._name and "ownerReferences" not in body["metadata"]
        return _Binding(body["metadata"]["uid"], intact and not lacks_owner)


def _subjects(user: str) -> list[Json]:
    return [{"apiGroup": _RBAC, "kind": "User", "name": user}]


def _path(namespace: str, user: str) -> str:
    return f"/apis/{_RBAC}/v1/namespaces/{namespace}/rolebindings/{user}"
