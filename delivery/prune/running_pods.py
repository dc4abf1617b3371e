"""Which objects running pods still depend on. Those are not pruned until the pods have gone.

A rollout that never becomes Ready leaves the old pods serving. Without their ConfigMap, or their account's
role, they could not restart or would stop working.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

from forestay.admission.policy.fields import Fields
from forestay.admission.policy.reach import RBAC_GROUP, needs
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable
from forestay.delivery.observe.watches import is_current
from forestay.delivery.runtime.session import Session
from forestay.kube.objects import ObjectRef, dig, group_of
from forestay.kube.pod_specs import POD_KINDS

_NOT_ENDED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
_CLAIMS = {
    "resourceClaimName": ("resource.k8s.io", "ResourceClaim"),
    "resourceClaimTemplateName": ("resource.k8s.io", "ResourceClaimTemplate"),
}
_CLASSES = {
    "priorityClassName": ("scheduling.k8s.io", "PriorityClass"),
    "runtimeClassName": ("node.k8s.io", "RuntimeClass"),
}
_CORE_KINDS = ("ConfigMap", "Secret", "PersistentVolumeClaim", "ServiceAccount")
_USABLE = {*(("", kind) for kind in _CORE_KINDS), *_CLAIMS.values(), *_CLASSES.values()}


class RunningPod(NamedTuple):
    ref: ObjectRef
    uses: frozenset[ObjectRef]
    is_terminating: bool
    controller: Json | None
    """Its entry in `ownerReferences`."""

    @classmethod
    def of(cls, body: Json) -> Self:
        ref, spec = ObjectRef.of(body), body["spec"]
        uses = {need.target for need in needs(Fields(body), ref) if need.target}
        uses |= {ObjectRef(*kind, "", spec[field]) for field, kind in _CLASSES.items() if spec.get(field)}
        for claim in spec.get("resourceClaims") or ():
            uses |= {
                ObjectRef(*kind, ref.namespace, claim[key]) for key, kind in _CLAIMS.items() if key in claim
            }
        return cls(ref, frozenset(uses), "deletionTimestamp" in body["metadata"], _controller(body))


def users_of(leaving: Mapping[ObjectRef, Json], pods: list[RunningPod]) -> dict[ObjectRef, list[RunningPod]]:
    """The pods that use each of the objects that are to be deleted.

    An account that stays for a pod keeps the bindings and roles that leave with it. A binding that leaves
    alone is deleted at once, since the commit means to take a permission away.
    """
    users: dict[ObjectRef, list[RunningPod]] = {}
    for pod in sorted(pods, key=lambda pod: pod.ref):
        for ref in pod.uses & leaving.keys():
            users.setdefault(ref, []).append(pod)
    for ref, body in leaving.items():
        if ref.group == RBAC_GROUP and (role := body.get("roleRef")):
            bound = [pod for account in _accounts_in(ref, body) for pod in users.get(account, ())]
            role_ref = ObjectRef(
                RBAC_GROUP, role["kind"], ref.namespace * (role["kind"] == "Role"), role["name"]
            )
            for each in {ref, role_ref} & leaving.keys() if bound else ():
                users[each] = users.get(each, []) + bound
    return users


async def pods_near(session: Session, refs: Mapping[ObjectRef, Json]) -> list[RunningPod]:
    """Those that could use one of these objects. A change in them wakes the unit."""
    watches, wake = session.shared.observer.watches, session.shared.wake
    pods: list[RunningPod] = []
    namespaces = {ref.namespace for ref in refs if ref.group_kind in _USABLE}
    for namespace in [""] if "" in namespaces else namespaces:
        path = POD_KINDS["", "Pod"].path(namespace)

        def changed(old: RunningPod | None, new: RunningPod | None, path: str = path) -> None:
            for user in watches.users(path, _NOT_ENDED) if old else ():
                wake(user)

        informer = await watches.follow(session.unit.mark, path, RunningPod.of, changed, _NOT_ENDED)
        if not is_current(informer):
            message = f"cannot tell which objects pods still use: {informer.error or 'no answer'}"
            raise Retryable(Reason.CLUSTER_UNAVAILABLE, message)
        pods += informer.items.values()
    return pods


async def is_going(session: Session, pod: RunningPod) -> bool:
    """Whether it is being deleted, or will be because a workload above it has been."""
    owner, seen = pod.controller, set()
    while owner and not pod.is_terminating and owner["uid"] not in seen:
        seen.add(owner["uid"])
        if not (resource := await session.shared.discovery.find(owner["apiVersion"], owner["kind"])):
            return False
        namespace = pod.ref.namespace if resource.namespaced else ""
        ref = ObjectRef(group_of(owner["apiVersion"]), owner["kind"], namespace, owner["name"])
        body = await session.shared.cluster.find(resource.path(ref))
        if body is None or body["metadata"]["uid"] != owner["uid"] or "deletionTimestamp" in body["metadata"]:
            return True
        owner = _controller(body)
    return pod.is_terminating


def _controller(body: Json) -> Json | None:
    return next(
        (each for each in dig(body, "metadata", "ownerReferences") or () if each.get("controller")), None
    )


def _accounts_in(ref: ObjectRef, binding: Json) -> Iterator[ObjectRef]:
    for subject in binding.get("subjects") or ():
        if subject["kind"] == "ServiceAccount":
            yield ObjectRef("", "ServiceAccount", subject.get("namespace") or ref.namespace, subject["name"])
