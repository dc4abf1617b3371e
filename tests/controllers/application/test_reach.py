"""What an Application cannot reach or learn by default, and how it is given it."""

import pytest

from tests.controllers.application.deleting import remove, uid
from tests.controllers.application.tenants import chart, manifest, printed_blocks
from tests.support.applications import config_map, deployment, ready, secret
from tests.support.repository import Repository
from tests.support.syncs import own_kind, syncs
from tests.support.waiting import eventually

__all__ = ["syncs"]

pytestmark = pytest.mark.long
PRIVATE = "not-for-them"
OWNER = "forestay.dev/owner"


def verdict(app):
    """The first reason that is not a passing one, with its message."""
    found = ready(app.until(lambda status: ready(status)["reason"] != "Progressing"))
    return found["reason"], found["message"]


@pytest.mark.parametrize("name", ["old", "new"])
def test_what_was_left_behind_passes_to_another_source_only_with_adopt(tenant, apps, tmp_path, name):
    tenant.commit({"a.yaml": secret("db", password=PRIVATE)})
    old = tenant.create("old")
    old.synced()
    before = uid(apps.live("secrets", "db"))
    remove(old)
    other = Repository(tmp_path / "other")
    other.commit({"a.yaml": secret("db", password=PRIVATE, added="1")})
    for _ in range(2):  # being refused and deleted in turn must not make it the heir
        stranger = tenant.create(name, source={"repoURL": other.url})
        assert verdict(stranger)[0] == "Conflict"
        remove(stranger)
    renamed = tenant.create("renamed")
    renamed.synced()
    remove(renamed)
    tenant.create(name, source={"repoURL": other.url}, policy={"adopt": True}).synced()
    assert uid(apps.live("secrets", "db")) == before


def test_a_chart_of_another_source_cannot_look_up_what_was_left_behind(tenant, tmp_path):
    tenant.commit({"a.yaml": config_map("db", password=PRIVATE)})
    old = tenant.create()
    old.synced()
    remove(old)
    other = Repository(tmp_path / "other")
    other.commit(chart('{{ fail (toJson (lookup "v1" "ConfigMap" .Release.Namespace "db").data) }}'))
    reason, message = verdict(tenant.create(source={"repoURL": other.url, "chart": {"path": "."}}))
    assert PRIVATE not in message
    assert reason == "NotAllowed"


def test_an_app_set_inherits_only_what_its_own_applications_left(tenant, syncs, repository, tmp_path):
    theirs = Repository(tmp_path / "theirs")
    theirs.commit({"db/a.yaml": config_map("db"), "own/a.yaml": config_map("own")})
    old = tenant.create("old", source={"repoURL": theirs.url, "path": "db"})
    old.synced()
    remove(old)

    def declare(**paths):
        policy = {"automated": True, "stabilityWindow": "0s"}
        entries = [
            {"name": name, "source": {"repoURL": theirs.url, "path": path}, "syncPolicy": policy}
            for name, path in paths.items()
        ]
        return repository.commit({"applications.yaml": {"applications": entries}})

    declare(taker="db", first="own")
    sync = syncs.create(sourceFormat="appSet")
    sync.synced()
    assert "left it behind" in tenant.app("taker").reports("Conflict")
    tenant.app("first").synced()
    commit = declare(taker="db")
    sync.refresh()
    sync.synced(commit)
    remove(tenant.app("first"))
    commit = declare(taker="db", second="own")
    sync.refresh()
    sync.synced(commit)
    tenant.app("second").synced()


def test_a_forged_mark_hands_nothing_over(tenant):
    mark = f"default/Application/{tenant.namespace}/never-was"
    tenant.add(config_map("by-hand", {"annotations": {OWNER: mark}}))
    tenant.commit({"a.yaml": config_map("by-hand")})
    assert verdict(tenant.create())[0] == "Conflict"


def test_scaling_down_sheds_claims_only_with_consent(tenant, apps):
    def replicas(count):
        body = deployment("db", replicas=count, kind="StatefulSet")
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
        body["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
        body["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenScaled": "Delete"}
        return tenant.commit({"a.yaml": body})

    replicas(2)
    app = tenant.create(policy={"prune": True})
    app.synced()
    commit = replicas(1)
    app.refresh()
    status = app.until(
        lambda status: status["sync"]["state"] == "Synced" or ready(status)["reason"] == "NotAllowed"
    )
    assert apps.live("statefulsets", "db")["spec"]["replicas"] == 2
    assert "data-db-1" in ready(status)["message"]
    app.patch(**printed_blocks(ready(status)["message"]))
    app.synced(commit)
    assert apps.live("statefulsets", "db")["spec"]["replicas"] == 1


def test_an_autoscaler_that_is_left_over_cannot_be_made_to_shed_claims(tenant, apps):
    body = deployment("db", kind="StatefulSet")
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    body["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    scaling = {
        "maxReplicas": 1,
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"},
    }
    tenant.commit(
        {"a.yaml": [body, manifest("autoscaling/v2", "HorizontalPodAutoscaler", "db", spec=scaling)]}
    )
    app = tenant.create()
    app.synced()
    body["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenScaled": "Delete"}
    tenant.commit({"a.yaml": body})
    app.refresh()
    assert "its autoscaler db" in app.reports("NotAllowed")
    assert (
        apps.live("statefulsets", "db")["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"]
        == "Retain"
    )


def test_an_app_set_bounds_its_applications_consents(syncs, repository):
    policy = {"prune": True, "pruneVolumes": True}
    entry = {"name": "db", "source": {"repoURL": repository.url, "path": "db"}, "syncPolicy": policy}
    repository.commit({"applications.yaml": {"applications": [entry]}, "db/a.yaml": config_map("db")})
    sync = syncs.create(sourceFormat="appSet")
    status = sync.until(
        lambda status: status["sync"]["state"] == "Synced" or ready(status)["reason"] == "NotAllowed"
    )
    assert ready(status)["reason"] == "NotAllowed"
    sync.patch(**printed_blocks(ready(status)["message"]))
    sync.synced()


def test_a_dependency_and_a_cycle_tell_only_of_observed_namespaces(tenant, neighbour, policies):
    for each in (tenant, neighbour):
        each.commit({"a.yaml": config_map("map")})
    neighbour.create(dependsOn=[{"name": PRIVATE}])
    neighbour.create(PRIVATE, dependsOn=[{"name": "web", "namespace": tenant.namespace}])
    app = tenant.create(dependsOn=[{"name": "web", "namespace": neighbour.namespace}])
    reason, message = verdict(app)
    assert PRIVATE not in message
    assert reason == "NotAllowed"
    policies.write(**printed_blocks(message))
    assert PRIVATE in app.reports("DependencyCycle")


@pytest.mark.parametrize("kind", ["ConfigMap", "Namespace"])
def test_a_refused_lookup_names_nothing_that_it_would_have_found(tenant, neighbour, policies, kind):
    classes = {"clusterResources": ["StorageClass.storage.k8s.io"]}
    policies.write(grant={"allow": classes})
    neighbour.add(config_map("theirs"))
    tenant.commit(chart(f'{{{{ fail (toJson (lookup "v1" "{kind}" "" "")) }}}}'))
    reason, message = verdict(tenant.create(source={"chart": {"path": "."}}, allow=classes))
    assert reason == "NotAllowed"
    assert "kube-" not in message
    assert neighbour.namespace not in message
    assert "grant" in printed_blocks(message)


def test_a_selector_names_no_cluster_that_is_not_granted(cluster, syncs, namespace, request):
    name = f"{namespace}-hidden"
    listed = own_kind("Cluster", name, secretRef={"name": "absent"})
    listed["metadata"]["labels"] = {"fleet": namespace}
    cluster.apply(listed)
    request.addfinalizer(lambda: cluster.request("DELETE", f"/apis/forestay.dev/v1alpha1/clusters/{name}"))
    sync = syncs.create(clusterSelector={"matchLabels": {"fleet": namespace}})
    assert "grant.clusters" in verdict(sync)[1]
    assert name not in str(sync.status)
    assert cluster.request("GET", f"{sync.path}/status?cluster={name}").status == 404


def test_kube_apiserver_is_a_source_only_with_a_grant(tenant, cluster, policies):
    app = tenant.create(source={"repoURL": f"https://localhost:{cluster.site.settings.api_port}/shop.git"})
    reason, message = verdict(app)
    assert reason == "NotAllowed", message
    policies.write(**printed_blocks(message))
    assert "not trusted" in app.reports("SourceUnreachable")


def test_a_service_of_another_namespace_and_a_node_are_refused_by_address(tenant, neighbour, cluster):
    service = manifest("v1", "Service", "git", neighbour.namespace, spec={"ports": [{"port": 443}]})
    cluster.apply(service)
    addresses = [cluster.get(f"/api/v1/namespaces/{neighbour.namespace}/services/git")["spec"]["clusterIP"]]
    for node in cluster.get("/api/v1/nodes")["items"]:
        addresses += [each["address"] for each in node["status"]["addresses"] if each["type"] == "InternalIP"]
    for number, address in enumerate(addresses):
        # Without a key, an SSH fetch ends before it connects.
        reason, message = verdict(
            tenant.create(f"web-{number}", source={"repoURL": f"ssh://git@{address}/a"})
        )
        assert reason == "NotAllowed", message
        assert neighbour.namespace not in message
    tenant.add(manifest("v1", "Service", "git", spec={"ports": [{"port": 443}]}))
    own = cluster.get(f"/api/v1/namespaces/{tenant.namespace}/services/git")["spec"]["clusterIP"]
    app = tenant.create("own", source={"repoURL": f"ssh://git@{own}/a"})
    eventually(lambda: ready(app.refresh())["reason"] == "AuthenticationFailed")
