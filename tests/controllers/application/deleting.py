"""What the tests of deletes and of ownership share."""

from contextlib import contextmanager

import pytest

from tests.apiserver.twin.crd import custom_kind
from tests.support.applications import config_map
from tests.support.waiting import eventually

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
CLAIMS = "persistentvolumeclaims"
BASE = {"base.yaml": config_map("base")}
PROTECTED = {"annotations": {"forestay.dev/prune": "false"}}


def claim(name, metadata=None, mode="ReadWriteOnce"):
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, **(metadata or {})},
        "spec": {"accessModes": [mode], "resources": {"requests": {"storage": "1Mi"}}},
    }


def definition(group, schema=None):
    schema = schema or {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return custom_kind(group, "Widget", "widgets", schema, name="v1")


def widget(group, name):
    return {"apiVersion": f"{group}/v1", "kind": "Widget", "metadata": {"name": name}}


def uid(body):
    """None for an object that is gone or going."""
    return body["metadata"]["uid"] if body and "deletionTimestamp" not in body["metadata"] else None


def find(cluster, path):
    response = cluster.request("GET", path)
    assert response.status in (200, 404), response
    return response.json if response.status == 200 else None


def push(app, repository, files):
    """Commit, and wait until the Application has applied that commit."""
    commit = repository.commit(files)
    app.refresh()
    return app.synced(commit)


def orphans(app, *names):
    """Wait until exactly these are reported, and return why each is kept."""
    status = app.until(lambda status: {each["name"] for each in status.get("orphaned", ())} == set(names))
    return {each["name"]: each["message"] for each in status.get("orphaned", ())}


def events(app, reason):
    return sorted(message for each, message in app.events() if each == reason)


def remove(app):
    app.delete()
    eventually(lambda: find(app.cluster, app.path) is None)


def recreate(cluster, live, *, marked):
    namespace, name = live["metadata"]["namespace"], live["metadata"]["name"]
    marks = {key: live["metadata"][key] for key in ("labels", "annotations")} if marked else {}
    maps = f"/api/v1/namespaces/{namespace}/configmaps"
    cluster.request("DELETE", f"{maps}/{name}")
    return uid(cluster.request("POST", maps, config_map(name, marks)).json)


@pytest.fixture
def wide(policies, namespace, cluster):
    """A spec that reaches Namespaces, CRDs, and the namespaces that begin with the test's."""
    kinds = ["Namespace", "CustomResourceDefinition.apiextensions.k8s.io"]
    allow = {"clusterResources": kinds, "namespaces": [f"{namespace}-*"]}
    policies.condition(policies.write(grant={"allow": allow}), "Ready", "True")
    yield {"allow": allow}
    cluster.request("DELETE", f"{DEFINITIONS}/widgets.{namespace}.example.com")
    for each in cluster.get("/api/v1/namespaces")["items"]:
        if each["metadata"]["name"].startswith(f"{namespace}-"):
            cluster.request("DELETE", f"/api/v1/namespaces/{each['metadata']['name']}")


@contextmanager
def refusing_deletes(cluster, namespace, name, api="/api/v1", plural="configmaps"):
    """Of one object, which must exist."""
    group = "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["DELETE"], "resources": [plural]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
            "validations": [{"expression": f"oldObject.metadata.name != '{name}'", "message": "not today"}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": namespace, "validationActions": ["Deny"]},
    }
    for kind, spec in specs.items():
        cluster.apply({"apiVersion": group, "kind": kind, "metadata": {"name": namespace}, "spec": spec})
    path = f"{api}/namespaces/{namespace}/{plural}/{name}"
    try:
        eventually(lambda: "not today" in cluster.request("DELETE", path, params={"dryRun": "All"}).text)
        yield
    finally:
        for each in ("validatingadmissionpolicybindings", "validatingadmissionpolicies"):
            cluster.request("DELETE", f"/apis/{group}/{each}/{namespace}")
