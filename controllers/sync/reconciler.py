"""A Sync is one unit in the local cluster, or a fleet of them.

Each cluster of a fleet has a job of its own, which keeps its status in a record. The Sync's own job only
sums them up, so it waits for no cluster.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from forestay.api.cluster import record_name
from forestay.api.delivery_status import DeliveryStatus
from forestay.api.ledger import STATUS_RECORD
from forestay.api.model import Json
from forestay.api.sync import Sync
from forestay.api.sync_status import FollowStatus
from forestay.apiserver.registry import Registry
from forestay.controllers.delivery.index import Index, Job, Term, orders
from forestay.controllers.delivery.status import merged
from forestay.controllers.delivery.units import (
    advance,
    deliver,
    next_look,
    remove_finalizer,
    unit_of,
)
from forestay.controllers.runner import Next
from forestay.controllers.sync.cluster_calls import answered, calls_for
from forestay.controllers.sync.fleet_status import Member, summed_up
from forestay.delivery.clusters.pool import Connections
from forestay.delivery.model.layout import Layout
from forestay.delivery.model.unit import Announce, Unit
from forestay.kube.informer import Key
from forestay.kube.objects import dig
from forestay.kube.selectors import Selector, from_label_selector
from forestay.storage.errors import OverBudget, Unreadable
from forestay.storage.records import Owner


class Syncs:
    def __init__(
        self, registry: Registry, connections: Connections, instance: str, local_name: str = ""
    ) -> None:
        """`local_name` is what ClusterSelectors know the local cluster by."""
        self._connections = connections
        self._registry = registry
        self._local_name = local_name
        self._selectors: dict[Key, Selector] = {}
        self._app_sets: set[Key] = set()
        self._members: dict[Job, tuple[str, Member]] = {}
        """The last status of each cluster of a fleet, with the UID of the Sync that it belongs to."""
        self.index = Index(registry, instance, connections.local, FollowStatus, self._forget_members)
        self.index.follow(self._changed)
        connections.on_change(self._cluster_changed)

    def _forget_members(self, key: Key | None) -> None:
        for job in self.index.jobs(key) if key else list(self._members):
            self._members.pop(job, None)

    def outline(self, body: Json, cluster: str) -> Unit:
        sync = Sync.model_validate(body)
        return self._unit_in(cluster, sync, sync.status)

    def _changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        if orders(old) == orders(new):
            before, now = _calls_by_cluster(old), _calls_by_cluster(new)
            called = (name for name in before | now if before.get(name) != now.get(name))
            self.index.enqueue(*(self.index.job(key, name) for name in called))
            return
        leaving = self.index.jobs(key)
        self._selectors.pop(key, None)
        self._app_sets.discard(key)
        if dig(new, "spec", "sourceFormat") == "appSet":
            self._app_sets.add(key)
        if (wanted := dig(new, "spec", "clusterSelector")) is None:
            self.index.place(key, {"": self.index.job(key)} if new else None)
        else:
            with suppress(ValueError):  # it selects nothing, and its job reports why
                self._selectors[key] = from_label_selector(wanted)
            selected = (name for name in self._connections.labels if self._selects(key, name))
            self.index.place(key, {name: self.index.job(key, name) for name in selected})
        self.index.enqueue(*leaving, *self.index.jobs(key))

    def _cluster_changed(self, name: str) -> None:
        for key, units in self.index.units.items():
            job, was_selected = self.index.job(key, name), name in units
            if self._selects(key, name):
                units[name] = job
                self.index.expect(key, [name])
            else:
                units.pop(name, None)
            if was_selected or name in units:
                self.index.enqueue(job, self.index.job(key))
            elif (name == self._local_name or key in self._app_sets) and "" in units:
                self.index.enqueue(units[""])

    def _selects(self, key: Key, name: str) -> bool:
        labels = self._connections.labels.get(name)
        return labels is not None and key in self._selectors and self._selectors[key].matches(labels)

    def settle_units(self, term: Term, job: Job) -> str | None:
        """Forget a deselected cluster's unit. Its records stay, so it keeps its history if it returns."""
        mark = self.index.mark(job.key, job.member)
        if job.member in self.index.units.get(job.key, ()):
            return mark
        term.fleet.forget(mark)
        self._members.pop(job, None)
        return None

    async def converge(self, term: Term, job: Job, body: Json) -> Next:
        sync = Sync.model_validate(body)
        if job.member:
            return await self._deliver_to_member(term, job, sync)
        if sync.spec.cluster_selector is not None:
            return await self._sum_up(term, job.key, sync)
        if sync.status.fleet:  # nothing that was said of the fleet holds for the local cluster
            await self._registry.change_status(*job.key, sync.metadata.uid, _without_fleet, fence=term.fence)
        return await deliver(self.index, term, body, self._unit_in("", sync, sync.status), sync.status)

    def _unit_in(self, cluster: str, sync: Sync, calls: DeliveryStatus) -> Unit:
        spec, name = sync.spec, cluster or self._local_name
        unit = replace(unit_of(self.index, sync, spec.as_application(cluster), calls), sync=spec)
        if spec.source.has_variables:
            unit = replace(unit, cluster_variables=self._connections.variables(name))
        if spec.source_format == "appSet":
            unit = replace(unit, clusters=self._connections.facts())
        else:
            labels, is_root = self._connections.labels.get(name), spec.scope == "root"
            layout = Layout(spec.source_format, is_root, name, labels or {}, unit.policy.allow_empty)
            unit = replace(unit, layout=layout, is_registered=labels is not None)
        return replace(unit, announce=partial(_announce_in, cluster, unit.announce)) if cluster else unit

    async def _deliver_to_member(self, term: Term, job: Job, sync: Sync) -> Next:
        cluster, member = job.member, await self._member(job, sync)
        before, calls = member.status, calls_for(cluster, sync.status, member.status)
        unit = self._unit_in(cluster, sync, calls)
        outcome = await advance(term, unit, calls.previews or ())
        report = outcome.report
        status = merged(before.model_copy(deep=True), unit.generation, report)
        if status.to_json() != before.to_json():
            name, data = record_name(cluster, STATUS_RECORD), status.model_dump_json(exclude_none=True)
            with suppress(OverBudget):  # storage is full; the summary must still say so
                await self._registry.storage.records.write(unit.owner, name, data.encode(), fence=term.fence)
        standing = self._connections.standing(cluster)
        is_absent = unit.suspended or not (standing and standing.client)
        posted_until = await _post_events(unit, status, member.posted_until)
        now = Member(status, report.answered, is_absent, report.removed, posted_until)
        self._members[job] = sync.metadata.uid, now
        if now != member:
            self.index.enqueue(self.index.job(job.key))
        if any(each.cluster == cluster for each in sync.status.cluster_calls or ()):
            change = partial(answered, cluster, now, outcome.previews_answered)
            await self._registry.change_status(*job.key, unit.owner.uid, change, fence=term.fence)
            await self._registry.storage.cache.catch_up()  # the next pass must not meet those calls again
        return next_look(outcome, calls.suspended, deleting=unit.deleting and not report.removed)

    async def _sum_up(self, term: Term, key: Key, sync: Sync) -> Next:
        uid, deleting = sync.metadata.uid, sync.metadata.deletion_timestamp is not None
        units = list(self.index.units.get(key, {}).items())
        members = {cluster: await self._member(job, sync) for cluster, job in units if cluster}
        if deleting and all(member.removed for member in members.values()):
            await remove_finalizer(self.index, term, key, uid)
            return Next.never()

        # A Cluster that is not granted is not even named, unless this Sync has delivered to it before.
        rules = await term.fleet.policies.rules_for(sync.metadata.namespace)
        shown = {
            name: each for name, each in members.items() if rules.grants_cluster(name) or each.has_synced
        }

        def change(body: Json) -> Json:
            status = FollowStatus.model_validate(body.get("status", {}))
            selected = self.index.units.get(key, {})
            return summed_up(status, sync.metadata.generation, shown, selected).to_json()

        await self._registry.change_status(*key, uid, change, fence=term.fence)
        return next_look(pause=sync.status.suspended, deleting=deleting)

    async def _member(self, job: Job, sync: Sync) -> Member:
        uid = sync.metadata.uid
        if (known := self._members.get(job)) and known[0] == uid:
            return known[1]
        member, owner = Member(FollowStatus()), Owner(self._registry.key(*job.key), uid)
        name = record_name(job.member, STATUS_RECORD)
        with suppress(Unreadable):  # the next pass writes it anew
            if record := await self._registry.storage.records.read(owner, name):
                member = Member(FollowStatus.model_validate_json(record.data))
        if (known := self._members.get(job)) and known[0] == uid:  # its own job has ended a pass meanwhile
            return known[1]
        if job.member in self.index.units.get(job.key, ()):
            self._members[job] = uid, member
        return member


async def _post_events(unit: Unit, status: FollowStatus, since: int) -> int:
    """A cluster's status is a record, which `EventPoster` cannot watch. Returns how far it has got."""
    for each in (each for each in status.events or () if each.nanoseconds > since and each.is_recent):
        post = unit.announce(each.type, each.message, warning=each.warning, nanoseconds=each.nanoseconds)
        if not await post:
            break
        since = each.nanoseconds
    return since


def _announce_in(cluster: str, announce: Announce, reason: str, message: str, **options: Any) -> Any:
    prefix = f"cluster {cluster}: "
    return announce(reason, prefix + message.removeprefix(prefix), **options)


def _calls_by_cluster(body: Json | None) -> dict[str, Json]:
    return {each["cluster"]: each for each in dig(body, "status", "clusterCalls") or ()}


def _without_fleet(body: Json) -> Json:
    status: Json = body["status"]
    kept = ("request", "suspended", "shard")
    return {name: status[name] for name in kept if name in status} if "fleet" in status else status
