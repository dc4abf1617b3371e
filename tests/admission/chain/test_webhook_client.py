"""A Service's cluster IP. The local Forestay has no route to one, so nothing is dialled."""

import pytest

from forestay.admission.chain.review import CallFailed
from forestay.admission.chain.webhook_client import WebhookClient
from forestay.api.limits import Limits


async def test_a_service_resolves_to_its_cluster_ip_under_its_own_name(kubernetes, connection, namespace):
    def service(name, **spec):
        metadata = {"namespace": namespace, "name": name}
        spec["ports"] = [{"port": 8443}]
        return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}

    def resolve(name, port):
        reference = {"namespace": namespace, "name": name, "port": port, "path": "/check"}
        return WebhookClient(connection, Limits())._resolve({"service": reference})

    stored, _ = kubernetes.apply(service("hooks"), service("headless", clusterIP="None"))
    target = await resolve("hooks", 8443)
    assert (target.url.host, target.url.port, target.url.path) == (
        stored["spec"]["clusterIP"],
        8443,
        "/check",
    )
    assert target.host == f"hooks.{namespace}.svc"
    with pytest.raises(CallFailed, match="has no port 443"):
        await resolve("hooks", 443)
    with pytest.raises(CallFailed, match="has no cluster IP"):
        await resolve("headless", 8443)
