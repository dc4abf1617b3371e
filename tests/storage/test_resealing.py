import random

import pytest

from forestay.storage.chunks import Chunks
from forestay.storage.database import Database
from forestay.storage.errors import Unreadable
from forestay.storage.keyring import Keyring, key_id
from forestay.storage.records import Owner
from forestay.storage.resealing import sealed_entries
from tests.storage.samples import KEY, WEB, create

NEW = b"n" * 32
OWNER = Owner(WEB, "uid-1")
LARGE = random.Random(0).randbytes(1_200_000)
RECORDS = {"a/small": b"small", "empty": b"", "large": LARGE, "shares its chunks": LARGE}


async def keys_in_use(raw):
    return {key_id(entry.value) async for entry in sealed_entries(raw.database)}


async def test_every_record_moves_to_the_new_key_and_keeps_its_version(storage, replica, raw):
    await create(storage)
    versions = {name: await storage.records.write(OWNER, name, data) for name, data in RECORDS.items()}
    only_new = await replica(keyring=Keyring([NEW]))
    with pytest.raises(Unreadable):
        await only_new.records.read(OWNER, "large")

    rotating = await replica(keyring=Keyring([NEW, KEY]))
    done = await rotating.resealer.reseal()
    assert await keys_in_use(raw) == set(Keyring([NEW]).ids)
    for name, data in RECORDS.items():
        assert await only_new.records.read(OWNER, name) == (data, versions[name])

    await storage.records.write(OWNER, "late", b"from a replica that has not restarted")
    done = await rotating.resealer.reseal(done)
    assert await only_new.records.read(OWNER, "late")
    revision = await raw.revision()
    await rotating.resealer.reseal(done)
    await rotating.resealer.reseal()
    assert await raw.revision() == revision


async def test_a_record_that_is_written_meanwhile_is_not_put_back(storage, replica, monkeypatch):
    await create(storage)
    await storage.records.write(OWNER, "ledger", b"old")
    rotating, write = await replica(keyring=Keyring([NEW, KEY])), Database.write

    async def lose_the_race(*arguments):
        monkeypatch.undo()
        await storage.records.write(OWNER, "ledger", b"new")
        return await write(*arguments)

    monkeypatch.setattr(Database, "write", lose_the_race)
    await rotating.resealer.reseal(await rotating.resealer.reseal())
    only_new = await replica(keyring=Keyring([NEW]))
    assert (await only_new.records.read(OWNER, "ledger")).data == b"new"


async def test_chunks_that_get_their_pointer_after_a_look_are_moved_by_the_next(
    storage, replica, raw, monkeypatch
):
    await create(storage)
    rotating, upload, looks = await replica(keyring=Keyring([NEW, KEY])), Chunks.upload, []

    async def look_before_the_commit(*arguments):
        claim_stands = await upload(*arguments)
        looks.append(await rotating.resealer.reseal())
        return claim_stands

    monkeypatch.setattr(Chunks, "upload", look_before_the_commit)
    await storage.records.write(OWNER, "large", LARGE)
    await rotating.resealer.reseal(looks[-1])
    assert await keys_in_use(raw) == set(Keyring([NEW]).ids)
    assert (await (await replica(keyring=Keyring([NEW]))).records.read(OWNER, "large")).data == LARGE


async def test_a_record_whose_key_is_lost_does_not_stop_the_others(storage, replica, raw, caplog):
    await create(storage)
    lost = Keyring([b"l" * 32])
    await (await replica(keyring=lost)).records.write(OWNER, "a", b"lost")
    await storage.records.write(OWNER, "b", b"kept")
    await (await replica(keyring=Keyring([NEW, KEY]))).resealer.reseal()
    assert await keys_in_use(raw) == {*lost.ids, *Keyring([NEW]).ids}
    assert lost.ids[0] in caplog.text
