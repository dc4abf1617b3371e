"""Flux and Helm on Forestay's kinds, and the requests of Argo CD. test_argo_cd.py runs Argo CD itself."""

import json
import shutil
import subprocess

import pytest
import yaml

from forestay.api.names import API_VERSION, GROUP
from forestay.api.reasons import Reason
from forestay.controllers.conditions import conditions
from forestay.server.kinds import all_kinds
from tests.support.applications import API, App, config_map
from tests.support.argo import CHECKS, EXAMPLES, PREFIX, health
from tests.support.waiting import eventually

KINDS = {kind.name: kind for kind in all_kinds()}
GVK = "x-kubernetes-group-version-kind"


@pytest.mark.parametrize("kind", KINDS)
def test_the_health_check_follows_kstatus(kind):
    def judged(status, **metadata):
        return health({"kind": kind, "metadata": {"generation": 2, **metadata}} | status)

    def reporting(state, reason, seen=2):
        listed = [each.to_json() for each in conditions(state, reason, "why", seen, ())]
        return {"status": {"observedGeneration": seen, "conditions": listed}}

    assert judged(reporting("Ready", Reason.SYNCED)) == ("Healthy", "Synced: why")
    assert judged(reporting("Stalled", Reason.HELD)) == ("Degraded", "Held: why")
    assert judged(reporting("Reconciling", Reason.UNHEALTHY)) == ("Progressing", "Unhealthy: why")
    for status in (
        {},
        {"status": {"observedGeneration": -1}},
        {"status": {"observedGeneration": 2}},
        reporting("Ready", Reason.SYNCED, seen=1),
        reporting("Stalled", Reason.HELD, seen=1),
    ):
        assert judged(status)[0] == "Progressing"
    assert judged(reporting("Ready", Reason.SYNCED), deletionTimestamp="now")[0] == "Progressing"


def test_the_examples_name_what_exists():
    assert {key.removeprefix(PREFIX) for key in CHECKS} == set(KINDS)
    assert len(KINDS) == 7
    shop, _ = yaml.safe_load_all((EXAMPLES / "argo-cd/applications.yaml").read_text())
    (ignored,) = shop["spec"]["ignoreDifferences"]
    spec = KINDS[ignored["kind"]].model.model_fields["spec"].annotation
    assert {f"/spec/{field.alias}" for field in spec.model_fields.values()} >= set(ignored["jsonPointers"])


def one_of_each(namespace, repository):
    """With durations, lists and numbers that a server might be tempted to tidy."""
    specs = {
        "Policy": {"namespaces": [namespace, "a-b"], "images": ["redis", "Example.com:443/**"]},
        "Application": {
            "source": {"repoURL": repository.url, "path": "./app/"},
            "syncPolicy": {"automated": True, "interval": "90s", "historyMax": 0},
        },
        "Sync": {"source": {"repoURL": repository.url, "path": "sync"}, "syncPolicy": {"interval": "60m"}},
        "Module": {"versions": [{"version": "2.0"}, {"version": "1.0.0"}], "channels": {"ga": "1.0.0"}},
        "ModulePatch": {"module": namespace, "customValues": {"z": 1e3, "a": [2, 1], "empty": {}}},
        "Platform": {"version": "", "stability": {"windowSeconds": 0}},
        "Cluster": {"secretRef": {"name": namespace}},
    }
    return [
        {
            "apiVersion": API_VERSION,
            "kind": kind,
            "metadata": {"name": namespace} | ({"namespace": namespace} if KINDS[kind].namespaced else {}),
            "spec": spec,
        }
        for kind, spec in specs.items()
    ]


def path_of(obj):
    namespace = obj["metadata"].get("namespace")
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{API}{scope}/{KINDS[obj['kind']].plural}/{obj['metadata']['name']}"


@pytest.fixture
def declared(cluster, namespace, repository):
    repository.commit({"app/a.yaml": config_map("a"), "sync/b.yaml": config_map("b")})
    objects = one_of_each(namespace, repository)
    yield objects
    for obj in reversed(objects):
        cluster.request("DELETE", path_of(obj))


def holds(live, wanted):
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(key in live and holds(live[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        return len(live) == len(wanted) and all(map(holds, live, wanted))
    return live == wanted


def undescribed(value, schema, definitions, path=""):
    """The places at which a parser that works from the v2 schema would give up."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if isinstance(value, list):
        if path.endswith(".conditions") and schema.get("x-kubernetes-list-map-keys") != ["type"]:
            yield f"{path} is not keyed"
        for item in value:
            yield from undescribed(item, schema["items"], definitions, f"{path}[]")
    elif isinstance(value, dict) and ("properties" in schema or "additionalProperties" in schema):
        for name, field in value.items():
            if inner := schema.get("properties", {}).get(name) or schema.get("additionalProperties"):
                yield from undescribed(field, inner, definitions, f"{path}.{name}")
            else:
                yield f"{path}.{name} is not declared"


def test_the_requests_of_argo_cd(cluster, declared):
    # The cache lists in pages of 500 and then watches, for every kind that discovery offers.
    offered = [each for each in cluster.get(API)["resources"] if {"list", "watch"} <= set(each["verbs"])]
    versions = {
        each["kind"]: cluster.get(f"{API}/{each['name']}", params={"limit": 500})["metadata"][
            "resourceVersion"
        ]
        for each in offered
    }
    assert set(versions) == set(KINDS)
    cluster.kubectl("apply", "--server-side", "--field-manager=argocd-controller", "-f-", input=declared)
    eventually(lambda: b"dev.forestay.v1alpha1.Sync" in cluster.request("GET", "/openapi/v2").body)
    definitions = cluster.get("/openapi/v2")["definitions"]
    schemas = {
        gvk["kind"]: each
        for each in definitions.values()
        for gvk in each.get(GVK, ())
        if gvk["group"] == GROUP
    }

    for obj in declared:
        kind, path = obj["kind"], path_of(obj)
        since = {
            "resourceVersion": versions[kind],
            "fieldSelector": f"metadata.name={obj['metadata']['name']}",
        }
        with cluster.watch(f"{API}/{KINDS[kind].plural}", params=since) as events:
            added = next(events)
        assert (added["type"], health(added["object"])[0]) == ("ADDED", "Progressing")

        def reported(path=path):
            live = cluster.get(path)
            return live if "Waiting for Forestay" not in health(live)[1] else None

        live = eventually(reported)
        assert holds(live, obj), kind
        assert list(undescribed(live, schemas[kind], definitions, kind)) == []
        predicted = cluster.request(
            "PATCH",
            path,
            obj,
            params={"fieldManager": "argocd-controller", "force": "true", "dryRun": "All"},
            headers={"Content-Type": "application/apply-patch+yaml"},
        ).json
        assert predicted["spec"] == live["spec"]
        assert "argocd-controller" in {each["manager"] for each in predicted["metadata"]["managedFields"]}

    expected = {"Policy": "Healthy", "Application": "Healthy", "Sync": "Healthy", "Module": "Healthy"}
    for obj in declared:
        if obj["kind"] in expected:
            eventually(lambda obj=obj: health(cluster.get(path_of(obj)))[0] == expected[obj["kind"]])
    for obj in reversed(declared):
        assert cluster.request("DELETE", path_of(obj), {"propagationPolicy": "Foreground"}).status in (
            200,
            202,
        )
    eventually(lambda: all(cluster.request("GET", path_of(obj)).status == 404 for obj in declared))


def test_flux_diff_shows_no_drift_after_an_apply_and_the_right_drift_after_a_change(
    cluster, namespace, repository, declared, tmp_path
):
    exported = yaml.safe_load_all(cluster.run("flux", "install", "--export").stdout)
    (crd,) = (each for each in exported if each and each["metadata"]["name"].startswith("kustomizations."))
    cluster.apply(crd)
    kustomization = yaml.safe_load((EXAMPLES / "flux/shop.yaml").read_text())
    kustomization["metadata"]["namespace"] = namespace
    cluster.kubectl("wait", "--for=condition=Established", f"crd/{crd['metadata']['name']}")
    cluster.kubectl("apply", "-f-", input=kustomization)

    folder = shutil.copytree(EXAMPLES / "shop", tmp_path / "shop")
    for file in folder.iterdir():
        text = file.read_text().replace("https://git.example.com/shop/web.git", repository.url)
        file.write_text(
            text.replace("https://git.example.com/shop/**", repository.url).replace("shop", namespace)
        )
    others = [each for each in declared if each["kind"] != "Policy"]
    (folder / "others.yaml").write_text(yaml.safe_dump_all(others))
    listing = folder / "kustomization.yaml"
    listing.write_text(listing.read_text().replace("resources: [", "resources: [others.yaml, "))

    def flux(verb):
        flags = ["--progress-bar=false"] if verb == "diff" else []
        return cluster.run(
            "flux", verb, "kustomization", "shop", "-n", namespace, "--path", folder, *flags, check=False
        )

    assert f"Application/{namespace}/web created" in flux("diff").stdout
    as_flux = ("--server-side", "--force-conflicts", "--field-manager=kustomize-controller")
    cluster.kubectl("apply", *as_flux, "-f-", input=flux("build").stdout)
    web = App(cluster, namespace, "web")
    web.until(lambda status: status["conditions"])
    clean = flux("diff")
    assert (clean.returncode, clean.stdout) == (0, ""), clean.stderr

    web.patch(syncPolicy={"interval": "2m"})
    policy = folder / "policy.yaml"
    policy.write_text(policy.read_text().replace("requirePinned: tag", "requirePinned: digest"))
    drift = flux("diff")
    lines = [line.strip() for line in drift.stdout.splitlines()]
    assert drift.returncode == 1
    assert {line for line in lines if line.endswith("drifted")} == {
        f"► Application/{namespace}/web drifted",
        f"► Policy/{namespace} drifted",
    }
    assert {"spec.syncPolicy.interval", "- 2m", "+ 90s", "spec.requirePinned", "- tag", "+ digest"} <= set(
        lines
    )
    assert cluster.get(f"{API}/policies/{namespace}")["spec"]["requirePinned"] == "tag"


def test_helm_waits_until_an_application_is_ready(cluster, namespace, repository, tmp_path):
    repository.commit({"a.yaml": config_map("a")})
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: holder, version: 1.0.0}")
    spec = {
        "source": {"repoURL": repository.url},
        "syncPolicy": {"automated": True},
        "dependsOn": [{"name": "{{ .Values.after }}"}],
    }
    web = {"apiVersion": API_VERSION, "kind": "Application", "metadata": {"name": "web"}, "spec": spec}
    (tmp_path / "templates/web.yaml").write_text(json.dumps(web))
    helm = ["helm", "install", "web", tmp_path, "-n", namespace, "--wait"]

    late = cluster.run(*helm, "--set=after=absent", "--timeout=2s", check=False)
    assert (late.returncode, "not ready" in late.stderr) == (1, True), late.stderr
    cluster.run("helm", "uninstall", "web", "-n", namespace, "--wait")

    app = App(cluster, namespace, "web")
    with subprocess.Popen([*helm, "--set=after=db", "--timeout=120s"], env=cluster.environment) as installing:
        try:
            app.reports("DependencyNotReady")
            assert installing.poll() is None
            repository.commit({".db/b.yaml": config_map("b")})
            source = {"repoURL": repository.url, "path": ".db"}
            db = {"metadata": {"name": "db", "namespace": namespace}}
            cluster.apply(web | db | {"spec": {"source": source, "syncPolicy": {"automated": True}}})
            assert installing.wait(120) == 0
        finally:
            installing.kill()
    assert health(cluster.get(app.path))[0] == "Healthy"
