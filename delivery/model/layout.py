"""How a Sync's repository is to be read, and for which cluster."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

FOLDERS = SYSTEM, REGISTRY, CLUSTER_WIDE, NAMESPACES = "system", "clusterregistry", "cluster", "namespaces"
"""The top-level folders of a repository in Config Sync's hierarchy format."""

NamespaceLabels = Mapping[str, Mapping[str, str]]
"""The labels of each namespace, by its name."""


@dataclass(frozen=True)
class Layout:
    format: Literal["unstructured", "hierarchy"] = "unstructured"
    is_root: bool = False
    cluster_name: str = ""
    cluster_labels: dict[str, str] = field(default_factory=dict)
    """The labels of the Forestay Cluster object. They override those of a Cluster in the repository."""
    allow_empty: bool = False


@dataclass(frozen=True)
class Surroundings:
    """The facts about the live cluster that rendering a Sync needs."""

    is_namespaced: Callable[[str, str], Awaitable[bool | None]]
    """Takes an apiVersion and a kind. Returns None if the kind is unknown."""
    namespaces: Callable[[], Awaitable[NamespaceLabels]]
    """Lists the live namespaces that may be selected. Called only for a dynamic NamespaceSelector."""
    knows_every_kind: bool = True
    """False when there is no cluster to ask. An unknown kind is then assumed to be in the right place."""
    filled_folders: frozenset[str] = frozenset()
    """The folders of a hierarchy from which the running revision has objects."""
