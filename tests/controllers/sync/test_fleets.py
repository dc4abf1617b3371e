"""`clusterSelector`, with three real API servers: Forestay's own, and two that it delivers to."""

from itertools import count

import pytest

from tests.support.applications import API, config_map, ready
from tests.support.policies import warnings_of
from tests.support.syncs import own_kind
from tests.support.waiting import eventually


@pytest.fixture
def fleet(clusters, policies, namespace):
    """Two Clusters with the label that `selector` asks for."""
    policies.write("-fleet", grant={"clusters": [f"{namespace}-{each}" for each in "ab"]})
    return [clusters.join(server, {"fleet": namespace}) for server in "ab"]


@pytest.fixture
def selector(namespace):
    return {"matchLabels": {"fleet": namespace}}


def settings(colour):
    return {"a.yaml": config_map("settings", colour=colour)}


def colour_in(joined, namespace):
    live = joined.remote.find(f"/api/v1/namespaces/{namespace}/configmaps/settings")
    return live and live["data"]["colour"]


def summary(sync, expected):
    return sync.until(lambda status: status["fleet"]["summary"] == expected)


def test_clusters_are_selected_by_label_and_one_that_leaves_keeps_its_objects(
    cluster, syncs, apps, clusters, fleet, selector, repository, namespace, policies
):
    a, b = fleet
    b.label({"forestay.dev/sync": "false"})
    repository.commit(settings("blue"))
    sync = syncs.create(clusterSelector={"matchLabels": {"fleet": "none"}})
    sync.reports("NoClusters")
    sync.patch(clusterSelector=selector)
    assert ready(summary(sync, "1/1"))["reason"] == "Synced"
    assert [colour_in(each, namespace) for each in fleet] == ["blue", None]
    assert apps.live("configmaps", "settings") is None

    b.label({"forestay.dev/sync": "false", "fleet": namespace})
    summary(sync, "2/2")
    assert "2/2" in cluster.kubectl("get", "fsync", "-n", namespace).stdout
    a.label({"forestay.dev/sync": "false"})
    summary(sync, "1/1")
    assert cluster.request("GET", f"{sync.path}/history?cluster={a.name}").status == 404
    second = repository.commit(settings("red"))
    sync.follows(second)
    assert [colour_in(each, namespace) for each in fleet] == ["blue", "red"]

    a.label({"forestay.dev/sync": "false", "fleet": namespace})
    sync.reports_in(a.name, "Synced", second)
    assert len(sync.read(f"history?cluster={a.name}")["revisions"]) == 2

    ungranted = clusters.join("a", {"fleet": namespace}, "-not")
    assert cluster.request("GET", f"{sync.path}/status?cluster={ungranted.name}").status == 404
    policies.write("-fleet", grant={"clusters": [a.name]})
    assert f"cluster {b.name}: spec.clusterSelector" in sync.reports("NotAllowed")
    assert ungranted.name not in str(summary(sync, "1/2"))
    policies.write("-fleet", grant={"clusters": [a.name, b.name]})

    ungranted.delete()
    sync.patch(syncPolicy={"deletionPolicy": "delete"})
    summary(sync, "2/2")
    sync.delete()
    eventually(lambda: cluster.request("GET", sync.path).status == 404)
    assert [colour_in(each, namespace) for each in fleet] == [None, None]


def test_a_selector_beyond_the_grant_is_stored_with_a_warning(cluster, syncs, policies, selector, namespace):
    def is_warned():
        answer = sync.patch(syncPolicy={"historyMax": next(numbers)})
        return "grant.clusters" in warnings_of(answer)

    sync, numbers = syncs.create(clusterSelector=selector), count(1)
    assert is_warned()
    policies.write("-fleet", grant={"clusters": [f"{namespace}-a"]})
    try:
        for name, expected in (("b", True), ("a", False)):
            listed = own_kind("Cluster", f"{namespace}-{name}", secretRef={"name": "absent"})
            listed["metadata"]["labels"] = selector["matchLabels"]
            cluster.apply(listed)
            assert is_warned() is expected
    finally:
        for name in "ab":
            cluster.request("DELETE", f"{API}/clusters/{namespace}-{name}")


def test_each_cluster_has_its_own_status_diff_history_pause_and_rollback(
    cluster, syncs, fleet, selector, repository, namespace
):
    a, b = fleet
    repository.commit(settings("blue"))
    sync = syncs.create(clusterSelector=selector)
    summary(sync, "2/2")
    for name in ("diff", "history", "resources"):
        refusal = cluster.request("GET", f"{sync.path}/{name}")
        assert (refusal.status, f"{a.name}, {b.name}" in refusal.json["message"]) == (400, True)
    assert sync.call("rollback").status == 400

    assert sync.call("suspend", cluster=b.name, reason="stocktaking").status == 200
    second = repository.commit(settings("red"))
    preview = sync.call(f"diff?cluster={b.name}")
    assert "+  colour: red" in preview.json["releases"][0]["diff"]
    sync.refresh()
    sync.reports_in(a.name, "Synced", second)
    assert sync.reports_in(b.name, "Suspended", second)["suspended"]["reason"] == "stocktaking"
    assert [colour_in(each, namespace) for each in fleet] == ["red", "blue"]
    diffs = [sync.read(f"diff?cluster={each.name}")["releases"][0]["action"] for each in fleet]
    assert diffs == ["unchanged", "upgrade"]
    assert sync.call("sync", cluster=b.name).status == 409
    assert sync.call("resume", cluster=b.name).status == 200
    sync.reports_in(b.name, "Synced", second)

    assert sync.call("rollback", cluster=a.name).json["to"] == 1
    assert sync.reports_in(a.name, "Held")["held"]["revision"] == second
    assert [colour_in(each, namespace) for each in fleet] == ["blue", "red"]
    assert [len(sync.read(f"history?cluster={each.name}")["revisions"]) for each in fleet] == [3, 2]
    assert f"cluster {a.name}: revision 2 is held" in sync.reports("Held")

    assert sync.call("sync", cluster=a.name, expectRevision="0" * 40).status == 409
    assert sync.call("sync", expectRevision="0" * 40).status == 409
    assert sync.call("sync", cluster=a.name, overrideHold=True, expectRevision=second).status == 200
    summary(sync, "2/2")
    a.remote.request("DELETE", f"/api/v1/namespaces/{namespace}/configmaps/settings")
    eventually(lambda: colour_in(a, namespace) == "red")


def test_a_cluster_that_goes_away_delays_no_other_and_catches_up(
    syncs, policies, fleet, selector, repository, namespace
):
    a, b = fleet
    repository.commit({"a.yaml": config_map("settings", {"namespace": namespace}, colour="blue")})
    sync = syncs.root(clusterSelector=selector)
    summary(sync, "2/2")
    path = f"/api/v1/namespaces/{namespace}/configmaps/settings"
    uid = a.remote.find(path)["metadata"]["uid"]

    a.freeze()
    second = repository.commit({"a.yaml": config_map("settings", {"namespace": namespace}, colour="red")})
    assert sync.call("sync").status == 200
    sync.reports_in(b.name, "Synced", second)
    assert [colour_in(each, namespace) for each in fleet] == ["blue", "red"]

    a.cut()
    assert f"cluster {a.name}" in sync.reports("ClusterUnavailable")
    status = sync.until(lambda status: "request" not in status)
    assert [(each["name"], each["state"]) for each in status["fleet"]["clusters"]] == [
        (a.name, "Reconciling"),
        (b.name, "Ready"),
    ]

    a.mend()
    sync.reports_in(a.name, "Synced", second)
    assert (colour_in(a, namespace), a.remote.find(path)["metadata"]["uid"]) == ("red", uid)
    assert summary(sync, "2/2")["sync"] == {"state": "Synced", "revision": second}


@pytest.mark.long
@pytest.mark.exclusive
def test_a_restarted_controller_keeps_pauses_holds_and_status_and_one_worker_is_enough(
    cluster, syncs, fleet, selector, repository, namespace
):
    a, b = fleet
    repository.commit(settings("blue"))
    sync = syncs.create(clusterSelector=selector)
    summary(sync, "2/2")
    second = repository.commit(settings("red"))
    sync.follows(second)
    assert sync.call("rollback", cluster=a.name).status == 200
    assert sync.call("suspend", cluster=b.name).status == 200
    sync.reports("Held")
    before = sync.until(lambda status: not any("request" in each for each in status["clusterCalls"]))

    cluster.kill_forestay()
    cluster.start_forestay("--workers", "1")
    assert sync.call(f"diff?cluster={b.name}").json["revision"] == second
    assert sync.call(f"diff?cluster={a.name}").json["revision"] == second
    sync.until(lambda status: status == before)

    a.freeze()
    third = repository.commit(settings("green"))
    assert sync.call("sync", cluster=a.name).status == 200
    assert sync.call("resume", cluster=b.name).status == 200
    sync.reports_in(b.name, "Synced", third)
    assert [colour_in(each, namespace) for each in fleet] == ["blue", "green"]
    a.mend()
    sync.reports_in(a.name, "Synced", third)


@pytest.mark.long
def test_each_cluster_runs_its_own_hooks_checks_and_labels(
    syncs, fleet, selector, repository, namespace, policies
):
    policies.write(grant={"allow": {"namespaces": [namespace]}})
    hook = config_map("gate", {"annotations": {"argocd.argoproj.io/hook": "PreSync"}})
    repository.commit(settings("blue") | {"hook.yaml": hook})
    current = "metadata.name != 'gate' || data.open == 'yes'"
    sync = syncs.create(
        clusterSelector=selector,
        namespaceMetadata={"labels": {"team": "a"}},
        healthChecks=[{"apiVersion": "v1", "kind": "ConfigMap", "current": current}],
    )
    home = f"/api/v1/namespaces/{namespace}"
    for each in fleet:
        eventually(lambda each=each: each.remote.find(f"{home}/configmaps/gate"))
        assert each.remote.find(home)["metadata"]["labels"]["team"] == "a"
    fleet[0].remote.apply(config_map("gate", {"namespace": namespace}, open="yes"))
    summary(sync, "1/2")
    assert [colour_in(each, namespace) for each in fleet] == ["blue", None]
