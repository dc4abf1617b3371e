"""Whether an object asks for more than the grants of its namespace give."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from forestay.admission.policy.rules import Rules
from forestay.admission.policy.verdict import Verdict, quoted
from forestay.api.allow import Allow, GrantedAllow
from forestay.api.names import SYSTEM_NAMESPACE
from forestay.api.patterns import (
    NAMED_ONLY_NAMESPACES,
    any_covers,
    covers_name,
    covers_namespace,
    covers_path,
)
from forestay.api.sync import Scope
from forestay.kube.objects import ObjectRef

_COVERS: dict[str, Callable[[list[str], str], bool]] = {
    "host_paths": covers_path,
    "networks": any_covers,
    "namespaces": covers_namespace,
    "network_volumes": lambda roots, inner: covers_path([f"/{root}" for root in roots], f"/{inner}"),
    "objects": any_covers,
}


@dataclass(frozen=True)
class Claim:
    """What an Application or a Sync asks for."""

    namespace: str
    """Its own, whose Policies hold the grants."""
    destination: str
    allow: Allow
    cluster: str = ""
    """Empty for the local one."""
    scope: Scope | None = None
    """Only a Sync has one. With the next two, it bounds the Applications that the Sync declares."""
    account: str | None = None
    adopts: bool = False
    consents: frozenset[str] = frozenset()
    """Which of `pruneVolumes`, `pruneNamespaces` and `pruneCRDs` it has."""
    observes: tuple[str, ...] = ()
    """The namespaces that `dependsOn` names."""
    labels_destination: bool = False
    """Whether it has `namespaceMetadata`, which needs a grant even for its own namespace."""


def permits(allow: GrantedAllow, entry: str, value: str = "") -> bool:
    """Whether one entry of a block, named as the model names it, covers a name or pattern."""
    held: bool | list[str] = getattr(allow, entry)
    return held if isinstance(held, bool) else _COVERS.get(entry, covers_name)(held, value)


def kind_name(ref: ObjectRef) -> str:
    return f"{ref.kind}.{ref.group}" if ref.group else ref.kind


def permits_cluster_resource(allow: GrantedAllow, ref: ObjectRef) -> bool:
    return permits(allow, "cluster_resources", kind_name(ref))


def grants_namespace(rules: Rules, namespace: str) -> bool:
    """Whether the Applications under `rules` may reach a namespace that is not their own."""
    return permits(rules.grant, "namespaces", namespace)


def entry_name(entry: str) -> str:
    return Allow.model_fields[entry].alias or entry


def check_claim(claim: Claim, rules: Rules) -> Verdict:
    """`rules` are those of the claim's own namespace."""
    denials = []
    missing: dict[str, Any] = {}
    if SYSTEM_NAMESPACE in (claim.namespace, claim.destination):
        field = "metadata.namespace" if claim.namespace == SYSTEM_NAMESPACE else "spec.destination.namespace"
        denials.append(f"{field}: {SYSTEM_NAMESPACE} is Forestay's own, and no grant reaches it; use another")
    if not rules.grants_cluster(claim.cluster):
        field = "spec.clusterSelector" if claim.scope else "spec.destination.cluster"
        denials.append(
            f"{field}: {quoted(claim.cluster)} is not granted to the namespace "
            f"{claim.namespace}; a Policy must have it in grant.clusters"
        )
    if claim.scope == "root" and not rules.grants_root:
        denials.append(
            f"spec.scope: root is not granted to the namespace {claim.namespace}; "
            "a Policy must have grant.root: true"
        )
    for field, entry, value in _asked(claim) if claim.scope != "root" else ():
        if not permits(rules.grant, entry, value):
            denials.append(f"{field}: {_not_granted(claim, entry, value)}")
            missing[entry] = [*dict.fromkeys([*missing.get(entry, ()), value])] if value else True
    grant = GrantedAllow.model_construct(**missing) if missing else None
    return Verdict(tuple(denials), grant=grant) + _check_observing(claim, rules)


def may_observe(home: str, rules: Rules, namespace: str) -> bool:
    return namespace == home or rules.grants_observing(namespace)


def _check_observing(claim: Claim, rules: Rules) -> Verdict:
    hidden = [name for name in claim.observes if not may_observe(claim.namespace, rules, name)]
    denials = tuple(
        f"spec.dependsOn: the Applications of {quoted(name)} are hidden from the namespace "
        f"{claim.namespace}; a Policy must have it in grant.observe"
        for name in hidden
    )
    return Verdict(denials, grant_lists={"observe": hidden} if hidden else {})


def _asked(claim: Claim) -> list[tuple[str, str, str]]:
    asked = []
    if claim.destination not in (claim.namespace, SYSTEM_NAMESPACE):
        asked.append(("spec.destination.namespace", "namespaces", claim.destination))
    elif claim.labels_destination and claim.destination != SYSTEM_NAMESPACE:
        field = "spec.namespaceMetadata" if claim.scope else "spec.destination.namespaceMetadata"
        asked.append((field, "namespaces", claim.destination))
    for entry in GrantedAllow.model_fields:
        field, held = f"spec.allow.{entry_name(entry)}", getattr(claim.allow, entry)
        if held is True:
            asked.append((field, entry, ""))
        elif held:
            asked += [
                (f"{field}[{index}]", entry, value)
                for index, value in enumerate(held)
                if (entry, value) != ("namespaces", claim.namespace)
            ]
    return asked


def _not_granted(claim: Claim, entry: str, value: str) -> str:
    named = ", by name" if entry == "namespaces" and value in NAMED_ONLY_NAMESPACES else ""
    return (
        f"{quoted(value) if value else 'true'} is not granted to the namespace {claim.namespace}; "
        f"a Policy must have it in grant.allow.{entry_name(entry)}{named}"
    )
