"""A Sync for one namespace: following, repairing, sharing the namespace, and its Applications."""

from tests.controllers.application.tenants import chart, manifest, printed_blocks, role_binding
from tests.controllers.application.test_prevent_drift import GREEN, Hand
from tests.support.applications import API, MERGE_PATCH, App, config_map, ready, secret
from tests.support.repository import Repository
from tests.support.syncs import Sync, own_kind
from tests.support.waiting import eventually


def colour(apps, name="settings"):
    live = apps.live("configmaps", name)
    return live and live["data"]["colour"]


def test_a_sync_follows_repairs_prunes_and_rolls_back(cluster, syncs, apps, repository, namespace):
    first = repository.commit(
        {"a.yaml": config_map("settings", colour="blue"), "b.yaml": config_map("spare")}
    )
    sync = syncs.create()
    sync.synced(first)
    live = apps.live("configmaps", "settings")
    assert live["metadata"]["annotations"]["forestay.dev/owner"] == f"default/Sync/{namespace}/config"
    header, row = cluster.kubectl("get", "fsync", "-n", namespace).stdout.splitlines()
    assert header.split() == ["NAME", "SCOPE", "SYNC", "HEALTH", "CLUSTERS", "READY", "REASON", "AGE"]
    assert row.split()[:4] == ["config", "namespace", "Synced", "Healthy"]

    cluster.request(
        "PATCH", f"/api/v1/namespaces/{namespace}/configmaps/settings", GREEN, headers=MERGE_PATCH
    )
    eventually(lambda: colour(apps) == "blue")

    second = repository.commit({"a.yaml": config_map("settings", colour="red"), "b.yaml": None})
    assert "+  colour: red" in sync.call("diff").json["releases"][0]["diff"]
    sync.follows(second)
    assert (colour(apps), apps.live("configmaps", "spare")) == ("red", None)

    repository.commit({"a.yaml": "kind: [", "b.yaml": config_map("spare")})
    sync.refresh()
    assert "a.yaml" in sync.reports("InvalidManifest")
    assert (colour(apps), apps.live("configmaps", "spare")) == ("red", None)

    sync.ask("rollback")
    eventually(lambda: colour(apps) == "blue")
    assert len(sync.read("resources")["resources"]) == 2
    assert "takes no cluster" in sync.call("sync", cluster="edge").json["message"]

    sync.patch(syncPolicy={"deletionPolicy": "delete"})
    eventually(lambda: cluster.get(sync.path)["metadata"].get("finalizers"))
    sync.delete()
    eventually(lambda: cluster.request("GET", sync.path).status == 404)
    assert colour(apps) is None


def test_the_source_is_checked_unasked_and_a_full_sync_renders_again(syncs, apps, repository, tmp_path):
    base = Repository(tmp_path / "base")
    base.commit(
        {"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": config_map("based", colour="blue")}
    )
    repository.commit(
        {
            "full/kustomization.yaml": f"resources: ['{base.url}//base?ref=main']",
            "polled/a.yaml": config_map("polled", colour="blue"),
        }
    )
    pinned = {"path": "full", "revision": repository.git("rev-parse", "HEAD")}
    full = syncs.create("full", source=pinned, policy={"fullSyncPeriod": "2s"})
    polled = syncs.create("polled", source={"path": "polled"}, policy={"interval": "10s"})
    full.synced(), polled.synced()
    base.commit({"base/a.yaml": config_map("based", colour="red")})
    repository.commit({"polled/a.yaml": config_map("polled", colour="red")})
    eventually(lambda: (colour(apps, "based"), colour(apps, "polled")) == ("red", "red"))
    assert len(full.history()) == 2


def test_a_refusal_by_the_cluster_is_retried_long_before_the_interval(
    cluster, syncs, apps, repository, namespace
):
    quota = {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "none", "namespace": namespace},
    }
    cluster.apply(quota | {"spec": {"hard": {"count/configmaps": "0"}}})
    repository.commit({"a.yaml": config_map("settings", colour="blue")})
    sync = syncs.create(policy={"retryPeriod": "200ms"})
    assert "quota" in sync.reports("ApplyFailed")
    cluster.request("DELETE", f"/api/v1/namespaces/{namespace}/resourcequotas/none")
    sync.reports("Synced")
    assert colour(apps) == "blue"


def test_a_full_sync_asks_the_cluster_about_objects_that_look_untouched(
    cluster, syncs, repository, namespace
):
    repository.commit({"a.yaml": config_map("settings")})
    sync = syncs.create(policy={"fullSyncPeriod": "1s"})
    sync.reports("Synced")
    group = "admissionregistration.k8s.io/v1"
    matching = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "resourceRules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]}
        ],
    }
    refusing = {"matchConstraints": matching, "validations": [{"expression": "false", "message": "frozen"}]}
    binding = {"policyName": namespace, "validationActions": ["Deny"]}
    cluster.apply(
        manifest(group, "ValidatingAdmissionPolicy", namespace, spec=refusing),
        manifest(group, "ValidatingAdmissionPolicyBinding", namespace, spec=binding),
    )
    try:
        assert "frozen" in sync.reports("ApplyFailed")
    finally:
        for plural in ("validatingadmissionpolicybindings", "validatingadmissionpolicies"):
            cluster.request("DELETE", f"/apis/{group}/{plural}/{namespace}")
    sync.reports("Synced")


def test_a_conflict_shows_on_both_and_an_object_moves_between_kinds(syncs, apps, repository, namespace):
    shared = config_map("shared", colour="blue")
    files = {f"{name}/own.yaml": config_map(name) for name in ("a", "b", "c")}
    repository.commit(files | {"a/shared.yaml": shared, "b/shared.yaml": config_map("shared", colour="red")})
    first = syncs.create("a", source={"path": "a"})
    first.synced()
    uid = apps.live("configmaps", "shared")["metadata"]["uid"]
    second = syncs.create("b", source={"path": "b"})
    assert f"belongs to Sync {namespace}/a" in second.reports("Conflict")
    who = {"group": "", "kind": "ConfigMap", "namespace": namespace, "name": "shared"}
    assert second.until(lambda s: s["conflicts"])["conflicts"] == [
        who | {"other": f"Sync {namespace}/a", "kept": False}
    ]
    status = first.until(lambda status: status["conflicts"])
    assert status["conflicts"] == [who | {"other": f"Sync {namespace}/b", "kept": True}]
    assert (ready(status)["status"], colour(apps, "shared")) == ("True", "blue")
    eventually(lambda: "Conflict" in dict(first.events()))

    first.follows(repository.commit({"a/shared.yaml": None}))
    eventually(lambda: colour(apps, "shared") == "red")
    for sync in (first, second):
        sync.until(lambda status: "conflicts" not in status and ready(status)["reason"] == "Synced")

    app = apps.create("c", source={"path": "c"}, automated=True, interval="1h")
    app.synced()
    moved = repository.commit({"b/shared.yaml": None, "c/shared.yaml": shared})
    second.follows(moved)
    app.synced(moved)
    metadata = apps.live("configmaps", "shared")["metadata"]
    assert (metadata["uid"], metadata["annotations"]["forestay.dev/owner"]) == (
        uid,
        f"default/Application/{namespace}/c",
    )


def test_a_tenants_sync_is_the_ceiling_for_its_applications(tenant, apps, namespace):
    def application(**spec):
        source = {"repoURL": tenant.repository.url, "path": "web"}
        return own_kind("Application", "web", source=source, syncPolicy={"automated": True}, **spec)

    tenant.commit({"web/a.yaml": config_map("settings", colour="blue"), "apps/web.yaml": application()})
    body = own_kind("Sync", "apps", namespace, source={"repoURL": tenant.repository.url, "path": "apps"})
    assert tenant.request("POST", f"{API}/namespaces/{namespace}/syncs", body).status == 201
    sync, app = Sync(tenant, namespace, "apps"), App(tenant, namespace, "web")
    sync.reports("Synced")
    assert colour(apps) == "blue"

    outside = config_map("outside", {"namespace": "default"})
    wider = application(allow={"secrets": ["db"]})
    tenant.commit(
        {"apps/web.yaml": wider, "apps/more.yaml": [outside, own_kind("Policy", "mine", namespaces=["*"])]}
    )
    sync.refresh()
    message = sync.reports("NotAllowed")
    assert 'spec.allow.secrets[0]: "db" is more than the Sync allows' in message
    assert "apps/more.yaml:1" in message and "use a root Sync" in message
    assert printed_blocks(message)["allow"] == {"secrets": ["db"], "namespaces": ["default"]}
    assert "secrets" not in tenant.get(app.path)["spec"].get("allow", {})

    fixed = tenant.commit({"apps/more.yaml": None})
    sync.patch(allow={"secrets": ["db*"]})
    sync.follows(fixed)
    assert tenant.get(app.path)["spec"]["allow"]["secrets"] == ["db"]

    viewer, editor = tenant.colleague("view"), tenant.colleague("edit")
    rights = [
        ("get", "syncs/history"),
        ("get", "syncs/diff"),
        ("create", "syncs/rollback"),
        ("update", "syncs"),
    ]
    can = [
        [each.can(*right, namespace, "forestay.dev") for right in rights] for each in (viewer, editor, tenant)
    ]
    assert can == [[True, False, False, False], [True, True, True, False], [True] * 4]
    assert not tenant.can("update", "syncs/status", namespace, "forestay.dev")


def test_prevent_drift_names_the_sync_and_suspend_lifts_it(cluster, syncs, repository, namespace):
    web = own_kind("Application", "web", source={"repoURL": repository.url, "path": "web"})
    repository.commit({"a.yaml": [config_map("settings", colour="blue"), web]})
    sync, hand = syncs.create(preventDrift=True), Hand(cluster, namespace)
    sync.synced()
    message = hand.is_refused("configmaps/settings", GREEN, headers=MERGE_PATCH)
    assert f"Sync {namespace}/config declares it" in message
    assert f"{sync.path}/suspend" in message
    hand.is_refused(
        App(cluster, namespace, "web").path, {"spec": {"source": {"path": "x"}}}, headers=MERGE_PATCH
    )
    assert sync.call("suspend").status == 200
    hand.may("configmaps/settings", GREEN, headers=MERGE_PATCH)


def test_a_sync_writes_as_its_account_and_hands_out_no_other(cluster, syncs, apps, repository, namespace):
    cluster.apply(manifest("v1", "ServiceAccount", "robot", namespace))
    repository.commit({"a.yaml": config_map("settings", colour="blue")})
    sync = syncs.create(serviceAccountName="robot", policy={"retryPeriod": "200ms"})
    assert f"system:serviceaccount:{namespace}:robot" in sync.reports("ApplyFailed")
    cluster.apply(role_binding(namespace, "edit", "robot", "ServiceAccount"))
    sync.reports("Synced")
    assert colour(apps) == "blue"

    repository.commit({"web.yaml": own_kind("Application", "web", source={"repoURL": repository.url})})
    sync.refresh()
    assert "may not write as the deployer" in sync.reports("NotAllowed")


def test_a_sync_of_a_chart_keeps_its_random_values_and_hides_its_secrets(
    cluster, syncs, apps, repository, namespace
):
    def values(text):
        cluster.apply(secret("values", {"namespace": namespace}, **{"values.yaml": text}))

    template = """
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {colour: "{{ randAlpha 12 }}"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: elsewhere
  annotations: {"{{ .Values.by }}": "{{ .Values.password }}"}
"""
    values("{by: config.kubernetes.io/local-config, password: s3cret-value}")
    repository.commit(chart(template))
    values_from = [{"kind": "Secret", "name": "values", "key": "values.yaml"}]
    sync = syncs.create(source={"chart": {"path": ".", "valuesFrom": values_from}})
    sync.reports("Synced")
    random = colour(apps)
    assert (len(random), apps.live("configmaps", "elsewhere")) == (12, None)
    sync.patch(allow={"configs": ["other"]})
    sync.reports("Synced")
    assert (colour(apps), len(sync.history())) == (random, 1)

    values("{by: configmanagement.gke.io/cluster-selector, password: an0ther-value}")
    assert 'the ClusterSelector "***"' in sync.reports("InvalidManifest")
    assert "an0ther-value" not in f"{sync.status} {sync.events()} {sync.read('diff')}"
