"""Find a published chart, and the credentials that go with it."""

from forestay.api.clouds import CloudIdentity, match_host
from forestay.api.reasons import Reason
from forestay.api.source import Chart, SecretRef, first_chart_url
from forestay.api.urls import is_oci
from forestay.delivery.failures import Retryable, Stalled
from forestay.delivery.render.helm.dependencies import repository_alias
from forestay.delivery.render.job import Job
from forestay.delivery.sources.driver import ChartDriver, Fetched
from forestay.delivery.sources.drivers import chart_driver
from forestay.delivery.sources.fetcher import Remote, listing_ages
from forestay.delivery.sources.paths import printable

# A published version seldom changes, and an index can be large. A version that is missing is looked for anew.
CHART_MAX_AGE = 300


async def fetch_ref(job: Job, chart: Chart, max_age: float = CHART_MAX_AGE) -> Fetched:
    assert chart.ref and chart.version
    repository, _, name = chart.ref.rstrip("/").rpartition("/")
    place = repository if is_oci(repository) else f"@{repository}"
    archive = await fetch_chart(
        job,
        chart,
        place,
        name,
        chart.version,
        max_age,
        is_named_in_files=not chart.digest and bool(job.named_by or not job.order.source.chart),
    )
    if chart.digest not in (None, archive.revision):
        message = f"version {chart.version} of {chart.ref} is {archive.revision}, and must be {chart.digest}"
        raise Retryable(Reason.REVISION_NOT_FOUND, message)
    return archive


def _url_of(chart: Chart, name: str) -> str:
    for repository in chart.repositories:
        if repository.name == name:
            return repository.url
    message = f"no chart repository is named {name}; add it to `repositories`"
    raise Stalled(Reason.REFERENCE_NOT_FOUND, message)


def _sign_in_for(chart: Chart, url: str, alias: str | None) -> SecretRef | CloudIdentity | None:
    """The sign-in of the repository whose URL is the longest prefix of `url`. `alias` breaks a tie."""
    secrets = {
        (len(above), entry.name == alias): entry.sign_in
        for entry in chart.repositories
        if entry.sign_in and f"{url}/".startswith(above := entry.url.rstrip("/") + "/")
    }
    return secrets[max(secrets)] if secrets else None


async def fetch_chart(
    job: Job,
    chart: Chart,
    place: str,
    name: str,
    version: str,
    max_age: float = CHART_MAX_AGE,
    *,
    is_named_in_files: bool = False,
) -> Fetched:
    """`place` is a repository's URL, or `@name`. `is_named_in_files`: the source names it, with no digest."""
    driver = await _driver(job, chart, place, name, is_named_in_files)
    return await driver.fetch(version, max_age)


async def highest_version(job: Job, chart: Chart, place: str, name: str, wanted: str) -> str:
    """The highest of the published versions in a range."""
    driver = await _driver(job, chart, place, name, is_named_in_files=True)
    for age in listing_ages(CHART_MAX_AGE):
        versions = await driver.versions(age)
        async with job.working():
            if found := await job.compatibility.highest(wanted, versions):
                return found
    message = f"{place} has no version {printable(wanted[:100])} of a chart named {name}; check both"
    raise Retryable(Reason.REVISION_NOT_FOUND, message)


async def _driver(job: Job, chart: Chart, place: str, name: str, is_named_in_files: bool) -> ChartDriver:
    alias = repository_alias(place)
    url = (_url_of(chart, alias) if alias else place).rstrip("/")
    source, secret = job.order.source, _sign_in_for(chart, f"{url}/{name}", alias)
    first = first_chart_url(url, name)
    server = job.fetcher.admit(first, f"the repository of the chart {name}")
    # The source's identity is not for a dependency that lies outside its cloud.
    if not (secret or source.repo_url) and (not source.provider or match_host(source.provider, server)):
        secret = source.sign_in
    credentials = await job.credentials_for(first, secret) if secret else job.credentials
    named_by = (job.named_by or [source.repo_url]) if is_named_in_files and source.repo_url else []
    return chart_driver(Remote(job.fetcher, url, credentials, named_by), name)
