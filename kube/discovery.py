"""Which kinds a cluster serves, and where.

Each group is asked for by itself, so that someone else's broken APIService stalls only what needs it.
"""

import asyncio
import time
from typing import NamedTuple
from urllib.parse import quote

from forestay.api.errors import unavailable
from forestay.api.model import Json
from forestay.kube.client import Cluster
from forestay.kube.objects import ObjectRef

_FRESH_SECONDS = 60
_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool

    def collection(self, namespace: str = "") -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        return f"{_root(self.api_version)}{scope}/{self.plural}"

    def path(self, ref: ObjectRef) -> str:
        return f"{self.collection(ref.namespace)}/{quote(ref.name, safe='')}"


class Discovery:
    """Caches discovery, but always asks again before it reports a kind missing. Raises StatusError."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._served: dict[str, tuple[float, dict[str, Resource]]] = {}

    async def find(self, api_version: str, kind: str, *, afresh: bool = False) -> Resource | None:
        read_at, kinds = self._served.get(api_version, (0, {}))
        if afresh or kind not in kinds or time.monotonic() - read_at > _FRESH_SECONDS:
            listing = await self._cluster.find(_root(api_version)) or {}
            kinds = {
                entry["kind"]: Resource(api_version, entry["kind"], entry["name"], entry["namespaced"])
                for entry in listing.get("resources") or ()
                if "/" not in entry["name"]
            }
            if kinds:
                self._served[api_version] = time.monotonic(), kinds
            else:
                self._served.pop(api_version, None)
        return kinds.get(kind)

    def has_moved(self, resource: Resource) -> bool:
        """Whether its kind was last seen under another plural or scope, as when a CRD is made anew."""
        _, kinds = self._served.get(resource.api_version, (0, {}))
        return kinds.get(resource.kind, resource) != resource

    async def find_in_any_version(self, api_version: str, kind: str) -> Resource | None:
        """Find a kind in this version, or else in any other of its group: old versions stop being served."""
        if resource := await self.find(api_version, kind):
            return resource
        group = api_version.rpartition("/")[0]
        listing = await self._cluster.find(f"/apis/{quote(group, safe='')}") if group else None
        for version in (listing or {}).get("versions", ()):
            if resource := await self.find(version["groupVersion"], kind):
                return resource
        return None

    async def deleted_with_a_namespace(self) -> list[Resource]:
        """Every namespaced kind that can be listed and deleted, in the version that its group prefers."""
        found: dict[tuple[str, str], Resource] = {}
        for group in await self._groups():
            name = group["metadata"].get("name", "")
            for version in group.get("versions") or ():
                api_version = f"{name}/{version['version']}".lstrip("/")
                if version.get("freshness") == "Stale":  # and so it may name no kinds at all
                    raise unavailable(f"{api_version} is not answering")
                for entry in version.get("resources") or ():
                    if entry["scope"] == "Namespaced" and {"list", "delete"} <= {*(entry["verbs"] or ())}:
                        kind, plural = (entry.get("responseKind") or {}).get("kind", ""), entry["resource"]
                        found.setdefault((name, plural), Resource(api_version, kind, plural, True))
        return [*found.values()]

    async def capabilities(self) -> tuple[str, tuple[str, ...]]:
        """The cluster's version, and each `group/version` and `group/version/Kind`, as Helm wants them."""
        version, groups = await asyncio.gather(self._cluster.request("GET", "/version"), self._groups())
        return version["gitVersion"], tuple(sorted(name for group in groups for name in _api_names(group)))

    async def _groups(self) -> list[Json]:
        reads = (self._cluster.request("GET", path, accept=_AGGREGATED) for path in ("/api", "/apis"))
        return [group for document in await asyncio.gather(*reads) for group in document["items"]]


def _api_names(group: Json) -> set[str]:
    names = set()
    for version in group.get("versions") or ():
        prefix = f"{group['metadata'].get('name', '')}/{version['version']}".lstrip("/")
        kinds = {
            (resource.get("responseKind") or {}).get("kind") for resource in version.get("resources") or ()
        }
        names |= {prefix, *(f"{prefix}/{kind}" for kind in kinds if kind)}
    return names


def _root(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{quote(api_version)}"
