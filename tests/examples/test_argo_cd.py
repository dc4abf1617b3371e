"""The real Argo CD syncs Forestay's kinds, and hands an application over to Forestay."""

import pytest
import yaml

from tests.examples.test_gitops import one_of_each, path_of
from tests.support.applications import MERGE_PATCH, App, Apps, config_map, deployment
from tests.support.argo import EXAMPLES, ArgoApp, running_argo_cd
from tests.support.commands import User
from tests.support.waiting import eventually

pytestmark = [pytest.mark.long, pytest.mark.exclusive]


@pytest.fixture(scope="module")
def argo(cluster):
    with running_argo_cd(cluster) as running:
        yield running


def in_wave(wave, body):
    body["metadata"]["annotations"] = {"argocd.argoproj.io/sync-wave": str(wave)}
    return body


def health_of(status, kind):
    return next((each["health"] for each in status["resources"] if each["kind"] == kind), {})


@pytest.mark.parametrize("options", [[], ["ServerSideApply=true"]], ids=["client-side", "server-side"])
def test_argo_cd_syncs_waits_for_and_prunes_every_kind(cluster, argo, namespace, repository, options):
    apps = Apps(cluster, namespace, repository)
    objects = {body["kind"]: body for body in one_of_each(namespace, repository)}
    web = objects["Application"]
    web["spec"]["dependsOn"] = [{"name": "db"}]
    platform = objects["Platform"]
    platform["spec"]["requestID"] = "from-git"
    waves = {"Policy": 0, "Module": 0, "Sync": 1, "Application": 1}  # the others never become Ready here
    files = {f"argo/{kind}.yaml": in_wave(waves.get(kind, 2), body) for kind, body in objects.items()}
    files["argo/after.yaml"] = in_wave(2, config_map("after"))
    files |= {f"{name}/map.yaml": config_map(name) for name in ("app", "sync", "db")}
    revision = repository.commit(files)
    options = [*options, "RespectIgnoreDifferences=true"]
    parent = ArgoApp(cluster, argo, namespace, repository, "argo", namespace, options)
    shipped, _ = yaml.safe_load_all((EXAMPLES / "argo-cd/applications.yaml").read_text())
    parent.patch(spec={"ignoreDifferences": shipped["spec"]["ignoreDifferences"]})

    waiting = f"waiting for healthy state of forestay.dev/Application/{namespace}"
    parent.until(lambda status: status["operationState"]["message"] == waiting)
    parent.until(lambda status: "DependencyNotReady" in health_of(status, "Application")["message"])
    assert apps.live("configmaps", "after") is None

    apps.create("db", source={"path": "db"}, automated=True)
    parent.synced(revision)
    assert apps.live("configmaps", "after") and apps.live("configmaps", "app")
    parent.until(lambda status: all(health_of(status, kind)["status"] == "Healthy" for kind in waves))

    App(cluster, namespace, namespace).patch(syncPolicy={"interval": "2m"})
    eventually(lambda: cluster.get(path_of(web))["spec"]["syncPolicy"]["interval"] == "90s")
    parent.synced(revision)

    asked = cluster.request("PATCH", path_of(platform), {"spec": {"requestID": "asked"}}, headers=MERGE_PATCH)
    assert asked.status == 200, asked
    platform["spec"]["stability"]["windowSeconds"] = 1
    parent.synced(parent.commit({"argo/Platform.yaml": platform}))
    spec = cluster.get(path_of(platform))["spec"]
    assert (spec["requestID"], spec["stability"]["windowSeconds"]) == ("asked", 1)

    parent.synced(parent.commit({f"argo/{kind}.yaml": None for kind in objects}))
    eventually(lambda: all(cluster.request("GET", path_of(body)).status == 404 for body in objects.values()))
    assert apps.live("configmaps", "app")

    web["spec"] = {"source": {"repoURL": repository.url, "path": "absent"}, "syncPolicy": {"automated": True}}
    parent.commit({"argo/web.yaml": web})
    status = parent.until(lambda status: status["health"]["status"] == "Degraded")
    assert health_of(status, "Application")["message"].startswith("PathNotFound: ")
    parent.delete()
    apps.orphan_all()
    App(cluster, namespace, namespace).delete()


@pytest.mark.parametrize(
    ("folder", "options"),
    [("web", []), ("web/templates", ["ServerSideApply=true"])],
    ids=["plain-client-side", "chart-server-side"],
)
def test_an_application_moves_by_the_manuals_steps_and_no_pod_restarts(
    cluster, pods, argo, namespace, repository, tmp_path, folder, options
):
    forestay, apps = User(cluster, namespace, tmp_path), Apps(cluster, namespace, repository)
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}}
    service["spec"] = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
    workload = deployment("web", cluster.image("moved:1"), envFrom=[{"configMapRef": {"name": "web"}}])
    files = {
        f"{folder}/web.yaml": [workload, service],
        f"{folder}/map.yaml": config_map("web", kept="1", dropped="1"),
        f"{folder}/old.yaml": config_map("old"),
    }
    if folder.endswith("templates"):
        files["web/Chart.yaml"] = {"apiVersion": "v2", "name": "site", "version": "1.0.0"}
        release = {"release": "{{ .Release.Name }}", "by": "{{ .Release.Service }}"}
        workload["spec"]["template"]["metadata"]["labels"] |= release
    revision = repository.commit(files)
    original = ArgoApp(cluster, argo, "web", repository, "web", namespace, options)
    original.patch(metadata={"finalizers": ["resources-finalizer.argocd.argoproj.io"]})

    def running():
        found = cluster.get(f"/api/v1/namespaces/{namespace}/pods")["items"]
        objects = [apps.live(plural, "web") for plural in ("deployments", "services", "configmaps")]
        return (
            [(pod["metadata"]["uid"], pod["status"]["containerStatuses"]) for pod in found],
            [each["metadata"]["uid"] for each in objects],
            objects[0]["spec"],
        )

    try:
        original.synced(revision)
        original.until(lambda status: status["health"]["status"] == "Healthy")
        before = running()

        live, moved = tmp_path / "live.yaml", tmp_path / "moved"
        live.write_text(yaml.safe_dump(cluster.get(original.path)))
        where = "--checkout", repository.path, "--repo-url", repository.url, "--to", moved
        table = forestay("import", *where, "-f", live, "--offline", "--manual", "--write").stdout
        assert f"Application {namespace}/web" in table
        cluster.kubectl("apply", "-f", moved / "applications")
        web = App(cluster, namespace, "web")
        web.reports("AwaitingSync")
        assert "forestay.dev/owner" in forestay("diff", "web", code=1).stdout
        original.patch(spec={"syncPolicy": {"automated": None}})
        forestay("sync", "web", "--wait")
    finally:
        original.delete()
    web.patch(syncPolicy={"automated": True, "prune": True})

    # What Argo CD wrote is Forestay's now, or it would outlive its place in Git.
    revision = repository.commit(
        {f"{folder}/map.yaml": config_map("web", kept="1"), f"{folder}/old.yaml": None}
    )
    web.refresh()
    web.synced(revision)
    eventually(lambda: apps.live("configmaps", "old") is None)
    assert apps.live("configmaps", "web")["data"] == {"kept": "1"}
    assert "argocd" not in str(apps.live("deployments", "web")["metadata"])
    assert running() == before and len(before[0]) == 1
