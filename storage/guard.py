"""What one replica knows of its store, and whether it may use what etcd holds now.

An etcd that is empty, foreign or older would say that objects do not exist, and the garbage collector and
the controllers would believe it. So every transaction carries the conditions from here, and does nothing
on another store. The guard opens again by itself once the right data is back or an administrator decides.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from forestay.storage import layout, messages
from forestay.storage.identity import FORMAT, Fault, Identity, Problem, Progress, State
from forestay.storage.messages_pb2 import Compare

log = logging.getLogger(__name__)

_UNCONFIRMED = Problem(
    Fault.UNCONFIRMED, "the cluster has not said yet which store is its own, in the ConfigMap forestay-store"
)


class Guard:
    def __init__(self, *, awaits_cluster: bool = False) -> None:
        self.known: Progress | None = None
        """The furthest that this replica has seen the store get, or has been told by the cluster."""
        self.identity: Identity | None = None
        """Of the store in use, or None while there is none."""
        self.problem: Problem | None = _UNCONFIRMED if awaits_cluster else None
        self.changes = 0
        """Counts the changes of `identity`, so that an answer from before one can be told."""
        self._stamp = b""
        self._listeners: set[Callable[[], None]] = set()

    @property
    def awaits_cluster(self) -> bool:
        return self.problem is _UNCONFIRMED

    @property
    def only_report(self) -> bool:
        return self.identity is not None and self.identity.only_report

    def conditions(self) -> list[Compare]:
        conditions = [messages.holds(layout.FORMAT_KEY, FORMAT), messages.holds(layout.IDENTITY, self._stamp)]
        if self.known and self.known.changed:
            conditions.append(messages.changed_since(layout.MARKER, self.known.changed))
        return conditions

    def is_using(self, state: State) -> bool:
        return self.identity is not None and state.stamp == self._stamp

    def told(self, recorded: Progress | None) -> None:
        """Take in what the cluster has recorded, or that it has no record."""
        if self.awaits_cluster:
            self.problem = None
        if recorded and self.known and recorded.id == self.known.id:
            self.saw(recorded.changed, recorded.revision)
        elif recorded:
            self.known = recorded
            self._use(None, b"")

    def saw(self, changed: int = 0, revision: int = 0) -> None:
        if (known := self.known) and (changed > known.changed or revision > known.revision):
            self.known = Progress(known.id, max(changed, known.changed), max(revision, known.revision))

    def admit(self, identity: Identity, state: State) -> None:
        if self.problem:
            log.info("the store %s is in use again", identity.id)
        if identity.only_report and not self.only_report:
            log.warning(
                "the store was restored; the controllers only report until `forestay restore --resume`"
            )
        self.known, self.problem = self.known or Progress(identity.id, 0, 0), None
        self.saw(state.changed, state.revision)
        self._use(identity, state.stamp)

    def refuse(self, problem: Problem) -> None:
        if not self.problem or self.problem.fault != problem.fault:
            log.error("%s", problem.message)
        self.problem = problem
        self._use(None, b"")

    @contextmanager
    def on_change(self, listener: Callable[[], None]) -> Iterator[None]:
        self._listeners.add(listener)
        try:
            yield
        finally:
            self._listeners.discard(listener)

    def _use(self, identity: Identity | None, stamp: bytes) -> None:
        if stamp != self._stamp:
            self.identity, self._stamp = identity, stamp
            self.changes += 1
            for listener in list(self._listeners):
                listener()
