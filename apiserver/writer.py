"""Who makes a write and how, and what came of it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from forestay.admission.request import User
from forestay.api.model import Json
from forestay.api.names import FIELD_MANAGER
from forestay.storage.database import Fence

_MOST_FINDINGS = 100


class Written(NamedTuple):
    data: bytes
    """The object as JSON."""
    created: bool = False
    removed: bool = False
    stored: bool = False
    """False for a dry run, and for a write that changed nothing."""

    def decode(self) -> Json:
        obj: Json = orjson.loads(self.data)
        return obj


@dataclass
class Writer:
    user: User
    manager: str = FIELD_MANAGER
    dry_run: bool = False
    field_validation: str = "Strict"
    """What unknown and repeated fields get: Strict, Warn or Ignore."""
    options: Json = field(default_factory=dict)
    """The request's options as they were given, which admission gets to see."""
    warnings: list[str] = field(default_factory=list)
    """Added to whether or not the write passes."""
    fence: Fence | None = None
    authorize_create: Callable[[], Awaitable[None]] | None = None
    """Called when an apply turns out to create the object."""

    def judge_fields(self, findings: Sequence[str]) -> str | None:
        """Return why the write must be refused, or else warn if the writer wants that."""
        if self.field_validation == "Warn":
            self.warnings += findings[:_MOST_FINDINGS]
        if findings and self.field_validation == "Strict":
            return "strict decoding error: " + ", ".join(findings[:_MOST_FINDINGS])
        return None
