"""An entry of a kustomization's `helmCharts`, as the Kustomize renderer hands it to the Helm renderer."""

from pathlib import Path
from typing import NamedTuple


class ListedChart(NamedTuple):
    root: Path
    """The checkout of the kustomization that lists it."""
    path: str | None
    """Its folder there. Without one, it is fetched."""
    repository: str | None
    name: str
    version: str | None
    release: str
    namespace: str | None
    values: tuple[tuple[str, bytes], ...]
    """The name and YAML of each layer of values. Later ones win."""
    has_crds: bool
    has_hooks: bool
    kube_version: str | None
    api_versions: tuple[str, ...]
