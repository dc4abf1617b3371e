"""Gets and lists, as fresh as the client asked, and pages that all come from one snapshot."""

import base64
from bisect import bisect_right, insort
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import orjson

from forestay.api.errors import StatusError, bad_request
from forestay.api.model import Json
from forestay.apiserver.objects.documents import compute
from forestay.kube.selectors import Selector
from forestay.storage.cache import WatchCache
from forestay.storage.errors import Compacted
from forestay.storage.layout import object_key
from forestay.storage.objects import Key, Stored
from forestay.storage.open import Storage

_SCAN_BATCH = 500


@dataclass(frozen=True)
class Selection:
    resource: str
    namespace: str | None = None
    """None for all namespaces, and for a cluster-scoped kind."""
    labels: Selector = field(default_factory=Selector)
    fields: Selector = field(default_factory=Selector)

    @property
    def requirements(self) -> int:
        return len(self.labels.requirements) + len(self.fields.requirements)

    def matches(self, stored: Stored) -> bool:
        _, namespace, name = stored.key
        return (
            self.namespace in (None, namespace)
            and (not self.labels.requirements or self.labels.matches(stored.labels))
            and (
                not self.fields.requirements
                or self.fields.matches({"metadata.name": name, "metadata.namespace": namespace})
            )
        )


@dataclass(frozen=True)
class Position:
    """Which state a list shows, and where in it the page starts."""

    revision: int | None = None
    """None is the present, 0 any state, and another value one that is no older."""
    exact: bool = False
    after: tuple[str, str] | None = None
    """The namespace and name of the last object of the page before."""

    @classmethod
    def from_token(cls, token: str) -> "Position":
        with suppress(ValueError):
            match orjson.loads(base64.b64decode(token + "=" * (-len(token) % 4), b"-_", validate=True)):
                case {"rv": int(revision), "after": [str(namespace), str(name)]} if _is_revision(revision):
                    return cls(revision or None, revision > 0, (namespace, name))
        raise bad_request("invalid continue token: pass metadata.continue of the page before, unchanged")

    def to_token(self) -> str:
        data = orjson.dumps({"rv": self.revision or 0, "after": self.after})
        return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Listing(NamedTuple):
    items: list[Stored]
    revision: int
    more: bool = False
    remaining: int | None = None

    @property
    def next(self) -> Position | None:
        return Position(self.revision, True, self.items[-1].key[1:]) if self.more else None

    @property
    def metadata(self) -> Json:
        metadata: Json = {"resourceVersion": str(self.revision)}
        if position := self.next:
            metadata["continue"] = position.to_token()
        return metadata | ({"remainingItemCount": self.remaining} if self.remaining else {})


class _ExpiredToken(StatusError):
    def __init__(self, position: Position) -> None:
        super().__init__(
            410,
            "Expired",
            "the continue token is too old to give a consistent list. Start a new list, or pass the token in "
            "this answer to get the remaining objects as they are now.",
        )
        self._token = Position(after=position.after).to_token()

    def to_status(self) -> Json:
        return super().to_status() | {"metadata": {"continue": self._token}}


async def get(storage: Storage, key: Key, revision: int | None) -> Stored | None:
    """Only etcd itself can say that an object is absent."""
    if revision is not None:
        await storage.cache.catch_up(revision)
    cached = storage.cache.get(key) if storage.cache.ready.is_set() else None
    return cached if cached and revision is not None else await storage.objects.get(key, cached)


async def list_page(storage: Storage, selection: Selection, position: Position, limit: int = 0) -> Listing:
    await storage.cache.catch_up(position.revision)
    if selection.namespace and selection.fields.required_value("metadata.name"):
        limit = 0  # one object at most can match, so no further page is promised
    if not (position.exact and position.revision):
        page = storage.cache.list(selection.resource, selection.namespace)
        return await _cut(page.items, page.revision, selection, position, limit)
    with suppress(Compacted):
        items = await _rewind(storage.cache, selection, position.revision)
        return await _cut(items, position.revision, selection, position, limit)
    try:
        return await _scan_etcd(storage, selection, position.revision, position, limit)
    except Compacted:
        if position.after:
            raise _ExpiredToken(position) from None
        raise


async def _rewind(cache: WatchCache, selection: Selection, revision: int) -> list[Stored]:
    """An earlier snapshot: the present, with the events since then undone."""
    with cache.watch(selection.resource, revision) as watch:
        events = await watch.next(timeout=0)
    present = cache.list(selection.resource, selection.namespace).items
    earlier = {stored.key: event.old for event in reversed(events) if (stored := event.new or event.old)}
    if not earlier:
        return present
    items = [kept for stored in present if (kept := earlier.pop(stored.key, stored))]
    for deleted in earlier.values():
        if deleted and selection.namespace in (None, deleted.key.namespace):
            insort(items, deleted, key=_order)
    return items


async def _cut(
    items: list[Stored], revision: int, selection: Selection, position: Position, limit: int
) -> Listing:
    if position.after:
        items = items[bisect_right(items, object_key(Key(selection.resource, *position.after)), key=_order) :]
    if not selection.requirements:
        remaining = max(len(items) - limit, 0) if limit else 0
        return Listing(items[: limit or None], revision, remaining > 0, remaining)
    chosen = await compute(len(items) * selection.requirements, _choose, items, selection, limit)
    return Listing(chosen, revision, 0 < limit == len(chosen) and chosen[-1] is not items[-1])


async def _scan_etcd(
    storage: Storage, selection: Selection, revision: int, position: Position, limit: int
) -> Listing:
    after = Key(selection.resource, *position.after) if position.after else None
    if not selection.requirements:
        page = await storage.objects.list(
            selection.resource, selection.namespace, revision=revision, after=after, limit=limit
        )
        return Listing(page.items, revision, page.more, page.remaining)
    chosen: list[Stored] = []
    while True:
        page = await storage.objects.list(
            selection.resource, selection.namespace, revision=revision, after=after, limit=_SCAN_BATCH
        )
        chosen += _choose(page.items, selection, limit and limit - len(chosen))
        if 0 < limit == len(chosen):
            return Listing(chosen, revision, page.more or chosen[-1] is not page.items[-1])
        if not page.more:
            return Listing(chosen, revision)
        after = page.items[-1].key


def _choose(items: list[Stored], selection: Selection, limit: int) -> list[Stored]:
    for key, operator, values in selection.labels.requirements:
        if operator == "In":  # the usual kind, narrowed down ten times as fast without a call for each object
            items = [stored for stored in items if stored.labels.get(key) in values]
    return list(islice(filter(selection.matches, items), limit or None))


def _is_revision(value: int) -> bool:
    return not isinstance(value, bool) and 0 <= value < 2**63


def _order(stored: Stored) -> bytes:
    return object_key(stored.key)
