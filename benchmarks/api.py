"""The API beside a CRD with the same schema. No controller runs, since the CRD has none."""

import asyncio
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import orjson

from benchmarks.figures import Cost, Row, by_cpu, interleaved, percentile
from benchmarks.idle_api import IDLE_GROUP, install_idle_api
from benchmarks.idle_webhooks import install_idle_webhooks
from benchmarks.load import Client, client, in_flight
from benchmarks.stack import Plan, Stack, check, fresh_stack
from forestay.api.application import APPLICATION
from forestay.api.model import Json
from forestay.api.names import GROUP, VERSION
from forestay.dev.server import FORESTAY
from tests.apiserver.twin.crd import TWIN_GROUP, definition
from tests.support.waiting import eventually

_IN_FLIGHT = 8
_HOT_OBJECTS = 50


@dataclass
class Side:
    client: Client
    group: str
    namespace: str
    stored: dict[str, Json] = field(default_factory=dict)
    latencies: list[float] = field(default_factory=list)

    @property
    def path(self) -> str:
        return f"/apis/{self.group}/{VERSION}/namespaces/{self.namespace}/applications"

    def application(self, number: int) -> Json:
        """About 2.5 KB once stored."""
        values = {f"setting{index}": f"value-{number}-{index}" for index in range(20)}
        chart = {"path": "charts/web", "values": ["deploy/prod.yaml"], "inlineValues": values}
        spec = {
            "source": {"repoURL": "https://git.example.com/shop/web.git", "revision": "main", "chart": chart},
            "allow": {"secrets": ["db-password"], "configs": ["settings"]},
            "syncPolicy": {"automated": True, "prune": True, "rollbackOnFailure": True},
        }
        metadata = {"name": f"app-{number}", "labels": {"share": str(number % 100), "team": "shop"}}
        return {
            "apiVersion": f"{self.group}/{VERSION}",
            "kind": "Application",
            "metadata": metadata,
            "spec": spec,
        }

    def create(self, numbers: range) -> None:
        async def one(number: int) -> None:
            answer = await self.client.request("POST", self.path, self.application(number))
            if number < _HOT_OBJECTS:
                self.stored[f"app-{number}"] = orjson.loads(answer)

        self.client.run(in_flight(_IN_FLIGHT, numbers, one))

    async def edit(self, name: str) -> None:
        body = self.stored[name]
        body["spec"]["source"]["revision"] = revision = f"v{body['metadata']['generation']}"
        self.stored[name] = orjson.loads(await self.client.request("PUT", f"{self.path}/{name}", body))
        check(self.stored[name]["spec"]["source"]["revision"] == revision, "the update was lost")

    def update(self, times: int) -> None:
        for _ in range(times):
            self.client.run(in_flight(_IN_FLIGHT, list(self.stored), self.edit))

    def get(self, times: int) -> None:
        async def one(name: str) -> None:
            answer = await self.client.request("GET", f"{self.path}/{name}")
            check(self.stored[name]["metadata"]["uid"].encode() in answer, "another object came back")

        self.client.run(in_flight(_IN_FLIGHT, list(self.stored) * times, one))

    def list(self, times: int, selector: str, expected: int) -> None:
        """From the cache on both sides: with this etcd, a consistent list would slow only the CRD."""
        for _ in range(times):
            answer = self.client.run(self.client.request("GET", f"{self.path}?resourceVersion=0{selector}"))
            check(answer.count(b'"creationTimestamp"') == expected, "the list is incomplete")


def api_rows(plan: Plan) -> Iterator[Row]:
    with fresh_stack("--role=api") as stack, client(stack) as load:
        ours, theirs, idle = three = sides(stack, load, "bench")
        hooked = Side(load, TWIN_GROUP, stack.namespace("hooked"))
        install_idle_webhooks(stack, "hooked", TWIN_GROUP, "applications")
        for side in (*three, hooked):
            side.create(range(_HOT_OBJECTS))
            side.update(2)
        empty = stack.megabytes(FORESTAY)
        batch, repeats = plan.sized(500), plan.sized(10)

        def create(side: Side, number: int) -> Cost:
            first = _HOT_OBJECTS + number * batch
            return stack.measure(partial(side.create, range(first, first + batch))).each_of(batch)

        def update(side: Side, _: int) -> Cost:
            return stack.measure(partial(side.update, repeats)).each_of(repeats * _HOT_OBJECTS)

        def get(side: Side, _: int) -> Cost:
            return stack.measure(partial(side.get, repeats * 3)).each_of(repeats * 3 * _HOT_OBJECTS)

        for name, work in (("Create", create), ("Update", update)):
            own, plain, floor, with_webhooks = on_each(plan, work, (*three, hooked))
            yield by_cpu(name, own, plain, floor, 0.7)
            yield by_cpu(f"{name}, against the CRD with two webhooks", own, with_webhooks, floor, 0.5)
        yield by_cpu("Get", *on_each(plan, get, three), 1.1)
        yield from watch_rows(stack, plan, plan.sized(200), three)

        made = _HOT_OBJECTS + plan.rounds * batch
        total = max(plan.sized(10_000), made)
        heap = _heap_megabytes(stack)
        for side in (ours, theirs, idle):
            side.create(range(made, total))
        stack.settle()
        crd = (_heap_megabytes(stack) - heap) * total / max(total - made, 1)
        note = f"the CRD adds {crd:.0f} MB to kube-apiserver's heap"
        added = stack.megabytes(FORESTAY) - empty
        yield Row(f"Added memory for {total:,} objects", "MB", [added], [], 50, note)

        def listing(times: int, selector: str, expected: int, side: Side, _: int) -> Cost:
            return stack.measure(partial(side.list, times, selector, expected)).each_of(times)

        for name, arguments, target in (
            (f"List {total:,}", (3, "", total), 0.1),
            ("List 1% of them by label", (100, "&labelSelector=share%3D7", len(range(7, total, 100))), 0.33),
        ):
            yield by_cpu(name, *on_each(plan, partial(listing, *arguments), three), target)


def sides(stack: Stack, load: Client, namespace: str) -> list[Side]:
    """Forestay, the CRD, and the server that does nothing."""
    stack.apply(definition(APPLICATION))
    install_idle_api(stack)
    made = [Side(load, group, stack.namespace(namespace)) for group in (GROUP, TWIN_GROUP, IDLE_GROUP)]
    eventually(lambda: all(stack.get(side.path) for side in made))
    return made


def on_each(plan: Plan, work: Callable[[Side, int], Cost], sides: Sequence[Side]) -> list[list[Cost]]:
    return interleaved(plan.rounds, *(partial(work, side) for side in sides))


def watch_rows(stack: Stack, plan: Plan, watchers: int, sides: Sequence[Side]) -> Iterator[Row]:
    events = max(plan.sized(12_000) // watchers, 10)

    def fan_out(side: Side, _: int) -> Cost:
        version = stack.get(side.path, params={"limit": 1})["metadata"]
        path = f"{side.path}?watch=true&resourceVersion={version['resourceVersion']}"
        streams = [side.client.watch(path) for _ in range(watchers)]
        side.client.run(in_flight(_IN_FLIGHT, streams, anext))
        delays = []

        async def publish() -> None:
            for _ in range(events):
                began = time.perf_counter()
                _, *lines = await asyncio.gather(side.edit("app-0"), *map(anext, streams))
                delays.append(time.perf_counter() - began)
                stamp = f'"resourceVersion":"{side.stored["app-0"]["metadata"]["resourceVersion"]}"'.encode()
                check(all(stamp in line for line in lines), "a watcher got another event")

        cost = stack.measure(lambda: side.client.run(publish())).each_of(events)
        side.client.run(in_flight(_IN_FLIGHT, streams, lambda stream: stream.aclose()))
        side.latencies.append(percentile(delays, 0.5) * 1000)
        stack.settle()
        return cost

    yield by_cpu(f"One event to {watchers:,} watchers", *on_each(plan, fan_out, sides), 1.25)
    ours, theirs, floor = (side.latencies for side in sides)
    yield Row("The same, until the last has it", "ms", ours, theirs, 1, floor=floor)


def _heap_megabytes(stack: Stack) -> float:
    profile = stack.request("GET", "/debug/pprof/heap", params={"gc": 1, "debug": 1}).text
    return int(re.findall(r"^# HeapAlloc = (\d+)", profile, re.MULTILINE)[0]) / 1e6
