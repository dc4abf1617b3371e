"""The block that a refusal prints for real charts and manifests is both enough and no more than enough."""

import re
import subprocess
from functools import cache

import pytest
import yaml

from forestay.admission.policy.fields import Fields
from forestay.admission.policy.reach import needs
from forestay.api.limits import Limits
from forestay.kube.objects import ObjectRef
from forestay.kube.yaml_reader import read_documents
from tests.admission.policy.builders import entries, policy, thing, verdict_on

CLUSTER_SCOPED = {
    *("APIService", "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition"),
    *("ClusterIssuer", "IngressClass", "Namespace", "ValidatingWebhookConfiguration"),
}
HOME = "monitoring"


@pytest.fixture(scope="module")
def render(tools, corpus):
    @cache
    def objects(folder, *flags):
        path = corpus / folder
        if (path / "Chart.yaml").exists():
            helm = [tools / "helm", "template", "demo", ".", "-n", HOME, "--kube-version=1.34.0"]
            outputs = [subprocess.check_output([*helm, "--skip-tests", *flags], cwd=path)]
        elif (path / "kustomization.yaml").exists():
            outputs = [subprocess.check_output([tools / "kustomize", "build", path])]
        else:
            outputs = [file.read_bytes() for file in sorted(path.rglob("*.yaml"))]
        bodies = [document.value for output in outputs for document in read_documents(output, Limits())]
        for body in bodies:
            if body["kind"] not in CLUSTER_SCOPED:
                body["metadata"].setdefault("namespace", HOME)
        return bodies

    return objects


def without_one_entry(allow):
    for name, held in allow.items():
        for index in range(1 if held is True else len(held)):
            yield allow | {name: False if held is True else held[:index] + held[index + 1 :]}


INGRESS = ("--set=ingress.enabled=true", "--set=ingress.tls[0].secretName=tls")
ISSUED = r"--set=ingress.annotations.cert-manager\.io/cluster-issuer=acme"


@pytest.mark.parametrize(
    ("folder", "flags", "destination", "reached"),
    [
        ("harbor-helm", (), HOME, {}),
        ("podinfo/charts/podinfo", (), HOME, {}),
        ("podinfo/charts/podinfo", ("-f=values-prod.yaml",), HOME, {}),
        ("podinfo/charts/podinfo", ("--set=tls.enabled=true,certificate.create=true",), HOME, {}),
        ("podinfo/charts/podinfo", INGRESS, HOME, {"secrets": ["tls"]}),
        ("podinfo/charts/podinfo", (*INGRESS, ISSUED), HOME, {}),
        *((f"podinfo/deploy/overlays/{name}", (), name, {}) for name in ("dev", "staging", "production")),
        ("podinfo/deploy/webapp", (), "webapp", {"rbac": True}),
        (
            "podinfo/deploy/secure",
            (),
            "secure",
            {"rbac": True, "clusterResources": ["ClusterIssuer.cert-manager.io"], "networks": ["host"]},
        ),
    ],
)
def test_a_chart_or_overlay_needs_only_what_it_reaches(render, folder, flags, destination, reached):
    verdict = verdict_on(*render(folder, *flags), home=destination)
    assert entries(verdict.allow) == reached
    assert verdict.allowed == (not reached)


@pytest.mark.parametrize(
    ("folder", "count", "names", "exactly"),
    [
        (
            "ingress-nginx/charts/ingress-nginx",
            18,
            {"clusterResources", "rbac", "secrets"},
            {"secrets": ["demo-ingress-nginx-admission"]},  # a hook's Job makes it
        ),
        (
            "kube-prometheus",
            131,
            {
                "clusterResources",
                "rbac",
                "namespaces",
                "hostPaths",
                "networks",
                "privileged",
                "priorityClasses",
            },
            {"priorityClasses": ["system-cluster-critical"], "namespaces": ["default", "kube-system"]},
        ),
    ],
)
def test_the_printed_block_passes_at_the_first_try_and_has_nothing_to_spare(
    render, folder, count, names, exactly
):
    bodies = render(folder)
    assert len({ObjectRef.of(body) for body in bodies}) == count
    message = verdict_on(*bodies, home=HOME).message
    printed = yaml.safe_load("\n".join(line for line in message.splitlines() if line.startswith("  ")))
    allow, grant = printed["allow"], printed["grant"]["allow"]
    assert set(allow) == names
    assert exactly.items() <= allow.items()

    def passes(allow, grant):
        granting = policy(namespaces=[HOME], grant={"allow": grant})
        return verdict_on(*bodies, home=HOME, allow=allow, policies=[granting]).allowed

    assert passes(allow, grant)
    assert not any(passes(less, grant) for less in without_one_entry(allow))
    assert not any(passes(allow, less) for less in without_one_entry(grant))


def filled(schema, path, selectors):
    """An object with every field of a schema. Those that select a Secret or ConfigMap are noted."""
    fields = schema.get("properties", {})
    if "items" in schema:
        return [filled(schema["items"], f"{path}[0]", selectors)]
    if "Name of the referent" in fields.get("name", {}).get("description", ""):
        selectors.add(path)
    if not fields:
        return "x" if schema.get("type") == "string" else None
    return {key: filled(each, f"{path}.{key}", selectors) for key, each in fields.items()}


def test_every_reference_in_the_prometheus_operators_crds_is_found(render):
    definitions = [
        body["spec"] for body in render("kube-prometheus") if body["kind"] == "CustomResourceDefinition"
    ]
    found, selectors = set(), set()
    for definition in definitions:
        kind, version = definition["names"]["kind"], definition["versions"][0]
        paths = set()
        spec = filled(version["schema"]["openAPIV3Schema"]["properties"]["spec"], "spec", paths)
        body = thing(kind, "x", api_version=f"{definition['group']}/{version['name']}", spec=spec)
        selectors |= {(kind, path) for path in paths}
        fields = (need.field for need in needs(Fields(body), ObjectRef.of(body)))
        found |= {(kind, re.sub(r"\.name$", "", field)) for field in fields}
    assert len(selectors) > 500
    assert selectors - found == set()
