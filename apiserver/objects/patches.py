"""JSON patch, as Kubernetes applies it.

Clients rely on where it departs from RFC 6902: `replace` sets a missing key, `test` finds a missing key
equal to null, and an index may be negative. No library for Python does the same.
"""

import re
from typing import Any

import orjson

from forestay.admission.chain.mutation import FailedTest, PatchError
from forestay.api.errors import StatusError, bad_request
from forestay.api.limits import Limits
from forestay.api.plain_json import Json
from forestay.apiserver.fields.parts import same
from forestay.apiserver.objects.documents import check_nesting, clone
from forestay.apiserver.objects.failures import quoted, too_large

_MOST_OPERATIONS = 10_000
_INDEX = re.compile(r"[-+]?[0-9]{1,18}")


def check_json_patch(patch: Any) -> list[str]:
    """Refuse what is not a list of operations. Return the paths of their unknown fields."""
    if not isinstance(patch, list) or not all(isinstance(operation, dict) for operation in patch):
        raise bad_request("error decoding patch: a JSON patch must be a list of operations")
    if len(patch) > _MOST_OPERATIONS:
        raise too_large(f"a JSON patch may hold {_MOST_OPERATIONS} operations, and this has {len(patch)}")
    unknown = []
    for index, operation in enumerate(patch):
        for key, value in operation.items():
            if key not in ("op", "path", "from", "value"):
                unknown.append(f"[{index}].{key}")
            elif key != "value" and not isinstance(value, str | None):
                raise bad_request(f"error decoding patch: [{index}].{key} must be a string")
    return unknown


def json_patch(target: Any, patch: list[Json], limits: Limits) -> Any:
    """May change `target`. The result shares nothing with `patch`."""
    document = _Document(target, limits)
    for index, operation in enumerate(clone(patch)):
        try:
            document.apply(operation)
        except ValueError as error:
            where = f"operation {index} of the JSON patch, at {quoted(operation.get('path') or '')}"
            raise StatusError(422, "Invalid", f"{where}: {error}") from error
    check_nesting(document.root, limits)
    return document.root


def patch_for_mutator(target: Json, patch: list[Json], limits: Limits) -> Any:
    """Patch a copy. Admission decides what a failure means for the writer."""
    try:
        check_json_patch(patch)
        return json_patch(clone(target), patch, limits)
    except StatusError as error:
        failure = FailedTest if isinstance(error.__cause__, FailedTest) else PatchError
        raise failure(error.message) from error


class _Document:
    def __init__(self, root: Any, limits: Limits) -> None:
        self.root = root
        self._limits = limits
        self._copied_bytes = 0

    def apply(self, operation: Json) -> None:
        path, value = operation.get("path"), operation.get("value")
        match operation.get("op"):
            case "add":
                self._add(path, value)
            case "remove":
                self._remove(path)
            case "replace":
                self._replace(path, value)
            case "move":
                self._add(path, self._remove(operation.get("from")))
            case "copy":
                self._add(path, self._copy(operation.get("from")))
            case "test":
                if not same(self._get(path), value):
                    raise FailedTest("the test failed")
            case _:
                raise ValueError("op must be add, remove, replace, move, copy or test")

    def _get(self, path: str | None) -> Any:
        return self.root if path == "" else _child(*self._locate(path))

    def _add(self, path: str | None, value: Any) -> None:
        parent, key = self._locate(path)
        if isinstance(parent, dict):
            parent[key] = value
        else:
            parent.insert(len(parent) if key == "-" else _index(key, len(parent) + 1), value)

    def _remove(self, path: str | None) -> Any:
        parent, key = self._locate(path)
        if isinstance(parent, list):
            return parent.pop(_index(key, len(parent)))
        if key not in parent:
            raise ValueError(f"there is no key {quoted(key)}")
        return parent.pop(key)

    def _replace(self, path: str | None, value: Any) -> None:
        if path == "":
            self.root = value
            return
        parent, key = self._locate(path)
        parent[_index(key, len(parent)) if isinstance(parent, list) else key] = value

    def _copy(self, path: str | None) -> Any:
        """Copies of copies double the document each time, so their sum is bounded."""
        value = self._get(path)
        check_nesting(value, self._limits)
        data = orjson.dumps(value)
        self._copied_bytes += len(data)
        if self._copied_bytes > self._limits.request_bytes:
            raise ValueError(f"the copies add up to more than {self._limits.describe('request_bytes')}")
        return orjson.loads(data)

    def _locate(self, path: str | None) -> tuple[Any, str]:
        if not path or not path.startswith("/"):
            raise ValueError("path and from must start with /")
        *steps, last = (step.replace("~1", "/").replace("~0", "~") for step in path[1:].split("/"))
        parent = self.root
        for step in steps:
            parent = _child(parent, step) if isinstance(parent, dict | list) else None
        if not isinstance(parent, dict | list):
            raise ValueError("the object has no such path")
        return parent, last


def _child(parent: Json | list[Any], key: str) -> Any:
    return parent.get(key) if isinstance(parent, dict) else parent[_index(key, len(parent))]


def _index(key: str, length: int) -> int:
    if not _INDEX.fullmatch(key) or not -length <= int(key) < length:
        raise ValueError(f"the list has no index {quoted(key)}")
    return int(key) % length
