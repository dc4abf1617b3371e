"""How the claims of a deleted StatefulSet are known again when their source returns.

Kubernetes makes them from a template that can never change, so they carry no owner mark.
"""

from collections.abc import Mapping

from forestay.api.model import Json
from forestay.api.names import GROUP
from forestay.api.repository_names import common_name
from forestay.api.urls import normalise_url
from forestay.delivery.model.desired import digest
from forestay.delivery.model.unit import Unit
from forestay.kube.objects import dig

LEFT_BY = f"{GROUP}/left-by"


def source_mark(unit: Unit) -> str:
    """The same for every unit of a namespace that follows one place in a repository, at any revision."""
    if unit.platform:  # each version of a module may have a place of its own
        return digest([unit.namespace, unit.platform, unit.name], "")
    source, chart = unit.spec.source, unit.spec.source.chart
    repositories = [common_name(normalise_url(url).partition("://")[2]) for url in source.urls()]
    place = source.path or source.release_file or (chart and (chart.path or chart.ref))
    return digest([unit.namespace, repositories, place], "")


def has_labels(claim: Json, labels: Mapping[str, object] | None) -> bool:
    held = dig(claim, "metadata", "labels") or {}
    return all(held.get(key) == value for key, value in (labels or {}).items())
