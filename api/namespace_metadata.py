"""Labels and annotations for a namespace that the source does not declare."""

from typing import Annotated

from pydantic import AfterValidator, Field

from forestay.api.model import Model
from forestay.api.names import GROUP
from forestay.api.policy import LabelValue, with_label_keys

_RESERVED = (f"{GROUP}/", "kubernetes.io/metadata.name")


def _with_free_keys(entries: dict[str, str]) -> dict[str, str]:
    if any(key.startswith(_RESERVED) for key in with_label_keys(entries)):
        raise ValueError(f"must not set kubernetes.io/metadata.name or a key under {GROUP}/")
    return entries


class NamespaceMetadata(Model):
    """Labels and annotations for a namespace. Removing an entry removes it there."""

    labels: Annotated[dict[str, LabelValue], AfterValidator(_with_free_keys)] = Field(default_factory=dict)
    """None may gain a Policy's grant or escape its rules. Lowering Pod Security needs `allow.privileged`."""
    annotations: Annotated[dict[str, str], AfterValidator(_with_free_keys)] = Field(default_factory=dict)
    """Those that steer scheduling or OpenShift's security need `allow.privileged`."""
