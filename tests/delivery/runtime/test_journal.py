"""Staged records reach etcd with the ledger, or before it."""

import random

import pytest

from forestay.api.calls import Diff
from forestay.api.content import Release
from forestay.api.ledger import Assessed, Content
from forestay.api.limits import Limits
from forestay.delivery.runtime.journal import Journal
from forestay.storage.errors import Stale
from forestay.storage.records import Owner
from tests.storage.conftest import etcd, raw, replica  # noqa: F401
from tests.storage.samples import WEB, create

OWNER = Owner(WEB, "uid-1")


@pytest.fixture
async def records(replica):  # noqa: F811
    storage = await replica(limits=Limits(namespace_record_bytes=200_000))
    await create(storage)
    await storage.records.write(OWNER, "other", b"")  # so that the namespace has been measured
    return storage.records


def noise(size):
    return random.Random(size).randbytes(size)


async def assess(journal, digest, name="web"):
    await journal.keep_content(digest, Content(namespace="shop", releases=[Release(name=name, objects=[])]))
    journal.ledger.assessed = Assessed(source_revision="", inputs="", content=digest)


async def test_a_new_ledger_is_stored_once_it_says_something_and_with_all_that_is_staged(records):
    journal = await Journal.open(records, OWNER, None)
    await journal.save()
    await assess(journal, "a")
    await journal.publish("diff", Diff(), 0)
    assert await records.names(OWNER) == ["other"]
    await journal.save()
    versions = await records.versions(OWNER)
    assert versions["ledger"] == versions["content-a"] == versions["diff"]


async def test_the_next_process_writes_nothing_that_is_already_there(records):
    seen = []
    for _ in range(2):
        journal = await Journal.open(records, OWNER, None)
        await assess(journal, "a")
        await journal.publish("diff", Diff(), 0)
        await journal.save()
        seen.append(await records.versions(OWNER))
    assert seen[0] == seen[1]


async def test_manifests_are_deleted_only_after_the_stored_ledger_has_let_go_of_them(records):
    journal = await Journal.open(records, OWNER, None)
    await assess(journal, "a")
    await journal.save()
    await assess(journal, "b")
    await journal.tidy(10, ["b"])
    assert await records.names(OWNER) == ["content-b", "ledger", "other"]
    assert (await Journal.open(records, OWNER, None)).ledger.assessed.content == "b"


async def test_a_ledger_may_grow_out_of_being_staged_and_shrink_again(records):
    journal = await Journal.open(records, OWNER, None)
    for digest, strings in ("a", []), ("b", [noise(30_000).hex()]), ("c", []):
        await assess(journal, digest)
        journal.ledger.secret_strings = strings
        await journal.save()
        stored = await Journal.open(records, OWNER, None)
        assert stored.ledger == journal.ledger
        assert await stored.content(digest) == await journal.content(digest)


async def test_a_ledger_is_never_written_over_that_of_another_process(records):
    ours, theirs = [await Journal.open(records, OWNER, None) for _ in range(2)]
    await assess(theirs, "a")
    await theirs.save()
    await assess(ours, "b")
    with pytest.raises(Stale):
        await ours.save()
    assert (await Journal.open(records, OWNER, None)).ledger == theirs.ledger


async def test_a_ledger_is_not_stored_without_staged_manifests_that_no_longer_fit(records):
    journal = await Journal.open(records, OWNER, None)
    await assess(journal, "a", name=noise(10_000).hex())
    await records.write(OWNER, "other", noise(195_000))
    with pytest.raises(Stale, match="namespace-record-bytes"):
        await journal.save()
    assert await records.names(OWNER) == ["other"]
