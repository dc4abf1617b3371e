"""Kubernetes' own Pod Security admission is the reference for what the baseline forbids."""

from tests.admission.policy.builders import verdict_on, workload
from tests.support.policies import try_create
from tests.support.versions import skip_before
from tests.support.waiting import eventually

APPARMOR = "container.apparmor.security.beta.kubernetes.io/main"
IN_EITHER = [
    {"runAsUser": 0},
    *(
        {profile: {"type": kind}}
        for profile in ("seccompProfile", "appArmorProfile")
        for kind in ("Unconfined", "RuntimeDefault")
    ),
    {"seccompProfile": {"type": "Localhost", "localhostProfile": "a"}},
    *({"seLinuxOptions": {field: "a"}} for field in ("user", "role", "type", "level")),
    *({"seLinuxOptions": {"type": f"container_{kind}t"}} for kind in ("", "init_", "kvm_", "engine_")),
]
CAPABILITIES = """AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID
    SETPCAP SETUID SYS_CHROOT NET_RAW NET_ADMIN SYS_ADMIN SYS_PTRACE ALL CAP_CHOWN chown"""
IPV4_SYSCTLS = """ip_local_port_range ip_local_reserved_ports ip_unprivileged_port_start ping_group_range
    tcp_fin_timeout tcp_keepalive_intvl tcp_keepalive_probes tcp_keepalive_time tcp_syncookies tcp_rmem
    tcp_wmem ip_forward"""
SYSCTLS = ["kernel.shm_rmid_forced", "kernel.msgmax", *(f"net.ipv4.{name}" for name in IPV4_SYSCTLS.split())]
HANDLERS = [
    {action: {"port": 80, "host": host}} for action in ("httpGet", "tcpSocket") for host in ("", "a.invalid")
]
CONTAINERS = [
    *({"securityContext": context} for context in IN_EITHER),
    *({"securityContext": {"capabilities": {"add": [name]}}} for name in CAPABILITIES.split()),
    *(
        {"securityContext": {field: on}}
        for field in ("privileged", "allowPrivilegeEscalation")
        for on in (True, False)
    ),
    *({f"{probe}Probe": handler} for probe in ("liveness", "readiness", "startup") for handler in HANDLERS),
    *({"lifecycle": {hook: handler}} for hook in ("postStart", "preStop") for handler in HANDLERS),
    *({"ports": [{"containerPort": 80, "hostPort": port}]} for port in (0, 80)),
]
PODS = [
    *({"container": container} for container in CONTAINERS),
    *({"securityContext": context} for context in IN_EITHER),
    *({"securityContext": {"sysctls": [{"name": name, "value": "1"}]}} for name in SYSCTLS),
    *(
        {field: on}
        for field in ("hostPID", "hostIPC", "hostNetwork", "shareProcessNamespace")
        for on in (True, False)
    ),
    *({"annotations": {APPARMOR: profile}} for profile in ("unconfined", "runtime/default", "localhost/a")),
    {"hostUsers": False, "container": {"securityContext": {"procMount": "Unmasked"}}},
    {"volumes": [{"name": "root", "hostPath": {"path": "/"}}]},
]


def test_a_pod_needs_a_grant_exactly_when_the_baseline_forbids_it(kubernetes, namespace):
    skip_before("1.34", "the Pod Security baseline that Forestay follows")
    label = {"pod-security.kubernetes.io/enforce": "baseline"}
    kubernetes.request("PATCH", f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": label}})
    eventually(
        lambda: try_create(kubernetes, workload("Pod", namespace=namespace, hostPID=True)).status == 403
    )
    disagreements = []
    for spec in PODS:
        pod = workload("Pod", namespace=namespace, **spec)
        response = try_create(kubernetes, pod)
        assert response.status == 201 or "violates PodSecurity" in response.text, (spec, response)
        if verdict_on(pod, home=namespace).allowed != (response.status == 201):
            disagreements.append(spec)
    assert disagreements == []
