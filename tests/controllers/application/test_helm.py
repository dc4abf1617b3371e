"""Charts in a running cluster: values, lookups, CRDs and waves."""

import base64
import json

import pytest

from tests.controllers.application.charts import (
    CHART,
    chart,
    finish,
    gone,
    hook,
    job,
    roll_back,
    running_job,
    secret_data,
)
from tests.controllers.application.deleting import definition
from tests.support.applications import MERGE_PATCH, config_map, ready, secret
from tests.support.policies import warnings_of
from tests.support.source_servers import registry
from tests.support.waiting import eventually

__all__ = ["registry"]

MAIN = config_map("main", colour="{{ .Values.colour }}")
RED, BLUE = {"colour": "red"}, {"colour": "blue"}
GENERATED = secret("login", password="{{ randAlphaNum 20 }}", user="shop")
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def releases_file(*releases):
    entries = [{"name": name, "chart": f"./{name}", "wave": wave} for name, wave in releases]
    return {"releases.yaml": {"apiVersion": "v1", "releases": entries}}


def looking_up(name):
    found = f'(lookup "v1" "Secret" .Release.Namespace "{name}")'
    return f'{{{{ dig "data" "password" (randAlphaNum 20 | b64enc) {found} | b64dec }}}}'


def test_an_incompatible_chart_is_not_applied_and_status_says_so(apps, repository, cluster):
    def compat(status):
        return {
            each["name"]: (each["version"], each["action"], each["compat"]) for each in status["releases"]
        }

    fits = {"compatible": True, "clusterVersion": cluster.get("/version")["gitVersion"]}
    files = releases_file(("base", 0), ("web", 0)) | chart(config_map("base"), folder="base")
    repository.commit(files | chart(MAIN, folder="web", values=RED, kubeVersion=">=1.20.0-0"))
    app = apps.create(source={"releaseFile": "releases.yaml"}, automated=True, prune=True)
    app.reports("Synced")
    assert compat(app.status) == {
        "base": ("1.0.0", "unchanged", fits),
        "web": ("1.0.0", "unchanged", fits | {"kubeVersion": ">=1.20.0-0"}),
    }

    repository.commit(chart(MAIN, folder="web", values=BLUE, version="2.0.0", kubeVersion=">=1.99.0"))
    status = app.ask(force=True)
    assert ready(status)["reason"] == "Incompatible"
    assert (
        'release web: the chart shop 2.0.0 needs kubeVersion ">=1.99.0"' in status["lastRequest"]["refusal"]
    )
    assert compat(status) == {
        "base": ("1.0.0", "unchanged", fits),
        "web": ("2.0.0", "upgrade", fits | {"compatible": False, "kubeVersion": ">=1.99.0"}),
    }
    assert (apps.live("configmaps", "main")["data"], len(app.history())) == (RED, 1)


@pytest.mark.long
@pytest.mark.exclusive
def test_generated_passwords_stay_through_other_commits_repairs_and_a_restart(
    apps, repository, cluster, namespace
):
    repository.commit(chart(GENERATED))
    app = apps.create(source=CHART, automated=True)
    app.reports("Synced")
    first = apps.live("secrets", "login")
    unrelated = repository.commit({"README.md": "About the shop"})
    assert app.call("diff", revision=unrelated).json["releases"][0]["diff"] == ""
    app.refresh()
    app.patch(syncPolicy={"interval": "1h"}, allow={"secrets": ["other"]})
    app.synced(unrelated)
    cluster.kill_forestay()
    later = repository.commit({"README.md": "More about the shop"})
    cluster.start_forestay()
    app.ask()
    assert app.synced(later)["drift"]["state"] == "None"
    assert (apps.live("secrets", "login"), len(app.history())) == (first, 1)

    cluster.request("DELETE", f"/api/v1/namespaces/{namespace}/secrets/login")
    assert eventually(lambda: apps.live("secrets", "login"))["data"] == first["data"]
    app.synced()
    app.ask(force=True)
    eventually(lambda: apps.live("secrets", "login")["data"] != first["data"])


def test_a_change_of_values_from_is_applied_unasked_and_never_shows(apps, repository, cluster, namespace):
    tokens = ["first-T0KEN-value", "second-T0KEN-value", "third T0KEN/is no label", "fourth-T0KEN-fails"]

    def write_token(token):
        cluster.apply(secret("values", {"namespace": namespace}, **{"values.yaml": f"token: {token}"}))

    def everything_shown():
        answers = [app.status, *map(app.read, ("diff", "resources", "history")), app.events()]
        text = json.dumps(answers) + cluster.forestay.log
        assert "T0KEN" not in text
        assert not any(base64.b64encode(token.encode()).decode() in text for token in tokens)
        return json.dumps(answers)

    guard = '{{ if contains "fails" .Values.token }}{{ fail .Values.token }}{{ end }}'
    labels = {"labels": {"token": "{{ .Values.token }}"}}
    data = {"url": "https://{{ .Values.token }}@db", "packed": "{{ b64enc .Values.token }}" + guard}
    repository.commit(chart(config_map("main", labels, **data, colour="{{ .Values.colour }}")))
    sources = [{"kind": "Secret", "name": "values"}, {"kind": "ConfigMap", "name": "more", "optional": True}]
    app = apps.create(source={"chart": {"path": "chart", "valuesFrom": sources}}, interval="1h")
    assert f"Secret {namespace}/values does not exist" in app.reports("ReferenceNotFound")
    write_token(tokens[0])
    app.reports("AwaitingSync")
    assert "https://***@db" in everything_shown()
    app.ask()
    app.reports("Synced")

    path = f"/api/v1/namespaces/{namespace}/configmaps/main"
    cluster.request("PATCH", path, {"data": {"url": f"http://{tokens[0]}"}}, headers=MERGE_PATCH)
    app.until(lambda status: status["drift"]["state"] == "Detected")
    assert "http://***" in everything_shown()

    app.patch(syncPolicy={"automated": True})
    app.reports("Synced")
    write_token(tokens[1])
    eventually(lambda: cluster.get(path)["data"]["url"] == f"https://{tokens[1]}@db")
    cluster.apply(config_map("more", {"namespace": namespace}, **{"values.yaml": "colour: blue"}))
    eventually(lambda: cluster.get(path)["data"]["colour"] == "blue")
    for token, reason in ((tokens[2], "ApplyFailed"), (tokens[3], "RenderFailed")):
        write_token(token)
        assert "***" in app.reports(reason)
        everything_shown()


def test_what_a_failed_job_says_of_a_secret_value_is_masked(apps, repository, cluster, namespace):
    cluster.apply(secret("values", {"namespace": namespace}, **{"values.yaml": "token: job-T0KEN-value"}))
    repository.commit(chart(job("seed"), job("check", hook("post-install"))))
    source = {"chart": {"path": "chart", "valuesFrom": [{"kind": "Secret", "name": "values"}]}}
    app = apps.create(source=source, automated=True)
    for name in ("seed", "check"):
        finish(apps, cluster, name, failure="job-T0KEN-value is wrong")
    assert "*** is wrong" in app.reports("HookFailed")
    assert "*** is wrong" in app.status["health"]["message"]
    assert "T0KEN" not in json.dumps([app.status, app.read("resources"), app.read("history"), app.events()])


def test_lookup_finds_the_releases_own_secret_and_others_only_if_allowed(
    apps, repository, cluster, namespace
):
    own = secret("login", password=looking_up("login"))
    repository.commit(chart(MAIN, own, values=RED))
    app = apps.create(source=CHART, automated=True)
    app.reports("Synced")
    first = secret_data(apps, "login")

    cluster.apply(secret("shared", {"namespace": namespace}, password="shared-T0KEN-value"))
    second = repository.commit(
        chart(MAIN, own, config_map("copy", password=looking_up("shared")), values=BLUE)
    )
    app.refresh()
    message = app.reports("NotAllowed")
    assert f"Secret {namespace}/shared" in message
    assert "secrets:" in message
    assert (apps.live("configmaps", "main")["data"], apps.live("configmaps", "copy")) == (RED, None)

    app.patch(allow={"secrets": ["shared"]}, syncPolicy={"automated": False})
    app.reports("AwaitingSync")
    assert "+  password: '***'" in app.read("diff")["releases"][0]["diff"]
    app.ask()
    app.synced(second)
    assert apps.live("configmaps", "copy")["data"] == {"password": "shared-T0KEN-value"}
    assert secret_data(apps, "login") == first
    app.patch(allow=None)
    assert f"Secret {namespace}/shared" in app.reports("NotAllowed")


@pytest.mark.parametrize("source", [CHART, {"path": "plain"}], ids=["crds-folder", "plain"])
def test_a_custom_resource_does_not_block_its_own_crd(apps, repository, cluster, namespace, policies, source):
    group = f"{namespace}.example.com"
    properties = {"spec": {"type": "object", "properties": {"size": {"type": "integer"}}}}
    crd = definition(group, {"type": "object", "properties": properties})

    def commit(**spec):
        widget = {"apiVersion": f"{group}/v1", "kind": "Widget", "metadata": {"name": "main"}, "spec": spec}
        early = widget | {"metadata": {"name": "early", **hook("pre-install,pre-upgrade")}}
        return repository.commit(
            chart(widget, early) | {"chart/crds/widget.yaml": crd, "plain/all.yaml": [widget, crd]}
        )

    def widgets():
        items = cluster.get(f"/apis/{group}/v1/namespaces/{namespace}/widgets")["items"]
        return {each["metadata"]["name"]: each["spec"] for each in items}

    names = ["main", "early"] if source is CHART else ["main"]
    allow = {"clusterResources": ["CustomResourceDefinition.apiextensions.k8s.io"]}
    policies.write(grant={"allow": allow})
    commit(size=1)
    app = apps.create(source=source, spec={"allow": allow}, deletionPolicy="delete")
    try:
        app.reports("AwaitingSync")
        preview = app.call("diff").json
        assert ("error" in preview, "+kind: Widget" in preview["releases"][0]["diff"]) == (False, True), (
            preview
        )
        app.ask()
        app.reports("Synced")
        assert widgets() == {name: {"size": 1} for name in names}

        properties["spec"]["properties"]["colour"] = {"type": "string"}
        second = commit(size=2, colour="red")
        app.ask()
        app.synced(second)
        assert widgets() == {name: {"size": 2, "colour": "red"} for name in names}

        app.delete()
        gone(cluster, app.path)
        assert widgets() == {}, "the CRD stays without pruneCRDs"
    finally:
        apps.delete_all()
        cluster.request("DELETE", f"{CRDS}/widgets.{group}")


def test_releases_go_in_waves_and_each_has_its_own_lifecycle(apps, repository, cluster):
    def actions():
        return {each["name"]: (each["wave"], each["revision"]) for each in app.status["releases"]}

    files = chart(
        job("schema"),
        config_map("db-upgrade", hook("pre-upgrade")),
        job("backup", hook("pre-delete")),
        folder="db",
    )
    files |= chart(MAIN, config_map("web-hook", hook("pre-install,pre-upgrade")), folder="web", values=RED)
    repository.commit(files | releases_file(("web", 0), ("db", -1)))
    app = apps.create(source={"releaseFile": "releases.yaml"}, automated=True, prune=True)
    app.until(lambda status: "it has not completed" in ready(status)["message"])
    assert [apps.live("configmaps", name) for name in ("web-hook", "main")] == [None, None]
    finish(apps, cluster, "schema")
    app.reports("Synced")

    second = repository.commit({"web/values.yaml": BLUE})
    app.refresh()
    app.synced(second)
    assert actions() == {"db": (-1, 1), "web": (0, 2)}
    assert apps.live("configmaps", "db-upgrade") is None

    third = repository.commit(releases_file(("web", 0)))
    app.refresh()
    running_job(apps, "backup")
    assert apps.live("jobs", "schema")
    finish(apps, cluster, "backup")
    app.synced(third)
    assert (apps.live("jobs", "schema"), apps.live("jobs", "backup"), actions()) == (
        None,
        None,
        {"web": (0, 2)},
    )


@pytest.mark.parametrize("keep", [True, False])
def test_a_rollback_restores_secrets_unless_told_to_keep_them(apps, repository, keep):
    repository.commit(chart(MAIN, GENERATED, secret("filled"), values=RED))
    app = apps.create(source=CHART, automated=True, prune=True)
    app.reports("Synced")
    first = secret_data(apps, "login")
    later = [GENERATED | {"data": {"added": "eWVz"}}, secret("filled", key="yes"), secret("new", key="yes")]
    commit = repository.commit(chart(MAIN, *later, values=BLUE))
    app.refresh()
    app.synced(commit)
    second = secret_data(apps, "login")
    assert second["password"] != first["password"]
    roll_back(app, keepSecrets=keep)
    app.refresh()
    assert apps.live("configmaps", "main")["data"] == RED
    assert secret_data(apps, "login") == (second if keep else first)
    assert ("data" in apps.live("secrets", "filled"), bool(apps.live("secrets", "new"))) == (keep, keep)


def test_a_write_that_breaks_a_chart_pin_is_refused_unless_that_version_runs(
    apps, repository, policies, cluster, registry
):
    def move_to(version):
        published = {"path": None, "ref": f"oci://{registry}/charts/shop", "version": version}
        return cluster.request(
            "PATCH", app.path, {"spec": {"source": {"chart": published}}}, headers=MERGE_PATCH
        )

    repository.commit(chart(MAIN, values=RED))
    app = apps.create(source=CHART, automated=True)
    app.reports("Synced")
    policies.write(pins=[{"chart": "shop", "version": "2.0.0"}])
    refused = move_to("3.0.0")
    assert refused.status == 403 and 'use version "2.0.0"' in refused.json["message"]
    assert move_to("2.0.0").status == 200
    back = move_to("1.0.0")
    assert back.status == 200 and "already there" in warnings_of(back)
