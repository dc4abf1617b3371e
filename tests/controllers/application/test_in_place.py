"""What kubectl or Helm changes in place is changed in place, whoever wrote the object before."""

import json

import pytest

from forestay.api.names import AGGREGATE_TO_DEPLOYER_LABEL
from tests.controllers.application.charts import CHART, chart, job
from tests.controllers.application.deleting import DEFINITIONS, definition, events, push, uid, widget
from tests.controllers.application.tenants import manifest
from tests.support.applications import MERGE_PATCH, config_map, deployment, secret
from tests.support.waiting import eventually

HTTP = [{"name": "http", "containerPort": 80}]
QUIET = {"automated": True, "stabilityWindow": "0s"}


def web(strategy=None, pod=None, name="web", **container):
    body = deployment(name, replicas=0, **container)
    body["spec"] |= {"strategy": strategy} if strategy else {}
    body["spec"]["template"]["spec"] |= pod or {}
    return body


def service(name="web", metadata=None, **spec):
    body = manifest("v1", "Service", name, spec={"ports": [{"port": 80}], **spec})
    body["metadata"] |= metadata or {}
    return body


def pod_of(apps):
    return apps.live("deployments", "web")["spec"]["template"]["spec"]


def container_of(apps):
    return next(each for each in pod_of(apps)["containers"] if each["name"] == "main")


@pytest.fixture
def by_hand(cluster, namespace):
    def patch(what, *edits):
        operations = [{"op": op, "path": path, "value": value} for op, path, value in edits]
        cluster.kubectl("-n", namespace, "patch", what, "--type=json", "-p", json.dumps(operations))

    return patch


@pytest.fixture
def widgets(cluster, namespace):
    """Install or change a CRD, as an administrator does. The last version is the stored one."""
    group = f"{namespace}.example.com"

    def install(plural="widgets", **specs):
        body = definition(group)
        body["metadata"]["name"], body["spec"]["names"]["plural"] = f"{plural}.{group}", plural
        body["spec"]["versions"] = [
            {"name": name, "served": True, "storage": name == [*specs][-1]}
            | {"schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}}
            for name, spec in specs.items()
        ]
        cluster.apply(body)
        paths = [f"/apis/{group}/{name}" for name in specs]
        eventually(lambda: all(plural in cluster.request("GET", path).text for path in paths))
        return group

    rules = [{"apiGroups": [group], "resources": ["*"], "verbs": ["*"]}]
    role = manifest("rbac.authorization.k8s.io/v1", "ClusterRole", namespace, rules=rules)
    role["metadata"]["labels"] = {AGGREGATE_TO_DEPLOYER_LABEL: "true"}
    cluster.apply(role)
    yield install
    cluster.request("DELETE", f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{namespace}")
    for plural in ("widgets", "gadgets"):
        cluster.request("DELETE", f"{DEFINITIONS}/{plural}.{group}")


def schema(*names, **extra):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names} | extra}


@pytest.mark.parametrize("strategy", [{"type": "Recreate"}, {"type": "Recreate", "rollingUpdate": None}])
def test_a_default_gives_way_in_a_preview_a_sync_and_a_rollback(apps, repository, strategy):
    repository.commit({"web.yaml": web()})
    app = apps.create(stabilityWindow="0s")
    app.ask()
    app.synced()
    before = apps.live("deployments", "web")
    commit = repository.commit({"web.yaml": web(strategy, args=["new"])})
    preview = app.call("diff", revision=commit).json
    assert "error" not in preview
    assert "-    rollingUpdate:" in preview["releases"][0]["diff"]
    assert apps.live("deployments", "web")["spec"] == before["spec"]
    app.ask()
    app.synced(commit)
    after = apps.live("deployments", "web")
    assert (uid(after), after["spec"]["strategy"]) == (uid(before), {"type": "Recreate"})
    app.ask("rollback", to=1)
    eventually(lambda: apps.live("deployments", "web")["spec"] == before["spec"])
    app.until(lambda status: "operation" not in status)
    app.ask("rollback", to=2)
    eventually(lambda: apps.live("deployments", "web")["spec"] == after["spec"])


def test_edits_that_clash_with_the_manifest_are_repaired_and_others_stay(apps, repository, by_hand):
    declared = web(ports=HTTP, livenessProbe={"httpGet": {"port": 80}}, env=[{"name": "A", "value": "git"}])
    repository.commit({"web.yaml": declared, "service.yaml": service()})
    app = apps.create(**QUIET)
    app.synced()
    main = "/spec/template/spec/containers/0"
    by_hand(
        "deployment/web",
        ("replace", f"{main}/ports/0/containerPort", 81),
        ("add", f"{main}/ports/-", {"name": "debug", "containerPort": 9000}),
        ("replace", f"{main}/livenessProbe", {"tcpSocket": {"port": 80}, "periodSeconds": 77}),
        (
            "replace",
            f"{main}/env/0",
            {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        ),
    )
    by_hand("service/web", ("replace", "/spec/ports/0/port", 81))
    eventually(lambda: container_of(apps)["env"] == [{"name": "A", "value": "git"}])
    repaired = container_of(apps)
    assert {each["name"]: each["containerPort"] for each in repaired["ports"]} == {"http": 80, "debug": 9000}
    assert (repaired["livenessProbe"]["periodSeconds"], "tcpSocket" in repaired["livenessProbe"]) == (
        77,
        False,
    )
    eventually(lambda: [each["port"] for each in apps.live("services", "web")["spec"]["ports"]] == [80])
    app.synced()


def test_adoption_clears_what_an_earlier_tool_left_in_the_way(apps, repository, cluster, namespace):
    old = web(pod={"volumes": [{"name": "data"}]}, ports=HTTP)
    cluster.kubectl("-n", namespace, "create", "--field-manager=terraform", "-f", "-", input=old)
    cluster.kubectl("-n", namespace, "apply", "-f", "-", input=web(name="other", args=["old"]))
    before = uid(apps.live("deployments", "web"))
    volumes = [{"name": "data", "configMap": {"name": "data"}}]
    new = web({"type": "Recreate"}, {"volumes": volumes}, ports=[{"name": "http", "containerPort": 8080}])
    repository.commit(
        {"web.yaml": new, "other.yaml": [web({"type": "Recreate"}, name="other"), config_map("data")]}
    )
    apps.create(adopt=True, **QUIET).synced()
    assert uid(apps.live("deployments", "web")) == before
    assert [*pod_of(apps)["volumes"][0]] == ["name", "configMap"]
    assert [each["containerPort"] for each in container_of(apps)["ports"]] == [8080]
    assert "args" not in apps.live("deployments", "other")["spec"]["template"]["spec"]["containers"][0]


def test_a_manifest_that_is_wrong_by_itself_clears_nothing(apps, repository):
    repository.commit({"web.yaml": web()})
    app = apps.create(**QUIET)
    app.synced()
    before = apps.live("deployments", "web")["spec"]
    repository.commit({"web.yaml": web({"type": "Recreate", "rollingUpdate": {"maxSurge": 1}})})
    app.refresh()
    assert "rollingUpdate: Forbidden" in app.reports("ApplyFailed")
    assert apps.live("deployments", "web")["spec"] == before


def test_a_rule_of_a_custom_resource_shows_which_edit_must_go(apps, repository, cluster, namespace, widgets):
    rule = {"rule": "!(has(self.git) && has(self.oci))", "message": "only one source"}
    group = widgets(v1=schema("git", "oci", "note") | {"x-kubernetes-validations": [rule]})
    repository.commit({"w.yaml": widget(group, "w") | {"spec": {"git": "a"}}})
    app = apps.create(**QUIET)
    app.synced()
    path = f"/apis/{group}/v1/namespaces/{namespace}/widgets/w"
    edit = {"spec": {"git": None, "oci": "b", "note": "mine"}}
    assert cluster.request("PATCH", path, edit, headers=MERGE_PATCH).status == 200
    eventually(lambda: cluster.get(path)["spec"] == {"git": "a", "note": "mine"})


def test_a_custom_resource_moves_to_a_version_with_a_new_default(
    apps, repository, cluster, namespace, widgets
):
    old = schema("size", "dropped")
    group = widgets(v1beta1=old)
    first = widget(group, "w") | {"apiVersion": f"{group}/v1beta1", "spec": {"size": "1", "dropped": "x"}}
    repository.commit({"w.yaml": first})
    app = apps.create(**QUIET)
    app.synced()
    widgets(v1beta1=old, v1=schema("size", "dropped", mode={"type": "string", "default": "fast"}))
    push(app, repository, {"w.yaml": widget(group, "w") | {"spec": {"size": "2"}}})
    live = cluster.get(f"/apis/{group}/v1/namespaces/{namespace}/widgets/w")
    assert live["spec"] == {"size": "2", "mode": "fast"}


def test_adoption_inherits_fields_that_were_written_in_an_older_version(apps, repository, cluster, namespace):
    def autoscaler(version, **spec):
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"}
        spec |= {"scaleTargetRef": target, "maxReplicas": 5}
        return manifest(f"autoscaling/{version}", "HorizontalPodAutoscaler", "web", spec=spec)

    cluster.kubectl("-n", namespace, "create", "-f", "-", input=autoscaler("v1", minReplicas=3))
    repository.commit({"hpa.yaml": autoscaler("v2")})
    apps.create(spec={"allow": {"objects": ["Deployment.apps/absent"]}}, adopt=True, **QUIET).synced()
    live = cluster.get(f"/apis/autoscaling/v2/namespaces/{namespace}/horizontalpodautoscalers/web")
    assert live["spec"]["minReplicas"] == 1


def test_a_kind_that_returns_under_another_plural_is_found_again(
    apps, repository, cluster, namespace, widgets
):
    group = widgets(v1=schema("size"))
    repository.commit({"w.yaml": widget(group, "w"), "map.yaml": config_map("map")})
    app = apps.create(**QUIET)
    app.synced()
    cluster.request("DELETE", f"{DEFINITIONS}/widgets.{group}")
    assert "serves no kind Widget" in app.reports("UnknownKind")
    cluster.kubectl("-n", namespace, "delete", "configmap/map")
    eventually(lambda: apps.live("configmaps", "map"))
    widgets("gadgets", v1=schema("size"))
    eventually(
        lambda: cluster.request("GET", f"/apis/{group}/v1/namespaces/{namespace}/gadgets/w").status == 200
    )
    app.synced()


def test_the_last_of_a_repeated_variable_wins_with_a_warning(apps, repository):
    repository.commit({"web.yaml": web(env=[{"name": "A", "value": value} for value in "12"])})
    status = apps.create(**QUIET).synced()
    assert container_of(apps)["env"] == [{"name": "A", "value": "2"}]
    [warning] = status["warnings"]
    assert warning.endswith("(web.yaml:1): the container main lists A more than once in env; the last wins")


def test_replicas_do_not_dip_when_an_autoscaler_takes_them_over(apps, repository, cluster, namespace):
    body = deployment("web", replicas=4)
    body["spec"]["paused"] = True  # so that no pod is made
    repository.commit({"web.yaml": body})
    app = apps.create(**QUIET)
    app.synced()
    before = apps.live("deployments", "web")["spec"]
    del body["spec"]["replicas"]
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": 3, "maxReplicas": 5}
    autoscaler = manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=spec)
    push(app, repository, {"web.yaml": body, "hpa.yaml": autoscaler})
    assert apps.live("deployments", "web")["spec"] == before
    body["spec"]["minReadySeconds"] = 1
    push(app, repository, {"web.yaml": body})
    assert apps.live("deployments", "web")["spec"]["replicas"] == 4


def test_a_dropped_service_account_does_not_return_through_its_old_alias(apps, repository):
    account = manifest("v1", "ServiceAccount", "mighty")
    repository.commit({"web.yaml": web(pod={"serviceAccountName": "mighty"}), "account.yaml": account})
    app = apps.create(**QUIET)
    app.synced()
    push(app, repository, {"web.yaml": web()})
    assert not {"serviceAccount", "serviceAccountName"} & {*pod_of(apps)}


def test_a_service_stops_being_headless_only_by_replacement(apps, repository):
    repository.commit({"service.yaml": service(clusterIP="None")})
    app = apps.create(**QUIET)
    app.synced()
    repository.commit({"service.yaml": service()})
    app.refresh()
    message = app.reports("ApplyFailed")
    assert "spec.clusterIP: field is immutable" in message
    assert "forestay.dev/replace" in message
    push(
        app, repository, {"service.yaml": service(metadata={"annotations": {"forestay.dev/replace": "true"}})}
    )
    assert apps.live("services", "web")["spec"]["clusterIP"] != "None"


def test_a_changed_job_is_refused_in_one_line_with_the_cure(apps, repository):
    repository.commit({"job.yaml": job("seed")})
    app = apps.create(**QUIET)
    app.synced()
    repository.commit({"job.yaml": job("seed", command=["false"])})
    app.refresh()
    assert app.reports("ApplyFailed").partition("(job.yaml:1): ")[2] == (
        "spec.template: field is immutable. "
        'To have it deleted and made again, annotate it forestay.dev/replace: "true". Or give it a new name'
    )


def test_a_sync_that_was_asked_for_restores_what_manifest_mode_does_not_watch(
    apps, repository, cluster, namespace, by_hand
):
    repository.commit({"maps.yaml": [config_map(name, colour="red") for name in ("edited", "deleted")]})
    app = apps.create(spec={"driftDetection": "manifest"}, **QUIET)
    app.synced()
    by_hand("configmap/edited", ("replace", "/data/colour", "green"))
    cluster.kubectl("-n", namespace, "delete", "configmap/deleted")
    commit = push(app, repository, {"new.yaml": config_map("new")})["sync"]["revision"]
    assert "-  colour: green" in app.call("diff", revision=commit).json["releases"][0]["diff"]
    assert apps.live("configmaps", "edited")["data"] == {"colour": "green"}
    app.ask()
    app.reports("Synced")
    assert [apps.live("configmaps", name)["data"] for name in ("edited", "deleted")] == [
        {"colour": "red"}
    ] * 2


def flux(**marks):
    return {"annotations": {f"kustomize.toolkit.fluxcd.io/{key}": value for key, value in marks.items()}}


def test_what_is_only_to_be_created_keeps_its_rotated_password(apps, repository, cluster, namespace, by_hand):
    once = flux(ssa="IfNotPresent")
    cluster.kubectl(
        "-n", namespace, "apply", "-f", "-", input=secret("old", once, password="new", extra="new")
    )
    repository.commit(
        {"keys.yaml": [secret(name, once, password="placeholder") for name in ("old", "login")]}
    )
    app = apps.create(adopt=True, **QUIET)
    app.synced()
    by_hand("secret/login", ("replace", "/data/password", "bmV3"))
    push(app, repository, {"keys.yaml": [secret(name, once, password="other") for name in ("old", "login")]})
    assert apps.live("secrets", "login")["data"] == {"password": "bmV3"}
    assert apps.live("secrets", "old")["data"] == {"password": "bmV3", "extra": "bmV3"}
    assert events(app, "DriftRepaired") == []


def test_what_flux_is_told_to_skip_is_neither_written_nor_pruned(apps, repository):
    repository.commit({"a.yaml": config_map("a", level="1"), "b.yaml": config_map("b")})
    app = apps.create(prune=True, **QUIET)
    app.synced()
    skipped = [config_map("a", flux(reconcile="disabled"), level="2"), config_map("c", flux(ssa="Ignore"))]
    status = push(app, repository, {"a.yaml": skipped})
    assert (apps.live("configmaps", "a")["data"], apps.live("configmaps", "c")) == ({"level": "1"}, None)
    assert len(status["warnings"]) == 2


def test_an_object_that_is_paused_in_the_cluster_is_left_until_it_is_resumed(
    apps, repository, cluster, namespace
):
    may_drift = {"labels": {"helm.toolkit.fluxcd.io/driftDetection": "disabled"}}
    repository.commit({"a.yaml": config_map("a", level="1"), "b.yaml": config_map("b", may_drift, level="1")})
    app = apps.create(**QUIET)
    app.synced()

    def edit(name, metadata, **data):
        path = f"/api/v1/namespaces/{namespace}/configmaps/{name}"
        cluster.request("PATCH", path, {"metadata": metadata, "data": data}, headers=MERGE_PATCH)

    edit("a", flux(reconcile="disabled"), level="mine")
    edit("b", {}, level="mine")
    push(app, repository, {"a.yaml": config_map("a", level="2")})
    assert [apps.live("configmaps", name)["data"] for name in "ab"] == [{"level": "mine"}] * 2
    edit("a", flux(reconcile=None))
    push(app, repository, {"b.yaml": config_map("b", may_drift, level="2")})
    assert [apps.live("configmaps", name)["data"] for name in "ab"] == [{"level": "2"}] * 2


def test_two_subcharts_may_template_the_same_crd(apps, repository, cluster, namespace, wide):
    shared = definition(f"{namespace}.example.com")
    first, second = (chart(shared, folder=f"chart/charts/{name}", name=name) for name in ("first", "second"))
    repository.commit(chart(config_map("own")) | first | second)
    apps.create(source=CHART, spec=wide, automated=True).reports("Synced")
    assert cluster.request("DELETE", f"{DEFINITIONS}/{shared['metadata']['name']}").status == 200
