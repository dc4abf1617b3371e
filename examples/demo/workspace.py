"""The demo's folder: a Git repository, and beside it the manifests that are applied by hand."""

import itertools
import os
import re
import shutil
from pathlib import Path

from forestay.dev.directory import Directory

_MANIFESTS = Path(__file__).parent / "manifests"


class Workspace:
    def __init__(self, cluster: Directory) -> None:
        self._cluster = cluster
        self.folder = cluster.path / "demo"
        self.repository = self.folder / "web"
        self.url = self.repository.as_uri()

    @property
    def environment(self) -> dict[str, str]:
        """For this cluster alone, and free of the user's Git settings, such as signing and hooks."""
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "KUBECONFIG": str(self._cluster.kubeconfig),
            "PATH": os.pathsep.join([str(self._cluster.bin), os.environ.get("PATH", os.defpath)]),
        }

    def set_aside(self) -> Path | None:
        """Rename an earlier run's folder, which may hold the user's commits, and return its new path."""
        if not self.folder.exists():
            return None
        names = (self.folder.with_name(f"demo.{number}") for number in itertools.count(1))
        return self.folder.rename(next(name for name in names if not name.exists()))

    def create(self) -> None:
        self.repository.mkdir(parents=True)
        shutil.copyfile(_MANIFESTS / "web.yaml", self.repository / "web.yaml")
        for name in ("application.yaml", "policy.yaml"):
            shutil.copyfile(_MANIFESTS / name, self.folder / name)
        self.edit("../application.yaml", repoURL=self.url)

    def edit(self, name: str, **fields: object) -> None:
        """Set fields in a YAML file as a person would, keeping its layout and comments."""
        file = self.repository / name
        text = file.read_text()
        for field, value in fields.items():
            text = re.sub(rf"(?m)^( *{field}): .*", rf"\1: {value}", text)
        file.write_text(text)
