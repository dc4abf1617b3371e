"""API objects in etcd.

A resourceVersion is the revision of the write, which is not known until the write is done. So the stored
JSON has none, and begins with `metadata`, where one can be spliced in without encoding the object again.
"""

import asyncio
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import lru_cache
from sys import intern
from typing import NamedTuple

import orjson

from forestay.api.model import Json
from forestay.storage import layout, messages
from forestay.storage.database import Database, Fence
from forestay.storage.errors import Compacted, Exists, Fenced, Stale, Unavailable, Unconfirmed, Unreadable
from forestay.storage.etcd import CALL_SECONDS
from forestay.storage.layout import Key as Key
from forestay.storage.messages_pb2 import Compare, Entry, Operation

SCAN_BATCH = 250
_FIRST_REPEAT_SECONDS = 0.5
_PAUSE_SECONDS = 0.05
_OPENING = b'{"metadata":{'
_VERSIONED_OPENING = _OPENING + b'"resourceVersion":"%d"'
_MARK = messages.put(layout.MARKER, b"")


@dataclass(frozen=True, slots=True)
class Stored:
    key: Key
    revision: int
    data: bytes
    """The object as JSON, with `revision` as its resourceVersion."""
    labels: Mapping[str, str]

    def decode(self) -> Json:
        obj: Json = orjson.loads(self.data)
        return obj

    def at(self, revision: int) -> "Stored":
        """The same object under another resourceVersion, as a DELETED watch event shows it."""
        rest = self.data[len(_VERSIONED_OPENING % self.revision) :]
        return Stored(self.key, revision, _VERSIONED_OPENING % revision + rest, self.labels)


class Page(NamedTuple):
    items: list[Stored]
    """In etcd's order, which is that of the text `namespace/name`."""
    revision: int
    remaining: int = 0
    """How many objects follow these."""

    @property
    def more(self) -> bool:
        return self.remaining > 0


class Premise(NamedTuple):
    """That no object of a resource has been created or changed after a revision. Deletions do not count."""

    resource: str
    revision: int


def _encode(obj: Json) -> bytes:
    metadata = {name: value for name, value in obj.get("metadata", {}).items() if name != "resourceVersion"}
    return orjson.dumps({"metadata": metadata} | obj | {"metadata": metadata})


def _stored(key: Key, revision: int, value: bytes, obj: Json) -> Stored:
    rest = value[len(_OPENING) :]
    data = b"".join((_VERSIONED_OPENING % revision, b"" if rest.startswith(b"}") else b",", rest))
    labels = obj.get("metadata", {}).get("labels") or {}
    return Stored(key, revision, data, _shared_labels(*labels.items()))


@lru_cache(maxsize=1024)
def _shared_labels(*pairs: tuple[str, str]) -> Mapping[str, str]:
    """Many objects have the same labels. One copy saves memory, and a list by label finds it warm."""
    return {intern(name): intern(text) for name, text in pairs}


def read_entry(entry: Entry) -> Stored:
    value = entry.value
    try:
        if value.startswith(_OPENING):
            return _stored(layout.parse_object_key(entry.key), entry.mod_revision, value, orjson.loads(value))
    except (ValueError, AttributeError, TypeError):
        pass
    raise Unreadable(f"{entry.key.decode(errors='replace')} in etcd is not an object that Forestay wrote")


class ObjectStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, key: Key, known: Stored | None = None) -> Stored | None:
        """If `known` proves to be what etcd holds, it need not be parsed again."""
        _, entry = await self._database.get(layout.object_key(key))
        if entry and known and known.revision == entry.mod_revision:
            return known
        return read_entry(entry) if entry else None

    async def create(
        self, key: Key, obj: Json, *, fence: Fence | None = None, premises: Sequence[Premise] = ()
    ) -> Stored:
        """A premise that does not hold raises Exists too."""
        place, value = layout.object_key(key), _encode(obj)
        # The UID has a key of its own, because a transaction cannot compare part of a value.
        uid = messages.put(layout.uid_key(key), obj.get("metadata", {}).get("uid", "").encode())
        changes = [messages.put(place, value), uid, _MARK]
        conditions = [messages.created_at(place, 0)]
        conditions += [messages.none_put_after(layout.collection(name, None), at) for name, at in premises]
        revision = await self._write(conditions, changes, fence)
        if revision is None:
            raise Exists(f"{key} already exists")
        return _stored(key, revision, value, obj)

    async def update(self, key: Key, obj: Json, revision: int, *, fence: Fence | None = None) -> Stored:
        value = _encode(obj)
        changed = await self._change(key, revision, [messages.put(layout.object_key(key), value)], fence)
        return _stored(key, changed, value, obj)

    async def delete(self, key: Key, revision: int, *, fence: Fence | None = None) -> int:
        """Remove the object and its records at once, and return the revision of that."""
        changes = [messages.delete(layout.object_key(key)), messages.delete(layout.uid_key(key))]
        changes += [messages.delete_under(layout.all_owned(area, key)) for area in layout.OWNED]
        return await self._change(key, revision, changes, fence)

    async def list(
        self,
        resource: str,
        namespace: str | None,
        *,
        revision: int = 0,
        after: Key | None = None,
        limit: int = 0,
    ) -> Page:
        """List the snapshot at `revision`, or the present if that is 0. A `limit` of 0 is none."""
        items: list[Stored] = []
        total = 0
        async for snapshot, found in self._database.scan(
            layout.collection(resource, namespace),
            batch=min(limit or SCAN_BATCH, SCAN_BATCH),
            after=layout.object_key(after) if after else b"",
            revision=revision,
        ):
            revision, total = snapshot, total or found.count
            items += map(read_entry, found.entries)
            if 0 < limit <= len(items):
                del items[limit:]
                break
        return Page(items, revision, total - len(items))

    async def _write(
        self, conditions: Sequence[Compare], changes: Sequence[Operation], fence: Fence | None
    ) -> int | None:
        """A member that stops leaves writes unanswered, and a change of leader drops some. So ask another.

        The changes make their own condition false, so they happen at most once however often they are sent.
        """
        database = self._database
        if not database.etcd.has_spares:
            return await database.write(conditions, changes, fence)
        receipt, known = secrets.token_bytes(12), database.guard.known
        changes = [*changes, messages.put(layout.RECEIPT, receipt)]
        try:
            return await database.write(conditions, changes, fence)
        except Unconfirmed as unconfirmed:
            began = time.monotonic()
            with suppress(Compacted, Fenced):
                while known and (elapsed := time.monotonic() - began) < CALL_SECONDS:
                    # A leader that stops cuts its clients off first, and drops writes while it hands over.
                    # So the first repeat may well get no answer either, and must leave time for more.
                    with suppress(Unavailable, TimeoutError):
                        patience = max(_FIRST_REPEAT_SECONDS, elapsed)
                        revision = await database.write(conditions, changes, fence, patience)
                        return revision or await self._find(receipt, known.revision)
                    await asyncio.sleep(_PAUSE_SECONDS)
            raise unconfirmed

    async def _find(self, receipt: bytes, after: int) -> int | None:
        """The revision of the write that left this receipt, if any has."""
        async with asyncio.timeout(CALL_SECONDS):
            _, latest = await self._database.get(layout.RECEIPT)
            if latest and latest.mod_revision > after:
                async with aclosing(self._database.etcd.watch(layout.RECEIPT, after + 1)) as stream:
                    async for batch in stream:
                        for change in batch:
                            if change.entry.value == receipt:
                                return int(change.entry.mod_revision)
                        if batch[-1].entry.mod_revision >= latest.mod_revision:
                            break
        return None

    async def _change(
        self, key: Key, revision: int, changes: Sequence[Operation], fence: Fence | None
    ) -> int:
        # To etcd, revision 0 would match an object that is absent.
        if revision > 0:
            unchanged = messages.changed_at(layout.object_key(key), revision)
            if changed := await self._write([unchanged], [*changes, _MARK], fence):
                return changed
        raise Stale(f"{key} has changed or gone since revision {revision}")
