"""From files in Git, through the Renderer."""

from contextlib import nullcontext
from dataclasses import replace

import pytest

from forestay.api.limits import Limits
from forestay.delivery.failures import Retryable, Stalled
from forestay.delivery.model.layout import Layout
from forestay.delivery.render.config_sync.lost_folders import filled_folders
from tests.delivery.render.config_sync.building import (
    BY_CLUSTER,
    BY_CLUSTER_NAME,
    REPO,
    arranged,
    namespace,
    obj,
    placed,
    release_of,
    surroundings,
)
from tests.support.config_sync import ACME, acme_files


async def render(rendering, path, filled=frozenset(), **layout):
    order = replace(
        rendering.order(path=path),
        layout=Layout(is_root=True, **layout),
        surroundings=surroundings(filled_folders=filled),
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
        await arranged([release_of(files, secret_strings=["s3cret-one", "s3cret-two"])])


async def test_arranging_counts_toward_the_time_of_a_render():
    with pytest.raises(Retryable, match="render-seconds=1"):
        await arranged(
            [release_of({"a.yaml": namespace("a")})], limits=Limits(render_seconds=1), seconds_used=1
        )


HIERARCHY = {
    "system/repo.yaml": REPO,
    "cluster/role.yaml": obj("ClusterRole", "viewer"),
    "namespaces/a/ns.yaml": namespace("a"),
}


@pytest.mark.parametrize(
    ("folder", "slip"), [("namespaces", "namepsaces"), ("namespaces", "Namespaces"), ("cluster", "clusters")]
)
async def test_a_misspelt_folder_is_refused(rendering, repository, folder, slip):
    repository.commit({name.replace(folder, slip): body for name, body in HIERARCHY.items()})
    with pytest.raises(Stalled, match=f"there is no {folder}/, and {slip}/ is not read") as caught:
        await render(rendering, ".", format="hierarchy")
    assert caught.value.reason == "EmptyRender"
    assert len(placed(await render(rendering, ".", format="hierarchy", allow_empty=True))) == 1


@pytest.mark.parametrize(
    ("folder", "moved_to", "is_refused"),
    [
        ("namespaces", "tenants", True),
        ("namespaces", None, True),
        ("cluster", "global", True),
        ("cluster", None, False),
    ],
)
async def test_a_folder_that_was_in_use_may_not_vanish(rendering, repository, folder, moved_to, is_refused):
    repository.commit(HIERARCHY)
    filled = filled_folders([await render(rendering, ".", format="hierarchy")])
    repository.git(*(["mv", folder, moved_to] if moved_to else ["rm", "-r", folder]))
    repository.commit()
    assert len(placed(await render(rendering, ".", format="hierarchy"))) == 1
    with pytest.raises(Stalled, match=f"{folder}/ declares nothing now") if is_refused else nullcontext():
        await render(rendering, ".", filled, format="hierarchy")
