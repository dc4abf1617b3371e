"""Repositories that were written for Config Sync, against the real cluster."""

import pytest
import yaml

from tests.delivery.render.config_sync.building import (
    BY_CLUSTER,
    BY_CLUSTER_NAME,
    BY_NAMESPACE,
    REPO,
    UNMANAGED,
    obj,
    selector,
)
from tests.support.applications import MERGE_PATCH, config_map, deployment, ready, secret
from tests.support.config_sync import ACME, acme_files
from tests.support.syncs import namespace_object, own_kind
from tests.support.waiting import eventually

RBAC = "/apis/rbac.authorization.k8s.io/v1"
OURS = {"labelSelector": "forestay.dev/managed"}
_COLLECTIONS = {
    "RoleBinding": f"{RBAC}/namespaces/{{}}/rolebindings",
    "Role": f"{RBAC}/namespaces/{{}}/roles",
    "ResourceQuota": "/api/v1/namespaces/{}/resourcequotas",
    "ConfigMap": "/api/v1/namespaces/{}/configmaps",
}


def delivered(cluster, namespace):
    return {
        f"{kind}/{item['metadata']['name']}"
        for kind, path in _COLLECTIONS.items()
        for item in cluster.get(path.format(namespace), params=OURS)["items"]
    }


def annotated(name, annotations, **data):
    return config_map(name, {"annotations": annotations}, **data)


@pytest.fixture
def acme(cluster, corpus):
    files = acme_files(corpus)
    yield files
    named = [body for file, text in files.items() for body in yaml.safe_load_all(text) if "/cluster/" in file]
    cluster.kubectl("delete", "--wait=false", "--ignore-not-found", "-f-", input=named)
    cluster.kubectl("delete", "--wait=false", "--ignore-not-found", "namespace", *ACME)


def test_acme_syncs_follows_a_move_and_outlasts_a_broken_commit(acme, cluster, repository, syncs):
    first = repository.commit(acme)
    sync = syncs.root(sourceFormat="hierarchy", source={"path": "acme"})
    sync.synced(first)
    assert {name: delivered(cluster, name) for name in ACME} == ACME
    assert cluster.get(f"{RBAC}/clusterrolebindings/rbac-viewers")["roleRef"]["name"] == "rbac-viewer"
    kept = "/api/v1/namespaces/frontend", "/api/v1/namespaces/frontend/configmaps/store-inventory"
    uids = [cluster.get(path)["metadata"]["uid"] for path in kept]

    repository.git("mv", "acme/namespaces/eng/frontend", "acme/namespaces/rnd/frontend")
    sync.follows(repository.commit())
    moved = ACME | {"frontend": {"ResourceQuota/quota", "ConfigMap/store-inventory"}}
    assert {name: delivered(cluster, name) for name in ACME} == moved
    assert [cluster.get(path)["metadata"]["uid"] for path in kept] == uids
    labels = cluster.get(kept[0])["metadata"]["labels"]
    assert labels["rnd.tree.hnc.x-k8s.io/depth"] == "1"
    assert "eng.tree.hnc.x-k8s.io/depth" not in labels

    repository.commit(
        {"acme/namespaces/rnd/quota.yaml": None, "acme/namespaces/eng/backend/namespace.yaml": None}
    )
    sync.refresh()
    message = sync.reports("InvalidManifest")
    assert "acme/namespaces/eng/backend/bob-rolebinding.yaml:" in message
    assert "no Namespace is declared in or under namespaces/eng/backend/" in message
    assert {name: delivered(cluster, name) for name in ACME} == moved
    assert len(sync.history()) == 2


def test_bad_input_keeps_the_last_good_state_until_it_is_mended(cluster, repository, syncs):
    name = syncs.new_namespace()
    good = {"system/repo.yaml": REPO, f"namespaces/{name}/ns.yaml": namespace_object(name)}
    first = repository.commit(good | {"namespaces/a.yaml": config_map("a")})
    sync = syncs.root(sourceFormat="hierarchy")
    sync.synced(first)
    repository.commit(
        {"namespaces/a.yaml": annotated("b", {BY_NAMESPACE: "absent"}), "cluster/c.yaml": config_map("c")}
    )
    sync.refresh()
    message = sync.reports("InvalidManifest")
    assert "cluster/c.yaml:1: ConfigMap c: a ConfigMap is namespaced" in message
    assert f'namespaces/a.yaml:1: ConfigMap b: {BY_NAMESPACE} names the NamespaceSelector "absent"' in message
    assert delivered(cluster, name) == {"ConfigMap/a"}
    sync.follows(repository.commit({"namespaces/a.yaml": config_map("b"), "cluster": None}))
    assert delivered(cluster, name) == {"ConfigMap/b"}


def test_a_dynamic_selector_follows_the_labels_of_live_namespaces(cluster, namespace, repository, syncs):
    first, second = syncs.new_namespace(), syncs.new_namespace()
    cluster.apply(namespace_object(first, tenant=namespace))
    shared = [
        selector("NamespaceSelector", "tenants", "dynamic", tenant=namespace),
        annotated("shared", {BY_NAMESPACE: "tenants"}),
    ]
    commit = repository.commit({"a.yaml": shared})
    sync = syncs.root()
    sync.synced(commit)

    def reaches(*names):
        def check():
            assert {name for name in (first, second) if delivered(cluster, name)} == set(names)

        eventually(check)
        sync.reports("Synced")

    reaches(first)
    cluster.apply(namespace_object(second, tenant=namespace))
    reaches(first, second)
    cluster.apply(namespace_object(first, tenant="another"))
    reaches(second)
    cluster.request("DELETE", f"/api/v1/namespaces/{second}")
    sync.until(
        lambda status: not sync.read("resources").get("resources") and ready(status)["status"] == "True"
    )
    assert len(sync.history()) == 4
    assert "NamespaceCreated" not in dict(sync.events())


@pytest.mark.long
def test_a_new_label_does_not_bring_back_a_commit_that_was_rolled_back(cluster, namespace, repository, syncs):
    first, second = syncs.new_namespace(), syncs.new_namespace()
    cluster.apply(namespace_object(first, tenant=namespace))
    commit = repository.commit(
        {
            "selector.yaml": selector("NamespaceSelector", "tenants", "dynamic", tenant=namespace),
            "a.yaml": annotated("good", {BY_NAMESPACE: "tenants"}),
        }
    )
    sync = syncs.root()
    sync.synced(commit)
    sync.follows(repository.commit({"a.yaml": annotated("bad", {BY_NAMESPACE: "tenants"})}))
    sync.ask("rollback", to=1)
    sync.reports("Held")
    cluster.apply(namespace_object(second, tenant=namespace))
    sync.refresh()
    sync.reports("Held")
    assert (delivered(cluster, first), delivered(cluster, second)) == ({"ConfigMap/good"}, set())
    sync.follows(repository.commit({"a.yaml": annotated("mended", {BY_NAMESPACE: "tenants"})}))
    assert delivered(cluster, first) == delivered(cluster, second) == {"ConfigMap/mended"}


def test_the_annotations_that_leave_objects_alone(apps, cluster, namespace, repository, syncs):
    once = {"client.lifecycle.config.k8s.io/mutation": "ignore"}
    files = {
        "local.yaml": annotated("local", {"config.kubernetes.io/local-config": "true"}),
        "never.yaml": annotated("never", UNMANAGED),
        "released.yaml": config_map("released", k="1"),
        "detached.yaml": annotated("detached", {"client.lifecycle.config.k8s.io/deletion": "detach"}),
        "once.yaml": annotated("once", once, k="1"),
        "plain.yaml": config_map("plain"),
    }
    commit = repository.commit(files)
    sync = syncs.create(preventDrift=True)
    sync.synced(commit)
    assert delivered(cluster, namespace) == {
        f"ConfigMap/{each}" for each in ("released", "detached", "once", "plain")
    }

    def edit(name):
        path = f"/api/v1/namespaces/{namespace}/configmaps/{name}"
        response = cluster.request("PATCH", path, {"data": {"k": "by hand"}}, headers=MERGE_PATCH)
        assert response.status == 200, response
        return response

    edit("once")
    changes = {
        "released.yaml": annotated("released", UNMANAGED, k="2"),
        "once.yaml": annotated("once", once, k="2"),
    }
    sync.follows(repository.commit(changes))
    assert apps.live("configmaps", "released")["data"] == {"k": "1"}
    assert "released" not in [each["name"] for each in sync.read("resources")["resources"]]
    eventually(lambda: edit("released"))

    repository.commit({"released.yaml": None, "detached.yaml": None, "plain.yaml": None})
    sync.refresh()
    sync.until(lambda status: len(sync.history()) == 3 and "operation" not in status)
    assert delivered(cluster, namespace) == {"ConfigMap/released", "ConfigMap/detached", "ConfigMap/once"}
    assert [apps.live("configmaps", name)["data"] for name in ("released", "once")] == [{"k": "by hand"}] * 2

    cluster.request("POST", f"{sync.path}/suspend", {})
    path = f"/api/v1/namespaces/{namespace}/configmaps/once"
    eventually(lambda: cluster.kubectl("delete", "--raw", path))
    cluster.request("POST", f"{sync.path}/resume", {})
    assert eventually(lambda: cluster.get(path))["data"] == {"k": "2"}


def test_an_object_waits_for_what_it_depends_on(apps, namespace, repository, syncs):
    needs = {"config.kubernetes.io/depends-on": f"apps/namespaces/{namespace}/Deployment/db"}
    stuck = deployment("db")
    stuck["spec"]["template"]["spec"]["nodeSelector"] = {"no-such": "node"}
    repository.commit({"a.yaml": annotated("after", needs), "db.yaml": stuck})
    sync = syncs.create()
    sync.until(lambda status: "Deployment" in ready(status)["message"] and apps.live("deployments", "db"))
    assert apps.live("configmaps", "after") is None
    sync.follows(repository.commit({"db.yaml": deployment("db", replicas=0)}))
    assert apps.live("configmaps", "after")


def test_adopting_takes_over_what_config_sync_wrote(apps, cluster, namespace, repository, syncs):
    theirs = annotated("a", {"configmanagement.gke.io/managed": "enabled"}, k="1", dropped="1")
    flags = "--server-side", "--field-manager=configsync.gke.io", "-n", namespace
    cluster.kubectl("apply", *flags, "-f-", input=theirs)
    placeholder = secret("filled-in", {"annotations": {"client.lifecycle.config.k8s.io/mutation": "ignore"}})
    cluster.kubectl("apply", *flags, "-f-", input=placeholder | {"data": {"k": "MQ=="}})
    uid = apps.live("configmaps", "a")["metadata"]["uid"]
    commit = repository.commit({"a.yaml": [config_map("a", k="1"), placeholder]})
    syncs.create(policy={"adopt": True}).synced(commit)
    live = apps.live("configmaps", "a")
    assert (live["metadata"]["uid"], live["data"]) == (uid, {"k": "1"})
    assert list(live["metadata"]["annotations"]) == ["forestay.dev/owner"]
    assert apps.live("secrets", "filled-in")["data"] == {"k": "MQ=="}


def by_cluster(name):
    return {
        "registry.yaml": [
            obj("Cluster", name, labels={"env": "prod", "region": "us"}),
            selector("ClusterSelector", "prod", env="prod"),
            selector("ClusterSelector", "europe", region="eu"),
        ],
        "maps.yaml": [
            annotated("named", {BY_CLUSTER_NAME: f"other, {name}"}),
            annotated("elsewhere", {BY_CLUSTER_NAME: "other"}),
            annotated("prod", {BY_CLUSTER: "prod"}),
            annotated("europe", {BY_CLUSTER: "europe"}),
        ],
    }


@pytest.mark.long
@pytest.mark.exclusive
def test_the_local_cluster_is_selected_by_its_flag(cluster, namespace, repository, syncs):
    cluster.start_forestay("--cluster-name=ohio")
    commit = repository.commit(by_cluster("ohio"))
    sync = syncs.create()
    sync.synced(commit)
    assert delivered(cluster, namespace) == {"ConfigMap/named", "ConfigMap/prod"}

    own = own_kind("Cluster", "ohio", secretRef={"name": "none"})
    own["metadata"]["labels"] = {"region": "eu"}
    cluster.apply(own)
    try:
        eventually(lambda: "ConfigMap/europe" in delivered(cluster, namespace))
    finally:
        cluster.kubectl("delete", "fclus", "ohio")
    sync.follows(repository.commit({"more.yaml": config_map("more")}))
    assert "ConfigMap/europe" in delivered(cluster, namespace)


def test_a_cluster_of_a_fleet_is_selected_by_its_name_and_follows_its_labels(
    clusters, namespace, policies, repository, syncs
):
    policies.write("-fleet", grant={"clusters": [f"{namespace}-*"]})
    joined = clusters.join("a", {"fleet": namespace})
    commit = repository.commit(by_cluster(joined.name))
    sync = syncs.create(clusterSelector={"matchLabels": {"fleet": namespace}})
    sync.reports_in(joined.name, "Synced", commit)
    assert delivered(joined.remote, namespace) == {"ConfigMap/named", "ConfigMap/prod"}

    joined.label({"forestay.dev/sync": "false", "fleet": namespace, "region": "eu", "env": "test"})

    def follows():
        assert delivered(joined.remote, namespace) == {"ConfigMap/named", "ConfigMap/europe"}

    eventually(follows)


def test_a_hierarchy_that_loses_its_namespaces_prunes_nothing(cluster, namespace, repository, syncs):
    team = f"{namespace}-team"
    files = {f"namespaces/{team}/all.yaml": [obj("Namespace", team), config_map("settings")]}
    first = repository.commit(files | {"system/repo.yaml": REPO, "cluster/a.yaml": obj("ClusterRole", team)})
    sync = syncs.root(sourceFormat="hierarchy")
    sync.synced(first)
    for old, new, problem in [
        ("namespaces", "namespace", "namespace/ is not read"),
        ("namespace", "teams", "namespaces/ declares nothing now"),
    ]:
        repository.git("mv", old, new)
        repository.commit()
        assert problem in sync.ask(force=True)["lastRequest"]["refusal"]
        sync.reports("EmptyRender")
        assert delivered(cluster, team) == {"ConfigMap/settings"}
    sync.patch(syncPolicy={"allowEmpty": True})
    eventually(lambda: not delivered(cluster, team))
    cluster.kubectl("delete", "--wait=false", f"namespace/{team}", f"clusterrole/{team}")
