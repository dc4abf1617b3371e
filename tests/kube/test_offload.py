import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from forestay.api.limits import MIB, Limits
from forestay.kube.offload import WORKERS, WorkerDied, offload, start_ahead
from forestay.kube.yaml_reader import YamlError, read_documents
from tests.support.processes import until_gone
from tests.support.waiting import eventually_async


def announce_and_hang(file):
    Path(f"{file}.new").write_text(str(os.getpid()))
    Path(f"{file}.new").rename(file)
    time.sleep(600)


def allocate(size):
    return len(bytearray(size))


async def test_a_worker_is_another_process_and_is_used_again():
    first = await offload(os.getpid, seconds=30)
    assert first != os.getpid()
    assert await offload(os.getpid, seconds=30) == first


async def test_an_exception_comes_back_whole():
    with pytest.raises(YamlError) as caught:
        await offload(read_documents, b"a: 1\nb: *c\n", Limits(), seconds=30)
    assert caught.value.line == 2


async def test_more_calls_than_workers():
    calls = [offload(pow, number, 2, seconds=30) for number in range(WORKERS * 5)]
    assert await asyncio.gather(*calls) == [number**2 for number in range(WORKERS * 5)]


async def test_a_worker_that_overruns_or_crashes_is_replaced():
    with pytest.raises(TimeoutError):
        await offload(time.sleep, 600, seconds=0.1)
    with pytest.raises(WorkerDied):
        await offload(os._exit, 1, seconds=30)
    assert await offload(abs, -1, seconds=30) == 1


async def test_a_worker_that_died_while_idle_fails_no_call():
    worker = await offload(os.getpid, seconds=30)
    os.kill(worker, 9)
    await until_gone(worker)
    assert await offload(os.getpid, seconds=30) != worker


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
async def test_the_memory_limit_holds_for_one_call():
    with pytest.raises(MemoryError):
        await offload(allocate, 200 * MIB, seconds=30, memory_bytes=150 * MIB)
    assert await offload(allocate, 200 * MIB, seconds=30) == 200 * MIB


async def test_cancelling_ends_the_work(tmp_path):
    call = asyncio.create_task(offload(announce_and_hang, tmp_path / "pid", seconds=600))
    await eventually_async((tmp_path / "pid").exists)
    call.cancel()
    await until_gone(int((tmp_path / "pid").read_text()))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signal on a parent's death")
async def test_a_busy_worker_dies_with_a_parent_that_is_killed(tmp_path):
    script = (
        f"import asyncio, sys; from {__name__} import announce_and_hang, offload;"
        "asyncio.run(offload(announce_and_hang, sys.argv[1], seconds=600))"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "pid"]) as parent:
        try:
            await eventually_async((tmp_path / "pid").exists)
        finally:
            parent.kill()
    await until_gone(int((tmp_path / "pid").read_text()))


def test_reading_a_source_loads_no_models():
    """They would triple the time that a worker takes to start."""
    modules = ["plain", "helm.values", "helm.dependencies", "helm.output", "kustomize.output"]
    imports = "".join(f"import forestay.delivery.render.{name};" for name in modules)
    script = f"import sys; {imports} print('pydantic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


async def test_a_worker_that_starts_ahead_has_its_imports_and_takes_the_next_call(monkeypatch):
    monkeypatch.setattr("forestay.kube.offload._idle", idle := [])
    start_ahead(read_documents)
    await eventually_async(lambda: idle)
    [worker] = idle
    assert await offload(eval, "'yaml' in __import__('sys').modules", seconds=60)
    assert await offload(os.getpid, seconds=60) == worker.process.pid
    worker.stop()
