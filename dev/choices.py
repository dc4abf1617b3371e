"""What a user can ask of the local cluster. Cheap to import."""

from dataclasses import dataclass
from enum import StrEnum

MOST_NODES = 9


class DriverName(StrEnum):
    AUTO = "auto"
    NODE = "node"
    KIND = "kind"
    CONTROL_PLANE = "control-plane"


@dataclass(frozen=True)
class Shape:
    """None means what the cluster has already, or the default for a new one."""

    nodes: int | None = None
    kubernetes: str | None = None
    addons: bool = True
    """Without them a new cluster has no default StorageClass and pulls from no outside registry. Under the
    node driver it has no DNS either."""


DEFAULT_SHAPE = Shape()


class Behaviour(StrEnum):
    GOOD = "good"
    CRASH_AFTER_5S = "crash-after-5s"
    NEVER_READY = "never-ready"
