import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from forestay.dev import processes
from forestay.dev.daemons import Daemons, NotYet
from forestay.dev.directory import Directory
from forestay.dev.processes import children, identify
from forestay.install.errors import InstallError
from tests.support.prerequisites import skip_as_unobtainable
from tests.support.waiting import eventually

WITH_A_CHILD = ["sh", "-c", "echo started; sleep 60 & wait"]


@pytest.fixture(autouse=True, params=["proc", "ps"])
def _source_of_facts(request, monkeypatch):
    """Linux has both, so there the way of macOS is tested too."""
    if request.param == "proc" and sys.platform != "linux":
        skip_as_unobtainable("/proc")
    if request.param == "ps" and not (shutil.which("ps") and shutil.which("lsof")):
        skip_as_unobtainable("ps and lsof")
    monkeypatch.setattr(processes, "_HAS_PROC", request.param == "proc")


@pytest.fixture
def directory(tmp_path):
    return Directory(tmp_path)


@pytest.fixture
def daemons(directory):
    daemons = Daemons(directory)
    yield daemons
    daemons.kill_all()


def record(directory, name, *process):
    (directory.state / "daemons").mkdir(parents=True, exist_ok=True)
    (directory.state / "daemons" / name).write_text(json.dumps(process))


def test_a_running_daemon_is_left_alone_by_a_later_command(daemons, directory):
    daemons.ensure("a", WITH_A_CHILD, os.environ)
    first = daemons.process("a")
    Daemons(directory).ensure("a", WITH_A_CHILD, os.environ)
    assert first is not None
    assert daemons.process("a") == first


def test_a_restart_ends_orphans_and_keeps_the_log(daemons):
    daemons.ensure("a", WITH_A_CHILD, os.environ)
    [orphan] = eventually(lambda: children(daemons.process("a")))
    daemons.stop("a", signal.SIGKILL)
    assert orphan.is_running
    daemons.ensure("a", WITH_A_CHILD, os.environ)
    assert not orphan.is_running
    eventually(lambda: daemons.log("a").read_text() == "started\nstarted\n")


def test_killing_reaches_a_child_in_a_session_of_its_own(daemons):
    script = "import subprocess; subprocess.run(['sleep', '60'], start_new_session=True)"
    daemons.ensure("a", [sys.executable, "-c", script], os.environ)
    [child] = eventually(lambda: children(daemons.process("a")))
    eventually(lambda: os.getsid(child.pid) == child.pid)
    daemons.kill_all()
    assert not child.is_running
    assert daemons.process("a") is None


def test_a_process_that_reuses_a_recorded_pid_is_spared(daemons, directory):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        record(directory, "earlier", stranger.pid, identify(1).started)
        tick = identify(stranger.pid).started.rpartition("/")[2]
        record(directory, "before-reboot", stranger.pid, f"another-boot/{tick}")
        assert daemons.process("earlier") is None
        daemons.kill_all()
    assert stranger.returncode == 0


def test_a_daemon_that_exits_ends_the_wait_with_its_last_words(daemons):
    def never():
        raise NotYet("no answer")

    daemons.ensure("a", ["sh", "-c", "echo port taken >&2"], os.environ)
    with pytest.raises(InstallError, match=r"(?s)a exited.*a\.log.*port taken"):
        daemons.wait_for("an answer", never, needs=["a"])
