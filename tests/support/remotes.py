"""Two more real API servers beside the shared cluster, and Cluster objects that lead to them.

Each is a bare etcd and kube-apiserver, started when first used and kept for the whole run. Nothing runs
pods or deletes namespaces there. A Cluster reaches its server through a relay of its own, so a test can cut
or freeze that connection while other tests carry on.
"""

import base64
import signal
import socket
import threading
from contextlib import suppress

import pytest
import yaml

from forestay.dev.choices import DriverName, Shape
from forestay.dev.cluster import LocalCluster
from forestay.dev.control_plane import ON_LOOPBACK, start_api_server
from forestay.dev.credentials import Credentials
from forestay.dev.settings import Settings
from tests.support.applications import API, ready
from tests.support.cluster import ClusterHandle
from tests.support.versions import KUBERNETES
from tests.support.waiting import eventually

SECRETS = "/api/v1/namespaces/forestay-admin/secrets"
_LIGHT = {"profiling": "false", "enable-priority-and-fairness": "false"}


class Remote(ClusterHandle):
    """A handle as for the shared cluster. `start_forestay()` runs Forestay there too."""

    def __init__(self, folder, is_alone):
        local = LocalCluster(folder, print)
        local.directory.claim()
        with local.directory.locked():
            if not local.directory.state.exists():
                local.directory.state.mkdir(mode=0o700)
                settings = Settings.choose(DriverName.CONTROL_PLANE, shape=Shape(kubernetes=KUBERNETES))
                credentials = Credentials(local.directory.state / "pki")
                credentials.create(settings.api_port)
                settings.write(local.directory.state / "settings.json")
                local.directory.kubeconfig.write_bytes(credentials.kubeconfig("admin").read_bytes())
        super().__init__(local, is_alone)

    def start(self):
        with self.site.directory.locked():
            start_api_server(self.site, [], ON_LOOPBACK | _LIGHT)
        return self

    def stop(self):
        """Kill kube-apiserver itself. Its data stays for `start`."""
        assert self._is_alone(), "other tests would feel this: add @pytest.mark.exclusive, or use cut()"
        self.site.daemons.stop("kube-apiserver", signal.SIGKILL)

    def start_forestay(self):
        with self.site.directory.locked():
            super().start_forestay()

    def find(self, path):
        response = self.request("GET", path)
        assert response.status in (200, 404), response
        return response.json if response.status == 200 else None


class Relay:
    """Passes connections on to a port of the loopback."""

    def __init__(self, target):
        self.target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = []
        self._is_cut = False
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Drop every connection, and each new one."""
        self._is_cut = True
        self._flowing.set()
        while self._sockets:
            _hang_up(self._sockets.pop())

    def freeze(self):
        """Keep connections open, and pass nothing on."""
        self._flowing.clear()

    def mend(self):
        self._is_cut = False
        self._flowing.set()

    def close(self):
        self.cut()
        _hang_up(self._listener)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    if self._is_cut:
                        raise ConnectionError
                    server = socket.create_connection(("127.0.0.1", self.target))
                except OSError:
                    _hang_up(client)
                    continue
                self._sockets += [client, server]
                for pair in ((client, server), (server, client)):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and self._flowing.wait() and not self._is_cut:
                sink.sendall(data)
        _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()


class Joined(Relay):
    """A Cluster object, with its Secret. `remote` is the API server that it leads to."""

    def __init__(self, cluster, name, remote):
        super().__init__(remote.site.settings.api_port)
        self.cluster, self.name, self.remote = cluster, name, remote
        self.path = f"{API}/clusters/{name}"

    def kubeconfig(self, user=None):
        """The administrator's, or with these credentials."""
        config = yaml.safe_load(self.remote.kubeconfig.read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{self.port}"
        config["users"][0]["user"] = user or config["users"][0]["user"]
        return config

    def store(self, config):
        data = {"kubeconfig": base64.b64encode(yaml.safe_dump(config).encode()).decode()}
        metadata = {"name": self.name, "namespace": "forestay-admin"}
        self.cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})

    def label(self, labels):
        """Create the Cluster, or replace its labels."""
        self.cluster.apply(
            {
                "apiVersion": "forestay.dev/v1alpha1",
                "kind": "Cluster",
                "metadata": {"name": self.name, "labels": labels},
                "spec": {"secretRef": {"name": self.name}},
            }
        )

    def reports(self, reason):
        """Wait for this reason on the Ready condition, and return the status."""
        __tracebackhide__ = True

        def look():
            status = self.cluster.get(self.path)["status"]
            assert status.get("conditions"), status
            assert ready(status)["reason"] == reason, status
            return status

        return eventually(look)

    def delete(self):
        assert self.cluster.request("DELETE", self.path).status in (200, 404)


class Clusters:
    def __init__(self, cluster, namespace):
        self._cluster, self._namespace = cluster, namespace
        self._joined = []

    def remote(self, server):
        """The API server `a` or `b`, running."""
        assert server in ("a", "b")
        return Remote(self._cluster.directory / f"remote-{server}", self._cluster._is_alone).start()

    def join(self, server, labels=None, suffix=""):
        """A Cluster called `<the test's namespace>-<server><suffix>`. Every test sees its labels."""
        joined = Joined(self._cluster, f"{self._namespace}-{server}{suffix}", self.remote(server))
        self._joined.append(joined)
        joined.store(joined.kubeconfig())
        joined.label({"forestay.dev/sync": "false"} | (labels or {}))
        return joined

    def delete_all(self):
        self._cluster.restore()
        for joined in self._joined:
            joined.delete()
            self._cluster.request("DELETE", f"{SECRETS}/{joined.name}")
            joined.close()


@pytest.fixture
def clusters(cluster, namespace):
    made = Clusters(cluster, namespace)
    yield made
    made.delete_all()
