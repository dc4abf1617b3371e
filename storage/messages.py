"""The part of etcd's v3 protocol that Forestay speaks, built at import from a table.

Only field numbers and types travel, so the names here are ours and enums are plain integers. The
messages are proto2, which sends a zero that was set, as a member of one of etcd's `oneof`s needs.
"""

from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message = Any

# Each field is name:type:number, and * marks a repeated one.
_MESSAGES = {
    "Header": "revision:int64:3",
    "Entry": "key:bytes:1 create_revision:int64:2 mod_revision:int64:3 value:bytes:5 lease:int64:6",
    "Range": "key:bytes:1 range_end:bytes:2 limit:int64:3 revision:int64:4 keys_only:bool:8",
    "RangeReply": "header:Header:1 entries:*Entry:2 more:bool:3 count:int64:4",
    "Put": "key:bytes:1 value:bytes:2 lease:int64:3",
    "Delete": "key:bytes:1 range_end:bytes:2",
    "Operation": "range:Range:1 put:Put:2 delete:Delete:3",
    "OperationReply": "range:RangeReply:1",
    "Compare": "result:int32:1 target:int32:2 key:bytes:3 create_revision:int64:5 mod_revision:int64:6 "
    "value:bytes:7 range_end:bytes:64",
    "Txn": "compare:*Compare:1 success:*Operation:2 failure:*Operation:3",
    "TxnReply": "header:Header:1 succeeded:bool:2 replies:*OperationReply:3",
    "Compact": "revision:int64:1 physical:bool:2",
    "WatchCreate": "key:bytes:1 range_end:bytes:2 start_revision:int64:3",
    "Watch": "create:WatchCreate:1",
    "Change": "deleted:bool:1 entry:Entry:2",
    "WatchReply": "canceled:bool:4 compact_revision:int64:5 cancel_reason:string:6 changes:*Change:11",
    "Grant": "ttl:int64:1",
    "Lease": "id:int64:1",
    "LeaseReply": "id:int64:2 ttl:int64:3",
    "StatusReply": "version:string:2 size:int64:3 errors:*string:8 size_in_use:int64:9",
    "Alarm": "action:int32:1 member:uint64:2 type:int32:3",
    "RaisedAlarm": "member:uint64:1 type:int32:2",
    "AlarmReply": "alarms:*RaisedAlarm:2",
    "Empty": "",
}
_CREATE_REVISION, _MOD_REVISION, _VALUE = 1, 2, 3
_GREATER, _LESS = 1, 2


def _build_classes() -> dict[str, Any]:
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="etcd.proto", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, kind, number in (field.split(":") for field in fields.split()):
            label = field_type.LABEL_REPEATED if kind.startswith("*") else field_type.LABEL_OPTIONAL
            field = message.field.add(name=name, number=int(number), label=label)
            if kind.lstrip("*") in _MESSAGES:
                field.type, field.type_name = field_type.TYPE_MESSAGE, "." + kind.lstrip("*")
            else:
                field.type = field_type.Type.Value(f"TYPE_{kind.lstrip('*').upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


_CLASSES = _build_classes()
_Compare, _Operation = _CLASSES["Compare"], _CLASSES["Operation"]


class Method(NamedTuple):
    path: str
    request: Any
    reply: Any


RANGE = Method("/etcdserverpb.KV/Range", _CLASSES["Range"], _CLASSES["RangeReply"])
TXN = Method("/etcdserverpb.KV/Txn", _CLASSES["Txn"], _CLASSES["TxnReply"])
COMPACT = Method("/etcdserverpb.KV/Compact", _CLASSES["Compact"], _CLASSES["Empty"])
WATCH = Method("/etcdserverpb.Watch/Watch", _CLASSES["Watch"], _CLASSES["WatchReply"])
GRANT = Method("/etcdserverpb.Lease/LeaseGrant", _CLASSES["Grant"], _CLASSES["LeaseReply"])
REVOKE = Method("/etcdserverpb.Lease/LeaseRevoke", _CLASSES["Lease"], _CLASSES["Empty"])
# etcd declares this one as a stream. On the wire, a stream of one message each way is a plain call.
RENEW = Method("/etcdserverpb.Lease/LeaseKeepAlive", _CLASSES["Lease"], _CLASSES["LeaseReply"])
STATUS = Method("/etcdserverpb.Maintenance/Status", _CLASSES["Empty"], _CLASSES["StatusReply"])
ALARM = Method("/etcdserverpb.Maintenance/Alarm", _CLASSES["Alarm"], _CLASSES["AlarmReply"])
DEFRAGMENT = Method("/etcdserverpb.Maintenance/Defragment", _CLASSES["Empty"], _CLASSES["Empty"])


def end_of(prefix: bytes) -> bytes:
    """The first key past all those that start with `prefix`, which ends in a slash."""
    return prefix[:-1] + b"0"


def get(key: bytes) -> Message:
    return _Operation(range={"key": key})


def get_under(
    prefix: bytes, *, after: bytes = b"", limit: int = 0, revision: int = 0, keys_only: bool = False
) -> Message:
    start = max(prefix, after + b"\0")
    return get_between(start, end_of(prefix), limit=limit, revision=revision, keys_only=keys_only)


def get_between(first: bytes, end: bytes, *, limit: int, revision: int, keys_only: bool = False) -> Message:
    return _Operation(
        range={"key": first, "range_end": end, "limit": limit, "revision": revision, "keys_only": keys_only}
    )


def put(key: bytes, value: bytes, lease: int = 0) -> Message:
    return _Operation(put={"key": key, "value": value, "lease": lease})


def delete(key: bytes) -> Message:
    return _Operation(delete={"key": key})


def delete_under(prefix: bytes) -> Message:
    return delete_between(prefix, end_of(prefix))


def delete_between(first: bytes, end: bytes) -> Message:
    return _Operation(delete={"key": first, "range_end": end})


def created_at(key: bytes, revision: int) -> Message:
    """Revision 0 means that the key is absent."""
    return _Compare(key=key, target=_CREATE_REVISION, create_revision=revision)


def changed_at(key: bytes, revision: int) -> Message:
    """Revision 0 means that the key is absent."""
    return _Compare(key=key, target=_MOD_REVISION, mod_revision=revision)


def changed_since(key: bytes, revision: int) -> Message:
    """At that revision or later."""
    return _Compare(key=key, target=_MOD_REVISION, result=_GREATER, mod_revision=revision - 1)


def none_put_after(prefix: bytes, revision: int) -> Message:
    end = end_of(prefix)
    return _Compare(key=prefix, range_end=end, target=_MOD_REVISION, result=_LESS, mod_revision=revision + 1)


def holds(key: bytes, value: bytes) -> Message:
    return _Compare(key=key, target=_VALUE, value=value)


def is_met(compare: Message, entry: Message | None) -> bool:
    """As etcd judges a condition on one key."""
    if compare.target == _VALUE:
        return entry is not None and entry.value == compare.value
    field = "create_revision" if compare.target == _CREATE_REVISION else "mod_revision"
    actual, given = getattr(entry, field, 0), getattr(compare, field)
    return bool(actual > given if compare.result == _GREATER else actual == given)


def nothing_under(prefix: bytes) -> Message:
    return _Compare(key=prefix, range_end=end_of(prefix), target=_CREATE_REVISION, create_revision=0)
