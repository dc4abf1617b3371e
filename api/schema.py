"""A model's structural schema: what a CRD's `openAPIV3Schema` would hold.

Pydantic's own JSON Schema has references, `anyOf` and `const`, which Kubernetes' clients cannot read.
A type with no structural form is an error here, so that it fails in a test and not in a cluster.
"""

from functools import cache

from forestay.api.model import Json, Model, Resource, Status

FREE_FORM = "x-kubernetes-preserve-unknown-fields"
INT_OR_STRING = "x-kubernetes-int-or-string"
LIST_TYPE = "x-kubernetes-list-type"
LIST_KEYS = "x-kubernetes-list-map-keys"
MAP_TYPE = "x-kubernetes-map-type"

_COPIED = {
    *("type", "enum", "required", "pattern", "minimum", "maximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
    *(LIST_TYPE, LIST_KEYS, MAP_TYPE),
}


@cache
def structural_schema(model: type[Model]) -> Json:
    """The result is shared between callers: copy it before changing it."""
    raw = model.model_json_schema()
    schema = _convert(raw, raw.get("$defs", {}), model.__name__, ())
    if issubclass(model, Resource):
        _as_resource(schema, model)
    return schema


def _as_resource(schema: Json, model: type[Resource]) -> None:
    # As in a CRD, the server knows ObjectMeta itself and checks the three common fields itself.
    schema["properties"]["metadata"] = {"type": "object"}
    if required := [
        name for name in schema.pop("required") if name not in ("apiVersion", "kind", "metadata")
    ]:
        schema["required"] = required
    status = model.model_fields.get("status")
    if status and isinstance(status.annotation, type) and issubclass(status.annotation, Status):
        # kstatus calls an object without status ready.
        schema["properties"]["status"]["default"] = {"observedGeneration": -1}


def _convert(node: Json, definitions: Json, path: str, within: tuple[str, ...]) -> Json:
    if "$ref" in node:
        name = node["$ref"].rpartition("/")[2]
        if name in within:
            raise TypeError(f"{path}: {name} contains itself, which a structural schema cannot say")
        return _convert(definitions[name] | _without(node, "$ref"), definitions, path, (*within, name))
    if "anyOf" in node:
        return _convert(
            _only_choice(node["anyOf"], path) | _without(node, "anyOf"), definitions, path, within
        )
    if unsupported := node.keys() & {"oneOf", "allOf", "prefixItems", "patternProperties", "uniqueItems"}:
        raise TypeError(f"{path}: a structural schema cannot hold {', '.join(sorted(unsupported))}")

    schema = _constraints(node)
    if "properties" in node:
        schema["properties"] = {
            name: _convert(child, definitions, f"{path}.{name}", within)
            for name, child in node["properties"].items()
        }
    elif node.get("type") == "array":
        schema["items"] = _convert(node["items"], definitions, f"{path}[]", within)
    elif isinstance(node.get("additionalProperties"), dict):
        values = node["additionalProperties"]
        schema["additionalProperties"] = _convert(values, definitions, f"{path}.*", within)
    elif node.get(INT_OR_STRING):
        schema[INT_OR_STRING] = True
    elif node.get("type", "object") == "object":
        schema[FREE_FORM] = True
    return schema


def _only_choice(choices: list[Json], path: str) -> Json:
    """None only says that a field may be absent: nulls are pruned before a model sees them."""
    choices = [choice for choice in choices if choice.get("type") != "null"]
    if len(choices) == 1:
        return choices[0]
    if {choice.get("type") for choice in choices} == {"integer", "string"}:
        return {INT_OR_STRING: True}
    raise TypeError(f"{path}: a structural schema has one type for each field")


def _constraints(node: Json) -> Json:
    schema = {key: value for key, value in node.items() if key in _COPIED}
    if description := node.get("description"):
        schema["description"] = " ".join(description.split())
    if isinstance(node.get("default"), str | int | float):
        schema["default"] = node["default"]
    if "const" in node:
        schema["enum"] = [node["const"]]
    if node.get("type") == "integer":
        schema["format"] = "int64"
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in node:
            schema |= {bound: node[exclusive], exclusive: True}
    return schema


def _without(node: Json, key: str) -> Json:
    return {name: value for name, value in node.items() if name != key}
