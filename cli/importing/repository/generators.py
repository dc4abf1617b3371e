"""The values that an ApplicationSet's generators give today."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.plain_json import merged_over
from forestay.cli.client.input_files import Given
from forestay.cli.importing.original import Original, Part, Unconvertible
from forestay.cli.importing.repository.known import Known
from forestay.cli.importing.repository.materials import Materials
from forestay.cli.importing.tools.templates import filled
from forestay.kube.selectors import Selector, from_label_selector
from forestay.kube.yaml_reader import YamlError, read_settings

_LOCAL = "https://kubernetes.default.svc"


@dataclass
class Generators:
    materials: Materials
    known: Known
    is_go: bool
    """Go templates get nested values. The older syntax gets flat ones, all of them text."""
    follows: set[str] = field(default_factory=set)
    """What the results change with, apart from the ApplicationSet itself."""

    async def values_of(self, generator: Part) -> list[Json]:
        kinds = (generator.peek(dict) or {}).keys() - {"selector"}
        listings = {
            "list": self._list,
            "git": self._git,
            "clusters": self._clusters,
            "matrix": self._matrix,
            "merge": self._merge,
        }
        if len(kinds) != 1:
            raise Unconvertible(f"{generator} must have one generator")
        if (kind := kinds.pop()) not in listings:
            advice = "give the Applications that it has generated with -f"
            raise Unconvertible(f"{generator / kind} asks a service that only Argo CD knows; {advice}")
        results = await listings[kind](generator / kind)
        if kind in ("git", "clusters") and (extra := (generator / kind / "values").peek(dict)):
            added = await filled(extra, results, self.materials.scratch, is_go=self.is_go)
            results = [
                each | self._shaped({"values": more}) for each, more in zip(results, added, strict=True)
            ]
        selected = _selector(generator / "selector")
        return [each for each in results if selected.matches(dict(_flat(each)))]

    def _shaped(self, values: Json) -> Json:
        return values if self.is_go else dict(_flat(values))

    async def _list(self, listing: Part) -> list[Json]:
        elements = [each.peek(dict) or {} for each in listing.items("elements")]
        if text := listing.text("elementsYaml"):
            elements += _mappings(text.encode(), str(listing / "elementsYaml"))
        return [self._shaped(each) for each in elements]

    async def _git(self, git: Part) -> list[Json]:
        tree = await self.materials.tree(git.required("repoURL"), git.text("revision"))
        prefix, results = git.text("pathParamPrefix"), []
        paths = sorted(each.relative_to(tree).as_posix() for each in tree.rglob("*"))
        for path in paths:
            is_hidden = any(step.startswith(".") for step in path.split("/"))
            if (tree / path).is_dir():
                if not is_hidden and _is_listed(path, git.items("directories"), by_step=True):
                    results.append(self._place(path, "", prefix))
            elif _is_listed(path, git.items("files"), by_step=False):
                place = self._place(*posixpath.split(path), prefix)
                results += [self._shaped(each) | place for each in _mappings_in(tree, path)]
        self.follows.add("folders" if git.items("directories") else "files")
        return results

    def _place(self, folder: str, file: str, prefix: str) -> Json:
        folder = folder or "."
        names = {"basename": posixpath.basename(folder)} | ({"filename": file} if file else {})
        names |= {f"{key}Normalized": _normalised(name) for key, name in names.items()}
        if self.is_go:
            place = {"path": names | {"path": folder, "segments": folder.split("/")}}
            return {prefix: place} if prefix else place
        path = f"{prefix}.path" if prefix else "path"
        steps = {f"{path}[{index}]": step for index, step in enumerate(folder.split("/"))}
        return {path: folder} | steps | {f"{path}.{key}": name for key, name in names.items()}

    async def _clusters(self, clusters: Part) -> list[Json]:
        self.follows.add("clusters")
        selector, results = _selector(clusters / "selector"), list[Json]()
        for secret, data in self.known.argo_secrets("cluster"):
            marks = {key: secret.body["metadata"].get(key) or {} for key in ("labels", "annotations")}
            if selector.matches(marks["labels"]):
                results.append(
                    {key: data.get(key, "") for key in ("name", "server", "project")} | {"metadata": marks}
                )
        if not selector.requirements and not any(each["server"] == _LOCAL for each in results):
            results.append({"name": "in-cluster", "server": _LOCAL, "project": ""})
        results = [self._shaped(each | {"nameNormalized": _normalised(each["name"])}) for each in results]
        return [{"clusters": results}] if clusters.flag("flatList") else results

    async def _matrix(self, matrix: Part) -> list[Json]:
        if len(both := matrix.items("generators")) != 2:
            raise Unconvertible(f"{matrix / 'generators'} must have two generators")
        firsts, results = await self.values_of(both[0]), []
        seconds = await filled(both[1].peek(dict), firsts, self.materials.scratch, is_go=False)
        if self.is_go:  # its own `values` may name what only it gives, so they wait for it
            written = both[1].peek(dict) or {}
            bare = {
                k: {n: x for n, x in v.items() if n != "values"} if isinstance(v, dict) else v
                for k, v in written.items()
            }
            seconds = await filled(bare, firsts, self.materials.scratch, is_go=True)
            seconds = [merged_over(written, each) for each in seconds]
        for first, second in zip(firsts, seconds, strict=True):
            generator = Original(Given("", {"spec": second}), "").spec
            results += [merged_over(each, first) for each in await self.values_of(generator)]
        return results

    async def _merge(self, merge: Part) -> list[Json]:
        keys = [each.peek(str) for each in merge.items("mergeKeys")]
        if len(generators := merge.items("generators")) < 2 or not keys:
            raise Unconvertible(f"{merge} must have mergeKeys and two generators or more")

        async def by_key(generator: Part) -> dict[str, Json]:
            results = await self.values_of(generator)
            keyed = {json.dumps([each.get(str(key)) for key in keys]): each for each in results}
            if len(keyed) < len(results):
                raise Unconvertible(f"{generator} gives two results with the same mergeKeys")
            return keyed

        base = await by_key(generators[0])
        for generator in generators[1:]:
            over = await by_key(generator)
            base = {key: merged_over(each, over.get(key, {})) for key, each in base.items()}
        return list(base.values())


def _selector(written: Part) -> Selector:
    try:
        return from_label_selector(written.peek(dict) or {})
    except ValueError as error:
        raise Unconvertible(f"{written}: {error}") from None


def _flat(value: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list):
            yield from _flat(item, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", item if isinstance(item, str) else json.dumps(item)


def _normalised(name: str) -> str:
    return re.sub(r"[^-a-z0-9.]", "-", name.lower())[:253].strip("-.")


def _is_listed(path: str, patterns: list[Part], *, by_step: bool) -> bool:
    """For folders `*` stays within one name. Files are listed by Git, for which it does not."""

    def matches(pattern: str) -> bool:
        if not by_step:
            return fnmatchcase(path, pattern.removeprefix("./"))
        steps, wanted = path.split("/"), pattern.split("/")
        return len(steps) == len(wanted) and all(map(fnmatchcase, steps, wanted))

    matching = [each for each in patterns if matches(each.required("path"))]
    return bool(matching) and not any(each.flag("exclude") for each in matching)


def _mappings_in(tree: Path, path: str) -> list[Json]:
    if not (tree / path).resolve().is_relative_to(tree) or not (tree / path).is_file():
        raise Unconvertible(f"{path} is a link that leads to no file of the repository")
    return _mappings((tree / path).read_bytes(), path)


def _mappings(data: bytes, name: str) -> list[Json]:
    try:
        value = read_settings(data, Limits())
    except YamlError as error:
        raise Unconvertible(f"{name}, line {error.line}: {error.problem}") from None
    items = value if isinstance(value, list) else [value or {}]
    if not all(isinstance(each, dict) for each in items):
        raise Unconvertible(f"{name} must hold a mapping, or a list of them")
    return items
