"""Render the charts that kustomizations list under `helmCharts`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import orjson

from forestay.api.content import Release
from forestay.api.names import EXACT_VERSION
from forestay.api.source import Chart, ChartRepository
from forestay.delivery.failures import Failure, Stalled
from forestay.delivery.render.compatibility import Incompatible
from forestay.delivery.render.documents import Encoded
from forestay.delivery.render.helm.published_charts import highest_version
from forestay.delivery.render.helm.release import private_copy, render_chart
from forestay.delivery.render.helm.values import ValuesText, own_values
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
        job, order = self.job, self.job.order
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
        try:
            overrides = repr([listed.kube_version, listed.api_versions])
            with job.for_listed_chart(order, listed.root):
                chart = await _chart_of(job, listed)
                values = [await _values(job, chart, layer) for layer in listed.values]
                if listed.patch_at is not None:
                    values[listed.patch_at] = values[listed.patch_at]._replace(is_patch=True)
                release = await render_chart(job, chart, 0, self.known, values, overrides)
            await job.compatibility.require([release], told.kube_version)
        except Incompatible as failure:  # status must not list the chart as one of the source's releases
            raise Stalled(failure.reason, f"helmCharts: {printable(listed.name)}: {failure}") from None
        except Failure as failure:
            problem = failure.message.replace("source.chart.path", "its name and repo")
            raise failure.reworded(f"helmCharts: {printable(listed.name)}: {problem}") from None
        # An entry's own kubeVersion has settled that, also for a later rollback.
        self.rendered.append(
            release.model_copy(update={"kube_version": None}) if listed.kube_version else release
        )
        label = re.escape(printable(chart.ref or chart.path or ""))
        is_crd = re.compile(rf"({label}/)?(charts/[^/]+/)*crds/").match
        manifests = [each for each in release.objects if listed.has_crds or not is_crd(each.file)]
        manifests += release.hooks if listed.has_hooks else []
        protect = shielded if job.inputs.variables else bytes
        return [(each.file, protect(orjson.dumps(each.body))) for each in manifests]


async def _chart_of(job: Job, listed: ListedChart) -> Chart:
    source = job.order.source
    private = source.chart.repositories if source.chart else source.chart_repositories
    if listed.path:
        return Chart.model_construct(path=listed.path, release=listed.release, repositories=private)
    assert listed.repository
    below, _, name = listed.name.rpartition("/")
    url = f"{listed.repository.rstrip('/')}/{below}".rstrip("/")
    own = ChartRepository.model_construct(name="helmCharts", url=url)  # the fetch checks the URL
    chart = Chart.model_construct(
        ref=f"{own.name}/{name}", repositories=[own, *private], release=listed.release
    )
    version = listed.version
    if not EXACT_VERSION.fullmatch(version):
        version = await highest_version(job, chart, url, name, version)
    return chart.model_copy(update={"version": version})


async def _values(job: Job, chart: Chart, layer: tuple[str, bytes] | None) -> ValuesText:
    if layer:
        return ValuesText(*layer, is_in_source=True)
    label = chart.ref or chart.path or "."
    return ValuesText(
        f"{label}/values.yaml", await job.run(own_values, await private_copy(job, chart), label)
    )


def _version(listed: ListedChart) -> str | None:
    if not listed.kube_version:
        return None
    version = listed.kube_version.removeprefix("v")
    return f"v{version}.0" if version.count(".") == 1 else f"v{version}"
