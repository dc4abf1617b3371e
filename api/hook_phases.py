"""When Argo CD would run an object as a hook. Delivery and the check of a render must agree on this."""

from forestay.api.plain_json import Json

ARGO_HOOK = "argocd.argoproj.io/hook"
ARGO_DELETE_POLICY = "argocd.argoproj.io/hook-delete-policy"
HELM_HOOK = "helm.sh/hook"

PRE_SYNC, SYNC, POST_SYNC, SYNC_FAIL = "PreSync", "Sync", "PostSync", "SyncFail"
PRE_DELETE, POST_DELETE, SKIP = "PreDelete", "PostDelete", "Skip"
OF_EVERY_SYNC = frozenset({PRE_SYNC, SYNC, POST_SYNC})
OF_DELETION = frozenset({PRE_DELETE, POST_DELETE})

DELETE_POLICIES = {
    "BeforeHookCreation": "before-hook-creation",
    "HookSucceeded": "hook-succeeded",
    "HookFailed": "hook-failed",
}
"""Argo CD's names, each with Helm's."""

_FOR_HELM_EVENT = {
    "pre-install": PRE_SYNC,
    "pre-upgrade": PRE_SYNC,
    "post-install": POST_SYNC,
    "post-upgrade": POST_SYNC,
    "pre-delete": PRE_DELETE,
    "post-delete": POST_DELETE,
}


def listed_in(body: Json, annotation: str) -> list[str]:
    """The comma-separated values of an annotation."""
    metadata = body.get("metadata")
    annotations = metadata.get("annotations") if isinstance(metadata, dict) else None
    text = annotations.get(annotation) if isinstance(annotations, dict) else None
    return [] if text is None else [value for each in str(text).split(",") if (value := each.strip())]


def is_argo_hook(body: Json) -> bool:
    return any(value != SKIP for value in listed_in(body, ARGO_HOOK))


def phases_of(body: Json) -> frozenset[str] | None:
    """None for an ordinary object, and no phase for one that is never applied, such as a test.

    Helm's events count too, but for a sync only if Argo CD's own annotation does not speak of one.
    """
    own, events = set(listed_in(body, ARGO_HOOK)), [each.lower() for each in listed_in(body, HELM_HOOK)]
    # Helm 2 marked CRDs with crd-install, and many that are published as plain files still have it.
    if not own and events in ([], ["crd-install"]):
        return None
    if own == {SKIP}:
        return frozenset()
    mapped = frozenset(_FOR_HELM_EVENT[event] for event in events if event in _FOR_HELM_EVENT)
    syncing = OF_EVERY_SYNC.union([SYNC_FAIL]) & own
    return (syncing or mapped) | OF_DELETION & (own | mapped)
