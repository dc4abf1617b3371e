"""Past the usual sizes: many watchers, many requests at once, and a client that takes all it can."""

import asyncio
import ssl
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPSConnection

import orjson

from benchmarks.api import Side, on_each, sides, watch_rows
from benchmarks.figures import Cost, Row, by_cpu, percentile
from benchmarks.load import client, in_flight
from benchmarks.stack import Plan, check, fresh_stack
from forestay.admission.webhooks.endpoints import VALIDATE_PATH
from forestay.dev.https import LOOPBACK

_BUSY = 128
_FLOOD = 1000


def overload_rows(plan: Plan) -> Iterator[Row]:
    with fresh_stack("--role=api") as stack, client(stack) as load, client(stack, "quiet") as quiet:
        three = sides(stack, load, "bench")
        for side in three:
            side.create(range(50))
        yield from watch_rows(stack, plan, plan.sized(1000), three)
        count = plan.sized(2000)

        def busy(side: Side, _: int) -> Cost:
            get = partial(load.request, "GET")
            paths = [f"{side.path}/app-0"] * count
            return stack.measure(lambda: load.run(in_flight(_BUSY, paths, get))).each_of(count)

        yield by_cpu(f"Get, with {_BUSY} in flight", *on_each(plan, busy, three), None)

        def quiet_get(side: Side) -> None:
            quiet.run(quiet.request("GET", f"{side.path}/app-0"))

        ours, theirs, _ = three
        tls = ssl.create_default_context(cafile=stack.site.credentials.authority("forestay"))
        with closing(HTTPSConnection(LOOPBACK, stack.site.settings.forestay_port, context=tls)) as kept:
            _call_webhook(kept)
            probes = partial(quiet_get, ours), partial(_call_webhook, kept)
            (get, webhook), codes = _beside_a_flood(ours, count * 2, *probes)
        (crd_get,), crd_codes = _beside_a_flood(theirs, count * 2, partial(quiet_get, theirs))
        note = f"{codes[429]:,} of {count * 2:,} got 429, and {crd_codes[429]:,} from the CRD"
        yield Row(
            f"Another client's get at p95, beside {_FLOOD:,} creates in flight",
            "ms",
            [get],
            [crd_get],
            None,
            note,
        )
        yield Row("A webhook call at p95, beside the same", "ms", [webhook], note="on an open connection")


def _beside_a_flood(side: Side, count: int, *probes: Callable[[], None]) -> tuple[list[float], Counter[int]]:
    """Each probe's milliseconds at p95. None may be refused, and the flood only with 429."""

    async def create(number: int) -> int:
        return (await side.client.send("POST", side.path, side.application(100 + number)))[0]

    async def repeat(probe: Callable[[], None], flood: asyncio.Future) -> float:
        waits = []
        while not flood.done():
            waits.append(await asyncio.to_thread(_timed, probe))
        return percentile(waits, 0.95) * 1000

    async def together() -> tuple[list[float], Counter[int]]:
        flood = asyncio.ensure_future(in_flight(_FLOOD, range(count), create))
        return await asyncio.gather(*(repeat(probe, flood) for probe in probes)), Counter(await flood)

    waits, codes = side.client.run(together())
    check(codes.keys() <= {201, 429}, codes)
    return waits, codes


def _timed(work: Callable[[], None]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _call_webhook(connection: HTTPSConnection) -> None:
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "web", "image": "web:1"}]}}
    request = {"uid": "1", "operation": "CREATE", "namespace": "bench", "object": pod}
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    connection.request("POST", VALIDATE_PATH, orjson.dumps(review))
    answer = orjson.loads(connection.getresponse().read())
    check(answer["response"]["allowed"], answer)
