"""Read the object that a field of a custom resource, or an annotation, names."""

import re
from typing import Any

from forestay.admission.policy.custom_fields import CustomField
from forestay.kube.objects import ObjectRef

_NAMESPACE = "[a-z0-9][-a-z0-9]*"
# Istio puts a scheme in front, as in `kubernetes-gateway://shop/tls`.
_NAME = re.compile(rf"([a-z-]+://)?((?P<namespace>{_NAMESPACE})?/)?(?P<name>[a-z0-9][-a-z0-9.]{{0,252}})")


def named_by_text(text: Any, kind: str, namespace: str) -> ObjectRef | None:
    """From `name` or `namespace/name`. What is no valid name, such as a file's path, names nothing."""
    found = _NAME.fullmatch(text.strip()) if isinstance(text, str) else None
    return ObjectRef("", kind, found["namespace"] or namespace, found["name"]) if found else None


def named_by(field: CustomField, kind: str, namespace: str) -> ObjectRef | None:
    if isinstance(field.value, dict):
        name, home = field.value.get("name"), field.value.get("namespace")
    else:
        name, home = field.value, _namespace_beside(field)
    is_elsewhere = isinstance(home, str) and re.fullmatch(_NAMESPACE, home)
    return named_by_text(name, kind, str(home) if is_elsewhere else namespace)


def _namespace_beside(field: CustomField) -> Any:
    """Beside `secretName` that is `secretNamespace`. A bare `namespace` at the top of a spec is not its."""
    key = str(field.place[-1])
    is_in_reference = key in ("name", "secretName", "configMapName") and len(field.place) > 2
    own = field.holder.get(key.removesuffix("Name") + "Namespace")
    return own or (is_in_reference and field.holder.get("namespace"))
