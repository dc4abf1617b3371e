"""Routine source checks, timed so that all who follow one repository share one look in each interval.

A unit counts its interval from the look that it last used, not from its own check. So units fall into step,
and a commit waits no longer than an interval however old a look was when it was shared.
"""

import random

_LEEWAY = 0.1
_SECONDS_FOR_A_CHECK = 0.002


def oldest_shared_look(interval: float) -> float:
    """Under an interval, or a timer that fires a moment early would be given the same look again."""
    return interval * (1 - _LEEWAY)


def until_next_check(interval: float, age_of_look: float, crowd: int) -> float:
    """A crowd is spread over a few seconds, since starting all at once would block the event loop."""
    leeway = interval * _LEEWAY
    return max(interval - age_of_look, leeway) + random.uniform(0, min(crowd * _SECONDS_FOR_A_CHECK, leeway))
