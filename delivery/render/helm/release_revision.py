"""Tell a chart its `.Release.Revision`, in a worker.

`helm template` always says 1. But `.Release` is one map for a chart and all its subcharts, and Helm renders
the templates with the deepest paths first. So a template that is deeper than all others can set the number.
"""

import io
import re
import tarfile
from dataclasses import replace
from pathlib import Path

from forestay.api.limits import Limits
from forestay.delivery.render.helm.chart_files import Files, LoadedChart

_OUR_TEMPLATE = re.compile(r"templates/(forestay/)+revision\.yaml")


def set_revision(chart: Path, label: str, number: int, limits: Limits) -> None:
    """Change the private copy `chart`, a folder or an archive. A second call replaces the first's number."""
    loaded = LoadedChart.load(chart, label, limits)
    files = {path: data for path, data in loaded.files.items() if not _OUR_TEMPLATE.fullmatch(path)}
    path = f"templates/{'forestay/' * (_depth(replace(loaded, files=files)) + 1)}revision.yaml"
    text = b'{{- $_ := set .Release "Revision" %d -}}' % number
    if chart.is_file():
        _pack(files | {path: text}, chart)
    else:
        (chart / path).parent.mkdir(parents=True, exist_ok=True)
        (chart / path).write_bytes(text)


def _depth(chart: LoadedChart) -> int:
    """No template lies more folders deep than this. Helm sees a subchart in `charts/<name>/`."""
    inner = (2 + _depth(each) for each in chart.subcharts())
    return max([*(path.count("/") for path in chart.files), *inner], default=0)


def _pack(files: Files, target: Path) -> None:
    with tarfile.open(target, "w:gz", compresslevel=1) as archive:
        for path, data in files.items():
            member = tarfile.TarInfo(f"chart/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
