"""The namespaces and cgroups that keep a node apart from the machine, and the ways in and out."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from forestay.dev.choices import MOST_NODES
from forestay.dev.daemons import Daemons
from forestay.dev.directory import Directory
from forestay.dev.network import FIRST_NODE, NodeId, node_ids
from forestay.dev.node.cgroups import Cgroups
from forestay.dev.node.machine import SYSTEM_PATH
from forestay.dev.processes import children
from forestay.install.errors import InstallError
from forestay.install.running import Command

NODE_DAEMONS = ("registry", "containerd", "kubelet", "kube-proxy")

_NAMESPACES = ("--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup")
_OUTER_NETWORK = "/proc/self/ns/net"


def node_folder(directory: Directory, node: NodeId) -> Path:
    return directory.state / node.own("node")


class Sandbox:
    def __init__(self, directory: Directory, daemons: Daemons, node: NodeId = FIRST_NODE) -> None:
        self.node = node
        self.folder = node_folder(directory, node)
        self._init = node.own("node")
        self._directory = directory
        self._daemons = daemons
        self._cgroups = Cgroups(self.folder / "cgroups.json")

    def start(self, programs: Path) -> None:
        if not self._daemons.process(self._init):
            self.destroy()  # survivors would be cut off in the old network
            self.folder.mkdir(exist_ok=True)
            self._cgroups.create()
        unshare = [
            *self._cgroups.launcher(),
            "unshare",
            *_NAMESPACES,
            "--fork",
            "--kill-child",
            "--mount-proc",
        ]
        command: Command = [*unshare, *_module("init"), str(self.node.number), self.folder]
        self._start(self._init, command, {**os.environ, "PATH": f"{programs}:{SYSTEM_PATH}"})
        self._cgroups.delegate()

    def destroy(self) -> None:
        """End the node and remove its cgroups. With the first go all the cluster's daemons and nodes."""
        # First, because process 1 cannot finish until nsenter has reaped the programs that it put inside.
        self._daemons.kill(self._init)
        if self.node == FIRST_NODE:
            for other in node_ids(MOST_NODES)[1:]:
                Sandbox(self._directory, self._daemons, other).destroy()
            self._daemons.kill_all()
        else:
            for name in NODE_DAEMONS:
                self._daemons.kill(self.node.own(name))
        self._cgroups.remove()

    def in_network(self) -> Command:
        """A prefix that runs a command on the node's network, with the machine's files."""
        return [*_nsenter(self.pid), "--net"]

    def inside(self) -> Command:
        """A prefix that runs a command as a part of the node."""
        return [*self._cgroups.launcher(), *_nsenter(self.pid), *_NAMESPACES]

    def relay_inwards(self, port: int) -> None:
        self._relay(_OUTER_NETWORK, f"/proc/{self.pid}/ns/net", port)

    def relay_outwards(self, port: int) -> None:
        self._relay(f"/proc/{self.pid}/ns/net", _OUTER_NETWORK, port)

    def proxy_services(self, port: int) -> None:
        command = [*_module("service_proxy"), _OUTER_NETWORK, f"/proc/{self.pid}/ns/net", str(port)]
        self._start("service-proxy", command, os.environ)

    def _relay(self, listen_in: str, connect_in: str, port: int) -> None:
        self._start(f"relay-{port}", [*_module("relay"), listen_in, connect_in, str(port)], os.environ)

    def _start(self, name: str, command: Command, environment: Mapping[str, str]) -> None:
        """Start a daemon that creates the file named by its last argument when it is ready."""
        ready = self.folder / f"{name}.ready"
        if not self._daemons.process(name):
            ready.unlink(missing_ok=True)
        self._daemons.ensure(name, [*command, ready], environment)
        self._daemons.wait_for(name, ready.stat, needs=[name])

    @property
    def pid(self) -> int:
        unshare = self._daemons.process(self._init)
        for init in children(unshare) if unshare else ():
            return init.pid
        raise InstallError("The cluster is not running. Start it with `forestay dev up`.")


def _module(name: str) -> list[str]:
    return [sys.executable, "-m", f"{__package__}.{name}"]


def _nsenter(pid: int) -> list[str]:
    return [shutil.which("nsenter", path=SYSTEM_PATH) or "nsenter", f"--target={pid}"]
