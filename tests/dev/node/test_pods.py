"""The node, and the three kinds of test image."""

import pytest

from forestay.install.errors import InstallError
from tests.support.waiting import eventually


def run_pod(cluster, namespace, behaviour):
    probe = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 1}
    image = cluster.image(f"pods-test:{behaviour}", behaviour)
    container = {"name": "web", "image": image, "readinessProbe": probe}
    metadata = {"name": behaviour, "namespace": namespace, "labels": {"app": behaviour}}
    cluster.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}
    )

    def status():
        pod = cluster.get(f"/api/v1/namespaces/{namespace}/pods/{behaviour}")
        return pod["status"].get("containerStatuses", [{}])[0]

    return status


def test_each_image_behaves_as_its_name_says(pods, namespace):
    good, crashing, unready = (run_pod(pods, namespace, b) for b in ("good", "crash-after-5s", "never-ready"))
    eventually(lambda: crashing().get("ready"))
    ended = eventually(lambda: crashing()["lastState"].get("terminated"))
    assert ended["exitCode"] == 1

    eventually(lambda: good().get("ready"))
    eventually(lambda: unready().get("started"))
    events = f"/api/v1/namespaces/{namespace}/events?fieldSelector=involvedObject.name=never-ready"
    eventually(lambda: any("statuscode: 404" in event["message"] for event in pods.get(events)["items"]))
    assert (unready()["ready"], good()["restartCount"]) == (False, 0)


def test_services_logs_and_exec_work(pods, namespace):
    status = run_pod(pods, namespace, "good")
    pods.kubectl("-n", namespace, "expose", "pod", "good", "--port=80", "--target-port=8080")
    address = pods.get(f"/api/v1/namespaces/{namespace}/services/good")["spec"]["clusterIP"]
    eventually(lambda: status().get("ready"))
    assert pods.kubectl("-n", namespace, "logs", "good").stdout == "pods-test:good good\n"
    fetch = ["-n", namespace, "exec", "good", "--", "timeout", "2", "wget", "-qO-", f"http://{address}/"]
    assert eventually(lambda: pods.kubectl(*fetch).stdout) == "pods-test:good\n"


@pytest.mark.parametrize(
    "name", ["web", "Web:1", "web:1;true", "web:1\n", "../web:1", "forestay-dev/busybox:base"]
)
def test_a_bad_image_name_is_refused(pods, name):
    with pytest.raises(InstallError, match=r"is not NAME:TAG|Choose another name"):
        pods.image(name)
