"""Make a release of one chart, unless one with the same inputs is known."""

import asyncio
import hashlib
import posixpath
import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from forestay.api.content import ChartVersion, Release
from forestay.api.reasons import Reason
from forestay.api.source import Chart, ValuesFrom
from forestay.delivery.failures import Refusals, Retryable, Stalled, listed
from forestay.delivery.render.helm.chart_files import mentions_lookup, mentions_revision, survey_chart
from forestay.delivery.render.helm.comparison import beyond_scale, changed
from forestay.delivery.render.helm.dependencies import assemble_chart
from forestay.delivery.render.helm.output import Output
from forestay.delivery.render.helm.published_charts import fetch_chart, fetch_ref
from forestay.delivery.render.helm.template import Template
from forestay.delivery.render.helm.values import (
    ValuesText,
    merge_values,
    substituted_inline,
    without_spare_nulls,
)
from forestay.delivery.render.job import Job
from forestay.delivery.render.order import Numbering


async def render_chart(
    job: Job,
    chart: Chart,
    wave: int,
    known: Sequence[Release],
    layers: Sequence[ValuesText] = (),
    told: str = "",
) -> Release:
    """`layers` are further values. `told` is whatever else the caller has changed for this chart."""
    name = chart.release or job.order.name
    label = chart.ref or posixpath.normpath(chart.path or ".")
    texts = [*layers, *[text for entry in chart.values_from if (text := await _read_values(job, entry))]]
    root = job.root if chart.values else None
    inline = chart.inline_values
    if job.inputs.variables and inline:
        inline = await job.run_on_files(substituted_inline, inline)
    values, secret_strings = await job.run_on_files(
        merge_values, root, chart.values, texts, inline, job.parameters
    )
    secret_strings += job.secret_strings  # Helm's errors are masked before they are shortened
    copy = await private_copy(job, chart)
    survey = await job.run(survey_chart, copy, label)
    if chart.drop_nulls:
        values = await job.run(without_spare_nulls, values, inline, copy, label)
    setting = f"{survey.digest} {name} {job.order.namespace} {told}"
    inputs = hashlib.sha256(setting.encode() + values).hexdigest()
    urls = list(job.fetcher.urls)
    charts = [ChartVersion(name=name, version=version) for name, version in survey.charts]
    if not await job.compatibility.admits(survey.kube_version, job.order.capabilities.kube_version):
        # Helm would not render it. The Renderer refuses it once it knows of all such charts.
        return Release(name=name, wave=wave, objects=[], charts=charts, kube_version=survey.kube_version)
    for release in known:
        if release.inputs == inputs:
            strings = sorted({*release.secret_strings, *secret_strings})
            current = release.model_copy(update={"wave": wave, "urls": urls, "secret_strings": strings})
            return release if current == release else current
    may_look_up = survey.may_look_up or mentions_lookup(values)
    template = Template(job, name, copy, label, values, may_look_up, set(secret_strings))
    numbering = None
    if survey.uses_revision or mentions_revision(values):
        numbering = await job.order.numbering(name) if job.order.numbering else Numbering()
    async with job.order.lookup_turn if may_look_up else nullcontext(), job.working():
        output, revision, scales = await _run(template, numbering)
    return Release(
        name=name,
        wave=wave,
        objects=await job.decode(output.objects),
        hooks=await job.decode(output.hooks),
        charts=charts,
        kube_version=survey.kube_version,
        is_upgrade=name in job.order.installed,
        revision=revision,
        helm_revision=numbering.helm_revision if numbering else 0,
        inputs=inputs,
        scales=scales,
        urls=urls,
        looked_up=template.found,
        secret_strings=sorted(template.secret_strings),
    )


async def _run(template: Template, numbering: Numbering | None) -> tuple[Output, int | None, str | None]:
    """Gives the output, and the values of `Release.revision` and `Release.scales`.

    A chart that uses `.Release.Revision` keeps a held or running release's number if that fits. A new number
    changes the output, so otherwise even an edit of a comment would upgrade, or lift a hold.
    """
    order = template.job.order
    running = next((each for each in order.running if each.name == template.release), None)
    held = next((each for each in order.held if each.name == template.release), None)
    if held and bool(held.revision) == bool(numbering):
        output = await template.run(held.revision or 1)
        if not (rest := beyond_scale(changes := changed(held, output))):
            return output, held.revision, None
        if rest != changes:
            # Passwords and certificates that the chart generates differ in each render, and are no fix.
            generated = changed(output, await template.run(held.revision or 1))
            rejected = changed(running, held) if running else set()
            if rest <= generated and not (rejected and beyond_scale(rejected) <= generated):
                return output, held.revision, held.scales or held.inputs
    if not numbering:
        return await template.run(), None, None
    if running and running.revision and not changed(running, output := await template.run(running.revision)):
        return output, running.revision, None
    return await template.run(numbering.revision), numbering.revision, None


async def private_copy(job: Job, chart: Chart) -> Path:
    folder = await job.fetcher.scratch()
    if chart.path is None:
        archive = await fetch_ref(job, chart)
        return await asyncio.to_thread(shutil.copyfile, archive.path, folder / "chart.tgz")
    field = "the release file" if job.order.source.release_file else "source.chart.path"
    wanted, versions = await job.run(assemble_chart, job.root, chart.path, field, folder / "chart")
    if versions:  # `helm template` would render a dependency of the wrong version, but ignore its alias
        ranges, found, problems = zip(*versions, strict=True)
        async with job.working():
            if unmet := await job.compatibility.unmet(ranges, found):
                raise Stalled(Reason.RENDER_FAILED, listed([problems[index] for index in unmet]))
    with Refusals() as refusals:
        for index, (repository, name, version, charts) in enumerate(wanted):
            with refusals.gathering():
                archive = await fetch_chart(job, chart, repository, name, version, is_named_in_files=True)
                charts.mkdir(exist_ok=True)
                target = charts / f"{name}-{version}-{index}.tgz"
                await asyncio.to_thread(shutil.copyfile, archive.path, target)
    return folder / "chart"


async def _read_values(job: Job, entry: ValuesFrom) -> ValuesText | None:
    data = await job.order.read(entry.kind, entry.name)
    name = f"{entry.kind} {job.order.scope}/{entry.name}"
    if data and entry.key in data:
        is_secret = entry.kind == "Secret"
        return ValuesText(f"{name}, {entry.key}", data[entry.key], is_secret, target_path=entry.target_path)
    if entry.optional:
        return None
    problem = "does not exist" if data is None else f"has no key {entry.key}"
    message = f"{name} {problem}; add it, or make it optional in valuesFrom"
    raise Retryable(Reason.REFERENCE_NOT_FOUND, message)
