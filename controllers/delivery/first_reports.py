"""Delay a new object's first "Progressing" status: most finish soon, and then one write is enough."""

import time

from forestay.api.delivery_status import DeliveryStatus
from forestay.delivery.engine.fleet import Outcome
from forestay.kube.informer import Key

_SECONDS = 3
# When many are created at once they queue, and an extra write for each would slow them further.
_SECONDS_FOR_EACH_AHEAD = 0.05


class FirstReports:
    def __init__(self) -> None:
        self._due: dict[Key, float] = {}

    def delay(self, key: Key, before: DeliveryStatus, outcome: Outcome) -> float:
        """The seconds for which this status write may still be skipped. Zero or less means write it now."""
        report, now = outcome.report, time.monotonic()
        if before.conditions or report.is_conclusive or report.answered or outcome.previews_answered:
            self.forget(key)
            return 0
        return self._due.setdefault(key, now + _SECONDS + len(self._due) * _SECONDS_FOR_EACH_AHEAD) - now

    def forget(self, key: Key) -> None:
        self._due.pop(key, None)
