"""What admission knows about one write to one of Forestay's own kinds."""

import time
from dataclasses import dataclass, field
from typing import Literal

from forestay.api.model import Json, Kind
from forestay.storage.objects import Premise

Operation = Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]


@dataclass(frozen=True)
class User:
    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def to_user_info(self) -> Json:
        optional = {"uid": self.uid, "groups": [*self.groups], "extra": {k: [*v] for k, v in self.extra}}
        return {"username": self.name} | {key: value for key, value in optional.items() if value}


@dataclass
class Request:
    operation: Operation
    kind: Kind
    namespace: str
    name: str
    user: User
    object: Json | None
    """None on DELETE. On CONNECT, the body of a call such as `sync`, with an apiVersion and kind."""
    old_object: Json | None = None
    subresource: str = ""
    dry_run: bool = False
    options: Json | None = None
    """The CreateOptions, UpdateOptions or DeleteOptions."""
    warnings: list[str] = field(default_factory=list)
    """Admission adds to these, and the writer gets them whether or not the write passes."""
    premises: list[Premise] | None = None
    """If a list, a verdict may rest on the cache and name here what the write must confirm."""
    started: float = field(default_factory=time.monotonic)
    """The time limit of admission counts from here."""
