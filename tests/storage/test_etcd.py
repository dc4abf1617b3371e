"""Connections, failover, and writes whose outcome is not known."""

import asyncio
import socket
import ssl
import time
from contextlib import ExitStack, aclosing, suppress
from dataclasses import replace

import pytest
import uvloop

from forestay.install.pki import Authority
from forestay.storage import messages, space
from forestay.storage.database import Fence
from forestay.storage.errors import Fenced, Stale, TooLarge, Unavailable, Unconfirmed
from forestay.storage.etcd import Etcd
from forestay.storage.wire.channel import Channel
from tests.storage.samples import APPS, WEB, create, take, update
from tests.storage.servers import NAME, EtcdServers, Relay
from tests.support.waiting import eventually_async


async def test_only_a_client_with_a_certificate_is_served(etcd):
    tls, address = ssl.create_default_context(cafile=etcd.settings.ca_file), f"127.0.0.1:{etcd.ports[0]}"
    tls.set_alpn_protocols(["h2"])
    channel = Channel(address, lambda: asyncio.sleep(0, tls), {})
    try:
        await eventually_async(lambda: asyncio.sleep(0, channel.connected() or "yet" not in channel.problem))
        assert not channel.connected()
        tls.load_cert_chain(etcd.settings.cert_file, etcd.settings.key_file)
        await eventually_async(lambda: asyncio.sleep(0, channel.connected()))
        assert await channel.call(messages.TXN.path, b"", 20)
    finally:
        await channel.close()


async def test_a_server_under_another_name_is_not_trusted(etcd, replica):
    endpoint = "https://etcd.example.com:2379"
    settings = replace(etcd.settings, endpoints=(endpoint,), tunnels={endpoint: etcd.ports[0]})
    with pytest.raises(Unavailable, match=r"not valid for 'etcd\.example\.com'"):
        await (await replica(settings, wait=False)).objects.get(WEB)


async def test_a_server_of_another_authority_is_not_trusted(etcd, replica):
    storage = await replica(replace(etcd.settings, ca_file=etcd.credentials.authority("cluster")), wait=False)
    with pytest.raises(Unavailable, match=r"(?i)handshake|certificate"):
        await storage.objects.get(WEB)


async def test_a_proxy_in_the_environment_is_not_used(replica, relay, monkeypatch):
    monkeypatch.setenv("https_proxy", relay.settings.endpoints[0].replace("https", "http"))
    monkeypatch.delenv("no_proxy", raising=False)
    with relay.cut():
        assert await (await replica()).objects.get(WEB) is None


@pytest.mark.parametrize(
    "endpoint", ["http://127.0.0.1:1", "127.0.0.1:1", "https://127.0.0.1:x", "https://me:hunter2@127.0.0.1:1"]
)
async def test_a_bad_endpoint_is_refused_at_once(etcd, endpoint):
    with pytest.raises(ValueError, match="https://HOST:PORT") as refusal:
        Etcd(replace(etcd.settings, endpoints=(endpoint,)))
    assert "hunter2" not in str(refusal.value)


async def test_bad_files_are_refused_at_once(etcd, tmp_path):
    with pytest.raises(ValueError, match="missing must hold etcd's CA"):
        Etcd(replace(etcd.settings, ca_file=tmp_path / "missing"))
    with pytest.raises(ValueError, match="must hold a client certificate"):
        Etcd(replace(etcd.settings, key_file=etcd.credentials.identity(NAME).key))


async def test_a_write_whose_answer_is_lost_is_unavailable_and_not_a_conflict(storage, replica, relay):
    writer = await replica(settings=relay.settings)
    relay.drops_answers = True
    writing = asyncio.create_task(create(writer))
    await eventually_async(lambda: storage.objects.get(WEB))
    with relay.cut():
        relay.drops_answers = False
    with pytest.raises(Unavailable, match="may or may not have happened"):
        await writing


async def test_a_frozen_etcd_is_unavailable(storage, etcd):
    with etcd.frozen():
        failures = await asyncio.gather(storage.objects.get(WEB), create(storage), return_exceptions=True)
    assert [type(failure) for failure in failures] == [Unavailable, Unconfirmed]


async def test_a_watch_ends_when_etcd_falls_silent(raw, etcd, monkeypatch):
    monkeypatch.setattr("forestay.storage.wire.connection.TICK_SECONDS", 0.2)
    async with aclosing((other := Etcd(etcd.settings)).watch(b"/forestay/x", await raw.revision())) as watch:
        await raw.put(b"/forestay/x", b"1")
        await anext(watch)
        with etcd.frozen(), pytest.raises(Unavailable, match="it has stopped answering"):
            await anext(watch)
    await other.close()


def test_an_answer_that_came_while_the_loop_was_blocked_counts(etcd):
    async def write():
        client, loop = Etcd(etcd.settings), asyncio.get_running_loop()
        request = messages.TXN.request(success=[messages.put(b"/forestay/x", b"1")])
        await client.call(messages.TXN, request, repeatable=True)
        ours, theirs = socket.socketpair()
        loop.add_reader(ours, lambda: (loop.remove_reader(ours), etcd_resumes(), time.sleep(0.8)))
        with ours, theirs, ExitStack() as frozen:
            frozen.enter_context(etcd.frozen())
            etcd_resumes = frozen.close
            loop.call_later(0.05, theirs.send, b"block")
            reply = await client.call(messages.TXN, request, repeatable=False, seconds=0.4)
        await client.close()
        return reply

    assert uvloop.run(write()).succeeded


@pytest.mark.parametrize("failure", ["error", "silence"])
async def test_the_last_addresses_serve_while_dns_is_down(replica, relay, monkeypatch, failure):
    async def look_up(*_, **__):
        if failure == "silence":
            await asyncio.Event().wait()
        raise socket.gaierror("no server answers")

    async def read():
        with suppress(Unavailable):
            return await storage.objects.get(WEB)

    stored = await create(storage := await replica(relay.settings))
    with relay.cut():
        monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", look_up)
    assert await eventually_async(read) == stored


async def test_more_calls_at_once_than_etcd_takes_on_a_connection(raw):
    values = {b"/forestay/%d" % number: bytes([number % 251]) * 9000 for number in range(600)}
    await asyncio.gather(*(raw.put(*each) for each in values.items()))
    assert await raw.dump() == values


async def test_a_watch_that_is_not_read_holds_up_no_call_and_loses_nothing(raw):
    values = [bytes([number]) * 1_000_000 for number in range(20)]
    async with aclosing(raw.etcd.watch(b"/forestay/x", await raw.revision() + 1)) as watch:
        await raw.put(b"/forestay/x", b"first")
        await anext(watch)
        for value in values:
            await raw.put(b"/forestay/x", value)
        seen = []
        while len(seen) < len(values):
            seen += [change.entry.value for change in await anext(watch)]
    assert seen == values


@pytest.mark.parametrize("size", [1_800_000, 6_000_000])
async def test_a_write_that_is_too_large_says_so_and_harms_no_other(raw, size):
    with pytest.raises(TooLarge):
        await raw.put(b"/forestay/x", bytes(size))
    await raw.put(b"/forestay/y", b"small")
    assert await raw.dump() == {b"/forestay/y": b"small"}


async def test_a_full_etcd_says_so_can_be_read_and_recovers(replica, tools, tmp_path):
    with EtcdServers(tmp_path, tools, extra_flags={"quota-backend-bytes": 1_000_000}) as small:
        storage = await replica(small.settings)
        stored = await create(storage)
        with pytest.raises(Unavailable, match="etcd is full"):
            for count in range(1000):
                stored = await update(storage, stored, text="x" * 50_000, count=count)
        stored, etcd = await storage.objects.get(WEB), storage.database.etcd
        assert (await space.measure(etcd)).is_full
        assert (await replica(small.settings)).cache.get(WEB) == stored
        with pytest.raises(Fenced):
            await storage.database.read(fence=Fence("absent", 1))

        await space.compact_now(etcd)
        await space.defragment(etcd)
        await space.allow_writes(etcd)
        room = await space.measure(etcd)
        assert not room.is_full and 0 < room.in_use <= room.size < 500_000
        await update(storage, stored)


async def test_three_members_outlast_any_one_but_not_two(replica, tools, tmp_path):
    async def write_once():
        """Try until one write is known to be done, as a controller would."""

        async def attempt():
            try:
                stored = await storage.objects.get(WEB)
                return await update(storage, stored, after=stored.revision)
            except (Unavailable, Stale):
                return None

        written = await eventually_async(attempt)
        while events[-1].revision < written.revision:
            events.extend(await take(watch, 1))

    with EtcdServers(tmp_path, tools, 3, {"heartbeat-interval": 50, "election-timeout": 500}) as servers:
        storage = await replica(servers.settings)
        watch = storage.cache.watch(APPS, storage.cache.list(APPS, None).revision)
        await create(storage)
        events = await take(watch, 1)
        for member in range(3):
            with servers.frozen(member):
                await write_once()
            await asyncio.to_thread(servers.start)
        for member in range(3):
            servers.kill(member)
            await write_once()
            await asyncio.to_thread(servers.start)

        servers.kill(0)
        servers.kill(1)
        with pytest.raises(Unavailable):
            await storage.cache.catch_up()
        await asyncio.to_thread(servers.start)
        await write_once()

    versions = [event.new.decode()["spec"]["after"] for event in events[1:]]
    assert versions == [event.revision for event in events[:-1]]


async def test_a_write_that_happened_unanswered_is_found_under_later_ones(storage, replica, etcd):
    async with Relay(etcd) as first, Relay(etcd) as second:
        endpoints = first.settings.endpoints + second.settings.endpoints
        writer = await replica(replace(etcd.settings, endpoints=endpoints))
        stored = await create(writer)
        first.drops_answers = second.drops_answers = True
        writing = asyncio.create_task(update(writer, stored, count=1))

        async def changed():
            return (found := await storage.objects.get(WEB)) != stored and found

        written = await eventually_async(changed)
        later = await update(storage, written, count=2)
        with first.cut(), second.cut():
            first.drops_answers = second.drops_answers = False
        assert await writing == written
        assert await storage.objects.get(WEB) == later


async def test_a_write_is_settled_though_its_first_repeat_is_never_answered(storage, replica, etcd):
    """A leader that stops first cuts its clients off, and then drops writes while it hands over."""
    async with Relay(etcd) as first, Relay(etcd) as second, Relay(etcd) as third:
        relays = (first, second, third)
        endpoints = tuple(relay.settings.endpoints[0] for relay in relays)
        writer = await replica(replace(etcd.settings, endpoints=endpoints))
        stored = await create(writer)
        members = writer.database.etcd._members

        async def all_connected():
            return all(member.connected() for member in members)

        await eventually_async(all_connected)
        in_use = [next(each for each in relays if m.address in each.settings.endpoints[0]) for m in members]
        in_use[0].drops_answers = in_use[1].drops_answers = True
        writing = asyncio.create_task(update(writer, stored, count=1))

        async def changed():
            return (found := await storage.objects.get(WEB)) != stored and found

        written = await eventually_async(changed)
        with in_use[0].cut():
            assert await writing == written


async def test_renewed_certificates_are_used_without_a_restart(replica, tools, tmp_path):
    with EtcdServers(tmp_path, tools) as servers:
        storage = await replica(servers.settings)
        stored = await create(storage)
        async with servers.stopped():
            authority, folder = Authority.create("another"), servers.settings.ca_file.parent
            authority.write(folder, f"{NAME}-ca")
            authority.issue(NAME, hosts=["127.0.0.1"]).write(folder, NAME)
            authority.issue("client").write(folder, f"{NAME}-client")

        async def read():
            with suppress(Unavailable):
                return await storage.objects.get(WEB)

        assert await eventually_async(read) == stored
