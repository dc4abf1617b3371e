"""The network between the nodes: a switch in the first node, and a cable to it from each of the others.

As on a real network, the routes to a node outlast it, so what is sent to a dead node goes unanswered.
"""

from collections.abc import Sequence
from pathlib import Path

from forestay.dev.node.sandbox import Sandbox
from forestay.install.running import run

_SWITCH = "nodes"
_UPLINK = "uplink"
# busybox cannot name the second end of a pair, so it gets the kernel's first free name.
_FAR_END = "veth0"


class Links:
    def __init__(self, sandboxes: Sequence[Sandbox], busybox: Path) -> None:
        self._sandboxes = sandboxes
        self._first, *self._others = sandboxes
        self._busybox = busybox

    def connect(self) -> None:
        """A node's routes are made last, so one that lacks any is connected from the start."""
        for sandbox in self._sandboxes:
            peers = [each.node for each in self._sandboxes if each is not sandbox]
            routes = [f"{peer.pod_range} via {peer.link_address}" for peer in peers]
            if all(f"{route} " in self._ip(sandbox, "route") for route in routes):
                continue
            device = self._add_switch() if sandbox is self._first else self._add_cable(sandbox)
            self._ip(sandbox, f"address add {sandbox.node.link_address}/24 dev {device}")
            self._ip(sandbox, f"link set {device} up")
            for route in routes:
                self._ip(sandbox, f"route add {route}")

    def unplug(self, sandbox: Sandbox) -> None:
        self._remove(self._first, sandbox.node.own("node"))

    def _add_switch(self) -> str:
        self._remove(self._first, _SWITCH)
        self._ip(self._first, f"link add {_SWITCH} type bridge")
        # Without a fixed address, the bridge takes a new one as nodes come and go.
        self._ip(self._first, f"link set {_SWITCH} address 02:00:0a:f3:00:01")
        return _SWITCH

    def _add_cable(self, sandbox: Sandbox) -> str:
        port = sandbox.node.own("node")
        self.unplug(sandbox)
        self._remove(sandbox, _UPLINK)
        self._ip(sandbox, f"link add {_UPLINK} type veth")
        self._ip(sandbox, f"link set {_FAR_END} name {port}")
        self._ip(sandbox, f"link set {port} netns {self._first.pid}")
        self._ip(self._first, f"link set {port} master {_SWITCH} up")
        return _UPLINK

    def _remove(self, sandbox: Sandbox, device: str) -> None:
        if any(f": {device}{end}" in self._ip(sandbox, "link") for end in ":@"):
            self._ip(sandbox, f"link delete {device}")

    def _ip(self, sandbox: Sandbox, command: str) -> str:
        return run([*sandbox.in_network(), self._busybox, "ip", *command.split()])
