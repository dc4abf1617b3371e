"""Small notes about deleted objects. Unlike records they outlast their owner, and are not encrypted."""

from collections.abc import Callable

from forestay.storage import layout, messages
from forestay.storage.database import Database
from forestay.storage.layout import Key

MOST_IN_A_NAMESPACE = 1000


class Legacies:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def read(self, owner: Key) -> bytes:
        """Empty if there is none."""
        _, (found,) = await self._database.read(messages.get(layout.owned(layout.LEGACIES, owner)))
        return found.entries[0].value if found.entries else b""

    async def change(self, owner: Key, change: Callable[[bytes], bytes]) -> None:
        """The namespace's oldest notes make room."""
        key = layout.owned(layout.LEGACIES, owner)
        namespace = messages.get_under(layout.LEGACIES + layout.path(owner.namespace, ""), keys_only=True)
        while True:
            _, (found, every) = await self._database.read(messages.get(key), namespace)
            version, old = (
                (found.entries[0].mod_revision, found.entries[0].value) if found.entries else (0, b"")
            )
            others = sorted((each.mod_revision, each.key) for each in every.entries if each.key != key)
            # Two at a time catch up with concurrent writers, and keep the transaction small.
            oldest = others[: max(0, len(others) + 1 - MOST_IN_A_NAMESPACE)][:2]
            changes = [messages.put(key, change(old)), *(messages.delete(each) for _, each in oldest)]
            if await self._database.write([messages.changed_at(key, version)], changes):
                return
