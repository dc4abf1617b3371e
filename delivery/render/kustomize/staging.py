"""Copy what a kustomization refers to into a private folder, in a worker.

Kustomize fetches any URL that it is given in place of a file, and follows links and `..` to any folder. So it
never sees the checkout. It gets only the files that were found here, and kustomizations that are written
anew, as JSON, with every reference replaced by a plain path. A reference that this module does not know of
therefore finds nothing.
"""

import os
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.text import as_utf8
from forestay.api.urls import without_query
from forestay.delivery.failures import Refusals, Stalled
from forestay.delivery.render.documents import kustomizations_in, parse_settings, parsing, read_file
from forestay.delivery.render.kustomize.remote_bases import RemoteBase, is_remote, parse_remote
from forestay.delivery.render.sops_and_lfs import has_ciphertext
from forestay.delivery.sources.paths import Budget, find_file, find_folder, printable, resolve
from forestay.kube.yaml_reader import expand_lists, read_documents
from forestay.kube.yaml_writer import write_json

_GENERATOR_FILES = ("envs", "env")
_FILE_FIELDS = (
    *("crds", "configurations", "openapi.path", "patchesjson6902.path", "patches.path", "replacements.path"),
    *(f"{kind}generator.{key}" for kind in ("configmap", "secret") for key in _GENERATOR_FILES),
)
_PLUGIN_FILE_FIELDS = ("path", "targetfilepath", "replacements.path", *_GENERATOR_FILES)
_HELM_FIELDS = {"helmcharts", "helmchartinflationgenerator"}
_NO_HELM = "Kustomize may not run Helm here; use source.chart or source.releaseFile"
_COPIES = ".forestay"
_MOST_NAMED = 5


class Place(NamedTuple):
    """A folder in one of the checkouts."""

    root: Path
    staged_root: str
    label: str
    """How messages name the checkout: nothing for the Application's own."""
    folder: str

    @property
    def staged(self) -> str:
        return posixpath.normpath(f"{self.staged_root}/{self.folder}")

    def name(self, path: str) -> str:
        return printable(self.label + posixpath.normpath(posixpath.join(self.folder, path)))


@dataclass
class Staged:
    folder: str = ""
    missing: list[RemoteBase] = field(default_factory=list)
    """Fetch these and stage again."""
    names: dict[str, str] = field(default_factory=dict)
    """What messages call each staged file."""
    resources: list[str] = field(default_factory=list)
    encrypted: list[str] = field(default_factory=list)
    """The names of the files that hold SOPS ciphertext. An overlay may yet replace or remove all of it."""
    keeps_origins: bool = False

    @property
    def encrypted_files(self) -> str:
        return ", ".join(sorted(set(self.encrypted))[:_MOST_NAMED])


def stage(root: Path, path: str, fetched: dict[RemoteBase, Path], target: Path, limits: Limits) -> Staged:
    stager = _Stager(fetched, target, limits)
    place = Place(root, "repository", "", find_folder(root, path, "source.path"))
    stager.result.folder = place.staged
    with stager.refusals:
        stager.add_kustomization(place, is_top=True)
    return stager.result


def _rewrite(value: Any, path: str, change: Callable[[str], str]) -> Any:
    """Change the strings at a dotted path, through lists. Kustomize ignores the case of keys."""
    if isinstance(value, list):
        return [_rewrite(item, path, change) for item in value]
    if not path:
        # Kustomize reads a number as the file of that name.
        return change(str(value)) if type(value) in (str, int) and value != "" else value
    if isinstance(value, dict):
        first, _, rest = path.partition(".")
        return {
            key: _rewrite(item, rest, change) if key.casefold() == first else item
            for key, item in value.items()
        }
    return value


def _is_inline(text: str) -> bool:
    return "\n" in text or text.lstrip().startswith("{")


class _Stager:
    def __init__(self, fetched: dict[RemoteBase, Path], target: Path, limits: Limits) -> None:
        self.result = Staged()
        self.refusals = Refusals()
        self._fetched = fetched
        self._target = target
        self._limits = limits
        self._budget = Budget(limits, "what the kustomization refers to")
        self._seen: set[str] = set()

    def add_kustomization(self, place: Place, is_top: bool = False) -> None:
        if place.staged in self._seen:
            return
        self._seen.add(place.staged)
        name, settings = self._read_kustomization(place)
        settings = _Kustomization(self, place, name).rewrite(settings)
        if is_top:
            asked = settings.get("buildMetadata") or []
            self.result.keeps_origins = not isinstance(asked, list) or "originAnnotations" in asked
            if not self.result.keeps_origins and settings:
                settings["buildMetadata"] = [*asked, "originAnnotations"]
        self.write(f"{place.staged}/kustomization.yaml", write_json(settings), name)

    def _read_kustomization(self, place: Place) -> tuple[str, dict[str, Any]]:
        names = kustomizations_in(place.root / place.folder)
        if len(names) != 1:
            raise Stalled(
                Reason.RENDER_FAILED, f"{place.name('.')} must hold one kustomization, and has {len(names)}"
            )
        name = place.name(names[0])
        data = read_file(self.locate(place, names[0]), name, self._limits)
        settings = parse_settings(data, name, self._limits)
        if not isinstance(settings, dict):
            raise Stalled(Reason.INVALID_MANIFEST, f"{name} must be a mapping, such as `resources: []`")
        if any(key.casefold() in _HELM_FIELDS and value for key, value in settings.items()):
            raise Stalled(Reason.SOURCE_REFUSED, f"in {name}: {_NO_HELM}")
        return name, settings

    def locate(self, place: Place, path: str) -> Path:
        return place.root / find_file(place.root, posixpath.join(place.folder, path), "this reference")

    def follow(self, place: Place, reference: str, may_be_folder: bool) -> Place | tuple[Path, str] | None:
        """A folder, a file and its name, or None for what has yet to be fetched."""
        if not is_remote(reference):
            real = resolve(place.root, posixpath.join(place.folder, reference))
            if may_be_folder and os.path.isdir(place.root / real):  # noqa: PTH112
                return place._replace(folder=real)
            return self.locate(place, reference), place.name(reference)
        remote, folder = parse_remote(reference, may_be_folder)
        if remote not in self._fetched:
            self.result.missing.append(remote)
            return None
        root = self._fetched[remote]
        if not remote.is_git:
            return root, printable(without_query(remote.url))
        staged_root = f"remote-{list(self._fetched).index(remote)}"
        return Place(
            root, staged_root, f"{remote.url}//", find_folder(root, folder, f"the folder in {remote.url}")
        )

    def plugins_in(self, place: Place, reference: str) -> Iterator[Any]:
        """The plugin settings in a file or folder. A folder may only list files, as a build is unchecked."""
        self._budget.spend(0)
        found = self.follow(place, reference, may_be_folder=True)
        if isinstance(found, Place):
            name, settings = self._read_kustomization(found)
            if set(settings) - {"apiVersion", "kind", "resources"}:
                message = f"{name} configures generators or transformers, so it may only list `resources`"
                raise Stalled(Reason.SOURCE_REFUSED, message)
            for resource in settings["resources"] if isinstance(settings.get("resources"), list) else []:
                yield from self.plugins_in(found, str(resource))
        elif found:
            yield from self.parse(read_file(*found, self._limits), found[1])

    def parse(self, data: bytes, name: str) -> list[Any]:
        with parsing(name):
            return [document.value for document in expand_lists(read_documents(data, self._limits))]

    def new_path(self, place: Place, name: str) -> str:
        return f"{place.staged}/{_COPIES}/{len(self.result.names)}/{name}"

    def copy(self, place: Place, reference: str, file: Path, name: str, is_yaml: bool) -> str:
        """Kustomize reads only files under a kustomization's folder, so others are brought there."""
        path = posixpath.normpath(f"{place.staged}/{reference}")
        is_taken = posixpath.basename(path).lower().startswith("kustomization") or _COPIES in path
        if is_remote(reference) or ".." in reference or is_taken or path in self.result.names:
            path = self.new_path(place, "file")
        data = read_file(file, name, self._limits)
        self.write(path, as_utf8(data) if is_yaml else data, name)
        return path

    def write(self, path: str, data: bytes, name: str) -> None:
        self._budget.spend(len(data))
        (self._target / path).parent.mkdir(parents=True, exist_ok=True)
        (self._target / path).write_bytes(data)
        self.result.names[path] = name
        if has_ciphertext(data):
            self.result.encrypted.append(name)


@dataclass(frozen=True)
class _Kustomization:
    stager: _Stager
    place: Place
    name: str

    def rewrite(self, settings: Any) -> Any:
        changes = {
            **dict.fromkeys(("resources", "bases", "components"), self._resource),
            **dict.fromkeys(("generators", "transformers", "validators"), self._plugins),
            **dict.fromkeys(("configmapgenerator.files", "secretgenerator.files"), self._keyed_file),
            **dict.fromkeys(("patchesstrategicmerge", "patches"), self._patch),
            **dict.fromkeys(_FILE_FIELDS, self._file),
        }
        for path, change in changes.items():
            settings = _rewrite(settings, path, partial(self._attempt, change))
        return settings

    def _attempt(self, change: Callable[[str], str], reference: str) -> str:
        with self.stager.refusals.gathering(f"in {self.name}: "):
            return change(reference)
        return ""

    def _relative(self, path: str) -> str:
        return "./" + posixpath.relpath(f"/{path}", f"/{self.place.staged}")

    def _resource(self, reference: str) -> str:
        found = self.stager.follow(self.place, reference, may_be_folder=True)
        if found is None:
            return ""
        if isinstance(found, Place):
            self.stager.add_kustomization(found)
            return self._relative(found.staged)
        path = self.stager.copy(self.place, reference, *found, is_yaml=True)
        self.stager.result.resources.append(path)
        return self._relative(path)

    def _file(self, reference: str, is_yaml: bool = True) -> str:
        found = self.stager.follow(self.place, reference, may_be_folder=False)
        if found is None or isinstance(found, Place):
            return ""
        return self._relative(self.stager.copy(self.place, reference, *found, is_yaml=is_yaml))

    def _keyed_file(self, entry: str) -> str:
        key, _, reference = entry.partition("=") if "=" in entry else (posixpath.basename(entry), "", entry)
        return f"{key}={self._file(reference, is_yaml=False)}"

    def _patch(self, text: str) -> str:
        # Kustomize takes a patch that it cannot parse for a path. After a line break it cannot be a URL.
        return f"\n{text}" if _is_inline(text) else self._file(text)

    def _plugins(self, text: str) -> str:
        if _is_inline(text):
            plugins = self.stager.parse(text.encode(), "an inline generator or transformer")
        else:
            plugins = list(self.stager.plugins_in(self.place, text))
        data = b"".join(b"---\n" + write_json(self._plugin(plugin)) + b"\n" for plugin in plugins)
        if _is_inline(text):
            return data.decode()
        path = self.stager.new_path(self.place, "plugins.yaml")
        self.stager.write(path, data, self.place.name("." if is_remote(text) else text))
        return self._relative(path)

    def _plugin(self, settings: Any) -> Any:
        if not isinstance(settings, dict) or settings.get("apiVersion") != "builtin":
            message = (
                "plugins and functions do not run here; only `apiVersion: builtin` may generate or transform"
            )
            raise Stalled(Reason.SOURCE_REFUSED, message)
        if settings.get("kind") == "HelmChartInflationGenerator":
            raise Stalled(Reason.SOURCE_REFUSED, _NO_HELM)
        for path in _PLUGIN_FILE_FIELDS:
            settings = _rewrite(settings, path, self._file)
        return _rewrite(_rewrite(settings, "files", self._keyed_file), "paths", self._patch)
