"""What kind is asked for: a cluster that behaves as those of the other drivers do."""

import json

from forestay.api.model import Json
from forestay.dev import network
from forestay.dev.control_plane import CLIENT_FLAGS
from forestay.dev.credentials import FRONT_PROXY_USER
from forestay.dev.https import LOOPBACK
from forestay.dev.settings import Settings

# The newest that kind has published for each version, up to its release 0.31.
_NODE_TAGS = {
    "1.30": "v1.30.13",
    "1.31": "v1.31.14",
    "1.32": "v1.32.11",
    "1.33": "v1.33.7",
    "1.34": "v1.34.3",
}
_KUBEADM_FRONT_PROXY_USER = "front-proxy-client"


def node_image(kubernetes: str) -> str:
    return f"docker.io/kindest/node:{_NODE_TAGS[kubernetes]}"


def configuration(settings: Settings) -> Json:
    roles = ["control-plane", *["worker"] * (settings.nodes - 1)]
    has_mutating_policies = settings.is_at_least("1.34")
    return {
        "kind": "Cluster",
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "networking": {
            "apiServerAddress": LOOPBACK,
            "apiServerPort": settings.api_port,
            "podSubnet": network.POD_RANGE,
            "serviceSubnet": network.SERVICE_RANGE,
        },
        "nodes": [{"role": role, "image": node_image(settings.kubernetes)} for role in roles],
        "featureGates": {"MutatingAdmissionPolicy": True} if has_mutating_policies else {},
        "runtimeConfig": {"admissionregistration.k8s.io/v1beta1": "true"} if has_mutating_policies else {},
        "kubeadmConfigPatches": [json.dumps(patch) for patch in _kubeadm_patches(settings)],
    }


def _kubeadm_patches(settings: Settings) -> list[Json]:
    api_server = {"requestheader-allowed-names": f"{_KUBEADM_FRONT_PROXY_USER},{FRONT_PROXY_USER}"}
    if settings.is_at_least("1.33"):
        api_server["requestheader-uid-headers"] = "X-Remote-Uid"
    # The port stays, because kubeadm probes it.
    client = {name: str(value) for name, value in CLIENT_FLAGS.items() if name != "secure-port"}
    programs = {"apiServer": api_server, "controllerManager": client, "scheduler": client}
    patches: list[Json] = [
        {"kind": "ClusterConfiguration", **{name: {"extraArgs": flags} for name, flags in programs.items()}},
        {"kind": "KubeletConfiguration", "syncFrequency": "5s", "serializeImagePulls": False},
    ]
    if settings.nodes > 1:
        # Each of the nodes runs pods. kind itself removes the first one's taint only if it is alone.
        patches.append({"kind": "InitConfiguration", "nodeRegistration": {"taints": []}})
    return patches
