"""Whole repositories of Flux, compared with the real `flux build`."""

import json
import socket
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from tests.cli.importing.originals import URL, charts, helm_release, kustomization, make
from tests.support.applications import config_map, deployment, secret
from tests.support.rendering import chart_files
from tests.support.repository import Repository
from tests.support.sops import AGE_KEY, ONLY_DATA, encrypt
from tests.support.source_servers import source_tools

__all__ = ["encrypt", "source_tools"]

OWN = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}
IN_GIT = {"chart": "./chart", "sourceRef": OWN, "reconcileStrategy": "Revision"}
BOOTSTRAP = {"clusters/prod/flux-system/gotk-sync.yaml": "# written by flux bootstrap\n"}
COMPONENT = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}


def folder(name, namespace="flux-system", **spec):
    return kustomization(name, namespace, **{"path": f"./{name}", "sourceRef": OWN} | spec)


def namespace(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"a": "b"}}}


@pytest.mark.long
def test_a_tree_moves_without_an_edit_and_passes_its_own_policies(importing, repository):
    for_children = {
        "target": {"kind": "Kustomization"},
        "patch": "- {op: add, path: /spec/components, value: [../extra]}",
    }
    patch = {"target": {"kind": "ConfigMap"}, "patch": "- {op: add, path: /data/b, value: c}"}
    release = helm_release(IN_GIT, name="db", postRenderers=[{"kustomize": {"patches": [patch]}}])
    health = [{"apiVersion": "example.com/v1", "kind": "Thing", "current": "status.ok"}]
    web = folder(
        "web",
        targetNamespace="shop",
        dependsOn=[{"name": "db"}],
        postBuild={"substitute": {"COUNT": "2"}},
        commonMetadata={"labels": {"team": "shop"}, "annotations": {"a": "b"}},
        healthCheckExprs=health,
    )
    importing.commit(
        BOOTSTRAP
        | chart_files()
        | {
            "clusters/prod/all.yaml": [folder("all", patches=[for_children]), folder("db", wait=True)],
            "all/all.yaml": [namespace("shop"), web],
            "db/db.yaml": release,
            "web/web.yaml": deployment(
                "web", replicas="${COUNT}", envFrom=[{"secretRef": {"name": "login"}}]
            ),
            "extra/kustomization.yaml": COMPONENT | {"resources": ["map.yaml"]},
            "extra/map.yaml": config_map("extra", a="b"),
        }
    )
    assert importing.rows() == {
        "Kustomization flux-system/flux-system": ("not needed", ""),
        "Kustomization flux-system/all": ("whole", ""),
        "Kustomization flux-system/db": ("not needed", ""),
        "Kustomization flux-system/web": ("whole", ""),
        "HelmRelease shop/db": ("whole", ""),
    }
    spec = importing.spec("shop.web")
    assert (spec["allow"], spec["dependsOn"]) == ({"secrets": ["login"]}, [{"name": "db"}])
    assert (spec["healthChecks"], spec["source"]["kustomize"]["components"]) == (health, ["../extra"])
    assert spec["syncPolicy"]["automated"]
    assert importing.spec("grants-flux-system", "policies")["grant"]["allow"]["clusterResources"] == [
        "Namespace"
    ]
    assert repository.git("status", "--porcelain") == "?? forestay/"
    importing.check()


def test_what_substituting_in_parsed_values_changes_is_listed(importing):
    text = 'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  count: "${COUNT}"\n  e: a${E}\n'
    original = folder("web", postBuild={"substitute": {"COUNT": "4"}})
    importing.commit({"cluster/web.yaml": original, "web/a.yaml": text})
    verdict, remarks = importing.rows()["Kustomization flux-system/web"]
    assert verdict == "differs"
    assert "data.count is a number now, and would be a string" in remarks
    spec = importing.spec("flux-system.web")
    assert spec["source"]["variables"] == {"COUNT": "4", "E": ""}
    assert "automated" not in spec["syncPolicy"]


@pytest.mark.long
@pytest.mark.parametrize("is_given", [True, False])
def test_a_secret_variable_reaches_no_file(importing, is_given):
    original = folder("web", postBuild={"substituteFrom": [{"kind": "Secret", "name": "vars"}]})
    inner = folder("inner", postBuild={"substitute": {"A": "${PASSWORD}"}})
    release = helm_release(IN_GIT, values={"password": "${PASSWORD}"})
    hidden = [charts(url="https://${PASSWORD}.example.com"), helm_release(name="hidden")]
    importing.commit(
        chart_files() | {"cluster/web.yaml": original, "web/all.yaml": [release, inner, *hidden]}
    )
    live = [secret("vars", {"namespace": "flux-system"}, PASSWORD="hunter2")] if is_given else []
    live.append(helm_release(IN_GIT, name="unseen", values={"password": "hunter2"}))
    live[-1]["metadata"]["labels"] = {"kustomize.toolkit.fluxcd.io/name": "elsewhere"}
    rows = importing.rows(live=live)
    assert rows["HelmRelease shop/hidden"][0] == rows["HelmRelease shop/unseen"][0] == "refused"
    assert rows["HelmRelease shop/web"][0] == ("whole" if is_given else "not compared")
    assert rows["Kustomization flux-system/inner"][0] == "refused"
    source = importing.spec("flux-system.web")["source"]
    assert source["chart"]["inlineValues"] == {"password": "${PASSWORD}"}
    assert source["variablesFrom"] == [{"kind": "Secret", "name": "vars"}]
    written = str(rows) + "".join(each.read_text() for each in importing.out.rglob("*.yaml"))
    assert "hunter2" not in written and "stand-in" not in written


def test_an_encrypted_secret_is_compared_with_what_flux_made_of_it(importing, encrypt):
    original = folder("web", decryption={"provider": "sops", "secretRef": {"name": "age"}})
    home = {"namespace": "flux-system"}
    files = {"web/db.yaml": encrypt(secret("db", home, password="hunter2"), ONLY_DATA)}
    importing.commit(files | {"cluster/web.yaml": original, "web/a.yaml": config_map("a", a="b")})
    key = secret("age", home, **{"age.agekey": AGE_KEY})
    for live, expected in (
        ([], "not compared"),
        ([key], "not compared"),
        ([key, secret("db", home, password="hunter3")], "differs"),
        ([key, secret("db", home, password="hunter2")], "whole"),
    ):
        verdict, remarks = importing.rows("--overwrite", live=live)["Kustomization flux-system/web"]
        assert (verdict, "hunter" in remarks) == (expected, False), remarks
        assert importing.spec("flux-system.web")["source"]["decryption"] == {"secretRef": {"name": "age"}}


def test_verify_becomes_a_policy_once_its_keys_are_known(importing, source_tools, tmp_path):
    subprocess.run(
        [source_tools / "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True
    )
    key = (tmp_path / "key.pub").read_text()
    spec = {"url": URL, "ref": {"branch": "main"}, "verify": {"secretRef": {"name": "keys"}}}
    cluster = [folder("web"), make("GitRepository", "flux-system", "flux-system", spec)]
    importing.commit({"cluster/web.yaml": cluster, "web/a.yaml": config_map("a", a="b")})
    assert "spec.verify" in importing.rows()["Kustomization flux-system/web"][1]
    rows = importing.rows("--overwrite", live=[secret("keys", {"namespace": "flux-system"}, author=key)])
    assert rows["Kustomization flux-system/web"] == ("whole", "")
    policy = importing.spec("signed-flux-system-flux-system-flux-system", "policies")
    assert policy["signatures"] == [{"sources": [URL], "keys": [key]}]


def test_a_generated_artifact_is_traced_to_the_repository(importing):
    artifact = {"name": "apps", "copy": [{"from": "@all/apps/prod/**", "to": "@artifact/here/"}]}
    spec = {"sources": [OWN | {"alias": "all"}], "artifacts": [artifact]}
    generator = make("ArtifactGenerator", "all", "flux-system", spec)
    generator["apiVersion"] = "source.extensions.fluxcd.io/v1beta1"
    original = folder("here", sourceRef={"kind": "ExternalArtifact", "name": "apps"})
    importing.commit({"cluster/a.yaml": [generator, original], "apps/prod/a.yaml": config_map("a", a="b")})
    assert importing.rows()["Kustomization flux-system/here"] == ("whole", "")
    assert importing.spec("flux-system.here")["source"]["path"] == "apps/prod"


def test_offline_nothing_is_fetched_and_nothing_unseen_is_whole(importing):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"https://127.0.0.1:{server.getsockname()[1]}"
        releases = [charts(url=url), helm_release(), helm_release({"version": "1.x"}, name="open")]
        bucket = folder("bucket", sourceRef={"kind": "Bucket", "name": "b"})
        importing.commit(
            {
                "cluster/all.yaml": [folder("web"), folder("charts"), bucket],
                "web/kustomization.yaml": {"resources": [f"{url}/a.yaml"]},
                "charts/all.yaml": releases,
            }
        )
        rows = importing.rows("--allow-local-sources")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    for name in ("Kustomization flux-system/web", "HelmRelease shop/web", "HelmRelease shop/open"):
        assert rows[name][0] == "not compared"
    assert "Bucket has no counterpart" in rows["Kustomization flux-system/bucket"][1]
    assert importing.spec("shop.open", "unfinished")["source"]["chart"]["version"] == "1.x"
    assert not (importing.out / "applications/shop.open.yaml").exists()


@pytest.mark.long
def test_a_published_chart_is_compared_and_its_generated_values_are_told_apart(importing, repository):
    files = chart_files("vendor/old", "redis", "1.2.3") | chart_files("vendor/next", "redis", "2.0.0")
    files |= chart_files("vendor/new", "redis", "1.10.0", "password: {{ randAlpha 20 }}")
    releases = [charts(), helm_release(), helm_release({"version": "1.x"}, name="open")]
    importing.commit(files | {"all.yaml": releases})
    rows = importing.rows("--charts", repository.path / "vendor")
    assert rows["HelmRelease shop/web"] == ("whole", "")
    assert "generates new values" in rows["HelmRelease shop/open"][1]
    assert importing.spec("shop.open")["source"]["chart"]["version"] == "1.10.0"


def test_no_file_is_written_or_replaced_unasked(importing):
    importing.commit({"cluster/web.yaml": folder("web"), "web/a.yaml": config_map("a", a="b")})
    table = importing.run()
    assert (table.exit_code, "1 whole" in table.stdout, importing.out.exists()) == (0, True, False)
    file = importing.out / "applications/flux-system.web.yaml"
    file.parent.mkdir(parents=True)
    file.write_text("mine")
    refused = importing.run("--write")
    assert (refused.exit_code, "--overwrite" in refused.stderr, file.read_text()) == (2, True, "mine")
    assert importing.run("--write", "--overwrite").exit_code == 0
    assert importing.spec("flux-system.web")
    inside = importing.run("--write", "--to", importing.out.parent / "web/moved")
    assert (inside.exit_code, "would apply the results" in inside.stderr) == (2, True)


@pytest.mark.parametrize(
    ("flags", "words"),
    [([], "has no Argo CD"), (["--path", "../x"], "not in the checkout"), (["web"], "takes no names")],
)
def test_bad_input_gives_one_line(importing, flags, words):
    importing.commit({"a.yaml": config_map("a")})
    result = importing.run(*flags)
    assert (result.exit_code, result.stderr.count("\n"), words in result.stderr) == (2, 1, True)


def test_single_values_from_a_secret_go_to_their_paths(importing):
    holders = [
        {"kind": "Secret", "name": "db", "valuesKey": key, "targetPath": f"db.{key}"}
        for key in ("port", "pin")
    ]
    release = helm_release(IN_GIT, values={"db": {"port": 1, "host": "a"}}, valuesFrom=holders)
    expected = (
        '{{ if ne (toJson .Values.db) `{"host":"a","pin":"42","port":5432}` }}{{ fail "no" }}{{ end }}a: b'
    )
    importing.commit(chart_files(template=expected) | {"release.yaml": release})
    live = [secret("db", {"namespace": "shop"}, port="5432", pin="'42'")]
    assert importing.rows(live=live) == {"HelmRelease shop/web": ("whole", "")}
    assert importing.spec("shop.web")["source"]["chart"]["valuesFrom"][0]["targetPath"] == "db.port"


def test_an_object_that_two_declare_is_not_whole_in_either(importing):
    files = {f"{name}/namespace.yaml": namespace("shop") for name in "ab"}
    importing.commit(files | {"cluster/all.yaml": [folder("a"), folder("b")]})
    assert ["only one can own it" in remarks for _, remarks in importing.rows().values()] == [True, True]


def test_a_missing_component_is_left_out_if_flux_passes_over_it(importing):
    original = folder("web", components=["../absent"], ignoreMissingComponents=True)
    importing.commit({"cluster/web.yaml": original, "web/a.yaml": config_map("a", a="b")})
    verdict, remarks = importing.rows()["Kustomization flux-system/web"]
    assert (verdict, "left out" in remarks) == ("same objects", True), remarks


def test_files_give_the_same_result_however_they_are_saved(importing):
    text = yaml.safe_dump(folder("web"))
    importing.commit({"cluster/web.yaml": text, "web/a.yaml": config_map("a", a="b")})
    expected = importing.rows()
    windows = text.replace("\n", "\r\n")
    for data in (windows.encode("utf-8-sig"), windows.encode("utf-16"), json.dumps(folder("web")).encode()):
        importing.commit({"cluster/web.yaml": data})
        assert importing.rows() == expected


@pytest.mark.long
def test_what_the_checkout_lacks_is_fetched(importing, repository, tmp_path):
    other, served = Repository(tmp_path / "other"), tmp_path / "served"
    other.commit(chart_files(name="redis", version="1.4.0") | {"far/a.yaml": config_map("far", a="b")})
    subprocess.run(["helm", "package", other.path / "chart", "-d", served], check=True)
    subprocess.run(["helm", "repo", "index", served], check=True)
    importing.commit({"old/a.yaml": config_map("old", a="b")})
    repository.git("tag", "v1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        sources = {
            "far": {"url": other.url, "ref": {"branch": "main"}},
            "old": {"url": URL, "ref": {"tag": "v1"}},
        }
        cluster = [make("GitRepository", name, "flux-system", spec) for name, spec in sources.items()]
        cluster += [folder(name, sourceRef={"kind": "GitRepository", "name": name}) for name in sources]
        cluster += [charts(url=f"http://127.0.0.1:{server.server_port}"), helm_release({"version": "1.x"})]
        importing.commit({"cluster/all.yaml": cluster, "old": None})
        rows = importing.rows("--allow-local-sources", "--path", "cluster", offline=False)
        server.shutdown()
    assert rows["Kustomization flux-system/far"] == rows["Kustomization flux-system/old"] == ("whole", "")
    assert rows["HelmRelease shop/web"][0] == "same objects", rows
    assert importing.spec("shop.web")["source"]["chart"]["version"] == "1.4.0"


def test_what_runs_settles_a_range(importing):
    release = helm_release({"version": "1.x"})
    importing.commit({"all.yaml": [charts(), release]})
    importing.rows(live=[release | {"status": {"history": [{"chartVersion": "1.7.0"}]}}])
    assert importing.spec("shop.web")["source"]["chart"]["version"] == "1.7.0"


def test_an_encrypted_release_is_refused_and_not_copied_as_ciphertext(importing, encrypt):
    original = folder("web", decryption={"provider": "sops", "secretRef": {"name": "age"}})
    release = encrypt(helm_release(IN_GIT, values={"data": {"password": "hunter2"}}), ONLY_DATA)
    importing.commit(chart_files() | {"cluster/web.yaml": original, "web/release.yaml": release})
    verdict, remarks = importing.rows()["HelmRelease shop/web"]
    assert (verdict, "SOPS" in remarks) == ("refused", True), remarks


def test_a_release_that_retries_its_hooks_is_not_whole(importing):
    hook = config_map("hook", {"annotations": {"helm.sh/hook": "pre-upgrade"}})
    release = helm_release(IN_GIT, upgrade={"strategy": {"name": "RetryOnFailure"}})
    importing.commit(chart_files() | {"chart/templates/hook.yaml": hook, "release.yaml": release})
    assert "only by forestay sync" in importing.rows()["HelmRelease shop/web"][1]


def test_one_that_is_suspended_only_in_the_cluster_is_not_applied_unasked(importing):
    importing.commit({"cluster/web.yaml": folder("web"), "web/a.yaml": config_map("a", a="b")})
    assert (
        "suspended" in importing.rows(live=[folder("web", suspend=True)])["Kustomization flux-system/web"][1]
    )
    assert "automated" not in importing.spec("flux-system.web")["syncPolicy"]


@pytest.mark.parametrize("own", [{"serviceAccountName": "shop"}, {}])
def test_a_tenant_gains_no_grant_by_what_it_has_committed(importing, own):
    lockdown = {} if own else {"cluster/flux.yaml": "# --default-service-account=default\n"}
    importing.commit(
        lockdown | {"cluster/web.yaml": folder("web", "shop", **own), "web/a.yaml": namespace("a")}
    )
    assert "so none is written" in importing.rows()["Kustomization shop/web"][1]
    assert not (importing.out / "policies").exists()


@pytest.mark.parametrize("link", ["forestay", "forestay/applications", None])
def test_nothing_is_written_through_a_link_or_past_a_file(importing, tmp_path, link):
    importing.commit({"cluster/web.yaml": folder("web"), "web/a.yaml": config_map("a", a="b")})
    (outside := tmp_path / "outside").mkdir()
    if link:
        (place := importing.out.parent / link).parent.mkdir(exist_ok=True)
        place.symlink_to(outside)
    else:
        importing.out.write_text("mine")
    result = importing.run("--write", "--overwrite")
    assert (result.exit_code, "nothing was written" in result.stderr, [*outside.iterdir()]) == (2, True, [])


def test_an_original_in_a_broken_file_is_not_passed_over_in_silence(importing):
    broken = yaml.safe_dump(folder("db")).replace("  prune", "\tprune")
    importing.commit({"a.yaml": folder("web"), "b.yaml": broken, "web/a.yaml": config_map("a", a="b")})
    result = importing.run()
    assert (result.exit_code, "from b.yaml: it is not YAML" in result.stderr) == (1, True), result.stderr
