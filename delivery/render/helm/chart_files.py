"""Copy a chart into a private folder and look it over, in a worker."""

import hashlib
import io
import json
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.text import decode_text
from forestay.delivery.failures import Stalled
from forestay.delivery.render.documents import parsing
from forestay.delivery.render.file_choice import SourceIgnore
from forestay.delivery.render.sops_and_lfs import has_ciphertext, refuse_sops_document
from forestay.delivery.sources.archives import read_archive
from forestay.delivery.sources.lfs import refuse_pointer
from forestay.delivery.sources.paths import Budget, find_file, find_folder, printable, walk
from forestay.kube.yaml_reader import read_settings

_SCHEMA_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_BUILT_IN_SCHEMA = re.compile(
    r"https?://json-schema\.org/((draft-0[467]|draft/2019-09|draft/2020-12)/)?schema#?"
)
_ALWAYS_READ = re.compile(r"values\.yaml|values\.schema\.json|crds/.*\.(ya?ml|json)")
_MAKES_OBJECTS = re.compile(r"(charts/[^/]+/)*((templates|crds)(/.*)?|charts(/[^/]+)?)")
_LOOKUP = re.compile(rb"\blookup\b")
_REVISION = re.compile(rb'[."]Revision\b|to\w+ \$?\.Release\b(?!\.)|\.Release *\| *to[A-Z]')

Files = dict[str, bytes]


@dataclass
class Survey:
    digest: str = ""
    charts: list[tuple[str, str]] = field(default_factory=list)
    """Names and versions: the chart, then those inside it."""
    kube_version: str | None = None
    """The top chart's `kubeVersion`. Helm ignores those of subcharts."""
    may_look_up: bool = False
    uses_revision: bool = False


def copy_chart(root: Path, path: str, field_name: str, target: Path, budget: Budget) -> str:
    """Copy what Helm would load, with files in place of links. Return the chart's real folder."""
    folder = find_folder(root, path, field_name)
    find_file(root, f"{folder}/Chart.yaml", field_name)
    rules, source_ignore = _ignore_rules(root, folder), SourceIgnore(root)
    # A .sourceignore that leaves out the whole chart was written for the rest of the repository.
    is_for_it = not source_ignore.skips(f"{folder}/Chart.yaml", False)

    def skips(name: str, is_folder: bool) -> bool:
        # Any file that goes renders the chart anew, with new passwords. A rule for READMEs must not do that.
        may_go = is_for_it and _MAKES_OBJECTS.fullmatch(name) is not None
        is_left_out = may_go and source_ignore.skips(f"{folder}/{name}", is_folder)
        return is_left_out or _is_ignored(rules, name, is_folder)

    for name, file in walk(root, folder, budget, skips):
        if name != ".helmignore":
            find_file(root, f"{folder}/{name}", "where this link points")
            budget.spend(file.stat().st_size)
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes(file.read_bytes())
    if not (target / "Chart.yaml").exists():
        raise Stalled(Reason.RENDER_FAILED, printable(f"{folder}/.helmignore ignores Chart.yaml"))
    return folder


def _ignore_rules(root: Path, folder: str) -> list[str]:
    """A chart's `.helmignore`. Forestay applies it, so that an ignored file never causes a new render."""
    path, text = f"{folder}/.helmignore", ""
    if os.path.lexists(root / path):
        text = decode_text((root / find_file(root, path, "this link")).read_bytes())
    rules = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    if any("**" in rule for rule in rules):
        raise Stalled(Reason.RENDER_FAILED, f"{path}: Helm does not support ** in a rule")
    return [*rules, "templates/.?*"]


def _is_ignored(rules: list[str], path: str, is_folder: bool) -> bool:
    # Unlike in Git, a rule with `!` ignores everything that it does not match.
    return any(_matches(rule.removeprefix("!"), path, is_folder) != rule.startswith("!") for rule in rules)


def _matches(rule: str, path: str, is_folder: bool) -> bool:
    if rule.endswith("/") and not is_folder:
        return False
    rule = rule.removesuffix("/").replace("[^", "[!")
    patterns = rule.removeprefix("/").split("/")
    names = path.split("/") if "/" in rule else [posixpath.basename(path)]
    return len(patterns) == len(names) and all(map(fnmatchcase, names, patterns))


@dataclass(frozen=True)
class LoadedChart:
    """A chart's files in memory. It shares one size limit with the archives of all its subcharts."""

    label: str
    files: Files
    budget: Budget
    limits: Limits

    @classmethod
    def load(cls, path: Path, label: str, limits: Limits) -> Self:
        """`path` is a private copy of a folder, or an archive."""
        budget = Budget(limits, f"the chart {label}")
        if path.is_file():
            files = _unpack(path.read_bytes(), label, budget)
        else:
            found = (file for file in path.rglob("*") if file.is_file())
            files = {file.relative_to(path).as_posix(): file.read_bytes() for file in found}
        return cls(label, files, budget, limits)

    def subcharts(self) -> Iterator[Self]:
        folders: dict[str, Files] = {}
        for path, data in sorted(self.files.items()):
            name, slash, rest = path.removeprefix("charts/").partition("/")
            if not path.startswith("charts/") or name.startswith(("_", ".")):
                continue
            label = f"{self.label}/charts/{name}"
            if slash:
                folders.setdefault(label, {})[rest] = data
            elif name.endswith(".tgz"):
                yield replace(self, label=label, files=_unpack(data, label, self.budget))
        for label, files in folders.items():
            yield replace(self, label=label, files=files)

    def with_all_subcharts(self) -> Iterator[Self]:
        ahead = [self]
        while ahead:
            yield (chart := ahead.pop(0))
            ahead += chart.subcharts()

    def mapping(self, name: str) -> dict[str, Any]:
        """The content of a YAML or JSON file, which is empty if the chart has no such file."""
        data, place = self.files.get(name, b""), f"{self.label}/{name}"
        refuse_pointer(data, place)
        with parsing(place):
            value = read_settings(data, self.limits)
        if not isinstance(value, dict | None):
            raise Stalled(Reason.INVALID_MANIFEST, printable(f"{place} must be a mapping"))
        return value or {}


def _unpack(archive: bytes, label: str, budget: Budget) -> Files:
    """Read an archive as Helm does: drop each entry's first folder, and take a backslash for a slash."""
    files: Files = {}
    for name, data in read_archive(io.BytesIO(archive), label, budget):
        path = posixpath.normpath(name.replace("\\", "/").partition("/")[2])
        # `helm package` writes a `file://` dependency that lies in charts/ twice.
        if files.setdefault(path, data) != data:
            message = f"{label} holds {printable(path)} twice, with different contents; package it again"
            raise Stalled(Reason.SOURCE_REFUSED, message)
    return files


def survey_chart(copy: Path, label: str, limits: Limits) -> Survey:
    survey, digest = Survey(), hashlib.sha256()
    for chart in LoadedChart.load(copy, label, limits).with_all_subcharts():
        metadata = chart.mapping("Chart.yaml")
        name_and_version = (str(metadata.get("name", "")), str(metadata.get("version", "")))
        if not survey.charts and metadata.get("kubeVersion"):
            survey.kube_version = str(metadata["kubeVersion"])
        if name_and_version not in survey.charts:
            survey.charts.append(name_and_version)
        _refuse_sops_and_lfs(chart)
        _check_schema(chart.files.get("values.schema.json", b""), f"{chart.label}/values.schema.json")
        for path, data in sorted(chart.files.items()):
            if not (path.startswith("charts/") and path.endswith(".tgz") and path.count("/") == 1):
                digest.update(repr((path, len(data))).encode() + data)
            survey.may_look_up |= mentions_lookup(data) and not path.endswith(".md")
            survey.uses_revision |= mentions_revision(data) and not path.endswith((".md", "NOTES.txt"))
    survey.digest = digest.hexdigest()
    return survey


def _refuse_sops_and_lfs(chart: LoadedChart) -> None:
    """Check the files that Helm always reads. Others matter only if a template puts them into an object."""
    for path, data in chart.files.items():
        if path.startswith("templates/") or _ALWAYS_READ.fullmatch(path):
            refuse_pointer(data, f"{chart.label}/{path}")
    if has_ciphertext(chart.files.get("values.yaml", b"")):
        refuse_sops_document(chart.mapping("values.yaml"), f"{chart.label}/values.yaml")


def mentions_lookup(data: bytes) -> bool:
    """Whether it may call `lookup`. Any file or value can, through `tpl`. A false alarm costs only time."""
    return b"{{" in data and bool(_LOOKUP.search(data))


def mentions_revision(data: bytes) -> bool:
    return b"{{" in data and bool(_REVISION.search(data))


def _check_schema(data: bytes, name: str) -> None:
    """Refuse a schema that refers to another document, which Helm would fetch or read from our disk."""

    def check(pairs: list[tuple[str, Any]]) -> None:
        for key, value in pairs:
            if not isinstance(value, str) or value.startswith("#") or _BUILT_IN_SCHEMA.fullmatch(value):
                continue
            if key in _SCHEMA_REFERENCES or key == "$schema":
                problem = f"{name} has a {key} to another document, which a render may not load"
                message = f"{problem}; copy it into $defs"
                raise Stalled(Reason.SOURCE_REFUSED, printable(message))

    try:
        json.loads(decode_text(data) or "{}", object_pairs_hook=check)
    except ValueError as error:
        line = error.lineno if isinstance(error, json.JSONDecodeError) else 1
        raise Stalled(Reason.INVALID_MANIFEST, f"{printable(name)}:{line}: this is not valid JSON") from None
