"""A tool that prunes takes the first release's plain YAML, and then today's without the Namespaces' file.

A Namespace's deletion cannot be undone, so after one failure here the later tests fail too. No pod runs.
"""

import json
from contextlib import closing
from http.client import HTTPSConnection
from pathlib import Path

import pytest

from forestay.dev.choices import DriverName
from forestay.dev.https import LOOPBACK
from forestay.install import chart
from forestay.install.progress import CORE
from tests.support.argo import ArgoApp, running_argo_cd
from tests.support.cluster import ClusterHandle
from tests.support.commands import error_of, invoke
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

FIRST = Path(__file__).with_name("plain_of_first_release.yaml")
NAMESPACES = [f"/api/v1/namespaces/forestay-{name}" for name in ("system", "admin")]
REGISTRATION = "/apis/admissionregistration.k8s.io/v1"
# In the order in which Flux applies them. It has no other object after the last two.
GUARDS = {
    "ValidatingAdmissionPolicy": "validatingadmissionpolicies",
    "ValidatingAdmissionPolicyBinding": "validatingadmissionpolicybindings",
    "MutatingWebhookConfiguration": "mutatingwebhookconfigurations",
    "ValidatingWebhookConfiguration": "validatingwebhookconfigurations",
}


@pytest.fixture(scope="module")
def bare(own_clusters, tmp_path_factory):
    with own_clusters(tmp_path_factory.mktemp("upgrade")) as local:
        local.up_without_forestay(DriverName.CONTROL_PLANE)
        yield ClusterHandle(local)


def go_back(cluster, *flags):
    """Install the first release, under which nothing guards the Namespaces."""
    cluster.kubectl("delete", ",".join(GUARDS.values()), chart.NAMESPACE_GUARD, "--ignore-not-found")
    cluster.kubectl("apply", "-f", FIRST, *flags)
    eventually(lambda: cluster.request("DELETE", NAMESPACES[0], params={"dryRun": "All"}).status == 200)


def check_kept(cluster):
    assert [cluster.get(path)["status"]["phase"] for path in NAMESPACES] == ["Active", "Active"]


def test_kubectl_cannot_prune_them(bare):
    go_back(bare)
    prune = ["apply", "--prune", "--all", "--prune-allowlist=core/v1/Namespace", "-f", chart.PLAIN]
    refused = bare.kubectl(*prune, check=False)
    check_kept(bare)
    assert refused.returncode == 1 and "forestay-namespaces" in refused.stderr
    bare.kubectl(*prune, "-f", chart.PLAIN_NAMESPACES)


def test_the_requests_of_flux_cannot_prune_them(bare):
    """Its controller applies in order, and at once reads and deletes each object that has left its source."""
    guards = {body["kind"]: body for body in chart.parse(chart.PLAIN.read_text()) if body["kind"] in GUARDS}
    for _ in range(5):
        go_back(bare)
        with closing(HTTPSConnection(LOOPBACK, bare.endpoint.port, context=bare.endpoint.tls)) as connection:

            def send(method, path, body=None, connection=connection):
                headers = {"Content-Type": "application/apply-patch+yaml"} if body else {}
                connection.request(method, path, body and json.dumps(body), headers)
                response = connection.getresponse()
                return response.status, response.read().decode()

            for kind, plural in GUARDS.items():
                path = f"{REGISTRATION}/{plural}/{chart.NAMESPACE_GUARD}?fieldManager=kustomize-controller"
                assert send("PATCH", path, guards[kind])[0] == 201
            for path in NAMESPACES:
                send("GET", path)
                status, answer = send("DELETE", f"{path}?dryRun=All")
                assert status >= 400 and "forestay-namespaces" in answer


def test_argo_cd_cannot_prune_them_and_upgrades_once_it_has_both_files(bare, repository):
    go_back(bare)
    with running_argo_cd(bare) as argo:
        revision = repository.commit({"forestay.yaml": FIRST.read_text()})
        app = ArgoApp(bare, argo, "forestay", repository, ".", "default")
        app.patch(spec={"syncPolicy": {"retry": {"limit": 0}}})
        app.synced(revision)
        app.commit({"forestay.yaml": chart.PLAIN.read_text()})
        status = app.until(lambda status: status["operationState"]["phase"] == "Failed")
        check_kept(bare)
        assert "forestay-namespaces" in status["operationState"]["message"]
        app.synced(app.commit({"forestay-namespaces.yaml": chart.PLAIN_NAMESPACES.read_text()}))
        check_kept(bare)
        app.delete()


def test_uninstall_spares_the_claim_of_backups_and_stops_making_them(bare):
    values = {"image": "a.example/b:1", "backup": {"schedule": "@daily", "claimName": "backups"}}
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    metadata = {"name": "backups", "namespace": "forestay-system"}
    rendered = chart.render(bare.site.tools / "helm", values)
    bare.kubectl("apply", "-f", chart.PLAIN_NAMESPACES)
    bare.kubectl("apply", "-f-", input=rendered)
    bare.apply({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
    eventually(lambda: len(bare.get(f"{CORE}/persistentvolumeclaims")["items"]) > 1)
    uninstall = ["uninstall", "--yes", "--force", "--timeout=30"]

    assert "the claims backups, which" in error_of(invoke(*uninstall, kubeconfig=bare.kubeconfig, code=2))
    invoke(*uninstall, "--keep-data", kubeconfig=bare.kubeconfig)
    left = bare.kubectl("get", "-f-", "--ignore-not-found", "-o", "name", input=rendered).stdout
    assert set(left.split()) == {
        "namespace/forestay-system",
        "namespace/forestay-admin",
        "configmap/forestay-store-access",
    }
