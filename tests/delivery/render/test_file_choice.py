"""Which files of a plain folder are read."""

import subprocess
import tarfile

import pytest

from forestay.delivery.render.file_choice import SourceIgnore
from tests.support.rendering import chart_files, config_map, names

PATHS = ["a.yaml", "b.md", "apps/a.yaml", "apps/b.md", "apps/docs/a.yaml", "apps/x/y/a.yaml", "docs/a.yaml"]


@pytest.mark.parametrize(
    "rules",
    [
        "/*\n!/apps/\n",
        "# a.yaml\n*.md\r\n\ndocs/\n",
        "/docs\napps/*.yaml  \n",
        "apps/\n!apps/x/y/a.yaml\n",
        "apps/**/a.yaml\n",
        "**/y\na.yaml/\n",
        "apps/**\n!*.md\n",
        "[ab].y?ml\n!/a.yaml\n",
    ],
)
def test_sourceignore_keeps_what_flux_keeps(tmp_path, tools, rules):
    root, archive = tmp_path / "root", tmp_path / "out.tgz"
    for path in PATHS:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("")
    (root / ".sourceignore").write_text(rules)
    command = [
        "build",
        "artifact",
        f"--path={root}",
        f"--output={archive}",
        f"--ignore-paths={','.join(rules.splitlines())}",
    ]
    subprocess.run([tools / "flux", *command], capture_output=True, check=True)
    with tarfile.open(archive) as packed:
        theirs = [path for path in PATHS if path in packed.getnames()]
    assert [path for path in PATHS if not SourceIgnore(root).skips(path, False)] == theirs


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_sourceignore_counts_at_every_level(rendering, repository, encoding):
    repository.commit(
        {f"apps/{name}.yaml": config_map(name.replace("/", "-")) for name in ("a", "old", "sub/old", "sub/b")}
        | {
            ".sourceignore": "old.yaml\r\nchart/\r\n".encode(encoding),
            "apps/sub/.sourceignore": "!old.yaml\n/b*",
        }
        | chart_files("apps/chart")
    )
    assert names(await rendering.release(path="apps")) == ["a", "sub-old"]


async def test_sourceignore_leaves_out_a_charts_files(rendering, repository):
    repository.commit(
        chart_files() | {"chart/templates/old.yaml": config_map("old"), ".sourceignore": "old.*"}
    )
    assert names(await rendering.release(chart={"path": "chart"})) == ["app-web"]


async def test_a_rule_for_other_files_does_not_render_a_chart_again(rendering, repository):
    repository.commit(chart_files() | {"chart/README.md": "Read me."})
    before = await rendering.release(chart={"path": "chart"})
    repository.commit({".sourceignore": "*.md"})
    assert (await rendering.release(chart={"path": "chart"})).inputs == before.inputs


@pytest.mark.parametrize(
    ("directory", "expected"),
    [
        ({"recurse": False}, ["a", "b"]),
        ({"include": "*a.yaml"}, ["a", "sub-a"]),
        ({"exclude": "{a.yaml,sub/*}"}, ["b"]),
        ({"include": "sub/*", "exclude": "*/b.*"}, ["sub-a"]),
    ],
)
async def test_argo_cds_directory_options(rendering, repository, directory, expected):
    files = {f"app/{name}.yaml": config_map(name.replace("/", "-")) for name in ("a", "b", "sub/a", "sub/b")}
    repository.commit(files | {"app/values.yaml": "# +argocd:skip-file-rendering\nno: manifest"})
    assert names(await rendering.release(path="app", directory=directory)) == expected


async def test_subfolders_may_be_kustomizations(rendering, repository):
    volumes = [{"name": "a", "configMap": {"name": "made"}}]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": {"volumes": volumes}}
    repository.commit(
        {
            "pod.yaml": pod,
            "deep/one/kustomization.yaml": "configMapGenerator: [{name: made, files: [settings.yaml]}]",
            "deep/one/settings.yaml": "no: manifest",
        }
    )
    pod, made = (await rendering.release()).objects
    assert (pod.file, made.file) == ("pod.yaml:1", "deep/one/kustomization.yaml")
    assert pod.body["spec"]["volumes"][0]["configMap"]["name"] == made.body["metadata"]["name"] != "made"
    assert "has no effect" in await rendering.failure("InvalidManifest", path="deep/one", directory={})
