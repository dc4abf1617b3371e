"""The installation in pods, under what OpenShift and EKS with another CNI demand of it."""

import pytest

from forestay.install.progress import CORE
from tests.admission.policy.builders import thing
from tests.faults.installed import SYSTEM, WORKLOADS
from tests.support.versions import skip_before
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

ASSIGNED = 1000680000


def act_as_openshift(cluster):
    """Serve its API group, and assign ids to pods and refuse any other, as restricted-v2 does."""
    schema = {"openAPIV3Schema": {"type": "object"}}
    kind = {
        "group": "security.openshift.io",
        "scope": "Cluster",
        "names": {"kind": "SecurityContextConstraints", "plural": "securitycontextconstraints"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    match = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "forestay-system"}},
        "resourceRules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        ],
    }
    ids = {"runAsUser": ASSIGNED, "runAsGroup": 0, "fsGroup": ASSIGNED}
    given = ", ".join(f"{name}: object.spec.securityContext.?{name}.orValue({n})" for name, n in ids.items())
    patch = f"Object{{spec: Object.spec{{securityContext: Object.spec.securityContext{{{given}}}}}}}"
    assigning = {
        "mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": patch}}],
        "reinvocationPolicy": "Never",
        "matchConstraints": match,
    }
    checks = [{"expression": f"object.spec.securityContext.{name} == {n}"} for name, n in ids.items()]
    beta, stable = "admissionregistration.k8s.io/v1beta1", "admissionregistration.k8s.io/v1"
    denying = {"policyName": "scc", "validationActions": ["Deny"]}
    name = f"{kind['names']['plural']}.{kind['group']}"
    cluster.apply(
        thing("CustomResourceDefinition", name, "", "apiextensions.k8s.io/v1", spec=kind),
        thing("MutatingAdmissionPolicy", "scc", "", beta, spec=assigning),
        thing("MutatingAdmissionPolicyBinding", "scc", "", beta, spec={"policyName": "scc"}),
        thing(
            "ValidatingAdmissionPolicy",
            "scc",
            "",
            stable,
            spec={"matchConstraints": match, "validations": checks},
        ),
        thing("ValidatingAdmissionPolicyBinding", "scc", "", stable, spec=denying),
    )
    cluster.namespace("forestay-system")
    pod = {"securityContext": {"runAsNonRoot": True}, "containers": [{"name": "a", "image": "a.invalid/a"}]}
    body = thing("Pod", "probe", "forestay-system", "v1", spec=pod)

    def is_assigned():
        answer = cluster.request("POST", f"{CORE}/pods", body, params={"dryRun": "All"})
        assert answer.status == 201 and str(ASSIGNED) in answer.text, answer

    eventually(is_assigned, 30)
    eventually(lambda: cluster.get("/apis/security.openshift.io/v1"))


def test_with_assigned_users_and_the_api_on_the_hosts_network(bare):
    skip_before("1.34", "the MutatingAdmissionPolicy that stands in for OpenShift")
    act_as_openshift(bare)
    etcd = bare.values["etcd"]
    values = bare.values_file(
        api={"replicas": 1, "shutdownDelaySeconds": 0, "hostNetwork": True, "port": 8443},
        controllers={"replicas": 1},
        etcd=etcd | {"members": 1, "addresses": ["10.96.0.20"]},
    )
    bare.command("install", "--values", values, "--timeout=100")
    pods = {component: bare.pods(component)[0] for component in WORKLOADS}
    assert {pod["spec"]["securityContext"]["runAsUser"] for pod in pods.values()} == {ASSIGNED}
    assert pods["api"]["status"]["podIP"] == pods["api"]["status"]["hostIP"]
    shown = bare.kubectl("exec", SYSTEM, WORKLOADS["controllers"], "--", "ssh", "-G", "localhost").stdout
    assert "user forestay" in shown

    # The only node's port is taken, so the old pod must go first.
    bare.command("install", "--set=api.shutdownDelaySeconds=1", "--timeout=60")
    assert bare.pods("api")[0]["metadata"]["uid"] != pods["api"]["metadata"]["uid"]
