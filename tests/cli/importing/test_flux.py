import copy
import random

import pytest

from tests.cli.importing.originals import (
    URL,
    argo,
    charts,
    git,
    helm_release,
    imported,
    kustomization,
    make,
    one,
    refusal,
)

FROM_GIT = {"chart": "./charts/web", "sourceRef": {"kind": "GitRepository", "name": "repo"}}


def test_a_kustomization_takes_its_source_along():
    source = git(ref={"branch": "main"}, secretRef={"name": "key"}, timeout="60s", provider="generic")
    spec, lost = one(source, kustomization(path="./apps/web", wait=True, timeout="2m", force=False))
    assert lost == []
    assert spec == {
        "source": {"repoURL": URL, "revision": "main", "secretRef": {"name": "key"}, "path": "apps/web"},
        "syncPolicy": {
            "adopt": True,
            "automated": True,
            "interval": "1m0s",
            "prune": True,
            "timeout": "2m",
            "wait": True,
        },
    }


@pytest.mark.parametrize(
    ("ref", "revision"),
    [
        ({}, "master"),
        ({"branch": "b", "tag": "t"}, "t"),
        ({"tag": "t", "semver": "1.x"}, "v1.4.0"),
        ({"semver": "1.x", "name": "refs/heads/n"}, "refs/heads/n"),
        ({"branch": "b", "commit": "a" * 40}, "a" * 40),
    ],
)
def test_the_reference_that_flux_follows_is_the_revision(ref, revision):
    source = git(ref=ref, status={"artifact": {"revision": "v1.4.0@sha1:abc"}})
    assert one(source, kustomization())[0]["source"]["revision"] == revision


def test_lost_fields_of_both_objects_are_listed():
    original = kustomization(tomorrow={"a": "hunter2"}, retryInterval="1m", healthChecks=[{"name": "a"}])
    [result] = imported(git(verify={"mode": "HEAD"}), original)
    assert {note.field: note.loss.is_risky for note in result.notes} == {
        "spec.tomorrow": True,
        "spec.retryInterval": False,
        "spec.healthChecks": False,
        "GitRepository shop/repo: spec.verify": True,
    }
    assert "automated" not in result.application["spec"]["syncPolicy"]
    assert "hunter2" not in repr((result.notes, result.application))


def test_dependencies_follow_the_applications_to_their_namespaces():
    first = kustomization("db", "flux-system", targetNamespace="data")
    second = kustomization(
        "web", "flux-system", targetNamespace="shop", dependsOn=[{"name": "db"}, {"name": "x"}]
    )
    _, web = imported(git("flux-system"), first, second)
    assert web.application["metadata"]["namespace"] == "shop"
    assert web.application["spec"]["dependsOn"] == [
        {"name": "db", "namespace": "data"},
        {"name": "x", "namespace": "flux-system"},
    ]
    assert web.steps == [
        "a Policy that selects shop must have data in grant.observe",
        "a Policy that selects shop must have flux-system in grant.observe",
        "flux-system/x is not in this import; see that dependsOn names the Application for it",
    ]


def test_one_that_reads_a_secret_stays_beside_it_unless_told_otherwise():
    bodies = (
        git("flux-system", secretRef={"name": "key"}),
        kustomization("web", "flux-system", targetNamespace="shop"),
    )
    [stays] = imported(*bodies)
    assert stays.application["metadata"]["namespace"] == "flux-system"
    assert stays.application["spec"]["destination"] == {"namespace": "shop"}
    assert stays.steps == ["a Policy that selects flux-system must have shop in grant.allow.namespaces"]
    [moved] = imported(*bodies, into="shop", manual=True)
    assert moved.steps == ["copy the Secret key from the namespace flux-system to shop"]
    assert "automated" not in moved.application["spec"]["syncPolicy"]


def test_a_helm_release():
    original = helm_release(
        values={"a": 1},
        valuesFrom=[{"kind": "Secret", "name": "s", "valuesKey": "v", "optional": True}],
        upgrade={"remediation": {"remediateLastFailure": True}},
        install={"createNamespace": True},
        maxHistory=0,
        driftDetection={
            "mode": "enabled",
            "ignore": [{"paths": ["/spec/replicas"], "target": {"kind": "Deployment"}}],
        },
    )
    spec, lost = one(charts(secretRef={"name": "login"}), original)
    assert lost == []
    assert spec == {
        "source": {
            "chart": {
                "ref": "vendor/redis",
                "version": "1.2.3",
                "repositories": [
                    {"name": "vendor", "url": "https://charts.example.com", "secretRef": {"name": "login"}}
                ],
                "release": "web",
                "valuesFrom": [{"kind": "Secret", "name": "s", "key": "v", "optional": True}],
                "inlineValues": {"a": 1},
            }
        },
        "ignoreDifferences": [{"kind": "Deployment", "jsonPointers": ["/spec/replicas"]}],
        "syncPolicy": {
            "adopt": True,
            "automated": True,
            "interval": "5m",
            "prune": True,
            "wait": True,
            "rollbackOnFailure": True,
            "historyMax": 0,
        },
    }


def test_a_release_for_another_namespace_keeps_its_name_and_waits_for_its_record():
    spec, lost = one(charts(), helm_release(targetNamespace="cache"))
    assert (spec["source"]["chart"]["release"], lost) == ("cache-web", ["spec.storageNamespace"])
    assert "automated" not in spec["syncPolicy"]
    assert one(charts(), helm_release(targetNamespace="cache", storageNamespace="cache"))[1] == []


def test_a_range_is_pinned_to_what_runs():
    status = {"history": [{"chartVersion": "1.7.0", "name": "web"}, {"chartVersion": "1.6.0"}]}
    spec, lost = one(charts(), helm_release({"version": "1.x"}, status))
    assert (spec["source"]["chart"]["version"], lost) == ("1.7.0", ["spec.chart.spec.version"])


def test_charts_from_git_from_a_registry_and_through_a_helm_chart():
    files = ["charts/web/values.yaml", "./env/prod.yaml"]
    spec, lost = one(git(), helm_release(FROM_GIT | {"valuesFiles": files, "reconcileStrategy": "Revision"}))
    assert (spec["source"]["chart"]["path"], lost) == ("charts/web", [])
    assert spec["source"]["chart"]["values"] == ["charts/web/values.yaml", "env/prod.yaml"]

    def by_reference(kind):
        return make("HelmRelease", "web", "shop", {"chartRef": {"kind": kind, "name": "c"}})

    artifact = make(
        "OCIRepository", "c", "shop", {"url": "oci://r.example.com/a/redis", "ref": {"tag": "1.0.0_b7"}}
    )
    chart = one(artifact, by_reference("OCIRepository"))[0]["source"]["chart"]
    assert (chart["ref"], chart["version"]) == ("c/redis", "1.0.0+b7")
    assert chart["repositories"] == [{"name": "c", "url": "oci://r.example.com/a"}]
    template = make("HelmChart", "c", "shop", helm_release()["spec"]["chart"]["spec"])
    assert one(charts(), template, by_reference("HelmChart"))[0]["source"]["chart"]["ref"] == "vendor/redis"


def test_two_originals_never_become_one_application():
    first, second, again = imported(git(), charts(), kustomization(), helm_release(), kustomization())
    assert [each.application["metadata"]["name"] for each in (first, second)] == ["web", "web-2"]
    assert second.application["spec"]["source"]["chart"]["release"] == "web"
    assert "given twice" in again.refusal


def test_a_kubeconfig_becomes_a_cluster():
    spec, lost = one(git(), kustomization(kubeConfig={"secretRef": {"name": "edge"}}))
    assert (spec["destination"], lost) == ({"cluster": "edge", "namespace": "shop"}, ["spec.kubeConfig"])


@pytest.mark.parametrize(
    ("bodies", "why"),
    [
        ([kustomization()], "GitRepository shop/repo was not found"),
        ([kustomization(sourceRef={"kind": "Bucket", "name": "b"})], "Bucket has no counterpart"),
        (
            [git(ref={"semver": "1.x"}), kustomization()],
            "GitRepository shop/repo: spec.ref.semver is a range",
        ),
        ([charts(), helm_release({"version": None})], "version is not one exact version"),
    ],
)
def test_what_cannot_be_imported_says_why(bodies, why):
    assert why in refusal(*bodies)


def test_a_value_of_the_wrong_type_is_refused_or_listed_and_never_crashes():
    helm = {"valueFiles": ["a"], "valuesObject": {"a": 1}, "parameters": [{"name": "a.b", "value": "c"}]}
    rule = {"kind": "A", "jsonPointers": ["/a"], "paths": ["/a"], "target": {"kind": "A"}}
    whole = [
        argo({"repoURL": URL, "helm": helm}, {"sync": {"revision": "a"}}, ignoreDifferences=[rule]),
        argo({}, name="b", sources=[{"repoURL": URL}], syncPolicy={"automated": {}, "syncOptions": ["a"]}),
        git(ref={"tag": "a"}),
        charts(),
        kustomization(dependsOn=[{"name": "a"}], kubeConfig={"secretRef": {"name": "a"}}),
        helm_release(status={"history": [{"name": "a"}]}, valuesFrom=[{"kind": "Secret", "name": "a"}]),
        helm_release(FROM_GIT | {"valuesFiles": ["a"]}, name="b", driftDetection={"ignore": [rule]}),
    ]
    whole[0]["metadata"] |= {"labels": {"a": "b"}, "annotations": {"a": "b"}, "finalizers": ["a"]}
    assert all(each.application for each in imported(*whole))

    def slots(value):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            if key not in ("apiVersion", "kind") or "spec" not in value:
                yield value, key
                yield from slots(value[key])

    chance, refused = random.Random(3), 0
    for _ in range(500):
        bodies = copy.deepcopy(whole)
        holder, key = chance.choice([slot for body in bodies for slot in slots(body)])
        holder[key] = chance.choice([None, 3, 1.5, True, "", "x", "[", [], [None], [[1]], {}, {"a": []}])
        refused += any(each.refusal for each in imported(*bodies))
    assert 100 < refused < 500


def test_cleaning_up_after_a_failure_is_lost_only_without_a_rollback():
    cleaning = {"cleanupOnFail": True}
    upgrade = cleaning | {"remediation": {"remediateLastFailure": True}}
    assert one(charts(), helm_release(upgrade=upgrade, rollback=cleaning))[1] == []
    assert one(charts(), helm_release(upgrade=cleaning))[1] == ["spec.upgrade.cleanupOnFail"]
