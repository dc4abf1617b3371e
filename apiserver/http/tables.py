"""The columns and cells that `kubectl get` prints."""

import re
from datetime import UTC, datetime
from functools import cache
from typing import Any

import orjson

from forestay.api.model import Column, Json, Kind

_STEP = re.compile(r'\.(\w+)|\[\?\(@\.(\w+)=="([^"]*)"\)\]')
_NAME = {
    "name": "Name",
    "type": "string",
    "format": "name",
    "description": "The object's name.",
    "priority": 0,
}

_MINUTE, _HOUR, _DAY, _YEAR = 60, 3600, 86400, 365 * 86400
_UNITS = {"s": 1, "m": _MINUTE, "h": _HOUR, "d": _DAY, "y": _YEAR}
_UNITS_BELOW = (
    (2 * _MINUTE, "s"),
    (10 * _MINUTE, "ms"),
    (3 * _HOUR, "m"),
    (8 * _HOUR, "hm"),
    (2 * _DAY, "h"),
    (8 * _DAY, "dh"),
    (2 * _YEAR, "d"),
    (8 * _YEAR, "yd"),
)


def column_definitions(kind: Kind) -> list[Json]:
    return [_NAME] + [
        {
            "name": each.name,
            "type": each.type,
            "format": "",
            "description": each.description,
            "priority": int(each.wide),
        }
        for each in kind.columns
    ]


def cells(kind: Kind, obj: Json) -> list[Any]:
    return [obj["metadata"].get("name", ""), *(_cell(column, obj) for column in kind.columns)]


def age(seconds: float) -> str:
    """In kubectl's own style: two or three figures, such as 90s, 5m30s or 12d."""
    if seconds <= -2:
        return "<invalid>"
    whole = max(int(seconds), 0)
    units = next((units for bound, units in _UNITS_BELOW if whole < bound), "y")
    large, small = units[0], units[1:]
    count, rest = divmod(whole, _UNITS[large])
    return f"{count}{large}" + "".join(
        f"{rest // _UNITS[unit]}{unit}" for unit in small if rest >= _UNITS[unit]
    )


def _cell(column: Column, obj: Json) -> Any:
    value = _follow(column.path, obj)
    if value is None:
        return None
    if column.type == "string":
        return value if isinstance(value, str) else orjson.dumps(value).decode()
    if column.type == "date" and isinstance(value, str):
        try:
            return age((datetime.now(UTC) - datetime.fromisoformat(value)).total_seconds())
        except (ValueError, TypeError):
            return "<invalid>"
    return value if type(value) is {"integer": int, "boolean": bool}.get(column.type) else None


def _follow(path: str, value: Any) -> Any:
    for name, key, wanted in _steps(path):
        if name:
            value = value.get(name) if isinstance(value, dict) else None
        else:
            items = value if isinstance(value, list) else ()
            value = next((item for item in items if isinstance(item, dict) and item.get(key) == wanted), None)
    return value


@cache
def _steps(path: str) -> list[tuple[str, str, str]]:
    if _STEP.sub("", path):
        raise ValueError(f"a column cannot follow the path {path}")
    return _STEP.findall(path)
