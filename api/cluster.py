"""The Cluster kind."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from forestay.api.clouds import Provider, identity_conflicts, malformed_cluster
from forestay.api.errors import FieldError
from forestay.api.events import StatusWithEvents
from forestay.api.model import AGE_COLUMN, READY_COLUMN, REASON_COLUMN, Column, Json, Kind, Model, Resource
from forestay.api.names import GROUP
from forestay.api.scalars import ObjectName, matching
from forestay.api.source_options import VariableMap

SYNC_LABEL = f"{GROUP}/sync"


class KubeconfigRef(Model):
    """A Secret in forestay-admin that holds a kubeconfig."""

    name: ObjectName
    """The Secret's name."""
    key: Annotated[str, matching(r"[-._a-zA-Z0-9]+", 253, "a key of a Secret")] | None = None
    """Default: the first of `kubeconfig`, `value` and `value.yaml` that exists, or else its only key."""


class ClusterSpec(Model):
    """How to reach the cluster."""

    secret_ref: KubeconfigRef | None = None
    """Its kubeconfig. One that runs a program or reads a local file is refused."""
    renew_token: bool | None = None
    """Renew the kubeconfig's token before it expires. With false, a renewed one is deleted. Default: true."""
    provider: Provider | None = None
    """Sign in to this cloud by workload identity, in place of `secretRef`."""
    service_account_name: ObjectName | None = None
    """With `provider`, the ServiceAccount that signs in, in forestay-admin."""
    resource: Annotated[str, Field(max_length=500)] | None = None
    """With `provider`, the cluster's full name in that cloud, which is asked for its address."""
    variables: VariableMap | None = None
    """For each source that has variables and is delivered here. They win over the source's own."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        yield from identity_conflicts(fields)
        yield from malformed_cluster(fields.get("provider"), fields.get("resource"))
        if fields.get("provider") is None:
            needed, unused, way = "secretRef", "resource", "without"
        else:
            needed, unused, way = "resource", "renewToken", "with"
        if fields.get(needed) is None:
            yield FieldError(
                needed, f"Required value: a Cluster {way} provider needs it", "FieldValueRequired"
            )
        if fields.get(unused) is not None:
            yield FieldError(unused, f"Forbidden: it has no effect {way} provider", "FieldValueForbidden")


class TokenStatus(Model):
    """The token in use, if it is one that expires."""

    expires_at: str
    """When it stops working."""
    renewal: Literal["Automatic", "Failing", "Off"]
    """Whether Forestay replaces it before then. `Off` is by `spec.renewToken`."""
    secret: str | None = None
    """The Secret in forestay-admin that holds it, once the kubeconfig's own token has been renewed."""
    error: str | None = None
    """Why the renewal fails, and what to do."""


class CatalogStatus(Model):
    """The copy of the Modules in that cluster."""

    state: Literal["Copied", "Copying", "Failed", "Off", "NoForestay"]
    """`Off` is by the label `forestay.dev/sync: "false"`. With `NoForestay` there is nowhere to copy to."""
    modules: list[str] | None = None
    """The copies that are kept current, and deleted when their Module is no longer offered."""
    skipped: list[str] | None = None
    """Modules that are not copied, because the cluster has its own of that name."""
    error: str | None = None
    """Why it failed."""


class ClusterStatus(StatusWithEvents):
    """What Forestay last saw. Only Forestay writes it."""

    reachable: bool | None = None
    """Whether it answers, and accepts the credentials."""
    version: str | None = None
    """Its Kubernetes version, when it last answered."""
    server: str | None = None
    """The last known address, from its kubeconfig or its cloud."""
    token: TokenStatus | None = None
    """The token in use, if it is one that expires."""
    certificate_expires_at: str | None = None
    """When the kubeconfig's client certificate stops working. Forestay does not renew it."""
    catalog: CatalogStatus | None = None
    """The copy of the Modules in that cluster."""


class Cluster(Resource):
    """Another cluster that Forestay may deliver to."""

    spec: ClusterSpec
    """How to reach the cluster."""
    status: ClusterStatus = Field(default_factory=ClusterStatus)
    """What Forestay last saw. Only Forestay writes it."""


CLUSTER = Kind(
    name="Cluster",
    plural="clusters",
    short_name="fclus",
    namespaced=False,
    model=Cluster,
    columns=(
        Column("Reachable", ".status.reachable", "Whether it answers and accepts us.", "boolean"),
        Column("Version", ".status.version", "Its Kubernetes version."),
        READY_COLUMN,
        REASON_COLUMN,
        AGE_COLUMN,
        Column("Catalog", ".status.catalog.state", "The copy of the Modules.", wide=True),
        Column("Renewal", ".status.token.renewal", "Whether its token is renewed.", wide=True),
        Column("Server", ".status.server", "Its address.", wide=True),
    ),
)


def record_name(cluster: str, name: str) -> str:
    """An object keeps one set of delivery records for each cluster. The local one has the empty name."""
    return f"@{cluster}@{name}" if cluster else name
