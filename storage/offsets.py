"""Revisions as Forestay shows them: etcd's own, plus the store's offset.

A restore writes through etcd's ordinary API, often into a new etcd whose revisions start again at 1. Clients
need resourceVersions that only grow, so it raises the offset, and no code above `Etcd` can tell.
"""

from collections.abc import Iterable

from forestay.storage.errors import Compacted
from forestay.storage.messages import Reply, Request
from forestay.storage.messages_pb2 import Compact, Entry, Txn, TxnReply


def in_etcd(revision: int, offset: int) -> int:
    if offset and revision <= offset:
        raise Compacted(f"revision {revision} is from before the store was restored")
    return revision - offset


def lowered(request: Request, offset: int) -> Request:
    """A copy with etcd's own revisions, since the caller may send the request again."""
    copy = type(request)()
    copy.CopyFrom(request)
    if isinstance(copy, Compact):
        copy.revision = in_etcd(copy.revision, offset)
    elif isinstance(copy, Txn):
        _lower_transaction(copy, offset)
    return copy


def _lower_transaction(request: Txn, offset: int) -> None:
    for compare in request.compare:
        for field in ("create_revision", "mod_revision"):
            if revision := getattr(compare, field):
                # No key is at -1, and 0 would mean that it is absent.
                setattr(compare, field, revision - offset if revision > offset else -1)
    for operation in (*request.success, *request.failure):
        if operation.range.revision:
            operation.range.revision = in_etcd(operation.range.revision, offset)


def raised(reply: Reply, offset: int) -> Reply:
    if isinstance(reply, TxnReply):
        reply.header.revision += offset
        raise_entries((entry for each in reply.replies for entry in each.range.entries), offset)
    return reply


def raise_entries(entries: Iterable[Entry], offset: int) -> None:
    for entry in entries:
        entry.mod_revision += offset
        if entry.create_revision:
            entry.create_revision += offset
