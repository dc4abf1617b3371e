"""Secrets in Forestay's namespace. Each write names the version that was read."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass

from forestay.api.model import Json
from forestay.api.names import GROUP, SYSTEM_NAMESPACE
from forestay.kube.client import Cluster

SECRETS = f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/secrets"
MANAGER = "forestay-setup"
ROTATE = f"{GROUP}/rotate"

_GENERATED = f"{GROUP}/generated"


@dataclass(frozen=True, repr=False)
class Secret:
    name: str
    live: Json | None

    @classmethod
    async def read(cls, cluster: Cluster, name: str) -> "Secret":
        return cls(name, await cluster.find(f"{SECRETS}/{name}"))

    def __getitem__(self, key: str) -> bytes:
        return base64.b64decode(((self.live or {}).get("data") or {}).get(key, ""))

    @property
    def is_supplied(self) -> bool:
        return self.live is not None and _GENERATED not in self.live["metadata"].get("labels", {})

    @property
    def asks_for_rotation(self) -> bool:
        return self.live is not None and ROTATE in self.live["metadata"].get("annotations", {})

    async def write(
        self, cluster: Cluster, data: Mapping[str, bytes], kind: str = "Opaque", *, rotated: bool = False
    ) -> "Secret":
        """Does nothing if nothing would change. `rotated` takes away the request for a rotation."""
        encoded = {key: base64.b64encode(value).decode() for key, value in data.items() if value}
        params = {"fieldManager": MANAGER}
        if self.live is None:
            labels = {_GENERATED: "true", "app.kubernetes.io/name": "forestay"}
            body = {"metadata": {"name": self.name, "labels": labels}, "type": kind, "data": encoded}
            return Secret(self.name, await cluster.request("POST", SECRETS, body, params=params))
        if encoded == self.live.get("data"):
            return self
        metadata = dict(self.live["metadata"])
        if rotated and self.asks_for_rotation:
            metadata["annotations"] = {k: v for k, v in metadata["annotations"].items() if k != ROTATE}
        body = self.live | {"metadata": metadata, "data": encoded}
        return Secret(self.name, await cluster.request("PUT", f"{SECRETS}/{self.name}", body, params=params))
