"""Fetched files on disk.

An entry is built aside, renamed into place and never changed, and it is renamed away before it is removed.
So whenever the process is killed, an entry is either whole or absent. A crash of the machine can lose what
was not yet flushed, and a file cut short would prune objects, so entries do not outlive a boot.

Other programs may still remove or change files here, as a cleaner of old files does. So each use of an entry
or of a scratch folder ends with a check, and what was read counts only if that passes. A check beforehand
would miss what is removed during the read.
"""

import asyncio
import fcntl
import hashlib
import itertools
import json
import logging
import os
import shutil
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO

from forestay.admission.policy.endpoints import Contact
from forestay.api.limits import Limits
from forestay.delivery.sources.disk import cache_damaged
from forestay.delivery.sources.flights import Flights, Permit, Visit
from forestay.delivery.sources.programs import in_worker
from forestay.delivery.sources.trees import fingerprint

log = logging.getLogger(__name__)

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_MOST_ENTRIES = 5000
SUPERSEDED_SECONDS = 120.0
_LONGEST_REST_SECONDS = 1.0
_WITNESS = ".in-use"

Fill = Callable[[Path, Permit], Awaitable[None]]


@dataclass
class Entry:
    files: Path
    size: int
    digest: str
    urls: list[str]
    contacts: list[Contact]
    subject: str
    """The URL of the repository or chart that this is one version of."""
    used_at: float = field(default_factory=time.monotonic)
    is_damaged: bool = False
    whole_at: float = 0.0
    """When its last successful integrity check began."""
    rests_until: float = 0.0
    checking: asyncio.Lock = field(default_factory=asyncio.Lock)


class Cache:
    def __init__(self, folder: Path, limits: Limits, flights: Flights) -> None:
        self._folder = folder.resolve()
        self._limits = limits
        self._flights = flights
        self._in_use: Counter[str] = Counter()
        self._open()

    def _open(self) -> None:
        home, self._lock = _claim(self._folder)
        boot = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else uuid.uuid4().hex
        self._store, self._scratch = home / f"entries-{boot}", home / "scratch"
        self._entries: dict[str, Entry] = {}  # the least recently used comes first
        for stale in home.iterdir():
            if stale != self._store:
                shutil.rmtree(stale, ignore_errors=True)
        self._make_folders()
        self._entries = _load(self._store)

    def _make_folders(self) -> None:
        for folder in (self._store.parent, self._store, self._scratch):
            folder.mkdir(mode=0o700, exist_ok=True)

    def _restore(self) -> None:
        """Recreate folders that a cleaner removed. If it took the lock file too, claim a subfolder anew."""
        if os.fstat(self._lock.fileno()).st_nlink and Path(self._lock.name).exists():
            self._make_folders()
        else:
            lost = self._lock
            self._open()
            lost.close()

    def close(self) -> None:
        self._lock.close()

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[Path]:
        """A private folder on the same file system as the entries."""
        self._restore()
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            (folder / _WITNESS).touch()
            async with _then(partial(_require_witness, folder)):
                yield folder
        finally:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    @asynccontextmanager
    async def use(
        self, key: tuple[str, ...], subject: str, permit: Permit, fill: Fill
    ) -> AsyncIterator[Entry]:
        """The entry for `key`, which `fill` makes if need be. It stays for as long as it is in use."""
        name = hashlib.sha256(json.dumps(key).encode()).hexdigest()
        self._in_use[name] += 1
        try:
            if (known := self._entries.get(name)) and (known.is_damaged or not known.files.is_dir()):
                self._entries.pop(name).is_damaged = True
            while name not in self._entries:
                await self._flights.join(name, subject, permit, partial(self._add, name, subject, fill))
            entry = self._entries[name] = self._entries.pop(name)
            entry.used_at = time.monotonic()
            for url in entry.urls:
                permit(url)
            for contact in entry.contacts:
                permit(contact)
            async with _then(partial(self.require_whole, entry)):
                yield entry
        finally:
            self._in_use -= Counter([name])

    async def require_whole(self, entry: Entry) -> None:
        """Raise CacheDamaged if the entry's files have changed since they were fetched.

        Callers that wait together share one check. The next check waits as long as the last took, so that
        many renders of a large repository do not keep a worker busy.
        """
        asked = time.monotonic()
        async with entry.checking:
            if entry.whole_at < asked and not entry.is_damaged:
                await asyncio.sleep(entry.rests_until - time.monotonic())
                began, found = time.monotonic(), None
                with suppress(FileNotFoundError, NotADirectoryError):
                    found = await in_worker(self._limits, fingerprint, entry.files)
                ended = time.monotonic()
                entry.rests_until = ended + min(ended - began, _LONGEST_REST_SECONDS)
                if found == (entry.size, entry.digest):
                    entry.whole_at = began
                else:
                    entry.is_damaged = True
                    log.warning("the cached copy of %s was damaged, and is fetched again", entry.subject)
        if entry.is_damaged:
            raise cache_damaged()

    async def _add(self, name: str, subject: str, fill: Fill, permit: Permit) -> None:
        visits: list[Visit] = []

        def note(visit: Visit) -> None:
            permit(visit)
            if visit not in visits:
                visits.append(visit)

        async with self.scratch() as scratch:
            (scratch / "new/files").mkdir(parents=True)
            await fill(scratch / "new/files", note)
            size, digest = await in_worker(self._limits, fingerprint, scratch / "new/files")
            await _require_witness(scratch)
            urls = [each for each in visits if isinstance(each, str)]
            contacts = [each for each in visits if isinstance(each, Contact)]
            (scratch / "new/entry.json").write_text(json.dumps([size, digest, urls, contacts, subject]))
            for unwanted in [name, *self._evict(subject, size)]:
                with suppress(FileNotFoundError):
                    (self._store / unwanted).rename(scratch / unwanted)
            self._make_folders()
            (scratch / "new").rename(self._store / name)
            self._entries[name] = Entry(self._store / name / "files", size, digest, urls, contacts, subject)

    def _evict(self, subject: str, size: int) -> list[str]:
        """Drop the subject's older versions, as renders are stored, and then the least recently used."""
        idle_since = time.monotonic() - SUPERSEDED_SECONDS
        idle = {name: entry for name, entry in self._entries.items() if name not in self._in_use}
        versions = (name for name, entry in idle.items() if entry.subject == subject)
        old = {name for name in versions if idle[name].used_at <= idle_since}
        size += sum(entry.size for entry in self._entries.values())
        for name in sorted(idle, key=lambda name: name not in old):
            if name in old or size > self._limits.cache_bytes or len(self._entries) >= _MOST_ENTRIES:
                size -= self._entries.pop(name).size
        return [name for name in idle if name not in self._entries]


@asynccontextmanager
async def _then(check: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Run `check` after the block, even a failed one: cache damage must not pass for an error in Git."""
    try:
        yield
    except Exception:
        await check()
        raise
    await check()


async def _require_witness(scratch: Path) -> None:
    """Notice a cleaner of old files: the marker is the folder's oldest file, so it is removed first."""
    if not (scratch / _WITNESS).exists():
        raise cache_damaged()


def _claim(folder: Path) -> tuple[Path, IO[str]]:
    """Lock the first free subfolder, so that several processes can share one --cache-dir."""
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


def _load(store: Path) -> dict[str, Entry]:
    entries = {}
    for folder in sorted(store.iterdir(), key=lambda folder: folder.stat().st_mtime):
        try:
            size, digest, urls, made, subject = json.loads((folder / "entry.json").read_bytes())
            contacts = [Contact(*each) for each in made]
            entries[folder.name] = Entry(folder / "files", int(size), digest, urls, contacts, subject)
        except (OSError, ValueError, TypeError):
            shutil.rmtree(folder, ignore_errors=True)
    return entries
