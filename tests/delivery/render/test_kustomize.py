import json
import subprocess

import pytest
import yaml

from forestay.delivery.render.kustomize.remote_bases import RemoteBase, parse_remote
from tests.support.rendering import config_map, names, refusing
from tests.support.repository import Repository
from tests.support.source_servers import LOGIN


def builtin(kind, **fields):
    return {"apiVersion": "builtin", "kind": kind, "metadata": {"name": kind.lower()}, **fields}


def references_to(path):
    """Each way in which a kustomization can name a file."""
    plugins = [
        builtin("PatchTransformer", path=path),
        builtin("PatchStrategicMergeTransformer", paths=[path]),
        builtin("ReplacementTransformer", replacements=[{"path": path}]),
        builtin("ConfigMapGenerator", files=[path]),
        builtin("SecretGenerator", envs=[path]),
        builtin("ValueAddTransformer", targetFilePath=path),
    ]
    lists = "resources Resources bases components crds configurations generators transformers validators"
    return [
        *({key: [path]} for key in [*lists.split(), "patchesStrategicMerge"]),
        *({key: [{"path": path}]} for key in ("patches", "patchesJson6902", "replacements")),
        {"openapi": {"path": path}},
        {"configMapGenerator": [{"name": "a", "files": [f"key={path}"]}]},
        {"configMapGenerator": [{"name": "a", "env": path}]},
        {"secretGenerator": [{"name": "a", "envs": [path]}]},
        *({"transformers": [json.dumps(plugin)]} for plugin in plugins),
    ]


async def test_the_result_is_kustomizes_own_and_each_object_knows_its_file(rendering, repository, tools):
    target = {"kind": "ConfigMap", "name": "a"}
    repository.commit(
        {
            "base/kustomization.yml": {"resources": ["a.yaml"]},
            "base/a.yaml": config_map("a", base="1"),
            "part/Kustomization": {"kind": "Component", "commonAnnotations": {"part": "yes"}},
            "app/kustomization.yaml": {
                "namePrefix": "x-",
                "resources": ["../base"],
                "components": ["../part"],
                "configMapGenerator": [
                    {"name": "made", "files": ["conf/app.ini", "k=conf/app.ini"], "envs": [".env"]}
                ],
                "patchesStrategicMerge": [yaml.safe_dump(config_map("a", inline="2"))],
                "patches": [
                    {"path": "patch.yaml"},
                    {"target": target, "patch": "- {op: add, path: /data/j, value: x}"},
                ],
                "transformers": ["plugins", yaml.safe_dump(builtin("PatchTransformer", path="late.yaml"))],
            },
            "app/conf/app.ini": "\ufeffkept=as is\r\n",
            "app/.env": "A=1\n",
            "app/patch.yaml": config_map("a", patched="3"),
            "app/late.yaml": config_map("a", late="4"),
            "app/plugins/kustomization.yaml": {"resources": ["suffix.yaml"]},
            "app/plugins/suffix.yaml": builtin(
                "SuffixTransformer", suffix="-z", fieldSpecs=[{"path": "metadata/name"}]
            ),
        }
    )
    release = await rendering.release(path="app")
    own = subprocess.run(
        [tools / "kustomize", "build", repository.path / "app"], capture_output=True, check=True
    )
    assert [manifest.body for manifest in release.objects] == list(yaml.safe_load_all(own.stdout))
    assert [manifest.file for manifest in release.objects] == ["base/a.yaml", "app/kustomization.yaml"]


async def test_files_and_links_may_be_anywhere_in_the_repository(rendering, repository):
    (repository.path / "link").symlink_to("base")
    repository.commit(
        {
            "app/kustomization.yaml": {"resources": ["../a.yaml", "../link"]},
            "a.yaml": config_map("a"),
            "base/kustomization.yaml": {"resources": ["b.yaml"]},
            "base/b.yaml": config_map("b"),
        }
    )
    assert names(await rendering.release(path="app")) == ["a", "b"]


@pytest.mark.parametrize("way", ["parent", "absolute", "link", "url"])
async def test_no_reference_leads_out_or_is_fetched_unasked(rendering, repository, server, tmp_path, way):
    (tmp_path / "a.yaml").write_text(json.dumps(config_map("a")))
    (repository.path / "link").symlink_to(tmp_path)
    paths = {"parent": "../../a.yaml", "absolute": f"{tmp_path}/a.yaml", "link": "../link/a.yaml"}
    cases = references_to(paths.get(way, f"{server.url}/a.yaml"))
    commit = repository.commit({f"{n}/kustomization.yaml": case for n, case in enumerate(cases)})
    for number in range(len(cases)):
        reason = "NotAllowed" if way == "url" else "SourceRefused"
        await rendering.failure(reason, path=str(number), revision=commit, permit=refusing(server.url))
    assert server.requests == []


async def test_no_plugin_or_helm_runs(rendering, repository):
    function = {"apiVersion": "example.com/v1", "kind": "Run", "metadata": {"name": "run"}}
    cases = [
        {"helmChartInflationGenerator": [{"chartName": "web"}]},
        {"generators": [json.dumps(builtin("HelmChartInflationGenerator"))]},
        {"generators": ["../function.yaml"]},
        {"transformers": ["../built"]},
    ]
    files = {"function.yaml": function, "built/kustomization.yaml": {"resources": [], "patches": []}}
    repository.commit(files | {f"{n}/kustomization.yaml": case for n, case in enumerate(cases)})
    for number in range(len(cases)):
        assert f"in {number}/kustomization.yaml" in await rendering.failure("SourceRefused", path=str(number))

    repository.commit({"overlay/kustomization.yaml": {"resources": ["../0"]}})
    assert (await rendering.failure("SourceRefused", path="overlay")).startswith("in 0/kustomization.yaml")


async def test_failures_name_the_file_and_hide_secrets(rendering, repository):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "hunter2"}}
    cases = {
        "missing": ({"resources": ["a.yaml"]}, "PathNotFound", "missing/a.yaml is not in this revision"),
        "broken": ({"resources": ["b.yaml"]}, "InvalidManifest", "broken/b.yaml:3"),
        "syntax": ("resources:\n- a\n b: c\n", "InvalidManifest", "syntax/kustomization.yaml:3"),
        "misspelt": ({"resource": ["a.yaml"]}, "RenderFailed", 'unknown field "resource"'),
        "cycle": ({"resources": ["."]}, "RenderFailed", "cycle"),
        "literal": (
            {"secretGenerator": [{"name": "s", "literals": ["a=hunter2", "b"]}]},
            "RenderFailed",
            "literal",
        ),
        "patch": (
            {"patches": [{"patch": yaml.safe_dump(secret | {"metadata": {}})}]},
            "RenderFailed",
            "patch",
        ),
    }
    files = {f"{name}/kustomization.yaml": case[0] for name, case in cases.items()}
    repository.commit(files | {"broken/b.yaml": "data:\n    a: 1\n  b: hunter2\n"})
    for name, (_, reason, part) in cases.items():
        message = await rendering.failure(reason, path=name)
        assert part in message
        assert "hunter2" not in message


async def test_remote_bases_and_files_are_fetched_first(rendering, repository, server, tmp_path):
    remote = Repository(tmp_path / "remote")
    (server.folder / "b.yaml").write_text(json.dumps(config_map("b")))
    remote.commit(
        {
            "base/kustomization.yaml": {"resources": ["a.yaml", f"{server.url}/b.yaml"]},
            "base/a.yaml": config_map("a"),
        }
    )
    remote.git("tag", "v1")
    remote.commit({"base": None})
    url = server.publish(remote)
    repository.commit({"kustomization.yaml": {"resources": [f"{url}//base?ref=v1"]}})
    secret = rendering.add("Secret", "git", server.ca)
    await rendering.failure("NotAllowed", secretRef=secret, permit=refusing("b.yaml"))
    release = await rendering.release(secretRef=secret)
    assert [manifest.file for manifest in release.objects] == [f"{url}//base/a.yaml", f"{server.url}/b.yaml"]
    assert release.urls == [repository.url, url, f"{server.url}/b.yaml"]


@pytest.mark.parametrize(
    ("reference", "url", "revision", "folder"),
    [
        ("github.com/org/repo/config/base?ref=v1", "https://github.com/org/repo", "v1", "config/base"),
        ("https://example.com/a/b/c.git/base?version=v1", "https://example.com/a/b/c.git", "v1", "base"),
        ("git::https://example.com/a/b/c//base", "https://example.com/a/b/c", None, "base"),
        ("git@example.com:org/repo.git", "git@example.com:org/repo.git", None, "."),
        ("https://example.com/org/p/_git/repo/base", "https://example.com/org/p/_git/repo", None, "base"),
    ],
)
def test_the_spellings_of_a_remote_base(reference, url, revision, folder):
    assert parse_remote(reference, may_be_folder=True) == (RemoteBase(url, True, revision), folder)


async def test_origins_do_not_travel_with_copied_annotations(rendering, repository, tools):
    def deployment(name, annotations):
        template = {"metadata": {"annotations": annotations}}
        metadata = {"name": name, "annotations": {"a": "b"}}
        return {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": metadata,
            "spec": {"template": template},
        }

    copy = {
        "source": {"name": "copied", "fieldPath": "metadata.annotations"},
        "targets": [{"select": {"name": "copied"}, "fieldPaths": ["spec.template.metadata.annotations"]}],
    }
    written = {"config.kubernetes.io/origin": "path: elsewhere.yaml\n"}
    repository.commit(
        {
            "kustomization.yaml": {
                "resources": ["a.yaml"],
                "commonAnnotations": {"c": "d"},
                "replacements": [copy],
            },
            "a.yaml": [deployment("copied", {"e": "f"}), deployment("written", written)],
        }
    )
    own = subprocess.run([tools / "kustomize", "build", repository.path], capture_output=True, check=True)
    release = await rendering.release()
    assert [manifest.body for manifest in release.objects] == list(yaml.safe_load_all(own.stdout))


async def test_one_refusal_lists_every_reference_at_fault(rendering, repository, server):
    remotes = [f"{server.url}/a.yaml", f"{server.url}/org/b.git"]
    repository.commit(
        {
            "local/kustomization.yaml": {"resources": ["a.yaml", "base"], "patches": [{"path": "c.yaml"}]},
            "local/base/kustomization.yaml": {"resources": ["b.yaml"]},
            "remote/kustomization.yaml": {"resources": remotes},
        }
    )
    message = await rendering.failure("PathNotFound", path="local")
    for folder, file in [("local", "a"), ("local/base", "b"), ("local", "c")]:
        assert f"- in {folder}/kustomization.yaml: {folder}/{file}.yaml is not in" in message
    message = await rendering.failure("NotAllowed", path="remote", permit=refusing(server.url))
    assert all(url in message for url in remotes)


async def test_a_render_may_have_100_remote_bases_and_files(rendering, repository, server, tmp_path):
    urls = [f"{server.url}/{number}.yaml" for number in range(101)]
    for count, reason in [(100, "NotAllowed"), (101, "LimitExceeded")]:
        repository.commit({"kustomization.yaml": {"resources": urls[:count]}})
        assert "100 " in await rendering.failure(reason, permit=refusing(server.url))

    base = Repository(tmp_path / "base")
    base.commit({"kustomization.yaml": {"resources": urls[:100]}})
    repository.commit({"kustomization.yaml": {"resources": [server.publish(base)]}})
    await rendering.failure("LimitExceeded", secretRef=rendering.add("Secret", "s", server.ca))
    assert server.count(".yaml") == 0


async def test_a_remote_file_may_be_redirected(rendering, repository, server, other_server):
    other_server.answers["/a.yaml"] = json.dumps(config_map("a")).encode()
    server.redirects["/moved"] = other_server.url
    repository.commit({"kustomization.yaml": {"resources": [f"{server.url}/moved/a.yaml"]}})
    source = {
        "repoURL": server.publish(repository),
        "secretRef": rendering.add("Secret", "s", LOGIN | server.ca),
    }
    await rendering.failure("NotAllowed", **source, permit=refusing(other_server.url))
    assert other_server.requests == []
    release = await rendering.release(**source)
    assert (names(release), release.urls[-1]) == (["a"], f"{other_server.url}/a.yaml")
    assert "Authorization" in server.requests[-1].headers
    assert "Authorization" not in other_server.requests[-1].headers
