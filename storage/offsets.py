"""Revisions as Forestay shows them: etcd's own, plus the store's offset.

A restore writes through etcd's ordinary API, often into a new etcd whose revisions start again at 1. Clients
need resourceVersions that only grow, so it raises the offset, and no code above `Etcd` can tell.
"""

from collections.abc import Iterable

from forestay.storage.errors import Compacted
from forestay.storage.messages import COMPACT, TXN, Message, Method


def in_etcd(revision: int, offset: int) -> int:
    if offset and revision <= offset:
        raise Compacted(f"revision {revision} is from before the store was restored")
    return revision - offset


def lowered(method: Method, request: Message, offset: int) -> Message:
    if method is COMPACT:
        return COMPACT.request(revision=in_etcd(request.revision, offset))
    if method is not TXN:
        return request
    copy = TXN.request()
    copy.CopyFrom(request)
    for compare in copy.compare:
        for field in ("create_revision", "mod_revision"):
            if revision := getattr(compare, field):
                # No key is at -1, and 0 would mean that it is absent.
                setattr(compare, field, revision - offset if revision > offset else -1)
    for operation in (*copy.success, *copy.failure):
        if operation.range.revision:
            operation.range.revision = in_etcd(operation.range.revision, offset)
    return copy


def raised(method: Method, reply: Message, offset: int) -> Message:
    if method is TXN:
        reply.header.revision += offset
        raise_entries((entry for each in reply.replies for entry in each.range.entries), offset)
    return reply


def raise_entries(entries: Iterable[Message], offset: int) -> None:
    for entry in entries:
        entry.mod_revision += offset
        if entry.create_revision:
            entry.create_revision += offset
