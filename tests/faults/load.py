"""Steady writes, watches, syncs and admission requests, with a record of what each was told.

A failed request is noted and may be fine. A broken promise never is.
"""

import http.client
import itertools
import json
import threading
import time
from collections import Counter
from contextlib import contextmanager

from tests.support.applications import API, App, config_map, deployment, secret
from tests.support.waiting import eventually

_PACE_SECONDS = 0.05


class Failed(Exception):
    pass


def succeeded(response):
    if response.status >= 300:
        raise Failed(repr(response))
    return response.json


class Watcher:
    """Follows one object as an informer does: from where it was, and from a new list after a 410."""

    def __init__(self, cluster, collection, name):
        self._cluster, self._collection = cluster, collection
        self._params = {"fieldSelector": f"metadata.name={name}"}
        self.events = []
        self.gaps = []
        """The ranges of versions that a 410 told it that it has missed."""
        self.version = self._list()
        self._is_expired = False

    def _list(self):
        listing = succeeded(self._cluster.request("GET", self._collection, params=self._params))
        return int(listing["metadata"]["resourceVersion"])

    def step(self):
        if self._is_expired:
            self.gaps.append(range(self.version + 1, (version := self._list()) + 1))
            self.version, self._is_expired = version, False
        params = self._params | {"resourceVersion": self.version, "timeoutSeconds": 4}
        with self._cluster.watch(self._collection, params=params, timeout=20) as stream:
            if stream.status != 200:
                self._is_expired = stream.status == 410
                raise Failed(f"a watch got {stream.status}")
            for event in stream:
                if event["type"] == "ERROR":
                    self._is_expired = event["object"]["code"] == 410
                    raise Failed(f"a watch got {event['object']}")
                version = int(event["object"]["metadata"]["resourceVersion"])
                assert version > self.version, f"a watch repeated {version} after {self.version}"
                assert event["type"] != "DELETED", f"deleted: {event['object']['metadata']['name']}"
                self.version = version
                self.events.append(event["object"])

    def has_heard_of(self, versions):
        seen = {int(each["metadata"]["resourceVersion"]) for each in self.events}
        missed = [each for each in versions if each not in seen and not any(each in gap for gap in self.gaps)]
        assert not missed, f"a watch skipped {missed} without a 410"


class Load:
    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace
        self.app, self.counter = App(cluster, namespace, "web"), App(cluster, namespace, "counter")
        self.failures, self.broken = [], []
        self.successes = Counter()
        self._acknowledged = []
        self._possible = {"0"}
        self._numbers, self._releases = itertools.count(1), itertools.count(1)
        self._stopping = threading.Event()
        self._threads = []

    def deploy(self):
        """A Helm chart with a running pod, a Kustomize folder, and a Policy for the webhooks to enforce."""
        cluster, namespace, url = self.cluster, self.namespace, self.cluster.repository_url
        cluster.namespace(namespace)
        files = {
            "web/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}",
            "web/templates/web.yaml": json.dumps(deployment("web", cluster.image("web:1")), indent=1),
            "counter/kustomization.yaml": "{configMapGenerator: [{name: fixed, literals: [a=b]}]}",
        }
        cluster.commit(files | self._release(0))
        trust = secret(
            "git", {"namespace": namespace}, **{"ca.crt": cluster.git_authority.certificate.decode()}
        )
        cluster.apply(trust)
        repository = {"repoURL": url, "secretRef": {"name": "git"}}
        chart = repository | {"chart": {"path": "web"}}
        policy = {"automated": True, "prune": True, "stabilityWindow": "1s"}
        for kind, name, spec in (
            (
                "Policy",
                namespace,
                {"namespaces": [namespace], "images": ["localhost:5000/**"], "grant": {"endpoints": [url]}},
            ),
            ("Application", "web", {"source": chart, "syncPolicy": policy}),
            ("Application", "counter", {"source": repository | {"path": "counter"}}),
        ):
            metadata = {"name": name, "labels": {"count": "0"}}
            metadata |= {"namespace": namespace} if kind == "Application" else {}
            cluster.apply(
                {"apiVersion": "forestay.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}
            )
        self.counter.ask()
        self.counter.synced()
        self.app.reports("Synced")
        cluster.kubectl("wait", f"policy/{namespace}", "--for=condition=Ready")
        self.uids = self.workloads()

    def _release(self, number):
        return {"web/templates/release.yaml": json.dumps(config_map("release", number=str(number)), indent=1)}

    def workloads(self):
        listed = self.cluster.kubectl(
            "get", "deployments,pods,configmaps", "-n", self.namespace, "-o", "json"
        )
        objects = json.loads(listed.stdout)["items"]
        return {(each["kind"], each["metadata"]["name"]): each["metadata"]["uid"] for each in objects}

    @contextmanager
    def running(self):
        """On leaving, checks every promise."""
        self._acknowledged, self._possible = (
            [],
            {self.cluster.get(self.counter.path)["metadata"]["labels"]["count"]},
        )
        self._objects = Watcher(self.cluster, f"{API}/namespaces/{self.namespace}/applications", "counter")
        self._delivered = Watcher(self.cluster, f"/api/v1/namespaces/{self.namespace}/configmaps", "release")
        self._stopping.clear()
        self._steps = {
            "write": self._write,
            "watch": self._objects.step,
            "sync": self._sync,
            "admit": self._admit,
            "observe": self._delivered.step,
        }
        threads = [
            threading.Thread(target=self._repeat, args=each, daemon=True) for each in self._steps.items()
        ]
        for thread in threads:
            thread.start()
        try:
            self.progress("write", "sync", "admit")
            yield self
            self.progress("write", "sync", "admit")
            acknowledged = list(self._acknowledged)
            eventually(lambda: self._objects.version >= acknowledged[-1])
        finally:
            self._stopping.set()
            for thread in threads:
                thread.join(80)
            print(f"{dict(self.successes)} succeeded, and {len(self.failures)} failed")
        assert not self.broken, self.broken
        self._objects.has_heard_of(acknowledged)
        numbers = [int(each["data"]["number"]) for each in self._delivered.events]
        assert numbers == sorted(numbers), "an old release was applied over a newer one"
        assert self.workloads() == self.uids, "a delivered object was deleted or replaced"

    @contextmanager
    def flawless(self):
        """No request may fail inside the block."""
        self.progress("write", "watch", "admit")
        before = len(self.failures)
        yield
        self.progress("write", "watch", "admit")
        assert not self.failures[before:], self.failures[before:]

    def progress(self, *names, steps=2):
        """Wait until each has done a whole step that began after now."""
        __tracebackhide__ = True
        before = self.successes.copy()

        def check():
            for name in names:
                assert self.broken or self.successes[name] >= before[name] + steps, (name, self.failures[-3:])

        eventually(check, 120)
        assert not self.broken, self.broken

    def _repeat(self, name, step):
        while not self._stopping.wait(_PACE_SECONDS):
            try:
                step()
            except (Failed, OSError, http.client.HTTPException, json.JSONDecodeError) as error:
                self.failures.append((time.strftime("%T"), name, str(error)[:400]))
                self._stopping.wait(0.3)
            except Exception as error:
                self.broken.append((name, repr(error)))
            else:
                self.successes[name] += 1

    def _write(self):
        held = succeeded(self.cluster.request("GET", self.counter.path))["metadata"]["labels"]["count"]
        assert held in self._possible, f"lost a write: read {held}, not one of {self._possible}"
        count = str(next(self._numbers))
        self._possible.add(count)  # a write that fails may still happen
        written = succeeded(
            self.cluster.request("PATCH", self.counter.path, {"metadata": {"labels": {"count": count}}})
        )
        self._possible = {count}
        self._acknowledged.append(int(written["metadata"]["resourceVersion"]))

    def _sync(self):
        number = next(self._releases)
        self.cluster.commit(self._release(number))
        succeeded(self.app.call("sync"))
        while not (self._delivered.events and int(self._delivered.events[-1]["data"]["number"]) >= number):
            if self._stopping.wait(_PACE_SECONDS):
                return
        self._stopping.wait(1)

    def _admit(self):
        pod = {
            "metadata": {"name": "probe"},
            "spec": {"containers": [{"name": "a", "image": "example.com/a:1"}]},
        }
        response = self.cluster.request("POST", f"/api/v1/namespaces/{self.namespace}/pods?dryRun=All", pod)
        assert response.status >= 300, "a pod that the Policy forbids was admitted"
        if response.status != 403:
            raise Failed(repr(response))
        self._stopping.wait(0.1)
