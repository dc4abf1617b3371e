"""Named, encrypted data of any size that belongs to an object and goes when it does.

A record changes only when its pointer does, in one transaction after its chunks are in place. Its version
is that transaction's revision.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import NamedTuple, TypeVar

from forestay.storage import layout, messages
from forestay.storage.budget import Budget
from forestay.storage.chunks import Chunks, complete_claim, owner_exists
from forestay.storage.database import Database, Fence
from forestay.storage.errors import Compacted, Stale, Unavailable, Unreadable
from forestay.storage.keyring import Keyring
from forestay.storage.messages_pb2 import Entry
from forestay.storage.packing import Owner as Owner
from forestay.storage.packing import Pointer, pack, unpack

T = TypeVar("T")

_ON_LOOP_BYTES = 32 * 1024
_RETRY_SECONDS = 0.1


class Record(NamedTuple):
    data: bytes
    version: int


class _Head(NamedTuple):
    """A record's pointer at one revision of the store."""

    revision: int
    owner_exists: bool
    version: int
    pointer: Pointer | None
    inline: list[bytes]


class Records:
    def __init__(self, database: Database, keyring: Keyring, chunks: Chunks, budget: Budget) -> None:
        self._database = database
        self._keyring = keyring
        self._chunks = chunks
        self._budget = budget

    async def read(self, owner: Owner, name: str) -> Record | None:
        while True:
            head = await self._head(owner, name)
            if not head.version:
                return None
            # Chunks are read at the pointer's revision, so only a compaction can take them away.
            with suppress(Compacted):
                return Record(await self._content(owner, name, head), head.version)

    async def version(self, owner: Owner, name: str) -> int:
        """0 if it does not exist."""
        return (await self._head(owner, name)).version

    async def write(
        self, owner: Owner, name: str, data: bytes, *, expected: int | None = None, fence: Fence | None = None
    ) -> int:
        """Return the record's version. `expected` is the one that must be there: 0 for none, None for any."""
        digest = await _compute(len(data), lambda: self._keyring.digest(owner.uid.encode(), data))
        packed: tuple[Pointer, list[bytes]] | None = None
        while True:
            head = await self._head(owner, name, fence)
            if not head.owner_exists:
                raise Stale(f"{owner.key} with UID {owner.uid} no longer exists")
            if expected is not None and head.version != expected:
                if packed:
                    await self._release(owner, packed[0])
                raise Stale(f"the record {name} of {owner.key} is at version {head.version}, not {expected}")
            if head.pointer and head.pointer.digest == digest:
                return head.version
            packed = packed or await _compute(len(data), lambda: pack(self._keyring, owner, digest, data))
            async with self._budget.room_for(owner.key, {name: packed[0]}):
                version = await self._commit(owner, name, head.version, *packed, fence)
            if version:
                await self._release(owner, head.pointer)
                return version

    def is_slight(self, owner: Owner, data: bytes) -> bool:
        """Whether it suits `write_together`: it is small, and the namespace is far from its budget."""
        return len(data) <= _ON_LOOP_BYTES and self._budget.is_ample(owner.key.namespace)

    async def write_together(
        self, owner: Owner, records: Mapping[str, Record], *, fence: Fence | None = None
    ) -> int | None:
        """Replace small records in one transaction, with no read before it, and return their version.

        Each comes with the version that it replaces, or 0. If that is wrong, or the old or the new content
        needs chunks, nothing is written and the answer is None. `write` can then do it, or say why not.
        """
        conditions, changes, pointers = [owner_exists(owner)], [], {}
        for name, (data, replaces) in records.items():
            pointer, chunks = pack(self._keyring, owner, self._keyring.digest(owner.uid.encode(), data), data)
            if not pointer.inline:
                return None
            pointers[name] = pointer
            for area, value in (layout.RECORDS, pointer.encode()), (layout.INLINE, chunks[0]):
                key = layout.owned(area, owner.key, name)
                conditions.append(messages.changed_at(key, replaces))
                changes.append(messages.put(key, value))
        async with self._budget.room_for(owner.key, pointers):
            return await self._database.write(conditions, changes, fence)

    async def delete(self, owner: Owner, name: str, *, fence: Fence | None = None) -> None:
        key = layout.owned(layout.RECORDS, owner.key, name)
        removal = messages.delete(key), messages.delete(layout.owned(layout.INLINE, owner.key, name))
        while (head := await self._head(owner, name, fence)).version:
            if await self._database.write([messages.changed_at(key, head.version)], removal, fence):
                await self._release(owner, head.pointer)
                return

    async def names(self, owner: Owner) -> list[str]:
        return sorted(await self.versions(owner))

    async def versions(self, owner: Owner) -> dict[str, int]:
        """Of all its records, by name."""
        prefix = layout.all_owned(layout.RECORDS, owner.key)
        wanted = messages.get(layout.uid_key(owner.key)), messages.get_under(prefix)
        _, (uids, records) = await self._database.read(*wanted)
        if not _is_owner(owner, uids.entries):
            return {}
        return {layout.parts_of(entry.key, prefix)[0]: entry.mod_revision for entry in records.entries}

    async def wait(self, owner: Owner, name: str, version: int, timeout: float) -> Record | None:
        """Return the record as soon as its version is not `version` (0: it does not exist yet).

        The answer is None if `timeout` passes first, or if the record or its owner has gone.
        """
        deadline = asyncio.get_running_loop().time() + timeout
        while (head := await self._head(owner, name)).version == version and head.owner_exists:
            changes = self._database.etcd.watch(
                layout.owned(layout.RECORDS, owner.key, name), head.revision + 1
            )
            try:
                async with asyncio.timeout_at(deadline), aclosing(changes):
                    await anext(changes)
            except TimeoutError:
                return None
            except (Compacted, Unavailable):
                if asyncio.get_running_loop().time() > deadline:
                    return None
                await asyncio.sleep(_RETRY_SECONDS)
        return await self.read(owner, name)

    async def _head(self, owner: Owner, name: str, fence: Fence | None = None) -> _Head:
        revision, (uids, pointers, inline) = await self._database.read(
            messages.get(layout.uid_key(owner.key)),
            messages.get(layout.owned(layout.RECORDS, owner.key, name)),
            messages.get(layout.owned(layout.INLINE, owner.key, name)),
            fence=fence,
        )
        exists = _is_owner(owner, uids.entries)
        if not exists or not pointers.entries:
            return _Head(revision, exists, 0, None, [])
        (entry,) = pointers.entries
        chunks = [each.value for each in inline.entries]
        return _Head(revision, True, entry.mod_revision, Pointer.decode(entry.value), chunks)

    async def _content(self, owner: Owner, name: str, head: _Head) -> bytes:
        pointer = head.pointer
        try:
            if pointer is None:
                raise Unreadable("its pointer is damaged")
            if pointer.inline:
                return unpack(self._keyring, owner, pointer, head.inline)
            chunks = await self._chunks.download(owner.key, pointer.digest, head.revision)
            return await asyncio.to_thread(unpack, self._keyring, owner, pointer, chunks)
        except Unreadable as error:
            raise Unreadable(f"cannot read the record {name} of {owner.key}: {error}") from None

    async def _commit(
        self,
        owner: Owner,
        name: str,
        replaces: int,
        pointer: Pointer,
        chunks: list[bytes],
        fence: Fence | None,
    ) -> int | None:
        """Return the new version, or None after a lost race."""
        key, inline_key = (layout.owned(area, owner.key, name) for area in (layout.RECORDS, layout.INLINE))
        conditions = [owner_exists(owner), messages.changed_at(key, replaces)]
        changes = [messages.put(key, pointer.encode())]
        if pointer.inline:
            changes.append(messages.put(inline_key, chunks[0]))
        elif claim_stands := await self._chunks.upload(owner, pointer.digest, chunks, fence):
            conditions.append(claim_stands)
            changes += [messages.delete(inline_key), complete_claim(owner.key, pointer.digest)]
        else:
            return None
        return await self._database.write(conditions, changes, fence)

    async def _release(self, owner: Owner, pointer: Pointer | None) -> None:
        if pointer and not pointer.inline:
            with suppress(Unavailable):  # the caller's own work is done, and the sweep will see to this
                await self._chunks.release(owner.key, pointer.digest)


def _is_owner(owner: Owner, uids: Sequence[Entry]) -> bool:
    return [entry.value for entry in uids] == [owner.uid.encode()]


async def _compute(size: int, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if size > _ON_LOOP_BYTES else work()
