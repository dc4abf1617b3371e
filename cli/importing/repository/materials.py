"""The repositories and charts that the originals name, each as a private copy.

The other tools' programs write into what they build, so they never get the user's own files.
"""

import asyncio
import itertools
import os
import shutil
import subprocess
import tarfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from forestay.admission.policy.endpoints import Endpoints
from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.names import EXACT_VERSION
from forestay.api.reasons import Reason
from forestay.api.urls import is_oci, normalise_url
from forestay.cli.client.failures import CommandError
from forestay.cli.importing.tools.running import Unavailable, output_of, provide
from forestay.delivery.failures import Failure, Retryable
from forestay.delivery.render.renderer import Renderer
from forestay.delivery.sources.credentials import ANONYMOUS
from forestay.delivery.sources.drivers import chart_driver, files_driver
from forestay.delivery.sources.fetcher import Fetcher, Remote
from forestay.kube.objects import dig
from forestay.kube.yaml_reader import YamlError, read_settings

_PUBLISHED = ".published-chart"


def repository_key(url: str) -> str:
    """The same for one repository over HTTPS and over SSH."""
    with suppress(ValueError):
        url = normalise_url(url)
    return url.rpartition("://")[2].rstrip("/").removesuffix(".git").lower()


@dataclass
class Checkout:
    folder: Path
    given_url: str | None

    def git(self, *arguments: str) -> str:
        """Empty if Git is missing or fails, as it does in a folder that is no repository."""
        command = ["git", "-C", str(self.folder), *arguments]
        try:
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        except (OSError, subprocess.CalledProcessError):
            return ""

    @cached_property
    def url(self) -> str:
        url = self.given_url or self.git("config", "remote.origin.url")
        if not url:
            raise CommandError("the checkout has no remote named origin; give its URL with --repo-url.")
        scheme, _, rest = url.partition("://")
        # A clone in CI often has a token in its remote's URL, which must not reach a file.
        return f"{scheme}://{rest.rpartition('@')[2]}" if scheme.startswith("http") else url

    @cached_property
    def branch(self) -> str:
        default = self.git("symbolic-ref", "--short", "refs/remotes/origin/HEAD").removeprefix("origin/")
        return default or self.git("symbolic-ref", "--short", "HEAD") or "main"

    def is_at(self, revision: str) -> bool:
        name = revision.removeprefix("refs/heads/") or self.branch
        head = self.git("rev-parse", "--verify", "HEAD")
        return not head or self.commit_of(name) == head or not (revision or self.commit_of(name))

    def commit_of(self, name: str) -> str:
        names = (name, f"origin/{name.removeprefix('refs/heads/')}")
        found = (
            self.git("rev-parse", "--verify", "--end-of-options", f"{each}^{{commit}}") for each in names
        )
        return next(filter(None, found), "")


class Local(NamedTuple):
    """A source that needs no fetching of its own repository or chart."""

    tree: Path
    source: Json


class Materials:
    def __init__(
        self,
        checkout: Checkout,
        scratch: Path,
        renderer: Renderer,
        charts: Sequence[Path],
        *,
        may_fetch: bool,
    ) -> None:
        self.checkout = checkout
        self.scratch = scratch
        self.may_fetch = may_fetch
        self._renderer = renderer
        self._numbers = itertools.count()
        self._trees: dict[tuple[str, str], Path] = {}
        self._charts = dict(filter(None, map(_described, _charts_under(charts))))
        self.working_copy = _copied(checkout.folder, self.new_tree())

    def new_tree(self) -> Path:
        """Its parent is its own too, for what a program needs beside it."""
        folder = self.scratch / str(next(self._numbers))
        folder.mkdir()
        return folder / "tree"

    def permit(self, url: str) -> None:
        if not self.may_fetch:
            raise Retryable(Reason.SOURCE_UNREACHABLE, f"{url} is not in the checkout, and --offline is set")

    def is_own(self, url: str) -> bool:
        return repository_key(url) == repository_key(self.checkout.url)

    async def tree(self, url: str, revision: str) -> Path:
        revision = "" if revision == "HEAD" else revision
        if (key := (repository_key(url), revision)) not in self._trees:
            self._trees[key] = await self._obtain(url, revision)
        return self._trees[key]

    async def localised(self, source: Json) -> Local:
        """A published chart becomes a folder, so that both tools render the very same files."""
        url, chart = source.get("repoURL"), source.get("chart") or {}
        tree = await self.tree(url, source.get("revision", "")) if url else None
        local = {key: value for key, value in source.items() if key not in ("secretRef", "revision")}
        local["repoURL"] = url or self.checkout.url
        if "ref" not in chart:
            assert tree
            return Local(tree, local)
        found, own = await self._chart(*chart_place(chart), chart["version"]), self.new_tree()
        if tree:
            await asyncio.to_thread(_copied, tree, own)
        await asyncio.to_thread(_unpack_chart, found, own / _PUBLISHED)
        kept = {key: chart[key] for key in chart.keys() - {"ref", "version", "digest", "repositories"}}
        return Local(own, local | {"chart": kept | {"path": _PUBLISHED}})

    async def newest(self, chart: Json, wanted: str) -> str | None:
        """The version that the other tool would choose for a range today."""
        repository, name = chart_place(chart)
        provide("helm")
        if versions := [version for each, version in self._charts if each == name]:
            unmet = await self._renderer.compatibility.unmet([wanted] * len(versions), versions)
            if met := [each for index, each in enumerate(versions) if index not in unmet]:
                return max(met, key=_order_of)
        if not self.may_fetch:
            return None
        place = ["--", f"{repository}/{name}"] if is_oci(repository) else [f"--repo={repository}", "--", name]
        with suppress(Unavailable, YamlError):
            command = ["helm", "show", "chart", f"--version={wanted}", *place]
            output = await output_of(command, self.new_tree().parent, may_fetch=True)
            return str(dig(read_settings(output, Limits()), "version"))
        return None

    async def _obtain(self, url: str, revision: str) -> Path:
        if self.is_own(url) and self.checkout.is_at(revision):
            return self.working_copy
        tree = self.new_tree()
        if self.is_own(url) and (commit := self.checkout.commit_of(revision or self.checkout.branch)):
            self.checkout.git("archive", f"--output={tree.parent / 'commit.tar'}", commit)
            return await asyncio.to_thread(_unpacked, tree.parent / "commit.tar", tree)
        try:
            async with self._fetcher() as fetcher:
                fetched = await files_driver(Remote(fetcher, url, ANONYMOUS)).fetch(revision or None, 0)
                return await asyncio.to_thread(_copied, fetched.path, tree)
        except Failure as failure:
            raise Unavailable(f"{revision or 'HEAD'} of {failure.message}") from None

    async def _chart(self, repository: str, name: str, version: str) -> Path:
        if found := self._charts.get((name, version.removeprefix("v"))):
            return found
        try:
            async with self._fetcher() as fetcher:
                fetched = await chart_driver(Remote(fetcher, repository, ANONYMOUS), name).fetch(version, 300)
                copy = self.new_tree().with_name("chart.tgz")
                return await asyncio.to_thread(shutil.copyfile, fetched.path, copy)
        except Failure as failure:
            cause = f" ({failure.message})" if self.may_fetch else ""
            raise Unavailable(
                f"the chart {name} {version} is not at hand{cause}; give it with --charts"
            ) from None

    def _fetcher(self) -> Fetcher:
        anywhere = Endpoints("", ["https://**", "ssh://**", "oci://**"])
        return Fetcher(self._renderer.sources, self.permit, endpoints=anywhere)


def chart_place(chart: Json) -> tuple[str, str]:
    """The repository and the name of a chart `ref`, as the import writes one."""
    place, _, name = chart["ref"].rstrip("/").rpartition("/")
    return (place if is_oci(place) else chart["repositories"][0]["url"]), name


def _order_of(version: str) -> tuple[list[int], bool, str]:
    release, _, early = version.partition("+")[0].partition("-")
    return [int(each) for each in release.split(".")], not early, early


def _copied(folder: Path, tree: Path) -> Path:
    shutil.copytree(folder, tree, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    for parent, _, files in os.walk(tree):  # the cache's files are read-only
        for path in (Path(parent, name) for name in (".", *files)):
            if not path.is_symlink():
                path.chmod(path.stat().st_mode | 0o200)
    return tree


def _unpacked(archive: Path, folder: Path) -> Path:
    try:
        with tarfile.open(archive) as opened:
            opened.extractall(folder, filter="data")
    except (tarfile.TarError, OSError) as error:
        raise Unavailable(f"{archive.name} cannot be unpacked: {error}") from None
    return folder


def _unpack_chart(chart: Path, target: Path) -> None:
    if chart.is_file():
        unpacked = _unpacked(chart, target.parent.with_name("archive"))
        chart = next((each.parent for each in unpacked.glob("*/Chart.yaml")), unpacked)
    _copied(chart, target)


def _charts_under(paths: Sequence[Path]) -> list[Path]:
    charts = []
    for path in paths:
        found = (
            [path]
            if path.is_file()
            else [*path.rglob("*.tgz"), *(p.parent for p in path.rglob("Chart.yaml"))]
        )
        if not found:
            raise CommandError(f"--charts: there is no chart in {path}.")
        charts += sorted(found)
    return charts


def _described(chart: Path) -> tuple[tuple[str, str], Path] | None:
    try:
        if chart.is_dir():
            data = (chart / "Chart.yaml").read_bytes()
        else:
            with tarfile.open(chart) as archive:
                names = (each for each in archive if each.name.partition("/")[2] == "Chart.yaml")
                data = next(filter(None, map(archive.extractfile, names))).read()
        metadata = read_settings(data, Limits())
    except (tarfile.TarError, StopIteration, YamlError):
        raise CommandError(f"--charts: {chart} is not a chart.") from None
    version = str(dig(metadata, "version")).removeprefix("v")
    return ((str(dig(metadata, "name")), version), chart) if EXACT_VERSION.fullmatch(version) else None
