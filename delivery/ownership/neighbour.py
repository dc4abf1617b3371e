"""One unit, as the others see it when they decide who owns an object."""

from collections.abc import Collection
from dataclasses import dataclass, field

from forestay.api.patterns import covers_namespace
from forestay.api.repository_names import repository_key
from forestay.delivery.model.unit import Unit
from forestay.delivery.ownership.declarations import Declaration, Knowledge
from forestay.kube.objects import ObjectRef


@dataclass(eq=False)
class Neighbour:
    """One unit, as the others see it. Only `Neighbours` changes it."""

    mark: str
    is_distant: bool = False
    """Another replica runs it, and the rest is as its records were last read."""
    unit: Unit | None = None
    """None until its first pass."""
    generation: int = 0
    """Of its stored spec, which its next pass will see."""
    declaration: Declaration = field(default_factory=Declaration)
    owns: Collection[ObjectRef] = ()
    is_usable: bool = False
    """Whether, since its last source check, it has reported that others may build on it."""
    wanted_at: float = 0
    """It owes a source check that begins after this time."""
    waiting: set[str] = field(default_factory=set)
    """Units to wake when its declaration changes."""
    cleared_at: dict[ObjectRef, float] = field(default_factory=dict)
    """Since when no other unit has objected to each delete that it plans."""

    @property
    def declares(self) -> frozenset[ObjectRef]:
        return self.declaration.refs or frozenset()

    def might_declare(self, ref: ObjectRef) -> bool:
        if self.unit is None or self.unit.is_app_set:
            return True
        allow = self.unit.spec.allow
        if not ref.namespace:
            return bool(allow.cluster_resources)
        return ref.namespace == self.unit.destination or covers_namespace(allow.namespaces, ref.namespace)

    def follows(self, repository: str | None) -> bool:
        """Until a pass has seen its latest spec, it might."""
        unit = self.unit
        if unit is None or (unit.generation < self.generation and not self.is_distant):
            return bool(repository)
        return bool(repository) and not unit.deleting and repository_of(unit) == repository

    def has_checked(self, since: float) -> bool:
        known = self.declaration
        is_current = known.covers(since) and known.generation >= self.generation
        return known.knowledge is Knowledge.SET_ASIDE or is_current


def repository_of(unit: Unit) -> str | None:
    url = unit.spec.source.repo_url
    return repository_key(url) if url else None
