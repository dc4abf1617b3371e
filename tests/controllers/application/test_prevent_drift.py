"""`preventDrift`: what the webhook refuses, what it lets through, and its configuration."""

import pytest

from tests.support.applications import config_map, deployment, secret
from tests.support.waiting import eventually

CONFIGURATION = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/forestay-drift"
PREVENT = {"preventDrift": True}
GREEN = {"data": {"colour": "green"}}
STRATEGIC = {"Content-Type": "application/strategic-merge-patch+json"}


class Hand:
    """Tries writes as dry runs, which admission judges like any other."""

    def __init__(self, cluster, namespace):
        self._cluster, self._namespace = cluster, namespace

    def path(self, name):
        group = {"deployments": "apis/apps", "jobs": "apis/batch"}.get(name.partition("/")[0], "api")
        return name if name.startswith("/") else f"/{group}/v1/namespaces/{self._namespace}/{name}"

    def tries(self, name, patch=None, **options):
        method = "DELETE" if patch is None else "PATCH"
        return self._cluster.request(method, self.path(name), patch, params={"dryRun": "All"}, **options)

    def is_refused(self, name, patch=None, **options):
        def message():
            response = self.tries(name, patch, **options)
            assert response.status == 403, response
            assert "drift.forestay.dev" in response.text
            return response.json["message"]

        return eventually(message)

    def may(self, name, patch=None, **options):
        response = self.tries(name, patch, **options)
        assert response.status == 200, response


@pytest.fixture
def hand(cluster, namespace):
    return Hand(cluster, namespace)


def containers(*items):
    return {"spec": {"template": {"spec": {"containers": list(items)}}}}


def test_declared_fields_and_deletes_are_refused_and_the_rest_passes(apps, repository, cluster, hand):
    web = deployment("web", replicas=0, env=[{"name": "MODE", "value": "calm"}], resources={})
    repository.commit({"all.yaml": [config_map("settings", colour="red"), secret("keys", key="one"), web]})
    app = apps.create(spec=PREVENT, automated=True)
    app.until(lambda status: status["protection"]["objects"] == 3)

    assert "spec.replicas may not be changed" in hand.is_refused(
        "deployments/web/scale", {"spec": {"replicas": 2}}
    )
    message = hand.is_refused("configmaps/settings", GREEN)
    assert f"ConfigMap {app.namespace}/settings: data.colour may not be changed" in message
    assert f"Application {app.namespace}/web" in message
    assert "may not be deleted" in hand.is_refused("configmaps/settings")
    assert "may not be deleted" in hand.is_refused("configmaps")
    assert "data.colour" in hand.is_refused("configmaps/settings", {"data": None})
    assert "hunter2" not in hand.is_refused("secrets/keys", {"stringData": {"key": "hunter2"}})
    for field in ("labels", "annotations"):
        assert f"metadata.{field}[forestay.dev/" in hand.is_refused(
            "secrets/keys", {"metadata": {field: None}}
        )
    assert "metadata.managedFields" in hand.is_refused("secrets/keys", {"metadata": {"managedFields": [{}]}})
    edit = containers({"name": "main", "image": "other:1", "env": [{"name": "MODE", "value": "wild"}]})
    both = hand.is_refused("deployments/web", edit, headers=STRATEGIC)
    assert "containers[main].env[MODE].value, spec.template.spec.containers[main].image may not" in both

    hand.may("configmaps/settings", {"data": {"extra": "1"}, "metadata": {"labels": {"team": "a"}}})
    hand.may("deployments/web/status", {"status": {"collisionCount": 1}})
    additions = {"name": "main", "env": [{"name": "MORE", "value": "1"}], "resources": {"limits": {"cpu": 1}}}
    hand.may("deployments/web", containers({"name": "side", "image": "side:1"}, additions), headers=STRATEGIC)
    cluster.kubectl("-n", app.namespace, "rollout", "restart", "deployment/web")
    marks = apps.live("configmaps", "settings")["metadata"]
    copied = {"namespace": app.namespace, "labels": marks["labels"], "annotations": marks["annotations"]}
    cluster.apply(config_map("copy", copied, colour="red"))
    hand.may("configmaps/copy")

    cluster.run("sh", "-c", message.partition("suspend the Application first: ")[2])
    hand.may("configmaps/settings", GREEN)
    hand.may("deployments/web/scale", {"spec": {"replicas": 2}})
    app.call("resume")
    hand.is_refused("configmaps/settings")
    app.patch(syncPolicy={"suspend": True})
    hand.may("configmaps/settings")
    app.patch(syncPolicy={"suspend": False})
    hand.is_refused("configmaps/settings")
    app.delete()
    hand.may("configmaps/settings")


def test_what_is_left_to_others_or_no_longer_declared_passes(apps, repository, cluster, namespace, hand):
    files = {"map.yaml": config_map("settings", colour="red", size="1"), "old.yaml": config_map("old")}
    repository.commit(files | {"web.yaml": [deployment(name, replicas=0) for name in ("web", "fixed")]})
    ignored = [{"kind": "ConfigMap", "jsonPointers": ["/data/size"]}]
    app = apps.create(spec=PREVENT | {"ignoreDifferences": ignored}, automated=True)
    scale = {"spec": {"replicas": 2}}
    hand.is_refused("deployments/web/scale", scale)
    hand.is_refused("configmaps/old")
    hand.may("configmaps/settings", {"data": {"size": "2"}})

    cluster.kubectl("-n", namespace, "autoscale", "deployment/web", "--max=3")
    eventually(lambda: hand.tries("deployments/web/scale", scale).status == 200)
    eventually(lambda: hand.tries("deployments/web", scale).status == 200)
    hand.is_refused("deployments/fixed/scale", scale)

    repository.commit({"old.yaml": None})
    app.refresh()
    app.until(lambda status: status["protection"]["objects"] == 3)
    hand.may("configmaps/old")
    hand.is_refused("configmaps/settings", GREEN)


def test_forestay_still_upgrades_prunes_and_moves_as_a_service_account(
    apps, repository, cluster, namespace, hand
):
    for name in ("first", "second"):
        cluster.kubectl("-n", namespace, "create", "serviceaccount", name)
        binding = ["rolebinding", name, "--clusterrole=admin", f"--serviceaccount={namespace}:{name}"]
        cluster.kubectl("-n", namespace, "create", *binding)
    moving = config_map("moving", colour="red")
    own = {f"{name}/own.yaml": config_map(name, colour="red") for name in ("first", "second")}
    repository.commit(own | {"first/moving.yaml": moving, "second/old.yaml": config_map("old")})
    first, second = (
        apps.create(name, source={"path": name}, spec=PREVENT | {"serviceAccountName": name}, prune=True)
        for name in ("first", "second")
    )
    for app in (first, second):
        app.ask()
    hand.is_refused("configmaps/old")
    hand.is_refused("configmaps/moving", GREEN, user=f"system:serviceaccount:{namespace}:second")
    uid = apps.live("configmaps", "moving")["metadata"]["uid"]

    changes = {"second/old.yaml": None, "second/own.yaml": config_map("second", colour="blue")}
    commit = repository.commit(changes | {"first/moving.yaml": None, "second/moving.yaml": moving})
    first.refresh()
    second.ask()
    second.synced(commit)
    assert apps.live("configmaps", "moving")["metadata"]["uid"] == uid
    assert (apps.live("configmaps", "second")["data"], apps.live("configmaps", "old")) == (
        {"colour": "blue"},
        None,
    )
    eventually(lambda: f"Application {namespace}/second" in hand.is_refused("configmaps/moving", GREEN))


def test_kubernetes_still_cleans_up(apps, repository, cluster, namespace, hand, policies):
    """Garbage collection, a Job's TTL, and the deletion of a namespace that the Application outlives."""
    elsewhere = f"{namespace}-x"
    policies.write(grant={"allow": {"namespaces": [elsewhere]}})
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "localhost:5000/absent:1"}]}
    spec = {"parallelism": 0, "ttlSecondsAfterFinished": 0, "template": {"spec": pod}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"}, "spec": spec}
    repository.commit({"all.yaml": [config_map("child"), job, config_map("far", {"namespace": elsewhere})]})
    apps.create(spec=PREVENT | {"allow": {"namespaces": [elsewhere]}}).ask()
    for name in ("configmaps/child", "jobs/once", f"/api/v1/namespaces/{elsewhere}/configmaps/far"):
        hand.is_refused(name)

    cluster.kubectl("delete", "namespace", elsewhere, "--wait=false")
    gone = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "0" * 32}
    for name, patch in (
        ("configmaps/child", {"metadata": {"ownerReferences": [gone]}}),
        ("jobs/once", {"spec": {"activeDeadlineSeconds": 1}}),
    ):
        assert cluster.request("PATCH", hand.path(name), patch).status == 200
    eventually(lambda: apps.live("configmaps", "child") is None)
    eventually(lambda: apps.live("jobs", "once") is None)
    eventually(lambda: apps.live("configmaps", "far", elsewhere) is None)


def test_cluster_scoped_objects_are_covered_and_kube_system_never_is(
    apps, repository, namespace, hand, policies
):
    allow = {"namespaces": ["kube-system"], "clusterResources": ["*"]}
    policies.write(grant={"allow": allow})
    priority = {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": namespace},
    }
    repository.commit(
        {"all.yaml": [priority | {"description": "a"}, config_map(namespace, {"namespace": "kube-system"})]}
    )
    app = apps.create(spec=PREVENT | {"allow": allow}, automated=True, deletionPolicy="delete")
    hand.is_refused(f"/apis/scheduling.k8s.io/v1/priorityclasses/{namespace}", {"description": "b"})
    hand.may(f"/api/v1/namespaces/kube-system/configmaps/{namespace}")

    own = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    repository.commit({"own.yaml": own | {"metadata": {"name": "forestay-drift"}}})
    app.refresh()
    assert "Forestay's own" in app.reports("NotAllowed")
    app.delete()
    eventually(lambda: apps.live("configmaps", namespace, "kube-system") is None)


@pytest.mark.long
@pytest.mark.exclusive
def test_the_configuration_is_narrow_repaired_and_there_only_while_needed(
    apps, repository, cluster, namespace, hand
):
    repository.commit({"map.yaml": config_map("settings", colour="red")})
    app = apps.create(automated=True)
    assert "protection" not in app.synced()
    eventually(lambda: cluster.request("GET", CONFIGURATION).status == 404)
    app.patch(**PREVENT)
    hand.is_refused("configmaps/settings")
    written = cluster.get(CONFIGURATION)
    [webhook] = written["webhooks"]
    assert webhook["objectSelector"] == {"matchLabels": {"forestay.dev/managed": "default"}}
    assert [rule["resources"] for rule in webhook["rules"]] == [["configmaps"]]
    assert webhook["namespaceSelector"]["matchExpressions"][0]["values"] == [namespace]
    for method, body in (("PATCH", {"webhooks": None}), ("DELETE", None)):
        assert cluster.request(method, CONFIGURATION, body).status == 200
        eventually(lambda: cluster.get(CONFIGURATION).get("webhooks") == written["webhooks"])

    hand.is_refused("configmaps/settings")
    version = cluster.get(CONFIGURATION)["metadata"]["resourceVersion"]
    cluster.kill_etcd()
    hand.is_refused("configmaps/settings")
    cluster.stop_forestay()
    hand.may("configmaps/settings")
    cluster.start_forestay()
    app.refresh()
    hand.is_refused("configmaps/settings")
    assert cluster.get(CONFIGURATION)["metadata"]["resourceVersion"] == version

    app.patch(preventDrift=False)
    hand.may("configmaps/settings")
    app.until(lambda status: "protection" not in status)
    eventually(lambda: cluster.request("GET", CONFIGURATION).status == 404)
