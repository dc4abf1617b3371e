"""Whether one object works, as far as the object itself can tell."""

from forestay.api.model import Json
from forestay.delivery.health.built_in import built_in_health, is_built_in
from forestay.delivery.health.conventions import by_convention, has_status, is_behind, pause_flag
from forestay.delivery.health.known_kinds import Known, known
from forestay.delivery.health.verdict import HEALTHY, MISSING, Health, progressing, resting, worst
from forestay.kube.objects import dig, group_of

__all__ = ["HEALTHY", "MISSING", "Health", "health_if_resumed", "health_of", "worst"]


def health_of(body: Json, knowledge: Known | None = None) -> Health:
    """Judge one object. `knowledge` overrides the entry for its kind in `known_kinds.py`."""
    if dig(body, "metadata", "deletionTimestamp"):
        return progressing("it is being deleted")
    group = group_of(body["apiVersion"])
    if is_built_in(group):
        return built_in_health(body)
    if flag := pause_flag(body):  # its operator may ignore a paused object, so status proves nothing
        return resting(f"it waits while spec.{flag} is true")
    knowledge = knowledge or known(group, body["kind"])
    if not has_status(body) and knowledge.reports == "not always":
        return HEALTHY
    sign = next((health for fits, health in knowledge.signs if fits(body)), None)
    return sign if sign and not is_behind(body) else by_convention(body, knowledge.needs)


def health_if_resumed(body: Json) -> Health | None:
    """The health that a paused Deployment or custom resource would have if it were not paused, or None.

    Jobs are left out, because queueing controllers suspend them routinely.
    """
    flag = pause_flag(body)
    if flag and (body["kind"] == "Deployment" or not is_built_in(group_of(body["apiVersion"]))):
        return health_of(body | {"spec": body["spec"] | {flag: False}})
    return None
