"""The health of a unit's objects, and whether its changed workloads have proved stable."""

import time
from collections.abc import Collection
from typing import NamedTuple

from forestay.api.ledger import Entry
from forestay.api.scalars import seconds
from forestay.delivery.observe.health import HEALTHY, MISSING, Health
from forestay.delivery.observe.seen import Seen
from forestay.delivery.rollout.guard import Guard
from forestay.delivery.rollout.planner import is_transient, was_applied
from forestay.delivery.rollout.session import Session
from forestay.delivery.rollout.stability import Stability
from forestay.delivery.rollout.survey import Survey
from forestay.delivery.rollout.targets import Target
from forestay.delivery.rollout.traffic import for_each
from forestay.kube.objects import ObjectRef, dig
from forestay.kube.pacing import in_batches
from forestay.kube.pod_specs import POD_KINDS, pod_specs

_RUN_NO_PODS = ("PodTemplate", "CronJob")
_RETRY_SECONDS = 2


class Standing(NamedTuple):
    target: Target
    health: Health
    seen: Seen | None = None
    in_window: bool = False
    """Healthy, but not yet for long enough."""

    @property
    def is_stable(self) -> bool:
        return self.health.state == "Healthy" and not self.in_window

    def __str__(self) -> str:
        return (
            f"{self.target.ref}: {'it is in its stability window' if self.in_window else self.health.message}"
        )


def is_workload(ref: ObjectRef) -> bool:
    return ref.group_kind in POD_KINDS and ref.kind not in _RUN_NO_PODS


class Monitor:
    def __init__(self, session: Session, survey: Survey, guard: Guard) -> None:
        self.stability = Stability()
        self._session = session
        self._survey = survey
        self._guard = guard

    async def standings(self, targets: Collection[Target]) -> list[Standing]:
        watched = await self._survey.sightings.watch_all(targets)
        known: dict[Target, Standing] = {}
        async for batch in in_batches(targets):
            for target in batch:
                if self._is_plain(target.ref) and (seen := self._survey.glance(target, watched)):
                    known[target] = Standing(target, seen.health, seen)
        rest = [target for target in targets if target not in known]
        known.update(zip(rest, await for_each(rest, self.standing), strict=True))
        return [known[target] for target in targets]

    def _is_plain(self, ref: ObjectRef) -> bool:
        """Whether its health is just what the object says."""
        return not (is_workload(ref) or self._session.unit.is_itself(ref))

    async def standing(self, target: Target) -> Standing:
        session, ref = self._session, target.ref
        seen = await self._survey.look(target.resource, ref)
        entry = session.journal.inventory.get(ref)
        if seen is None or entry is None:
            self.stability.reset(ref)
            return Standing(target, HEALTHY if entry and entry.completed else MISSING)
        if session.unit.is_itself(ref):  # which would wait for itself to be Ready
            return Standing(target, HEALTHY, seen)
        if not is_workload(ref):
            return Standing(target, seen.health, seen)
        await session.shared.observer.follow_pods(session.unit.mark, ref.namespace)
        dependents = session.shared.observer.dependents
        health = dependents.health(seen)
        if entry.proven or ref.kind == "Job" or seen.finished:
            return Standing(target, health, seen)
        if health.state != "Healthy":
            self.stability.reset(ref)
            return Standing(target, health, seen)
        restarts = {pod.uid: pod.restarts for pod in dependents.current_pods(seen)}
        window = seconds(session.unit.policy.stability_window)
        if (left := window - self.stability.stable_for(ref, restarts, time.monotonic())) > 0:
            session.again_in(left)
        entry.proven = left <= 0 and await self._runs_as_declared(target, seen, entry)
        return Standing(target, health, seen, in_window=not entry.proven)

    async def _runs_as_declared(self, target: Target, seen: Seen, entry: Entry) -> bool:
        """Pods that someone mended by hand, as with `kubectl rollout undo`, prove nothing of a revision."""
        if seen.fingerprint == entry.fingerprint:
            return True
        change = await self._survey.examine(target)
        if change.rejection and is_transient(change.rejection):
            self._session.again_in(_RETRY_SECONDS)
            return False
        ran, declared = ([*pod_specs(body)] if body else None for body in (change.live, change.predicted))
        return declared is None or ran == declared

    async def clear_stuck_pods(self, standings: Collection[Standing]) -> None:
        """Finish the rollback of a StatefulSet, which does not replace a pod that is not Ready."""
        session = self._session
        for standing in standings:
            target, seen = standing.target, standing.seen
            if target.ref.group_kind != ("apps", "StatefulSet") or not seen or not seen.template:
                continue
            strategy, entry = (
                dig(target.body, "spec", "updateStrategy"),
                session.journal.inventory[target.ref],
            )
            by_hand = dig(strategy, "type") == "OnDelete" or dig(strategy, "rollingUpdate", "partition")
            if was_applied(target, entry) and not entry.proven and not by_hand:
                for pod in session.shared.observer.dependents.of(seen.uid):
                    if pod.template != seen.template and not pod.ready:
                        await self._guard.delete_stuck_pod(seen, pod)
