"""Fetch a submodule only once a render reads from it.

A checkout has a placeholder where each submodule belongs. A render that reaches one stops with
`SubmodulesNeeded`, and starts again on a checkout that has it. So a submodule that no manifest needs is never
contacted, and one that is needed never reads as an empty folder, which would prune its objects.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled
from forestay.delivery.sources.paths import SUBMODULE_PLACEHOLDER, printable, resolve
from forestay.delivery.sources.trees import link_tree

TREE = "tree"
"""The folder of a cached commit that holds its files. The list of its submodules lies beside it."""
_LIST = "submodules.json"


class Submodule(NamedTuple):
    path: str
    url: str
    commit: str


def leave_placeholders(tree: Path, paths: list[str]) -> None:
    """Replace each submodule's empty folder with a link that raises SubmodulesNeeded when it is read."""
    for path in paths:
        if resolve(tree, path) != path:
            raise Stalled(Reason.SOURCE_REFUSED, f"the submodule {printable(path)} is behind a link")
    for path in paths:
        (tree / path).rmdir()
        (tree / path).symlink_to(SUBMODULE_PLACEHOLDER)


def write_submodules(commit: Path, submodules: list[Submodule]) -> None:
    (commit / _LIST).write_text(json.dumps(submodules))


def read_submodules(commit: Path) -> list[Submodule]:
    return [Submodule(*fields) for fields in json.loads((commit / _LIST).read_bytes())]


def assemble(commits: Mapping[str, Path], target: Path) -> None:
    """Put each cached commit at its path. A parent must come before its submodules."""
    for path, commit in commits.items():
        if path:
            (target / path).unlink()
        link_tree(commit / TREE, target / path)
