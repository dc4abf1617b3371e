"""What a user can ask of the local cluster. Cheap to import."""

from enum import StrEnum


class DriverName(StrEnum):
    AUTO = "auto"
    NODE = "node"
    KIND = "kind"
    CONTROL_PLANE = "control-plane"


class Behaviour(StrEnum):
    GOOD = "good"
    CRASH_AFTER_5S = "crash-after-5s"
    NEVER_READY = "never-ready"
