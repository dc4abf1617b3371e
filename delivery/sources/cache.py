"""Fetched files on disk.

An entry is built aside, renamed into place and never changed, and it is renamed away before it is removed.
So whenever the process is killed, an entry is either whole or absent. A crash of the machine can lose what
was not yet flushed, and a file cut short would prune objects, so entries do not outlive a boot.
"""

import asyncio
import fcntl
import hashlib
import itertools
import json
import os
import shutil
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from forestay.api.limits import Limits
from forestay.delivery.sources.flights import Flights, Permit
from forestay.delivery.sources.paths import ENTRY_BYTES

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_MOST_ENTRIES = 5000
SUPERSEDED_SECONDS = 120.0

Fill = Callable[[Path, Permit], Awaitable[None]]


class _Entry(NamedTuple):
    size: int
    urls: list[str]
    subject: str = ""
    """What it is one version of, such as a repository."""


class Cache:
    def __init__(self, folder: Path, limits: Limits, flights: Flights) -> None:
        self._limits = limits
        self._flights = flights
        home, self._lock = _claim(folder.resolve())
        boot = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else uuid.uuid4().hex
        self._store, self._scratch = home / f"entries-{boot}", home / "scratch"
        for stale in home.iterdir():
            if stale != self._store:
                shutil.rmtree(stale, ignore_errors=True)
        self._store.mkdir(exist_ok=True)
        self._scratch.mkdir(exist_ok=True)
        self._entries = _load(self._store)  # the least recently used comes first
        self._in_use: Counter[str] = Counter()
        self._used_at = dict.fromkeys(self._entries, time.monotonic())

    def close(self) -> None:
        self._lock.close()

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[Path]:
        """A private folder on the same file system as the entries."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            yield folder
        finally:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    @asynccontextmanager
    async def use(
        self, key: tuple[str, ...], subject: str, permit: Permit, fill: Fill
    ) -> AsyncIterator[Path]:
        """The folder for `key`, which `fill` makes if need be. It stays for as long as it is in use."""
        name = hashlib.sha256(json.dumps(key).encode()).hexdigest()
        self._in_use[name] += 1
        try:
            if name in self._entries and not (self._store / name / "files").is_dir():
                del self._entries[name]
            while name not in self._entries:
                await self._flights.join(name, subject, permit, partial(self._add, name, subject, fill))
            entry = self._entries[name] = self._entries.pop(name)
            self._used_at[name] = time.monotonic()
            for url in entry.urls:
                permit(url)
            yield self._store / name / "files"
        finally:
            self._in_use -= Counter([name])

    async def _add(self, name: str, subject: str, fill: Fill, permit: Permit) -> None:
        urls: list[str] = []

        def note(url: str) -> None:
            permit(url)
            urls.append(url)

        async with self.scratch() as scratch:
            (scratch / "new/files").mkdir(parents=True)
            await fill(scratch / "new/files", note)
            size = await asyncio.to_thread(_size, scratch / "new")
            entry = _Entry(size, list(dict.fromkeys(urls)), subject)
            (scratch / "new/entry.json").write_text(json.dumps(entry._asdict()))
            for unwanted in [name, *self._drop_superseded(subject), *self._make_room(size)]:
                self._used_at.pop(unwanted, None)
                with suppress(FileNotFoundError):
                    (self._store / unwanted).rename(scratch / unwanted)
            (scratch / "new").rename(self._store / name)
            self._entries[name], self._used_at[name] = entry, time.monotonic()

    def _drop_superseded(self, subject: str) -> list[str]:
        """Renders are stored, so an old commit is seldom read again, and would only fill the disk."""
        idle_since = time.monotonic() - SUPERSEDED_SECONDS
        dropped = [
            name
            for name, entry in self._entries.items()
            if entry.subject == subject and name not in self._in_use and self._used_at[name] <= idle_since
        ]
        for name in dropped:
            del self._entries[name]
        return dropped

    def _make_room(self, size: int) -> list[str]:
        size += sum(entry.size for entry in self._entries.values())
        dropped = []
        for name in [name for name in self._entries if name not in self._in_use]:
            if size <= self._limits.cache_bytes and len(self._entries) < _MOST_ENTRIES:
                break
            size -= self._entries.pop(name).size
            dropped.append(name)
        return dropped


def _claim(folder: Path) -> tuple[Path, IO[str]]:
    """Processes that are given the same folder each get a part of their own."""
    folder.mkdir(parents=True, exist_ok=True)
    numbers = itertools.count()
    while True:
        home = folder / f"sources-{next(numbers)}"
        lock = home.with_suffix(".lock").open("w")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
        else:
            home.mkdir(mode=0o700, exist_ok=True)
            return home, lock


def _load(store: Path) -> dict[str, _Entry]:
    entries = {}
    for folder in sorted(store.iterdir(), key=lambda folder: folder.stat().st_mtime):
        try:
            entries[folder.name] = _Entry(**json.loads((folder / "entry.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            shutil.rmtree(folder, ignore_errors=True)
    return entries


def _size(folder: Path) -> int:
    return sum(
        Path(parent, name).lstat().st_size + ENTRY_BYTES
        for parent, folders, files in os.walk(folder)
        for name in folders + files
    )
