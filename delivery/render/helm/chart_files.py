"""Copy a chart into a private folder and look it over, in a worker."""

import hashlib
import io
import json
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled
from forestay.delivery.render.documents import unreadable
from forestay.delivery.render.helm.helmignore import HelmIgnore
from forestay.delivery.render.sops_and_lfs import has_ciphertext, refuse_sops_document
from forestay.delivery.sources.archives import read_archive
from forestay.delivery.sources.lfs import refuse_pointer
from forestay.delivery.sources.paths import Budget, find_file, find_folder, printable, walk
from forestay.kube.yaml_reader import YamlError, read_settings

_SCHEMA_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_BUILT_IN_SCHEMA = re.compile(
    r"https?://json-schema\.org/((draft-0[467]|draft/2019-09|draft/2020-12)/)?schema#?"
)
_ALWAYS_READ = re.compile(r"values\.yaml|values\.schema\.json|crds/.*\.(ya?ml|json)")
_LOOKUP = re.compile(rb"\blookup\b")
_REVISION = re.compile(rb'[."]Revision\b|to\w+ \$?\.Release\b(?!\.)|\.Release *\| *to[A-Z]')

Files = dict[str, bytes]


@dataclass
class Survey:
    digest: str = ""
    charts: list[tuple[str, str]] = field(default_factory=list)
    """Names and versions: the chart, then those inside it."""
    kube_version: str | None = None
    """The chart's own. Helm does not look at those of the charts inside it."""
    may_look_up: bool = False
    uses_revision: bool = False


def copy_chart(root: Path, path: str, field_name: str, target: Path, budget: Budget) -> str:
    """Copy what Helm would load, with files in place of links. Return the chart's real folder."""
    folder = find_folder(root, path, field_name)
    find_file(root, f"{folder}/Chart.yaml", field_name)
    for name, file in walk(root, folder, budget, _ignore_rules(root, folder).ignores):
        if name != ".helmignore":
            budget.spend(
                (root / find_file(root, f"{folder}/{name}", "where this link points")).stat().st_size
            )
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes(file.read_bytes())
    if not (target / "Chart.yaml").exists():
        raise Stalled(Reason.RENDER_FAILED, printable(f"{folder}/.helmignore ignores Chart.yaml"))
    return folder


def _ignore_rules(root: Path, folder: str) -> HelmIgnore:
    path = f"{folder}/.helmignore"
    if not os.path.lexists(root / path):
        return HelmIgnore("")
    try:
        return HelmIgnore(
            (root / find_file(root, path, "this link")).read_text("utf-8-sig", errors="replace")
        )
    except ValueError as error:
        raise Stalled(Reason.RENDER_FAILED, f"{path}: {error}") from None


def load_chart(chart: Path, label: str, budget: Budget) -> Files:
    """`chart` is a private copy or an archive."""
    if chart.is_file():
        return _unpack(chart.read_bytes(), label, budget)
    return {
        file.relative_to(chart).as_posix(): file.read_bytes() for file in chart.rglob("*") if file.is_file()
    }


def _unpack(archive: bytes, label: str, budget: Budget) -> Files:
    """Helm drops each entry's first folder, whatever its name, and takes a backslash for a slash."""
    files: Files = {}
    for name, data in read_archive(io.BytesIO(archive), label, budget):
        path = posixpath.normpath(name.replace("\\", "/").partition("/")[2])
        # `helm package` writes a `file://` dependency that lies in charts/ twice.
        if files.setdefault(path, data) != data:
            message = f"{label} holds {printable(path)} twice, with different contents; package it again"
            raise Stalled(Reason.SOURCE_REFUSED, message)
    return files


def subcharts(files: Files, label: str, budget: Budget) -> Iterator[tuple[str, Files]]:
    folders: dict[str, Files] = {}
    for path, data in sorted(files.items()):
        name, slash, rest = path.removeprefix("charts/").partition("/")
        if not path.startswith("charts/") or name.startswith(("_", ".")):
            continue
        if slash:
            folders.setdefault(name, {})[rest] = data
        elif name.endswith(".tgz"):
            yield f"{label}/{path}", _unpack(data, f"{label}/{path}", budget)
    for name, inner in folders.items():
        yield f"{label}/charts/{name}", inner


def read_mapping(files: Files, name: str, label: str, limits: Limits) -> dict[str, Any]:
    refuse_pointer(files.get(name, b""), f"{label}/{name}")
    try:
        value = read_settings(files.get(name, b""), limits)
    except YamlError as error:
        raise unreadable(f"{label}/{name}", error) from None
    if not isinstance(value, dict | None):
        raise Stalled(Reason.INVALID_MANIFEST, printable(f"{label}/{name} must be a mapping"))
    return value or {}


def survey_chart(chart: Path, label: str, limits: Limits) -> Survey:
    budget = Budget(limits, f"the chart {label}")
    survey, digest = Survey(), hashlib.sha256()
    ahead = [(label, load_chart(chart, label, budget))]
    while ahead:
        place, files = ahead.pop(0)
        metadata = read_mapping(files, "Chart.yaml", place, limits)
        name_and_version = (str(metadata.get("name", "")), str(metadata.get("version", "")))
        if not survey.charts and metadata.get("kubeVersion"):
            survey.kube_version = str(metadata["kubeVersion"])
        if name_and_version not in survey.charts:
            survey.charts.append(name_and_version)
        _refuse_stand_ins(files, place, limits)
        _check_schema(files.get("values.schema.json", b""), f"{place}/values.schema.json")
        for path, data in sorted(files.items()):
            if not (path.startswith("charts/") and path.endswith(".tgz") and path.count("/") == 1):
                digest.update(repr((path, len(data))).encode() + data)
            survey.may_look_up |= mentions_lookup(data) and not path.endswith(".md")
            survey.uses_revision |= mentions_revision(data) and not path.endswith((".md", "NOTES.txt"))
        ahead += subcharts(files, place, budget)
    survey.digest = digest.hexdigest()
    return survey


def _refuse_stand_ins(files: Files, place: str, limits: Limits) -> None:
    """In the files that Helm always reads. Any other matters only if a template puts it into an object."""
    for path, data in files.items():
        if path.startswith("templates/") or _ALWAYS_READ.fullmatch(path):
            refuse_pointer(data, f"{place}/{path}")
    if has_ciphertext(files.get("values.yaml", b"")):
        refuse_sops_document(read_mapping(files, "values.yaml", place, limits), f"{place}/values.yaml")


def mentions_lookup(data: bytes) -> bool:
    """Any file or value can become a template through `tpl`. A false alarm costs only time."""
    return b"{{" in data and bool(_LOOKUP.search(data))


def mentions_revision(data: bytes) -> bool:
    return b"{{" in data and bool(_REVISION.search(data))


def _check_schema(data: bytes, name: str) -> None:
    """Helm would fetch, or read from its own disk, whatever a schema refers to."""

    def check(pairs: list[tuple[str, Any]]) -> None:
        for key, value in pairs:
            if not isinstance(value, str) or value.startswith("#") or _BUILT_IN_SCHEMA.fullmatch(value):
                continue
            if key in _SCHEMA_REFERENCES or key == "$schema":
                message = (
                    f"{name} has a {key} to another document, which a render may not load; copy it into $defs"
                )
                raise Stalled(Reason.SOURCE_REFUSED, printable(message))

    try:
        json.loads(data.decode("utf-8-sig", errors="replace") or "{}", object_pairs_hook=check)
    except ValueError as error:
        line = error.lineno if isinstance(error, json.JSONDecodeError) else 1
        raise unreadable(name, YamlError(line, "this is not valid JSON")) from None
