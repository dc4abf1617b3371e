"""Where the built-in kinds keep the pods that they run."""

from collections.abc import Iterator
from typing import NamedTuple

from forestay.api.model import Json
from forestay.kube.objects import dig, group_of

CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")


class PodKind(NamedTuple):
    group: str
    kind: str
    plural: str
    template: str
    """The field path of the pod template, with a final dot. Empty for a Pod."""

    def path(self, namespace: str = "") -> str:
        root = f"/apis/{self.group}/v1" if self.group else "/api/v1"
        return f"{root}/namespaces/{namespace}/{self.plural}" if namespace else f"{root}/{self.plural}"


POD_KINDS = {
    (kind.group, kind.kind): kind
    for kind in (
        PodKind("", "Pod", "pods", ""),
        PodKind("", "PodTemplate", "podtemplates", "template."),
        PodKind("", "ReplicationController", "replicationcontrollers", "spec.template."),
        PodKind("apps", "DaemonSet", "daemonsets", "spec.template."),
        PodKind("apps", "Deployment", "deployments", "spec.template."),
        PodKind("apps", "ReplicaSet", "replicasets", "spec.template."),
        PodKind("apps", "StatefulSet", "statefulsets", "spec.template."),
        PodKind("batch", "CronJob", "cronjobs", "spec.jobTemplate.spec.template."),
        PodKind("batch", "Job", "jobs", "spec.template."),
    )
}


def pod_kind(body: Json) -> PodKind | None:
    api_version, kind = body.get("apiVersion"), body.get("kind")
    if isinstance(api_version, str) and isinstance(kind, str):
        return POD_KINDS.get((group_of(api_version), kind))
    return None


def pod_specs(body: Json) -> Iterator[tuple[str, Json]]:
    """The field path and the spec of each pod in an object that nothing has validated yet."""
    if kind := pod_kind(body):
        path = f"{kind.template}spec"
        if isinstance(spec := dig(body, *path.split(".")), dict):
            yield path, spec
