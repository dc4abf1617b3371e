"""The node's own cgroups: one subtree in each hierarchy, so that `down` can remove all that kubelet makes."""

import errno
import json
import os
import secrets
import time
from pathlib import Path
from typing import NamedTuple

from forestay.install.errors import InstallError

ROOT = Path("/sys/fs/cgroup")

_PREFIX = "forestay-dev-"
_V2_CONTROLLERS = "+cpu +cpuset +memory +pids"
_V2_LEAF = "daemons"
_REMOVE_SECONDS = 30


class Hierarchy(NamedTuple):
    mount_point: Path
    root: str
    """The cgroup that the mount point shows."""
    type: str
    options: list[str]


def is_v2() -> bool:
    return (ROOT / "cgroup.controllers").exists()


def mounted_hierarchies(mountinfo: str) -> list[Hierarchy]:
    found = []
    for line in mountinfo.splitlines():
        before, _, after = line.partition(" - ")
        root, mount_point = before.split(" ")[3:5]
        kind, _, options = after.split(" ")[:3]
        if kind in ("cgroup", "cgroup2") and Path(mount_point).is_relative_to(ROOT):
            kept = [option for option in options.split(",") if not option.startswith("release_agent=")]
            found.append(Hierarchy(Path(mount_point), root, kind, kept))
    return found


def own_cgroups(hierarchies: list[Hierarchy], membership: str) -> list[Path]:
    """The folders of the cgroups that a /proc/PID/cgroup file names."""
    folders = []
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        for hierarchy in hierarchies:
            matches = (
                controllers.split(",")[0] in hierarchy.options if controllers else hierarchy.type == "cgroup2"
            )
            if matches and Path(path).is_relative_to(hierarchy.root):
                folders.append(hierarchy.mount_point / Path(path).relative_to(hierarchy.root))
                break
    return folders


class Cgroups:
    def __init__(self, record: Path) -> None:
        self._record = record

    def create(self) -> None:
        if is_v2():
            # A v2 cgroup with processes, such as the caller's, cannot pass controllers on.
            (ROOT / "cgroup.subtree_control").write_text(_V2_CONTROLLERS)
            parents = [ROOT]
        else:
            hierarchies = mounted_hierarchies(Path("/proc/self/mountinfo").read_text())
            parents = own_cgroups(hierarchies, Path("/proc/self/cgroup").read_text())
        if not parents:
            raise InstallError(f"it needs cgroups, mounted under {ROOT}.")
        name = _PREFIX + secrets.token_hex(4)
        draft = self._record.with_suffix(".new")
        draft.write_text(json.dumps([str(parent / name) for parent in parents]))
        draft.replace(self._record)
        for parent in parents:
            (parent / name).mkdir()
            for setting in ("cpuset.cpus", "cpuset.mems"):  # in v1 they start empty, which admits no process
                if (parent / setting).exists() and (parent / name / setting).exists():
                    (parent / name / setting).write_text((parent / setting).read_text())

    def delegate(self) -> None:
        """On v2, move the first processes to a leaf, so that kubelet can use the controllers."""
        if is_v2():
            [top] = self._tops()
            (top / _V2_LEAF).mkdir(exist_ok=True)
            for pid in (top / "cgroup.procs").read_text().split():
                (top / _V2_LEAF / "cgroup.procs").write_text(pid)
            (top / "cgroup.subtree_control").write_text(_V2_CONTROLLERS)

    def launcher(self) -> list[str]:
        """A prefix that runs a command inside the cgroups."""
        folders = [top / _V2_LEAF if (top / _V2_LEAF).exists() else top for top in self._tops()]
        script = 'while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs" || exit; shift; done; shift; exec "$@"'
        return ["/bin/sh", "-c", script, "sh", *map(str, folders), "--"]

    def remove(self) -> None:
        deadline = time.monotonic() + _REMOVE_SECONDS
        for top in self._tops():
            while not _removed(top):
                if time.monotonic() > deadline:
                    raise InstallError(
                        f"The cgroup {top} is still in use. End its processes, then try again."
                    )
                time.sleep(0.05)

    def _tops(self) -> list[Path]:
        paths = map(Path, json.loads(self._record.read_text())) if self._record.exists() else ()
        return [path for path in paths if path.is_relative_to(ROOT) and path.name.startswith(_PREFIX)]


def _removed(top: Path) -> bool:
    try:
        for folder, _, _ in os.walk(top, topdown=False):
            Path(folder).rmdir()
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.ENOENT):
            raise
    return not top.exists()
