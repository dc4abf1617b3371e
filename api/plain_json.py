"""JSON as plain dicts. It imports no model, so that a worker process starts without pydantic."""

from typing import Any

Json = dict[str, Any]


def merged_over(base: Json, over: Json) -> Json:
    """As Helm merges values. A null stays, so that Helm removes the chart's default with it."""
    return base | {
        key: merged_over(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in over.items()
    }
