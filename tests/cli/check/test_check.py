import json
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from forestay.cli.main import app
from tests.delivery.render.config_sync.building import BY_CLUSTER, BY_NAMESPACE, obj, selector
from tests.support.applications import config_map, deployment, secret
from tests.support.config_sync import acme_files
from tests.support.rendering import chart_files
from tests.support.syncs import namespace_object, own_kind

URL = "https://git.example.com/shop/web.git"
USES_SECRET = deployment("web", envFrom=[{"secretRef": {"name": "db"}}])
CLUSTER_ROLES = {"clusterResources": ["ClusterRole.rbac.authorization.k8s.io"]}


def application(source=None, name="web", kind="Application", namespace="shop", **spec):
    return own_kind(kind, name, namespace, source={"repoURL": URL} | (source or {}), **spec)


def sync(**spec):
    return application(kind="Sync", **spec)


def policy(**spec):
    return [
        own_kind("Policy", "shop", **({} if "namespaceSelector" in spec else {"namespaces": ["shop"]}) | spec)
    ]


def names(answer):
    return {f"{each['namespace']}/{each['name']}" for each in answer["objects"]}


def test_a_repeated_variable_passes_with_a_warning(checking, repository):
    repository.commit({"web.yaml": deployment("web", env=[{"name": "A", "value": value} for value in "12"])})
    [warning] = checking.answer(0, application())["warnings"]
    assert "lists A more than once in env; the last wins" in warning


def test_a_render_that_passes_says_so_in_one_line_and_counts_what_is_not_committed(checking, repository):
    repository.commit({"a.yaml": config_map("a")})
    (repository.path / "b.json").write_text(json.dumps(config_map("b")))
    result = checking.run(application({"secretRef": {"name": "not-needed"}}))
    assert (result.exit_code, result.output) == (0, "Application shop/web passes: 2 objects\n")


def test_a_refusal_gives_the_block_that_makes_it_pass(checking, repository):
    repository.commit({"a.yaml": [USES_SECRET, obj("ClusterRole", "reader")]})
    result = checking.run(application())
    assert result.exit_code == 1
    assert result.stdout.startswith("Application shop/web is refused (NotAllowed): 2 problems:")
    assert '  allow:\n    clusterResources: ["ClusterRole.rbac' in result.stdout
    allow = checking.answer(1, application())["allow"]
    assert allow == CLUSTER_ROLES | {"secrets": ["db"]}

    noted = checking.answer(0, application(allow=allow))
    assert (noted["grant"], "allow" in noted) == (CLUSTER_ROLES, False)
    assert noted["notes"][0].startswith("it needs a grant: spec.allow.clusterResources[0]")
    assert "is not granted" in checking.answer(1, application(allow=allow), policy=policy())["message"]
    granted = checking.answer(0, application(allow=allow), policy=policy(grant={"allow": CLUSTER_ROLES}))
    assert granted["notes"] == []
    checking.answer(0, application(allow=allow, namespace="forestay-admin"), policy=policy())


@pytest.mark.parametrize("declared", [obj("ClusterRole", "reader"), *policy()])
def test_what_the_shipped_policy_grants_is_not_noted_as_missing(checking, repository, declared):
    repository.commit({"a.yaml": declared})
    assert checking.answer(0, sync(scope="root", namespace="forestay-admin"))["notes"] == []
    [note] = checking.answer(0, sync(scope="root"))["notes"]
    assert note.startswith("it needs a grant: spec.scope")


def test_what_no_grant_could_give_is_refused_without_a_policy(checking, repository):
    repository.commit({"a.yaml": config_map("a")})
    answer = checking.answer(1, application(destination={"namespace": "forestay-system"}))
    assert "is Forestay's own" in answer["message"]


@pytest.mark.parametrize(
    ("spec", "grant"),
    [
        ({"dependsOn": [{"name": "db", "namespace": "bank"}]}, {"observe": ["bank"]}),
        ({"source": {"repoURL": "https://git.bank.svc/web"}}, {"endpoints": ["https://git.bank.svc/**"]}),
    ],
)
def test_another_namespace_needs_a_grant(checking, repository, spec, grant):
    repository.commit({"a.yaml": config_map("a")})
    assert "it needs a grant" in str(checking.answer(0, application(**spec))["notes"])
    [(name, values)] = grant.items()
    message = checking.answer(1, application(**spec), policy=policy())["message"]
    assert f"  grant:\n    {name}: {json.dumps(values)}" in message
    checking.answer(0, application(**spec), policy=policy(grant=grant))


def test_a_policy_judges_sources_and_images(checking, repository):
    repository.commit({"a.yaml": deployment("web", "nginx")})
    assert "is not in the sources" in checking.answer(1, application(), policy=policy(sources=[]))["message"]
    assert "nginx" in checking.answer(1, application(), policy=policy(requirePinned="tag"))["message"]
    warned = checking.answer(0, application(), policy=policy(requirePinned="tag", sources=[], action="warn"))
    assert len(warned["warnings"]) == 2


def test_a_policy_that_selects_by_label_needs_the_namespace(checking, repository):
    repository.commit({"a.yaml": deployment("web", "nginx")})
    by_label = policy(namespaceSelector={"matchLabels": {"team": "shop"}}, images=[])
    assert "add the Namespace shop" in checking.answer(2, application(), policy=by_label)["message"]
    checking.answer(1, application(), namespace_object("shop", team="shop"), policy=by_label)
    checking.answer(0, application(), namespace_object("shop", team="other"), policy=by_label)


def test_the_source_is_fetched_without_a_checkout(checking, repository):
    commit = repository.commit({"a.yaml": config_map("a")})
    local = {"checkout": False, "flags": ["--allow-local-sources"]}
    assert checking.answer(0, application({"repoURL": repository.url}), **local)["revision"] == commit
    missing = application({"repoURL": repository.url, "revision": "absent"})
    assert checking.answer(2, missing, **local)["reason"] == "RevisionNotFound"
    assert (
        checking.answer(1, application({"repoURL": repository.url}), checkout=False)["reason"]
        == "SourceRefused"
    )


def test_a_chart_gets_values_from_the_files_and_their_secrets_never_show(checking, repository):
    files = chart_files(kubeVersion=">=1.30.0")
    files["chart/templates/web.json"] = json.dumps(
        deployment("web", envFrom=[{"secretRef": {"name": "{{ .Values.a }}"}}])
    )
    repository.commit(files)
    chart = application({"chart": {"path": "chart", "valuesFrom": [{"kind": "Secret", "name": "values"}]}})
    assert "Secret shop/values is not in the files" in checking.answer(2, chart)["notes"][0]
    values = secret("values", {"namespace": "shop"}, **{"values.yaml": "a: hunter2-hunter2"})
    for flags in ([], ["-o", "json"]):
        result = checking.run(chart, values, flags=flags)
        assert (result.exit_code, "uses the Secret" in result.output, "hunter2" in result.output) == (
            1,
            True,
            False,
        )
    assert checking.answer(1, chart, values, flags=["--kube-version", "1.29"])["reason"] == "Incompatible"


THINGS = {
    "group": "example.com",
    "names": {"kind": "Thing", "plural": "things"},
    "versions": [{"name": "v1"}],
}


def test_it_does_not_guess_the_scope_of_a_custom_kind(checking, repository):
    repository.commit({"a.yaml": obj("Thing", "a")})
    assert "add its CRD to -f" in checking.answer(2, application())["message"]
    for scope, code in (("Namespaced", 0), ("Cluster", 1)):
        checking.answer(
            code, application(), obj("CustomResourceDefinition", "things", spec=THINGS | {"scope": scope})
        )
    assert names(checking.answer(0, application(allow={"clusterResources": ["Thing.example.com"]}))) == {"/a"}
    repository.commit({"a.yaml": obj("Thing", "a", namespace="shop")})
    assert checking.answer(0, application())["notes"] == ["the cluster must serve Thing in example.com/v1"]


def test_a_misspelt_kind_is_refused_and_an_unusual_version_is_in_doubt(checking, repository):
    repository.commit({"a.yaml": deployment("a") | {"kind": "Deploymnet"}})
    assert checking.answer(1, application())["reason"] == "UnknownKind"
    repository.commit({"a.yaml": deployment("a") | {"apiVersion": "apps/v1beta2"}})
    assert "--api-versions apps/v1beta2" in checking.answer(2, application())["message"]
    checking.answer(0, application(), flags=["--api-versions", "apps/v1beta2"])


def test_an_invalid_application_is_refused_in_the_words_of_the_api(checking):
    message = checking.answer(1, application({"path": 3}, syncPolicy={"prun": True}))["message"]
    assert 'Application.forestay.dev "web" is invalid: spec.source.path' in message
    assert 'unknown field "spec.syncPolicy.prun"' in message


def test_of_several_the_worst_decides(checking, repository):
    repository.commit({"good/a.yaml": config_map("a"), "doubt/a.yaml": obj("Thing", "a"), "empty/README": ""})
    three = [application({"path": path}, path) for path in ("good", "doubt", "empty")]
    answer = checking.answer(1, *three)
    assert [each["result"] for each in (answer, *answer["items"])] == [
        "Refused",
        "Passed",
        "Unknown",
        "Refused",
    ]
    checking.answer(2, *three[:2])


def test_a_hierarchy(checking, repository, corpus):
    repository.commit(acme_files(corpus))
    root = sync(source={"path": "acme"}, scope="root", sourceFormat="hierarchy")
    answer = checking.answer(0, root)
    assert (len(answer["objects"]), "grant.root" in answer["notes"][0]) == (24, True)
    checking.answer(1, root, policy=policy())
    checking.answer(0, root, policy=policy(grant={"root": True}))


def test_the_selectors_of_a_sync_take_the_flags_and_the_namespaces_in_the_files(checking, repository):
    selectors = [
        selector("ClusterSelector", "eu", region="eu"),
        selector("NamespaceSelector", "t", "dynamic", t="1"),
    ]
    repository.commit({"a.yaml": [*selectors, obj("ConfigMap", "a", {BY_CLUSTER: "eu", BY_NAMESPACE: "t"})]})
    given = sync(scope="root"), namespace_object("one", t="1"), namespace_object("two")
    assert names(checking.answer(0, *given, flags=["--cluster-label", "region=eu"])) == {"one/a"}
    assert checking.answer(1, *given, flags=["--cluster-name", "ohio"])["reason"] == "EmptyRender"
    assert "--cluster-name" in str(checking.answer(1, *given))


def test_the_applications_of_a_sync_are_held_to_its_ceiling_and_validated(checking, repository):
    entry = {"name": "a", "source": {"repoURL": URL}, "allow": {"secrets": ["db"]}}
    repository.commit({"applications.yaml": {"applications": [entry]}, "own/p.yaml": policy(action="nag")})
    assert checking.answer(1, sync(sourceFormat="appSet"))["allow"] == {"secrets": ["db"]}
    checking.answer(0, sync(sourceFormat="appSet", allow={"secrets": ["db"]}))
    assert "spec.action" in checking.answer(1, sync(source={"path": "own"}, scope="root"))["message"]


def test_for_each_lists_the_clusters_that_are_given(checking, repository):
    entry = {"name": "${cluster}", "forEach": {"clusters": {}}, "source": {"repoURL": URL}}
    repository.commit({"applications.yaml": {"applications": [entry]}})
    east = {"apiVersion": "forestay.dev/v1alpha1", "kind": "Cluster", "metadata": {"name": "east"}}
    answer = checking.answer(0, sync(sourceFormat="appSet"), east | {"spec": {"secretRef": {"name": "a"}}})
    assert [each["name"] for each in answer["objects"]] == ["east"]
    assert "only the Clusters of -f" in str(checking.answer(1, sync(sourceFormat="appSet"))["notes"])


def test_text_from_a_repository_stays_text(checking, repository):
    repository.commit({"[red]\x1b]0;x\x07.yaml": "kind: ConfigMap"})
    for flags in ([], ["-o", "json"], ["-o", "yaml"]):
        output = checking.run(application(), flags=flags).output
        assert "[red]" in output
        assert not {"\x1b", "\x07"} & set(output)


APP = json.dumps(application())


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        (None, [], "No such file"),
        ("", [], "there is no Application or Sync"),
        ("a: [b", [], "app.yaml:"),
        ("just words", [], "not a manifest"),
        ("{apiVersion: argoproj.io/v1alpha1, kind: Application}", [], "`forestay import` converts"),
        (APP + APP.replace("Application", "application"), [], "has no kind application"),
        (APP, ["--checkout", "absent"], "is not a folder"),
        (APP + APP.replace("web", "api"), ["--checkout", "."], "stands for one repository"),
        (APP, ["--policy", "app.yaml"], "there is no Policy"),
        (APP + json.dumps(policy(action="nag")[0]), ["--policy", "app.yaml"], "spec.action"),
        (APP, ["--kube-version", "new"], "such as v1."),
        (APP, ["--cluster-label", "eu"], "KEY=VALUE"),
    ],
)
def test_bad_input_gives_one_line(tmp_path, monkeypatch, content, flags, words):
    monkeypatch.chdir(tmp_path)
    if content is not None:
        (tmp_path / "app.yaml").write_text(content)
    result = CliRunner().invoke(app, ["check", "-f", "app.yaml", *flags], catch_exceptions=False)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert words in result.stderr


def test_it_gets_helm_and_kustomize_for_itself(checking, repository, tmp_path, monkeypatch):
    repository.commit(
        chart_files() | {"k/kustomization.yaml": {"resources": ["a.yaml"]}, "k/a.yaml": config_map("a")}
    )
    (tmp_path / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path))
    both = json.dumps(application({"chart": {"path": "chart"}})) + json.dumps(application({"path": "k"}, "k"))
    command = [sys.executable, "-m", "forestay.cli", "check", "-f", "-", "--checkout", repository.path]
    result = subprocess.run(command, input=both, capture_output=True, text=True)
    assert (result.returncode, result.stdout.count("passes: 1 object\n")) == (0, 2), result.stderr
    assert [line.split()[0] for line in result.stderr.splitlines()] == ["helm", "kustomize"]


@pytest.mark.parametrize("kind", ["Application", "Sync"])
def test_policies_judge_the_images_that_image_registry_gives(checking, repository, kind):
    repository.commit({"web.yaml": deployment("web", image="quay.io/acme/web:1")})
    moved = application({"imageRegistry": "mirror.test/all"}, kind=kind)
    checking.answer(0, moved, policy=policy(images=["mirror.test/**"]))
    refusal = checking.answer(1, moved, policy=policy(images=["quay.io/**"]))
    assert "mirror.test/all/web:1" in refusal["message"]


def test_a_bad_health_check_is_refused_in_an_application_and_in_a_policy(checking, repository):
    repository.commit({"a.yaml": config_map("a")})
    checks = [{"apiVersion": "v1", "current": "isReady(status)"}]
    for result in (
        checking.run(application(healthChecks=checks)),
        checking.run(application(), policy=policy(healthChecks=checks)),
    ):
        assert (result.exit_code, "spec.healthChecks[0].current" in result.output) == (1, True), result.output


def test_the_labels_of_a_namespace_are_judged(checking, repository):
    def labelled(**labels):
        return application(destination={"namespaceMetadata": {"labels": labels}})

    lowering = {"pod-security.kubernetes.io/enforce": "privileged"}
    granted = policy(grant={"allow": {"namespaces": ["shop"], "clusterResources": ["Namespace"]}})
    repository.commit({"a.yaml": config_map("a"), "shop.yaml": namespace_object("shop", **lowering)})
    assert checking.run(labelled(team="a"), policy=granted).exit_code == 0
    assert "grant.allow.namespaces" in checking.run(labelled(team="a"), policy=policy()).output
    for lowerer in (labelled(**lowering), application(allow={"clusterResources": ["Namespace"]})):
        assert "would lower Pod Security" in checking.run(lowerer, policy=granted).output


@pytest.mark.parametrize(
    ("lookup", "granted"),
    [('"Node" "" ""', {"clusterResources": ["Node"]}), ('"Secret" "" ""', {"namespaces": ["*"]})],
)
def test_a_wide_lookup_needs_its_grant_although_it_finds_nothing(checking, repository, lookup, granted):
    repository.commit(chart_files(template=f'a: {{{{ lookup "v1" {lookup} | toJson | quote }}}}'))
    subject = application({"chart": {"path": "chart"}})
    assert checking.answer(1, subject, policy=policy())["grant"] == granted
    checking.answer(0, subject, policy=policy(grant={"allow": granted}))
    assert checking.answer(0, subject)["notes"][0].startswith("it needs a grant")


def test_a_lookup_in_the_destination_finds_nothing_and_needs_nothing(checking, repository):
    lookups = ('"v1" "Secret" "shop" "db"', '"v1" "Namespace" "" "shop"', '"example.com/v1" "Thing" "" ""')
    template = "".join(f'{{{{ if lookup {each} }}}}{{{{ fail "found" }}}}{{{{ end }}}}' for each in lookups)
    listed = 'a: {{ (lookup "apps/v1" "Deployment" "shop" "").items | len | quote }}'
    repository.commit(chart_files(template=template + listed))
    assert checking.answer(0, application({"chart": {"path": "chart"}}), policy=policy())["notes"] == []
