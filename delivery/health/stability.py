"""The stability window: a changed object must stay healthy, and its pods must not restart, for a set time.

The clocks are in memory, so they start again after a failover. That can only lengthen a wait.
"""

from collections.abc import Container, Mapping
from dataclasses import dataclass

from forestay.kube.objects import ObjectRef


@dataclass
class _Clock:
    since: float
    restarts: Mapping[str, int]


class Stability:
    def __init__(self) -> None:
        self._clocks: dict[ObjectRef, _Clock] = {}
        self._forgiven: dict[ObjectRef, dict[str, int]] = {}

    def reset(self, ref: ObjectRef) -> None:
        """Forget all about an object, because it was written or has gone."""
        self.interrupt(ref)
        self._forgiven.pop(ref, None)

    def interrupt(self, ref: ObjectRef) -> None:
        """Note that an object is not healthy now."""
        self._clocks.pop(ref, None)

    def crashes(self, ref: ObjectRef, restarts: Mapping[str, int], recent: Container[str]) -> dict[str, int]:
        """Count each pod's restarts since the workload was written or last stable, omitting pods with none.

        A pod seen for the first time may have restarted long ago. Its earlier restarts count, as one, only if
        it is in `recent`.
        """
        known = self._forgiven.get(ref, {})
        forgiven = {pod: known.get(pod, count - (pod in recent)) for pod, count in restarts.items()}
        self._forgiven[ref] = forgiven
        return {pod: count - forgiven[pod] for pod, count in restarts.items() if count > forgiven[pod]}

    def forgive(self, ref: ObjectRef, restarts: Mapping[str, int]) -> None:
        """Stop counting the restarts so far, because the workload has been stable for the whole window."""
        self._forgiven[ref] = dict(restarts)

    def stable_for(self, ref: ObjectRef, restarts: Mapping[str, int], now: float) -> float:
        """Note that an object is healthy. Returns the seconds for which it has been, with no pod restart."""
        clock = self._clocks.setdefault(ref, _Clock(now, restarts))
        if any(count > clock.restarts.get(pod, 0) for pod, count in restarts.items()):
            clock.since = now
        clock.restarts = restarts
        return now - clock.since
