"""Objects that must be deleted and made again, because an immutable field has changed."""

from tests.controllers.application.deleting import (
    CLAIMS,
    PROTECTED,
    claim,
    events,
    push,
    uid,
)
from tests.support.applications import config_map, ready

REPLACE = {"annotations": {"forestay.dev/replace": "true"}}


def frozen(name, metadata=REPLACE, **data):
    return config_map(name, metadata, **data) | {"immutable": True}


def test_objects_are_replaced_only_if_they_ask_for_it(apps, repository):
    names = ["a", "b", "c"]
    repository.commit({"maps.yaml": [frozen(name, None, level="1") for name in names]})
    app = apps.create(automated=True)
    app.synced()
    before = {uid(apps.live("configmaps", name)) for name in names}
    repository.commit({"maps.yaml": [frozen(name, None, level="2") for name in names]})
    app.refresh()
    assert "immutable" in app.reports("ApplyFailed")
    assert {uid(apps.live("configmaps", name)) for name in names} == before
    push(app, repository, {"maps.yaml": [frozen(name, level="2") for name in names]})
    assert [apps.live("configmaps", name)["data"] for name in names] == [{"level": "2"}] * 3
    assert not before & {uid(apps.live("configmaps", name)) for name in names}
    assert [each.rpartition(": ")[2] for each in events(app, "Deleted")] == [
        "an immutable field has changed"
    ] * 3


def test_an_invalid_replacement_deletes_nothing(apps, repository):
    repository.commit({"map.yaml": frozen("map", level="1")})
    app = apps.create(automated=True, prune=True)
    app.synced()
    before = uid(apps.live("configmaps", "map"))
    repository.commit({"map.yaml": frozen("map", **{"no spaces": "2"})})
    app.refresh()
    app.reports("ApplyFailed")
    assert (uid(apps.live("configmaps", "map")), events(app, "Deleted")) == (before, [])


def test_replacing_is_no_way_around_a_claims_protection(apps, repository):
    both = {"annotations": REPLACE["annotations"] | PROTECTED["annotations"]}
    repository.commit({"data.yaml": claim("data", REPLACE)})
    app = apps.create(automated=True, prune=True)
    app.synced()
    before = uid(apps.live(CLAIMS, "data"))
    repository.commit({"data.yaml": claim("data", REPLACE, mode="ReadWriteMany")})
    app.refresh()
    assert "pruneVolumes" in app.reports("ApplyFailed")
    repository.commit({"data.yaml": claim("data", both, mode="ReadWriteMany")})
    app.refresh()
    app.until(lambda status: "forestay.dev/prune" in ready(status)["message"])
    app.patch(syncPolicy={"pruneVolumes": True})
    app.ask()
    assert "forestay.dev/prune" in app.reports("ApplyFailed")
    assert (uid(apps.live(CLAIMS, "data")), events(app, "Deleted")) == (before, [])
    push(app, repository, {"data.yaml": claim("data", REPLACE, mode="ReadWriteMany")})
    assert uid(apps.live(CLAIMS, "data")) not in (None, before)
