"""What units know of each other: enough for one commit to move an object between two of them."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from forestay.admission.policy.own_parts import out_of_reach
from forestay.api.patterns import covers_namespace
from forestay.api.reasons import Reason
from forestay.api.urls import normalise_url
from forestay.delivery.failures import Failure
from forestay.delivery.rollout.unit import Unit, Wake, on_cluster, split_mark
from forestay.kube.objects import ObjectRef

# A source that fails so before it resolves declares nothing. Within a render, the same may be a mere typo.
_NO_SOURCE = (Reason.REVISION_NOT_FOUND, Reason.NOT_ALLOWED, Reason.SOURCE_REFUSED)


class Objection(NamedTuple):
    """Why an object must not be pruned yet."""

    message: str
    is_brief: bool = False
    """It lasts only until a source check that is under way has ended."""


@dataclass
class Neighbour:
    unit: Unit | None = None
    """None until its first pass."""
    declares: frozenset[ObjectRef] | None = None
    """What its source declares. None until that has been rendered."""
    owns: Collection[ObjectRef] = ()
    checked_at: float = 0
    """It has seen every commit from before this time."""
    is_unsure: bool = False
    """Its last check could not tell what the source declares."""
    is_usable: bool = False
    """Whether, since that check, it has reported that others may build on it."""
    wanted_at: float = 0
    """It owes a source check that begins after this."""
    waiting: set[str] = field(default_factory=set)
    """Units to wake when it has checked its source."""
    is_distant: bool = False
    """Another replica runs it. The rest is then as `Distant` last read it, with the help of these:"""
    ledger_version: int = 0
    has_checked: bool = False
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)

    def note_failure(self, failure: Failure, *, resolved: bool) -> None:
        has_no_source = not resolved and failure.reason in _NO_SOURCE
        self.is_unsure = not has_no_source and failure.reason is not Reason.EMPTY_RENDER

    def might_declare(self, ref: ObjectRef) -> bool:
        if self.unit is None:
            return True
        allow = self.unit.spec.allow
        if not ref.namespace:
            return bool(allow.cluster_resources)
        return ref.namespace == self.unit.destination or covers_namespace(allow.namespaces, ref.namespace)

    def follows(self, repository: str | None) -> bool:
        """Before its first pass, it might."""
        unit = self.unit
        return bool(repository) and (unit is None or (not unit.deleting and _repository(unit) == repository))


class Neighbours:
    """Holds every unit that exists, from before its first pass. So one that is not here is gone."""

    def __init__(self, instance: str, wake: Wake, may_hold: Callable[[Unit, ObjectRef], bool]) -> None:
        self.by_mark: dict[str, Neighbour] = {}
        self._by_cluster: dict[str, dict[str, Neighbour]] = {}
        self._clusters: dict[str, set[str]] = {}
        self._instance = instance
        self._wake = wake
        self._may_hold = may_hold

    def add(self, mark: str) -> Neighbour:
        if mark not in self.by_mark:
            owner, cluster = split_mark(mark)
            self.by_mark[mark] = self._by_cluster.setdefault(cluster, {})[mark] = Neighbour()
            self._clusters.setdefault(owner, set()).add(cluster)
        return self.by_mark[mark]

    def renew(self, mark: str, *, distant: bool) -> None:
        """Forget all but that it exists."""
        self.remove(mark)
        self.add(mark).is_distant = distant

    def remove(self, mark: str) -> None:
        if gone := self.by_mark.pop(mark, None):
            owner, cluster = split_mark(mark)
            del self._by_cluster[cluster][mark]
            self._clusters[owner].discard(cluster)
            if not self._by_cluster[cluster]:
                del self._by_cluster[cluster]
            if not self._clusters[owner]:
                del self._clusters[owner]
            self.tell_waiting(gone)

    def clusters_of(self, owner: str) -> list[str]:
        """Where the object with this mark has units."""
        return list(self._clusters.get(owner, ()))

    def marks_in(self, cluster: str) -> list[str]:
        return list(self._by_cluster.get(cluster, ()))

    def tell_waiting(self, neighbour: Neighbour) -> None:
        while neighbour.waiting:
            self._wake(neighbour.waiting.pop())

    def keeps(self, mark: str, ref: ObjectRef, asker: str, since: float) -> bool:
        """Whether the unit that marked an object still claims it. If so, it checks its source again."""
        # Of two installations with one id, one may run in a cluster to which the other delivers.
        if mark.partition("/")[0] != self._instance or ("@" in mark) != ("@" in asker):
            return True
        if not (owner := self.by_mark.get(mark)):
            return False
        if owner.declares is not None and ref not in owner.declares:
            return False
        self._refresh(mark, owner, asker, since)
        return True

    def objections(self, unit: Unit, refs: Collection[ObjectRef], since: float) -> dict[ObjectRef, Objection]:
        """For those of `refs` that `unit` must not prune yet.

        Others that follow the same repository must have looked at it since `since`, when `unit` did.
        """
        doubts = {kin: self._doubt(unit, kin, since) for kin in {ref._replace(name="") for ref in refs}}
        found = {ref: doubt for ref in refs if (doubt := doubts[ref._replace(name="")])}
        leaving = frozenset(refs)
        for mark, other in self._declaring(unit.mark, leaving):
            for ref in leaving & (other.declares or frozenset()):
                if self._may_inherit(other, ref) and not (ref in found and found[ref].is_brief):
                    other.waiting.add(unit.mark)
                    found[ref] = Objection(f"it passes to {describe(mark)}, which now declares it")
        return found

    def needed_by(self, unit: Unit) -> list[tuple[str, Neighbour]]:
        marks = (on_cluster(owner, cluster) for owner in unit.needs for cluster in self.clusters_of(owner))
        return [(mark, self.by_mark[mark]) for mark in marks if mark != unit.mark]

    def distant_from(self, mark: str) -> list[tuple[str, Neighbour]]:
        return [each for each in self._mates(mark) if each[1].is_distant and each[0] != mark]

    def lagging(self, unit: Unit, since: float) -> list[str]:
        """Dependencies that follow the same repository, and are Ready only for an older look at it."""
        repository = _repository(unit)
        return [
            mark
            for mark, other in self.needed_by(unit)
            if other.follows(repository)
            and not (self._refresh(mark, other, unit.mark, since) and other.is_usable)
        ]

    def heir(self, mark: str, ref: ObjectRef) -> str | None:
        """Another unit that declares an object, and so takes it over when `mark` lets go."""
        declaring = self._declaring(mark, frozenset([ref]))
        return next((other for other, each in declaring if self._may_inherit(each, ref)), None)

    def rivals(self, mark: str) -> Iterator[tuple[ObjectRef, str]]:
        """The objects that a unit and another both declare and one of them owns, each with the other."""
        if not (own := self.by_mark.get(mark)) or not own.declares:
            return
        for rival, other in self._declaring(mark, own.declares):
            for ref in own.declares & (other.declares or frozenset()):
                owner, second = (own, other) if ref in own.owns else (other, own)
                if ref in owner.owns and self._may_inherit(second, ref):
                    other.waiting.add(mark)
                    yield ref, rival

    def owned_by_others(self, mark: str) -> Iterator[tuple[str, ObjectRef]]:
        for other, neighbour in self._mates(mark):
            if other != mark:
                yield from ((other, ref) for ref in neighbour.owns)

    def resident(self, namespace: str) -> str | None:
        """A unit that is itself an object of this namespace."""
        return next((mark for mark in self.by_mark if mark.split("/")[2] == namespace), None)

    def _mates(self, mark: str) -> Collection[tuple[str, Neighbour]]:
        """All in its cluster, itself too. A crowd may ask at once, so sift these without a call for each."""
        return self._by_cluster.get(split_mark(mark)[1], {}).items()

    def _declaring(self, mark: str, refs: frozenset[ObjectRef]) -> list[tuple[str, Neighbour]]:
        return [
            (other, each)
            for other, each in self._mates(mark)
            if each.declares and not refs.isdisjoint(each.declares) and other != mark
        ]

    def _may_inherit(self, other: Neighbour, ref: ObjectRef) -> bool:
        """Anyone can declare anything. Beyond its grants, that gives a unit no say over the object."""
        if (unit := other.unit) is None:
            return True
        return not unit.deleting and not out_of_reach(ref, unit.scope) and self._may_hold(unit, ref)

    def _doubt(self, unit: Unit, kin: ObjectRef, since: float) -> Objection | None:
        """Why it is not known whether another unit declares objects of this kind in this namespace."""
        repository = _repository(unit)

        def rivals(among: Iterable[tuple[str, Neighbour]]) -> Iterator[tuple[str, Neighbour]]:
            for mark, other in among:
                is_concerned = mark != unit.mark and (not other.checked_at or other.follows(repository))
                if is_concerned and self._may_inherit(other, kin):
                    yield mark, other

        behind = [each for each in self._mates(unit.mark) if each[1].checked_at < since]
        for mark, other in rivals([each for each in behind if each[1].wanted_at < since]):
            self._has_checked(mark, other, since)
        if first := next(rivals(behind), None):
            # All must check, so waiting for one is enough. A crowd would otherwise wake itself n times over.
            next(rivals(reversed(behind)))[1].waiting.add(unit.mark)
            return Objection(f"waiting for {describe(first[0])} to check its source", is_brief=True)
        if unit.deleting:  # which must work with the repository gone
            return None
        for mark, other in rivals([each for each in self._mates(unit.mark) if each[1].is_unsure]):
            if other.might_declare(kin):
                other.waiting.add(unit.mark)
                return Objection(
                    f"{describe(mark)} follows the same repository and cannot tell if it declares it"
                )
        return None

    def _refresh(self, mark: str, other: Neighbour, asker: str, since: float) -> bool:
        """As `_has_checked`, and its next check wakes `asker`."""
        other.waiting.add(asker)
        return self._has_checked(mark, other, since)

    def _has_checked(self, mark: str, other: Neighbour, since: float) -> bool:
        """Whether it has checked its source since then. If not, it will."""
        if other.checked_at >= since:
            return True
        if other.wanted_at < since:
            other.wanted_at = min(since, time.monotonic())
            self._wake(mark)
        return False


def describe(mark: str) -> str:
    """`default/Application/shop/web` reads as `Application shop/web`."""
    _, kind, name = [*mark.split("/", 2), "", ""][:3]
    return f"{kind} {name}" if name else repr(mark)


def _repository(unit: Unit) -> str | None:
    url = unit.spec.source.repo_url
    return repository_key(url) if url else None


@lru_cache(maxsize=4096)
def repository_key(url: str) -> str:
    """Without the scheme, since SSH and HTTPS lead to the same repository."""
    try:
        return normalise_url(url).partition("://")[2].removesuffix(".git")
    except ValueError:
        return url
