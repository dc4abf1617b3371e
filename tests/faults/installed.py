"""Forestay in pods, and the things that can befall it there. Nothing here depends on the driver."""

import base64
import json
import sys
from contextlib import contextmanager
from pathlib import Path

from forestay.dev.in_cluster import local_values
from forestay.dev.network import node_ids
from forestay.install.pki import Authority
from forestay.install.progress import APPS, CORE, rollout_lag
from tests.support.applications import API
from tests.support.cluster import ClusterHandle
from tests.support.waiting import eventually

SYSTEM = "--namespace=forestay-system"
BENCH = "/api/v1/namespaces/bench"
GIT_HOST = "bench.bench.svc"
WORKLOADS = {
    "api": "deployments/forestay-api",
    "controllers": "deployments/forestay-controllers",
    "setup": "deployments/forestay-setup",
    "etcd": "statefulsets/forestay-etcd",
}

# The local kubelet updates a mounted Secret within 8 s, and Forestay reads it within 5 more.
_QUICK = {"node": "16s", "kind": "120s"}
_SIGNAL = """
import os, pathlib, re, signal, sys
container, name = sys.argv[1:]
for process in pathlib.Path("/proc").glob("[0-9]*"):
    try:
        groups, status = (process / "cgroup").read_text(), (process / "status").read_text()
    except OSError:
        continue
    if container in groups and re.search(r"(?m)^NSpid:.*\\t1$", status):
        sys.exit(os.kill(int(process.name), signal.Signals[name]))
sys.exit("no such container")
"""


class Installed(ClusterHandle):
    def __init__(self, local):
        super().__init__(local)
        self.local = local
        self.git_authority = Authority.create("git")
        self.images = local_values(self.site, local.host)
        self.values = self.images | {
            "api": {"shutdownDelaySeconds": 6},
            "certificates": {"settleTime": _QUICK[self.site.settings.driver]},
        }

    def command(self, *arguments, **options):
        __tracebackhide__ = True
        return self.run(sys.executable, "-m", "forestay.cli", *arguments, timeout=400, **options)

    def values_file(self, **changes):
        file = self.site.directory.state / "values.json"
        file.write_text(json.dumps(self.values | changes))
        return file

    @contextmanager
    def on_first_node(self):
        """For pods that must outlast whatever befalls the other nodes."""
        others = [node.name for node in node_ids(self.site.settings.nodes)[1:]]
        for name in others:
            self.kubectl("cordon", name)
        yield
        if others:
            eventually(lambda: not self.get("/api/v1/pods?fieldSelector=spec.nodeName%3D")["items"])
            self.kubectl("uncordon", *others)

    def start_bench(self):
        """A pod that serves Git, and sees the node's processes. It may signal only its own user's."""
        source = Path(__file__).with_name("git_server.py").read_text()
        container = {"name": "bench", "image": self.values["image"], "command": ["python", "-c", source]}
        identity = self.git_authority.issue("git", hosts=[GIT_HOST])
        container["env"] = [{"name": "IDENTITY", "value": (identity.certificate + identity.key).decode()}]
        container["readinessProbe"] = {"tcpSocket": {"port": 8443}, "periodSeconds": 1}
        spec = {"hostPID": True, "terminationGracePeriodSeconds": 1, "containers": [container]}
        metadata = {"name": "bench", "namespace": "bench", "labels": {"app": "bench"}}
        service = {"selector": metadata["labels"], "ports": [{"port": 443, "targetPort": 8443}]}
        self.namespace("bench")
        self.apply(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec},
            {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
        )

    @property
    def repository_url(self):
        eventually(lambda: is_ready(self.get(f"{BENCH}/pods/bench")), 120)
        return f"https://{GIT_HOST}/repository.git"

    def commit(self, files):
        response = self.request("PUT", f"{BENCH}/pods/https:bench:8443/proxy/", files)
        assert response.status == 200, response

    def namespace(self, name):
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        eventually(lambda: self.get(f"/api/v1/namespaces/{name}/serviceaccounts/default"))

    def pods(self, component):
        selector = {"labelSelector": f"app.kubernetes.io/component={component}"}
        return self.get(f"{CORE}/pods", params=selector)["items"]

    def secret(self, name):
        return {
            key: base64.b64decode(text) for key, text in self.get(f"{CORE}/secrets/{name}")["data"].items()
        }

    def signal(self, pod, name):
        """To the first process of the pod's container, found by the container's id."""
        container = pod["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
        self.kubectl("exec", "--namespace=bench", "bench", "--", "python", "-c", _SIGNAL, container, name)

    def kill(self, *pods):
        """Returns once each has been started again."""
        for pod in pods:
            self.signal(pod, "SIGKILL")
        for pod in pods:
            path = f"{CORE}/pods/{pod['metadata']['name']}"
            eventually(lambda path=path, pod=pod: restarts(self.get(path)) > restarts(pod), 120)

    @contextmanager
    def paused(self, pod):
        self.signal(pod, "SIGSTOP")
        try:
            yield
        finally:
            self.signal(pod, "SIGCONT")

    def roll(self, *components):
        before = {pod["metadata"]["uid"] for each in components for pod in self.pods(each)}
        self.kubectl("rollout", "restart", SYSTEM, *(WORKLOADS[each] for each in components))

        def replaced():
            assert not before & {pod["metadata"]["uid"] for each in components for pod in self.pods(each)}

        eventually(replaced, 240)
        self.settle()

    def scale_etcd(self, members):
        self.kubectl("scale", SYSTEM, WORKLOADS["etcd"], f"--replicas={members}")
        eventually(lambda: len(self.pods("etcd")) == members)

    def wipe_etcd(self):
        self.scale_etcd(0)
        self.kubectl("delete", "persistentvolumeclaims", SYSTEM, "--all")
        self.scale_etcd(3)
        eventually(lambda: not rollout_lag(self.get(f"{APPS}/{WORKLOADS['etcd']}")), 120)

    def rotate(self, secret):
        self.kubectl("annotate", "secret", SYSTEM, secret, "forestay.dev/rotate=now")

    def rotated(self, secret, old):
        """Wait until `old`, an earlier state of the Secret, has nothing in common with it."""

        def check():
            now = self.secret(secret)
            assert now["tls.crt"] != old["tls.crt"] and old["ca.crt"] not in now["ca.crt"]

        eventually(check, 600)

    def settle(self):
        def check():
            for component, workload in WORKLOADS.items():
                assert not rollout_lag(self.get(f"{APPS}/{workload}")), workload
                assert all(map(is_ready, self.pods(component))), component
            self.get(f"{API}/policies")

        eventually(check, 180)

    def describe(self):
        """For the report of a failed test."""
        parts = [self.kubectl("get", "pods", "--all-namespaces", "--output=wide", check=False).stdout]
        for component in WORKLOADS:
            selector = f"--selector=app.kubernetes.io/component={component}"
            log = self.kubectl("logs", SYSTEM, selector, "--prefix", "--tail=2000", check=False).stdout
            parts += [line[:400] for line in log.splitlines() if "audit" not in line][-60:]
        return "\n".join(parts)


def is_ready(pod):
    return all(each["ready"] for each in pod["status"].get("containerStatuses", [{"ready": False}]))


def restarts(pod):
    return pod["status"]["containerStatuses"][0]["restartCount"]
