"""Make Syncs in the cluster. A Sync is read and called as an Application is."""

import secrets

import pytest

from tests.support.applications import API, App, ready
from tests.support.waiting import eventually


def own_kind(kind, name, namespace=None, **spec):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": "forestay.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def namespace_object(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


class Sync(App):
    def __init__(self, cluster, namespace, name):
        super().__init__(cluster, namespace, name)
        self.path = f"{API}/namespaces/{namespace}/syncs/{name}"

    def events(self):
        params = {"fieldSelector": f"involvedObject.name={self.name},involvedObject.kind=Sync"}
        events = self.cluster.get(f"/api/v1/namespaces/{self.namespace}/events", params=params)["items"]
        return [(event["reason"], event["message"]) for event in events]

    def follows(self, revision):
        """Have the source checked now, and wait until `revision` is synced."""
        __tracebackhide__ = True
        self.refresh()
        return self.synced(revision)

    def status_in(self, cluster):
        return self.read(f"status?cluster={cluster}")["status"]

    def reports_in(self, cluster, reason, revision=None):
        """Wait for this reason in one cluster of a fleet, and return that cluster's status."""
        __tracebackhide__ = True

        def look():
            status = self.status_in(cluster)
            assert status.get("conditions"), status
            assert ready(status)["reason"] == reason, status
            assert revision in (None, status["sync"].get("revision")), status
            return status

        return eventually(look)


class Syncs:
    def __init__(self, cluster, namespace, repository, policies):
        self._cluster, self._namespace = cluster, namespace
        self._repository, self._policies = repository, policies
        self._made, self._namespaces = [], []

    def create(self, name="config", *, namespace=None, source=None, policy=None, **spec):
        """By default from the root of the test's repository. `policy` is `syncPolicy`."""
        sync = Sync(self._cluster, namespace or self._namespace, name)
        self._made.append(sync)
        spec["source"] = {"repoURL": self._repository.url, **(source or {})}
        spec["syncPolicy"] = {"stabilityWindow": "0s", "interval": "1h", **(policy or {})}
        self._cluster.apply(own_kind("Sync", name, sync.namespace, **spec))
        return sync

    def root(self, name="root", **spec):
        """A root Sync in the test's namespace, with its grant."""
        self._policies.write("-root", grant={"root": True})
        return self.create(name, scope="root", **spec)

    def new_namespace(self):
        """The name of one that does not exist yet, and is deleted after the test."""
        self._namespaces.append(f"t-synced-{secrets.token_hex(3)}")
        return self._namespaces[-1]

    def delete_all(self):
        self._cluster.restore()
        for sync in self._made:
            sync.orphan()
        for name in self._namespaces:
            self._cluster.request("DELETE", f"/api/v1/namespaces/{name}")


@pytest.fixture
def syncs(cluster, namespace, repository, policies):
    """Needs the fixture `policies`. The interval is long, so a test asks for each source check."""
    made = Syncs(cluster, namespace, repository, policies)
    yield made
    made.delete_all()
