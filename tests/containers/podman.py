"""A Podman of the tests' own. It needs root, and leaves nothing on the machine but images in the cache."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from forestay.dev.node.cgroups import Cgroups, is_v2
from forestay.dev.node.packages import install_runtime
from forestay.install.tools import install_packages, installed_once

_PACKAGES = ("podman==5.8.2", "aardvark-dns==1.16.0")
# Process 1 of the new namespaces. A shell, because it reaps the processes that Podman leaves to it.
_INIT = """
set -e
for folder in /run /dev/shm /var/lib /var/cache; do mount -t tmpfs tmpfs $folder; done
if [ ! -d /lib/modules ]; then  # kind mounts it into every node
    mkdir -p /run/lib/modules && mount -t overlay overlay -o lowerdir=/run/lib:/usr/lib /usr/lib
fi
{busybox} ip link show lo | grep -q UP || {busybox} ip link set lo up
"$@"
"""
# Podman puts containers at the top of each hierarchy. On v1 the session's own cgroups are made that top.
_OWN_CGROUPS = "from forestay.dev.node.init import mount_cgroups; mount_cgroups(has_own_network={})"
# A build installs packages, so it gets the session's network as it is. Its base must be there already.
_LOCAL_BUILDS = """
if [ "$1" = build ]; then shift; set -- build --network=host --pull=never "$@"; fi
"""


class Podman:
    def __init__(self, folder, storage, more_images):
        prefix = installed_once("podman", _PACKAGES, lambda prefix: install_packages(_PACKAGES, prefix))
        self._cgroups = Cgroups(folder / "cgroups.json")
        (folder / "bin").mkdir()
        (folder / ".config").mkdir()
        (folder / ".config/containers").symlink_to(prefix / "etc/containers")
        programs = f"{prefix}/bin:{install_runtime(print)}/bin"  # the second for iptables
        (folder / "bin/podman").write_text(
            f"#!/bin/sh\n{_LOCAL_BUILDS}"
            f'HOME={shlex.quote(str(folder))} PATH={shlex.quote(programs)}:$PATH exec podman "$@"\n'
        )
        (folder / "bin/podman").chmod(0o755)
        _write_toml(folder / "containers.conf", _settings(folder, prefix))
        stores = {"additionalimagestores": [str(each) for each in more_images]}
        places = {"driver": "overlay", "graphroot": str(storage), "runroot": "/run/containers/storage"}
        _write_toml(folder / "storage.conf", {"storage": places, "storage.options": stores})
        self._environment = {
            "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
            "PODMAN_IGNORE_CGROUPSV1_WARNING": "1",
            "KIND_EXPERIMENTAL_PROVIDER": "podman",
        }

    def session(self, *command, online=False, **options):
        """Run a command that has `podman` on its PATH. Whatever it starts ends with it.

        Unless it is `online`, it has a network of its own with no way out, in which Podman may make bridges.
        """
        namespaces = ["--mount", "--pid", "--mount-proc", *([] if online else ["--net"])]
        script = _INIT.format(busybox=shlex.quote(f"{install_runtime(print)}/bin/busybox"))
        if not is_v2():
            namespaces.append("--cgroup")
            script = f"{shlex.join([sys.executable, '-c', _OWN_CGROUPS.format(not online)])} || exit{script}"
        unshare = ["unshare", *namespaces, "--fork", "--kill-child", "sh", "-c", script, "init"]
        self._cgroups.create()
        try:
            whole = [*self._cgroups.launcher(), *unshare, *command]
            return subprocess.run(whole, env=os.environ | self._environment, text=True, **options)
        finally:
            self._cgroups.remove()

    def __call__(self, *arguments, online=False):
        __tracebackhide__ = True
        result = self.session("podman", *arguments, online=online, capture_output=True)
        assert result.returncode == 0, f"podman {arguments}:\n{result.stdout[-3000:]}{result.stderr[-3000:]}"
        return result.stdout

    def build(self, name, context, *options):
        self("build", f"--tag={name}", *options, context, online=True)


@contextmanager
def private_podman(storage=None, more_images=()):
    """Its images and containers are deleted afterwards, unless they are kept in `storage`."""
    with tempfile.TemporaryDirectory(prefix="podman-") as name:
        yield Podman(Path(name), storage or Path(name, "storage"), more_images)


def _settings(folder, prefix):
    return {
        # Podman's own limits are higher than a process without CAP_SYS_RESOURCE may ask for.
        "containers": {
            "default_ulimits": ["nofile=4096:4096", "nproc=32768:32768"],
            "log_driver": "k8s-file",
        },
        "engine": {
            "cgroup_manager": "cgroupfs",
            "events_logger": "none",
            "runtime": "runc",
            "helper_binaries_dir": [str(prefix / each) for each in ("bin", "lib/podman", "libexec/podman")],
        },
        "network": {
            "network_backend": "netavark",
            "firewall_driver": "iptables",
            "network_config_dir": str(folder / "networks"),
        },
    }


def _write_toml(file, tables):
    with file.open("w") as output:
        for table, values in tables.items():
            output.write(f"[{table}]\n")
            output.writelines(f"{key} = {json.dumps(value)}\n" for key, value in values.items())
