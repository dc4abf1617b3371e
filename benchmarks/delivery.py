"""One Application beside kubectl and helm."""

import time
from collections.abc import Iterator
from functools import partial

from benchmarks.figures import Cost, Row, by_wall, interleaved, percentile
from benchmarks.stack import Plan, Stack, check, fresh_stack
from benchmarks.syncing import (
    ADMIN,
    KUBE_PROMETHEUS,
    application,
    count_objects,
    refresh,
    settings,
    until_synced,
)
from tests.support.repository import Repository

_OBJECTS_IN_A_FILE = 20


def folder_rows(plan: Plan) -> Iterator[Row]:
    count = plan.sized(2000)
    with fresh_stack() as stack:
        repositories = [many_objects(stack, f"round-{number}", count) for number in range(plan.rounds)]

        def ours(number: int) -> Cost:
            return first_sync(stack, stack.namespace(f"ours-{number}"), repositories[number], count)

        def theirs(number: int) -> Cost:
            namespace = stack.namespace(f"theirs-{number}")
            stack.settle()
            cost = stack.measure(partial(kubectl_apply, stack, namespace, repositories[number]))
            check(count_objects(stack, namespace) == count, "kubectl left objects out")
            return cost

        yield by_wall(f"First sync of {count:,} objects", *interleaved(plan.rounds, ours, theirs), 1)
        commits = [each.commit({"first.yaml": settings("map-0", "new")}) for each in repositories]

        def change(number: int) -> Cost:
            namespace = f"ours-{number}"
            start = partial(refresh, stack, namespace, "web")
            stack.settle()
            cost = stack.measure(partial(until_synced, stack, namespace, ["web"], commits[number], start))
            data = stack.get(f"/api/v1/namespaces/{namespace}/configmaps/map-0")["data"]
            check(data == settings("map-0", "new")["data"], "the change is missing")
            return cost

        yield by_wall("A commit that changes one of them", *interleaved(plan.rounds, change, theirs), 0.25)
        yield _drift_row(stack, plan, count)


def many_objects(stack: Stack, name: str, count: int) -> Repository:
    repository = stack.repository(name)
    maps = [settings(f"map-{number}", name) for number in range(count)]
    starts = range(1, count, _OBJECTS_IN_A_FILE)
    repository.commit(
        {"first.yaml": maps[0]}
        | {f"{start}.yaml": maps[start : start + _OBJECTS_IN_A_FILE] for start in starts}
    )
    return repository


def first_sync(stack: Stack, namespace: str, repository: Repository, count: int) -> Cost:
    start = partial(stack.apply, application("web", namespace, repository, {}))
    commit = repository.git("rev-parse", "HEAD")
    stack.settle()
    cost = stack.measure(partial(until_synced, stack, namespace, ["web"], commit, start))
    check(count_objects(stack, namespace) == count, "objects are missing")
    return cost


def kubectl_apply(stack: Stack, namespace: str, repository: Repository, path: str = ".") -> None:
    arguments = ["apply", "--server-side", "--namespace", namespace, "--recursive", "--filename", path]
    stack.kubectl(*arguments, cwd=repository.path, timeout=1800)


def _drift_row(stack: Stack, plan: Plan, count: int) -> Row:
    """Each edit hits another object of the large Application, or it would count as a fight."""
    edits, path = min(plan.sized(40), count // plan.rounds), "/api/v1/namespaces/ours-0/configmaps"
    ours, theirs = [], []
    for number in range(plan.rounds):
        repairs, applies = [], []
        for name in (f"map-{number * edits + index}" for index in range(edits)):
            live = stack.get(f"{path}/{name}")
            version = stack.get(path, params={"limit": 1})["metadata"]["resourceVersion"]
            since = {"resourceVersion": version, "fieldSelector": f"metadata.name={name}"}
            with stack.watch(path, params=since) as events:
                began = time.perf_counter()
                stack.request("PATCH", f"{path}/{name}", {"data": {"key0": "drifted"}})
                next(event for event in events if event["object"]["data"] == live["data"])
                repairs.append(time.perf_counter() - began)
            began = time.perf_counter()
            stack.kubectl(
                "apply", "--server-side", "-n", "theirs-0", "-f", "-", input=settings(name, "again")
            )
            applies.append(time.perf_counter() - began)
        ours.append(percentile(repairs, 0.95) * 1000)
        theirs.append(percentile(applies, 0.95) * 1000)
    return Row("Drift repaired in that Application, p95", "ms", ours, theirs, 3)


def corpus_rows(plan: Plan) -> Iterator[Row]:
    """Each run has a cluster of its own, since kube-prometheus brings CRDs."""
    corpus = plan.corpus
    if corpus is None:
        print("Skipping kube-prometheus and harbor: set FORESTAY_CORPUS to a folder that has them.")
        return
    harbor: dict[bool, list[Cost]] = {True: [], False: []}

    def run(by_forestay: bool, _: int) -> Cost:
        with fresh_stack() as stack:
            # Two repositories, so that each sync pays for its own checkout.
            charts, repository = stack.repository("charts"), stack.repository("manifests")
            commits = {
                "harbor": charts.copy(corpus / "harbor-helm", "harbor"),
                "monitoring": repository.copy(corpus / "kube-prometheus/manifests", "monitoring"),
            }
            registry = application("harbor", stack.namespace("harbor"), charts, {"chart": {"path": "harbor"}})
            monitoring = application(
                "monitoring", ADMIN, repository, {"path": "monitoring"}, **KUBE_PROMETHEUS
            )

            def sync(body: dict) -> None:
                name, namespace = body["metadata"]["name"], body["metadata"]["namespace"]
                until_synced(stack, namespace, [name], commits[name], partial(stack.apply, body))

            def apply_monitoring() -> None:
                stack.kubectl("apply", "--server-side", "-f", "monitoring/setup", cwd=repository.path)
                stack.kubectl("wait", "--for=condition=Established", "--all", "crd")
                stack.kubectl("apply", "--server-side", "-f", "monitoring", cwd=repository.path)

            helm = partial(stack.run, "helm", "install", "harbor", "harbor", "-n", "harbor", cwd=charts.path)
            stack.settle()
            harbor[by_forestay].append(stack.measure(partial(sync, registry) if by_forestay else helm))
            stack.settle()
            cost = stack.measure(partial(sync, monitoring) if by_forestay else apply_monitoring)
            check(count_objects(stack, "harbor", "deployments,statefulsets") == 7, "harbor is incomplete")
            check(
                count_objects(stack, "monitoring", "servicemonitors") == 13, "kube-prometheus is incomplete"
            )
            return cost

    costs = interleaved(plan.rounds, partial(run, True), partial(run, False))
    yield by_wall("First sync of kube-prometheus", *costs, 1)
    yield by_wall("First sync of the harbor chart, against helm install", harbor[True], harbor[False], 1)
