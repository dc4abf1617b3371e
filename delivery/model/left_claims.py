"""How the claims of a deleted StatefulSet are known again when their source returns.

Kubernetes makes them from a template that can never change, so they carry no owner mark.
"""

from collections.abc import Mapping

from forestay.api.legacy import origin_of, with_declarer
from forestay.api.model import Json
from forestay.api.names import GROUP
from forestay.delivery.model.desired import digest
from forestay.delivery.model.same_source import is_same_source
from forestay.delivery.model.unit import Unit
from forestay.kube.objects import annotation, dig

LEFT_BY = f"{GROUP}/left-by"


def left_by(unit: Unit) -> str:
    return with_declarer(_source_mark(unit), unit.declared_by)


def is_left_to(claim: Json, heir: Unit, declarer: Unit | None) -> bool:
    return is_same_source(annotation(claim, LEFT_BY) or "", _source_mark(heir), heir, declarer)


def _source_mark(unit: Unit) -> str:
    """The same for every unit of a namespace that could inherit the StatefulSet itself."""
    if unit.platform:  # each version of a module may have a source of its own
        return digest([unit.namespace, unit.platform, unit.name], "")
    return digest([unit.namespace, origin_of(unit.spec.source)], "")


def has_labels(claim: Json, labels: Mapping[str, object] | None) -> bool:
    held = dig(claim, "metadata", "labels") or {}
    return all(held.get(key) == value for key, value in (labels or {}).items())
