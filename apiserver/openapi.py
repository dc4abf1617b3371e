"""The OpenAPI v2 and v3 documents.

The aggregator merges v2 into one document for the whole cluster, where a single bad or repeated definition
breaks every client that parses it. So even ObjectMeta is defined under Forestay's own prefix: a differing
copy under Kubernetes' name could be renamed, or be taken for the real one.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import orjson

from forestay.api.model import Json, Kind, Model
from forestay.api.names import API_VERSION, GROUP, VERSION
from forestay.api.schema import FREE_FORM, structural_schema
from forestay.apiserver.fields.object_meta import OBJECT_META
from forestay.apiserver.strategy import Strategy, Subresource

V2_PATH = "/openapi/v2"
V3_INDEX_PATH = "/openapi/v3"
V3_PATH = f"{V3_INDEX_PATH}/apis/{API_VERSION}"

_GVK = "x-kubernetes-group-version-kind"
_PREFIX = ".".join([*reversed(GROUP.split(".")), VERSION])
_JSON = "application/json"
# Never strategic merge: kubectl would send it.
_PATCH_TYPES = ("application/json-patch+json", "application/merge-patch+json", "application/apply-patch+yaml")

_QUERY = {
    "allowWatchBookmarks": ("boolean", "Let a watch send BOOKMARK events."),
    "continue": ("string", "The token that the previous page gave."),
    "dryRun": ("string", "`All`: check and answer, but store nothing."),
    "fieldManager": ("string", "Who owns the fields that this write sets. An apply needs it."),
    "fieldSelector": ("string", "Select by `metadata.name` or `metadata.namespace`."),
    "fieldValidation": ("string", "For unknown and repeated fields: `Strict`, `Warn` (default) or `Ignore`."),
    "force": ("boolean", "Let an apply take fields from other managers."),
    "labelSelector": ("string", "Select by labels."),
    "limit": ("integer", "The most items on one page."),
    "propagationPolicy": ("string", "What becomes of dependents: `Background`, `Foreground` or `Orphan`."),
    "resourceVersion": ("string", "How fresh a read must be, or where a watch starts."),
    "resourceVersionMatch": ("string", "How to read `resourceVersion`: `NotOlderThan` or `Exact`."),
    "sendInitialEvents": ("boolean", "Start a watch with the current objects, and then a bookmark."),
    "timeoutSeconds": ("integer", "When a watch ends."),
    "watch": ("boolean", "Stream changes instead of listing."),
}
_SELECTING = ("labelSelector", "fieldSelector")
_PAGING = ("limit", "continue", "resourceVersion", "resourceVersionMatch")
_WATCHING = ("watch", "allowWatchBookmarks", "sendInitialEvents", "timeoutSeconds")
_WRITING = ("dryRun", "fieldManager", "fieldValidation")
_DELETING = ("dryRun", "propagationPolicy")
_IN_PATH = {"namespace": "The object's namespace.", "name": "The object's name."}

_ANY_OBJECT: Json = {"type": "object", FREE_FORM: True}
_LIST_META: Json = {
    "type": "object",
    "description": "Standard list metadata.",
    "properties": {
        "resourceVersion": {"type": "string", "description": "The snapshot that was read. Watch from here."},
        "continue": {"type": "string", "description": "The token for the next page, if there is one."},
        "remainingItemCount": {"type": "integer", "format": "int64", "description": "Items on later pages."},
    },
}


@dataclass(frozen=True)
class _Operation:
    path: str
    method: str
    action: str
    id: str
    description: str
    kind: str
    query: tuple[str, ...]
    answer: Json
    body: Json | None = None

    @property
    def media_types(self) -> Sequence[str]:
        return _PATCH_TYPES if self.method == "patch" else (_JSON,)


def openapi_documents(strategies: Iterable[Strategy]) -> dict[str, bytes]:
    """Each document as JSON, by the path that serves it."""
    definitions = {f"{_PREFIX}.ObjectMeta": OBJECT_META, f"{_PREFIX}.ListMeta": _LIST_META}
    operations: list[_Operation] = []
    for strategy in strategies:
        definitions |= _definitions(strategy.kind)
        operations += _operations(strategy.kind, strategy.subresources)
    info = {"title": "Forestay", "version": version("forestay")}
    v2 = {"swagger": "2.0", "info": info, "paths": _paths(operations, v3=False)}
    v2["definitions"] = {name: _render(schema, v3=False) for name, schema in definitions.items()}
    v3 = {"openapi": "3.0.0", "info": info, "paths": _paths(operations, v3=True)}
    v3["components"] = {"schemas": {name: _render(schema, v3=True) for name, schema in definitions.items()}}
    encoded = orjson.dumps(v3)
    # Clients cache by this address, so it must change with the document.
    address = f"{V3_PATH}?hash={hashlib.sha512(encoded).hexdigest().upper()}"
    index = {"paths": {f"apis/{API_VERSION}": {"serverRelativeURL": address}}}
    return {V2_PATH: orjson.dumps(v2), V3_INDEX_PATH: orjson.dumps(index), V3_PATH: encoded}


def _reference(name: str, **beside: str) -> Json:
    return {"$ref": f"{_PREFIX}.{name}", **beside}


def _gvk(kind: str) -> Json:
    return {"group": GROUP, "version": VERSION, "kind": kind}


def _definitions(kind: Kind) -> Json:
    schema = structural_schema(kind.model)
    metadata = _reference("ObjectMeta", description=OBJECT_META["description"])
    one = schema | {"properties": schema["properties"] | {"metadata": metadata}, _GVK: [_gvk(kind.name)]}
    many = {
        "type": "object",
        "description": f"A list of {kind.plural}.",
        "required": ["items"],
        "properties": {
            "apiVersion": schema["properties"]["apiVersion"],
            "kind": schema["properties"]["kind"],
            "metadata": _reference("ListMeta", description=_LIST_META["description"]),
            "items": {"type": "array", "description": f"The {kind.plural}.", "items": _reference(kind.name)},
        },
        _GVK: [_gvk(f"{kind.name}List")],
    }
    return {f"{_PREFIX}.{kind.name}": one, f"{_PREFIX}.{kind.name}List": many}


def _operations(kind: Kind, subresources: Sequence[Subresource]) -> Iterator[_Operation]:
    """Ids follow Kubernetes' pattern, because client generators name their methods after them."""
    name, plural = kind.name, kind.plural
    group = "".join(part.capitalize() for part in (*GROUP.split("."), VERSION))
    noun = f"{group}Namespaced{name}" if kind.namespaced else f"{group}{name}"
    everywhere = f"/apis/{API_VERSION}/{plural}"
    collection = f"/apis/{API_VERSION}/namespaces/{{namespace}}/{plural}" if kind.namespaced else everywhere
    item, one, many = f"{collection}/{{name}}", _reference(name), _reference(f"{name}List")
    listing = _SELECTING + _PAGING + _WATCHING

    def operation(path: str, method: str, action: str, id: str, description: str, *rest: Any) -> _Operation:
        return _Operation(path, method, action, id, description, name, *rest)

    if kind.namespaced:
        id = f"list{group}{name}ForAllNamespaces"
        yield operation(everywhere, "get", "list", id, f"List or watch all {plural}.", listing, many)
    yield operation(collection, "get", "list", f"list{noun}", f"List or watch {plural}.", listing, many)
    yield operation(collection, "post", "post", f"create{noun}", f"Create the {name}.", _WRITING, one, one)
    id, query = f"deleteCollection{noun}", _SELECTING + _DELETING
    yield operation(collection, "delete", "deletecollection", id, f"Delete {plural}.", query, many)
    yield operation(item, "delete", "delete", f"delete{noun}", f"Delete the {name}.", _DELETING, _ANY_OBJECT)
    for path, id, what in ((item, noun, f"the {name}"), (f"{item}/status", f"{noun}Status", "its status")):
        yield operation(path, "get", "get", f"read{id}", f"Read {what}.", ("resourceVersion",), one)
        yield operation(path, "put", "put", f"replace{id}", f"Replace {what}.", _WRITING, one, one)
        query = (*_WRITING, "force")
        yield operation(path, "patch", "patch", f"patch{id}", f"Patch {what}.", query, one, {FREE_FORM: True})
    for subresource in subresources:
        yield from _calls(subresource, item, noun)


def _calls(subresource: Subresource, item: str, noun: str) -> Iterator[_Operation]:
    """These schemas stay inline: kinds share subresources, and a kind may be defined only once."""
    name, kind = subresource.name, subresource.kind_name
    path, id = f"{item}/{name}", noun + name.capitalize()
    answer = _with_envelope(subresource.answer) if subresource.answer else _ANY_OBJECT
    if "GET" in subresource.handlers:
        yield _Operation(path, "get", "get", f"read{id}", f"Read `{name}`.", kind, (), answer)
    if "POST" in subresource.handlers:
        query, body = ("dryRun",), _with_envelope(subresource.body)
        yield _Operation(path, "post", "post", f"create{id}", f"Call `{name}`.", kind, query, answer, body)


def _with_envelope(model: type[Model]) -> Json:
    fields = {} if model is Model else structural_schema(model)
    envelope = {
        "apiVersion": {"type": "string", "description": "The group and version of this object's schema."},
        "kind": {"type": "string", "description": "The kind of this object."},
        "metadata": _reference("ObjectMeta", description=OBJECT_META["description"]),
    }
    return fields | {"type": "object", "properties": envelope | fields.get("properties", {})}


def _render(schema: Json, *, v3: bool) -> Json:
    result = dict(schema)
    if "$ref" in schema and v3:
        # Version 3 ignores whatever stands beside a reference.
        reference = {"$ref": f"#/components/schemas/{result.pop('$ref')}"}
        return result | {"allOf": [reference]} if result else reference
    if "$ref" in schema:
        result["$ref"] = f"#/definitions/{schema['$ref']}"
    if schema.get(FREE_FORM) and not v3:
        result.pop("type", None)  # Clients that validate with v2 refuse a null inside a typed object.
    if "properties" in schema:
        result["properties"] = {name: _render(field, v3=v3) for name, field in schema["properties"].items()}
    for key in schema.keys() & {"items", "additionalProperties"}:
        result[key] = _render(schema[key], v3=v3)
    return result


def _paths(operations: Iterable[_Operation], *, v3: bool) -> Json:
    paths: Json = {}
    for operation in operations:
        described = _v3_operation(operation) if v3 else _v2_operation(operation)
        paths.setdefault(operation.path, {})[operation.method] = described | {
            "operationId": operation.id,
            "description": operation.description,
            "x-kubernetes-action": operation.action,
            _GVK: _gvk(operation.kind),
        }
    return paths


def _parameters(operation: _Operation) -> Iterator[tuple[Json, Json]]:
    """Each parameter and its type, which the two versions put in different places."""
    for name, description in _IN_PATH.items():
        if f"{{{name}}}" in operation.path:
            yield (
                {"name": name, "in": "path", "required": True, "description": description},
                {"type": "string"},
            )
    for name in operation.query:
        type_name, description = _QUERY[name]
        yield {"name": name, "in": "query", "description": description}, {"type": type_name}


def _responses(operation: _Operation, content: Json) -> Json:
    responses = {"200": {"description": "OK"} | content}
    if operation.method in ("post", "patch"):
        responses["201"] = {"description": "Created"} | content
    return responses


def _v2_operation(operation: _Operation) -> Json:
    parameters = [parameter | schema for parameter, schema in _parameters(operation)]
    if operation.body is not None:
        body = _render(operation.body, v3=False)
        parameters.append({"name": "body", "in": "body", "required": True, "schema": body})
    return {
        "consumes": operation.media_types,
        "produces": [_JSON],
        "parameters": parameters,
        "responses": _responses(operation, {"schema": _render(operation.answer, v3=False)}),
    }


def _v3_operation(operation: _Operation) -> Json:
    answer = {"content": {_JSON: {"schema": _render(operation.answer, v3=True)}}}
    described: Json = {
        "parameters": [parameter | {"schema": schema} for parameter, schema in _parameters(operation)],
        "responses": _responses(operation, answer),
    }
    if operation.body is not None:
        body = {"schema": _render(operation.body, v3=True)}
        described["requestBody"] = {"required": True, "content": dict.fromkeys(operation.media_types, body)}
    return described
