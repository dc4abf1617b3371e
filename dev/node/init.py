"""Process 1 of a node's namespaces. It furnishes them, and when it ends the kernel removes them."""

import os
import signal
import socket
import sys
from pathlib import Path

from forestay.dev import network
from forestay.dev.node import cgroups
from forestay.dev.node.machine import BRIDGE_FILTER, PRIVATE_FOLDERS
from forestay.install.running import run

# kubelet insists on these, which hold for the whole machine. It is shown plain files instead.
_MACHINE_SETTINGS = {
    "kernel/keys/root_maxbytes": 25_000_000,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
}
# Apart from the ports that the machine hands out, so that any of those can be relayed under its own number.
_OUTGOING_PORTS = "11000 19999"


def main(node: network.NodeId, folder: Path, ready: Path) -> None:
    if os.getpid() != 1:
        sys.exit("This changes mounts and networks, so it runs only as process 1 of new namespaces.")
    _mount_private_folders(folder)
    mount_cgroups()
    _shield_machine_settings()
    run(["mount", "--make-rshared", "/"])  # among the node's own mounts: unshare has cut the outer tie
    _create_network(node)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then reaps orphans
    ready.touch()
    while True:
        signal.pause()


def _mount_private_folders(folder: Path) -> None:
    for target in PRIVATE_FOLDERS:
        if target == "/run":
            run(["mount", "--no-mtab", "-t", "tmpfs", "tmpfs", target])
        else:
            source = folder / target.lstrip("/")
            source.mkdir(parents=True, exist_ok=True)
            run(["mount", "--bind", source, target])


def mount_cgroups(*, has_own_network: bool = True) -> None:
    """Mounted anew, /sys shows this network, and each hierarchy starts at the node's cgroup."""
    hierarchies = cgroups.mounted_hierarchies(Path("/proc/self/mountinfo").read_text())
    is_v2 = cgroups.is_v2()
    run(["umount", "--recursive", cgroups.ROOT])
    if has_own_network:
        run(["mount", "-t", "sysfs", "sysfs", "/sys"])
    if not is_v2:
        run(["mount", "-t", "tmpfs", "tmpfs", cgroups.ROOT])
    for target, _, kind, options in hierarchies:
        target.mkdir(exist_ok=True)
        run(["mount", "-t", kind, "-o", ",".join(options), kind, target])
        if "," in target.name:
            for controller in target.name.split(","):
                (cgroups.ROOT / controller).symlink_to(target)


def _shield_machine_settings() -> None:
    for name, value in _MACHINE_SETTINGS.items():
        stand_in = Path("/run/sysctl", name)
        stand_in.parent.mkdir(parents=True, exist_ok=True)
        stand_in.write_text(f"{value}\n")
        run(["mount", "--bind", stand_in, f"/proc/sys/{name}"])


def _create_network(node: network.NodeId) -> None:
    socket.sethostname(node.name)
    prefix_length = node.pod_range.partition("/")[2]
    for command in (
        "link set lo up",
        f"link add {network.BRIDGE} type bridge",
        # Without a fixed address, the bridge takes a new one as pods come and go.
        f"link set {network.BRIDGE} address 02:00:0a:f4:00:01 up",
        f"address add {node.address}/{prefix_length} dev {network.BRIDGE}",
        # There is no default route, and a packet with no route fails before iptables can redirect it.
        f"route add {network.SERVICE_RANGE} dev {network.BRIDGE}",
    ):
        run(["busybox", "ip", *command.split()])
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    Path("/proc/sys/net/ipv4/ip_local_port_range").write_text(_OUTGOING_PORTS)
    BRIDGE_FILTER.write_text("1")


if __name__ == "__main__":
    main(network.NodeId(int(sys.argv[1])), Path(sys.argv[2]), Path(sys.argv[3]))
