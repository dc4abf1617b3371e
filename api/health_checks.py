"""Health rules that users write in CEL. The fields are those of Flux's `healthCheckExprs`."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from forestay.api.model import Json, Model
from forestay.api.scalars import matching
from forestay.api.validation import readable

Expression = Annotated[str, Field(max_length=4096)]
ApiVersion = Annotated[
    str, matching(r"(v1|[a-z0-9.-]+/[a-z0-9-]+)", 317, "a group and version, such as cert-manager.io/v1")
]


class HealthCheck(Model):
    """When the objects of one kind are healthy. The variables are an object's top-level fields."""

    api_version: ApiVersion
    """The kind's group and version. The check holds for every version of the group."""
    kind: str | None = None
    """Default: every kind of the group that has no check of its own."""
    in_progress: Expression | None = None
    """Asked first. If true, the object is Progressing."""
    failed: Expression | None = None
    """Asked second. If true, the object is Degraded."""
    current: Expression = Field(min_length=1)
    """Asked last. If true, the object is Healthy, and otherwise Progressing."""

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.api_version.rpartition("/")[0], self.kind or ""

    @property
    def expressions(self) -> dict[str, str]:
        """Those that are set, by field, in the order in which they are asked."""
        written = {"inProgress": self.in_progress, "failed": self.failed, "current": self.current}
        return {field: text for field, text in written.items() if text}


def _one_for_each_kind(checks: list[HealthCheck]) -> list[HealthCheck]:
    firsts: dict[tuple[str, str], int] = {}
    for index, check in enumerate(checks):
        if (first := firsts.setdefault(check.group_kind, index)) != index:
            raise ValueError(f"items {first} and {index} have the same group and kind; keep one")
    return checks


HealthChecks = Annotated[list[HealthCheck], Field(max_length=100), AfterValidator(_one_for_each_kind)]


class _WithChecks(Model):
    health_checks: HealthChecks = Field(default_factory=list)


def checks_in(body: Json | None) -> list[HealthCheck]:
    """Those of an Application, a Sync or a Policy as it was written. None if the schema refuses them."""
    spec = readable(_WithChecks, body.get("spec")) if body else None
    return spec.health_checks if spec else []


def check_for(group: str, kind: str, lists: Iterable[Sequence[HealthCheck]]) -> HealthCheck | None:
    """The check of the first list that has one. In each, one for the kind goes before one for its group."""
    for checks in filter(None, lists):
        by_kind = {check.group_kind: check for check in checks}
        if found := by_kind.get((group, kind)) or by_kind.get((group, "")):
            return found
    return None
