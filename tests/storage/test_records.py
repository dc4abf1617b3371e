import asyncio
import hashlib
import random
import zlib

import pytest

from forestay.api.limits import Limits
from forestay.storage import chunks, packing
from forestay.storage.database import Database
from forestay.storage.errors import OverBudget, Stale, Unreadable
from forestay.storage.keyring import Keyring
from forestay.storage.records import Owner, Record, Records
from tests.storage.samples import KEY, WEB, create, update

OWNER = Owner(WEB, "uid-1")
MIB = 1024 * 1024
SMALL, LARGE = 100, 50_000


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


@pytest.fixture(autouse=True)
async def owner(storage):
    return await create(storage)


@pytest.fixture
def records(storage):
    return storage.records


@pytest.fixture
def small_chunks(monkeypatch):
    for module in packing, chunks:
        monkeypatch.setattr(module, "CHUNK_BYTES", 20_000)


@pytest.fixture
def before(monkeypatch):
    """Let something else happen just before the next call of a method."""

    def arrange(cls, name, interruption):
        method = getattr(cls, name)

        async def interrupted(*args, **kwargs):
            monkeypatch.setattr(cls, name, method)
            await interruption()
            return await method(*args, **kwargs)

        monkeypatch.setattr(cls, name, interrupted)

    return arrange


async def test_content_of_every_size_comes_back_and_leaves_nothing_behind(records, raw):
    empty = await raw.dump()
    assert await records.read(OWNER, "a/b") is None
    for data in b"", b"x", noise(MIB), noise(MIB + 1), noise(10 * MIB), bytes(130 * MIB), b"small again":
        version = await records.write(OWNER, "a/b", data)
        assert await records.read(OWNER, "a/b") == (data, version)
        assert await records.names(OWNER) == ["a/b"]
    assert not await raw.dump(b"/forestay/chunks/")
    await records.delete(OWNER, "a/b")
    await records.delete(OWNER, "a/b")
    assert await raw.dump() == empty


async def test_a_small_record_takes_one_transaction(records, raw):
    revision = await raw.revision()
    assert await records.write(OWNER, "plan", b"small") == revision + 1 == await raw.revision()


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_etcd_holds_no_plaintext(records, raw, size):
    data = b"password=hunter2;" + noise(size)
    await records.write(OWNER, "plan", data)
    everything = b"".join(key + value for key, value in (await raw.dump()).items())
    for trace in b"hunter2", data[-32:], zlib.compress(data)[-32:], hashlib.sha256(data).hexdigest().encode():
        assert trace not in everything


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_identical_content_writes_nothing(records, raw, size):
    version = await records.write(OWNER, "plan", noise(size))
    assert (
        await records.write(OWNER, "plan", noise(size), expected=version) == version == await raw.revision()
    )


async def test_equal_content_is_stored_once_and_stays_until_its_last_use(records, raw):
    await asyncio.gather(*(records.write(OWNER, name, noise(LARGE)) for name in "abc"))
    assert len(await raw.dump(b"/forestay/chunks/")) == 1
    await records.delete(OWNER, "a")
    await records.write(OWNER, "b", b"other")
    assert (await records.read(OWNER, "c")).data == noise(LARGE)
    await records.delete(OWNER, "c")
    assert not await raw.dump(b"/forestay/chunks/")


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_only_one_writer_gets_the_expected_version(records, raw, size):
    writes = (records.write(OWNER, "plan", noise(size, seed), expected=0) for seed in range(5))
    results = await asyncio.gather(*writes, return_exceptions=True)
    ((seed, version),) = [(seed, each) for seed, each in enumerate(results) if not isinstance(each, Stale)]
    assert await records.read(OWNER, "plan") == (noise(size, seed), version)
    assert len(await raw.dump(b"/forestay/chunks/")) == (size == LARGE)
    with pytest.raises(Stale):
        await records.write(OWNER, "plan", noise(size, seed), expected=version - 1)


async def test_records_go_with_their_owner_and_never_reach_its_successor(storage, records, raw, owner):
    neighbour = Owner((await create(storage, "web2")).key, "uid-1")
    for each in OWNER, neighbour:
        await records.write(each, "small", noise(SMALL))
        await records.write(each, "large", noise(LARGE))
    await storage.objects.delete(WEB, (await update(storage, owner)).revision)
    assert not [key for key in await raw.dump() if b"/web/" in key + b"/"]
    assert await records.names(neighbour) == ["large", "small"]
    with pytest.raises(Stale):
        await records.write(OWNER, "small", b"late")

    await create(storage, uid="uid-2")
    version = await records.write(Owner(WEB, "uid-2"), "small", b"new")
    with pytest.raises(Stale, match="uid-1"):
        await records.write(OWNER, "small", b"late")
    await records.delete(OWNER, "small")
    assert (await records.read(OWNER, "small"), await records.names(OWNER)) == (None, [])
    assert await records.read(Owner(WEB, "uid-2"), "small") == (b"new", version)


@pytest.mark.parametrize("size", [SMALL, LARGE])
async def test_an_owner_deleted_during_a_write_leaves_nothing(storage, records, raw, owner, before, size):
    before(Database, "write", lambda: storage.objects.delete(WEB, owner.revision))
    with pytest.raises(Stale):
        await records.write(OWNER, "plan", noise(size))
    assert set(await raw.dump()) == {b"/forestay/format", b"/forestay/identity", b"/forestay/objects/changed"}


async def test_chunks_taken_up_just_before_their_removal_stay(records, before):
    async def take_up_before_the_removal():
        before(Database, "write", lambda: records.write(OWNER, "new", noise(LARGE)))

    await records.write(OWNER, "old", noise(LARGE))
    before(chunks.Chunks, "release", take_up_before_the_removal)
    await records.delete(OWNER, "old")
    assert (await records.read(OWNER, "new")).data == noise(LARGE)


async def test_chunks_removed_just_before_they_are_taken_up_are_written_again(records, before):
    await records.write(OWNER, "old", noise(LARGE))
    before(Database, "write", lambda: records.delete(OWNER, "old"))
    await records.write(OWNER, "new", noise(LARGE))
    assert await records.names(OWNER) == ["new"]
    assert (await records.read(OWNER, "new")).data == noise(LARGE)


async def test_a_reader_overtaken_by_a_writer_and_a_compaction_tries_again(records, raw, before):
    async def overtake():
        await records.write(OWNER, "plan", noise(LARGE, 2))
        await raw.compact()

    await records.write(OWNER, "plan", noise(LARGE, 1))
    before(chunks.Chunks, "download", overtake)
    assert (await records.read(OWNER, "plan")).data == noise(LARGE, 2)


@pytest.mark.usefixtures("small_chunks")
async def test_racing_writers_readers_and_sweeps_never_break_a_record(replica, raw):
    contents = [noise(LARGE, seed) for seed in range(2)]

    async def churn(records, seed):
        choose = random.Random(seed).choice
        for _ in range(15):
            name = choose("abc")
            await choose([records.write] * 3 + [lambda *args: records.delete(*args[:2])])(
                OWNER, name, choose(contents)
            )
            record = await records.read(OWNER, choose("abc"))
            assert record is None or record.data in contents
            await chunks.Chunks(raw.database).sweep(await raw.revision())

    replicas = [(await replica()).records for _ in range(3)]
    await asyncio.gather(*(churn(records, seed) for seed, records in enumerate(replicas)))
    kept = {(await replicas[0].read(OWNER, name)).data for name in await replicas[0].names(OWNER)}
    assert len(await raw.dump(b"/forestay/chunks/")) == 3 * len(kept)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("writes_done", range(1, 5))
@pytest.mark.parametrize("afterwards", ["sweep", "write again"])
async def test_a_writer_that_dies_halfway_harms_nothing(records, raw, monkeypatch, writes_done, afterwards):
    version = await records.write(OWNER, "plan", noise(LARGE, 1))
    whole = await raw.dump()
    write, allowed = Database.write, iter(range(writes_done))

    async def write_or_die(*args):
        if next(allowed, None) is None:
            raise InterruptedError
        return await write(*args)

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Database, "write", write_or_die)
        await records.write(OWNER, "plan", noise(LARGE, 2))
    assert await records.read(OWNER, "plan") == (noise(LARGE, 1), version)

    sweep = chunks.Chunks(raw.database).sweep
    await sweep(version)
    assert len(await raw.dump()) == len(whole) + writes_done, "an upload this recent may still be going on"
    if afterwards == "sweep":
        await sweep(await raw.revision())
        assert await raw.dump() == whole
    else:
        await records.write(OWNER, "plan", noise(LARGE, 2))
        assert (await records.read(OWNER, "plan")).data == noise(LARGE, 2)
        assert len(await raw.dump()) == len(whole)


async def test_keys_rotate_and_a_missing_one_is_named(records, replica):
    await records.write(OWNER, "plan", b"content")
    both = (await replica(keyring=Keyring([b"n" * 32, KEY]))).records
    new_only = (await replica(keyring=Keyring([b"n" * 32]))).records
    assert (await both.read(OWNER, "plan")).data == b"content"
    with pytest.raises(Unreadable, match=r"record plan of applications/shop/web.*id is [0-9a-f]{16}; add"):
        await new_only.read(OWNER, "plan")
    await both.write(OWNER, "plan", b"content")
    assert (await new_only.read(OWNER, "plan")).data == b"content"


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("damage", ["flip a bit", "swap", "lose one", "pointer"])
async def test_damage_is_reported_and_the_record_can_be_deleted(records, raw, damage):
    await records.write(OWNER, "plan", noise(LARGE))
    (first, value), (second, other), _ = (await raw.dump(b"/forestay/chunks/")).items()
    match damage:
        case "flip a bit":
            await raw.put(first, value[:-1] + bytes([value[-1] ^ 1]))
        case "swap":
            await raw.put(first, other)
            await raw.put(second, value)
        case "lose one":
            await raw.delete(second)
        case "pointer":
            await raw.put(b"/forestay/records/shop/applications/web/plan", b"[]")
    with pytest.raises(Unreadable, match="record plan of applications/shop/web"):
        await records.read(OWNER, "plan")
    await records.delete(OWNER, "plan")
    assert await records.names(OWNER) == []


async def test_a_namespace_keeps_to_its_budget(storage, replica):
    records = (await replica(limits=Limits(namespace_record_bytes=110_000))).records
    sibling = Owner((await create(storage, "api")).key, "uid-1")
    stranger = Owner((await create(storage, namespace="shop2")).key, "uid-1")
    await records.write(OWNER, "1", noise(LARGE, 1))
    await records.write(sibling, "2", noise(LARGE, 2))
    with pytest.raises(OverBudget, match=r"namespace shop .* namespace-record-bytes=110000"):
        await records.write(OWNER, "3", noise(LARGE, 3))
    assert await records.names(OWNER) == ["1"]

    await records.write(stranger, "elsewhere", noise(LARGE, 3))
    await records.write(sibling, "shares its chunks", noise(LARGE, 2))
    await records.write(OWNER, "1", noise(LARGE, 4))
    await storage.records.delete(OWNER, "1")
    await records.write(OWNER, "3", noise(LARGE, 3))
    lowered = (await replica(limits=Limits(namespace_record_bytes=1))).records
    version = await lowered.write(OWNER, "3", b"smaller")
    assert await records.read(OWNER, "3") == (b"smaller", version)


async def test_concurrent_writes_cannot_share_the_same_room(replica):
    records = (await replica(limits=Limits(namespace_record_bytes=110_000))).records
    writes = (records.write(OWNER, str(seed), noise(LARGE, seed)) for seed in range(6))
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert sum(isinstance(each, OverBudget) for each in results) == 4
    assert len(await records.names(OWNER)) == 2


async def test_wait_reports_a_change_a_deletion_and_a_timeout(storage, records, owner):
    async def once_waiting(version, action):
        head = Records._head

        async def head_then_act(*args):
            patch.undo()
            found = await head(*args)
            await action()
            return found

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Records, "_head", head_then_act)
            return await records.wait(OWNER, "answer", version, timeout=600)

    assert await records.wait(OWNER, "answer", 0, timeout=0.05) is None
    record = await once_waiting(0, lambda: records.write(OWNER, "answer", b"done"))
    assert record.data == b"done"
    assert await records.wait(OWNER, "answer", 0, timeout=600) == record
    assert await records.wait(OWNER, "answer", record.version, timeout=0.05) is None
    assert await once_waiting(record.version, lambda: storage.objects.delete(WEB, owner.revision)) is None


async def test_small_records_are_written_together_or_not_at_all(storage, records, owner):
    first = await records.write_together(OWNER, {"a": Record(b"1", 0), "b": Record(b"2", 0)})
    large = await records.write(OWNER, "large", noise(LARGE))
    assert await records.versions(OWNER) == {"a": first, "b": first, "large": large}
    for name, obstacle in (
        ("b", Record(b"exists", 0)),
        ("b", Record(b"another version", large)),
        ("b", Record(noise(LARGE), first)),
        ("large", Record(b"would leave its chunks behind", large)),
    ):
        assert await records.write_together(OWNER, {"a": Record(b"3", first), name: obstacle}) is None
    assert await records.write_together(Owner(WEB, "uid-2"), {"a": Record(b"3", first)}) is None
    assert await records.read(OWNER, "a") == (b"1", first)
    second = await records.write_together(OWNER, {"a": Record(b"3", first), "c": Record(b"4", 0)})
    assert [await records.read(OWNER, name) for name in "abc"] == [
        (b"3", second),
        (b"2", first),
        (b"4", second),
    ]


async def test_records_written_together_count_together_towards_the_budget(replica):
    records = (await replica(limits=Limits(namespace_record_bytes=10_000))).records
    await records.write(OWNER, "a", b"")
    assert records.is_slight(OWNER, b"")
    with pytest.raises(OverBudget):
        await records.write_together(OWNER, {name: Record(noise(6000), 0) for name in "bc"})
    assert await records.write_together(OWNER, {"b": Record(noise(6000), 0)})
    assert not records.is_slight(OWNER, b"")
