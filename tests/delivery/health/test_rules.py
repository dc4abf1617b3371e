import pytest

from forestay.delivery.health.pods import Dependent, Dependents, pod_of_retried_pull
from forestay.delivery.health.rules import health_of, worst
from forestay.delivery.health.seen import DEPLOYMENT_REVISION, Seen, fingerprint


def body(kind, api_version="apps/v1", spec=None, metadata=None, **status):
    identity = {"name": "web", "namespace": "shop", "uid": "web", "generation": 2, "resourceVersion": "10"}
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": identity | (metadata or {}),
        "spec": spec or {},
        "status": {"observedGeneration": 2, **status},
    }


def conditions(**states):
    return [{"type": name, "status": str(state)} for name, state in states.items()]


def deployment(progress="NewReplicaSetAvailable", revision="2", **changed):
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 2)
    known = [*conditions(Available=True), {"type": "Progressing", "status": "True", "reason": progress}]
    spec, metadata = (
        {"replicas": 2, "progressDeadlineSeconds": 600},
        {"annotations": {DEPLOYMENT_REVISION: revision}},
    )
    return body("Deployment", spec=spec, metadata=metadata, conditions=known, **counts | changed)


def partitioned(updated):
    spec = {"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}}
    return body("StatefulSet", spec=spec, replicas=3, readyReplicas=3, updatedReplicas=updated)


def daemon_set(updated):
    ready = {"numberReady": 2, "numberAvailable": 2}
    return body("DaemonSet", desiredNumberScheduled=2, updatedNumberScheduled=updated, **ready)


def api_service(**states):
    return body("APIService", "apiregistration.k8s.io/v1", conditions=conditions(**states))


def on_delete(kind, ready, updated):
    spec = {"replicas": 2, "updateStrategy": {"type": "OnDelete"}}
    if kind == "StatefulSet":
        return body(kind, spec=spec, replicas=2, readyReplicas=ready, updatedReplicas=updated)
    counts = {"numberReady": ready, "numberAvailable": ready, "updatedNumberScheduled": updated}
    return body(kind, spec=spec, desiredNumberScheduled=2, currentNumberScheduled=2, **counts)


def paused(**changed):
    live = deployment("DeploymentPaused", **changed)
    live["spec"]["paused"] = True
    return live


def pod(reason, image="web:2"):
    waiting = {"waiting": {"reason": reason}}
    status = {"name": "main", "image": image, "restartCount": 0, "state": waiting}
    return Dependent.of_pod(body("Pod", "v1", containerStatuses=[status]))


@pytest.mark.parametrize(
    ("live", "expected"),
    [
        (deployment(), "Healthy"),
        (deployment(observedGeneration=1), "Progressing"),
        (deployment(updatedReplicas=1), "Progressing"),
        (deployment(replicas=3), "Progressing"),
        (deployment("ReplicaSetUpdated"), "Progressing"),
        (deployment("ProgressDeadlineExceeded"), "Degraded"),
        (partitioned(1), "Healthy"),
        (partitioned(0), "Progressing"),
        (daemon_set(2), "Healthy"),
        (daemon_set(1), "Progressing"),
        (body("Job", "batch/v1", active=1), "Progressing"),
        (body("Job", "batch/v1", conditions=conditions(Complete=True)), "Healthy"),
        (body("Job", "batch/v1", conditions=conditions(Failed=True)), "Degraded"),
        (body("Pod", "v1", phase="Succeeded", conditions=conditions(Ready=False)), "Healthy"),
        (body("PersistentVolumeClaim", "v1", phase="Pending"), "Progressing"),
        (body("ConfigMap", "v1"), "Healthy"),
        (body("ConfigMap", "v1", metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"}), "Progressing"),
        (body("PersistentVolumeClaim", "v1", phase="Lost"), "Degraded"),
        (api_service(), "Progressing"),
        (api_service(Available=False), "Degraded"),
        (api_service(Available=True), "Healthy"),
        (body("Widget", "example.com/v1", conditions=conditions(Ready=False)), "Progressing"),
        (body("Widget", "example.com/v1", conditions=conditions(Ready=True, Stalled=True)), "Degraded"),
        (
            body("Widget", "example.com/v1", conditions=conditions(Ready=True, Reconciling=True)),
            "Progressing",
        ),
        (body("Widget", "example.com/v1", conditions=["odd", 3]), "Healthy"),
        (body("Deployment", "example.com/v1"), "Healthy"),
    ],
)
def test_health(live, expected):
    assert health_of(live).state == expected


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_pods_that_are_replaced_by_hand_may_be_old_but_must_be_ready(kind):
    waiting = "2 pods wait to be deleted, as updateStrategy is OnDelete"
    assert health_of(on_delete(kind, ready=2, updated=0))[:2] == ("Healthy", waiting)
    assert health_of(on_delete(kind, ready=2, updated=2))[:2] == ("Healthy", "")
    assert health_of(on_delete(kind, ready=1, updated=2)).state == "Progressing"
    assert waiting in health_of(on_delete(kind, ready=1, updated=0)).message


def test_a_pause_or_a_partition_is_no_failure_and_says_what_waits():
    assert health_of(paused(updatedReplicas=0))[:2] == ("Healthy", "its rollout waits to be resumed")
    assert health_of(paused(updatedReplicas=0, readyReplicas=1)).state == "Progressing"
    assert health_of(paused())[:2] == ("Healthy", "")
    assert Seen.of(paused(updatedReplicas=0)).if_resumed.state == "Progressing"
    assert health_of(partitioned(1)).message == "its partition keeps 2 pods at the old template"
    assert health_of(body("Job", "batch/v1", {"suspend": True}))[:2] == ("Healthy", "it is suspended")


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ([pod("ErrImagePull")], "Progressing"),
        ([pod("ErrImagePull"), pod("ImagePullBackOff")], "Progressing"),
        ([pod("ErrImagePull"), pod("ImagePullBackOff"), pod("ErrImagePull")], "Degraded"),
        ([pod("ImagePullBackOff"), pod("ErrImagePull"), pod("ImagePullBackOff")], "Degraded"),
        ([pod("ImagePullBackOff"), pod("ErrImagePull", "web:3")], "Progressing"),
        ([pod("ImagePullBackOff"), pod("ErrImagePull"), pod("ContainerCreating")], "Progressing"),
        ([pod("InvalidImageName")], "Degraded"),
        ([pod("ErrImageNeverPull")], "Degraded"),
    ],
)
def test_a_failed_pull_counts_once_the_kubelet_has_retried_it(story, expected):
    dependents = Dependents()
    for old, new in zip([None, *story], story, strict=False):
        dependents.replace(old, new)
    assert dependents.health(Seen.of(body("Pod", "v1", phase="Pending"))).state == expected


@pytest.mark.parametrize(("count", "expected"), [(1, "Progressing"), (2, "Degraded")])
def test_an_event_may_tell_of_the_retry_first(count, expected):
    dependents = Dependents()
    dependents.replace(None, pod("ErrImagePull"))
    event = {"involvedObject": {"uid": "web"}, "message": "Error: ErrImagePull", "count": count}
    live = Seen.of(body("Pod", "v1", phase="Pending"))
    assert dependents.health(live, {pod_of_retried_pull(event)}).state == expected


def test_the_worst_state_wins():
    assert [worst([]), worst(["Healthy", "Progressing"]), worst(["Missing", "Degraded"])] == [
        "Healthy",
        "Progressing",
        "Degraded",
    ]


def test_a_crashing_pod_counts_only_while_its_template_is_the_current_one():
    dependents = Dependents()
    for dependent in (
        Dependent("set-1", "web-1", "web", "1"),
        Dependent("set-2", "web-2", "web", "2"),
        Dependent("pod-1", "web-1-a", "set-1", "", crash_loop="keeps crashing"),
        Dependent("pod-2", "web-2-a", "set-2", "", ready=True),
    ):
        dependents.replace(None, dependent)
    assert dependents.health(Seen.of(deployment(revision="1")))[:2] == (
        "Degraded",
        "its pod web-1-a keeps crashing",
    )
    assert dependents.health(Seen.of(deployment(revision="2"))).state == "Healthy"
    # Until its controller has seen a fix, the revision that it names is still the broken one.
    assert dependents.health(Seen.of(deployment(revision="1", observedGeneration=1))).state == "Progressing"


def test_a_fingerprint_follows_edits_and_not_status():
    assert fingerprint(deployment()) == fingerprint(deployment(readyReplicas=0))
    assert fingerprint(deployment()) != fingerprint(deployment(revision="3"))
