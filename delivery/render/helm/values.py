"""Merge a chart's values as Helm merges its `--values` files, in a worker."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import yaml

from forestay.api.limits import Limits
from forestay.api.plain_json import merged_over
from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled
from forestay.delivery.masking import strings_in
from forestay.delivery.render.documents import parsing, read_path
from forestay.delivery.render.sops_and_lfs import encrypted, encrypted_values
from forestay.kube.yaml_reader import YamlError, read_documents
from forestay.kube.yaml_writer import write_json

Values = dict[str, Any]

_TYPE = frozenset({"apiVersion", "kind"})


class ValuesText(NamedTuple):
    name: str
    data: bytes
    is_secret: bool = False


def merge_values(
    root: Path | None, paths: list[str], texts: list[ValuesText], inline: Values, limits: Limits
) -> tuple[bytes, list[str]]:
    """Merge the checkout's files, then `texts`, then `inline`. Return JSON, and the secret strings in it."""
    files = [ValuesText(path, read_path(root, path, "values", limits)) for path in paths] if root else []
    merged: Values = {}
    secrets: list[str] = []
    file_of_ciphertext: dict[str, str] = {}
    for name, data, is_secret in files + texts:
        with parsing(name):
            documents = read_documents(data, limits)
        for line, value in documents:
            if not isinstance(value, dict):
                raise Stalled(Reason.INVALID_MANIFEST, f"{name}:{line}: values must be a mapping")
            merged = merged_over(merged, value)
            file_of_ciphertext |= dict.fromkeys(encrypted_values(value), name)
            if is_secret:
                secrets += strings_in(value)
    merged = merged_over(merged, inline)
    file_of_ciphertext |= dict.fromkeys(encrypted_values(inline), "inlineValues")
    for text in strings_in(merged) if file_of_ciphertext else ():  # later values may have replaced them all
        if text in file_of_ciphertext:
            raise encrypted(file_of_ciphertext[text])
    return write_json(merged), sorted(with_leaves(secrets, limits))


def with_leaves(secrets: Iterable[str], limits: Limits) -> set[str]:
    """Add the strings inside those that hold JSON or YAML, which a chart can parse."""
    found, ahead = set(), list(secrets)
    while ahead:
        if (text := ahead.pop()) not in found:
            found.add(text)
            ahead += _leaves(text, limits)
    return found


def _leaves(text: str, limits: Limits) -> Iterator[str]:
    try:
        values = [orjson.loads(text)]
    except orjson.JSONDecodeError:
        try:
            values = [value for _, value in read_documents(text.encode(), limits)]
        except YamlError:
            values = [_scalars(text)]
    for value in values:
        if isinstance(value, dict) and value.keys() >= _TYPE:  # a masked "v1" would blot out every apiVersion
            yield from strings_in([item for key, item in value.items() if key not in _TYPE])
        elif isinstance(value, dict | list):
            yield from strings_in(value)


def _scalars(text: str) -> list[str]:
    """The scalars of YAML that we refuse and Helm can read: with a custom tag, or a bad second document."""
    scalars, whole = [], 0
    with suppress(yaml.YAMLError):
        for event in yaml.parse(text, yaml.CSafeLoader):
            if isinstance(event, yaml.ScalarEvent):
                scalars.append(event.value)
            elif isinstance(event, yaml.DocumentEndEvent):
                whole = len(scalars)
    return scalars[:whole]
