"""Steady commits and drift for a long time. Nothing may keep growing."""

import statistics
import time
from collections.abc import Iterator
from functools import partial
from itertools import count

from benchmarks.crowds import crowd_repository, etcd_status
from benchmarks.figures import Row
from benchmarks.stack import Plan, Stack, fresh_stack
from benchmarks.syncing import application, refresh, settings, until_synced
from forestay.dev.server import FORESTAY
from tests.support.waiting import eventually

_APPLICATIONS = 20
_ROUND_SECONDS = 1
_GROWTH = 1.1


def soak_rows(plan: Plan) -> Iterator[Row]:
    with fresh_stack() as stack:
        namespace, (repository, _) = stack.namespace("soak"), crowd_repository(stack, _APPLICATIONS)
        for number in range(_APPLICATIONS):
            source, policy = {"path": f"apps/{number}"}, {"interval": "10s"}
            stack.apply(application(f"app-{number}", namespace, repository, source, syncPolicy=policy))
        samples, end = [], time.monotonic() + plan.soak_minutes * 60
        for turn in count():
            number, due = turn % _APPLICATIONS, time.monotonic() + _ROUND_SECONDS
            name, path = f"app-{number}", f"/api/v1/namespaces/{namespace}/configmaps/map-{number}-0"
            commit = repository.commit({f"apps/{number}/more.yaml": settings(f"more-{turn}")})
            until_synced(stack, namespace, [name], commit, partial(refresh, stack, namespace, name))
            stack.request("PATCH", path, {"data": {"key0": "drifted"}})
            eventually(lambda path=path: stack.get(path)["data"]["key0"] != "drifted")
            samples.append(_sample(stack))
            if due > end:
                break
            time.sleep(max(due - time.monotonic(), 0))
    quarter = len(samples) // 4
    for name, unit in samples[0]:
        first, second, third, last = (
            statistics.mean(sample[name, unit] for sample in samples[part * quarter : (part + 1) * quarter])
            for part in range(4)
        )
        title = f"{name} in the last quarter of {len(samples):,} commits, against the third"
        yield Row(title, unit, [last], [third], _GROWTH, f"{first:.3g} and {second:.3g} before")


def _sample(stack: Stack) -> dict[tuple[str, str], float]:
    cache = stack.site.directory.state / f"{FORESTAY}-cache"
    kilobytes = stack.run("du", "-sk", cache, check=False).stdout.split()[0]
    return {
        ("Memory", "MB"): stack.megabytes(FORESTAY),
        ("Open files", "files"): stack.open_files(),
        ("The disk cache", "MB"): int(kilobytes) / 1000,
        ("etcd's size", "MB"): int(etcd_status(stack)["dbSize"]) / 1e6,
    }
