"""What the work queues of this replica are doing."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from prometheus_client import REGISTRY, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

RECONCILES = Counter("forestay_reconciles", "Reconciles, by how they ended.", ["queue", "result"])
RECONCILE_SECONDS = Histogram(
    "forestay_reconcile_duration_seconds",
    "The time that one reconcile took.",
    ["queue"],
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10, 60),
)

Waiting = Mapping[Any, float]
"""The time at which each waiting key was enqueued, oldest first."""


class _Queues(Collector):
    """Only queues that run are reported, so a replica without the lease shows none."""

    def __init__(self) -> None:
        self._running: dict[int, tuple[str, Waiting]] = {}

    @contextmanager
    def reporting(self, name: str, waiting: Waiting) -> Iterator[None]:
        self._running[id(waiting)] = name, waiting
        try:
            yield
        finally:
            del self._running[id(waiting)]

    def collect(self) -> Iterator[Metric]:
        by_name: defaultdict[str, list[Waiting]] = defaultdict(list)
        for name, waiting in self._running.values():
            by_name[name].append(waiting)
        depth = GaugeMetricFamily("forestay_queue_depth", "Objects that wait for a worker.", labels=["queue"])
        wait = GaugeMetricFamily(
            "forestay_queue_longest_wait_seconds", "How long the first of them has waited.", labels=["queue"]
        )
        now = time.monotonic()
        for name, queues in sorted(by_name.items()):
            depth.add_metric([name], sum(map(len, queues)))
            wait.add_metric([name], max(now - next(iter(each.values()), now) for each in queues))
        yield from (depth, wait)


QUEUES = _Queues()
REGISTRY.register(QUEUES)
