"""A transaction that only reads, done as plain reads of one revision.

Once its file has passed the quota, etcd refuses every transaction, even one that writes nothing. That is
just when the API should still answer, and a backup must still work.
"""

from collections.abc import Awaitable, Callable

from forestay.storage import messages
from forestay.storage.messages import RANGE, TXN
from forestay.storage.messages_pb2 import Range, RangeReply, Txn, TxnReply


def only_reads(request: Txn) -> bool:
    return all(operation.HasField("range") for operation in (*request.success, *request.failure))


async def transact(read: Callable[[Range], Awaitable[RangeReply]], request: Txn) -> TxnReply:
    revision = (await read(RANGE.request(key=b"\0"))).header.revision
    reply = TXN.reply(header={"revision": revision}, succeeded=True)
    for compare in request.compare:
        found = await read(RANGE.request(key=compare.key, revision=revision))
        reply.succeeded &= messages.is_met(compare, found.entries[0] if found.entries else None)
    for operation in request.success if reply.succeeded else request.failure:
        wanted = RANGE.request()
        wanted.CopyFrom(operation.range)
        wanted.revision = wanted.revision or revision
        reply.replies.add(range=await read(wanted))
    return reply
