"""What `forEach` lists: clusters, its own list, and the folders and files of the Sync's repository."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled, over_limit
from forestay.delivery.model.cluster_facts import ClusterFacts
from forestay.delivery.render.documents import parse_settings, read_path
from forestay.delivery.render.for_each.values import VARIABLES, Values, flattened
from forestay.delivery.sources.paths import follow, printable, resolve
from forestay.kube.selectors import Selector
from forestay.kube.yaml_scalars import Unquoted


class Item(NamedTuple):
    label: str
    values: Mapping[str, Any]


class Listings:
    def __init__(
        self,
        root: Path,
        clusters: Sequence[ClusterFacts],
        may_be_empty: bool,
        limits: Limits,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self.variables = Values({} if variables is None else {VARIABLES: _texts(**variables)})
        """Those of the set's own Sync."""
        self.selected: set[str] = set()
        """The names of the clusters that have been listed so far."""
        self._root = root
        self._clusters = clusters
        self._may_be_empty = may_be_empty
        self._limits = limits
        self._matches = cache(self._glob)
        self._items_in = cache(self._read_items)

    def results(self, for_each: Json, selector: Selector | None, field: str) -> list[Values]:
        """Every combination. A pattern can use the values of the listings before it."""
        results = [self.variables]
        if selector is not None:
            selected = self._select(selector, field)
            results = self._multiplied("clusters", ((each, selected) for each in results))
        if (own := for_each.get("list")) is not None:
            items = [Item(f"list[{index}]", dict(flattened(each))) for index, each in enumerate(own)]
            results = self._multiplied("list", ((each, items) for each in results))
        for listing in ("folders", "files"):
            if results and (patterns := for_each.get(listing)) is not None:
                place = f"{field}.{listing}"
                found = ((each, self._found(listing, patterns, each, place)) for each in results)
                results = self._multiplied(listing, found)
                if not (results or self._may_be_empty):
                    advice = "correct the pattern, or set the Sync's spec.syncPolicy.allowEmpty"
                    raise Stalled(
                        Reason.PATH_NOT_FOUND, f"{place} matches nothing in this revision; {advice}"
                    )
        return results

    def _select(self, selector: Selector, field: str) -> list[Item]:
        """A grant that is withdrawn must not pass for a cluster that has left, since that deletes things."""
        clusters = [each for each in self._clusters if selector.matches(each.labels)]
        if withdrawn := [each.name for each in clusters if not each.is_granted]:
            advice = "restore it in a Policy's grant.clusters, or change the selector or the Cluster's labels"
            problem = f"the cluster {withdrawn[0]} is no longer granted"
            raise Stalled(Reason.NOT_ALLOWED, f"{field}.clusters: {problem}; {advice}")
        self.selected.update(each.name for each in clusters)
        return [*map(_of_cluster, clusters)]

    def _multiplied(self, listing: str, pairs: Iterable[tuple[Values, Sequence[Item]]]) -> list[Values]:
        results: list[Values] = []
        for values, items in pairs:
            if len(results) + len(items) > self._limits.render_objects:
                raise over_limit("forEach gives more results", self._limits, "render_objects")
            results += (values.with_item(listing, *item) for item in items)
        return results

    def _found(self, listing: str, patterns: Sequence[str], values: Values, field: str) -> list[Item]:
        filled: list[str] = [values.fill(str(each), {"type": "string"}, field) for each in patterns]
        wanted = {path for each in filled if not each.startswith("!") for path in self._matches(each)}
        unwanted = {path for each in filled if each.startswith("!") for path in self._matches(each[1:])}
        paths = [
            path for path in sorted(wanted - unwanted) if self._is_folder(path) == (listing == "folders")
        ]
        if listing == "folders":
            return [
                Item(path, _place("path", path) | _texts(folder=posixpath.basename(path))) for path in paths
            ]
        inside_unwanted = tuple(f"{path}/" for path in unwanted)
        files = (path for path in paths if not path.startswith(inside_unwanted))
        return [item for path in files for item in self._items_in(path)]

    def _glob(self, pattern: str) -> frozenset[str]:
        resolve(self._root, pattern)  # refuses one that leads out of the repository
        paths = {""}
        for step in (each for each in posixpath.normpath(pattern).split("/") if each != "."):
            folders = list(filter(self._is_folder, paths))
            if step == "**":
                paths = self._with_all_below(folders)
            else:
                paths = {path for folder in folders for path in self._children(folder, step)}
        return frozenset(paths - {""})

    def _with_all_below(self, folders: list[str]) -> set[str]:
        """It does not descend into a link, which could lead round in a circle."""
        paths, ahead = set(folders), list(folders)
        while ahead:
            for path in set(self._children(ahead.pop(), "*")) - paths:
                paths.add(path)
                if self._is_folder(path) and not os.path.islink(self._entry(path)):  # noqa: PTH114
                    ahead.append(path)
        return paths

    def _children(self, folder: str, pattern: str) -> Iterator[str]:
        for entry in (self._root / resolve(self._root, folder)).iterdir():
            is_hidden = entry.name.startswith(".") and not pattern.startswith(".")
            if not is_hidden and (entry.name == pattern or fnmatchcase(entry.name, pattern)):
                yield posixpath.join(folder, entry.name)

    def _entry(self, path: str) -> Path:
        return self._root / resolve(self._root, posixpath.dirname(path)) / posixpath.basename(path)

    def _is_folder(self, path: str) -> bool:
        """A link that leads nowhere is an error, since its Application would otherwise leave the set."""
        return (self._root / follow(self._root, str(self._entry(path).relative_to(self._root)))).is_dir()

    def _read_items(self, path: str) -> list[Item]:
        data = read_path(self._root, path, "forEach.files", self._limits)
        document = parse_settings(data, path, self._limits, as_written=True)
        items = document if isinstance(document, list) else [document]
        if not all(isinstance(each, dict) for each in items):
            problem = "must hold a mapping of values, or a list of them; write {} for none"
            raise Stalled(Reason.INVALID_MANIFEST, f"{printable(path)} {problem}")
        own = _place("filePath", path) | _texts(
            file=Path(path).stem, fileFolder=posixpath.dirname(path) or "."
        )
        return [
            Item(f"{path}[{index}]" if items is document else path, own | dict(flattened(each)))
            for index, each in enumerate(items)
        ]


def _of_cluster(cluster: ClusterFacts) -> Item:
    labels = {f"labels.{key}": value for key, value in cluster.labels.items()}
    values = _texts(**{**cluster.variables, **labels, "cluster": cluster.name})
    return Item(f"the cluster {cluster.name}", values | {"labels": dict(cluster.labels)})


def _place(name: str, path: str) -> Json:
    return _texts(**{name: path}, **dict(flattened(path.split("/"), f"{name}.")))


def _texts(**values: str) -> Json:
    """Like a source's variables, these have no type until they are used."""
    return {name: Unquoted(text) for name, text in values.items()}
