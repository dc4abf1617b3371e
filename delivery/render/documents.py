"""Collect manifests in a worker, and refuse them all if one cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled, over_limit
from forestay.delivery.model.generated_names import Placeholders
from forestay.delivery.render.sops_and_lfs import refuse_sops_document, stand_in_problem
from forestay.delivery.sources.lfs import refuse_pointer
from forestay.delivery.sources.paths import find_file, printable
from forestay.kube import yaml_reader
from forestay.kube.objects import dig
from forestay.kube.yaml_reader import Document, YamlError

Encoded = tuple[str, bytes]
"""A manifest's file and its JSON. The event loop can decode these a few at a time."""

KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
MANIFEST_ENDINGS = (".yaml", ".yml", ".json")
_MOST_PROBLEMS = 20


def kustomizations_in(folder: Path) -> list[str]:
    return [entry.name for entry in folder.iterdir() if entry.name in KUSTOMIZATION_FILES]


def is_local(body: Any) -> bool:
    """Whether the document is marked as input for a tool, and so need not be a valid manifest."""
    marked = dig(body, "metadata", "annotations", "config.kubernetes.io/local-config")
    return marked not in (None, "false", False)


def check_size(objects: int, size: int, limits: Limits) -> None:
    if objects > limits.render_objects:
        raise over_limit("the render has more objects", limits, "render_objects")
    if size > limits.render_bytes:
        raise over_limit("the render is larger", limits, "render_bytes")


def read_file(file: Path, name: str, limits: Limits) -> bytes:
    if file.stat().st_size > limits.render_bytes:
        raise over_limit(f"{printable(name)} is larger", limits, "render_bytes")
    data = file.read_bytes()
    refuse_pointer(data, name)
    return data


def read_path(root: Path, path: str, field: str, limits: Limits) -> bytes:
    """Read a file of the checkout. If it is missing, the message tells the user to check `field`."""
    return read_file(root / find_file(root, path, field), path, limits)


def parse_settings(data: bytes, name: str, limits: Limits, *, as_written: bool = False) -> Any:
    """The one document of a file that steers the render, which cannot be used if it is encrypted."""
    with parsing(name):
        document = yaml_reader.read_settings(data, limits, as_written=as_written)
    refuse_sops_document(document, name)
    return document


@contextmanager
def parsing(name: str) -> Iterator[None]:
    """Turn a YAML error into a failure that names the file and the line."""
    try:
        yield
    except YamlError as error:
        is_limit = isinstance(error, yaml_reader.YamlLimitError)
        reason = Reason.LIMIT_EXCEEDED if is_limit else Reason.INVALID_MANIFEST
        raise Stalled(reason, f"{printable(name)}:{error.line}: {error.problem}") from None


class Collector:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._problems: list[Stalled] = []
        self._objects = 0
        self._size = 0
        self._placeholders = Placeholders()

    def complain(self, message: str, reason: Reason = Reason.INVALID_MANIFEST) -> None:
        self._problems.append(Stalled(reason, printable(message)))

    def parse(self, data: bytes, name: str) -> list[Document]:
        try:
            with parsing(name):
                return yaml_reader.read_documents(data, self._limits)
        except Stalled as problem:
            self._problems.append(problem)
            return []

    def encode(self, document: Document, place: str) -> list[Encoded]:
        try:
            bodies = [item.value for item in yaml_reader.expand_lists([document])]
        except YamlError as error:
            self.complain(f"{place}: {error.problem}")
            return []
        encoded = []
        for body in bodies:
            self._placeholders.name(body)
            if problem := _problem(body):
                if self.check_content(body, place):  # encryption is the likelier cause
                    self.complain(f"{place}: {problem}")
                continue
            encoded.append((printable(place), as_json := orjson.dumps(body)))
            self._objects, self._size = self._objects + 1, self._size + len(as_json)
            check_size(self._objects, self._size, self._limits)
        return encoded

    def check_content(self, body: Any, place: str) -> bool:
        """Complain, and return False, if it holds SOPS ciphertext or a Git LFS pointer."""
        if problem := stand_in_problem(body, orjson.dumps(body)):
            self.complain(f"{place}: {problem}", Reason.SOURCE_REFUSED)
        return not problem

    def finish(self, prefix: str = "", suffix: str = "") -> None:
        if self._problems:
            listed = [problem.message for problem in self._problems[:_MOST_PROBLEMS]]
            if left_out := len(self._problems) - len(listed):
                listed.append(f"and {left_out} more")
            raise Stalled(self._problems[0].reason, prefix + "; ".join(listed) + suffix)


def _problem(body: Any) -> str | None:
    if not isinstance(body, dict):
        return "not a manifest: it must be a mapping with apiVersion, kind and metadata"
    metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
    needed = {key: body.get(key) for key in ("apiVersion", "kind")} | {"metadata.name": metadata.get("name")}
    if missing := [field for field, value in needed.items() if value in (None, "")]:
        if missing == ["metadata.name"] and "generateName" in metadata:
            return (
                "generateName is only for hooks, since nothing else could be kept in sync; set metadata.name"
            )
        return f"not a manifest: it has no {' and no '.join(missing)}"
    if metadata.get("namespace") is not None:
        needed["metadata.namespace"] = metadata["namespace"]
    if wrong := [field for field, value in needed.items() if not isinstance(value, str)]:
        return f"{' and '.join(wrong)} must be a string; quote it"
    for field in ("labels", "annotations"):
        if not isinstance(metadata.get(field), dict | None):
            return f"metadata.{field} must be a mapping"
    return None
