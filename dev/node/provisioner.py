"""A volume provisioner. Each volume is a folder on the node that the scheduler chose for its first pod."""

import json
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from http.client import HTTPException
from pathlib import Path

from forestay.api.model import Json
from forestay.dev.credentials import PROVISIONER, Credentials
from forestay.dev.daemons import NotYet
from forestay.dev.https import Endpoint

NAME = "forestay.dev/local"

_CLAIMS = "/api/v1/persistentvolumeclaims"
_VOLUMES = "/api/v1/persistentvolumes"
_WANTED_FROM = "volume.kubernetes.io/storage-provisioner"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_MADE_BY = "pv.kubernetes.io/provisioned-by"
_FOLDER = "var/lib/forestay-volumes"
_JSON = [("Content-Type", "application/json")]
_FAILURES = (NotYet, OSError, HTTPException)
_RETRY_SECONDS = 1
_WATCH_SECONDS = 300


def refusal(claim: Json) -> str | None:
    """Why a folder on one node cannot be what the claim asks for."""
    spec = claim["spec"]
    if spec.get("volumeMode") == "Block":
        return "its volumes are folders, so volumeMode cannot be Block"
    if modes := sorted(set(spec["accessModes"]) - {"ReadWriteOnce", "ReadWriteOncePod"}):
        return f"its volumes are on one node, so they cannot be {modes[0]}"
    for field in ("dataSource", "dataSourceRef", "selector"):
        if spec.get(field):
            return f"it makes only new, empty volumes, so a claim cannot have a {field}"
    return None


class Provisioner:
    def __init__(self, api: Endpoint, roots: Mapping[str, Path]) -> None:
        """`roots` has each node's folder on this machine, by the node's name."""
        self._api = api
        self._roots = roots
        self._changed = threading.Event()

    def run(self) -> None:
        for path in (_CLAIMS, _VOLUMES):
            threading.Thread(target=self._watch, args=[path], daemon=True).start()
        while self._changed.wait():
            self._changed.clear()
            try:
                self._reconcile()
            except _FAILURES as error:
                print(f"Trying again: {error}", flush=True)
                time.sleep(_RETRY_SECONDS)
                self._changed.set()

    def _watch(self, path: str) -> None:
        """A new watch starts with an event for each object, so nothing is missed between two."""
        query = f"watch=true&resourceVersion=0&timeoutSeconds={_WATCH_SECONDS}"
        while True:
            try:
                with self._api.open("GET", f"{path}?{query}", None, (), 2 * _WATCH_SECONDS) as events:
                    for _ in events:
                        self._changed.set()
            except _FAILURES as error:
                print(f"Watching {path} again: {error}", flush=True)
            time.sleep(_RETRY_SECONDS)

    def _reconcile(self) -> None:
        """One volume or claim that fails, such as a claim whose class is gone, holds up no other."""
        failure = None
        for step in self._steps():
            try:
                step()
            except _FAILURES as error:
                failure = error
        if failure:
            raise failure

    def _steps(self) -> Iterator[Callable[[], None]]:
        for volume in self._api.probe(_VOLUMES).json["items"]:
            if (
                volume["metadata"].get("annotations", {}).get(_MADE_BY) == NAME
                and volume["status"].get("phase") == "Released"
                and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
            ):
                yield partial(self._delete, volume["metadata"]["name"])
        for claim in self._api.probe(_CLAIMS).json["items"]:
            annotations = claim["metadata"].get("annotations", {})
            if annotations.get(_WANTED_FROM) == NAME and not claim["spec"].get("volumeName"):
                yield partial(self._provide, claim, annotations.get(_SELECTED_NODE))

    def _delete(self, name: str) -> None:
        for root in self._roots.values():
            if (root / _FOLDER / name).exists():
                shutil.rmtree(root / _FOLDER / name)
        self._send("DELETE", f"{_VOLUMES}/{name}")

    def _provide(self, claim: Json, node: str | None) -> None:
        name = f"pvc-{claim['metadata']['uid']}"
        if (reason := refusal(claim)) or node is None or node not in self._roots:
            reason = reason or "it needs a StorageClass that waits for the first consumer"
            events = f"/api/v1/namespaces/{claim['metadata']['namespace']}/events"
            self._send("POST", events, _warning(name, claim, f"{NAME} cannot provide this volume: {reason}"))
            return
        storage_class = self._api.probe(
            f"/apis/storage.k8s.io/v1/storageclasses/{claim['spec']['storageClassName']}"
        )
        (self._roots[node] / _FOLDER / name).mkdir(parents=True, exist_ok=True)
        self._send("POST", _VOLUMES, _volume(name, claim, node, storage_class.json["reclaimPolicy"]))

    def _send(self, method: str, path: str, body: Json | None = None) -> None:
        """What an earlier pass has done already is no failure."""
        response = self._api.request(method, path, json.dumps(body).encode() if body else None, _JSON)
        if response.status >= 300 and response.status not in (404, 409):
            raise NotYet(f"{method} {path} answered {response!r}")


def _reference(claim: Json) -> Json:
    identity = {field: claim["metadata"][field] for field in ("namespace", "name", "uid")}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **identity}


def _warning(name: str, claim: Json, message: str) -> Json:
    return {
        "metadata": {"name": name},
        "involvedObject": _reference(claim),
        "type": "Warning",
        "reason": "ProvisioningFailed",
        "message": message,
    }


def _volume(name: str, claim: Json, node: str, reclaim_policy: str) -> Json:
    on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
    return {
        "metadata": {"name": name, "annotations": {_MADE_BY: NAME}},
        "spec": {
            "claimRef": _reference(claim),
            "storageClassName": claim["spec"]["storageClassName"],
            "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]},
            "accessModes": claim["spec"]["accessModes"],
            "persistentVolumeReclaimPolicy": reclaim_policy,
            "local": {"path": f"/{_FOLDER}/{name}"},  # unlike a hostPath, it is handed to the pod's group
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        },
    }


def main(port: int, credentials: Credentials, roots: Mapping[str, str]) -> None:
    api = Endpoint(port, credentials.authority("cluster"), credentials.identity(PROVISIONER))
    Provisioner(api, {node: Path(root) for node, root in roots.items()}).run()


if __name__ == "__main__":
    main(int(sys.argv[1]), Credentials(Path(sys.argv[2])), json.loads(sys.argv[3]))
