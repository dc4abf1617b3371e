"""Leave out what is meant for other clusters."""

from collections.abc import Sequence

from forestay.delivery.model.layout import Layout
from forestay.delivery.render.config_sync import kinds
from forestay.delivery.render.config_sync.declared import (
    BY_CLUSTER,
    BY_CLUSTER_NAME,
    Declared,
    Problems,
    by_name,
    of_kind,
)
from forestay.delivery.render.config_sync.selectors import Selectors

_FOR_EVERY_CLUSTER = (kinds.CLUSTER, kinds.CLUSTER_SELECTOR, kinds.NAMESPACE_SELECTOR)
# Leaving such an object out would prune it on the day that the flag is dropped.
_NAMELESS = "it selects clusters with {}, and this cluster has no name; give Forestay --cluster-name"


def for_cluster(objects: Sequence[Declared], layout: Layout, problems: Problems) -> list[Declared]:
    """The objects that select this cluster, without those in a Namespace that does not."""
    selectors = Selectors(objects, kinds.CLUSTER_SELECTOR, problems)
    labels = _labels(objects, layout, problems)

    def is_selected(each: Declared) -> bool:
        names, selector = each.annotation(BY_CLUSTER_NAME), each.annotation(BY_CLUSTER)
        if names is None and selector is None:
            return True
        if each.kind in _FOR_EVERY_CLUSTER:
            used = BY_CLUSTER if names is None else BY_CLUSTER_NAME
            problems.add(each, f"a {each.kind[1]} holds for every cluster; remove the annotation {used}")
            return True
        if not (layout.cluster_name or (names is None and labels)):
            problems.add(each, _NAMELESS.format(BY_CLUSTER if names is None else BY_CLUSTER_NAME))
        if names is None:
            found = selectors.named_by(each, BY_CLUSTER)
            return found is not None and found.selector.matches(labels)
        if selector is not None:
            problems.add(each, f"it has both {BY_CLUSTER} and {BY_CLUSTER_NAME}; keep one")
        wanted = {name.strip().casefold() for name in names.split(",")} - {""}
        return layout.cluster_name.casefold() in wanted

    selected = [each for each in objects if is_selected(each)]
    left_out = _namespaces(objects) - _namespaces(selected)
    return [each for each in selected if each.namespace not in left_out]


def _namespaces(objects: Sequence[Declared]) -> set[str]:
    return {each.name for each in of_kind(objects, kinds.NAMESPACE)}


def _labels(objects: Sequence[Declared], layout: Layout, problems: Problems) -> dict[str, str]:
    ours = by_name(
        (each for each in of_kind(objects, kinds.CLUSTER) if each.name == layout.cluster_name), problems
    )
    declared = ours[layout.cluster_name].selectable_labels if ours else {}
    return {**declared, **layout.cluster_labels}
