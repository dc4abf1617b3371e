"""List a repository's refs and check out its commits, with the git program.

Each commit is fetched without history into a repository of its own, which is thrown away. Nothing that git
could leave half-written, and no setting or hook, is ever used twice.
"""

import posixpath
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable
from forestay.delivery.sources.git.remote import GitRemote
from forestay.delivery.sources.git.submodules import TREE, measure_tree, write_submodules
from forestay.delivery.sources.paths import Budget
from forestay.delivery.sources.programs import in_worker
from forestay.delivery.sources.web import Web

COMMIT_OBJECT = "commit"
"""The file of a cached commit that holds its signature. Git has checked it against the commit's hash."""

_LARGEST_SIGNED_OBJECT = 2**20
_FETCH = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"]
_NOT_BY_HASH = re.compile(
    r"not our ref|unadvertised object|does not support shallow|couldn't find remote ref"
)
# These outrank a repository's .gitattributes, so files come out exactly as they were committed.
_ATTRIBUTES = "* -text -eol -ident -filter -working-tree-encoding\n"


def no_such_revision(url: str, revision: str) -> Retryable:
    if revision == "HEAD":
        return Retryable(Reason.REVISION_NOT_FOUND, f"{url} has no default branch; push one, or set revision")
    message = f"{url} has no branch, tag or commit {revision}; check revision"
    return Retryable(Reason.REVISION_NOT_FOUND, message)


async def list_refs(url: str, web: Web) -> bytes:
    async with _empty_repository(url, web) as remote:
        outcome = await remote.contact(["ls-remote"])
        if not outcome.output:
            await remote.require_git_server()
    return outcome.output


async def expand(url: str, short_commit: str, web: Web) -> str:
    """Servers know commits only by their full hashes, so this fetches all of the history."""
    async with _empty_repository(url, web) as remote:
        return await _find_in_history(remote, short_commit)


async def read_tag(url: str, name: str, object_id: str, web: Web) -> bytes:
    """An annotated tag's object. Not every server gives one by its hash, so it is fetched by its name."""
    async with _empty_repository(url, web, sha256=len(object_id) == 64) as remote:
        if (await remote.contact([*_FETCH, "--depth=1"], f"refs/tags/{name}", tolerated=_NOT_BY_HASH)).code:
            await _find_in_history(remote, object_id)
        return await _signed_object(remote, "tag", object_id)


async def _signed_object(remote: GitRemote, kind: str, object_id: str) -> bytes:
    outcome = await remote.local("cat-file", kind, object_id)
    if outcome.code:
        raise no_such_revision(remote.url, object_id)
    return outcome.output if len(outcome.output) <= _LARGEST_SIGNED_OBJECT else b""


async def check_out(url: str, commit: str, keeps_object: bool, web: Web, target: Path) -> None:
    """Write the commit's files and the list of its submodules, which are not fetched here."""
    tree = target / TREE
    tree.mkdir()
    async with _empty_repository(url, web, sha256=len(commit) == 64) as remote:
        if (await remote.contact([*_FETCH, "--depth=1"], commit, tolerated=_NOT_BY_HASH)).code:
            await _find_in_history(remote, commit)
        listing = await remote.output_of("ls-tree", "-r", "-t", "-l", "-z", commit)
        size, pinned = await in_worker(web.limits, measure_tree, listing)
        Budget(web.limits, f"the checkout of {url}").spend(size)
        await remote.output_of(f"--work-tree={tree}", "read-tree", "-u", "--reset", commit)
        urls = await _submodule_urls(remote, commit) if pinned else {}
        if keeps_object:
            (target / COMMIT_OBJECT).write_bytes(await _signed_object(remote, "commit", commit))
    write_submodules(target, url, pinned, urls)


@asynccontextmanager
async def _empty_repository(url: str, web: Web, sha256: bool = False) -> AsyncIterator[GitRemote]:
    async with web.cache.scratch() as folder:
        for name in ("objects", "refs", "info"):
            (folder / "git" / name).mkdir(parents=True)
        object_format = "[extensions]\nobjectFormat = sha256\n" if sha256 else ""
        (folder / "git/config").write_text(f"[core]\nrepositoryFormatVersion = 1\n{object_format}")
        (folder / "git/HEAD").write_text("ref: refs/heads/unborn\n")
        (folder / "git/info/attributes").write_text(_ATTRIBUTES)
        yield GitRemote(url, web, folder)


async def _find_in_history(remote: GitRemote, commit: str) -> str:
    await remote.contact(_FETCH, "+refs/heads/*:refs/fetched/heads/*", "+refs/tags/*:refs/fetched/tags/*")
    outcome = await remote.local("rev-parse", "--verify", "--quiet", f"{commit}^{{commit}}")
    if outcome.code:
        await remote.require_git_server()
        raise no_such_revision(remote.url, commit)
    return outcome.output.decode().strip()


async def _submodule_urls(remote: GitRemote, commit: str) -> dict[str, str]:
    blob = f"--blob={commit}:.gitmodules"
    outcome = await remote.local("config", "--no-includes", "--null", "--list", blob)
    pairs = (line.partition("\n") for line in outcome.output.decode(errors="surrogateescape").split("\0"))
    settings = {key: value for key, _, value in pairs}
    sections = [key.removesuffix(".path") for key in settings if key.endswith(".path")]
    return {
        posixpath.normpath(settings[f"{section}.path"]): settings[f"{section}.url"]
        for section in sections
        if f"{section}.url" in settings and settings.get(f"{section}.update") != "none"
    }
