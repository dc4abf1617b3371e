"""The configuration files of a node's programs."""

import json
from pathlib import Path
from typing import NamedTuple

from forestay.api.model import Json
from forestay.dev import network
from forestay.dev.https import LOOPBACK
from forestay.dev.node.images import BASE_IMAGE
from forestay.dev.node.sandbox import node_folder
from forestay.dev.site import Site


class Configuration(NamedTuple):
    registry: Path
    containerd: Path
    kubelet: Path


def write_configuration(site: Site, node: network.NodeId, runtime: Path) -> Configuration:
    folder = node_folder(site.directory, node)
    files = Configuration(folder / "registry.yaml", folder / "containerd.toml", folder / "kubelet.yaml")
    (folder / "cni").mkdir(exist_ok=True)
    for path, text in {
        files.registry: json.dumps(_registry(node_folder(site.directory, network.FIRST_NODE) / "registry")),
        files.containerd: _containerd(runtime / "cni", folder / "cni"),
        files.kubelet: json.dumps(_kubelet(site, node)),
        folder / "cni/pods.conflist": json.dumps(_pod_network(node)),
    }.items():
        if not path.exists() or path.read_text() != text:  # a running containerd watches its network's file
            path.write_text(text)
    return files


def _registry(storage: Path) -> Json:
    return {
        "version": "0.1",
        "log": {"level": "warn"},
        "http": {"addr": f"{LOOPBACK}:{network.REGISTRY_PORT}"},
        "storage": {"filesystem": {"rootdirectory": str(storage)}},
    }


def _containerd(plugins: Path, networks: Path) -> str:
    return f"""\
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BASE_IMAGE}"
disable_apparmor = true
# Lowering a score takes CAP_SYS_RESOURCE, which root does not have everywhere.
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = {json.dumps(str(plugins), ensure_ascii=False)}
conf_dir = {json.dumps(str(networks), ensure_ascii=False)}
"""


def _pod_network(node: network.NodeId) -> Json:
    addresses = {"subnet": node.pod_range, "gateway": node.address}
    bridge = {
        "type": "bridge",
        "bridge": network.BRIDGE,
        "isDefaultGateway": True,
        "hairpinMode": True,
        "ipam": {"type": "host-local", "ranges": [[addresses]]},
    }
    return {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}


def _kubelet(site: Site, node: network.NodeId) -> Json:
    credentials = site.credentials
    server = credentials.identity(node.own("kubelet-server"))
    dns = {"clusterDNS": [network.FIRST_NODE.address], "clusterDomain": network.DOMAIN}
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "authentication": {"x509": {"clientCAFile": str(credentials.authority("cluster"))}},
        "tlsCertFile": str(server.certificate),
        "tlsPrivateKeyFile": str(server.key),
        "cgroupDriver": "cgroupfs",
        **(dns if site.settings.addons else {}),
        "resolvConf": "",  # pods cannot reach the machine's name servers
        "syncFrequency": "5s",  # how soon a pod sees a changed Secret; the default is a minute
        "oomScoreAdj": 0,
        "failSwapOn": False,
        "volumePluginDir": "/var/lib/volume-plugins",
        # An image that cannot be pulled must not hold up those that can.
        "serializeImagePulls": False,
        "registryPullQPS": 0,
        # The disk is the whole machine's, so how full it is says little about the pods.
        "evictionHard": {
            "memory.available": "100Mi",
            "nodefs.available": "200Mi",
            "imagefs.available": "200Mi",
        },
        "imageGCHighThresholdPercent": 100,
    }
