"""Every unit that this process delivers, and what they share."""

import asyncio
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from forestay.admission.policy.grants import check_claim
from forestay.admission.webhooks.index import PolicyIndex
from forestay.api.acting import ONLY_REPORTING
from forestay.api.delivery_status import PendingPreview
from forestay.api.errors import StatusError
from forestay.api.push import Push
from forestay.api.reasons import Reason
from forestay.delivery.clusters.pool import Connections
from forestay.delivery.engine.cluster_connection import Interrupted, Site
from forestay.delivery.engine.loop import Loop
from forestay.delivery.engine.unreachable_cluster import stand_by
from forestay.delivery.failures import Failure, Stalled
from forestay.delivery.model.unit import Unit, Wake, on_cluster, split_mark
from forestay.delivery.observe.observer import Observer
from forestay.delivery.ownership.declarations import Declaration, Knowledge
from forestay.delivery.ownership.neighbours import Neighbours
from forestay.delivery.render.renderer import Renderer
from forestay.delivery.runtime.deployers import Identities
from forestay.delivery.runtime.journal import Journal
from forestay.delivery.runtime.other_replicas import Directory, Distant
from forestay.delivery.runtime.session import Session, Shared, as_failure
from forestay.delivery.runtime.traffic import Traffic
from forestay.delivery.status.report import Report
from forestay.kube.discovery import Discovery
from forestay.storage.database import Fence
from forestay.storage.errors import StorageError
from forestay.storage.open import Storage


@dataclass(frozen=True)
class FleetSettings:
    instance: str
    fight_threshold: int


@dataclass(frozen=True)
class Outcome:
    report: Report
    again_in: float | None
    previews_answered: Sequence[str]


class Fleet:
    """Runs this replica's units.

    It is rebuilt for each term of the lease, since another replica may have acted in between.
    """

    def __init__(
        self,
        settings: FleetSettings,
        connections: Connections,
        policies: PolicyIndex,
        renderer: Renderer,
        storage: Storage,
        fence: Fence,
        wake: Wake,
        directory: Directory,
    ) -> None:
        cluster = connections.local
        identities = Identities(cluster, policies, settings.instance)
        observer = Observer(cluster, settings.instance, wake)
        self._neighbours = Neighbours(settings.instance, wake, identities.may_hold)
        self._home = Shared(
            cluster,
            Discovery(cluster),
            observer,
            policies,
            identities,
            self._neighbours,
            Distant(self._neighbours, storage, directory),
            renderer,
            wake,
            settings.fight_threshold,
            cluster,
            observer,
        )
        self.policies = policies
        self._instance = settings.instance
        self._connections = connections
        self._records = storage.records
        self._fence = fence
        self._sites = {"": Site(self._home)}
        self._units: dict[str, Loop] = {}
        self._standing_by: set[str] = set()

    async def run(self) -> None:
        stop_listening = self._connections.on_change(self._cluster_changed)
        try:
            await self._home.distant.keep_looking()
        finally:
            stop_listening()
            for cluster in list(self._sites):
                self._leave(cluster)

    def expect(self, mark: str, generation: int, *, here: bool) -> None:
        """Register a unit that runs here or in another replica. Until then its objects look abandoned."""
        neighbour = self._neighbours.add(mark)
        self._neighbours.note_generation(neighbour, generation)
        if neighbour.is_distant == here:
            self.restart(mark, here=here)

    def restart(self, mark: str, *, here: bool) -> None:
        """Drop a unit's state in memory, so that the replica that runs it next starts from its records."""
        self._drop(mark)
        self._neighbours.renew(mark, distant=not here)

    def forget(self, mark: str) -> None:
        self._drop(mark)
        self._neighbours.remove(mark)

    def retain(self, owner: str, clusters: Collection[str]) -> None:
        """Forget the units of the Application or Sync with the mark `owner`, except those in `clusters`."""
        for cluster in self._neighbours.clusters_of(owner):
            if cluster not in clusters:
                self.forget(on_cluster(owner, cluster))

    def set_aside(self, mark: str) -> None:
        """Note that a unit cannot run. It keeps its objects, and nobody waits for it to check its source."""
        self._drop(mark)
        self._neighbours.note_declaration(self._neighbours.add(mark), Declaration(Knowledge.SET_ASIDE))

    def policies_changed(self, namespace: str | None) -> None:
        for site in self._sites.values():
            site.shared.identities.policies_changed()
        for mark, loop in self._units.items():
            if namespace is None or loop.workers.checks.concerns(namespace):
                loop.policies_changed()
                self._home.wake(mark)
        for mark in self._standing_by:
            if namespace in (None, mark.split("/")[2]):
                self._home.wake(mark)

    def pushed(self, push: Push) -> None:
        """Ask each unit that a push concerns to check its source. One timestamp lets them share one fetch."""
        now = time.monotonic()
        for loop in self._units.values():
            source = loop.session.unit.spec.source
            if push.concerns(source.repo_url, source.revision):
                self._neighbours.ask_to_check(loop.session.neighbour, now)

    async def advance(self, unit: Unit, previews: Sequence[PendingPreview], fence: Fence) -> Outcome:
        """Run one pass of a unit, and answer its previews. `fence` is the fence of the unit's shard."""
        if self._fence.only_report:  # act as if suspended, and leave any rollback request waiting
            is_rollback = unit.request is not None and unit.request.type == "rollback"
            unit = replace(unit, suspended=True, request=None if is_rollback else unit.request)
        known = self._units.get(unit.mark)
        if known and known.session.unit.owner != unit.owner:  # deleted and recreated under the same name
            self.forget(unit.mark)
        try:
            return await self._advance(unit, previews, fence)
        finally:
            if (neighbour := self._neighbours.by_mark.get(unit.mark)) and neighbour.is_distant:
                self.restart(unit.mark, here=False)  # it moved to another replica during the pass

    async def _advance(self, unit: Unit, previews: Sequence[PendingPreview], fence: Fence) -> Outcome:
        while True:
            try:
                site = await self._site_for(unit)
            except (Failure, StatusError) as error:
                return await self._stand_by(unit, error, previews, fence)
            try:
                async with site.passing():
                    return await self._pass(site, unit, previews, fence)
            except Interrupted:
                self._drop(unit.mark)
                site.close()  # close again, to stop any watch that the pass started meanwhile

    async def _site_for(self, unit: Unit) -> Site:
        if name := unit.cluster:
            # Without the grant, a namespace learns nothing of a cluster, not even that it exists.
            rules = await self._home.policies.rules_for(unit.namespace)
            if not rules.grants_cluster(name):
                raise Stalled(Reason.NOT_ALLOWED, check_claim(unit.claim(), rules).message)
            cluster = await self._connections.get(name)
            if name not in self._sites:
                shared = replace(
                    self._home,
                    cluster=cluster,
                    discovery=Discovery(cluster),
                    observer=Observer(cluster, self._instance, self._home.wake),
                    identities=Identities(cluster, self._home.policies, self._instance, name),
                    lookup_turn=asyncio.Lock(),
                    traffic=Traffic(),
                )
                self._sites[name] = Site(shared)
        self._standing_by.discard(unit.mark)
        self._sites[name].marks.add(unit.mark)
        return self._sites[name]

    async def _pass(
        self, site: Site, unit: Unit, previews: Sequence[PendingPreview], fence: Fence
    ) -> Outcome:
        loop = self._units.get(unit.mark)
        if loop and loop.session.shared is not site.shared:  # left over from a closed connection
            self._units.pop(unit.mark).stop()
        if unit.mark not in self._units:
            journal = await Journal.open(self._records, unit.owner, fence, unit.cluster)
            self._units[unit.mark] = Loop(Session(site.shared, unit, journal))
        loop = self._units[unit.mark]
        try:
            report = await loop.run_pass(unit)
            answered = await loop.previews.answer(previews)
        except StorageError:
            self._drop(unit.mark)  # memory may be ahead of etcd, or behind it: start again from the record
            raise
        except asyncio.CancelledError:
            loop.stop()
            raise
        if self._fence.only_report and (report.reason is Reason.SUSPENDED or loop.session.ledger.operation):
            message = f"there is work to do, but {ONLY_REPORTING}"
            report = replace(report, state="Stalled", reason=Reason.RESTORED, message=message)
        due = loop.session.next_pass
        return Outcome(report, due and due - time.monotonic(), answered)

    async def _stand_by(
        self, unit: Unit, error: Failure | StatusError, previews: Sequence[PendingPreview], fence: Fence
    ) -> Outcome:
        """Report on a unit whose cluster is unreachable or not granted.

        No timer is set, since a change to the connection or to a Policy wakes the unit.
        """
        self._drop(unit.mark)
        neighbour, failure = self._neighbours.add(unit.mark), as_failure(error)
        # When the cluster is back, nothing is pruned there until each of its units has seen the source.
        declaration = Declaration(refs=neighbour.declaration.refs, upcoming=neighbour.declaration.upcoming)
        if failure.reason is Reason.NOT_ALLOWED:
            declaration = Declaration(Knowledge.SET_ASIDE)
        self._neighbours.note_unit(neighbour, unit)
        self._neighbours.note_declaration(neighbour, declaration)
        self._standing_by.add(unit.mark)
        journal = await Journal.open(self._records, unit.owner, fence, unit.cluster)
        self._neighbours.note_inventory(neighbour, journal.inventory)
        report = await stand_by(unit, journal, failure, previews)
        report = replace(report, retry=isinstance(error, StatusError))
        return Outcome(report, None, [preview.id for preview in previews])

    def _cluster_changed(self, name: str) -> None:
        standing, site = self._connections.standing(name), self._sites.get(name)
        if site and site.shared.cluster is not (standing and standing.client):
            self._leave(name)
        for mark in self._neighbours.marks_in(name):
            self._home.wake(mark)

    def _leave(self, cluster: str) -> None:
        site = self._sites.pop(cluster)
        for mark in site.marks:
            self._drop(mark)
        site.close()

    def _drop(self, mark: str) -> None:
        self._standing_by.discard(mark)
        if loop := self._units.pop(mark, None):
            loop.stop()
        cluster = split_mark(mark)[1]
        if site := self._sites.get(cluster):
            site.marks.discard(mark)
            if cluster and not site.marks:
                self._leave(cluster)
