"""Real clients on Forestay's kinds."""

import json
import subprocess
from collections import Counter

import pytest
from kubernetes_asyncio import client, config, watch

from forestay.api.names import API_VERSION, GROUP, VERSION
from forestay.apiserver.fields.last_applied import ANNOTATION
from forestay.server.kinds import all_kinds
from tests.apiserver.twin.conftest import NAMESPACE, SMALLEST_SPEC
from tests.apiserver.twin.crd import TWIN_GROUP
from tests.support.waiting import eventually

GVK = "x-kubernetes-group-version-kind"


def application(name, **source):
    return {
        "apiVersion": API_VERSION,
        "kind": "Application",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {"source": SMALLEST_SPEC["Application"]["source"] | source},
    }


def source_of(obj):
    """The rest of a stored spec holds defaults."""
    return obj["spec"]["source"]


def stored(api, name):
    return api.get(f"/apis/{API_VERSION}/namespaces/{NAMESPACE}/applications/{name}")


@pytest.fixture(scope="module")
def kubectl(api, shared_namespace):
    """The aggregator fetches the OpenAPI documents a moment after the API is up."""
    eventually(lambda: f"apis/{API_VERSION}" in api.get("/openapi/v3")["paths"])
    eventually(lambda: api.request("GET", "/openapi/v2").body.count(b"dev.forestay.v1alpha1.Application"))
    return lambda *arguments, **options: api.kubectl("--namespace", NAMESPACE, *arguments, **options)


def test_apply_client_side_then_server_side_and_back(api, kubectl):
    def apply(*flags, **source):
        result = kubectl("apply", "-f-", *flags, input=application("applied", **source))
        assert result.stderr == ""
        assert source_of(stored(api, "applied")) == source_of(application("applied", **source))
        return result.stdout

    assert "created" in apply(revision="a", path="a")
    assert "unchanged" in apply(revision="a", path="a")
    assert "configured" in apply(revision="b", path="a")
    apply("--server-side", revision="c", path="a")
    apply("--server-side", revision="c")
    recorded = json.loads(stored(api, "applied")["metadata"]["annotations"][ANNOTATION])
    assert recorded["spec"] == application("applied", revision="c")["spec"]
    apply(path="b")


def test_a_crd_keeps_its_plural_and_the_short_name_reaches_forestay(twins, kubectl, tmp_path):
    def requests_for(resource):
        return kubectl("get", resource, f"--cache-dir={tmp_path}", "-v=6").stderr

    twin_list = f"/apis/{TWIN_GROUP}/{VERSION}/namespaces/{NAMESPACE}/applications"
    assert twin_list in requests_for("applications")
    assert twin_list.replace(TWIN_GROUP, GROUP) in requests_for("fapp")
    short_names = [kind.short_name for kind in all_kinds()]
    offered = kubectl("api-resources", "--no-headers").stdout.replace(",", " ").split()
    assert [offered.count(name) for name in short_names] == [1] * len(short_names)


def test_a_conflict_is_explained_and_can_be_forced(api, kubectl):
    kubectl("apply", "--server-side", "--field-manager=one", "-f-", input=application("fought", revision="a"))
    change = application("fought", revision="b")
    refused = kubectl("apply", "--server-side", "-f-", input=change, check=False)
    assert 'conflict with "one": .spec.source.revision' in refused.stderr
    kubectl("apply", "--server-side", "--force-conflicts", "-f-", input=change)
    assert source_of(stored(api, "fought")) == source_of(change)


def test_kubectl_leaves_validation_to_the_server(kubectl):
    typo = application("typo", revison="a")
    refused = kubectl("create", "-f-", input=typo, check=False)
    assert "(BadRequest)" in refused.stderr
    assert 'unknown field "spec.source.revison"' in refused.stderr
    warned = kubectl("create", "--validate=warn", "--dry-run=server", "-f-", input=typo)
    assert 'Warning: unknown field "spec.source.revison"' in warned.stderr
    assert kubectl("create", "--validate=ignore", "-f-", input=typo).stderr == ""


@pytest.mark.parametrize("mode", ["--server-side=false", "--server-side=true"])
def test_diff_shows_a_change_and_makes_none(api, kubectl, mode):
    name = f"diffed-{mode.partition('=')[2]}"
    kubectl("apply", mode, "-f-", input=application(name, revision="a"))
    before = stored(api, name)
    assert kubectl("diff", mode, "-f-", input=application(name, revision="a")).stdout == ""
    changed = kubectl("diff", mode, "-f-", input=application(name, revision="b"), check=False)
    assert (changed.returncode, "+    revision: b" in changed.stdout) == (1, True)
    assert stored(api, name) == before


def test_edit_patch_and_label(api, kubectl, monkeypatch):
    api.apply(application("edited", revision="before"))
    monkeypatch.setenv("KUBE_EDITOR", "sed -i s/before/after/")
    kubectl("edit", "fapp", "edited")
    kubectl("patch", "fapp", "edited", "--type=merge", "-p", '{"spec": {"source": {"path": "a"}}}')
    replacing = '[{"op": "replace", "path": "/spec/source/path", "value": "b"}]'
    kubectl("patch", "fapp", "edited", "--type=json", "-p", replacing)
    kubectl("label", "fapp", "edited", "tier=web")
    live = stored(api, "edited")
    assert source_of(live) == source_of(application("edited", revision="after", path="b"))
    assert live["metadata"]["labels"] == {"tier": "web"}
    managers = {entry["manager"] for entry in live["metadata"]["managedFields"]}
    assert {"kubectl-edit", "kubectl-patch", "kubectl-label"} < managers


def test_get_watch_and_wait_follow_the_status(api, kubectl):
    api.apply(application("watched"))

    def start(*arguments):
        command = [api.site.tools / "kubectl", "--namespace", NAMESPACE, *arguments, "--request-timeout=60s"]
        return subprocess.Popen(command, env=api.environment, stdout=subprocess.PIPE, text=True)

    with (
        start("get", "fapp", "watched", "-w") as watching,
        start("wait", "fapp/watched", "--for=condition=Ready") as waiting,
    ):
        try:
            assert "READY" in watching.stdout.readline()
            assert "Finished" not in watching.stdout.readline()
            conditions = [{"type": "Ready", "status": "True", "reason": "Finished"}]
            ready = {"status": {"observedGeneration": 1, "conditions": conditions}}
            kubectl(
                "patch", "fapp", "watched", "--subresource=status", "--type=merge", "-p", json.dumps(ready)
            )
            assert "Finished" in watching.stdout.readline()
            assert waiting.wait(60) == 0
        finally:
            watching.kill()
            waiting.kill()


def test_auth_can_i_agrees_with_the_server(api, kubectl):
    api.apply(application("guarded"))
    kubectl("create", "role", "reader", "--verb=get", f"--resource=applications.{GROUP}")
    kubectl("create", "rolebinding", "reader", "--role=reader", "--user=reader")

    def can(verb):
        return kubectl(
            "auth", "can-i", verb, f"applications.{GROUP}", user="reader", check=False
        ).stdout.strip()

    eventually(lambda: can("get") == "yes")
    assert can("delete") == "no"
    kubectl("get", "fapp", "guarded", user="reader")
    assert "Forbidden" in kubectl("delete", "fapp", "guarded", user="reader", check=False).stderr


@pytest.mark.parametrize("output", ["plaintext", "plaintext-openapiv2"])
def test_explain_describes_our_kinds_and_still_describes_pods(kubectl, output):
    """Seen in Cozystack: one bad definition broke the v2 form for every kind."""

    def explain(field, *flags):
        return " ".join(kubectl("explain", field, f"--output={output}", *flags).stdout.split())

    assert "containers" in explain("pods.spec")
    assert "Revisions kept" in explain("fapp.spec.syncPolicy.historyMax")
    assert "Deletion waits until this list is empty" in explain("fpol.metadata.finalizers")
    for kind in all_kinds():
        assert "observedGeneration" in explain(kind.short_name, "--recursive")


def test_the_merged_document_repeats_no_kind(api, kubectl):
    """Seen in Kubernetes: a second copy of a shared type broke parsers that index by kind."""
    definitions = api.get("/openapi/v2")["definitions"]
    marked = Counter(
        tuple(sorted(gvk.items())) for schema in definitions.values() for gvk in schema.get(GVK, [])
    )
    assert [gvk for gvk, count in marked.items() if count > 1] == []
    assert {dict(gvk)["kind"] for gvk in marked if dict(gvk)["group"] == GROUP} >= {
        k.name for k in all_kinds()
    }
    assert [name for name in definitions if name.endswith("_v2")] == []


@pytest.mark.parametrize("server_side", ["true", "false"])
def test_helm_installs_upgrades_and_uninstalls_our_kinds(api, kubectl, tmp_path, server_side):
    name = f"helm-{server_side}"
    policy = {"apiVersion": API_VERSION, "kind": "Policy", "metadata": {"name": name}}
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: holder, version: 1.0.0}")
    (tmp_path / "templates/policy.yaml").write_text(json.dumps(policy | {"spec": SMALLEST_SPEC["Policy"]}))
    (tmp_path / "templates/app.yaml").write_text(
        json.dumps(application(name, revision="{{ .Values.revision }}"))
    )

    for verb, revision in (("install", "a"), ("upgrade", "b")):
        flags = (f"--namespace={NAMESPACE}", f"--server-side={server_side}", f"--set=revision={revision}")
        api.run("helm", verb, name, tmp_path, *flags)
        assert stored(api, name)["spec"]["source"]["revision"] == revision
    assert name in kubectl("get", "fpol").stdout
    api.run("helm", "uninstall", name, f"--namespace={NAMESPACE}")
    assert name not in kubectl("get", "fapp,fpol").stdout


async def test_the_python_client(api, shared_namespace):
    async with await config.new_client_from_config(str(api.kubeconfig)) as connection:
        objects = client.CustomObjectsApi(connection)
        where = (GROUP, VERSION, NAMESPACE, "applications")
        created = await objects.create_namespaced_custom_object(*where, application("python"))
        patch = [{"op": "add", "path": "/spec/source/revision", "value": "a"}]
        patched = await objects.patch_namespaced_custom_object(
            *where, "python", patch, _content_type="application/json-patch+json"
        )
        with pytest.raises(client.ApiException) as stale:
            await objects.replace_namespaced_custom_object(*where, "python", created)
        assert stale.value.status == 409
        listed = await objects.list_namespaced_custom_object(*where, field_selector="metadata.name=python")
        assert listed["items"] == [patched]
        await objects.delete_namespaced_custom_object(*where, "python")

        since = created["metadata"]["resourceVersion"]
        async with watch.Watch().stream(
            objects.list_namespaced_custom_object, *where, resource_version=since, timeout_seconds=30
        ) as events:
            assert [(await anext(events))["type"] for _ in range(2)] == ["MODIFIED", "DELETED"]
