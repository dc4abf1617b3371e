"""A Policy's `references`: which fields of a custom resource name another object or an image."""

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from forestay.api.allow import KindPattern
from forestay.api.errors import FieldError
from forestay.api.model import Json, Model
from forestay.api.names import GROUP
from forestay.api.patterns import check_wildcards
from forestay.api.scalars import checked_by

_PREFIXES = (
    "admissionregistration apiextensions apiregistration authentication authorization certificates "
    "coordination discovery events flowcontrol.apiserver internal.apiserver networking node "
    "rbac.authorization resource scheduling storage storagemigration"
)
_BUILT_IN_GROUPS = frozenset(f"{prefix}.k8s.io" for prefix in _PREFIXES.split())
_STEP = r"[\w*/-]+(\[\])*"
_PATH = rf"{_STEP}(\.{_STEP})*"
MADE_NAME = re.compile(rf"(?P<before>[-a-z0-9.]*)\{{(?P<path>{_PATH})\}}(?P<after>[-a-z0-9.]*)")


def is_custom_group(group: str) -> bool:
    """Forestay's own kinds do not count: they hold rules about images, and the values of other renders."""
    return "." in group and group != GROUP and group not in _BUILT_IN_GROUPS


def _check_custom(kind: str) -> None:
    group = kind.partition(".")[2]
    if "*" not in (group or kind) and not is_custom_group(group):
        raise ValueError("must be a custom resource's Kind.group, such as Database.example.com")


def _check_path(path: str) -> None:
    if not re.fullmatch(_PATH, path):
        raise ValueError("must be a path from the object's root, such as spec.users[].passwordFrom")
    if re.match(r"status\b", path):
        raise ValueError("must not be in status, which is never applied")
    check_wildcards(path)


def _check_made_name(text: str) -> None:
    _check_path(found["path"] if (found := MADE_NAME.fullmatch(text)) else text)


FieldPath = Annotated[str, Field(max_length=512), checked_by(_check_path)]


class KindReferences(Model):
    """The fields of a custom resource that name something. In a path, `*` is any key and `**` any keys."""

    kind: Annotated[KindPattern, checked_by(_check_custom)]
    """`Kind.group`, or a pattern such as `*.example.com`."""
    secrets: list[FieldPath] = Field(default_factory=list)
    """Paths that name a Secret: as `name`, as `namespace/name`, or as an object with those two fields."""
    configs: list[FieldPath] = Field(default_factory=list)
    """The same for ConfigMaps."""
    service_accounts: list[FieldPath] = Field(default_factory=list)
    """The same for ServiceAccounts."""
    volumes: list[FieldPath] = Field(default_factory=list)
    """The same for claims."""
    images: list[FieldPath] = Field(default_factory=list)
    """Paths that hold an image."""
    makes_secrets: list[Annotated[str, Field(max_length=512), checked_by(_check_made_name)]] = Field(
        default_factory=list
    )
    """Paths that name a Secret which the operator writes. `{metadata.name}-app` adds text to the value."""
    ignore: list[FieldPath] = Field(default_factory=list)
    """Paths at and under which no field counts as a reference for its name alone."""

    @classmethod
    def conflicts(cls, fields: Json) -> Iterator[FieldError]:
        if not any(value for name, value in fields.items() if name != "kind"):
            yield FieldError("secrets", "Required value: give at least one path", "FieldValueRequired")
