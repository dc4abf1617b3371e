"""Run programs and workers under the limits, with no shell and nothing of Forestay's environment."""

import asyncio
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.delivery.failures import MissingProgram, Retryable, Stalled, over_limit
from forestay.kube.offload import Arguments, Result, WorkerDied, offload

_LAUNCHER = Path(__file__).with_name("launcher.py")
_ERROR_BYTES = 1024 * 1024
_OUT_OF_MEMORY = re.compile(
    r"^(fatal( error)?|runtime(/cgo)?): .*(of memory|allocate memory|pthread_create)", re.M | re.I
)
_GO_STACK_DUMP = re.compile(r"^(SIG[A-Z]+): .*\nPC=0x", re.M)
# Helm catches two signals. It then writes this among its manifests, and may still report success.
_HELM_CANCELLED = re.compile(rb"Release \S+ has been cancelled\.\n")
# A proxy with an invalid port, which makes every HTTP request of a Go program fail before it connects.
_NO_PROXY_THERE = "http://127.0.0.1:99999"


class Outcome(NamedTuple):
    code: int
    output: bytes
    errors: str


@cache
def _lifeline() -> int:
    return os.pipe()[0]  # the other end stays open, and unused, until this process ends


def _find(name: str) -> str:
    if found := shutil.which(name):
        return os.path.realpath(found)
    message = f"{name} is not on the PATH of Forestay's controllers; install it"
    raise MissingProgram(Reason.RENDER_FAILED, message)


async def run_offline(
    command: Sequence[str],
    folder: Path,
    limits: Limits,
    *,
    stdin: bytes = b"",
    port: int = 0,
    settings: Mapping[str, str] | None = None,
) -> Outcome:
    """Run a renderer. It finds no other program, and reaches only `folder` and `port` on loopback."""
    environment = {"PATH": os.devnull, "HTTP_PROXY": _NO_PROXY_THERE, "HTTPS_PROXY": _NO_PROXY_THERE}
    environment |= settings or {}
    return await _run(command, folder, environment, limits, stdin, (str(folder), str(port)))


async def run_online(
    command: Sequence[str], folder: Path, limits: Limits, environment: Mapping[str, str], stdin: bytes = b""
) -> Outcome:
    path = {"PATH": os.environ.get("PATH", os.defpath)}
    return await _run(command, folder, path | dict(environment), limits, stdin, ("", "0"))


async def _run(
    command: Sequence[str],
    folder: Path,
    environment: dict[str, str],
    limits: Limits,
    stdin: bytes,
    confinement: tuple[str, str],
) -> Outcome:
    """Callers set the time limit: cancelling ends the program and its children."""
    name = command[0]
    sizes = (str(limits.render_memory_bytes), str(limits.checkout_bytes))
    launcher = (sys.executable, "-I", "-S", str(_LAUNCHER), str(_lifeline()), *sizes, *confinement)
    environment = {"HOME": str(folder), "TMPDIR": str(folder), "LC_ALL": "C"} | environment
    launch = (*launcher, _find(name), *command[1:])
    async with _spawned(launch, folder, environment, stdin) as (process, stdout, stderr):
        reading_errors = asyncio.create_task(_read_start(stderr, _ERROR_BYTES))
        output = bytearray()
        while chunk := await stdout.read(2**20):
            output += chunk
            if len(output) > limits.render_bytes:
                raise over_limit(f"{name} wrote more", limits, "render_bytes")
        errors = await reading_errors
        if process.poll() is None:  # its output has ended, so this takes no thread for long
            await asyncio.to_thread(process.wait)
    outcome = Outcome(process.returncode, bytes(output), errors)
    if outcome.code and _OUT_OF_MEMORY.search(errors):
        raise over_limit(f"{name} needs more", limits, "render_memory_bytes")
    if killer := _signal_that_ended(outcome):
        cause = "the controllers may be short of memory" if killer == "SIGKILL" else "look for what sent it"
        raise Retryable(Reason.RENDER_FAILED, f"{name} was killed by {killer}; {cause}")
    return outcome


@asynccontextmanager
async def _spawned(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], stdin: bytes
) -> AsyncIterator[tuple[subprocess.Popen[bytes], asyncio.StreamReader, asyncio.StreamReader]]:
    """Start the command in a process group of its own, and kill the group if the block raises.

    uvloop would start it with fork, which copies the server's page tables and then faults on every page that
    the server writes: tens of milliseconds on the loop, and more with every object held. Popen uses vfork.
    """
    with ExitStack() as ours:
        with ExitStack() as theirs:
            # Not pipes: uvloop closes those twice, the second time perhaps a file of another thread.
            pairs = [socket.socketpair() for _ in range(3)]
            near = [ours.enter_context(pair[0]) for pair in pairs]
            far = [theirs.enter_context(pair[1]).fileno() for pair in pairs]
            process = subprocess.Popen(  # noqa: ASYNC220
                command,
                cwd=folder,
                env=environment,
                stdin=far[0] if stdin else subprocess.DEVNULL,
                stdout=far[1],
                stderr=far[2],
                pass_fds=[_lifeline()],
                start_new_session=True,
            )

        async def connect(end: socket.socket) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
            reader, writer = await asyncio.open_unix_connection(sock=end)
            ours.callback(_abort, writer)
            return reader, writer

        try:
            if stdin:
                _, writer = await connect(near[0])
                with suppress(OSError, RuntimeError):  # it has ended without reading, and will say why
                    writer.write(stdin)
                    writer.write_eof()
            yield process, (await connect(near[1]))[0], (await connect(near[2]))[0]
        except BaseException:
            _kill_group(process)
            await asyncio.to_thread(_reap_group, process)
            raise
        if process.returncode and os.getpid() == 1:  # a program that failed may not have waited for its own
            _kill_group(process)
            await asyncio.to_thread(_reap_group, process)


def _kill_group(leader: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.pid, signal.SIGKILL)


def _reap_group(leader: subprocess.Popen[bytes]) -> None:
    """In a container the server is process 1 and inherits the orphans, whose zombies would use up its ids."""
    leader.wait()
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-leader.pid, 0)


def _abort(writer: asyncio.StreamWriter) -> None:
    if not writer.is_closing():
        writer.transport.abort()


def _signal_that_ended(outcome: Outcome) -> str | None:
    """The signal that killed it, if any. Signal N gives code -N for the launcher, 128+N for the program."""
    if outcome.code == 2 and (dump := _GO_STACK_DUMP.search(outcome.errors)):
        return dump[1]
    if _HELM_CANCELLED.match(outcome.output):
        return "SIGTERM or SIGINT"
    number = -outcome.code if outcome.code < 0 else outcome.code - 128
    if number == signal.SIGPIPE:  # this is how git ends when its remote hangs up
        return None
    return next((each.name for each in signal.Signals if each == number), None)


async def _read_start(stream: asyncio.StreamReader, size: int) -> str:
    kept = b""
    while chunk := await stream.read(2**20):
        kept += chunk[: size - len(kept)]
    return kept.decode(errors="replace")


async def in_worker(limits: Limits, function: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
    seconds, memory = limits.render_seconds, limits.render_memory_bytes
    try:
        return await offload(function, *args, seconds=seconds, memory_bytes=memory)
    except TimeoutError:
        raise _too_slow(limits) from None
    except MemoryError:
        raise over_limit("reading the source needs more", limits, "render_memory_bytes") from None
    except RecursionError:
        raise Stalled(Reason.LIMIT_EXCEEDED, "the source's files refer to one another too deeply") from None
    except WorkerDied:
        message = "the process that read the source was killed; the controllers may be short of memory"
        raise Retryable(Reason.RENDER_FAILED, message) from None


@asynccontextmanager
async def time_limit(limits: Limits, seconds_used: float = 0) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(limits.render_seconds - seconds_used):
            yield
    except TimeoutError:
        raise _too_slow(limits) from None


def _too_slow(limits: Limits) -> Retryable:
    message = f"the render took longer than {limits.describe('render_seconds')}"
    return Retryable(Reason.LIMIT_EXCEEDED, message)


def summary(text: str, longest: int = 1500) -> str:
    """Shorten a program's errors to one line. Mask them first: a secret cut short is not recognised."""
    text = " ".join(text.split())
    return text if len(text) <= longest else f"{text[: longest // 2]} [...] {text[-longest // 2 :]}"
