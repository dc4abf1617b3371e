"""`sourceFormat: appSet`: the last good set, orphans, and what holds deletions back."""

import pytest
import yaml

from tests.controllers.application.charts import chart, hook, job
from tests.controllers.application.deleting import find, refusing_deletes, uid
from tests.support.applications import API, App, config_map, ready
from tests.support.waiting import eventually


def app_set(repository, prune=False, **paths):
    entries = [
        {
            "name": name,
            "source": {"repoURL": repository.url, "path": path},
            "syncPolicy": {"automated": True, "prune": prune, "interval": "1h"},
        }
        for name, path in paths.items()
    ]
    return {"applications.yaml": yaml.safe_dump({"applications": entries})}


def test_a_bad_file_leaves_the_last_good_set_and_what_leaves_it_is_suspended(
    cluster, syncs, apps, repository, namespace
):
    files = {f"{name}/a.yaml": config_map(name) for name in ("web", "db")}
    good = repository.commit(files | app_set(repository, web="web", db="db"))
    sync, db = syncs.create(sourceFormat="appSet"), App(cluster, namespace, "db")
    sync.reports("Synced")
    loaded = sync.status["appSet"]
    assert loaded.pop("loadedAt")
    assert loaded == {
        "source": f"{repository.url}//applications.yaml",
        "revision": good,
        "stale": False,
        "applications": 2,
        "orphaned": [],
        "pruned": [],
        "pruneHeldBy": [],
    }

    text = app_set(repository, web="web")["applications.yaml"]
    repository.commit({"applications.yaml": text.replace("automated", "automatic")})
    sync.refresh()
    stale = sync.until(lambda status: status["appSet"]["stale"])["appSet"]
    assert "applications[0].syncPolicy.automatic: unknown key" in stale["error"]
    assert (stale["revision"], stale["applications"], stale["orphaned"]) == (good, 2, [])
    assert not cluster.get(db.path)["spec"]["syncPolicy"]["suspend"]

    left = sync.follows(repository.commit({"applications.yaml": text}))["appSet"]
    assert (left["orphaned"], left["applications"], left["stale"], "error" in left) == (
        ["db"],
        1,
        False,
        False,
    )
    eventually(lambda: cluster.get(db.path)["spec"]["syncPolicy"]["suspend"])
    assert apps.live("configmaps", "db")

    back = sync.follows(repository.commit(app_set(repository, web="web", db="db")))["appSet"]
    assert back["orphaned"] == []
    assert not cluster.get(db.path)["spec"]["syncPolicy"]["suspend"]


def test_pruning_waits_until_every_application_has_planned(cluster, syncs, apps, repository, namespace):
    files = {f"{name}/a.yaml": config_map(name) for name in ("web", "db")}
    repository.commit(files | app_set(repository, old="web", db="db"))
    sync = syncs.create(sourceFormat="appSet", policy={"prune": True})
    sync.reports("Synced")
    uid = apps.live("configmaps", "web")["metadata"]["uid"]

    repository.commit(app_set(repository, renamed="typo"))
    sync.refresh()
    App(cluster, namespace, "renamed").reports("PathNotFound")
    status = sync.until(lambda status: status["appSet"]["pruneHeldBy"] == ["renamed"])
    assert (status["appSet"]["orphaned"], status["appSet"]["pruned"]) == (["db", "old"], [])
    assert "renamed" in ready(status)["message"]
    assert apps.live("configmaps", "db")

    unsure = syncs.create("unsure", source={"path": "typo"})
    unsure.reports("PathNotFound")
    repository.commit(app_set(repository, renamed="web"))
    sync.refresh()
    sync.until(lambda status: "unsure follows the same repository" in ready(status)["message"])
    assert sync.status["appSet"]["pruneHeldBy"] == []
    assert cluster.get(App(cluster, namespace, "db").path)["spec"]["syncPolicy"]["suspend"]

    unsure.delete()
    sync.reports("Synced")
    done = sync.status["appSet"]
    assert (sorted(done["pruned"]), done["orphaned"], done["pruneHeldBy"]) == (["db", "old"], [], [])
    assert cluster.request("GET", App(cluster, namespace, "db").path).status == 404
    assert apps.live("configmaps", "db") is None
    assert apps.live("configmaps", "web")["metadata"]["uid"] == uid

    sync.patch(syncPolicy={"deletionPolicy": "delete"})
    sync.delete()
    eventually(lambda: cluster.request("GET", sync.path).status == 404)
    assert apps.live("configmaps", "web") is None


@pytest.mark.parametrize("taker", ["is new", "is new and the set is suspended", "gets another path"])
def test_one_commit_changes_the_set_and_moves_an_object(cluster, syncs, apps, repository, namespace, taker):
    files = {f"{name}/base.yaml": config_map(name) for name in ("a", "b")}
    paths = {"a": "a", "b": "b"} if taker == "gets another path" else {"a": "a"}
    repository.commit(files | {"a/moving.yaml": config_map("moving")} | app_set(repository, True, **paths))
    sync, giver = syncs.create(sourceFormat="appSet"), App(cluster, namespace, "a")
    sync.reports("Synced")
    giver.synced()
    before = apps.live("configmaps", "moving")["metadata"]["uid"]
    if is_suspended := "suspended" in taker:
        sync.patch(syncPolicy={"suspend": True})
    moved = {"a/moving.yaml": None, "c/moving.yaml": config_map("moving")}
    commit = repository.commit(moved | app_set(repository, True, a="a", b="c"))
    giver.refresh()
    if is_suspended:
        giver.until(
            lambda status: f"yet to apply Application {namespace}/b" in status["orphaned"][0]["message"]
        )
        sync.patch(syncPolicy={"suspend": False})
    sync.synced(commit)
    App(cluster, namespace, "b").synced(commit)
    assert apps.live("configmaps", "moving")["metadata"]["uid"] == before


def test_rolling_a_set_back_deletes_what_its_new_application_created_and_no_more(
    cluster, syncs, apps, repository, namespace
):
    files = {"a/base.yaml": config_map("a"), "a/moving.yaml": config_map("moving")}
    repository.commit(files | app_set(repository, True, a="a"))
    sync, added = syncs.create(sourceFormat="appSet", policy={"prune": True}), App(cluster, namespace, "b")
    eventually(lambda: sync.history() == [(1, "Good")])
    before = uid(apps.live("configmaps", "moving"))
    moved = {"a/moving.yaml": None, "b/all.yaml": [config_map("moving"), config_map("new")]}
    commit = repository.commit(moved | app_set(repository, True, a="a", b="b"))
    sync.follows(commit)
    added.synced(commit)
    sync.ask("rollback")
    eventually(lambda: find(cluster, added.path) is None)
    assert (apps.live("configmaps", "new"), uid(apps.live("configmaps", "moving"))) == (None, before)


def test_an_application_that_its_set_makes_again_runs_no_delete_hook_and_loses_nothing(
    cluster, syncs, apps, repository, namespace
):
    entry = {"name": "web", "source": {"repoURL": repository.url, "chart": {"path": "chart"}}}
    entry["syncPolicy"] = {"automated": True, "deletionPolicy": "delete"}
    files = chart(config_map("data"), job("wipe", hook("pre-delete")))
    repository.commit(files | {"applications.yaml": yaml.safe_dump({"applications": [entry]})})
    syncs.create(sourceFormat="appSet").reports("Synced")
    app = App(cluster, namespace, "web")
    first, before = uid(cluster.get(app.path)), uid(apps.live("configmaps", "data"))
    app.delete()
    eventually(lambda: uid(find(cluster, app.path)) not in (None, first))
    app.reports("Synced")
    assert (uid(apps.live("configmaps", "data")), apps.live("jobs", "wipe")) == (before, None)


def test_an_application_whose_delete_is_refused_keeps_its_own_deletion_policy(
    cluster, syncs, repository, namespace
):
    files = {f"{name}/a.yaml": config_map(name) for name in ("web", "db")}
    repository.commit(files | app_set(repository, web="web", db="db"))
    sync, db = syncs.create(sourceFormat="appSet", policy={"prune": True}), App(cluster, namespace, "db")
    sync.reports("Synced")
    with refusing_deletes(cluster, namespace, "db", API, "applications"):
        repository.commit(app_set(repository, web="web"))
        sync.refresh()
        assert "not today" in sync.reports("PruneFailed")
        assert cluster.get(db.path)["spec"]["syncPolicy"]["deletionPolicy"] == "orphan"
