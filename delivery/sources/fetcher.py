"""Everything that one render fetches, through what all renders share."""

import posixpath
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

from forestay.api.limits import Limits
from forestay.api.locations import DIGEST, OCI_TAG
from forestay.api.reasons import Reason
from forestay.api.source import first_chart_url
from forestay.api.urls import Location
from forestay.delivery.failures import Failure, Retryable, Stalled
from forestay.delivery.sources.cache import Cache, Entry
from forestay.delivery.sources.chart_repository.index import Index, IndexEntry, index_key, read_index
from forestay.delivery.sources.credentials import Credentials
from forestay.delivery.sources.flights import FAILURE_SECONDS, Answer, Flights, Permit
from forestay.delivery.sources.git.driver import COMMIT, SHORT_COMMIT, Git, find_ref, no_such_revision
from forestay.delivery.sources.git.submodules import (
    DEEPEST_SUBMODULE,
    MOST_SUBMODULES,
    TREE,
    assemble,
    read_submodules,
)
from forestay.delivery.sources.network import admit
from forestay.delivery.sources.oci.registry import Registry
from forestay.delivery.sources.paths import SubmodulesNeeded, printable, too_large
from forestay.delivery.sources.programs import in_worker
from forestay.delivery.sources.web import Web, join_url, without_query

_FOREVER = float("inf")


class ChartArchive(NamedTuple):
    file: Path
    digest: str


class Sources:
    def __init__(self, cache_dir: Path, limits: Limits, allow_local: bool) -> None:
        self.limits = limits
        self.allow_local = allow_local
        self.flights = Flights(limits)
        self.cache = Cache(cache_dir, limits, self.flights)


class Fetcher(AsyncExitStack):
    """The folders that it returns are read-only, and last until it is closed.

    Closing it raises CacheDamaged if they were not whole, so act on what was read only after that.
    """

    def __init__(
        self, sources: Sources, permit: Permit, submodules: dict[str, set[str]] | None = None
    ) -> None:
        """`submodules` has the paths of those to fetch, by the URL of the outermost repository."""
        super().__init__()
        self.urls: list[str] = []
        self.answered_at = 0.0
        """When a remote gave the newest answer that this has used, which may have been to someone else."""
        self._sources = sources
        self._cache = sources.cache
        self._permit = permit
        self._submodules = {} if submodules is None else submodules
        self._repositories: dict[Path, str] = {}

    def admit(self, url: str, role: str = "a URL") -> Location:
        return admit(url, self._note, self._sources.allow_local, role)

    async def scratch(self) -> Path:
        return await self.enter_async_context(self._cache.scratch())

    async def resolve(self, url: str, revision: str | None, credentials: Credentials, max_age: float) -> str:
        if self.admit(url).scheme == "oci":
            return await self._resolve_tag(url, revision or "latest", credentials, max_age)
        return await self._resolve_git(url, revision or "HEAD", credentials, max_age)

    async def checkout(self, url: str, revision: str, credentials: Credentials) -> Path:
        """`revision` is one that `resolve` gave."""

        async def pull(web: Web, target: Path) -> None:
            async with self._cache.scratch() as scratch:
                await Registry(url, web).pull_artifact(revision, scratch, target)

        is_oci = self.admit(url).scheme == "oci"
        if is_oci and DIGEST.fullmatch(revision):
            return (await self._cached(("layers", url, revision), credentials, pull)).files
        if is_oci or not COMMIT.fullmatch(revision):
            raise no_such_revision(url, revision)
        commits = {"": await self._commit(url, revision, credentials)}
        if wanted := self._submodules.get(url):
            await self._add_submodules(commits, "", wanted, credentials, 0)
        root = await self._assembled(url, commits) if len(commits) > 1 else commits[""].files / TREE
        self._repositories[root] = url
        return root

    def want(self, needed: SubmodulesNeeded) -> None:
        """Have the next Fetcher with the same `submodules` bring these too."""
        url = self._repositories.get(needed.root, "")
        wanted = self._submodules.setdefault(url, set())
        if not url or wanted.issuperset(needed.paths):
            raise Stalled(
                Reason.SOURCE_REFUSED,
                f"the render reads the submodule {printable(needed.paths[0])}, which has `update = none` "
                "or no URL in .gitmodules; correct that, or keep the render out of it",
            )
        wanted.update(needed.paths)
        if sum(map(len, self._submodules.values())) > MOST_SUBMODULES:
            raise Stalled(Reason.LIMIT_EXCEEDED, f"the render reads more than {MOST_SUBMODULES} submodules")

    async def _commit(self, url: str, commit: str, credentials: Credentials) -> Entry:
        return await self._cached(
            ("git", url, commit),
            credentials,
            lambda web, target: Git(web, self._cache).check_out(url, commit, target),
        )

    async def _add_submodules(
        self, commits: dict[str, Entry], parent: str, wanted: set[str], credentials: Credentials, depth: int
    ) -> None:
        for submodule in read_submodules(commits[parent].files):
            if (path := posixpath.join(parent, submodule.path)) not in wanted:
                continue
            name = f"the submodule {printable(path)}"
            if depth == DEEPEST_SUBMODULE:
                raise Stalled(Reason.SOURCE_REFUSED, f"{name} is inside {depth} other submodules")
            self.admit(submodule.url, f"the URL of {name}")
            try:
                commits[path] = await self._commit(submodule.url, submodule.commit, credentials)
            except Failure as failure:
                raise type(failure)(failure.reason, f"the render reads {name}, but {failure}") from None
            if sum(entry.size for entry in commits.values()) > self._sources.limits.checkout_bytes:
                raise too_large(f"the checkout with {name}", self._sources.limits)
            await self._add_submodules(commits, path, wanted, credentials, depth + 1)

    async def _assembled(self, url: str, commits: dict[str, Entry]) -> Path:
        folders = {path: entry.files for path, entry in commits.items()}

        async def fill(target: Path, permit: Permit) -> None:
            try:
                await in_worker(self._sources.limits, assemble, folders, target)
            finally:
                for entry in commits.values():  # or damage to one would be sealed into the whole
                    await self._cache.require_whole(entry)

        key = ("assembled", *(f"{path} {folder}" for path, folder in folders.items()))
        return (await self.enter_async_context(self._cache.use(key, url, self._note, fill))).files

    async def file(self, url: str, credentials: Credentials) -> Path:
        """Nothing tells whether a file has changed, so it is not cached."""
        file = await self.scratch() / "file"
        key = ("file", without_query(url), str(file))
        await self._shared(key, credentials, 0, lambda web: web.download(url, file, "the file"))
        return file

    async def chart(
        self, repository: str, name: str, version: str, credentials: Credentials, max_age: float
    ) -> ChartArchive:
        if repository.startswith("oci://"):
            return await self._oci_chart(first_chart_url(repository, name), version, credentials, max_age)
        entry = await self._find_chart(repository, name, version, credentials, max_age)
        url = join_url(f"{repository}/", entry.url)
        if url.startswith("oci://"):  # an index may point into a registry, with or without the tag
            url = url.removesuffix(f":{version}")
            return await self._oci_chart(url, version, credentials, max_age)

        async def download(web: Web, target: Path) -> None:
            digest = await web.download(url, target / "chart.tgz", "a chart")
            if entry.digest not in ("", digest):
                message = f"{without_query(url)} does not match its digest in the repository's index"
                raise Retryable(Reason.SOURCE_UNREACHABLE, message)
            (target / "digest").write_text(digest)

        key = ("chart", without_query(url), name, version, entry.digest)
        folder = (await self._cached(key, credentials, download)).files
        return ChartArchive(folder / "chart.tgz", (folder / "digest").read_text())

    async def _find_chart(
        self, repository: str, name: str, version: str, credentials: Credentials, max_age: float
    ) -> IndexEntry:
        url = first_chart_url(repository, name)

        async def read(web: Web) -> Index:
            async with self._cache.scratch() as scratch:
                await web.download(url, scratch / "index", "a chart index")
                return await in_worker(web.limits, read_index, scratch / "index", url, web.limits)

        for age in _ages(max_age):
            index = await self._shared(("index", url), credentials, age, read)
            if entry := index.get(index_key(name, version)):
                return entry
        message = f"{repository} has no version {version} of a chart named {name}; check both"
        raise Retryable(Reason.REVISION_NOT_FOUND, message)

    async def _oci_chart(
        self, url: str, version: str, credentials: Credentials, max_age: float
    ) -> ChartArchive:
        self.admit(url, "a chart's URL")
        digest = await self._resolve_tag(url, version.replace("+", "_"), credentials, max_age)
        entry = await self._cached(
            ("oci-chart", url, digest),
            credentials,
            lambda web, target: Registry(url, web).pull_chart(digest, target / "chart.tgz"),
        )
        return ChartArchive(entry.files / "chart.tgz", digest)

    async def _resolve_tag(self, url: str, tag: str, credentials: Credentials, max_age: float) -> str:
        if DIGEST.fullmatch(tag):
            return tag
        if not OCI_TAG.fullmatch(tag):
            raise Retryable(Reason.REVISION_NOT_FOUND, f"a revision of {url} must be a tag or a digest")
        return await self._shared(
            ("tag", url, tag), credentials, max_age, lambda web: Registry(url, web).resolve(tag)
        )

    async def _resolve_git(self, url: str, revision: str, credentials: Credentials, max_age: float) -> str:
        if COMMIT.fullmatch(revision.lower()):
            return revision.lower()
        is_hash = SHORT_COMMIT.fullmatch(revision)
        for age in (max_age,) if is_hash else _ages(max_age):
            refs = await self._shared(
                ("refs", url), credentials, age, lambda web: Git(web, self._cache).list_refs(url)
            )
            if commit := find_ref(refs, url, revision):
                return commit
        if not is_hash:
            raise no_such_revision(url, revision)
        return await self._shared(
            ("expand", url, revision),
            credentials,
            _FOREVER,
            lambda web: Git(web, self._cache).expand(url, revision),
        )

    def _note(self, url: str) -> None:
        self._permit(url)
        if url not in self.urls:
            self.urls.append(url)

    def _web(self, credentials: Credentials, permit: Permit) -> Web:
        return Web(credentials, permit, self._sources.allow_local, self._sources.limits)

    async def _shared(
        self,
        key: tuple[str, ...],
        credentials: Credentials,
        max_age: float,
        work: Callable[[Web], Awaitable[Answer]],
    ) -> Answer:
        """`key` is a kind of work, its URL, and whatever else tells it apart."""

        async def ask(permit: Permit) -> tuple[Answer, float]:
            return await work(self._web(credentials, permit)), time.monotonic()

        answer, at = await self._sources.flights.join(
            (*key, credentials.key), key[1], self._note, ask, max_age
        )
        self.answered_at = max(self.answered_at, at)
        return answer

    async def _cached(
        self, key: tuple[str, ...], credentials: Credentials, fill: Callable[[Web, Path], Awaitable[None]]
    ) -> Entry:
        whole_key = (*key, credentials.key, str(self._sources.allow_local))
        entry = self._cache.use(
            whole_key, key[1], self._note, lambda target, permit: fill(self._web(credentials, permit), target)
        )
        return await self.enter_async_context(entry)


def _ages(max_age: float) -> tuple[float, ...]:
    """What an older listing lacks may have been pushed since."""
    return (max_age, FAILURE_SECONDS) if max_age > FAILURE_SECONDS else (max_age,)
