"""Reach the core in another cluster, through a port that its API server forwards.

The API server's proxy for Services would not do: it drops the bearer token, and ends TLS itself.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from forestay.api.core_url import CoreURL
from forestay.api.reasons import Reason
from forestay.controllers.platform.core.client import Answer, CoreClient
from forestay.controllers.platform.core.route import CoreAccess, Route, endpoint_slices
from forestay.delivery.failures import Failure, Retryable
from forestay.kube.client import Cluster
from forestay.kube.objects import dig
from forestay.kube.tunnel import Tunnel


class RemoteCoreClient(CoreClient):
    """A CoreClient that goes through a pod port-forward, opened with the client that `deployer` returns."""

    def __init__(
        self, cluster: Cluster, access: CoreAccess, deployer: Callable[[], Awaitable[Cluster]]
    ) -> None:
        super().__init__(cluster, access, None)
        self._deployer = deployer
        self._found: tuple[Route, str, int] | None = None

    async def _send(self, route: Route, method: str, path: str, token: str, body: Any = None) -> Answer:
        if self._found is None or self._found[0] is not route:
            self._found = route, *await self._pod_and_port(route.url)
        tunnel = Tunnel(await self._deployer(), self._access.namespace, *self._found[1:])
        async with tunnel.open() as port:
            try:
                return await super()._send(
                    route._replace(address="127.0.0.1", port=port), method, path, token, body
                )
            except Failure as failure:
                raise Retryable(failure.reason, tunnel.failure or failure.message) from None

    async def _pod_and_port(self, url: CoreURL) -> tuple[str, int]:
        namespace = self._access.namespace
        service = await self._cluster.request("GET", f"/api/v1/namespaces/{namespace}/services/{url.service}")
        names = [
            each.get("name", "") for each in service["spec"].get("ports") or () if each["port"] == url.port
        ]
        for part in await endpoint_slices(self._cluster, namespace, url.service):
            ports = [each["port"] for each in part.get("ports") or () if each.get("name", "") in names]
            for endpoint in part.get("endpoints") or ():
                if (
                    dig(endpoint, "conditions", "ready") is not False
                    and dig(endpoint, "targetRef", "kind") == "Pod"
                ):
                    return endpoint["targetRef"]["name"], ports[0] if ports else url.port
        raise Retryable(Reason.CORE_UNREACHABLE, f"no pod behind Service {url.service} is ready")
