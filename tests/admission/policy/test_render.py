import copy

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from forestay.api.content import ChartVersion
from forestay.kube.objects import ObjectRef
from tests.admission.policy.builders import KINDS, entries, policy, thing, verdict_on, workload

RBAC = "rbac.authorization.k8s.io/v1"
EVERYTHING = {
    "hostPaths": ["/"],
    "networks": ["*"],
    "privileged": True,
    "namespaces": ["*"],
    "clusterResources": ["*"],
    "persistentVolumes": ["*"],
    "networkVolumes": ["*"],
    "externalIPs": ["*"],
    "priorityClasses": ["*"],
}
NETWORKS = "k8s.v1.cni.cncf.io/networks"
CLONE = {"dataSource": {"kind": "PersistentVolumeClaim", "name": "x"}}
SECRET, CONFIG, CLAIM = {"secrets": ["x"]}, {"configs": ["x"]}, {"volumes": ["x"]}

VOLUMES = [
    ({"secret": {"secretName": "x"}}, SECRET),
    ({"configMap": {"name": "x"}}, CONFIG),
    ({"projected": {"sources": [{"secret": {"name": "x"}}, {"configMap": {"name": "x"}}]}}, SECRET | CONFIG),
    ({"csi": {"nodePublishSecretRef": {"name": "x"}}}, SECRET),
    ({"azureFile": {"secretName": "x"}}, SECRET),
    *(
        ({driver: {"secretRef": {"name": "x"}}}, SECRET)
        for driver in ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")
    ),
    ({"persistentVolumeClaim": {"claimName": "x"}}, CLAIM),
    ({"ephemeral": {"volumeClaimTemplate": {"spec": CLONE}}}, CLAIM),
    ({"hostPath": {"path": "/srv//app/../data/"}}, {"hostPaths": ["/srv/data"]}),
    ({"hostPath": {"path": "relative"}}, {"hostPaths": ["/"]}),
]
CONTAINERS = [
    ({"env": [{"valueFrom": {"secretKeyRef": {"name": "x", "optional": True}}}]}, SECRET),
    ({"env": [{"valueFrom": {"configMapKeyRef": {"name": "x"}}}]}, CONFIG),
    ({"envFrom": [{"secretRef": {"name": "x"}}, {"configMapRef": {"name": "x"}}]}, SECRET | CONFIG),
    ({"ports": [{"containerPort": 80, "hostPort": 80}]}, {"networks": ["host"]}),
    ({"securityContext": {"privileged": True}}, {"privileged": True}),
]
PODS = [
    *(({"volumes": [volume]}, needed) for volume, needed in VOLUMES),
    *(
        ({where: [container]}, needed)
        for container, needed in CONTAINERS
        for where in ("containers", "initContainers", "ephemeralContainers")
    ),
    ({"imagePullSecrets": [{"name": "x"}]}, SECRET),
    ({"serviceAccountName": "x"}, {"serviceAccounts": ["x"]}),
    ({"serviceAccount": "x"}, {"serviceAccounts": ["x"]}),
    ({"hostNetwork": True}, {"networks": ["host"]}),
    ({"annotations": {NETWORKS: "a, shop/b@eth1,other/c"}}, {"networks": ["a", "b", "other/c"]}),
    ({"annotations": {NETWORKS: '[{"Name": "a", "NAMESPACE": "other"}]'}}, {"networks": ["other/a"]}),
    ({"annotations": {"v1.multus-cni.io/default-network": "host"}}, {"networks": ["shop/host"]}),
]
OTHERS = [
    (thing("PersistentVolumeClaim", "copy", spec=CLONE), CLAIM),
    (
        thing("PersistentVolumeClaim", "copy", spec={"dataSourceRef": {"name": "x", "namespace": "other"}}),
        CLAIM | {"namespaces": ["other"]},
    ),
    (thing("StatefulSet", "db", "shop", "apps/v1", spec={"volumeClaimTemplates": [{"spec": CLONE}]}), CLAIM),
    (thing("ServiceAccount", "web", imagePullSecrets=[{"name": "x"}]), SECRET),
    (
        thing(
            "Secret",
            "token",
            annotations={"kubernetes.io/service-account.name": "x"},
            type="kubernetes.io/service-account-token",
        ),
        {"serviceAccounts": ["x"]},
    ),
    (thing("Role", "reader", api_version=RBAC), {"rbac": True}),
    (thing("RoleBinding", "reader", api_version=RBAC), {"rbac": True}),
    (thing("ConfigMap", "settings", "other"), {"namespaces": ["other"]}),
    (
        thing("ClusterRole", "reader", "", RBAC),
        {"clusterResources": ["ClusterRole.rbac.authorization.k8s.io"]},
    ),
    (thing("Namespace", "other", ""), {"clusterResources": ["Namespace"]}),
    (
        thing("Namespace", "kube-system", ""),
        {"clusterResources": ["Namespace"], "namespaces": ["kube-system"]},
    ),
    *(
        (
            thing("PersistentVolume", "disk", "", spec={source: {"path": "/mnt"}}),
            {"clusterResources": ["PersistentVolume"], "hostPaths": ["/mnt"]},
        )
        for source in ("hostPath", "local")
    ),
]


def assert_needs_exactly(body, needed):
    refused = verdict_on(body)
    assert not refused.allowed
    assert entries(refused.allow) == needed
    granted = [policy(grant={"allow": entries(refused.grant)})]
    assert verdict_on(body, allow=needed, policies=granted).allowed
    assert verdict_on(body, allow=needed).allowed == (not needed.keys() & EVERYTHING.keys())


@pytest.mark.parametrize(("spec", "needed"), PODS)
def test_every_way_that_a_pod_reaches_out_is_found_in_every_kind(spec, needed):
    for kind in KINDS:
        assert_needs_exactly(workload(kind, **spec), needed)


@pytest.mark.parametrize(("body", "needed"), OTHERS)
def test_other_objects_that_reach_out_are_found(body, needed):
    assert_needs_exactly(body, needed)


def test_the_default_account_the_root_certificate_and_the_destination_are_free():
    volumes = [{"configMap": {"name": "kube-root-ca.crt"}}]
    web = workload(serviceAccountName="default", volumes=volumes, hostNetwork=False)
    assert verdict_on(web, thing("Namespace", "shop", "")).allowed


def test_a_name_is_owned_only_with_the_same_kind_and_namespace():
    web = workload(imagePullSecrets=[{"name": "x"}])
    wide = {"allow": {"namespaces": ["other"]}}
    assert verdict_on(web, thing("Secret", "x")).allowed
    for decoy in (
        thing("Secret", "x", "other"),
        thing("ConfigMap", "x"),
        thing("Secret", "x", "shop", "a.io/v1"),
    ):
        verdict = verdict_on(web, decoy, policies=[policy(grant=wide)], **wide)
        assert entries(verdict.allow)["secrets"] == ["x"]


@pytest.mark.parametrize(
    ("secret_events", "user_events", "owned"),
    [
        ("pre-install,pre-upgrade", None, True),
        ("pre-delete", None, False),
        ("pre-install", None, False),
        ("pre-delete", "post-delete", True),
        ("pre-delete", "post-upgrade", False),
        (None, "pre-delete", True),
    ],
)
def test_a_hook_owns_a_name_only_for_objects_that_are_written_with_it(secret_events, user_events, owned):
    secret = thing("Secret", "x", annotations=secret_events and {"helm.sh/hook": secret_events})
    annotations = {"helm.sh/hook": user_events} if user_events else {}
    user = workload("Pod", imagePullSecrets=[{"name": "x"}], annotations=annotations)
    assert verdict_on(secret, user).allowed == owned


def test_what_a_lookup_finds_needs_an_entry_unless_the_render_owns_it():
    lookups = [
        ObjectRef("", "Secret", "shop", "own"),
        ObjectRef("", "Secret", "shop", "x"),
        ObjectRef("", "Service", "shop", "free"),
        ObjectRef("", "Service", "other", "db"),
        ObjectRef("", "Node", "", "worker"),
    ]
    verdict = verdict_on(thing("Secret", "own"), lookups=lookups)
    assert entries(verdict.allow) == SECRET | {"namespaces": ["other"], "clusterResources": ["Node"]}


def test_the_refusal_lists_everything_and_prints_a_block_that_keeps_the_present_entries():
    volumes = [{"hostPath": {"path": path}} for path in ("/var/log/pods", "/var/log-2", "/var/log")]
    web = workload(image="evil.io/x:1", volumes=volumes, imagePullSecrets=[{"name": "y"}])
    message = verdict_on(web, allow={"secrets": ["db-*"]}, policies=[policy(images=["nginx"])]).message
    assert (
        'Deployment shop/web (app.yaml): spec.template.spec.containers[0].image: image "evil.io/x:1"'
        in message
    )
    assert 'imagePullSecrets[0].name: uses the Secret "y"' in message
    blocks = yaml.safe_load("\n".join(line for line in message.splitlines() if line.startswith("  ")))
    paths = {"hostPaths": ["/var/log", "/var/log-2"]}
    assert blocks == {"allow": paths | {"secrets": ["db-*", "y"]}, "grant": {"allow": paths}}


@pytest.mark.parametrize(
    "spec", [{"imagePullSecrets": [{"name": "*"}]}, {"volumes": [{"hostPath": {"path": "/**"}}]}]
)
def test_a_repository_cannot_put_a_wildcard_into_the_printed_block(spec):
    verdict = verdict_on(workload(**spec))
    assert "no valid name" in verdict.message
    assert verdict.allow is None


@pytest.mark.parametrize(
    "body",
    [
        thing("Application", "web", api_version="forestay.dev/v1alpha1"),
        thing("Policy", "mine", "", "forestay.dev/v1alpha1"),
        thing("ConfigMap", "x", "forestay-system"),
        thing("Namespace", "forestay-system", ""),
        thing("APIService", "v1alpha1.forestay.dev", "", "apiregistration.k8s.io/v1"),
        thing("CustomResourceDefinition", "policies.forestay.dev", "", "apiextensions.k8s.io/v1"),
        thing("ValidatingWebhookConfiguration", "forestay-policy", "", "admissionregistration.k8s.io/v1"),
        thing("MutatingWebhookConfiguration", "forestay-policy", "", "admissionregistration.k8s.io/v1"),
        thing("ClusterRole", "forestay-deployer", "", RBAC),
        thing("ClusterRoleBinding", "forestay:cluster-deployer", "", RBAC),
        thing("ClusterRoleBinding", "forestay", "", RBAC),
        thing("RoleBinding", "forestay:deployer:shop", "shop", RBAC),
    ],
)
def test_no_grant_reaches_forestay_itself(body):
    verdict = verdict_on(
        body, allow=EVERYTHING | {"rbac": True}, policies=[policy(grant={"allow": EVERYTHING})]
    )
    assert "Forestay's own" in verdict.message
    assert verdict.allow is None


def test_a_lookup_does_not_reach_forestay_either():
    lookups = [ObjectRef("", "Secret", "forestay-system", "tls")]
    allow = EVERYTHING | {"secrets": ["*"]}
    assert not verdict_on(
        lookups=lookups, allow=allow, policies=[policy(grant={"allow": EVERYTHING})]
    ).allowed


@pytest.mark.parametrize("namespace", ["kube-system", "forestay-admin"])
def test_some_namespaces_must_be_named_in_both_allow_and_grant(namespace):
    def allowed(allow, grant):
        granting = policy(grant={"allow": {"namespaces": [grant]}})
        body = thing("ConfigMap", "x", namespace)
        return verdict_on(body, allow={"namespaces": [allow]}, policies=[granting]).allowed

    assert allowed(namespace, namespace)
    assert not allowed("*", "*")
    assert not allowed(namespace, "*")


def test_an_object_is_bound_by_the_policies_of_its_own_namespace_and_of_the_application():
    home = policy("home", images=["redis", "nginx"], grant={"allow": {"namespaces": ["other"]}})
    mirrors = [{"from": "docker.io", "to": "mirror.io/hub"}]
    there = policy("there", namespaces=["other"], images=["redis", "httpd"], mirrors=mirrors)

    def message(image):
        body = workload(image=image, namespace="other")
        return verdict_on(body, destination="other", policies=[home, there]).message

    assert message("redis:7") == ""
    assert 'Policy "there"' in message("nginx:1")
    assert 'Policy "home"' in message("httpd:2")


def test_an_untagged_image_passes_only_where_the_webhook_will_pin_it():
    pins = [{"image": "redis", "version": "7"}]
    pinning = [policy(namespaces=["*"], pins=pins, grant={"allow": {"namespaces": ["kube-system"]}})]
    assert verdict_on(workload(image="redis"), policies=pinning).allowed
    exempt = workload(image="redis", namespace="kube-system")
    assert 'use version "7"' in verdict_on(exempt, destination="kube-system", policies=pinning).message


def test_a_new_rule_keeps_what_runs_and_refuses_what_is_added():
    strict = [policy(images=["redis"], existing="block")]
    running = [workload(image="nginx:1")]
    kept = verdict_on(workload(image="docker.io/nginx:1", hostname="new"), policies=strict, running=running)
    assert kept.allowed
    assert "already there" in kept.warnings[0]
    assert not verdict_on(workload(image="nginx:2"), policies=strict, running=running).allowed
    assert not verdict_on(workload(image="nginx:1", name="copy"), policies=strict, running=running).allowed


def test_a_withdrawn_grant_stops_changes_even_to_what_runs():
    web = workload(hostNetwork=True)
    assert not verdict_on(web, allow={"networks": ["host"]}, running=[web]).allowed


def test_chart_pins():
    pinned = [policy(pins=[{"chart": "db", "version": "2.0.0", "alsoAllow": ["1.9.0"]}])]
    old, older = ChartVersion(name="db", version="1.9.0"), ChartVersion(name="db", version="1.8.0")
    assert verdict_on(charts=[old, ChartVersion(name="web", version="1")], policies=pinned).allowed
    assert verdict_on(charts=[older], policies=pinned).message == (
        'chart db: version: "1.8.0" breaks a pin of Policy "rules": use version "2.0.0" or "1.9.0"'
    )
    kept = verdict_on(charts=[older], policies=pinned, running_charts=[older])
    assert kept.allowed
    assert kept.warnings


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"hostNetwork": "true"}, "spec.hostNetwork: must be true or false"),
        ({"volumes": {"hostPath": {"path": "/"}}}, "spec.volumes: must be a list"),
        ({"volumes": [{"secret": "x"}]}, "spec.volumes[0].secret: must be an object"),
        ({"image": ["nginx"]}, "spec.containers[0].image: must be a string"),
        ({"container": {"ports": [{"hostPort": "80"}]}}, "hostPort: must be a whole number"),
        ({"annotations": {NETWORKS: '[{"name": "a", "Name": "b"}]'}}, "must list networks"),
        ({"annotations": {NETWORKS: "[" * 100_000}}, "must list networks"),
    ],
)
def test_a_field_that_cannot_be_read_is_refused(spec, expected):
    assert expected in verdict_on(workload("Pod", **spec)).message


@pytest.mark.parametrize("name", ["", "..", "a/../b", "a%2Fb", 7])
def test_an_object_without_a_usable_name_is_refused(name):
    assert "metadata.name" in verdict_on(thing("ConfigMap", name)).message


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.sampled_from(PODS), st.sampled_from(sorted(KINDS)), st.data())
def test_a_wrong_type_anywhere_neither_crashes_nor_slips_through(case, kind, data):
    body = copy.deepcopy(workload(kind, **case[0]))
    parent, key = data.draw(st.sampled_from(list(places(body))))
    wrong = [value for value in ("x", 1, 1.5, True, [[]], {"a": []}) if type(value) is not type(parent[key])]
    parent[key] = data.draw(st.sampled_from(wrong))
    assert not verdict_on(body, policies=[policy(images=["nginx"], hostPaths=[])]).allowed
