"""The subresources, holds, pauses, history and Events, as an operator meets them."""

import json
import re

import pytest

from tests.controllers.application.deleting import claim
from tests.controllers.application.test_order import waits_for
from tests.support.applications import config_map, ready, secret
from tests.support.waiting import eventually


def commit_colour(repository, colour):
    return repository.commit({"map.yaml": config_map("settings", colour=colour)})


def colour(apps):
    return apps.live("configmaps", "settings")["data"]["colour"]


def deliver(app, repository, *colours):
    for each in colours:
        commit = commit_colour(repository, each)
        app.refresh()
        app.synced(commit)


@pytest.mark.long
@pytest.mark.exclusive
def test_reads_answer_before_the_first_reconcile_and_a_request_outlives_the_wait(apps, repository, cluster):
    commit_colour(repository, "red")
    cluster.start_forestay("--role", "api")
    app = apps.create()
    assert app.status == {"observedGeneration": -1}
    for subresource, kind in (("diff", "Diff"), ("history", "History"), ("resources", "Resources")):
        answer = json.loads(cluster.kubectl("get", "--raw", f"{app.path}/{subresource}").stdout)
        assert (answer["kind"], answer["metadata"]["name"], answer["planned"]) == (kind, "web", False)
    assert "nothing to roll back to" in app.call("rollback").json["message"]
    assert app.call("sync", frce=True).status == 400
    assert cluster.request("POST", f"{app.path}/sync", {}, params={"dryRun": "All"}).status == 200
    assert "request" not in app.status
    cluster.kubectl("create", "--raw", f"{app.path}/sync", "-f", "-", input="{}")
    cluster.restore()
    app.reports("Synced")
    assert colour(apps) == "red"


def test_a_preview_shows_another_revision_and_changes_nothing(apps, repository):
    repository.commit({"map.yaml": config_map("settings", colour="red"), "old.yaml": config_map("old")})
    app = apps.create(automated=True, prune=True)
    app.reports("Synced")
    repository.git("switch", "--create", "proposal")
    changes = {"old.yaml": None, "key.yaml": secret("key", password="swordfish")}
    proposed = repository.commit({"map.yaml": config_map("settings", colour="blue"), **changes})
    repository.git("switch", "--create", "greedy")
    repository.commit({"far.yaml": config_map("far", {"namespace": "default"})})
    repository.git("switch", "main")

    preview = app.call("diff", revision="proposal").json
    assert (preview["planned"], preview["revision"], preview["verdict"]["allowed"]) == (True, proposed, True)
    [release] = preview["releases"]
    assert release["action"] == "upgrade"
    for expected in ("-  colour: red\n+  colour: blue\n", "/old\n+++ /dev/null\n", "+  password: set\n"):
        assert expected in release["diff"]
    assert "swordfish" not in release["diff"]
    assert "c3dvcmRmaXNo" not in release["diff"]

    refused = app.call("diff", revision="greedy").json
    assert (refused["verdict"]["allowed"], refused["reason"]) == (False, "NotAllowed")
    assert "+++ desired/ConfigMap/default/far" in refused["releases"][0]["diff"]
    missing = app.call("diff", revision="nothing").json
    assert (missing["planned"], missing["reason"]) == (False, "RevisionNotFound")
    assert app.call("diff", revision="--upload-pack=x").status == 422

    assert app.read("diff")["releases"] == [
        {"release": "web", "action": "unchanged", "diff": "", "hooks": []}
    ]
    assert (colour(apps), app.history(), "previews" in app.status) == ("red", [(1, "Good")], False)
    assert apps.live("configmaps", "old")


def test_reapplying_the_application_undoes_neither_a_rollback_nor_a_pause(apps, repository):
    commit_colour(repository, "red")
    app = apps.create(automated=True)
    app.reports("Synced")
    deliver(app, repository, "blue")
    app.ask("rollback")
    app.reports("Held")
    assert app.call("suspend", reason="looking into it").json["suspended"]["requestedBy"] == "admin"

    app = apps.create(automated=True, interval="2m")
    status = app.refresh()
    assert (status["held"]["number"], status["suspended"]["reason"], colour(apps)) == (
        2,
        "looking into it",
        "red",
    )
    commit_colour(repository, "green")
    assert (ready(app.refresh())["reason"], colour(apps)) == ("Suspended", "red")
    assert "+  colour: green" in app.read("diff")["releases"][0]["diff"]
    assert app.call("sync").status == 409

    assert "suspended" not in app.call("resume").json
    assert "held" not in app.synced()
    assert colour(apps) == "green"
    assert {"Suspended", "Resumed", "RollingBack", "RolledBack", "Held"} <= {
        reason for reason, _ in app.events()
    }


def test_a_hold_ends_when_the_source_comes_back_to_what_was_restored(apps, repository):
    commit_colour(repository, "red")
    app = apps.create(automated=True)
    app.reports("Synced")
    deliver(app, repository, "blue")
    app.ask("rollback")
    assert "held" in app.call("sync").headers["Warning"]
    assert "held" in app.until(lambda status: status["lastRequest"]["refusal"])["lastRequest"]["refusal"]
    deliver(app, repository, "red")
    assert ("held" in app.status, len(app.history())) == (False, 3)


def test_a_pause_ends_by_itself_and_a_rollback_works_during_one(apps, repository):
    commit_colour(repository, "red")
    app = apps.create(automated=True)
    app.reports("Synced")
    deliver(app, repository, "blue")
    app.patch(syncPolicy={"suspend": True})
    assert "spec.syncPolicy.suspend" in app.call("sync").json["message"]
    app.ask("rollback", to=1)
    eventually(lambda: colour(apps) == "red")

    for until in ("2001-01-01T00:00:00Z", "tomorrow", "2099-01-01T00:00:00"):
        assert app.call("suspend", until=until).status == 422
    assert app.call("suspend", until="3s").status == 200
    commit_colour(repository, "green")
    app.patch(syncPolicy={"suspend": False})
    app.until(lambda status: "suspended" not in status and status["sync"]["state"] == "Synced")
    assert colour(apps) == "green"


def test_history_is_trimmed_but_keeps_the_last_good_revision(apps, repository):
    commit_colour(repository, "red")
    app = apps.create(automated=True, historyMax=2)
    app.reports("Synced")
    repository.commit({"data.yaml": claim("unbound")})  # nothing after this is healthy
    deliver(app, repository, "blue", "green", "black")
    assert app.history() == [(4, "Applied"), (1, "Good")]
    assert "which has 1, 4" in app.call("rollback", to=3).json["message"]
    app.patch(syncPolicy={"historyMax": 0})
    deliver(app, repository, "white", "grey")
    assert [number for number, _ in app.history()] == [6, 5, 4, 1]
    assert app.call("rollback").json["to"] == 1
    eventually(lambda: colour(apps) == "red")


def test_a_rollback_interrupts_a_sync_that_waits(apps, repository):
    commit_colour(repository, "red")
    app = apps.create(automated=True, wait=True, timeout="1h")
    app.reports("Synced")
    repository.commit({"data.yaml": claim("unbound"), "map.yaml": config_map("settings", colour="blue")})
    app.refresh()
    waits_for(app, "unbound")
    assert app.call("rollback").json["result"] == "Queued"
    app.reports("Held")
    assert (colour(apps), app.history()) == ("red", [(3, "Good"), (2, "RolledBack"), (1, "Good")])


def test_kubectl_shows_the_three_axes_and_waits_on_ready(apps, repository, cluster, namespace):
    commit = commit_colour(repository, "red")
    apps.create(automated=True)
    cluster.kubectl("-n", namespace, "wait", "fapp/web", "--for=condition=Ready", "--timeout=60s")
    tables = cluster.kubectl("-n", namespace, "get", "forestay", "-o", "wide").stdout.split("\n\n")
    [(header, row)] = [each.splitlines() for each in tables if "application.forestay.dev/web" in each]
    cells = {each[0]: row[each.start() :].partition(" ")[0] for each in re.finditer(r"\S+", header)}
    expected = {"SYNC": "Synced", "HEALTH": "Healthy", "DRIFT": "None", "READY": "True", "REVISION": commit}
    assert cells.items() >= expected.items()


def test_held_random_content_stays_held_after_a_detour(apps, repository):
    def commit_chart(version, extra=""):
        data = f'data: {{version: "{version}", token: "{{{{ randAlpha 12 }}}}"}}\n{extra}'
        template = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: settings}}\n{data}"
        chart = "apiVersion: v2\nname: dice\nversion: 1.0.0\n"
        return repository.commit({"chart/Chart.yaml": chart, "chart/templates/map.yaml": template})

    commit_chart(1)
    app = apps.create(source={"chart": {"path": "chart"}}, automated=True)
    app.reports("Synced")
    bad = commit_chart(2)
    app.refresh()
    app.synced(bad)
    app.ask("rollback")
    commit_chart(3, extra="misspelt: true\n")
    assert ready(app.refresh())["reason"] == "ApplyFailed"
    commit_chart(2)
    assert ready(app.refresh())["reason"] == "Held"
    assert apps.live("configmaps", "settings")["data"]["version"] == "1"


def test_an_automatic_rollback_keeps_the_secrets_that_its_target_kept(apps, repository):
    repository.commit(
        {"key.yaml": secret("key", password="old"), "map.yaml": config_map("settings", colour="red")}
    )
    app = apps.create(automated=True, rollbackOnFailure=True, timeout="1s", stabilityWindow="0s")
    app.reports("Synced")
    repository.commit({"key.yaml": secret("key", password="rotated")})
    deliver(app, repository, "blue")
    rotated = apps.live("secrets", "key")["data"]
    app.ask("rollback", keepSecrets=True)
    app.reports("Held")
    repository.commit({"data.yaml": claim("unbound")})
    app.refresh()
    eventually(lambda: app.history()[:2] == [(5, "Good"), (4, "Failed")])
    assert (colour(apps), apps.live("secrets", "key")["data"]) == ("red", rotated)


def test_a_source_that_was_briefly_down_leaves_the_last_sync_as_it_was(apps, repository):
    commit_colour(repository, "red")
    app = apps.create(automated=True)
    last_sync = app.synced()["sync"]["lastSync"]
    away = repository.path.rename(repository.path.with_name("away"))
    assert app.refresh()["sync"]["state"] == "Unknown"
    away.rename(repository.path)
    assert app.synced()["sync"]["lastSync"] == last_sync
