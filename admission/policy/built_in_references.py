"""Every field of a built-in kind that names something outside the object, as one table.

A test walks kube-apiserver's OpenAPI, and fails on such a field that is neither here nor listed as harmless.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias
from urllib.parse import quote

from forestay.admission.policy.fields import Fields
from forestay.admission.policy.needs import Need, use_from, use_of
from forestay.api.patterns import clean_path
from forestay.kube.objects import ObjectRef, group_of
from forestay.kube.pod_specs import CONTAINER_LISTS, POD_KINDS

Reader: TypeAlias = Callable[[Fields, str, str], Iterator[Need]]
"""Takes a place, a route from there, and the namespace of the whole object."""
Table: TypeAlias = Mapping[str, "Reader | Table"]
"""By route. A table within a table is for the objects that its route leads to."""

# These give a pod files of its own, from its node. Any other driver may attach what is shared.
_LOCAL_DRIVERS = (
    *("secrets-store.csi.k8s.io", "secrets-store-gke.csi.k8s.io", "csi.spiffe.io"),
    *("csi.cert-manager.io", "spiffe.csi.cert-manager.io"),
)


def table_needs(place: Fields, table: Table, namespace: str) -> Iterator[Need]:
    for route, row in table.items():
        if route.partition(".")[0].removesuffix("[]") not in place.value:
            continue
        if callable(row):
            yield from row(place, route, namespace)
        else:
            for inner in place.under(route):
                yield from table_needs(inner, row, namespace)


def _name_of(kind: str, group: str = "", *, namespace_in: str = "", is_namespaced: bool = True) -> Reader:
    """`namespace_in` is the route of a field beside the name that may give another namespace."""

    def read(place: Fields, route: str, namespace: str) -> Iterator[Need]:
        home = (namespace_in and place.text(namespace_in)) or namespace
        for field, name in place.find(route, str):
            if name:
                yield from use_from(namespace, ObjectRef(group, kind, home * is_namespaced, name), field)

    return read


def _data_source(place: Fields, route: str, namespace: str) -> Iterator[Need]:
    """A clone or a snapshot gives the data of a claim as surely as mounting it does."""
    for source in place.under(route):
        home = source.text("namespace") or namespace
        if home != namespace:
            yield Need("namespaces", home, f"{source.path}.namespace")
        if name := source.text("name"):
            target = ObjectRef(source.text("apiGroup"), source.text("kind"), home, name)
            yield Need("volumes", name, f"{source.path}.name", target)


def scale_target(place: Fields, route: str, namespace: str) -> Iterator[Need]:
    for target in place.under(route):
        group, kind = group_of(target.text("apiVersion") or "apps/v1"), target.text("kind") or "Deployment"
        if name := target.text("name"):
            yield use_of(ObjectRef(group, kind, namespace, name), f"{target.path}.name")


def _storage(*addresses: str, within: tuple[str, ...] = ()) -> Reader:
    """A volume that is found by its address, as `TYPE/ADDRESS`, and then the path that `within` gives."""

    def read(place: Fields, route: str, namespace: str) -> Iterator[Need]:
        for source in place.under(route):
            path = clean_path("/" + "/".join(map(source.text, within))).rstrip("/")
            for field, address in (found for each in addresses for found in source.find(each, str)):
                if address and not (route == "csi" and address in _LOCAL_DRIVERS):
                    # Unquoted, a slash would let another address pass for a path under a permitted one.
                    yield Need("network_volumes", f"{route}/{quote(address, safe=':@[],')}{path}", field)

    return read


def _external_ips(place: Fields, route: str, namespace: str) -> Iterator[Need]:
    return (Need("external_ips", address, field) for field, address in place.find(route, str) if address)


def _system_priority(place: Fields, route: str, namespace: str) -> Iterator[Need]:
    for field, name in place.find(route, str):
        if name.startswith("system-"):  # Kubernetes reserves the prefix
            yield Need("priority_classes", name, field)


_SECRET, _CONFIG, _ACCOUNT = _name_of("Secret"), _name_of("ConfigMap"), _name_of("ServiceAccount")
_SECRET_ANYWHERE: Table = {"name": _name_of("Secret", namespace_in="namespace")}
_DRIVERS_WITH_SECRETS = ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")
_CSI_CALLS = ("controllerExpand", "controllerPublish", "nodeExpand", "nodePublish", "nodeStage")

_STORAGE: Table = {
    "awsElasticBlockStore": _storage("volumeID"),
    "azureDisk": _storage("diskURI"),
    "azureFile": _storage("shareName"),
    "cephfs": _storage("monitors[]", within=("path",)),
    "cinder": _storage("volumeID"),
    "csi": _storage("driver"),
    "fc": _storage("targetWWNs[]", "wwids[]"),
    "flexVolume": _storage("driver"),
    "flocker": _storage("datasetName", "datasetUUID"),
    "gcePersistentDisk": _storage("pdName"),
    "glusterfs": _storage("endpoints", within=("path",)),
    "iscsi": _storage("targetPortal", "portals[]", within=("iqn",)),
    "nfs": _storage("server", within=("path",)),
    "photonPersistentDisk": _storage("pdID"),
    "portworxVolume": _storage("volumeID"),
    "quobyte": _storage("registry", within=("volume",)),
    "rbd": _storage("monitors[]", within=("pool", "image")),
    "scaleIO": _storage("gateway", within=("system", "volumeName")),
    "storageos": _storage("volumeName", within=("volumeNamespace",)),
    "vsphereVolume": _storage("volumePath"),
}
CLAIM_SPEC: Table = {
    "dataSource": _data_source,
    "dataSourceRef": _data_source,
    "volumeName": _name_of("PersistentVolume", is_namespaced=False),
}
_CONTAINER: Table = {
    "env[].valueFrom": {"secretKeyRef.name": _SECRET, "configMapKeyRef.name": _CONFIG},
    "envFrom[]": {"secretRef.name": _SECRET, "configMapRef.name": _CONFIG},
}
_CLAIM_SOURCE: Table = {
    "resourceClaimName": _name_of("ResourceClaim", "resource.k8s.io"),
    "resourceClaimTemplateName": _name_of("ResourceClaimTemplate", "resource.k8s.io"),
}
_VOLUME: Table = {
    **_STORAGE,
    "gitRepo": _storage("repository"),
    "secret.secretName": _SECRET,
    "configMap.name": _CONFIG,
    "persistentVolumeClaim.claimName": _name_of("PersistentVolumeClaim"),
    "projected.sources[]": {"secret.name": _SECRET, "configMap.name": _CONFIG},
    "ephemeral.volumeClaimTemplate.spec": CLAIM_SPEC,
    "csi.nodePublishSecretRef.name": _SECRET,
    "csi.volumeAttributes.secretProviderClass": _name_of("SecretProviderClass", "secrets-store.csi.x-k8s.io"),
    "azureFile.secretName": _SECRET,
    **{f"{driver}.secretRef.name": _SECRET for driver in _DRIVERS_WITH_SECRETS},
}
POD_SPEC: Table = {
    "serviceAccountName": _ACCOUNT,
    "serviceAccount": _ACCOUNT,
    "imagePullSecrets[].name": _SECRET,
    **{f"{containers}[]": _CONTAINER for containers in CONTAINER_LISTS},
    "volumes[]": _VOLUME,
    "resourceClaims[]": _CLAIM_SOURCE,
    "resourceClaims[].source": _CLAIM_SOURCE,  # where Kubernetes 1.30 has these fields
    "priorityClassName": _system_priority,
}
_PERSISTENT_VOLUME: Table = {
    **_STORAGE,
    "claimRef.name": _name_of("PersistentVolumeClaim", namespace_in="claimRef.namespace"),
    "azureFile.secretName": _name_of("Secret", namespace_in="azureFile.secretNamespace"),
    **{f"csi.{call}SecretRef": _SECRET_ANYWHERE for call in _CSI_CALLS},
    **{f"{driver}.secretRef": _SECRET_ANYWHERE for driver in _DRIVERS_WITH_SECRETS},
}
REFERENCES: Mapping[tuple[str, str], Table] = {
    **{key: {f"{kind.template}spec": POD_SPEC} for key, kind in POD_KINDS.items()},
    ("apps", "StatefulSet"): {"spec.template.spec": POD_SPEC, "spec.volumeClaimTemplates[].spec": CLAIM_SPEC},
    ("", "PersistentVolumeClaim"): {"spec": CLAIM_SPEC},
    ("", "PersistentVolume"): {"spec": _PERSISTENT_VOLUME},
    ("", "Service"): {"spec.externalIPs[]": _external_ips},
    ("", "ServiceAccount"): {"secrets[]": _SECRET_ANYWHERE, "imagePullSecrets[].name": _SECRET},
    ("autoscaling", "HorizontalPodAutoscaler"): {"spec.scaleTargetRef": scale_target},
    ("networking.k8s.io", "Ingress"): {"spec.tls[].secretName": _SECRET},
}
