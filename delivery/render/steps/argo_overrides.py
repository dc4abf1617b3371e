"""Apply the files with which Argo CD overrides an application's settings.

Its Image Updater commits new image tags to them, so ignoring one would put old images back. Argo CD reads
them only in the source's own folder, and one with a name only for the application of that name. It merges
them as a JSON merge patch, in which a list replaces the spec's.
"""

import asyncio
import posixpath
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.plain_json import merged_over
from forestay.api.reasons import Reason
from forestay.api.schema import structural_schema
from forestay.api.source import Source
from forestay.api.text import decode_text
from forestay.api.validation import field_errors
from forestay.delivery.failures import Stalled
from forestay.delivery.render.documents import parse_settings, read_path
from forestay.delivery.render.job import Job
from forestay.delivery.render.parameters import Parameter, steps_of, value_of
from forestay.delivery.render.steps.step import RenderStep
from forestay.delivery.sources.paths import find_folder, printable

_FOR_ALL = ".argocd-source.yaml"
_NEVER_OVERRIDDEN = ("repourl", "path", "chart", "targetrevision")
_AS_THEY_ARE = ("namePrefix", "nameSuffix", "namespace", "patches", "components")
_IMAGE = re.compile(r"(?:(?P<name>[^=]+)=)?(?P<new>[^@=]+?)(?::(?P<tag>[^:/@]+))?(?:@(?P<digest>.+))?")


class ApplyArgoOverrides(RenderStep):
    async def prepare(self, job: Job) -> None:
        if files := await asyncio.to_thread(_override_files, job):
            source, job.parameters = await job.run(_overridden, job.root, files, job.order.source)
            layout = job.order.layout
            if layout and layout.format == "hierarchy" and (source.kustomize or source.directory):
                message = f"{printable(files[0])} cannot be applied to a hierarchy; remove it"
                raise Stalled(Reason.SOURCE_REFUSED, message)
            job.order = replace(job.order, source=source)


def _override_files(job: Job) -> list[str]:
    order, source = job.order, job.order.source
    if source.chart and source.chart.path:
        folder = find_folder(job.root, source.chart.path, "source.chart.path")
    elif source.chart or source.release_file or order.is_app_set:
        return []
    else:
        folder = find_folder(job.root, source.path or ".", "source.path")
    # The name may start with the namespace that the application had in Argo CD, which is not known here.
    is_for_it = re.compile(rf"\.argocd-source-([a-z0-9-]+_)?{re.escape(order.name)}\.yaml").fullmatch
    names = sorted(each.name for each in (job.root / folder).iterdir())
    own = [name for name in names if is_for_it(name)]
    if (exact := f".argocd-source-{order.scope}_{order.name}.yaml") in own:
        own = [exact]
    if len(own) > 1:
        message = f"{' and '.join(own)} could each be meant for {order.name}; rename its own to {exact}"
        raise Stalled(Reason.SOURCE_REFUSED, message)
    return [str(Path(folder, name)) for name in (_FOR_ALL, *own) if name in names]


def _overridden(
    root: Path, files: list[str], source: Source, limits: Limits
) -> tuple[Source, list[Parameter]]:
    overrides: Json = {}
    try:
        for file in files:
            settings = parse_settings(read_path(root, file, "where this link points", limits), file, limits)
            overrides = merged_over(overrides, _mapping(settings, "the file"))
        if "$ARGOCD_" in (text := str(overrides)) or "${ARGOCD_" in text:
            raise ValueError("Argo CD's build variables are not set here; write their values")
        translation = _Translation(root, posixpath.dirname(files[0]), source.to_json(), limits)
        translation.apply(overrides)
        for problem in field_errors(Source, translation.source):
            raise ValueError(f"{problem.field}: {problem.message}")
        _require_known(translation.source, structural_schema(Source), "")
    except ValueError as error:
        raise Stalled(Reason.SOURCE_REFUSED, printable(f"in {' and '.join(files)}: {error}")) from None
    return Source.model_validate(translation.source), translation.parameters


class _Fields:
    """One mapping of an override. Argo CD ignores the case of its keys, and Image Updater relies on that."""

    def __init__(self, value: Any, path: str) -> None:
        self._left = {key.casefold(): (key, item) for key, item in _mapping(value, path).items()}
        self._path = path

    def take(self, key: str, kind: type = object) -> Any:
        _, value = self._left.pop(key.casefold(), (key, None))
        if not isinstance(value, kind) and value is not None:
            raise ValueError(f"{self._path}{key} must be of the type {kind.__name__}")
        return value

    def finish(self) -> None:
        for key, value in self._left.values():
            if _sets_anything(value):
                raise ValueError(f"{self._path}{key[:100]} is not supported; remove it")


class _Translation:
    def __init__(self, root: Path, folder: str, source: Json, limits: Limits) -> None:
        self.source = source
        self.parameters: list[Parameter] = []
        self._root = root
        self._folder = folder
        self._limits = limits

    def apply(self, overrides: Json) -> None:
        fields = _Fields(overrides, "")
        for key in _NEVER_OVERRIDDEN:
            fields.take(key)
        for key, translate in (
            ("helm", self._helm),
            ("kustomize", self._kustomize),
            ("directory", self._files),
        ):
            if section := fields.take(key, dict):
                translate(inner := _Fields(section, f"{key}."))
                inner.finish()
        fields.finish()

    def _files(self, fields: _Fields) -> None:
        for key in ("recurse", "include", "exclude"):
            if (value := fields.take(key)) is not None:
                self.source.setdefault("directory", {})[key] = None if value == "" else value

    def _helm(self, fields: _Fields) -> None:
        if not (chart := self.source.get("chart")):
            return  # whatever is set here is then refused
        if name := fields.take("releaseName", str):
            chart["release"] = name
        if (files := fields.take("valueFiles", list)) is not None:
            chart["values"] = [self._path(file) for file in files]
        text = fields.take("values", str) or ""
        values = fields.take("valuesObject", dict) or parse_settings(
            text.encode(), "helm.values", self._limits
        )
        chart["inlineValues"] = merged_over(chart["inlineValues"], _mapping(values, "helm.values"))
        for key in ("parameters", "fileParameters"):
            for entry in fields.take(key, list) or ():
                parameter = _Fields(entry, f"helm.{key}[].")
                steps = steps_of(parameter.take("name", str) or "")
                if key == "parameters":
                    value = value_of(parameter.take("value", str) or "", parameter.take("forceString", bool))
                else:
                    path = self._path(parameter.take("path"))
                    value = decode_text(read_path(self._root, path, "helm.fileParameters", self._limits))
                parameter.finish()
                self.parameters.append(Parameter(steps, value))

    def _path(self, path: Any) -> str:
        if not isinstance(path, str) or "://" in path or path.startswith("$"):
            raise ValueError("a chart's files must be paths in this repository")
        return posixpath.normpath(posixpath.join(self._folder, path)).lstrip("/")

    def _kustomize(self, fields: _Fields) -> None:
        changes = {key: value for key in _AS_THEY_ARE if (value := fields.take(key)) not in (None, "")}
        if (images := fields.take("images", list)) is not None:
            changes["images"] = [image_change(each) for each in images]
        if (replicas := fields.take("replicas", list)) is not None:
            changes["replicas"] = [_replicas(_mapping(each, "kustomize.replicas[]")) for each in replicas]
        before = self.source.get("kustomize", {})
        if annotations := fields.take("commonAnnotations", dict):
            changes["annotations"] = before.get("annotations", {}) | annotations
        in_selectors, in_templates = (
            not fields.take("labelWithoutSelector"),
            fields.take("labelIncludeTemplates"),
        )
        if pairs := fields.take("commonLabels", dict):
            labels = {
                "pairs": pairs,
                "includeSelectors": in_selectors,
                "includeTemplates": bool(in_templates),
            }
            changes["labels"] = [*before.get("labels", []), labels]
        for key in ("forceCommonLabels", "forceCommonAnnotations"):  # these always win here
            fields.take(key)
        if changes:
            self.source["kustomize"] = before | changes


def image_change(text: Any) -> Json:
    """As `kustomize edit set image` reads it, where `*` keeps what the kustomization has."""
    if not (isinstance(text, str) and (found := _IMAGE.fullmatch(text))):
        raise ValueError("kustomize.images must have the form [NAME=]IMAGE[:TAG][@DIGEST]")
    parts = {"newName": found["new"], "newTag": found["tag"], "digest": found["digest"]}
    return {"name": found["name"] or found["new"]} | {k: v for k, v in parts.items() if v not in (None, "*")}


def _replicas(entry: Json) -> Json:
    count = entry.get("count")
    return entry | {"count": int(count)} if isinstance(count, str) and count.isdecimal() else entry


def _mapping(value: Any, name: str) -> Json:
    if not isinstance(value, dict | None):
        raise ValueError(f"{name.removesuffix('.')} must be a mapping")
    return value or {}


def _require_known(value: Any, schema: Json, path: str) -> None:
    """A misspelt key of a patch's target would otherwise widen it."""
    if isinstance(value, list) and "items" in schema:
        for item in value:
            _require_known(item, schema["items"], path)
    elif isinstance(value, dict) and (known := schema.get("properties")):
        for key, item in value.items():
            if key not in known:
                raise ValueError(f"{path}{key[:100]} is not supported; remove it")
            _require_known(item, known[key], f"{path}{key}.")


def _sets_anything(value: Any) -> bool:
    return any(map(_sets_anything, value.values())) if isinstance(value, dict) else bool(value)
