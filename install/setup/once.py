"""What is made at the first start, and never again.

A second record key would replace the last copy of the first, in the pods that have it mounted. A Policy that
an administrator has deleted must stay deleted. So a ConfigMap notes what has been done.
"""

import base64
import logging
import secrets

from forestay.api.errors import StatusError
from forestay.api.names import API_VERSION, SYSTEM_NAMESPACE
from forestay.install.chart import shipped_contents
from forestay.install.setup.own_secrets import MANAGER, Secret
from forestay.kube.client import MERGE_PATCH, Cluster

log = logging.getLogger(__name__)

RECORD_KEY = "forestay-record-key"

_CONFIG_MAPS = f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps"
_NOTES = f"{_CONFIG_MAPS}/{MANAGER}"


async def make_record_key(cluster: Cluster) -> None:
    is_done = await _is_done(cluster, "recordKey")
    secret = await Secret.read(cluster, RECORD_KEY)
    if is_done:
        if not secret.live:
            log.error("the Secret %s is gone, and no record opens without it; put your copy back", RECORD_KEY)
        return
    if not secret.live:
        await secret.write(cluster, {"keys": base64.b64encode(secrets.token_bytes(32)) + b"\n"})
        log.info("made the Secret %s; keep a copy of it apart from your backups", RECORD_KEY)
    await _note(cluster, "recordKey")


async def make_admin_policy(cluster: Cluster) -> None:
    """Raises StatusError until Forestay's API answers."""
    if await _is_done(cluster, "adminPolicy"):
        return
    for body in shipped_contents():
        path = f"/apis/{API_VERSION}/policies/{body['metadata']['name']}"
        await cluster.request("GET", f"/apis/{API_VERSION}")  # or a 404 below might be the API's
        if not await cluster.find(path):
            await cluster.apply(path, body, MANAGER)
    await _note(cluster, "adminPolicy")


async def _is_done(cluster: Cluster, task: str) -> bool:
    return task in (await cluster.find(_NOTES) or {}).get("data", {})


async def _note(cluster: Cluster, task: str) -> None:
    body = {"metadata": {"name": MANAGER}, "data": {task: "made"}}
    try:
        await cluster.request("PATCH", _NOTES, body, content_type=MERGE_PATCH)
    except StatusError as error:
        if error.code != 404:
            raise
        await cluster.request("POST", _CONFIG_MAPS, body)
