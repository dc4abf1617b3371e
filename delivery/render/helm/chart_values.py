"""The keys that a chart's values have, read in a worker."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from forestay.api.limits import Limits
from forestay.api.plain_json import merged_over
from forestay.delivery.render.helm.chart_files import LoadedChart
from forestay.kube.yaml_writer import write_json

Values = dict[str, Any]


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
        if value is None and key not in defaults:
            del values[key]
        elif isinstance(value, dict):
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
    return (
        {key: _in_schema(inner) for key, inner in properties.items()} if isinstance(properties, dict) else {}
    )
