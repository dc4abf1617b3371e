"""Tell processes apart. A pid alone is not enough, because the kernel hands it out again."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Elsewhere, as on macOS, `ps` and `lsof` tell the same more slowly.
_HAS_PROC = sys.platform == "linux"


class Process(NamedTuple):
    pid: int
    started: str
    """When it began: under Linux, the boot and the clock tick."""

    @property
    def is_running(self) -> bool:
        status = _status(self.pid)
        return status is not None and status.process == self and not status.has_ended

    def send(self, number: signal.Signals) -> None:
        if self.is_running:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


class _Status(NamedTuple):
    process: Process
    parent: int
    session: int
    has_ended: bool


def identify(pid: int) -> Process:
    status = _status(pid)
    if status is None:
        raise ProcessLookupError(f"there is no process {pid}")
    return status.process


def children(parent: Process) -> list[Process]:
    found = [status.process for status in _running() if status.parent == parent.pid]
    return found if parent.is_running else []


def family(leader: Process, home: Path) -> set[Process]:
    """A session leader and what it started, even if the leader itself has died.

    A stranger's session can come to have a dead leader's number, so an orphan only counts while it
    works inside `home`.
    """
    everyone = list(_running())
    members = {
        status.process
        for status in everyone
        if status.process == leader or (status.session == leader.pid and _works_in(status.process, home))
    }
    while True:
        pids = {member.pid for member in members}
        descendants = {status.process for status in everyone if status.parent in pids} - members
        if not descendants:
            return members
        members |= descendants


def _works_in(process: Process, home: Path) -> bool:
    if not _HAS_PROC:
        fields = _output("lsof", "-a", "-p", str(process.pid), "-d", "cwd", "-Fn").splitlines()
        return any(Path(field[1:]).is_relative_to(home) for field in fields if field.startswith("n"))
    try:
        return Path(f"/proc/{process.pid}/cwd").readlink().is_relative_to(home)
    except OSError:
        return False


def _running() -> Iterator[_Status]:
    if _HAS_PROC:
        pids = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())
        everyone: Iterator[_Status] = filter(None, map(_from_proc, pids))
    else:
        everyone = _from_ps("-A")
    return (status for status in everyone if not status.has_ended)


def _status(pid: int) -> _Status | None:
    return _from_proc(pid) if _HAS_PROC else next(_from_ps("-p", str(pid)), None)


def _from_ps(*selection: str) -> Iterator[_Status]:
    columns = ("-o", "pid=", "-o", "ppid=", "-o", "state=", "-o", "lstart=")
    for line in _output("ps", *selection, *columns).splitlines():
        pid, parent, state, *started = line.split()
        try:
            session = os.getsid(int(pid))
        except OSError:  # macOS does not tell that of a zombie
            session = 0
        yield _Status(Process(int(pid), " ".join(started)), int(parent), session, state.startswith("Z"))


def _output(*command: str) -> str:
    """A start time must read the same in every shell and season. Both programs fail if they find nothing."""
    environment = {"PATH": "/bin:/usr/bin:/usr/sbin", "TZ": "UTC", "LC_ALL": "C"}
    return os.fsdecode(subprocess.run(command, env=environment, capture_output=True, check=False).stdout)


def _from_proc(pid: int) -> _Status | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return None
    state, parent, session, threads, tick = (fields[index] for index in (0, 1, 3, 17, 19))
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    # A zombie with threads left still holds its ports and file locks.
    has_ended = state in "ZX" and int(threads) <= 1
    return _Status(Process(pid, f"{boot}/{tick}"), int(parent), int(session), has_ended)
