"""Every value that Argo CD and Flux read from an object's annotations, and what Forestay does about it.

Both tools pass over a value that they do not know. Forestay refuses it, since a misspelt `Prune=false` would
cost the object.
"""

from collections.abc import Iterator
from enum import Enum, auto

from forestay.api.hook_phases import (
    ARGO_DELETE_POLICY,
    ARGO_HOOK,
    DELETE_POLICIES,
    OF_DELETION,
    OF_EVERY_SYNC,
    SKIP,
    SYNC_FAIL,
    listed_in,
)
from forestay.api.model import Json
from forestay.kube.objects import dig

_ARGO, _FLUX = "argocd.argoproj.io", "kustomize.toolkit.fluxcd.io"


class Effect(Enum):
    USUAL = auto()
    """It asks for what Forestay does anyway, or the tool itself ignores it on an object."""
    HOOK = auto()
    KEEP = auto()
    PRUNE_LAST = auto()
    REPLACE = auto()
    """Delete and create it again when an immutable field changes."""
    OVERWRITE = auto()
    """Alone this is an apply. With `REPLACE`, it runs a Job or Pod again at every sync."""
    AWAIT_KIND = auto()
    EXTRANEOUS = auto()
    NO_HEALTH = auto()
    SWITCH_OFF = auto()
    SWITCH_ON = auto()
    ONLY_CREATE = auto()
    KEEP_EDITS = auto()
    MAY_DRIFT = auto()
    IN_RENDER = auto()
    """The step of the render that it switches off reads it."""


# A text in place of an effect says why the value is refused.
TABLE: dict[str, dict[str, Effect | str]] = {
    ARGO_HOOK: dict.fromkeys([*sorted(OF_EVERY_SYNC), SYNC_FAIL, *sorted(OF_DELETION), SKIP], Effect.HOOK),
    ARGO_DELETE_POLICY: dict.fromkeys(DELETE_POLICIES, Effect.HOOK),
    f"{_ARGO}/sync-options": {
        "Prune=false": Effect.KEEP,
        "Prune=confirm": Effect.KEEP,
        "Prune=true": Effect.USUAL,
        "Delete=false": Effect.KEEP,
        "Delete=confirm": Effect.KEEP,
        "Delete=true": Effect.USUAL,
        "PruneLast=true": Effect.PRUNE_LAST,
        "PruneLast=false": Effect.USUAL,
        "Force=true": Effect.REPLACE,
        "Force=false": Effect.USUAL,
        "Replace=true": Effect.OVERWRITE,
        "Replace=false": Effect.USUAL,
        "SkipDryRunOnMissingResource=true": Effect.AWAIT_KIND,
        "SkipDryRunOnMissingResource=false": Effect.USUAL,
        "Validate=false": Effect.USUAL,
        "Validate=true": Effect.USUAL,
        "ServerSideApply=true": Effect.USUAL,
        "ServerSideApply=false": "Forestay writes only by server-side apply",
        # Argo CD reads the rest only from an Application's syncPolicy.
        **{
            f"{option}={value}": Effect.USUAL
            for option in (
                "ApplyOutOfSyncOnly",
                "ClientSideApplyMigration",
                "CreateNamespace",
                "FailOnSharedResource",
                "RespectIgnoreDifferences",
            )
            for value in ("true", "false")
        },
        **{f"PrunePropagationPolicy={how}": Effect.USUAL for how in ("foreground", "background", "orphan")},
    },
    f"{_ARGO}/compare-options": {
        "IgnoreExtraneous": Effect.EXTRANEOUS,
        # Argo CD reads these only from an Application's own annotations.
        "ServerSideDiff=true": Effect.USUAL,
        "ServerSideDiff=false": Effect.USUAL,
        "IncludeMutationWebhook=true": Effect.USUAL,
        "IncludeMutationWebhook=false": Effect.USUAL,
    },
    f"{_ARGO}/ignore-healthcheck": {"true": Effect.NO_HEALTH, "false": Effect.USUAL},
    f"{_FLUX}/prune": {"disabled": Effect.KEEP, "enabled": Effect.USUAL},
    f"{_FLUX}/force": {"enabled": Effect.REPLACE, "disabled": Effect.USUAL},
    f"{_FLUX}/reconcile": {"disabled": Effect.SWITCH_OFF, "enabled": Effect.SWITCH_ON},
    f"{_FLUX}/ssa": {
        "Override": Effect.USUAL,
        "Merge": Effect.KEEP_EDITS,
        "IfNotPresent": Effect.ONLY_CREATE,
        "Ignore": Effect.SWITCH_OFF,
    },
    f"{_FLUX}/substitute": {"disabled": Effect.IN_RENDER, "enabled": Effect.USUAL},
    f"{_FLUX}/decrypt": {"disabled": Effect.IN_RENDER, "enabled": Effect.USUAL},
    "helm.toolkit.fluxcd.io/driftDetection": {"disabled": Effect.MAY_DRIFT, "enabled": Effect.USUAL},
}


def _spelling(key: str, value: str) -> str:
    """A hook's values are read in their exact case, and all others in any."""
    return value if key in (ARGO_HOOK, ARGO_DELETE_POLICY) else value.lower()


_BY_SPELLING = {
    (key, _spelling(key, value)): effect for key, values in TABLE.items() for value, effect in values.items()
}


def asks_for(body: Json, *effects: Effect) -> str | None:
    """Describe the annotation or label that has one of these effects, or return None."""
    for how, key, value in _marks(body):
        if _BY_SPELLING.get((key, _spelling(key, value))) in effects:
            return f'it is {how} {key}: "{value}"'
    return None


def refusals(body: Json) -> Iterator[str]:
    for _, key, value in _marks(body):
        effect = _BY_SPELLING.get((key, _spelling(key, value)))
        if isinstance(effect, str):
            yield f"{key}: {value} is refused: {effect}; remove it"
        elif effect is None:
            option = value.partition("=")[0].lower()
            known = [each for each, does in TABLE[key].items() if isinstance(does, Effect)]
            near = [each for each in known if each.lower().startswith(f"{option}=")]
            near = near or [each for each in known if "=" not in each or TABLE[key][each] is not Effect.USUAL]
            yield f"{key}: {value} is unknown; remove it, or use one of {', '.join(near)}"


def _marks(body: Json) -> Iterator[tuple[str, str, str]]:
    annotations, labels = (dig(body, "metadata", field) or {} for field in ("annotations", "labels"))
    for key in filter(TABLE.__contains__, annotations):
        yield from (("annotated", key, value) for value in listed_in(body, key))
    for key in filter(TABLE.__contains__, labels):
        if not key.startswith(_ARGO) and labels[key]:  # Flux also reads its keys as labels
            yield "labelled", key, str(labels[key])
