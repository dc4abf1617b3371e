"""Transactions that run only on a store which this release understands, and the guard admits.

Reads and writes alike compare the format number and the store's identity, so a server stops the moment
either changes, and an etcd that has lost its data is never mistaken for one in which nothing exists.
"""

import secrets
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from forestay.storage import layout, messages
from forestay.storage.errors import Fenced, Unavailable
from forestay.storage.etcd import CALL_SECONDS, Etcd
from forestay.storage.guard import Guard
from forestay.storage.identity import FORMAT, READ_STATE, Identity, Problem, Progress, State, judge, went_back
from forestay.storage.messages import TXN
from forestay.storage.messages_pb2 import Compare, Entry, Operation, RangeReply, TxnReply
from forestay.storage.shared_reads import Found, SharedReads


class Fence(NamedTuple):
    """Proof of holding a lease. A write that is given one happens only while the lease is still held."""

    lease: str
    revision: int
    only_report: bool = False
    """The store was restored, so its specs may be old: write status, and change nothing else."""

    @property
    def key(self) -> bytes:
        return layout.LEASES + layout.path(self.lease)


class Reading(NamedTuple):
    revision: int
    ranges: list[RangeReply]

    def firsts(self) -> list[Entry | None]:
        return [found.entries[0] if found.entries else None for found in self.ranges]


class Database:
    def __init__(self, etcd: Etcd, guard: Guard | None = None) -> None:
        self.etcd = etcd
        self.guard = guard or Guard()
        self._shared = SharedReads(self._read_keys)

    async def get(self, key: bytes) -> Found:
        """One key, as fresh as `read` would give it, and cheaper when many ask at once."""
        return await self._shared.get(key)

    async def _read_keys(self, keys: Sequence[bytes]) -> list[Found]:
        reading = await self.read(*map(messages.get, keys))
        return [Found(reading.revision, entry) for entry in reading.firsts()]

    async def read(
        self, *ranges: Operation, fence: Fence | None = None, seconds: float = CALL_SECONDS
    ) -> Reading:
        """Read from one snapshot, which holds every write that had finished when the call began."""
        reply = await self._transact((), ranges, fence, repeatable=True, seconds=seconds)
        return Reading(reply.header.revision, [each.range for each in reply.replies])

    async def scan(
        self,
        prefix: bytes,
        *,
        batch: int,
        after: bytes = b"",
        revision: int = 0,
        keys_only: bool = False,
        seconds: float = CALL_SECONDS,
    ) -> AsyncIterator[tuple[int, RangeReply]]:
        """Yield one snapshot's revision with each batch of its entries, at least once."""
        while True:
            wanted = messages.get_under(
                prefix, after=after, limit=batch, revision=revision, keys_only=keys_only
            )
            now, (found,) = await self.read(wanted, seconds=seconds)
            revision = revision or now
            yield revision, found
            if not found.more:
                return
            after = found.entries[-1].key

    async def write(
        self,
        conditions: Sequence[Compare],
        changes: Sequence[Operation],
        fence: Fence | None = None,
        seconds: float = CALL_SECONDS,
    ) -> int | None:
        """Return the new revision, or None if a condition does not hold."""
        reply = await self._transact(conditions, changes, fence, repeatable=False, seconds=seconds)
        return reply.header.revision if reply.succeeded else None

    async def _transact(
        self,
        conditions: Sequence[Compare],
        operations: Sequence[Operation],
        fence: Fence | None,
        *,
        repeatable: bool,
        seconds: float,
    ) -> TxnReply:
        guard = self.guard
        while True:
            if guard.problem and guard.awaits_cluster:
                raise Unavailable(guard.problem.message)
            request = TXN.request(
                compare=[*conditions, *guard.conditions()], success=operations, failure=READ_STATE
            )
            if fence:
                request.compare.append(messages.created_at(fence.key, fence.revision))
                request.failure.append(messages.get(fence.key))
            known, changes, offset = guard.known, guard.changes, self.etcd.offset
            reply = await self.etcd.call(TXN, request, repeatable=repeatable, seconds=seconds)
            if reply.succeeded:
                self._note_revision(reply.header.revision, known)
                return reply
            if changes == guard.changes and await self._is_in_use(
                State.of(reply.header.revision, reply.replies, offset), known
            ):
                if fence and [e.create_revision for e in reply.replies[-1].range.entries] != [fence.revision]:
                    raise Fenced(f"the lease {fence.lease} is no longer held")
                return reply

    def _note_revision(self, revision: int, known: Progress | None) -> None:
        if known and revision < known.revision:
            raise self._refuse(went_back(known.revision, revision))
        self.guard.saw(revision=revision)

    async def _is_in_use(self, state: State, known: Progress | None) -> bool:
        """False if the store has only now been admitted, and the transaction must be tried again."""
        if not known and not state.stamp and await self._start_store(state):
            return False
        if problem := judge(state, known):
            raise self._refuse(problem)
        if self.guard.is_using(state):
            return True
        if (identity := state.identity) and (known or not self.guard.known):
            self.etcd.set_offset(identity.offset)
            self.guard.admit(identity, state)
        return False

    async def _start_store(self, state: State) -> bool:
        """Give an id to an empty store, or to one from before there were ids. Whether it has one now."""
        unnamed = [messages.holds(layout.FORMAT_KEY, FORMAT), messages.created_at(layout.IDENTITY, 0)]
        identity = Identity(secrets.token_hex(8))
        request = TXN.request(
            compare=unnamed if state.format else [messages.nothing_under(layout.ROOT)],
            success=[
                messages.put(layout.FORMAT_KEY, FORMAT),
                messages.put(layout.IDENTITY, identity.encode()),
            ],
            failure=[messages.get(layout.IDENTITY)],
        )
        reply = await self.etcd.call(TXN, request, repeatable=True)
        return bool(reply.succeeded or reply.replies[0].range.entries)

    def _refuse(self, problem: Problem) -> Unavailable:
        self.guard.refuse(problem)
        return Unavailable(problem.message)
