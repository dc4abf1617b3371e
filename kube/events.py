"""Kubernetes Events about Forestay's objects."""

import logging
import time
from datetime import UTC, datetime

from forestay.api.acting import housekeeping
from forestay.api.errors import StatusError
from forestay.api.model import Resource
from forestay.api.text import escape_controls
from forestay.kube.client import Cluster

log = logging.getLogger(__name__)

_LONGEST_MESSAGE = 1000
_LONGEST_NAME_PREFIX = 230


async def record_event(
    cluster: Cluster,
    about: Resource,
    reason: str,
    message: str,
    *,
    warning: bool = False,
    nanoseconds: int = 0,
) -> bool:
    """Tell the cluster and the log. It never raises, and returns False if another try could still work.

    `nanoseconds` is when it happened, if not now. Tries with the same time make one Event.
    """
    metadata, nanoseconds = about.metadata, nanoseconds or time.time_ns()
    now = datetime.fromtimestamp(nanoseconds // 10**9, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    event = {
        "metadata": {"name": f"{metadata.name[:_LONGEST_NAME_PREFIX].rstrip('.-')}.{nanoseconds:x}"},
        "involvedObject": {
            "apiVersion": about.api_version,
            "kind": about.kind,
            "namespace": metadata.namespace,
            "name": metadata.name,
            "uid": metadata.uid,
        },
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": escape_controls(message)[:_LONGEST_MESSAGE],
        "source": {"component": "forestay"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        with housekeeping():
            await cluster.request(
                "POST", f"/api/v1/namespaces/{metadata.namespace or 'default'}/events", event
            )
    except StatusError as error:
        if error.reason == "AlreadyExists":
            return True
        log.warning("could not record the Event %s: %s", reason, error)
        if error.transient:
            return False
    log.info("%s %s/%s: %s: %s", about.kind, metadata.namespace, metadata.name, reason, message)
    return True
