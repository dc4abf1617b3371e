"""What a folder would have the other tools fetch, so that with --offline they are not even started on it."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.delivery.render.documents import KUSTOMIZATION_FILES
from forestay.delivery.render.kustomize.remote_bases import is_remote
from forestay.kube.objects import dig
from forestay.kube.yaml_reader import YamlError, read_settings

_LISTS = ("resources", "bases", "components", "patchesStrategicMerge", "crds", "transformers", "generators")


def remotes_in(tree: Path, source: Json) -> Iterator[str]:
    if path := dig(source, "chart", "path"):
        return _dependencies(tree / path)
    named = [".", *(dig(source, "kustomize", "components") or ())]
    return _bases(tree, [posixpath.join(source["path"], each) for each in named])


def _dependencies(chart: Path) -> Iterator[str]:
    for file in ("Chart.yaml", "requirements.yaml"):
        for each in _items(chart / file, "dependencies"):
            name, repository = str(dig(each, "name")), str(dig(each, "repository") or "file://")
            is_there = any(found.name.startswith(name) for found in chart.glob("charts/*"))
            if not (is_there or repository.startswith("file://")):
                yield f"the chart {name} of {repository}"


def _bases(tree: Path, paths: list[str]) -> Iterator[str]:
    ahead, seen = [(tree / each).resolve() for each in paths], set()
    while ahead:
        if (folder := ahead.pop()) in seen or not (folder.is_dir() and folder.is_relative_to(tree)):
            continue
        seen.add(folder)
        files = [folder / name for name in KUSTOMIZATION_FILES if (folder / name).is_file()]
        ahead += [] if files else [each.resolve() for each in folder.iterdir()]
        for file in files:
            for text in named_in(file):
                if is_remote(text):
                    yield text.partition("?")[0]
                else:
                    ahead.append((folder / text).resolve())


def named_in(kustomization: Path) -> list[str]:
    """The files, folders and URLs from which it takes objects and patches."""
    named = [each for key in _LISTS for each in _items(kustomization, key)]
    named += [dig(each, "path") for each in _items(kustomization, "patches")]
    named += [dig(each, "repo") for each in _items(kustomization, "helmCharts")]
    return [each for each in named if isinstance(each, str) and "\n" not in each]


def _items(file: Path, key: str) -> list[Any]:
    with suppress(OSError, YamlError):  # the render reports it
        items = dig(read_settings(file.read_bytes(), Limits()), key)
        return items if isinstance(items, list) else []
    return []
