"""Past the usual sizes: many watchers, and many requests at once."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from functools import partial

from benchmarks.api import Side, sides, watch_rows
from benchmarks.figures import Cost, Row, by_cpu, interleaved, percentile
from benchmarks.load import Client, client, in_flight
from benchmarks.stack import Plan, check, fresh_stack

_BUSY = 128
_FLOOD = 1000


def overload_rows(plan: Plan) -> Iterator[Row]:
    with fresh_stack("--role=api") as stack, client(stack) as load, client(stack, "quiet") as quiet:
        ours, theirs = sides(stack, load, "bench")
        for side in (ours, theirs):
            side.create(range(50))
        yield from watch_rows(stack, plan, plan.sized(1000), ours, theirs)
        count = plan.sized(2000)

        def busy(side: Side, _: int) -> Cost:
            get = partial(load.request, "GET")
            paths = [f"{side.path}/app-0"] * count
            return stack.measure(lambda: load.run(in_flight(_BUSY, paths, get))).each_of(count)

        costs = interleaved(plan.rounds, partial(busy, ours), partial(busy, theirs))
        yield by_cpu(f"Get, with {_BUSY} in flight", *costs, None)
        waits = [_beside_a_flood(load, quiet, side, count) for side in (ours, theirs)]
        note = f"answers to the flood: {dict(waits[0][1])}"
        name = f"Another client's get at p95, beside {_FLOOD:,} creates in flight"
        yield Row(name, "ms", [waits[0][0]], [waits[1][0]], None, note)


def _beside_a_flood(load: Client, quiet: Client, side: Side, count: int) -> tuple[float, Counter[int]]:
    """The quiet client must never be refused, and the flood only with 429."""

    async def create(number: int) -> int:
        return (await load.send("POST", side.path, side.application(100 + number)))[0]

    async def both() -> tuple[float, Counter[int]]:
        flood, waits = asyncio.ensure_future(in_flight(_FLOOD, range(count * 2), create)), []
        while not flood.done():
            waits.append(await asyncio.to_thread(lambda: quiet.run(quiet.timed("GET", f"{side.path}/app-0"))))
        return percentile(waits, 0.95) * 1000, Counter(await flood)

    wait, codes = load.run(both())
    check(codes.keys() <= {201, 429}, codes)
    return wait, codes
