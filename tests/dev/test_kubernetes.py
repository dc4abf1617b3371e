"""What every driver's Kubernetes must offer."""

import asyncio
import json
import ssl
from base64 import b64encode

from aiohttp import web

from forestay.install.pki import Authority
from tests.support.versions import KUBERNETES, skip_before
from tests.support.waiting import eventually, eventually_async


def config_map(namespace, name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}}


def test_it_is_the_version_that_was_asked_for(kubernetes):
    versions = [
        node["status"]["nodeInfo"]["kubeletVersion"] for node in kubernetes.get("/api/v1/nodes")["items"]
    ]
    for version in (kubernetes.get("/version")["gitVersion"], *versions):
        assert version.startswith(f"v{KUBERNETES}.")


def test_rbac_applies_to_other_users(kubernetes, namespace):
    path = f"/api/v1/namespaces/{namespace}/configmaps"
    assert kubernetes.request("GET", path, user="visitor").status == 403
    kubernetes.kubectl("-n", namespace, "create", "rolebinding", "v", "--clusterrole=view", "--group=guests")
    eventually(lambda: kubernetes.get(path, user="visitor", groups=["others", "guests"]))
    refused = kubernetes.kubectl(
        "create", "-f-", input=config_map(namespace, "a"), user="visitor", check=False
    )
    assert "Forbidden" in refused.stderr


def test_built_in_controllers_use_their_own_accounts(kubernetes, namespace):
    kubernetes.kubectl("-n", namespace, "create", "deployment", "idle", "--image=none", "--replicas=0")
    eventually(lambda: kubernetes.get(f"/apis/apps/v1/namespaces/{namespace}/replicasets")["items"])
    kubernetes.get("/api/v1/namespaces/kube-system/serviceaccounts/deployment-controller")


def test_aggregated_servers_can_recognise_the_front_proxy(kubernetes):
    path = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
    data = eventually(lambda: kubernetes.get(path))["data"]
    assert "front-proxy" in json.loads(data["requestheader-allowed-names"])
    assert data["requestheader-client-ca-file"] != data["client-ca-file"]


def test_mutating_admission_policies_are_served(kubernetes):
    skip_before("1.34", "MutatingAdmissionPolicy")
    policies = kubernetes.get("/apis/admissionregistration.k8s.io/v1beta1/mutatingadmissionpolicies")
    assert policies["kind"] == "MutatingAdmissionPolicyList"


def test_a_watch_streams_changes(kubernetes, namespace):
    path = f"/api/v1/namespaces/{namespace}/configmaps"
    [created] = kubernetes.apply(config_map(namespace, "watched"))
    params = {
        "fieldSelector": "metadata.name=watched",
        "resourceVersion": created["metadata"]["resourceVersion"],
    }
    with kubernetes.watch(path, params=params) as events:
        assert kubernetes.request("PATCH", f"{path}/watched", {"data": {"a": "1"}}).status == 200
        event = next(events)
    assert (event["type"], event["object"]["data"]) == ("MODIFIED", {"a": "1"})


async def test_kube_apiserver_reaches_an_exposed_webhook(kubernetes, namespace, tmp_path, aiohttp_server):
    async def deny(request):
        uid = (await request.json())["request"]["uid"]
        response = {"uid": uid, "allowed": False, "status": {"message": "heard from outside"}}
        return web.json_response(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        )

    authority = Authority.create("webhook")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*authority.issue("webhook", hosts=["127.0.0.1"]).write(tmp_path, "webhook"))
    application = web.Application()
    application.router.add_post("/", deny)
    server = await aiohttp_server(application, ssl=tls)
    kubernetes.expose(server.port)
    webhook = {
        "name": "deny.example.com",
        "clientConfig": {
            "url": f"https://127.0.0.1:{server.port}/",
            "caBundle": b64encode(authority.certificate).decode(),
        },
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE"]}
        ],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    kubernetes.apply({**kind, "metadata": {"name": namespace}, "webhooks": [webhook]})

    async def is_denied():
        path, secret = f"/api/v1/namespaces/{namespace}/secrets?dryRun=All", {"metadata": {"name": "a"}}
        assert (
            "heard from outside" in (await asyncio.to_thread(kubernetes.request, "POST", path, secret)).text
        )

    try:
        await eventually_async(is_denied)
    finally:
        kubernetes.kubectl("delete", "validatingwebhookconfiguration", namespace)
