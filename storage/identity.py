"""Which store etcd holds, and whether it is the one that this cluster has been using. All pure."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple, Self

import orjson

from forestay.storage import layout, messages
from forestay.storage.messages_pb2 import OperationReply

FORMAT = b"%d" % layout.FORMAT
READ_STATE = tuple(map(messages.get, (layout.FORMAT_KEY, layout.IDENTITY, layout.MARKER)))

_DECIDE = (
    "nothing is changed or deleted until an administrator puts the right data back, runs "
    "`forestay restore FILE`, or goes on with what etcd holds by `forestay store accept`"
)


class Identity(NamedTuple):
    id: str
    """Made at the first start, and kept through restores."""
    offset: int = 0
    """Added to etcd's revisions. A restore raises it, so that no resourceVersion is ever used twice."""
    only_report: bool = False
    restoring: str = ""
    """Names the restore that is under way."""

    def encode(self) -> bytes:
        return orjson.dumps(self._asdict())

    @classmethod
    def decode(cls, value: bytes) -> Self | None:
        """None if it is damaged. Fields that a later release adds are passed over."""
        try:
            fields = orjson.loads(value)
            return cls(
                str(fields["id"]), int(fields["offset"]), bool(fields["only_report"]), fields["restoring"]
            )
        except (ValueError, KeyError, TypeError):
            return None


class Progress(NamedTuple):
    """How far a store had got."""

    id: str
    changed: int
    """The revision of the last write of an object. It exposes a snapshot whose revision was bumped."""
    revision: int


class State(NamedTuple):
    """What etcd holds. Revisions include the identity's offset."""

    format: bytes
    stamp: bytes
    """The identity as it is stored."""
    changed: int
    revision: int

    @classmethod
    def of(cls, revision: int, replies: Sequence[OperationReply], offset: int) -> Self:
        """From the replies to READ_STATE, to whose revisions `offset` was added."""
        format, stamp, marker = (next(iter(each.range.entries), None) for each in replies[: len(READ_STATE)])
        identity = Identity.decode(stamp.value) if stamp else None
        shift = (identity.offset if identity else 0) - offset
        changed = marker.mod_revision + shift if marker else 0
        return cls(format.value if format else b"", stamp.value if stamp else b"", changed, revision + shift)

    @property
    def identity(self) -> Identity | None:
        return Identity.decode(self.stamp)


class Fault(StrEnum):
    UNCONFIRMED = "unconfirmed"
    EMPTY = "empty"
    FOREIGN = "foreign"
    OLDER = "older"
    RESTORING = "restoring"
    NEWER_FORMAT = "newer-format"
    DAMAGED = "damaged"


class Problem(NamedTuple):
    fault: Fault
    message: str


def judge(state: State, known: Progress | None) -> Problem | None:
    """Why the store must not be used by a cluster that knows this much, if there is a reason."""
    identity = state.identity
    if state.format.isdigit() and int(state.format) > layout.FORMAT:
        return Problem(
            Fault.NEWER_FORMAT,
            f"the store in etcd has format {int(state.format)}, and this release of Forestay knows formats "
            f"up to {layout.FORMAT}; run a newer release",
        )
    if identity and identity.restoring:
        return Problem(
            Fault.RESTORING,
            "a restore is under way; if it was interrupted, run `forestay restore FILE` again",
        )
    if known and not (state.format or state.stamp or state.changed):
        return Problem(Fault.EMPTY, f"etcd is empty, so the store {known.id} has lost data; {_DECIDE}")
    if state.format != FORMAT or (state.stamp and not identity):
        what, key = (
            ("identity", layout.IDENTITY) if state.format == FORMAT else ("format number", layout.FORMAT_KEY)
        )
        return Problem(
            Fault.DAMAGED,
            f"etcd has no valid {what} at {key.decode()}, so its data is damaged or not Forestay's; put the "
            "right data back, point Forestay at another etcd, or run `forestay restore FILE`",
        )
    if known is None:
        return None
    if identity is None or identity.id != known.id:
        found = f"the store {identity.id}" if identity else "a store without an id"
        return Problem(Fault.FOREIGN, f"etcd holds {found}, and this cluster's is {known.id}; {_DECIDE}")
    for now, before in ((state.changed, known.changed), (state.revision, known.revision)):
        if now < before:
            return went_back(before, now)
    return None


def went_back(before: int, now: int) -> Problem:
    message = f"etcd went back from revision {before} to {now}, so the store has lost data; {_DECIDE}"
    return Problem(Fault.OLDER, message)
