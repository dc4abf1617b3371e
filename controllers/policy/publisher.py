"""Write the two Policy webhook configurations, and the ConfigMap that serves them while etcd is down."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from forestay.admission.webhooks import policy_copy
from forestay.admission.webhooks.index import PolicyIndex
from forestay.api.model import Json
from forestay.controllers.policy import configurations
from forestay.controllers.policy.configurations import mutating_webhooks, validating_webhooks
from forestay.controllers.webhooks.configuration import REGISTRATION, Endpoint, keep, watch_file, watch_one
from forestay.kube.client import Cluster

VALIDATING = f"/apis/{REGISTRATION}/validatingwebhookconfigurations"
_MUTATING = f"/apis/{REGISTRATION}/mutatingwebhookconfigurations"
_NAMES = {
    VALIDATING: configurations.NAME,
    _MUTATING: configurations.NAME,
    policy_copy.COLLECTION: policy_copy.NAME,
}


class Publisher:
    def __init__(self, index: PolicyIndex, cluster: Cluster, service_port: int, ca_file: Path) -> None:
        self.published: dict[str, Json] = {}
        """The specs, by name, that the webhook configurations were last seen to cover."""
        self.copy_fits = True
        self._index = index
        self._cluster = cluster
        self._service_port = service_port
        self._ca_file = ca_file

    async def watch(self, on_change: Callable[[], None]) -> None:
        """Call `on_change` whenever anyone edits or deletes one of the objects, or the CA file changes."""
        async with asyncio.TaskGroup() as tasks:
            for collection, name in _NAMES.items():
                tasks.create_task(watch_one(self._cluster, collection, name, on_change))
            tasks.create_task(watch_file(self._ca_file, on_change))

    async def publish(self) -> None:
        endpoint = Endpoint(self._service_port, await asyncio.to_thread(self._ca_file.read_bytes))
        policies, specs = self._index.policies, dict(self._index.specs)
        validating, mutating = validating_webhooks(policies, endpoint), mutating_webhooks(policies, endpoint)
        # The mutator goes first, or the validator would refuse an untagged image that is about to be pinned.
        await self._keep(_MUTATING, REGISTRATION, "MutatingWebhookConfiguration", "webhooks", mutating)
        await self._keep(VALIDATING, REGISTRATION, "ValidatingWebhookConfiguration", "webhooks", validating)
        packed = await asyncio.to_thread(policy_copy.pack, specs)
        await self._keep(policy_copy.COLLECTION, "v1", "ConfigMap", "binaryData", packed)
        self.published, self.copy_fits = specs, packed is not None

    async def _keep(self, collection: str, api_version: str, kind: str, field: str, value: object) -> None:
        blank = {"apiVersion": api_version, "kind": kind}
        await keep(self._cluster, collection, _NAMES[collection], blank, field, value)
