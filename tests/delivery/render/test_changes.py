"""`source.kustomize`, `helmCharts`, and the files with which Argo CD overrides a source."""

import json
import subprocess

import pytest
import yaml

from forestay.delivery.model.hook_events import with_events
from tests.support.rendering import chart_files, config_map, names, refusing
from tests.support.repository import Repository

POD = {"metadata": {}, "spec": {"containers": [{"name": "web", "image": "nginx:1"}]}}
WEB = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": POD}}
COMPONENT = {
    "extra/kustomization.yaml": {"kind": "Component", "resources": ["a.yaml"]},
    "extra/a.yaml": config_map("added"),
}
PAUSE = "- {op: add, path: /spec/paused, value: true}"
CHANGES = {
    "patches": [{"target": {"kind": "Deployment"}, "patch": PAUSE}],
    "images": [{"name": "nginx", "newTag": "2"}],
    "replicas": [{"name": "web", "count": 4}],
    "namePrefix": "a-",
    "nameSuffix": "-z",
    "namespace": "there",
    "labels": [{"pairs": {"team": "shop"}, "includeTemplates": True}],
    "annotations": {"note": "1"},
}
RANDOM = "password: {{ randAlphaNum 20 }}"


def image_of(body):
    return body["spec"]["template"]["spec"]["containers"][0]["image"]


def hook(event):
    return config_map("hook", event=event) | {
        "metadata": {"name": "hook", "annotations": {"helm.sh/hook": event}}
    }


@pytest.mark.parametrize("form", ["plain", "kustomization", "chart"])
async def test_every_change_applies_to_every_form(rendering, repository, form):
    files = {
        "plain": {"app/web.yaml": WEB},
        "kustomization": {
            "app/web.yaml": WEB,
            "app/kustomization.yaml": "resources: [web.yaml]\nnamePrefix: b-",
        },
        "chart": {
            "app/templates/web.yaml": WEB,
            "app/Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}",
        },
    }
    repository.commit(files[form] | COMPONENT)
    source, up = ({"chart": {"path": "app"}}, "") if form == "chart" else ({"path": "app"}, "../")
    release = await rendering.release(kustomize=CHANGES | {"components": [f"{up}extra"]}, **source)
    assert (sorted(names(release)), release.warnings) == (["a-added-z", "a-web-z"], [])
    [web] = [each for each in release.objects if each.body["kind"] == "Deployment"]
    marks = {"labels": {"team": "shop"}, "annotations": {"note": "1"}}
    assert web.body["metadata"] == {"name": "a-web-z", "namespace": "there", **marks}
    spec = web.body["spec"]
    assert (image_of(web.body), spec["replicas"], spec["paused"]) == ("nginx:2", 4, True)
    assert spec["template"]["metadata"] == marks
    assert "web.yaml" in web.file


async def test_hooks_are_changed_too_and_the_chart_is_not_rendered_again(rendering, repository):
    hooks = {"chart/templates/hooks.yaml": [hook("pre-install"), hook("pre-upgrade")]}
    repository.commit(chart_files(template=RANDOM) | hooks)
    first = await rendering.release(chart={"path": "chart"}, kustomize={"namePrefix": "a-"})
    assert sorted((each.body["metadata"]["name"], each.body["data"]["event"]) for each in first.hooks) == [
        ("a-hook", "pre-install"),
        ("a-hook", "pre-upgrade"),
    ]
    for source, name in (({"kustomize": {"namePrefix": "b-"}}, "b-app-web"), ({}, "app-web")):
        again = await rendering.release(chart={"path": "chart"}, known=[first], **source)
        assert (names(again), again.objects[0].body["data"]) == ([name], first.objects[0].body["data"])


async def test_a_patch_can_make_a_hook_of_an_object_and_an_object_of_a_hook(rendering, repository):
    repository.commit(chart_files() | {"chart/templates/hook.yaml": hook("pre-install")})
    patches = [
        {"patch": yaml.safe_dump(config_map(name) | {"metadata": {"name": name, "annotations": marks}})}
        for name, marks in (("hook", {"helm.sh/hook": None}), ("app-web", {"helm.sh/hook": "post-install"}))
    ]
    release = await rendering.release(chart={"path": "chart"}, kustomize={"patches": patches})
    events = {manifest.body["metadata"]["name"]: events for manifest, events in with_events(release)}
    assert events == {"hook": None, "app-web": {"post-install"}}


async def test_a_chart_for_another_kubernetes_is_refused_before_it_is_changed(rendering, repository):
    repository.commit(chart_files(kubeVersion="<1.20.0"))
    message = await rendering.failure("Incompatible", chart={"path": "chart"}, kustomize=CHANGES)
    assert 'needs kubeVersion "<1.20.0"' in message


async def test_a_patch_need_fit_only_one_release_of_a_file(rendering, repository):
    listed = {"apiVersion": "v1", "releases": [{"name": name, "chart": "./chart"} for name in ("one", "two")]}
    repository.commit(chart_files(template="a: b") | {"all.yaml": listed})
    patches = [{"patch": yaml.safe_dump(config_map("two-web", a="patched"))}]
    releases = await rendering.releases(releaseFile="all.yaml", kustomize={"patches": patches})
    assert [[each.body["data"]["a"] for each in r.objects] for r in releases] == [["b"], ["patched"]]


async def test_a_patch_that_matches_nothing_is_reported(rendering, repository):
    repository.commit({"a.yaml": [WEB, config_map("gone")]})
    delete = yaml.safe_dump(config_map("any") | {"$patch": "delete"})
    patches = [{"target": {"name": "gone"}, "patch": delete}, {"target": {"name": "wbe"}, "patch": PAUSE}]
    release = await rendering.release(kustomize={"patches": patches})
    assert [each.body for each in release.objects] == [WEB]
    assert release.warnings == ["source.kustomize.patches[1] changes nothing: no object matches name: wbe"]
    untargeted = [{"patch": yaml.safe_dump(config_map("absent"))}]
    assert "absent" in await rendering.failure("RenderFailed", kustomize={"patches": untargeted})


async def test_helm_charts_give_what_kustomize_gives(rendering, repository, tools):
    template = "values: {{ toJson .Values | quote }}\nnamespace: {{ .Release.Namespace }}"
    entry = {"name": "web", "valuesFile": "v.yaml", "valuesInline": {"b": 2, "c": 2}, "namespace": "there"}
    entries = [entry | {"releaseName": way, "valuesMerge": way} for way in ("override", "merge", "replace")]
    entries.append(entry | {"additionalValuesFiles": ["more.yaml"], "includeCRDs": True})
    entries.append({"name": "web", "releaseName": "unplaced"})
    files = (
        chart_files("charts/web", template=template)
        | {"charts/web/crds/a.yaml": config_map("in-crds"), "charts/web/values.yaml": "d: 0"}
        | {"v.yaml": "{a: 1, b: 1}", "more.yaml": "c: 3"}
        | {"kustomization.yaml": {"helmCharts": entries, "namePrefix": "x-", "namespace": "inner"}}
    )
    top = {"kustomization.yaml": {"resources": ["app"], "namespace": "outer"}}
    repository.commit(top | {f"app/{name}": content for name, content in files.items()})
    command = [tools / "kustomize", "build", "--enable-helm", f"--helm-command={tools}/helm", repository.path]
    theirs = subprocess.run(command, capture_output=True, check=True).stdout
    assert [each.body for each in (await rendering.release()).objects] == list(yaml.safe_load_all(theirs))


async def test_helm_charts_are_fetched_under_the_policies(rendering, repository, server, tools, tmp_path):
    work = Repository(tmp_path / "work")
    work.commit(chart_files(name="db", template=RANDOM) | {"chart/templates/hook.yaml": hook("pre-install")})
    for arguments in (
        ["package", work.path / "chart", "-d", server.folder],
        ["repo", "index", server.folder],
    ):
        subprocess.run([tools / "helm", *arguments], capture_output=True, check=True)
    entry = {"name": "db", "repo": server.url, "version": "1.0.0", "releaseName": "my"}
    repository.commit({"kustomization.yaml": {"helmCharts": [entry]}})
    source = {"repoURL": server.publish(repository), "secretRef": rendering.add("Secret", "ca", server.ca)}
    assert "index.yaml" in await rendering.failure("NotAllowed", permit=refusing("index"), **source)
    assert not server.count("index")
    first = await rendering.release(**source)
    assert names(first) == ["hook", "my-db"]
    assert f"{server.url}/index.yaml" in first.urls
    repository.commit({"README": "A commit must not make a new password."})
    assert (await rendering.release(known=[first], **source)).objects == first.objects
    repository.commit(
        {"kustomization.yaml": {"helmCharts": [{"name": "db"}], "helmGlobals": {"chartHome": ".."}}}
    )
    assert "leads out of the repository" in await rendering.failure("SourceRefused", **source)


@pytest.mark.parametrize("name", [".argocd-source-app", ".argocd-source-argocd_app"])
async def test_argo_cds_overrides_change_a_kustomization(rendering, repository, name):
    repository.commit(
        {
            "web.yaml": WEB,
            "kustomization.yaml": "resources: [web.yaml]\nimages: [{name: nginx, newTag: old}]",
            ".argocd-source.yaml": "kustomize: {namePrefix: a-, images: ['nginx:2']}",
            f"{name}.yaml": "kustomize:\r\n  images: ['nginx=localhost:5000/web:3']\r\n".encode("utf-16"),
            ".argocd-source-other.yaml": "kustomize: {namePrefix: wrong-}",
        }
    )
    release = await rendering.release()
    assert (names(release), image_of(release.objects[0].body)) == (["a-web"], "localhost:5000/web:3")


async def test_argo_cds_parameters_are_set_as_helm_sets_them(rendering, repository, tools):
    given = {"image.tag": "1.10", "list[1].a": "007", r"a\.b": "true", "count": "12", "set": "{x,2}"}
    parameters = [{"name": name, "value": value} for name, value in given.items()]
    parameters.append({"name": "text", "value": "12", "forcestring": True})
    overrides = {"helm": {"parameters": parameters, "valueFiles": ["v.yaml"], "releaseName": "my"}}
    repository.commit(
        chart_files() | {"chart/.argocd-source.yaml": overrides, "chart/v.yaml": "list: [1, {b: 2}]"}
    )
    flags = [*(f"--set={name}={value}" for name, value in given.items()), "--set-string=text=12"]
    command = [tools / "helm", "template", "my", ".", "-f", "v.yaml", *flags]
    theirs = subprocess.run(command, cwd=repository.path / "chart", capture_output=True, check=True)
    [made] = (await rendering.release(chart={"path": "chart"})).objects
    assert made.body == yaml.safe_load(theirs.stdout)
    assert json.loads(made.body["data"]["values"])["list"] == [1, {"a": "007", "b": 2}]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("plugin: {name: x}", "plugin is not supported"),
        ("helm: {parameters: [{name: a, value: b}]}", "helm.parameters is not supported"),
        ("directory: {jsonnet: {libs: [a]}}", "directory.jsonnet"),
        ("kustomize: {images: 3}", "kustomize.images must be"),
        ("kustomize: {patches: [{patch: a, target: {nmae: b}}]}", "target.nmae"),
        ("[]", "must be a mapping"),
    ],
)
async def test_an_override_that_cannot_be_applied_is_refused(rendering, repository, text, named):
    repository.commit({"web.yaml": WEB, ".argocd-source.yaml": text})
    message = await rendering.failure("SourceRefused")
    assert "in .argocd-source.yaml" in message and named in message
