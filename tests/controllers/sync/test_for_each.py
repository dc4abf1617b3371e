"""An app set that follows folders and Clusters, and waits before most of it goes."""

import pytest
import yaml

from tests.support.applications import API, config_map
from tests.support.commands import User
from tests.support.syncs import own_kind

pytestmark = pytest.mark.long


def set_of(repository, name, for_each, **spec):
    source = {"repoURL": repository.url, "path": spec.pop("path")}
    entry = {"name": name, "forEach": for_each, "source": source} | spec
    entry["syncPolicy"] = {"automated": True, "interval": "1h", "stabilityWindow": "0s"}
    return {"applications.yaml": yaml.safe_dump({"applications": [entry]})}


def members(cluster, namespace):
    listed = cluster.get(f"{API}/namespaces/{namespace}/applications")["items"]
    return {each["metadata"]["name"]: each["spec"] for each in listed}


def folders(*names, present=True):
    return {f"apps/{name}/a.yaml": config_map(name) if present else None for name in names}


def test_most_of_a_set_goes_only_when_exactly_that_is_confirmed(
    cluster, syncs, apps, repository, namespace, tmp_path
):
    listing = set_of(repository, "${folder}", {"folders": "apps/*"}, path="${path}")
    repository.commit(folders(*"abcde") | listing)
    sync = syncs.create(sourceFormat="appSet", policy={"prune": True})
    sync.reports("Synced")
    sync.follows(repository.commit(folders("e", present=False)))
    sync.until(lambda status: status["appSet"]["pruned"] == ["e"])

    repository.commit(folders(*"abc", present=False) | folders("f"))
    sync.refresh()
    message = sync.reports("AwaitingConfirmation")
    first = sync.status["appSet"]["unconfirmedRemoval"]
    assert (first["applications"], first["count"], first["of"]) == (["a", "b", "c"], 3, 4)
    assert message.endswith(f"sync/config -n {namespace} --confirm-removal {first['id']}")
    assert "would leave" in sync.ask()["lastRequest"]["refusal"]

    repository.commit(folders("d", present=False))
    assert "4 of the set's 4" in sync.ask(confirmRemoval=first["id"])["lastRequest"]["refusal"]
    assert members(cluster, namespace).keys() == set("abcd")
    assert all(apps.live("configmaps", name) for name in "abcd")

    repository.commit(folders("d"))
    forestay = User(cluster, namespace, tmp_path)
    forestay("sync", "sync/config", "--confirm-removal", first["id"], "--wait")
    status = sync.until(lambda status: set(status["appSet"]["pruned"]) == set("abce"))
    assert "unconfirmedRemoval" not in status["appSet"]
    assert members(cluster, namespace).keys() == set("df")


def test_a_set_follows_the_granted_clusters_within_its_ceiling(
    cluster, syncs, policies, repository, namespace
):
    def register(name, size, team=namespace):
        body = own_kind(
            "Cluster", f"{namespace}-{name}", secretRef={"name": "absent"}, variables={"size": size}
        )
        body["metadata"]["labels"] = {"team": team, "short": name}
        cluster.apply(body)

    def has(**paths):
        def look(_):
            specs = members(cluster, namespace).items()
            running = {name: each for name, each in specs if not each["syncPolicy"]["suspend"]}
            return {name: each["source"]["path"] for name, each in running.items()} == paths

        sync.until(look)

    selected = {"clusters": f"team={namespace}"}
    repository.commit(folders(*"1234") | set_of(repository, "${labels.short}", selected, path="apps/${size}"))
    try:
        register("a", "1")
        register("b", "2")
        policies.write(grant={"clusters": [f"{namespace}-a"]})
        sync = syncs.create(sourceFormat="appSet")
        has(a="apps/1")
        policies.write(grant={"clusters": [f"{namespace}-*"]})
        has(a="apps/1", b="apps/2")
        register("b", "3")
        has(a="apps/1", b="apps/3")

        policies.write(grant={"clusters": [f"{namespace}-a"]})
        assert "no longer granted" in sync.reports("NotAllowed")
        has(a="apps/1", b="apps/3")
        policies.write(grant={"clusters": [f"{namespace}-*"]})
        sync.reports("Synced")

        sync.ask("rollback", to=2)
        sync.reports("Held")
        register("b", "4")
        sync.refresh()
        sync.reports("Held")
        has(a="apps/1", b="apps/2")
        sync.ask(overrideHold=True)
        has(a="apps/1", b="apps/4")

        register("b", "3", team="another")
        has(a="apps/1")

        remote = {"path": "apps/1", "destination": {"cluster": "${cluster}"}}
        repository.commit(set_of(repository, "${labels.short}", selected, **remote))
        sync.refresh()
        assert "destination.cluster" in sync.reports("NotAllowed")
    finally:
        for name in "ab":
            cluster.request("DELETE", f"{API}/clusters/{namespace}-{name}")
