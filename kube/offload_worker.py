"""The process behind `offload`. It imports little, so that it starts quickly."""

import ctypes
import importlib
import os
import pickle
import resource
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any

_PR_SET_PDEATHSIG = 1
# Python seldom gives memory back, so a worker that has grown by this much is replaced.
_MOST_GROWTH = 128 * 1024 * (1024 if sys.platform == "darwin" else 1)


def _die_with(parent: int) -> None:
    """Have the kernel kill this worker when its parent dies. A busy one would not notice by itself."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        sys.exit()


def _call(request: bytes) -> tuple[bool, Any]:
    usual, most = resource.getrlimit(resource.RLIMIT_DATA)
    try:
        function, arguments, memory_bytes = pickle.loads(request)
        if memory_bytes and (most == resource.RLIM_INFINITY or memory_bytes < most):
            resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, most))
        try:
            return True, function(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_DATA, (usual, most))
    except Exception as error:
        error.add_note("In a worker process:\n" + "".join(traceback.format_tb(error.__traceback__)))
        return False, error


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _serve(connection: Connection) -> None:
    largest = _peak_memory() + _MOST_GROWTH
    try:
        while True:
            connection.send((*_call(connection.recv_bytes()), _peak_memory() < largest))
    except (EOFError, ConnectionError):
        return


if __name__ == "__main__":
    _die_with(int(sys.argv[2]))
    for module in sys.argv[3:]:
        importlib.import_module(module)
    _serve(Connection(int(sys.argv[1])))
