"""The keys that a chart's values have, read in a worker."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from forestay.api.limits import Limits
from forestay.api.plain_json import merged_over
from forestay.delivery.render.helm.chart_files import Files, load_chart, read_mapping, subcharts
from forestay.delivery.sources.paths import Budget
from forestay.kube.yaml_writer import write_json

Values = dict[str, Any]


def default_values(chart: Path, label: str, limits: Limits) -> Values:
    """With those of the charts inside it, and the keys that only a schema or a condition names."""
    budget = Budget(limits, f"the chart {label}")
    return _known(load_chart(chart, label, budget), label, budget, limits) | {"global": {}, "tags": {}}


def without_spare_nulls(values: bytes, inline: Values, chart: Path, label: str, limits: Limits) -> bytes:
    """Helm removes a null along with the default under it, and hands any other to the templates."""
    budget, merged = Budget(limits, f"the chart {label}"), json.loads(values)
    _drop_nulls(merged, inline, _defaults(load_chart(chart, label, budget), label, budget, limits))
    return write_json(merged)


def _drop_nulls(values: Values, inline: Values, defaults: Values) -> None:
    for key, value in inline.items():
        if value is None and key not in defaults:
            del values[key]
        elif isinstance(value, dict):
            below = defaults.get(key)
            _drop_nulls(values[key], value, below if isinstance(below, dict) else {})


def _defaults(files: Files, label: str, budget: Budget, limits: Limits) -> Values:
    values: Values = {}
    for keys, place, inner in _inside(files, label, budget, limits):
        defaults = _defaults(inner, place, budget, limits)
        values = merged_over(values, dict.fromkeys(keys, defaults) | {"global": defaults.get("global") or {}})
    return merged_over(values, read_mapping(files, "values.yaml", label, limits))


def _known(files: Files, label: str, budget: Budget, limits: Limits) -> Values:
    values = _in_schema(read_mapping(files, "values.schema.json", label, limits))
    for keys, place, inner in _inside(files, label, budget, limits):
        known = {"enabled": None} | _known(inner, place, budget, limits)
        values = merged_over(values, dict.fromkeys(keys, known))
    return merged_over(values, read_mapping(files, "values.yaml", label, limits))


def _inside(
    files: Files, label: str, budget: Budget, limits: Limits
) -> Iterator[tuple[list[str], str, Files]]:
    """Each subchart, after the keys under which it takes its values."""
    listed = read_mapping(files, "Chart.yaml", label, limits).get("dependencies")
    dependencies = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    for place, inner in subcharts(files, label, budget):
        name = read_mapping(inner, "Chart.yaml", place, limits).get("name")
        keys = [str(each.get("alias") or name) for each in dependencies if each.get("name") == name]
        yield keys or [str(name)], place, inner


def _in_schema(schema: Any) -> Values:
    properties = schema.get("properties") if isinstance(schema, dict) else None
    return (
        {key: _in_schema(inner) for key, inner in properties.items()} if isinstance(properties, dict) else {}
    )
