"""The kinds of a render, as far as they can be known without asking the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from forestay.api.allow import Allow
from forestay.api.ledger import Content
from forestay.cli.check.built_in import IS_NAMESPACED
from forestay.cli.check.stand_in import StandIn
from forestay.delivery.model.desired import kinds_defined_by, manifests_in
from forestay.kube.discovery import Resource
from forestay.kube.objects import group_of

_BUILT_IN_GROUPS = {group_of(api_version) for api_version, _ in IS_NAMESPACED} | {"extensions"}


@dataclass
class Kinds:
    resources: dict[tuple[str, str], Resource]
    """Without those that are surely misspelt."""
    assumed: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """A pass would rest on a guess."""


def kinds_of(
    content: Content,
    stand_in: StandIn,
    allow: Allow,
    served: Mapping[tuple[str, str], Resource],
    *,
    is_root: bool,
) -> Kinds:
    """`served` are those that a live cluster was found to have."""
    kinds = Kinds({**kinds_defined_by(content), **stand_in.kinds, **served})
    complete = {api_version for api_version, _ in IS_NAMESPACED}
    scopes = {(group_of(version), kind): each.namespaced for (version, kind), each in kinds.resources.items()}
    manifests = [manifest for _, manifest, _ in manifests_in(content)]
    placed = {_key(each.body) for each in manifests if each.body["metadata"].get("namespace")}
    for manifest in manifests:
        key = api_version, kind = _key(manifest.body)
        if key in kinds.resources or api_version in complete:
            continue
        group, what = group_of(api_version), f"{kind} in {api_version}"
        is_namespaced = scopes.get((group, kind))
        if is_namespaced is None and f"{kind}.{group}" in allow.cluster_resources:
            is_namespaced = False
        if group in _BUILT_IN_GROUPS and not {api_version, f"{api_version}/{kind}"} & {
            *stand_in.api_versions
        }:
            advice = f"if yours does, pass --api-versions {api_version}"
            kinds.doubts.append(f"{manifest.file}: a cluster does not serve {what} by default; {advice}")
        elif is_namespaced is None and key not in placed and not is_root:
            advice = "add its CRD to -f"
            kinds.doubts.append(f"{manifest.file}: {what} may be cluster-scoped, and so need allow; {advice}")
        else:
            kinds.assumed.append(f"the cluster must serve {what}")
        kinds.resources[key] = Resource(*key, "", is_namespaced is not False)
    return kinds


def _key(body: dict[str, str]) -> tuple[str, str]:
    return body["apiVersion"], body["kind"]
