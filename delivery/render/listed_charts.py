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
    version: str
    """One version, or a range."""
    release: str
    namespace: str | None
    values: tuple[tuple[str, bytes] | None, ...]
    """The name and YAML of each layer of values. Later ones win. None stands for the chart's own."""
    patch_at: int | None
    """The layer that Kustomize merges by itself. A null there drops the key, so Helm uses its default."""
    has_crds: bool
    has_hooks: bool
    kube_version: str | None
    api_versions: tuple[str, ...]
