"""Helm's `lookup`, against a real kube-apiserver."""

import asyncio
import base64
import json

import aiohttp
import pytest

from forestay.api.errors import unavailable
from forestay.delivery.render.helm.lookup import LookupProxy
from forestay.kube.client import Cluster
from tests.support.rendering import chart_files, config_map, names

CHART = {"path": "chart"}
ENCODED = base64.b64encode(b"hunter2").decode()


@pytest.fixture
async def client(kubernetes, namespace):
    metadata = {"name": "db", "namespace": namespace}
    kubernetes.apply(
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"password": ENCODED}},
        config_map("db") | {"metadata": metadata | {"name": "app-web"}},
    )
    client = await Cluster.connect(kubernetes.kubeconfig)
    yield client
    await client.close()


def through(client, paths=None):
    async def lookup(path):
        if paths is not None:
            paths.append(path)
        return await client.request("GET", path)

    return lookup


def found(release):
    return [(each.kind, each.name) for each in release.looked_up]


async def test_what_a_chart_finds_is_noted_and_nothing_else_is_read(rendering, repository, client, namespace):
    template = (
        f'password: {{{{ (lookup "v1" "Secret" "{namespace}" "db").data.password }}}}\n'
        f'absent: "{{{{ lookup "apps/v1" "Deployment" "{namespace}" "nope" | len }}}}"\n'
        "told: {{ list .Release.IsInstall .Capabilities.KubeVersion.Version\n"
        '  (.Capabilities.APIVersions.Has "example.com/v1/Thing") | toJson | quote }}'
    )
    unserved = {"apiVersion": "example.org/v1", "kind": "Widget", "metadata": {"name": "new"}}
    repository.commit(chart_files(template=template) | {"chart/templates/widget.yaml": unserved})
    paths = []
    release = await rendering.release(chart=CHART, lookup=through(client, paths))
    assert names(release) == ["app-web", "new"]
    assert release.objects[0].body["data"] == {
        "password": ENCODED,
        "absent": "0",
        "told": '[true,"v1.34.3",true]',
    }
    assert (found(release), release.secret_strings) == ([("Secret", "db")], ["hunter2"])
    assert {path.rpartition("/")[2] for path in paths} == {"v1", "db", "nope"}


async def test_each_item_of_a_list_is_noted_and_errors_hide_it(rendering, repository, client, namespace):
    items = f'(lookup "v1" "Secret" "{namespace}" "").items'
    repository.commit(chart_files(template=f'count: "{{{{ len {items} }}}}"'))
    assert found(await rendering.release(chart=CHART, lookup=through(client))) == [("Secret", "db")]

    repository.commit(
        chart_files(
            template=f"{{{{ $p := (first {items}).data.password }}}}{{{{ fail (cat $p (b64dec $p)) }}}}"
        )
    )
    assert (await rendering.failure("RenderFailed", chart=CHART, lookup=through(client))).endswith("*** ***")


async def test_what_a_chart_parses_out_of_a_secret_is_masked(
    rendering, repository, client, kubernetes, namespace
):
    data = {"json": '{"auths": [{"password": "in-json"}]}', "yaml": "db:\n  password: in-yaml"}
    metadata = {"name": "files", "namespace": namespace}
    kubernetes.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
    template = f'a: "{{{{ lookup "v1" "Secret" "{namespace}" "files" | len }}}}"'
    repository.commit(chart_files(template=template))
    release = await rendering.release(chart=CHART, lookup=through(client))
    assert set(release.secret_strings) == {*data.values(), "in-json", "in-yaml"}


@pytest.mark.parametrize("group", ["unserved.example.org", "networking.k8s.io"])
async def test_a_kind_from_the_charts_own_crds_has_no_objects_yet(rendering, repository, client, group):
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"widgets.{group}"},
        "spec": {"group": group, "names": {"kind": "Widget"}, "versions": [{"name": "v1", "served": True}]},
    }
    template = (
        f'one: "{{{{ lookup "{group}/v1" "Widget" "shop" "a" | len }}}}"\n'
        f'all: "{{{{ (lookup "{group}/v1" "Widget" "shop" "").items | len }}}}"'
    )
    repository.commit(chart_files(template=template) | {"chart/crds/widget.yaml": crd})
    release = await rendering.release(chart=CHART, lookup=through(client))
    assert release.objects[-1].body["data"] == {"one": "0", "all": "0"}


async def test_a_read_that_fails_is_not_taken_for_a_missing_object(rendering, repository, client, namespace):
    async def down(path):
        raise unavailable("the cluster did not answer")

    repository.commit(chart_files(template=f'a: "{{{{ lookup "v1" "Secret" "{namespace}" "db" | len }}}}"'))
    assert "forbidden" in await rendering.failure(
        "NotAllowed", chart=CHART, lookup=through(client.acting_as("nobody"))
    )
    await rendering.failure("ClusterUnavailable", chart=CHART, lookup=down)


@pytest.mark.parametrize("error", [ConnectionResetError, TimeoutError])
async def test_a_read_that_breaks_off_is_tried_again(rendering, repository, error):
    async def broken(path):
        raise error

    repository.commit(chart_files(template='a: "{{ lookup "v1" "Secret" "shop" "db" | len }}"'))
    assert error.__name__ in await rendering.failure("ClusterUnavailable", chart=CHART, lookup=broken)


async def test_a_read_that_is_never_answered_counts_as_failed():
    asked = asyncio.Event()

    async def silent(path):
        asked.set()
        await asyncio.Event().wait()

    proxy = LookupProxy(silent, "v1.34.3", set())
    async with aiohttp.ClientSession() as session:
        async with proxy.serving() as kubeconfig:
            url = json.loads(kubeconfig)["clusters"][0]["cluster"]["server"]
            reading = asyncio.ensure_future(session.get(f"{url}/api/v1"))
            await asked.wait()
            reading.cancel()
        assert proxy.failure.transient


@pytest.mark.long
async def test_harbor_keeps_the_passwords_that_it_finds(
    rendering, repository, client, corpus, kubernetes, namespace
):
    def core_secret(release):
        return next(m.body for m in release.objects if (m.body["kind"], m.body["metadata"]["name"]) == key)

    key = ("Secret", "app-harbor-core")
    repository.copy(corpus / "harbor-helm", "chart")
    first = core_secret(await rendering.release(chart=CHART, namespace=namespace))
    kubernetes.apply(first)
    second = await rendering.release(
        chart=CHART, namespace=namespace, lookup=through(client), installed=["app"]
    )
    assert core_secret(second)["data"]["secret"] == first["data"]["secret"]
    assert found(second) == [key]


async def test_the_proxy_passes_on_only_plain_reads_from_its_own_render():
    paths = []

    async def get(path):
        paths.append(path)
        return {}

    proxy = LookupProxy(get, "v1.34.3", set())
    async with proxy.serving() as kubeconfig, aiohttp.ClientSession() as session:
        url = json.loads(kubeconfig)["clusters"][0]["cluster"]["server"]
        pod = "/api/v1/namespaces/shop/pods/web"
        for method, target, code in [
            ("GET", url + pod, 200),
            ("DELETE", url + pod, 403),
            ("GET", f"{url}{pod}/log", 403),
            ("GET", f"{url}/api/v1/pods?watch=true", 403),
            ("GET", f"{url}/api/v1/watch/pods", 403),
            ("GET", f"{url}/metrics", 403),
            ("GET", f"http://127.0.0.1:{proxy.port}{pod}", 403),
        ]:
            async with session.request(method, target) as response:
                assert response.status == code, target
    assert paths == [pod]
