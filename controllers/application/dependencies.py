"""`dependsOn`: which Applications wait for which."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from forestay.api.model import Json
from forestay.api.module_rules import with_dependencies
from forestay.api.reasons import Reason
from forestay.delivery.failures import Failure, Retryable, Stalled
from forestay.kube.informer import Key
from forestay.kube.objects import dig

Sees = Callable[[str], bool]
"""Whether the Application that asks may observe a namespace."""


@dataclass(frozen=True)
class _Node:
    needs: tuple[Key, ...]
    is_usable: bool


_MISSING = _Node((), is_usable=False)


class Dependencies:
    def __init__(self) -> None:
        self._nodes: dict[Key, _Node] = {}
        self._dependents: defaultdict[Key, set[Key]] = defaultdict(set)

    def update(self, key: Key, body: Json | None) -> set[Key]:
        """Record the Application's new state. Returns its dependents, at any depth, if it affects them."""
        old, new = self._nodes.pop(key, None), _node(key, body) if body else None
        for needed in old.needs if old else ():
            self._dependents[needed].discard(key)
            if not self._dependents[needed]:
                del self._dependents[needed]
        if new:
            self._nodes[key] = new
            for needed in new.needs:
                self._dependents[needed].add(key)
        return with_dependencies(self._dependents.get(key, ()), self._dependents) if old != new else set()

    def needs(self, key: Key, sees: Sees) -> list[Key]:
        return [each for each in self._nodes.get(key, _MISSING).needs if sees(each[0])]

    def blocker(self, key: Key, sees: Sees) -> Failure | None:
        """Only what `sees` shows counts. A dependency on anything else is refused with the grants."""
        if cycle := self._cycle(key, sees):
            names = " -> ".join(map("/".join, cycle))
            return Stalled(Reason.DEPENDENCY_CYCLE, f"spec.dependsOn makes a cycle: {names}")
        # One message for missing and for not Ready, since the other may be in someone else's namespace.
        if waiting := [
            each for each in self.needs(key, sees) if not self._nodes.get(each, _MISSING).is_usable
        ]:
            names = ", ".join(map("/".join, waiting))
            return Retryable(Reason.DEPENDENCY_NOT_READY, f"waiting for {names} to exist and be Ready")
        return None

    def _cycle(self, start: Key, sees: Sees) -> list[Key] | None:
        paths, visited = [[start]], set()
        while paths:
            path = paths.pop(0)
            for needed in self.needs(path[-1], sees):
                if needed == start:
                    return [*path, start]
                if needed not in visited:
                    visited.add(needed)
                    paths.append([*path, needed])
        return None


def _node(key: Key, body: Json) -> _Node:
    listed = dig(body, "spec", "dependsOn") or ()
    needs = dict.fromkeys((each.get("namespace") or key[0], each.get("name", "")) for each in listed)
    status = body.get("status", {})
    ready: Json = next((each for each in status.get("conditions", ()) if each["type"] == "Ready"), {})
    held_and_healthy = ready.get("reason") == Reason.HELD and dig(status, "health", "state") == "Healthy"
    is_current = status.get("observedGeneration") == body["metadata"]["generation"]
    return _Node(tuple(needs), is_current and (ready.get("status") == "True" or held_and_healthy))
