"""Two real controller replicas on one etcd."""

import base64
import json
import os
import signal
from collections import Counter
from itertools import count

import pytest

from forestay.api.acting import leased_until
from forestay.api.errors import StatusError
from forestay.controllers.delivery.shards import SHARDS, Placement, shard_lease
from forestay.dev.https import Endpoint
from forestay.kube.client import Cluster
from tests.support.applications import config_map, ready
from tests.support.repository import Repository
from tests.support.waiting import eventually

OWNER = "forestay.dev/owner"


class Pair:
    """The cluster's own Forestay, and a second replica."""

    def __init__(self, cluster, second, folder):
        self.cluster, self.first, self.second = cluster, cluster.forestay, second
        self._folder, self._numbers = folder, count()
        site = cluster.site
        files = site.credentials.authority("forestay-etcd"), site.credentials.identity("forestay-etcd-client")
        self._etcd = Endpoint(site.settings.forestay_etcd_ports[0], *files)

    def _leases(self):
        keys = {"key": b"/forestay/leases/", "range_end": b"/forestay/leases0"}
        request = json.dumps({name: base64.b64encode(key).decode() for name, key in keys.items()})
        return self._etcd.request("POST", "/v3/kv/range", request.encode(), []).json

    def holders(self):
        """The process that has each piece of work."""
        entries = [
            [base64.b64decode(each[part]).decode() for part in ("key", "value")]
            for each in self._leases()["kvs"]
        ]
        return {
            key.split("/")[-1]: int(value.split("/")[-1]) for key, value in entries if "replica:" not in key
        }

    def revision(self):
        return self._leases()["header"]["revision"]

    def shared_by(self, *replicas):
        def look():
            holders = self.holders()
            shards = Counter(holders.pop(shard_lease(number), None) for number in range(SHARDS))
            assert shards == {each.pid: SHARDS // len(replicas) for each in replicas}
            others = Counter(holders.values())
            assert others.keys() == shards.keys()
            assert max(others.values()) - min(others.values()) <= 1

        eventually(look)

    def repository_of(self, replica):
        """A new one, whose followers that replica runs."""
        holders = self.holders()
        while True:
            path = self._folder / str(next(self._numbers))
            body = {"metadata": {}, "spec": {"source": {"repoURL": path.as_uri()}}}
            if holders[shard_lease(Placement.of(body).wanted)] == replica.pid:
                return Repository(path)

    def who_said(self, text):
        return [each for each in (self.first, self.second) if text in each.log]


@pytest.fixture
def pair(cluster, tmp_path):
    with cluster.replica(role="controllers") as second:
        made = Pair(cluster, second, tmp_path)
        made.shared_by(made.first, second)
        yield made
        second.stop()
    made.shared_by(made.first)


def at(repository, path="."):
    return {"repoURL": repository.url, "path": path}


def identity(apps, name):
    metadata = apps.live("configmaps", name)["metadata"]
    return metadata["annotations"][OWNER].split("/")[-1], metadata["uid"]


@pytest.mark.exclusive
def test_units_in_different_replicas_respect_each_other(pair, apps, syncs, namespace, policies):
    here, there = pair.repository_of(pair.first), pair.repository_of(pair.second)
    first = here.commit({"a.yaml": [config_map("mine"), config_map("shared"), config_map("left")]})
    second = there.commit({"a.yaml": config_map("yours")})
    owner = syncs.create("owner", source=at(here), policy={"deletionPolicy": "delete"})
    rival = apps.create("rival", source=at(there), automated=True, prune=True)
    owner.synced(first), rival.synced(second)
    eventually(lambda: pair.who_said(f"Synced revision 1 ({first})") == [pair.first])
    eventually(lambda: pair.who_said(f"Synced revision 1 ({second})") == [pair.second])
    shared, left = identity(apps, "shared"), identity(apps, "left")

    # The first keeps what both declare, and both say so.
    there.commit({"a.yaml": [config_map("yours"), config_map("shared"), config_map("left")]})
    rival.refresh()
    assert f"Sync {namespace}/owner" in rival.reports("Conflict")
    conflicts = owner.refresh()["conflicts"]
    assert {(each["name"], each["kept"]) for each in conflicts} == {("shared", True), ("left", True)}
    assert identity(apps, "shared") == shared

    # What it lets go of is not pruned, since the other declares it.
    third = here.commit({"a.yaml": [config_map("mine"), config_map("left")]})
    owner.refresh()
    owner.until(lambda status: status["sync"]["revision"] == third and "operation" not in status)
    rival.until(lambda status: "left" in status["error"] and "shared" not in status["error"])
    owner.delete()
    rival.until(lambda status: "left it behind, and not from this source" in status["error"])
    rival.patch(syncPolicy={"adopt": True})
    rival.synced()
    eventually(lambda: apps.live("configmaps", "mine") is None)
    assert [identity(apps, "shared"), identity(apps, "left")] == [("rival", shared[1]), ("rival", left[1])]

    # A namespace stays while a unit of the other replica has something in it.
    inner = f"{namespace}-inner"
    policies.write(grant={"allow": {"namespaces": [inner], "clusterResources": ["Namespace"]}})
    space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": inner}}
    here.commit({"space/a.yaml": [space, config_map("anchor")]})
    there.commit({"guest/a.yaml": config_map("guest")})
    allow = {"allow": {"clusterResources": ["Namespace"]}}
    options = {"automated": True, "prune": True, "pruneNamespaces": True}
    host = apps.create("host", source=at(here, "space"), spec=allow, **options)
    host.synced()
    guest = apps.create(
        "guest", source=at(there, "guest"), spec={"destination": {"namespace": inner}}, automated=True
    )
    guest.synced()
    here.commit({"space/a.yaml": config_map("anchor")})
    host.refresh()
    host.until(lambda status: f"Application {namespace}/guest" in status["orphaned"][0]["message"])
    assert "deletionTimestamp" not in pair.cluster.get(f"/api/v1/namespaces/{inner}")["metadata"]
    pair.cluster.request("DELETE", f"/api/v1/namespaces/{inner}")


@pytest.mark.long
@pytest.mark.exclusive
def test_work_moves_with_a_repository_a_freeze_and_a_stop(pair, cluster, apps, namespace):
    here, there = pair.repository_of(pair.first), pair.repository_of(pair.second)
    here.commit({"a.yaml": config_map("settings", v="here")})
    there.commit({"a.yaml": config_map("settings", v="there")})
    app = apps.create(source=at(here), automated=True, prune=True)
    shards = {app.synced()["shard"]}
    uid = identity(apps, "settings")

    for repository in [there, here] * 5 + [there]:  # faster than it can follow
        app.patch(source=at(repository))
    shards.add(app.synced(there.git("rev-parse", "HEAD"))["shard"])
    assert {pair.holders()[shard_lease(each)] for each in shards} == {pair.first.pid, pair.second.pid}
    assert (identity(apps, "settings"), apps.live("configmaps", "settings")["data"]) == (uid, {"v": "there"})
    for replica in (pair.first, pair.second):  # two that ran it at once would trip over each other's ledger
        assert f"{namespace}/web waits for storage" not in replica.log

    # A replica that wakes after its lease finds what looks like drift, and must leave it.
    app.until(lambda status: ready(status)["status"] == "True")
    path = f"/api/v1/namespaces/{namespace}/configmaps"
    os.kill(pair.second.pid, signal.SIGSTOP)
    try:
        newer = there.commit({"a.yaml": config_map("settings", v="newer")})
        app.refresh()
        app.synced(newer)
        pair.shared_by(pair.first)
        version = apps.live("configmaps", "settings")["metadata"]["resourceVersion"]
    finally:
        os.kill(pair.second.pid, signal.SIGCONT)
    pair.shared_by(pair.first, pair.second)
    app.refresh()
    assert cluster.get(f"{path}/settings")["metadata"]["resourceVersion"] == version

    # Nothing is written while nothing changes.
    revisions = []
    eventually(
        lambda: revisions.append(pair.revision()) or (len(revisions) > 16 and len(set(revisions[-8:])) == 1)
    )

    pid = pair.second.pid
    pair.second.stop()
    assert pid not in pair.holders().values()  # given back, and not left to expire
    last = there.commit({"a.yaml": config_map("settings", v="last")})
    app.refresh()
    app.synced(last)


async def test_the_client_writes_nothing_after_its_lease(kubernetes, namespace):
    client, path = await Cluster.connect(kubernetes.kubeconfig), f"/api/v1/namespaces/{namespace}/configmaps"
    try:
        with leased_until(lambda: 0):
            with pytest.raises(StatusError, match="lease has run out"):
                await client.request("POST", path, config_map("late"))
            assert await client.find(f"{path}/late") is None
    finally:
        await client.close()
