"""Kustomize's spellings of what lies outside the repository."""

import re
from typing import NamedTuple
from urllib.parse import parse_qs

from forestay.delivery.render.plain import MANIFEST_ENDINGS

_REMOTE = re.compile(r"(git::)?([a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+[:/]|github\.com[/:])", re.IGNORECASE)
_SERVER = re.compile(r"[a-z][a-z0-9+.-]*://[^/]*/?|[^:]*:/?", re.IGNORECASE)
# Where the repository's name ends, in the order that Kustomize tries.
_REPOSITORY_ENDS = (
    r"(.*?_git/[^/]+)(.*)",
    r"(.*?)//(.*)",
    r"(.*?\.git)(/.*|)",
    r"([^/]+/[^/]+)(.*)",
    r"(.*)()",
)


class Remote(NamedTuple):
    url: str
    is_git: bool
    revision: str | None = None


def is_remote(reference: str) -> bool:
    return bool(_REMOTE.match(reference))


def parse_remote(reference: str, may_be_folder: bool) -> tuple[Remote, str]:
    """What to fetch, and for a repository the folder in it."""
    address, _, query = reference.removeprefix("git::").partition("?")
    address = re.sub(r"^github\.com[/:]", "https://github.com/", address)
    is_file = address.startswith(("https://", "http://")) and address.lower().endswith(MANIFEST_ENDINGS)
    server = _SERVER.match(address)
    if is_file or not may_be_folder or not server:
        return Remote(reference, is_git=False), ""
    path = address[server.end() :]
    repository, folder = next(
        found for end in _REPOSITORY_ENDS if (found := re.fullmatch(end, path, re.S))
    ).groups()
    options = parse_qs(query)
    revision = options.get("ref") or options.get("version")
    return Remote(server[0] + repository, True, revision[0] if revision else None), folder.strip("/") or "."
