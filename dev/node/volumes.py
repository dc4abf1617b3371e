"""Static volumes, in place of a provisioner."""

import secrets
import shutil
from pathlib import Path

from forestay.api.model import Json
from forestay.dev import network
from forestay.dev.applying import apply_all
from forestay.dev.https import Endpoint

STORAGE_CLASS = "forestay-etcd"

_VOLUMES = "/api/v1/persistentvolumes"
_FOLDER = "var/lib/forestay-volumes"


def provide_volumes(api: Endpoint, node_folder: Path, count: int) -> None:
    """Replace each volume whose claim was deleted with an empty one. `node_folder` is the node's root."""
    usable = 0
    for volume in api.probe(_VOLUMES).json["items"]:
        name = volume["metadata"]["name"]
        if (
            volume["spec"].get("storageClassName") != STORAGE_CLASS
            or "deletionTimestamp" in volume["metadata"]
        ):
            continue
        if volume["status"].get("phase") == "Released":
            api.request("DELETE", f"{_VOLUMES}/{name}")
            shutil.rmtree(node_folder / _FOLDER / name, ignore_errors=True)
        else:
            usable += 1
    for _ in range(count - usable):
        name = f"{STORAGE_CLASS}-{secrets.token_hex(4)}"
        (node_folder / _FOLDER / name).mkdir(parents=True)
        apply_all(api, [_volume(name)])


def _volume(name: str) -> Json:
    node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [network.NODE_NAME]}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": {
            "storageClassName": STORAGE_CLASS,
            "capacity": {"storage": "8Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": f"/{_FOLDER}/{name}"},  # unlike a hostPath, it is handed to the pod's group
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [node]}]}},
        },
    }
