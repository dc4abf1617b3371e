"""Build a kustomization, after fetching its remote bases and rendering its charts."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from forestay.api.locations import check_revision
from forestay.api.reasons import Reason
from forestay.delivery.failures import Refusals, Stalled
from forestay.delivery.render.documents import Encoded
from forestay.delivery.render.job import Job
from forestay.delivery.render.kustomize.changes import idle_patches
from forestay.delivery.render.kustomize.output import Built, explain_failure, read_output
from forestay.delivery.render.kustomize.recipe import Recipe, Staged, Supplies
from forestay.delivery.render.kustomize.remote_bases import RemoteBase
from forestay.delivery.render.kustomize.staging import stage
from forestay.delivery.render.listed_charts import ListedChart
from forestay.delivery.sources.driver import Fetched
from forestay.delivery.sources.fetcher import Remote
from forestay.delivery.sources.programs import Outcome, in_worker, run_offline, summary

_MOST_REMOTES = 100

RenderListed = Callable[[ListedChart], Awaitable[list[Encoded]]]


@dataclass
class Builder:
    """The builds of one render, which share what they fetch."""

    job: Job
    render_listed: RenderListed
    _supplies: Supplies = field(default_factory=Supplies)
    _revisions: dict[RemoteBase, str] = field(default_factory=dict)
    _probed: list[bytes] | None = field(default_factory=list)
    _in_memory: Path | None = None

    async def build(self, recipe: Recipe) -> list[Built]:
        job, limits = self.job, self.job.limits
        target, staged, outcome = await self._run(recipe)
        job.encrypted_files = staged.encrypted_files
        if outcome.code:
            cause = await job.run(explain_failure, outcome.errors, staged, target, job.secret_strings)
            message = f"kustomize cannot build {recipe.label}: {summary(cause).removeprefix('Error: ')}"
            raise Stalled(Reason.RENDER_FAILED, message)
        if self._probed is not None and recipe.changes and any(p.target for p in recipe.changes.patches):
            _, _, probed = await self._run(replace(recipe, is_probe=True))
            self._probed = None if probed.code else [*self._probed, probed.output]
        async with job.working():
            return await in_worker(limits, read_output, outcome.output, staged, limits)

    @property
    def warnings(self) -> list[str]:
        changes = self.job.order.source.kustomize
        return idle_patches(changes, self._probed) if changes and self._probed else []

    async def _run(self, recipe: Recipe) -> tuple[Path, Staged, Outcome]:
        job = self.job
        target, staged = await self._stage(recipe)
        async with job.working():
            outcome = await run_offline(["kustomize", "build", f"./{staged.folder}"], target, job.limits)
        return target, staged, outcome

    async def _empty_folder(self) -> Path:
        """What is decrypted, and what a chart generates, stays in memory. There is little room there."""
        job, source = self.job, self.job.order.source
        if not (source.decryption or source.chart or source.release_file or self._supplies.charts):
            return await job.fetcher.scratch()
        self._in_memory = self._in_memory or await job.memory_folder()
        await asyncio.to_thread(shutil.rmtree, self._in_memory / "build", ignore_errors=True)
        return self._in_memory / "build"

    async def _stage(self, recipe: Recipe) -> tuple[Path, Staged]:
        job, supplies = self.job, self._supplies
        root = job.checkout or await job.fetcher.scratch()
        while True:
            target = await self._empty_folder()
            staged = await job.run_on_files(stage, root, recipe, supplies, target)
            remotes, charts = dict.fromkeys(staged.missing), dict.fromkeys(staged.missing_charts)
            lineages = await self._require_covered(root, staged)
            if not (remotes or charts):
                return target, staged
            if len([*supplies.fetched, *supplies.charts, *remotes, *charts]) > _MOST_REMOTES:
                message = f"{recipe.label} refers to more than {_MOST_REMOTES} remote bases, files and charts"
                raise Stalled(Reason.LIMIT_EXCEEDED, message)
            with Refusals() as refusals:
                for remote in remotes:
                    with refusals.gathering():
                        supplies.fetched[remote], self._revisions[remote] = await _fetch(job, remote)
                for chart in charts:
                    with refusals.gathering():
                        job.named_by = lineages.get(chart.root)
                        supplies.charts[chart] = await self.render_listed(chart)
                job.named_by = None

    async def _require_covered(self, root: Path, staged: Staged) -> dict[Path, list[str]]:
        """What a signed checkout names without a hash must be signed too. Only staging tells who names what.

        Returns the URL of each checkout, followed by those that led to it.
        """
        job = self.job
        lineages = {root: [url] if (url := job.order.source.repo_url) else []}
        with Refusals() as refusals:
            for parent, remote in dict.fromkeys(staged.references) if job.fetcher.rules.signs_sources else ():
                path, revision, named_by = (
                    self._supplies.fetched[remote],
                    self._revisions[remote],
                    lineages[parent],
                )
                lineages[path] = list(dict.fromkeys([remote.url, *lineages.get(path, ()), *named_by]))
                with refusals.gathering():
                    if not remote.is_git:
                        await Remote(job.fetcher, remote.url, job.credentials, named_by).require_signed()
                    elif (remote.revision or "").lower() != revision:
                        await job.repository(remote.url, named_by, remote.revision).fetch(revision, 0)
        return lineages


async def _fetch(job: Job, remote: RemoteBase) -> Fetched:
    job.fetcher.admit(remote.url.partition("?")[0], "a URL in a kustomization")
    if not remote.is_git:
        return Fetched(await Remote(job.fetcher, remote.url, job.credentials).download(), "")
    try:
        check_revision(remote.revision or "HEAD")
    except ValueError as error:
        raise Stalled(Reason.SOURCE_REFUSED, f"the ref of the remote base {remote.url} {error}") from None
    return await job.repository(remote.url).fetch(remote.revision, 0)
