"""The long-running programs of one cluster. Each outlives the command that started it, and the others."""

import http.client
import json
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from forestay.dev.directory import Directory
from forestay.dev.processes import Process, family, identify
from forestay.install.errors import InstallError
from forestay.install.running import Command

_START_SECONDS = 180
_STOP_SECONDS = 30
_POLL_SECONDS = 0.05
_LOG_LINES = 8


class NotYet(Exception):
    """Raised by a check that is being waited for, to say what is still missing."""


class Daemons:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._records = directory.state / "daemons"
        self._children: list[subprocess.Popen[bytes]] = []

    def log(self, name: str) -> Path:
        return self._directory.logs / f"{name}.log"

    def process(self, name: str) -> Process | None:
        """The daemon's process, if it is running."""
        process = self._recorded(name)
        return process if process and process.is_running else None

    def ensure(self, name: str, command: Command, environment: Mapping[str, str] | None = None) -> None:
        """Start the daemon unless it is running."""
        if self.process(name):
            return
        is_restart = self._recorded(name) is not None
        self.kill(name)
        self._records.mkdir(parents=True, exist_ok=True)
        self._directory.logs.mkdir(exist_ok=True)
        if not is_restart:
            self.log(name).unlink(missing_ok=True)
        with self.log(name).open("ab") as log:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._directory.state,
                env=environment or {},
                start_new_session=True,
                umask=0o022,  # containers must be able to read their own files
            )
        try:
            (self._records / name).write_text(json.dumps(identify(child.pid)))
        except BaseException:
            child.kill()  # nothing could find it later
            raise
        self._children.append(child)

    def wait_for(self, what: str, check: Callable[[], object], *, needs: Collection[str]) -> None:
        """Wait until `check` stops raising. Give up at once if a daemon that it needs has exited."""
        deadline = time.monotonic() + _START_SECONDS
        pause = _POLL_SECONDS
        while True:
            try:
                check()
            except (NotYet, OSError, http.client.HTTPException) as problem:
                for name in needs:
                    if not self.process(name):
                        raise InstallError(f"{name} exited. {self._last_words(name)}") from None
                if time.monotonic() > deadline:
                    raise InstallError(
                        f"Gave up waiting for {what} after {_START_SECONDS} s: {problem}\n"
                        f"The logs are in {self._directory.logs}."
                    ) from None
            else:
                return
            time.sleep(pause)
            pause = min(pause * 1.2, 0.25)

    def stop(self, name: str, number: signal.Signals = signal.SIGTERM) -> None:
        """Signal the daemon alone, and wait until it has gone."""
        if process := self.process(name):
            process.send(number)
            self._wait_until_gone(name, {process})

    def kill(self, name: str) -> None:
        """End the daemon and everything that it started."""
        leader = self._recorded(name)
        while leader and (members := family(leader, self._directory.state)):
            for member in members:
                member.send(signal.SIGKILL)
            self._wait_until_gone(name, members)

    def kill_all(self) -> None:
        for record in sorted(self._records.glob("*")):
            self.kill(record.name)

    def _recorded(self, name: str) -> Process | None:
        try:
            return Process(*json.loads((self._records / name).read_text()))
        except (FileNotFoundError, json.JSONDecodeError):
            return None

    def _wait_until_gone(self, name: str, processes: set[Process]) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        while left := [process.pid for process in processes if process.is_running]:
            if time.monotonic() > deadline:
                raise InstallError(f"{name} has not ended after {_STOP_SECONDS} s: see process {left[0]}.")
            time.sleep(_POLL_SECONDS / 5)
        self._children = [child for child in self._children if child.poll() is None]

    def _last_words(self, name: str) -> str:
        lines = self.log(name).read_text(errors="replace").splitlines()[-_LOG_LINES:]
        return "\n  ".join([f"The end of {self.log(name)}:", *lines])
