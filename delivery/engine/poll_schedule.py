"""Routine source checks, timed so that all who follow one repository share one look in each interval.

A unit counts its interval from the look that it last used, not from its own check. So units fall into step,
and a commit waits no longer than an interval however old a look was when it was shared.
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
        """The interval may have been shortened since the last check."""
        return min(self.due, self._ended_at + unit.policy.interval_seconds) - now


def oldest_shared_look(interval: float) -> float:
    """Under an interval, or a timer that fires a moment early would be given the same look again."""
    return interval * (1 - _LEEWAY)


def until_next_check(interval: float, age_of_look: float, crowd: int) -> float:
    """A crowd is spread over a few seconds, since starting all at once would block the event loop."""
    leeway = interval * _LEEWAY
    return max(interval - age_of_look, leeway) + random.uniform(0, min(crowd * _SECONDS_FOR_A_CHECK, leeway))
