"""From values to sets of fields: what a value declares, and what differs between two."""

from typing import Any, NamedTuple

from forestay.api.model import Json
from forestay.api.schema import FREE_FORM
from forestay.apiserver.fields.parts import is_named, part_schema, same, split
from forestay.apiserver.fields.sets import ONLY_SELF, SELF, Fields, graft


class Changes(NamedTuple):
    written: Fields
    """Added or modified."""
    removed: Fields


def declared_fields(value: Any, schema: Json) -> Fields:
    """What an applier of `value` owns. A named field that only holds other fields is not among them."""
    parts = split(value, schema)
    if parts is None:
        return ONLY_SELF
    fields: Fields = {}
    for step, part in parts.items():
        if not isinstance(part, dict | list) or part == {}:
            fields[step] = {}
        else:
            below = declared_fields(part, part_schema(schema, step))
            graft(fields, step, below if is_named(schema, step) else ONLY_SELF | below)
    return fields


def compare(old: Any, new: Any, schema: Json) -> Changes:
    changes = Changes({}, {})
    if same(old, new):
        return changes
    old_parts, new_parts = split(old, schema), split(new, schema)
    if old_parts is None or new_parts is None or not (old_parts or new_parts):
        changes.written[SELF] = {}

    before, after = old_parts or {}, new_parts or {}
    for step in before | after:
        if step not in before:
            changes.written[step] = _whole(after[step], schema, step)
        elif step not in after:
            changes.removed[step] = _whole(before[step], schema, step)
        elif not same(before[step], after[step]):
            below = compare(before[step], after[step], part_schema(schema, step))
            graft(changes.written, step, below.written)
            graft(changes.removed, step, below.removed)
    return changes


def _whole(part: Any, parent_schema: Json, step: str) -> Fields:
    """The node for a part that comes or goes with all that it holds."""
    if isinstance(part, dict | list) and (parts := split(part, schema := part_schema(parent_schema, step))):
        return {SELF: {}} | {below: _whole(child, schema, below) for below, child in parts.items()}
    return {}


def with_named_parents(fields: Fields, schema: Json) -> Fields:
    """Add each named field that holds one of `fields`, so that it can go when its last field goes."""
    result = dict(fields)
    for step, node in fields.items():
        if node and not (inner := part_schema(schema, step)).get(FREE_FORM):
            node = with_named_parents(node, inner)
        result[step] = ONLY_SELF | node if node and is_named(schema, step) else node
    return result


def fit_to_schema(fields: Fields, schema: Json) -> Fields:
    """Whoever owned a part of a value that a later schema made atomic now owns all of it."""
    if schema.get(FREE_FORM):
        return fields
    if schema.get("type") in ("object", "array") and split(None, schema) is None:
        return {}
    return {step: node and fit_to_schema(node, part_schema(schema, step)) for step, node in fields.items()}
