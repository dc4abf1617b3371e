"""Those who must be told of an authority by other means than a mounted Secret."""

import base64
import hashlib

from forestay.api.names import API_SERVICE, GROUP, SYSTEM_NAMESPACE
from forestay.install.progress import rollout_lag
from forestay.install.routes import API_SERVICES, WEBHOOK_CONFIGURATIONS, calls_forestay
from forestay.install.setup.own_secrets import MANAGER
from forestay.kube.client import MERGE_PATCH, Cluster

_ETCD = f"/apis/apps/v1/namespaces/{SYSTEM_NAMESPACE}/statefulsets/forestay-etcd"
_TRUST = f"{GROUP}/trusted-authorities"
_PARAMS = {"fieldManager": MANAGER}


async def tell_kube_apiserver(cluster: Cluster, bundle: bytes, is_changing: bool) -> str | None:
    """Returns who has yet to learn of the bundle. The controllers write the webhook configurations."""
    encoded, path = base64.b64encode(bundle).decode(), f"{API_SERVICES}/{API_SERVICE}"
    live = await cluster.find(path)
    if live and live["spec"].get("caBundle") != encoded:
        patch = {"spec": {"caBundle": encoded}}
        await cluster.request("PATCH", path, patch, params=_PARAMS, content_type=MERGE_PATCH)
    for collection in WEBHOOK_CONFIGURATIONS if is_changing else ():
        for configuration in (await cluster.request("GET", collection))["items"]:
            ours = filter(calls_forestay, configuration.get("webhooks") or ())
            if any(webhook["clientConfig"].get("caBundle") != encoded for webhook in ours):
                return f"the webhook configuration {configuration['metadata']['name']}"
    return None


async def tell_etcd(cluster: Cluster, bundle: bytes, is_changing: bool) -> str | None:
    """etcd reads its certificate for each connection, but its authorities only when it starts."""
    live = await cluster.find(_ETCD)
    if live is None:
        return None
    # A step that only changes the bundle's order needs no restart.
    digest = hashlib.sha256(b"".join(sorted(bundle.splitlines()))).hexdigest()[:16]
    told = live["spec"]["template"]["metadata"].get("annotations", {}).get(_TRUST)
    if told != digest and (told or is_changing):
        patch = {"spec": {"template": {"metadata": {"annotations": {_TRUST: digest}}}}}
        live = await cluster.request("PATCH", _ETCD, patch, params=_PARAMS, content_type=MERGE_PATCH)
    return "etcd, whose members are restarting" if rollout_lag(live) else None
