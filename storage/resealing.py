"""Move every record to the first key, so that the others can be dropped.

A chunk is encrypted again where it lies. Its record keeps its pointer and version, so no writer notices.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from typing import NoReturn

from forestay.storage import layout, messages
from forestay.storage.database import Database, Fence
from forestay.storage.errors import Compacted, Unavailable, Unreadable
from forestay.storage.keyring import Keyring, key_id
from forestay.storage.layout import Key
from forestay.storage.messages_pb2 import Entry
from forestay.storage.packing import Owner, Pointer, place

log = logging.getLogger(__name__)

LOOK_SECONDS = 10.0
_BATCHES = {layout.INLINE: 200, layout.CHUNKS: 8}
_KEYS_PER_READ = 5000


async def sealed_entries(database: Database) -> AsyncIterator[Entry]:
    """Every chunk of every record, from one snapshot."""
    revision = (await database.read()).revision
    for area, batch in _BATCHES.items():
        async for _, found in database.scan(area, batch=batch, revision=revision):
            for entry in found.entries:
                yield entry


class Resealer:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._keyring = keyring

    async def run(self, fence: Fence) -> NoReturn:
        """Keeps looking, since a replica that has not been restarted yet still writes with the old key."""
        done = 0
        while True:
            try:
                if len(self._keyring.ids) > 1:
                    done = await self.reseal(done, fence)
            except (Unavailable, Compacted) as error:
                log.warning("cannot move records to the first key now: %s", error)
            await asyncio.sleep(LOOK_SECONDS)

    async def reseal(self, since: int = 0, fence: Fence | None = None) -> int:
        """See to what was written after revision `since`, and return the revision that is then done."""
        revision, moved = (await self._database.read()).revision, 0
        for area, key in await self._due(since, revision) if revision > since else ():
            try:
                moved += await self._move(area, key, fence)
            except Unreadable as error:
                log.error("%s stays as it is: %s", key.decode(errors="replace"), error)
        if moved:
            log.info("moved %d chunks of records to the key %s", moved, self._keyring.ids[0])
        return revision

    async def _due(self, since: int, revision: int) -> list[tuple[bytes, bytes]]:
        """Chunks, each with its area.

        One that no pointer names yet cannot be moved, and does not change when its pointer comes. Its claim
        does, so that makes it due again.
        """
        claimed = {
            layout.CHUNKS + each.key.removeprefix(layout.CLAIMS)
            async for each in self._keys(layout.CLAIMS, revision)
            if each.mod_revision > since
        }
        return [
            (area, each.key)
            for area in _BATCHES
            async for each in self._keys(area, revision)
            if each.mod_revision > since or each.key.rpartition(b"/")[0] in claimed
        ]

    async def _keys(self, area: bytes, revision: int) -> AsyncIterator[Entry]:
        async for _, found in self._database.scan(
            area, batch=_KEYS_PER_READ, revision=revision, keys_only=True
        ):
            for entry in found.entries:
                yield entry

    async def _move(self, area: bytes, key: bytes, fence: Fence | None) -> bool:
        """A chunk that someone writes meanwhile is left for the next look."""
        namespace, resource, name, part, *index = layout.parts_of(key, area)
        owner = Key(resource, namespace, name)
        wanted = messages.get(key), messages.get(layout.uid_key(owner))
        pointers = messages.get_under(layout.all_owned(layout.RECORDS, owner))
        _, (chunks, uids, records) = await self._database.read(*wanted, pointers)
        if not chunks.entries or not uids.entries or key_id(chunks.entries[0].value) == self._keyring.ids[0]:
            return False
        by_name = {
            layout.parts_of(each.key, layout.RECORDS)[3]: Pointer.decode(each.value)
            for each in records.entries
        }
        shared = (each for each in by_name.values() if each and not each.inline and each.digest == part)
        if (pointer := next(shared, None) if index else by_name.get(part)) is None:
            return False  # its pointer is yet to come, or its writer died and the sweep removes it
        (chunk,), number = chunks.entries, int(index[0]) if index else 0
        where = place(Owner(owner, uids.entries[0].value.decode()), pointer.digest, number, pointer.chunks)
        sealed = self._keyring.seal(self._keyring.unseal(chunk.value, where), where)
        unchanged = messages.changed_at(key, chunk.mod_revision)
        return await self._database.write([unchanged], [messages.put(key, sealed)], fence) is not None
