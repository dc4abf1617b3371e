"""What a kind adds to the generic registry: its own admission, and its subresources."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from forestay.admission.request import Request, User
from forestay.api.model import Json, Kind, Model
from forestay.apiserver.writer import Writer, Written
from forestay.storage.objects import Key
from forestay.storage.open import Storage

Method = Literal["GET", "POST"]


class Objects(Protocol):
    """The part of a kind's Registry that the handler of a subresource may use."""

    kind: Kind
    storage: Storage

    def key(self, namespace: str, name: str) -> Key: ...

    async def patch(
        self, namespace: str, name: str, patch: Callable[[Json], Any], writer: Writer
    ) -> Written: ...

    async def change_status(
        self, namespace: str, name: str, uid: str, change: Callable[[Json], Json]
    ) -> Json | None: ...


@dataclass(frozen=True)
class Call:
    """One call of a subresource, already authorized and, for a POST, admitted."""

    registry: Objects
    object: Json
    """The object as it is stored now."""
    user: User
    body: Json
    """Valid for the subresource's model, without apiVersion, kind and metadata. Empty for a GET."""
    query: Mapping[str, str] = field(default_factory=dict)
    dry_run: bool = False
    """The handler must answer as it would, and change nothing."""
    warnings: list[str] = field(default_factory=list)
    """The caller gets what the handler adds here."""
    cluster: str = ""
    """The one cluster of a fleet that the call is about. `object` then has that cluster's status."""


@dataclass(frozen=True)
class Subresource:
    """A handler returns its answer's own fields, or raises a StatusError or a StorageError."""

    name: str
    kind_name: str
    """The `kind` of its answers."""
    handlers: Mapping[Method, Callable[[Call], Awaitable[Json]]]
    body: type[Model] = Model
    """The body of a POST. By default it takes no fields."""
    answer: type[Model] | None = None
    """Describes the answer in OpenAPI."""


class Strategy:
    def __init__(self, kind: Kind, subresources: Sequence[Subresource] = ()) -> None:
        self.kind = kind
        self.subresources = subresources

    def finalizers_for(self, body: Json) -> list[str]:
        """What a deletion must wait for, even if the controller has not yet got round to asking."""
        return []

    async def with_status_for(self, call: Call) -> Json:
        """The answer to a GET of `status` that names a cluster."""
        return call.object

    async def admit(self, request: Request) -> None:
        """Judge a create or an update of the main resource, after schema validation.

        Refuse with a 403, never a 409 or 422, on which `kubectl apply --force` and Flux delete the object.
        Fields that an update leaves as they were may be invalid, if an older version stored them.
        """

    async def admit_delete(self, request: Request) -> None:
        """Judge a delete. The object is `request.old_object`."""
