"""Keep every path inside its checkout.

Links are followed here, step by step, and never by the kernel. So the answer does not depend on what lies
outside the checkout, and a path that goes out and comes back is refused too.
"""

import os
import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path

from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.text import escape_line
from forestay.delivery.failures import Stalled, over_limit

# What a file or folder costs beside its content, so that a limit in bytes also bounds their number.
ENTRY_BYTES = 2048
_MOST_LINKS = 40
# Far beyond any real repository, and well within what Python's recursive functions for folders can handle.
_DEEPEST_FOLDER = 100
SUBMODULE_PLACEHOLDER = "/submodule-not-fetched"
"""The target of a link that stands where a submodule belongs."""


class SubmodulesNeeded(Exception):
    """A read reached submodules that its checkout lacks. The Renderer fetches them and tries again."""

    def __init__(self, root: Path, paths: list[str]) -> None:
        super().__init__(root, paths)
        self.root = root
        self.paths = paths


class Budget:
    """Counts the bytes of one checkout, archive or chart, and raises past the limit checkout-bytes."""

    def __init__(self, limits: Limits, subject: str) -> None:
        self._limits = limits
        self._subject = subject
        self._spent = 0

    def spend(self, size: int) -> None:
        self._spent += size + ENTRY_BYTES
        if self._spent > self._limits.checkout_bytes:
            raise too_large(self._subject, self._limits)


def too_large(subject: str, limits: Limits) -> Stalled:
    return over_limit(f"{printable(subject)} is larger", limits, "checkout_bytes")


def check_depth(path: str) -> None:
    if path.count("/") > _DEEPEST_FOLDER:
        message = f"{printable(path[:60])}... is more than {_DEEPEST_FOLDER} folders deep; move or remove it"
        raise Stalled(Reason.LIMIT_EXCEEDED, message)


def resolve(root: Path, path: str) -> str:
    """The path from `root` without links, `.` or `..`. It need not exist. The root itself is `.`."""
    done: list[str] = []
    ahead = _steps(path, path)
    links = 0
    while ahead:
        step = ahead.pop()
        if step == "..":
            if not done:
                raise _leaves(path)
            done.pop()
            continue
        check_depth(here := "/".join([*done, step]))
        if not os.path.islink(f"{root}/{here}"):  # noqa: PTH114 (pathlib is slow, and raises for a long name)
            done.append(step)
            continue
        target = str((root / here).readlink())
        if target == SUBMODULE_PLACEHOLDER:
            raise SubmodulesNeeded(root, [here])
        links += 1
        if links > _MOST_LINKS:
            raise Stalled(Reason.SOURCE_REFUSED, f"{printable(path)} is behind a loop of links; remove one")
        ahead += _steps(target, path)
    return "/".join(done) or "."


def _steps(path: str, asked: str) -> list[str]:
    if path.startswith("/") or "\0" in path:
        raise _leaves(asked)
    return [step for step in reversed(path.split("/")) if step not in ("", ".")]


def _leaves(path: str) -> Stalled:
    message = f"{printable(path)} leads out of the repository; paths and links must stay inside"
    return Stalled(Reason.SOURCE_REFUSED, message)


def find_folder(root: Path, path: str, field: str) -> str:
    return _find(root, path, field, "folder", os.path.isdir)


def find_file(root: Path, path: str, field: str) -> str:
    return _find(root, path, field, "file", os.path.isfile)


def _find(root: Path, path: str, field: str, wanted: str, is_wanted: Callable[[Path], bool]) -> str:
    if is_wanted(root / (real := resolve(root, path))):
        return real
    problem = f"is not a {wanted}" if os.path.lexists(root / real) else "is not in this revision"
    raise Stalled(Reason.PATH_NOT_FOUND, f"{printable(posixpath.normpath(path))} {problem}; check {field}")


def walk(
    root: Path, folder: str, budget: Budget, skip: Callable[[str, bool], bool]
) -> Iterator[tuple[str, Path]]:
    """Each file under `folder` in order, as its path from there and its real place.

    `skip` is asked about each such path, and told whether it is a folder. A link that leads nowhere is an
    error whatever its name: it may have led to a folder, whose objects would then be pruned.
    """
    ahead: list[tuple[str, str, tuple[str, ...]]] = [("", resolve(root, folder), ())]
    needed: list[str] = []
    while ahead:
        name, path, parents = ahead.pop()
        try:
            real = follow(root, path)
        except SubmodulesNeeded as reached:  # go on, so that all of them are fetched in one round
            if not (skip(name, True) and (reached.paths == [path] or skip(name, False))):
                needed += reached.paths
            continue
        except Stalled:
            if skip(name, False) or skip(name, True):
                continue
            raise
        is_folder = os.path.isdir(root / real)  # noqa: PTH112
        if name and skip(name, is_folder):
            continue
        budget.spend(0)
        check_depth(name)
        if not is_folder:
            yield name, root / real
        elif real in parents:
            message = f"{printable(path)} is a link to a folder that holds it; remove the link"
            raise Stalled(Reason.SOURCE_REFUSED, message)
        else:
            for child in sorted((entry.name for entry in (root / real).iterdir()), reverse=True):
                ahead.append((posixpath.join(name, child), _join(real, child), (*parents, real)))
    if needed:
        raise SubmodulesNeeded(root, needed)


def follow(root: Path, path: str) -> str:
    """`resolve` for an entry of a folder that is resolved already."""
    if not os.path.islink(root / path):  # noqa: PTH114
        return path
    real = resolve(root, path)
    if not os.path.lexists(root / real):
        problem = f"{path} is a link to {real}, which is not in this revision; correct or remove the link"
        raise Stalled(Reason.PATH_NOT_FOUND, printable(problem))
    return real


def _join(folder: str, name: str) -> str:
    return name if folder == "." else f"{folder}/{name}"


def printable(path: str) -> str:
    """A file's name for a message. It may hold line breaks, or bytes that JSON cannot carry."""
    return escape_line(path.encode(errors="replace").decode())
