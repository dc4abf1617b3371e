"""Sort what `helm template` wrote into objects and hooks, in a worker."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from forestay.api.hook_phases import is_argo_hook
from forestay.api.limits import Limits
from forestay.delivery.render.documents import Collector, Encoded
from forestay.delivery.render.helm.chart_files import LoadedChart
from forestay.kube.objects import annotation, dig

_SOURCE = re.compile(rb"^---\n# Source: (.*)\n", re.MULTILINE)
_CRD_FILE = re.compile(r"(charts/[^/]+/)*crds/")
_TEST_EVENTS = {"test", "test-success"}


class Output(NamedTuple):
    objects: list[Encoded]
    hooks: list[Encoded]
    defined: set[str]
    """The APIs that `crds/` adds, as capabilities name them."""


def read_output(output: bytes, prefix: str, limits: Limits) -> Output:
    collector = Collector(limits)
    objects: list[Encoded] = []
    hooks: list[Encoded] = []
    crds: set[bytes] = set()
    defined: set[str] = set()
    before, *parts = _SOURCE.split(output)
    for source, text in zip([b"", *parts[::2]], [before, *parts[1::2]], strict=True):
        path = source.decode(errors="replace").partition("/")[2]
        for document in collector.parse(text, f"the output of {prefix}{path}"):
            events = annotation(document.value, "helm.sh/hook")
            if _CRD_FILE.match(path):  # a subchart under two aliases brings its CRDs twice
                new = [crd for crd in collector.encode(document, prefix + path) if crd[1] not in crds]
                crds.update(body for _, body in new)
                objects += new
                defined.update(_apis_of(document.value))
            elif events is None:
                objects += collector.encode(document, prefix + path)
            elif is_argo_hook(document.value) or _is_more_than_a_test(events):
                hooks += collector.encode(document, prefix + path)
    collector.finish()
    return Output(objects, hooks, defined)


def _is_more_than_a_test(events: str) -> bool:
    return not _TEST_EVENTS.issuperset(event.strip().lower() for event in events.split(","))


def apis_in_crds(chart: Path, label: str, limits: Limits) -> set[str]:
    """The APIs that the `crds/` of a chart and all its subcharts, enabled or not, would add."""
    collector = Collector(limits)
    apis: set[str] = set()
    for each in LoadedChart.load(chart, label, limits).with_all_subcharts():
        for path, data in each.files.items():
            for document in collector.parse(data, path) if path.startswith("crds/") else ():
                apis.update(_apis_of(document.value))
    return apis


def _apis_of(crd: Any) -> Iterator[str]:
    versions = dig(crd, "spec", "versions")
    for version in versions if isinstance(versions, list) else []:
        api = f"{dig(crd, 'spec', 'group')}/{dig(version, 'name')}"
        with_kind = f"{api}/{dig(crd, 'spec', 'names', 'kind')}"
        if dig(version, "served") and re.fullmatch(r"[\w./-]+", with_kind):
            yield from (api, with_kind)
