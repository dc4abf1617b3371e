"""Choose files as Flux's `.sourceignore` and Argo CD's `directory` options do."""

import os
import re
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from forestay.api.reasons import Reason
from forestay.api.text import decode_text
from forestay.delivery.failures import Stalled
from forestay.delivery.sources.paths import find_file

_BRACES = re.compile(r"(?<!\\)\{([^{}]*)\}")
_MOST_CHOICES = 1000


class DirectoryOptions(NamedTuple):
    """`source.directory` as plain values, since a worker that loads the models is slow to start."""

    recurse: bool = True
    include: str | None = None
    exclude: str | None = None


class _Rule(NamedTuple):
    steps: tuple[str, ...]
    """Patterns for the names in a path, from the repository's root."""
    is_for_folders: bool
    includes: bool


class SourceIgnore:
    """The last rule that matches a file or a folder above it decides. Unlike Git, Flux lets a rule bring
    back a file whose folder is left out.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._rules_in = cache(self._read_rules)

    def skips(self, path: str, is_folder: bool) -> bool:
        """A folder is skipped only if no rule could bring back something in it."""
        names = tuple(name for name in path.split("/") if name not in ("", "."))
        rules = self._rules_in(names[:-1])
        for rule in reversed(rules):
            if _matches(rule.steps, names, is_folder or not rule.is_for_folders):
                return not (rule.includes or (is_folder and any(each.includes for each in rules)))
        return False

    def _read_rules(self, folder: tuple[str, ...]) -> list[_Rule]:
        rules = list(self._rules_in(folder[:-1])) if folder else []
        path = "/".join([*folder, ".sourceignore"])
        if os.path.lexists(self._root / path):
            text = decode_text((self._root / find_file(self._root, path, "this link")).read_bytes())
            here = tuple(re.sub(r"([*?\[\\])", r"\\\1", name) for name in folder)
            rules += [_rule(line, here) for line in text.splitlines() if line.strip() and line[0] != "#"]
        return rules


def _rule(line: str, folder: tuple[str, ...]) -> _Rule:
    pattern = (line if line.endswith("\\ ") else line.rstrip(" ")).removeprefix("!")
    steps = [step for step in pattern.split("/") if step]
    anywhere = () if "/" in pattern.removesuffix("/") else ("**",)
    return _Rule((*folder, *anywhere, *steps), pattern.endswith("/"), line.startswith("!"))


def _matches(steps: tuple[str, ...], names: tuple[str, ...], may_take_all: bool) -> bool:
    """Whether the steps match the path's first names."""
    taken = {0}
    for index, step in enumerate(steps):
        if step == "**" and index < len(steps) - 1:
            taken = set(range(min(taken), len(names))) if taken else taken
        else:
            taken = {at + 1 for at in taken if at < len(names) and _fits(names[at], step)}
    return any(may_take_all or count < len(names) for count in taken)


def _fits(text: str, pattern: str) -> bool:
    escaped = re.sub(r"\\(.)", lambda found: f"[{found[1]}]" if found[1] in "*?[" else found[1], pattern)
    return fnmatchcase(text, escaped.replace("[^", "[!"))


def is_chosen(directory: DirectoryOptions, path: str) -> bool:
    """`path` is a file's, from the source's folder."""
    if directory.exclude and any(_fits(path, each) for each in _choices(directory.exclude)):
        return False
    return not directory.include or any(_fits(path, each) for each in _choices(directory.include))


def _choices(pattern: str) -> list[str]:
    done, ahead = [], [pattern]
    while ahead:
        if found := _BRACES.search(text := ahead.pop()):
            ahead += [text[: found.start()] + each + text[found.end() :] for each in found[1].split(",")]
        else:
            done.append(text)
        if len(done) + len(ahead) > _MOST_CHOICES:
            message = f"a pattern in source.directory has more than {_MOST_CHOICES} choices"
            raise Stalled(Reason.LIMIT_EXCEEDED, message)
    return done
