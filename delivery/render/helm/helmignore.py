"""A chart's `.helmignore`. Forestay applies it, so that an ignored file never causes a new render."""

import posixpath
from fnmatch import fnmatchcase


class HelmIgnore:
    def __init__(self, text: str) -> None:
        lines = [line.strip() for line in text.splitlines()]
        self._rules = [line for line in lines if line and not line.startswith("#")]
        if any("**" in rule for rule in self._rules):
            raise ValueError("Helm does not support ** in a rule")
        self._rules.append("templates/.?*")

    def ignores(self, path: str, is_folder: bool) -> bool:
        # Unlike in Git, a rule with `!` ignores everything that it does not match.
        return any(
            _matches(rule.removeprefix("!"), path, is_folder) != rule.startswith("!") for rule in self._rules
        )


def _matches(rule: str, path: str, is_folder: bool) -> bool:
    if rule.endswith("/") and not is_folder:
        return False
    rule = rule.removesuffix("/").replace("[^", "[!")
    patterns = rule.removeprefix("/").split("/")
    names = path.split("/") if "/" in rule else [posixpath.basename(path)]
    return len(patterns) == len(names) and all(map(fnmatchcase, names, patterns))
