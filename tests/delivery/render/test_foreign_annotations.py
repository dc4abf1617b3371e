import pytest

from tests.delivery.building import desired
from tests.support.rendering import chart_files, config_map

ARGO = "argocd.argoproj.io"
KUSTOMIZATION = {"kustomization.yaml": {"resources": ["wipe.yaml"]}}


def wipe(annotations, **naming):
    return config_map("") | {"metadata": (naming or {"name": "wipe"}) | {"annotations": annotations}}


def hooks_of(release):
    return {hook.ref.name: sorted(hook.events) for hook in desired(release).hooks}


@pytest.mark.parametrize("more", [{}, KUSTOMIZATION])
@pytest.mark.parametrize("annotations", [{f"{ARGO}/hook": "PostDelete"}, {"helm.sh/hook": "post-delete"}])
async def test_a_hook_outside_a_chart_is_a_hook(rendering, repository, annotations, more):
    repository.commit({"wipe.yaml": wipe(annotations)} | more)
    assert hooks_of(await rendering.release()) == {"wipe": ["PostDelete"]}


async def test_a_chart_s_test_that_argo_cd_would_run_is_kept(rendering, repository):
    smoke = wipe({f"{ARGO}/hook": "PostSync", "helm.sh/hook": "test"})
    repository.commit(chart_files() | {"chart/templates/wipe.yaml": smoke})
    assert hooks_of(await rendering.release(chart={"path": "chart"})) == {"wipe": ["PostSync"]}


@pytest.mark.parametrize(
    ("folder", "more", "source"),
    [
        ("", {}, {}),
        ("", {"kustomization.yaml": {"resources": ["a.yaml", "b.yaml"]}}, {}),
        ("chart/templates/", chart_files(), {"chart": {"path": "chart"}}),
    ],
    ids=["plain", "kustomize", "chart"],
)
async def test_hooks_may_share_a_generate_name(rendering, repository, folder, more, source):
    nameless = wipe({f"{ARGO}/hook": "PreSync"}, generateName="migrate-")
    other = nameless | {"data": {"step": "two"}}
    repository.commit({f"{folder}a.yaml": nameless, f"{folder}b.yaml": other} | more)
    found = hooks_of(await rendering.release(**source))
    assert found == {"migrate-xxxxx": ["PreSync"], "migrate-xxxxx2": ["PreSync"]}


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        (f"{ARGO}/hook", "presync", "presync is unknown; remove it, or use one of PostSync, PreSync"),
        (f"{ARGO}/hook-delete-policy", "Always", "Always is unknown"),
        (f"{ARGO}/sync-options", "Validate=false, Prune=flase", "Prune=flase is unknown"),
        (f"{ARGO}/sync-options", "ServerSideApply=false", "ServerSideApply=false is refused"),
        (f"{ARGO}/compare-options", "IgnoreAll", "IgnoreAll is unknown"),
        ("kustomize.toolkit.fluxcd.io/force", "yes", "yes is unknown; remove it, or use one of enabled"),
        ("helm.sh/hook", "pre-instal", "pre-instal is unknown"),
    ],
)
async def test_a_value_without_an_effect_is_refused_by_name(rendering, repository, key, value, words):
    repository.commit({"wipe.yaml": wipe({key: value})})
    assert f"wipe.yaml:1: ConfigMap wipe: {key}: {words}" in await rendering.failure("InvalidManifest")


@pytest.mark.parametrize("more", [{}, KUSTOMIZATION])
async def test_a_nameless_hook_takes_variables_and_a_name_prefix(rendering, repository, more):
    text = f"""
apiVersion: v1
kind: ConfigMap
metadata:
  generateName: wipe-
  annotations: {{{ARGO}/hook: PreSync}}
immutable: ${{FROZEN}}
data: {{code: "${{CODE}}"}}
"""
    repository.commit({"wipe.yaml": text} | more)
    variables = {"CODE": "004", "FROZEN": "true"}
    [hook] = desired(await rendering.release(variables=variables, kustomize={"namePrefix": "eu-"})).hooks
    assert (hook.ref.name, hook.body["immutable"], hook.body["data"]) == (
        "eu-wipe-xxxxx",
        True,
        {"code": "004"},
    )
