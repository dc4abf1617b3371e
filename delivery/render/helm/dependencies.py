"""Copy a chart with its local dependencies, and list those that must be fetched, in a worker."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from forestay.api.limits import Limits
from forestay.api.names import EXACT_VERSION, NAME
from forestay.api.reasons import Reason
from forestay.delivery.failures import Refusals, Stalled
from forestay.delivery.render.helm.chart_files import Files, copy_chart, load_chart, read_mapping, subcharts
from forestay.delivery.sources.paths import Budget, find_folder, printable

# In the order in which Helm hashes them for Chart.lock.
_LOCKED_FIELDS = ("name", "version", "repository", "condition", "tags", "enabled", "import-values", "alias")


class Dependency(NamedTuple):
    repository: str
    name: str
    version: str
    folder: Path
    """The `charts` folder that lacks it."""


class LocalVersion(NamedTuple):
    """A `file://` dependency whose version is not written as its parent asks for it."""

    asked: str
    found: str
    problem: str
    """What to say if it does not fit."""


def assemble_chart(
    root: Path, path: str, field: str, target: Path, limits: Limits
) -> tuple[list[Dependency], list[LocalVersion]]:
    with Refusals() as refusals:
        assembly = _Assembly(root, limits, Budget(limits, f"the chart {path}"), refusals, [], [])
        assembly.copy(path, field, target, ())
    return list(dict.fromkeys(assembly.wanted)), assembly.versions


class _Assembly(NamedTuple):
    root: Path
    limits: Limits
    budget: Budget
    refusals: Refusals
    wanted: list[Dependency]
    versions: list[LocalVersion]

    def copy(self, path: str, field: str, target: Path, parents: tuple[str, ...]) -> tuple[str, object]:
        """Return the chart's real folder and its version."""
        folder = copy_chart(self.root, path, field, target, self.budget)
        if folder in parents:
            raise Stalled(Reason.RENDER_FAILED, printable(f"the chart {folder} depends on itself"))
        self._complete(folder, target, (*parents, folder))
        files = {"Chart.yaml": (target / "Chart.yaml").read_bytes()}
        return folder, read_mapping(files, "Chart.yaml", folder, self.limits).get("version")

    def _complete(
        self, folder: str, target: Path, parents: tuple[str, ...], is_vendored: bool = False
    ) -> None:
        budget = Budget(self.limits, f"the chart {folder}")
        files = load_chart(target, folder, budget)
        present = set()
        for label, inner in subcharts(files, folder, budget):
            present.add(read_mapping(inner, "Chart.yaml", label, self.limits).get("name"))
            if (copy := target / label.removeprefix(f"{folder}/")).is_dir():
                self._complete(label, copy, parents, is_vendored=True)
        declared = self._declared(files, folder)
        local: dict[tuple[str, str], tuple[str, object]] = {}
        for index, entry in enumerate(declared):
            name, repository = entry["name"], str(entry.get("repository") or "")
            # Helm renders a vendored chart with whatever it holds.
            if name in present or (is_vendored and not self._can_get(files, folder, entry)):
                continue
            with self.refusals.gathering():
                if not repository:
                    message = f"{folder} depends on {name}, which is not in its charts/ and has no repository"
                    raise Stalled(Reason.RENDER_FAILED, printable(message))
                if repository.startswith("file://"):
                    if (name, repository) not in local:
                        inner_target = target / "charts" / (f"{name}-{index}" if local else name)
                        path, field = _local_path(folder, repository), f"the dependency {name} of {folder}"
                        local[name, repository] = self.copy(path, field, inner_target, parents)
                    if any(each.get("alias") for each in declared if each["name"] == name):
                        self._note_version(folder, entry, *local[name, repository])
                else:
                    version = self._version(files, folder, declared, index)
                    self.wanted.append(Dependency(repository, name, version, target / "charts"))

    def _can_get(self, files: Files, folder: str, entry: dict[str, Any]) -> bool:
        repository = str(entry.get("repository") or "")
        if repository.startswith("file://"):
            try:
                find_folder(self.root, _local_path(folder, repository), "the dependency")
            except Stalled:
                return False
            return True
        has_lock = "Chart.lock" in files or "requirements.lock" in files
        return bool(repository and (has_lock or EXACT_VERSION.fullmatch(str(entry.get("version")))))

    def _note_version(self, folder: str, entry: dict[str, Any], inner: str, found: object) -> None:
        if not (asked := entry.get("version")):
            message = f"{folder} depends on {entry['name']} with an alias, so each entry needs a version"
            raise Stalled(Reason.RENDER_FAILED, printable(message))
        if isinstance(asked, str) and isinstance(found, str) and asked != found:
            problem = f"{folder} depends on {entry['name']} {asked}, and {inner}/Chart.yaml has {found}"
            self.versions.append(LocalVersion(asked, found, printable(f"{problem}; correct either")))

    def _declared(self, files: Files, folder: str) -> list[dict[str, Any]]:
        file = "requirements.yaml" if "requirements.yaml" in files else "Chart.yaml"
        return _entries(read_mapping(files, file, folder, self.limits), f"{folder}/{file}")

    def _version(self, files: Files, folder: str, declared: list[dict[str, Any]], index: int) -> str:
        name, version = declared[index]["name"], str(declared[index].get("version"))
        if EXACT_VERSION.fullmatch(version):
            return version
        file = "requirements.lock" if "requirements.lock" in files else "Chart.lock"
        lock = read_mapping(files, file, folder, self.limits)
        locked = _entries(lock, f"{folder}/{file}")
        is_current = [entry["name"] for entry in locked] == [entry["name"] for entry in declared]
        if is_current and file == "Chart.lock":  # Helm 2's locks hash other things
            is_current = lock.get("digest") == _lock_digest(list(map(_with_url, declared, locked)), locked)
        if not is_current or not EXACT_VERSION.fullmatch(version := str(locked[index].get("version"))):
            raise Stalled(
                Reason.RENDER_FAILED,
                f"{printable(folder)} depends on a range of versions of {name}, and has no current {file}; "
                "give an exact version, or run `helm dependency update` and commit the lock",
            )
        return version


def _local_path(folder: str, repository: str) -> str:
    path = repository.removeprefix("file://")
    return path if path.startswith("/") else f"{folder}/{path}"


def repository_alias(repository: str) -> str | None:
    alias = re.fullmatch(r"(?:@|alias:)(.+)", repository)
    return alias[1] if alias else None


def _with_url(declared: dict[str, Any], locked: dict[str, Any]) -> dict[str, Any]:
    """Helm hashes the URL that a repository's name stood for when the lock was made."""
    is_named = repository_alias(str(declared.get("repository")))
    return declared | {"repository": locked.get("repository")} if is_named else declared


def _entries(settings: dict[str, Any], file: str) -> list[dict[str, Any]]:
    entries = settings.get("dependencies") or []
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and isinstance(entry.get("name"), str) and NAME.fullmatch(entry["name"])
        for entry in entries
    ):
        raise Stalled(
            Reason.INVALID_MANIFEST, printable(f"{file}: each of `dependencies` needs a chart's name")
        )
    return entries


def _lock_digest(*lists: list[dict[str, Any]]) -> str:
    def as_hashed(entry: dict[str, Any]) -> dict[str, Any]:
        entry = json.loads(json.dumps(entry, sort_keys=True)) | {"version": str(entry.get("version") or "")}
        return {key: entry.get(key) or "" for key in _LOCKED_FIELDS if entry.get(key) or key == "repository"}

    text = json.dumps(
        [list(map(as_hashed, entries)) for entries in lists], separators=(",", ":"), ensure_ascii=False
    )
    text = re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", text)
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
