"""What one unit's source declares, as a value that the other units read before they delete anything."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

from forestay.api.ledger import Entry, UpcomingUnit
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.api.repository_names import repository_key
from forestay.delivery.failures import Failure
from forestay.delivery.model.desired import Desired
from forestay.kube.objects import ObjectRef, dig

# A source that fails in one of these ways before it resolves does not exist, and so declares nothing.
# During a render the same reasons may come from a typo in one file.
_NO_SOURCE = (Reason.REVISION_NOT_FOUND, Reason.NOT_ALLOWED, Reason.SOURCE_REFUSED)
_UNIT_KINDS = ("Application", "Sync")
_WHAT_IT_DECLARES = ("source", "destination", "sourceFormat", "clusterSelector", "scope")


class Knowledge(Enum):
    """How much the last check of a unit's source tells about what that source declares."""

    UNCHECKED = auto()
    """No check has ended yet, so it could declare anything."""
    RENDERED = auto()
    NO_CONTENT = auto()
    """The source does not exist, or is empty. It declares nothing new."""
    FAILED = auto()
    """The source could not be read or rendered, so it could declare anything that `allow` permits."""
    SET_ASIDE = auto()
    """The unit cannot run. It keeps its objects, and nobody waits for it."""


@dataclass(frozen=True)
class Declaration:
    knowledge: Knowledge = Knowledge.UNCHECKED
    refs: frozenset[ObjectRef] | None = None
    """From the last render that worked. None until there has been one."""
    commit: str | None = None
    """What the last check resolved to."""
    generation: int = 0
    """Of the spec that was checked."""
    complete_until: float | None = None
    """The check saw every commit from before this time. None if another replica made it."""
    upcoming: tuple[UpcomingUnit, ...] = ()
    children: tuple[UpcomingUnit, ...] = ()
    """The units that it declares and has applied. One of them that is being deleted is upcoming again."""
    unmanaged: frozenset[ObjectRef] = frozenset()
    """Declared with a mark that says to leave them alone. Nobody takes them over, and nobody deletes them."""
    is_held: bool = False
    """What the source gives was rolled back, and is not going to be applied."""

    def covers(self, moment: float) -> bool:
        return self.complete_until is not None and self.complete_until >= moment


def knowledge_after(failure: Failure | None, *, resolved: bool) -> Knowledge:
    if failure is None:
        return Knowledge.RENDERED
    is_empty = failure.reason is Reason.EMPTY_RENDER or (not resolved and failure.reason in _NO_SOURCE)
    return Knowledge.NO_CONTENT if is_empty else Knowledge.FAILED


def with_units(
    declaration: Declaration, wanted: Desired, running: Desired | None, inventory: Mapping[ObjectRef, Entry]
) -> Declaration:
    """Add the Applications and Syncs that `wanted` declares.

    Those that it would create, or point at other manifests, are upcoming. Until that has happened they cannot
    speak for themselves, so their parent does.
    """
    upcoming, children = [], []
    for ref in wanted.own_kinds:
        body, entry = wanted.objects[ref].body, inventory.get(ref)
        url = dig(body, "spec", "source", "repoURL")
        if ref.kind not in _UNIT_KINDS or not isinstance(url, str):
            continue
        unit = UpcomingUnit(
            kind=ref.kind,
            namespace=ref.namespace,
            name=ref.name,
            repository=repository_key(url),
            is_root=dig(body, "spec", "scope") == "root",
        )
        versions = (desired.objects.get(ref) for desired in (wanted, running) if desired)
        applied = next((each for each in versions if each and entry and each.digest == entry.digest), None)
        if applied is None or _inputs(applied.body) != _inputs(body):
            upcoming.append(unit)
        elif dig(body, "spec", "clusterSelector") is None:  # a fleet may exist and have no unit
            children.append(unit)
    return replace(declaration, upcoming=tuple(upcoming), children=tuple(children))


def _inputs(body: Json) -> list[object]:
    return [dig(body, "spec", name) for name in _WHAT_IT_DECLARES]
