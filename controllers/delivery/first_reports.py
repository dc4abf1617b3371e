"""That the source of a new object is being checked is worth a write only if that takes a while."""

import time

from forestay.api.delivery_status import DeliveryStatus
from forestay.delivery.engine.fleet import Outcome
from forestay.kube.informer import Key

_SECONDS = 3
# In a crowd it takes a while only because of the others, and a write for each would make that worse.
_SECONDS_FOR_EACH_AHEAD = 0.05


class FirstReports:
    def __init__(self) -> None:
        self._due: dict[Key, float] = {}

    def delay(self, key: Key, before: DeliveryStatus, outcome: Outcome) -> float:
        """For how long the report of this pass may still be left out."""
        report, now = outcome.report, time.monotonic()
        if before.conditions or report.is_conclusive or report.answered or outcome.previews_answered:
            self.forget(key)
            return 0
        return self._due.setdefault(key, now + _SECONDS + len(self._due) * _SECONDS_FOR_EACH_AHEAD) - now

    def forget(self, key: Key) -> None:
        self._due.pop(key, None)
