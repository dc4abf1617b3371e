import asyncio
import random
from types import SimpleNamespace

import pytest

from forestay.storage import cache, upkeep
from forestay.storage.chunks import Chunks
from forestay.storage.errors import Compacted
from forestay.storage.records import Owner
from tests.storage.samples import APPS, WEB, create, update


async def test_each_round_tidies_up_to_the_revision_of_an_interval_before(storage, raw, monkeypatch):
    finished = asyncio.Queue()

    async def wait_for_the_test(seconds):
        go_on = asyncio.Event()
        finished.put_nowait(go_on)
        await go_on.wait()

    async def next_round(paused):
        for go_on in paused:
            go_on.set()
        return [await finished.get(), await finished.get()]

    await raw.put(b"/forestay/claims/shop/applications/web/abandoned", b"")
    first = await create(storage)
    second = await update(storage, first, count=1)
    monkeypatch.setattr(upkeep, "asyncio", SimpleNamespace(sleep=wait_for_the_test))
    replicas = [asyncio.create_task(upkeep.keep_tidy(raw.database, Chunks(raw.database))) for _ in range(2)]
    paused = await next_round([])
    assert (await storage.objects.list(APPS, None, revision=first.revision)).items == [first]

    third = await update(storage, second, count=2)
    for _ in range(upkeep.ROUNDS_IN_AN_INTERVAL):
        assert (await storage.objects.list(APPS, None, revision=first.revision)).items == [first]
        paused = await next_round(paused)
    assert (await storage.objects.list(APPS, None, revision=second.revision)).items == [second]
    with pytest.raises(Compacted):
        await storage.objects.list(APPS, None, revision=first.revision)
    assert not await raw.dump(b"/forestay/claims/")

    await next_round(paused)
    assert (await storage.objects.list(APPS, None, revision=third.revision)).items == [third]
    with pytest.raises(Compacted):
        await storage.objects.list(APPS, None, revision=second.revision)
    for replica in replicas:
        replica.cancel()


async def test_an_idle_store_is_not_written_to(storage, replica, raw, monkeypatch):
    await create(storage)
    await storage.records.write(Owner(WEB, "uid-1"), "plan", random.Random(0).randbytes(50_000))
    monkeypatch.setattr(upkeep, "INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(cache, "HEARTBEAT_SECONDS", 0.01)
    async with storage.leases.hold("work", "me", ttl=4) as fence:
        other = await replica()
        assert await other.cache.watch(APPS, fence.revision).next(timeout=1) == []
        assert await raw.revision() == fence.revision
