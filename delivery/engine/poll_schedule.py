"""Time routine source checks so that the units of one repository share one remote lookup per interval.

A unit counts its interval from the lookup that it last used, not from its own check. So units fall into step,
and a commit waits no longer than an interval, however old the shared lookup was.
"""

import random

from forestay.api.scalars import seconds
from forestay.delivery.failures import Failure, Retryable
from forestay.delivery.model.unit import Unit

_LEEWAY = 0.1
_SECONDS_FOR_A_CHECK = 0.002
_FIRST_RETRY_SECONDS = 1.0


class Schedule:
    def __init__(self) -> None:
        self.due = 0.0
        self._ended_at = self._retry_seconds = 0.0

    def note_end(self, unit: Unit, failure: Failure | None, looked_at: float, crowd: int, now: float) -> None:
        self._ended_at, interval = now, unit.policy.interval_seconds
        if isinstance(failure, Retryable):
            first = seconds(unit.sync.sync_policy.retry_period) if unit.sync else _FIRST_RETRY_SECONDS
            self._retry_seconds = min(interval, self._retry_seconds * 2 or first)
            self.due = now + self._retry_seconds
        else:
            self._retry_seconds = 0
            self.due = now + until_next_check(interval, 0 if failure else now - looked_at, crowd)

    def seconds_left(self, unit: Unit, now: float) -> float:
        """Seconds until the next check, allowing for an interval that was shortened since the last one."""
        return min(self.due, self._ended_at + unit.policy.interval_seconds) - now


def oldest_shared_look(interval: float) -> float:
    """The greatest age, in seconds, of a remote lookup that a routine check may reuse.

    It is under an interval, or a timer that fires a moment early would get the same lookup again.
    """
    return interval * (1 - _LEEWAY)


def until_next_check(interval: float, age_of_look: float, crowd: int) -> float:
    """Seconds until the next check, with jitter so that `crowd` units do not all start at once."""
    leeway = interval * _LEEWAY
    return max(interval - age_of_look, leeway) + random.uniform(0, min(crowd * _SECONDS_FOR_A_CHECK, leeway))
