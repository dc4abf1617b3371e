"""A preview shows all that a sync would do."""

import json
import subprocess

from tests.controllers.application.charts import CHART, chart, finish, hook, job
from tests.support.applications import config_map, secret
from tests.support.commands import forestay
from tests.support.source_servers import registry

__all__ = ["forestay", "registry"]

MAIN = config_map("main")


def hooks_in(diff):
    return [
        (hook["name"], hook["change"], hook["runs"]) for each in diff["releases"] for hook in each["hooks"]
    ]


def test_a_change_of_hooks_alone_is_a_difference(apps, repository, cluster, namespace, forestay):
    cluster.apply(secret("values", {"namespace": namespace}, **{"values.yaml": "token: s3cret-token"}))
    lasting = [MAIN, config_map("after", hook("post-upgrade")), config_map("undo", hook("pre-rollback"))]
    before = [
        job("migrate", hook("pre-upgrade")),
        job("old", hook("pre-upgrade")),
        job("bye", hook("pre-delete")),
    ]
    repository.commit(chart(*lasting, *before, config_map("first", hook("pre-install"))))
    app = apps.create(
        source={"chart": CHART["chart"] | {"valuesFrom": [{"kind": "Secret", "name": "values"}]}}
    )
    app.reports("AwaitingSync")
    assert [each for each in hooks_in(app.read("diff")) if each[2]] == [("first", "added", ["pre-install"])]
    app.ask()
    app.synced()
    assert app.call("diff").json["releases"] == [
        {"release": "web", "action": "unchanged", "diff": "", "hooks": []}
    ]

    after = [
        job("migrate", hook("pre-upgrade"), command=["wipe", "{{ .Values.token }}"]),
        job("bye", hook("pre-delete"), command=["farewell"]),
        secret("login", hook("pre-upgrade", -1), password="hunter2-hunter2"),
    ]
    repository.commit(chart(*lasting, *after, config_map("first", hook("pre-install"))))
    preview = app.call("diff").json
    assert hooks_in(preview) == [
        ("login", "added", ["pre-upgrade"]),
        ("migrate", "changed", ["pre-upgrade"]),
        ("after", "unchanged", ["post-upgrade"]),
        ("bye", "changed", []),
        ("old", "removed", []),
    ]
    [release] = preview["releases"]
    assert release["action"] == "upgrade"
    assert all(text in release["diff"] for text in ("- wipe", "- farewell", "***", "password: set"))
    assert "s3cret-token" not in json.dumps(preview)
    shown = forestay("diff", "web", code=1)
    assert "# hook Job/migrate: changed, runs at pre-upgrade" in shown.stdout
    assert f"--expect-revision {preview['revision']}" in shown.stderr
    assert app.refresh()["releases"][0]["action"] == "upgrade"
    assert app.read("diff")["releases"] == preview["releases"]

    app.ask()
    finish(apps, cluster, "migrate", failure="no database")
    app.reports("HookFailed")
    owed = [name for name, _, runs in hooks_in(app.call("diff").json) if runs]
    assert owed == ["login", "migrate", "after"]


def test_the_delete_hooks_of_a_release_that_goes_are_shown(apps, repository):
    def releases(*names):
        entries = [{"name": name, "chart": f"./{name}"} for name in names]
        return {"releases.yaml": {"apiVersion": "v1", "releases": entries}}

    database = chart(config_map("db"), job("wipe", hook("post-delete")), folder="db")
    repository.commit(releases("web", "db") | chart(MAIN, folder="web") | database)
    app = apps.create(source={"releaseFile": "releases.yaml"}, prune=True)
    app.ask()
    app.synced()
    repository.commit(releases("web"))
    assert hooks_in(app.call("diff").json) == [("wipe", "unchanged", ["post-delete"])]
    app.patch(syncPolicy={"prune": False})
    assert hooks_in(app.call("diff").json) == []


def test_a_replacement_shows_as_a_deletion(apps, repository):
    def frozen(colour):
        metadata = {"annotations": {"forestay.dev/replace": "true"}}
        return {"a.yaml": config_map("main", metadata, colour=colour) | {"immutable": True}}

    repository.commit(frozen("red"))
    app = apps.create()
    app.ask()
    app.synced()
    repository.commit(frozen("blue"))
    text = app.call("diff").json["releases"][0]["diff"]
    assert text.index("+++ /dev/null") < text.index("--- /dev/null")


def test_another_version_of_a_published_chart(apps, repository, registry, tools, tmp_path):
    def helm(*arguments):
        subprocess.run([tools / "helm", *arguments], check=True, env={"HOME": tmp_path})

    for version in ("1.0.0", "2.0.0"):
        repository.commit(chart(config_map("main", version=f"v{version}"), version=version))
        helm("package", repository.path / "chart", "-d", tmp_path)
        helm("push", "--plain-http", tmp_path / f"shop-{version}.tgz", f"oci://{registry}/charts")
    published = {"ref": f"oci://{registry}/charts/shop", "version": "1.0.0"}
    app = apps.create(source={"repoURL": None, "chart": published}, automated=True)
    app.synced()
    assert "+  version: v2.0.0" in app.call("diff", revision="2.0.0").json["releases"][0]["diff"]
    assert app.call("diff", revision="3.0.0").json["reason"] == "RevisionNotFound"
    refused = app.call("diff", revision="main")
    assert (refused.status, "exact version of the chart" in refused.json["message"]) == (400, True)
    assert apps.live("configmaps", "main")["data"] == {"version": "v1.0.0"}
