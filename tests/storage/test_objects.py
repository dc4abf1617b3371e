"""Snapshots and pages, which only etcd itself can give."""

import pytest

from forestay.storage import objects
from forestay.storage.errors import Compacted, Exists, Unreadable
from tests.storage.samples import APPS, WEB, body, create, update


@pytest.mark.parametrize("limit", [1, 2, 3, 4, 7, 8])
async def test_pages_come_from_one_snapshot_on_any_replica(storage, replica, monkeypatch, limit):
    monkeypatch.setattr(objects, "SCAN_BATCH", 3)
    made = [await create(storage, f"app-{index}") for index in range(7)]
    other = await replica()
    pages = [await storage.objects.list(APPS, "shop", limit=limit)]
    await create(storage, "app-55")
    await update(storage, made[5], count=1)
    await storage.objects.delete(made[6].key, made[6].revision)
    while pages[-1].more:
        after = pages[-1].items[-1].key
        pages.append(
            await other.objects.list(APPS, "shop", revision=pages[0].revision, after=after, limit=limit)
        )

    assert [page.items for page in pages] == [made[at : at + limit] for at in range(0, 7, limit)]
    assert [page.remaining for page in pages] == [max(7 - at - limit, 0) for at in range(0, 7, limit)]
    assert {page.revision for page in pages} == {made[-1].revision}


async def test_a_page_stays_in_its_namespace_whatever_it_is_to_follow(storage):
    before, _, inside, beyond = [await create(storage, "web", namespace) for namespace in "abcd"]
    assert (await storage.objects.list(APPS, "c", after=before.key)).items == [inside]
    assert (await storage.objects.list(APPS, "c", after=beyond.key)).items == []


async def test_a_compacted_snapshot_is_refused(storage, raw):
    first = await create(storage)
    await update(storage, first, count=1)
    await raw.compact()
    with pytest.raises(Compacted):
        await storage.objects.list(APPS, None, revision=first.revision)


@pytest.mark.parametrize(
    "value", [b"hunter2", b'{"metadata":{hunter2', b'{"metadata":{"labels":["hunter2"]}}']
)
async def test_a_damaged_object_is_named_and_not_quoted(storage, raw, value):
    await raw.put(b"/forestay/objects/applications/shop/web", value)
    with pytest.raises(Unreadable, match="/forestay/objects/applications/shop/web") as refusal:
        await storage.objects.get(WEB)
    assert "hunter2" not in str(refusal.value)


async def test_a_create_happens_only_while_its_premises_hold(storage):
    async def create_on(revision, name):
        key = WEB._replace(name=name)
        return await storage.objects.create(key, body(key), premises=[objects.Premise("policies", revision)])

    first = await create_on(1, "with-no-policy")
    policy = await create(storage, "strict", "", "policies")
    with pytest.raises(Exists):
        await create_on(first.revision, "behind")
    await create_on(policy.revision, "current")
    await update(storage, policy, stricter=True)
    with pytest.raises(Exists):
        await create_on(policy.revision, "behind")
    assert await storage.objects.get(WEB._replace(name="behind")) is None
