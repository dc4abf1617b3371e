"""The base of every model, and the parts that all kinds share.

Objects are stored as their writers sent them, because a rewritten value would look like drift to the
tool that wrote it. Models check those objects and read them; they never write a spec back.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from forestay.api.errors import FieldError
from forestay.api.plain_json import Json as Json


class Model(BaseModel):
    """A field's docstring is its description in OpenAPI and in the reference."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        strict=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        """Check rules that span fields, naming them from this model.

        It sees the fields as written, wrong types included, so that one refusal can list every problem.
        """
        return iter(())

    def to_json(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True)


def keyed_by(*keys: str) -> Any:
    """Let field managers own a list's items one by one. Other lists are replaced whole."""
    return Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [*keys]})


def timestamp(time: datetime | None = None) -> str:
    return (time or datetime.now(UTC)).isoformat(timespec="seconds")[:19] + "Z"


class Condition(Model):
    """One aspect of an object's state."""

    type: str
    """Ready, Reconciling or Stalled. Stalled means that retrying cannot help."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: str = ""
    """The cause, as a name to alert on."""
    message: str = ""
    """The cause, for people."""
    observed_generation: int | None = None
    """The generation that the condition describes."""
    last_transition_time: str | None = None
    """When `status` last changed."""


class Status(Model):
    """What Forestay last saw. Only Forestay writes it."""

    observed_generation: int = -1
    """The generation that this status describes, or -1 until the object is first seen."""
    conditions: Annotated[list[Condition], keyed_by("type")] = Field(default_factory=list)
    """Ready, Reconciling and Stalled."""


class Metadata(Model):
    """The parts of ObjectMeta that Forestay reads. The API server checks and keeps the whole of it."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    resource_version: str = ""
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    finalizers: list[str] = Field(default_factory=list)


class Resource(Model):
    """An object of one of Forestay's kinds."""

    api_version: str
    """The group and version of this object's schema."""
    kind: str
    """The kind of this object."""
    metadata: Metadata
    """Standard object metadata."""


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`. `path` is a CRD's JSONPath: `.a.b` or `.a[?(@.type=="X")].b`."""

    name: str
    path: str
    description: str
    type: Literal["string", "integer", "boolean", "date"] = "string"
    wide: bool = False


@dataclass(frozen=True)
class Kind:
    name: str
    plural: str
    short_name: str
    namespaced: bool
    model: type[Resource]
    columns: tuple[Column, ...]


READY_COLUMN = Column("Ready", '.status.conditions[?(@.type=="Ready")].status', "Whether all is as declared.")
REASON_COLUMN = Column(
    "Reason", '.status.conditions[?(@.type=="Ready")].reason', "Why it is or is not ready."
)
AGE_COLUMN = Column("Age", ".metadata.creationTimestamp", "Time since creation.", "date")
