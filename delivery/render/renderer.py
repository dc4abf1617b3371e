"""Turn a source into releases."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from forestay.api.content import Release
from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.api.sync import APP_SET_FILE
from forestay.api.text import escape_controls
from forestay.delivery.failures import Failure, Retryable
from forestay.delivery.model.layout import Layout
from forestay.delivery.render.app_set import read_app_set
from forestay.delivery.render.argo_overrides import refuse_overrides
from forestay.delivery.render.compatibility import Compatibility
from forestay.delivery.render.config_sync.arrangement import Arrangement, as_rendered
from forestay.delivery.render.config_sync.lost_folders import folders_in
from forestay.delivery.render.helm.chart_values import default_values
from forestay.delivery.render.helm.dependencies import assemble_chart
from forestay.delivery.render.helm.published_charts import CHART_MAX_AGE, fetch_ref
from forestay.delivery.render.helm.release import private_copy, render_chart
from forestay.delivery.render.helm.release_file import read_release_file
from forestay.delivery.render.helm.values import merge_values
from forestay.delivery.render.job import Job
from forestay.delivery.render.kustomize.build import build
from forestay.delivery.render.order import Capabilities, Order
from forestay.delivery.render.plain import read_folder
from forestay.delivery.render.steps.foreign_hooks import refuse_foreign_hooks
from forestay.delivery.render.turns import Turns
from forestay.delivery.sources.disk import CacheDamaged, disk_failure
from forestay.delivery.sources.fetcher import Fetcher, Sources
from forestay.delivery.sources.git.working_copy import as_checked_out, not_in_working_copy
from forestay.delivery.sources.paths import SubmodulesNeeded, printable, resolve
from forestay.delivery.sources.programs import in_worker
from forestay.kube.offload import WORKERS, start_ahead

__all__ = ["Capabilities", "Order", "Renderer"]

_LONGEST_MESSAGE = 6000
_MOST_REFETCHES = 3

Result = TypeVar("Result")


class Resolved(NamedTuple):
    revision: str
    """The full commit hash or digest."""
    at: float
    """When the remote said so."""


class Renderer:
    """One for each process. Making it tidies the cache, so do that before serving."""

    def __init__(self, cache_dir: Path, limits: Limits, allow_local_sources: bool) -> None:
        self._sources = Sources(cache_dir, limits, allow_local_sources)
        self.compatibility = Compatibility(self._sources)
        self._slots = asyncio.Semaphore(WORKERS - 1)  # one worker stays free for the API
        self._folder_turns = Turns()
        self._is_cold = True

    @property
    def sources(self) -> Sources:
        return self._sources

    def close(self) -> None:
        self._sources.cache.close()

    async def resolve(self, order: Order, max_age: float) -> str:
        return (await self.look_at(order, max_age)).revision

    async def look_at(self, order: Order, max_age: float) -> Resolved:
        """A look that began within `max_age` seconds serves all with that repository and credentials."""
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
            fetcher = Fetcher(self._sources, order.permit, submodules)
            try:
                async with self._job(order, fetcher) as job:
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
    async def _job(self, order: Order, fetcher: Fetcher) -> AsyncIterator[Job]:
        try:
            async with fetcher:
                job = Job(order, fetcher, self._sources.limits, self._slots, self.compatibility)
                job.folder_turns = self._folder_turns
                if order.source.repo_url and (order.source.secret_ref or not order.checkout):
                    job.credentials = await job.credentials_for(
                        order.source.repo_url, order.source.secret_ref
                    )
                yield job
        except Failure as failure:  # it may quote a file's name, of any length and in any encoding
            raise type(failure)(failure.reason, escape_controls(failure.message[:_LONGEST_MESSAGE])) from None
        except OSError as error:
            raise disk_failure(error) from error


async def _look(job: Job, max_age: float) -> Resolved:
    source = job.order.source
    if source.repo_url:
        found = await job.fetcher.resolve(source.repo_url, source.revision, job.credentials, max_age)
    else:
        assert source.chart
        found = (await fetch_ref(job, source.chart, max_age)).digest
    return Resolved(found, job.fetcher.answered_at or time.monotonic())


async def _default_values(job: Job) -> Json:
    source = job.order.source
    assert source.chart
    if url := source.repo_url:
        revision = await job.fetcher.resolve(url, source.revision, job.credentials, CHART_MAX_AGE)
        job.checkout = await job.fetcher.checkout(url, revision, job.credentials)
    copy, label = await private_copy(job, source.chart), source.chart.ref or source.chart.path or "."
    async with job.working():
        return await in_worker(job.limits, default_values, copy, label, job.limits)


async def _render(job: Job, revision: str, known: Sequence[Release]) -> list[Release]:
    source = job.order.source
    if job.order.checkout:
        job.checkout = await as_checked_out(job.order.checkout, await job.fetcher.scratch(), job.limits)
    elif source.repo_url:
        job.checkout = await job.fetcher.checkout(source.repo_url, revision, job.credentials)
    elif source.chart and (await fetch_ref(job, source.chart, CHART_MAX_AGE)).digest != revision:
        message = f"version {source.chart.version} of {source.chart.ref} is not {revision} now"
        raise Retryable(Reason.REVISION_NOT_FOUND, message)
    return await render_checkout(job, known)


async def render_checkout(job: Job, known: Sequence[Release]) -> list[Release]:
    order, source, top = job.order, job.order.source, "."
    known = [as_rendered(release) for release in known]
    if source.chart:
        if path := source.chart.path:
            async with job.working():
                await in_worker(
                    job.limits, refuse_overrides, job.root, path, "source.chart.path", order.name, job.limits
                )
        releases = [await render_chart(job, source.chart, 0, known)]
    elif order.is_app_set:
        releases = [await _render_app_set(job, source.path or APP_SET_FILE)]
    elif source.release_file:
        releases = await _render_release_file(job, source.release_file, known)
    else:
        releases = [await _render_folder(job, source.path or ".")]
        top = printable(resolve(job.root, source.path or "."))
    if order.layout:
        releases = await _arrange(job, order.layout, top, releases)
    refuse_foreign_hooks(releases)
    return releases


async def _arrange(job: Job, layout: Layout, top: str, releases: list[Release]) -> list[Release]:
    order, folders = job.order, []
    assert order.surroundings
    if layout.format == "hierarchy":
        folders = await asyncio.to_thread(folders_in, job.root / resolve(job.root, order.source.path or "."))
    working = partial(_in_turn, job)
    arrangement = Arrangement(layout, order.surroundings, top, order.namespace, job.limits, working, folders)
    return await arrangement.of(releases)


@asynccontextmanager
async def _in_turn(job: Job) -> AsyncIterator[None]:
    async with job.folder_turns.take(), job.working():
        yield


async def _render_folder(job: Job, path: str) -> Release:
    sync_format = job.order.layout.format if job.order.layout else None
    async with _in_turn(job):
        encoded = await in_worker(
            job.limits, read_folder, job.root, path, job.order.name, job.limits, sync_format
        )
    if encoded is None:
        encoded = await build(job, path)
    return Release(name=job.order.name, objects=await job.decode(encoded), urls=job.fetcher.urls)


async def _render_app_set(job: Job, path: str) -> Release:
    async with job.working():
        encoded = await in_worker(job.limits, read_app_set, job.root, path, job.limits)
    return Release(name=job.order.name, objects=await job.decode(encoded), urls=job.fetcher.urls)


async def _render_release_file(job: Job, path: str, known: Sequence[Release]) -> list[Release]:
    async with job.working():
        charts = await in_worker(job.limits, read_release_file, job.root, path, job.limits)
    releases, for_all = [], job.fetcher.urls
    for chart, wave in charts:
        job.fetcher.urls = list(for_all)
        try:
            releases.append(await render_chart(job, chart, wave, known))
        except Failure as failure:
            raise type(failure)(failure.reason, f"release {chart.release}: {failure.message}") from None
    return releases
