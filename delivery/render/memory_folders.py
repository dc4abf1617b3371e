"""Folders in memory, for what must never reach a disk.

A pod's /dev/shm outlives its containers, so a process that is killed leaves plain text there. Each folder is
locked while it is in use, which lets the next process tell such leftovers from the folders of a live one.
"""

import fcntl
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

PLACE = "/dev/shm" if sys.platform == "linux" else tempfile.gettempdir()
_PREFIX = "forestay-render-"


class MemoryFolder:
    def __init__(self) -> None:
        while True:  # another process may take it for a leftover before it is locked
            self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=PLACE)).resolve()
            with suppress(BlockingIOError, FileNotFoundError):
                self._lock = _locked(self.path)
                return

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock)


def remove_leftovers() -> None:
    for folder in Path(PLACE).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is in use, or another user's
            lock = _locked(folder)
            shutil.rmtree(folder, ignore_errors=True)
            os.close(lock)


def _locked(folder: Path) -> int:
    lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        folder.stat()  # whoever held the lock before may have removed it
    except OSError:
        os.close(lock)
        raise
    return lock
