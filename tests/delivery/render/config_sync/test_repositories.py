"""From files in Git, through the Renderer."""

import asyncio
from dataclasses import replace

import pytest

from forestay.api.limits import Limits
from forestay.delivery.failures import Retryable, Stalled
from forestay.delivery.render.config_sync.layout import Layout
from forestay.delivery.render.job import Job
from tests.delivery.render.config_sync.building import (
    BY_CLUSTER,
    BY_CLUSTER_NAME,
    REPO,
    arrangement,
    namespace,
    obj,
    placed,
    release_of,
    surroundings,
)
from tests.support.config_sync import ACME, acme_files


async def render(rendering, path, **layout):
    order = replace(
        rendering.order(path=path), layout=Layout(is_root=True, **layout), surroundings=surroundings()
    )
    [release] = await rendering.renderer.render(order, await rendering.renderer.resolve(order, 0), ())
    return release


async def test_acme(rendering, repository, corpus):
    repository.commit(acme_files(corpus))
    release = await render(rendering, "acme", format="hierarchy")
    inside = {f"{name.replace('/', f'/{space}/')}" for space, names in ACME.items() for name in names}
    assert set(placed(release)) == inside | {f"Namespace/{name}" for name in ACME} | {
        "ClusterRole/acme-admin",
        "ClusterRole/namespace-viewer",
        "ClusterRole/rbac-viewer",
        "ClusterRoleBinding/namespace-viewers",
        "ClusterRoleBinding/rbac-viewers",
    }
    assert len(release.objects) == len(placed(release))


@pytest.mark.parametrize("path", [".", "config/", "./a:b/c"])
async def test_a_hierarchy_reads_only_its_four_folders(rendering, repository, path):
    files = {
        "system/repo.yaml": REPO,
        "system/README.md": "# Notes",
        "namespaces/a/ns.yaml": namespace("a"),
        "namespaces/a/docs/notes.txt": "no object, so no subfolder",
        "namespaces/a/setters.yaml": {
            "metadata": {"annotations": {"config.kubernetes.io/local-config": "true"}}
        },
        "ci/pipeline.yaml": "not: [yaml",
        "kustomization.yaml": {"resources": ["absent.yaml"]},
        "cluster.yaml": obj("ClusterRole", "stray"),
    }
    repository.commit({f"{path}/{name}": content for name, content in files.items()})
    assert set(placed(await render(rendering, path, format="hierarchy"))) == {"Namespace/a"}


async def test_a_folder_that_leads_out_is_refused_and_not_taken_for_empty(rendering, repository):
    (repository.path / "namespaces").symlink_to("../elsewhere")
    repository.commit({"system/repo.yaml": REPO})
    with pytest.raises(Stalled, match="leads out of the repository"):
        await render(rendering, ".", format="hierarchy")


async def test_a_folder_that_is_no_hierarchy_says_so(rendering, repository):
    repository.commit({"config/a.yaml": obj("ConfigMap", "a")})
    with pytest.raises(Stalled, match=r"^config/system/: a hierarchy needs a Repo .* check source\.path"):
        await render(rendering, "config", format="hierarchy")


async def test_selectors_apply_to_what_kustomize_builds(rendering, repository):
    kustomization = {"resources": ["a.yaml"], "commonAnnotations": {BY_CLUSTER_NAME: "here"}}
    repository.commit({"kustomization.yaml": kustomization, "a.yaml": obj("ConfigMap", "a")})
    assert set(placed(await render(rendering, ".", cluster_name="here"))) == {"ConfigMap/a"}
    assert placed(await render(rendering, ".", cluster_name="there")) == {}


async def test_a_refusal_hides_what_a_chart_took_from_a_secret():
    files = {"a.yaml": obj("ConfigMap", "of-s3cret-one", {BY_CLUSTER: "s3cret-two"})}
    with pytest.raises(Stalled, match=r'ConfigMap of-\*\*\*: .* the ClusterSelector "\*\*\*"'):
        await arrangement().of([release_of(files, secret_strings=["s3cret-one", "s3cret-two"])])


async def test_arranging_counts_toward_the_time_of_a_render():
    limits = Limits(render_seconds=1)
    job = Job(None, None, limits, asyncio.Semaphore(), None, _seconds=1)
    with pytest.raises(Retryable, match="render-seconds=1"):
        await replace(arrangement(), working=job.working).of([release_of({"a.yaml": namespace("a")})])
