import asyncio

from forestay.api.limits import Limits
from forestay.delivery.sources import flights
from forestay.delivery.sources.flights import Flights


async def test_those_who_come_after_shared_work_are_gathered_into_one_look_that_begins_after_them(
    monkeypatch,
):
    monkeypatch.setattr(flights, "_GATHER_SECONDS", 0.2)
    shared, looks = Flights(Limits()), []

    async def look(permit):
        looks.append(len(looks))
        return looks[-1]

    async def ask(turns_later=0):
        for _ in range(turns_later):
            await asyncio.sleep(0)
        return await shared.join("refs", "repository", lambda url: None, look, 0)

    assert await asyncio.gather(*(ask() for _ in range(6))) == [0] * 6
    assert await asyncio.gather(*(ask(turns) for turns in (0, 10, 20))) == [1] * 3
