"""One unit's access to its cluster, its records and its neighbours. Only the journal outlives a crash."""

import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

from forestay.admission.webhooks.index import PolicyIndex
from forestay.api.errors import StatusError
from forestay.api.events import EventType
from forestay.api.ledger import Event, Ledger
from forestay.api.legacy import Legacy
from forestay.api.names import CLUSTER_DEPLOYER_USER, DEPLOYER_USER_PREFIX
from forestay.api.reasons import Reason
from forestay.delivery.failures import ClusterError, Failure
from forestay.delivery.masking import Masker
from forestay.delivery.model.desired import SECRET
from forestay.delivery.model.unit import Unit, Wake
from forestay.delivery.observe.observer import Observer
from forestay.delivery.ownership.declarations import Declaration, Knowledge
from forestay.delivery.ownership.inheritance import is_handed_over, may_inherit
from forestay.delivery.ownership.neighbours import Neighbours
from forestay.delivery.render.renderer import Renderer
from forestay.delivery.runtime.deployers import Identities
from forestay.delivery.runtime.events import Outbox
from forestay.delivery.runtime.journal import Journal
from forestay.delivery.runtime.other_replicas import Distant
from forestay.delivery.runtime.traffic import Traffic
from forestay.kube.client import Cluster
from forestay.kube.discovery import Discovery
from forestay.kube.objects import ObjectRef

T = TypeVar("T")
R = TypeVar("R")

_SECRET_STRINGS_KEPT = 2000
_LONGEST_EVENT = 1000
_REPOST_SECONDS = 5


@dataclass(frozen=True)
class Shared:
    """The clients, watches and indexes that all the units of one cluster share."""

    cluster: Cluster
    discovery: Discovery
    observer: Observer
    policies: PolicyIndex
    identities: Identities
    neighbours: Neighbours
    distant: Distant
    renderer: Renderer
    wake: Wake
    fight_threshold: int
    home: Cluster
    """The local cluster, which holds the Applications and Syncs, and the Secrets and ConfigMaps they name."""
    home_observer: Observer
    lookup_turn: AbstractAsyncContextManager[object] = field(default_factory=nullcontext)
    traffic: Traffic = field(default_factory=Traffic)

    async def cluster_version(self) -> str:
        return str((await self.cluster.request("GET", "/version"))["gitVersion"])


class Session:
    def __init__(self, shared: Shared, unit: Unit, journal: Journal) -> None:
        self.shared = shared
        self.unit = unit
        self.journal = journal
        self.neighbour = shared.neighbours.add(unit.mark)
        shared.neighbours.note_inventory(self.neighbour, journal.inventory)
        self.masker = Masker(journal.ledger.secret_strings)
        self.source_seen_at = time.monotonic()
        """When this unit had seen both its current spec and its current commit, on the monotonic clock.

        Before it prunes, the other units that follow its repository must have checked their sources since
        then.
        """
        self.changed_at: dict[int, float] = {}
        """When the current revision, by its number, last wrote or deleted an object."""
        self.note_change()  # a restart may have followed one at once
        self.next_pass: float | None = None
        self.legacies: dict[str, Legacy] = {}
        """Those read in this pass, by owner mark."""
        self._acting_as = cache(shared.cluster.acting_as)
        self._outbox = Outbox(journal.ledger)

    @property
    def ledger(self) -> Ledger:
        return self.journal.ledger

    @property
    def deployer(self) -> Cluster:
        if self.unit.cluster and self.unit.user == CLUSTER_DEPLOYER_USER:
            return self.shared.cluster  # on another cluster, the kubeconfig's own user plays that part
        return self._acting_as(self.unit.user)

    async def bind(self, namespaces: Iterable[str]) -> None:
        """Bind the unit's namespace deployer, if it uses one, in each granted namespace that exists."""
        if self.unit.user.startswith(DEPLOYER_USER_PREFIX):
            await self.shared.identities.bind_deployer(self.unit.namespace, set(namespaces) - {""})

    async def send_each(self, items: Collection[T], work: Callable[[T], Awaitable[R]]) -> list[R]:
        """Run `work` on each item concurrently, within the cluster's traffic limits."""
        return await self.shared.traffic.for_each(self.unit.mark, items, work)

    def note_change(self) -> None:
        self.changed_at = {self.ledger.current.number: time.monotonic()} if self.ledger.current else {}

    def keeps_secret(self, ref: ObjectRef) -> bool:
        """Whether `ref` is a Secret, and the current revision is a rollback that leaves Secret data alone."""
        current = self.ledger.current
        return ref.group_kind == SECRET and bool(current and current.keep_secrets) and not self.unit.deleting

    async def is_kept_by(self, mark: str, ref: ObjectRef) -> bool:
        """Whether the other unit that marked an object still claims it."""
        await self.shared.distant.learn_of_owner(mark)
        return self.shared.neighbours.keeps(mark, ref, self.unit.mark, self.source_seen_at)

    async def may_take(self, mark: str, ref: ObjectRef, uid: str = "") -> bool:
        """Whether an object with this mark, which no other unit claims, may become this unit's."""
        marker = self.shared.neighbours.by_mark.get(mark)
        if self.unit.policy.adopt or is_handed_over(marker, ref):
            return True
        if mark not in self.legacies:
            self.legacies[mark] = await self.shared.distant.legacy_of(mark)
        origin, entry = self.legacies[mark].origin(ref), self.journal.inventory.get(ref)
        if origin is None and uid and entry and entry.uid == uid:
            return True  # no unit left it behind: it is this one's own, and someone has edited its mark
        return may_inherit(self.unit, mark, marker, origin, self.shared.distant.declarer_of(self.unit))

    async def inherited(self, refs: Collection[ObjectRef]) -> set[ObjectRef]:
        """The objects among `refs` that another unit declares, and will take over when this one lets go."""
        await self.shared.distant.learn_of_heirs(self.unit, refs)
        return {ref for ref in refs if self.shared.neighbours.heir(self.unit.mark, ref)}

    def again_in(self, seconds: float) -> None:
        due = time.monotonic() + seconds
        self.next_pass = min(due, self.next_pass or due)

    def note_secrets(self, strings: Iterable[str]) -> None:
        latest = set(strings)
        if not latest.issubset(self.ledger.secret_strings):
            older = [text for text in self.ledger.secret_strings if text not in latest]
            self.ledger.secret_strings = [*older[-_SECRET_STRINGS_KEPT:], *sorted(latest)]
            self.masker = Masker(self.ledger.secret_strings)

    def announce(self, event_type: EventType, message: str, *, warning: bool = False) -> None:
        self.note_event(Event(type=event_type, message=message, warning=warning))

    def note_event(self, event: Event) -> None:
        """Mask an event and add it to the ledger. It is posted after the next save."""
        event.message = self.masker.text(event.message)[:_LONGEST_EVENT]
        self._outbox.add(self.ledger, event)

    async def declare(self, declaration: Declaration) -> None:
        if any(each not in declaration.upcoming for each in self.neighbour.declaration.upcoming):
            await self.shared.distant.catch_up()  # so that new units are known before they leave `upcoming`
        if declaration.knowledge is not Knowledge.UNCHECKED:
            self.journal.note_declared(declaration)
        elif stored := self.ledger.declared:  # from before a restart, and still the best that others can know
            stored.is_held = declaration.is_held or None
        self.shared.neighbours.note_declaration(self.neighbour, declaration)

    async def save(self) -> None:
        await self.journal.save()
        await self.flush()

    async def flush(self) -> None:
        """Store the staged records, then post the events, unless the ledger could not take them."""
        await self.journal.flush()
        if self.journal.has_all_events and not await self._outbox.send(self.unit):
            self.again_in(_REPOST_SECONDS)


def as_failure(error: Failure | StatusError) -> Failure:
    if isinstance(error, Failure):
        return error
    return ClusterError(Reason.CLUSTER_UNAVAILABLE if error.transient else Reason.APPLY_FAILED, error.message)
