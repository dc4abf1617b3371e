"""Merge a chart's values as Helm merges its `--values` files, and find their defaults, in a worker."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from forestay.api.limits import Limits
from forestay.api.plain_json import merge_patch, merged_over
from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled
from forestay.delivery.masking import strings_in
from forestay.delivery.render.documents import parsing, read_path
from forestay.delivery.render.helm.chart_files import LoadedChart
from forestay.delivery.render.inputs import Inputs
from forestay.delivery.render.parameters import Parameter, at_path
from forestay.delivery.render.secret_leaves import with_leaves
from forestay.delivery.render.sops_and_lfs import encrypted, encrypted_values
from forestay.kube.yaml_reader import read_documents
from forestay.kube.yaml_writer import write_json

Values = dict[str, Any]


class ValuesText(NamedTuple):
    name: str
    data: bytes
    is_secret: bool = False
    is_in_source: bool = False
    """Whether it is decrypted, and gets the variables."""
    is_patch: bool = False
    """Whether a null removes the key from the layers before it, and does not reach Helm."""
    target_path: str | None = None
    """With this it is one value, and not YAML."""


def merge_values(
    root: Path | None,
    paths: list[str],
    texts: list[ValuesText],
    inline: Values,
    parameters: list[Parameter],
    inputs: Inputs,
    limits: Limits,
) -> tuple[bytes, list[str]]:
    """Merge the checkout's files, then `texts`, `inline` and `parameters`. Return JSON, and its secrets."""
    found = [(path, read_path(root, path, "values", limits)) for path in paths] if root else []
    files = [ValuesText(path, data, is_in_source=True) for path, data in found]
    merged: Values = {}
    secrets: list[str] = []
    file_of_ciphertext: dict[str, str] = {}
    singles: list[Parameter] = []
    for name, data, is_secret, is_in_source, is_patch, target_path in files + texts:
        if target_path:
            singles.append(at_path(target_path, text := data.decode(errors="replace")))
            secrets += [text, *strings_in(singles[-1].value)] if is_secret else []
            continue
        with parsing(name):
            documents = read_documents(inputs.yaml(data, name) if is_in_source else data, limits)
        for line, written in documents:
            value = inputs.substituted(written, name) if is_in_source else written
            if not isinstance(value, dict):
                raise Stalled(Reason.INVALID_MANIFEST, f"{name}:{line}: values must be a mapping")
            merged = merge_patch(merged, value) if is_patch else merged_over(merged, value)
            file_of_ciphertext |= dict.fromkeys(encrypted_values(value), name)
            if is_secret:
                secrets += strings_in(value)
    merged = merged_over(merged, inline)
    for parameter in singles + parameters:
        parameter.set_in(merged)
    file_of_ciphertext |= dict.fromkeys(encrypted_values(inline), "inlineValues")
    for text in strings_in(merged) if file_of_ciphertext else ():  # later values may have replaced them all
        if text in file_of_ciphertext:
            raise encrypted(file_of_ciphertext[text])
    return write_json(merged), sorted(with_leaves(secrets, limits))


def substituted_inline(inline: Values, inputs: Inputs, limits: Limits) -> Values:
    assert inputs.variables
    values: Values = inputs.substituted(inputs.variables.mark_unquoted(inline), "inlineValues")
    return values


def own_values(chart: Path, label: str, limits: Limits) -> bytes:
    return write_json(LoadedChart.load(chart, label, limits).mapping("values.yaml"))


def default_values(chart: Path, label: str, limits: Limits) -> Values:
    """The defaults of a chart and its subcharts, plus the keys that only a schema or a condition names."""
    return _known(LoadedChart.load(chart, label, limits)) | {"global": {}, "tags": {}}


def without_spare_nulls(values: bytes, inline: Values, chart: Path, label: str, limits: Limits) -> bytes:
    """Drop the inline nulls that cancel no default, since Helm would hand them to the templates."""
    merged = json.loads(values)
    _drop_nulls(merged, inline, _defaults(LoadedChart.load(chart, label, limits)))
    return write_json(merged)


def _drop_nulls(values: Values, inline: Values, defaults: Values) -> None:
    for key, value in inline.items():
        if value is None and key not in defaults and values[key] is None:
            del values[key]
        elif isinstance(value, dict) and isinstance(values[key], dict):
            below = defaults.get(key)
            _drop_nulls(values[key], value, below if isinstance(below, dict) else {})


def _defaults(chart: LoadedChart) -> Values:
    values: Values = {}
    for keys, inner in _subcharts_by_key(chart):
        defaults = _defaults(inner)
        values = merged_over(values, dict.fromkeys(keys, defaults) | {"global": defaults.get("global") or {}})
    return merged_over(values, chart.mapping("values.yaml"))


def _known(chart: LoadedChart) -> Values:
    values = _in_schema(chart.mapping("values.schema.json"))
    for keys, inner in _subcharts_by_key(chart):
        values = merged_over(values, dict.fromkeys(keys, {"enabled": None} | _known(inner)))
    return merged_over(values, chart.mapping("values.yaml"))


def _subcharts_by_key(chart: LoadedChart) -> Iterator[tuple[list[str], LoadedChart]]:
    """Each subchart with the keys that its values go under: its aliases, or else its name."""
    listed = chart.mapping("Chart.yaml").get("dependencies")
    dependencies = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    for inner in chart.subcharts():
        name = inner.mapping("Chart.yaml").get("name")
        keys = [str(each.get("alias") or name) for each in dependencies if each.get("name") == name]
        yield keys or [str(name)], inner


def _in_schema(schema: Any) -> Values:
    properties = schema.get("properties") if isinstance(schema, dict) else None
    inside = properties.items() if isinstance(properties, dict) else ()
    return {key: _in_schema(inner) for key, inner in inside}
