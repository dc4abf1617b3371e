"""Which kinds live in namespaces."""

from collections.abc import Mapping, Sequence

from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable, listed
from forestay.delivery.model.layout import Surroundings
from forestay.delivery.render.config_sync.declared import (
    BY_NAMESPACE,
    DEFINITION,
    GROUP,
    NEVER_APPLIED,
    SYNC_GROUP,
    Declared,
    Kind,
    Problems,
    of_kind,
)
from forestay.kube.objects import dig

Scopes = Mapping[Kind, bool]
"""True for a namespaced kind. One that nobody knows is absent."""


async def served_scopes(used: Sequence[tuple[str, Kind]], surroundings: Surroundings) -> Scopes:
    """`used` are kinds, each after its apiVersion."""
    scopes = {}
    for api_version, kind in used:
        known = False if kind in NEVER_APPLIED else await surroundings.is_namespaced(api_version, kind[1])
        if known is not None:
            scopes[kind] = known
    return scopes


def defined_scopes(objects: Sequence[Declared]) -> Scopes:
    return {
        (str(dig(each.body, "spec", "group")), str(dig(each.body, "spec", "names", "kind"))): (
            dig(each.body, "spec", "scope") == "Namespaced"
        )
        for each in of_kind(objects, DEFINITION)
    }


def check_selected_scope(objects: Sequence[Declared], scopes: Scopes, problems: Problems) -> None:
    for each in objects:
        if each.annotation(BY_NAMESPACE) is None:
            continue
        if scopes.get(each.kind) is False:
            problems.add(each, f"it is cluster-scoped, so it selects no namespaces; remove {BY_NAMESPACE}")
        elif each.namespace:
            problems.add(each, f"it has both metadata.namespace and {BY_NAMESPACE}; keep one")


def require_known(objects: Sequence[Declared], scopes: Scopes, *, is_hierarchy: bool) -> None:
    """A hierarchy cannot be judged without the scopes. Otherwise the plan reports an unknown kind."""
    unknown = [
        f"{each.file}: the cluster serves no kind {each.kind[1]} in {each.body['apiVersion']}; "
        + (
            "it belongs to Config Sync, so replace it with a Sync or remove it"
            if _is_config_syncs(each)
            else "check the spelling, or install its CRD"
        )
        for each in objects
        if each.kind not in scopes and (is_hierarchy or _is_config_syncs(each))
    ]
    if unknown:
        raise Retryable(Reason.UNKNOWN_KIND, listed(list(dict.fromkeys(unknown))))


def _is_config_syncs(declared: Declared) -> bool:
    return declared.kind[0] in (GROUP, SYNC_GROUP)
