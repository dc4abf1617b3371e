"""References in built-in kinds and in custom resources, and the names that a render's controllers make."""

import pytest

from forestay.api.allow import Allow
from forestay.api.policy import PolicySpec
from forestay.api.validation import field_errors
from forestay.kube.objects import ObjectRef
from tests.admission.policy.builders import entries, policy, thing, verdict_on, workload
from tests.admission.policy.test_render import assert_needs_exactly

SECRET, ELSEWHERE = {"secrets": ["x"]}, {"secrets": ["x"], "namespaces": ["other"]}
VOLUME_KIND = {"clusterResources": ["PersistentVolume"]}
THERE = {"name": "x", "namespace": "other"}
TLS = {"tls": [{"secretName": "x"}]}
ISSUED = {"cert-manager.io/cluster-issuer": "acme"}
TOKEN = {
    "type": "kubernetes.io/service-account-token",
    "metadata": {"annotations": {"kubernetes.io/service-account.name": "x"}},
}
USER = workload(container={"envFrom": [{"secretRef": {"name": "x"}}]})


def custom(kind_and_group="Database.example.com", name="db", annotations=None, **spec):
    kind, _, group = kind_and_group.partition(".")
    return thing(kind, name, api_version=f"{group}/v1", annotations=annotations, spec=spec)


def mounting(**source):
    return workload(volumes=[{"name": "data", **source}])


def volume(**spec):
    return thing("PersistentVolume", "disk", "", spec=spec)


def gateway(reference, annotations=None):
    listeners = [{"tls": {"certificateRefs": [reference]}}]
    return custom("Gateway.gateway.networking.k8s.io", annotations=annotations, listeners=listeners)


def database(**claim_spec):
    body = workload("StatefulSet", name="db")
    body["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim_spec}]
    return body


BUILT_IN = [
    (thing("PersistentVolumeClaim", "data", spec={"volumeName": "x"}), {"persistentVolumes": ["x"]}),
    (database(volumeName="x"), {"persistentVolumes": ["x"]}),
    (
        mounting(ephemeral={"volumeClaimTemplate": {"spec": {"volumeName": "x"}}}),
        {"persistentVolumes": ["x"]},
    ),
    (custom("Ingress.networking.k8s.io", **TLS), SECRET),
    (
        custom(
            "Ingress.networking.k8s.io", annotations={"nginx.ingress.kubernetes.io/auth-secret": "other/x"}
        ),
        ELSEWHERE,
    ),
    (
        volume(csi={"driver": "d.io", "nodeStageSecretRef": THERE}),
        VOLUME_KIND | ELSEWHERE | {"networkVolumes": ["csi/d.io"]},
    ),
    (volume(azureFile={"secretName": "x", "secretNamespace": "other"}), VOLUME_KIND | ELSEWHERE),
    (volume(rbd={"secretRef": {"name": "x", "namespace": "shop"}}), VOLUME_KIND | SECRET),
    (volume(claimRef=THERE), VOLUME_KIND | {"volumes": ["x"], "namespaces": ["other"]}),
    (volume(nfs={"server": "nas", "path": "/"}), VOLUME_KIND | {"networkVolumes": ["nfs/nas"]}),
    (mounting(nfs={"server": "10.0.0.5", "path": "/a/../b/"}), {"networkVolumes": ["nfs/10.0.0.5/b"]}),
    (mounting(cephfs={"monitors": ["a:6789", "b"]}), {"networkVolumes": ["cephfs/a:6789", "cephfs/b"]}),
    (mounting(iscsi={"targetPortal": "san", "iqn": "iqn.x:y"}), {"networkVolumes": ["iscsi/san/iqn.x:y"]}),
    (
        mounting(awsElasticBlockStore={"volumeID": "vol-1"}),
        {"networkVolumes": ["awsElasticBlockStore/vol-1"]},
    ),
    (mounting(csi={"driver": "smb.csi.k8s.io"}), {"networkVolumes": ["csi/smb.csi.k8s.io"]}),
    (
        mounting(
            csi={"driver": "secrets-store.csi.k8s.io", "volumeAttributes": {"secretProviderClass": "x"}}
        ),
        {"objects": ["SecretProviderClass.secrets-store.csi.x-k8s.io/x"]},
    ),
    (workload(resourceClaims=[{"resourceClaimName": "x"}]), {"objects": ["ResourceClaim.resource.k8s.io/x"]}),
    (
        workload(resourceClaims=[{"source": {"resourceClaimName": "x"}}]),
        {"objects": ["ResourceClaim.resource.k8s.io/x"]},
    ),
    (
        workload(resourceClaims=[{"resourceClaimTemplateName": "x"}]),
        {"objects": ["ResourceClaimTemplate.resource.k8s.io/x"]},
    ),
    (
        thing("Service", "web", spec={"externalIPs": ["10.0.0.1", "fd00::1"]}),
        {"externalIPs": ["10.0.0.1", "fd00::1"]},
    ),
    (workload(priorityClassName="system-node-critical"), {"priorityClasses": ["system-node-critical"]}),
    (
        custom("HorizontalPodAutoscaler.autoscaling", scaleTargetRef={"kind": "Deployment", "name": "x"}),
        {"objects": ["Deployment.apps/x"]},
    ),
]
CUSTOM = [
    (custom(secretName="x"), SECRET),
    (custom(auth={"existingSecret": "x"}), SECRET),
    (custom(users=[{"passwordSecretRef": THERE}]), ELSEWHERE),
    (custom(tlsSecretName="x", tlsSecretNamespace="other"), ELSEWHERE),
    (custom(password={"name": "x", "key": "password"}), SECRET),
    (custom(valuesFrom=[{"kind": "ConfigMap", "name": "x"}]), {"configs": ["x"]}),
    (custom(serviceAccountName="x"), {"serviceAccounts": ["x"]}),
    (custom(storage={"existingClaim": "x"}), {"volumes": ["x"]}),
    (custom(storage={"accessModes": [], "volumeName": "x"}), {"persistentVolumes": ["x"]}),
    (custom(template=USER["spec"]["template"]), SECRET),
    (custom(template=mounting(hostPath={"path": "/etc"})["spec"]["template"]), {"hostPaths": ["/etc"]}),
    (custom(volumes=[{"nfs": {"server": "nas"}}]), {"networkVolumes": ["nfs/nas"]}),
    (custom(agent={"securityContext": {"privileged": True}}), {"privileged": True}),
    (custom(hostNetwork=True), {"networks": ["host"]}),
    (
        custom("Prometheus.monitoring.coreos.com", secrets=["x"], configMaps=["y"]),
        SECRET | {"configs": ["y"]},
    ),
    (custom("Issuer.cert-manager.io", ca={"secretName": "x"}), SECRET),
    (custom("PushSecret.external-secrets.io", selector={"secret": {"name": "x"}}), SECRET),
    (custom("SecretStore.external-secrets.io", provider={"a": {"secretRef": {"id": THERE}}}), ELSEWHERE),
    (custom("Middleware.traefik.io", basicAuth={"secret": "x"}), SECRET),
    (custom("HTTPProxy.projectcontour.io", virtualhost={"tls": {"secretName": "other/x"}}), ELSEWHERE),
    (custom("Gateway.networking.istio.io", servers=[{"tls": {"credentialName": "kubernetes://x"}}]), SECRET),
    (custom("TriggerAuthentication.keda.sh", secretTargetRef=[{"name": "x"}]), SECRET),
    (custom("ScaledObject.keda.sh", scaleTargetRef={"name": "x"}), {"objects": ["Deployment.apps/x"]}),
    (
        custom("VolumeSnapshot.snapshot.storage.k8s.io", source={"persistentVolumeClaimName": "x"}),
        {"volumes": ["x"]},
    ),
    (gateway({"name": "x"}), SECRET),
    (gateway(THERE, ISSUED), ELSEWHERE),
    (custom("SealedSecret.bitnami.com", template=TOKEN), {"serviceAccounts": ["x"]}),
    (custom("ExternalSecret.external-secrets.io", target={"template": TOKEN}), {"serviceAccounts": ["x"]}),
    (
        custom(
            "Ingress.networking.k8s.io",
            annotations={"nginx.ingress.kubernetes.io/auth-proxy-set-headers": "other/x"},
        ),
        {"configs": ["x"], "namespaces": ["other"]},
    ),
]
MAKERS = [
    custom("Certificate.cert-manager.io", secretName="x"),
    custom("Issuer.cert-manager.io", acme={"privateKeySecretRef": {"name": "x"}}),
    custom("ExternalSecret.external-secrets.io", "x"),
    custom("ExternalSecret.external-secrets.io", target={"name": "x"}),
    custom("SealedSecret.bitnami.com", "x"),
    custom("VaultStaticSecret.secrets.hashicorp.com", destination={"name": "x"}),
    custom("SecretProviderClass.secrets-store.csi.x-k8s.io", secretObjects=[{"secretName": "x"}]),
    custom("Ingress.networking.k8s.io", annotations=ISSUED, **TLS),
    gateway({"name": "x"}, ISSUED),
    custom(writeConnectionSecretToRef={"name": "x"}),
    thing("Service", "web", annotations={"service.beta.openshift.io/serving-cert-secret-name": "x"}),
]


@pytest.mark.parametrize(("body", "needed"), BUILT_IN + CUSTOM)
def test_a_reference_is_refused_until_the_printed_block_names_it(body, needed):
    assert_needs_exactly(body, needed)


@pytest.mark.parametrize(
    "bodies",
    [
        [workload(priorityClassName="high")],
        [mounting(csi={"driver": "csi.cert-manager.io"})],
        [workload(resourceClaims=[{"resourceClaimName": "db"}]), custom("ResourceClaim.resource.k8s.io")],
        [workload(), custom("HorizontalPodAutoscaler.autoscaling", scaleTargetRef={"name": "web"})],
        [custom(secretName="x"), thing("Secret", "x")],
        [custom("SealedSecret.bitnami.com", template=TOKEN), thing("ServiceAccount", "x")],
        [custom("Policy.kyverno.io", pattern=TOKEN)],
        [custom(clientSecret="hunter2", secret="hunter2", serviceAccount="me@project.example.com")],
        [custom(secretName="{{ inputs.name }}", volumes="all", containers=3, securityContext=[])],
        [custom("HTTPRoute.gateway.networking.k8s.io", parentRefs=[THERE])],
        [custom("ExternalSecret.external-secrets.io", secretStoreRef={"name": "vault"})],
        [custom("Cluster.postgresql.cnpg.io"), mounting(secret={"secretName": "db-app"})],
        [database(), mounting(persistentVolumeClaim={"claimName": "data-db-0"})],
    ],
)
def test_what_reaches_nothing_needs_no_entry(bodies):
    assert verdict_on(*bodies).message == ""


@pytest.mark.parametrize(
    ("server", "path", "passes"),
    [
        ("nas", "/shop/a", True),
        ("nas", "/shop2", False),
        ("nas", "/shop/../bank", False),
        ("nas/shop", "/bank", False),
        ("..", "/nfs/nas/shop", False),
    ],
)
def test_a_network_volume_covers_only_what_lies_under_it(server, path, passes):
    allow = {"networkVolumes": ["nfs/nas/shop"]}
    granted = [policy(grant={"allow": {"networkVolumes": ["nfs/*"]}})]
    assert (
        verdict_on(mounting(nfs={"server": server, "path": path}), allow=allow, policies=granted).allowed
        == passes
    )


@pytest.mark.parametrize("maker", MAKERS)
def test_a_secret_that_the_render_will_make_is_its_own_unless_someone_else_has_the_name(maker):
    assert verdict_on(USER, maker).message == ""
    taken = [ObjectRef("", "Secret", "shop", "x")]
    for bodies in ([maker], [USER, maker]):
        refused = verdict_on(*bodies, taken=taken)
        assert 'would write the Secret "x", which is someone else\'s' in refused.message
        assert entries(refused.allow) == SECRET
    assert verdict_on(USER, maker, taken=taken, allow=SECRET).allowed


@pytest.mark.parametrize(
    "decoy",
    [
        custom("ExternalSecret.external-secrets.io", target={"name": "x", "creationPolicy": "Merge"}),
        custom("ExternalSecret.external-secrets.io", "x", target={"name": "y"}),
        custom("SealedSecret.bitnami.com", "x", annotations={"helm.sh/hook": "pre-delete"}),
        custom("SealedSecret.example.com", "x"),
    ],
)
def test_what_will_not_make_the_secret_does_not_own_it(decoy):
    assert entries(verdict_on(USER, decoy).allow) == SECRET


def test_a_secret_is_not_made_in_another_namespace_without_a_grant():
    assert entries(verdict_on(custom(writeConnectionSecretToRef=THERE)).allow) == {"namespaces": ["other"]}


def test_a_claim_that_a_stateful_set_would_find_by_name_needs_an_entry():
    taken = [ObjectRef("", "PersistentVolumeClaim", "shop", name) for name in ("data-db-7", "data-db-x")]
    refused = verdict_on(database(), taken=taken)
    assert 'would mount the claim "data-db-7", which it did not make' in refused.message
    assert entries(refused.allow) == {"volumes": ["data-db-7"]}
    assert verdict_on(database(), thing("PersistentVolumeClaim", "data-db-7"), taken=taken).allowed


def test_a_lookup_of_another_workload_needs_an_entry():
    lookups = [ObjectRef("apps", "Deployment", "shop", name) for name in ("web", "billing")]
    assert entries(verdict_on(workload(), lookups=lookups).allow) == {"objects": ["Deployment.apps/billing"]}
    assert verdict_on(lookups=lookups, allow={"objects": ["Deployment.apps/*"]}).allowed


REFERENCES = [
    {
        "kind": "*.example.com",
        "secrets": ["spec.users[].login"],
        "configs": ["spec.**.settings"],
        "serviceAccounts": ["spec.runAs"],
        "images": ["spec.engine"],
        "makesSecrets": ["{metadata.name}-admin"],
        "ignore": ["spec.cloud"],
    }
]
DESCRIBED = custom(
    users=[{"login": "other/x"}, {"login": "db-admin"}],
    a={"b": {"settings": {"name": "y"}}},
    runAs="z",
    engine="mysql",
    cloud={"secretName": "in-a-vault"},
)


def test_a_policy_says_what_the_fields_of_a_kind_name():
    assert entries(verdict_on(DESCRIBED).allow) == {"secrets": ["in-a-vault"]}
    verdict = verdict_on(DESCRIBED, policies=[policy(references=REFERENCES), policy("b", images=["redis"])])
    assert entries(verdict.allow) == ELSEWHERE | {"configs": ["y"], "serviceAccounts": ["z"]}
    assert 'spec.engine: image "mysql"' in verdict.message


def test_the_references_of_a_policy_that_only_warns_refuse_nothing():
    verdict = verdict_on(custom(runAs="z"), policies=[policy(references=REFERENCES, action="warn")])
    assert verdict.allowed
    assert 'uses the ServiceAccount "z"' in verdict.warnings[0]


IMAGES = [
    custom(image="evil.io/x:1"),
    custom(sidecar={"proxyImage": "evil.io/x:1"}),
    custom(image={"registry": "evil.io", "repository": "x", "tag": "1"}),
    custom(template=workload(image="evil.io/x")["spec"]["template"]),
    custom("Prometheus.monitoring.coreos.com", image="evil.io/x"),
]


@pytest.mark.parametrize("body", IMAGES)
def test_an_image_in_a_custom_resource_is_bound_by_the_image_rules(body):
    assert "(evil.io/x) is not in the images" in verdict_on(body, policies=[policy(images=["redis"])]).message
    assert verdict_on(body, policies=[policy(images=["evil.io/*"])]).allowed
    assert verdict_on(body, policies=[policy(images=["redis"])], running=[body]).allowed


@pytest.mark.parametrize(
    "row",
    [
        {"kind": "Deployment.apps", "secrets": ["spec.x"]},
        {"kind": "Ingress.networking.k8s.io", "secrets": ["spec.x"]},
        {"kind": "Database", "secrets": ["spec.x"]},
        {"kind": "Database.example.com"},
        *(
            {"kind": "A.example.com", "secrets": [path]}
            for path in ("", ".spec.x", "spec.a[0]", "status.x", "{a}-b")
        ),
    ],
)
def test_references_that_could_never_match_are_refused(row):
    assert field_errors(PolicySpec, {"namespaces": ["shop"], "references": [row]})


@pytest.mark.parametrize(
    "allow",
    [
        {"objects": ["web"]},
        {"objects": ["deployment/web"]},
        {"networkVolumes": ["nas:/a"]},
        {"externalIPs": ["10.0.0.0/8"]},
    ],
)
def test_an_entry_in_the_wrong_form_is_refused(allow):
    assert field_errors(Allow, allow)
