"""The health of a unit's objects, and whether the changed ones have proved stable."""

import time
from collections.abc import Collection
from dataclasses import replace

from forestay.admission.policy.fields import Fields
from forestay.admission.policy.reach import needs
from forestay.api.ledger import Entry
from forestay.api.scalars import seconds
from forestay.delivery.health.built_in import UNBOUND, is_built_in
from forestay.delivery.health.conventions import pause_flag
from forestay.delivery.health.pods import Dependents
from forestay.delivery.health.seen import Seen
from forestay.delivery.health.stability import Stability
from forestay.delivery.health.verdict import HEALTHY, MISSING, SILENT, Health, failing, progressing, resting
from forestay.delivery.model.changes import is_transient
from forestay.delivery.model.desired import Target
from forestay.delivery.model.other_tools import Effect, asks_for
from forestay.delivery.model.plan import Standing
from forestay.delivery.observe.status_habits import age, patience
from forestay.delivery.runtime.session import Session
from forestay.delivery.survey.custom_health import CustomHealth
from forestay.delivery.survey.dry_runs import Survey
from forestay.kube.objects import ObjectRef, dig
from forestay.kube.pacing import for_each, in_batches
from forestay.kube.pod_specs import POD_KINDS, pod_specs

_RUN_NO_PODS = ("PodTemplate", "CronJob")
_RETRY_SECONDS = 2
_MOUNT_SECONDS = 90  # the kubelet updates a mounted ConfigMap or Secret every minute, plus up to half of that
# How long a kind's `Habit` is cached: while an object awaits its first status, and once it has passed.
_FRESH_SECONDS, _SETTLED_SECONDS = 5, 600


def is_workload(ref: ObjectRef) -> bool:
    return ref.group_kind in POD_KINDS and ref.kind not in _RUN_NO_PODS


def _paused_by_hand(if_resumed: Health) -> Health:
    """The health of an object that was paused in the cluster but not in the source.

    Such a pause does not excuse a change that has not been rolled out.
    """
    if if_resumed.state == "Healthy":
        return if_resumed
    return progressing(f"it was paused outside the source, and must be resumed: {if_resumed.message}")


def _while_scaling(health: Health) -> Health:
    if health.state == "Healthy":
        return health
    return resting(f"it is being scaled: {health.message}", is_untried=False)


def _is_untried(target: Target, seen: Seen) -> bool:
    """What the source itself scales to zero is left out, since restoring that stops whatever is broken."""
    has_no_pods = seen.replicas is not None and seen.replicas[0] == 0
    return (seen.health.is_untried or has_no_pods) and dig(target.body, "spec", "replicas") != 0


def _is_running(standing: Standing) -> bool:
    """Whether it is healthy, and has pods or an operator that could yet report otherwise."""
    if standing.health.state != "Healthy" or (seen := standing.seen) is None or seen.finished:
        return False
    if is_built_in(seen.ref.group):
        return seen.replicas[0] > 0 if seen.replicas else seen.ref.kind == "Pod"
    return seen.has_status


def _given_time(standing: Standing) -> Standing:
    """Report a Degraded object that may recover as Progressing, so the operation waits until its timeout.

    Operators report errors while what they need is still starting, and an error may date from the previous
    spec.
    """
    if not standing.health.may_recover or standing.seen is None:
        return standing
    health = progressing(standing.health.message)
    seen = replace(standing.seen, health=health) if standing.seen.health.may_recover else standing.seen
    return standing._replace(health=health, seen=seen)


class Monitor:
    def __init__(self, session: Session, survey: Survey) -> None:
        self.stability = Stability()
        self._session = session
        self._survey = survey
        self._custom = CustomHealth(session)
        self._silent_since: dict[ObjectRef, float] = {}

    async def standings(self, targets: Collection[Target]) -> list[Standing]:
        watched = await self._survey.watched.watch_all(targets)
        await self._custom.learn()
        known: dict[Target, Standing] = {}
        async for batch in in_batches(targets):
            for target in batch:
                if (seen := self._survey.glance(target, watched)) and self._is_plain(target, seen):
                    known[target] = Standing(target, seen.health, seen)
        rest = [target for target in targets if target not in known]
        known.update(zip(rest, await for_each(rest, self._standing), strict=True))
        return self._since_last_change([known[target] for target in targets])

    def _since_last_change(self, standings: list[Standing]) -> list[Standing]:
        """A changed ConfigMap or NetworkPolicy can break pods that the revision has not touched.

        So whatever runs stays in the window until that has passed since the revision's last change.
        """
        session, current = self._session, self._session.ledger.current
        if not current or current.status == "Good" or not (since := session.changed_at.get(current.number)):
            return standings
        window, policy = seconds(session.unit.policy.stability_window), session.unit.policy
        left = since + window - time.monotonic()
        if window and -_MOUNT_SECONDS < left <= 0 and self._awaits_a_mount(standings, current.number):
            left += min(_MOUNT_SECONDS, seconds(policy.timeout) / 2 - window)  # never enough to time it out
        if left <= 0 or not any(map(_is_running, standings)):
            return standings
        session.again_in(left)
        return [each._replace(in_window=True) if _is_running(each) else each for each in standings]

    def _awaits_a_mount(self, standings: list[Standing], revision: int) -> bool:
        """Whether the revision has written something that an untouched workload has as a volume."""
        written = {ref for ref, each in self._session.journal.inventory.items() if each.revision == revision}
        kept = (each.target for each in standings if each.target.ref not in written and _is_running(each))
        used = (need for each in kept for need in needs(Fields(each.body), each.ref))
        return any(need.target in written and ".volumes[" in need.field for need in used)

    def _is_plain(self, target: Target, seen: Seen) -> bool:
        """Whether the object's own status settles its health, with no pods or stability window to check."""
        ref = seen.ref
        if is_workload(ref) or seen.awaited_class or self._session.unit.is_itself(ref):
            return False
        if seen.health.may_recover or self._custom.check_of(ref) or asks_for(target.body, Effect.NO_HEALTH):
            return False
        is_proven = self._session.journal.inventory[ref].proven and seen.health != SILENT
        return is_built_in(ref.group) or is_proven

    async def standing(self, target: Target) -> Standing:
        await self._custom.learn()
        return await self._standing(target)

    async def _standing(self, target: Target) -> Standing:
        session, ref = self._session, target.ref
        seen = await self._survey.look(target.resource, ref)
        entry = session.journal.inventory.get(ref)
        if seen is None or entry is None:
            self.stability.reset(ref)
            if entry and not entry.hook and (why := self._survey.expired_failure(target, entry)):
                health = Health("Degraded", f"{why}. Its TTL has removed it; a forced sync runs it again")
                return Standing(target, health, session.shared.observer.finished(entry.uid))
            return Standing(target, HEALTHY if entry and entry.completed else MISSING)
        if session.unit.is_itself(ref):  # or a Sync would wait for itself to be Ready
            return Standing(target, HEALTHY, seen)
        if not target.events and (mark := asks_for(target.body, Effect.NO_HEALTH)):
            health = resting(f"its health is not checked: {mark}", is_untried=False)
            return Standing(target, health, replace(seen, health=health))
        if check := self._custom.check_of(ref):
            seen = replace(seen, health=await self._custom.health(check, target, seen))
            return self._of_custom(target, seen, entry)
        if target.events:
            seen = replace(seen, health=seen.health_as_hook)
        if seen.health != SILENT:
            self._silent_since.pop(ref, None)
        if seen.if_resumed and not entry.proven and not pause_flag(target.body):
            seen = replace(seen, health=_paused_by_hand(seen.if_resumed))
        if is_workload(ref):
            standing = await self._of_workload(target, seen, entry)
        elif seen.health == SILENT:
            standing = Standing(target, await self._of_silent(target, seen, entry), seen)
        elif not is_built_in(ref.group):
            standing = self._of_custom(target, seen, entry)
        else:
            standing = Standing(target, await self._of_built_in(seen), seen)
        return _given_time(standing) if session.ledger.operation else standing

    async def _of_built_in(self, seen: Seen) -> Health:
        observer, mark = self._session.shared.observer, self._session.unit.mark
        is_unused = seen.health == UNBOUND and seen.awaited_class
        if is_unused and await observer.binds_on_first_use(mark, seen.awaited_class):
            return resting("it waits for the first pod that uses it")
        return seen.health

    def _of_custom(self, target: Target, seen: Seen, entry: Entry) -> Standing:
        """Hold a custom resource to the stability window, since its status may describe an earlier spec."""
        is_healthy = seen.health.state == "Healthy"
        is_untried = not entry.proven and _is_untried(target, seen)
        has_nothing_to_prove = entry.proven or (is_healthy and not seen.has_status)
        has_passed = has_nothing_to_prove or self._has_been_stable(seen.ref, seen.health, {})
        entry.proven = has_passed and not is_untried
        return Standing(target, seen.health, seen, is_healthy and not has_passed, is_untried)

    async def _of_silent(self, target: Target, seen: Seen, entry: Entry) -> Health:
        session = self._session
        max_age = _SETTLED_SECONDS if entry.proven else _FRESH_SECONDS
        habit = await session.shared.observer.status_habits.of(target.resource, max_age)
        if not habit.has_room:
            entry.proven = True
            return HEALTHY
        if not entry.proven:
            wait = patience(habit, seen.created, seconds(session.unit.policy.timeout))
            if wait is None:
                return SILENT
            # The local clock bounds the wait in case the cluster's clock runs ahead.
            first_seen = self._silent_since.setdefault(seen.ref, time.monotonic())
            if (left := wait - max(age(seen.created, time.time()), time.monotonic() - first_seen)) > 0:
                session.again_in(left)
                return SILENT
            entry.proven = True
            del self._silent_since[seen.ref]
        return resting("no operator has reported on it")

    async def _of_workload(self, target: Target, seen: Seen, entry: Entry) -> Standing:
        session, ref = self._session, target.ref
        await session.shared.observer.follow_pods(session.unit.mark, ref.namespace)
        dependents = session.shared.observer.dependents
        retried: set[str] = set()
        if any(pod.pull for pod in dependents.current_pods(seen)):
            retried = await session.shared.observer.retried_pulls(session.unit.mark, ref.namespace)
        health = dependents.health(seen, retried)
        if ref.kind == "Job" or seen.finished:
            return Standing(target, health, seen)
        if seen.template is None:  # its current pods cannot be identified yet
            self.stability.proof(seen, dependents, time.monotonic())  # notes a lower count, or a relapse
            return Standing(target, health, seen)
        if not entry.proven and health.state == "Healthy" and _is_untried(target, seen):
            self.stability.interrupt(ref)  # its window begins with its first new pod
            return Standing(target, health, seen, is_untried=True)
        # Once a workload has passed its window, a single restart of a pod is ignored.
        pods = {pod.uid: pod for pod in dependents.current_pods(seen) if not entry.proven or pod.restarts > 1}
        restarts = {uid: pod.restarts for uid, pod in pods.items()}
        window, now = seconds(session.unit.policy.stability_window), time.time()
        recent = {uid for uid, pod in pods.items() if pod.restarted and age(pod.restarted, now) < window}
        crashes = self.stability.crashes(ref, restarts, recent)
        # Without replicas there is nothing to scale, and a pause by hand is no scaling either.
        may_scale = bool(seen.replicas and seen.replicas[0] and any(dependents.current_pods(seen)))
        may_scale &= not seen.if_resumed or bool(pause_flag(target.body))
        if entry.proven and not crashes:
            if may_scale:
                return Standing(target, self._of_proven(seen, dependents, health), seen)
            self.stability.end_trial(ref)
            return Standing(target, health, seen)
        if may_scale:
            proof = self._proof(seen, dependents, health)
            health = health if proof is None else _while_scaling(health)
            has_passed = proof is not None and self._fills_window(proof)
        else:
            has_passed = self._has_been_stable(ref, health, restarts)
        if has_passed:
            self.stability.forgive(ref, restarts)
            entry.proven = entry.proven or await self._runs_as_declared(target, seen, entry)
        elif crashes and health.state != "Degraded":
            uid = max(crashes, key=crashes.__getitem__)
            what = "has restarted" if crashes[uid] == 1 else "keeps crashing: it has restarted again"
            why = f"its pod {pods[uid].name} {what}, and has not been stable for the window since"
            health = failing(why)._replace(may_recover=entry.proven or crashes[uid] == 1)
        return Standing(target, health, seen, in_window=health.state == "Healthy" and not entry.proven)

    def _proof(self, seen: Seen, dependents: Dependents, health: Health) -> float | None:
        """Like `Stability.proof`, but also allowing for the failed pulls that `health` knows of."""
        proof = self.stability.proof(seen, dependents, time.monotonic())
        if health.state == "Degraded":
            self.stability.interrupt(seen.ref)
            return None
        return proof

    def _of_proven(self, seen: Seen, dependents: Dependents, health: Health) -> Health:
        """A workload that has passed its window stays healthy through a scaling, for up to `timeout`.

        Otherwise a wait for several workloads under autoscalers might never find them all healthy at once.
        """
        if health.state == "Healthy":
            self.stability.settle(seen, dependents)
            return health
        scaling_for = self._proof(seen, dependents, health)
        if scaling_for is None or (left := seconds(self._session.unit.policy.timeout) - scaling_for) <= 0:
            return health
        self._session.again_in(left)
        return _while_scaling(health)

    def _has_been_stable(self, ref: ObjectRef, health: Health, restarts: dict[str, int]) -> bool:
        if health.state != "Healthy":
            self.stability.interrupt(ref)
            return False
        return self._fills_window(self.stability.stable_for(ref, restarts, time.monotonic()))

    def _fills_window(self, stable_for: float) -> bool:
        if (left := seconds(self._session.unit.policy.stability_window) - stable_for) > 0:
            self._session.again_in(left)
        return left <= 0

    async def _runs_as_declared(self, target: Target, seen: Seen, entry: Entry) -> bool:
        """Whether the live pod spec is the declared one.

        Pods that someone fixed by hand, as with `kubectl rollout undo`, do not show that the revision works.
        """
        if seen.fingerprint == entry.fingerprint:
            return True
        change = await self._survey.examine(target)
        if change.rejection and is_transient(change.rejection):
            self._session.again_in(_RETRY_SECONDS)
            return False
        ran, declared = ([*pod_specs(body)] if body else None for body in (change.live, change.predicted))
        return declared is None or ran == declared
