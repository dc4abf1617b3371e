"""The Sync kind."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from forestay.api.allow import Allow
from forestay.api.application import ApplicationSpec, Destination, IgnoredDifference
from forestay.api.errors import FieldError
from forestay.api.health_checks import HealthChecks
from forestay.api.model import AGE_COLUMN, READY_COLUMN, REASON_COLUMN, Column, Json, Kind, Model, Resource
from forestay.api.namespace_metadata import NamespaceMetadata
from forestay.api.patterns import NAMED_ONLY_NAMESPACES
from forestay.api.policy import LabelSelector
from forestay.api.scalars import Duration, ObjectName, checked_by, seconds
from forestay.api.source import Source
from forestay.api.sync_policy import CONSENTS, ApplyPolicy, SyncPolicy, needing_prune
from forestay.api.sync_status import FollowStatus

Scope = Literal["namespace", "root"]
SourceFormat = Literal["unstructured", "hierarchy", "appSet"]

APP_SET_FILE = "applications.yaml"
_ROOT_DESTINATION = "default"  # as with kubectl and Config Sync


def everything() -> Allow:
    """What a root Sync may reach."""
    return Allow(
        host_paths=["/"],
        networks=["*"],
        privileged=True,
        namespaces=["*", *sorted(NAMED_ONLY_NAMESPACES)],
        cluster_resources=["*"],
        persistent_volumes=["*"],
        network_volumes=["*"],
        externalIPs=["*"],
        priority_classes=["*"],
        objects=["*"],
        secrets=["*"],
        configs=["*"],
        volumes=["*"],
        service_accounts=["*"],
        rbac=True,
    )


def _at_least(shortest: str) -> object:
    def check(duration: str) -> None:
        if seconds(duration) < seconds(shortest):
            raise ValueError(f"must be at least {shortest}")

    return checked_by(check)


class FollowPolicy(ApplyPolicy):
    """How the source is applied. A Sync is always automated."""

    interval: Duration = "15s"
    """Time between source checks. Below 10s it counts as 10s."""
    prune: bool | None = None
    """Delete what is no longer declared. Default: true, but false for an `appSet`."""
    full_sync_period: Annotated[str, _at_least("1s")] = "1h"
    """Time between full syncs, which render again and ask the cluster about every object."""
    retry_period: Annotated[str, _at_least("100ms")] = "1s"
    """Time until a failure is first tried again. It doubles, up to `interval`."""


class SyncSpec(Model):
    """What to follow, and where."""

    source: Source
    """Where the manifests come from. For an `appSet`, `path` names the file."""
    scope: Scope = "namespace"
    """`root` manages the whole cluster. It needs `grant.root`, and no `allow`."""
    source_format: SourceFormat = "unstructured"
    """`hierarchy` reads Config Sync's layout, in root scope. `appSet` reads one file of Applications."""
    namespace_strategy: Literal["implicit", "explicit"] = "implicit"
    """In root scope, whether a missing namespace is created and never deleted, or must be declared."""
    namespace_metadata: NamespaceMetadata | None = None
    """In namespace scope, labels and annotations for the Sync's namespace, which a grant must name."""
    cluster_selector: LabelSelector | None = None
    """Sync to every matching Cluster, each with its own status. Default: the local cluster."""
    service_account_name: ObjectName | None = None
    """Write as this ServiceAccount of the Sync's namespace, in place of its deployer."""
    allow: Allow = Field(default_factory=Allow)
    """What the render may reach outside itself, and the ceiling for the Applications that it declares."""
    prevent_drift: bool = False
    """Refuse others' edits to declared fields, /scale included, and their deletes. `suspend` lifts it."""
    ignore_differences: list[IgnoredDifference] = Field(default_factory=list)
    """Fields left to others. Replicas that an autoscaler targets are ignored without this."""
    health_checks: HealthChecks = Field(default_factory=list)
    """CEL that says when the objects of a kind are healthy. It goes before a Policy's."""
    sync_policy: FollowPolicy = Field(default_factory=FollowPolicy)
    """How the source is applied."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        for field, why in _refused(fields):
            yield FieldError(field, f"Forbidden: {why}", "FieldValueForbidden")
        policy = _mapping(fields, "syncPolicy")
        if fields.get("sourceFormat") == "appSet":  # its consents are only a ceiling, and need no `prune`
            policy = {"prune": False} | {key: policy[key] for key in policy if key not in CONSENTS}
        if policy.get("prune") is False:
            yield from (each._replace(field=f"syncPolicy.{each.field}") for each in needing_prune(policy))

    @property
    def prunes(self) -> bool:
        prune = self.sync_policy.prune
        return self.source_format != "appSet" if prune is None else prune

    def as_application(self, cluster: str = "") -> ApplicationSpec:
        """The terms on which the delivery state machine runs it."""
        is_root = self.scope == "root"
        common = {name: getattr(self.sync_policy, name) for name in ApplyPolicy.model_fields}
        return ApplicationSpec(
            source=self.source,
            destination=Destination(
                namespace=_ROOT_DESTINATION if is_root and self.source_format != "appSet" else None,
                cluster=cluster or None,
                namespace_metadata=self.namespace_metadata,
            ),
            service_account_name=self.service_account_name,
            allow=everything() if is_root else self.allow,
            prevent_drift=self.prevent_drift,
            ignore_differences=self.ignore_differences,
            health_checks=self.health_checks,
            sync_policy=SyncPolicy(**common, automated=True, prune=self.prunes),
        )


def _refused(fields: Json) -> Iterator[tuple[str, str]]:
    source_format = fields.get("sourceFormat")
    if fields.get("scope") == "root":
        if any(_mapping(fields, "allow").values()):
            yield "allow", "nothing bounds a root Sync; leave allow out, or use scope: namespace"
        if fields.get("namespaceMetadata") is not None:
            yield "namespaceMetadata", "a root Sync has no namespace of its own; declare each Namespace"
    else:
        if source_format == "hierarchy":
            yield "sourceFormat", "hierarchy needs scope: root"
        if fields.get("namespaceStrategy") == "explicit":
            yield "namespaceStrategy", "explicit needs scope: root"
    if source_format in ("hierarchy", "appSet"):
        for name in ("chart", "releaseFile"):
            if _mapping(fields, "source").get(name) is not None:
                yield f"source.{name}", f"sourceFormat: {source_format} reads source.path"
        for name in ("directory", "kustomize", "chartRepositories"):
            if _mapping(fields, "source").get(name) not in (None, []):
                yield f"source.{name}", f"sourceFormat: {source_format} has a layout of its own"
    if source_format == "appSet":
        in_the_open = "an appSet's Applications would show the secrets; set it in each Application's source"
        if _mapping(fields, "source").get("decryption") is not None:
            yield "source.decryption", in_the_open
        objects = _mapping(fields, "source").get("variablesFrom")
        for index, entry in enumerate(objects if isinstance(objects, list) else ()):
            if isinstance(entry, dict) and entry.get("kind") == "Secret":
                yield f"source.variablesFrom[{index}]", in_the_open
        if _mapping(fields, "source").get("imageRegistry") is not None:
            yield "source.imageRegistry", "an appSet holds no images; set it in each Application's source"
        for name in CONSENTS if fields.get("scope") == "root" else ():
            if _mapping(fields, "syncPolicy").get(name) is True:
                yield f"syncPolicy.{name}", "a root appSet deletes only Applications; set it on each of those"
        if fields.get("scope") == "root" and fields.get("namespaceStrategy") == "explicit":
            yield "namespaceStrategy", "an appSet's Applications create their own destinations; leave it out"
    if fields.get("clusterSelector") is not None:
        if source_format == "appSet":
            yield "clusterSelector", "an appSet's Applications are local; give each a destination.cluster"
        if fields.get("preventDrift") is True:
            yield "preventDrift", "the webhook covers only the local cluster, so not with clusterSelector"


def _mapping(fields: Json, name: str) -> Json:
    value = fields.get(name)
    return value if isinstance(value, dict) else {}


class Sync(Resource):
    """Makes a namespace, a cluster or a fleet follow one repository."""

    spec: SyncSpec
    """What to follow, and where."""
    status: FollowStatus = Field(default_factory=FollowStatus)
    """What Forestay last saw. Only Forestay writes it."""


SYNC = Kind(
    name="Sync",
    plural="syncs",
    short_name="fsync",
    namespaced=True,
    model=Sync,
    columns=(
        Column("Scope", ".spec.scope", "A namespace, or the whole cluster."),
        Column("Sync", ".status.sync.state", "Whether the cluster matches the source."),
        Column("Health", ".status.health.state", "Whether the objects work."),
        Column("Clusters", ".status.fleet.summary", "For a fleet, how many clusters are Ready."),
        READY_COLUMN,
        REASON_COLUMN,
        AGE_COLUMN,
        Column("Format", ".spec.sourceFormat", "How the source is read.", wide=True),
        Column("Drift", ".status.drift.state", "Whether the cluster left what was applied.", wide=True),
        Column("Revision", ".status.sync.revision", "The commit that was assessed.", wide=True),
        Column("Source", ".spec.source.repoURL", "The repository.", wide=True),
    ),
)
