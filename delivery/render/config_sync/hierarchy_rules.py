"""The rules of a hierarchy's shape. They hold for the whole repository, whichever cluster reads it."""

from collections.abc import Iterator, Sequence

from forestay.delivery.model.layout import CLUSTER_WIDE, NAMESPACES, REGISTRY, SYSTEM
from forestay.delivery.render.config_sync.declared import (
    BY_NAMESPACE,
    CLUSTER,
    CLUSTER_SELECTOR,
    GROUP,
    HIERARCHY_CONFIG,
    NAMESPACE,
    NAMESPACE_SELECTOR,
    NEVER_APPLIED,
    REPO,
    Declared,
    Kind,
    Problems,
    of_kind,
)
from forestay.delivery.render.config_sync.scopes import Scopes
from forestay.delivery.render.config_sync.selectors import refuse_unknown_fields
from forestay.kube.labels import is_key, is_subdomain
from forestay.kube.objects import dig

DEPTH_LABEL = ".tree.hnc.x-k8s.io/depth"

Folder = tuple[str, ...]

_HOMES = {
    REPO: SYSTEM,
    HIERARCHY_CONFIG: SYSTEM,
    CLUSTER: REGISTRY,
    CLUSTER_SELECTOR: REGISTRY,
    NAMESPACE: NAMESPACES,
    NAMESPACE_SELECTOR: NAMESPACES,
}
_RESIDENTS = {SYSTEM: "Repo and HierarchyConfig", REGISTRY: "Cluster and ClusterSelector"}
_REPO_VERSIONS = ("1.0.0", "0.1.0")


def shown(folder: Folder) -> str:
    return "/".join(folder) + "/"


def namespace_folders(objects: Sequence[Declared]) -> set[Folder]:
    return {each.folder for each in of_kind(objects, NAMESPACE) if each.folder[:-1][:1] == (NAMESPACES,)}


def check_shape(objects: Sequence[Declared], top: str, problems: Problems) -> None:
    _check_repo(objects, top, problems)
    leaves = namespace_folders(objects)
    inhabited = {leaf[:depth] for leaf in leaves for depth in range(len(leaf) + 1)}
    for each in objects:
        home = _HOMES.get(each.kind)
        if home and each.folder[0] != home:
            problems.add(each, f"a {each.kind[1]} belongs in {home}/")
        elif not home and (residents := _RESIDENTS.get(each.folder[0])):
            problems.add(
                each, f"{each.folder[0]}/ holds only {residents}; move it to cluster/ or namespaces/"
            )
        elif each.folder[0] == NAMESPACES:
            for rule in _rules_of_the_tree(each, leaves, inhabited):
                problems.add(each, rule)
        for label in each.labels:
            if label.endswith(DEPTH_LABEL):
                problems.add(each, f"the label {label} is made from the folders; remove it")


def _check_repo(objects: Sequence[Declared], top: str, problems: Problems) -> None:
    repos = list(of_kind(objects, REPO))
    if not repos:
        problems.add(
            f"{top}/{SYSTEM}/".removeprefix("./"),
            f'a hierarchy needs a Repo ({GROUP}/v1) with spec.version "1.0.0" here; '
            "add one, check source.path, or set sourceFormat to unstructured",
        )
    for repo in repos:
        if repo is not repos[0]:
            problems.add(repo, f"a hierarchy has one Repo, and that is in {repos[0].file}; remove one")
        if dig(repo.body, "spec", "version") not in _REPO_VERSIONS:
            problems.add(repo, 'spec.version must be "1.0.0"')


def _rules_of_the_tree(each: Declared, leaves: set[Folder], inhabited: set[Folder]) -> Iterator[str]:
    folder = each.folder
    above = next((folder[:depth] for depth in range(len(folder)) if folder[:depth] in leaves), None)
    if above:
        yield f"{shown(above)} holds a Namespace, so it can have no subfolders; move {shown(folder)} out"
    elif each.kind == NAMESPACE:
        yield from _rules_of_a_namespace(each)
    elif each.kind == NAMESPACE_SELECTOR:
        if folder in leaves:
            yield "a NamespaceSelector cannot be in a namespace's own folder; move it to a folder above"
        if dig(each.body, "spec", "mode") == "dynamic":
            yield "a hierarchy selects only its own namespaces; remove spec.mode, or use unstructured"
    elif folder in leaves:
        if each.namespace not in ("", folder[-1]):
            yield f"metadata.namespace must be {folder[-1]}, as its folder is named, or be left out"
        if each.annotation(BY_NAMESPACE) is not None and not each.namespace:
            yield f"it is in one namespace's folder; move it to a folder above, or remove {BY_NAMESPACE}"
    elif folder not in inhabited:
        yield f"no Namespace is declared in or under {shown(folder)}; add one, or move the file"
    elif each.namespace:
        yield f"{shown(folder)} passes it to the namespaces under it; remove metadata.namespace"


def _rules_of_a_namespace(namespace: Declared) -> Iterator[str]:
    name, folder = namespace.name, namespace.folder
    if folder == (NAMESPACES,):
        yield f"a Namespace needs a folder of its own; move it to {NAMESPACES}/{name}/"
    elif name != folder[-1]:
        yield f"a Namespace is named after its folder; name it {folder[-1]}, or rename the folder"
    elif "." in name or len(name) > 63 or not is_subdomain(name):
        yield "its name must be at most 63 lower-case letters, digits and '-', with no '-' at either end"
    for step in folder[1:-1]:
        if not is_key(step + DEPTH_LABEL):
            yield f"the folder {step} gives it a label; rename that with lower-case letters, digits and '-'"


def check_scopes(objects: Sequence[Declared], scopes: Scopes, problems: Problems) -> None:
    for each in objects:
        is_namespaced = scopes.get(each.kind)
        if each.kind in NEVER_APPLIED or is_namespaced is None:
            continue
        if is_namespaced and each.folder[0] == CLUSTER_WIDE:
            problems.add(each, f"a {each.kind[1]} is namespaced, so it belongs under {NAMESPACES}/")
        elif not is_namespaced and each.folder[0] == NAMESPACES and each.kind != NAMESPACE:
            problems.add(each, f"a {each.kind[1]} is cluster-scoped, so it belongs in {CLUSTER_WIDE}/")
        elif not is_namespaced and each.namespace:
            problems.add(each, f"a {each.kind[1]} is cluster-scoped; remove metadata.namespace")


def kinds_not_inherited(
    objects: Sequence[Declared], scopes: Scopes, problems: Problems
) -> dict[Kind, Declared]:
    """Each with the HierarchyConfig that says so. The last word on a kind counts."""
    barred = {}
    for config in of_kind(objects, HIERARCHY_CONFIG):
        for kind, mode in _modes(config, problems):
            if kind == NAMESPACE or kind[0] == GROUP:
                problems.add(config, f"a {kind[1]} is never inherited; remove it from spec.resources")
            elif scopes.get(kind) is False:
                problems.add(config, f"a {kind[1]} is cluster-scoped; remove it from spec.resources")
            elif mode == "none":
                barred[kind] = config
            else:
                barred.pop(kind, None)
    return barred


def _modes(config: Declared, problems: Problems) -> Iterator[tuple[Kind, str]]:
    refuse_unknown_fields(config, "spec", config.body.get("spec"), ["resources"], problems)
    resources = dig(config.body, "spec", "resources") or []
    if not isinstance(resources, list):
        problems.add(config, "spec.resources must be a list")
        return
    for index, entry in enumerate(resources):
        path = f"spec.resources[{index}]"
        refuse_unknown_fields(config, path, entry, ["group", "kinds", "hierarchyMode"], problems)
        group, kinds = dig(entry, "group") or "", dig(entry, "kinds")
        if (mode := dig(entry, "hierarchyMode") or "inherit") not in ("inherit", "none"):
            problems.add(config, f"{path}.hierarchyMode must be inherit or none")
        if not isinstance(group, str):
            problems.add(config, f"{path}.group must be a string")
        elif not (
            isinstance(kinds, list) and kinds and all(isinstance(each, str) and each for each in kinds)
        ):
            problems.add(config, f"{path}.kinds must list at least one kind by name")
        else:
            yield from (((group, kind), mode) for kind in kinds)
