"""Notice when something else undoes each repair, and stop answering it blow for blow."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from forestay.api.model import Json
from forestay.api.names import FIELD_MANAGER
from forestay.kube.objects import ObjectRef

_WINDOW_SECONDS = 60
_ENTRY_IDENTITY = ("manager", "operation", "apiVersion", "subresource")


@dataclass(frozen=True)
class Fights:
    threshold: int
    repairs: Mapping[ObjectRef, tuple[float, ...]] = field(default_factory=dict)
    """When each object was last repaired, oldest first."""

    def after_repairs(self, refs: Iterable[ObjectRef], now: float) -> "Fights":
        recent = {ref: times for ref, times in self.repairs.items() if now - times[-1] < _WINDOW_SECONDS}
        recent |= {ref: (*recent.get(ref, ()), now)[-self.threshold :] for ref in refs}
        return Fights(self.threshold, recent)

    def back_off(self, ref: ObjectRef, now: float) -> float:
        """Seconds until the object may be repaired again."""
        times = self.repairs.get(ref, ())
        return max(times[0] + _WINDOW_SECONDS - now, 0) if len(times) == self.threshold else 0


def opponent(live: Json | None, repaired: Json | None) -> str:
    """Whoever would lose fields to the repair. The latest writer may be a bystander."""
    if live is None:
        return "something that deletes it"
    kept = _fields_by_manager(repaired or live)
    losers = {key[0] for key, fields in _fields_by_manager(live).items() if kept.get(key) != fields}
    names = [f'the field manager "{name}"' for name in sorted(losers - {FIELD_MANAGER})]
    return " or ".join(names) or "something that removes its fields"


def _fields_by_manager(body: Json) -> dict[tuple[str, ...], Json]:
    return {
        tuple(each.get(name, "") for name in _ENTRY_IDENTITY): each.get("fieldsV1")
        for each in body["metadata"].get("managedFields", ())
    }
