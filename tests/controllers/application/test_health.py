"""Health decides waves and rollbacks. Where an operator is needed, the test writes the status itself."""

import pytest

from tests.apiserver.twin.crd import custom_kind
from tests.controllers.application.deleting import DEFINITIONS, claim, find
from tests.support.applications import MERGE_PATCH, config_map, deployment, ready
from tests.support.waiting import eventually

PROBE = {"readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 1}}
ROLES = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
NEXT_WAVE = {"annotations": {"forestay.dev/wave": "1"}}
CAREFUL = {"automated": True, "rollbackOnFailure": True, "stabilityWindow": "1s"}


class Gadgets:
    def __init__(self, cluster, namespace):
        self._cluster, self.group = cluster, f"{namespace}.example.com"
        self._path = f"/apis/{self.group}/v1/namespaces/{namespace}/gadgets"

    def define(self, **version):
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        labels = {"rbac.authorization.k8s.io/aggregate-to-admin": "true"}
        role = {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": self.group, "labels": labels},
            "rules": [{"apiGroups": [self.group], "resources": ["gadgets"], "verbs": ["*"]}],
        }
        self._cluster.apply(role, custom_kind(self.group, "Gadget", "gadgets", schema, name="v1", **version))
        eventually(lambda: self._cluster.request("GET", self._path).status == 200)
        eventually(lambda: self.group in str(self._cluster.get(f"{ROLES}/forestay-deployer")["rules"]))

    def manifest(self, name="one", **spec):
        return {"apiVersion": f"{self.group}/v1", "kind": "Gadget", "metadata": {"name": name}, "spec": spec}

    def report(self, generation, name="one", **condition):
        path = f"{self._path}/{name}"
        eventually(
            lambda: (find(self._cluster, path) or {}).get("metadata", {}).get("generation") == generation
        )
        said = {"type": "Ready", "status": "True", "observedGeneration": generation} | condition
        patch = {"status": {"conditions": [said]}}
        assert self._cluster.request("PATCH", f"{path}/status", patch, headers=MERGE_PATCH).status == 200


@pytest.fixture
def gadgets(cluster, namespace):
    made = Gadgets(cluster, namespace)
    yield made
    cluster.request("DELETE", f"{DEFINITIONS}/gadgets.{made.group}")
    cluster.request("DELETE", f"{ROLES}/{made.group}")


def says(app, text):
    __tracebackhide__ = True
    return app.until(lambda status: text in ready(status)["message"])


def by_hand(kind, image, **container):
    workload = deployment("web", image, kind=kind, **container)
    workload["spec"]["updateStrategy"] = {"type": "OnDelete"}
    if kind == "DaemonSet":
        del workload["spec"]["replicas"]
    return workload


def test_the_next_wave_waits_for_the_operator_and_then_for_the_window(apps, repository, gadgets):
    gadgets.define(subresources={"status": {}})
    repository.commit({"a.yaml": [gadgets.manifest(size=1), config_map("next", NEXT_WAVE, size="1")]})
    app = apps.create(automated=True, stabilityWindow="1h")
    says(app, "its operator has not reported")
    gadgets.report(1)
    says(app, "stability window")
    assert apps.live("configmaps", "next") is None
    app.patch(syncPolicy={"stabilityWindow": "1s"})
    app.reports("Synced")

    repository.commit({"a.yaml": [gadgets.manifest(size=2), config_map("next", NEXT_WAVE, size="2")]})
    app.refresh()
    says(app, "has not seen the last change")
    assert apps.live("configmaps", "next")["data"] == {"size": "1"}
    gadgets.report(2)
    app.reports("Synced")
    assert apps.live("configmaps", "next")["data"] == {"size": "2"}


def test_an_operator_may_recover_from_an_error_and_one_that_gives_up_is_rolled_back(
    apps, repository, gadgets
):
    gadgets.define(subresources={"status": {}})
    repository.commit({"a.yaml": gadgets.manifest(size=1)})
    app = apps.create(**CAREFUL)
    gadgets.report(1, status="False", reason="ReconcileError", message="no network yet")
    assert ready(says(app, "no network yet"))["reason"] == "Progressing"
    gadgets.report(1)
    app.reports("Synced")

    repository.commit({"a.yaml": gadgets.manifest(size=2)})
    app.refresh()
    gadgets.report(2, type="Stalled", message="too large")
    gadgets.report(3)
    assert "too large" in app.reports("Held")
    assert app.history() == [(3, "Good"), (2, "Failed"), (1, "Good")]
    gadgets.report(3, type="Synced", status="False", reason="ReconcileError")
    app.until(lambda status: status["health"]["state"] == "Degraded")


def test_a_kind_without_a_status_is_not_waited_for(apps, repository, gadgets):
    gadgets.define()
    repository.commit({"a.yaml": gadgets.manifest()})
    app = apps.create(automated=True, wait=True, stabilityWindow="1h", timeout="1h")
    app.reports("Synced")
    assert app.history() == [(1, "Good")]


def test_a_status_that_nobody_writes_does_not_fail_the_sync(apps, repository, gadgets):
    gadgets.define(subresources={"status": {}})
    repository.commit({"a.yaml": gadgets.manifest()})
    app = apps.create(automated=True, wait=True, timeout="6s")
    app.reports("Synced")
    assert "no operator has reported" in app.status["health"]["message"]
    assert "SyncFailed" not in dict(app.events())


def test_silence_fails_the_sync_where_the_operator_reports_on_others(
    apps, repository, gadgets, cluster, namespace
):
    gadgets.define(subresources={"status": {}})
    cluster.apply(gadgets.manifest() | {"metadata": {"name": "other", "namespace": namespace}})
    gadgets.report(1, "other")
    repository.commit({"a.yaml": gadgets.manifest()})
    app = apps.create(automated=True, wait=True, timeout="2s", stabilityWindow="1s")
    assert "its operator has not reported" in app.reports("TimedOut")
    gadgets.report(1)
    app.reports("Synced")


def test_an_unused_claim_is_healthy_only_if_its_class_waits_for_a_pod(apps, repository, cluster, namespace):
    def of_class(name):
        body = claim("data")
        body["spec"]["storageClassName"] = f"{namespace}-{name}"
        return body

    repository.commit(
        {
            "lazy/claim.yaml": of_class("lazy"),
            "eager/claim.yaml": of_class("eager") | {"metadata": {"name": "other"}},
        }
    )
    modes = {"lazy": "WaitForFirstConsumer", "eager": "Immediate"}
    lazy = apps.create("lazy", source={"path": "lazy"}, automated=True, wait=True)
    says(lazy, "it is not Bound")
    try:
        for name, mode in modes.items():
            head = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass"}
            rest = {"provisioner": "example.com/none", "volumeBindingMode": mode}
            cluster.apply(head | {"metadata": {"name": f"{namespace}-{name}"}} | rest)
        lazy.reports("Synced")
        assert "waits for the first pod" in lazy.status["health"]["message"]
        eager = apps.create("eager", source={"path": "eager"}, automated=True, wait=True, timeout="1s")
        assert "it is not Bound" in eager.reports("TimedOut")
    finally:
        for name in modes:
            cluster.request("DELETE", f"/apis/storage.k8s.io/v1/storageclasses/{namespace}-{name}")


@pytest.mark.usefixtures("pods")
@pytest.mark.parametrize("kind", ["DaemonSet", "StatefulSet"])
def test_a_release_whose_pods_are_replaced_by_hand_succeeds(apps, repository, cluster, kind):
    repository.commit({"web.yaml": by_hand(kind, cluster.image("by-hand:1"))})
    app = apps.create(**CAREFUL)
    app.reports("Synced")
    commit = repository.commit({"web.yaml": by_hand(kind, cluster.image("by-hand:2"))})
    app.refresh()
    assert "1 pod waits to be deleted" in app.synced(commit)["health"]["message"]
    assert app.history() == [(2, "Good"), (1, "Good")]


@pytest.mark.usefixtures("pods")
def test_a_pod_that_is_replaced_by_hand_must_still_be_ready(apps, repository, cluster):
    repository.commit(
        {"web.yaml": by_hand("StatefulSet", cluster.image("by-hand:3", "never-ready"), **PROBE)}
    )
    app = apps.create(automated=True, wait=True, stabilityWindow="0s", timeout="3s")
    assert "0 of 1 pods are ready" in app.reports("TimedOut")


@pytest.mark.usefixtures("pods")
def test_only_a_pause_that_the_source_declares_excuses_a_rollout(apps, repository, cluster, namespace):
    repository.commit({"web.yaml": deployment("web", cluster.image("pausing:1"))})
    app = apps.create(**CAREFUL)
    app.reports("Synced")
    cluster.kubectl("-n", namespace, "rollout", "pause", "deployment/web")
    release = deployment("web", cluster.image("pausing:2"))
    repository.commit({"web.yaml": release})
    app.refresh()
    says(app, "paused outside the source")
    release["spec"]["paused"] = True
    commit = repository.commit({"web.yaml": release})
    app.refresh()
    assert "waits to be resumed" in app.synced(commit)["health"]["message"]


@pytest.mark.usefixtures("pods")
@pytest.mark.parametrize("wait", [False, True])
def test_a_release_is_degraded_between_its_crashes_until_it_is_stable(apps, repository, cluster, wait):
    crashes = 2 if wait else 1  # a sync is not failed for one restart
    script = (
        f"echo >> /runs/count; [ $(wc -l < /runs/count) -gt {crashes} ] && exec sleep 3600; sleep 1; exit 1"
    )
    mount = {"name": "runs", "mountPath": "/runs"}
    web = deployment("web", cluster.image("shaky:1"), command=["sh", "-c", script], volumeMounts=[mount])
    web["spec"]["template"]["spec"]["volumes"] = [{"name": "runs", "emptyDir": {}}]
    repository.commit({"web.yaml": web})
    app = apps.create(automated=True, wait=wait, stabilityWindow="1h")

    def is_degraded_while_ready():
        [resource] = app.read("resources")["resources"]
        assert (resource["health"], resource["replicas"]["ready"]) == ("Degraded", 1)
        assert "has restarted" in resource["message"]

    app.until(
        lambda status: (
            "has restarted" in status["health"]["message"] and status["health"]["state"] == "Degraded"
        )
    )
    eventually(is_degraded_while_ready)
    assert ready(app.status)["status"] == "False"
    app.patch(syncPolicy={"stabilityWindow": "1s"})
    app.reports("Synced")
    eventually(lambda: app.history() == [(1, "Good")])


@pytest.mark.usefixtures("pods")
def test_a_pull_that_fails_once_does_not_roll_a_release_back(apps, repository, cluster):
    repository.commit({"web.yaml": deployment("web", cluster.image("late:1"))})
    app = apps.create(**CAREFUL)
    app.reports("Synced")
    commit = repository.commit({"web.yaml": deployment("web", "localhost:5000/late:2")})
    app.refresh()
    says(app, "the kubelet will try again")
    cluster.image("late:2")
    app.synced(commit)
    assert app.history() == [(2, "Good"), (1, "Good")]
