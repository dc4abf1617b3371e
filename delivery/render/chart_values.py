"""The keys that a chart's values have, read in a worker."""

from pathlib import Path
from typing import Any

from forestay.api.limits import Limits
from forestay.api.plain_json import merged_over
from forestay.delivery.render.chart_files import Files, load_chart, read_mapping, subcharts
from forestay.delivery.sources.paths import Budget

Values = dict[str, Any]


def default_values(chart: Path, label: str, limits: Limits) -> Values:
    """With those of the charts inside it, and the keys that only a schema or a condition names."""
    budget = Budget(limits, f"the chart {label}")
    return _defaults(load_chart(chart, label, budget), label, budget, limits) | {"global": {}, "tags": {}}


def _defaults(files: Files, label: str, budget: Budget, limits: Limits) -> Values:
    listed = read_mapping(files, "Chart.yaml", label, limits).get("dependencies")
    dependencies = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    values = _in_schema(read_mapping(files, "values.schema.json", label, limits))
    for place, inner in subcharts(files, label, budget):
        name = read_mapping(inner, "Chart.yaml", place, limits).get("name")
        keys = [str(each.get("alias") or name) for each in dependencies if each.get("name") == name]
        defaults = {"enabled": None} | _defaults(inner, place, budget, limits)
        values = merged_over(values, dict.fromkeys(keys or [str(name)], defaults))
    return merged_over(values, read_mapping(files, "values.yaml", label, limits))


def _in_schema(schema: Any) -> Values:
    properties = schema.get("properties") if isinstance(schema, dict) else None
    return (
        {key: _in_schema(inner) for key, inner in properties.items()} if isinstance(properties, dict) else {}
    )
