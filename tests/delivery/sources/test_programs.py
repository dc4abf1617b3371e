import asyncio
import ctypes
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import uvloop

from forestay.api.limits import MIB, Limits
from forestay.delivery.failures import Failure, MissingProgram, Retryable
from forestay.delivery.sources.programs import run_offline, run_online
from tests.support.prerequisites import skip_as_unobtainable
from tests.support.processes import as_first_process, until_gone
from tests.support.rendering import chart_files
from tests.support.waiting import eventually_async

WITH_A_CHILD = ["sh", "-c", "sleep 600 & echo $! > new; mv new pid; wait"]


async def test_a_program_gets_nothing_of_our_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("CLOUD_TOKEN", "hunter2")
    outcome = await run_online(["env"], tmp_path, Limits(), {})
    assert {line.split(b"=")[0] for line in outcome.output.splitlines()} == {
        b"HOME",
        b"TMPDIR",
        b"LC_ALL",
        b"PATH",
    }


async def test_output_is_limited(tmp_path):
    with pytest.raises(Failure, match="render-bytes=1000"):
        await run_online(["yes"], tmp_path, Limits(render_bytes=1000), {})


async def test_a_missing_program_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Failure, match="helm is not on the PATH"):
        await run_offline(["helm"], tmp_path, Limits())


async def test_a_release_file_does_not_hide_which_program_is_missing(rendering, repository, monkeypatch):
    file = {"apiVersion": "v1", "releases": [{"name": "web", "chart": "./chart"}]}
    repository.commit(chart_files() | {"releases.yaml": file})
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: None if name == "helm" else which(name))
    with pytest.raises(MissingProgram) as caught:
        await rendering.releases(releaseFile="releases.yaml")
    assert caught.value.program == "helm"


async def test_cancelling_ends_a_program_and_its_children(tmp_path):
    run = asyncio.create_task(run_online(WITH_A_CHILD, tmp_path, Limits(), {}))
    await eventually_async((tmp_path / "pid").exists)
    run.cancel()
    await asyncio.wait([run])
    await until_gone(int((tmp_path / "pid").read_text()))


async def test_children_die_with_a_server_that_is_killed(tmp_path):
    script = (
        f"import uvloop; from {__name__} import *;"
        f"uvloop.run(run_online(WITH_A_CHILD, {str(tmp_path)!r}, Limits(), {{}}))"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        try:
            await eventually_async((tmp_path / "pid").exists)
        finally:
            parent.kill()
    await until_gone(int((tmp_path / "pid").read_text()))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
async def test_a_chart_that_takes_too_much_memory_names_the_limit(rendering, repository):
    repository.commit(chart_files(template='a: "{{ repeat 900000000 "x" | len }}"'))
    rendering.restart(render_memory_bytes=400 * MIB)
    assert "render-memory-bytes" in await rendering.failure("LimitExceeded", chart={"path": "chart"})


async def test_a_chart_that_takes_too_long_names_the_limit(rendering, repository):
    repository.commit(
        chart_files(template="{{ range until 99999 }}{{ range until 999999 }}{{ end }}{{ end }}")
    )
    rendering.restart(render_seconds=1)
    assert "render-seconds=1" in await rendering.failure("LimitExceeded", chart={"path": "chart"})


async def test_the_kernel_keeps_a_renderer_from_other_files_and_from_the_network(rendering, server, tmp_path):
    if sys.platform != "linux" or ctypes.CDLL(None).syscall(444, None, 0, 1) < 4:
        skip_as_unobtainable("Landlock with network rules (Linux 6.7)")
    inside = tmp_path / "inside"
    inside.mkdir()
    for folder in (tmp_path, inside):
        (folder / "file").write_text("text")
    assert (await run_offline(["cat", "file", "../file"], inside, Limits())).output == b"text"
    address = server.url.replace("localhost", "127.0.0.1")
    (inside / "kustomization.yaml").write_text(f"resources: [{address}/a.yaml]")
    assert (
        "connect: permission denied" in (await run_offline(["kustomize", "build"], inside, Limits())).errors
    )


def test_under_uvloop_a_program_talks_through_sockets(tmp_path):
    """uvloop closes a pipe twice, and the second time may hit a file that another thread has just opened."""
    script = "test -S /dev/stdin && test -S /dev/stdout && test -S /dev/stderr && echo sockets"
    command = ["sh", "-c", script]
    assert uvloop.run(run_offline(command, tmp_path, Limits(), stdin=b"x")).output == b"sockets\n"


def programs_in(folder, name):
    """The ids of the processes of that name which work in this test's own folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder) and (
                process / "comm"
            ).read_text() == f"{name}\n":
                found.append(int(process.name))
    return found


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc to find the program")
@pytest.mark.parametrize("killer", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGABRT])
async def test_a_helm_that_is_killed_says_so_and_is_tried_again(rendering, repository, killer):
    repository.commit(chart_files(template="{{ range until 400 }}{{ range until 99999 }}{{ end }}{{ end }}"))
    render = asyncio.create_task(rendering.release(chart={"path": "chart"}))
    [helm] = await eventually_async(lambda: programs_in(rendering.cache, "helm"))
    await eventually_async(lambda: int(Path(f"/proc/{helm}/stat").read_text().split()[13]) > 30)
    os.kill(helm, killer)
    with pytest.raises(Retryable, match=f"helm was killed by {killer.name}"):
        await render


async def test_a_launcher_that_is_killed_says_so(tmp_path):
    with pytest.raises(Retryable, match=r"sh was killed by SIGKILL; .* memory"):
        await run_online(["sh", "-c", "kill -KILL $PPID"], tmp_path, Limits(), {})


AS_THE_SERVER_OF_A_POD = """
import asyncio, os, pathlib
from forestay.api.limits import Limits
from forestay.delivery.sources.programs import run_online

async def main():
    running = asyncio.create_task(run_online(["sh", "-c", {script!r}], pathlib.Path.cwd(), Limits(), {{}}))
    while not os.path.exists("pid"):
        await asyncio.sleep(0.01)
    if {is_cancelled}:
        running.cancel()
    await asyncio.gather(running, return_exceptions=True)

asyncio.run(main())
try:
    print(os.waitpid(-1, os.WNOHANG))
except ChildProcessError:
    print("no children")
"""


@pytest.mark.parametrize(
    ("script", "is_cancelled"),
    [(WITH_A_CHILD[-1], True), ("touch pid; kill -KILL 0", False), ("touch pid & exit 1", False)],
    ids=["cancelled", "killed", "failed"],
)
def test_the_first_process_of_a_container_is_left_with_no_zombies(tmp_path, script, is_cancelled):
    code = AS_THE_SERVER_OF_A_POD.format(script=script, is_cancelled=is_cancelled)
    command = [*as_first_process(), sys.executable, "-c", code]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (result.stdout, result.stderr) == ("no children\n", "")
