"""Objects that no controller can act on, and short ways to send them."""

import json

GROUP_PATH = "/apis/forestay.dev/v1alpha1"
POLICIES = f"{GROUP_PATH}/policies"
JSON_PATCH = {"Content-Type": "application/json-patch+json"}
APPLY = {"Content-Type": "application/apply-patch+yaml"}
TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"}
AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
MISSING_SOURCE = {"repoURL": "file:///nonexistent/repository"}


def applications(namespace, name=""):
    return f"{GROUP_PATH}/namespaces/{namespace}/applications" + (f"/{name}" if name else "")


def application(name="web", spec=None, **metadata):
    return {
        "apiVersion": "forestay.dev/v1alpha1",
        "kind": "Application",
        "metadata": ({"name": name} if name else {}) | metadata,
        "spec": {"source": dict(MISSING_SOURCE)} | (spec or {}),
    }


def policy(name, **metadata):
    return {
        "apiVersion": "forestay.dev/v1alpha1",
        "kind": "Policy",
        "metadata": {"name": name} | metadata,
        "spec": {"namespaces": ["no-such-namespace"]},
    }


def answer(response, status=200):
    __tracebackhide__ = True
    assert response.status == status, repr(response)
    return response.json


def refusal(response, code, reason):
    """Every error is a Status that repeats the HTTP code."""
    __tracebackhide__ = True
    status = answer(response, code)
    assert (status["kind"], status["apiVersion"], status["status"]) == ("Status", "v1", "Failure")
    assert (status["code"], status["reason"]) == (code, reason), json.dumps(status)
    return status


def invalid_fields(response):
    __tracebackhide__ = True
    return sorted(cause["field"] for cause in refusal(response, 422, "Invalid")["details"]["causes"])


def version(obj):
    return obj["metadata"]["resourceVersion"]


def names(listing):
    return [item["metadata"]["name"] for item in listing["items"]]


class Apps:
    """The Applications of one namespace, through one client."""

    def __init__(self, client, namespace):
        self.client = client
        self.namespace = namespace
        self.path = applications(namespace)

    def send(self, method, name="", body=None, **options):
        return self.client.request(method, applications(self.namespace, name), body, **options)

    def create(self, name="web", spec=None, **metadata):
        return answer(self.send("POST", body=application(name, spec, **metadata)), 201)

    def get(self, name="web"):
        return answer(self.send("GET", name))

    def list(self, **params):
        return answer(self.send("GET", params=params))

    def merge(self, name, patch):
        return answer(self.send("PATCH", name, patch))

    def label(self, name, **labels):
        return self.merge(name, {"metadata": {"labels": labels}})

    def apply(self, body, manager="tests", name="web", **params):
        return self.send("PATCH", name, body, params={"fieldManager": manager} | params, headers=APPLY)

    def delete(self, name="web"):
        return answer(self.send("DELETE", name))

    def watch(self, headers=None, **params):
        return self.client.watch(self.path, params=params, headers=headers, timeout=30)
