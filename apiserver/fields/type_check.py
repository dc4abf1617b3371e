"""Check that an applied configuration can be merged. It is partial, so its model cannot judge it yet."""

from collections.abc import Iterator
from typing import Any

from forestay.api.errors import FieldError
from forestay.api.model import Json
from forestay.api.schema import FREE_FORM, INT_OR_STRING, LIST_KEYS, LIST_TYPE
from forestay.apiserver.fields.parts import item_step, part_schema

UNKNOWN_FIELD = "FieldValueUnknown"

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "a string"),
    "integer": ((int, float), "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "true or false"),
    "array": ((list,), "a list"),
    "object": ((dict,), "an object"),
    INT_OR_STRING: ((int, str), "a whole number or a string"),
}


def type_errors(value: Any, schema: Json, path: str = "") -> Iterator[FieldError]:
    expected = schema.get("type", INT_OR_STRING if schema.get(INT_OR_STRING) else None)
    if value is None or expected is None:
        return
    types, wanted = _TYPES[expected]
    if type(value) not in types:
        advice = "; quote it" if expected == "string" and isinstance(value, int | float) else ""
        yield FieldError(path, f"Invalid value: must be {wanted}{advice}", "FieldValueTypeInvalid")
    elif isinstance(value, list):
        yield from _item_errors(value, schema, path)
    elif isinstance(value, dict) and not schema.get(FREE_FORM):
        for name, child in value.items():
            field = f"{path}.{name}" if path else name
            if known := schema.get("properties", {}).get(name, schema.get("additionalProperties")):
                yield from type_errors(child, known, field)
            else:
                yield FieldError(field, "unknown field", UNKNOWN_FIELD)


def _item_errors(items: list[Any], schema: Json, path: str) -> Iterator[FieldError]:
    identity = " and ".join(schema.get(LIST_KEYS, ["value"]))
    seen = set()
    for index, item in enumerate(items):
        field = f"{path}[{index}]"
        problems = list(type_errors(item, schema["items"], field))
        yield from problems
        if problems or schema.get(LIST_TYPE, "atomic") == "atomic":
            continue
        step = item_step(item, schema)
        if step is None:
            yield FieldError(field, f"Required value: each item needs its {identity}", "FieldValueRequired")
        elif step in seen:
            message = f"Duplicate value: an earlier item has the same {identity}"
            yield FieldError(field, message, "FieldValueDuplicate")
        seen.add(step)


def null_errors(value: Any, schema: Json, path: str = "") -> Iterator[FieldError]:
    """Other writes drop a null. An applier would own the absent field, and see a difference for ever."""
    if value is None and "type" in schema:
        message = f"Invalid value: must be {_TYPES[schema['type']][1]}, not null; to unset it, leave it out"
        yield FieldError(path, message, "FieldValueTypeInvalid")
    elif isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from null_errors(item, schema["items"], f"{path}[{index}]")
    elif isinstance(value, dict) and not schema.get(FREE_FORM):
        for name, child in value.items():
            if child is None or isinstance(child, dict | list):
                field = f"{path}.{name}" if path else name
                yield from null_errors(child, part_schema(schema, f"f:{name}"), field)
