"""The one request that is sent to Argo CD's repo server, and its answer, in Protocol Buffers.

The numbers are those of Argo CD's `repository.proto` and `generated.proto`. With them, a source goes over
as its Application wrote it, so the comparison does not rest on the conversion that it is to check.
"""

import json
from collections.abc import Iterator
from typing import Any

from forestay.api.model import Json

Fields = dict[str, Any]
"""For each name its number, or for a message its number and its fields."""


def _numbered(*names: str) -> Fields:
    return {name: number for number, name in enumerate(names, 1) if name}


_GVK = _numbered("group", "version", "kind")
_TARGET = {
    "resId": (1, {"gvk": (1, _GVK), "name": 2, "namespace": 3}),
    "annotationSelector": 2,
    "labelSelector": 3,
}
_HELM = _numbered(
    *("valueFiles", "", "releaseName", "values", "", "", "", "ignoreMissingValueFiles", "skipCrds", ""),
    *("namespace", "kubeVersion", "apiVersions", "skipTests", "skipSchemaValidation"),
) | {
    "parameters": (2, _numbered("name", "value", "forceString")),
    "fileParameters": (5, _numbered("name", "path")),
    "valuesObject": (10, {"raw": 1}),
}
_KUSTOMIZE = _numbered(
    *("namePrefix", "nameSuffix", "images", "commonLabels", "", "commonAnnotations", "forceCommonLabels"),
    *("forceCommonAnnotations", "namespace", "commonAnnotationsEnvsubst", "", "", "components"),
    *("labelWithoutSelector", "kubeVersion", "apiVersions", "ignoreMissingComponents"),
    "labelIncludeTemplates",
) | {
    "replicas": (11, {"name": 1, "count": (2, {"type": 1, "strVal": 3})}),
    "patches": (12, {"path": 1, "patch": 2, "target": (3, _TARGET), "options": 4}),
}
_SOURCE = {
    "repoURL": 1,
    "path": 2,
    "targetRevision": 4,
    "helm": (7, _HELM),
    "kustomize": (8, _KUSTOMIZE),
    "directory": (10, _numbered("recurse", "", "exclude", "include")),
}
_REQUEST = {
    "repo": (1, {"repo": 1}),
    "revision": 2,
    "noCache": 3,
    "appName": 5,
    "namespace": 8,
    "applicationSource": (10, _SOURCE),
    "kustomizeOptions": (13, {"buildOptions": 1}),
    "kubeVersion": 14,
    "apiVersions": 15,
    "projectSourceRepos": 24,
}


def manifest_request(request: Json) -> bytes:
    return _message(request, _REQUEST)


def manifests_in(answer: bytes) -> list[Json]:
    return [json.loads(data) for number, data in _fields_in(answer) if number == 1]


def _message(value: Json, fields: Fields) -> bytes:
    encoded = b""
    for name, known in fields.items():
        number, inner = known if isinstance(known, tuple) else (known, None)
        items = value.get(name)
        if isinstance(items, dict) and not inner:  # a map is a list of pairs
            items, inner = [{"key": k, "value": v} for k, v in items.items()], _numbered("key", "value")
        for item in items if isinstance(items, list) else () if items is None else [items]:
            if isinstance(item, bool | int) and not inner:
                encoded += _varint(number << 3) + _varint(item)
            else:
                data = _message(_nested(name, item), inner) if inner else str(item).encode()
                encoded += _varint(number << 3 | 2) + _varint(len(data)) + data
    return encoded


def _nested(name: str, item: Any) -> Any:
    """These three have another shape in a message than in YAML."""
    match name:
        case "valuesObject":
            return {"raw": json.dumps(item)}
        case "count":
            return {"type": 1, "strVal": str(item)}
        case "target":
            return item | {"resId": item | {"gvk": item}}
    return item


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _fields_in(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Every field of the answer is a string or a message, so each has a length."""
    position = 0
    while position < len(data):
        tag, position = _read_varint(data, position)
        length, position = _read_varint(data, position)
        yield tag >> 3, data[position : position + length]
        position += length


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    if data[position] < 0x80:
        return data[position], position + 1
    rest, end = _read_varint(data, position + 1)
    return data[position] & 0x7F | rest << 7, end
