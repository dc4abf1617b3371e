"""Learn what units in other replicas own and declare, just before a decision that depends on it.

They follow other repositories, so they need not check their sources for us. Their ledgers are enough: a
unit stores what it declares, with its inventory, before it writes any object. Nothing is read while no
object is contested or about to be deleted.
"""

import asyncio
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NoReturn, Protocol
from weakref import WeakKeyDictionary

from forestay.api.application import APPLICATION
from forestay.api.cluster import record_name
from forestay.api.errors import StatusError, unavailable
from forestay.api.ledger import LEDGER_RECORD, Ledger
from forestay.api.legacy import Legacy
from forestay.api.sync import SYNC
from forestay.delivery.model.unit import Unit, split_mark
from forestay.delivery.ownership.declarations import Declaration, Knowledge
from forestay.delivery.ownership.neighbour import Neighbour
from forestay.delivery.ownership.neighbours import Neighbours
from forestay.delivery.runtime.journal import declared_in, ref_of
from forestay.kube.objects import ObjectRef
from forestay.kube.pacing import for_each
from forestay.storage.errors import Unavailable, Unreadable
from forestay.storage.objects import Key
from forestay.storage.open import Storage

_LOOK_SECONDS = 2
_READS_AT_ONCE = 16
_PLURALS = {kind.name: kind.plural for kind in (APPLICATION, SYNC)}


@dataclass
class _Reading:
    """The last version of a unit's ledger that was read, and what it said."""

    version: int = 0
    declaration: Declaration = field(default_factory=Declaration)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Directory(Protocol):
    """Looks up a unit by its owner mark, in the cached Applications and Syncs."""

    def describe(self, mark: str) -> Unit | None:
        """The unit with this mark, or None if it cannot run."""

    def reports_conflict(self, mark: str) -> bool: ...


class Distant:
    """Updates `Neighbours` from the ledgers of units in other replicas.

    Its reads raise StatusError while etcd is unavailable.
    """

    def __init__(self, neighbours: Neighbours, storage: Storage, directory: Directory) -> None:
        self._neighbours = neighbours
        self._storage = storage
        self._directory = directory
        self._slots = asyncio.Semaphore(_READS_AT_ONCE)
        self._readings = WeakKeyDictionary[Neighbour, _Reading]()

    async def learn_of_owner(self, mark: str) -> None:
        if mark not in self._neighbours.by_mark:  # the unit may be too new for this replica's cache
            await self.catch_up()
        if (owner := self._neighbours.by_mark.get(mark)) and owner.is_distant:
            await self._read(owner)

    def declarer_of(self, unit: Unit) -> Unit | None:
        """The Sync that declares the unit, if it still exists. A mark may be any text."""
        is_known = unit.declared_by in self._neighbours.by_mark
        return self._directory.describe(unit.declared_by) if is_known else None

    async def legacy_of(self, mark: str) -> Legacy:
        """What the deleted units with this mark left behind. A mark may be any text."""
        _, kind, namespace, name = [*split_mark(mark)[0].split("/", 3), "", "", ""][:4]
        if kind not in _PLURALS:
            return Legacy()
        try:
            return Legacy(await self._storage.legacies.read(Key(_PLURALS[kind], namespace, name)))
        except Unavailable as error:
            raise unavailable(str(error)) from error

    async def learn_of_heirs(self, unit: Unit, refs: Collection[ObjectRef]) -> None:
        """Read the ledger of each unit in another replica that might declare one of `refs`."""
        places = {ref._replace(group="", kind="", name="") for ref in refs}

        def is_concerned(other: Neighbour) -> bool:
            return any(map(other.might_declare, places)) or not other.declares.isdisjoint(refs)

        if refs:
            await self._learn(unit, is_concerned)

    async def learn_of_all(self, unit: Unit) -> None:
        await self._learn(unit, lambda other: True)

    async def learn_of_rivals(self, unit: Unit) -> None:
        """Read the ledgers of units in other replicas that report a conflict.

        An object's owner meets no conflict itself, so only a rival's status shows that it wants the object
        too.
        """
        others = self._neighbours.distant_from(unit.mark)
        await for_each([each for each in others if self._directory.reports_conflict(each.mark)], self._read)

    def learn_of_dependencies(self, unit: Unit) -> None:
        for other in self._neighbours.needed_by(unit):
            if other.is_distant:
                self._describe(other)

    async def keep_looking(self) -> NoReturn:
        """Poll the ledgers that some unit is waiting for, since records cannot be watched."""
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            everyone = self._neighbours.by_mark.values()
            with suppress(StatusError):
                await for_each([each for each in everyone if each.is_distant and each.waiting], self._read)

    async def catch_up(self) -> None:
        """Bring the cache up to date with etcd, so that `Neighbours` knows every unit stored so far."""
        with _as_outage():
            await self._storage.cache.catch_up()

    async def _learn(self, unit: Unit, is_concerned: Callable[[Neighbour], bool]) -> None:
        await self.catch_up()
        concerned = []
        for other in self._neighbours.distant_from(unit.mark):
            self._describe(other)
            if is_concerned(other):
                concerned.append(other)
            elif other.declaration.knowledge is Knowledge.UNCHECKED:  # it cannot declare these
                self._neighbours.note_declaration(other, Declaration(Knowledge.NO_CONTENT))
            await asyncio.sleep(0)
        await for_each(concerned, self._read)
        if concerned:  # one of them may have created a unit just before it was read
            await self.catch_up()

    def _describe(self, other: Neighbour) -> Unit | None:
        before, unit = other.unit, self._directory.describe(other.mark)
        self._neighbours.note_unit(other, unit)
        if not (before and unit and before.owner == unit.owner):
            self._forget(other, Knowledge.UNCHECKED if unit else Knowledge.SET_ASIDE)
        return unit

    def _forget(self, other: Neighbour, knowledge: Knowledge) -> None:
        self._readings.pop(other, None)
        self._neighbours.note_declaration(other, Declaration(knowledge))

    async def _read(self, other: Neighbour) -> None:
        if unit := self._describe(other):
            try:
                with _as_outage():
                    await self._read_ledger(unit, other)
            except Unreadable:  # a unit with an unreadable ledger cannot run
                self._forget(other, Knowledge.SET_ASIDE)

    async def _read_ledger(self, unit: Unit, other: Neighbour) -> None:
        records, name = self._storage.records, record_name(unit.cluster, LEDGER_RECORD)
        async with self._slots:
            version = await records.version(unit.owner, name)
        reading = self._readings.setdefault(other, _Reading())
        async with reading.lock, self._slots:  # a thousand contested objects may have one owner
            if version > reading.version and (record := await records.read(unit.owner, name)):
                ledger = await asyncio.to_thread(Ledger.model_validate_json, record.data)
                self._neighbours.note_inventory(other, frozenset(map(ref_of, ledger.inventory)))
                reading.version, reading.declaration = record.version, _stored_declaration(ledger)
        self._neighbours.note_declaration(other, reading.declaration)


def _stored_declaration(ledger: Ledger) -> Declaration:
    """What a ledger says that its unit declares.

    It has no check time, so a unit that follows our repository, and is moving to this replica, is waited for.
    """
    if ledger.declared is None:
        return Declaration()
    refs = declared_in(ledger)
    knowledge = Knowledge.NO_CONTENT if refs is None else Knowledge.RENDERED
    upcoming = tuple(ledger.declared.upcoming or ())
    return Declaration(knowledge, refs, upcoming=upcoming, is_held=bool(ledger.declared.is_held))


@contextmanager
def _as_outage() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise unavailable(f"cannot tell what others own: {error}") from error
