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

_CONTEXT = "forestay-dev"
_LOCAL = (LOOPBACK, "localhost")
_API_HOSTS = (*_LOCAL, network.NODE_ADDRESS, network.API_SERVICE_ADDRESS, "kubernetes.default.svc")
_CLIENTS = {
    "admin": ("admin", ["system:masters"]),
    "kube-controller-manager": ("system:kube-controller-manager", []),
    "kube-scheduler": ("system:kube-scheduler", []),
    "kube-proxy": ("system:kube-proxy", []),
    "kubelet": (f"system:node:{network.NODE_NAME}", ["system:nodes"]),
    "forestay": (FORESTAY_USER, []),
}


class Credentials:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.token_key = folder / "tokens.key"
        self.record_key = folder / "records.key"

    def identity(self, name: str) -> IdentityFiles:
        return IdentityFiles.at(self._folder, name)

    def authority(self, name: str) -> Path:
        return self.identity(f"{name}-ca").certificate

    def kubeconfig(self, client: str) -> Path:
        return self._folder / f"{client}.kubeconfig"

    def create(self, api_port: int) -> None:
        self._folder.mkdir(mode=0o700)
        cluster = self._new_authority("cluster")
        for client, (user, groups) in _CLIENTS.items():
            identity = cluster.issue(user, groups=groups)
            identity.write(self._folder, client)
            write_private(self.kubeconfig(client), _kubeconfig(api_port, cluster, identity))
        cluster.issue("kube-apiserver", hosts=_API_HOSTS).write(self._folder, "kube-apiserver")
        cluster.issue("kubelet", hosts=[network.NODE_ADDRESS]).write(self._folder, "kubelet-server")
        self._new_authority("front-proxy").issue(FRONT_PROXY_USER).write(self._folder, "front-proxy")
        service = f"{SERVICE}.{SYSTEM_NAMESPACE}.svc"
        serving = self._new_authority("forestay").issue(service, hosts=[service, *_LOCAL])
        serving.write(self._folder, "forestay-server")
        for etcd in ("kubernetes-etcd", "forestay-etcd"):
            authority = self._new_authority(etcd)
            authority.issue(etcd, hosts=_LOCAL).write(self._folder, etcd)
            authority.issue(f"{etcd}-client").write(self._folder, f"{etcd}-client")
        write_private(self.token_key, new_key())
        write_private(self.record_key, base64.b64encode(secrets.token_bytes(32)) + b"\n")

    def _new_authority(self, name: str) -> Authority:
        authority = Authority.create(f"{name}-ca")
        authority.write(self._folder, f"{name}-ca")
        return authority


def _kubeconfig(port: int, authority: Authority, client: Identity) -> bytes:
    def text(data: bytes) -> str:
        return base64.b64encode(data).decode()

    server = {
        "server": f"https://{LOOPBACK}:{port}",
        "certificate-authority-data": text(authority.certificate),
    }
    user = {"client-certificate-data": text(client.certificate), "client-key-data": text(client.key)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": _CONTEXT,
        "contexts": [{"name": _CONTEXT, "context": {"cluster": _CONTEXT, "user": _CONTEXT}}],
        "clusters": [{"name": _CONTEXT, "cluster": server}],
        "users": [{"name": _CONTEXT, "user": user}],
    }
    return yaml.safe_dump(config).encode()
