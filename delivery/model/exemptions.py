"""What Flux's annotations say about writing an object. `other_tools.py` has their spellings."""

from forestay.api.model import Json
from forestay.delivery.model.other_tools import Effect, asks_for


def is_switched_off(body: Json) -> bool:
    return bool(asks_for(body, Effect.SWITCH_OFF))


def is_only_created(manifest: Json) -> bool:
    return bool(asks_for(manifest, Effect.ONLY_CREATE))


def is_paused(manifest: Json, live: Json) -> bool:
    """Whether a Flux annotation pauses the live object, and the manifest does not explicitly enable it."""
    return is_switched_off(live) and not asks_for(manifest, Effect.SWITCH_ON)


def may_drift(body: Json) -> bool:
    """Whether drift detection is off, so the object is written only when its manifest changes."""
    return bool(asks_for(body, Effect.MAY_DRIFT))


def keeps_edits(body: Json) -> bool:
    """Whether Flux's `ssa: merge` asks to keep the fields that people added with kubectl."""
    return bool(asks_for(body, Effect.KEEP_EDITS))
