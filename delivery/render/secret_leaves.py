"""Find the strings inside a secret that holds JSON or YAML, since each of them may land by itself."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import orjson
import yaml

from forestay.api.limits import Limits
from forestay.delivery.masking import strings_in
from forestay.kube.yaml_reader import YamlError, read_documents

_TYPE = frozenset({"apiVersion", "kind"})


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
