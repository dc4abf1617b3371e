"""What the node driver needs of the machine."""

import os
import platform
import shutil
from collections.abc import Iterable
from pathlib import Path

from forestay.install.errors import InstallError

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
BRIDGE_FILTER = Path("/proc/sys/net/bridge/bridge-nf-call-iptables")

# kubelet, containerd and the CNI plugins have fixed paths in these, so the node gets its own.
PRIVATE_FOLDERS = ("/run", "/var/lib", "/var/log")

_PROGRAMS = ("unshare", "nsenter", "mount", "umount", "apt-get", "dpkg-deb")


def check_machine(needed_folders: Iterable[Path]) -> None:
    if platform.system() != "Linux":
        raise InstallError("it needs Linux.")
    if os.geteuid() != 0:
        raise InstallError("it needs root.")
    problems = []
    if platform.machine() not in ARCHITECTURES:
        problems.append(f"it needs an x86_64 or aarch64 processor, not {platform.machine()}")
    if missing := [name for name in _PROGRAMS if not shutil.which(name, path=SYSTEM_PATH)]:
        problems.append(f"it needs {', '.join(missing)}, as on Debian")
    if not BRIDGE_FILTER.exists():
        problems.append("it needs the kernel module br_netfilter (run `modprobe br_netfilter`)")
    for folder in needed_folders:
        for private in filter(folder.is_relative_to, PRIVATE_FOLDERS):
            problems.append(f"the node has a {private} of its own, so {folder} must be somewhere else")
    if problems:
        raise InstallError("; ".join(problems) + ".")
