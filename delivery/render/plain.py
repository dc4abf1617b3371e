"""Read a folder of plain manifests, in a worker."""

import os
import posixpath
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.text import as_utf8
from forestay.delivery.failures import Stalled
from forestay.delivery.model.layout import FOLDERS
from forestay.delivery.render import documents
from forestay.delivery.render.documents import Collector, Encoded
from forestay.delivery.render.file_choice import DirectoryOptions, SourceIgnore, is_chosen
from forestay.delivery.render.inputs import Inputs
from forestay.delivery.sources.paths import Budget, SubmodulesNeeded, find_folder, printable, resolve, walk
from forestay.kube.yaml_reader import YamlError, read_documents

_SKIPPED_BY_ARGO_CD = re.compile(rb"^[ \t]*#.*\+argocd:skip-file-rendering", re.MULTILINE)
_MANIFEST_KEY = re.compile(rb'\b(apiVersion|kind|metadata)"?:')
_MOST_NAMED = 5


class Folder(NamedTuple):
    objects: list[Encoded]
    kustomizations: list[str]
    """The subfolders that Kustomize must build, from this folder."""
    warnings: list[str]


def read_folder(
    root: Path,
    path: str,
    sync_format: str | None,
    directory: DirectoryOptions | None,
    inputs: Inputs,
    limits: Limits,
) -> Folder | None:
    """The manifests in a folder and its subfolders, or None if the folder itself is a kustomization."""
    folder = find_folder(root, path, "source.path")
    choice = _Choice(root, folder, sync_format == "hierarchy", directory or DirectoryOptions())
    if choice.has_kustomization(""):
        if directory:
            advice = "remove it, or exclude the kustomization to read the folder as plain manifests"
            message = (
                f"source.directory has no effect, since {printable(folder)} is a kustomization; {advice}"
            )
            raise Stalled(Reason.INVALID_MANIFEST, message)
        return None
    found = walk(root, folder, Budget(limits, path), choice.skips)
    files = [posixpath.normpath(f"{folder}/{name}") for name, _ in found]
    _refuse_other_formats(files)
    collector = Collector(limits)
    encoded, unrelated = [], []
    for file in files:
        if file.lower().endswith(documents.MANIFEST_ENDINGS):
            data = documents.read_path(root, file, "where this link points", limits)
            if directory and _SKIPPED_BY_ARGO_CD.search(as_utf8(data)):
                continue
            text = inputs.yaml(data, file)
            if directory and _is_unrelated(text, limits):
                unrelated.append(printable(file))
                continue
            for document in collector.parse(text, file):
                if not (sync_format and documents.is_local(document.value)):
                    encoded += collector.encode(document, f"{file}:{document.line}")
    collector.finish()
    return Folder(encoded, choice.kustomizations, [_left_out(unrelated)] if unrelated else [])


def _is_unrelated(data: bytes, limits: Limits) -> bool:
    """Argo CD passes over a file that is not meant as manifests. One that may be a damaged manifest fails."""
    try:
        values = [value for _, value in read_documents(data, limits)]
    except YamlError:
        return len(set(_MANIFEST_KEY.findall(as_utf8(data)))) < 2
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    keys = (item.keys() for item in items if isinstance(item, dict))
    return bool(values) and not any("kind" in each or each >= {"apiVersion", "metadata"} for each in keys)


def _left_out(files: list[str]) -> str:
    more = f" and {len(files) - _MOST_NAMED} more" if len(files) > _MOST_NAMED else ""
    named = ", ".join(sorted(files)[:_MOST_NAMED])
    return f"no manifest was found in {named}{more}; if that is right, use source.directory.exclude"


class _Choice:
    def __init__(self, root: Path, folder: str, is_hierarchy: bool, directory: DirectoryOptions) -> None:
        self.kustomizations: list[str] = []
        self._root = root
        self._folder = folder
        self._is_hierarchy = is_hierarchy
        self._directory = directory
        self._ignore = SourceIgnore(root)

    def skips(self, path: str, is_folder: bool) -> bool:
        if posixpath.basename(path).startswith("."):
            return True
        if self._is_hierarchy and path.partition("/")[0] not in FOLDERS:
            return True
        if self._ignore.skips(f"{self._folder}/{path}", is_folder):
            return True
        if not is_folder:
            return not is_chosen(self._directory, path)
        if not self._directory.recurse:
            return True
        if is_built := self.has_kustomization(path):
            self.kustomizations.append(path)
        return is_built

    def has_kustomization(self, path: str) -> bool:
        with suppress(Stalled, SubmodulesNeeded):  # the walk deals with a bad link, or a submodule
            real = self._root / resolve(self._root, f"{self._folder}/{path}")
            if not self._is_hierarchy and os.path.isdir(real):  # noqa: PTH112
                files = [posixpath.join(path, name) for name in documents.kustomizations_in(real)]
                # The source names its own folder, so that kustomization counts whatever .sourceignore says.
                return any(not self.skips(f, False) if path else is_chosen(self._directory, f) for f in files)
        return False


def _refuse_other_formats(files: list[str]) -> None:
    for file in sorted(files, key=lambda file: file.count("/")):
        folder, name = posixpath.split(printable(file))
        if name == "Chart.yaml":
            advice = f"{folder or '.'} is a Helm chart; set source.chart.path in place of source.path"
            raise Stalled(Reason.INVALID_MANIFEST, advice)
        if name in documents.KUSTOMIZATION_FILES:
            message = f"{folder}/{name} is a kustomization, which a hierarchy cannot hold; commit its output"
            raise Stalled(Reason.INVALID_MANIFEST, message)
    if programs := [printable(file) for file in files if file.lower().endswith(".jsonnet")]:
        more = f" and {len(programs) - 1} more" if len(programs) > 1 else ""
        raise Stalled(
            Reason.SOURCE_REFUSED,
            f"Forestay does not run Jsonnet, and would leave out the objects of {programs[0]}{more}; "
            "commit its output, then move it out of source.path or list the manifests in a kustomization",
        )
