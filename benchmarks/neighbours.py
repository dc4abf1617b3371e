"""A small Application beside neighbours that take all they can."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks.delivery import many_objects
from benchmarks.figures import Row, percentile
from benchmarks.stack import Plan, Stack, check, forestay_object, fresh_stack
from benchmarks.syncing import application, refresh, settings, until_synced
from forestay.kube.objects import dig
from tests.support.applications import API, deployment
from tests.support.waiting import eventually

_PROBE_SECONDS = 0.05


def neighbour_rows(plan: Plan) -> Iterator[Row]:
    with fresh_stack() as stack:
        namespace, repository = stack.namespace("shop"), stack.repository("small")
        stack.apply(
            forestay_object("Policy", "shop", None, {"namespaces": [namespace], "requirePinned": "tag"})
        )
        repository.commit({"small/map.yaml": settings("map"), "stuck/web.yaml": deployment("web")})
        stack.apply(application("small", namespace, repository, {"path": "small"}))

        def small_sync() -> float:
            commit = repository.commit({"small/map.yaml": settings("map", time.time())})
            began = time.perf_counter()
            until_synced(stack, namespace, ["small"], commit, partial(refresh, stack, namespace, "small"))
            return time.perf_counter() - began

        def status(home: str, name: str, *field: str) -> object:
            return dig(stack.get(f"{API}/namespaces/{home}/applications/{name}"), "status", *field)

        small_sync()  # which is its first
        with answer_times(stack) as answers_alone:
            alone = [small_sync() for _ in range(plan.sized(20))]
        waiting = {"wait": True, "timeout": "1h"}
        stack.apply(application("stuck", namespace, repository, {"path": "stuck"}, syncPolicy=waiting))
        eventually(lambda: status(namespace, "stuck", "operation"))
        count, beside = plan.sized(20_000), []
        huge = application("huge", stack.namespace("huge"), many_objects(stack, "huge", count), {})
        with answer_times(stack) as answers:
            stack.apply(huge)
            while not beside or not status("huge", "huge", "sync", "lastSync"):
                beside.append(small_sync())
                check(not (error := status("huge", "huge", "error")), error)
        check(status("huge", "huge", "sync", "lastSync", "succeeded"), "the large sync failed")
        check(status(namespace, "stuck", "operation"), "the stuck sync ended")
        name = f"A small sync at p95, beside one that is stuck and one of {count:,} objects"
        note = (
            f"median {percentile(beside, 0.5):.2f} against {percentile(alone, 0.5):.2f} s; "
            f"the slowest of {len(beside)} took {max(beside):.1f} s"
        )
        yield Row(name, "s", [percentile(beside, 0.95)], [percentile(alone, 0.95)], None, note)
        ours, theirs = ([percentile(each, 0.99) * 1000] for each in (answers, answers_alone))
        note = f"the slowest took {max(answers) * 1000:.0f} ms"
        yield Row("An answer from the event loop meanwhile, at p99", "ms", ours, theirs, None, note)


@contextmanager
def answer_times(stack: Stack) -> Iterator[list[float]]:
    """How long Forestay takes over a request that needs no work. A webhook would wait as long."""
    times: list[float] = []
    done = threading.Event()

    def probe() -> None:
        while not done.wait(_PROBE_SECONDS):
            began = time.perf_counter()
            stack.forestay.request("GET", "/livez")
            times.append(time.perf_counter() - began)

    prober = threading.Thread(target=probe)
    prober.start()
    try:
        yield times
    finally:
        done.set()
        prober.join()
