"""Reading the cluster's refusals: which rule is behind one, and what is worth showing of it."""

import pytest

from forestay.api.errors import FieldError, StatusError, invalid
from forestay.delivery.model.changes import explain
from forestay.delivery.model.cluster_rules import is_part_of_rule, suspects
from forestay.kube.objects import ObjectRef
from tests.delivery.building import desired, manifest, release

POD = ObjectRef("", "Pod", "shop", "web")
WEBHOOKS = ObjectRef("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", "", "engine")
OWNED = [
    WEBHOOKS,
    *(ObjectRef("", "ResourceQuota", namespace, f"{namespace}-room") for namespace in ("shop", "other")),
    *(ObjectRef("", "LimitRange", namespace, f"{namespace}-sizes") for namespace in ("shop", "other")),
    *(ObjectRef("kyverno.io", "ClusterPolicy", "", name) for name in ("need-labels", "need")),
]
DENIED = 'admission webhook "check.example.com" denied the request: need-labels: add a label'


@pytest.mark.parametrize(
    ("message", "names"),
    [
        ("exceeded quota: shop-room, requested: pods=1", ["shop-room"]),
        ("exceeded quota: other-room, requested: pods=1", []),
        ("failed quota: shop-room: must specify limits.cpu for: main", ["shop-room", "shop-sizes"]),
        ("maximum cpu usage per Container is 1, but limit is 2", ["shop-sizes"]),
        (DENIED, ["engine", "need-labels"]),
        ('User "someone" cannot patch resource "pods"', []),
    ],
)
def test_only_the_rule_that_refused_is_suspected(message, names):
    found = suspects(POD, StatusError(403, "Forbidden", message), desired(release()), OWNED)
    assert [ref.name for ref in found] == names


def test_a_webhook_configuration_counts_only_if_it_has_the_webhook():
    error = StatusError(400, "", DENIED)
    assert is_part_of_rule(WEBHOOKS, {"webhooks": [{"name": "check.example.com"}]}, error)
    assert not is_part_of_rule(WEBHOOKS, {"webhooks": [{"name": "other.example.com"}]}, error)


@pytest.mark.parametrize(
    ("cause", "shown"),
    [
        (
            f"Invalid value: core.PodTemplateSpec{{{'Name: x, ' * 900}}}: field is immutable",
            "field is immutable",
        ),
        (
            "Forbidden: spec is immutable after creation\n  core.Spec{\n- a\n+ b}",
            "Forbidden: spec is immutable after creation",
        ),
    ],
    ids=["quoted value", "diff"],
)
def test_an_immutable_field_is_named_without_the_clusters_dump(cause, shown):
    [target] = desired(release(manifest("Job", "seed"))).objects.values()
    message = explain(target, invalid("batch", "Job", "seed", [FieldError("spec", cause)]))
    assert message.startswith(f"Job shop/seed (0.yaml): spec: {shown}. To have it deleted and made again")
