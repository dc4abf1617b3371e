"""Compare two renders. A difference names its field and never its value, which may be a secret."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from forestay.api.hook_phases import HELM_HOOK, listed_in
from forestay.api.model import Json
from forestay.kube.objects import dig, group_of

Key = tuple[str, str, str, str, int]
"""Group, kind, namespace and name, and a count for hooks that share those."""
Keyed = dict[Key, Json]

_TYPES = {
    str: "a string",
    bool: "a boolean",
    int: "a number",
    float: "a number",
    list: "a list",
    dict: "a mapping",
}
_ABSENT: Any = object()


class Difference(NamedTuple):
    key: Key
    field: str
    what: str

    def __str__(self) -> str:
        _, kind, namespace, name, _ = self.key
        return f"{kind} {namespace}/{name}{': ' if self.field else ''}{self.field} {self.what}"


def is_test(body: Json) -> bool:
    events = listed_in(body, HELM_HOOK)
    return bool(events) and all(each.startswith("test") for each in events)


def by_key(bodies: Iterable[Json], namespace: str) -> Keyed:
    """Without what tells nothing: a chart's tests, the default namespace, and empty labels or annotations."""
    keyed: Keyed = {}
    for body in (each for each in bodies if not is_test(each)):
        metadata = {key: value for key, value in (body.get("metadata") or {}).items() if value}
        there = str(metadata.pop("namespace", namespace))
        if (start := metadata.get("generateName")) and metadata.get("name") in (None, f"{start}xxxxx"):
            metadata["name"] = start
        named = group_of(body["apiVersion"]), body["kind"], there, str(metadata.get("name"))
        count = next(count for count in range(len(keyed) + 1) if (*named, count) not in keyed)
        keyed[*named, count] = body | {"metadata": metadata}
    return keyed


def differences(theirs: Keyed, ours: Keyed) -> Iterator[Difference]:
    for key in sorted(theirs.keys() | ours.keys()):
        for field, what in _between(theirs.get(key, _ABSENT), ours.get(key, _ABSENT), ""):
            yield Difference(key, field.removeprefix("."), what)


def _between(theirs: Any, ours: Any, field: str) -> Iterator[tuple[str, str]]:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in sorted(theirs.keys() | ours.keys()):
            yield from _between(theirs.get(key, _ABSENT), ours.get(key, _ABSENT), f"{field}.{key}")
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from _between(pair[0], pair[1], f"{field}[{index}]")
    elif theirs is _ABSENT or ours is _ABSENT:
        yield field, "would be added" if theirs is _ABSENT else "would be missing"
    elif (was := _TYPES.get(type(theirs), "null")) != (now := _TYPES.get(type(ours), "null")):
        yield field, f"is {was} now, and would be {now}"
    elif theirs != ours:
        yield field, "would have another value"


def pod_template_of(body: Json) -> Any:
    return dig(body, "spec", "template") or dig(body, "spec", "jobTemplate")
