from forestay.delivery.model.pod_use import RunningPod, users_of
from forestay.kube.objects import ObjectRef

RBAC = "rbac.authorization.k8s.io"


def pod(**spec):
    metadata = {"name": "web-0", "namespace": "shop"}
    return RunningPod.of({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def binding(kind, account, role_kind):
    subject = {"kind": "ServiceAccount", "name": account, "namespace": "shop"}
    ref = ObjectRef(RBAC, kind, "shop" if kind == "RoleBinding" else "", account)
    role = ObjectRef(RBAC, role_kind, "shop" if role_kind == "Role" else "", account)
    return {ref: {"subjects": [subject], "roleRef": {"kind": role_kind, "name": account}}, role: {}}


def test_a_pod_uses_what_any_of_its_fields_names():
    running = pod(
        serviceAccountName="account",
        priorityClassName="urgent",
        imagePullSecrets=[{"name": "pull"}],
        initContainers=[{"envFrom": [{"configMapRef": {"name": "env"}}]}],
        volumes=[
            {"projected": {"sources": [{"secret": {"name": "projected"}}]}},
            {"persistentVolumeClaim": {"claimName": "data"}},
        ],
        resourceClaims=[{"name": "gpu", "resourceClaimName": "card"}],
    )
    assert {(ref.kind, ref.namespace, ref.name) for ref in running.uses} == {
        ("ServiceAccount", "shop", "account"),
        ("PriorityClass", "", "urgent"),
        ("Secret", "shop", "pull"),
        ("ConfigMap", "shop", "env"),
        ("Secret", "shop", "projected"),
        ("PersistentVolumeClaim", "shop", "data"),
        ("ResourceClaim", "shop", "card"),
    }


def test_an_account_that_stays_for_a_pod_keeps_its_permissions():
    account = {ObjectRef("", "ServiceAccount", "shop", "old"): {}}
    rights = binding("RoleBinding", "old", "Role") | binding("ClusterRoleBinding", "old", "ClusterRole")
    idle = binding("RoleBinding", "idle", "Role")
    assert users_of(account | rights | idle, [pod(serviceAccountName="old")]).keys() == {*account, *rights}


def test_a_permission_that_is_taken_from_a_declared_account_goes_at_once():
    assert not users_of(binding("RoleBinding", "web", "Role"), [pod(serviceAccountName="web")])
