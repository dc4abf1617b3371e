"""The chart's etcd pods, as processes on loopback: the real `forestay store join`, and then etcd."""

import asyncio
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from forestay.dev.daemons import Daemons
from forestay.dev.directory import Directory
from forestay.dev.settings import free_ports
from forestay.install import chart
from forestay.install.pki import Authority
from forestay.storage.errors import Unavailable
from forestay.storage.etcd import EtcdSettings
from forestay.storage.etcd_flags import EtcdFlags
from forestay.storage.joining import CONFIGURATION
from forestay.storage.members import all_members
from tests.storage.servers import Raw
from tests.support.commands import SCRIPTS
from tests.support.waiting import eventually_async

# Calls come from 127.0.0.1, which the certificate does not name, as it cannot name a pod's address.
HOSTS = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
ALL = (0, 1, 2)
QUOTA = 3 * 2**30

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="macOS has only 127.0.0.1 on its loopback")


class Pods:
    def __init__(self, folder, tools):
        self._folder, self._tools = folder, tools
        directory = Directory(folder)
        directory.state.mkdir(parents=True)
        self.daemons = Daemons(directory)
        self._ports = dict(zip((2379, 2380, 2381), free_ports(3), strict=True))
        authority = Authority.create("etcd")
        authority.write(folder, "ca")
        files = authority.issue("etcd", hosts=HOSTS).write(folder, "tls")
        urls = tuple(f"https://{host}:{self._ports[2379]}" for host in HOSTS)
        self.settings = EtcdSettings(urls, folder / "ca.crt", *files)
        objects = chart.parse(
            chart.render(tools / "helm", {"image": "a.example/b:1", "etcd": {"quotaBytes": QUOTA}})
        )
        self._pod = next(each for each in objects if each["kind"] == "StatefulSet")["spec"]["template"][
            "spec"
        ]

    def volume(self, member):
        return self._folder / f"volume-{member}"

    def _local(self, member, words):
        changes = {"$(POD_NAME)": f"forestay-etcd-{member}", "0.0.0.0": HOSTS[member]}
        changes |= {f"forestay-etcd-{each}.forestay-system.svc": HOSTS[each] for each in ALL}
        changes |= {f":{old}": f":{new}" for old, new in self._ports.items()}
        changes |= {"/var/lib/etcd": str(self.volume(member)), "/etc/etcd": str(self._folder)}
        for old, new in changes.items():
            words = [word.replace(old, new) for word in words]
        return words

    def join_arguments(self, member):
        return self._local(member, self._pod["initContainers"][0]["args"])

    def etcd_command(self, member):
        program, *arguments = self._local(member, self._pod["containers"][0]["command"])
        return [str(self._tools / program), *arguments]

    def start(self, *members):
        for member in members:
            first = shlex.join([str(SCRIPTS / "forestay"), *self.join_arguments(member)])
            script = f"{first} && exec {shlex.join(self.etcd_command(member))}"
            self.daemons.ensure(str(member), ["/bin/sh", "-c", script])

    def start_as_the_first_release(self, member):
        flags = [each for each in self.join_arguments(member)[3:] if "skip-client-san" not in each]
        environment = {"ETCD_EXPERIMENTAL_PEER_SKIP_CLIENT_SAN_VERIFICATION": "true"}
        self.daemons.ensure(str(member), [self._tools / "etcd", *flags], environment)

    def kill(self, *members):
        for member in members:
            self.daemons.kill(str(member))
            self.daemons.log(str(member)).write_text("")

    def lose(self, *members):
        self.kill(*members)
        for member in members:
            shutil.rmtree(self.volume(member))

    async def says(self, member, words):
        await eventually_async(lambda: words in self.daemons.log(str(member)).read_text())

    async def ids(self):
        """Once all three work."""

        async def check():
            try:
                return [member.id for member in await all_members(self.settings)]
            except Unavailable as error:
                logs = [self.daemons.log(str(each)).read_text()[-800:] for each in ALL]
                raise AssertionError("\n".join([str(error), *logs])) from None

        return await eventually_async(check, 90)

    async def put(self, key):
        raw = Raw(self.settings)
        await raw.put(b"/forestay/" + key, b"")
        await raw.etcd.close()

    async def keys(self, member):
        raw = Raw(replace(self.settings, endpoints=(self.settings.endpoints[member],)))
        found = await raw.dump()
        await raw.etcd.close()
        return {key.removeprefix(b"/forestay/") for key in found}


@pytest.fixture
def pods(tmp_path, tools):
    pods = Pods(tmp_path, tools)
    yield pods
    pods.daemons.kill_all()


@pytest.fixture
async def old_ids(pods):
    """Of a cluster that was founded without `join`, and holds one key."""
    for member in ALL:
        pods.start_as_the_first_release(member)
    ids = await pods.ids()
    await pods.put(b"first")
    return ids


async def test_a_cluster_is_founded_only_once_all_three_are_known_to_be_empty(pods, tmp_path):
    pods.start(0, 1)
    for member in (0, 1):
        await pods.says(member, f"{HOSTS[2]}:")
    assert not pods.volume(0).exists() and not pods.volume(1).exists()
    pods.start(2)
    await pods.ids()
    assert {member.quota for member in await all_members(pods.settings)} == {QUOTA}
    certificate, key = Authority.create("other").issue("stranger").write(tmp_path, "stranger")
    with pytest.raises(Unavailable):
        await all_members(replace(pods.settings, cert_file=certificate, key_file=key))


async def test_a_member_that_lost_its_volume_rejoins_with_a_new_id_and_all_the_data(pods, old_ids):
    pods.lose(0)
    await pods.put(b"meanwhile")
    pods.start(0)
    ids = await pods.ids()
    assert ids[0] not in old_ids and ids[1:] == old_ids[1:]
    assert await pods.keys(0) == {b"first", b"meanwhile"}

    pods.kill(*ALL)
    pods.start(0, 1)  # with a log, neither waits for the third, and the new member's vote counts
    await pods.put(b"later")
    pods.start(2)
    assert await pods.ids() == ids


async def test_an_empty_member_does_not_help_a_stale_one_to_forget_a_write(pods, old_ids):
    pods.kill(2)
    await pods.put(b"acknowledged")
    pods.kill(1)
    pods.lose(0)
    pods.start(0, 2)
    await pods.says(0, "may hold the store, does not answer")
    assert not pods.volume(0).exists()
    pods.start(1)
    await pods.ids()
    assert [await pods.keys(member) for member in ALL] == [{b"first", b"acknowledged"}] * 3


async def test_two_empty_members_found_nothing_beside_the_third(pods, old_ids, tmp_path):
    pods.kill(*ALL)
    saved = pods.volume(1).rename(tmp_path / "saved")
    pods.lose(0)
    pods.start(*ALL)
    for member in (0, 1):
        await pods.says(member, "has none either")
    assert not pods.volume(0).exists() and not pods.volume(1).exists()
    pods.kill(1)
    saved.rename(pods.volume(1))
    pods.start(1)
    await pods.ids()
    assert await pods.keys(0) == {b"first"}


async def test_a_join_that_was_cut_short_starts_over_and_keeps_a_database_that_has_no_log(pods, old_ids):
    pods.kill(0)
    shutil.rmtree(pods.volume(0) / "data/member/wal")
    first_try = await asyncio.create_subprocess_exec(SCRIPTS / "forestay", *pods.join_arguments(0))
    assert await first_try.wait() == 0
    assert len(list(pods.volume(0).glob("data-without-log-*/member/snap/db"))) == 1
    pods.start(0)
    await pods.says(0, "removed this member's old id")
    await pods.ids()
    assert await pods.keys(0) == {b"first"}


def refusal(*arguments):
    result = subprocess.run(
        [SCRIPTS / "forestay", "store", "join", *arguments], capture_output=True, text=True
    )
    assert result.returncode == 2
    return result.stderr


def test_a_member_that_waits_too_long_fails_with_the_reason_and_etcd_cannot_start(pods):
    _, _, *flags = pods.join_arguments(0)
    assert "may hold the store" in refusal("--timeout=0", *flags)
    assert pods.etcd_command(0)[1] == f"--config-file={pods.volume(0) / 'data' / CONFIGURATION}"
    assert subprocess.run(pods.etcd_command(0), capture_output=True, timeout=30).returncode


def test_the_file_keeps_mutual_tls_and_the_quota(pods):
    settings = EtcdFlags(pods.join_arguments(0)[3:]).as_file("new")
    assert (settings["quota-backend-bytes"], settings["pre-vote"]) == (QUOTA, True)
    for side in ("client", "peer"):
        tls = settings[f"{side}-transport-security"]
        assert (tls["client-cert-auth"], tls["trusted-ca-file"]) == (True, str(pods.settings.ca_file))


@pytest.mark.parametrize(
    ("flag", "problem"), [("name", "--NAME=VALUE"), ("--name=a", "--data-dir is missing")]
)
def test_a_wrong_flag_is_named(flag, problem):
    assert problem in refusal("--", flag)
