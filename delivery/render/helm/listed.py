"""Render the charts that kustomizations list under `helmCharts`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import orjson

from forestay.api.content import Release
from forestay.api.source import Chart, ChartRepository
from forestay.delivery.failures import Failure
from forestay.delivery.render.documents import Encoded
from forestay.delivery.render.helm.release import render_chart
from forestay.delivery.render.helm.values import ValuesText
from forestay.delivery.render.job import Job
from forestay.delivery.render.listed_charts import ListedChart
from forestay.delivery.render.order import Capabilities
from forestay.delivery.render.variables.substitution import shielded
from forestay.delivery.sources.paths import printable


@dataclass
class ListedCharts:
    job: Job
    known: Sequence[Release]
    rendered: list[Release] = field(default_factory=list)
    """Kept with the release, so that the next render finds the passwords that these generated."""

    async def render(self, listed: ListedChart) -> list[Encoded]:
        order, chart = self.job.order, _chart_of(listed)
        cluster = await order.ask_capabilities() if order.ask_capabilities else order.capabilities
        told = Capabilities(
            _version(listed) or cluster.kube_version, cluster.api_versions + listed.api_versions
        )
        # As under Kustomize, it is always an install, and `lookup` finds nothing.
        order = replace(
            order,
            namespace=listed.namespace or order.namespace,
            capabilities=told,
            installed=frozenset(),
            lookup=None,
            numbering=None,
        )
        job = replace(self.job, order=order, checkout=listed.root)
        values = [ValuesText(name, data, is_in_source=True) for name, data in listed.values]
        try:
            overrides = repr([listed.kube_version, listed.api_versions])
            release = await render_chart(job, chart, 0, self.known, values, overrides)
            await job.compatibility.require([release], told.kube_version)
        except Failure as failure:
            problem = failure.message.replace("source.chart.path", "its name and repo")
            raise failure.reworded(f"helmCharts: {printable(listed.name)}: {problem}") from None
        self.rendered.append(release)
        label = re.escape(printable(chart.ref or chart.path or ""))
        is_crd = re.compile(rf"({label}/)?(charts/[^/]+/)*crds/").match
        manifests = [each for each in release.objects if listed.has_crds or not is_crd(each.file)]
        manifests += release.hooks if listed.has_hooks else []
        protect = shielded if job.inputs.variables else bytes
        return [(each.file, protect(orjson.dumps(each.body))) for each in manifests]


def _chart_of(listed: ListedChart) -> Chart:
    if listed.path:
        return Chart.model_construct(path=listed.path, release=listed.release)
    assert listed.repository
    below, _, name = listed.name.rpartition("/")
    url = f"{listed.repository.rstrip('/')}/{below}".rstrip("/")
    repository = ChartRepository.model_construct(name="helmCharts", url=url)  # the fetch checks the URL
    return Chart(
        ref=f"helmCharts/{name}", version=listed.version, repositories=[repository], release=listed.release
    )


def _version(listed: ListedChart) -> str | None:
    if not listed.kube_version:
        return None
    version = listed.kube_version.removeprefix("v")
    return f"v{version}.0" if version.count(".") == 1 else f"v{version}"
