"""An object as the repository declares it, and the rules that it breaks."""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from forestay.api.plain_json import Json
from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled, listed
from forestay.kube.objects import ObjectRef, annotation, group_of

GROUP = "configmanagement.gke.io"
SYNC_GROUP = "configsync.gke.io"

Kind = tuple[str, str]
NAMESPACE = ("", "Namespace")
DEFINITION = ("apiextensions.k8s.io", "CustomResourceDefinition")
REPO = (GROUP, "Repo")
HIERARCHY_CONFIG = (GROUP, "HierarchyConfig")
NAMESPACE_SELECTOR = (GROUP, "NamespaceSelector")
CLUSTER_SELECTOR = (GROUP, "ClusterSelector")
CLUSTER = ("clusterregistry.k8s.io", "Cluster")
NEVER_APPLIED = (REPO, HIERARCHY_CONFIG, NAMESPACE_SELECTOR, CLUSTER_SELECTOR, CLUSTER)

BY_NAMESPACE = f"{GROUP}/namespace-selector"
BY_CLUSTER = f"{GROUP}/cluster-selector"
BY_CLUSTER_NAME = f"{SYNC_GROUP}/cluster-name-selector"


@dataclass(frozen=True, eq=False)
class Declared:
    """Copies share what they do not change, so nothing may write into a body."""

    file: str
    body: Json
    release: int = 0
    """Its release's place in the render."""
    is_hook: bool = False
    folder: tuple[str, ...] = ()
    """In a hierarchy, the way to its file from the top."""

    @property
    def kind(self) -> Kind:
        return group_of(self.body["apiVersion"]), self.body["kind"]

    @property
    def name(self) -> str:
        return str(self.body["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return self.body["metadata"].get("namespace") or ""

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef(*self.kind, self.namespace, self.name)

    @property
    def labels(self) -> Json:
        return self.body["metadata"].get("labels") or {}

    @property
    def selectable_labels(self) -> dict[str, str]:
        """Without those of another type, which are refused."""
        return {key: value for key, value in self.labels.items() if isinstance(value, str)}

    @property
    def annotations(self) -> Json:
        return self.body["metadata"].get("annotations") or {}

    def annotation(self, name: str) -> str | None:
        return annotation(self.body, name)

    def with_metadata(self, **fields: Any) -> Self:
        return replace(self, body=self.body | {"metadata": self.body["metadata"] | fields})


class Problems:
    """Gathers them, so that one refusal lists them all."""

    def __init__(self) -> None:
        self._found: dict[str, None] = {}

    def add(self, culprit: Declared | str, rule: str) -> None:
        if isinstance(culprit, Declared):
            culprit = f"{culprit.file}: {culprit.kind[1]} {culprit.name}"
        self._found[f"{culprit}: {rule}"] = None  # the copies of an object break a rule only once

    def refuse_if_any(self) -> None:
        if self._found:
            raise Stalled(Reason.INVALID_MANIFEST, listed(list(self._found)))


def of_kind(objects: Iterable[Declared], kind: Kind) -> Iterator[Declared]:
    return (each for each in objects if each.kind == kind)


def by_name(objects: Iterable[Declared], problems: Problems) -> dict[str, Declared]:
    named: dict[str, Declared] = {}
    for each in objects:
        if (first := named.setdefault(each.name, each)) is not each:
            problems.add(each, f"{first.file} has one of the same name; rename or remove one")
    return named


def folder_of(place: str, top: str) -> tuple[str, ...]:
    """`place` is a path from the repository's root, with a line."""
    return tuple(posixpath.relpath(f"/{place}", f"/{top}").split("/")[:-1])
