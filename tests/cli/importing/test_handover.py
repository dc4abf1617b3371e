"""What Flux has applied passes to Forestay. tests/examples/test_argo_cd.py does the same for Argo CD."""

import pytest
import yaml

from tests.cli.importing.originals import git, kustomization
from tests.support.applications import App, Apps, config_map, deployment
from tests.support.commands import User
from tests.support.waiting import eventually


@pytest.mark.long
def test_a_kustomization_moves_and_no_pod_restarts(cluster, pods, namespace, repository, tmp_path):
    forestay, apps = User(cluster, namespace, tmp_path), Apps(cluster, namespace, repository)
    original = kustomization(
        "web",
        namespace,
        path="./web",
        targetNamespace=namespace,
        postBuild={"substitute": {"COLOUR": "blue"}},
        commonMetadata={"labels": {"team": "shop"}, "annotations": {"owner": "shop"}},
    )
    source = git(namespace, url=repository.url, ref={"branch": "main"})
    workload = deployment("web", cluster.image("moved:1"), env=[{"name": "COLOUR", "value": "${COLOUR}"}])
    repository.commit(
        {
            "cluster/web.yaml": [original, source],
            "web/web.yaml": workload,
            "web/source.yaml": source | {"metadata": {"name": "other"}},
            "web/old.yaml": config_map("old"),
        }
    )
    flags = "--dry-run", "--path", repository.path / "web", "-n", namespace
    file = repository.path / "cluster/web.yaml"
    built = cluster.run("flux", "build", "kustomization", "web", "--kustomization-file", file, *flags).stdout
    objects = [each for each in yaml.safe_load_all(built) if each and each["kind"] != "GitRepository"]
    assert objects[0]["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] == "web"
    cluster.kubectl("apply", "--server-side", "--field-manager=kustomize-controller", "-f-", input=objects)

    def running():
        [pod] = cluster.get(f"/api/v1/namespaces/{namespace}/pods")["items"]
        assert all(each["ready"] for each in pod["status"].get("containerStatuses") or [{"ready": False}])
        live = apps.live("deployments", "web")
        return (
            pod["metadata"]["uid"],
            pod["status"]["containerStatuses"],
            live["metadata"]["uid"],
            live["spec"],
        )

    eventually(lambda: cluster.get(f"/api/v1/namespaces/{namespace}/pods")["items"])
    before = eventually(running)

    moved = tmp_path / "moved"
    where = "--checkout", repository.path, "--repo-url", repository.url, "--to", moved
    assert "1 whole" in forestay("import", *where, "--offline", "--manual", "--write").stdout
    cluster.kubectl("apply", "-f", moved / "applications")
    web = App(cluster, namespace, "web")
    web.reports("AwaitingSync")
    forestay("sync", "web", "--wait")
    web.patch(syncPolicy={"automated": True})

    revision = repository.commit({"web/old.yaml": None})
    web.refresh()
    web.synced(revision)
    eventually(lambda: apps.live("configmaps", "old") is None)
    assert apps.live("deployments", "web")["metadata"]["labels"].keys() & {"team"}
    assert "fluxcd" not in str(apps.live("deployments", "web")["metadata"])
    assert running() == before
