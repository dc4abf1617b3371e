"""Pruning, and what stops it."""

import pytest

from tests.controllers.application.deleting import (
    BASE,
    CLAIMS,
    DEFINITIONS,
    PROTECTED,
    claim,
    definition,
    events,
    find,
    orphans,
    push,
    refusing_deletes,
    remove,
    uid,
    widget,
)
from tests.support.applications import config_map, deployment, ready
from tests.support.waiting import eventually


def namespace_named(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


@pytest.mark.parametrize(
    ("policy", "stays", "needs"),
    [
        ({"prune": True, "pruneResources": False}, "one-extra", "pruneResources"),
        ({"pruneResources": True}, "two", "its release needs spec.syncPolicy.prune"),
    ],
)
def test_releases_and_their_objects_are_pruned_separately(apps, repository, policy, stays, needs):
    def releases(*names):
        return {"apiVersion": "v1", "releases": [{"name": name, "chart": f"./{name}"} for name in names]}

    for name in ("one", "two"):
        chart = {"apiVersion": "v2", "name": name, "version": "1.0.0"}
        repository.commit({f"{name}/Chart.yaml": chart, f"{name}/templates/map.yaml": config_map(name)})
    extra = "one/templates/extra.yaml"
    repository.commit({extra: config_map("one-extra"), "releases.yaml": releases("one", "two")})
    app = apps.create(source={"releaseFile": "releases.yaml"}, automated=True, **policy)
    app.synced()
    push(app, repository, {extra: None, "releases.yaml": releases("one")})
    assert needs in orphans(app, stays)[stays]
    assert {name for name in ("one", "one-extra", "two") if apps.live("configmaps", name)} == {"one", stays}


def test_a_manual_application_prunes_only_in_a_sync_and_records_each_delete(apps, repository, namespace):
    repository.commit({**BASE, "old.yaml": [config_map("a"), config_map("b")]})
    app = apps.create(prune=True)
    app.ask()
    app.synced()
    commit = repository.commit({"old.yaml": None})
    assert ready(app.refresh())["reason"] == "AwaitingSync"
    assert "-  name: a\n" in app.read("diff")["releases"][0]["diff"]
    assert apps.live("configmaps", "a")
    app.ask()
    app.synced(commit)
    assert [apps.live("configmaps", name) for name in "ab"] == [None, None]
    assert events(app, "Deleted") == [
        f"Deleted ConfigMap {namespace}/{name}: it is no longer declared" for name in "ab"
    ]


def test_an_objects_own_protection_wins_until_it_is_lifted(apps, repository, cluster, namespace):
    kept = config_map("kept", {"annotations": {"helm.sh/resource-policy": "keep"}})
    repository.commit({**BASE, "old.yaml": [config_map("marked", PROTECTED), kept, config_map("by-hand")]})
    app = apps.create(automated=True, prune=True)
    app.synced()
    maps = f"/api/v1/namespaces/{namespace}/configmaps"
    cluster.request("PATCH", f"{maps}/by-hand", {"metadata": PROTECTED})
    push(app, repository, {"old.yaml": None})
    why = orphans(app, "marked", "kept", "by-hand")
    assert "forestay.dev/prune" in why["marked"]
    assert "helm.sh/resource-policy" in why["kept"]
    assert events(app, "Deleted") == []
    cluster.request("PATCH", f"{maps}/marked", {"metadata": {"annotations": {"forestay.dev/prune": None}}})
    orphans(app, "kept", "by-hand")
    assert apps.live("configmaps", "marked") is None


def test_a_render_of_nothing_deletes_only_with_allow_empty(apps, repository):
    repository.commit(BASE)
    app = apps.create(automated=True, prune=True)
    app.synced()
    commit = repository.commit({"base.yaml": "# nothing\n"})
    app.refresh()
    app.reports("EmptyRender")
    assert apps.live("configmaps", "base")
    app.patch(syncPolicy={"allowEmpty": True})
    app.synced(commit)
    assert apps.live("configmaps", "base") is None


def test_a_typo_in_a_file_prunes_nothing(apps, repository):
    def text(name, indent="  "):
        return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  labels: {{}}\n{indent}name: {name}\n"

    repository.commit({**BASE, "two.yaml": text("a") + "---\n" + text("b")})
    app = apps.create(automated=True, prune=True, allowEmpty=True)
    app.synced()
    before = [uid(apps.live("configmaps", name)) for name in "ab"]
    repository.commit({"two.yaml": text("a") + "---\n" + text("b", indent=" ")})
    app.refresh()
    assert "two.yaml:11" in app.reports("InvalidManifest")
    app.patch(source={"path": "elsewhere"})
    app.reports("PathNotFound")
    app.patch(source={"path": "."})
    push(app, repository, {"two.yaml": text("a") + "--- \n" + text("b")})
    assert [uid(apps.live("configmaps", name)) for name in "ab"] == before
    assert (app.history(), events(app, "Deleted")) == ([(1, "Good")], [])


def test_a_refused_delete_is_not_forgotten(apps, repository, cluster, namespace):
    repository.commit({**BASE, "old.yaml": [config_map("stubborn"), config_map("easy")]})
    app = apps.create(prune=True)
    app.ask()
    app.synced()
    with refusing_deletes(cluster, namespace, "stubborn"):
        repository.commit({"old.yaml": None})
        app.ask()
        assert "not today" in app.reports("PruneFailed")
        assert "not today" in orphans(app, "stubborn")["stubborn"]
        repository.commit({"new.yaml": config_map("new")})
        app.ask()
        eventually(lambda: apps.live("configmaps", "new"))
        assert apps.live("configmaps", "easy") is None
    orphans(app)
    assert apps.live("configmaps", "stubborn") is None
    assert len(events(app, "Deleted")) == 2


def test_prune_first_waits_until_the_old_object_is_gone(apps, repository, cluster, namespace):
    repository.commit({"map.yaml": config_map("old", {"finalizers": ["example.com/slow"]})})
    app = apps.create(automated=True, prune=True, pruneFirst=True)
    app.synced()
    commit = repository.commit({"map.yaml": config_map("new")})
    app.refresh()
    app.until(lambda status: "/old to be deleted" in ready(status)["message"])
    assert apps.live("configmaps", "new") is None
    cluster.request(
        "PATCH", f"/api/v1/namespaces/{namespace}/configmaps/old", {"metadata": {"finalizers": []}}
    )
    app.synced(commit)
    assert apps.live("configmaps", "new")
    assert len(events(app, "Deleted")) == 1


def test_a_volume_needs_its_own_consent_even_through_a_stateful_set(apps, repository):
    database = deployment("db", replicas=0, kind="StatefulSet")
    database["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenDeleted": "Delete"}
    repository.commit({**BASE, "old.yaml": [claim("data"), database]})
    app = apps.create(automated=True, prune=True)
    app.synced()
    push(app, repository, {"old.yaml": None})
    assert all("pruneVolumes" in why for why in orphans(app, "data", "db").values())
    assert uid(apps.live(CLAIMS, "data"))
    app.patch(syncPolicy={"pruneVolumes": True})
    orphans(app)
    assert (apps.live(CLAIMS, "data"), apps.live("statefulsets", "db")) == (None, None)


def test_pruning_never_removes_the_namespace_that_the_application_lives_in(
    apps, repository, cluster, namespace, wide
):
    kustomization = f"namespace: {namespace}\nresources: [base.yaml, scratch.yaml]\n"
    repository.commit(
        {**BASE, "scratch.yaml": namespace_named("scratch"), "kustomization.yaml": kustomization}
    )
    app = apps.create(
        spec=wide, automated=True, adopt=True, prune=True, pruneNamespaces=True, pruneVolumes=True
    )
    app.synced()
    push(app, repository, {"kustomization.yaml": kustomization.replace(", scratch.yaml", "")})
    assert "never deletes this namespace" in orphans(app, namespace)[namespace]
    app.patch(syncPolicy={"deletionPolicy": "delete"})
    app.synced()
    remove(app)
    assert uid(find(cluster, f"/api/v1/namespaces/{namespace}"))


def test_a_namespace_goes_only_when_all_that_it_holds_may(apps, repository, cluster, namespace, wide):
    name = f"{namespace}-x"
    path = f"/api/v1/namespaces/{name}"
    inside = config_map("inside", {"namespace": name, **PROTECTED})
    repository.commit({**BASE, "old.yaml": [namespace_named(name), inside]})
    app = apps.create(spec=wide, automated=True, prune=True)
    app.synced()
    cluster.apply(claim("by-hand", {"namespace": name, **PROTECTED}))
    resident = apps.create("resident", namespace=name)

    def is_kept_for(words):
        app.refresh()
        app.until(lambda status: any(e["name"] == name and words in e["message"] for e in status["orphaned"]))
        assert uid(find(cluster, path))

    unprotect = {"metadata": {"annotations": {"forestay.dev/prune": None}}}
    push(app, repository, {"old.yaml": None})
    is_kept_for("pruneNamespaces")
    app.patch(syncPolicy={"pruneNamespaces": True})
    is_kept_for("the claim by-hand")
    cluster.request("PATCH", f"{path}/{CLAIMS}/by-hand", unprotect)
    is_kept_for("pruneVolumes")
    app.patch(syncPolicy={"pruneVolumes": True})
    is_kept_for("inside, which stays")
    cluster.request("PATCH", f"{path}/configmaps/inside", unprotect)
    is_kept_for(f"Application {name}/resident")
    remove(resident)
    app.refresh()
    eventually(lambda: not uid(find(cluster, path)))


@pytest.mark.exclusive
def test_a_namespace_stays_while_an_api_is_away_and_names_no_kinds(
    apps, repository, cluster, namespace, wide
):
    name, group = f"{namespace}-x", f"{namespace}.example.com"
    repository.commit({**BASE, "old.yaml": namespace_named(name)})
    app = apps.create(spec=wide, automated=True, prune=True, pruneNamespaces=True)
    app.synced()
    service = {"service": {"namespace": namespace, "name": "absent"}, "insecureSkipTLSVerify": True}
    spec = service | {"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    kind = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService"}
    cluster.apply(kind | {"metadata": {"name": f"v1.{group}"}, "spec": spec})
    try:
        eventually(lambda: group in cluster.kubectl("get", "--raw", "/apis").stdout)
        push(app, repository, {"old.yaml": None})
        assert f"{group}/v1 is not answering" in orphans(app, name)[name]
    finally:
        cluster.request("DELETE", f"/apis/apiregistration.k8s.io/v1/apiservices/v1.{group}")
    eventually(lambda: group not in cluster.kubectl("get", "--raw", "/apis").stdout)
    app.refresh()
    eventually(lambda: not uid(find(cluster, f"/api/v1/namespaces/{name}")))


def test_a_crd_goes_only_with_consent_and_takes_nobodys_objects_or_volumes(
    apps, repository, cluster, namespace, wide
):
    group = f"{namespace}.example.com"
    name = f"widgets.{group}"
    repository.commit(
        {
            "a/base.yaml": config_map("base"),
            "a/old.yaml": [definition(group), widget(group, "ours")],
            "b/widget.yaml": widget(group, "theirs"),
        }
    )
    app = apps.create(source={"path": "a"}, spec=wide, automated=True, prune=True)
    app.synced()
    other = apps.create("other", source={"path": "b"}, spec=wide, automated=True, deletionPolicy="delete")
    other.synced()
    ours = cluster.get(f"/apis/{group}/v1/namespaces/{namespace}/widgets/ours")
    owner = {"apiVersion": f"{group}/v1", "kind": "Widget", "name": "ours", "uid": uid(ours)}
    cluster.apply(claim("operated", {"namespace": namespace, "ownerReferences": [owner]}))

    push(app, repository, {"a/old.yaml": None})
    why = orphans(app, name, "ours")
    assert ("pruneCRDs" in why[name], "pruneVolumes" in why["ours"]) == (True, True)
    app.patch(syncPolicy={"pruneCRDs": True})
    assert "pruneVolumes" in orphans(app, name, "ours")[name]
    app.patch(syncPolicy={"pruneVolumes": True})
    assert f"belongs to Application {namespace}/other" in orphans(app, name)[name]
    remove(other)
    app.refresh()
    orphans(app)
    assert find(cluster, f"{DEFINITIONS}/{name}") is None


@pytest.mark.long
def test_a_protected_object_that_was_made_by_hand_keeps_its_namespace_and_its_crd(
    apps, repository, cluster, namespace, wide
):
    group, name = f"{namespace}.example.com", f"{namespace}-x"
    kind, widgets = f"widgets.{group}", f"/apis/{group}/v1/namespaces/{name}/widgets"
    repository.commit({**BASE, "old.yaml": [namespace_named(name), definition(group)]})
    app = apps.create(spec=wide, automated=True, prune=True, pruneNamespaces=True, pruneCRDs=True)
    app.synced()
    mine = widget(group, "mine") | {"metadata": {"name": "mine", **PROTECTED}}
    eventually(lambda: cluster.request("POST", widgets, mine).status == 201)
    cluster.apply(config_map("plain", {"namespace": name}))

    push(app, repository, {"old.yaml": None})
    why = f'deleting it would delete Widget {name}/mine, and it is annotated forestay.dev/prune: "false"'
    assert orphans(app, name, kind) == {name: why, kind: why}
    assert uid(find(cluster, f"{widgets}/mine"))

    cluster.request("PATCH", f"{widgets}/mine", {"metadata": {"annotations": None}})
    app.refresh()
    paths = f"/api/v1/namespaces/{name}", f"{DEFINITIONS}/{kind}"
    eventually(lambda: not any(uid(find(cluster, path)) for path in paths))


@pytest.mark.long
def test_what_a_custom_resource_owns_needs_its_own_consent(apps, repository, cluster, namespace, policies):
    def owned_by(body):
        owner = {key: body[key] for key in ("apiVersion", "kind")}
        return {"ownerReferences": [owner | {"name": body["metadata"]["name"], "uid": uid(body)}]}

    group, name = f"{namespace}.example.com", f"{namespace}-x"
    allow = {"clusterResources": [f"Widget.{group}", "CustomResourceDefinition.apiextensions.k8s.io"]}
    policies.write(grant={"allow": allow})
    kind = definition(group)
    kind["spec"]["scope"] = "Cluster"
    repository.commit({"kind.yaml": kind, "old.yaml": [widget(group, "tenant"), widget(group, "database")]})
    app = apps.create(spec={"allow": allow}, automated=True, prune=True)
    app.synced()
    tenant, database = (cluster.get(f"/apis/{group}/v1/widgets/{each}") for each in ("tenant", "database"))
    here = {"namespace": namespace}
    [pods] = cluster.apply(
        deployment("db", replicas=0, kind="StatefulSet", metadata=here | owned_by(database))
    )
    cluster.apply(namespace_named(name) | {"metadata": {"name": name, **owned_by(tenant)}})
    cluster.apply(claim("data", here | owned_by(pods)))
    try:
        push(app, repository, {"old.yaml": None})
        why = orphans(app, "tenant", "database")
        assert f"Namespace {name}" in why["tenant"] and "pruneNamespaces" in why["tenant"]
        assert "pruneVolumes" in why["database"]
        app.patch(syncPolicy={"pruneNamespaces": True})
        orphans(app, "database")
        app.patch(syncPolicy={"pruneVolumes": True})
        orphans(app)
        assert cluster.get(f"/apis/{group}/v1/widgets")["items"] == []
    finally:
        cluster.request("DELETE", f"{DEFINITIONS}/widgets.{group}")
        cluster.request("DELETE", f"/api/v1/namespaces/{name}")


def test_a_rollback_prunes_through_the_same_guard(apps, repository):
    repository.commit(BASE)
    app = apps.create(automated=True, prune=True)
    app.reports("Synced")
    push(app, repository, {"new.yaml": [claim("data"), config_map("new"), config_map("marked", PROTECTED)]})
    app.ask("rollback")
    orphans(app, "data", "marked")
    assert apps.live("configmaps", "new") is None
    assert uid(apps.live(CLAIMS, "data"))


def test_a_withdrawn_grant_deletes_nothing(apps, repository, policies, namespace, wide):
    elsewhere = f"{namespace}-x"
    repository.commit({**BASE, "far.yaml": config_map("far", {"namespace": elsewhere})})
    app = apps.create(spec={"allow": {"namespaces": [elsewhere]}}, automated=True, prune=True)
    app.synced()
    policies.delete(namespace)
    app.reports("NotAllowed")
    app.patch(allow=None)
    push(app, repository, {"far.yaml": None})
    assert "no longer granted" in orphans(app, "far")["far"]
    assert apps.live("configmaps", "far", elsewhere)
