"""Run a short command whose failure the user should read about."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from forestay.install.errors import InstallError

Command = Sequence[str | Path]

_SECONDS = 600


def run(command: Command, *, environment: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    text = " ".join(map(str, command))
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=environment,
            cwd=cwd,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InstallError(f"`{text}` did not finish in {_SECONDS} s.") from None
    if result.returncode:
        raise InstallError(f"`{text}` failed: {result.stderr.strip()}")
    return result.stdout
