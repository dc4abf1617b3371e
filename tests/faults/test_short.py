"""One installation, from `forestay install` to `forestay uninstall`. The tests run in order."""

import json

import pytest

from forestay.install.progress import APPS, CORE
from tests.faults.installed import SYSTEM, WORKLOADS, restarts
from tests.support.applications import API


def test_every_pod_is_restricted_and_started_once(installed):
    pods = {component: installed.pods(component) for component in WORKLOADS}
    assert {name: len(each) for name, each in pods.items()} == {
        "api": 2,
        "controllers": 2,
        "setup": 1,
        "etcd": 3,
    }
    assert installed.get(CORE)["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"
    assert {restarts(pod) for each in pods.values() for pod in each} == {0}
    assert installed.get(f"{API}/policies/forestay-admin")["spec"]["namespaces"] == ["forestay-admin"]


def test_the_doctor_reaches_every_member_of_etcd(installed):
    lines = installed.command("doctor").stdout.splitlines()
    assert sum(line.startswith("ok") and "https://forestay-etcd-" in line for line in lines) == 3


def test_the_image_has_ssh_with_a_user_and_public_authorities(installed):
    program = "import ssl; print(ssl.create_default_context().cert_store_stats())"
    script = f"ssh -G localhost && python -c '{program}'"
    shown = installed.kubectl("exec", SYSTEM, WORKLOADS["controllers"], "--", "sh", "-c", script).stdout
    assert "user forestay" in shown
    assert "'x509_ca'" in shown and "'x509_ca': 0" not in shown


def test_each_account_has_only_its_own_rights(installed):
    def may(account, verb, resource, namespace="", name="", group=""):
        attributes = {
            "verb": verb,
            "resource": resource,
            "namespace": namespace,
            "name": name,
            "group": group,
        }
        spec = {
            "user": f"system:serviceaccount:forestay-system:forestay-{account}",
            "resourceAttributes": attributes,
        }
        review = installed.request(
            "POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec}
        )
        return review.json["status"]["allowed"]

    for request, expected in (
        (("get", "secrets", "default"), ["controllers"]),
        (("impersonate", "users"), ["controllers"]),
        (("create", "subjectaccessreviews", "", "", "authorization.k8s.io"), ["api", "controllers"]),
        (("update", "secrets", "forestay-system", "forestay-etcd-authority"), ["setup"]),
        (("patch", "apiservices", "", "v1alpha1.forestay.dev", "apiregistration.k8s.io"), ["setup"]),
        (("update", "secrets", "forestay-system", "forestay-record-key"), []),
        (("create", "policies", "", "", "forestay.dev"), []),
        (("create", "pods", "default"), []),
        (("create", "clusterrolebindings", "", "", "rbac.authorization.k8s.io"), []),
    ):
        assert [each for each in ("api", "controllers", "setup") if may(each, *request)] == expected, request


@pytest.mark.long
def test_a_second_up_and_a_refused_change_leave_it_as_it_is(installed):
    def state():
        workloads = [installed.get(f"{APPS}/{each}")["metadata"]["generation"] for each in WORKLOADS.values()]
        return workloads, installed.secret("forestay-record-key"), installed.secret("forestay-serving")

    before = state()
    assert (
        "Forestay is ready"
        in installed.command("dev", "up", "--in-cluster", "--dir", installed.directory).stdout
    )
    for arguments, expected in (
        (["install", "--set=etcd.members=1"], "cannot be changed in place"),
        (["install", "--set=api.replicas=3,controllers.resources.requests.cpu=lots"], "forestay-controllers"),
        (["uninstall"], "Give --yes"),
    ):
        result = installed.command(*arguments, check=False)
        assert result.returncode == 2 and expected in result.stderr, result.stderr
    assert state() == before


def test_faults_lose_nothing_and_a_restart_or_a_rotation_fails_nothing(installed, load):
    with load.running():
        old = installed.secret("forestay-serving")
        with load.flawless():
            installed.rotate("forestay-serving-authority")
            installed.roll("api", "controllers")
            installed.rotated("forestay-serving", old)
        installed.kill(*(installed.pods(component)[0] for component in ("api", "controllers", "etcd")))
    for component in ("api", "controllers", "setup"):
        log = installed.kubectl(
            "logs", SYSTEM, f"--selector=app.kubernetes.io/component={component}", "--tail=-1"
        )
        assert "is forbidden: User" not in log.stdout


def test_uninstall_leaves_the_workloads_and_nothing_of_forestay(installed, load):
    installed.settle()
    load.app.patch(syncPolicy={"deletionPolicy": "delete"})
    load.app.until(lambda status: True)
    installed.command("uninstall", "--yes")
    assert load.workloads() == load.uids
    kinds = "apiservices,validatingwebhookconfigurations,mutatingwebhookconfigurations,namespaces"
    listed = installed.kubectl(
        "get", f"{kinds},clusterroles,clusterrolebindings,rolebindings", "-A", "-o", "json"
    )
    names = [each["metadata"]["name"] for each in json.loads(listed.stdout)["items"]]
    assert [name for name in names if "forestay" in name] == ["forestay-admin"]
    installed.kubectl("run", "--namespace=shop", "free", "--image=example.com/a:1", "--dry-run=server")
    assert "not installed" in installed.command("uninstall", "--yes").stdout
