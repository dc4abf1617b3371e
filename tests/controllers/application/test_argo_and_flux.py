"""Argo CD's hooks and options, Flux's health checks, and labels for the destination, end to end."""

import pytest

from tests.controllers.application.charts import finish, gone, job, roll_back, running_job, uid
from tests.support.applications import API, MERGE_PATCH, config_map, failing_job, ready
from tests.support.syncs import namespace_object, own_kind, syncs
from tests.support.waiting import eventually

__all__ = ["syncs"]
pytestmark = pytest.mark.long

ARGO = "argocd.argoproj.io"
ENFORCE = "pod-security.kubernetes.io/enforce"


def phase(phases, delete=None):
    return {
        "annotations": {f"{ARGO}/hook": phases} | ({f"{ARGO}/hook-delete-policy": delete} if delete else {})
    }


def waits_for(app, words):
    __tracebackhide__ = True
    app.until(lambda status: words in ready(status)["message"])


def test_hooks_through_a_sync_a_failure_a_rollback_and_a_deletion(apps, repository, cluster, namespace):
    def migrations():
        jobs = cluster.get(f"/apis/batch/v1/namespaces/{namespace}/jobs")["items"]
        return {each["metadata"]["name"]: each for each in jobs if "generateName" in each["metadata"]}

    def migrate():
        [name] = eventually(lambda: [name for name, each in migrations().items() if not each.get("status")])
        finish(apps, cluster, name)
        return name

    def commit(colour):
        revision = repository.commit({"main.yaml": config_map("main", colour=colour)})
        app.refresh()
        return revision

    nameless = job("") | {"metadata": {"generateName": "migrate-", **phase("PreSync")}}
    files = {
        "main.yaml": config_map("main", colour="red"),
        "migrate.yaml": nameless,
        "note.yaml": config_map("note", phase("PreSync", "HookSucceeded")),
        "smoke.yaml": job("smoke", phase("PostSync", "HookSucceeded")),
        "alarm.yaml": job("alarm", phase("SyncFail")),
        "wipe.yaml": job("wipe", phase("PostDelete")),
        "off.yaml": config_map("off", phase("Skip")),
    }
    first = repository.commit(files)
    policy = {"rollbackOnFailure": True, "stabilityWindow": "0s", "deletionPolicy": "delete"}
    app = apps.create(automated=True, prune=True, **policy)
    waits_for(app, "PreSync hook Job")
    assert apps.live("configmaps", "main") is None
    names = [migrate()]
    running_job(apps, "smoke")
    assert apps.live("configmaps", "note"), "a hook stays until the whole sync has succeeded"
    finish(apps, cluster, "smoke")
    app.until(lambda status: app.history() == [(1, "Good")])
    assert not [name for name in ("smoke", "alarm", "wipe") if apps.live("jobs", name)]
    assert not [name for name in ("note", "off") if apps.live("configmaps", name)]
    assert not app.synced(first).get("orphaned")

    cluster.request("DELETE", f"/api/v1/namespaces/{namespace}/configmaps/main")
    eventually(lambda: apps.live("configmaps", "main"))
    assert [*migrations()] == names, "a repair runs no hook"

    repository.commit({"main.yaml": config_map("main", colour="blue")})
    [release] = app.call("diff").json["releases"]
    shown = {each["name"]: each["runs"] for each in release["hooks"]}
    assert shown == {
        "note": ["PreSync"],
        "migrate-xxxxx": ["PreSync"],
        "smoke": ["PostSync"],
        "alarm": ["SyncFail"],
    }
    app.refresh()
    names.append(migrate())
    finish(apps, cluster, "smoke", failure="the page is blank")
    running_job(apps, "alarm")
    assert apps.live("configmaps", "main")["data"] == {"colour": "blue"}, "the rollback waits for SyncFail"
    finish(apps, cluster, "alarm")
    names.append(migrate())
    finish(apps, cluster, "smoke")
    app.until(lambda status: "operation" not in status and status["held"])
    assert apps.live("configmaps", "main")["data"] == {"colour": "red"}

    last = commit("green")
    names.append(migrate())
    finish(apps, cluster, "smoke")
    app.synced(last)
    assert len(set(names)) == 4
    assert migrations().keys() == set(names[1:])

    app.delete()
    running_job(apps, "wipe")
    assert apps.live("configmaps", "main") is None
    finish(apps, cluster, "wipe")
    gone(cluster, app.path)
    assert not migrations()


def test_allow_binds_hooks_and_one_that_seldom_runs_owns_no_name(apps, repository):
    user = job("migrate", phase("PreSync"))
    user["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "theirs"}}]
    repository.commit({"job.yaml": user, "map.yaml": config_map("theirs", phase("SyncFail"))})
    assert "spec.allow.configs" in apps.create(automated=True).reports("NotAllowed")


def test_a_late_kind_a_health_check_and_prune_last(apps, repository, cluster, namespace, policies):
    group = f"{namespace}.example.com"
    check = {"apiVersion": f"{group}/v1", "kind": "Widget", "current": "status.mood == 'fine'"}
    policies.write(healthChecks=[check | {"failed": "status.mood == 'sad'"}])
    last = {"annotations": {f"{ARGO}/sync-options": "PruneLast=true"}}
    first = repository.commit({"all.yaml": config_map("old", last)})
    app = apps.create(automated=True, prune=True, stabilityWindow="0s")
    app.synced(first)

    bad = {"spec": {"healthChecks": [check | {"current": "status.mood =="}]}}
    for path in (app.path, f"{API}/policies/{namespace}"):
        refused = cluster.request("PATCH", path, bad, headers=MERGE_PATCH)
        assert (refused.status, "spec.healthChecks[0].current" in refused.text) == (403, True), refused

    options = {f"{ARGO}/sync-options": "SkipDryRunOnMissingResource=true"}
    widget = {
        "apiVersion": f"{group}/v1",
        "kind": "Widget",
        "metadata": {"name": "w", "annotations": options},
    }
    second = repository.commit({"all.yaml": config_map("new"), "widget.yaml": widget})
    app.refresh()
    waits_for(app, "waiting for a CRD")
    assert apps.live("configmaps", "new")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": schema,
        "subresources": {"status": {}},
    }
    names = {"kind": "Widget", "plural": "widgets"}
    rbac = "rbac.authorization.k8s.io/v1"
    labels = {"forestay.dev/aggregate-to-deployer": "true"}
    rules = [{"apiGroups": [group], "resources": ["*"], "verbs": ["*"]}]
    try:
        cluster.apply(
            {
                "apiVersion": rbac,
                "kind": "ClusterRole",
                "metadata": {"name": group, "labels": labels},
                "rules": rules,
            }
        )
        eventually(lambda: group in str(cluster.get(f"/apis/{rbac}/clusterroles/forestay-deployer")["rules"]))
        cluster.apply(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": f"widgets.{group}"},
                "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
            }
        )

        def feel(mood):
            path = f"/apis/{group}/v1/namespaces/{namespace}/widgets/w/status"
            assert (
                cluster.request("PATCH", path, {"status": {"mood": mood}}, headers=MERGE_PATCH).status == 200
            )

        waits_for(app, "has no value yet")
        feel("tired")
        waits_for(app, "current is false")
        assert apps.live("configmaps", "old")
        feel("fine")
        app.synced(second)
        assert apps.live("configmaps", "old") is None
        feel("sad")
        app.until(lambda status: status["health"]["state"] == "Degraded")
        app.patch(healthChecks=[check | {"current": "true"}])
        app.until(lambda status: status["health"]["state"] == "Healthy")
    finally:
        app.orphan()
        cluster.request("DELETE", f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.{group}")
        cluster.request("DELETE", f"/apis/{rbac}/clusterroles/{group}")


def test_namespace_metadata_is_set_repaired_bounded_and_removed(
    apps, repository, cluster, namespace, policies, elsewhere
):
    path = f"/api/v1/namespaces/{elsewhere}"

    def labels():
        found = cluster.get(path)["metadata"]["labels"]
        return {key: value for key, value in found.items() if key != "kubernetes.io/metadata.name"}

    def label(**changes):
        return app.patch(destination={"namespaceMetadata": {"labels": changes}})

    policies.write(grant={"allow": {"namespaces": [elsewhere]}})
    policies.write("-gold", namespaceSelector={"matchLabels": {"tier": namespace}}, grant={"root": True})
    repository.commit({"main.yaml": config_map("main"), "hook.yaml": config_map("hook", phase("PreSync"))})
    metadata = {"labels": {"team": "a", "mesh": "on"}, "annotations": {"note": "hello"}}
    app = apps.create(
        spec={"destination": {"namespace": elsewhere, "namespaceMetadata": metadata}}, automated=True
    )
    app.reports("Synced")
    assert labels() == {"team": "a", "mesh": "on"}
    hook = uid(apps.live("configmaps", "hook", elsewhere))

    by_hand = {"metadata": {"labels": {"team": None, ENFORCE: "restricted"}}}
    cluster.request("PATCH", path, by_hand, headers=MERGE_PATCH)
    eventually(lambda: labels() == {"team": "a", "mesh": "on", ENFORCE: "restricted"})
    cluster.request("PATCH", path, {"metadata": {"labels": {"team": "b"}}}, headers=MERGE_PATCH)
    app.until(lambda status: "someone else has set team" in str(status["warnings"]))
    [drift] = app.until(lambda status: status["drift"]["objects"])["drift"]["objects"]
    assert drift["fields"] == [{"path": "metadata.labels.team", "desired": "a", "live": "b"}]
    cluster.request("PATCH", path, {"metadata": {"labels": {"mesh": None}}}, headers=MERGE_PATCH)
    eventually(lambda: labels() == {"team": "b", "mesh": "on", ENFORCE: "restricted"})
    cluster.request("DELETE", f"/api/v1/namespaces/{elsewhere}/configmaps/main")
    eventually(lambda: apps.live("configmaps", "main", elsewhere))
    cluster.request("PATCH", path, by_hand, headers=MERGE_PATCH)
    eventually(lambda: labels().get("team") == "a")
    label(tier=namespace)
    assert "would gain the grant" in app.reports("NotAllowed")
    label(**{"tier": None, ENFORCE: "privileged"})
    assert "would lower Pod Security" in app.reports("NotAllowed")

    app.patch(syncPolicy={"automated": False})
    label(**{ENFORCE: None, "mesh": None})
    eventually(lambda: "-    mesh:" in str(app.read("diff").get("releases")))
    app.ask()
    app.synced()
    assert labels() == {"team": "a", ENFORCE: "restricted"}
    app.patch(destination={"namespaceMetadata": None}, syncPolicy={"automated": True})
    eventually(lambda: labels() == {ENFORCE: "restricted"})
    assert "note" not in cluster.get(path)["metadata"].get("annotations", {})
    assert uid(apps.live("configmaps", "hook", elsewhere)) == hook, "a change of labels runs no hook"


def test_a_sync_labels_its_namespace_and_bounds_its_applications(
    syncs, repository, cluster, namespace, policies
):
    policies.write(grant={"allow": {"namespaces": [namespace]}})
    destination = {"namespaceMetadata": {"labels": {"child": "yes"}}}
    child = own_kind(
        "Application", "child", source={"repoURL": repository.url, "path": "x"}, destination=destination
    )
    repository.commit({"child.yaml": child})
    sync = syncs.create()
    assert "spec.destination.namespaceMetadata" in sync.reports("NotAllowed")
    revision = repository.commit({"child.yaml": config_map("main")})
    sync.patch(namespaceMetadata={"labels": {"team": "a"}})
    sync.follows(revision)
    assert cluster.get(f"/api/v1/namespaces/{namespace}")["metadata"]["labels"]["team"] == "a"


def test_a_namespace_that_cannot_be_restored_does_not_stop_a_rollback(
    apps, syncs, repository, cluster, policies
):
    def files(colour, **labels):
        return {"ns.yaml": namespace_object(name, **labels), "main.yaml": config_map("main", colour=colour)}

    name, allow = syncs.new_namespace(), {"clusterResources": ["Namespace"]}
    policies.write(grant={"allow": allow | {"namespaces": [name]}})
    repository.commit(files("red"))
    spec = {"allow": allow | {"namespaces": [name]}}
    app = apps.create(spec=spec, automated=True, stabilityWindow="0s")
    app.reports("Synced")
    second = repository.commit(files("blue", **{ENFORCE: "restricted"}))
    app.refresh()
    app.synced(second)

    [left_out] = roll_back(app, to=1)["notRestored"]
    assert (left_out["name"], "would lower Pod Security" in left_out["message"]) == (name, True)
    assert apps.live("configmaps", "main")["data"] == {"colour": "red"}
    assert cluster.get(f"/api/v1/namespaces/{name}")["metadata"]["labels"][ENFORCE] == "restricted"


def test_a_label_that_waits_for_a_policy_gains_no_grant(apps, repository, cluster, namespace, policies):
    policies.write(grant={"allow": {"namespaces": [namespace]}})
    repository.commit({"main.yaml": config_map("main")})
    labels = {"tier": namespace}
    app = apps.create(spec={"destination": {"namespaceMetadata": {"labels": labels}}}, automated=True)
    app.reports("Synced")
    policies.write("-gold", namespaceSelector={"matchLabels": labels}, grant={"allow": {"privileged": True}})
    app.patch(allow={"privileged": True})
    assert "grant.allow.privileged" in app.reports("NotAllowed")
    cluster.apply(namespace_object(namespace, **labels))
    app.reports("Synced")


def test_an_object_whose_health_is_ignored_may_fail(apps, repository):
    ignored = failing_job("try")
    ignored["metadata"]["annotations"] = {f"{ARGO}/ignore-healthcheck": "true"}
    repository.commit({"job.yaml": ignored})
    app = apps.create(automated=True, rollbackOnFailure=True, stabilityWindow="0s")
    eventually(lambda: "DeadlineExceeded" in str(apps.live("jobs", "try")))
    app.refresh()
    app.reports("Synced")
