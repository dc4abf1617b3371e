"""Backups, and restores under running replicas."""

import asyncio
import gzip
import io
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from forestay.api.acting import may_act
from forestay.cli.client.failures import CommandError
from forestay.cli.store.actions import Actions
from forestay.storage import administration, backup_file, layout, messages
from forestay.storage.administration import Administration
from forestay.storage.backup_file import Header, Writer, inspect
from forestay.storage.errors import Compacted, Fenced, Stale, Unavailable, Unreadable
from forestay.storage.identity import Fault, Progress
from forestay.storage.records import Owner
from tests.storage.samples import APPS, KEYRING, WEB, create, take, update
from tests.storage.servers import EtcdServers, Raw
from tests.storage.test_guard import answers, told
from tests.support.waiting import eventually_async

OWNER = Owner(WEB, "uid-1")
RECORDS = {"ledger": b"a small record", "content": random.Random(0).randbytes(2_500_000)}
FROZEN = Path(__file__).with_name("backup_1.gz")


async def fill(storage):
    stored = await create(storage, replicas=2)
    for name, data in RECORDS.items():
        await storage.records.write(OWNER, name, data)
    return stored


async def back_up(raw, storage):
    file = io.BytesIO()
    await Administration(raw.etcd, storage.guard.known).back_up(file)
    raw.etcd.set_offset(0)
    return file


async def restore(raw, recorded, file):
    admin = Administration(raw.etcd, recorded)
    await admin.restore(await admin.state(), file)
    return admin


async def assert_filled(storage):
    await eventually_async(lambda: answers(storage))
    (stored,) = storage.cache.list(APPS, None).items
    assert (stored.decode()["metadata"]["uid"], stored.decode()["spec"]) == ("uid-1", {"replicas": 2})
    assert {name: (await storage.records.read(OWNER, name)).data for name in RECORDS} == RECORDS
    return stored


async def test_a_restore_under_a_running_replica_replaces_everything_at_once(storage, raw):
    first = await fill(storage)
    async with storage.leases.hold("work", "me"):
        file = await back_up(raw, storage)
    contents = inspect(file)
    assert (contents.objects, contents.records, list(contents.key_ids)) == ({WEB}, 2, KEYRING.ids)
    assert RECORDS["ledger"] not in gzip.decompress(file.getvalue())

    newer = await update(storage, first, replicas=3)
    await storage.records.write(OWNER, "ledger", b"newer")
    last = await create(storage, "later")
    await storage.cache.catch_up()
    watch, gone = storage.cache.watch(APPS, last.revision), []
    storage.cache.subscribe(APPS, lambda old, new: new or gone.append(old.key.name))
    await restore(raw, storage.guard.known, file)

    with pytest.raises(Compacted):
        await watch.next(20)
    restored = await assert_filled(storage)
    assert gone == ["later"]
    assert restored.revision > last.revision
    with pytest.raises(Compacted):
        storage.cache.watch(APPS, last.revision)
    with pytest.raises(Compacted):
        await storage.objects.list(APPS, None, revision=last.revision)
    with pytest.raises(Stale):
        await update(storage, newer)
    with pytest.raises(Stale):  # the same revision of etcd, without the offset
        await storage.objects.update(WEB, {}, restored.revision - storage.guard.identity.offset)

    watch = storage.cache.watch(APPS, storage.cache.list(APPS, None).revision)
    changed = await update(storage, restored, replicas=4)
    assert [event.new for event in await take(watch, 1)] == [changed]
    assert (await storage.objects.list(APPS, None, revision=changed.revision - 1)).items == [restored]
    assert inspect(await back_up(raw, storage)).objects == {WEB}


async def test_controllers_only_report_from_a_restore_until_it_is_resumed(storage, raw):
    await fill(storage)
    file, terms = await back_up(raw, storage), asyncio.Queue()

    async def control():
        while True:
            with pytest.raises(Fenced):
                async with storage.leases.hold("work", "me", ttl=600) as fence:
                    await storage.records.write(OWNER, "ledger", b"%d" % fence.revision, fence=fence)
                    terms.put_nowait((fence.only_report, may_act()))
                    await asyncio.Event().wait()

    controller = asyncio.create_task(control())
    async with asyncio.timeout(60):
        assert await terms.get() == (False, True)
        admin = await restore(raw, storage.guard.known, file)
        assert await terms.get() == (True, False)
        await admin.resume(await admin.state())
        assert await terms.get() == (False, True)
    controller.cancel()


async def test_versions_keep_growing_in_a_new_etcd(storage, replica, raw, tools, tmp_path):
    stored = await fill(storage)
    for count in range(30):
        stored = await update(storage, stored, replicas=2 + count % 2)
    stored = await update(storage, stored, replicas=2)
    file, recorded = await back_up(raw, storage), storage.guard.known
    with EtcdServers(tmp_path, tools) as new:
        other, waiting = Raw(new.settings), await replica(new.settings, wait=False, guard=told(recorded))
        await restore(other, recorded, file)
        assert await other.revision() < stored.revision < (await assert_filled(waiting)).revision
        await other.etcd.close()


async def test_an_interrupted_restore_serves_nothing_and_can_be_repeated(storage, raw, monkeypatch):
    stored = await fill(storage)
    file, batches = await back_up(raw, storage), administration._batches

    def break_off(entries):
        yield next(batches(entries))
        raise ConnectionError

    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(administration, "_batches", break_off)
        await restore(raw, storage.guard.known, file)
    with pytest.raises(Unavailable, match="a restore is under way"):
        await storage.objects.get(WEB)
    assert storage.cache.get(WEB) == stored
    with pytest.raises(Unavailable, match="a restore is under way"):
        await back_up(raw, storage)
    await restore(raw, storage.guard.known, file)
    await assert_filled(storage)


async def test_a_restore_that_was_decided_on_another_state_changes_nothing(storage, raw):
    await fill(storage)
    file, admin = await back_up(raw, storage), Administration(raw.etcd, storage.guard.known)
    state = await admin.state()
    await admin.restore(state, file)
    before = await raw.dump()
    with pytest.raises(Stale):
        await admin.restore(state, file)
    assert await raw.dump() == before


async def test_a_restore_warns_before_it_asks_to_replace_another_installations_store(
    storage, raw, tmp_path, monkeypatch, capsys
):
    await fill(storage)
    (tmp_path / "backup").write_bytes(written())
    monkeypatch.setattr("typer.confirm", lambda question: False)
    before = await raw.dump()
    for recorded, is_foreign in ((storage.guard.known, False), (Progress("ours", 1, 1), True)):
        store = SimpleNamespace(
            admin=Administration(raw.etcd, recorded), keyring=lambda: asyncio.sleep(0, KEYRING)
        )
        with pytest.raises(CommandError, match="nothing was changed"):
            await Actions(SimpleNamespace(context="c"), store).restore(tmp_path / "backup", False, True)
        assert ("another installation's store" in capsys.readouterr().err) is is_foreign
    assert await raw.dump() == before


async def test_an_emptied_store_is_not_backed_up(storage, raw):
    await create(storage)
    await raw.run(messages.delete_under(layout.ROOT))
    admin = Administration(raw.etcd, storage.guard.known)
    assert admin.problem(await admin.state()).fault is Fault.EMPTY
    with pytest.raises(Unavailable, match="etcd is empty"):
        await admin.back_up(io.BytesIO())


async def test_a_backup_of_format_1_opens(replica, raw):
    # The sample stands for backups in the field. If this fails, change the code and not the sample.
    with FROZEN.open("rb") as file:
        assert inspect(file).objects == {WEB}
        await restore(raw, None, file)
    storage = await replica()
    assert storage.cache.get(WEB).decode()["spec"] == {"replicas": 2}
    assert (await storage.records.read(OWNER, "inventory")).data == b"a small record"
    assert (await storage.records.read(OWNER, "revisions/1")).data == b"two chunks " * 100_000


def written(key=b"/forestay/uids/applications/shop/web", format=1):
    file = io.BytesIO()
    writer = Writer(file, Header(store="ours", format=format, revision=1, created="2026-01-01T00:00:00Z"))
    writer.add(key, b"uid-1")
    writer.finish()
    return file.getvalue()


def test_every_truncation_and_every_changed_byte_is_refused():
    whole = written()
    plain = gzip.decompress(whole)
    assert inspect(io.BytesIO(whole)).header.store == "ours"
    spoilt = [whole[:end] for end in range(len(whole))] + [whole + b"more", whole + whole]
    spoilt += [gzip.compress(plain[:end]) for end in range(len(plain))]
    spoilt += [
        gzip.compress(plain[:at] + bytes([plain[at] ^ 1]) + plain[at + 1 :]) for at in range(len(plain))
    ]
    for data in spoilt:
        with pytest.raises(Unreadable):
            inspect(io.BytesIO(data))


def test_a_file_that_is_not_ours_to_restore_is_refused_with_the_reason(monkeypatch):
    files = {
        b"apiVersion: v1\n": "not a backup of Forestay",
        gzip.compress(b"a tar file"): "not a backup of Forestay",
        written(format=2): "store format 2",
        written(b"/registry/secrets/shop/db"): "damaged",
        written(layout.IDENTITY): "damaged",
    }
    with monkeypatch.context() as patch:
        patch.setattr(backup_file, "VERSION", 2)
        files[written()] = "file format 2"
    for data, reason in files.items():
        with pytest.raises(Unreadable, match=reason):
            inspect(io.BytesIO(data))
