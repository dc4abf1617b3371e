"""Take a cluster down even if the test run is killed outright."""

import subprocess
import sys
from contextlib import contextmanager

from forestay.dev.cluster import LocalCluster

_SCRIPT = """
import pathlib, sys
sys.stdin.read()
from forestay.dev.cluster import LocalCluster
folder = pathlib.Path(sys.argv[1])
for each in (folder, *folder.glob("remote-*")):
    LocalCluster(each).down()
"""


@contextmanager
def guarded_cluster(path, report=print):
    """Yields a LocalCluster, not started. The watchdog acts when this process ends and its input closes."""
    local = LocalCluster(path, report)
    command = [sys.executable, "-c", _SCRIPT, str(path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd="/", start_new_session=True) as watchdog:
        try:
            yield local
        finally:
            local.down()
            for remote in local.directory.path.glob("remote-*"):
                LocalCluster(remote).down()
            watchdog.kill()
