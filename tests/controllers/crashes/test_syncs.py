"""A sync, a rollback and a repair are finished wherever the controller dies."""

import pytest

from forestay.controllers.delivery import reconciler, units
from tests.controllers.application.deleting import recreate
from tests.controllers.crashes.mortal import CHART, reports, uids, with_values
from tests.support.applications import config_map
from tests.support.waiting import eventually_async

pytestmark = pytest.mark.exclusive


async def test_a_sync_is_finished_wherever_the_controller_dies(controllers, apps, repository):
    repository.commit(CHART)
    app = apps.create(source=with_values(round=0, staged=True), automated=True, prune=True)
    await eventually_async(reports(app, "Synced"))
    first = uids(controllers.live(app))

    def upgrade(number):
        app.patch(source=with_values(round=number))

    async for number in controllers.die_at_each_point([app], upgrade, reports(app, "Synced")):
        live = controllers.live(app)
        assert live.keys() == {"account", "settings", f"only-{number}", "frozen", "hook"}
        assert await controllers.inventory(app) == uids(live)
        assert [uids(live)[name] for name in ("account", "settings")] == [first["account"], first["settings"]]
        assert live["settings"]["data"] == live["frozen"]["data"] == {"round": str(number)}
        assert live["account"]["metadata"]["labels"]["round"] == str(number)
        assert controllers.deleted == ["frozen", "hook", f"only-{number - 1}"]
        assert controllers.hook_runs == {uids(live)["hook"]}
        assert app.history()[:2] == [(number + 1, "Good"), (number, "Good")]
    assert controllers.cluster_writes == 8


@pytest.mark.long
async def test_a_rollback_and_its_hold_survive_wherever_the_controller_dies(controllers, apps, repository):
    repository.commit(CHART)
    app = apps.create(source=with_values(round=0), automated=True, prune=True, rollbackOnFailure=True)
    await eventually_async(reports(app, "Synced"))
    first = uids(controllers.live(app))

    def break_it(number):
        app.patch(source=with_values(round=number, broken=True))

    async for number in controllers.die_at_each_point([app], break_it, reports(app, "Held")):
        live = controllers.live(app)
        assert await controllers.inventory(app) == uids(live)
        assert uids(live) == first | {"hook": uids(live)["hook"]}
        assert live["settings"]["data"] == {"round": "0"}
        assert controllers.deleted == ["hook", f"only-{number}"]
        assert controllers.hook_runs == {uids(live)["hook"]}
        assert app.history()[:2] == [(2 * number + 1, "Good"), (2 * number, "Failed")]
        assert app.status["held"]["number"] == 2 * number
    assert controllers.cluster_writes == 6


@pytest.mark.long
async def test_a_hook_with_generate_name_runs_once_wherever_the_controller_dies(
    controllers, apps, repository
):
    hook = 'name: hook, annotations: {helm.sh/hook: "post-install,post-upgrade"}'
    nameless = "generateName: hook-, annotations: {argocd.argoproj.io/hook: PreSync}"
    repository.commit({file: text.replace(hook, nameless) for file, text in CHART.items()})
    app = apps.create(source=with_values(round=0), automated=True, prune=True)
    await eventually_async(reports(app, "Synced"))

    def upgrade(number):
        app.patch(source=with_values(round=number))

    async for number in controllers.die_at_each_point([app], upgrade, reports(app, "Synced")):
        live = uids(controllers.live(app))
        assert await controllers.inventory(app) == live
        assert len(controllers.hook_runs) == 1
        assert len([name for name in live if name.startswith("hook-")]) == min(number + 1, 3)


async def test_a_repair_leaves_the_new_uid_known_wherever_the_controller_dies(controllers, apps, repository):
    repository.commit({"map.yaml": config_map("map")})
    app = apps.create(automated=True)
    await eventually_async(reports(app, "Synced"))

    def delete(number):
        app.cluster.request("DELETE", f"/api/v1/namespaces/{app.namespace}/configmaps/map")

    async def is_known():
        live = uids(controllers.live(app))
        return live and await controllers.inventory(app) == live

    async for _ in controllers.die_at_each_point([app], delete, is_known):
        assert controllers.deleted == []
    assert controllers.cluster_writes == 1


async def test_a_terminating_namespace_is_not_held_by_a_removal_that_cannot_end(
    controllers, apps, repository, monkeypatch
):
    monkeypatch.setattr(reconciler, "_TERMINATING_TRY_SECONDS", 0.2)
    monkeypatch.setattr(units, "_DELETING_LOOK_SECONDS", 0.1)
    repository.commit({"map.yaml": config_map("map")})
    app = apps.create(automated=True, deletionPolicy="delete")
    await eventually_async(reports(app, "Synced"))
    app.patch(syncPolicy={"suspend": True})
    app.delete()
    await eventually_async(reports(app, "Suspended"))
    assert apps.live("configmaps", "map")
    app.cluster.request("DELETE", f"/api/v1/namespaces/{app.namespace}")
    await eventually_async(lambda: app.cluster.request("GET", app.path).status == 404)


async def test_an_orphan_recreated_while_no_controller_ran_is_not_pruned(controllers, apps, repository):
    repository.commit({"old/map.yaml": config_map("old"), "new/map.yaml": config_map("new")})
    app = apps.create(source={"path": "old"}, automated=True)
    await eventually_async(reports(app, "Synced"))
    app.patch(source={"path": "new"})
    await eventually_async(reports(app, "Synced"))
    await controllers.stop()
    copied = recreate(app.cluster, apps.live("configmaps", "old"), marked=True)
    app.patch(syncPolicy={"prune": True})
    await controllers.restart()
    await eventually_async(reports(app, "Synced"))
    assert [each["message"] for each in app.status["orphaned"]] == ["someone else has recreated it"]
    assert uids(controllers.live(app))["old"] == copied
