"""The format number, and the promise that format 1 opens in every later release."""

import asyncio
import base64
import json
from pathlib import Path
from unittest.mock import ANY

import pytest

from forestay.storage.errors import Unavailable
from forestay.storage.keyring import Keyring
from forestay.storage.records import Owner
from tests.storage.samples import APPS, WEB, create, update
from tests.storage.servers import EtcdServers

FORMAT = b"/forestay/format"
IDENTITY = b"/forestay/identity"


async def test_replicas_that_start_together_write_the_format_once(replica, raw):
    revision = await raw.revision()
    await asyncio.gather(replica(), replica(), replica())
    assert await raw.dump() == {FORMAT: b"1", IDENTITY: ANY}
    assert await raw.revision() == revision + 1


@pytest.mark.parametrize(
    ("key", "value", "problem"),
    [
        (FORMAT, b"2", "has format 2, and this release of Forestay knows formats up to 1"),
        (FORMAT, b"one", "no valid format number"),
        (b"/forestay/something", b"1", "no valid format number"),
    ],
)
async def test_an_unknown_store_is_refused_and_left_alone(replica, raw, caplog, key, value, problem):
    await raw.put(key, value)
    storage = await replica(wait=False)
    for call in (
        create(storage),
        storage.objects.get(WEB),
        storage.cache.catch_up(),
        storage.records.write(Owner(WEB, "uid-1"), "plan", b""),
    ):
        with pytest.raises(Unavailable, match=problem):
            await call
    assert not storage.cache.available
    assert problem in caplog.text
    assert await raw.dump() == {key: value}


async def test_a_running_server_stops_writing_when_the_format_rises(storage, raw):
    stored = await create(storage)
    await raw.put(FORMAT, b"2")
    before = await raw.dump()
    with pytest.raises(Unavailable, match="format 2"):
        await update(storage, stored, count=1)
    assert await raw.dump() == before


async def test_an_etcd_that_comes_back_empty_proves_no_absence(replica, tools, tmp_path):
    with EtcdServers(tmp_path, tools) as servers:
        storage = await replica(servers.settings)
        stored = await create(storage)
        await storage.cache.catch_up()
        async with servers.stopped():
            servers.erase()
        for call in storage.objects.get(WEB), storage.cache.catch_up(), create(storage):
            with pytest.raises(Unavailable, match="has lost data"):
                await call
        assert storage.cache.get(WEB) == stored


async def test_a_store_of_format_1_opens(replica, raw, tmp_path):
    # The sample stands for stores in the field. If this fails, change the code and not the sample.
    sample = json.loads(Path(__file__).with_name("format_1.json").read_text())
    for key, value in sample["etcd"].items():
        await raw.put(key.encode(), base64.b64decode(value))
    (tmp_path / "keys").write_text(sample["recordKey"])
    storage = await replica(keyring=Keyring.load(tmp_path / "keys"))

    (stored,) = storage.cache.list(APPS, "shop").items
    assert (stored.key, stored.labels) == (WEB, {"tier": "front"})
    assert stored.decode()["metadata"]["resourceVersion"] == str(stored.revision)
    assert stored.decode()["spec"] == {"replicas": 2}
    owner = Owner(WEB, "uid-1")
    contents = {"inventory": b"a small record", "revisions/1": b"two chunks " * 100_000}
    assert await storage.records.names(owner) == list(contents)
    for name, data in contents.items():
        record = await storage.records.read(owner, name)
        assert record.data == data
        assert await storage.records.write(owner, name, data) == record.version
    await storage.objects.delete(WEB, stored.revision)
    assert set(await raw.dump()) == {FORMAT, IDENTITY, b"/forestay/objects/changed"}
