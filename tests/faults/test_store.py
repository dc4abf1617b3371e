"""etcd's own upkeep, in pods. The tests run in order."""

import base64

import pytest

from forestay.install.progress import APPS, CORE, rollout_lag
from tests.faults.installed import SYSTEM, WORKLOADS
from tests.support.applications import API
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

JOBS = "/apis/batch/v1/namespaces/forestay-system/jobs"
CLAIM = "data-of-3-forestay-etcd-1"


def test_a_member_whose_claim_is_deleted_rejoins(installed):
    installed.kubectl("delete", "persistentvolumeclaim", SYSTEM, CLAIM, "--wait=false")
    installed.kubectl("delete", "pod", SYSTEM, "forestay-etcd-1")

    def has_rejoined():
        log = installed.kubectl("logs", SYSTEM, "forestay-etcd-1", "--container=join", check=False).stdout
        assert "joins the cluster" in log
        assert not rollout_lag(installed.get(f"{APPS}/{WORKLOADS['etcd']}"))

    eventually(has_rejoined, 90)
    assert installed.get(f"{API}/policies/forestay-admin")


def test_a_scheduled_backup_can_be_fetched_and_restored(installed, tmp_path):
    room = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    metadata = {"name": "backups", "namespace": "forestay-system"}
    installed.apply({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": room})
    installed.command("install", "--set=backup.schedule=@yearly,backup.claimName=backups", "--timeout=60")
    installed.kubectl("create", "job", SYSTEM, "now", "--from=cronjob/forestay-backup")
    eventually(lambda: installed.get(f"{JOBS}/now")["status"].get("succeeded"))
    name = installed.kubectl("logs", SYSTEM, "job/now").stdout.split()[1].rstrip(".")
    findings = installed.command("doctor").stdout
    assert "scheduled backup" in findings and "not ready" not in findings

    # These are the manual's steps.
    pod = installed.get(f"{JOBS}/now")["spec"]["template"]["spec"]
    pod["containers"][0] |= {"command": ["python", "-c", "import time; time.sleep(600)"], "args": []}
    installed.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod})
    eventually(lambda: installed.get(f"{CORE}/pods/backups")["status"]["phase"] == "Running")
    encode = ("python", "-m", "base64", f"/backups/{name}")
    file = tmp_path / name
    file.write_bytes(base64.b64decode(installed.kubectl("exec", SYSTEM, "backups", "--", *encode).stdout))
    assert "Restored" in installed.command("restore", file, "--yes").stdout
    eventually(lambda: installed.request("GET", f"{API}/policies/forestay-admin").status == 200)
