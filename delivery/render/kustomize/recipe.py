"""What staging a build takes, and what it gives."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from forestay.delivery.render.documents import Encoded
from forestay.delivery.render.kustomize.remote_bases import RemoteBase
from forestay.delivery.render.listed_charts import ListedChart

if TYPE_CHECKING:  # a worker that loads the models is slow to start
    from forestay.api.source_options import Kustomize

_MOST_NAMED = 5


@dataclass(frozen=True)
class Recipe:
    path: str
    label: str
    """What messages call the build."""
    changes: "Kustomize | None"
    given: dict[int, Encoded] | None = None
    """With these, the folder's own kustomization is not read. One that lists them takes its place."""
    subfolders: tuple[str, ...] = ()
    """The kustomizations that it lists too."""
    is_probe: bool = False
    """The build is only to tell which patches match."""


@dataclass
class Supplies:
    fetched: dict[RemoteBase, Path] = field(default_factory=dict)
    charts: dict[ListedChart, list[Encoded]] = field(default_factory=dict)


@dataclass
class Staged:
    folder: str
    missing: list[RemoteBase] = field(default_factory=list)
    missing_charts: list[ListedChart] = field(default_factory=list)
    """Supply these two, and stage again."""
    given: dict[str, int] = field(default_factory=dict)
    references: list[tuple[Path, RemoteBase]] = field(default_factory=list)
    """Each remote base or file that was used, after the checkout that names it."""
    names: dict[str, str] = field(default_factory=dict)
    """What messages call each staged file."""
    resources: list[str] = field(default_factory=list)
    encrypted: list[str] = field(default_factory=list)
    """The names of the files that hold SOPS ciphertext. An overlay may yet replace or remove all of it."""
    keeps_origins: bool = False

    @property
    def encrypted_files(self) -> str:
        return ", ".join(sorted(set(self.encrypted))[:_MOST_NAMED])
