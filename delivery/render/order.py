"""What a render is asked for."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from forestay.admission.policy.endpoints import NO_ENDPOINTS, Endpoints
from forestay.admission.policy.rules import NO_RULES, Rules
from forestay.api.content import Release
from forestay.api.model import Json
from forestay.api.source import Source
from forestay.delivery.model.cluster_facts import ClusterFacts
from forestay.delivery.model.layout import Layout, Surroundings
from forestay.delivery.render.image_checks import ImageOrder


@dataclass(frozen=True)
class Capabilities:
    kube_version: str
    api_versions: tuple[str, ...]
    """Both `group/version` and `group/version/Kind`, as charts test for either."""


class Numbering(NamedTuple):
    revision: int = 1
    """What a chart gets as `.Release.Revision` at its next install or upgrade."""
    helm_revision: int = 0
    """The revision that the release had reached under Helm when Forestay adopted it."""


@dataclass(frozen=True)
class Order:
    source: Source
    name: str
    """The Application's name."""
    namespace: str
    """The destination namespace."""
    scope: str
    """The Application's own namespace. Nothing that is fetched with credentials is shared beyond it."""
    permit: Callable[[str], None]
    """Called with every URL before it is fetched or served from a cache. Raises Stalled."""
    read: Callable[[Literal["Secret", "ConfigMap"], str], Awaitable[Mapping[str, bytes] | None]]
    """The data of an object in the Application's namespace."""
    capabilities: Capabilities
    installed: frozenset[str] = frozenset()
    """The releases for which this is an upgrade."""
    lookup: Callable[[str], Awaitable[Json]] | None = None
    """GET a path of the cluster as the deployer. Raises StatusError. Without it, `lookup` finds nothing."""
    layout: Layout | None = None
    """Config Sync's format and this cluster's name and labels. Only a Sync has one."""
    surroundings: Surroundings | None = None
    """Answers questions about the cluster. It must be set if `layout` is."""
    is_app_set: bool = False
    """`source.path` names a file that lists Applications."""
    lookup_turn: AbstractAsyncContextManager[object] = field(default_factory=nullcontext)
    """Held by a chart that looks things up, so that a slow cluster cannot occupy every render worker."""
    checkout: Path | None = None
    """A working copy to read in place of `source.repo_url`."""
    numbering: Callable[[str], Awaitable[Numbering]] | None = None
    """Gives `.Release.Revision` for a release's name, if its chart uses it. Without this, it is 1."""
    endpoints: Endpoints = NO_ENDPOINTS
    """Where in the cluster its fetches may connect."""
    clusters: Sequence[ClusterFacts] = ()
    """For an app set, the Clusters that its namespace is granted."""
    may_be_empty: bool = False
    """A pattern of an app set's `forEach` need not match anything."""
    rules: Rules = NO_RULES
    """Those of the Application's namespace, whose `signatures` each fetch must meet."""
    images: ImageOrder | None = None
    """Without it, no image is examined or gets a digest."""
    running: Sequence[Release] = ()
    held: Sequence[Release] = ()
    """If a chart renders the same as a running or held release, it keeps that release's revision number."""
    cluster_variables: Mapping[str, str] = field(default_factory=dict)
    ask_capabilities: Callable[[], Awaitable[Capabilities]] | None = None
    """In place of `capabilities`, for charts that only a kustomization tells of."""
