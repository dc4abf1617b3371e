"""Copy what a kustomization refers to into a private folder, in a worker.

Kustomize fetches any URL that it is given in place of a file, and follows links and `..` to any folder. So it
never sees the checkout. It gets only the files that were found here, and kustomizations that are written
anew, as JSON, with every reference replaced by a plain path. A reference that this module does not know of
therefore finds nothing.
"""

import json
import os
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.api.text import as_utf8, decode_text
from forestay.api.urls import without_query
from forestay.delivery.failures import Refusals, Stalled
from forestay.delivery.model.generated_names import Placeholders
from forestay.delivery.render.documents import kustomizations_in, parse_settings, parsing, read_file
from forestay.delivery.render.inputs import Inputs
from forestay.delivery.render.kustomize.changes import key_in, with_changes, with_probes
from forestay.delivery.render.kustomize.helm_charts import as_from_helm, listed_chart
from forestay.delivery.render.kustomize.recipe import Recipe, Staged, Supplies
from forestay.delivery.render.kustomize.remote_bases import is_remote, parse_remote
from forestay.delivery.render.sops_and_lfs import has_ciphertext
from forestay.delivery.sources.paths import Budget, find_file, find_folder, printable, resolve
from forestay.kube.objects import dig
from forestay.kube.yaml_reader import expand_lists, read_documents
from forestay.kube.yaml_writer import write_json

_GENERATOR_FILES = ("envs", "env")
_FILE_FIELDS = (
    *("crds", "configurations", "openapi.path", "patchesjson6902.path", "patches.path", "replacements.path"),
)
_ENV_FIELDS = tuple(f"{kind}generator.{key}" for kind in ("configmap", "secret") for key in _GENERATOR_FILES)
_PLUGIN_FILE_FIELDS = ("path", "targetfilepath", "replacements.path")
_INLINE_PATCHES = ("patches.patch", "patchesjson6902.patch", "patchesstrategicmerge", "patches")
_NO_HELM = "Kustomize may not run Helm here; list the chart under helmCharts"
_COPIES = ".forestay"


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


def stage(
    root: Path, recipe: Recipe, supplies: Supplies, target: Path, inputs: Inputs, limits: Limits
) -> Staged:
    place = Place(root, "repository", "", find_folder(root, recipe.path, "source.path"))
    result, budget = Staged(place.staged), Budget(limits, "what the kustomization refers to")
    with Refusals() as refusals:
        _Stager(place, supplies, target, inputs, limits, budget, refusals, result).add_kustomization(recipe)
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
    supplies: Supplies
    target: Path
    inputs: Inputs
    limits: Limits
    budget: Budget
    refusals: Refusals
    result: Staged
    seen: dict[str, str | None] = field(default_factory=dict)
    """Each staged folder, with the namespace that it was handed."""
    with_charts: set[str] = field(default_factory=set)
    """The staged folders that list charts, or lead to one that does."""
    above: tuple[str, ...] = ()
    placeholders: Placeholders = field(default_factory=Placeholders)
    namespace: str | None = None
    """The namespace that the nearest kustomization sets, which charts are told."""

    def add_kustomization(self, recipe: Recipe | None = None) -> None:
        """Only the topmost has a recipe."""
        if self.place.staged in self.seen:
            return
        self.seen[self.place.staged] = self.namespace
        name, settings = self._settings(recipe)
        namespace = settings.get(key_in(settings, "namespace")) or self.namespace
        namespace = namespace if isinstance(namespace, str) else None
        inner = replace(self, namespace=namespace, above=(*self.above, self.place.staged))
        for path in _INLINE_PATCHES:
            settings = _rewrite(settings, path, self._marked)
        changes: dict[str, Callable[[str], str]] = {
            **dict.fromkeys(("resources", "bases", "components"), inner._resource),
            **dict.fromkeys(("generators", "transformers", "validators"), self._plugins),
            **dict.fromkeys(("configmapgenerator.files", "secretgenerator.files"), self._keyed_file),
            **dict.fromkeys(("patchesstrategicmerge", "patches"), self._patch),
            **dict.fromkeys(_FILE_FIELDS, self._file),
            **dict.fromkeys(_ENV_FIELDS, partial(self._file, is_yaml=False)),
        }
        for path, change in changes.items():
            settings = _rewrite(settings, path, partial(self._attempt, name, change))
        rendered = [*self._add_given(recipe), *inner._add_charts(name, settings)]
        if rendered:
            settings = with_changes(settings, {"resources": rendered})
        if recipe:
            asked = settings.get("buildMetadata") or []
            self.result.keeps_origins = not isinstance(asked, list) or "originAnnotations" in asked
            if not self.result.keeps_origins and settings:
                settings["buildMetadata"] = [*asked, "originAnnotations"]
        self._write(f"{self.place.staged}/kustomization.yaml", write_json(settings), name)

    def _settings(self, recipe: Recipe | None) -> tuple[str, Json]:
        if recipe and recipe.given is not None:
            name, settings = recipe.label, {"resources": [f"./{each}" for each in recipe.subfolders]}
        else:
            name, settings = self._read_kustomization()
        if not (recipe and recipe.changes):
            return name, settings
        changes = recipe.changes.to_json()
        if recipe.is_probe:
            changes = with_probes(changes, lambda path: decode_text(self._values(path)[1]))
        return name, with_changes(settings, changes)

    def _add_given(self, recipe: Recipe | None) -> Iterator[str]:
        for index, (name, data) in (recipe.given or {}).items() if recipe else ():
            path = self._add_object(name, json.loads(data))
            self.result.given[path] = index
            yield self._relative(path)

    def _add_object(self, name: str, body: Json) -> str:
        path = self._new_path("object.yaml")
        self._write(path, write_json(body), name)
        return path

    def _add_charts(self, name: str, settings: Json) -> Iterator[str]:
        """Take `helmCharts` out of the settings, and give the files that hold their output."""
        entries = settings.pop(key_in(settings, "helmCharts"), None) or []
        options = settings.pop(key_in(settings, "helmGlobals"), None)
        home = dig(options, key_in(options, "chartHome")) if isinstance(options, dict) else None
        folder = posixpath.join(self.place.folder, str(home or "charts"))
        unquoted = self.inputs.variables.mark_unquoted if self.inputs.variables else dict
        for entry in entries if isinstance(entries, list) else [None]:
            self.with_charts.update(self.above)
            with self.refusals.gathering(f"in {name}: "):
                chart = listed_chart(entry, self.place.root, folder, self.namespace, self._values, unquoted)
                if chart not in self.supplies.charts:
                    self.result.missing_charts += [] if self.result.missing else [chart]
                for file, data in self.supplies.charts.get(chart, ()):
                    yield self._relative(self._add_object(file, as_from_helm(json.loads(data))))

    def _values(self, reference: str) -> tuple[str, bytes]:
        found = self._follow(reference, may_be_folder=False)
        if found is None or isinstance(found, Place):
            return "", b""
        return found[1], read_file(*found, self.limits)

    def _marked(self, text: str) -> str:
        return self.inputs.marked(text.encode()).decode() if _is_inline(text) or ": " in text else text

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
        if settings.get(key_in(settings, "helmChartInflationGenerator")):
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
        if remote not in self.supplies.fetched:
            self.result.missing.append(remote)
            return None
        self.result.references.append((self.place.root, remote))
        root = self.supplies.fetched[remote]
        if not remote.is_git:
            return root, printable(without_query(remote.url))
        folder = find_folder(root, folder, f"the folder in {remote.url}")
        return Place(root, f"remote-{list(self.supplies.fetched).index(remote)}", f"{remote.url}//", folder)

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

    def _copy(self, reference: str, file: Path, name: str, is_yaml: bool, is_text: bool = True) -> str:
        """Kustomize reads only files under a kustomization's folder, so others are brought there."""
        path = posixpath.normpath(f"{self.place.staged}/{reference}")
        is_taken = posixpath.basename(path).lower().startswith("kustomization") or _COPIES in path
        if is_remote(reference) or ".." in reference or is_taken or path in self.result.names:
            path = self._new_path("file")
        read = self.inputs.yaml if is_yaml else self.inputs.decrypted
        data = read(read_file(file, name, self.limits), name)
        self._write(path, as_utf8(data) if is_text else data, name)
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
            if found.staged in self.with_charts and found.staged not in self.above:
                self.with_charts.update(self.above)
                if self.seen[found.staged] != self.namespace:  # its charts must be rendered for this one too
                    found = found._replace(staged_root=f"copy-{len(self.seen)}")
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

    def _file(self, reference: str, is_yaml: bool = True, is_text: bool = True) -> str:
        found = self._follow(reference, may_be_folder=False)
        if found is None or isinstance(found, Place):
            return ""
        return self._relative(self._copy(reference, *found, is_yaml, is_text))

    def _keyed_file(self, entry: str) -> str:
        key, _, reference = entry.partition("=") if "=" in entry else (posixpath.basename(entry), "", entry)
        return f"{key}={self._file(reference, is_yaml=False, is_text=False)}"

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
        for path in _GENERATOR_FILES:
            settings = _rewrite(settings, path, partial(self._file, is_yaml=False))
        for path in ("patch", "patches", "jsonop"):
            settings = _rewrite(settings, path, self._marked)
        return _rewrite(_rewrite(settings, "files", self._keyed_file), "paths", self._patch)
