"""A small summary of a live object, which watches keep in memory instead of its body."""

import hashlib
from dataclasses import dataclass, field
from typing import Self

import orjson

from forestay.api.model import Json
from forestay.api.names import OWNER_ANNOTATION
from forestay.delivery.health.built_in import Rollout, has_finished, replicas_of, rollout_of
from forestay.delivery.health.conventions import has_status
from forestay.delivery.health.rules import Health, health_if_resumed, health_of
from forestay.kube.objects import ObjectRef, annotation, dig

DEPLOYMENT_REVISION = "deployment.kubernetes.io/revision"
_DAEMON_SET_GENERATION = "deprecated.daemonset.template.generation"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_CHANGES_BY_ITSELF = ("resourceVersion", "generation", "managedFields")


@dataclass(frozen=True, slots=True)
class Seen:
    ref: ObjectRef
    uid: str
    mark: str | None
    fingerprint: str
    health: Health
    replicas: tuple[int, int] | None
    finished: bool
    template: str | None
    """The revision that identifies a workload's current pods. None until its controller has seen the spec."""
    version: str = field(compare=False)
    if_resumed: Health | None = None
    """For an object whose spec pauses it, the health that it would have without the pause."""
    awaited_class: str = ""
    """The StorageClass of a PersistentVolumeClaim for which no node or volume has been chosen yet."""
    created: str = ""
    has_status: bool = False
    settled_template: str = ""
    """The last revision of a StatefulSet that reached all its pods."""
    rollout: Rollout | None = None

    @property
    def health_as_hook(self) -> Health:
        """A hook that is paused, such as a Workflow that awaits an approval, has yet to do its work."""
        return self.if_resumed or self.health

    @classmethod
    def of(cls, body: Json) -> Self:
        return cls(
            ObjectRef.of(body),
            body["metadata"]["uid"],
            annotation(body, OWNER_ANNOTATION),
            fingerprint(body),
            health_of(body),
            replicas_of(body),
            has_finished(body),
            _template(body),
            body["metadata"]["resourceVersion"],
            health_if_resumed(body),
            _awaited_class(body),
            body["metadata"].get("creationTimestamp") or "",
            has_status(body),
            str(dig(body, "status", "currentRevision") or ""),
            rollout_of(body),
        )


def settable(body: Json) -> Json:
    """The object without status and the metadata that changes even when nobody edits it."""
    metadata = {key: value for key, value in body["metadata"].items() if key not in _CHANGES_BY_ITSELF}
    return {key: value for key, value in body.items() if key != "status"} | {"metadata": metadata}


def fingerprint(body: Json) -> str:
    encoded = orjson.dumps(settable(body), option=orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(encoded, digest_size=12).hexdigest()


def _awaited_class(body: Json) -> str:
    if (body["apiVersion"], body["kind"]) != ("v1", "PersistentVolumeClaim"):
        return ""
    is_taken = annotation(body, _SELECTED_NODE) or dig(body, "spec", "volumeName")
    return "" if is_taken else dig(body, "spec", "storageClassName") or ""


def _template(body: Json) -> str | None:
    if body["apiVersion"] != "apps/v1" or body["kind"] == "ReplicaSet":
        return ""
    if dig(body, "status", "observedGeneration") != body["metadata"].get("generation"):
        return None
    if body["kind"] == "StatefulSet":
        return str(dig(body, "status", "updateRevision"))
    return annotation(body, DEPLOYMENT_REVISION if body["kind"] == "Deployment" else _DAEMON_SET_GENERATION)
