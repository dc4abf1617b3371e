"""Whole repositories of Argo CD, compared with its real repo server."""

import json

import pytest
import yaml

from tests.cli.importing.originals import LOCAL, URL, argo, make
from tests.support.applications import config_map, deployment, secret
from tests.support.rendering import chart_files

pytestmark = pytest.mark.long

AUTOMATED = {"automated": {"prune": True, "selfHeal": True}}


def app(name, project="default", **source):
    return argo({"repoURL": URL, "path": name} | source, name=name, project=project, syncPolicy=AUTOMATED)


def app_set(name, generator, called, path, server=LOCAL, **spec):
    destination = {"server": server, "namespace": called}
    inner = {"project": "default", "source": {"repoURL": URL, "path": path}, "destination": destination}
    template = {"metadata": {"name": called}, "spec": inner | {"syncPolicy": AUTOMATED}}
    return make("ApplicationSet", name, "argocd", {"generators": [generator], "template": template} | spec)


def listing(*elements):
    return {"list": {"elements": list(elements)}}


def test_an_app_of_apps_moves_with_its_project(importing):
    project = make("Application", "shop", "argocd", {"sourceRepos": [URL]}) | {"kind": "AppProject"}
    project["spec"]["destinations"] = [{"server": LOCAL, "namespace": "shop*"}]
    patch = {"target": {"kind": "Deployment"}, "patch": "- {op: add, path: /spec/paused, value: true}"}
    changes = {
        "images": ["web=registry.example.com/web:2"],
        "namePrefix": "a-",
        "commonLabels": {"team": "shop"},
        "replicas": [{"name": "web", "count": 3}],
        "patches": [patch],
    }
    helm = {"parameters": [{"name": "a.b", "value": "1"}], "valuesObject": {"c": ["d"]}}
    two = [{"repoURL": URL, "path": "plain/drafts"}, {"repoURL": URL, "path": "chart"}]
    children = [
        app("plain", "shop"),
        app("built", "shop", kustomize=changes),
        app("chart", "shop", helm=helm),
        app("wide", "shop"),
        app("lossy", "shop", path="chart", helm={"parameters": [{"name": "a", "value": "$ARGOCD_APP_NAME"}]}),
        app("jsonnet"),
        app("plugin", plugin={"name": "x"}),
        argo({}, name="two", project="shop", sources=two),
    ]
    importing.commit(
        chart_files()
        | {
            "root.yaml": app("apps"),
            "apps/kustomization.yaml": {"resources": ["all.yaml"]},
            "apps/all.yaml": [*children, project, config_map("beside", a="b")],
            "plain/a.yaml": config_map("a", a="b"),
            "plain/drafts/b.yaml": config_map("b"),
            "built/kustomization.yaml": {"resources": ["web.yaml"]},
            "built/web.yaml": deployment("web", "web:1"),
            "wide/a.yaml": config_map("far", {"namespace": "other"}),
            "jsonnet/a.jsonnet": "{}",
        }
    )
    rows = {name.removeprefix("Application argocd/"): row for name, row in importing.rows().items()}
    assert [rows[name] for name in ("apps", "plain", "built", "chart")] == [("whole", "")] * 4
    assert rows["lossy"][0] == "differs"
    assert "shop does not permit other" in rows["wide"][1]
    assert "automated" not in importing.spec("argocd.wide")["syncPolicy"]
    assert ("Jsonnet" in rows["jsonnet"][1], "plugins" in rows["plugin"][1]) == (True, True)
    assert rows["two, source 2"][0] == "same objects"
    policy = importing.spec("project-shop", "policies")
    assert (policy["sources"], "grant" in policy) == ([URL], False)
    assert not (importing.out / "policies/grants-shop.yaml").exists()
    importing.check()


def test_application_sets_become_for_each_where_that_says_the_same(importing):
    patterns = [{"path": "apps/*"}, {"path": "apps/old", "exclude": True}]
    folders = {"git": {"repoURL": URL, "revision": "HEAD", "directories": patterns}}
    files = {"git": {"repoURL": URL, "files": [{"path": "envs/*.json"}]}}
    matrix = {"matrix": {"generators": [folders, listing({"env": "dev"})]}}
    base = listing({"id": "m", "app": "a"}, {"id": "o", "app": "a"})
    merge = {"merge": {"mergeKeys": ["id"], "generators": [base, listing({"id": "o", "app": "b"})]}}
    clusters = {"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}
    sets = [
        app_set("matrix", matrix, "{{.path.basename}}-{{.env}}", "{{.path.path}}", goTemplate=True),
        app_set("files", files, "{{team.name}}", "apps/{{ app }}"),
        app_set("merge", merge, "{{id}}", "apps/{{app}}"),
        app_set("sprig", listing({"a": "X_Y"}), "{{ .a | normalize | repeat 2 }}", "apps/a", goTemplate=True),
        app_set("clusters", clusters, "on-{{name}}", "apps/a", "{{server}}"),
        app_set("pulls", {"pullRequest": {"github": {}}}, "{{branch}}", "apps/a"),
    ]
    importing.commit(
        {
            "sets.yaml": sets,
            "apps/a/a.yaml": config_map("a", a="b"),
            "apps/b/b.yaml": deployment("b", envFrom=[{"secretRef": {"name": "login"}}]),
            "apps/old/a.yaml": config_map("old"),
            "envs/red.json": json.dumps({"team": {"name": "red"}, "app": "a"}),
        }
    )
    labels = {"argocd.argoproj.io/secret-type": "cluster", "env": "prod"}
    edge = secret("edge", {"namespace": "argocd", "labels": labels}, server="https://edge.example")
    edge["stringData"]["name"] = "edge"
    rows = importing.rows(live=[edge])
    names = ("a-dev", "b-dev", "red", "m", "o", "x-yx-y")
    assert [rows[f"Application argocd/{name}"] for name in names] == [("whole", "")] * len(names)
    [entry] = yaml.safe_load((importing.out / "app-sets/argocd.matrix.yaml").read_text())["applications"]
    assert entry["forEach"] == {"folders": ["apps/*", "!apps/old"], "list": [{"env": "dev"}]}
    assert entry["overrides"] == [{"name": "b-dev", "allow": {"secrets": ["login"]}}]
    assert importing.spec("argocd.files.sync")["sourceFormat"] == "appSet"
    assert importing.spec("o.o")["source"]["path"] == "apps/b"
    assert importing.spec("argocd.on-edge")["destination"]["cluster"] == "edge-example"
    assert "new clusters add none" in rows["ApplicationSet argocd/clusters"][1]
    assert rows["ApplicationSet argocd/pulls"][0] == "refused"
    importing.check()


def test_roots_that_only_a_kustomization_or_a_chart_makes_are_found(importing):
    patch = {"target": {"kind": "Application"}, "patch": "- {op: add, path: /spec/source/path, value: prod}"}
    importing.commit(
        {
            "base/web.yaml": app("web"),
            "base/kustomization.yaml": {"resources": ["web.yaml"]},
            "overlay/kustomization.yaml": {"resources": ["../base"], "patches": [patch]},
            "apps/Chart.yaml": {"apiVersion": "v2", "name": "apps", "version": "1.0.0"},
            "apps/values.yaml": {"path": "db"},
            "apps/templates/db.yaml": app("db", path="{{ .Values.path }}"),
            "prod/a.yaml": config_map("a", a="b"),
            "db/b.yaml": config_map("b", a="b"),
        }
    )
    rows = importing.rows()
    assert rows["Application argocd/web"] == rows["Application argocd/db"] == ("whole", "")
    assert [importing.spec(name)["source"]["path"] for name in ("shop.web", "shop.db")] == ["prod", "db"]
    assert len(list(importing.out.glob("applications/*"))) == 2


def project(name, **spec):
    base = {"sourceRepos": ["*"], "destinations": [{"server": LOCAL, "namespace": "shop"}]}
    return make("Application", name, "argocd", base | spec) | {"kind": "AppProject"}


def test_a_grant_goes_only_to_those_who_had_that_power(importing):
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "a"}}
    group = "rbac.authorization.k8s.io"
    places = [{"server": LOCAL, "namespace": "shop*"}, {"server": "https://far", "namespace": "kube-system"}]
    kinds = [{"group": group, "kind": "ClusterRole"}, {"group": "", "kind": "Namespace", "name": "shop"}]
    limits = project("wide", destinations=places, clusterResourceWhitelist=kinds)
    importing.commit({"root.yaml": [app("wide", "wide"), limits], "wide/role.yaml": role})
    assert importing.rows()["Application argocd/wide"] == ("whole", "")
    policies = [yaml.safe_load(each.read_text())["spec"] for each in importing.out.glob("policies/*")]
    assert [each["namespaces"] for each in policies] == [["argocd"]] * 2
    expected = {"namespaces": ["shop*"], "clusterResources": [f"ClusterRole.{group}"]}
    assert importing.spec("project-wide", "policies")["grant"] == {"allow": expected}
    importing.check()


def test_what_steers_an_application_from_outside_its_file_holds_it_back(importing):
    held = {
        "window": "syncWindows",
        "banned": "namespaceResourceBlacklist",
        "scaled": "argocd-cm",
        "edited": "argocd app set",
        "stopped": "switched off",
    }
    projects = [
        project("window", syncWindows=[{"kind": "deny", "schedule": "* * * * *", "duration": "1h"}]),
        project("banned", namespaceResourceBlacklist=[{"group": "", "kind": "ConfigMap"}]),
    ]
    apps = [app(name, name if name in ("window", "banned") else "default") for name in (*held, "usual")]
    apps[-1]["metadata"]["finalizers"] = ["resources-finalizer.argocd.argoproj.io"]
    apps[-1]["spec"]["syncPolicy"] = AUTOMATED | {"retry": {"limit": 5}}
    files = {f"{name}/a.yaml": config_map(name, a="b") for name in (*held, "usual")}
    importing.commit(files | {"root.yaml": [*apps, *projects], "scaled/a.yaml": deployment("web")})
    ignored = {"resource.customizations.ignoreDifferences.apps_Deployment": "jsonPointers: [/spec/replicas]"}
    live = [config_map("argocd-cm", {"namespace": "argocd"}, **ignored), app("edited", targetRevision="v1")]
    live += [app("stopped"), app("usual", directory={"recurse": False})]
    del live[2]["spec"]["syncPolicy"]
    rows = importing.rows(live=live)
    assert rows["Application argocd/usual"] == ("whole", "")
    for name, words in held.items():
        assert words in rows[f"Application argocd/{name}"][1]
        assert "automated" not in importing.spec(f"shop.{name}")["syncPolicy"]
