"""Choose the driver for a URL by its scheme. Register a new kind of source here."""

from collections.abc import Callable

from forestay.api.source import first_chart_url
from forestay.delivery.sources.chart_repository.driver import RepositoryChart
from forestay.delivery.sources.driver import ChartDriver, Driver
from forestay.delivery.sources.fetcher import Remote
from forestay.delivery.sources.git.driver import Git
from forestay.delivery.sources.oci.driver import OciArtifact, OciChart

_FOR_FILES: dict[str, Callable[[Remote], Driver]] = {"oci": OciArtifact}
_FOR_CHARTS: dict[str, Callable[[Remote], ChartDriver]] = {"oci": OciChart}


def files_driver(remote: Remote) -> Driver:
    """For a `repoURL` or a remote base. Git takes every scheme that no other driver has."""
    return _FOR_FILES.get(remote.fetcher.admit(remote.url).scheme, Git)(remote)


def chart_driver(repository: Remote, name: str) -> ChartDriver:
    """For a published chart. The driver's URL is the repository's, followed by the chart's name."""
    scheme = repository.fetcher.admit(first_chart_url(repository.url, name)).scheme
    return _FOR_CHARTS.get(scheme, RepositoryChart)(repository._replace(url=f"{repository.url}/{name}"))
