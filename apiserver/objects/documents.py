"""Read JSON as Kubernetes reads it, into values that can always be written again."""

import asyncio
import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, ParamSpec, TypeVar

import orjson

from forestay.api.errors import StatusError, bad_request
from forestay.api.limits import Limits
from forestay.kube.objects import dig

P = ParamSpec("P")
T = TypeVar("T")

_MANAGED_FIELDS_LEVELS = 5
_LARGE_BYTES = 32 * 1024
_DEEPEST_ENCODABLE = 240  # orjson stops at 255, and managedFields and admission reviews add some
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<lone>\\u[dD][89a-fA-F][0-9a-fA-F]{2})|\\.")


class Parsed(NamedTuple):
    value: Any
    duplicates: list[str]
    """The paths of keys that were given more than once. The last value counts."""


class _WithDuplicates(dict[str, Any]):
    repeated: list[str]


def parse_json(data: bytes, limits: Limits) -> Parsed:
    """Raises ValueError, which quotes no input, for what is not JSON, and StatusError past a limit."""
    text = data.decode(errors="replace")
    if _SURROGATE.search(text):
        text = _ESCAPE.sub(lambda escape: "\ufffd" if escape["lone"] else escape[0], text)
    with_duplicates = False

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal with_duplicates
        built = dict(pairs)
        if len(built) == len(pairs):
            return built
        with_duplicates = True
        return _note_duplicates(pairs)

    try:
        value = json.loads(
            text, object_pairs_hook=build, parse_int=_integer, parse_float=_number, parse_constant=_number
        )
    except RecursionError:
        raise _too_deep(limits) from None
    if text.count("{") + text.count("[") > min(limits.nesting, _DEEPEST_ENCODABLE):
        check_nesting(value, limits)
    return Parsed(clone(value), list(_duplicates(value, ""))) if with_duplicates else Parsed(value, [])


def check_nesting(value: Any, limits: Limits) -> None:
    """managedFields lie deeper than what they describe, and a reader must be able to send them back."""
    levels = min(limits.nesting, _DEEPEST_ENCODABLE)
    if _fits(value, levels):
        return
    has_owners = dig(value, "metadata", "managedFields") is not None
    rest = value | {"metadata": value["metadata"] | {"managedFields": None}} if has_owners else value
    if not (_fits(rest, levels) and _fits(value, levels + _MANAGED_FIELDS_LEVELS)):
        raise _too_deep(limits)


def clone(value: T) -> T:
    copy: T = orjson.loads(orjson.dumps(value))
    return copy


async def compute(size: int, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Work on `size` bytes of JSON. Large work goes to a thread, so that webhooks still get their turn."""
    if size < _LARGE_BYTES:
        return function(*args, **kwargs)
    return await asyncio.to_thread(function, *args, **kwargs)


def _fits(value: Any, levels: int) -> bool:
    level = [value]
    for _ in range(levels + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return True
        level = [
            child for each in containers for child in (each.values() if isinstance(each, dict) else each)
        ]
    return False


def _integer(text: str) -> int | float:
    if len(text) <= 20 and -(2**63) <= (value := int(text)) < 2**63:
        return value
    return _number(text)


def _number(text: str) -> int | float:
    value = float(text)
    if not math.isfinite(value):
        raise ValueError("a number must be finite and fit in 64 bits")
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


def _note_duplicates(pairs: list[tuple[str, Any]]) -> _WithDuplicates:
    built = _WithDuplicates()
    built.repeated = []
    for key, value in pairs:
        if key in built:
            built.repeated.append(key)
        built[key] = value
    return built


def _duplicates(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _duplicates(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        prefix = f"{path}." if path else ""
        for key, child in value.items():
            yield from _duplicates(child, prefix + key)
        if isinstance(value, _WithDuplicates):
            yield from (prefix + key for key in dict.fromkeys(value.repeated))


def _too_deep(limits: Limits) -> StatusError:
    return bad_request(f"the document is nested more deeply than {limits.describe('nesting')} allows")
