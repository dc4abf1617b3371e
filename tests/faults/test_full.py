"""The whole fault suite, for `make test-faults`. Each test can be run by itself."""

from datetime import UTC, datetime

import pytest

from examples.platform import release
from forestay.cli.commands.setup import duration
from forestay.install.pki import expiry
from tests.controllers.platform.watching import started
from tests.faults.installed import SYSTEM, is_ready, restarts
from tests.support.applications import API
from tests.support.platforms import GOOD, Kit
from tests.support.waiting import eventually

pytestmark = pytest.mark.long


def test_killing_any_pod(installed, load):
    with load.running():
        for component in ("api", "controllers", "etcd"):
            for pod in installed.pods(component):
                installed.kill(pod)
                load.progress("write", "sync", "admit")
                installed.settle()


def test_pausing_each_controller_past_its_lease(installed, load):
    with load.running(), load.flawless():
        for pod in installed.pods("controllers"):  # so one of them holds the lease when it is paused
            with installed.paused(pod):
                load.progress("sync", steps=3)
            load.progress("sync")
    installed.settle()


def test_stopping_etcd(installed, load):
    with load.running():
        servers = {pod["metadata"]["uid"]: restarts(pod) for pod in installed.pods("controllers")}
        installed.scale_etcd(0)
        eventually(lambda: installed.request("GET", f"{API}/policies").status == 503)
        before = len(load.failures)
        installed.kubectl("rollout", "restart", SYSTEM, "deployment/forestay-api")
        installed.kubectl("rollout", "status", SYSTEM, "deployment/forestay-api")
        eventually(lambda: len(installed.pods("api")) == 2)
        load.progress("admit")
        assert [each for each in load.failures[before:] if each[1] == "admit"] == []
        assert {pod["metadata"]["uid"]: restarts(pod) for pod in installed.pods("controllers")} == servers
        assert all(map(is_ready, installed.pods("controllers")))
        installed.scale_etcd(3)
    installed.settle()


def test_rolling_every_pod(installed, load):
    with load.running(), load.flawless():
        installed.roll("api", "controllers", "setup", "etcd")


def test_rotating_every_certificate_and_authority(installed, load):
    old = {
        name: installed.secret(name)
        for name in ("forestay-serving", "forestay-etcd-server", "forestay-etcd-client")
    }
    servers = {pod["metadata"]["uid"] for each in ("api", "controllers") for pod in installed.pods(each)}
    with load.running(), load.flawless():
        installed.kubectl("delete", "secret", SYSTEM, "forestay-serving-authority")  # as good as asking
        installed.rotate("forestay-etcd-authority")
        for name, secret in old.items():
            installed.rotated(name, secret)
        # The last step restarts etcd, after which nothing from before is trusted.
        members = {pod["metadata"]["uid"] for pod in installed.pods("etcd")}
        eventually(
            lambda: len(members & {pod["metadata"]["uid"] for pod in installed.pods("etcd")}) <= 1, 120
        )
        installed.settle()
    assert {
        pod["metadata"]["uid"] for each in ("api", "controllers") for pod in installed.pods(each)
    } == servers


def test_certificates_are_renewed_by_themselves_before_they_expire(installed, load):
    names = ("forestay-serving", "forestay-etcd-server", "forestay-etcd-client")
    lifetime = 6 * duration(installed.values["certificates"]["settleTime"])
    installed.command("install", f"--set=certificates.lifetime={lifetime.seconds}s")
    eventually(lambda: len(installed.pods("setup")) == 1)

    def expiries():
        return [expiry(installed.secret(name)["tls.crt"]) for name in names]

    with load.running(), load.flawless():
        for name in names:
            installed.rotate(name)
        end = eventually(lambda: (last := max(expiries())) <= datetime.now(UTC) + lifetime and last)
        eventually(lambda: datetime.now(UTC) > end, 2 * lifetime.seconds)
        installed.roll("etcd")  # so that every connection to it is made anew
    assert min(expiries()) > end
    last = min(expiries())
    installed.command("install", "--set=certificates.lifetime=2160h")
    eventually(lambda: min(expiries()) > last + 100 * lifetime, 2 * lifetime.seconds)


def test_wiping_etcd_and_restoring_it(installed, load, tmp_path):
    def remembered():
        objects = installed.get(f"{API}/applications")["items"] + installed.get(f"{API}/policies")["items"]
        return {each["metadata"]["name"]: each["metadata"]["uid"] for each in objects}, app.history()

    app, backup = load.app, tmp_path / "backup"
    with load.running():
        pass
    app.refresh()
    app.reports("Synced")
    app.ask("rollback")
    hold = app.until(lambda status: status["held"] and "operation" not in status)["held"]
    before = remembered()
    installed.command("backup", backup)

    installed.wipe_etcd()
    assert "empty" in installed.command("store", "status", check=False).stdout
    assert installed.request("GET", f"{API}/applications").status == 503
    assert load.workloads() == load.uids

    (tmp_path / "cut").write_bytes(backup.read_bytes()[:-20])
    assert installed.command("restore", tmp_path / "cut", "--yes", check=False).returncode == 2
    installed.command("restore", backup, "--yes")
    installed.settle()
    assert eventually(remembered) == before
    installed.command("restore", "--resume")
    assert app.refresh()["held"] == hold
    assert load.workloads() == load.uids
    with load.running():
        pass


def test_uninstalling_in_the_middle_of_a_drain(installed, tmp_path):
    release.push_images(installed.site)
    installed.namespace("acme")
    kit = Kit(installed, "acme", tmp_path)
    kit.install()
    platform = started(kit)
    kit.set_pipelines({"orders": "running", "billing": "stuck", "archive": "stopped"})
    before = kit.pipelines()
    platform.patch(version=GOOD[1])
    eventually(lambda: kit.pipelines()["orders"] == "maintenance")
    installed.command("uninstall", "--yes")
    assert kit.pipelines() == before
    assert kit.is_ready(kit.core) and kit.version(kit.core) == GOOD[0]
