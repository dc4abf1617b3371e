"""The chunks of large records, shared among one owner's records of equal content.

Each set of chunks has a *claim* key, made before the first chunk and put again with every pointer to it.
Chunks are removed only if no pointer names them and their claim has not changed since that was read.
Chunks and pointers are written only while the claim stands. So a removal that races with a writer makes
one of the two fail, and never leaves a pointer without its chunks.
"""

from collections.abc import Iterator, Sequence

from forestay.storage import layout, messages
from forestay.storage.database import Database, Fence
from forestay.storage.layout import Key
from forestay.storage.messages_pb2 import Compare, Operation
from forestay.storage.packing import CHUNK_BYTES, Owner, Pointer

_COMPLETE = b"complete"
_CHUNKS_PER_READ = 8
_CHUNKS_PER_WRITE = 64  # etcd allows 128 operations in a transaction


def owner_exists(owner: Owner) -> Compare:
    return messages.holds(layout.uid_key(owner.key), owner.uid.encode())


def complete_claim(owner: Key, digest: str) -> Operation:
    return messages.put(layout.owned(layout.CLAIMS, owner, digest), _COMPLETE)


class Chunks:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def download(self, owner: Key, digest: str, revision: int) -> list[bytes]:
        prefix = layout.all_owned(layout.CHUNKS, owner, digest)
        batches = self._database.scan(prefix, batch=_CHUNKS_PER_READ, revision=revision)
        return [entry.value async for _, found in batches for entry in found.entries]

    async def upload(
        self, owner: Owner, digest: str, chunks: Sequence[bytes], fence: Fence | None
    ) -> Compare | None:
        """Return the condition on which a pointer may name the chunks, or None after a lost race."""
        key = layout.owned(layout.CLAIMS, owner.key, digest)
        (claim,) = (await self._database.read(messages.get(key))).firsts()
        if claim and claim.value == _COMPLETE:
            return messages.created_at(key, claim.create_revision)
        # Putting an abandoned claim again keeps the sweep away from it.
        unchanged = messages.changed_at(key, claim.mod_revision if claim else 0)
        claimed = await self._database.write(
            [owner_exists(owner), unchanged], [messages.put(key, b"")], fence
        )
        if claimed is None:
            return None
        claim_stands = messages.created_at(key, claim.create_revision if claim else claimed)
        for puts in _batches(layout.all_owned(layout.CHUNKS, owner.key, digest), chunks):
            if await self._database.write([claim_stands], puts, fence) is None:
                return None
        return claim_stands

    async def release(self, owner: Key, digest: str, *, unless_changed_after: int | None = None) -> None:
        """Remove the chunks if no record uses them."""
        key = layout.owned(layout.CLAIMS, owner, digest)
        wanted = messages.get(key), messages.get_under(layout.all_owned(layout.RECORDS, owner))
        _, (claims, records) = await self._database.read(*wanted)
        pointers = [Pointer.decode(entry.value) for entry in records.entries]
        if not claims.entries or any(pointer is None or pointer.digest == digest for pointer in pointers):
            return
        changed = claims.entries[0].mod_revision
        if unless_changed_after is None or changed <= unless_changed_after:
            removal = (
                messages.delete(key),
                messages.delete_under(layout.all_owned(layout.CHUNKS, owner, digest)),
            )
            await self._database.write([messages.changed_at(key, changed)], removal)

    async def sweep(self, revision: int) -> None:
        """Remove what writers left unused at or before `revision`, when they died or lost etcd."""
        batches = self._database.scan(layout.CLAIMS, batch=1000)
        for key in [entry.key async for _, found in batches for entry in found.entries]:
            namespace, resource, name, digest = layout.parts_of(key, layout.CLAIMS)
            await self.release(Key(resource, namespace, name), digest, unless_changed_after=revision)


def _batches(prefix: bytes, chunks: Sequence[bytes]) -> Iterator[list[Operation]]:
    puts: list[Operation] = []
    size = 0
    for index, chunk in enumerate(chunks):
        if puts and (size + len(chunk) > CHUNK_BYTES or len(puts) == _CHUNKS_PER_WRITE):
            yield puts
            puts, size = [], 0
        puts.append(messages.put(prefix + b"%06d" % index, chunk))
        size += len(chunk)
    yield puts
