"""What a unit may do to a namespace's labels and annotations, which decide the rules that hold in it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from forestay.admission.policy.grants import Claim, permits
from forestay.admission.policy.rules import CompiledPolicy, Policies, Rules
from forestay.admission.policy.verdict import quoted
from forestay.api.allow import Allow
from forestay.api.policy import Grant

Entries = Mapping[str, str]

_POD_SECURITY = "pod-security.kubernetes.io"
_LEVELS = {"privileged": 0, "baseline": 1, "restricted": 2}
# These choose the nodes that pods may use, or what OpenShift lets them do.
_SENSITIVE = (
    "scheduler.alpha.kubernetes.io/",
    "security.openshift.io/",
    "openshift.io/sa.scc.",
    "openshift.io/node-selector",
    "openshift.io/run-level",
)
_NEEDS_PRIVILEGE = "that needs spec.allow.privileged"


class Marks(NamedTuple):
    labels: Entries
    annotations: Entries


def is_unbounded(allow: Allow) -> bool:
    """Whoever may write ClusterRoleBindings can take any right, so no label gives them more."""
    return permits(allow, "cluster_resources", "ClusterRoleBinding.rbac.authorization.k8s.io")


def is_guarded(key: str) -> bool:
    """Whether a change of this entry may need `allow.privileged`."""
    return key.startswith((f"{_POD_SECURITY}/", *_SENSITIVE))


def objections(
    claim: Claim, name: str, before: Marks, after: Marks, floor: Marks, policies: Policies, home: Rules
) -> Iterator[str]:
    """Why a namespace may not go from `before` to `after`. `floor` has what others asked for in it."""
    if is_unbounded(claim.allow):
        return
    if not claim.cluster:  # Policies select by the labels in this cluster
        was, now = (policies.selecting(name, marks.labels).policies for marks in (before, after))
        for policy in now:
            if policy not in was and policy not in home.policies and policy.spec.grant != Grant():
                yield f"these labels would gain the grant of {policy}; only an administrator may set them"
        for policy in was:
            if policy not in now and _restricts(policy):
                yield f"these labels would escape the rules of {policy}; only an administrator may do that"
    if claim.allow.privileged:
        return
    yield from _lowerings(before.labels, after.labels, floor.labels)
    for old, new, least in zip(before, after, floor, strict=True):
        for key in sorted({*old, *new}):
            if key.startswith(_SENSITIVE) and new.get(key) not in (old.get(key), least.get(key)):
                yield f"{key} decides where and how pods may run; {_NEEDS_PRIVILEGE}"


def _restricts(policy: CompiledPolicy) -> bool:
    spec = policy.spec
    return policy.judges_workloads or spec.sources is not None or bool(spec.pins or spec.mirrors)


def _lowerings(before: Entries, after: Entries, floor: Entries) -> Iterator[str]:
    for mode in ("enforce", "audit", "warn"):
        key = f"{_POD_SECURITY}/{mode}"
        new, least = after.get(key), floor.get(key)
        if new not in (before.get(key), least):
            # Without the label the cluster's default holds, which cannot be read and may be any level.
            required = _LEVELS.get(least or "", _LEVELS["restricted"] if mode == "enforce" else 0)
            if _LEVELS.get(new or "", 0) < required:
                change = f"{key}: {quoted(new)}" if new else f"removing {key}"
                origin = least or "the cluster's default, which may be restricted"
                yield f"{change} would lower Pod Security from {origin}; {_NEEDS_PRIVILEGE}"
    key = f"{_POD_SECURITY}/enforce-version"
    if after.get(key) not in (before.get(key), floor.get(key), "latest"):
        yield f"any {key} but latest may lower Pod Security; {_NEEDS_PRIVILEGE}"
