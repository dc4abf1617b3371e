"""Whether one object works, by the rules of kstatus. A Job differs: it is Progressing until it completes."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from forestay.api.delivery_status import HealthState
from forestay.api.model import Json
from forestay.kube.objects import dig, group_of

_BEST_TO_WORST: tuple[HealthState, ...] = ("Healthy", "Unknown", "Progressing", "Missing", "Degraded")


class Health(NamedTuple):
    state: HealthState
    message: str = ""


HEALTHY = Health("Healthy")
MISSING = Health("Missing", "it does not exist")


def worst(states: Iterable[HealthState]) -> HealthState:
    return max(set(states), key=_BEST_TO_WORST.index, default="Healthy")


def health_of(body: Json) -> Health:
    if dig(body, "metadata", "deletionTimestamp"):
        return _progressing("it is being deleted")
    generation, observed = dig(body, "metadata", "generation"), dig(body, "status", "observedGeneration")
    is_pod = body["kind"] == "Pod"  # its observedGeneration lags for changes that do not matter
    if isinstance(observed, int) and generation is not None and observed != generation and not is_pod:
        return _progressing("its controller has not seen the last change")
    if reconciling := _condition(body, "Reconciling", "True"):
        return _progressing(_said(reconciling))
    if stalled := _condition(body, "Stalled", "True"):
        return Health("Degraded", _said(stalled))
    return _BY_KIND.get((group_of(body["apiVersion"]), body["kind"]), _by_ready_condition)(body)


def replicas_of(body: Json) -> tuple[int, int] | None:
    """Desired and ready."""
    group_kind = group_of(body["apiVersion"]), body["kind"]
    if group_kind == ("apps", "DaemonSet"):
        return _count(body, "desiredNumberScheduled"), _count(body, "numberReady")
    if _BY_KIND.get(group_kind) in (_deployment, _stateful_set, _replica_set):
        return _wanted(body), _count(body, "readyReplicas")
    return None


def _deployment(body: Json) -> Health:
    progress = _condition(body, "Progressing") or {}
    if progress.get("reason") == "ProgressDeadlineExceeded":
        return Health("Degraded", "it missed its progress deadline")
    if failure := _condition(body, "ReplicaFailure", "True"):
        return _progressing(_said(failure))
    counts = {"updatedReplicas": "updated", "readyReplicas": "ready", "availableReplicas": "available"}
    if short := _short_of(body, _wanted(body), counts) or _surplus(body):
        return short
    has_deadline = dig(body, "spec", "progressDeadlineSeconds") not in (None, 2**31 - 1)
    finished = not has_deadline or progress.get("reason") == "NewReplicaSetAvailable"
    return (
        HEALTHY if finished and _condition(body, "Available", "True") else _progressing("it is rolling out")
    )


def _stateful_set(body: Json) -> Health:
    strategy = dig(body, "spec", "updateStrategy") or {}
    if strategy.get("type") == "OnDelete":
        return HEALTHY
    if short := _short_of(body, _wanted(body), {"readyReplicas": "ready"}) or _surplus(body):
        return short
    kept_back = dig(strategy, "rollingUpdate", "partition") or 0
    return _short_of(body, _wanted(body) - kept_back, {"updatedReplicas": "updated"}) or HEALTHY


def _daemon_set(body: Json) -> Health:
    if dig(body, "status", "observedGeneration") is None:
        return _progressing("its controller has not seen it")
    counts = {"updatedNumberScheduled": "updated", "numberReady": "ready", "numberAvailable": "available"}
    return _short_of(body, _count(body, "desiredNumberScheduled"), counts) or HEALTHY


def _replica_set(body: Json) -> Health:
    if failure := _condition(body, "ReplicaFailure", "True"):
        return _progressing(_said(failure))
    counts = {"readyReplicas": "ready", "availableReplicas": "available"}
    return _short_of(body, _wanted(body), counts) or _surplus(body) or HEALTHY


def _pod(body: Json) -> Health:
    phase = dig(body, "status", "phase")
    if phase == "Failed":
        return Health("Degraded", "it failed")
    if phase == "Succeeded" or _condition(body, "Ready", "True"):
        return HEALTHY
    return _progressing("it is not Ready")


def _job(body: Json) -> Health:
    if failed := _condition(body, "Failed", "True"):
        return Health("Degraded", _said(failed))
    if _condition(body, "Complete", "True") or dig(body, "spec", "suspend"):
        return HEALTHY
    return _progressing("it has not completed")


def has_finished(body: Json) -> bool:
    """For a Job or a Pod: whether it ran to its end, well or not."""
    if (body["apiVersion"], body["kind"]) == ("v1", "Pod"):
        return dig(body, "status", "phase") in ("Succeeded", "Failed")
    is_job = (body["apiVersion"], body["kind"]) == ("batch/v1", "Job")
    return is_job and bool(_condition(body, "Complete", "True") or _condition(body, "Failed", "True"))


def _claim(body: Json) -> Health:
    return HEALTHY if dig(body, "status", "phase") == "Bound" else _progressing("it is not Bound")


def _definition(body: Json) -> Health:
    if refused := _condition(body, "NamesAccepted", "False"):
        return Health("Degraded", _said(refused))
    return HEALTHY if _condition(body, "Established", "True") else _progressing("it is not Established")


def _by_ready_condition(body: Json) -> Health:
    ready = _condition(body, "Ready")
    return HEALTHY if ready is None or ready.get("status") == "True" else _progressing(_said(ready))


_BY_KIND: dict[tuple[str, str], Callable[[Json], Health]] = {
    ("apps", "Deployment"): _deployment,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "ReplicaSet"): _replica_set,
    ("", "ReplicationController"): _replica_set,
    ("", "Pod"): _pod,
    ("", "PersistentVolumeClaim"): _claim,
    ("batch", "Job"): _job,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _definition,
}


def _progressing(message: str) -> Health:
    return Health("Progressing", message)


def _condition(body: Json, name: str, status: str | None = None) -> Json | None:
    conditions: Any = dig(body, "status", "conditions")
    for condition in conditions if isinstance(conditions, list) else ():
        if dig(condition, "type") == name and status in (None, condition.get("status")):
            return dict(condition)
    return None


def _said(condition: Json) -> str:
    return str(condition.get("message") or condition.get("reason") or condition["type"])[:300]


def _wanted(body: Json) -> int:
    return int(body["spec"].get("replicas", 1))


def _count(body: Json, field: str) -> int:
    return dig(body, "status", field) or 0


def _short_of(body: Json, wanted: int, counts: dict[str, str]) -> Health | None:
    for field, word in counts.items():
        if _count(body, field) < wanted:
            return _progressing(f"{_count(body, field)} of {wanted} pods are {word}")
    return None


def _surplus(body: Json) -> Health | None:
    extra = _count(body, "replicas") - _wanted(body)
    return _progressing(f"{extra} old pods have yet to end") if extra > 0 else None
