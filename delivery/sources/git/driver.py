"""Fetch a revision of a Git repository, with the submodules that the render has asked for."""

import asyncio
import math
import posixpath
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from forestay.api.keys.public_key import PublicKey
from forestay.api.reasons import Reason
from forestay.api.signatures import Examined
from forestay.delivery.failures import Failure, Retryable, Stalled
from forestay.delivery.sources.cache import Entry
from forestay.delivery.sources.driver import Driver, Fetched
from forestay.delivery.sources.fetcher import IsEnough, Remote, listing_ages
from forestay.delivery.sources.flights import FAILURE_SECONDS, Permit
from forestay.delivery.sources.git.commands import (
    COMMIT_OBJECT,
    check_out,
    expand,
    list_refs,
    no_such_revision,
    read_tag,
)
from forestay.delivery.sources.git.signatures import Signed, examine, signed_commit, signed_tag
from forestay.delivery.sources.git.submodules import TREE, assemble, read_submodules
from forestay.delivery.sources.paths import printable, too_large
from forestay.delivery.sources.programs import in_worker

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SHORT_COMMIT = re.compile(r"[0-9a-f]{7,39}")
_DEEPEST_SUBMODULE = 8
_MOST_TAGS = 5


@dataclass(frozen=True)
class Git(Driver):
    remote: Remote

    async def resolve(self, revision: str | None, max_age: float) -> str:
        url, revision = self.remote.url, revision or "HEAD"
        if _COMMIT.fullmatch(revision.lower()):
            return revision.lower()
        is_hash = _SHORT_COMMIT.fullmatch(revision)
        for age in (max_age,) if is_hash else listing_ages(max_age):
            refs = await self.remote.ask(("refs",), age, partial(list_refs, url))
            if commit := _find_ref(refs, url, revision):
                return commit
        if not is_hash:
            raise no_such_revision(url, revision)
        return await self.remote.ask(("expand", revision), math.inf, partial(expand, url, revision))

    async def fetch(self, revision: str | None, max_age: float) -> Fetched:
        fetcher, url, commit = self.remote.fetcher, self.remote.url, await self.resolve(revision, max_age)
        commits = {
            "": await _commit(self.remote._replace(asked_for=self.remote.asked_for or revision), commit)
        }
        if wanted := fetcher.submodules.get(url):
            await self._add_submodules(commits, "", wanted, 0)
        root = await self._assembled(commits) if len(commits) > 1 else commits[""].files / TREE
        fetcher.checkouts[root] = url
        return Fetched(root, commit)

    async def _add_submodules(
        self, commits: dict[str, Entry], parent: str, wanted: set[str], depth: int
    ) -> None:
        limits = self.remote.fetcher.sources.limits
        for submodule in read_submodules(commits[parent].files):
            if (path := posixpath.join(parent, submodule.path)) not in wanted:
                continue
            name = f"the submodule {printable(path)}"
            if depth == _DEEPEST_SUBMODULE:
                raise Stalled(Reason.SOURCE_REFUSED, f"{name} is inside {depth} other submodules")
            self.remote.fetcher.admit(submodule.url, f"the URL of {name}")
            try:
                commits[path] = await _commit(
                    Remote(self.remote.fetcher, submodule.url, self.remote.credentials), submodule.commit
                )
            except Failure as failure:
                raise failure.reworded(f"the render reads {name}, but {failure}") from None
            if sum(entry.size for entry in commits.values()) > limits.checkout_bytes:
                raise too_large(f"the checkout with {name}", limits)
            await self._add_submodules(commits, path, wanted, depth + 1)

    async def _assembled(self, commits: dict[str, Entry]) -> Path:
        folders, sources = {path: entry.files for path, entry in commits.items()}, self.remote.fetcher.sources

        async def fill(target: Path, permit: Permit) -> None:
            try:
                await in_worker(sources.limits, assemble, folders, target)
            finally:
                for entry in commits.values():  # a copy of a damaged commit would later pass as intact
                    await sources.cache.require_whole(entry)

        key = ("assembled", *(f"{path} {folder}" for path, folder in folders.items()))
        return (await self.remote.fetcher.cached(key, self.remote.url, fill)).files


async def _commit(remote: Remote, commit: str) -> Entry:
    keeps_object = remote.fetcher.rules.signs_sources
    fill = partial(check_out, remote.url, commit, keeps_object)
    entry = await remote.cached("git-with-object" if keeps_object else "git", commit, fill=fill)
    # A repository that has been renamed answers under its old name too, so the rules of both apply.
    for url in dict.fromkeys([remote.url, *entry.urls]) if keeps_object else ():
        named_by = remote.named_by if url == remote.url else ()
        signers = partial(_signers, remote, commit, entry)
        await remote._replace(url=url, named_by=named_by).require_signed(commit, signers)
    return entry


async def _signers(
    remote: Remote, commit: str, entry: Entry, keys: list[PublicKey], is_enough: IsEnough
) -> Examined:
    """Those of the commit and, if they are not enough, those of a tag that points to it."""
    url, data = remote.url, await asyncio.to_thread((entry.files / COMMIT_OBJECT).read_bytes)

    async def look_at(signed: Signed) -> Examined:
        return await examine(url, signed, keys, await remote.fetcher.scratch(), remote.fetcher.sources.limits)

    found = await look_at(signed_commit(commit, data))
    if is_enough(found):
        return found
    refs = await remote.ask(("refs",), FAILURE_SECONDS, partial(list_refs, url))
    for name, object_id in _tags_of(refs, commit, remote.asked_for):
        data = await remote.ask(("tag", name, object_id), math.inf, partial(read_tag, url, name, object_id))
        if tag := signed_tag(commit, name, data):
            of_tag = await look_at(tag)
        else:
            of_tag = Examined(cause=f"the tag {name} was made for another name or commit")
        causes = ", and ".join(filter(None, (found.cause, of_tag.cause)))
        found = Examined(signers=[*found.signers, *of_tag.signers], cause=causes or None)
        if is_enough(found):
            break
    return found


def _tags_of(refs: bytes, commit: str, asked_for: str | None) -> list[tuple[str, str]]:
    """The names and objects of a commit's annotated tags. If a tag was asked for, no other counts."""
    annotated = re.findall(rb"(?m)^(\w+)\trefs/tags/(\S+)\n%s\trefs/tags/\2\^\{\}$" % commit.encode(), refs)
    tags = [(name.decode(errors="replace"), object_id.decode()) for object_id, name in annotated]
    asked = (asked_for or "").removeprefix("refs/tags/")
    if asked and f"\trefs/tags/{asked}\n".encode() in refs:
        return [each for each in tags if each[0] == asked]
    return tags[-_MOST_TAGS:]


def _find_ref(refs: bytes, url: str, revision: str) -> str | None:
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
        problem = f"{revision} is both a branch and a tag in {url}"
        advice = f"write refs/heads/{revision} or refs/tags/{revision}"
        raise Retryable(Reason.REVISION_NOT_FOUND, f"{problem}; {advice}")
    return branch or tag
