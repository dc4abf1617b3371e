"""Kubernetes Events about Forestay's objects."""

import logging
import time

from forestay.api.acting import housekeeping
from forestay.api.errors import StatusError
from forestay.api.model import Resource, timestamp
from forestay.api.text import escape_controls
from forestay.kube.client import Cluster

log = logging.getLogger(__name__)

_LONGEST_MESSAGE = 1000
_LONGEST_NAME_PREFIX = 230


async def record_event(
    cluster: Cluster, about: Resource, reason: str, message: str, *, warning: bool = False
) -> None:
    """Log it, and tell the cluster if that is possible: an Event is never worth failing a step for."""
    metadata = about.metadata
    log.info("%s %s/%s: %s: %s", about.kind, metadata.namespace, metadata.name, reason, message)
    now = timestamp()
    event = {
        "metadata": {"name": f"{metadata.name[:_LONGEST_NAME_PREFIX].rstrip('.-')}.{time.time_ns():x}"},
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
        log.warning("could not record the Event %s: %s", reason, error)
