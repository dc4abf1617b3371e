import pytest

from tests.support.rendering import chart_files, config_map, names

ARGO_CD = {"argocd.argoproj.io/hook": "PostDelete"}
HELM = {"helm.sh/hook": "post-delete"}
KUSTOMIZATION = {"kustomization.yaml": {"resources": ["wipe.yaml"]}}


def wipe(annotations):
    return config_map("wipe") | {"metadata": {"name": "wipe", "annotations": annotations}}


@pytest.mark.parametrize("more", [{}, KUSTOMIZATION])
@pytest.mark.parametrize(
    "annotations",
    [ARGO_CD, HELM, ARGO_CD | HELM, {"helm.sh/hook": "test"}, {"argocd.argoproj.io/hook": "Skip"}],
)
async def test_a_hook_outside_a_chart_is_refused_by_name(rendering, repository, annotations, more):
    repository.commit({"wipe.yaml": wipe(annotations)} | more)
    message = await rendering.failure("InvalidManifest")
    assert "ConfigMap wipe is a" in message
    assert any(f"{key}: {value}" in message for key, value in annotations.items())


async def test_a_chart_may_mark_a_hook_for_both_tools_but_not_for_argo_cd_alone(rendering, repository):
    repository.commit(chart_files() | {"chart/templates/wipe.yaml": wipe(ARGO_CD | HELM)})
    release = await rendering.release(chart={"path": "chart"})
    assert (names(release), len(release.hooks)) == (["app-web"], 1)
    repository.commit({"chart/templates/wipe.yaml": wipe(ARGO_CD)})
    message = await rendering.failure("InvalidManifest", chart={"path": "chart"})
    assert "chart/templates/wipe.yaml: ConfigMap wipe is a hook of Argo CD" in message


async def test_annotations_that_make_no_hook_are_left_alone(rendering, repository):
    harmless = {"helm.sh/hook": "crd-install", "argocd.argoproj.io/hook-delete-policy": "HookSucceeded"}
    repository.commit({"wipe.yaml": wipe(harmless)})
    assert names(await rendering.release()) == ["wipe"]
