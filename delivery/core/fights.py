"""Notice when something else undoes each repair, and stop answering it blow for blow."""

from collections import deque
from collections.abc import Iterable

from forestay.api.model import Json
from forestay.api.names import FIELD_MANAGER
from forestay.kube.objects import ObjectRef

_WINDOW_SECONDS = 60
_ENTRY_IDENTITY = ("manager", "operation", "apiVersion", "subresource")


class Fights:
    def __init__(self, threshold: int) -> None:
        self._threshold = threshold
        self._repairs: dict[ObjectRef, deque[float]] = {}

    def note_repairs(self, refs: Iterable[ObjectRef], now: float) -> None:
        self._repairs = {
            key: times for key, times in self._repairs.items() if now - times[-1] < _WINDOW_SECONDS
        }
        for ref in refs:
            self._repairs.setdefault(ref, deque(maxlen=self._threshold)).append(now)

    def back_off(self, ref: ObjectRef, now: float) -> float:
        """Seconds until the object may be repaired again."""
        times = self._repairs.get(ref, deque())
        return max(times[0] + _WINDOW_SECONDS - now, 0) if len(times) == self._threshold else 0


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
