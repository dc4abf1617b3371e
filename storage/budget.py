"""The limit on the records of one namespace.

A counter in etcd would make all of a namespace's writers race for one key, and adding up its pointers for
every write would be slow. So each replica keeps an upper estimate, and adds up afresh when that is old or
says no. A refusal therefore rests on fresh figures; several replicas can briefly overshoot together.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from forestay.api.limits import Limits
from forestay.storage import layout
from forestay.storage.database import Database
from forestay.storage.errors import OverBudget
from forestay.storage.layout import Key
from forestay.storage.packing import Pointer

ESTIMATE_SECONDS = 10.0
# An estimate of many records lasts longer, so that adding up never takes more than a small share of the time.
_SECONDS_PER_RECORD = 0.002


@dataclass
class _Account:
    measured: int = 0
    written_since: int = 0
    being_written: int = 0
    expires: float = 0.0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def unmeasured(self) -> int:
        return self.written_since + self.being_written


class Budget:
    def __init__(self, database: Database, limits: Limits) -> None:
        self._database = database
        self._limits = limits
        self._accounts: defaultdict[str, _Account] = defaultdict(_Account)

    def is_ample(self, namespace: str) -> bool:
        """Whether the last measurement, and all that this replica has written since, leave half of it."""
        account = self._accounts.get(namespace)
        if not account or not account.expires:
            return False
        return account.measured + account.unmeasured < self._limits.namespace_record_bytes / 2

    @asynccontextmanager
    async def room_for(self, owner: Key, new: Mapping[str, Pointer]) -> AsyncIterator[None]:
        """`new` are by the name of their record."""
        account, size = self._accounts[owner.namespace], sum(pointer.size for pointer in new.values())
        async with account.lock:
            estimate = account.measured + account.unmeasured + size
            if time.monotonic() > account.expires or estimate > self._limits.namespace_record_bytes:
                await self._check(account, owner, new)
            account.being_written += size
        try:
            yield
        finally:
            account.being_written -= size
            account.written_since += size

    async def _check(self, account: _Account, owner: Key, new: Mapping[str, Pointer]) -> None:
        account.expires, account.written_since = 0.0, 0
        pointers: dict[bytes, Pointer | None] = {}
        async for _, found in self._database.scan(
            layout.RECORDS + layout.path(owner.namespace, ""), batch=2000
        ):
            pointers |= {entry.key: Pointer.decode(entry.value) for entry in found.entries}
        lasts = max(ESTIMATE_SECONDS, len(pointers) * _SECONDS_PER_RECORD)
        account.measured, account.expires = _total(pointers), time.monotonic() + lasts
        after = _total(pointers | {layout.owned(layout.RECORDS, owner, name): new[name] for name in new})
        # A write that frees space passes even over the limit, or a lowered limit could never be met.
        if after > account.measured and after + account.unmeasured > self._limits.namespace_record_bytes:
            scope = f"the namespace {owner.namespace}" if owner.namespace else "cluster-scoped objects"
            limit = self._limits.describe("namespace_record_bytes")
            raise OverBudget(
                f"the record {', '.join(new)} of {owner} would bring the records of {scope} to "
                f"{after + account.unmeasured} bytes, past {limit}; keep less history or raise the limit"
            )


def _total(pointers: Mapping[bytes, Pointer | None]) -> int:
    # A digest is particular to its owner, so it names one set of chunks.
    sizes = {key if each.inline else each.digest: each.size for key, each in pointers.items() if each}
    return sum(sizes.values())
