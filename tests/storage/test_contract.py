"""What a reader sees, whether it asks etcd or another replica's cache."""

import asyncio
import random

import pytest

from forestay.storage.errors import Exists, FutureRevision, Stale, TooLarge, Unavailable
from forestay.storage.objects import Key
from tests.storage.samples import APPS, WEB, body, create, update


class CacheReader:
    def __init__(self, cache):
        self.cache = cache

    async def get(self, key):
        await self.cache.catch_up()
        return self.cache.get(key)

    async def list(self, resource, namespace, revision=None):
        await self.cache.catch_up(revision)
        return self.cache.list(resource, namespace)


@pytest.fixture(params=["etcd", "cache"])
async def reader(request, replica):
    other = await replica()
    return other.objects if request.param == "etcd" else CacheReader(other.cache)


async def test_a_read_sees_the_last_write(storage, reader):
    assert await reader.get(WEB) is None
    stored = await create(storage, labels={"tier": "front"}, text='é "quoted" \n')
    assert await reader.get(WEB) == stored
    assert stored.labels == {"tier": "front"}
    for count in range(20):
        stored = await update(storage, stored, count=count)
        assert await reader.get(WEB) == stored
    await storage.objects.delete(WEB, stored.revision)
    assert await reader.get(WEB) is None


@pytest.mark.parametrize(
    "metadata", [{}, {"resourceVersion": "999"}, {"name": "web", "resourceVersion": "1"}]
)
async def test_the_resource_version_is_the_revision_and_is_not_stored(storage, reader, raw, metadata):
    sent = {"spec": {"metadata": {"resourceVersion": "kept"}}, "metadata": dict(metadata)}
    stored = await storage.objects.create(WEB, sent)
    assert sent["metadata"] == metadata
    for revision, found in (stored.revision, await reader.get(WEB)), (10**12, stored.at(10**12)):
        assert found.decode() == sent | {"metadata": metadata | {"resourceVersion": str(revision)}}
    assert (await raw.dump())[b"/forestay/objects/applications/shop/web"].count(b"resourceVersion") == 1


async def test_a_refused_write_changes_nothing(storage, reader):
    first = await create(storage)
    second = await update(storage, first, count=2)
    with pytest.raises(Exists, match="applications/shop/web"):
        await create(storage)
    with pytest.raises(Stale):
        await update(storage, first, count=3)
    with pytest.raises(Stale):
        await storage.objects.delete(WEB, first.revision)
    with pytest.raises(TooLarge):
        await update(storage, second, text="x" * 1_700_000)
    with pytest.raises(TooLarge):
        await update(storage, second, text="x" * 3_000_000)
    assert await reader.list(APPS, None) == ([second], second.revision, False)


async def test_an_update_never_brings_an_object_back(storage, reader):
    stored = await create(storage)
    await storage.objects.delete(WEB, stored.revision)
    for revision in stored.revision, 0:
        with pytest.raises(Stale):
            await storage.objects.update(WEB, body(WEB), revision)
    assert await reader.get(WEB) is None


async def test_lists_keep_to_their_scope_and_to_one_order(storage, reader):
    # As in kube-apiserver, the order is that of "namespace/name", so "a-b" comes before "a".
    places = [("a-b", "x"), ("a", "x"), ("a", "x-1"), ("a", "x.1"), ("a", "y"), ("ab", "a")]
    for namespace, name in random.Random(1).sample(places, len(places)):
        await create(storage, name, namespace)
    await create(storage, "x", "a", resource="applications2")
    policy = await create(storage, "x", "", resource="policies")

    assert [item.key[1:] for item in (await reader.list(APPS, None)).items] == places
    assert [item.key[1:] for item in (await reader.list(APPS, "a")).items] == places[1:5]
    assert (
        (await reader.list("policies", None)).items == (await reader.list("policies", "")).items == [policy]
    )


async def test_an_odd_name_reaches_no_other_object(storage, reader):
    places = [("a", "b/c"), ("a/b", "c"), ("a", "b%2Fc"), ("a", "é")]
    made = [await create(storage, name, namespace) for namespace, name in places]
    assert [await reader.get(Key(APPS, *place)) for place in places] == made
    assert (await reader.list(APPS, "a/b")).items == [made[1]]


async def test_an_empty_list_has_the_current_revision(storage, reader):
    assert (await reader.list(APPS, None)).revision > 0
    async with storage.leases.hold("writes-no-object", "me") as fence:
        assert await reader.list(APPS, None) == ([], fence.revision, False)


async def test_a_future_revision_is_refused(storage, reader):
    stored = await create(storage)
    assert (await reader.list(APPS, None, revision=stored.revision)).items == [stored]
    with pytest.raises(FutureRevision):
        await reader.list(APPS, None, revision=stored.revision + 1)


async def test_concurrent_writers_lose_no_update(storage, reader):
    await create(storage, count=0)

    async def add_one():
        while True:
            stored = await reader.get(WEB)
            try:
                return await update(storage, stored, count=stored.decode()["spec"]["count"] + 1)
            except Stale:
                continue

    await asyncio.gather(*(add_one() for _ in range(15)))
    assert (await reader.get(WEB)).decode()["spec"] == {"count": 15}


async def test_a_list_may_pass_the_size_of_a_grpc_message(storage, reader):
    made = [await create(storage, f"big-{index}", text="x" * 1_400_000) for index in range(4)]
    assert (await reader.list(APPS, None)).items == made


async def test_without_etcd_a_read_is_unavailable_and_then_recovers(storage, reader, etcd):
    stored = await create(storage)
    async with etcd.stopped():
        failures = await asyncio.gather(
            reader.get(WEB), reader.list(APPS, None), update(storage, stored), return_exceptions=True
        )
        assert [isinstance(failure, Unavailable) for failure in failures] == [True] * 3
    assert await reader.get(WEB) == stored
    stored = await update(storage, stored, count=1)
    assert await reader.get(WEB) == stored
