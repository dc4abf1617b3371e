"""How a Sync's repository is to be read, and for which cluster."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

FOLDERS = SYSTEM, REGISTRY, CLUSTER_WIDE, NAMESPACES = "system", "clusterregistry", "cluster", "namespaces"
"""Those at the top of a hierarchy."""

NamespaceLabels = Mapping[str, Mapping[str, str]]
"""The labels of each namespace, by its name."""


@dataclass(frozen=True)
class Layout:
    format: Literal["unstructured", "hierarchy"] = "unstructured"
    is_root: bool = False
    cluster_name: str = ""
    cluster_labels: dict[str, str] = field(default_factory=dict)
    """Those of its Cluster in Forestay. They win over those of a Cluster in the repository."""
    allow_empty: bool = False


@dataclass(frozen=True)
class Surroundings:
    """What only the cluster can tell."""

    is_namespaced: Callable[[str, str], Awaitable[bool | None]]
    """By apiVersion and kind. None if the kind is unknown."""
    namespaces: Callable[[], Awaitable[NamespaceLabels]]
    """The live ones that may be selected. Asked only for a dynamic NamespaceSelector."""
    knows_every_kind: bool = True
    """Without a cluster, an unknown kind is taken to be in its right place."""
    filled_folders: frozenset[str] = frozenset()
    """The folders of a hierarchy from which the running revision has objects."""
