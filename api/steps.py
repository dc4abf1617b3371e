"""The identity of one step of an operation, as the ledger stores it."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict

from forestay.api.model import Model

StepAction = Literal["apply", "verify", "hook", "await", "clean", "prune", "label", "unknown"]


class StepKey(Model):
    """Says what a step does, not where it stands, so a change of the spec or of Forestay cannot shift it."""

    model_config = ConfigDict(frozen=True)

    action: StepAction
    stage: str | None = None
    release_wave: int = 0
    wave: int = 0
    occasion: str | None = None
    """The event or phase that a hook, or the clean-up or prune after it, belongs to, such as `pre-install`.

    For a verification of all objects, `pre-prune` or `post-prune`.
    """
    release: str | None = None
    """Whose hooks are cleaned up."""
    kind: str | None = None
    namespace: str | None = None
    name: str | None = None
    """With `kind` and `namespace`, the hook's object."""


_WAVES = r"(?: of release wave (?P<release_wave>-?\d+))?(?: in wave (?P<wave>-?\d+))?"
_SENTENCES: dict[StepAction, str] = {
    "apply": rf"apply (?P<stage>\w+){_WAVES}",
    "verify": f"verify{_WAVES}",
    "hook": r"(?P<occasion>\S+) hook (?P<kind>\S+) (?:(?P<namespace>[^/]+)/)?(?P<name>.+)",
    "clean": r"clean up the (?P<occasion>\S+) hooks of (?P<release>.+)",
    "prune": "prune",
}


def _migrated(stored: object) -> object:
    """Ledgers from before steps had keys name each step by a sentence."""
    if not isinstance(stored, str):
        return stored
    if stored == "prune the delete hooks":
        return StepKey(action="prune", occasion="post-delete")
    for action, pattern in _SENTENCES.items():
        if match := re.fullmatch(pattern, stored, re.DOTALL):
            parts = {name: text for name, text in match.groupdict().items() if text}
            waves = {name: int(text) for name, text in parts.items() if name.endswith("wave")}
            return StepKey.model_validate({"action": action, **parts, **waves})
    return StepKey(action="unknown", name=stored)  # no operation has such a step, so it is only kept


StoredStep = Annotated[StepKey, BeforeValidator(_migrated)]
