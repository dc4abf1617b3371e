import asyncio

from forestay.storage.errors import Unavailable
from tests.storage.samples import WEB, create, update


async def test_many_readers_at_once_each_get_their_own_object(storage):
    made = [await create(storage, f"web-{number}") for number in range(70)]
    keys = [*(stored.key for stored in made), WEB._replace(name="absent")] * 3
    assert await asyncio.gather(*map(storage.objects.get, keys)) == [*made, None] * 3


async def test_a_read_sees_every_write_that_ended_before_it_began(storage, replica):
    other, stored = await replica(), await create(storage)

    async def keep_reading():
        while True:
            await other.objects.get(WEB)

    readers = [asyncio.create_task(keep_reading()) for _ in range(5)]
    try:
        for number in range(50):
            stored = await update(storage, stored, number=number)
            assert await other.objects.get(WEB) == stored
    finally:
        for each in readers:
            each.cancel()


async def test_a_reader_that_gives_up_takes_no_other_with_it(storage):
    stored = await create(storage)
    first, second = (asyncio.create_task(storage.objects.get(WEB)) for _ in range(2))
    await asyncio.sleep(0)
    first.cancel()
    assert await second == stored


async def test_every_reader_hears_that_etcd_is_away(replica, relay):
    storage = await replica(relay.settings)
    with relay.cut():
        answers = await asyncio.gather(*(storage.objects.get(WEB) for _ in range(3)), return_exceptions=True)
    assert [type(answer) for answer in answers] == [Unavailable] * 3
