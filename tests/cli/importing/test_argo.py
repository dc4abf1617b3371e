import json
import subprocess

import pytest

from forestay.delivery.render.parameters import Parameter, steps_of, value_of
from tests.cli.importing.originals import URL, argo, imported, make, one, refusal

AUTOMATED = {"automated": {"prune": True, "selfHeal": True}}
CHARTS = {"repoURL": "https://charts.example.com", "chart": "redis", "targetRevision": "1.2.3"}


def test_an_application_goes_to_its_destination_and_adopts():
    original = argo(
        {"repoURL": URL, "path": "./deploy/", "targetRevision": "v2", "kustomize": {}},
        syncPolicy=AUTOMATED | {"syncOptions": ["CreateNamespace=true"]},
        revisionHistoryLimit=3,
        ignoreDifferences=[{"kind": "Service", "name": "web", "jsonPointers": ["/spec/ports"]}],
    )
    original["metadata"]["labels"] = {"team": "shop", "app.kubernetes.io/instance": "app-of-apps"}
    [result] = imported(original)
    assert (result.notes, result.steps) == ([], [])
    assert result.application == {
        "apiVersion": "forestay.dev/v1alpha1",
        "kind": "Application",
        "metadata": {"name": "web", "namespace": "shop", "labels": {"team": "shop"}},
        "spec": {
            "source": {"repoURL": URL, "revision": "v2", "path": "deploy"},
            "ignoreDifferences": [
                {"group": "", "kind": "Service", "name": "web", "jsonPointers": ["/spec/ports"]}
            ],
            "syncPolicy": {"adopt": True, "automated": True, "prune": True, "historyMax": 3},
        },
    }


@pytest.mark.parametrize(
    ("policy", "expected", "detection"),
    [
        ({}, {}, None),
        ({"automated": {}}, {"automated": True}, "manifest"),
        ({"automated": {"enabled": False, "prune": True}}, {}, None),
        (AUTOMATED | {"syncOptions": ["Prune=false"]}, {"automated": True}, None),
    ],
)
def test_it_does_no_more_by_itself_than_the_original(policy, expected, detection):
    spec, _ = one(argo(syncPolicy=policy))
    assert (spec["syncPolicy"], spec.get("driftDetection")) == (expected | {"adopt": True}, detection)


def test_each_lost_field_is_listed_and_harmless_ones_leave_automation_on():
    policy = AUTOMATED | {"retry": {"limit": 5}, "syncOptions": ["ServerSideApply=true", "Replace=true"]}
    original = argo({"repoURL": URL}, syncPolicy=policy, project="shop", info=[{"name": "a"}])
    original["metadata"] |= {
        "finalizers": ["resources-finalizer.argocd.argoproj.io"],
        "annotations": {"a": "b"},
    }
    spec, lost = one(original)
    assert set(lost) == {
        "spec.source.directory.recurse",
        "spec.syncPolicy.retry",
        "spec.syncPolicy.syncOptions[1]",
        "spec.project",
        "spec.info",
        "metadata.finalizers",
        "metadata.annotations[a]",
    }
    assert spec["syncPolicy"] == {"adopt": True, "automated": True, "prune": True}


@pytest.mark.parametrize(
    ("source", "field"),
    [
        ({"kustomize": {"commonAnnotationsEnvsubst": True}}, "kustomize.commonAnnotationsEnvsubst"),
        ({"helm": {"valueFiles": ["https://example.com/v.yaml"]}}, "helm.valueFiles[0]"),
        ({"helm": {"parameters": [{"name": "a", "value": "$ARGOCD_APP_NAME"}]}}, "helm.parameters[0]"),
        (
            {"helm": {"valueFiles": ["v.yaml"], "parameters": [{"name": "a[1]", "value": "x"}]}},
            "helm.parameters[0]",
        ),
        ({"helm": {"fieldOfTomorrow": 0}}, "helm.fieldOfTomorrow"),
    ],
)
def test_losing_what_shapes_the_render_turns_automation_off(source, field):
    spec, lost = one(argo({"repoURL": URL} | source, syncPolicy=AUTOMATED))
    assert lost == [f"spec.source.{field}"]
    assert "automated" not in spec["syncPolicy"]


def test_a_chart_in_git_keeps_its_values_in_order():
    helm = {
        "valueFiles": ["prod.yaml", "../shared.yaml", "/env/eu.yaml"],
        "values": "image: {tag: old, name: web}",
        "parameters": [{"name": "image.tag", "value": "2", "forceString": True}, {"name": "n", "value": "3"}],
    }
    spec, lost = one(argo({"repoURL": URL, "path": "charts/web", "targetRevision": "HEAD", "helm": helm}))
    assert lost == []
    assert spec["source"] == {
        "repoURL": URL,
        "chart": {
            "path": "charts/web",
            "release": "web",
            "values": ["charts/web/prod.yaml", "charts/shared.yaml", "env/eu.yaml"],
            "inlineValues": {"image": {"tag": "2", "name": "web"}, "n": 3},
        },
    }
    assert "chart" in one(argo({"repoURL": URL}, status={"sourceType": "Helm"}))[0]["source"]


def test_a_published_chart_takes_values_from_a_second_source():
    sources = [
        {"repoURL": URL, "targetRevision": "main", "ref": "values"},
        CHARTS
        | {"targetRevision": "1.x", "helm": {"releaseName": "cache", "valueFiles": ["$values/v.yaml"]}},
    ]
    spec, lost = one(argo({}, sources=sources, status={"sync": {"revisions": ["abc", "1.9.0"]}}))
    assert lost == ["spec.sources[1].targetRevision"]
    assert spec["source"] == {
        "repoURL": URL,
        "revision": "main",
        "chart": {
            "ref": "charts/redis",
            "version": "1.9.0",
            "repositories": [{"name": "charts", "url": "https://charts.example.com"}],
            "release": "cache",
            "values": ["v.yaml"],
        },
    }


def test_a_registry_without_a_scheme_is_oci():
    chart = one(argo(CHARTS | {"repoURL": "registry.example.com", "chart": "team/redis"}))[0]["source"][
        "chart"
    ]
    assert (chart["ref"], chart["repositories"][0]["url"]) == (
        "charts/redis",
        "oci://registry.example.com/team",
    )


@pytest.mark.parametrize(
    ("destination", "name"),
    [({"name": "Edge 1"}, "edge-1"), ({"server": "https://k.example.com:6443"}, "k-example-com")],
)
def test_another_cluster_never_becomes_the_local_one(destination, name):
    [result] = imported(argo(destination=destination | {"namespace": "shop"}))
    assert result.application["spec"]["destination"] == {"cluster": name, "namespace": "shop"}
    assert result.application["metadata"]["namespace"] == "argocd"


@pytest.mark.parametrize(
    ("original", "why"),
    [
        (argo({"repoURL": URL, "plugin": {}}), "runs no plugins"),
        (argo({}, sources=[{"repoURL": URL, "path": "a"}, CHARTS]), "has one source"),
        (argo(CHARTS | {"targetRevision": "1.*"}), "targetRevision is not one exact version"),
        (argo(CHARTS | {"targetRevision": 1.2}), "targetRevision must be a string; quote it"),
        (argo({"repoURL": URL, "targetRevision": ">=1.0.0"}), "is a range"),
        (argo({"repoURL": URL, "helm": {"values": "a: [b"}}), "spec.source.helm.values, line"),
        (argo({}), "spec.source.repoURL is missing"),
        (argo(destination={"namespace": "shop"}), "spec.destination.server is missing"),
        (argo(destination={"server": "https://edge:x"}), "names no cluster: it must have a port"),
        (argo(destination=[]), "spec.destination must be a mapping"),
        (argo({"repoURL": "https://me:hunter2@git.example.com/a"}), "put them in a Secret"),
        (make("ApplicationSet", "all", "argocd", {}), "import the Applications that it has generated"),
    ],
)
def test_what_cannot_be_imported_says_why(original, why):
    assert why in refusal(original)
    assert "hunter2" not in refusal(original)


def test_parameters_mean_what_they_mean_to_helm(tools, tmp_path):
    settings = {
        r"a.b\.c/d": "TRUE",
        "list[1].x": "007",
        "list[0]": "-4",
        "grid[0][1]": "1.5",
        "many": "{1,b,false}",
        "text": r"a\,b=c",
        "empty": "",
        "zero": "0",
        "huge": "99999999999999999999",
    }
    values = {}
    for name, text in settings.items():
        Parameter(steps_of(name), value_of(text, False)).set_in(values)
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: a\nversion: 1.0.0")
    (tmp_path / "templates/a.yaml").write_text("values: {{ toJson .Values }}")
    flags = [f"--set={name}={text}" for name, text in settings.items()]
    output = subprocess.run(
        [tools / "helm", "template", tmp_path, *flags], capture_output=True, text=True, check=True
    )
    assert values == json.loads(output.stdout.partition("values: ")[2])
