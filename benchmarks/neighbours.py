"""A small Application beside neighbours that take all they can."""

import time
from collections.abc import Iterator
from functools import partial

from benchmarks.delivery import many_objects
from benchmarks.figures import Row, percentile
from benchmarks.stack import Plan, forestay_object, fresh_stack
from benchmarks.syncing import application, refresh, settings, until_synced
from tests.support.applications import API, deployment
from tests.support.waiting import eventually


def neighbour_rows(plan: Plan) -> Iterator[Row]:
    with fresh_stack() as stack:
        namespace, repository = stack.namespace("shop"), stack.repository("small")
        stack.apply(
            forestay_object("Policy", "shop", None, {"namespaces": [namespace], "requirePinned": "tag"})
        )
        repository.commit({"small/map.yaml": settings("map"), "stuck/web.yaml": deployment("web")})
        stack.apply(application("small", namespace, repository, {"path": "small"}))

        def commit_to_cluster() -> float:
            commit, began = (
                repository.commit({"small/map.yaml": settings("map", time.time())}),
                time.perf_counter(),
            )
            until_synced(stack, namespace, ["small"], commit, partial(refresh, stack, namespace, "small"))
            return time.perf_counter() - began

        alone = [commit_to_cluster() for _ in range(20)]
        count = plan.sized(20_000)
        waiting = {"wait": True, "timeout": "1h"}
        stack.apply(application("stuck", namespace, repository, {"path": "stuck"}, syncPolicy=waiting))
        stack.apply(application("huge", stack.namespace("huge"), many_objects(stack, "huge", count), {}))
        beside, huge = [], f"{API}/namespaces/huge/applications/huge"
        while "lastSync" not in stack.get(huge)["status"].get("sync", {}):
            beside.append(commit_to_cluster())
        eventually(lambda: stack.get(huge)["status"]["sync"]["lastSync"]["succeeded"])
        name = f"A small sync at p95, beside one that is stuck and one of {count:,} objects"
        note = f"the slowest took {max(beside):.1f} s"
        yield Row(name, "s", [percentile(beside, 0.95)], [percentile(alone, 0.95)], None, note)
