"""A read-only view of the cluster on loopback, for one render.

Helm learns a chart's capabilities from `/version`, `/api` and `/apis`, which are answered from the order.
`lookup` asks for one group and version and then for objects, and only that reaches the cluster.
"""

import base64
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager

import orjson
from aiohttp import web

from forestay.api.content import FoundObject
from forestay.api.errors import StatusError, forbidden, unavailable
from forestay.api.model import Json
from forestay.delivery.failures import Failure
from forestay.delivery.render.loopback import on_loopback
from forestay.kube.objects import dig, group_of

_NOWHERE = "unread-"
_DISCOVERY_TYPE = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_STEP = r"/(?!\.\.?(?:/|$))[^/?#%\s]+"
_NOT_A_LOOKUP = re.compile(rf"/(api|apis/[^/]+)/[^/]+/{_NOWHERE}[^/]*(?P<name>/.*)?")
_GROUP_VERSION = re.compile(r"/api/v1|/apis/[^/]+/[^/]+")
# One group's resources, a collection or an object. A subresource, such as a pod's log, has one step more.
_READABLE = re.compile(
    rf"/(api|apis{_STEP}){_STEP}(?!/(watch|proxy)/)((/namespaces{_STEP})?{_STEP}({_STEP})?)?"
)


class LookupProxy:
    def __init__(
        self,
        get: Callable[[str], Awaitable[Json]] | None,
        kube_version: str,
        api_versions: set[str],
        coming: Collection[str] = (),
    ) -> None:
        """`coming` are those of `api_versions` that the cluster has yet to serve.

        Without `get`, a lookup finds nothing.
        """
        self.found: dict[tuple[str, str, str, str], FoundObject] = {}
        self.secret_strings: set[str] = set()
        self.failure: StatusError | None = None
        self.port = 0
        self._get = get or _find_nothing
        self._unanswered = 0
        self._kube_version = kube_version
        self._api_versions = api_versions
        self._coming = coming
        self._prefix = f"/{secrets.token_hex(16)}"  # other processes on this host can reach the port

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[bytes]:
        """Yield a kubeconfig."""
        async with on_loopback(self._handle) as self.port:
            cluster = {"server": f"http://127.0.0.1:{self.port}{self._prefix}"}
            clusters = [{"name": "render", "cluster": cluster}]
            contexts = [{"name": "render", "context": {"cluster": "render"}}]
            try:
                yield orjson.dumps({"clusters": clusters, "contexts": contexts, "current-context": "render"})
            finally:
                if self._unanswered:  # Helm stopped waiting
                    self.failure = unavailable("the cluster did not answer in time")

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        prefix, path = request.path[: len(self._prefix)], request.path[len(self._prefix) :]
        try:
            if not secrets.compare_digest(prefix.encode(errors="replace"), self._prefix.encode()):
                raise forbidden("this port serves one render")
            if request.method != "GET" or "watch" in request.query:
                raise forbidden("a render may only read")
            if path in ("/api", "/apis"):
                # Helm also ends up here when it lists a kind that has no resource.
                if "apidiscovery" not in request.headers.get("Accept", ""):
                    raise StatusError(404, "NotFound", "not found")
                body = orjson.dumps(self._discovery(core=path == "/api"))
                return web.Response(body=body, headers={"Content-Type": _DISCOVERY_TYPE})
            code, answer = 200, await self._answer(path)
        except StatusError as error:
            code, answer = error.code, error.to_status() | {"details": {}}  # without a time to retry after
        return web.Response(status=code, body=orjson.dumps(answer), content_type="application/json")

    async def _answer(self, path: str) -> Json:
        if path == "/version":
            major, minor, *_ = self._kube_version.removeprefix("v").split(".")
            return {"gitVersion": f"v{self._kube_version.removeprefix('v')}", "major": major, "minor": minor}
        if unread := _NOT_A_LOOKUP.fullmatch(path):
            if unread["name"]:
                raise StatusError(404, "NotFound", "not found")
            return {"apiVersion": "v1", "kind": "List", "items": []}
        if self._get is not _find_nothing and not _READABLE.fullmatch(path):
            raise forbidden("a render may read only objects and lists")
        coming = [api.rpartition("/") for api in self._coming]
        kinds = [kind for version, _, kind in coming if path == f"/apis/{version}" and kind[:1].isupper()]
        if kinds:
            return await self._resources_with(kinds, path)
        return await self._read(path)

    async def _resources_with(self, kinds: list[str], path: str) -> Json:
        """Discovery for a group, plus the kinds in crds/ as empty resources. Helm prefers a served one."""
        try:
            served = (await self._read(path)).get("resources") or []
        except StatusError as error:
            if error.code != 404:
                raise
            served = []
        empty = [{"name": _NOWHERE + kind.lower(), "kind": kind} for kind in kinds]
        return {"apiVersion": "v1", "kind": "APIResourceList", "resources": served + empty}

    async def _read(self, path: str) -> Json:
        self._unanswered += 1
        try:
            answer = await self._get(path)
            self._note(answer)
        except StatusError as error:
            if error.code != 404:
                self.failure = error
            raise
        except Exception as error:  # the text of any other error may quote the answer
            self.failure = unavailable(error.message if isinstance(error, Failure) else type(error).__name__)
            raise self.failure from None
        finally:
            self._unanswered -= 1
        return answer

    def _note(self, answer: Json) -> None:
        kind, is_list = str(answer.get("kind")), not dig(answer, "metadata", "name")
        group = group_of(str(answer.get("apiVersion")))
        for body in (answer.get("items") or []) if is_list else [answer]:
            found = FoundObject(
                group=group,
                kind=kind.removesuffix("List") if is_list else kind,
                namespace=dig(body, "metadata", "namespace") or "",
                name=body["metadata"]["name"],
            )
            self.found[found.group, found.kind, found.namespace, found.name] = found
            if (found.group, found.kind) == ("", "Secret"):
                self.secret_strings.update(map(_as_text, (body.get("data") or {}).values()))

    def _discovery(self, core: bool) -> Json:
        groups: dict[str, dict[str, list[Json]]] = {"": {"v1": []}}
        for entry in sorted(self._api_versions):
            api_version, _, kind = entry.rpartition("/")
            if not kind[:1].isupper():
                api_version, kind = entry, ""
            group, _, version = api_version.rpartition("/")
            resources = groups.setdefault(group, {}).setdefault(version, [])
            if kind:
                resource = {"resource": _NOWHERE + kind.lower(), "scope": "Cluster", "verbs": ["get"]}
                answers_with = {"group": group, "version": version, "kind": kind}
                resources.append({**resource, "responseKind": answers_with})
        items = [
            {
                "metadata": {"name": group},
                "versions": [{"version": name, "resources": listed} for name, listed in versions.items()],
            }
            for group, versions in groups.items()
            if (group == "") == core
        ]
        return {"apiVersion": "apidiscovery.k8s.io/v2", "kind": "APIGroupDiscoveryList", "items": items}


async def _find_nothing(path: str) -> Json:
    if _GROUP_VERSION.fullmatch(path):
        return {"apiVersion": "v1", "kind": "APIResourceList", "resources": []}
    raise StatusError(404, "NotFound", "not found")


def _as_text(encoded: str) -> str:
    """Decode a Secret's value. Binary data stays in base64, the only form that a manifest can hold."""
    try:
        return base64.b64decode(encoded).decode()
    except ValueError:
        return encoded
