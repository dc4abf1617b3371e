"""Deletion, with the real garbage collector and namespace controller."""

import pytest

from forestay.dev import server
from tests.apiserver.samples import (
    AGGREGATED,
    Apps,
    answer,
    application,
    applications,
    invalid_fields,
    names,
    refusal,
    version,
)
from tests.support.waiting import eventually

HOLD = "example.com/hold"


def owned_by(owner):
    reference = {name: owner["metadata"][name] for name in ("name", "uid")} | {"blockOwnerDeletion": True}
    return [{"apiVersion": owner["apiVersion"], "kind": owner["kind"]} | reference]


def config_map(namespace, name, **metadata):
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": namespace} | metadata,
    }


def test_finalizers_hold_a_deletion(apps):
    created = apps.create(finalizers=[HOLD])
    marked = apps.delete()
    assert marked["metadata"]["deletionTimestamp"] and marked["metadata"]["generation"] == 2
    assert apps.delete() == apps.merge("web", {"metadata": {"deletionTimestamp": None}}) == marked
    assert "being deleted" in refusal(apps.send("POST", body=application()), 409, "AlreadyExists")["message"]
    more = {"metadata": {"finalizers": [HOLD, "example.com/more"]}}
    assert invalid_fields(apps.send("PATCH", "web", more)) == ["metadata.finalizers"]
    with apps.watch(resourceVersion=version(created)) as events:
        apps.merge("web", {"metadata": {"finalizers": None}})
        assert [next(events)["type"] for _ in range(2)] == ["MODIFIED", "DELETED"]
    refusal(apps.send("GET", "web"), 404, "NotFound")


def test_preconditions_from_the_body_or_the_query(apps):
    uid = apps.create()["metadata"]["uid"]
    for wrong in ({"uid": "other"}, {"resourceVersion": "1"}):
        refusal(apps.send("DELETE", "web", {"preconditions": wrong}), 409, "Conflict")
        refusal(apps.send("DELETE", "web", params=wrong), 409, "Conflict")
    assert invalid_fields(apps.send("DELETE", "web", {"propagationPolicy": "Soon"})) == ["propagationPolicy"]
    options = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": uid}}
    status = answer(apps.send("DELETE", "web", options))
    assert status["details"] == {"name": "web", "group": "forestay.dev", "kind": "applications", "uid": uid}
    refusal(apps.send("DELETE", "web"), 404, "NotFound")


@pytest.mark.parametrize(
    ("options", "finalizers"),
    [
        ({}, [HOLD, "orphan"]),
        ({"propagationPolicy": "Foreground"}, [HOLD, "foregroundDeletion"]),
        ({"propagationPolicy": "Background"}, [HOLD]),
        ({"orphanDependents": "true"}, [HOLD, "orphan"]),
    ],
)
def test_the_policy_chooses_the_finalizer(apps, options, finalizers):
    apps.create(finalizers=[HOLD, "orphan"])
    marked = answer(apps.send("DELETE", "web", params=options | {"dryRun": "All"}))
    assert marked["metadata"]["finalizers"] == finalizers
    assert "deletionTimestamp" not in apps.merge("web", {"metadata": {"finalizers": None}})["metadata"]


def test_the_garbage_collector_follows_each_policy(api, apps, namespace):
    def child(name):
        return api.request("GET", f"/api/v1/namespaces/{namespace}/configmaps/{name}")

    for policy in ("background", "foreground", "orphan"):
        held = {"finalizers": [HOLD]} if policy == "foreground" else {}
        api.apply(config_map(namespace, policy, ownerReferences=owned_by(apps.create(policy)), **held))
    [parent] = api.apply(config_map(namespace, "parent"))
    apps.create("child", ownerReferences=owned_by(parent))
    api.kubectl("-n", namespace, "delete", "configmap", "parent")
    # The collector learns of a new kind within 30 s. Once this has gone, it has seen all the rest.
    eventually(lambda: apps.send("GET", "child").status == 404, timeout=120)

    for policy in ("background", "foreground", "orphan"):
        api.kubectl("-n", namespace, "delete", "fapp", policy, f"--cascade={policy}", "--wait=false")
    eventually(lambda: child("background").status == 404)
    eventually(lambda: "deletionTimestamp" in child("foreground").json["metadata"])
    eventually(lambda: names(apps.list()) == ["foreground"])
    assert "ownerReferences" not in answer(child("orphan"))["metadata"]
    api.apply(config_map(namespace, "foreground"))
    eventually(lambda: names(apps.list()) == [])


def test_children_survive_a_restart_while_the_collector_looks_up_their_owner(api, apps, namespace):
    """Seen in Kubernetes: a server that was starting answered 404, and the children went."""
    site, config_maps = api.site, f"/api/v1/namespaces/{namespace}/configmaps"
    owner = owned_by(apps.create())
    # When one of a child's owners goes, the collector asks the server whether the other is still there.
    [parent] = api.apply(config_map(namespace, "parent"))
    api.apply(
        config_map(namespace, "child", ownerReferences=owner + owned_by(parent)),
        config_map(namespace, "witness", ownerReferences=owned_by(parent)),
    )
    api.forestay.stop()
    api.stop_etcd()
    server.start_replica(site, server.FORESTAY, site.settings.forestay_port, "api")
    answer(api.request("DELETE", f"{config_maps}/parent"))
    eventually(lambda: api.request("GET", f"{config_maps}/witness").status == 404)
    refusal(Apps(api.forestay, namespace).send("GET", "web"), 503, "ServiceUnavailable")

    api.start_etcd()
    eventually(lambda: api.get(f"{config_maps}/child")["metadata"]["ownerReferences"] == owner, timeout=120)


def test_an_empty_namespace_goes(api, namespace):
    """With other servers it has hung on stale discovery, and on protobuf."""
    groups = api.get("/apis", headers={"Accept": AGGREGATED})["items"]
    [ours] = (group["versions"] for group in groups if group["metadata"]["name"] == "forestay.dev")
    assert [each["freshness"] for each in ours] == ["Current"]
    accept = {"Accept": "application/vnd.kubernetes.protobuf, */*"}
    for method in ("DELETE", "GET"):
        response = api.request(method, applications(namespace), headers=accept)
        assert (response.headers["Content-Type"], answer(response)["items"]) == ("application/json", [])
    api.kubectl("delete", "namespace", namespace, "--wait=false")
    eventually(lambda: api.request("GET", f"/api/v1/namespaces/{namespace}").status == 404)


def test_deleting_a_namespace_deletes_its_objects(api, apps, namespace):
    assert answer(apps.send("DELETE"))["items"] == []
    apps.create("plain")
    apps.create("held", finalizers=[HOLD])
    api.kubectl("delete", "namespace", namespace, "--wait=false")
    eventually(lambda: names(apps.list()) == ["held"])
    late = refusal(apps.send("POST", body=application()), 403, "Forbidden")
    assert late["details"]["causes"][0]["reason"] == "NamespaceTerminating"
    apps.merge("held", {"metadata": {"finalizers": []}})
    eventually(lambda: api.request("GET", f"/api/v1/namespaces/{namespace}").status == 404)
