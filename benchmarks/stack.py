"""A fresh cluster for one measurement, and what its processes use."""

import os
import resource
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.figures import Cost
from forestay.api.model import Json
from forestay.dev.choices import DriverName
from forestay.dev.cluster import LocalCluster
from forestay.dev.processes import family
from forestay.dev.server import FORESTAY
from tests.support.cluster import ClusterHandle
from tests.support.repository import Repository
from tests.support.waiting import eventually
from tests.support.watchdog import guarded_cluster

_TICKS = os.sysconf("SC_CLK_TCK")
_LOOK_SECONDS = 0.25


@dataclass(frozen=True)
class Plan:
    rounds: int
    size: float
    """1 for the sizes that the targets name."""
    corpus: Path | None
    soak_minutes: float

    def sized(self, count: int) -> int:
        return max(round(count * self.size), 2)


class Stack(ClusterHandle):
    def __init__(self, local: LocalCluster, scratch: Path) -> None:
        super().__init__(local)
        self.scratch = scratch

    def namespace(self, name: str) -> str:
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        eventually(lambda: self.get(f"/api/v1/namespaces/{name}/serviceaccounts/default"))
        return name

    def repository(self, name: str) -> Repository:
        return Repository(self.scratch / name)

    def pids(self, *daemons: str) -> list[int]:
        """Of these daemons, by default all, and of what they have started."""
        state = self.site.directory.state
        names = daemons or [record.name for record in (state / "daemons").iterdir()]
        leaders = filter(None, map(self.site.daemons.process, names))
        return [member.pid for leader in leaders for member in family(leader, state)]

    def cpu_seconds(self, *daemons: str) -> float:
        # Fields 14 to 17 of stat: the process's own time, and that of the children that it has reaped.
        stats = (text.rpartition(")")[2].split() for text in _read(self.pids(*daemons), "stat"))
        return sum(int(ticks) for fields in stats for ticks in fields[11:15]) / _TICKS

    def megabytes(self, *daemons: str) -> float:
        return _megabytes(self.pids(*daemons))

    def open_files(self) -> int:
        return len(list(Path(f"/proc/{self.forestay.pid}/fd").iterdir()))

    def measure(self, work: Callable[[], object], daemon: str = FORESTAY) -> Cost:
        """The peak is Forestay's own, as the baselines have no process to put beside it."""
        peak, done = [0.0], threading.Event()

        def look() -> None:
            while True:
                peak[0] = max(peak[0], self.megabytes(daemon))
                if done.wait(_LOOK_SECONDS * 4):
                    return

        sampler = threading.Thread(target=look)
        cpu = self.cpu_seconds() + _clients_cpu()
        sampler.start()
        began = time.perf_counter()
        try:
            work()
            wall = time.perf_counter() - began
        finally:
            done.set()
            sampler.join()
        return Cost(wall, self.cpu_seconds() + _clients_cpu() - cpu, peak[0])

    def settle(self) -> None:
        """Wait until earlier work has stopped using the processors."""
        for _ in range(40):
            before = self.cpu_seconds()
            time.sleep(_LOOK_SECONDS * 2)
            if self.cpu_seconds() - before < _LOOK_SECONDS / 2:
                return


@contextmanager
def fresh_stack(*flags: str) -> Iterator[Stack]:
    """Without a node: pods that start would cost both sides the same, and drown the difference."""
    with (
        tempfile.TemporaryDirectory(prefix="forestay-bench-") as folder,
        guarded_cluster(Path(folder, "cluster"), lambda message: None) as local,
    ):
        local.up_without_forestay(DriverName.CONTROL_PLANE)
        local.start_forestay(flags)
        yield Stack(local, Path(folder))


def forestay_object(kind: str, name: str, namespace: str | None, spec: Json) -> Json:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": "forestay.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def check(condition: object, message: object) -> None:
    """A fast wrong answer does not count."""
    if not condition:
        raise AssertionError(message)


def _megabytes(pids: Iterable[int]) -> float:
    lines = (line for text in _read(pids, "smaps_rollup") for line in text.splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1000


def _read(pids: Iterable[int], name: str) -> Iterator[str]:
    for pid in pids:
        with suppress(OSError):  # it has ended
            yield Path(f"/proc/{pid}/{name}").read_text()


def _clients_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
