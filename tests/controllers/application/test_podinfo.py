"""podinfo's real chart and overlay, delivered with nothing but kubectl."""

import json
from pathlib import Path

import pytest
import yaml

from forestay.dev.network import BRIDGE
from tests.support.applications import API, ready
from tests.support.waiting import eventually

IMAGE = "ghcr.io/stefanprodan/podinfo"
BUILT_IN = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}


@pytest.fixture(autouse=True)
def _no_way_to_a_registry(cluster):
    """These manifests name real registries, so make sure first that the node cannot reach them."""
    if cluster.site.settings.driver == "kind":
        assert not cluster.site.settings.addons  # so containerd is told to pull from none
    elif cluster.runs_pods:
        pid = cluster.site.daemons.process("registry").pid  # it shares the node's network
        _, *routes = map(str.split, Path(f"/proc/{pid}/net/route").read_text().splitlines())
        assert {(device, gateway) for device, _, gateway, *_ in routes} == {(BRIDGE, "00000000")}


@pytest.fixture
def deliver(cluster, corpus, repository):
    """Create a manual Application, see it wait, and sync it."""
    commit = repository.copy(corpus / "podinfo")
    namespaces = []

    def deliver(namespace, **source):
        namespaces.append(namespace)
        application = {
            "apiVersion": "forestay.dev/v1alpha1",
            "kind": "Application",
            "metadata": {"name": "podinfo", "namespace": namespace},
            "spec": {"source": {"repoURL": repository.url, **source}},
        }
        cluster.kubectl("create", "namespace", namespace)
        cluster.kubectl("apply", "-f", "-", input=application)
        status_when(cluster, namespace, lambda status: ready(status)["reason"] == "AwaitingSync")
        assert cluster.kubectl("get", "deployments", "-n", namespace, "-o", "name").stdout == ""
        cluster.kubectl("create", "--raw", f"{path_in(namespace)}/sync", "-f", "-", input="{}")
        status = status_when(cluster, namespace, lambda status: status["sync"]["state"] == "Synced")
        assert status["sync"]["revision"] == commit
        return status

    yield deliver
    for namespace in namespaces:
        cluster.kubectl("delete", "namespace", namespace, "--wait=false")


def path_in(namespace):
    return f"{API}/namespaces/{namespace}/applications/podinfo"


def status_when(cluster, namespace, check):
    def look():
        status = json.loads(cluster.kubectl("get", "fapp/podinfo", "-n", namespace, "-o", "json").stdout)[
            "status"
        ]
        assert "sync" in status and check(status), status
        return status

    return eventually(look)


def names_of(objects):
    return {(each["kind"], each["metadata"]["name"]) for each in objects}


def assert_cluster_holds(cluster, namespace, manifests, count):
    expected = [each for each in yaml.safe_load_all(manifests) if each and each["kind"] != "Namespace"]
    assert len(expected) == count
    kinds = ",".join({"Pod", "Secret", *(each["kind"] for each in expected)})
    live = json.loads(cluster.kubectl("get", kinds, "-n", namespace, "-o", "json").stdout)["items"]
    unowned = [each for each in live if "ownerReferences" not in each["metadata"]]
    assert names_of(unowned) - BUILT_IN == names_of(expected)

    def applying_changes_nothing():
        options = ("-n", namespace, "-f", "-", "-o", "json")
        before = cluster.kubectl("get", *options, input=expected).stdout
        dry_run = ("apply", "--server-side", "--force-conflicts", "--dry-run=server")
        after = cluster.kubectl(*dry_run, *options, input=expected).stdout
        assert json.loads(after)["items"] == json.loads(before)["items"]

    eventually(applying_changes_nothing)  # a status may change between the two calls


def assert_health_says_why_nothing_runs(cluster, namespace, workloads):
    def says_why(status):
        health = status["health"]
        if not cluster.runs_pods:
            return health["state"] == "Progressing"
        return health["state"] == "Degraded" and f"cannot pull the image {IMAGE}" in health["message"]

    status = status_when(cluster, namespace, says_why)
    assert (status["health"]["healthy"], status["health"]["total"]) == (0, workloads)
    assert (status["sync"]["state"], status["drift"]["state"]) == ("Synced", "None")
    assert ready(status)["status"] == "False"


def test_the_chart(cluster, corpus, deliver):
    [release] = deliver("podinfo", chart={"path": "charts/podinfo"})["releases"]
    chart = corpus / "podinfo/charts/podinfo"
    version = yaml.safe_load((chart / "Chart.yaml").read_text())["version"]
    assert (release["chart"], release["version"]) == ("podinfo", version)
    manifests = cluster.run("helm", "template", "podinfo", chart, "-n", "podinfo", "--skip-tests").stdout
    assert_cluster_holds(cluster, "podinfo", manifests, 2)
    assert_health_says_why_nothing_runs(cluster, "podinfo", 1)


@pytest.mark.long
def test_the_dev_overlay(cluster, corpus, deliver):
    deliver("dev", path="deploy/overlays/dev")
    manifests = cluster.run("kustomize", "build", corpus / "podinfo/deploy/overlays/dev").stdout
    assert_cluster_holds(cluster, "dev", manifests, 24)
    assert_health_says_why_nothing_runs(cluster, "dev", 5)
    # The overlay declares its own Namespace, which an Application may not write.
    labels = cluster.kubectl("get", "namespace/dev", "-o", "jsonpath={.metadata.labels}").stdout
    assert json.loads(labels) == {"kubernetes.io/metadata.name": "dev"}
