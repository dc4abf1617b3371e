"""Small charts and hooks for tests, and Jobs that end when the test says so."""

import base64
import math

import yaml

from forestay.api.model import timestamp
from tests.support.applications import MERGE_PATCH
from tests.support.versions import is_at_least
from tests.support.waiting import eventually

CHART = {"chart": {"path": "chart"}}


def chart(*manifests, folder="chart", values=None, **metadata):
    """The files of a chart. A string in a manifest may hold template actions."""
    return {
        f"{folder}/Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "1.0.0", **metadata},
        f"{folder}/values.yaml": values or {},
        f"{folder}/templates/all.yaml": yaml.safe_dump_all(manifests, width=math.inf),
    }


def hook(events, weight=0, delete=None):
    """The metadata that makes an object a hook."""
    annotations = {"helm.sh/hook": events, "helm.sh/hook-weight": str(weight)}
    return {"annotations": annotations | ({"helm.sh/hook-delete-policy": delete} if delete else {})}


def job(name, metadata=None, image=None, command=("true",), **spec):
    """Without an image, Kubernetes leaves it alone until `finish` is called."""
    container = {"name": "main", "image": image or "localhost:5000/absent:1", "command": list(command)}
    spec |= {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, **(metadata or {})},
        "spec": spec if image else spec | {"managedBy": "example.com/test"},
    }


def running_job(apps, name):
    __tracebackhide__ = True
    return eventually(lambda: (live := apps.live("jobs", name)) and not live.get("status") and live)


def finish(apps, cluster, name, failure=None):
    """Wait for a run of the Job, end it, and return it as it was."""
    __tracebackhide__ = True
    live = running_job(apps, name)
    kinds = ("FailureTarget", "Failed") if failure else ("SuccessCriteriaMet", "Complete")
    kinds = kinds if is_at_least("1.31") else kinds[1:]  # the first of each pair is newer
    outcome = {"status": "True", "message": failure or "", "lastTransitionTime": timestamp()}
    conditions = [{"type": kind, **outcome} for kind in kinds]
    status = {"startTime": timestamp(), "conditions": conditions}
    status |= {} if failure else {"completionTime": timestamp()}
    path = f"/apis/batch/v1/namespaces/{live['metadata']['namespace']}/jobs/{name}/status"
    response = cluster.request("PATCH", path, {"status": status}, headers=MERGE_PATCH)
    assert response.status == 200, response
    return live


def uid(body):
    return body["metadata"]["uid"]


def secret_data(apps, name):
    return {key: base64.b64decode(text).decode() for key, text in apps.live("secrets", name)["data"].items()}


def roll_back(app, **body):
    __tracebackhide__ = True
    assert "refusal" not in app.ask("rollback", **body)["lastRequest"]
    status = app.until(lambda status: "operation" not in status and status["held"])
    assert status["sync"]["lastSync"]["succeeded"], status
    return status


def gone(cluster, path, timeout=60):
    __tracebackhide__ = True

    def is_gone():
        response = cluster.request("GET", path)
        assert response.status == 404, response.json.get("status")

    eventually(is_gone, timeout)
