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


def merge_patch(target: Any, patch: Any) -> Any:
    """May change `target`. The result shares nothing with `patch`."""
    if isinstance(patch, list):
        return [merge_patch(None, item) for item in patch]
    if not isinstance(patch, dict):
        return patch
    merged = target if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged
