"""What a deleted Application or Sync left behind, and which source each of those objects came from.

The owner mark on an object cannot say that: anyone may write one, and a new Application may take the old
name. So this is noted in Forestay's own store as the owner is deleted, from its inventory. It is a stored
format, and holds only digests.
"""

import hashlib
from collections.abc import Iterable
from itertools import islice

import orjson

from forestay.api.repository_names import repository_key
from forestay.api.source import Source

_MOST_OBJECTS = 25_000
Identity = tuple[str, str, str, str]
"""An object's group, kind, namespace and name."""


def origin_of(source: Source) -> str:
    """The repository or published chart. Whoever can push to it writes all its paths and revisions."""
    if source.repo_url:
        return _digest([repository_key(source.repo_url)])
    chart = source.published_chart()
    return _digest([*map(repository_key, source.urls()), chart[0] if chart else ""])


def with_declarer(origin: str, mark: str) -> str:
    """`mark` is the owner mark on the Application itself, if a Sync declares it."""
    return f"{origin}:{_digest([mark])}" if mark else origin


class Legacy:
    """Of all the deleted objects of one kind, namespace and name."""

    def __init__(self, stored: bytes = b"") -> None:
        self._origins: dict[str, str] = orjson.loads(stored or b"{}")

    def origin(self, identity: Identity) -> str | None:
        return self._origins.get(_digest(identity))

    def with_objects(self, identities: Iterable[Identity], origin: str) -> bytes:
        """Earlier objects keep their origin, or a namesake could make them its own by being deleted."""
        latest = dict.fromkeys(map(_digest, identities), origin)
        earlier = {name: each for name, each in self._origins.items() if name not in latest}
        return orjson.dumps(dict(islice((latest | earlier).items(), _MOST_OBJECTS)))


def _digest(parts: Iterable[str]) -> str:
    return hashlib.blake2b(orjson.dumps(list(parts)), digest_size=8).hexdigest()
