"""One unit of delivery: a source, a cluster and the rules between them.

An Application is one, and a Sync has one for each of its clusters.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from forestay.admission.policy.grants import Claim
from forestay.api.application import ApplicationSpec
from forestay.api.delivery_status import PendingRequest
from forestay.api.names import CLUSTER_DEPLOYER_USER, DEPLOYER_USER_PREFIX, GROUP
from forestay.api.sync import Scope, SyncSpec
from forestay.api.sync_policy import SyncPolicy
from forestay.delivery.failures import Failure
from forestay.delivery.model.cluster_facts import ClusterFacts
from forestay.delivery.model.layout import Layout
from forestay.kube.objects import ObjectRef
from forestay.storage.records import Owner


class Announce(Protocol):
    def __call__(
        self, reason: str, message: str, *, warning: bool = False, nanoseconds: int = 0
    ) -> Awaitable[bool]: ...


Wake = Callable[[str], None]
"""Ask for another pass of the unit with this owner mark."""


@dataclass(frozen=True)
class Unit:
    owner: Owner
    mark: str
    generation: int
    spec: ApplicationSpec
    announce: Announce
    """Posts a Kubernetes Event about the Application or Sync."""
    request: PendingRequest | None = None
    suspended: bool = False
    deleting: bool = False
    blocked: Failure | None = None
    """Why no sync may start yet, if there is a reason."""
    needs: tuple[str, ...] = ()
    """The owner marks of the units that this one depends on."""
    layout: Layout | None = None
    """For a Sync of manifests: its format, and the cluster that selectors are matched against."""
    sync: SyncSpec | None = None
    """For a Sync, its own spec, from which `spec` was derived."""
    is_registered: bool = False
    """Whether a Cluster object exists now for the cluster that `layout` names."""
    clusters: tuple[ClusterFacts, ...] = ()
    """For an app set, every Cluster, granted or not."""
    cluster_variables: dict[str, str] = field(default_factory=dict)
    """Those of the Cluster that it delivers to, if its source has variables."""
    parent: Owner | None = None
    """The Platform whose chart module this is, for as long as that Platform exists."""
    declared_by: str = ""
    """The owner mark on the Application or Sync itself, which is that of the Sync that declares it."""
    is_frozen: bool = False
    """Automation repairs drift but applies nothing new, since that has to be an update of the Platform."""

    @property
    def platform(self) -> str:
        return self.parent.key.name if self.parent else ""

    @property
    def kind(self) -> str:
        return "Sync" if self.sync else "Application"

    @property
    def scope(self) -> Scope | None:
        return self.sync.scope if self.sync else None

    @property
    def is_app_set(self) -> bool:
        return self.sync is not None and self.sync.source_format == "appSet"

    def is_itself(self, ref: ObjectRef) -> bool:
        """Whether `ref` is this unit's own Application or Sync. A root Sync may declare itself."""
        return not self.cluster and ref == (GROUP, self.kind, self.namespace, self.name)

    @property
    def name(self) -> str:
        return self.owner.key.name

    @property
    def namespace(self) -> str:
        return self.owner.key.namespace

    @property
    def destination(self) -> str:
        return self.spec.destination.namespace or self.namespace

    @property
    def cluster(self) -> str:
        """A Cluster's name, or empty for the local cluster."""
        return self.spec.destination.cluster or ""

    @property
    def policy(self) -> SyncPolicy:
        return self.spec.sync_policy

    @property
    def user(self) -> str:
        """The user that Forestay acts as when it writes this unit's objects."""
        if self.spec.service_account_name:
            return f"system:serviceaccount:{self.namespace}:{self.spec.service_account_name}"
        if self.spec.allow.cluster_resources:
            return CLUSTER_DEPLOYER_USER
        return on_cluster(DEPLOYER_USER_PREFIX + self.namespace, self.cluster)

    def claim(self, destination: str | None = None) -> Claim:
        return Claim(
            self.namespace,
            destination or self.destination,
            self.spec.allow,
            self.cluster,
            self.scope,
            self.spec.service_account_name,
            self.policy.adopt,
            self.policy.consents,
            self.spec.observed_namespaces,
            labels_destination=self.spec.destination.namespace_metadata is not None,
        )


def owner_mark(instance: str, kind: str, namespace: str, name: str, cluster: str = "") -> str:
    return on_cluster(f"{instance}/{kind}/{namespace}/{name}", cluster)


def on_cluster(name: str, cluster: str) -> str:
    """Add `@cluster` to a mark or deployer name, so it cannot clash with a Forestay in that cluster."""
    return f"{name}@{cluster}" if cluster else name


def split_mark(mark: str) -> tuple[str, str]:
    """Split a unit's mark into the mark of its Application or Sync, and its cluster's name."""
    owner, _, cluster = mark.partition("@")
    return owner, cluster
