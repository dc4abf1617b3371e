import asyncio

from forestay.delivery.render import turns
from forestay.delivery.render.turns import Turns


async def test_quick_work_goes_one_at_a_time(monkeypatch):
    monkeypatch.setattr(turns, "_PATIENCE_SECONDS", 600)
    monkeypatch.setattr(turns, "_FIRST_PATIENCE_SECONDS", 600)
    line, log = Turns(), []

    async def work(number):
        async with line.take():
            log.append(number)
            await asyncio.sleep(0)
            log.append(number)

    await asyncio.gather(*map(work, range(3)))
    assert log == [0, 0, 1, 1, 2, 2]


async def test_slow_work_holds_nobody_up(monkeypatch):
    monkeypatch.setattr(turns, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(turns, "_FIRST_PATIENCE_SECONDS", 0)
    line, all_inside = Turns(), asyncio.Barrier(3)

    async def work():
        async with line.take():
            return await all_inside.wait()

    assert sorted(await asyncio.wait_for(asyncio.gather(work(), work(), work()), 60)) == [0, 1, 2]
