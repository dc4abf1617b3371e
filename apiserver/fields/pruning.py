"""Drop what a schema does not know, as Kubernetes does for a custom resource.

A value of the wrong type is left as it is, for validation to name.
"""

from typing import Any

from forestay.api.model import Json
from forestay.api.schema import FREE_FORM
from forestay.apiserver.fields.object_meta import OBJECT_META


def prune(obj: Json, schema: Json, *, keep_nulls: bool = False) -> list[str]:
    """Remove unknown fields and nulls from `obj` in place. Return the unknown fields' paths.

    The result of an apply keeps its nulls outside metadata, for validation to refuse.
    """
    metadata = obj.get("metadata")
    if metadata is None:
        obj.pop("metadata", None)
    unknown = sorted(_prune(obj, schema, "", keep_nulls))
    return (_prune_metadata(metadata) if isinstance(metadata, dict) else []) + unknown


def _prune(value: Any, schema: Json, path: str, keep_nulls: bool = False) -> list[str]:
    unknown = []
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            unknown += _prune(item, schema["items"], f"{path}[{index}]", keep_nulls)
    elif isinstance(value, dict) and schema.get("type") == "object" and not schema.get(FREE_FORM):
        prefix = f"{path}." if path else ""
        for name, child in list(value.items()):
            child_schema = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
            if child_schema is None:
                unknown.append(prefix + name)
                del value[name]
            elif child is None and not keep_nulls:
                del value[name]
            elif isinstance(child, dict | list) and prefix + name != "metadata":
                unknown += _prune(child, child_schema, prefix + name, keep_nulls)
    return unknown


def _prune_metadata(metadata: Json) -> list[str]:
    """Kubernetes keeps metadata in a Go struct, where null reads as empty and empty is left out."""
    for name in ("labels", "annotations"):
        if isinstance(values := metadata.get(name), dict):
            metadata[name] = {key: "" if value is None else value for key, value in values.items()}
    unknown = _prune(metadata, OBJECT_META, "metadata")
    for name, value in list(metadata.items()):
        field = OBJECT_META["properties"][name]
        if "format" not in field and value == {"string": "", "object": {}, "array": []}[field["type"]]:
            del metadata[name]
    return unknown
