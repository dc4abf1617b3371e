"""What the `revision` of a preview means for a source."""

from forestay.api.locations import DIGEST
from forestay.api.names import EXACT_VERSION
from forestay.api.source import Source
from forestay.api.validation import field_errors


def source_at(source: Source, revision: str | None) -> Source:
    """Raises ValueError if this source can have no such revision.

    For a published chart it is a version, unless the chart takes values files from a repository.
    """
    chart = source.chart
    if not revision:
        return source
    if not (chart and chart.ref) or chart.values:
        changed = source.model_copy(update={"revision": revision})
        for problem in field_errors(Source, changed.to_json()):
            if problem.field == "revision":
                raise ValueError(problem.message.removeprefix("Invalid value: "))
        return changed
    if DIGEST.fullmatch(revision):
        pin: dict[str, str | None] = {"digest": revision}
    elif EXACT_VERSION.fullmatch(version := revision.replace("_", "+")):  # an OCI tag has `_` for `+`
        pin = {"version": version, "digest": chart.digest if version == chart.version else None}
    else:
        raise ValueError(f'must be an exact version of the chart {chart.ref}, such as "{chart.version}"')
    return source.model_copy(update={"chart": chart.model_copy(update=pin)})
