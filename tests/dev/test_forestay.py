"""Forestay in the shared cluster, and the ways in which tests disturb it."""

import pytest

from forestay.dev.cluster import LocalCluster
from tests.dev.test_commands import dev, leaders
from tests.support.waiting import eventually

APPLICATIONS = "/apis/forestay.dev/v1alpha1/applications"


def test_kubectl_finds_the_api_behind_a_verified_certificate(cluster):
    assert "applications.forestay.dev" in cluster.kubectl("api-resources", "-oname").stdout
    spec = cluster.get("/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1.forestay.dev")["spec"]
    assert spec["caBundle"]
    assert not spec.get("insecureSkipTLSVerify")


def test_forestay_is_not_an_administrator(cluster):
    kubeconfig = cluster.site.credentials.kubeconfig("forestay")
    answer = cluster.kubectl(f"--kubeconfig={kubeconfig}", "auth", "can-i", "*", "*", check=False)
    assert answer.stdout == "no\n"


@pytest.mark.long
@pytest.mark.exclusive
def test_forestay_outlives_its_etcd(cluster):
    pid = cluster.forestay.pid
    cluster.kill_etcd()
    eventually(lambda: cluster.request("GET", APPLICATIONS).status == 503)
    cluster.start_etcd()
    assert cluster.get(APPLICATIONS)["kind"] == "ApplicationList"
    assert cluster.forestay.pid == pid


@pytest.mark.long
@pytest.mark.exclusive
def test_a_second_replica_answers_while_the_first_is_dead(cluster):
    with cluster.replica() as replica:
        cluster.kill_forestay()
        assert cluster.request("GET", APPLICATIONS).status == 503
        assert replica.request("GET", APPLICATIONS).status == 200
        assert replica.request("GET", APPLICATIONS, user="visitor").status == 403
    assert not replica.is_running


@pytest.mark.long
@pytest.mark.exclusive
def test_up_restarts_only_what_was_killed_and_keeps_its_data(cluster, namespace):
    local, path = LocalCluster(cluster.directory), f"/apis/forestay.dev/v1alpha1/policies/{namespace}"
    kind = {"apiVersion": "forestay.dev/v1alpha1", "kind": "Policy"}
    [policy] = cluster.apply({**kind, "metadata": {"name": namespace}, "spec": {"namespaces": [namespace]}})
    before = leaders(local)
    cluster.kill_forestay()
    cluster.kill_etcd()
    output = dev("up", "--dir", cluster.directory)
    assert ("Pods will not run" in output) != cluster.runs_pods
    restarted = {name for name, leader in leaders(local).items() if leader != before[name]}
    assert restarted == {"forestay", "forestay-etcd"}
    assert cluster.get(path)["metadata"]["uid"] == policy["metadata"]["uid"]
    cluster.request("DELETE", path)
