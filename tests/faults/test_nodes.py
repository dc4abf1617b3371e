"""The default installation on three nodes, with only its images changed. The tests run in order."""

import json

import pytest

from forestay.api.names import API_VERSION
from forestay.controllers.delivery.shards import SHARDS, Placement
from forestay.dev.choices import DriverName
from forestay.dev.network import FIRST_NODE
from forestay.install.progress import CORE
from tests.faults.installed import GIT_HOST, SYSTEM
from tests.support.applications import config_map
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

REPLICATED = {"api": 2, "controllers": 2, "etcd": 3}
BUDGETS = "/apis/policy/v1/namespaces/forestay-system/poddisruptionbudgets"


@pytest.fixture(scope="module")
def nodes(driver):
    if driver not in (DriverName.AUTO, DriverName.NODE):
        pytest.skip("only the node driver makes several nodes")
    return 3


@pytest.fixture(scope="module")
def installed(bare):
    if not hasattr(bare.local.driver, "cut_power"):  # `auto` has taken kind
        pytest.skip("only the node driver can cut a node's power")
    bare.local.start_forestay()  # as `forestay dev up --in-cluster` does
    return bare


class Spread:
    """Applications in more than half of the shards, so that each of two replicas has some."""

    def __init__(self, load):
        self._cluster, self._namespace = load.cluster, load.namespace
        urls = (f"https://{GIT_HOST}/{number}.git" for number in range(100))
        by_shard = {Placement.of({"spec": {"source": {"repoURL": url}}}).wanted: url for url in urls}
        self._urls = {f"shard-{shard}": url for shard, url in sorted(by_shard.items())[: SHARDS // 2 + 1]}
        self._commit("first")
        grant = {"namespaces": [load.namespace], "grant": {"endpoints": list(self._urls.values())}}
        self._cluster.apply(
            {"apiVersion": API_VERSION, "kind": "Policy", "metadata": {"name": "shards"}, "spec": grant}
        )
        for name, url in self._urls.items():
            source = {"repoURL": url, "path": name, "secretRef": {"name": "git"}}
            spec = {"source": source, "syncPolicy": {"automated": True, "interval": "10s"}}
            metadata = {"name": name, "namespace": load.namespace}
            self._cluster.apply(
                {
                    "apiVersion": API_VERSION,
                    "kind": "Application",
                    "metadata": metadata,
                    "spec": spec,
                }
            )
        self._wait_for("first")
        load.uids = load.workloads()

    def deliver(self, text):
        """It asks nothing of Forestay's API, so only the controllers count."""
        self._commit(text)
        self._wait_for(text)

    def _commit(self, text):
        self._cluster.commit(
            {f"{name}/a.yaml": json.dumps(config_map(name, text=text)) for name in self._urls}
        )

    def _wait_for(self, text):
        def check():
            found = self._cluster.get(f"/api/v1/namespaces/{self._namespace}/configmaps")["items"]
            assert {each["metadata"]["name"] for each in found if each["data"].get("text") == text} == set(
                self._urls
            )

        eventually(check, 90)


def places(cluster, component):
    return [pod["spec"].get("nodeName") for pod in cluster.pods(component)]


def check_spread(cluster):
    assert {each: len(set(places(cluster, each))) for each in REPLICATED} == REPLICATED


def busiest_spare_node(cluster):
    """The first node also carries the control plane, the Git server and the load's own pod."""
    used = [
        node for component in REPLICATED for node in places(cluster, component) if node != FIRST_NODE.name
    ]
    return max(set(places(cluster, "api")) - {FIRST_NODE.name}, key=used.count)


def is_ready(cluster, node):
    conditions = cluster.get(f"/api/v1/nodes/{node}")["status"]["conditions"]
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def eviction(cluster, pod):
    name = pod["metadata"]["name"]
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    return cluster.request("POST", f"{CORE}/pods/{name}/eviction?dryRun=All", body).status


def test_it_runs_on_defaults_with_each_replica_on_a_node_of_its_own(installed):
    check_spread(installed)
    values = installed.get(f"{CORE}/configmaps/forestay-install")["data"]
    given = json.loads(values["values"])
    assert (given.keys(), given["etcd"].keys()) == ({"image", "etcd"}, {"image"})
    version = installed.kubectl("exec", SYSTEM, "forestay-etcd-0", "--", "etcd", "--version").stdout
    assert "etcd Version: 3.5." in version


def test_a_drain_fails_no_request_and_a_second_must_wait(installed, load):
    node = busiest_spare_node(installed)
    members = [pod for pod in installed.pods("etcd") if pod["spec"]["nodeName"] != node]
    assert [eviction(installed, pod) for pod in members] == [201, 201]
    with load.running(), load.flawless():
        installed.kubectl("drain", node, "--delete-emptydir-data", "--timeout=150s")
        # The member's volume is on the drained node, so it waits for that, and the others must stay.
        assert [eviction(installed, pod) for pod in members] == [429, 429]
        for component in ("api", "controllers"):
            installed.kubectl("rollout", "status", SYSTEM, f"deployment/forestay-{component}")
        load.progress("sync")
        installed.kubectl("uncordon", node)
        installed.settle()
    check_spread(installed)
    eventually(
        lambda: [each["status"]["disruptionsAllowed"] for each in installed.get(BUDGETS)["items"]] == [1] * 3
    )


def test_a_lost_node_loses_nothing_and_its_work_moves(installed, load):
    node = busiest_spare_node(installed)
    assert all(node in places(installed, component) for component in REPLICATED)
    spread = Spread(load)
    with load.running():
        installed.local.driver.cut_power(node)
        spread.deliver("second")
        assert is_ready(installed, node), "the work moved only after Kubernetes had noticed"
        eventually(lambda: not is_ready(installed, node), 90)
        load.progress("write", "watch", "sync", "admit")
        load.progress("admit", steps=100)
        installed.local.up_without_forestay()
        installed.settle()
    spread.deliver("third")
    check_spread(installed)
