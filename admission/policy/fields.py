"""Read objects that nothing has validated yet.

A field of the wrong type is noted, never skipped: what cannot be read cannot be called harmless.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar

from forestay.api.model import Json
from forestay.kube.pod_specs import CONTAINER_LISTS, pod_kind

T = TypeVar("T")
_TYPE_NAMES = {
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    list: "a list",
    dict: "an object",
}


class Fields:
    """A place in an object. Every place in one object shares `malformed`."""

    def __init__(self, value: Json, path: str = "", malformed: dict[str, str] | None = None) -> None:
        self.value = value
        self.path = path
        self.malformed = {} if malformed is None else malformed
        """What is wrong, by field path."""

    def find(self, route: str, expected: type[T]) -> list[tuple[str, T]]:
        """The paths and values along a route such as `env[].valueFrom.secretKeyRef.name`."""
        found: list[tuple[str, Any]] = [(self.path, self.value)]
        for step in _steps(route):
            if step == "[]":
                lists = self._keep(found, list)
                found = [(f"{path}[{i}]", item) for path, items in lists for i, item in enumerate(items)]
            else:
                objects = self._keep(found, dict)
                found = [(f"{path}.{step}" if path else step, v[step]) for path, v in objects if step in v]
            if not found:
                return []
        return self._keep(found, expected)

    def text(self, route: str) -> str:
        value: Any = self.value
        for step in _steps(route):  # paths are needed only for what is malformed
            value = value.get(step) if type(value) is dict else None
        return value if type(value) is str else next((text for _, text in self.find(route, str)), "")

    def under(self, route: str) -> list["Fields"]:
        return [Fields(value, path, self.malformed) for path, value in self.find(route, dict)]

    def annotations(self) -> Iterator[tuple[str, str, str]]:
        """The path, name and value of each."""
        for path, annotations in self.find("metadata.annotations", dict):
            for name, value in annotations.items():
                for field, text in self._keep([(f"{path}[{name}]", value)], str):
                    yield field, str(name), text

    def pods(self) -> list["Fields"]:
        """The pod or pod template of the object that this is the root of."""
        if not (kind := pod_kind(self.value)):
            return []
        return self.under(kind.template.removesuffix(".")) if kind.template else [self]

    def containers(self) -> list["Fields"]:
        """Every container of the pod that this is."""
        return [
            container
            for spec in self.under("spec")
            for name in CONTAINER_LISTS
            if name in spec.value
            for container in spec.under(f"{name}[]")
        ]

    def _keep(self, found: list[tuple[str, Any]], expected: type[T]) -> list[tuple[str, T]]:
        kept = []
        for path, value in found:
            if type(value) is expected:
                kept.append((path, value))
            elif value is not None:
                self.malformed[path] = f"must be {_TYPE_NAMES[expected]}"
        return kept


@cache
def _steps(route: str) -> list[str]:
    return route.replace("[]", ".[]").split(".")
