"""`.Release.Revision` rises with each upgrade, and with nothing else."""

import pytest

from tests.controllers.application.charts import CHART, chart, roll_back
from tests.support.applications import config_map, secret
from tests.support.waiting import eventually

MAIN = config_map("main", told="{{ .Release.Revision }} {{ .Values.colour }}")


@pytest.fixture
def runs(apps):
    def wait(text):
        __tracebackhide__ = True
        eventually(lambda: (apps.live("configmaps", "main") or {}).get("data") == {"told": text})

    return wait


def coloured(colour):
    return chart(MAIN, values={"colour": colour})


def test_no_number_is_used_twice(apps, repository, runs):
    repository.commit(coloured("red"))
    app = apps.create(source=CHART, automated=True)
    runs("1 red")
    eventually(lambda: app.history() == [(1, "Good")])
    repository.commit(coloured("blue"))
    assert "+  told: 2 blue" in app.call("diff").json["releases"][0]["diff"]
    app.refresh()
    runs("2 blue")
    for files in ({"README.md": "Notes"}, {"chart/README.md": "Notes"}):
        commit = repository.commit(files)
        app.ask()
        app.synced(commit)
    assert len(app.history()) == 2

    roll_back(app, to=1)
    repository.commit({"chart/README.md": "More notes"})
    app.refresh()
    app.reports("Held")
    runs("1 red")
    for colour, told in [("green", "4 green"), ("red", "5 red")]:
        repository.commit(coloured(colour))
        app.refresh()
        runs(told)
        app.synced()
    app.ask(force=True)
    runs("6 red")


def test_an_adopted_release_counts_on_from_helms_record(apps, repository, cluster, namespace, runs):
    for version, status in [(9, "superseded"), (10, "deployed")]:
        labels = {"owner": "helm", "name": "web", "status": status, "version": str(version)}
        cluster.apply(
            secret(f"sh.helm.release.v1.web.v{version}", {"namespace": namespace, "labels": labels})
        )
    repository.commit(coloured("red"))
    app = apps.create(source=CHART, automated=True, adopt=True)
    runs("11 red")
    app.synced()
    cluster.kubectl("-n", namespace, "delete", "secrets", "-l", "name=web")
    app.patch(syncPolicy={"adopt": False})
    repository.commit(coloured("blue"))
    app.refresh()
    runs("12 blue")
