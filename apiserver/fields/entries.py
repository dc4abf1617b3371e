"""`metadata.managedFields`: who owns which fields, and since when."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from forestay.api.model import Json
from forestay.apiserver.fields.sets import SELF, Fields, parse, union

APPLY = "Apply"
UPDATE = "Update"

_MOST_UPDATERS = 10


class Manager(NamedTuple):
    name: str
    operation: str
    subresource: str = ""

    def describe(self, api_version: str) -> str:
        subresource = f' with subresource "{self.subresource}"' if self.subresource else ""
        return f'"{self.name}"{subresource}' + (f" using {api_version}" if self.operation == UPDATE else "")


class Entry(NamedTuple):
    fields: Fields
    time: str


Owners = dict[Manager, Entry]

_OLD_UPDATES = Manager("ancient-changes", UPDATE)


def stored_owners(obj: Json) -> Owners:
    return {
        _manager(entry): Entry(entry.get("fieldsV1", {}), entry.get("time", ""))
        for entry in obj.get("metadata", {}).get("managedFields", ())
    }


def requested_owners(entries: Any, api_version: str) -> Owners | None:
    """The owners that a write asks for, or None if it leaves them alone.

    Entries that cannot be read leave them alone too, so that a client which mangles them loses nothing.
    """
    if entries == [{}]:
        return {}
    if not entries or not isinstance(entries, list) or not all(map(_is_complete, entries)):
        return None
    try:
        return {
            _manager(entry): Entry(_parse_fields(entry.get("fieldsV1")), _in_utc(entry.get("time", "")))
            for entry in entries
            if entry["apiVersion"] == api_version
        } or None
    except (ValueError, OverflowError):
        return None


def _is_complete(entry: Any) -> bool:
    return (
        isinstance(entry, dict)
        and all(isinstance(value, str) for name, value in entry.items() if name != "fieldsV1")
        and entry.get("operation") in (APPLY, UPDATE)
        and entry.get("fieldsType") == "FieldsV1"
        and bool(entry.get("apiVersion"))
    )


def _parse_fields(tree: Any) -> Fields:
    return {step: node for step, node in parse(tree).items() if step != SELF}


def _in_utc(time: str) -> str:
    """Times are ordered as text, which needs one spelling."""
    return time and datetime.fromisoformat(time).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _manager(entry: Json) -> Manager:
    return Manager(entry.get("manager", ""), entry["operation"], entry.get("subresource", ""))


def with_owners(obj: Json, owners: Owners) -> Json:
    metadata = {name: value for name, value in (obj.get("metadata") or {}).items() if name != "managedFields"}
    ordered = sorted(owners, key=lambda manager: (manager.operation, owners[manager].time, manager))
    if entries := [_encode(each, owners[each], obj["apiVersion"]) for each in ordered if owners[each].fields]:
        metadata["managedFields"] = entries
    return obj | {"metadata": metadata}


def _encode(manager: Manager, entry: Entry, api_version: str) -> Json:
    encoded = {
        "manager": manager.name,
        "operation": manager.operation,
        "apiVersion": api_version,
        "time": entry.time,
        "fieldsType": "FieldsV1",
        "fieldsV1": entry.fields,
        "subresource": manager.subresource,
    }
    return {name: value for name, value in encoded.items() if value}


def all_fields(entries: Iterable[Entry]) -> Fields:
    fields: Fields = {}
    for entry in entries:
        fields = union(fields, entry.fields)
    return fields


def cap_updaters(owners: Owners) -> Owners:
    """Fold the oldest updaters into one entry, so that many one-off writers cannot bloat an object."""
    updaters = [manager for manager in owners if manager.operation == UPDATE and owners[manager].fields]
    if len(updaters) <= _MOST_UPDATERS:
        return owners
    by_age = sorted(set(updaters) - {_OLD_UPDATES}, key=lambda manager: (owners[manager].time, manager))
    oldest = by_age[: 1 - _MOST_UPDATERS]
    folded = {*oldest, _OLD_UPDATES}
    fields = all_fields(entry for manager, entry in owners.items() if manager in folded)
    kept = {manager: entry for manager, entry in owners.items() if manager not in folded}
    return kept | {_OLD_UPDATES: Entry(fields, owners[oldest[-1]].time)}
