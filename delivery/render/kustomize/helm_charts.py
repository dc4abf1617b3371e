"""Read an entry of `helmCharts`, in a worker. Kustomize gets the chart's output, and never runs Helm."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from forestay.api.model import Json, Model
from forestay.api.reasons import Reason
from forestay.api.scalars import NamespaceName
from forestay.api.source import PublicRepository, ReleaseName
from forestay.api.validation import field_errors
from forestay.delivery.failures import Stalled
from forestay.delivery.render.listed_charts import ListedChart
from forestay.delivery.sources.paths import printable, resolve
from forestay.kube.yaml_writer import write_json

_FROM_HELM = "internal.config.kubernetes.io/helm-generated"


class _Entry(Model):
    model_config = ConfigDict(extra="forbid")

    name: str
    version: str | None = None
    repo: str | None = None
    release_name: ReleaseName | None = None
    name_template: ReleaseName | None = None
    namespace: NamespaceName | None = None
    values_file: str | None = None
    values_inline: Json = Field(default_factory=dict)
    values_merge: Literal["override", "merge", "replace"] = "override"
    additional_values_files: list[str] = Field(default_factory=list)
    include_crds: bool = Field(False, alias="includeCRDs")
    skip_hooks: bool = False
    kube_version: str | None = None
    api_versions: list[str] = Field(default_factory=list)
    devel: bool = False
    # Tests never run, and Helm's log is not shown, so these change nothing.
    skip_tests: bool = False
    debug: bool = False


_KEYS = {str(field.alias).casefold(): str(field.alias) for field in _Entry.model_fields.values()}


def listed_chart(
    written: Any,
    root: Path,
    home: str,
    namespace: str | None,
    read: Callable[[str], tuple[str, bytes]],
    unquoted: Callable[[Json], Json],
) -> ListedChart:
    """`home` is the folder of local charts. `read` gives the name and text of a values file."""
    entry = _validated(written)
    files: list[tuple[str, bytes] | None] = [read(entry.values_file)] if entry.values_file else []
    inline = [("valuesInline", write_json(unquoted(entry.values_inline)))] if entry.values_inline else []
    path = _local_folder(entry, root, home)
    if entry.release_name and entry.name_template:
        raise _refused(entry, "set either releaseName or nameTemplate")
    layers = {
        "override": [*files, *inline],
        "merge": [*inline, *(files or [None])] if inline else files,
        "replace": [*inline] or files,
    }
    return ListedChart(
        root,
        path,
        entry.repo,
        entry.name,
        entry.version or (">0.0.0-0" if entry.devel else "*"),
        entry.release_name or entry.name_template or "release-name",
        entry.namespace or namespace,
        (*layers[entry.values_merge], *map(read, entry.additional_values_files)),
        len(layers[entry.values_merge]) - 1 if inline and entry.values_merge != "replace" else None,
        entry.include_crds,
        not entry.skip_hooks,
        entry.kube_version,
        tuple(entry.api_versions),
    )


def as_from_helm(body: Json) -> Json:
    """Mark an object as Kustomize marks a chart's own, whose namespace it then leaves alone."""
    annotations = (body["metadata"].get("annotations") or {}) | {_FROM_HELM: "true"}
    return body | {"metadata": body["metadata"] | {"annotations": annotations}}


def _validated(written: Any) -> _Entry:
    if isinstance(written, dict):  # Kustomize ignores the case of keys
        written = {
            _KEYS.get(k.casefold(), k): value for k, value in written.items() if value not in (None, "")
        }
        if "{{" in str(written.get("nameTemplate")):  # it is given no data, so it could only ask for chance
            message = "helmCharts: nameTemplate could give another name at each render; set releaseName"
            raise Stalled(Reason.SOURCE_REFUSED, message)
        if unknown := sorted(written.keys() - _KEYS.values()):
            message = f"helmCharts: {printable(unknown[0][:100])} is not supported; remove it"
            raise Stalled(Reason.SOURCE_REFUSED, message)
    if problems := field_errors(_Entry, written):
        listed = "; ".join(f"{each.field or 'an entry'}: {each.message}" for each in problems)
        raise Stalled(Reason.INVALID_MANIFEST, f"helmCharts: {listed}")
    return _Entry.model_validate(written)


def _local_folder(entry: _Entry, root: Path, home: str) -> str | None:
    """Kustomize prefers a copy in the repository, also of a chart that names where it is published."""
    inner = f"{entry.name}-{entry.version}" if entry.repo and entry.version else "."
    path = resolve(root, f"{home}/{inner}/{entry.name}")
    if not entry.repo or os.path.isdir(root / path):  # noqa: PTH112
        return path
    for problem in field_errors(PublicRepository, {"name": entry.name.rpartition("/")[2], "url": entry.repo}):
        raise _refused(entry, f"{problem.field.replace('url', 'repo')}: {problem.message}")
    return None


def _refused(entry: _Entry, problem: str) -> Stalled:
    return Stalled(Reason.INVALID_MANIFEST, f"helmCharts: {printable(entry.name[:100])}: {problem}")
