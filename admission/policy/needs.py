"""One thing that a render reaches, as the entry of `allow` that would permit it."""

from collections.abc import Iterator
from typing import NamedTuple

from forestay.admission.policy.grants import kind_name
from forestay.kube.objects import ObjectRef

_ENTRY_FOR_KIND = {
    ("", "Secret"): "secrets",
    ("", "ConfigMap"): "configs",
    ("", "PersistentVolumeClaim"): "volumes",
    ("", "ServiceAccount"): "service_accounts",
    ("", "PersistentVolume"): "persistent_volumes",
}


class Need(NamedTuple):
    entry: str
    """A field of the Allow model."""
    value: str
    """Empty for an entry that is true or false."""
    field: str
    target: ObjectRef | None = None
    """The object that is used. A render needs no entry for one that it owns."""
    passed_on: bool = False
    """A Sync's Application asks for it, perhaps as a pattern."""
    what: str = ""
    """What the field does, where the entry's usual words would mislead."""


def use_of(target: ObjectRef, field: str) -> Need:
    if entry := _ENTRY_FOR_KIND.get(target.group_kind):
        return Need(entry, target.name, field, target)
    return Need("objects", f"{kind_name(target)}/{target.name}", field, target)


def use_from(namespace: str, target: ObjectRef, field: str) -> Iterator[Need]:
    """The use of an object that need not be in the user's own `namespace`."""
    if target.namespace not in ("", namespace):
        yield Need("namespaces", target.namespace, field)
    yield use_of(target, field)
