"""A Job's result outlasts the TTL that removes the Job."""

import pytest

from tests.controllers.application.charts import finish, job, running_job
from tests.controllers.application.deleting import events, push
from tests.support.applications import config_map
from tests.support.waiting import eventually


def test_a_failed_job_runs_once_until_a_sync_is_forced(apps, repository, cluster):
    repository.commit({"job.yaml": job("seed", ttlSecondsAfterFinished=0)})
    app = apps.create(automated=True)
    finish(apps, cluster, "seed", "out of luck")
    app.until(lambda status: "Its TTL has removed it" in status["health"]["message"])
    health = push(app, repository, {"map.yaml": config_map("map")})["health"]
    assert (health["state"], "out of luck" in health["message"]) == ("Degraded", True)
    assert (apps.live("jobs", "seed"), events(app, "DriftRepaired")) == (None, [])
    app.ask(force=True)
    finish(apps, cluster, "seed")
    app.reports("Synced")


def test_a_sync_that_waits_for_it_fails_and_a_new_manifest_runs_it_again(apps, repository, cluster):
    repository.commit({"job.yaml": job("seed", ttlSecondsAfterFinished=0)})
    app = apps.create(automated=True, wait=True)
    finish(apps, cluster, "seed", "out of luck")
    eventually(lambda: apps.live("jobs", "seed") is None)
    eventually(lambda: app.history() == [(1, "Failed")])
    assert "out of luck" in app.reports("Unhealthy")
    repository.commit({"job.yaml": job("seed", command=["mended"], ttlSecondsAfterFinished=0)})
    app.refresh()
    finish(apps, cluster, "seed")
    app.reports("Synced")


@pytest.mark.parametrize("ttl", [{}, {"ttlSecondsAfterFinished": 0}], ids=["kept", "expired"])
def test_a_later_sync_does_not_wait_for_a_job_that_has_failed(apps, repository, cluster, ttl):
    repository.commit({"job.yaml": job("seed", **ttl)})
    app = apps.create(automated=True, wait=True, timeout="1h")
    finish(apps, cluster, "seed", "out of luck")
    eventually(lambda: app.history() == [(1, "Failed")])
    if ttl:
        app.until(lambda status: "Its TTL has removed it" in status["health"]["message"])
    repository.commit({"map.yaml": config_map("map")})
    app.refresh()
    eventually(lambda: app.history() == [(2, "Failed"), (1, "Failed")])
    assert "out of luck" in app.reports("Unhealthy")


@pytest.mark.long
@pytest.mark.exclusive
def test_a_failure_is_still_known_after_a_restart(apps, repository, cluster):
    repository.commit({"job.yaml": job("seed", ttlSecondsAfterFinished=0)})
    app = apps.create(automated=True)
    finish(apps, cluster, "seed", "out of luck")
    app.until(lambda status: "Its TTL has removed it" in status["health"]["message"])
    cluster.kill_forestay()
    cluster.start_forestay()
    health = push(app, repository, {"map.yaml": config_map("map")})["health"]
    assert ("out of luck" in health["message"], apps.live("jobs", "seed")) == (True, None)


def test_deleting_a_failed_job_that_has_no_ttl_runs_it_again(apps, repository, cluster, namespace):
    repository.commit({"job.yaml": job("seed")})
    app = apps.create(automated=True)
    finish(apps, cluster, "seed", "out of luck")
    app.reports("Unhealthy")
    cluster.kubectl("-n", namespace, "delete", "job/seed")
    running_job(apps, "seed")
