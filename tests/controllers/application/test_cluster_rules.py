"""A commit is judged by the cluster's rules as it leaves them, so Git can mend a rule that Git broke."""

import pytest

from tests.controllers.application.deleting import BASE, claim, definition, push, widget
from tests.controllers.application.tenants import manifest
from tests.support.applications import config_map
from tests.support.waiting import eventually

ADMISSION = "admissionregistration.k8s.io"
RULE = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}
SECRET = manifest("v1", "Secret", "new")
KINDS = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration")


@pytest.fixture
def start(apps, repository, policies, cluster, namespace):
    """Sync some rules, and wait until they refuse `body` with these words."""
    kinds = ["Namespace", "CustomResourceDefinition.apiextensions.k8s.io"]
    allow = {
        "clusterResources": [*kinds, *(f"{kind}.{ADMISSION}" for kind in KINDS)],
        "namespaces": [f"{namespace}-*"],
        "privileged": True,  # which lets it lower Pod Security
    }
    policies.condition(policies.write(grant={"allow": allow}), "Ready", "True")

    def begin(rules, plural, body, words, where=namespace, root="/api/v1", **policy):
        repository.commit(BASE | {"rules.yaml": rules})
        app = apps.create(spec={"allow": allow}, automated=True, **({"prune": True} | policy))
        app.synced()
        path = f"{root}/namespaces/{where}/{plural}"
        eventually(lambda: words in cluster.request("POST", path, body, params={"dryRun": "All"}).text)
        return app

    yield begin
    apps.orphan_all()
    for plural in ("admissionpolicybindings", "admissionpolicies", "webhookconfigurations"):
        cluster.request("DELETE", f"/apis/{ADMISSION}/v1/validating{plural}/{namespace}")
    cluster.request("DELETE", f"/api/v1/namespaces/{namespace}-pods")
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    cluster.request("DELETE", f"{definitions}/widgets.{namespace}.example.com")


def quota(secrets):
    return manifest("v1", "ResourceQuota", "room", spec={"hard": {"secrets": str(secrets)}})


def here(namespace):
    return {"matchLabels": {"kubernetes.io/metadata.name": namespace}}


def admission_policy(namespace, action):
    rules = {"resourceRules": [RULE], "namespaceSelector": here(namespace)}
    policy = {"matchConstraints": rules, "validations": [{"expression": "false", "message": "not today"}]}
    binding = {"policyName": namespace, "validationActions": [action]}
    return [
        manifest(f"{ADMISSION}/v1", kind, namespace, spec=spec)
        for kind, spec in zip(KINDS, (policy, binding), strict=False)
    ]


def test_a_commit_raises_a_quota_and_uses_the_room(start, apps, repository):
    app = start(quota(0), "secrets", SECRET, "exceeded quota")
    repository.commit({"new.yaml": SECRET, "map.yaml": config_map("map")})
    app.refresh()
    assert "exceeded quota" in app.reports("ApplyFailed")
    assert apps.live("configmaps", "map") is None
    push(app, repository, {"rules.yaml": quota(1)})
    assert apps.live("secrets", "new")


def test_a_commit_removes_a_quota_and_only_that_goes_early(start, apps, repository):
    app = start([quota(0), config_map("old")], "secrets", SECRET, "exceeded quota", wait=True)
    repository.commit({"rules.yaml": [SECRET, claim("never-bound")]})
    app.refresh()
    eventually(lambda: apps.live("persistentvolumeclaims", "never-bound"))
    assert apps.live("secrets", "new")
    assert (apps.live("resourcequotas", "room"), bool(apps.live("configmaps", "old"))) == (None, True)


def test_a_rule_that_is_not_pruned_still_counts(start, apps, repository):
    app = start(quota(0), "secrets", SECRET, "exceeded quota", prune=False)
    repository.commit({"rules.yaml": [SECRET, config_map("map")]})
    app.refresh()
    assert "exceeded quota" in app.reports("ApplyFailed")
    assert (bool(apps.live("resourcequotas", "room")), apps.live("configmaps", "map")) == (True, None)


def test_a_commit_widens_a_limit_range(start, apps, repository):
    def limits(most):
        limit = {"type": "PersistentVolumeClaim", "max": {"storage": most}}
        return manifest("v1", "LimitRange", "sizes", spec={"limits": [limit]})

    app = start(limits("1Ki"), "persistentvolumeclaims", claim("data"), "maximum storage")
    push(app, repository, {"rules.yaml": [limits("1Gi"), claim("data")]})
    assert apps.live("persistentvolumeclaims", "data")


@pytest.mark.parametrize("is_removed", [False, True], ids=["loosened", "removed"])
def test_a_commit_lifts_an_admission_policy(start, apps, repository, namespace, is_removed):
    app = start(admission_policy(namespace, "Deny"), "secrets", SECRET, "not today")
    push(
        app,
        repository,
        {"rules.yaml": [SECRET, *([] if is_removed else admission_policy(namespace, "Audit"))]},
    )
    assert apps.live("secrets", "new")


def test_a_rollback_lifts_the_rule_that_the_rejected_commit_brought(
    start, apps, repository, cluster, namespace
):
    app = start([SECRET], "secrets", SECRET, "already exists")
    eventually(lambda: app.history() == [(1, "Good")])
    push(app, repository, {"rules.yaml": admission_policy(namespace, "Deny")})
    path = f"/api/v1/namespaces/{namespace}/secrets"
    eventually(lambda: "not today" in cluster.request("POST", path, SECRET, params={"dryRun": "All"}).text)
    app.ask("rollback", to=1)
    app.until(lambda status: "operation" not in status)
    assert apps.live("secrets", "new")


def test_a_commit_removes_a_webhook_that_does_not_answer(start, apps, repository, namespace):
    webhook = {
        "name": "down.example.com",
        "rules": [RULE],
        "namespaceSelector": here(namespace),
        "clientConfig": {"service": {"namespace": namespace, "name": "absent"}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    broken = manifest(f"{ADMISSION}/v1", KINDS[2], namespace, webhooks=[webhook])
    app = start(broken, "secrets", SECRET, "failed calling webhook")
    push(app, repository, {"rules.yaml": SECRET})
    assert apps.live("secrets", "new")


def test_a_commit_lowers_the_pod_security_level(start, apps, repository, namespace):
    where = f"{namespace}-pods"

    def level(name):
        body = manifest("v1", "Namespace", where)
        body["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": name}
        return body

    spec = {"containers": [{"name": "main", "image": "localhost:5000/absent:1"}], "schedulerName": "none"}
    pod = manifest("v1", "Pod", "plain", where, spec=spec)
    app = start(level("restricted"), "pods", pod, "violates PodSecurity", where)
    push(app, repository, {"rules.yaml": [level("baseline"), pod]})
    assert apps.live("pods", "plain", where)


def test_a_commit_widens_a_schema_even_from_a_later_wave(start, cluster, repository, namespace):
    group = f"{namespace}.example.com"

    def sizes(most):
        body = definition(
            group, {"type": "object", "properties": {"size": {"type": "integer", "maximum": most}}}
        )
        body["metadata"]["annotations"] = {"forestay.dev/wave": "1"}
        return body

    large = widget(group, "large") | {"size": 5}
    app = start(
        sizes(1), "widgets", large, "less than or equal", root=f"/apis/{group}/v1", stabilityWindow="0s"
    )
    repository.commit({"rules.yaml": [sizes(9), large]})
    app.refresh()
    eventually(
        lambda: cluster.request("GET", f"/apis/{group}/v1/namespaces/{namespace}/widgets/large").status == 200
    )
