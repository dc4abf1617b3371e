"""What each field of a custom resource names. Forestay has no schema that says so.

A Policy's `references` decide first, then the known ones, and then the field's own name.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

from forestay.admission.policy.fields import Fields
from forestay.admission.policy.known_references import KNOWN_REFERENCES
from forestay.api.model import Json
from forestay.api.patterns import compiled, covers_name
from forestay.api.references import MADE_NAME, KindReferences, is_custom_group
from forestay.kube.objects import group_of
from forestay.kube.pod_specs import CONTAINER_LISTS

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a field."""


class Role(Enum):
    """The values are the fields of KindReferences."""

    MADE_SECRET = "makes_secrets"
    SECRET = "secrets"
    CONFIG = "configs"
    ACCOUNT = "service_accounts"
    CLAIM = "volumes"
    IMAGE = "images"
    NOTHING = "ignore"


class CustomField(NamedTuple):
    place: Place
    value: Any
    holder: Json
    """The object that has the field, which may give a namespace beside it."""
    role: Role | None
    """None if nothing is known of it."""
    is_declared: bool
    """Whether a path gave the role, and not the field's name."""


class _Row(NamedTuple):
    pattern: str
    role: Role
    before: str = ""
    after: str = ""


# A string under `clientSecret` or `secret` is as often the secret itself, which no message may quote.
_STRING_NAMES = {
    Role.SECRET: (
        r".*secret(names?|refs?)|(.*pull|push|existing.*|.*tls|.*cert|.*certificate|ca|.*credentials?)secrets?"
        r"|credentialname"
    ),
    Role.CONFIG: r".*configmap(s|names?|refs?)?",
    Role.ACCOUNT: r".*serviceaccount(name|ref)?",
    Role.CLAIM: r"(persistentvolume|existing)?claimname|existingclaim|pvcname",
}
_OBJECT_NAMES = {
    Role.MADE_SECRET: r"writeconnectionsecrettoref",
    Role.SECRET: r".*secret(key)?(s|refs?|references?|selector)?|.*credentials?ref",
    Role.CONFIG: r".*configmap(key)?(s|refs?|references?|selector)?",
    Role.ACCOUNT: r".*serviceaccount(ref)?",
    Role.CLAIM: r"persistentvolumeclaim(ref)?",
}
KIND_OF_ROLE = {
    Role.SECRET: "Secret",
    Role.CONFIG: "ConfigMap",
    Role.ACCOUNT: "ServiceAccount",
    Role.CLAIM: "PersistentVolumeClaim",
}
_ROLE_OF_KIND = {kind: role for role, kind in KIND_OF_ROLE.items()}
_POD_PARTS = frozenset(
    {"volumes", "securityContext", "hostNetwork", "hostPID", "hostIPC", "priorityClassName", "resourceClaims"}
).union(CONTAINER_LISTS)
_KEY_SELECTOR = frozenset({"name", "key", "namespace", "optional"})


def is_custom_resource(body: Json) -> bool:
    return is_custom_group(group_of(str(body.get("apiVersion"))))


def path_of(place: Place) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in place)[1:]


def custom_fields(body: Json, references: Sequence[KindReferences] = ()) -> Iterator[CustomField]:
    """Every string and object that may name something. A made Secret's value is its whole name."""
    if not is_custom_resource(body):
        return
    kind = f"{body.get('kind')}.{group_of(body['apiVersion'])}"
    rows = (_rows(kind, references), _known_rows(kind))
    for place, value, holder in values_in({key: each for key, each in body.items() if key != "status"}):
        keys = tuple(key for key in place if isinstance(key, str))
        matching = _matching(rows, keys)
        if not matching and "metadata" not in keys:
            yield CustomField(place, value, holder, _usual_role(place, keys[-1], value), False)
        for row in matching:
            if row.role is not Role.NOTHING:
                name = f"{row.before}{value}{row.after}" if isinstance(value, str) else value
                yield CustomField(place, name, holder, row.role, True)


def embedded_pod(field: CustomField) -> tuple[Fields, Callable[[str], str]] | None:
    """A pod made of a field that has parts of a pod's spec, and a way back from its paths to the real ones.

    Operators also take the parts of one container there, such as its `securityContext`.
    """
    spec = field.value
    if field.is_declared or not isinstance(spec, dict) or not spec.keys() & _POD_PARTS:
        return None
    path, others = path_of(field.place), spec.get("containers")
    containers = [*(others if isinstance(others, list) else ()), spec]
    itself = f"spec.containers[{len(containers) - 1}]"
    metadata = field.holder.get("metadata") if field.place[-1] == "spec" and len(field.place) > 1 else None

    def locate(inner: str) -> str:
        if inner.startswith("metadata"):
            return path.removesuffix("spec") + inner
        return path + inner.removeprefix(itself if inner.startswith(itself) else "spec")

    return Fields({"metadata": metadata, "spec": spec | {"containers": containers}}), locate


def values_in(body: Json) -> Iterator[tuple[Place, Any, Json]]:
    """Every string and object in the order of the document, with its place and the object that holds it."""
    waiting: list[tuple[Place, Any, Json]] = [((), body, body)]
    while waiting:
        place, value, holder = waiting.pop()
        if place and isinstance(value, str | dict):
            yield place, value, holder
        if isinstance(value, dict):
            waiting += [((*place, str(key)), item, value) for key, item in reversed(value.items())]
        elif isinstance(value, list):
            waiting += [((*place, index), item, holder) for index, item in reversed([*enumerate(value)])]


def _rows(kind: str, references: Sequence[KindReferences]) -> tuple[_Row, ...]:
    rows = []
    for each in references:
        for role in Role if covers_name([each.kind], kind) else ():
            for path in getattr(each, role.value):
                made = MADE_NAME.fullmatch(path)
                pattern = (made["path"] if made else path).replace("[]", "").replace(".", "/")
                rows.append(_Row(pattern, role, *(made.group("before", "after") if made else ())))
                if role is Role.NOTHING:
                    rows.append(_Row(f"{pattern}/**", role))
    return tuple(rows)


@lru_cache(maxsize=1024)
def _known_rows(kind: str) -> tuple[_Row, ...]:
    return _rows(kind, KNOWN_REFERENCES)


def _matching(tables: tuple[tuple[_Row, ...], ...], keys: tuple[str, ...]) -> list[_Row]:
    """The rows of the first table that says anything of a field."""
    route = "/".join(keys).replace(".", "/")
    for rows in tables:
        if found := [row for row in rows if compiled(row.pattern).matches(route)]:
            return found
    return []


def _usual_role(place: Place, key: str, value: str | Json) -> Role | None:
    if isinstance(value, str):
        return _role_by_name(key, is_string=True)
    for word in (value.get("kind"), value.get("type")):
        is_core = value.get("group") in (None, "", "core") and not value.get("apiGroup")
        if isinstance(word, str) and word in _ROLE_OF_KIND and is_core:
            return _ROLE_OF_KIND[word]
    is_key_selector = {"name", "key"} <= value.keys() <= _KEY_SELECTOR and isinstance(place[-1], str)
    is_among_secrets = len(place) > 1 and str(place[-2]).lower().endswith("secretref")
    return _role_by_name(key, is_string=False) or (
        Role.SECRET if is_key_selector or is_among_secrets else None
    )


@lru_cache(maxsize=4096)
def _role_by_name(key: str, *, is_string: bool) -> Role | None:
    word = re.sub("[-_]", "", key[-64:].lower())
    names = _STRING_NAMES if is_string else _OBJECT_NAMES
    return next((role for role, pattern in names.items() if re.fullmatch(pattern, word)), None)
