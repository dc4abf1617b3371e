"""An object has one owner, and passes to the next with its UID whichever of them runs first."""

import pytest

from tests.controllers.application.deleting import (
    DEFINITIONS,
    PROTECTED,
    definition,
    events,
    orphans,
    push,
    recreate,
    remove,
    uid,
    widget,
)
from tests.support.applications import config_map, ready
from tests.support.waiting import eventually

BASES = {"a/base.yaml": config_map("base-a"), "b/base.yaml": config_map("base-b")}


def follow(apps, name, path=None, **policy):
    policy = {"automated": True, "prune": True, "interval": "1h", **policy}
    return apps.create(name, source={"path": path or name}, **policy)


def owner(apps, name):
    live = apps.live("configmaps", name)
    return live and live["metadata"]["annotations"]["forestay.dev/owner"].rpartition("/")[2]


@pytest.mark.parametrize("kind", ["built-in", "custom"])
def test_an_apply_at_version_one_only_creates(kubernetes, namespace, request, kind):
    """The writer relies on this when two Applications create one object at the same moment."""
    group = f"{namespace}.example.com"
    body, path = config_map("one"), f"/api/v1/namespaces/{namespace}/configmaps"
    if kind == "custom":
        kubernetes.apply(definition(group))
        request.addfinalizer(lambda: kubernetes.request("DELETE", f"{DEFINITIONS}/widgets.{group}"))
        body, path = widget(group, "one"), f"/apis/{group}/v1/namespaces/{namespace}/widgets"
        eventually(lambda: kubernetes.get(path))

    def apply(who, **options):
        return kubernetes.request(
            "PATCH",
            f"{path}/one",
            body | {"metadata": {"name": "one", "resourceVersion": "1", "labels": {"who": who}}},
            params={"fieldManager": "forestay", "force": "true", **options},
            headers={"Content-Type": "application/apply-patch+yaml"},
        ).status

    assert apply("nobody", dryRun="All") == 201
    assert [apply("first"), apply("second"), apply("first")] == [201, 409, 409]
    assert apply("second", dryRun="All") == 409
    assert kubernetes.get(f"{path}/one")["metadata"]["labels"] == {"who": "first"}


def test_one_existing_object_among_many_new_ones_is_a_conflict(apps, repository, cluster, namespace):
    """New objects of one kind are not read one by one: the dry run has to tell."""
    names = [f"map-{number}" for number in range(40)]
    cluster.kubectl("create", "configmap", names[-1], "--namespace", namespace)
    repository.commit({"a/all.yaml": [config_map(name) for name in names]})
    message = follow(apps, "a").reports("Conflict")
    assert message.startswith(f"ConfigMap {namespace}/{names[-1]} ")
    assert apps.live("configmaps", names[0]) is None
    assert "annotations" not in apps.live("configmaps", names[-1])["metadata"]


def test_a_copied_mark_proves_nothing(apps, repository, cluster, namespace):
    repository.commit({**BASES, "a/old.yaml": config_map("old")})
    app = follow(apps, "a", deletionPolicy="delete")
    app.synced()
    metadata = apps.live("configmaps", "old")["metadata"]
    cluster.apply(config_map("copy", {key: metadata[key] for key in ("namespace", "labels", "annotations")}))
    push(app, repository, {"a/old.yaml": None})
    remove(app)
    assert [name for name in ("base-a", "old", "copy") if apps.live("configmaps", name)] == ["copy"]


def test_a_declared_object_that_someone_recreated_is_ours_only_with_its_mark(apps, repository, cluster):
    repository.commit({**BASES, "a/old.yaml": [config_map("marked"), config_map("bare")]})
    app = follow(apps, "a", automated=False)
    app.ask()
    app.synced()
    recreate(cluster, apps.live("configmaps", "marked"), marked=True)
    strangers = recreate(cluster, apps.live("configmaps", "bare"), marked=False)
    app.refresh()
    assert "adopt" in app.reports("Conflict")
    commit = repository.commit({"a/old.yaml": None})
    app.ask()
    app.synced(commit)
    assert (apps.live("configmaps", "marked"), uid(apps.live("configmaps", "bare"))) == (None, strangers)


@pytest.mark.parametrize("how", ["stops declaring it", "is orphaned", "is deleted"])
def test_the_first_keeps_an_object_until_it_lets_go(apps, repository, namespace, how):
    shared = {f"{name}/shared.yaml": config_map("shared", by=name) for name in "ab"}
    repository.commit(BASES | shared)
    first = follow(apps, "a", deletionPolicy="delete" if how == "is deleted" else "orphan")
    first.synced()
    before = uid(apps.live("configmaps", "shared"))
    second = follow(apps, "b", adopt=True)
    assert f"belongs to Application {namespace}/a" in second.reports("Conflict")
    assert (apps.live("configmaps", "shared")["data"], apps.live("configmaps", "base-b")) == (
        {"by": "a"},
        None,
    )
    if how == "stops declaring it":
        push(first, repository, {"a/shared.yaml": None})
    else:
        remove(first)
    second.reports("Synced")
    live = apps.live("configmaps", "shared")
    assert (uid(live), live["data"], owner(apps, "shared")) == (before, {"by": "b"}, "b")


def test_of_several_that_create_an_object_at_once_one_gets_it(apps, repository):
    repository.commit({"a/shared.yaml": config_map("shared")})
    rivals = {name: follow(apps, name, "a", suspend=True) for name in "abcd"}
    for app in rivals.values():
        app.reports("Suspended")
    for app in rivals.values():
        app.patch(syncPolicy={"suspend": False})
    before = uid(eventually(lambda: apps.live("configmaps", "shared")))
    while rivals:
        winner = rivals.pop(eventually(lambda: owner(apps, "shared") in rivals and owner(apps, "shared")))
        winner.reports("Synced")
        for app in rivals.values():
            words = f"/{winner.name}, and passes here"
            app.until(lambda status, words=words: words in ready(status)["message"])
        assert (owner(apps, "shared"), uid(apps.live("configmaps", "shared"))) == (winner.name, before)
        remove(winner)


@pytest.mark.parametrize("prune_first", [False, True])
def test_one_commit_moves_an_object_whichever_runs_first(apps, repository, prune_first):
    repository.commit({**BASES, "a/moving.yaml": config_map("moving")})
    both = {name: follow(apps, name, pruneFirst=prune_first) for name in "ab"}
    for app in both.values():
        app.synced()
    before = uid(apps.live("configmaps", "moving"))
    for giver, taker, runs_first in ("aba", "bab", "abb", "baa"):
        commit = repository.commit(
            {f"{giver}/moving.yaml": None, f"{taker}/moving.yaml": config_map("moving")}
        )
        both[runs_first].refresh()
        for app in both.values():
            app.synced(commit)
        assert (uid(apps.live("configmaps", "moving")), owner(apps, "moving")) == (before, taker)
    assert [events(app, "Deleted") for app in both.values()] == [[], []]


@pytest.mark.parametrize("may_go", [True, False])
def test_one_commit_moves_an_object_and_changes_an_immutable_field(apps, repository, may_go):
    def frozen(level, annotations):
        return config_map("moving", {"annotations": annotations}, level=level) | {"immutable": True}

    repository.commit({**BASES, "a/moving.yaml": frozen("1", {} if may_go else PROTECTED["annotations"])})
    giver, taker = (follow(apps, name) for name in "ab")
    giver.synced()
    taker.synced()
    before = uid(apps.live("configmaps", "moving"))
    commit = repository.commit(
        {"a/moving.yaml": None, "b/moving.yaml": frozen("2", {"forestay.dev/replace": "true"})}
    )
    taker.refresh()
    giver.synced(commit)
    if may_go:
        taker.synced(commit)
    else:
        assert "forestay.dev/prune" in taker.reports("ApplyFailed")
    live = apps.live("configmaps", "moving")
    assert (live["data"]["level"], uid(live) == before) == (("2", False) if may_go else ("1", True))
    assert (owner(apps, "moving"), events(giver, "Deleted")) == ("b", [])


def test_an_object_that_a_move_protects_and_changes_is_not_taken_over_unprotected(apps, repository):
    def frozen(level, **metadata):
        return config_map("moving", metadata, level=level) | {"immutable": True}

    repository.commit({**BASES, "a/moving.yaml": frozen("1")})
    giver, taker = (follow(apps, name) for name in "ab")
    giver.synced()
    taker.synced()
    before = uid(apps.live("configmaps", "moving"))
    both = PROTECTED["annotations"] | {"forestay.dev/replace": "true"}
    repository.commit({"a/moving.yaml": None, "b/moving.yaml": frozen("2", annotations=both)})
    taker.refresh()
    assert "forestay.dev/prune" in taker.reports("ApplyFailed")
    giver.until(lambda status: "it passes to" in status["orphaned"][0]["message"])
    taker.ask("rollback")
    taker.reports("Held")
    assert (uid(apps.live("configmaps", "moving")), owner(apps, "moving")) == (before, "a")


def test_one_commit_swaps_two_objects(apps, repository):
    repository.commit({"a/map.yaml": config_map("x"), "b/map.yaml": config_map("z")})
    both = [follow(apps, name) for name in "ab"]
    for app in both:
        app.synced()
    before = [uid(apps.live("configmaps", name)) for name in "xz"]
    commit = repository.commit({"a/map.yaml": config_map("z"), "b/map.yaml": config_map("x")})
    both[0].refresh()
    for app in both:
        app.synced(commit)
    assert [uid(apps.live("configmaps", name)) for name in "xz"] == before
    assert [owner(apps, name) for name in "xz"] == ["b", "a"]


def test_a_move_waits_for_a_taker_that_is_broken_and_then_manual(apps, repository):
    repository.commit({**BASES, "a/moving.yaml": config_map("moving")})
    giver, taker = follow(apps, "a"), follow(apps, "b", automated=False)
    giver.synced()
    taker.reports("AwaitingSync")
    before = uid(apps.live("configmaps", "moving"))
    repository.commit({"a/moving.yaml": None, "b/moving.yaml": "kind: ConfigMap\n  broken: here\n"})
    giver.refresh()
    giver.until(lambda status: "cannot tell" in ready(status)["message"])
    commit = repository.commit({"b/moving.yaml": config_map("moving")})
    taker.refresh()
    giver.until(lambda status: "passes to" in status["orphaned"][0]["message"])
    taker.ask()
    taker.synced(commit)
    orphans(giver)
    assert (uid(apps.live("configmaps", "moving")), owner(apps, "moving")) == (before, "b")


@pytest.mark.parametrize("policy", ["orphan", "delete"])
def test_renaming_an_application_keeps_its_objects(apps, repository, policy):
    repository.commit(BASES)
    old = follow(apps, "old", "a", deletionPolicy=policy)
    old.synced()
    before = uid(apps.live("configmaps", "base-a"))
    new = follow(apps, "new", "a")
    old.delete()
    new.reports("Synced")
    assert (uid(apps.live("configmaps", "base-a")), owner(apps, "base-a")) == (before, "new")
