"""Real charts, overlays and folders, from an empty cluster through upgrade and rollback to removal."""

import json
from dataclasses import dataclass, field

import pytest

from forestay.api.limits import Limits
from forestay.delivery.health.seen import settable
from forestay.kube.objects import ObjectRef, annotation
from forestay.kube.yaml_reader import read_documents
from tests.controllers.application.charts import gone, roll_back
from tests.support.applications import App, config_map

OWN = {"secrets": ["*"], "configs": ["*"], "serviceAccounts": ["*"], "rbac": True}
PRUNE = dict.fromkeys(("prune", "pruneVolumes", "pruneNamespaces", "pruneCRDs"), True)
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@dataclass
class Case:
    name: str
    path: str
    count: int
    destination: str | None = None
    """For a chart, None: it goes to the test's namespace."""
    values: list[str] = field(default_factory=list)
    app: App | None = None
    ever_declared: list[dict] = field(default_factory=list)


class Trial:
    """Takes several Applications through each phase together, since most of the time goes on waiting."""

    def __init__(self, cluster, apps, policies, repository, namespace):
        self._cluster, self._apps, self._policies = cluster, apps, policies
        self._repository, self._namespace = repository, namespace
        self._cases, self._first, self._agreed = [], {}, []

    def install(self, *cases, **granted):
        self._cases = cases
        self._policies.condition(self._policies.write(grant={"allow": granted}), "Ready", "True")
        self._first = {case.name: self._declared(case) for case in cases}
        for case in cases:
            assert len(self._first[case.name][0]) == case.count
            source = {"chart": {"path": case.path, "values": case.values}}
            spec = {"allow": OWN | granted}
            if case.destination:
                gone(self._cluster, f"/api/v1/namespaces/{case.destination}")
                source, spec["destination"] = {"path": case.path}, {"namespace": case.destination}
            case.app = self._apps.create(
                case.name, source=source, spec=spec, automated=True, deletionPolicy="delete", **PRUNE
            )
        for case in cases:
            case.app.synced(timeout=120)
            self._matches(case, *self._first[case.name])

    def stays_put(self):
        before = [self._writes(case) for case in self._cases]
        unrelated = self._repository.commit({"notes.txt": "nothing that is rendered"})
        for case, earlier in zip(self._cases, before, strict=True):
            case.app.refresh()
            assert case.app.synced(unrelated)["drift"]["state"] == "None"
            assert self._writes(case) == earlier
            assert len(case.app.history()) == 1
            assert "DriftRepaired" not in dict(case.app.events())

    def upgrade(self, files):
        second = self._repository.commit(files)
        for case in self._cases:
            case.app.call("sync", refreshOnly=True)
        for case in self._cases:
            case.app.synced(second, timeout=120)
            assert len(case.app.history()) == 2
            self._matches(case, *self._declared(case))

    def roll_back(self):
        for case in self._cases:
            roll_back(case.app, to=1)
            self._matches(case, *self._first[case.name])

    def remove(self, keys=()):
        """`keys` names the Secrets that stay because the claims of their workloads do."""
        for case in self._cases:
            case.app.delete()
        for case in self._cases:
            gone(self._cluster, case.app.path, timeout=120)
            left = {each["metadata"]["name"] for each in self._live(case, self._distinct(case), check=False)}
            kept = [each for each in case.ever_declared if annotation(each, "helm.sh/resource-policy")]
            assert left == {each["metadata"]["name"] for each in kept}.union(keys)
            case.ever_declared = []

    def clean_up(self):
        """What a failure leaves, such as a webhook or an APIService, would break later tests."""
        try:
            self._apps.delete_all()
            for app in filter(None, (case.app for case in self._cases)):
                gone(self._cluster, app.path)
        finally:
            for case in (case for case in self._cases if case.ever_declared):
                self._kubectl(case, self._distinct(case), "delete", "--wait=false", check=False)

    def replaced(self, pattern, old, new):
        root = self._repository.path
        texts = {str(file.relative_to(root)): file.read_text() for file in root.glob(pattern)}
        return {name: text.replace(old, new) for name, text in texts.items() if old in text}

    def _declared(self, case):
        """What the format's own tool gives, and those of its objects that are the same each time."""
        first = self._rendered(case)
        case.ever_declared += first
        objects = [each for each in first if not annotation(each, "helm.sh/hook")]
        again = first if case.destination else self._rendered(case)
        return objects, [each for each in objects if each in again]

    def _rendered(self, case):
        root, run = self._repository.path, self._cluster.run
        folder = root / case.path
        if not case.destination:
            version = self._cluster.get("/version")["gitVersion"]
            options = [f"--kube-version={version}", "--skip-tests", *(f"-f={root / v}" for v in case.values)]
            texts = [run("helm", "template", case.name, folder, "-n", self._namespace, *options).stdout]
        elif (folder / "kustomization.yaml").exists():
            texts = [run("kustomize", "build", folder).stdout]
        else:
            texts = [file.read_text() for file in folder.rglob("*.yaml")]
        documents = [each.value for text in texts for each in read_documents(text.encode(), Limits())]
        return [item for document in documents for item in document.get("items", [document])]

    def _matches(self, case, objects, repeatable):
        """Forestay has these objects and no others, and applying what the tool gave would change nothing."""
        live = {ObjectRef.of(each): _declarable(each) for each in self._live(case, objects)}
        assert len(live) == len(objects)
        listed = case.app.read("resources")["resources"]
        running = [each for each in listed if each["health"] != "Missing"]  # held content may declare more
        # These pods cannot pull their images, so a rollout never ends and the old pod keeps its ConfigMap.
        running = [
            each for each in running if "still uses it" not in each.get("drift", {}).get("message", "")
        ]
        assert {ObjectRef(*(each.get(key, "") for key in ObjectRef._fields)) for each in running} == set(live)
        options = ("--server-side", "--force-conflicts", "--dry-run=server", "--validate=false", "-o=json")
        as_named = {ref._replace(namespace=""): body for ref, body in live.items()} | live
        pairs = [(each, as_named[ObjectRef.of(each)]) for each in repeatable]
        new = [pair for pair in pairs if pair not in self._agreed]  # a dry run of each takes a while
        if new:
            answers = _items(self._kubectl(case, [declared for declared, _ in new], "apply", *options))
            assert [_declarable(each) for each in answers] == [found for _, found in new]
        self._agreed += new

    def _writes(self, case):
        live = self._live(case, self._first[case.name][0])
        return [
            (each["metadata"]["uid"], each.get("data"), entry)
            for each in live
            for entry in each["metadata"].get("managedFields", ())
            if entry["manager"] == "forestay"
        ]

    def _distinct(self, case):
        return list({ObjectRef.of(each): each for each in case.ever_declared}.values())

    def _live(self, case, objects, **options):
        names = [{key: each[key] for key in ("apiVersion", "kind", "metadata")} for each in objects]
        arguments = ("get", "--ignore-not-found", "--show-managed-fields", "-o=json")
        return _items(self._kubectl(case, names, *arguments, **options))

    def _kubectl(self, case, objects, *arguments, **options):
        place = () if case.destination else ("-n", self._namespace)
        return self._cluster.kubectl(*arguments, *place, "-f", "-", input=objects, **options).stdout


def _items(output):
    answer = json.loads(output or '{"items": []}')
    return answer.get("items", [answer])


def _declarable(body):
    """Without what the Deployment controller may add between two reads."""
    body = settable(body)
    body["metadata"].get("annotations", {}).pop("deployment.kubernetes.io/revision", None)
    return body


@pytest.fixture
def trial(cluster, apps, policies, repository, namespace):
    trial = Trial(cluster, apps, policies, repository, namespace)
    yield trial
    trial.clean_up()


@pytest.fixture
def cert_manager_crds(cluster):
    kinds = {"Certificate": "Namespaced", "ClusterIssuer": "Cluster"}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind, scope in kinds.items():
        spec = {
            "group": "cert-manager.io",
            "scope": scope,
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        cluster.kubectl(
            "create",
            "-f",
            "-",
            input={
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": f"{kind.lower()}s.cert-manager.io"},
                "spec": spec,
            },
        )
    yield
    for kind in kinds:
        cluster.request("DELETE", f"{CRDS}/{kind.lower()}s.cert-manager.io")


@pytest.mark.long
@pytest.mark.exclusive
@pytest.mark.usefixtures("cert_manager_crds")
def test_podinfo(trial, repository, corpus):
    repository.copy(corpus / "podinfo")
    overlays = [Case(name, f"deploy/overlays/{name}", 25, name) for name in ("dev", "staging", "production")]
    folders = [Case("webapp", "deploy/webapp", 11, "webapp"), Case("secure", "deploy/secure", 13, "secure")]
    charts = [
        Case("plain", "charts/podinfo", 2),
        Case("prod", "charts/podinfo", 6, values=["charts/podinfo/values-prod.yaml"]),
    ]
    trial.install(
        *overlays,
        *folders,
        *charts,
        namespaces=[case.destination for case in (*overlays, *folders)],
        clusterResources=["Namespace", "ClusterIssuer.cert-manager.io"],
        networks=["host"],
    )
    trial.stays_put()
    renames_a_config_map = {"deploy/bases/cache/redis.conf": "maxmemory 32mb\n"}
    trial.upgrade(
        trial.replaced("**/*.yaml", "stefanprodan/podinfo", "example/podinfo") | renames_a_config_map
    )
    trial.roll_back()
    trial.remove()


@pytest.mark.long
def test_harbor(trial, repository, corpus, apps):
    def generated():
        return apps.live("secrets", "harbor-core")["data"]

    repository.copy(corpus / "harbor-helm", "harbor")
    trial.install(Case("harbor", "harbor", 31))
    first = generated()
    trial.stays_put()
    trial.upgrade(trial.replaced("harbor/values.yaml", "logLevel: info", "logLevel: debug"))
    assert generated()["secret"] == first["secret"], "the chart keeps this one through lookup"
    assert generated()["tls.key"] != first["tls.key"]
    trial.roll_back()
    assert generated() == first
    trial.remove(
        keys=[f"harbor-{name}" for name in ("core", "database", "registry-htpasswd", "registryctl", "trivy")]
    )


@pytest.mark.long
@pytest.mark.exclusive
def test_ingress_nginx(trial, repository, corpus, pods, namespace):
    # Its hooks pass `create` and `patch` as arguments, which the local image finds as programs.
    pods.apply(config_map("certgen", {"namespace": namespace}, create="#!/bin/sh\n", patch="#!/bin/sh\n"))
    image, _, tag = pods.image("certgen:1").rpartition(":")
    mount = {
        "volumes": [{"name": "certgen", "configMap": {"name": "certgen", "defaultMode": 0o755}}],
        "volumeMounts": [{"name": "certgen", "mountPath": "/certgen"}],
    }
    hooks = {
        "patch": {"image": {"repository": image, "tag": tag, "digest": ""}},
        "extraEnvs": [{"name": "PATH", "value": "/certgen"}],
        "createSecretJob": mount,
        "patchWebhookJob": mount,
    }
    repository.commit({"local.yaml": {"controller": {"admissionWebhooks": hooks}}})
    repository.copy(corpus / "ingress-nginx")
    case = Case("edge", "charts/ingress-nginx", 11, values=["local.yaml"])
    trial.install(case, clusterResources=["*"])
    started = [message for reason, message in case.app.events() if reason == "HookStarted"]
    assert sum("Job" in message for message in started) == 2
    trial.stays_put()
    trial.upgrade({"local.yaml": {"controller": {"admissionWebhooks": hooks, "minReadySeconds": 5}}})
    trial.roll_back()
    trial.remove()


@pytest.mark.long
@pytest.mark.parametrize("path", [".", "manifests"])
@pytest.mark.exclusive
def test_kube_prometheus_whose_crds_are_too_large_for_an_annotation(trial, repository, corpus, path):
    repository.copy(corpus / "kube-prometheus")
    case = Case("monitoring", path, 131, "monitoring")
    trial.install(
        case,
        namespaces=["monitoring", "default", "kube-system"],
        clusterResources=["*"],
        hostPaths=["/"],
        networks=["host"],
        privileged=True,
        priorityClasses=["system-cluster-critical"],
    )
    trial.stays_put()
    trial.upgrade(
        trial.replaced("manifests/setup/0prometheusCustom*", "The `Prometheus` custom", "The newer custom")
    )
    trial.roll_back()
    [release] = case.app.read("diff")["releases"]
    assert "The newer custom" in release["diff"]
    trial.remove()
