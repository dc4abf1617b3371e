"""Drift: what is reported, what is repaired, what is left to others, and silence when there is none."""

import asyncio
import base64
import json

import pytest

from forestay.dev.https import Endpoint
from forestay.dev.server import ETCD
from tests.support.applications import config_map, deployment, ready, secret
from tests.support.source_servers import authority, server
from tests.support.waiting import eventually

__all__ = ["authority", "server"]

RED = {"map.yaml": config_map("settings", colour="red")}
GREEN = {"data": {"colour": "green"}}
CONTAINER = "spec.template.spec.containers[main]"


@pytest.fixture
def edit(cluster, namespace):
    """Patch an object as the field manager `intruder`, or without a patch delete it."""

    def write(plural, name, patch=None):
        path = (
            f"/{'apis/apps' if plural == 'deployments' else 'api'}/v1/namespaces/{namespace}/{plural}/{name}"
        )
        headers = {"Content-Type": "application/strategic-merge-patch+json"}
        if patch is None:
            response = cluster.request("DELETE", path)
        else:
            response = cluster.request(
                "PATCH", path, patch, params={"fieldManager": "intruder"}, headers=headers
            )
        assert response.status == 200, response

    return write


def containers(*items):
    return {"spec": {"template": {"spec": {"containers": list(items)}}}}


def drifts(app, count):
    status = app.until(lambda status: len(status["drift"]["objects"]) == count)
    return {each["name"]: each for each in status["drift"]["objects"]}


def fields(drift):
    return {each["path"]: (each["desired"], each["live"]) for each in drift["fields"]}


def colour(apps, name="settings"):
    return (apps.live("configmaps", name) or {}).get("data", {}).get("colour")


def test_a_manual_application_reports_each_field_and_sync_repairs(apps, repository, edit):
    others = [config_map("lost"), deployment("web", "web:1", replicas=0)]
    repository.commit(RED | {"others.yaml": others, "old.yaml": config_map("old")})
    app = apps.create(interval="1h", stabilityWindow="0s")
    app.ask()
    assert app.synced()["drift"] == {"state": "None"}
    commit = repository.commit({"old.yaml": None})
    app.ask()
    app.synced(commit)

    edit("configmaps", "settings", {"data": {"colour": None}})
    edit("deployments", "web", containers({"name": "main", "image": "web:2"}))
    edit("configmaps", "lost")
    found = drifts(app, 4)
    reasons = {"settings": "Modified", "web": "Modified", "lost": "Missing", "old": "Unexpected"}
    assert {name: each["reason"] for name, each in found.items()} == reasons
    assert fields(found["settings"]) == {"data.colour": ("red", "absent")}
    assert fields(found["web"]) == {f"{CONTAINER}.image": ("web:1", "web:2")}
    assert {each["name"]: each["drift"]["reason"] for each in app.read("resources")["resources"]} == reasons
    status = app.refresh()
    assert (status["drift"]["state"], status["sync"]["state"]) == ("Detected", "OutOfSync")
    assert (ready(status)["reason"], status["sync"]["summary"]["drifted"]) == ("AwaitingSync", 1)
    assert (colour(apps), apps.live("configmaps", "lost")) == (None, None)

    app.ask()
    assert drifts(app, 1).keys() == {"old"}
    assert colour(apps) == "red"
    assert [number for number, _ in app.history()] == [2, 1]


def test_manifest_mode_does_not_compare_the_cluster(apps, repository, edit):
    repository.commit(RED)
    app = apps.create(spec={"driftDetection": "manifest"}, automated=True)
    app.synced()
    edit("configmaps", "settings", GREEN)
    status = app.refresh()
    assert (status["sync"]["state"], "drift" in status, colour(apps)) == ("Synced", False, "green")
    app.patch(driftDetection="live")
    eventually(lambda: colour(apps) == "red")


def test_secret_data_and_environment_values_never_show(apps, repository, cluster, namespace, edit):
    values = {name: f"{name}-c0rrect-h0rse" for name in ("old", "new", "lost", "env", "env2", "git")}
    web = deployment("web", replicas=0, env=[{"name": "TOKEN", "value": values["env"]}])
    repository.commit({"keys.yaml": secret("keys", a=values["old"], b=values["lost"]), "web.yaml": web})
    app = apps.create(stabilityWindow="0s")
    app.ask()
    app.synced()
    cluster.kubectl("-n", namespace, "apply", "-f", "-", input=secret("keys", a=values["new"]))
    edit("secrets", "keys", {"data": {"b": None}})
    edit(
        "deployments",
        "web",
        containers({"name": "main", "env": [{"name": "TOKEN", "value": values["env2"]}]}),
    )
    found = drifts(app, 2)
    assert fields(found["keys"]) == {"data.a": ("set", "differs"), "data.b": ("set", "absent")}
    assert fields(found["web"]) == {f"{CONTAINER}.env[TOKEN].value": ("set", "differs")}
    shown = [app.status, app.read("diff"), app.read("resources")]
    assert "differs" in shown[1]["releases"][0]["diff"]

    app.patch(syncPolicy={"automated": True})
    app.synced()
    text = json.dumps([*shown, app.status, app.events()]) + cluster.forestay.log
    for value in values.values():
        assert value not in text
        assert base64.b64encode(value.encode()).decode() not in text


def test_defaults_quantities_and_what_others_add_are_no_drift(apps, repository, edit):
    resources = {"limits": {"cpu": 0.5, "memory": "1024Mi"}, "requests": {"cpu": "0.1"}}
    web = deployment("web", replicas=0, resources=resources, ports=[{"containerPort": 80}], args=[])
    web["spec"]["template"]["metadata"]["creationTimestamp"] = None
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "web"},
        "spec": {"ports": [{"port": 80}]},
    }
    repository.commit(RED | {"more.yaml": [web, service, secret("keys", key="one", empty="")]})
    app = apps.create(stabilityWindow="0s")
    app.ask()
    app.synced()
    for plural, name in (("deployments", "web"), ("services", "web"), ("secrets", "keys")):
        edit(plural, name, {"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}})
    edit("deployments", "web", containers({"name": "side", "image": "side:1"}))
    edit("configmaps", "settings", {"data": {"colour": "green", "extra": "1"}})
    drifts(app, 1)
    [drift] = app.refresh()["drift"]["objects"]
    assert fields(drift) == {"data.colour": ("red", "green")}
    app.ask()
    assert app.synced()["drift"] == {"state": "None"}
    assert apps.live("configmaps", "settings")["data"] == {"colour": "red", "extra": "1"}


def test_a_stripped_label_or_mark_is_put_back(apps, repository, namespace, edit):
    repository.commit(RED)
    app = apps.create(automated=True, interval="1h")
    app.synced()

    def marks():
        metadata = apps.live("configmaps", "settings")["metadata"]
        return [metadata.get(name) for name in ("uid", "labels", "annotations")]

    before, nobody = marks(), {"forestay.dev/owner": f"default/Application/{namespace}/nobody"}
    for patch in (
        {"labels": None},
        {"annotations": None},
        {"labels": None, "annotations": None},
        {"annotations": nobody},
    ):
        edit("configmaps", "settings", {"metadata": patch})
        eventually(lambda: marks() == before)
        app.synced()
    assert len(app.history()) == 1
    assert ("DriftRepaired", f"Repaired ConfigMap {namespace}/settings") in app.events()


def test_while_held_drift_is_repaired_toward_the_restored_revision(apps, repository, edit):
    repository.commit(RED)
    app = apps.create(automated=True, interval="1h")
    app.reports("Synced")
    commit = repository.commit({"map.yaml": config_map("settings", colour="blue")})
    app.refresh()
    app.synced(commit)
    app.ask("rollback")
    app.reports("Held")
    assert drifts(app, 1)["settings"]["reason"] == "RolledBack"
    edit("configmaps", "settings", GREEN)
    eventually(lambda: colour(apps) == "red")
    app.until(lambda status: status["drift"]["objects"][0]["reason"] == "RolledBack")


def test_nothing_is_repaired_while_suspended(apps, repository, edit):
    repository.commit(RED)
    app = apps.create(automated=True, interval="1h")
    app.synced()
    app.call("suspend")
    app.until(lambda status: status["suspended"])
    edit("configmaps", "settings", GREEN)
    app.reports("Suspended")
    assert (drifts(app, 1)["settings"]["reason"], colour(apps)) == ("Modified", "green")
    app.call("resume")
    eventually(lambda: colour(apps) == "red")


def test_ignored_fields_are_set_at_creation_and_kept_through_upgrades(apps, repository, edit):
    def files(version):
        objects = [config_map("settings", colour="red", version=version), secret("keys", key=version)]
        return {"all.yaml": [*objects, deployment("web", f"web:{version}", replicas=0, args=[version])]}

    rules = [
        {"kind": "ConfigMap", "name": "settings", "jsonPointers": ["/data/colour", "/no/such/field"]},
        {"group": "", "kind": "Secret", "jsonPointers": ["/stringData/key"]},
        {"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/template/spec/containers/0/image"]},
    ]
    repository.commit(files("1"))
    app = apps.create(spec={"ignoreDifferences": rules}, automated=True, stabilityWindow="0s")
    app.synced()
    assert colour(apps) == "red"
    edit("configmaps", "settings", GREEN)
    edit(
        "deployments",
        "web",
        containers({"name": "side", "image": "side:1"}, {"name": "main", "image": "web:9"}),
    )
    assert app.refresh()["drift"] == {"state": "None"}

    commit = repository.commit(files("2"))
    app.refresh()
    app.synced(commit)
    assert apps.live("configmaps", "settings")["data"] == {"colour": "green", "version": "2"}
    assert base64.b64decode(apps.live("secrets", "keys")["data"]["key"]) == b"1"
    live = apps.live("deployments", "web")["spec"]["template"]["spec"]["containers"]
    assert {each["image"]: each.get("args") for each in live} == {"side:1": None, "web:9": ["2"]}
    app.patch(ignoreDifferences=None)
    eventually(lambda: colour(apps) == "red")


def test_replicas_are_left_to_an_autoscaler_for_as_long_as_it_exists(
    apps, repository, cluster, namespace, edit
):
    def replicas():
        return apps.live("deployments", "web")["spec"]["replicas"]

    repository.commit({"web.yaml": deployment("web", replicas=1)})
    app = apps.create(automated=True, interval="1h")
    app.synced()
    cluster.kubectl("-n", namespace, "autoscale", "deployment/web", "--max=3")
    app.refresh()
    edit("deployments", "web", {"spec": {"replicas": 0}})
    commit = repository.commit({"web.yaml": deployment("web", replicas=2, args=["new"])})
    app.refresh()
    assert (app.synced(commit)["drift"], replicas()) == ({"state": "None"}, 0)
    cluster.kubectl("-n", namespace, "delete", "hpa/web")
    eventually(lambda: replicas() == 2)


def test_the_rules_of_an_aggregated_role_are_left_to_kubernetes(
    apps, repository, cluster, namespace, policies
):
    allow = {"clusterResources": ["ClusterRole.rbac.authorization.k8s.io"]}
    policies.write(grant={"allow": allow})
    selectors = [{"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}]
    role = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": namespace},
    }
    repository.commit(
        {"role.yaml": role | {"aggregationRule": {"clusterRoleSelectors": selectors}, "rules": []}}
    )
    app = apps.create(spec={"allow": allow})
    app.ask()
    path = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{namespace}"
    eventually(lambda: cluster.get(path).get("rules"))
    assert app.refresh()["drift"] == {"state": "None"}
    cluster.request("DELETE", path)


def test_a_fight_is_named_and_other_objects_are_still_repaired(apps, repository, cluster, namespace, edit):
    repository.commit(RED | {"more.yaml": config_map("calm", colour="red")})
    app = apps.create(automated=True, interval="1h")
    app.synced()
    for _ in range(5):
        edit("configmaps", "settings", GREEN)
        eventually(lambda: colour(apps) == "red")
    edit("configmaps", "settings", GREEN)
    cluster.kubectl("-n", namespace, "label", "configmap/settings", "by=stander")
    assert 'the field manager "intruder" undoes each repair' in app.reports("Drifted")
    assert "intruder" in drifts(app, 1)["settings"]["message"]
    edit("configmaps", "calm", GREEN)
    eventually(lambda: colour(apps, "calm") == "red")
    assert colour(apps) == "green"
    app.ask()
    eventually(lambda: colour(apps) == "red")


def test_an_object_that_cannot_be_repaired_holds_up_no_other(apps, repository, edit):
    repository.commit(RED | {"more.yaml": config_map("frozen", colour="red")})
    app = apps.create(automated=True, interval="1h")
    app.synced()
    edit("configmaps", "frozen", GREEN | {"immutable": True})
    assert "immutable" in app.reports("ApplyFailed")
    edit("configmaps", "settings", GREEN)
    eventually(lambda: colour(apps) == "red")
    frozen = drifts(app, 1)["frozen"]
    assert "immutable" in frozen["message"]
    assert fields(frozen) == {"data.colour": ("red", "green")}
    edit("configmaps", "frozen")
    eventually(lambda: colour(apps, "frozen") == "red")
    app.reports("Synced")


def test_lists_in_status_are_bounded(apps, repository, cluster, namespace, edit):
    wide = config_map("a-wide", **{f"key{number}": "x" * 500 for number in range(25)})
    many = [config_map(f"map{number}", {"labels": {"many": "yes"}}) for number in range(52)]
    repository.commit({"all.yaml": [wide, *many]})
    app = apps.create()
    app.ask()
    app.synced()
    edit("configmaps", "a-wide", {"data": None})
    cluster.request("DELETE", f"/api/v1/namespaces/{namespace}/configmaps", params={"labelSelector": "many"})
    listed = app.until(lambda status: status["drift"]["omitted"] == 3)["drift"]["objects"]
    assert (len(listed), len(listed[0]["fields"]), listed[0]["fieldsOmitted"]) == (50, 20, 5)
    assert listed[0]["fields"][0]["desired"] == "x" * 120 + "..."
    assert sum("drift" in each for each in app.read("resources")["resources"]) == 53


@pytest.mark.long
@pytest.mark.exclusive
async def test_idle_applications_write_nothing(apps, repository, cluster, namespace, server, edit):
    """One that is synced, and one that waits with its drift, across a check of the source by each."""
    site, url = cluster.site, server.publish(repository)
    identity = site.credentials.identity(f"{ETCD}-client")
    etcd = Endpoint(site.settings.forestay_etcd_ports[0], site.credentials.authority(ETCD), identity)

    def everything():
        kinds = "configmaps,secrets,deployments,rolebindings,events,validatingwebhookconfigurations"
        versions = "-o=jsonpath={.items[*].metadata.resourceVersion}"
        objects = cluster.kubectl("-n", namespace, "get", kinds, versions).stdout
        return etcd.request("POST", "/v3/maintenance/status", b"{}").json["header"]["revision"], objects

    def scenario():
        objects = [secret("keys", key="one"), deployment("web", replicas=0)]
        repository.commit({"synced/all.yaml": objects, "drifted/map.yaml": RED["map.yaml"]})
        cluster.apply(secret("git", {"namespace": namespace}, **{"ca.crt": server.ca["ca.crt"].decode()}))

        def create(name, url, **options):
            source = {"repoURL": url, "path": name, "secretRef": {"name": "git"}}
            return apps.create(name, source=source, interval="10s", stabilityWindow="0s", **options)

        synced = create("synced", url, spec={"preventDrift": True}, automated=True)
        drifted = create("drifted", server.publish(repository, "other.git"))
        drifted.ask()
        drifted.synced()
        edit("configmaps", "settings", GREEN)
        drifted.reports("AwaitingSync")
        eventually(lambda: synced.history() == [(1, "Good")])
        before = eventually(lambda: (first := everything()) == everything() and first)
        checks = {name: server.count(f"{name}.git/info/refs") for name in ("web", "other")}
        eventually(
            lambda: all(server.count(f"{name}.git/info/refs") > seen + 1 for name, seen in checks.items()), 90
        )
        assert everything() == before

    await asyncio.to_thread(scenario)
