"""Fill in a schema's defaults, as Kubernetes does for a custom resource."""

from typing import Any

import orjson

from forestay.api.model import Json


def apply_defaults(value: Any, schema: Json) -> None:
    """Set absent fields in place. An absent object stays absent unless it has a default of its own."""
    if isinstance(value, list) and "items" in schema:
        for item in value:
            apply_defaults(item, schema["items"])
    elif isinstance(value, dict) and "additionalProperties" in schema:
        for child in value.values():
            apply_defaults(child, schema["additionalProperties"])
    elif isinstance(value, dict):
        for name, field in schema.get("properties", {}).items():
            child = value.get(name)
            if child is None and "default" in field:
                child = value[name] = orjson.loads(orjson.dumps(field["default"]))
            if isinstance(child, dict | list):
                apply_defaults(child, field)
