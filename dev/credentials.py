"""The keys of one cluster. Every part has its own identity, so RBAC applies as in production."""

import base64
import secrets
from pathlib import Path

import yaml

from forestay.api.names import SERVICE, SYSTEM_NAMESPACE
from forestay.dev import network
from forestay.dev.https import LOOPBACK
from forestay.install.pki import Authority, Identity, IdentityFiles, new_key, write_private

FORESTAY_USER = "forestay"
FRONT_PROXY_USER = "front-proxy"
DNS = "coredns"
PROVISIONER = "volume-provisioner"
CONTEXT = "forestay-dev"

_LOCAL = (LOOPBACK, "localhost")
_API_HOSTS = (*_LOCAL, network.FIRST_NODE.address, network.API_SERVICE_ADDRESS, "kubernetes.default.svc")
_CLIENTS = {
    "admin": ("admin", ["system:masters"]),
    "kube-controller-manager": ("system:kube-controller-manager", []),
    "kube-scheduler": ("system:kube-scheduler", []),
    DNS: (DNS, []),
    PROVISIONER: (PROVISIONER, []),
    "forestay": (FORESTAY_USER, []),
}


class Credentials:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.token_key = folder / "tokens.key"
        self.record_key = folder / "records.key"

    def identity(self, name: str) -> IdentityFiles:
        return IdentityFiles.at(self.folder, name)

    def authority(self, name: str) -> Path:
        return self.identity(f"{name}-ca").certificate

    def kubeconfig(self, client: str) -> Path:
        return self.folder / f"{client}.kubeconfig"

    def create(self, api_port: int, nodes: int = 1) -> None:
        self.folder.mkdir(mode=0o700)
        cluster = self._new_authority("cluster")
        self._issue_clients(api_port, cluster)
        cluster.issue("kube-apiserver", hosts=_API_HOSTS).write(self.folder, "kube-apiserver")
        on_nodes = {"kube-proxy": cluster.issue("system:kube-proxy")}
        for node in network.node_ids(nodes):
            on_nodes[node.own("kubelet")] = cluster.issue(f"system:node:{node.name}", groups=["system:nodes"])
            cluster.issue("kubelet", hosts=[node.address]).write(self.folder, node.own("kubelet-server"))
        for client, identity in on_nodes.items():  # only the first node has kube-apiserver on its loopback
            write_private(
                self.kubeconfig(client), _kubeconfig(network.FIRST_NODE.address, api_port, cluster, identity)
            )
        self._new_authority("front-proxy").issue(FRONT_PROXY_USER).write(self.folder, "front-proxy")
        service = f"{SERVICE}.{SYSTEM_NAMESPACE}.svc"
        serving = self._new_authority("forestay").issue(service, hosts=[service, *_LOCAL])
        serving.write(self.folder, "forestay-server")
        for etcd in ("kubernetes-etcd", "forestay-etcd"):
            authority = self._new_authority(etcd)
            authority.issue(etcd, hosts=_LOCAL).write(self.folder, etcd)
            authority.issue(f"{etcd}-client").write(self.folder, f"{etcd}-client")
        write_private(self.token_key, new_key())
        write_private(self.record_key, base64.b64encode(secrets.token_bytes(32)) + b"\n")

    def adopt(self, api_port: int, cluster: Authority, front_proxy: Authority) -> None:
        """Issue the clients' certificates again, for a Kubernetes that has made authorities of its own."""
        cluster.write(self.folder, "cluster-ca")
        self._issue_clients(api_port, cluster)
        front_proxy.write(self.folder, "front-proxy-ca")
        front_proxy.issue(FRONT_PROXY_USER).write(self.folder, "front-proxy")

    def _issue_clients(self, api_port: int, cluster: Authority) -> None:
        for client, (user, groups) in _CLIENTS.items():
            identity = cluster.issue(user, groups=groups)
            identity.write(self.folder, client)
            write_private(self.kubeconfig(client), _kubeconfig(LOOPBACK, api_port, cluster, identity))

    def _new_authority(self, name: str) -> Authority:
        authority = Authority.create(f"{name}-ca")
        authority.write(self.folder, f"{name}-ca")
        return authority


def _kubeconfig(host: str, port: int, authority: Authority, client: Identity) -> bytes:
    def text(data: bytes) -> str:
        return base64.b64encode(data).decode()

    server = {
        "server": f"https://{host}:{port}",
        "certificate-authority-data": text(authority.certificate),
    }
    user = {"client-certificate-data": text(client.certificate), "client-key-data": text(client.key)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": CONTEXT,
        "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
        "clusters": [{"name": CONTEXT, "cluster": server}],
        "users": [{"name": CONTEXT, "user": user}],
    }
    return yaml.safe_dump(config).encode()
