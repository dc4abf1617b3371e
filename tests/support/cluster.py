"""What the `kubernetes` and `cluster` fixtures give to a test."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

from forestay.dev import server
from forestay.dev.applying import apply_all
from forestay.dev.choices import Behaviour
from forestay.dev.https import Endpoint
from forestay.dev.settings import free_ports
from tests.support.http import Client


class ClusterHandle(Client):
    """`request` and `watch` go through kube-apiserver, as the administrator unless `user` is given."""

    def __init__(self, local, is_alone=lambda: True):
        self._local = local
        self._is_alone = is_alone
        self.site = local.site
        super().__init__(self.site.api, "Impersonate-User", "Impersonate-Group")
        self.directory = local.directory.path
        self.kubeconfig = local.directory.kubeconfig
        self.runs_pods = local.driver.runs_pods
        self.forestay = Replica(self.site, server.FORESTAY, self.site.settings.forestay_port)
        self._is_disturbed = self._has_extra_flags = False

    def run(self, program, *arguments, input=None, check=True, cwd=None, timeout=180):
        """Run helm, flux, kubectl or any program against the cluster. Returns a CompletedProcess of text."""
        __tracebackhide__ = True
        command = [str(part) for part in (program, *arguments)]
        if input is not None and not isinstance(input, str):
            input = "\n".join(map(json.dumps, input if isinstance(input, list) else [input]))
        result = subprocess.run(
            command,
            input=input or "",
            env=self.environment,
            cwd=cwd,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        if check and result.returncode:
            raise AssertionError(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
        return result

    def kubectl(self, *arguments, user=None, groups=(), **options):
        __tracebackhide__ = True
        identity = [f"--as={user}"] if user else []
        identity += [f"--as-group={group}" for group in groups]
        return self.run("kubectl", *identity, *arguments, **options)

    @property
    def environment(self):
        home = self.site.directory.state / "clients"
        return {
            **os.environ,
            "PATH": f"{self.site.tools}{os.pathsep}{os.environ['PATH']}",
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(home / "kubectl"),
            **{f"HELM_{kind}_HOME": str(home / "helm") for kind in ("CACHE", "CONFIG", "DATA")},
        }

    def apply(self, *objects):
        """Server-side apply as the administrator. Returns the objects as stored; a refusal raises."""
        return apply_all(self.endpoint, objects)

    def get(self, path, **options):
        """The JSON at `path`, which must exist."""
        __tracebackhide__ = True
        response = self.request("GET", path, **options)
        assert response.status == 200, f"GET {path}: {response!r}"
        return response.json

    def image(self, name_and_tag, behaviour="good"):
        """Returns `localhost:5000/NAME:TAG`. The node caches by tag, so give each behaviour its own."""
        return self._local.driver.push_image(name_and_tag, Behaviour(behaviour))

    def expose(self, port):
        """Let kube-apiserver reach a server on this machine's 127.0.0.1:`port`, at the same address."""
        self._local.driver.expose(port)

    def start_forestay(self, *arguments):
        """Start Forestay and its etcd if they are down, with extra flags, and wait for the API."""
        if arguments:
            self.stop_forestay()
            self._has_extra_flags = True
        self._local.start_forestay(arguments)

    def stop_forestay(self):
        self._disturb()
        self.forestay.stop()

    def kill_forestay(self):
        self._disturb()
        self.forestay.kill()

    def start_etcd(self):
        """Start Forestay's etcd on the same data. If Forestay is running, wait for its API too."""
        server.start_etcd(self.site)
        if self.forestay.is_running:
            server.wait_for_api(self.site)

    def stop_etcd(self):
        self._disturb()
        self.site.daemons.stop(server.ETCD)

    def kill_etcd(self):
        self._disturb()
        self.site.daemons.stop(server.ETCD, signal.SIGKILL)

    @contextmanager
    def replica(self, *arguments, role="api"):
        """Another Forestay on the same etcd, which only direct requests reach."""
        [port] = free_ports(1)
        replica = Replica(self.site, f"forestay-replica-{port}", port)
        try:
            server.start_replica(self.site, replica.name, port, role, arguments)
            yield replica
        finally:
            self.site.daemons.kill(replica.name)

    def _disturb(self):
        assert self._is_alone(), "other tests would feel this: add @pytest.mark.exclusive"
        self._is_disturbed = True

    def restore(self):
        """Undo what a test did to Forestay's processes, so that the next test finds them as usual."""
        has_crashed = not self._is_disturbed and not self.forestay.is_running
        if self._has_extra_flags:
            server.start_etcd(self.site)
            self.forestay.stop()
        if self._is_disturbed or has_crashed:
            self._local.start_forestay()
        self._is_disturbed = self._has_extra_flags = False
        assert not has_crashed, "Forestay exited by itself during this test"


class Replica(Client):
    """One Forestay process. Requests go straight to it with the front proxy's certificate."""

    def __init__(self, site, name, port):
        self.name = name
        self.port = port
        self.authority = site.credentials.authority("forestay")
        self.front_proxy = site.credentials.identity("front-proxy")
        self.log_file = site.daemons.log(name)
        self._daemons = site.daemons
        endpoint = Endpoint(port, self.authority, self.front_proxy)
        super().__init__(endpoint, "X-Remote-User", "X-Remote-Group", ("admin", ["system:masters"]))

    def presenting(self, identity_files):
        """A client with another certificate, or with None for no certificate."""
        endpoint = Endpoint(self.port, self.authority, identity_files)
        return Client(endpoint, "X-Remote-User", "X-Remote-Group")

    @property
    def is_running(self):
        return self._daemons.process(self.name) is not None

    @property
    def pid(self):
        return self._daemons.process(self.name).pid

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def stop(self):
        self._daemons.stop(self.name)

    def kill(self):
        self._daemons.stop(self.name, signal.SIGKILL)
