"""Keep Secret data and environment values out of diffs, drift reports and error messages."""

import base64
import binascii
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from forestay.api.model import Json
from forestay.delivery.masking import mask, strings_in

# kubectl keeps a copy of the whole object here, a Secret's data included.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_ENVIRONMENT = re.compile(r"(env|\w+Env)(s|Vars)?")

Slot = tuple[tuple[Any, ...], Json, str]
"""Where a sensitive value is: a path that matches across versions of the object, its mapping, and its key."""


def hide_values(before: Json | None, after: Json | None) -> None:
    """Replace each sensitive value in place with `set`, or in `after` with `differs` if it has changed."""
    earlier = {}
    for name, holder, key in _slots(before):
        earlier[name], holder[key] = holder[key], "set"
    for name, holder, key in _slots(after):
        holder[key] = "set" if earlier.get(name, holder[key]) == holder[key] else "differs"


def without_values_of(body: Json, message: str) -> str:
    """Mask the object's Secret data and environment values in an error message, which may quote them."""
    values = [text for _, holder, key in _slots(body) for text in strings_in(holder[key])]
    for text in list(values) if _is_secret(body) else ():
        with suppress(binascii.Error, ValueError):
            values.append(base64.b64decode(text).decode())
    return mask(message, values)


def _slots(body: Json | None) -> Iterator[Slot]:
    if body is None:
        return
    if _is_secret(body):
        for field in ("data", "stringData"):
            if isinstance(body.get(field), dict):
                yield from (((field, key), body[field], key) for key in body[field])
            elif field in body:
                yield (field,), body, field
    yield from _nested_slots(body, ())


def _nested_slots(value: Any, path: tuple[Any, ...], in_list: bool = False) -> Iterator[Slot]:
    """Find environment values and kubectl's last-applied annotation at any depth.

    Custom resources embed pod specs, or have fields such as `extraEnv`.
    """
    if isinstance(value, dict):
        for key, item in value.items():
            is_listed = key == "value" and _is_environment(path[-2:-1])
            is_mapped = _is_environment(path[-1:]) and not in_list and not isinstance(item, dict | list)
            if key == _LAST_APPLIED or is_listed or is_mapped:
                yield (*path, key), value, key
            else:
                yield from _nested_slots(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            name = item.get("name") if isinstance(item, dict) else None
            yield from _nested_slots(item, (*path, name if isinstance(name, str) else index), in_list=True)


def _is_environment(names: tuple[Any, ...]) -> bool:
    return any(isinstance(name, str) and _ENVIRONMENT.fullmatch(name) for name in names)


def _is_secret(body: Json) -> bool:
    return (body.get("apiVersion"), body.get("kind")) == ("v1", "Secret")
