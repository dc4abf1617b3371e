"""Docker or Podman, and kind on top of it. Only commands that both engines understand are used."""

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from forestay.install.errors import InstallError
from forestay.install.running import run
from forestay.install.tools import install_program

_KIND = "kubernetes-kind==0.31.0"
_CHOICE = "KIND_EXPERIMENTAL_PROVIDER"
_ENGINES = ("docker", "podman")


class StoredImage(NamedTuple):
    id: str
    architecture: str


@dataclass(frozen=True)
class Engine:
    name: str

    def run(self, *arguments: str | Path) -> str:
        return run([self.name, *arguments])

    def kind(self, *arguments: str | Path) -> str:
        return run([install_kind(), *arguments], environment=os.environ | {_CHOICE: self.name})

    def check(self) -> None:
        if not shutil.which(self.name):
            raise InstallError(f"there is no `{self.name}` on the PATH")
        # Some systems have a `docker` that runs Podman, which kind must not take for Docker.
        if not self.run("--version").lower().startswith(self.name):
            raise InstallError(f"`{self.name}` is another program")
        try:
            self.run("ps", "--quiet")
        except InstallError as error:
            raise InstallError(f"{self.name} is not running, or not open to this user: {error}") from None

    def image(self, name: str, report: Callable[[str], None]) -> StoredImage:
        """Pulled, unless the engine has it already."""
        try:
            found = self.run("image", "inspect", name)
        except InstallError:
            report(f"Pulling {name}")
            self.run("pull", name)
            found = self.run("image", "inspect", name)
        [image] = json.loads(found)
        return StoredImage(image["Id"].removeprefix("sha256:"), image["Architecture"])

    def export(self, image: str, archive: Path) -> None:
        """The image's files as one tar archive. What `save` writes differs between engines and versions."""
        container = self.run("create", image, "unused").strip()
        try:
            self.run("export", f"--output={archive}", container)
        finally:
            self.run("rm", container)

    def remove_containers(self, label: str) -> None:
        for container in self._containers(label):
            try:
                self.run("rm", "--force", container)
            except InstallError:
                if container in self._containers(label):  # otherwise it was removing itself just then
                    raise

    def _containers(self, label: str) -> list[str]:
        return self.run("ps", "--all", "--quiet", f"--filter=label={label}").split()


def install_kind() -> Path:
    return install_program("kind", _KIND)


def find_engine() -> Engine:
    """The one that kind's own variable names, or else the first that works."""
    chosen = os.environ.get(_CHOICE)
    if chosen and chosen not in _ENGINES:
        raise InstallError(f"{_CHOICE} must be docker or podman, not {chosen!r}.")
    problems = []
    for engine in map(Engine, [chosen] if chosen else _ENGINES):
        try:
            engine.check()
        except InstallError as error:
            problems.append(str(error).rstrip("."))
        else:
            return engine
    raise InstallError(f"it needs Docker or Podman, but {'; and '.join(problems)}.")
