from forestay.dev.installation import adapt

RBAC = "rbac.authorization.k8s.io"
LOCAL_USER = {"apiGroup": RBAC, "kind": "User", "name": "forestay"}


def manifest(version, kind, name, **rest):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **rest}


def binding(name, namespace):
    subject = {"kind": "ServiceAccount", "name": "api", "namespace": namespace}
    return manifest(f"{RBAC}/v1", "ClusterRoleBinding", name, subjects=[subject])


def test_the_local_user_gets_what_the_service_accounts_get_and_no_more():
    ours, other, _ = adapt([binding("a", "forestay-system"), binding("b", "default")], 1, b"").foundation
    assert LOCAL_USER in ours["subjects"]
    assert other == binding("b", "default")


def test_everything_that_calls_forestay_gets_its_port_and_authority():
    service = {"name": "forestay", "namespace": "forestay-system"}
    manifests = [
        manifest("apiregistration.k8s.io/v1", "APIService", "a", spec={"service": dict(service)}),
        manifest(
            "x/v1", "MutatingWebhookConfiguration", "b", webhooks=[{"clientConfig": {"service": service}}]
        ),
    ]
    api_service, configuration = adapt(manifests, 20001, b"ca").routes
    expected = {"service": {**service, "port": 20001}, "caBundle": "Y2E="}
    assert api_service["spec"] == configuration["webhooks"][0]["clientConfig"] == expected


def test_namespaces_come_first_and_own_kinds_last():
    manifests = [
        manifest("forestay.dev/v1alpha1", "Policy", "admin"),
        manifest("v1", "Service", "forestay", spec={"selector": {"app": "forestay"}}),
        manifest("v1", "ServiceAccount", "api"),
        manifest("v1", "Namespace", "forestay-system"),
    ]
    foundation, _, contents = adapt(manifests, 1, b"")
    assert [body["kind"] for body in foundation] == ["Namespace", "ServiceAccount", "Service"]
    assert foundation[-1]["spec"] == {"type": "ExternalName", "externalName": "localhost"}
    assert contents == manifests[:1]
