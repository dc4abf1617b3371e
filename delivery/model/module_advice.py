"""Reword advice for a Platform's child Application, whose spec nobody but the Platform may change.

Delivery words its messages for an ordinary Application, and stores them so, since a child becomes one when
its Platform is deleted. They are reworded on their way out. The table matches whole phrases, because a
message may also quote the cluster on some other object's `spec.source`.
"""

import re
from typing import Any, TypeVar

from forestay.api.calls import Diff
from forestay.api.model import Model
from forestay.api.reasons import Reason
from forestay.delivery.model.unit import Unit

M = TypeVar("M", bound=Model)

_PHRASES = {
    # What the Platform takes from the Module, or from its own spec.
    r"(?<!'s )\bspec\.allow\.": "the Module's spec.allow.",
    r"This block in spec permits": "This block in the Module's spec permits",
    r"(?<![\w./-])source\.(?=(path|chart|releaseFile)\b)": "the Module's spec.source.",
    r"(?<!'s )\bspec\.destination\.namespace\b": "the Module's spec.namespace",
    r"(?<!'s )\bspec\.destination\.cluster\b": "the Platform's spec.destination.cluster",
    r"spec\.syncPolicy\.timeout: ": "the Platform's spec.stability.maxWaitSeconds: ",
    r"can pass a stabilityWindow of": "can pass a window of",
    # What cannot be set for a module at all.
    r"check spec\.source, or set spec\.syncPolicy\.allowEmpty": "check its values and source",
    r"(if no other owns it, )?set spec\.syncPolicy\.adopt( to take it)?": (
        "a module adopts nothing, so delete it once nothing needs it"
    ),
    r"needs spec\.syncPolicy\.prune\w*(, which defaults to prune)?": "is left to an administrator",
    r"\nTo leave the objects as they are, set spec\.syncPolicy\.deletionPolicy to orphan\.": "",
    r", or set deletionPolicy to orphan": "",
    r"\n?This block in spec gives the consent:\n  syncPolicy:(\n    \w+: true)*": "",
    r"To have it deleted and made again, annotate it \S+ \"true\"\. Or give it a new name": (
        "Delete it to have it made again, or keep to a version and values that leave the field as it is"
    ),
    r"Commit a fix, or sync with overrideHold \(--override-hold\)\.": (
        "A namespace admin can change its version in the Platform, or its values with a ModulePatch."
    ),
}

_ABOUT_THE_SOURCE = frozenset(
    {
        Reason.AUTHENTICATION_FAILED,
        Reason.EMPTY_RENDER,
        Reason.INCOMPATIBLE,
        Reason.INVALID_MANIFEST,
        Reason.NOT_ALLOWED,
        Reason.PATH_NOT_FOUND,
        Reason.REFERENCE_NOT_FOUND,
        Reason.RENDER_FAILED,
        Reason.REVISION_NOT_FOUND,
        Reason.SOURCE_REFUSED,
        Reason.UNKNOWN_KIND,
    }
)
"""Their advice is to mend a file, a value or a field of the source, in too many ways to list."""
_WHO_CAN = (
    "\nA namespace admin sets this module's version in the Platform, and its values in a ModulePatch. "
    "Its source and allow are in the Module, which a cluster administrator edits."
)

_PROSE_FIELDS = ("error", "message", "reason", "refusal", "warnings")


def for_module(text: str, reason: str | None = None) -> str:
    """With the `reason` of a failure, it also says who can change the source. Rewording twice is harmless."""
    for phrase, replacement in _PHRASES.items():
        text = re.sub(phrase, replacement, text)
    return text + _WHO_CAN if reason in _ABOUT_THE_SOURCE and _WHO_CAN not in text else text


def advised(unit: Unit, shown: M) -> M:
    """A status, diff or list of resources, with advice that suits the unit. Manifests stay as they are."""
    if not unit.platform:
        return shown
    reworded: M = _reworded(shown, is_prose=False)
    if isinstance(reworded, Diff) and reworded.error:
        return reworded.model_copy(update={"error": for_module(reworded.error, reworded.reason)})
    return reworded


def _reworded(value: Any, *, is_prose: bool) -> Any:
    """Models are copied, since a status shares some with the ledger. Fields that are not set stay so."""
    if isinstance(value, Model):
        fields = value.model_fields_set
        new = {name: _reworded(getattr(value, name), is_prose=name in _PROSE_FIELDS) for name in fields}
        return value.model_copy(update=new)
    if isinstance(value, list):
        return [_reworded(each, is_prose=is_prose) for each in value]
    return for_module(value) if is_prose and isinstance(value, str) else value
