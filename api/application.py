"""The Application kind."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from forestay.api.allow import Allow
from forestay.api.delivery_status import DeliveryStatus
from forestay.api.errors import FieldError
from forestay.api.health_checks import HealthChecks
from forestay.api.model import AGE_COLUMN, READY_COLUMN, REASON_COLUMN, Column, Json, Kind, Model, Resource
from forestay.api.namespace_metadata import NamespaceMetadata
from forestay.api.scalars import NamespaceName, ObjectName, matching
from forestay.api.source import Source
from forestay.api.sync_policy import SyncPolicy

JsonPointer = Annotated[
    str, matching(r"(/([^~/]|~[01])*)+", 1024, "a JSON pointer such as /spec/replicas, with ~1 for '/'")
]


class Destination(Model):
    """Where the objects go."""

    namespace: NamespaceName | None = None
    """For objects without a namespace. Default: the Application's own. Any other needs a grant."""
    cluster: ObjectName | None = None
    """A Cluster's name, which needs a grant. Default: this cluster. A change leaves the old one as it is."""
    namespace_metadata: NamespaceMetadata | None = None
    """Labels and annotations for that namespace. A grant must name it, even the Application's own."""


class Dependency(Model):
    """Another Application."""

    name: ObjectName
    """Its name."""
    namespace: NamespaceName | None = None
    """Its namespace. Default: this Application's."""


class IgnoredDifference(Model):
    """Fields that are set when an object is created, and then left to others."""

    group: str | None = None
    """The objects' API group, empty for the core group. Default: any."""
    kind: str = Field(min_length=1)
    """The objects' kind."""
    name: str | None = None
    """One object's name. Default: every object of the kind."""
    json_pointers: list[JsonPointer] = Field(min_length=1)
    """The fields, such as /spec/replicas."""

    def covers(self, group: str, kind: str, name: str) -> bool:
        return self.kind == kind and self.group in (None, group) and self.name in (None, name)


class ApplicationSpec(Model):
    """What to deliver, and how."""

    source: Source
    """Where the manifests come from."""
    destination: Destination = Field(default_factory=Destination)
    """Where the objects go."""
    service_account_name: ObjectName | None = None
    """Write as this ServiceAccount of the Application's namespace, in place of its deployer."""
    registry_auth: ObjectName | None = None
    """A pull Secret in the destination namespace, added to this Application's pod templates."""
    allow: Allow = Field(default_factory=Allow)
    """What the render may reach outside itself. Anything else is refused."""
    depends_on: list[Dependency] = Field(default_factory=list)
    """Applications that must be Ready, or held and healthy, before a sync starts."""
    drift_detection: Literal["live", "manifest"] = "live"
    """`manifest` compares the render with what was last applied. `live` also compares the cluster."""
    prevent_drift: bool = False
    """Refuse others' edits to declared fields, /scale included, and their deletes. `suspend` lifts it."""
    ignore_differences: list[IgnoredDifference] = Field(default_factory=list)
    """Fields left to others. Replicas that an autoscaler targets are ignored without this."""
    health_checks: HealthChecks = Field(default_factory=list)
    """CEL that says when the objects of a kind are healthy. It goes before a Policy's."""
    sync_policy: SyncPolicy = Field(default_factory=SyncPolicy)
    """When and how the source is applied."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        destination = fields.get("destination")
        if (
            fields.get("preventDrift") is True
            and isinstance(destination, dict)
            and destination.get("cluster")
        ):
            message = "Forbidden: the webhook guards only this cluster; leave it out with destination.cluster"
            yield FieldError("preventDrift", message, "FieldValueForbidden")

    @property
    def observed_namespaces(self) -> tuple[str, ...]:
        return tuple(sorted({each.namespace for each in self.depends_on if each.namespace}))


class Application(Resource):
    """Keeps a set of objects in the cluster true to a source."""

    spec: ApplicationSpec
    """What to deliver, and how."""
    status: DeliveryStatus = Field(default_factory=DeliveryStatus)
    """What Forestay last saw. Only Forestay writes it."""


APPLICATION = Kind(
    name="Application",
    plural="applications",
    short_name="fapp",
    namespaced=True,
    model=Application,
    columns=(
        Column("Sync", ".status.sync.state", "Whether the cluster matches the source."),
        Column("Health", ".status.health.state", "Whether the objects work."),
        READY_COLUMN,
        REASON_COLUMN,
        AGE_COLUMN,
        Column("Cluster", ".spec.destination.cluster", "The cluster, if it is another.", wide=True),
        Column("Drift", ".status.drift.state", "Whether the cluster left what was applied.", wide=True),
        Column("Revision", ".status.sync.revision", "The commit that was assessed.", wide=True),
        Column("Source", ".spec.source.repoURL", "The repository.", wide=True),
    ),
)
