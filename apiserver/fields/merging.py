"""What an apply does to the object: lay the declared values over it, then take away the dropped ones."""

from collections import deque
from typing import Any

from forestay.api.model import Json
from forestay.apiserver.fields.comparing import declared_fields, with_named_parents
from forestay.apiserver.fields.parts import Repeats, item_step, part_schema, split
from forestay.apiserver.fields.sets import SELF, Fields, branch, difference, intersection, union


def merge(live: Any, applied: Any, schema: Json) -> Any:
    """The result shares values with both arguments."""
    live_parts, applied_parts = split(live, schema), split(applied, schema)
    if not live_parts or applied_parts is None:
        return applied
    merged = {
        step: merge(live_parts.get(step), part, part_schema(schema, step))
        for step, part in applied_parts.items()
    }
    if isinstance(live, dict):
        return live | {step[2:]: part for step, part in merged.items()}
    return _interleave([(str(item_step(item, schema)), item) for item in live], merged)


def _interleave(live: list[tuple[str, Any]], applied: dict[str, Any]) -> list[Any]:
    """Applied items come in the applier's order. The others keep their places as far as that allows."""
    present = {step for step, _ in live}
    anchors = deque(step for step in applied if step in present)
    waiting = deque(applied)
    items = []
    for step, item in live:
        if step not in applied:
            items.append(item)
        elif anchors and step == anchors[0]:
            while waiting[0] != step:
                items.append(applied[waiting.popleft()])
            items.append(applied[waiting.popleft()])
            anchors.popleft()
    return items + [applied[step] for step in waiting]


def remove_dropped(merged: Json, schema: Json, last_applied: Fields, owned: Fields) -> Json:
    """Remove what the applier declared last time and nobody owns now.

    A field that nobody ever owned, such as a default, goes only with the value that holds it.
    """

    def fields_of(value: Any) -> Fields:
        return with_named_parents(declared_fields(value, schema), schema)

    last_applied = with_named_parents(last_applied, schema)
    everything = fields_of(merged)
    wanted = union(fields_of(_remove(merged, last_applied, schema)), with_named_parents(owned, schema))
    surviving = fields_of(_remove(merged, difference(everything, wanted), schema))
    dropped = intersection(difference(everything, surviving), last_applied)
    result: Json = _remove(merged, dropped, schema, keep_types=True)
    return result


def _remove(value: Any, fields: Fields, schema: Json, keep_types: bool = False) -> Any:
    """A value that loses all of its parts becomes null, which still counts as a field.

    Kubernetes then refuses its own result wherever the schema has a type. `keep_types` leaves those empty.
    """
    parts = split(value, schema) if fields else None
    if parts is None:
        return value
    kept = {
        step: _remove(part, fields.get(step, {}), part_schema(schema, step), keep_types)
        for step, part in parts.items()
        if SELF not in branch(fields, step)
    }
    if not kept:
        return type(value)() if keep_types and "type" in schema else None
    if isinstance(value, dict):
        return {step[2:]: part for step, part in kept.items()}
    steps = [str(item_step(item, schema)) for item in value]
    return [
        item if isinstance(kept[step], Repeats) else kept[step]
        for step, item in zip(steps, value, strict=True)
        if step in kept
    ]
