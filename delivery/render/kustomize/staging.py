"""Copy what a kustomization refers to into a private folder, in a worker.

Kustomize fetches any URL that it is given in place of a file, and follows links and `..` to any folder. So it
never sees the checkout. It gets only the files that were found here, and kustomizations that are written
anew, as JSON, with every reference replaced by a plain path. A reference that this module does not know of
therefore finds nothing.
"""

import os
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.text import as_utf8
from forestay.api.urls import without_query
from forestay.delivery.failures import Refusals, Stalled
from forestay.delivery.model.generated_names import Placeholders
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

    def locate(self, path: str) -> tuple[Path, str]:
        """A file's real place, and its name for messages."""
        real = find_file(self.root, posixpath.join(self.folder, path), "this reference")
        return self.root / real, self.name(path)


@dataclass
class Staged:
    folder: str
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
    place = Place(root, "repository", "", find_folder(root, path, "source.path"))
    result, budget = Staged(place.staged), Budget(limits, "what the kustomization refers to")
    with Refusals() as refusals:
        _Stager(place, fetched, target, limits, budget, refusals, result).add_kustomization(is_top=True)
    return result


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


@dataclass(frozen=True)
class _Stager:
    """Stages the kustomization at `place`. The stagers of the folders that it refers to share all else."""

    place: Place
    fetched: dict[RemoteBase, Path]
    target: Path
    limits: Limits
    budget: Budget
    refusals: Refusals
    result: Staged
    seen: set[str] = field(default_factory=set)
    placeholders: Placeholders = field(default_factory=Placeholders)

    def add_kustomization(self, is_top: bool = False) -> None:
        if self.place.staged in self.seen:
            return
        self.seen.add(self.place.staged)
        name, settings = self._read_kustomization()
        changes = {
            **dict.fromkeys(("resources", "bases", "components"), self._resource),
            **dict.fromkeys(("generators", "transformers", "validators"), self._plugins),
            **dict.fromkeys(("configmapgenerator.files", "secretgenerator.files"), self._keyed_file),
            **dict.fromkeys(("patchesstrategicmerge", "patches"), self._patch),
            **dict.fromkeys(_FILE_FIELDS, self._file),
        }
        for path, change in changes.items():
            settings = _rewrite(settings, path, partial(self._attempt, name, change))
        if is_top:
            asked = settings.get("buildMetadata") or []
            self.result.keeps_origins = not isinstance(asked, list) or "originAnnotations" in asked
            if not self.result.keeps_origins and settings:
                settings["buildMetadata"] = [*asked, "originAnnotations"]
        self._write(f"{self.place.staged}/kustomization.yaml", write_json(settings), name)

    def _attempt(self, name: str, change: Callable[[str], str], reference: str) -> str:
        with self.refusals.gathering(f"in {name}: "):
            return change(reference)
        return ""

    def _read_kustomization(self) -> tuple[str, dict[str, Any]]:
        names = kustomizations_in(self.place.root / self.place.folder)
        if len(names) != 1:
            message = f"{self.place.name('.')} must hold one kustomization, and has {len(names)}"
            raise Stalled(Reason.RENDER_FAILED, message)
        file, name = self.place.locate(names[0])
        settings = parse_settings(read_file(file, name, self.limits), name, self.limits)
        if not isinstance(settings, dict):
            raise Stalled(Reason.INVALID_MANIFEST, f"{name} must be a mapping, such as `resources: []`")
        if any(key.casefold() in _HELM_FIELDS and value for key, value in settings.items()):
            raise Stalled(Reason.SOURCE_REFUSED, f"in {name}: {_NO_HELM}")
        return name, settings

    def _follow(self, reference: str, may_be_folder: bool) -> Place | tuple[Path, str] | None:
        """A folder, a file and its name, or None for what has yet to be fetched."""
        if not is_remote(reference):
            real = resolve(self.place.root, posixpath.join(self.place.folder, reference))
            if may_be_folder and os.path.isdir(self.place.root / real):  # noqa: PTH112
                return self.place._replace(folder=real)
            return self.place.locate(reference)
        remote, folder = parse_remote(reference, may_be_folder)
        if remote not in self.fetched:
            self.result.missing.append(remote)
            return None
        root = self.fetched[remote]
        if not remote.is_git:
            return root, printable(without_query(remote.url))
        folder = find_folder(root, folder, f"the folder in {remote.url}")
        return Place(root, f"remote-{list(self.fetched).index(remote)}", f"{remote.url}//", folder)

    def _plugins_in(self, reference: str) -> Iterator[Any]:
        """The plugin settings in a file or folder. A folder may only list files, as a build is unchecked."""
        self.budget.spend(0)
        found = self._follow(reference, may_be_folder=True)
        if isinstance(found, Place):
            inner = replace(self, place=found)
            name, settings = inner._read_kustomization()
            if set(settings) - {"apiVersion", "kind", "resources"}:
                message = f"{name} configures generators or transformers, so it may only list `resources`"
                raise Stalled(Reason.SOURCE_REFUSED, message)
            for resource in settings["resources"] if isinstance(settings.get("resources"), list) else []:
                yield from inner._plugins_in(str(resource))
        elif found:
            yield from self._parse(read_file(*found, self.limits), found[1])

    def _parse(self, data: bytes, name: str) -> list[Any]:
        with parsing(name):
            return [document.value for document in expand_lists(read_documents(data, self.limits))]

    def _new_path(self, name: str) -> str:
        return f"{self.place.staged}/{_COPIES}/{len(self.result.names)}/{name}"

    def _copy(self, reference: str, file: Path, name: str, is_yaml: bool) -> str:
        """Kustomize reads only files under a kustomization's folder, so others are brought there."""
        path = posixpath.normpath(f"{self.place.staged}/{reference}")
        is_taken = posixpath.basename(path).lower().startswith("kustomization") or _COPIES in path
        if is_remote(reference) or ".." in reference or is_taken or path in self.result.names:
            path = self._new_path("file")
        data = read_file(file, name, self.limits)
        self._write(path, as_utf8(data) if is_yaml else data, name)
        return path

    def _write(self, path: str, data: bytes, name: str) -> None:
        self.budget.spend(len(data))
        (self.target / path).parent.mkdir(parents=True, exist_ok=True)
        (self.target / path).write_bytes(data)
        self.result.names[path] = name
        if has_ciphertext(data):
            self.result.encrypted.append(name)

    def _relative(self, path: str) -> str:
        return "./" + posixpath.relpath(f"/{path}", f"/{self.place.staged}")

    def _resource(self, reference: str) -> str:
        found = self._follow(reference, may_be_folder=True)
        if found is None:
            return ""
        if isinstance(found, Place):
            replace(self, place=found).add_kustomization()
            return self._relative(found.staged)
        path = self._copy(reference, *found, is_yaml=True)
        self._name_hooks(path)
        self.result.resources.append(path)
        return self._relative(path)

    def _name_hooks(self, path: str) -> None:
        """Kustomize refuses an object that has only `generateName`."""
        if b"generateName" in (data := (self.target / path).read_bytes()):
            bodies = self._parse(data, self.result.names[path])
            if sum(map(self.placeholders.name, bodies)):
                (self.target / path).write_bytes(
                    b"".join(b"---\n" + write_json(body) + b"\n" for body in bodies)
                )

    def _file(self, reference: str, is_yaml: bool = True) -> str:
        found = self._follow(reference, may_be_folder=False)
        if found is None or isinstance(found, Place):
            return ""
        return self._relative(self._copy(reference, *found, is_yaml=is_yaml))

    def _keyed_file(self, entry: str) -> str:
        key, _, reference = entry.partition("=") if "=" in entry else (posixpath.basename(entry), "", entry)
        return f"{key}={self._file(reference, is_yaml=False)}"

    def _patch(self, text: str) -> str:
        # Kustomize takes a patch that it cannot parse for a path. After a line break it cannot be a URL.
        return f"\n{text}" if _is_inline(text) else self._file(text)

    def _plugins(self, text: str) -> str:
        if _is_inline(text):
            plugins = self._parse(text.encode(), "an inline generator or transformer")
        else:
            plugins = list(self._plugins_in(text))
        data = b"".join(b"---\n" + write_json(self._plugin(plugin)) + b"\n" for plugin in plugins)
        if _is_inline(text):
            return data.decode()
        path = self._new_path("plugins.yaml")
        self._write(path, data, self.place.name("." if is_remote(text) else text))
        return self._relative(path)

    def _plugin(self, settings: Any) -> Any:
        if not isinstance(settings, dict) or settings.get("apiVersion") != "builtin":
            advice = "only `apiVersion: builtin` may generate or transform"
            message = f"plugins and functions do not run here; {advice}"
            raise Stalled(Reason.SOURCE_REFUSED, message)
        if settings.get("kind") == "HelmChartInflationGenerator":
            raise Stalled(Reason.SOURCE_REFUSED, _NO_HELM)
        for path in _PLUGIN_FILE_FIELDS:
            settings = _rewrite(settings, path, self._file)
        return _rewrite(_rewrite(settings, "files", self._keyed_file), "paths", self._patch)
