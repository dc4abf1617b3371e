"""Workloads on their way through kube-apiserver and the webhooks."""

import pytest

from forestay.kube.pod_specs import pod_specs
from tests.admission.policy.builders import DIGEST, KINDS, OTHER_DIGEST, thing, workload
from tests.support.policies import collection_of, try_create, warnings_of
from tests.support.waiting import eventually

STRATEGIC = {"Content-Type": "application/strategic-merge-patch+json"}
REDIS = {"image": "redis", "version": "7", "digest": DIGEST, "alsoAllow": ["6"]}
HUB = {"from": "docker.io", "to": "mirror.invalid/hub"}
PINNED = f"mirror.invalid/hub/library/redis:7@{DIGEST}"
# No node takes these pods, so nothing tries to pull their images.
NOWHERE = {"nodeSelector": {"example.com/none": "true"}}


def path_of(body):
    return f"{collection_of(body)}/{body['metadata']['name']}"


def create(cluster, body):
    response = cluster.request("POST", collection_of(body), body)
    assert response.status == 201, response
    return response.json


def images_of(body):
    [(_, spec)] = pod_specs(body)
    return [each["image"] for each in spec.get("initContainers", []) + spec["containers"]]


def pods_in(cluster, namespace):
    items = cluster.get(f"/api/v1/namespaces/{namespace}/pods")["items"]
    return [{"apiVersion": "v1", "kind": "Pod"} | item for item in items]


def test_every_kind_is_judged_on_create_with_all_its_problems_at_once(cluster, namespace, policies):
    name = policies.enforce(images=["redis"], hostPaths=["/var/log"])
    for kind in KINDS:
        logs = [{"name": "logs", "hostPath": {"path": "/var/log/app"}}]
        assert try_create(cluster, workload(kind, "redis:7", namespace=namespace, volumes=logs)).status == 201
        bad = workload(
            kind,
            namespace=namespace,
            initContainers=[{"name": "first", "image": "busybox:1"}],
            volumes=[{"name": "root", "hostPath": {"path": "/var/log2"}}],
        )
        refused = try_create(cluster, bad)
        assert (refused.status, refused.json["reason"]) == (403, "Forbidden"), kind
        for part in (f"{kind} {namespace}/web", f'Policy "{name}"', "nginx:1", "busybox:1", "/var/log2"):
            assert part in refused.json["message"]


def test_an_update_is_judged_and_so_is_an_ephemeral_container(cluster, namespace, policies):
    policies.enforce(images=["redis"], pins=[REDIS], mirrors=[HUB])
    pod = create(cluster, workload("Pod", "redis:6", namespace=namespace, **NOWHERE))

    def patch(subresource, field, image):
        body = {"spec": {field: [{"name": "debug" if subresource else "main", "image": image}]}}
        return cluster.request("PATCH", path_of(pod) + subresource, body, headers=STRATEGIC)

    assert patch("", "containers", "redis:5").status == 403
    assert images_of(patch("", "containers", "redis").json) == [PINNED]
    assert patch("/ephemeralcontainers", "ephemeralContainers", "busybox:1").status == 403
    debugged = patch("/ephemeralcontainers", "ephemeralContainers", "redis").json
    assert debugged["spec"]["ephemeralContainers"][0]["image"] == PINNED


def test_pods_get_pins_digests_and_mirrors_and_templates_stay_as_written(cluster, namespace, policies):
    policies.enforce(images=["redis"], requirePinned="digest", pins=[REDIS], mirrors=[HUB])
    first = [{"name": "first", "image": "index.docker.io/redis:7"}]
    web = create(
        cluster, workload("Deployment", "redis", namespace=namespace, initContainers=first, **NOWHERE)
    )
    assert images_of(web) == ["index.docker.io/redis:7", "redis"]
    [pod] = eventually(lambda: pods_in(cluster, namespace))
    assert images_of(pod) == [PINNED, PINNED]
    for image in ("redis:5", f"redis:7@{OTHER_DIGEST}", f"mirror.invalid/hub/library/nginx@{DIGEST}"):
        assert try_create(cluster, workload("Pod", image, namespace=namespace)).status == 403


def test_a_new_pin_does_not_restart_a_pod_that_is_edited(cluster, namespace, policies):
    pod = create(cluster, workload("Pod", "redis", namespace=namespace, **NOWHERE))
    policies.enforce(pins=[REDIS], mirrors=[HUB], existing="block")
    edited = cluster.request("PATCH", path_of(pod), {"metadata": {"labels": {"edited": "yes"}}})
    assert images_of(edited.json) == ["redis"]
    assert "already there" in warnings_of(edited)


@pytest.mark.parametrize("existing", ["keep", "block"])
def test_what_built_in_controllers_make_from_an_old_template(cluster, namespace, policies, existing):
    kinds = ("Deployment", "ReplicationController", "StatefulSet", "Job")
    bodies = [workload(kind, name=kind.lower(), namespace=namespace, **NOWHERE) for kind in kinds]
    for body in bodies:
        count = "parallelism" if body["kind"] == "Job" else "replicas"
        body["spec"][count] = 0
        create(cluster, body)
    policies.enforce(images=["redis"], existing=existing)

    restart = {"template": {"metadata": {"annotations": {"restarted": "now"}}}}
    for body in bodies:
        spec = {"parallelism": 1} if body["kind"] == "Job" else {"replicas": 1} | restart
        scaled = cluster.request("PATCH", path_of(body), {"spec": spec})
        assert scaled.status == 200
        assert "already there" in warnings_of(scaled)

    def refused_owners():
        events = cluster.get(f"/api/v1/namespaces/{namespace}/events")["items"]
        return {each["involvedObject"]["kind"] for each in events if "existing: block" in each["message"]}

    if existing == "keep":
        eventually(lambda: len(pods_in(cluster, namespace)) == len(kinds))
    else:
        eventually(lambda: refused_owners() == {"ReplicaSet", *kinds[1:]})
        assert pods_in(cluster, namespace) == []


def test_an_owner_counts_only_when_its_controller_asks_and_its_template_agrees(cluster, namespace, policies):
    pairs = [("DaemonSet", "Pod", "daemon-set-controller"), ("CronJob", "Job", "cronjob-controller")]
    owners = {kind: create(cluster, workload(kind, namespace=namespace, **NOWHERE)) for kind, _, _ in pairs}
    binding = thing("RoleBinding", "tenant", namespace, "rbac.authorization.k8s.io/v1")
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"}
    cluster.apply(binding | {"roleRef": role, "subjects": [{"kind": "User", "name": "tenant"}]})
    policies.enforce(images=["redis"])

    for owner_kind, kind, account in pairs:
        owner, controller = owners[owner_kind], f"system:serviceaccount:kube-system:{account}"

        def attempt(user, image="nginx:1", owner=owner, kind=kind, **claimed):
            body = workload(kind, image, namespace=namespace)
            reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
            reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
            body["metadata"]["ownerReferences"] = [reference | claimed]
            response = try_create(cluster, body, user=user)
            return response.status, "not in the images" in response.text

        assert attempt(controller) == (201, False)
        assert attempt("tenant") == (403, True)
        assert attempt(controller, image="nginx:2") == (403, True)
        assert attempt(controller, uid="00000000-0000-0000-0000-000000000000") == (403, True)
        assert attempt(controller, name="gone") == (403, True)


def test_a_stateful_set_keeps_the_pods_that_its_rollout_has_not_reached(cluster, namespace, policies):
    body = workload("StatefulSet", namespace=namespace, **NOWHERE)
    body["spec"]["updateStrategy"] = {"rollingUpdate": {"partition": 1}}
    create(cluster, body)
    [old] = eventually(lambda: pods_in(cluster, namespace))
    policies.enforce(images=["redis"])
    fixed = {"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "redis:7"}]}}}}
    assert cluster.request("PATCH", path_of(body), fixed, headers=STRATEGIC).status == 200
    eventually(lambda: cluster.get(path_of(body))["status"]["observedGeneration"] == 2)

    cluster.request("DELETE", f"/api/v1/namespaces/{namespace}/pods/web-0")
    uid = old["metadata"]["uid"]
    [new] = eventually(lambda: [pod for pod in pods_in(cluster, namespace) if pod["metadata"]["uid"] != uid])
    assert images_of(new) == ["nginx:1"]


def test_a_policy_that_warns_refuses_and_rewrites_nothing(cluster, namespace, policies):
    policies.enforce(action="warn", images=[], pins=[REDIS], mirrors=[HUB])
    response = try_create(cluster, workload("Pod", "redis", namespace=namespace))
    assert images_of(response.json) == ["redis"]
    assert "only warns" in warnings_of(response)


@pytest.mark.parametrize("by", ["label", "pattern"])
def test_a_new_namespace_is_covered_from_its_first_moment(cluster, namespace, policies, by):
    labels = {"team": namespace}
    selection = (
        {"namespaceSelector": {"matchLabels": labels}} if by == "label" else {"namespaces": [f"{namespace}*"]}
    )
    cluster.request("PATCH", f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": labels}})
    policies.enforce(images=[], **selection)
    new = thing("Namespace", f"{namespace}-new", "")
    new["metadata"]["labels"] = labels
    cluster.apply(new)
    try:
        assert try_create(cluster, workload(namespace=f"{namespace}-new")).status == 403
        assert try_create(cluster, workload(namespace="default")).status == 201
    finally:
        cluster.request("DELETE", f"/api/v1/namespaces/{namespace}-new")
