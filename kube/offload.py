"""Run a function in a worker process, so that neither its time nor its crash reaches the event loop.

Workers are fresh interpreters that import only what their calls need. Each serves one call at a time, so
one that overruns can be killed without harming another call. Threads do the waiting, which keeps the pool
independent of any one event loop.
"""

import asyncio
import os
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar, TypeVarTuple

WORKERS = 4

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class WorkerDied(Exception):
    """The worker ended without an answer."""


class _Worker:
    def __init__(self, *modules: str) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            arguments = str(theirs.fileno()), str(os.getpid()), *modules
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__name__}_worker", *arguments],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the parent
            )
        self.connection = Connection(ours.detach())

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()


_threads = ThreadPoolExecutor(WORKERS, thread_name_prefix="offload")
_idle: list[_Worker] = []


def _take_worker() -> _Worker:
    with suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.stop()
        return worker
    return _Worker()


def start_ahead(*functions: Callable[..., object]) -> None:
    """Start a worker that imports these functions, unless one is idle, so that a later call is quick."""
    if not _idle:
        _threads.submit(lambda: _idle.append(_Worker(*(each.__module__ for each in functions))))


class _Call:
    def __init__(self, request: tuple[Any, ...], seconds: float) -> None:
        self._request = request
        self._seconds = seconds
        self._lock = threading.Lock()
        self._worker: _Worker | None = None
        self._cancelled = False

    def run(self) -> tuple[bool, Any]:
        request = pickle.dumps(self._request)
        worker = _take_worker()
        reusable = False
        try:
            with self._lock:
                self._worker = worker
                if self._cancelled:
                    worker.process.kill()
            succeeded, outcome, reusable = self._exchange(worker.connection, request)
            return succeeded, outcome
        finally:
            with self._lock:
                self._worker = None
                reusable = reusable and not self._cancelled
            if reusable:
                _idle.append(worker)
            else:
                worker.stop()

    def _exchange(self, connection: Connection, request: bytes) -> Any:
        try:
            connection.send_bytes(request)
            if connection.poll(self._seconds):
                return connection.recv()
        except (EOFError, OSError):
            raise WorkerDied("a worker process ended without an answer") from None
        raise TimeoutError(f"no result within {self._seconds:g} seconds")

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            if self._worker:
                self._worker.process.kill()


async def offload(
    function: Callable[[*Arguments], Result],
    *args: *Arguments,
    seconds: float,
    memory_bytes: int | None = None,
) -> Result:
    """Call a module-level function. `seconds` counts from when a worker takes the call.

    Raises what the function raises, TimeoutError, MemoryError or WorkerDied.
    """
    call = _Call((function, args, memory_bytes), seconds)
    try:
        succeeded, outcome = await asyncio.wrap_future(_threads.submit(call.run))
    except asyncio.CancelledError:
        call.cancel()
        raise
    if not succeeded:
        raise outcome
    result: Result = outcome
    return result
