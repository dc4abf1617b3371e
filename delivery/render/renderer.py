"""Turn a source into releases."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from forestay.api.content import Release
from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.api.sync import APP_SET_FILE
from forestay.api.text import escape_controls
from forestay.delivery.clouds.logins import CloudLogins
from forestay.delivery.failures import Failure, Retryable
from forestay.delivery.render.app_set import read_app_set
from forestay.delivery.render.compatibility import Compatibility
from forestay.delivery.render.file_choice import DirectoryOptions
from forestay.delivery.render.helm.dependencies import assemble_chart
from forestay.delivery.render.helm.listed import ListedCharts
from forestay.delivery.render.helm.published_charts import CHART_MAX_AGE, fetch_ref
from forestay.delivery.render.helm.release import private_copy, render_chart
from forestay.delivery.render.helm.release_file import read_release_file
from forestay.delivery.render.helm.values import default_values, merge_values
from forestay.delivery.render.job import Job
from forestay.delivery.render.kustomize.build import Builder
from forestay.delivery.render.kustomize.recipe import Recipe
from forestay.delivery.render.kustomize.rendered import build_with, change_charts
from forestay.delivery.render.memory_folders import remove_leftovers
from forestay.delivery.render.order import Order
from forestay.delivery.render.plain import read_folder
from forestay.delivery.render.steps.pipeline import with_steps
from forestay.delivery.render.turns import Turns
from forestay.delivery.sources.cluster_addresses import ClusterAddresses
from forestay.delivery.sources.disk import CacheDamaged, disk_failure
from forestay.delivery.sources.fetcher import Fetcher, Sources
from forestay.delivery.sources.git.working_copy import as_checked_out, not_in_working_copy
from forestay.delivery.sources.paths import SubmodulesNeeded
from forestay.kube.offload import WORKERS, Result, start_ahead

_LONGEST_MESSAGE = 6000
_MOST_REFETCHES = 3


class Resolved(NamedTuple):
    revision: str
    """The full commit hash or digest."""
    at: float
    """When the remote said so."""


class Renderer:
    """One for each process. Making it tidies the cache, so do that before serving."""

    def __init__(
        self,
        cache_dir: Path,
        limits: Limits,
        allow_local_sources: bool,
        clouds: CloudLogins | None = None,
        addresses: ClusterAddresses | None = None,
    ) -> None:
        self.clouds = clouds
        self.sources = Sources(cache_dir, limits, allow_local_sources, addresses)
        self.compatibility = Compatibility(self.sources)
        self._slots = asyncio.Semaphore(WORKERS - 1)  # one worker stays free for the API
        self._folder_turns = Turns()
        self._is_cold = True
        remove_leftovers()

    def close(self) -> None:
        self.sources.cache.close()

    async def resolve(self, order: Order, max_age: float) -> str:
        return (await self.look_at(order, max_age)).revision

    async def look_at(self, order: Order, max_age: float) -> Resolved:
        """Resolve the revision. An answer from the last `max_age` seconds is reused, even another unit's."""
        source = order.source
        if self._is_cold:  # a worker takes as long to start as a fetch does
            self._is_cold = False
            start_ahead(*((merge_values, assemble_chart) if source.chart else (read_folder,)))
        return await self._run(order, partial(_look, max_age=max_age))

    async def render(self, order: Order, revision: str, known: Sequence[Release]) -> list[Release]:
        """A chart with the same `inputs` as a known release is not rendered again."""
        releases = await self._run(order, partial(_render, revision=revision, known=known))
        await self.compatibility.require(releases, order.capabilities.kube_version)
        return releases

    async def default_values(self, order: Order) -> Json:
        """The values that the source's chart comes with."""
        return await self._run(order, _default_values)

    async def _run(self, order: Order, work: Callable[[Job], Awaitable[Result]]) -> Result:
        """Start again when the work needs a submodule, or has read from a damaged cache."""
        submodules: dict[str, set[str]] = {}
        refetches = 0
        while True:
            fetcher = Fetcher(self.sources, order.permit, submodules, order.endpoints, order.rules)
            limits = self.sources.limits
            job = Job(
                order, fetcher, limits, self._slots, self.compatibility, self._folder_turns, self.clouds
            )
            try:
                async with _fetching(job):
                    return await work(job)
            except SubmodulesNeeded as needed:
                if order.checkout and needed.root == job.checkout:
                    raise not_in_working_copy(needed) from None
                fetcher.want(needed)
            except CacheDamaged:
                refetches += 1
                if refetches > _MOST_REFETCHES:
                    raise


@asynccontextmanager
async def _fetching(job: Job) -> AsyncIterator[None]:
    """Open the job's fetcher with the source's credentials, and make what fails fit for status."""
    source = job.order.source
    try:
        async with job.fetcher:
            if source.repo_url and (source.secret_ref or not job.order.checkout):
                job.credentials = await job.credentials_for(source.repo_url, source.sign_in)
            yield
    except Failure as failure:  # it may quote a file's name, of any length and in any encoding
        raise failure.reworded(escape_controls(failure.message[:_LONGEST_MESSAGE])) from None
    except OSError as error:
        raise disk_failure(error) from error


async def _look(job: Job, max_age: float) -> Resolved:
    source = job.order.source
    if source.repo_url:
        found = await job.repository(source.repo_url).resolve(source.revision, max_age)
    else:
        assert source.chart
        found = (await fetch_ref(job, source.chart, max_age)).revision
    return Resolved(found, job.fetcher.answered_at or time.monotonic())


async def _default_values(job: Job) -> Json:
    source = job.order.source
    assert source.chart
    if source.repo_url:
        job.checkout, _ = await job.repository(source.repo_url).fetch(source.revision, CHART_MAX_AGE)
    copy, label = await private_copy(job, source.chart), source.chart.ref or source.chart.path or "."
    return await job.run(default_values, copy, label)


async def _render(job: Job, revision: str, known: Sequence[Release]) -> list[Release]:
    source = job.order.source
    if job.order.checkout:
        job.checkout = await as_checked_out(job.order.checkout, await job.fetcher.scratch(), job.limits)
    elif source.repo_url:
        job.checkout, _ = await job.repository(source.repo_url, asked_for=source.revision).fetch(revision, 0)
    elif source.chart and (await fetch_ref(job, source.chart)).revision != revision:
        message = f"version {source.chart.version} of {source.chart.ref} is not {revision} now"
        raise Retryable(Reason.REVISION_NOT_FOUND, message)
    releases = await with_steps(job, partial(_render_with_tool, job, [each.as_rendered() for each in known]))
    origins = job.fetcher.origins
    return [
        each if each.origins == origins else each.model_copy(update={"origins": origins}) for each in releases
    ]


async def _render_with_tool(job: Job, known: Sequence[Release]) -> list[Release]:
    order, source = job.order, job.order.source
    if order.is_app_set:
        return [await _render_app_set(job, source.path or APP_SET_FILE)]
    listed = ListedCharts(job, [chart for release in known for chart in release.listed_charts])
    known = [each.model_copy(update={"listed_charts": []}) if each.listed_charts else each for each in known]
    builder = Builder(job, listed.render)
    if source.chart:
        releases = [await render_chart(job, source.chart, 0, known)]
    elif source.release_file:
        releases = await _render_release_file(job, source.release_file, known)
    else:
        release = await _render_folder(job, builder)
        return [release.model_copy(update={"listed_charts": listed.rendered})]
    if not source.kustomize:
        return releases
    await job.compatibility.require(releases, order.capabilities.kube_version)  # or a patch would miss
    changed = await change_charts(builder, releases)  # a component may list charts too
    return [
        each.model_copy(update={"listed_charts": [] if number else listed.rendered})
        for number, each in enumerate(changed)
    ]


async def _render_folder(job: Job, builder: Builder) -> Release:
    source, layout = job.order.source, job.order.layout
    path, sync_format = source.path or ".", layout.format if layout else None
    # Decrypting may wait for a key service, which must not hold up the folders of others.
    async with nullcontext() if source.decryption else job.folder_turns.take():
        options = DirectoryOptions(**dict(source.directory)) if source.directory else None
        folder = await job.run_on_files(read_folder, job.root, path, sync_format, options)
    left_out = folder.warnings if folder else []
    if folder is None:
        built = await builder.build(Recipe(path, path, source.kustomize))
    elif folder.kustomizations or source.kustomize:
        recipe = Recipe(path, path, source.kustomize, subfolders=tuple(folder.kustomizations))
        built = await build_with(builder, recipe, folder.objects)
    else:
        return (await job.release_of(folder.objects)).model_copy(update={"warnings": left_out})
    job.forget_sizes()
    release = await job.release_of([each.encoded for each in built])
    return release.model_copy(update={"warnings": left_out + builder.warnings})


async def _render_app_set(job: Job, path: str) -> Release:
    read = partial(read_app_set, variables=job.inputs.variables.values if job.inputs.variables else None)
    file = await job.run(read, job.root, path, job.order.clusters, job.order.may_be_empty)
    release = await job.release_of(file.applications)
    return release.model_copy(
        update={"has_for_each": file.has_for_each or None, "listed_clusters": file.clusters or None}
    )


async def _render_release_file(job: Job, path: str, known: Sequence[Release]) -> list[Release]:
    releases, for_all = [], job.fetcher.urls
    for chart, wave in await job.run(read_release_file, job.root, path):
        job.fetcher.urls = list(for_all)
        try:
            releases.append(await render_chart(job, chart, wave, known))
        except Failure as failure:
            raise failure.reworded(f"release {chart.release}: {failure.message}") from None
    return releases
