"""An etcd that is empty, foreign or older is never believed."""

import asyncio

import pytest

from forestay.storage import layout, messages
from forestay.storage.administration import Administration
from forestay.storage.errors import Compacted, Fenced, Unavailable
from forestay.storage.guard import Guard
from forestay.storage.identity import Fault, Identity, Progress, State, judge
from forestay.storage.records import Owner
from tests.storage.samples import APPS, WEB, create, update
from tests.storage.servers import EtcdServers
from tests.support.waiting import eventually_async

OURS = Identity("ours").encode()
KNOWN = Progress("ours", changed=10, revision=12)


def told(recorded):
    guard = Guard(awaits_cluster=True)
    guard.told(recorded)
    return guard


@pytest.mark.parametrize(
    ("state", "known", "fault"),
    [
        (State(b"1", OURS, 10, 12), KNOWN, None),
        (State(b"1", OURS, 11, 99), KNOWN, None),
        (State(b"1", OURS, 0, 2), None, None),
        (State(b"", b"", 0, 99), KNOWN, Fault.EMPTY),
        (State(b"1", Identity("theirs").encode(), 50, 50), KNOWN, Fault.FOREIGN),
        (State(b"1", b"", 50, 50), KNOWN, Fault.FOREIGN),
        (State(b"1", OURS, 9, 10**9), KNOWN, Fault.OLDER),  # a snapshot, restored with --bump-revision
        (State(b"1", OURS, 10, 11), KNOWN, Fault.OLDER),  # only a record is lost
        (State(b"", Identity("ours", restoring="x").encode(), 0, 99), None, Fault.RESTORING),
        (State(b"2", OURS, 10, 12), KNOWN, Fault.NEWER_FORMAT),
        (State(b"", OURS, 10, 12), KNOWN, Fault.DAMAGED),
        (State(b"1", b"{", 10, 12), KNOWN, Fault.DAMAGED),
    ],
)
def test_each_state_is_judged(state, known, fault):
    problem = judge(state, known)
    assert (problem and problem.fault) == fault


async def test_nothing_is_read_or_written_before_the_cluster_has_spoken(replica, raw):
    guard = Guard(awaits_cluster=True)
    storage = await replica(wait=False, guard=guard)
    with pytest.raises(Unavailable, match="has not said yet"):
        await create(storage)
    assert await raw.dump() == {}
    guard.told(None)
    await create(storage)


@pytest.mark.parametrize("fault", [Fault.EMPTY, Fault.FOREIGN, Fault.OLDER])
async def test_a_starting_replica_refuses_until_the_store_is_accepted(replica, raw, fault):
    recorded = Progress("ours", 5000, 5000)
    if fault is not Fault.EMPTY:
        earlier = await replica()
        await create(earlier)
        if fault is Fault.OLDER:
            recorded = recorded._replace(id=earlier.guard.known.id, changed=await raw.revision() + 1)
    before = await raw.dump()
    storage = await replica(wait=False, guard=told(recorded))
    for call in storage.objects.get(WEB), create(storage, "other"), storage.cache.catch_up():
        with pytest.raises(Unavailable, match="forestay store accept"):
            await call
    assert storage.guard.problem.fault is fault
    assert not storage.cache.ready.is_set()
    assert await raw.dump() == before

    admin = Administration(raw.etcd, recorded)
    assert await admin.accept(await admin.state()) == (fault is not Fault.EMPTY)
    await eventually_async(lambda: storage.cache.available)
    assert len(storage.cache.list(APPS, None).items) == (fault is not Fault.EMPTY)
    assert storage.guard.identity.id == recorded.id
    assert storage.guard.only_report == (fault is not Fault.EMPTY)
    assert (await create(storage, "other")).revision > recorded.revision


async def test_a_wipe_under_a_running_replica_deletes_nothing_and_ends_its_lease(storage, raw):
    stored = await create(storage)
    await storage.cache.catch_up()
    heard = []
    storage.cache.subscribe(APPS, lambda old, new: heard.append(new))
    watch = storage.cache.watch(APPS, stored.revision)
    with pytest.raises(Fenced):
        async with storage.leases.hold("work", "me", ttl=600):
            await raw.run(messages.delete_under(layout.ROOT))
            await asyncio.Event().wait()
    assert storage.guard.problem.fault is Fault.EMPTY
    assert not storage.cache.available
    assert (heard, await watch.next(0), storage.cache.get(WEB)) == ([stored], [], stored)
    assert await raw.dump() == {}


async def test_an_older_volume_is_refused_until_the_right_one_is_back(replica, tools, tmp_path):
    with EtcdServers(tmp_path, tools) as servers:
        storage = await replica(servers.settings)
        first = await create(storage)
        async with servers.stopped():
            servers.save(tmp_path / "older")
        await eventually_async(lambda: answers(storage))
        second = await update(storage, first, count=2)
        await storage.cache.catch_up()
        async with servers.stopped():
            servers.save(tmp_path / "right")
            servers.put_back(tmp_path / "older")
        await eventually_async(lambda: storage.guard.problem)
        for call in update(storage, first), storage.records.write(Owner(WEB, "uid-1"), "plan", b""):
            with pytest.raises(Unavailable, match="went back from revision"):
                await call
        assert storage.cache.get(WEB) == second

        async with servers.stopped():
            servers.put_back(tmp_path / "right")
        await eventually_async(lambda: answers(storage))
        watch = storage.cache.watch(APPS, second.revision)
        third = await update(storage, second, count=3)
        assert [event.new for event in await watch.next(20)] == [third]


async def answers(storage):
    try:
        await storage.cache.catch_up()
    except Unavailable:
        return False
    return storage.cache.available


async def test_accepting_ends_the_watches_of_a_replica_that_had_no_doubt(storage, raw):
    stored = await create(storage)
    await storage.cache.catch_up()
    watch = storage.cache.watch(APPS, stored.revision)
    admin = Administration(raw.etcd, storage.guard.known)
    await admin.accept(await admin.state())
    with pytest.raises(Compacted):
        await watch.next(20)
    assert storage.cache.get(WEB).revision > stored.revision
