"""The controller dies between each pair of its writes, and the next one finishes the work.

The real controller runs in this process, against the real etcd and cluster. Its writes pass one at a time,
so dying just before one leaves the same state as dying just after the one before.
"""

import asyncio
import copy
from contextlib import suppress
from itertools import count

from forestay.admission.chain.chain import Chain
from forestay.api.ledger import CONTENT_RECORDS, LEDGER_RECORD, Content, Ledger
from forestay.api.limits import Limits
from forestay.apiserver.kinds.application import ApplicationStrategy
from forestay.apiserver.registry import Registry
from forestay.controllers.application.reconciler import Applications
from forestay.controllers.delivery.controller import DeliveryController
from forestay.delivery.clouds.logins import CloudLogins
from forestay.delivery.clusters.pool import Connections
from forestay.delivery.engine.fleet import FleetSettings
from forestay.delivery.render.renderer import Renderer
from forestay.kube.client import Cluster
from forestay.storage.records import Owner
from tests.controllers.application.deleting import find
from tests.support.applications import ready
from tests.support.waiting import eventually_async

# Without running a pod, a Job of no completions succeeds and one with no time fails.
TEMPLATE = """
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {round: "{{ .Values.round }}"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "only-{{ .Values.round }}"}
---
apiVersion: batch/v1
kind: Job
metadata: {name: hook, annotations: {helm.sh/hook: "post-install,post-upgrade"}}
spec:
  parallelism: 0
  {{ if .Values.broken }}activeDeadlineSeconds: 0{{ else }}completions: 0{{ end }}
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: "localhost:5000/absent:1"}]}}
{{ if .Values.staged }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: account, labels: {round: "{{ .Values.round }}"}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: frozen, annotations: {forestay.dev/wave: "1", forestay.dev/replace: "true"}}
immutable: true
data: {round: "{{ .Values.round }}"}
{{ end }}
"""
CHART = {"Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n", "templates/all.yaml": TEMPLATE}
COLLECTIONS = [("api/v1", "configmaps"), ("api/v1", "serviceaccounts"), ("apis/batch/v1", "jobs")]


class Life:
    """One run of the controller. Once `allowance` is spent it dies, and nothing more is written."""

    def __init__(self):
        self.allowance = None
        self.died_before = None
        self.task = None
        self._one_at_a_time = asyncio.Lock()

    async def write(self, store, send):
        async with self._one_at_a_time:
            if not self.died_before and self.allowance is not None:
                if store == "cluster" or not self.allowance["cluster"]:
                    self.allowance[store] -= 1
                if self.allowance[store] < 0:
                    self.died_before = store
                    self.task.cancel()
            if self.died_before:
                raise asyncio.CancelledError
            return await send()


class MortalCluster(Cluster):
    async def request(self, method, path, body=None, **options):
        def send():
            return Cluster.request(self, method, path, body, **options)

        is_dry_run = "dryRun" in (options.get("params") or {})
        if method == "GET" or is_dry_run or (path.endswith("/events") and not self.life.died_before):
            return await send()
        answer = await self.life.write("cluster", send)
        name = path.rpartition("/")[2]
        if method == "DELETE":
            self.deleted.append(name)
        elif name == "hook" or name.startswith("hook-"):
            self.hook_runs.add(answer["metadata"]["uid"])
        return answer


class Controllers:
    """Runs one controller after another. They share only what a restart would keep."""

    def __init__(self, cluster, storage, client, index, cache_dir):
        self._cluster, self._storage, self._client, self._index = cluster, storage, client, index
        self._cache_dir = cache_dir
        strategy = ApplicationStrategy(index, storage, Limits())
        self._registry = Registry(strategy, storage, Chain(client, Limits()), Limits())
        self.life = self.cluster_writes = None
        self.lives = {}
        self.deleted, self.hook_runs = client.deleted, client.hook_runs = [], set()

    async def restart(self):
        await self.stop()
        life = self.life = Life()
        client = copy.copy(self._client)
        client.life = life
        renderer = Renderer(self._cache_dir, Limits(), True)
        connections = Connections(client, self._storage.cache, Limits(), CloudLogins(client))
        applications = DeliveryController(
            FleetSettings("default", 5),
            self._storage,
            connections,
            self._index,
            renderer,
            [Applications(self._registry, client, "default")],
            16,
        )

        async def lead():
            async with self._storage.leases.hold("applications", "test", ttl=60) as fence:
                self.lives[fence] = life
                async with applications.term(fence), asyncio.TaskGroup() as tasks:
                    for run_shard in applications.shards().values():
                        tasks.create_task(run_shard(fence))

        life.task = asyncio.create_task(lead())

    async def stop(self):
        if self.life:
            if not self.life.died_before:
                self.life.task.cancel()
            with suppress(asyncio.CancelledError):
                await self.life.task

    async def die_at_each_point(self, apps, begin, is_finished):
        """Yields after each round: `begin` gave work, the controller died in it, and the next finished it.

        A point is so many writes to the cluster, then so many to etcd. That reaches both sides of every
        write to the cluster, however often a wait made the controller store its progress.
        """
        to_cluster = to_etcd = 0
        for number in count(1):
            self.deleted.clear()
            self.hook_runs.clear()
            life = self.life
            life.allowance = {"cluster": to_cluster, "etcd": to_etcd}
            print(f"round {number} dies after {life.allowance}")
            begin(number)
            await eventually_async(lambda life=life: life.died_before or is_finished())
            if died_before := life.died_before:
                await self.stop()
                known = {name for app in apps for name in await self.inventory(app)}
                assert self.live(apps[0]).keys() <= known
                await self.restart()
                await eventually_async(is_finished)
            self.life.allowance, self.cluster_writes = None, to_cluster
            yield number
            if not died_before:
                return
            to_cluster, to_etcd = (
                (to_cluster + 1, 0) if died_before == "cluster" else (to_cluster, to_etcd + 1)
            )

    def live(self, app):
        """The objects that Forestay has written, by name."""
        managed = {"labelSelector": "forestay.dev/managed"}
        paths = [f"/{group}/namespaces/{app.namespace}/{plural}" for group, plural in COLLECTIONS]
        items = [item for path in paths for item in self._cluster.get(path, params=managed)["items"]]
        return {item["metadata"]["name"]: item for item in items}

    async def outgrow(self, app, number):
        """Leave a stored revision as an upgrade of the cluster would: with too old a `kubeVersion`."""
        await self.stop()
        records, key = self._storage.records, self._registry.key(app.namespace, app.name)
        owner = Owner(key, self._cluster.get(app.path)["metadata"]["uid"])
        ledger = Ledger.model_validate_json((await records.read(owner, LEDGER_RECORD)).data)
        name = CONTENT_RECORDS + ledger.revision(number).content
        content = Content.model_validate_json((await records.read(owner, name)).data)
        content.releases[0].kube_version = "<1.20.0"
        await records.write(owner, name, content.model_dump_json().encode())
        await self.restart()

    async def inventory(self, app):
        body = find(self._cluster, app.path)
        owner = body and Owner(self._registry.key(app.namespace, app.name), body["metadata"]["uid"])
        record = owner and await self._storage.records.read(owner, LEDGER_RECORD)
        entries = Ledger.model_validate_json(record.data).inventory if record else ()
        return {entry.name: entry.uid for entry in entries}


def reports(app, reason):
    def check():
        body = app.cluster.get(app.path)
        status = body["status"]
        is_current = status["observedGeneration"] == body["metadata"]["generation"]
        return is_current and "operation" not in status and ready(status)["reason"] == reason

    return check


def with_values(**values):
    return {"chart": {"path": ".", "inlineValues": values}}


def uids(objects):
    return {name: each["metadata"]["uid"] for name, each in objects.items()}
