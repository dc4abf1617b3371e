"""The entries of `helmCharts`: their versions, credentials, values and limits."""

import json
import subprocess

import pytest
import yaml
from aiohttp import web

from forestay.delivery.model.generated_values import secrets_in, with_kept_values
from tests.support.rendering import chart_files, config_map, refusing
from tests.support.repository import Repository
from tests.support.source_servers import LOGIN

TOLD = "values: {{ toJson .Values | quote }}\nnamespace: {{ .Release.Namespace }}"
VERSIONS = ("1.2.0", "1.10.0+b", "2.0.0", "3.0.0-rc.1")


def listing(*entries, **more):
    return {"kustomization.yaml": {"helmCharts": list(entries), **more}}


@pytest.fixture
def published(server, helm, tmp_path):
    work = Repository(tmp_path / "work")
    files = [chart_files(each, "db", each, "version: {{ .Chart.Version }}") for each in VERSIONS]
    work.commit({name: content for each in files for name, content in each.items()})
    helm("package", *(work.path / each for each in VERSIONS), "--destination", server.folder)
    helm("repo", "index", server.folder)


@pytest.fixture
def same_as_kustomize(rendering, repository, tools):
    async def compare():
        command = [tools / "kustomize", "build", "--enable-helm", f"--helm-command={tools}/helm"]
        theirs = subprocess.run([*command, repository.path], capture_output=True, check=True).stdout
        ours = [each.body for each in (await rendering.release()).objects]
        assert ours == list(yaml.safe_load_all(theirs))
        return ours

    return compare


async def test_a_range_gets_the_highest_version_of_a_private_repository(
    rendering, repository, server, published
):
    server.private = True
    secret = rendering.add("Secret", "s", LOGIN | server.ca)
    source = {"chartRepositories": [{"name": "main", "url": server.url, "secretRef": secret}]}
    assert rendering.order(**source).source.references() == {("Secret", "s")}
    entry = {"name": "db", "repo": server.url}
    asked = {"a": {"version": "^1"}, "b": {"version": "1.2"}, "c": {}, "d": {"devel": True}}
    repository.commit(listing(*(entry | {"releaseName": name} | more for name, more in asked.items())))
    await rendering.failure("NotAllowed", permit=refusing("index"), **source)
    assert not server.requests
    found = [each.body["data"]["version"] for each in (await rendering.release(**source)).objects]
    assert found == ["1.10.0+b", "1.2.0", "2.0.0", "3.0.0-rc.1"]
    for version, reason in (("^9", "RevisionNotFound"), ("newest", "InvalidManifest")):
        repository.commit(listing(entry | {"version": version}))
        assert version in await rendering.failure(reason, **source)


async def test_a_range_reads_every_page_of_a_registrys_tags(
    rendering, repository, server, registry, published, helm
):
    async def pages(request):
        if request.path.endswith("/tags/list"):
            if request.query:
                return web.json_response({"tags": ["1.10.0_b", "2.0.0"]})
            more = {"Link": f'<{request.path}?last=a>; rel="next"'}
            return web.json_response({"tags": ["1.2.0", "latest", "1.3.0-01"]}, headers=more)
        return None

    helm("push", "--plain-http", server.folder / "db-1.10.0+b.tgz", f"oci://{registry}/ranges")
    server.registry, server.intercept = registry, pages
    trust = rendering.add("Secret", "s", server.ca)
    front = f"{server.url}/ranges".replace("https", "oci")
    for url in (front, f"oci://{registry}/ranges"):
        repository.commit(listing({"name": "db", "repo": url, "version": "1.x"}))
        release = await rendering.release(chartRepositories=[{"name": "a", "url": front, "secretRef": trust}])
        assert release.objects[0].body["data"] == {"version": "1.10.0+b"}


async def test_a_base_is_rendered_for_the_namespace_of_each_overlay(repository, same_as_kustomize):
    overlays = {
        f"{name}/kustomization.yaml": {"resources": ["../middle"], "namespace": name, "namePrefix": name}
        for name in "abc"
    }
    repository.commit(
        chart_files("base/charts/web", template=TOLD)
        | {"base/charts/web/values.yaml": "{}"}
        | {"base/kustomization.yaml": {"helmCharts": [{"name": "web", "releaseName": "my"}]}}
        | {
            "middle/kustomization.yaml": {"resources": ["../base", "a.yaml"]},
            "middle/a.yaml": config_map("x"),
        }
        | overlays
        | {"kustomization.yaml": {"resources": list("abc")}}
    )
    told = {each["data"].get("namespace") for each in await same_as_kustomize()}
    assert told == {"a", "b", "c", None}


async def test_names_and_values_are_those_that_kustomize_gives(rendering, repository, same_as_kustomize):
    entry = {"name": "web", "namespace": "there", "valuesInline": {"a": 1, "c": 1}}
    nulls = entry | {"valuesInline": {"a": None, "b": {"c": None}, "d": None, "e": None}}
    repository.commit(
        chart_files("charts/web", template=TOLD)
        | {"charts/web/values.yaml": "{a: 0, b: {c: 0, d: 0}}", "v.yaml": "{a: 2, d: 2}"}
        | {"nulls.yaml": "{a: null, b: {d: null}, c: null}"}
        | listing(
            entry | {"nameTemplate": "named", "valuesMerge": "merge"},
            nulls | {"releaseName": "nulls"},
            nulls | {"releaseName": "over-a-file", "valuesFile": "v.yaml"},
            nulls | {"releaseName": "under-a-file", "valuesFile": "v.yaml", "valuesMerge": "merge"},
            entry | {"releaseName": "over-nulls", "valuesFile": "nulls.yaml"},
            entry | {"releaseName": "under-nulls", "valuesFile": "nulls.yaml", "valuesMerge": "merge"},
            nulls | {"releaseName": "replaced", "valuesMerge": "replace"},
        )
    )
    named, *_ = await same_as_kustomize()
    assert json.loads(named["data"]["values"]) == {"a": 0, "b": {"c": 0, "d": 0}, "c": 1}
    repository.commit(listing(entry | {"nameTemplate": "a-{{ randAlpha 5 }}"}))
    assert "set releaseName" in await rendering.failure("SourceRefused")


async def test_the_charts_of_one_render_share_its_limits(rendering, repository):
    entries = [{"name": "web", "releaseName": name} for name in "abc"]
    repository.commit(chart_files("charts/web") | listing(*entries))
    rendering.restart(render_objects=3)
    assert len((await rendering.release()).objects) == 3
    rendering.restart(render_objects=2)
    assert "helmCharts: web: the render has more objects" in await rendering.failure("LimitExceeded")


async def test_a_component_of_a_chart_keeps_the_passwords_of_its_own_charts(rendering, repository):
    component = listing({"name": "web", "releaseName": "added"}, kind="Component")["kustomization.yaml"]
    repository.commit(
        chart_files()
        | chart_files("extra/charts/web", template="password: {{ randAlphaNum 20 }}")
        | {"extra/kustomization.yaml": component}
    )
    source = {"chart": {"path": "chart"}, "kustomize": {"components": ["extra"]}}
    first = await rendering.release(**source)
    assert len(first.objects) == 2
    assert (await rendering.release(known=[first], **source)).objects == first.objects
    assert not (await rendering.release(known=[first], chart={"path": "chart"})).listed_charts


async def test_a_charts_kube_version_is_judged_by_the_entrys_or_else_the_clusters(rendering, repository):
    repository.commit(chart_files("charts/web", kubeVersion="~1.30.0") | listing({"name": "web"}))
    assert "helmCharts: web" in await rendering.failure("Incompatible")
    repository.commit(listing({"name": "web", "kubeVersion": "1.30"}))
    assert (await rendering.release()).listed_charts[0].kube_version is None
    repository.commit({"kustomization.yaml": "helmCharts: [{name: web, kubeVersion: 1.30}]"})
    assert "kubeVersion" in await rendering.failure("InvalidManifest")


async def test_a_kept_password_outlasts_the_next_render(rendering, repository):
    template = (
        "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: {{ randAlpha 7 | quote }} }}"
    )
    repository.commit(
        chart_files("charts/web")
        | {"charts/web/templates/map.yaml": template}
        | listing({"name": "web"}, namePrefix="my-")
    )
    first = await rendering.release()
    [ref] = secrets_in([first], "shop")
    kept = {ref: {"a": b"known"}}
    stored = with_kept_values(first, kept, "shop")
    assert secrets_in([stored], "shop") == kept
    assert secrets_in([await rendering.release(known=[stored])], "shop") == kept
