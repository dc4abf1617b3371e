import json
import sys

import pytest
import yaml

from tests.support.rendering import chart_files, config_map, names

CLEAN = yaml.safe_dump(config_map("a", text="one\ntwo\n"))


async def test_every_manifest_under_the_folder_is_read_and_hidden_files_are_not(rendering, repository):
    repository.commit(
        {
            "app/b.yml": [config_map("b"), config_map("c")],
            "app/deep/d.json": json.dumps({"apiVersion": "v1", "kind": "List", "items": [config_map("d")]}),
            "app/README.md": "Not YAML: {",
            "app/.hidden.yaml": "{",
            "app/.github/ci.yaml": "on: push",
            "other/e.yaml": config_map("e"),
        }
    )
    release = await rendering.release(path="app")
    assert (release.name, names(release), release.urls) == ("app", ["b", "c", "d"], [repository.url])
    assert [manifest.file for manifest in release.objects] == [
        "app/b.yml:1",
        "app/b.yml:7",
        "app/deep/d.json:1",
    ]


@pytest.mark.parametrize("kustomized", [False, True])
async def test_however_a_file_was_saved_it_gives_the_same_object(rendering, repository, kustomized):
    files = {
        "bom.yaml": CLEAN.encode("utf-8-sig"),
        "utf16.yaml": CLEAN.encode("utf-16"),
        "crlf.yaml": CLEAN.replace("\n", "\r\n"),
        "empty.yaml": f"---\n--- \n# note\n---\n{CLEAN}---\n",
        "tabs.json": json.dumps(yaml.safe_load(CLEAN), indent="\t"),
        "UPPER.YAML": CLEAN,
    }
    for name, content in files.items():
        extra = {f"{name}/kustomization.yaml": {"resources": [name]}} if kustomized else {}
        repository.commit({f"{name}/{name}": content} | extra)
    for name in files:
        assert [found.body for found in (await rendering.release(path=name)).objects] == [
            yaml.safe_load(CLEAN)
        ]


async def test_one_refusal_names_every_broken_file_and_quotes_none(rendering, repository):
    repository.commit(
        {
            "good.yaml": CLEAN,
            "indented.yaml": "data:\n    a: 1\n  password: hunter2\n",
            "values.yaml": "# note\npassword: hunter2\n",
            "list.json": '["hunter2"]',
            "number.yaml": config_map(123),
            "generated.yaml": config_map("") | {"metadata": {"generateName": "a-"}},
        }
    )
    message = await rendering.failure("InvalidManifest")
    for part in (
        "indented.yaml:3: did not find expected key",
        "values.yaml:2: not a manifest: it has no apiVersion and no kind and no metadata.name",
        "list.json:1: not a manifest",
        "number.yaml:1: metadata.name must be a string",
        "generated.yaml:1: generateName",
    ):
        assert part in message
    assert "hunter2" not in message


async def test_a_wrong_path_says_what_to_do(rendering, repository):
    repository.commit(chart_files("charts/web"))
    assert "nope is not in this revision" in await rendering.failure("PathNotFound", path="nope")
    assert "is not a folder" in await rendering.failure("PathNotFound", path="charts/web/Chart.yaml")
    for path in ("charts", "charts/web"):
        assert "source.chart.path" in await rendering.failure("InvalidManifest", path=path)


async def test_links_work_inside_the_repository_and_nowhere_else(rendering, repository, tmp_path):
    (tmp_path / "outside.yaml").write_text(CLEAN)
    links = {
        "good/file.yaml": "../shared/a.yaml",
        "good/folder": "../shared",
        "absolute/a.yaml": tmp_path / "outside.yaml",
        "above/folder": "../..",
        "loop/self": ".",
        "dangling/a.yaml": "nowhere.yaml",
    }
    for name, target in links.items():
        (repository.path / name).parent.mkdir(exist_ok=True)
        (repository.path / name).symlink_to(target)
    repository.commit({"shared/a.yaml": CLEAN})
    assert names(await rendering.release(path="good")) == ["a", "a"]
    for path in ("absolute", "above", "above/folder"):
        assert "leads out of the repository" in await rendering.failure("SourceRefused", path=path)
    assert "loop/self" in await rendering.failure("SourceRefused", path="loop")
    assert "dangling/a.yaml" in await rendering.failure("PathNotFound", path="dangling")


@pytest.mark.parametrize(("limit", "value"), [("render_objects", 29), ("render_bytes", 2000), ("nesting", 1)])
async def test_limits_are_named(rendering, repository, limit, value):
    repository.commit({f"{number}.yaml": config_map(f"map-{number}") for number in range(30)})
    rendering.restart(**{limit: value})
    assert f"{limit.replace('_', '-')}={value}" in await rendering.failure("LimitExceeded")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
async def test_a_message_is_valid_text_whatever_a_file_is_called(rendering, repository):
    (repository.path / "caf\udce9.yaml").symlink_to("..")
    repository.commit()
    assert (await rendering.failure("SourceRefused")).startswith("caf?.yaml leads out")


async def test_a_link_whose_folder_was_renamed_is_not_read_as_empty(rendering, repository):
    repository.commit({"app/a.yaml": CLEAN, "shared/b.yaml": config_map("b")} | chart_files())
    for link in ("app/more", "app/v1.2", "chart/templates/more"):
        (repository.path / link).symlink_to("../" * link.count("/") + "shared")
    (repository.path / "app/.hidden").symlink_to("nowhere")
    repository.commit()
    assert names(await rendering.release(path="app")) == ["a", "b", "b"]
    repository.git("mv", "shared", "common")
    repository.commit()
    assert "app/more is a link to shared" in await rendering.failure("PathNotFound", path="app")
    assert "templates/more is a link" in await rendering.failure("PathNotFound", chart={"path": "chart"})
    repository.commit({"app/more": None})
    assert "app/v1.2 is a link to shared" in await rendering.failure("PathNotFound", path="app")


@pytest.mark.parametrize("reason", ["InvalidManifest", "PathNotFound", "SourceRefused", "RenderFailed"])
async def test_a_files_name_stays_on_one_line(rendering, repository, reason):
    name = "a\x1b[2J\nFORGED.yaml"
    if reason == "InvalidManifest":
        repository.commit({name: "{"})
    elif reason == "RenderFailed":
        repository.commit({"kustomization.yaml": {"resources": [name, name]}, name: CLEAN})
    else:
        (repository.path / name).symlink_to("nowhere" if reason == "PathNotFound" else "..")
        repository.commit()
    message = await rendering.failure(reason)
    assert "FORGED" in message
    assert message.isprintable()


async def test_with_directory_a_file_that_is_no_manifest_is_passed_over_as_in_argo_cd(rendering, repository):
    unrelated = {
        "values.yaml": "a: {kind: b}",
        "list.json": "[1]",
        "t.yaml": "{{ a }}: [",
        "g.yml": "apiVersion: 1",
    }
    repository.commit({"a.yaml": CLEAN, "empty.yaml": "# nothing"} | unrelated)
    assert "values.yaml:1: not a manifest" in await rendering.failure("InvalidManifest")
    for source in ({}, {"kustomize": {}}):
        release = await rendering.release(directory={}, **source)
        assert names(release) == ["a"]
        assert "no manifest was found in g.yml, list.json, t.yaml, values.yaml;" in release.warnings[0]
    for damaged in (CLEAN.replace("kind", "Kind"), CLEAN + "[", f"a: b\n---\n{CLEAN}", [[config_map("a")]]):
        repository.commit({"a.yaml": damaged})
        assert "a.yaml" in await rendering.failure("InvalidManifest", directory={})
