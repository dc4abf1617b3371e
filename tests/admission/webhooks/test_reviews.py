"""The endpoints themselves, asked directly and without a client certificate."""

import base64
import json

import jsonpatch
import pytest

from forestay.api.limits import Limits
from tests.admission.policy.builders import workload

PATHS = ("/webhooks/mutate", "/webhooks/validate")


def review(**request):
    request = {"uid": "one", "operation": "CREATE", "namespace": "shop", "object": workload("Pod")} | request
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


@pytest.fixture
def anyone(cluster):
    return cluster.forestay.presenting(None)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"\xff{", "in JSON"),
        ("[" * 5000 + "]" * 5000, "AdmissionReview"),
        ([], "admission.k8s.io/v1"),
        (review() | {"apiVersion": "admission.k8s.io/v1beta1"}, "admission.k8s.io/v1"),
        (review() | {"request": "x"}, "request must be an object"),
        (review(uid=1, operation="PATCH"), "request.uid must be a string; request.operation must be one of"),
        (review(object=None), "request.object is required"),
        (review(operation="UPDATE"), "request.oldObject is required"),
        (review(userInfo=[1]), "request.userInfo must be an object"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 80 else "body",
)
def test_a_malformed_review_gets_a_clean_error(anyone, body, expected):
    for path in PATHS:
        response = anyone.request("POST", path, body)
        assert (response.status, response.json["reason"]) == (400, "BadRequest")
        assert expected in response.json["message"]


def test_an_object_that_cannot_be_read_is_not_admitted(anyone):
    for body in (workload("Pod", volumes="none"), {"kind": ["Pod"]}):
        assert anyone.request("POST", "/webhooks/validate", review(object=body)).status == 400


def test_a_review_that_is_too_large_is_refused_by_name_of_the_limit(anyone):
    response = anyone.request("POST", "/webhooks/validate", b" " * (3 * Limits().request_bytes + 1))
    assert (response.status, response.json["reason"]) == (413, "RequestEntityTooLarge")
    assert "request-bytes" in response.json["message"]


def test_a_delete_passes(anyone):
    for path in PATHS:
        answer = anyone.request(
            "POST", path, review(operation="DELETE", object=None, oldObject=workload("Pod"))
        )
        assert answer.json == {
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": {"uid": "one", "allowed": True},
        }


def test_the_drift_webhook_passes_what_it_does_not_know(anyone):
    mark = {"forestay.dev/owner": "default/Application/shop/nobody"}
    for metadata in ({"uid": "u", "annotations": mark}, {"uid": [], "annotations": 1}, "none"):
        body = review(operation="UPDATE", namespace="", oldObject={"metadata": metadata})
        assert anyone.request("POST", "/webhooks/drift", body).json["response"] == {
            "uid": "one",
            "allowed": True,
        }
    assert anyone.request("POST", "/webhooks/drift", review(operation="UPDATE")).status == 400


def test_image_volumes_are_rewritten_once_and_judged(anyone, namespace, policies):
    """Asked directly, since Kubernetes 1.34 has image volumes turned off by default."""
    policies.enforce(images=["redis"], pins=[{"image": "redis", "version": "7"}])

    def ask(path, pod):
        return anyone.request("POST", path, review(namespace=namespace, object=pod)).json["response"]

    volumes = [{"name": name, "image": {"reference": name}} for name in ("redis", "models")]
    pod = workload("Pod", "redis:7", namespace=namespace, volumes=volumes)
    pod["metadata"] = {"generateName": "web-"}
    answer = ask("/webhooks/mutate", pod)
    assert (answer["uid"], answer["patchType"]) == ("one", "JSONPatch")
    pod = jsonpatch.apply_patch(pod, json.loads(base64.b64decode(answer["patch"])))
    assert [volume["image"]["reference"] for volume in pod["spec"]["volumes"]] == ["redis:7", "models"]
    assert ask("/webhooks/mutate", pod) == {"uid": "one", "allowed": True}
    refusal = ask("/webhooks/validate", pod)["status"]
    assert refusal["code"] == 403
    assert refusal["message"].startswith(
        f'Pod {namespace}/web-: spec.volumes[1].image.reference: image "models"'
    )
