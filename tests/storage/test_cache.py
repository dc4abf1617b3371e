import asyncio

import pytest

from forestay.storage import cache as cache_module
from forestay.storage import history
from forestay.storage.errors import Compacted, Unavailable
from forestay.storage.records import Owner
from tests.storage.samples import APPS, WEB, create, take, update
from tests.support.waiting import eventually_async


@pytest.fixture(autouse=True)
def quick_heartbeat(monkeypatch):
    monkeypatch.setattr(cache_module, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(cache_module, "OUTAGE_SECONDS", 0.5)


def watch_from_now(storage, resource=APPS):
    return storage.cache.watch(resource, storage.cache.list(resource, None).revision)


async def test_a_watch_gives_each_change_with_the_old_object(storage):
    with watch_from_now(storage) as watch:
        first = await create(storage, labels={"tier": "front"})
        await create(storage, resource="policies")
        second = await update(storage, first, labels={"tier": "back"})
        deleted_at = await storage.objects.delete(WEB, second.revision)
        events = await take(watch, 3)
    assert [(event.type, event.revision, event.old, event.new) for event in events] == [
        ("ADDED", first.revision, None, first),
        ("MODIFIED", second.revision, first, second),
        ("DELETED", deleted_at, second, None),
    ]
    assert events[2].old.at(deleted_at).decode()["metadata"]["resourceVersion"] == str(deleted_at)


async def test_concurrent_writes_arrive_once_and_in_order_from_any_revision(storage, replica):
    async def write(writer, name):
        versions = [await create(writer, name)]
        for count in range(9):
            versions.append(await update(writer, versions[-1], count=count))
        return [stored.revision for stored in versions]

    writers = [storage, await replica()]
    reading = asyncio.create_task(take(watch_from_now(storage), 80))
    written = await asyncio.gather(*(write(writers[index % 2], f"app-{index}") for index in range(8)))
    revisions = sorted(revision for each in written for revision in each)
    assert [event.revision for event in await reading] == revisions
    for index, since in enumerate(revisions, 1):
        assert [event.revision for event in await storage.cache.watch(APPS, since).next(0)] == revisions[
            index:
        ]


async def test_a_watch_from_ahead_of_the_cache_waits(storage):
    stored = await create(storage)
    watch = storage.cache.watch(APPS, stored.revision + 2)
    for count in range(2):
        assert await watch.next(0.01) == []
        assert watch.revision > stored.revision
        stored = await update(storage, stored, count=count)
    last = await update(storage, stored, count=2)
    assert [event.new for event in await take(watch, 1)] == [last]


async def test_a_new_replica_serves_watches_from_the_last_change_on(storage, replica):
    first = await create(storage)
    second = await update(storage, first, count=1)
    await storage.records.write(Owner(WEB, "uid-1"), "plan", b"moves the revision on")
    late = await replica()
    with pytest.raises(Compacted):
        late.cache.watch(APPS, first.revision)
    watch = late.cache.watch(APPS, second.revision)
    third = await update(storage, second, count=2)
    assert [event.new for event in await take(watch, 1)] == [third]


async def test_bookmarks_move_on_by_themselves_and_never_pass_an_unread_event(storage):
    watch = watch_from_now(storage)
    stored = await create(storage)
    version = await storage.records.write(Owner(WEB, "uid-1"), "plan", b"no object changes")
    await eventually_async(lambda: storage.cache.list(APPS, None).revision == version)
    assert watch.revision < stored.revision
    assert [event.new for event in await watch.next(0)] == [stored]
    assert watch.revision == version


@pytest.mark.parametrize(("bound", "value"), [("MOST_EVENTS", 3), ("MOST_BYTES", 4000)])
async def test_only_the_slow_reader_is_ended(storage, monkeypatch, bound, value):
    monkeypatch.setattr(history, bound, value)
    stored = await create(storage)
    await storage.cache.catch_up()
    slow, quick, quiet = watch_from_now(storage), watch_from_now(storage), watch_from_now(storage, "policies")
    for count in range(8):
        stored = await update(storage, stored, count=count, text="x" * 1000)
        assert [event.new for event in await take(quick, 1)] == [stored]
    with pytest.raises(Compacted):
        await slow.next(0)
    with pytest.raises(Compacted):
        storage.cache.watch(APPS, slow.revision)
    assert await quiet.next(0) == []


async def test_old_events_make_way_however_few_there_are(storage, monkeypatch):
    first = await create(storage)
    second = await update(storage, first, count=1)
    await storage.cache.catch_up()
    assert [event.new for event in await storage.cache.watch(APPS, first.revision).next(0)] == [second]
    monkeypatch.setattr(history, "MOST_SECONDS", 0)
    third = await update(storage, second, count=2)
    await storage.cache.catch_up()
    with pytest.raises(Compacted):
        storage.cache.watch(APPS, first.revision)
    assert [event.new for event in await storage.cache.watch(APPS, second.revision).next(0)] == [third]


async def test_a_subscriber_hears_everything_though_another_raises(storage, caplog):
    first = await create(storage)
    await storage.cache.catch_up()
    heard = []
    storage.cache.subscribe(APPS, lambda old, new: 1 / 0)
    storage.cache.subscribe(APPS, lambda old, new: heard.append((old, new)))
    second = await update(storage, first, count=1)
    await create(storage, resource="policies")
    await storage.objects.delete(WEB, second.revision)
    await storage.cache.catch_up()
    assert heard == [(None, first), (first, second), (second, None)]
    assert caplog.text.count("a subscriber failed on applications/shop/web") == 3


@pytest.mark.parametrize("missed_one_deletion_only", [False, True])
async def test_after_missing_a_compaction_watches_end_and_subscribers_get_the_differences(
    storage, replica, relay, raw, missed_one_deletion_only
):
    _, changed, deleted = [await create(storage, name) for name in ("same", "changed", "deleted")]
    cut_off = await replica(settings=relay.settings)
    heard = []
    cut_off.cache.subscribe(APPS, lambda old, new: heard.append((old, new)))
    heard.clear()
    waiting = asyncio.create_task(watch_from_now(cut_off).next())

    with relay.cut():
        await storage.objects.delete(deleted.key, deleted.revision)
        differences = [(deleted, None)]
        if not missed_one_deletion_only:
            differences += [(None, await create(storage, "added")), (changed, await update(storage, changed))]
        await raw.compact()
    with pytest.raises(Compacted):
        await waiting
    await cut_off.cache.catch_up()
    assert heard == differences
    assert cut_off.cache.list(APPS, None) == await storage.objects.list(APPS, None)


async def test_an_outage_keeps_the_last_state_and_breaks_no_watch(storage, etcd):
    first = await create(storage)
    await storage.cache.catch_up()
    watch = watch_from_now(storage)
    assert storage.cache.available
    async with etcd.stopped():
        await eventually_async(lambda: not storage.cache.available)
        await storage.cache.catch_up(first.revision)
        assert storage.cache.list(APPS, None).items == [first]
    await eventually_async(lambda: storage.cache.available)
    second = await update(storage, first, count=1)
    assert [event.new for event in await take(watch, 1)] == [second]


async def test_before_the_first_load_nothing_counts_as_absent(storage, replica, relay):
    stored = await create(storage)
    heard = []
    with relay.cut():
        cache = (await replica(settings=relay.settings, wait=False)).cache
        cache.subscribe(APPS, lambda old, new: heard.append(new))
        assert not cache.available
        for read in lambda: cache.get(WEB), lambda: cache.list(APPS, None), lambda: cache.watch(APPS, 1):
            with pytest.raises(Unavailable):
                read()
    await cache.ready.wait()
    assert cache.available
    assert heard == [stored]


async def test_a_damaged_object_stops_the_cache_until_it_is_removed(storage, raw):
    await raw.put(b"/forestay/objects/applications/shop/bad", b"not an object")
    stored = await create(storage)
    with pytest.raises(Unavailable, match="applications/shop/bad"):
        await storage.cache.catch_up()
    await raw.delete(b"/forestay/objects/applications/shop/bad")
    await eventually_async(lambda: storage.cache.get(WEB) == stored)


async def test_each_event_is_either_taken_during_the_wait_or_returned(storage):
    taken = []

    def take_until_the_third(events):
        if len(taken) >= 2:
            raise ConnectionError
        taken.extend(events)
        return True

    stored = await create(storage)
    await storage.cache.catch_up()
    watch, plain = (storage.cache.watch(APPS, stored.revision) for _ in range(2))
    waiting, written = asyncio.create_task(watch.next(20, take_until_the_third)), []
    for number in range(3):
        written.append(stored := await update(storage, stored, number=number))
        assert [event.new for event in await plain.next(20)] == [stored]
    assert [event.new for event in taken] == written[:2]
    assert [event.new for event in await waiting] == written[2:]
