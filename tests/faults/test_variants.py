"""Other ways to install, for `make test-faults`. Each test leaves the cluster empty again."""

import base64
import secrets

import pytest

from forestay.install.chart import CHART
from forestay.install.pki import Authority
from forestay.install.progress import CORE
from tests.faults.installed import SYSTEM
from tests.faults.load import Load
from tests.support.applications import API
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

SMALL = {"api": {"replicas": 1, "shutdownDelaySeconds": 0}, "controllers": {"replicas": 1}}
OWN_ETCD_ADDRESS = "10.96.0.30"


def one_member(cluster):
    return cluster.values_file(**SMALL, etcd=cluster.values["etcd"] | {"members": 1})


def secret(name, namespace="forestay-system", **data):
    metadata = {"name": name, "namespace": namespace}
    encoded = {key.replace("_", "."): base64.b64encode(value).decode() for key, value in data.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": encoded}


def certificate(name, authority, *hosts, **options):
    identity = authority.issue(name, hosts=hosts)
    return secret(
        name, tls_crt=identity.certificate, tls_key=identity.key, ca_crt=authority.certificate, **options
    )


def test_helm_with_one_member_and_then_plain_yaml_on_the_kept_data(bare):
    values = one_member(bare)
    bare.run("helm", "install", "forestay", CHART, SYSTEM, "--create-namespace", "--wait", "--values", values)
    load = Load(bare, "shop")
    load.deploy()
    eventually(lambda: load.app.history() == [(1, "Good")])
    uid, history = bare.get(load.app.path)["metadata"]["uid"], load.app.history()
    assert "helm upgrade forestay -n forestay-system" in bare.command("install", check=False).stderr
    bare.kubectl("delete", "policy", "forestay-admin")

    assert "helm uninstall forestay" in bare.command("uninstall", "--yes", "--keep-data").stdout
    bare.run("helm", "uninstall", "forestay", SYSTEM)
    bare.kubectl("apply", "--filename=-", input=bare.command("install", "--print", "--values", values).stdout)
    bare.settle()
    assert (bare.get(load.app.path)["metadata"]["uid"], load.app.history()) == (uid, history)
    assert bare.request("GET", f"{API}/policies/forestay-admin").status == 404
    with load.running():
        pass

    bare.scale_etcd(0)
    eventually(lambda: bare.request("GET", f"{API}/policies").status == 503)
    assert "--force" in bare.command("uninstall", "--yes", check=False).stderr
    assert bare.pods("controllers")
    bare.command("uninstall", "--yes", "--force")
    assert bare.request("GET", CORE).status == 404
    assert load.workloads() == load.uids


def test_an_etcd_and_secrets_of_the_users_own(bare):
    authority = Authority.create("theirs")
    for name in ("theirs", "forestay-system"):
        bare.namespace(name)
    flags = ["--data-dir=/data/etcd", "--client-cert-auth", "--trusted-ca-file=/tls/ca.crt"]
    flags += ["--cert-file=/tls/tls.crt", "--key-file=/tls/tls.key"]
    flags += [
        "--listen-client-urls=https://0.0.0.0:2379",
        f"--advertise-client-urls=https://{OWN_ETCD_ADDRESS}:2379",
    ]
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("data", "tls")]
    image = bare.values["etcd"].get("image", "registry.k8s.io/etcd:3.5.21-0")
    pod = {
        "containers": [{"name": "etcd", "image": image, "command": ["etcd", *flags], "volumeMounts": mounts}],
        "volumes": [{"name": "data", "emptyDir": {}}, {"name": "tls", "secret": {"secretName": "etcd"}}],
    }
    service = {"clusterIP": OWN_ETCD_ADDRESS, "selector": {"app": "etcd"}, "ports": [{"port": 2379}]}
    metadata = {"name": "etcd", "namespace": "theirs", "labels": {"app": "etcd"}}
    supplied = bare.apply(
        certificate("forestay-etcd-client", authority),
        certificate("forestay-serving", authority, "forestay.forestay-system.svc"),
        secret("forestay-record-key", keys=base64.b64encode(secrets.token_bytes(32))),
    )
    bare.apply(
        certificate("etcd", authority, OWN_ETCD_ADDRESS, namespace="theirs"),
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod},
    )
    own = {"etcd": {"servers": [f"https://{OWN_ETCD_ADDRESS}:2379"]}}
    own["supplied"] = {"servingCertificate": True, "recordKey": True}
    bare.command("install", "--values", bare.values_file(**SMALL, **own), "--timeout=120")
    Load(bare, "other").deploy()

    assert (
        "Deleted NetworkPolicy forestay-api"
        in bare.command("install", "--set=networkPolicy.enabled=false").stdout
    )
    assert not bare.pods("etcd")  # the earlier values were remembered
    bare.command("uninstall", "--yes")
    # Helm and kubectl would have removed this too, and the record key must still be spared.
    bare.kubectl("delete", "configmap", "forestay-store-access", "--namespace=forestay-system")
    assert "The store stays" in bare.command("uninstall", "--yes").stdout
    left = bare.get(f"{CORE}/secrets")["items"]
    assert {each["metadata"]["resourceVersion"] for each in left} == {
        each["metadata"]["resourceVersion"] for each in supplied
    }
    bare.kubectl("delete", "namespace", "forestay-system")
