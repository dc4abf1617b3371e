"""Fetch a chart that a repository lists in its `index.yaml`."""

from dataclasses import dataclass
from pathlib import Path

from forestay.api.reasons import Reason
from forestay.api.source import first_chart_url
from forestay.api.urls import is_oci, without_query
from forestay.delivery.failures import Retryable
from forestay.delivery.sources.chart_repository.index import Index, IndexEntry, index_key, read_index
from forestay.delivery.sources.driver import ChartDriver, Fetched
from forestay.delivery.sources.fetcher import Remote, listing_ages
from forestay.delivery.sources.oci.driver import OciChart
from forestay.delivery.sources.programs import in_worker
from forestay.delivery.sources.web import Web, join_url


@dataclass(frozen=True)
class RepositoryChart(ChartDriver):
    remote: Remote

    async def fetch(self, revision: str | None, max_age: float) -> Fetched:
        assert revision, "validation demands a version of every published chart"
        repository, _, name = self.remote.url.rpartition("/")
        entry = await self._find(repository, name, revision, max_age)
        url = join_url(f"{repository}/", entry.url)
        if is_oci(url):  # an index may point into a registry, with or without the tag
            named_by = [self.remote.url, first_chart_url(repository, name), *self.remote.named_by]
            chart = OciChart(self.remote._replace(url=url.removesuffix(f":{revision}"), named_by=named_by))
            return await chart.fetch(revision, max_age)

        async def download(web: Web, target: Path) -> None:
            digest = await web.download(url, target / "chart.tgz", "a chart")
            if entry.digest not in ("", digest):
                message = f"{without_query(url)} does not match its digest in the repository's index"
                raise Retryable(Reason.SOURCE_UNREACHABLE, message)
            (target / "digest").write_text(digest)

        archive = self.remote._replace(url=url)
        # A rule may name the chart, or, as `sources` does, the index or the archive.
        for each in (self.remote.url, first_chart_url(repository, name), url):
            await self.remote._replace(url=each).require_signed(revision)
        saved = await archive.cached("chart", name, revision, entry.digest, fill=download)
        return Fetched(saved.files / "chart.tgz", (saved.files / "digest").read_text())

    async def versions(self, max_age: float) -> list[str]:
        repository, _, name = self.remote.url.rpartition("/")
        index, start = await self._index(repository, name, max_age), index_key(name, "")
        return [key.removeprefix(start) for key in index if key.startswith(start)]

    async def _index(self, repository: str, name: str, max_age: float) -> Index:
        url = first_chart_url(repository, name)

        async def read(web: Web) -> Index:
            async with web.cache.scratch() as scratch:
                await web.download(url, scratch / "index", "a chart index")
                return await in_worker(web.limits, read_index, scratch / "index", url, web.limits)

        return await self.remote._replace(url=url).ask(("index",), max_age, read)

    async def _find(self, repository: str, name: str, version: str, max_age: float) -> IndexEntry:
        for age in listing_ages(max_age):
            index = await self._index(repository, name, age)
            if entry := index.get(index_key(name, version)):
                return entry
        message = f"{repository} has no version {version} of a chart named {name}; check both"
        raise Retryable(Reason.REVISION_NOT_FOUND, message)
