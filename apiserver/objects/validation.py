"""Check a whole object against its kind."""

from collections.abc import Iterator
from typing import Any

import orjson

from forestay.api.errors import FieldError
from forestay.api.model import Json, Kind
from forestay.api.names import API_VERSION
from forestay.api.schema import LIST_KEYS, LIST_TYPE, structural_schema
from forestay.api.validation import field_errors
from forestay.apiserver.fields.parts import same
from forestay.apiserver.fields.type_check import null_errors
from forestay.apiserver.objects.failures import invalid_object, invalid_value
from forestay.apiserver.objects.metadata import create_problems, update_problems


def validate(kind: Kind, obj: Json, old: Json | None) -> None:
    """Raise a 422 that lists every problem."""
    problems = list(_type_problems(kind, obj))
    if not problems and old is None:
        problems = [*create_problems(obj["metadata"], kind.namespaced), *_content_problems(kind, obj)]
    elif not problems and old is not None:
        problems = [*update_problems(obj["metadata"], old["metadata"]), *_new_problems(kind, obj, old)]
    if problems:
        raise invalid_object(obj["kind"], obj["metadata"].get("name", ""), problems)


def _type_problems(kind: Kind, obj: Json) -> Iterator[FieldError]:
    for field, expected in (("kind", kind.name), ("apiVersion", API_VERSION)):
        if obj.get(field) != expected:
            yield invalid_value(field, str(obj.get(field, "")), f"must be {expected}")


def _new_problems(kind: Kind, obj: Json, old: Json) -> list[FieldError]:
    """What was stored under older rules must not block status writes, or the removal of a finalizer."""
    # No rule spans two of these parts, so one that stays as it is has no new problem.
    kept = {part for part in ("spec", "status") if part in obj and same(obj[part], old.get(part))}
    changed = {name: value for name, value in obj.items() if name not in kept}
    problems = [problem for problem in _content_problems(kind, changed) if problem.field not in kept]
    known = set(_content_problems(kind, old)) if problems else set()
    return [
        problem
        for problem in problems
        if problem not in known or not same(_value_at(obj, problem.field), _value_at(old, problem.field))
    ]


def _content_problems(kind: Kind, obj: Json) -> list[FieldError]:
    schema = structural_schema(kind.model)
    nulls = {each.field: each for each in null_errors(obj, schema)} if b"null" in orjson.dumps(obj) else {}
    others = [problem for problem in field_errors(kind.model, obj) if problem.field not in nulls]
    return [*nulls.values(), *others, *_repeated_items(obj, schema, "")]


def _repeated_items(value: Any, schema: Json, path: str) -> Iterator[FieldError]:
    """Field managers own the items of a keyed list or a set one by one, so each must be distinct."""
    if isinstance(value, dict):
        for name, child in value.items():
            child_schema = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
            if child_schema and isinstance(child, dict | list):
                yield from _repeated_items(child, child_schema, f"{path}.{name}" if path else name)
    elif isinstance(value, list) and "items" in schema:
        seen = set()
        for index, item in enumerate(value):
            if (identity := _identity(item, schema)) in seen:
                yield FieldError(f"{path}[{index}]", f"Duplicate value: {identity}", "FieldValueDuplicate")
            elif identity:
                seen.add(identity)
            yield from _repeated_items(item, schema["items"], f"{path}[{index}]")


def _identity(item: Any, schema: Json) -> str | None:
    if schema.get(LIST_TYPE) == "map" and isinstance(item, dict):
        return orjson.dumps({key: item.get(key) for key in schema[LIST_KEYS]}).decode()
    return orjson.dumps(item).decode() if schema.get(LIST_TYPE) == "set" else None


def _value_at(value: Any, path: str) -> Any:
    """Follow a path such as `a.b[0].c` as far as it leads. A map's keys may hold dots themselves."""
    if path.startswith("[") and isinstance(value, list):
        index, _, rest = path[1:].partition("]")
        found = index.isdecimal() and int(index) < len(value)
        return _value_at(value[int(index)], rest.removeprefix(".")) if found else None
    if not path or not isinstance(value, dict):
        return value
    ends = [end for end, character in enumerate(path + ".") if character in ".["]
    for end in reversed(ends):
        if path[:end] in value:
            return _value_at(value[path[:end]], path[end:].removeprefix("."))
    return None
