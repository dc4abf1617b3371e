import heapq
import random
from itertools import pairwise

import pytest

from forestay.delivery.engine.poll_schedule import oldest_shared_look, until_next_check

INTERVAL = 180
CROWD = 200


def follow(seed, until):
    """Units that arrive over two intervals. Returns the looks, and those that each unit used, with when."""
    arrivals = random.Random(seed)
    due = sorted((arrivals.uniform(0, 2 * INTERVAL), unit) for unit in range(CROWD))
    looks, used = [], {}
    while due[0][0] < until:
        now, unit = heapq.heappop(due)
        if unit not in used or now - looks[-1] > oldest_shared_look(INTERVAL):
            looks.append(now)
        used.setdefault(unit, []).append((looks[-1], now))
        heapq.heappush(due, (now + until_next_check(INTERVAL, now - looks[-1], CROWD), unit))
    return looks, used


@pytest.mark.parametrize("seed", range(5))
def test_a_crowd_makes_one_look_in_an_interval_and_no_commit_waits_longer(seed):
    looks, used = follow(seed, 12 * INTERVAL)
    gaps = [later - earlier for earlier, later in pairwise(looks) if earlier > 2 * INTERVAL]
    assert len(gaps) >= 8
    assert min(gaps) >= INTERVAL
    waits = [checked - look for checks in used.values() for (look, _), (_, checked) in pairwise(checks)]
    assert max(waits) < INTERVAL + 1


@pytest.mark.parametrize("crowd", [1, 100_000])
def test_neither_an_old_look_nor_a_crowd_takes_a_check_far_from_its_time(crowd):
    assert 1 <= until_next_check(10, 3600, crowd) <= 2
    assert 10 <= until_next_check(10, 0, crowd) <= 11
