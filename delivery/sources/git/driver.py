"""Resolve revisions and check out commits.

Each commit is fetched without history into a repository of its own, which is thrown away. Nothing that git
could leave half-written, and no setting or hook, is ever used twice.
"""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable
from forestay.delivery.sources.cache import Cache
from forestay.delivery.sources.git.remote import GitRemote
from forestay.delivery.sources.git.submodules import TREE, Submodule, leave_placeholders, write_submodules
from forestay.delivery.sources.git.tree import measure_tree, submodule_url
from forestay.delivery.sources.paths import Budget
from forestay.delivery.sources.programs import in_worker
from forestay.delivery.sources.web import Web

COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
SHORT_COMMIT = re.compile(r"[0-9a-f]{7,39}")

_FETCH = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"]
_NOT_BY_HASH = re.compile(
    r"not our ref|unadvertised object|does not support shallow|couldn't find remote ref"
)
# These outrank a repository's .gitattributes, so files come out exactly as they were committed.
_ATTRIBUTES = "* -text -eol -ident -filter -working-tree-encoding\n"


def find_ref(refs: bytes, url: str, revision: str) -> str | None:
    """Look a name up in what `git ls-remote` printed."""

    def commit_of(ref: str) -> str | None:
        for suffix in ("^{}", ""):  # an annotated tag is listed twice
            if (end := refs.find(f"\t{ref}{suffix}\n".encode())) > 0:
                return refs[refs.rfind(b"\n", 0, end) + 1 : end].decode()
        return None

    if revision == "HEAD" or revision.startswith("refs/"):
        return commit_of(revision)
    branch, tag = commit_of(f"refs/heads/{revision}"), commit_of(f"refs/tags/{revision}")
    if branch and tag and branch != tag:
        raise Retryable(
            Reason.REVISION_NOT_FOUND,
            f"{revision} is both a branch and a tag in {url}; "
            f"write refs/heads/{revision} or refs/tags/{revision}",
        )
    return branch or tag


def no_such_revision(url: str, revision: str) -> Retryable:
    if revision == "HEAD":
        return Retryable(Reason.REVISION_NOT_FOUND, f"{url} has no default branch; push one, or set revision")
    return Retryable(
        Reason.REVISION_NOT_FOUND, f"{url} has no branch, tag or commit {revision}; check revision"
    )


@dataclass(frozen=True)
class Git:
    web: Web
    cache: Cache

    async def list_refs(self, url: str) -> bytes:
        async with self.cache.scratch() as folder:
            remote = self._remote(url, folder)
            outcome = await remote.contact(["ls-remote"])
            if not outcome.code and not outcome.output:
                await remote.require_git_server()
            if outcome.code:
                raise remote.failure(outcome)
        return outcome.output

    async def expand(self, url: str, short_commit: str) -> str:
        """Servers know commits only by their full hashes, so this fetches all of the history."""
        async with self.cache.scratch() as folder:
            remote = self._remote(url, folder)
            await _fetch_history(remote)
            return await _verify(remote, short_commit)

    async def check_out(self, url: str, commit: str, target: Path) -> None:
        """Write the commit's files and the list of its submodules, which are not fetched here."""
        tree = target / TREE
        tree.mkdir()
        async with self.cache.scratch() as folder:
            remote = self._remote(url, folder, sha256=len(commit) == 64)
            await _fetch_commit(remote, commit)
            listing = remote.expect_success(await remote.local("ls-tree", "-r", "-t", "-l", "-z", commit))
            size, pinned = await in_worker(self.web.limits, measure_tree, listing)
            Budget(self.web.limits, f"the checkout of {url}").spend(size)
            remote.expect_success(
                await remote.local(f"--work-tree={tree}", "read-tree", "-u", "--reset", commit)
            )
            urls = await _submodule_urls(remote, commit) if pinned else {}
        leave_placeholders(tree, [path for path, _ in pinned])
        write_submodules(
            target,
            [Submodule(path, submodule_url(url, urls[path]), at) for path, at in pinned if path in urls],
        )

    def _remote(self, url: str, folder: Path, sha256: bool = False) -> GitRemote:
        for name in ("objects", "refs", "info"):
            (folder / "git" / name).mkdir(parents=True)
        object_format = "[extensions]\nobjectFormat = sha256\n" if sha256 else ""
        (folder / "git/config").write_text(f"[core]\nrepositoryFormatVersion = 1\n{object_format}")
        (folder / "git/HEAD").write_text("ref: refs/heads/unborn\n")
        (folder / "git/info/attributes").write_text(_ATTRIBUTES)
        return GitRemote(url, self.web, folder)


async def _fetch_commit(remote: GitRemote, commit: str) -> None:
    outcome = await remote.contact([*_FETCH, "--depth=1"], commit)
    if outcome.code and not _NOT_BY_HASH.search(outcome.errors):
        raise remote.failure(outcome)
    if outcome.code:
        await _fetch_history(remote)
        await _verify(remote, commit)


async def _fetch_history(remote: GitRemote) -> None:
    outcome = await remote.contact(
        _FETCH, "+refs/heads/*:refs/fetched/heads/*", "+refs/tags/*:refs/fetched/tags/*"
    )
    if outcome.code:
        raise remote.failure(outcome)


async def _verify(remote: GitRemote, commit: str) -> str:
    outcome = await remote.local("rev-parse", "--verify", "--quiet", f"{commit}^{{commit}}")
    if outcome.code:
        await remote.require_git_server()
        raise no_such_revision(remote.url, commit)
    return outcome.output.decode().strip()


async def _submodule_urls(remote: GitRemote, commit: str) -> dict[str, str]:
    outcome = await remote.local(
        "config", "--no-includes", "--null", "--list", f"--blob={commit}:.gitmodules"
    )
    pairs = (line.partition("\n") for line in outcome.output.decode(errors="surrogateescape").split("\0"))
    settings = {key: value for key, _, value in pairs}
    sections = [key.removesuffix(".path") for key in settings if key.endswith(".path")]
    return {
        posixpath.normpath(settings[f"{section}.path"]): settings[f"{section}.url"]
        for section in sections
        if f"{section}.url" in settings and settings.get(f"{section}.update") != "none"
    }
