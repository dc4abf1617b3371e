"""Who Forestay writes as, what the built-in roles may do, and what one namespace can do to another."""

import json

import pytest

from tests.controllers.application.tenants import (
    RBAC,
    Person,
    chart,
    manifest,
    printed_blocks,
    role_binding,
)
from tests.support.applications import API, config_map, deployment, ready, secret
from tests.support.waiting import eventually

OWNER = "forestay.dev/owner"
PRIVATE = "seen-only-next-door"
CLASSES = {"clusterResources": ["IngressClass.networking.k8s.io"]}


def ingress_class(name):
    return manifest("networking.k8s.io/v1", "IngressClass", name, spec={"controller": "example.com/none"})


def all_it_shows(app):
    return json.dumps([app.status, app.events(), *map(app.read, ("diff", "resources", "history"))])


@pytest.fixture
def class_path(cluster, namespace):
    """Of a cluster-scoped object that is named after the test's namespace."""
    path = f"/apis/networking.k8s.io/v1/ingressclasses/{namespace}"
    yield path
    cluster.request("DELETE", path)


def test_with_no_policy_an_application_and_its_deployer_reach_their_own_namespace_only(tenant, apps):
    tenant.commit({"map.yaml": [manifest("v1", "Namespace", tenant.namespace), config_map("map")]})
    app = tenant.create()
    app.reports("Synced")
    deployer, home = tenant.deployer, tenant.namespace
    assert deployer.can("create", "deployments", home, "apps")
    assert deployer.can("create", "rolebindings", home, RBAC)
    assert not deployer.can("get", "configmaps", "default")
    assert not deployer.can("list", "secrets")
    assert not deployer.can("patch", "namespaces", home)
    assert not deployer.can("create", "clusterroles", group=RBAC)
    assert not deployer.can("patch", "applications/status", home, "forestay.dev")
    assert not tenant.can("impersonate", "users")

    outside = [config_map(home, {"namespace": "default"}), ingress_class(home), config_map("second")]
    tenant.commit({"more.yaml": outside})
    app.refresh()
    asked = CLASSES | {"namespaces": ["default"]}
    assert printed_blocks(app.reports("NotAllowed")) == {"allow": asked, "grant": {"allow": asked}}
    app.patch(allow=asked)
    assert "is not granted" in app.ask()["lastRequest"]["refusal"]
    assert apps.live("configmaps", home, "default") is None
    assert apps.live("configmaps", "second") is None


def test_a_refusal_by_kubernetes_names_the_label_that_cures_it(tenant, apps, cluster):
    tenant.commit({"all.yaml": [config_map("map"), manifest("v1", "LimitRange", "limits")]})
    app = tenant.create()
    message = app.reports("ApplyFailed")
    assert tenant.deployer.name in message
    assert 'forestay.dev/aggregate-to-deployer: "true"' in message
    assert apps.live("configmaps", "map") is None

    rule = {"apiGroups": [""], "resources": ["limitranges"], "resourceNames": ["limits"], "verbs": ["*"]}
    role = manifest(f"{RBAC}/v1", "ClusterRole", tenant.namespace, rules=[rule])
    role["metadata"]["labels"] = {"forestay.dev/aggregate-to-deployer": "true"}
    cluster.apply(role)
    try:
        eventually(lambda: ready(app.refresh())["reason"] == "Synced")
    finally:
        cluster.request("DELETE", f"/apis/{RBAC}/v1/clusterroles/{tenant.namespace}")
    assert apps.live("limitranges", "limits")


def test_a_render_cannot_hand_out_more_than_its_deployer_holds(tenant):
    tenant.commit({"binding.yaml": role_binding(None, "cluster-admin", "someone")})
    assert "RBAC permissions not currently held" in tenant.create(allow={"rbac": True}).reports("ApplyFailed")


def test_a_deployers_binding_that_is_deleted_comes_back(tenant, apps):
    tenant.commit({"map.yaml": config_map("map")})
    app = tenant.create()
    app.reports("Synced")
    path = f"/apis/{RBAC}/v1/namespaces/{tenant.namespace}/rolebindings/{tenant.deployer.name}"
    assert tenant.request("DELETE", path).status == 200
    tenant.commit({"map.yaml": config_map("map", version="2")})
    eventually(lambda: app.refresh() and apps.live("configmaps", "map").get("data") == {"version": "2"})


def test_the_cluster_deployer_is_bound_by_the_checks_alone(tenant, policies, cluster, class_path):
    policies.write(grant={"allow": CLASSES})
    tenant.commit({"all.yaml": [ingress_class(tenant.namespace), config_map("map")]})
    app = tenant.create(allow=CLASSES, policy={"prune": True})
    app.reports("Synced")
    assert cluster.get(class_path)
    eventually(lambda: Person(cluster, "forestay:cluster-deployer").can("*", "*", group="*"))
    assert not tenant.deployer.can("patch", "configmaps", tenant.namespace)

    role = manifest(f"{RBAC}/v1", "ClusterRole", tenant.namespace)
    tenant.commit({"more.yaml": [role, config_map("map", {"namespace": "default"})]})
    app.refresh()
    missing = {"namespaces": ["default"], "clusterResources": [f"ClusterRole.{RBAC}"]}
    assert printed_blocks(app.reports("NotAllowed"))["grant"] == {"allow": missing}
    tenant.commit({"more.yaml": None, "all.yaml": config_map("map")})
    app.refresh()
    eventually(lambda: cluster.request("GET", class_path).status == 404)


def test_the_cluster_deployer_can_be_narrowed_and_its_refusal_names_its_label(
    tenant, policies, cluster, class_path
):
    label, deployer = (
        "forestay.dev/aggregate-to-cluster-deployer",
        Person(cluster, "forestay:cluster-deployer"),
    )
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}
    role = manifest(f"{RBAC}/v1", "ClusterRole", tenant.namespace, rules=[rule])
    role["metadata"]["labels"] = {label: "true"}

    def gather_everything(wanted):
        path = f"/apis/{RBAC}/v1/clusterroles/forestay-cluster-deployer-everything"
        cluster.request("PATCH", path, {"metadata": {"labels": {label: "true" if wanted else None}}})
        eventually(lambda: deployer.can("*", "*", group="*") == wanted)

    policies.write(grant={"allow": CLASSES})
    tenant.commit({"all.yaml": [ingress_class(tenant.namespace), config_map("map")]})
    cluster.apply(role)
    try:
        gather_everything(False)
        message = tenant.create(allow=CLASSES).reports("ApplyFailed")
    finally:
        gather_everything(True)
        cluster.request("DELETE", f"/apis/{RBAC}/v1/clusterroles/{tenant.namespace}")
    assert f'{label}: "true"' in message
    assert "ConfigMap" not in message


def test_a_service_account_replaces_the_deployer(tenant, apps, cluster):
    tenant.commit({"map.yaml": config_map("map")})
    app = tenant.create(serviceAccountName="robot")
    assert f"no ServiceAccount {tenant.namespace}/robot" in app.reports("ReferenceNotFound")
    tenant.add(manifest("v1", "ServiceAccount", "robot"))
    message = app.reports("ApplyFailed")
    assert f"system:serviceaccount:{tenant.namespace}:robot" in message
    assert "aggregate-to-deployer" not in message

    cluster.apply(role_binding(tenant.namespace, "edit", "robot", "ServiceAccount"))
    eventually(lambda: ready(app.refresh())["reason"] == "Synced")
    assert apps.live("configmaps", "map")
    assert not tenant.deployer.can("patch", "configmaps", tenant.namespace)


def test_registry_auth_goes_into_this_applications_pod_templates_alone(tenant, apps):
    tenant.commit({f"{name}/web.yaml": deployment(name, replicas=0) for name in ("private", "public")})
    private = tenant.create("private", source={"path": "private"}, registryAuth="pull")
    tenant.create("public", source={"path": "public"}).reports("Synced")
    private.reports("Synced")

    def pull_secrets(name):
        return apps.live("deployments", name)["spec"]["template"]["spec"].get("imagePullSecrets")

    assert (pull_secrets("private"), pull_secrets("public")) == ([{"name": "pull"}], None)
    assert "imagePullSecrets" not in apps.live("serviceaccounts", "default")
    reader = deployment("private", replicas=0, envFrom=[{"secretRef": {"name": "pull"}}])
    tenant.commit({"private/web.yaml": reader})
    private.refresh()
    assert printed_blocks(private.reports("NotAllowed")) == {"allow": {"secrets": ["pull"]}}


def test_forestay_admin_is_granted_everything_but_forestay_itself(
    apps, repository, cluster, namespace, class_path
):
    repository.commit({"all.yaml": [ingress_class(namespace), config_map("map")]})
    spec = {
        "destination": {"namespace": namespace},
        "allow": {"namespaces": ["*"], "clusterResources": ["*"]},
    }
    app = apps.create(namespace, namespace="forestay-admin", spec=spec, automated=True, adopt=True)
    app.reports("Synced")
    assert cluster.get(class_path)
    assert apps.live("configmaps", "map")

    app.patch(syncPolicy={"automated": False})
    own = [
        manifest("v1", "Namespace", "forestay-system"),
        manifest("v1", "ConfigMap", "forestay-policies", "forestay-system"),
        manifest("apiregistration.k8s.io/v1", "APIService", "v1alpha1.forestay.dev"),
        manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "forestay-policy"),
        manifest(f"{RBAC}/v1", "ClusterRole", "forestay-deployer"),
        manifest(f"{RBAC}/v1", "ClusterRoleBinding", "forestay-controllers"),
        manifest(f"{RBAC}/v1", "RoleBinding", f"forestay:deployer:{namespace}"),
        manifest("forestay.dev/v1alpha1", "Policy", "more"),
        manifest("forestay.dev/v1alpha1", "Application", "child"),
    ]
    repository.commit({"own.yaml": own, "system.yaml": config_map(namespace, {"namespace": "kube-system"})})
    app.refresh()
    message = app.reports("NotAllowed")
    assert message.count("Forestay's own") == len(own)
    assert printed_blocks(message)["allow"]["namespaces"] == ["*", "kube-system"]
    app.patch(destination={"namespace": "forestay-system"})
    app.until(lambda status: status["error"].startswith("spec.destination.namespace: forestay-system is"))


def test_each_built_in_role_has_its_share_and_none_writes_status_or_policies(tenant):
    tenant.commit({"map.yaml": config_map("map")})
    app = tenant.create()
    app.reports("Synced")
    roles = ["view", "edit", "admin"]
    people = dict(zip(roles, [tenant.colleague("view"), tenant.colleague("edit"), tenant], strict=True))
    policy = manifest("forestay.dev/v1alpha1", "Policy", "mine", spec={"namespaces": [tenant.namespace]})
    forged = {"status": {"suspended": {"requestedBy": "someone-else", "since": "2020-01-01T00:00:00Z"}}}
    calls = [
        *(("GET", f"{app.path}{part}", None, roles) for part in ("", "/status", "/history", "/resources")),
        ("GET", tenant.applications, None, roles),
        ("GET", f"{app.path}/diff", None, roles[1:]),
        *(("POST", f"{app.path}/{part}", {}, roles[1:]) for part in ("diff", "sync", "suspend", "resume")),
        ("POST", f"{app.path}/rollback", {"to": 1}, roles[1:]),
        ("POST", tenant.applications, tenant.application("other"), roles[2:]),
        ("PATCH", app.path, {"spec": {"allow": {"rbac": True}}}, roles[2:]),
        ("DELETE", app.path, None, roles[2:]),
        ("PATCH", f"{app.path}/status", forged, []),
        ("PUT", f"{app.path}/status", tenant.get(app.path), []),
        ("POST", f"{API}/policies", policy, []),
        ("GET", f"{API}/applications", None, []),
    ]
    for method, path, body, permitted in calls:
        params = None if method == "GET" else {"dryRun": "All"}
        for role, person in people.items():
            response = person.request(method, path, body, params=params)
            assert response.status in ((200, 201) if role in permitted else (403,)), (role, method, path)

    assert "suspended" not in tenant.request("PATCH", app.path, forged).json["status"]
    created = tenant.request("POST", tenant.applications, tenant.application("other") | forged)
    assert "suspended" not in created.json["status"]


def test_nothing_of_a_neighbour_shows_in_a_diff_or_a_preview_or_is_adopted(tenant, neighbour, apps):
    neighbour.commit({"map.yaml": config_map("theirs", value=PRIVATE)})
    theirs = neighbour.create()
    theirs.reports("Synced")
    before = apps.live("configmaps", "theirs", neighbour.namespace)
    for part in ("", "/diff", "/history", "/resources"):
        assert tenant.request("GET", theirs.path + part).status == 403

    tenant.commit({"map.yaml": config_map("theirs", {"namespace": neighbour.namespace}, value="mine")})
    app = tenant.create(policy={"adopt": True, "deletionPolicy": "delete"})
    app.reports("NotAllowed")
    preview = app.call("diff").json
    assert preview["releases"][0]["diff"].startswith("--- /dev/null")
    assert PRIVATE not in all_it_shows(app) + json.dumps(preview)
    app.delete()
    eventually(lambda: tenant.request("GET", app.path).status == 404)
    assert apps.live("configmaps", "theirs", neighbour.namespace) == before


@pytest.mark.parametrize("allow", [{}, CLASSES], ids=["deployer", "cluster-deployer"])
def test_a_lookup_does_not_tell_what_a_neighbour_has(tenant, neighbour, policies, allow):
    policies.write(grant={"allow": CLASSES})
    neighbour.add(config_map(PRIVATE, value="anything"))

    def looking_for(namespace, name):
        found = f'(lookup "v1" "ConfigMap" "{namespace}" "{name}")'
        return tenant.commit(chart(f"{{{{ fail (toJson {found}) }}}}"))

    looking_for(neighbour.namespace, "")
    app = tenant.create(source={"chart": {"path": "."}}, allow=allow)
    assert printed_blocks(app.reports("NotAllowed"))["grant"] == {
        "allow": {"namespaces": [neighbour.namespace]}
    }
    assert PRIVATE not in all_it_shows(app)
    present, absent, everywhere = (
        app.call("diff", revision=looking_for(*place)).json["error"]
        for place in ((neighbour.namespace, PRIVATE), (neighbour.namespace, "absent"), ("", ""))
    )
    assert present == absent
    assert PRIVATE not in everywhere


def test_a_spec_names_secrets_and_values_of_its_own_namespace_only(tenant, neighbour):
    neighbour.add(secret("theirs", **{"values.yaml": f"value: {PRIVATE}", "username": "u", "password": "p"}))
    tenant.commit(chart("{{ fail (toJson .Values) }}"))

    def naming(name):
        return {
            "values": {"chart": {"path": ".", "valuesFrom": [{"kind": "Secret", "name": name}]}},
            "credentials": {"chart": {"path": "."}, "secretRef": {"name": name}},
        }

    for name, source in naming(f"../../{neighbour.namespace}/secrets/theirs").items():
        assert tenant.try_create(name, source=source).status == 422
    for name, source in naming("theirs").items():
        message = tenant.create(name, source=source).reports("ReferenceNotFound")
        assert f"Secret {tenant.namespace}/theirs does not exist" in message


def test_depends_on_tells_only_whether_a_neighbour_is_ready(tenant, neighbour, policies):
    neighbour.commit({"map.yaml": config_map("theirs")})
    theirs = neighbour.create(source={"path": PRIVATE})
    theirs.reports("PathNotFound")
    tenant.commit({"map.yaml": config_map("map")})
    app = tenant.create(dependsOn=[{"name": "web", "namespace": neighbour.namespace}])
    policies.write(**printed_blocks(app.reports("NotAllowed")))
    broken = app.reports("DependencyNotReady")
    theirs.delete()
    assert ready(app.refresh())["message"] == broken
    neighbour.create()
    app.reports("Synced")


def test_a_copied_owner_mark_gets_nothing_deleted_or_handed_over(tenant, neighbour, apps):
    removing = {"prune": True, "deletionPolicy": "delete"}
    neighbour.commit({"map.yaml": config_map("theirs")})
    theirs = neighbour.create(policy=removing)
    theirs.reports("Synced")
    their_marks = apps.live("configmaps", "theirs", neighbour.namespace)["metadata"]
    marks = {key: their_marks[key] for key in ("labels", "annotations")}
    tenant.add(config_map("by-hand", marks, value=PRIVATE))
    tenant.commit({"map.yaml": config_map("rendered", marks)})
    tenant.create().reports("Synced")
    mark = apps.live("configmaps", "rendered")["metadata"]["annotations"][OWNER]
    assert mark == f"default/Application/{tenant.namespace}/web"

    theirs.ask()
    assert [each["name"] for each in theirs.read("resources")["resources"]] == ["theirs"]
    assert PRIVATE not in all_it_shows(theirs)
    theirs.delete()
    eventually(lambda: neighbour.request("GET", theirs.path).status == 404)
    assert apps.live("configmaps", "theirs", neighbour.namespace) is None
    assert apps.live("configmaps", "by-hand")
    assert apps.live("configmaps", "rendered")


def test_declaring_a_neighbours_objects_does_not_keep_it_from_deleting_them(tenant, neighbour, apps):
    names = ("pruned", "removed")
    neighbour.commit({f"{name}.yaml": config_map(name) for name in names})
    theirs = neighbour.create(policy={"prune": True, "deletionPolicy": "delete"})
    theirs.reports("Synced")
    tenant.commit({f"{name}.yaml": config_map(name, {"namespace": neighbour.namespace}) for name in names})
    app = tenant.create()
    app.reports("NotAllowed")
    app.patch(allow={"namespaces": [neighbour.namespace]})
    app.reports("NotAllowed")

    neighbour.commit({"pruned.yaml": None})
    theirs.refresh()
    eventually(lambda: apps.live("configmaps", "pruned", neighbour.namespace) is None)
    theirs.delete()
    eventually(lambda: apps.live("configmaps", "removed", neighbour.namespace) is None)
