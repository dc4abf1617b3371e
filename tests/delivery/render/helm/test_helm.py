import base64
import json
import subprocess
from dataclasses import replace

import pytest

from forestay.api.errors import StatusError
from forestay.delivery.render.compatibility import Incompatible
from forestay.delivery.render.order import Capabilities, Numbering
from tests.support.rendering import chart_files, config_map, names

CHART = {"path": "chart"}
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "widgets.example.org"},
    "spec": {
        "group": "example.org",
        "names": {"kind": "Widget"},
        "versions": [{"name": "v1", "served": True}],
    },
}


def hook(name, events):
    return config_map(name) | {"metadata": {"name": name, "annotations": {"helm.sh/hook": events}}}


def data(release):
    return release.objects[-1].body["data"]


async def test_values_merge_in_order(rendering, repository):
    repository.commit(
        chart_files()
        | {
            "chart/values.yaml": {"all": dict.fromkeys("abcdef", "chart"), "dropped": 1},
            "one.yaml": {"all": dict.fromkeys("bcdef", "one"), "dropped": None},
            "two.yaml": {"all": dict.fromkeys("cdef", "two")},
        }
    )
    sources = [
        rendering.add("ConfigMap", "c", {"values.yaml": "all: {d: map, e: map, f: map}"})
        | {"kind": "ConfigMap"},
        rendering.add("Secret", "s", {"k": "all: {e: secret, f: secret}"}) | {"kind": "Secret", "key": "k"},
        {"kind": "Secret", "name": "absent", "optional": True},
    ]
    inline = {"all": {"f": "inline"}, "strings": ["y", "1e3", "😀\u2028"]}
    release = await rendering.release(
        chart=CHART | {"values": ["one.yaml", "two.yaml"], "valuesFrom": sources, "inlineValues": inline}
    )
    winners = dict(zip("abcdef", ["chart", "one", "two", "map", "secret", "inline"], strict=True))
    assert json.loads(data(release)["values"]) == {"all": winners, "strings": inline["strings"]}
    assert release.secret_strings == ["secret"]


async def test_values_that_cannot_be_read(rendering, repository, tmp_path):
    (tmp_path / "outside.yaml").write_text("a: 1")
    (repository.path / "link.yaml").symlink_to(tmp_path / "outside.yaml")
    repository.commit(chart_files() | {"broken.yaml": "a: 1\n b: 2\n", "list.yaml": "- a"})
    secret = rendering.add("Secret", "s", {"values.yaml": "a: *hunter2"}) | {"kind": "Secret"}
    for options, reason, part in [
        ({"values": ["nope.yaml"]}, "PathNotFound", "nope.yaml"),
        ({"values": ["broken.yaml"]}, "InvalidManifest", "broken.yaml:2"),
        ({"values": ["list.yaml"]}, "InvalidManifest", "must be a mapping"),
        ({"values": ["link.yaml"]}, "SourceRefused", "leads out"),
        ({"valuesFrom": [secret]}, "InvalidManifest", "Secret shop/s, values.yaml:1"),
        ({"valuesFrom": [secret | {"key": "k"}]}, "ReferenceNotFound", "Secret shop/s has no key k"),
        ({"valuesFrom": [secret | {"name": "t"}]}, "ReferenceNotFound", "Secret shop/t does not exist"),
    ]:
        message = await rendering.failure(reason, chart=CHART | options)
        assert part in message
        assert "hunter2" not in message


async def test_a_failing_chart_is_quoted_without_its_secrets(rendering, repository):
    repository.commit(
        chart_files(template='{{ fail (cat "bad" .Values.key (b64enc .Values.key) .Values.pin) }}')
    )
    secret = rendering.add("Secret", "s", {"values.yaml": "key: hunter2\npin: 12345670"}) | {"kind": "Secret"}
    message = await rendering.failure("RenderFailed", chart=CHART | {"valuesFrom": [secret]})
    assert "templates/map.yaml:6" in message
    assert message.endswith("bad *** *** ***")
    assert base64.b64encode(b"hunter2").decode() not in message


async def test_crds_hooks_and_subcharts(rendering, repository):
    hooks = [hook("before", "pre-install, test"), hook("test", "test"), hook("old", "test-success")]
    repository.commit(
        chart_files(template='widgets: "{{ .Capabilities.APIVersions.Has "example.org/v1/Widget" }}"')
        | chart_files("chart/charts/db", "db", "2.0.0")
        | {"chart/crds/widget.yaml": CRD, "chart/templates/hooks.yaml": hooks}
    )
    release = await rendering.release(chart=CHART | {"release": "mine"})
    assert (release.name, names(release)) == ("mine", ["widgets.example.org", "mine-db", "mine-web"])
    files = ["chart/crds/widget.yaml", "chart/charts/db/templates/map.yaml", "chart/templates/map.yaml"]
    assert [manifest.file for manifest in release.objects] == files
    assert [manifest.body for manifest in release.hooks] == hooks[:1]
    assert [(chart.name, chart.version) for chart in release.charts] == [("web", "1.0.0"), ("db", "2.0.0")]
    assert data(release) == {"widgets": "true"}


async def test_a_misspelt_hook_is_not_dropped_silently(rendering, repository):
    repository.commit(chart_files() | {"chart/templates/hook.yaml": hook("a", "pre-instal")})
    assert "pre-instal" in await rendering.failure("InvalidManifest", chart=CHART)


async def test_what_a_chart_is_told(rendering, repository):
    facts = (
        '.Release.Namespace .Release.IsUpgrade .Capabilities.KubeVersion.Version (getHostByName "localhost")'
    )
    facts += ' (.Capabilities.APIVersions.Has "example.com/v1/Thing")'
    template = f"facts: {{{{ list {facts} | toJson | quote }}}}"
    repository.commit(chart_files(template=template))
    for installed in ([], ["app"]):
        release = await rendering.release(chart=CHART, installed=installed)
        assert json.loads(data(release)["facts"]) == ["shop", bool(installed), "v1.34.3", "", True]


@pytest.mark.parametrize("versions", [">=1.99.0", "1.20 - 1.33", "~1.33 || ^2", "no range"])
async def test_a_chart_for_another_kubernetes_is_incompatible(rendering, repository, versions):
    repository.commit(chart_files(kubeVersion=versions))
    message = await rendering.failure("Incompatible", chart=CHART)
    assert f'web 1.0.0 needs kubeVersion "{versions}", and the cluster is v1.34.3' in message


async def test_a_stored_render_is_judged_again_when_the_cluster_has_another_version(rendering, repository):
    revision = repository.commit(
        chart_files(kubeVersion="1.34.x") | chart_files("chart/charts/old", "old", kubeVersion="<1.0")
    )
    known = await rendering.release(chart=CHART)
    assert known.kube_version == "1.34.x"
    upgraded = replace(rendering.order(chart=CHART), capabilities=Capabilities("v1.35.0", ()))
    with pytest.raises(Incompatible, match=r"the cluster is v1\.35\.0"):
        await rendering.renderer.render(upgraded, revision, [known])


async def test_a_chart_is_rendered_again_only_when_its_files_or_values_change(rendering, repository):
    chart = CHART | {"values": ["values.yaml"]}
    files = chart_files(template="password: x{{ randAlphaNum 20 }}")
    repository.commit(files | {"values.yaml": "a: 1", "chart/.helmignore": "*.md\ndocs/\n"})
    first = await rendering.release(chart=chart)
    repository.commit(
        {"other": "x", "chart/README.md": "x", "chart/docs/a": "x", "values.yaml": "a: 1 # note"}
    )
    assert await rendering.release(chart=chart, known=[first], installed=["app"]) is first
    changed = [await rendering.release(chart=chart | {"inlineValues": {"a": 2}}, known=[first])]
    changed.append(await rendering.release(chart=chart | {"release": "other"}, known=[first]))
    repository.commit({"chart/files/a": "x"})
    changed.append(await rendering.release(chart=chart, known=[first]))
    assert len({data(release)["password"] for release in [first, *changed]}) == 4


async def test_a_charts_links_must_stay_in_the_repository(rendering, repository, tmp_path):
    repository.commit(chart_files(template='text: {{ .Files.Get "link" }}') | {"shared": "inside"})
    (repository.path / "chart/link").symlink_to("../shared")
    repository.commit()
    assert data(await rendering.release(chart=CHART)) == {"text": "inside"}
    (repository.path / "chart/out").symlink_to(tmp_path)
    repository.commit()
    assert "chart/out leads out" in await rendering.failure("SourceRefused", chart=CHART)


@pytest.mark.parametrize("key", ["$ref", "$schema"])
async def test_a_schema_may_not_load_other_documents(rendering, repository, server, key):
    repository.commit(chart_files() | chart_files("chart/charts/db", "db"))
    for target in (f"{server.url}/schema.json", "other.json"):
        repository.commit({"chart/charts/db/values.schema.json": json.dumps({"allOf": [{key: target}]})})
        assert "db/values.schema.json" in await rendering.failure("SourceRefused", chart=CHART)
    assert server.requests == []


async def test_a_schema_of_its_own_is_enforced(rendering, repository):
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "definitions": {"count": {"type": "integer"}},
        "properties": {"replicas": {"$ref": "#/definitions/count"}},
    }
    repository.commit(chart_files() | {"chart/values.schema.json": json.dumps(schema)})
    assert "replicas" in await rendering.failure(
        "RenderFailed", chart=CHART | {"inlineValues": {"replicas": "x"}}
    )
    assert "Chart.yaml is not in" in await rendering.failure("PathNotFound", chart={"path": "."})


async def test_what_a_chart_parses_out_of_a_secret_is_masked(rendering, repository):
    repository.commit(chart_files(template="{{ fail (fromJson .Values.login).password }}"))
    values = json.dumps({"login": json.dumps({"password": "hunter2"}), "broken": "a: [b"})
    secret = rendering.add("Secret", "s", {"values.yaml": values}) | {"kind": "Secret"}
    assert (await rendering.failure("RenderFailed", chart=CHART | {"valuesFrom": [secret]})).endswith(": ***")


async def test_a_chart_may_insist_on_the_kinds_of_its_own_crds(rendering, repository):
    has = '.Capabilities.APIVersions.Has "example.org/v1/Widget"'
    needs = [{"name": "db", "version": "1.0.0", "condition": "db.enabled"}]
    repository.commit(
        chart_files(
            template=f'{{{{ if not ({has}) }}}}{{{{ fail "no widgets" }}}}{{{{ end }}}}', dependencies=needs
        )
        | chart_files("chart/charts/db", "db")
        | {"chart/charts/db/crds/widget.yaml": CRD}
    )
    assert "widgets.example.org" in names(await rendering.release(chart=CHART))
    without = CHART | {"inlineValues": {"db": {"enabled": False}}}
    assert "no widgets" in await rendering.failure("RenderFailed", chart=without)


async def finds_nothing(path):
    raise StatusError(404, "NotFound", "not found")


@pytest.mark.parametrize("lookup", [None, finds_nothing])
async def test_a_chart_sees_only_the_apis_that_the_cluster_serves(rendering, repository, lookup):
    asked = ["policy/v1beta1", "extensions/v1beta1", "example.com/v1", "example.org/v1/Widget"]
    template = "\n".join(f'"{each}": "{{{{ .Capabilities.APIVersions.Has "{each}" }}}}"' for each in asked)
    # To render a kind that is not served must not make it look served.
    widget = {"apiVersion": "example.org/v1", "kind": "Widget", "metadata": {"name": "w"}}
    repository.commit(chart_files(template=f"{template}\n# lookup") | {"chart/templates/w.yaml": widget})
    release = await rendering.release(chart=CHART, lookup=lookup)
    assert names(release) == ["app-web", "w"]
    assert [api for api, has in release.objects[0].body["data"].items() if has == "true"] == [
        "example.com/v1"
    ]


async def test_without_a_cluster_a_lookup_finds_nothing(rendering, repository):
    calls = [
        f'(lookup "{api}" "{kind}" "{namespace}" "{name}")'
        for api, kind in [("v1", "Secret"), ("example.com/v1", "Thing"), ("absent.example/v2", "Other")]
        for namespace in ("", "shop")
        for name in ("", "login")
    ]
    repository.commit(chart_files(template=f"found: {{{{ list {' '.join(calls)} | toJson | quote }}}}"))
    assert json.loads(data(await rendering.release(chart=CHART))["found"]) == [{}] * len(calls)


async def numbered(rendering, number, running=(), held=(), **options):
    async def numbering(release):
        return Numbering(number)

    order = replace(rendering.order(**options), numbering=numbering, running=running, held=held)
    [release] = await rendering.renderer.render(order, await rendering.renderer.resolve(order, 0), running)
    return release


@pytest.mark.parametrize("is_packed", [False, True])
async def test_every_template_is_told_the_revision(rendering, repository, server, tools, tmp_path, is_packed):
    template = 'number: "{{ .Release.Revision }}"'
    deep = chart_files("chart/charts/db/charts/zz", "zz", template=template)
    deep["chart/charts/db/charts/zz/templates/z/z/z/map.yaml"] = deep.popitem()[1]
    repository.commit(
        chart_files(template=template) | chart_files("chart/charts/db", "db", template=template) | deep
    )
    source = {"chart": CHART}
    if is_packed:
        for command in (["package", repository.path / "chart", "-d"], ["repo", "index"]):
            subprocess.run([tools / "helm", *command, server.folder], check=True, env={"HOME": tmp_path})
        main = {"name": "main", "url": server.url, "secretRef": rendering.add("Secret", "s", server.ca)}
        source = {"repoURL": None, "chart": {"ref": "main/web", "version": "1.0.0", "repositories": [main]}}
    release = await numbered(rendering, 7, **source)
    assert [each.body["data"] for each in release.objects] == [{"number": "7"}] * 3
    assert data(await numbered(rendering, 1, **source)) == {"number": "1"}


async def test_the_revision_alone_makes_no_change(rendering, repository):
    repository.commit(chart_files(template='text: "{{ .Release.Revision }} {{ .Values.colour }}"'))
    red = CHART | {"inlineValues": {"colour": "red"}}
    running = await numbered(rendering, 3, chart=red)
    assert await numbered(rendering, 4, [running], chart=red) is running
    repository.commit({"chart/README.md": "Notes"})
    assert data(await numbered(rendering, 4, [running], chart=red)) == {"text": "3 red"}
    blue = CHART | {"inlineValues": {"colour": "blue"}}
    assert data(await numbered(rendering, 4, [running], chart=blue)) == {"text": "4 blue"}


async def test_scaling_what_is_held_keeps_its_revision_so_that_the_hold_can_stay(rendering, repository):
    head = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: 'web-{{ .Release.Revision }}'}\n"
    files = {"chart/templates/web.yaml": head + "spec: {{ toJson .Values }}"}
    repository.commit(chart_files(template="a: b") | files)
    first = await numbered(rendering, 2, chart=CHART | {"inlineValues": {"replicas": 1}})
    scaled, changed = (CHART | {"inlineValues": each} for each in ({"replicas": 5}, {"paused": True}))
    assert "web-2" in names(await numbered(rendering, 4, held=[first], chart=scaled))
    assert "web-4" in names(await numbered(rendering, 4, held=[first], chart=changed))
    assert "web-4" in names(await numbered(rendering, 4, running=[first], chart=scaled))
