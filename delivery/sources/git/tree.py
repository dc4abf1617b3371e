"""Measure a commit and find its submodules, before any of its files are written."""

import os
import posixpath

from forestay.api.urls import split_server
from forestay.delivery.sources.paths import ENTRY_BYTES, check_depth


def measure_tree(listing: bytes) -> tuple[int, list[tuple[str, str]]]:
    """The size, and each submodule's path and commit, from `git ls-tree -r -t -l -z`."""
    total, submodules = 0, []
    for entry in listing.split(b"\0")[:-1]:
        details, _, path = entry.partition(b"\t")
        check_depth(os.fsdecode(path))
        _, kind, name, size = details.split()
        total += ENTRY_BYTES + (int(size) if size.isdigit() else 0)
        if kind == b"commit":
            submodules.append((os.fsdecode(path), name.decode()))
    return total, submodules


def submodule_url(parent: str, written: str) -> str:
    """A relative URL stays on its parent's server: one that climbs higher keeps a `..`, and is refused."""
    server, path = split_server(parent)
    if not server or not written.startswith(("./", "../")):
        return written
    return server + posixpath.normpath(posixpath.join(path, written))
