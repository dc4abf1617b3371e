"""Every expression of expressions.txt gives what kube-apiserver gives."""

import json
from pathlib import Path

import pytest

from forestay.admission.cel.evaluator import Evaluator
from forestay.admission.cel.scope import Failure, Scope
from forestay.api.limits import Limits
from forestay.kube.client import Cluster
from tests.apiserver.twin.crd import custom_kind
from tests.support.versions import skip_before
from tests.support.waiting import eventually

GROUP = "expressions.example.com"
USER = "cel-user"
FAILED = "<failed>"
LINES = (Path(__file__).parent / "expressions.txt").read_text().splitlines()
EXPRESSIONS = [line for line in LINES if line and not line.startswith("#")]
SPEC = {
    "text": "Hello, World",
    "unicode": "héllo",
    "badPattern": "(",
    "count": 3,
    "minus": -3,
    "zero": 0,
    "half": 0.5,
    "yes": True,
    "nothing": None,
    "numbers": [1, 2, 3],
    "mixed": [1, "a"],
    "map": {"a": 1, "b": 2},
    "items": [{"name": "a", "value": 1}, {"name": "b"}],
}
ADDRESSES = [
    *("0.0.0.0", "127.0.0.9", "169.254.1.1", "224.0.0.1", "224.0.1.1", "10.0.0.1", "255.255.255.255"),
    *("::", "::1", "fe80::1", "ff02::1", "ff05::1", "fd00::1"),
]
NAMES = ["a", "", "1a", "a-", "-", "a.b", "a.-", "A_b", "a.b/c", "a/b/c", "a" * 64]
VARIABLES = (
    ("double", "object.spec.count * 2"),
    ("quadruple", "variables.double * 2"),
    ("broken", "object.spec.missing"),
    ("maybe", "object.spec.?missing"),
    ("addresses", f"{ADDRESSES}.map(text, ip(text))"),
    ("names", str(NAMES)),
)


def as_patch(index, expression):
    return f"[JSONPatch{{op: 'add', path: '/results/e{index}', value: {expression}}}]"


def free_form_kind():
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return custom_kind(GROUP, "Sample", "samples", schema, name="v1")


def recording_policy():
    """One mutation stores each result. One that fails is passed over, and so stores nothing."""
    rule = {"apiGroups": [GROUP], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE"]}
    spec = {
        "failurePolicy": "Ignore",
        "reinvocationPolicy": "Never",
        "matchConstraints": {"resourceRules": [rule]},
        "variables": [{"name": name, "expression": expression} for name, expression in VARIABLES],
        "mutations": [
            {"patchType": "JSONPatch", "jsonPatch": {"expression": as_patch(index, expression)}}
            for index, expression in enumerate(EXPRESSIONS)
        ],
    }
    common = {"apiVersion": "admissionregistration.k8s.io/v1beta1", "metadata": {"name": GROUP}}
    return [
        common | {"kind": "MutatingAdmissionPolicy", "spec": spec},
        common | {"kind": "MutatingAdmissionPolicyBinding", "spec": {"policyName": GROUP}},
    ]


def rights(namespace):
    common = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "metadata": {"name": USER, "namespace": namespace},
    }
    rules = [
        {"apiGroups": [GROUP], "resources": ["samples"], "verbs": ["create"]},
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["open"], "verbs": ["get"]},
    ]
    binding = {"roleRef": {"kind": "Role", "name": USER}, "subjects": [{"kind": "User", "name": USER}]}
    return [common | {"kind": "Role", "rules": rules}, common | {"kind": "RoleBinding"} | binding]


@pytest.fixture
def sample(kubernetes, namespace):
    """An object that holds kube-apiserver's result for each expression."""
    skip_before("1.34", "the MutatingAdmissionPolicy that records the results")
    installed = [free_form_kind(), *recording_policy()]
    body = {"apiVersion": f"{GROUP}/v1", "kind": "Sample", "metadata": {"name": "one"}}

    def create():
        path = f"/apis/{GROUP}/v1/namespaces/{namespace}/samples?dryRun=All"
        response = kubernetes.request("POST", path, body | {"spec": SPEC, "results": {}}, user=USER)
        assert response.status == 201, response.text
        return response.json["results"] and response.json

    try:
        kubernetes.apply(*installed, *rights(namespace))
        yield eventually(create)
    finally:
        kubernetes.kubectl("delete", "--wait=false", "--ignore-not-found", "-f", "-", input=installed)


async def test_every_expression_gives_what_kube_apiserver_gives(kubernetes, namespace, sample):
    request = {
        "resource": {"group": GROUP, "version": "v1", "resource": "samples"},
        "operation": "CREATE",
        "name": "one",
        "namespace": namespace,
        "dryRun": True,
        "userInfo": {"username": USER, "groups": ["system:authenticated"]},
    }
    values = {
        "object": sample,
        "oldObject": None,
        "request": request,
        "namespaceObject": kubernetes.get(f"/api/v1/namespaces/{namespace}"),
    }
    cluster = await Cluster.connect(kubernetes.kubeconfig)
    try:
        patches = [as_patch(index, expression) for index, expression in enumerate(EXPRESSIONS)]
        results = await Evaluator(cluster, Limits()).evaluate(patches, Scope(values, VARIABLES))
    finally:
        await cluster.close()

    differences = []
    for index, (expression, result) in enumerate(zip(EXPRESSIONS, results, strict=True)):
        theirs = sample["results"].get(f"e{index}", FAILED)
        ours = FAILED if isinstance(result, Failure) else result[0]["value"]
        if json.dumps(ours, sort_keys=True) != json.dumps(theirs, sort_keys=True):
            differences.append(f"{expression}\n  kube-apiserver: {theirs!r}\n  Forestay: {result!r}")
    assert not differences, "\n".join(differences)
    assert len(EXPRESSIONS) / 2 < len(sample["results"]) < len(EXPRESSIONS)
