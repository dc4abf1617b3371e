"""What another tool would decrypt, fetch, run or override is refused, if it bears on the render."""

import base64
import json
from dataclasses import replace

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forestay.api.limits import Limits
from forestay.delivery.failures import Stalled
from forestay.delivery.model.layout import Layout
from forestay.delivery.render.app_set import read_app_set
from forestay.delivery.render.sops_and_lfs import stand_in_problem
from tests.support.rendering import chart_files, config_map, names
from tests.support.stand_ins import LFS_POINTER, ciphertext, sops_document

CHART = {"chart": {"path": "chart"}}
VALUES = sops_document(password=ciphertext())
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}}
HASHED = chart_files(template="hash: {{ .Values.password | sha256sum | quote }}")
OVERRIDES = {"kustomize": {"images": ["web:2"]}}


def kustomization(**settings):
    return {"kustomization.yaml": settings}


ENCRYPTED = {
    "a manifest": ({"db.yaml": sops_document(**SECRET, stringData={"a": ciphertext()})}, {}, "db.yaml:1"),
    "a whole manifest": ({"db.yaml": sops_document(kind=ciphertext())}, {}, "db.yaml:1"),
    "a generator's file": (
        kustomization(secretGenerator=[{"name": "db", "files": ["key.txt"]}])
        | {"key.txt": json.dumps(sops_document(data=ciphertext()))},
        {},
        "key.txt",
    ),
    "a generator's env file": (
        kustomization(secretGenerator=[{"name": "db", "envs": ["db.env"]}]) | {"db.env": f"A={ciphertext()}"},
        {},
        "db.env",
    ),
    "a patch": (
        kustomization(resources=["db.yaml"], patches=[{"path": "patch.yaml"}])
        | {"db.yaml": SECRET, "patch.yaml": sops_document(**SECRET, stringData={"a": ciphertext()})},
        {},
        "patch.yaml",
    ),
    "a whole patch": (
        kustomization(resources=["db.yaml"], patches=[{"path": "patch.yaml"}])
        | {"db.yaml": SECRET, "patch.yaml": sops_document(**SECRET | {"metadata": {"name": ciphertext()}})},
        {},
        "patch.yaml",
    ),
    "a kustomization": (kustomization(**sops_document(resources=[ciphertext()])), {}, "kustomization.yaml"),
    "values that are hashed": (
        HASHED | {"secrets.yaml": VALUES},
        {"chart": {"path": "chart", "values": ["secrets.yaml"]}},
        "secrets.yaml",
    ),
    "a chart's own values": (HASHED | {"chart/values.yaml": VALUES}, CHART, "chart/values.yaml"),
    "inline values": (HASHED, {"chart": {"path": "chart", "inlineValues": VALUES}}, "inlineValues"),
    "a chart's file": (
        chart_files(template='a: {{ .Files.Get "key" | b64enc }}') | {"chart/key": VALUES},
        CHART,
        "chart/templates/map.yaml",
    ),
    "a release file": (
        {"all.yaml": sops_document(apiVersion=ciphertext())},
        {"releaseFile": "all.yaml"},
        "all.yaml",
    ),
}


@pytest.mark.parametrize("route", ENCRYPTED)
async def test_sops_ciphertext_is_refused_by_name(rendering, repository, route):
    files, source, name = ENCRYPTED[route]
    repository.commit(files)
    message = await rendering.failure("SourceRefused", **source)
    assert name in message
    assert "With source.decryption" in message
    assert "ENC[" not in message


async def test_encrypted_values_from_a_secret_are_refused(rendering, repository):
    repository.commit(HASHED)
    rendering.add("Secret", "db", {"values.yaml": json.dumps(VALUES)})
    chart = {"path": "chart", "valuesFrom": [{"kind": "Secret", "name": "db"}]}
    assert "Secret shop/db, values.yaml is encrypted" in await rendering.failure("SourceRefused", chart=chart)


def test_an_encrypted_app_set_is_refused(tmp_path):
    (tmp_path / "apps.yaml").write_text(json.dumps(sops_document(applications=[{"name": ciphertext()}])))
    with pytest.raises(Stalled, match=r"apps\.yaml is encrypted with SOPS"):
        read_app_set(tmp_path, "apps.yaml", (), False, Limits())


async def test_ciphertext_that_does_not_bear_on_the_render_is_no_obstacle(rendering, repository):
    for_an_operator = sops_document(**SECRET | {"apiVersion": "example.com/v1", "kind": "SopsSecret"})
    replaced = {"name": "db", "behavior": "replace", "literals": ["A=b"]}
    repository.commit(
        HASHED
        | {"chart/secrets.yaml": VALUES, "plain/.sops.yaml": "creation_rules: []"}
        | {"plain/a.yaml": [for_an_operator, config_map("rule", pattern="ENC[AES256_GCM,data:*")]}
        | {"base/kustomization.yaml": {"secretGenerator": [{"name": "db", "envs": ["db.env"]}]}}
        | {"base/db.env": f"A={ciphertext()}"}
        | {"overlay/kustomization.yaml": {"resources": ["../base"], "secretGenerator": [replaced]}}
    )
    assert names(await rendering.release(path="plain")) == ["db", "rule"]
    assert (await rendering.release(path="overlay")).objects[0].body["data"] == {"A": "Yg=="}
    for values in ([], ["chart/secrets.yaml"]):
        chart = {"path": "chart", "values": values, "inlineValues": {"password": "clear"}}
        assert names(await rendering.release(chart=chart)) == ["app-web"]


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.binary(max_size=9),
    st.binary(max_size=9),
    st.lists(st.booleans(), min_size=1, max_size=2),
    st.booleans(),
)
def test_a_stand_in_is_found_wherever_it_lies_in_base64(before, after, wrappings, is_pointer):
    data = (LFS_POINTER if is_pointer else ciphertext()).encode()
    for is_wrapped in wrappings:
        data = base64.b64encode(before + b"\n" + data + b"\n" + after)
        data = b"\n".join(data[at : at + 70] for at in range(0, len(data), 70)) if is_wrapped else data
    body = SECRET | {"data": {"a": data.decode()}}
    assert stand_in_problem(body, orjson.dumps(body)).startswith("data.a holds")


IN_LFS = {
    "a.yaml": ({}, {}),
    "big.json": (kustomization(configMapGenerator=[{"name": "a", "files": ["big.json"]}]), {}),
    "prod.yaml": (chart_files(), {"chart": {"path": "chart", "values": ["prod.yaml"]}}),
    **dict.fromkeys(
        [
            "chart/charts/db-1.0.0.tgz",
            "chart/Chart.yaml",
            "chart/values.yaml",
            "chart/crds/big.yaml",
            "chart/templates/_names.tpl",
        ],
        (chart_files(), CHART),
    ),
}


@pytest.mark.parametrize("file", IN_LFS)
async def test_a_file_in_lfs_is_refused_by_name(rendering, repository, file):
    files, source = IN_LFS[file]
    repository.commit(files | {file: LFS_POINTER})
    message = await rendering.failure("SourceRefused", **source)
    assert f"{file} is a Git LFS pointer" in message
    assert "git lfs untrack" in message


async def test_a_file_in_lfs_matters_only_once_it_is_read(rendering, repository):
    unread = {"chart/logo.png": LFS_POINTER, "app/logo.png": LFS_POINTER, "app/a.yaml": config_map("a")}
    repository.commit(chart_files() | unread)
    assert names(await rendering.release(path="app")) == ["a"]
    assert names(await rendering.release(**CHART)) == ["app-web"]
    repository.commit(chart_files(template='logo.png: {{ .Files.Get "logo.png" | b64enc }}'))
    assert "data.logo.png holds a Git LFS pointer" in await rendering.failure("SourceRefused", **CHART)


async def test_jsonnet_is_refused_only_where_it_would_have_been_run(rendering, repository):
    repository.commit(
        {
            "app/a.yaml": config_map("a"),
            "app/lib.libsonnet": "{}",
            "app/.old/b.jsonnet": "{}",
            "c.jsonnet": "{}",
        }
        | kustomization(resources=["app/a.yaml"])
        | chart_files()
        | {"chart/board.jsonnet": "{}"}
    )
    for source in ({"path": "app"}, {"path": "."}, CHART):
        assert len((await rendering.release(**source)).objects) == 1
    repository.commit({"app/more/d.jsonnet": "{}"})
    assert "objects of app/more/d.jsonnet" in await rendering.failure("SourceRefused", path="app")


async def test_a_hierarchy_takes_no_overrides(rendering, repository):
    revision = repository.commit({".argocd-source.yaml": {"kustomize": {"namePrefix": "a-"}}})
    order = replace(rendering.order(), layout=Layout("hierarchy", is_root=True))
    with pytest.raises(Stalled, match="cannot be applied to a hierarchy"):
        await rendering.renderer.render(order, revision, ())


async def test_overrides_that_argo_cd_would_not_apply_here_are_no_obstacle(rendering, repository):
    repository.commit(
        {
            ".argocd-source.yaml": OVERRIDES,
            "app/.argocd-source.yaml": {"kustomize": {"images": []}},
            "app/.argocd-source-app.yaml": "# nothing yet",
            "app/.argocd-source-other-app.yaml": OVERRIDES,
            "app/kustomization.yaml": {"resources": ["base"]},
            "app/base/.argocd-source.yaml": OVERRIDES,
            "app/base/kustomization.yaml": {"resources": ["a.yaml"]},
            "app/base/a.yaml": config_map("a"),
        }
    )
    assert names(await rendering.release(path="app")) == ["a"]
