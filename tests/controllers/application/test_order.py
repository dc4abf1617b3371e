"""Waves, `dependsOn`, and what interrupts a wait. A claim that nothing binds stands for a slow object."""

from tests.controllers.application.charts import finish, job
from tests.controllers.application.deleting import claim
from tests.support.applications import config_map, ready
from tests.support.waiting import eventually


def in_wave(name, wave, annotation="forestay.dev/wave"):
    return config_map(name, {"annotations": {annotation: str(wave)}})


def waits_for(app, name):
    return app.until(lambda status: status["operation"] and name in ready(status)["message"])


def test_a_wave_waits_for_the_one_before_even_without_wait(apps, repository, cluster):
    argo = in_wave("early", -1, "argocd.argoproj.io/sync-wave")
    repository.commit({"all.yaml": [in_wave("late", 1), job("migrate"), argo]})
    app = apps.create(automated=True)
    assert waits_for(app, "migrate")["sync"]["state"] == "OutOfSync"
    assert apps.live("configmaps", "early")
    assert apps.live("configmaps", "late") is None
    finish(apps, cluster, "migrate")
    app.reports("Synced")
    assert apps.live("configmaps", "late")


def test_a_wave_that_fails_stops_the_later_ones(apps, repository, cluster):
    repository.commit({"all.yaml": [in_wave("late", 1), job("migrate")]})
    app = apps.create(automated=True)
    waits_for(app, "migrate")
    finish(apps, cluster, "migrate", failure="told to")
    assert "Job" in app.reports("Unhealthy")
    app.refresh()
    assert apps.live("configmaps", "late") is None
    assert app.history() == [(1, "Failed")]
    assert ("SyncFailed", "Revision 1 failed") in [(reason, text[:17]) for reason, text in app.events()]


def test_a_wave_that_was_only_slow_carries_on_by_itself(apps, repository, cluster):
    repository.commit({"all.yaml": [in_wave("late", 1), job("migrate")]})
    app = apps.create(automated=True, timeout="1s")
    app.reports("TimedOut")
    finish(apps, cluster, "migrate")
    app.reports("Synced")
    assert apps.live("configmaps", "late")
    assert app.history() == [(1, "Good")]


def test_a_fix_does_not_wait_behind_the_broken_commit(apps, repository):
    repository.commit({"data.yaml": claim("unbound"), "map.yaml": config_map("map")})
    app = apps.create(automated=True, wait=True, timeout="1h")
    waits_for(app, "unbound")

    repository.commit({"broken.yaml": "a: [\n"})
    status = app.refresh()
    assert (status["operation"]["revision"], "broken.yaml" in status["error"]) == (1, True)

    fix = repository.commit({"broken.yaml": None, "data.yaml": None})
    app.refresh()
    assert app.synced(fix)["sync"]["lastSync"]["succeeded"] is True
    assert app.history() == [(2, "Good"), (1, "Superseded")]


def test_one_request_runs_and_one_waits(apps, repository, cluster):
    repository.commit({"job.yaml": job("slow")})
    app = apps.create(wait=True)
    app.reports("AwaitingSync")
    assert app.call("sync").json["result"] == "Started"
    waits_for(app, "slow")
    assert [app.call("sync").json["result"] for _ in range(3)] == ["Queued", "AlreadyQueued", "AlreadyQueued"]
    assert app.status["request"]["requestedBy"] == "admin"
    finish(apps, cluster, "slow")
    app.until(lambda status: "request" not in status and ready(status)["status"] == "True")
    assert [reason for reason, _ in app.events()].count("SyncStarted") == 2
    assert app.history() == [(1, "Good")]


def test_a_dependency_goes_first_also_when_one_commit_changes_both(apps, repository, cluster, namespace):
    repository.commit({"db/job.yaml": job("schema-1"), "web/map.yaml": config_map("web", schema="1")})
    web = apps.create(source={"path": "web"}, spec={"dependsOn": [{"name": "db"}]}, automated=True)
    assert f"{namespace}/db" in web.reports("DependencyNotReady")
    db = apps.create("db", source={"path": "db"}, automated=True, interval="1h")
    db.synced()
    assert apps.live("configmaps", "web") is None
    finish(apps, cluster, "schema-1")
    web.reports("Synced")

    repository.commit({"db/job.yaml": job("schema-2"), "web/map.yaml": config_map("web", schema="2")})
    web.refresh()
    eventually(lambda: apps.live("jobs", "schema-2"))
    web.reports("DependencyNotReady")
    assert apps.live("configmaps", "web")["data"] == {"schema": "1"}
    finish(apps, cluster, "schema-2")
    eventually(lambda: apps.live("configmaps", "web")["data"] == {"schema": "2"})


def test_a_dependency_that_is_held_and_healthy_counts(apps, repository):
    repository.commit({"db/map.yaml": config_map("db", v="1"), "web/map.yaml": config_map("web")})
    db = apps.create("db", source={"path": "db"}, automated=True)
    db.reports("Synced")
    second = repository.commit({"db/map.yaml": config_map("db", v="2")})
    db.refresh()
    db.synced(second)
    db.ask("rollback")
    db.reports("Held")
    apps.create(source={"path": "web"}, spec={"dependsOn": [{"name": "db"}]}, automated=True).reports(
        "Synced"
    )


def test_a_cycle_is_reported_with_its_members(apps, repository, namespace):
    repository.commit({f"{name}/map.yaml": config_map(name) for name in "abc"})
    made = [
        apps.create(name, source={"path": name}, spec={"dependsOn": [{"name": needs}]}, automated=True)
        for name, needs in ("ab", "bc", "ca")
    ]
    cycle = " -> ".join(f"{namespace}/{name}" for name in "abca")
    assert cycle in made[0].reports("DependencyCycle")
    assert apps.live("configmaps", "a") is None
    made[2].patch(dependsOn=[])
    made[0].reports("Synced")


def test_a_manual_sync_that_timed_out_ends_well_once_nothing_is_left_to_do(apps, repository, cluster):
    repository.commit({"job.yaml": job("slow")})
    app = apps.create(wait=True, timeout="1s")
    app.ask()
    app.reports("TimedOut")
    finish(apps, cluster, "slow")
    eventually(lambda: app.history() == [(1, "Good")])


def test_a_preview_does_not_make_a_completed_job_run_again(apps, repository, cluster, namespace):
    repository.commit({"job.yaml": job("migrate"), "map.yaml": config_map("map")})
    app = apps.create(automated=True)
    app.synced()
    finish(apps, cluster, "migrate")
    app.reports("Synced")
    cluster.kubectl("-n", namespace, "delete", "job", "migrate")
    repository.git("switch", "--create", "without")
    repository.commit({"job.yaml": None})
    repository.git("switch", "main")
    assert app.call("diff", revision="without").json["planned"] is True
    assert ready(app.ask())["status"] == "True"
    assert apps.live("jobs", "migrate") is None


def test_a_dependency_may_be_in_another_namespace(apps, repository, cluster, namespace, policies, request):
    other = f"{namespace}-base"
    policies.write(grant={"observe": [other]})
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": other}})
    request.addfinalizer(lambda: cluster.request("DELETE", f"/api/v1/namespaces/{other}"))
    repository.commit({"map.yaml": config_map("map")})
    apps.create("base", source={"path": "absent"})  # of the same name, and never Ready
    base = apps.create("base", namespace=other)
    app = apps.create(spec={"dependsOn": [{"name": "base", "namespace": other}]}, automated=True)
    assert f"{other}/base" in app.reports("DependencyNotReady")
    assert apps.live("configmaps", "map") is None
    base.ask()
    app.reports("Synced")
