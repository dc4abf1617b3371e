"""Discovery, authentication and authorization."""

import time
from contextlib import closing
from http.client import HTTPSConnection
from types import SimpleNamespace

import pytest

from forestay.admission.request import User
from forestay.api.errors import StatusError
from forestay.apiserver.http import authorization
from forestay.apiserver.http.authorization import Authorizer
from forestay.apiserver.http.target import Target
from forestay.dev.https import LOOPBACK
from forestay.install.pki import Authority
from forestay.kube.client import Cluster
from tests.apiserver.samples import (
    AGGREGATED,
    APPLY,
    GROUP_PATH,
    POLICIES,
    Apps,
    answer,
    application,
    applications,
    refusal,
)
from tests.support.waiting import eventually

AUTHENTICATION = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
CA_KEY = "requestheader-client-ca-file"
ADMIN = {"user": "admin", "groups": ["system:masters"]}


def grant(api, namespace, subject, *rules):
    rbac, metadata = "rbac.authorization.k8s.io", {"name": subject["name"], "namespace": namespace}
    head = {"apiVersion": f"{rbac}/v1", "metadata": metadata}
    api.apply(
        head | {"kind": "Role", "rules": [{"apiGroups": ["forestay.dev"]} | rule for rule in rules]},
        head
        | {
            "kind": "RoleBinding",
            "subjects": [subject],
            "roleRef": {"kind": "Role", "name": subject["name"]},
        },
    )
    member = (
        {"user": "probe", "groups": [subject["name"]]}
        if subject["kind"] == "Group"
        else {"user": subject["name"]}
    )
    resource, _, subresource = rules[0]["resources"][0].partition("/")
    question = ["auth", "can-i", "-n", namespace, rules[0]["verbs"][0], f"{resource}.forestay.dev/web"]
    eventually(
        lambda: not api.kubectl(*question, f"--subresource={subresource}", check=False, **member).returncode
    )


def test_both_forms_of_discovery_agree(embedded):
    plain = {each["name"]: each for each in answer(embedded.request("GET", GROUP_PATH))["resources"]}
    assert {name: (each["kind"], sorted(each["verbs"])) for name, each in plain.items() if "/" in name} == {
        "applications/status": ("Application", ["get", "patch", "update"]),
        "applications/echo": ("Echo", ["create", "get"]),
        "applications/hold": ("Hold", ["create"]),
    }
    [group] = answer(embedded.request("GET", "/apis", headers={"Accept": AGGREGATED}))["items"]
    [resource] = group["versions"][0]["resources"]
    assert (resource["scope"], resource["verbs"]) == ("Namespaced", plain["applications"]["verbs"])
    assert [each["verbs"] for each in resource["subresources"]] == [each["verbs"] for each in plain.values()][
        1:
    ]
    assert answer(embedded.request("GET", "/apis"))["groups"][0]["name"] == "forestay.dev"


def test_aggregated_discovery_has_an_etag(api):
    accept = {
        "Accept": f"application/vnd.kubernetes.protobuf;g=apidiscovery.k8s.io,{AGGREGATED},application/json"
    }
    first = api.forestay.request("GET", "/apis", headers=accept)
    assert first.headers["Content-Type"] == AGGREGATED
    again = api.forestay.request("GET", "/apis", headers=accept | {"If-None-Match": first.headers["ETag"]})
    assert (again.status, again.body) == (304, b"")


def test_the_aggregator_verifies_the_certificate(api):
    spec = api.get("/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1.forestay.dev")["spec"]
    assert spec["caBundle"] and not spec.get("insecureSkipTLSVerify")
    assert api.get(POLICIES)["kind"] == "PolicyList"


def test_openapi_is_served_where_its_index_says(api):
    [entry] = answer(api.forestay.request("GET", "/openapi/v3"))["paths"].values()
    address = entry["serverRelativeURL"]
    assert POLICIES in answer(api.forestay.request("GET", address))["paths"]
    protobuf = {"Accept": "application/com.github.proto-openapi.spec.v3@v1.0+protobuf"}
    refusal(api.forestay.request("GET", address, headers=protobuf), 406, "NotAcceptable")


def test_paths_and_verbs_that_do_not_exist(direct):
    client = direct.client
    for path in ("/", f"{GROUP_PATH}/things", f"{GROUP_PATH}/applications/web", f"{direct.path}/web/scale"):
        refusal(client.request("GET", path), 404, "NotFound")
    refusal(client.request("GET", f"{GROUP_PATH}/namespaces/default/policies"), 404, "NotFound")
    refusal(client.request("DELETE", f"{GROUP_PATH}/applications"), 404, "NotFound")
    for method, path in (("POST", GROUP_PATH), ("DELETE", f"{POLICIES}/a/status")):
        refusal(client.request(method, path), 405, "MethodNotAllowed")


def test_only_the_front_proxy_is_believed(api, tmp_path):
    credentials = api.site.credentials
    other_name = (
        Authority.read(credentials.identity("front-proxy-ca")).issue("other").write(tmp_path, "other")
    )
    same_name = Authority.create("front-proxy-ca").issue("front-proxy").write(tmp_path, "same")
    for identity in (None, credentials.identity("admin"), other_name, same_name):
        client = api.forestay.presenting(identity)
        refusal(client.request("GET", POLICIES, **ADMIN), 401, "Unauthorized")
        assert client.request("GET", "/readyz").text == "ok"
    refusal(api.forestay.request("GET", POLICIES, groups=["system:masters"]), 401, "Unauthorized")


def test_a_change_of_ca_reaches_open_connections(api, tmp_path):
    """Seen in KubeVirt's data importer: after a rotation, the server kept the old CA."""
    authority = Authority.create("next-front-proxy-ca")
    client = api.forestay.presenting(authority.issue("front-proxy").write(tmp_path, "next"))
    trusted = api.get(AUTHENTICATION)["data"][CA_KEY]
    with closing(HTTPSConnection(LOOPBACK, api.forestay.port, context=client.endpoint.tls)) as connection:

        def status():
            connection.request(
                "GET", POLICIES, headers={"X-Remote-User": "a", "X-Remote-Group": "system:masters"}
            )
            with connection.getresponse() as response:
                response.read()
                return response.status

        assert status() == 401
        socket = connection.sock
        try:
            answer(
                api.request(
                    "PATCH", AUTHENTICATION, {"data": {CA_KEY: trusted + authority.certificate.decode()}}
                )
            )
            eventually(lambda: status() == 200)
        finally:
            answer(api.request("PATCH", AUTHENTICATION, {"data": {CA_KEY: trusted}}))
        eventually(lambda: status() == 401)
        assert connection.sock is socket


def test_groups_and_extras_are_part_of_the_identity(apps, embedded):
    apps.create()
    groups = [f"group-{index}" for index in range(500)] + ["system:masters"]
    extra = {"X-Remote-Extra-Example.com%2fScopes": ["read", "write"]}
    echo = embedded.request(
        "GET", applications(apps.namespace, "web/echo"), user="ann", groups=groups, headers=extra
    )
    assert answer(echo)["user"] == {
        "username": "ann",
        "groups": [*groups, "system:authenticated"],
        "extra": {"example.com/scopes": ["read", "write"]},
    }
    assert "swagger" in answer(embedded.request("GET", "/openapi/v2", user="system:aggregator"))
    refusal(embedded.request("GET", "/openapi/v2", user="system:anonymous"), 403, "Forbidden")
    refusal(embedded.request("GET", apps.path, user="system:aggregator"), 403, "Forbidden")


def test_a_narrow_grant_allows_only_what_it_names(api, direct, namespace):
    direct.create()
    rule = {"resources": ["applications"], "resourceNames": ["web", "new"], "verbs": ["get", "list", "patch"]}
    grant(api, namespace, {"kind": "Group", "name": "team"}, rule)
    ann = {"user": "ann", "groups": ["other", "team"]}
    answer(direct.send("GET", "web", **ann))
    answer(direct.send("GET", params={"fieldSelector": "metadata.name=web"}, **ann))
    answer(direct.send("PATCH", "web", {}, **ann))
    for method, name in (("GET", ""), ("GET", "other"), ("PATCH", "web/status"), ("DELETE", "web")):
        refusal(direct.send(method, name, **ann), 403, "Forbidden")
    refusal(direct.send("GET", "web", user="ann"), 403, "Forbidden")
    refusal(
        direct.send("GET", params={"fieldSelector": "metadata.name=web", "watch": 1}, **ann), 403, "Forbidden"
    )

    applying = {"params": {"fieldManager": "m"}, "headers": APPLY, **ann}
    answer(direct.send("PATCH", "web", application(), **applying))
    creating = refusal(direct.send("PATCH", "new", application("new"), **applying), 403, "Forbidden")
    assert 'User "ann" cannot create resource "applications"' in creating["message"]


def test_a_subresource_has_its_own_permission(api, apps, embedded, namespace):
    apps.create()
    grant(
        api,
        namespace,
        {"kind": "User", "name": "bob"},
        {"resources": ["applications/echo"], "verbs": ["get"]},
    )
    calls = Apps(embedded, namespace)
    answer(calls.send("GET", "web/echo", user="bob"))
    refusal(calls.send("POST", "web/echo", {}, user="bob"), 403, "Forbidden")
    refusal(calls.send("GET", "web", user="bob"), 403, "Forbidden")


def test_each_verdict_is_remembered_for_ten_seconds(api, embedded, namespace, monkeypatch):
    clock = SimpleNamespace(now=time.monotonic())
    monkeypatch.setattr(authorization, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def status_after(seconds):
        clock.now += seconds
        return embedded.request("GET", applications(namespace), user="cy").status

    assert status_after(0) == 403
    grant(api, namespace, {"kind": "User", "name": "cy"}, {"resources": ["applications"], "verbs": ["list"]})
    assert [status_after(9), status_after(2)] == [403, 200]
    api.kubectl("-n", namespace, "delete", "rolebinding", "cy")
    eventually(lambda: api.request("GET", applications(namespace), user="cy").status == 403)
    assert [status_after(9), status_after(2)] == [200, 403]


async def test_a_review_that_fails_allows_nothing(api):
    cluster = await Cluster.connect(api.kubeconfig)
    try:
        authorizer = Authorizer(cluster.acting_as("may-not-ask"))
        with pytest.raises(StatusError) as failure:
            await authorizer.check(User("ann", ("system:authenticated",)), Target.parse("GET", "/apis"))
        assert (failure.value.code, failure.value.details) == (503, {"retryAfterSeconds": 1})
    finally:
        await cluster.close()
