"""Take Forestay out of a cluster, and leave running all that it delivered. Any run can be repeated.

The order matters. Pipelines can be resumed only by running controllers. The controllers would put the
webhook configurations back. And without the server, those and the APIService would block the cluster.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from forestay.api.errors import StatusError
from forestay.api.model import Json
from forestay.api.names import API_SERVICE, API_VERSION, DEPLOYER_ROLE, GROUP, SYSTEM_NAMESPACE
from forestay.install import chart
from forestay.install.errors import InstallError
from forestay.install.installing import earlier_paths, paths_of
from forestay.install.progress import APPS, CORE, Report, wait_until
from forestay.install.routes import API_SERVICES, WEBHOOK_CONFIGURATIONS, calls_forestay
from forestay.kube.client import MERGE_PATCH, Cluster

_API = f"/apis/{API_VERSION}"
_API_SERVICE = f"{API_SERVICES}/{API_SERVICE}"
_CONTROLLERS = f"{APPS}/deployments/forestay-controllers"
_STORE_ACCESS = f"{CORE}/configmaps/forestay-store-access"
_ROLE_BINDINGS = "/apis/rbac.authorization.k8s.io/v1/rolebindings"
# The plain YAML has every other object that some values call for.
_SCHEDULED_BACKUPS = (
    f"{CORE}/serviceaccounts/forestay-backup",
    f"/apis/rbac.authorization.k8s.io/v1/namespaces/{SYSTEM_NAMESPACE}/roles/forestay-backup",
    f"/apis/rbac.authorization.k8s.io/v1/namespaces/{SYSTEM_NAMESPACE}/rolebindings/forestay-backup",
    f"/apis/batch/v1/namespaces/{SYSTEM_NAMESPACE}/cronjobs/forestay-backup",
)
_STUCK = (
    "If its node is lost, delete a pod with `kubectl delete --force`. Then run `forestay uninstall` again."
)
_FORCE = "Mend that, or give --force to go on and resume any paused pipelines yourself."


async def is_installed(cluster: Cluster) -> bool:
    return bool(await cluster.find(_API_SERVICE) or await cluster.find(CORE))


async def has_own_etcd(cluster: Cluster) -> bool:
    """Whether the store is the user's, so that its data outlives the installation."""
    if access := await cluster.find(_STORE_ACCESS):
        return not is_installed_etcd(access["data"]["etcdServers"])
    # Helm and kubectl remove that ConfigMap and leave the Secrets. Only an installed etcd has a server's.
    client, server = [
        await cluster.find(f"{CORE}/secrets/forestay-etcd-{side}") for side in ("client", "server")
    ]
    return client is not None and server is None


async def other_claims(cluster: Cluster) -> list[str]:
    """The claims that would go with the namespace and are not etcd's, such as that of scheduled backups."""
    names = [claim["metadata"]["name"] async for claim in cluster.items(f"{CORE}/persistentvolumeclaims")]
    return [name for name in names if not re.fullmatch("data-of-[0-9]-forestay-etcd-[0-9]", name)]


def is_installed_etcd(servers: str) -> bool:
    return servers.partition(",")[0] == f"https://forestay-etcd-0.{SYSTEM_NAMESPACE}.svc:2379"


@dataclass(frozen=True)
class Uninstaller:
    cluster: Cluster
    keep_data: bool
    force: bool
    seconds: float
    report: Report

    async def run(self) -> None:
        is_served = await self._is_served()
        await self._stop_controllers(is_served)
        self.report("Removing the webhook configurations")
        await self._delete_webhooks()
        if is_served:
            self.report("Clearing finalizers")
            await self._clear_finalizers()
        self.report("Removing the APIService")
        await self._delete(_API_SERVICE)
        self.report("Removing the server and its roles")
        await self._delete_deployer_bindings()
        for path in reversed(await self._installed_paths()):
            await self._delete(path)
        if not self.keep_data:
            self.report(f"Deleting the namespace {SYSTEM_NAMESPACE}")
            await wait_until(self._delete_namespace, self.seconds, "Run `forestay uninstall` again.")
        await wait_until(self._leftovers, self.seconds, "Run `forestay uninstall` again to go on waiting.")

    async def _is_served(self) -> bool:
        if not await self.cluster.find(_API_SERVICE):
            return False
        try:
            await self._updating_platforms()
        except StatusError as error:
            if error.code in (401, 403):
                raise
            if not self.force:
                raise InstallError(
                    f"Forestay's API does not answer ({error.message}), so nothing was changed: "
                    f"a Platform may have paused pipelines. {_FORCE}"
                ) from None
            return False
        return True

    async def _stop_controllers(self, is_served: bool) -> None:
        while True:
            if is_served and not self.force:
                await self._resume_pipelines()
            self.report("Stopping the controllers")
            await self._scale_controllers(0)
            await wait_until(
                lambda: self._pods("app.kubernetes.io/component=controllers"), self.seconds, _STUCK
            )
            if not is_served or self.force or not await self._updating_platforms():
                return  # or else an update began at the last moment

    async def _resume_pipelines(self) -> None:
        async def lacking() -> str | None:
            paths = await self._updating_platforms()
            for path in paths:
                await self._delete(path)
            names = ", ".join("/".join(path.split("/")[-3::2]) for path in paths)
            return names and f"these Platforms have not resumed their pipelines: {names}."

        if await self._updating_platforms():
            self.report("Deleting the Platforms that are being updated, which resumes their pipelines")
            await self._scale_controllers(1)  # an earlier try may have stopped them
            await wait_until(lacking, self.seconds, f"Their status says why. {_FORCE}")

    async def _updating_platforms(self) -> list[str]:
        """A Platform has our finalizer for as long as it may owe a resume."""
        return [path for path, _ in await self._with_finalizers("platforms")]

    async def _with_finalizers(self, only: str | None = None) -> list[tuple[str, Json]]:
        found = []
        for resource in (await self.cluster.request("GET", _API))["resources"]:
            if "list" in resource["verbs"] and only in (None, resource["name"]):
                async for page in self.cluster.pages(f"{_API}/{resource['name']}"):
                    for metadata in (each["metadata"] for each in page["items"]):
                        if any(map(_is_ours, metadata.get("finalizers", ()))):
                            scope = f"/namespaces/{metadata['namespace']}" if resource["namespaced"] else ""
                            found.append((f"{_API}{scope}/{resource['name']}/{metadata['name']}", metadata))
        return found

    async def _clear_finalizers(self) -> None:
        async def lacking() -> None:
            for path, metadata in await self._with_finalizers():
                others = [name for name in metadata["finalizers"] if not _is_ours(name)]
                patch = {"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": others}}
                try:
                    await self.cluster.request("PATCH", path, patch, content_type=MERGE_PATCH)
                except StatusError as error:
                    if error.code == 409 or error.code >= 500:
                        raise
                    # A finalizer holds nothing up once its kind is no longer served.
                    self.report(f"Left the finalizer of {metadata['name']}: {error.message}")

        await wait_until(lacking, self.seconds, "Run `forestay uninstall` again.")

    async def _scale_controllers(self, replicas: int) -> None:
        if await self.cluster.find(_CONTROLLERS):
            patch = {"spec": {"replicas": replicas}}
            await self.cluster.request("PATCH", f"{_CONTROLLERS}/scale", patch, content_type=MERGE_PATCH)

    async def _delete_webhooks(self) -> None:
        for collection in WEBHOOK_CONFIGURATIONS:
            for each in (await self.cluster.request("GET", collection))["items"]:
                name, webhooks = each["metadata"]["name"], each.get("webhooks") or []
                if all(map(calls_forestay, webhooks)) and (webhooks or name.startswith("forestay-")):
                    await self.cluster.delete(f"{collection}/{name}", each["metadata"]["uid"])

    async def _delete_deployer_bindings(self) -> None:
        async for page in self.cluster.pages(_ROLE_BINDINGS, {"labelSelector": f"{GROUP}/deployer-binding"}):
            for metadata in (each["metadata"] for each in page["items"] if is_own_binding(each)):
                scope = f"namespaces/{metadata['namespace']}/rolebindings/{metadata['name']}"
                await self.cluster.delete(_ROLE_BINDINGS.replace("rolebindings", scope), metadata["uid"])

    async def _installed_paths(self) -> Sequence[str]:
        """An installation by Helm or kubectl has no record, and its objects have the shipped names."""
        shipped = await paths_of(self.cluster, chart.parse(chart.PLAIN.read_text()))
        paths = dict.fromkeys([*shipped, *_SCHEDULED_BACKUPS, *await earlier_paths(self.cluster)])
        paths.pop(_STORE_ACCESS, None)  # it goes with the namespace, since a second run needs it
        return [path for path in paths if path.rpartition("/")[0] != "/api/v1/namespaces"]

    async def _delete(self, path: str) -> None:
        live = await self.cluster.find(path)
        if live and "deletionTimestamp" not in live["metadata"]:
            await self.cluster.delete(path, live["metadata"]["uid"])

    async def _delete_namespace(self) -> str | None:
        """kube-apiserver goes on enforcing the policy that guards it for a moment after that has gone."""
        try:
            await self._delete(CORE)
        except StatusError as error:
            if chart.NAMESPACE_GUARD not in error.message:
                raise
            return error.message
        return None

    async def _pods(self, selector: str) -> str | None:
        params = {"labelSelector": f"app.kubernetes.io/name=forestay,{selector}"}
        pods = (await self.cluster.request("GET", f"{CORE}/pods", params=params))["items"]
        names = [
            pod["metadata"]["name"] for pod in pods if pod["status"]["phase"] not in ("Failed", "Succeeded")
        ]
        return f"these pods still run: {', '.join(names)}." if names else None

    async def _leftovers(self) -> str | None:
        if self.keep_data:
            return await self._pods("app.kubernetes.io/component")
        return f"the namespace {SYSTEM_NAMESPACE} is still there." if await self.cluster.find(CORE) else None


def is_own_binding(binding: Json) -> bool:
    """Another installation that delivers to this cluster gives its bindings the same label."""
    return bool(binding["roleRef"]["name"] == DEPLOYER_ROLE)


def _is_ours(finalizer: str) -> bool:
    return finalizer.startswith(f"{GROUP}/")
