"""Many Applications from one repository, at work and at rest, and then ten times as much.

As in an installation, the API and the controllers are two processes. Memory is that of the controllers.
"""

import asyncio
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

import orjson

from benchmarks.delivery import first_sync, kubectl_apply, many_objects
from benchmarks.figures import Cost, Row, by_wall
from benchmarks.load import Client, client, in_flight
from benchmarks.stack import Plan, Stack, check, fresh_stack
from benchmarks.syncing import application, count_objects, settings
from forestay.api.model import Json
from forestay.dev.https import Endpoint
from forestay.dev.server import ETCD, FORESTAY
from forestay.kube.objects import dig
from tests.support.applications import API
from tests.support.repository import Repository
from tests.support.waiting import eventually

_INTERVAL_SECONDS = 180
_OBJECTS = 3


@dataclass
class Crowd:
    cost: Cost
    added_megabytes: float
    repository: Repository


def crowd_rows(plan: Plan) -> Iterator[Row]:
    count, ours, theirs = plan.sized(1000), [], []
    for number in range(plan.rounds):
        with _counting_source_checks() as (stack, controllers, checks):
            crowd = _sync_crowd(stack, controllers, count)
            ours.append(crowd.cost)
            namespace = stack.namespace("theirs")
            stack.settle()
            theirs.append(stack.measure(partial(kubectl_apply, stack, namespace, crowd.repository, "apps")))
            check(count_objects(stack, namespace) == count * _OBJECTS, "kubectl left objects out")
            if number == plan.rounds - 1:
                yield by_wall(f"{count:,} Applications of {_OBJECTS} objects", ours, theirs, 1.5)
                note = "the controllers role, with its workers"
                yield Row("Their memory", "MB", [cost.peak_megabytes for cost in ours], [], 220, note)
                yield from _idle_rows(stack, controllers, checks, _INTERVAL_SECONDS * min(plan.size, 1))


def growth_rows(plan: Plan) -> Iterator[Row]:
    def applications(count: int) -> tuple[float, float]:
        with _two_roles() as (stack, controllers):
            crowd = _sync_crowd(stack, controllers, count)
            return crowd.cost.wall, crowd.added_megabytes

    def objects(count: int) -> tuple[float, float]:
        with fresh_stack() as stack:
            repository, idle = many_objects(stack, "large", count), stack.megabytes(FORESTAY)
            cost = first_sync(stack, stack.namespace("large"), repository, count)
            return cost.wall, cost.peak_megabytes - idle

    for name, run, count in (("Applications", applications, 1000), ("objects in one render", objects, 2000)):
        # Before and after, since the machine's speed may change meanwhile.
        before, large, after = (run(plan.sized(count) * factor) for factor in (1, 10, 1))
        sizes = f"{plan.sized(count) * 10:,} {name}, against a tenth"
        for index, (figure, unit) in enumerate((("time", "s"), ("added memory", "MB"))):
            small = before[index], after[index]
            note = f"the tenth took {small[0]:.3g} before and {small[1]:.3g} after"
            yield Row(f"{sizes}: {figure}", unit, [large[index]], [sum(small) / 2], 12, note)


def crowd_repository(stack: Stack, count: int) -> tuple[Repository, str]:
    repository = stack.repository("crowd")
    files = {
        f"apps/{number}/all.yaml": [settings(f"map-{number}-{index}") for index in range(_OBJECTS)]
        for number in range(count)
    }
    return repository, repository.commit(files)


def _sync_crowd(stack: Stack, controllers: str, count: int) -> Crowd:
    namespace, (repository, commit) = stack.namespace("crowd"), crowd_repository(stack, count)
    bodies = [
        application(f"app-{number}", namespace, repository, {"path": f"apps/{number}"})
        for number in range(count)
    ]
    with client(stack) as load:
        idle = stack.megabytes(controllers)
        stack.settle()
        cost = stack.measure(
            lambda: load.run(_create_and_await(load, namespace, bodies, commit)), controllers
        )
    check(count_objects(stack, namespace) == count * _OBJECTS, "objects are missing")
    return Crowd(cost, cost.peak_megabytes - idle, repository)


async def _create_and_await(load: Client, namespace: str, bodies: list[Json], commit: str) -> None:
    """The watch runs meanwhile, since the history of events is shorter than a large crowd."""
    path, left = f"{API}/namespaces/{namespace}/applications", {each["metadata"]["name"] for each in bodies}
    since = orjson.loads(await load.request("GET", f"{path}?limit=1"))["metadata"]["resourceVersion"]
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(in_flight(8, bodies, partial(load.request, "POST", path)))
        while left:
            async with aclosing(load.watch(f"{path}?watch=true&resourceVersion={since}")) as lines:
                async for event in (orjson.loads(line) async for line in lines if line):
                    check(event["type"] != "ERROR", event)
                    metadata, status = event["object"]["metadata"], event["object"]["status"]
                    since, last = metadata["resourceVersion"], dig(status, "sync", "lastSync") or {}
                    if last.get("revision") == commit and "operation" not in status:
                        check(last["succeeded"], last)
                        left.discard(metadata["name"])
                    if not left:
                        return


@contextmanager
def _two_roles() -> Iterator[tuple[Stack, str]]:
    """With the name of the controllers' daemon, once that has done its first work."""
    with fresh_stack("--role", "api") as stack, stack.replica(role="controllers") as controllers:
        eventually(lambda: all(map(_is_ready, stack.get(f"{API}/policies")["items"])))
        yield stack, controllers.name


def _is_ready(body: Json) -> bool:
    return any(
        each["type"] == "Ready" and each["status"] == "True" for each in body["status"].get("conditions", ())
    )


@contextmanager
def _counting_source_checks() -> Iterator[tuple[Stack, str, Path]]:
    """Forestay finds a `git` that adds a line to a file for each look at a remote."""
    with tempfile.TemporaryDirectory() as folder:
        git, checks = Path(folder, "git"), Path(folder, "checks")
        git.write_text(
            f'#!/bin/sh\ncase "$*" in *ls-remote*) echo >> {checks};; esac\nexec {shutil.which("git")} "$@"\n'
        )
        git.chmod(0o755)
        with patch.dict(os.environ, PATH=f"{folder}{os.pathsep}{os.environ['PATH']}"), _two_roles() as roles:
            yield *roles, checks


def _idle_rows(stack: Stack, controllers: str, checks: Path, seconds: float) -> Iterator[Row]:
    def counters() -> list[float]:
        revision = int(etcd_status(stack)["header"]["revision"])
        versions = stack.kubectl("get", "configmaps,events", "-n", "crowd", "-o=jsonpath={..resourceVersion}")
        written = revision + sum(map(int, versions.stdout.split()))
        return [written, checks.stat().st_size, stack.cpu_seconds(FORESTAY, controllers)]

    stack.settle()
    before = counters()
    time.sleep(seconds)
    writes, looks, cpu = (after - earlier for after, earlier in zip(counters(), before, strict=True))
    yield Row(f"The same, idle for {seconds:.0f} s: writes", "writes", [writes], [], 0)
    yield Row("Source checks in that time", "checks", [looks], [], 1)
    yield Row("CPU in that time", "% of a core", [cpu / seconds * 100], [], 2, "both roles")


def etcd_status(stack: Stack) -> dict:
    site = stack.site
    identity = site.credentials.identity(f"{ETCD}-client")
    etcd = Endpoint(site.settings.forestay_etcd_ports[0], site.credentials.authority(ETCD), identity)
    return etcd.request("POST", "/v3/maintenance/status", b"{}").json
