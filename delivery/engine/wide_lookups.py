"""Refuse a chart's `lookup` before it is made, so that the refusal tells nothing of what is there."""

import re
from collections.abc import Awaitable, Callable

from forestay.admission.policy.grants import permits_cluster_resource
from forestay.admission.policy.render import check_render
from forestay.admission.policy.rules import Rules
from forestay.admission.policy.verdict import Verdict
from forestay.api.allow import GrantedAllow
from forestay.api.model import Json
from forestay.api.patterns import covers_namespace
from forestay.delivery.model.unit import Unit
from forestay.kube.objects import ObjectRef, group_of

_OUTSIDE_NAMESPACES = re.compile(r"(?P<api>/api/v1|/apis/[^/]+/[^/]+)/(?P<plural>[^/]+)(/(?P<name>[^/]+))?")


async def check_wide_lookup(
    get: Callable[[str], Awaitable[Json]], unit: Unit, rules: Rules, path: str
) -> Verdict:
    """For a cluster-scoped kind, or a list across all namespaces. Other paths pass. `get` reads discovery."""
    found = _OUTSIDE_NAMESPACES.fullmatch(path)
    if not found or unit.scope == "root":
        return Verdict()
    if (found["api"], found["plural"], found["name"]) == ("/api/v1", "namespaces", unit.destination):
        return Verdict()
    served = await get(found["api"])
    resource = next((each for each in served.get("resources") or () if each["name"] == found["plural"]), None)
    if resource is None:
        return Verdict()
    grant = rules.grant
    if not resource["namespaced"]:
        ref = ObjectRef(group_of(served["groupVersion"]), resource["kind"], "", "*")
        if permits_cluster_resource(grant, ref):
            return Verdict()
        return check_render(unit.claim(), (), (), [ref], lambda _: rules, {})
    if found["name"] or covers_namespace(grant.namespaces, "*"):
        return Verdict()
    denial = f"a chart looks up the kind {resource['kind']} in all namespaces; name one, or grant them all"
    return Verdict((denial,), grant=GrantedAllow(namespaces=["*"]))
