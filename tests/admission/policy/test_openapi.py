"""Each field of kube-apiserver's kinds that names something else is checked, or harmless for a reason."""

import re

from forestay.admission.policy.built_in_references import REFERENCES
from forestay.api.names import GROUP
from forestay.api.references import is_custom_group
from tests.support.versions import is_at_least

HARMLESS = {
    "It names a part of the object itself, or is a name that the object gives.": """
        Container.name Container.args Container.command ContainerPort.name ContainerResizePolicy.resourceName
        EphemeralContainer.name EphemeralContainer.args EphemeralContainer.command
        EphemeralContainer.targetContainerName EnvVar.name EnvVar.value EnvFromSource.prefix
        FileKeySelector.volumeName ResourceFieldSelector.containerName ResourceClaim.name
        ResourceClaim.request PodResourceClaim.name Volume.name VolumeDevice.name VolumeMount.name
        VolumeMount.subPathExpr DownwardAPIVolumeFile.path HTTPHeader.name GRPCAction.service
        PodDNSConfigOption.name PodOS.name PodSpec.hostname PodSchedulingGate.name
        PodFailurePolicyOnExitCodesRequirement.containerName ServicePort.name EndpointPort.name
        ServiceBackendPort.name DeviceRequest.name DeviceSubRequest.name DeviceClaimConfiguration.requests
        ContainerResourceMetricSource.container ContainerResourceMetricSource.name ResourceMetricSource.name
        ScopedResourceSelectorRequirement.scopeName ImageVolumeSource.pullPolicy Volume.emptyDir
        Volume.downwardAPI
    """,
    "Another rule checks it: images, hostPaths, networks, privileged or rbac.": """
        ImageVolumeSource.reference Volume.image Volume.hostPath PersistentVolumeSpec.hostPath
        PersistentVolumeSpec.local ContainerPort.hostIP Sysctl.name PolicyRule.apiGroups
        PolicyRule.resourceNames RoleRef.apiGroup RoleRef.kind RoleRef.name Subject.apiGroup Subject.kind
        Subject.name Subject.namespace
    """,
    "It chooses a class or a driver, which an administrator offers to every namespace.": """
        PersistentVolumeClaimSpec.storageClassName PersistentVolumeClaimSpec.volumeAttributesClassName
        PersistentVolumeSpec.storageClassName PersistentVolumeSpec.volumeAttributesClassName
        PodSpec.runtimeClassName PodSpec.schedulerName IngressSpec.ingressClassName
        ServiceSpec.loadBalancerClass DeviceSubRequest.deviceClassName ExactDeviceRequest.deviceClassName
        OpaqueDeviceConfiguration.driver
    """,
    "It says where a pod runs, and gives it nothing of what it names.": """
        PodSpec.nodeName PodSpec.nodeSelector PodAffinityTerm.namespaces PodAffinityTerm.labelSelector
        PodAffinityTerm.namespaceSelector TopologySpreadConstraint.labelSelector
    """,
    "It directs traffic that any pod of the namespace could send or pass on itself.": """
        IngressServiceBackend.name IngressBackend.resource IngressRule.host ServiceSpec.externalName
        StatefulSetSpec.serviceName HostAlias.hostnames HostAlias.ip Endpoint.addresses Endpoint.hostname
        Endpoint.nodeName Endpoint.zone Endpoint.targetRef EndpointAddress.hostname EndpointAddress.ip
        EndpointAddress.nodeName EndpointAddress.targetRef ForNode.name ForZone.name
    """,
    "Kubernetes, or whatever hands the thing out, decides who may have it.": """
        ServiceSpec.clusterIP ServiceSpec.clusterIPs ServiceSpec.loadBalancerIP
        PodCertificateProjection.signerName WindowsSecurityContextOptions.gmsaCredentialSpecName
    """,
    "Every account may read what it names.": """
        ClusterTrustBundleProjection.name ClusterTrustBundleProjection.signerName
        ClusterTrustBundleProjection.labelSelector
    """,
    "It selects by label, which Kubernetes leaves open. docs/security.md says so.": """
        ServiceSpec.selector NetworkPolicySpec.podSelector NetworkPolicyPeer.podSelector
        NetworkPolicyPeer.namespaceSelector PodDisruptionBudgetSpec.selector
        PersistentVolumeClaimSpec.selector DaemonSetSpec.selector DeploymentSpec.selector JobSpec.selector
        ReplicaSetSpec.selector ReplicationControllerSpec.selector StatefulSetSpec.selector
    """,
    "It only describes, or reads a metric.": """
        Event.involvedObject Event.regarding Event.related Event.reportingComponent Event.reportingController
        ObjectMetricSource.describedObject MetricIdentifier.name MetricIdentifier.selector
        CSIStorageCapacity.storageClassName CSIStorageCapacity.nodeTopology
        WindowsSecurityContextOptions.runAsUserName
    """,
}
BY_NAME = re.compile(
    r"(?i)(names?|namespaces?|ref|ips?|endpoints|class|driver|server|addresses|selector|account)$"
)
BY_DESCRIPTION = re.compile(r"(?i)\bname of\b|\breferen")
BY_TYPE = re.compile(r"(Reference|\.LabelSelector|VolumeSource)$")


def routes_in(table, prefix=""):
    for route, row in table.items():
        yield from [prefix + route] if callable(row) else routes_in(row, f"{prefix}{route}.")


def naming_fields(definitions, name, prefix=""):
    """The route and the `Type.field` of all that may name something, a reference before its parts."""
    for key, schema in definitions[name].get("properties", {}).items():
        if key in ("metadata", "status") or (not prefix and key in ("apiVersion", "kind")):
            continue
        route, field = prefix + key + "[]" * ("items" in schema), f"{name.rpartition('.')[2]}.{key}"
        inner = schema.get("items") or schema.get("additionalProperties") or schema
        if target := inner.get("$ref", "").rpartition("/")[2]:
            if BY_TYPE.search(target):
                yield route, field
            yield from naming_fields(definitions, target, f"{route}.")
        elif inner.get("type") == "string" and (
            BY_NAME.search(key) or BY_DESCRIPTION.search(schema.get("description", "")[:150])
        ):
            yield route, field


def writable_kinds(document):
    """A cluster-scoped kind needs a grant of its own, which docs/security.md counts as a strong one."""
    for path, verbs in document["paths"].items():
        if path.endswith("{name}") and (patch := verbs.get("patch")):
            group, kind = map(patch.get("x-kubernetes-group-version-kind", {}).get, ("group", "kind"))
            is_open = "{namespace}" in path or (group, kind) in REFERENCES
            if is_open and kind and group != GROUP and not is_custom_group(group):
                yield (group, kind), patch["responses"]["200"]["schema"]["$ref"].rpartition("/")[2]


def survey(document, tables):
    """The fields that nothing accounts for, the harmless ones that were met, and routes that lead nowhere."""
    harmless = {field for fields in HARMLESS.values() for field in fields.split()}
    unaccounted, met, unreal = set(), set(), set()
    for kind, name in writable_kinds(document):
        checked, settled = set(routes_in(tables.get(kind, {}))), set()
        fields = dict(naming_fields(document["definitions"], name))
        unreal |= {route for route in checked - fields.keys() if ".volumeAttributes." not in route}
        for route, field in fields.items():
            parent, _, key = route.rpartition(".")
            leads_to_checked = any(each.startswith(f"{route}.") for each in checked)
            # A row for a whole reference or volume reads its own fields, but not a Secret that it names.
            is_part = (parent in checked or f"{parent}.name" in checked) and not key.startswith("secret")
            is_part |= key == "secretNamespace" and f"{parent}.secretName" in checked
            if field in harmless:
                met.add(field)
                settled.add(route)
            elif not (route in checked or leads_to_checked or is_part or parent in settled):
                unaccounted.add(field)
    return unaccounted, harmless - met, unreal


def test_every_field_that_names_another_object_is_checked_or_harmless(kubernetes):
    document = kubernetes.get("/openapi/v2")
    unaccounted, unmet, unreal = survey(document, REFERENCES)
    assert unaccounted == set()
    if is_at_least("1.34"):  # an older version lacks some fields, and only 1.30 has a claim's `source`
        assert (unmet, {route for route in unreal if "resourceClaims[].source." not in route}) == (
            set(),
            set(),
        )
    forgotten = {kind: table for kind, table in REFERENCES.items() if kind[1] not in ("Ingress", "Service")}
    assert survey(document, forgotten)[0] == {"IngressTLS.secretName", "ServiceSpec.externalIPs"}
