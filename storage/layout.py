"""Where things are in etcd. Every later release must open this layout, so add to it and change nothing."""

from sys import intern
from typing import NamedTuple
from urllib.parse import unquote

FORMAT = 1

ROOT = b"/forestay/"
FORMAT_KEY = ROOT + b"format"
IDENTITY = ROOT + b"identity"
OBJECTS = ROOT + b"objects/"
RECEIPT = ROOT + b"receipt"
"""Names the latest write of an object, so that a writer who got no answer can look for its own."""
MARKER = OBJECTS + b"changed"
"""Put by every write of an object, so its revision is the last that a watch on OBJECTS will report.

Its value is empty, except from a restore or an accept, after which a cache must load afresh.
"""
UIDS = ROOT + b"uids/"
RECORDS = ROOT + b"records/"
INLINE = ROOT + b"inline/"
CLAIMS = ROOT + b"claims/"
CHUNKS = ROOT + b"chunks/"
LEASES = ROOT + b"leases/"
PUSH = ROOT + b"push"
LEGACIES = ROOT + b"legacies/"
IMAGE_QUESTION = ROOT + b"image-question"
OWNED = (RECORDS, INLINE, CLAIMS, CHUNKS)
"""The areas in which an object has keys that go when it does."""


class Key(NamedTuple):
    resource: str
    namespace: str
    """Empty for a cluster-scoped object."""
    name: str

    def __str__(self) -> str:
        return "/".join(part for part in self if part)


def path(*parts: str) -> bytes:
    """Join names so that none can reach into another's keys."""
    escaped = (part.replace("%", "%25").replace("/", "%2F") for part in parts)
    return "/".join(escaped).encode(errors="surrogatepass")


def parts_of(key: bytes, prefix: bytes) -> list[str]:
    return [unquote(part) for part in key[len(prefix) :].decode(errors="surrogatepass").split("/")]


def object_key(key: Key) -> bytes:
    return OBJECTS + path(*key)


def parse_object_key(key: bytes) -> Key:
    resource, namespace, name = parts_of(key, OBJECTS)
    return Key(intern(resource), intern(namespace), name)


def collection(resource: str, namespace: str | None) -> bytes:
    return OBJECTS + (path(resource, "") if namespace is None else path(resource, namespace, ""))


def uid_key(key: Key) -> bytes:
    return UIDS + path(*key)


def owned(area: bytes, owner: Key, *parts: str) -> bytes:
    """The namespace comes first, so that one range holds all that counts towards its budget."""
    return area + path(owner.namespace, owner.resource, owner.name, *parts)


def all_owned(area: bytes, owner: Key, *parts: str) -> bytes:
    return owned(area, owner, *parts, "")
