"""Give each namespace of a hierarchy what its own folder and those above it hold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from forestay.api import names
from forestay.delivery.model.layout import CLUSTER_WIDE
from forestay.delivery.render.config_sync.declared import (
    BY_NAMESPACE,
    NAMESPACE,
    NAMESPACE_SELECTOR,
    NEVER_APPLIED,
    Declared,
    Problems,
    of_kind,
)
from forestay.delivery.render.config_sync.hierarchy_rules import (
    DEPTH_LABEL,
    Folder,
    check_scopes,
    kinds_not_inherited,
    shown,
)
from forestay.delivery.render.config_sync.scopes import Scopes
from forestay.delivery.render.config_sync.selectors import Selectors
from forestay.kube.selectors import Selector

_TREE_MANAGER = "hnc.x-k8s.io/managed-by"


def inherit(
    objects: Sequence[Declared], leaves: set[Folder], scopes: Scopes, problems: Problems
) -> Iterator[Declared]:
    """`objects` are those for this cluster. `leaves` are the folders of every cluster's namespaces."""
    check_scopes(objects, scopes, problems)
    barred = kinds_not_inherited(objects, scopes, problems)
    selectors = Selectors(objects, NAMESPACE_SELECTOR, problems)
    held: dict[Folder, list[tuple[Declared, Selector]]] = defaultdict(list)
    for each in objects:
        if each.kind in (NAMESPACE, *NEVER_APPLIED):
            continue
        if each.folder[0] == CLUSTER_WIDE:
            yield each
            continue
        if (config := barred.get(each.kind)) and each.folder not in leaves:
            rule = f"{config.file} sets hierarchyMode: none for its kind; move it to a namespace's own folder"
            problems.add(each, rule)
        if selector := _selector_of(each, selectors, problems):
            held[each.folder].append((each, selector))
    for namespace in map(_with_its_place, _one_for_each_name(objects, problems)):
        yield namespace
        labels = namespace.selectable_labels
        for depth in range(1, len(namespace.folder) + 1):
            for each, selector in held[namespace.folder[:depth]]:
                if selector.matches(labels):
                    yield each.with_metadata(namespace=namespace.name)


def _selector_of(user: Declared, selectors: Selectors, problems: Problems) -> Selector | None:
    if user.annotation(BY_NAMESPACE) is None:
        return Selector()
    if not (found := selectors.named_by(user, BY_NAMESPACE)):
        return None
    home = found.declared.folder
    if user.folder[: len(home)] != home:
        rule = f"its NamespaceSelector ({found.declared.file}) serves only what is in or under {shown(home)}"
        problems.add(user, f"{rule}; move the selector up")
    return found.selector


def _one_for_each_name(objects: Sequence[Declared], problems: Problems) -> list[Declared]:
    firsts: dict[str, Declared] = {}
    for each in of_kind(objects, NAMESPACE):
        if (first := firsts.setdefault(each.name, each)) is not each:
            problems.add(each, f"{first.file} declares it too; remove one, or give them different clusters")
    return list(firsts.values())


def _with_its_place(namespace: Declared) -> Declared:
    """NetworkPolicies and selectors pick a whole branch by these labels.

    The annotation keeps the Hierarchical Namespace Controller, where it runs, from removing them.
    """
    depths = {step + DEPTH_LABEL: str(depth) for depth, step in enumerate(reversed(namespace.folder[1:]))}
    annotations = {_TREE_MANAGER: names.GROUP} | namespace.annotations
    return namespace.with_metadata(labels=namespace.labels | depths, annotations=annotations)
