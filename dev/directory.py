"""The folder of one local cluster. Programs are run from it and files deleted in it, so it must be ours."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forestay.install.errors import InstallError

_MARK = ".forestay-dev"
_PROGRAMS = ("kubectl", "helm", "kustomize", "flux")


def default_path() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "forestay/dev"


class Directory:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.kubeconfig = self.path / "kubeconfig"
        self.bin = self.path / "bin"
        self.logs = self.path / "logs"
        self.state = self.path / "state"

    @property
    def is_claimed(self) -> bool:
        return (self.path / _MARK).is_file()

    def claim(self) -> None:
        """Make a new or empty folder ours. One that holds anything else is refused, untouched."""
        if self.path.exists() and not self.path.is_dir():
            raise InstallError(f"{self.path} is not a folder. Give --dir a new or empty folder.")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InstallError(
                f"Cannot create {self.path}: {error.strerror}. Choose another --dir."
            ) from None
        self._check_owner()
        names = {entry.name for entry in self.path.iterdir()}
        if _MARK in names:
            return
        if names:
            raise InstallError(f"{self.path} holds other files. Give --dir a new or empty folder.")
        self.path.chmod(0o700)
        (self.path / _MARK).touch()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Let one command at a time change the cluster."""
        self._check_owner()
        with (self.path / _MARK).open("a") as mark:
            fcntl.flock(mark, fcntl.LOCK_EX)
            yield

    def link_programs(self, tools: Path) -> None:
        self.bin.mkdir(exist_ok=True)
        for name in _PROGRAMS:
            link = self.bin / name
            if link.is_symlink() and link.readlink() != tools / name:
                link.unlink()
            if not link.exists():
                link.symlink_to(tools / name)

    def remove_state(self) -> None:
        """Delete keys and data. The logs, the programs and whatever the user has added stay."""
        self.kubeconfig.unlink(missing_ok=True)
        if self.state.exists():
            shutil.rmtree(self.state)

    def _check_owner(self) -> None:
        if self.path.stat().st_uid != os.geteuid():
            raise InstallError(
                f"{self.path} belongs to another user. Run this as that user, or choose another --dir."
            )
