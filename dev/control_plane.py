"""The `control-plane` driver: etcd, kube-apiserver and the controller manager as ordinary processes."""

from forestay.dev import network
from forestay.dev.choices import Behaviour
from forestay.dev.credentials import FRONT_PROXY_USER
from forestay.dev.daemons import NotYet
from forestay.dev.etcd import etcd_command, etcd_url
from forestay.dev.https import LOOPBACK
from forestay.dev.settings import Settings
from forestay.dev.site import Site, flags
from forestay.install.errors import InstallError
from forestay.install.running import Command

_ETCD = "kubernetes-etcd"
_API_SERVER = "kube-apiserver"
_CONTROLLER_MANAGER = "kube-controller-manager"
ON_LOOPBACK: dict[str, object] = {
    "bind-address": LOOPBACK,
    "advertise-address": LOOPBACK,
    "endpoint-reconciler-type": "none",  # a Service may not point at loopback
}

# The defaults protect a shared server. Here they would only make namespaces slow to come and go.
CLIENT_FLAGS: dict[str, object] = {
    "leader-elect": "false",
    "secure-port": 0,
    "kube-api-qps": 500,
    "kube-api-burst": 1000,
}


class ControlPlane:
    runs_pods = False

    def __init__(self, site: Site) -> None:
        self._site = site

    def start(self) -> None:
        start_api_server(self._site, [], ON_LOOPBACK)
        start_controllers(self._site, [])

    def expose(self, port: int) -> None:
        """kube-apiserver shares the machine's loopback, so it reaches the port already."""

    def push_image(self, name: str, behaviour: Behaviour) -> str:
        raise InstallError(
            "This cluster uses the control-plane driver, which has no registry and runs no pods. "
            "Test images need the node driver, as root, or kind."
        )


def start_api_server(site: Site, launcher: Command, addresses: dict[str, object]) -> None:
    site.announce("etcd and kube-apiserver", _ETCD, _API_SERVER)
    site.daemons.ensure(_ETCD, [*launcher, *etcd_command(site, _ETCD, site.settings.kubernetes_etcd_ports)])
    settings = _api_server_flags(site) | addresses
    site.daemons.ensure(_API_SERVER, [*launcher, site.tools / _API_SERVER, *flags(settings)])
    site.daemons.wait_for(_API_SERVER, lambda: site.api.probe("/readyz"), needs=[_ETCD, _API_SERVER])


def start_controllers(site: Site, launcher: Command) -> None:
    site.announce("the controller manager", _CONTROLLER_MANAGER)
    settings = CLIENT_FLAGS | {
        "kubeconfig": site.credentials.kubeconfig(_CONTROLLER_MANAGER),
        "use-service-account-credentials": "true",
        "root-ca-file": site.credentials.authority("cluster"),
        "service-account-private-key-file": site.credentials.token_key,
        "node-monitor-period": "1s",
        "feature-gates": ",".join(_job_gates(site.settings)),
        "flex-volume-plugin-dir": site.directory.state / "volume-plugins",
    }
    site.daemons.ensure(_CONTROLLER_MANAGER, [*launcher, site.tools / _CONTROLLER_MANAGER, *flags(settings)])
    needs = [_ETCD, _API_SERVER, _CONTROLLER_MANAGER]
    site.daemons.wait_for("the built-in controllers", lambda: check_controllers(site), needs=needs)


def check_controllers(site: Site) -> None:
    site.api.probe("/api/v1/namespaces/default/serviceaccounts/default")
    admin = site.api.probe("/apis/rbac.authorization.k8s.io/v1/clusterroles/admin").json
    # This right comes from `view`, by way of `edit`, so it is the last to arrive.
    if not any("pods/log" in rule.get("resources", ()) for rule in admin.get("rules") or ()):
        raise NotYet("the ClusterRole admin has not gathered its rules")


def _api_server_flags(site: Site) -> dict[str, object]:
    credentials = site.credentials
    server, etcd, proxy = map(credentials.identity, (_API_SERVER, f"{_ETCD}-client", "front-proxy"))
    # No --enable-aggregator-routing: it cannot follow the ExternalName Service that leads to Forestay.
    return {
        "secure-port": site.settings.api_port,
        "tls-cert-file": server.certificate,
        "tls-private-key-file": server.key,
        "client-ca-file": credentials.authority("cluster"),
        "authorization-mode": "Node,RBAC",
        "allow-privileged": "true",
        "service-cluster-ip-range": network.SERVICE_RANGE,
        "etcd-servers": etcd_url(site.settings.kubernetes_etcd_ports[0]),
        "etcd-cafile": credentials.authority(_ETCD),
        "etcd-certfile": etcd.certificate,
        "etcd-keyfile": etcd.key,
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": credentials.token_key,
        "service-account-signing-key-file": credentials.token_key,
        "requestheader-client-ca-file": credentials.authority("front-proxy"),
        "requestheader-allowed-names": FRONT_PROXY_USER,
        "requestheader-username-headers": "X-Remote-User",
        "requestheader-group-headers": "X-Remote-Group",
        "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        "proxy-client-cert-file": proxy.certificate,
        "proxy-client-key-file": proxy.key,
    } | _flags_of_version(site.settings)


def _job_gates(settings: Settings) -> list[str]:
    """The tests end Jobs themselves, which takes a feature that later versions have by default."""
    return [] if settings.is_at_least("1.32") else ["JobManagedBy=true"]


def _flags_of_version(settings: Settings) -> dict[str, object]:
    # With WatchList, a watch that names no version waits for the cache to reach etcd's newest revision.
    # This etcd is too old to be asked for progress, so after a write to any other kind the watch would
    # fail with "Too large resource version".
    gates = ["WatchList=false", *_job_gates(settings)]
    found: dict[str, object] = {}
    if settings.is_at_least("1.33"):
        found["requestheader-uid-headers"] = "X-Remote-Uid"
    if settings.is_at_least("1.34"):
        gates.append("MutatingAdmissionPolicy=true")
        found["runtime-config"] = "admissionregistration.k8s.io/v1beta1=true"
    return found | {"feature-gates": ",".join(gates)}
