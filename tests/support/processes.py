"""Wait for the end of a process that is not the test's own child."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.prerequisites import skip_as_unobtainable
from tests.support.waiting import eventually_async


async def until_gone(pid):
    if not Path("/proc/self").exists():
        pytest.skip("needs /proc to see other processes")

    def gone():
        with suppress(FileNotFoundError, ProcessLookupError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
        return True

    await eventually_async(gone)


def as_first_process():
    """A prefix that runs a command as process 1, as a container does."""
    prefix = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        skip_as_unobtainable("a process namespace")
    return prefix
