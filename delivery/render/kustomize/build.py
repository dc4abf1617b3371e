"""Build a kustomization, after fetching its remote bases."""

from pathlib import Path

from forestay.api.locations import check_revision
from forestay.api.reasons import Reason
from forestay.delivery.failures import Refusals, Stalled
from forestay.delivery.render.documents import Encoded
from forestay.delivery.render.job import Job
from forestay.delivery.render.kustomize.output import explain_failure, read_output
from forestay.delivery.render.kustomize.remote_bases import Remote
from forestay.delivery.render.kustomize.staging import Staged, stage
from forestay.delivery.sources.programs import in_worker, run_offline, summary

_MOST_REMOTES = 100


async def build(job: Job, path: str) -> list[Encoded]:
    target, staged = await _stage(job, path)
    async with job.working():
        outcome = await run_offline(["kustomize", "build", f"./{staged.folder}"], target, job.limits)
        if outcome.code == 0:
            return await in_worker(job.limits, read_output, outcome.output, staged, job.limits)
        cause = await in_worker(job.limits, explain_failure, outcome.errors, staged, target, job.limits)
    raise Stalled(
        Reason.RENDER_FAILED, f"kustomize cannot build {path}: {summary(cause).removeprefix('Error: ')}"
    )


async def _stage(job: Job, path: str) -> tuple[Path, Staged]:
    fetched: dict[Remote, Path] = {}
    while True:
        target = await job.fetcher.scratch()
        async with job.working():
            staged = await in_worker(job.limits, stage, job.root, path, fetched, target, job.limits)
        if not staged.missing:
            return target, staged
        missing = dict.fromkeys(staged.missing)
        if len(fetched) + len(missing) > _MOST_REMOTES:
            raise Stalled(
                Reason.LIMIT_EXCEEDED, f"{path} refers to more than {_MOST_REMOTES} remote bases and files"
            )
        with Refusals() as refusals:
            for remote in missing:
                with refusals.gathering():
                    fetched[remote] = await _fetch(job, remote)


async def _fetch(job: Job, remote: Remote) -> Path:
    job.fetcher.admit(remote.url.partition("?")[0], "a URL in a kustomization")
    if not remote.is_git:
        return await job.fetcher.file(remote.url, job.credentials)
    try:
        check_revision(remote.revision or "HEAD")
    except ValueError as error:
        raise Stalled(Reason.SOURCE_REFUSED, f"the ref of the remote base {remote.url} {error}") from None
    revision = await job.fetcher.resolve(remote.url, remote.revision, job.credentials, 0)
    return await job.fetcher.checkout(remote.url, revision, job.credentials)
