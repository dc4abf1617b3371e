"""Run programs and workers under the limits, with no shell and nothing of Forestay's environment."""

import asyncio
import os
import re
import shutil
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.delivery.failures import MissingProgram, Retryable, Stalled
from forestay.delivery.sources.spawning import spawned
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
    raise MissingProgram(
        Reason.RENDER_FAILED, f"{name} is not on the PATH of Forestay's controllers; install it"
    )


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
    command: Sequence[str], folder: Path, limits: Limits, environment: Mapping[str, str]
) -> Outcome:
    path = {"PATH": os.environ.get("PATH", os.defpath)}
    return await _run(command, folder, path | dict(environment), limits, b"", ("", "0"))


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
    async with spawned(launch, folder, environment, stdin, _lifeline()) as process:
        reading_errors = asyncio.create_task(_read_start(process.stderr, _ERROR_BYTES))
        output = bytearray()
        while chunk := await process.stdout.read(2**20):
            output += chunk
            if len(output) > limits.render_bytes:
                raise Stalled(
                    Reason.LIMIT_EXCEEDED, f"{name} wrote more than {limits.describe('render_bytes')}"
                )
        errors = await reading_errors
        outcome = Outcome(await process.wait(), bytes(output), errors)
    if outcome.code and _OUT_OF_MEMORY.search(outcome.errors):
        raise _out_of_memory(name, limits)
    if killer := _signal_that_ended(outcome):
        cause = "the controllers may be short of memory" if killer == "SIGKILL" else "look for what sent it"
        raise Retryable(Reason.RENDER_FAILED, f"{name} was killed by {killer}; {cause}")
    return outcome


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


def _out_of_memory(subject: str, limits: Limits) -> Stalled:
    return Stalled(
        Reason.LIMIT_EXCEEDED, f"{subject} needs more than {limits.describe('render_memory_bytes')}"
    )


async def in_worker(limits: Limits, function: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
    seconds, memory = limits.render_seconds, limits.render_memory_bytes
    try:
        return await offload(function, *args, seconds=seconds, memory_bytes=memory)
    except TimeoutError:
        raise too_slow(limits) from None
    except MemoryError:
        raise _out_of_memory("reading the source", limits) from None
    except RecursionError:
        raise Stalled(Reason.LIMIT_EXCEEDED, "the source's files refer to one another too deeply") from None
    except WorkerDied:
        message = "the process that read the source was killed; the controllers may be short of memory"
        raise Retryable(Reason.RENDER_FAILED, message) from None


def too_slow(limits: Limits) -> Retryable:
    return Retryable(
        Reason.LIMIT_EXCEEDED, f"the render took longer than {limits.describe('render_seconds')}"
    )


def summary(text: str, longest: int = 1500) -> str:
    """Shorten a program's errors to one line. Mask them first: a secret cut short is not recognised."""
    text = " ".join(text.split())
    return text if len(text) <= longest else f"{text[: longest // 2]} [...] {text[-longest // 2 :]}"
