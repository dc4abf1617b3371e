"""Keep one webhook configuration in the cluster for as long as it has any webhooks."""

import asyncio
import base64
import json
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NoReturn

from forestay.api.acting import housekeeping
from forestay.api.errors import StatusError
from forestay.api.model import Json
from forestay.api.names import FIELD_MANAGER, SERVICE, SYSTEM_NAMESPACE
from forestay.controllers.runner import Next, Runner
from forestay.kube.client import Cluster
from forestay.kube.informer import Informer

log = logging.getLogger(__name__)

REGISTRATION = "admissionregistration.k8s.io/v1"

_FILE_SECONDS = 2
_LONGEST_LIST = 50_000  # Kubernetes refuses an expression of over 100,000 characters
_LONGEST_RETRY_SECONDS = 10


@dataclass(frozen=True)
class Endpoint:
    """How kube-apiserver reaches Forestay's Service."""

    port: int
    ca_bundle: bytes

    def webhook_fields(self, path: str) -> Json:
        """The fields that all of Forestay's webhooks have in common."""
        service = {"namespace": SYSTEM_NAMESPACE, "name": SERVICE, "path": path, "port": self.port}
        return {
            "clientConfig": {"service": service, "caBundle": base64.b64encode(self.ca_bundle).decode()},
            "matchPolicy": "Equivalent",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }


def one_of(name: str, subject: str, values: Iterable[str]) -> list[Json]:
    """A matchCondition that the CEL expression `subject` is among `values`. Empty if they are too many."""
    listed = json.dumps(sorted(values))
    return [{"name": name, "expression": f"{subject} in {listed}"}] if len(listed) <= _LONGEST_LIST else []


class WebhookConfiguration:
    def __init__(
        self,
        cluster: Cluster,
        phase: Literal["Mutating", "Validating"],
        name: str,
        build: Callable[[Endpoint], Awaitable[list[Json]]],
        port: int,
        ca_file: Path,
    ) -> None:
        self._cluster = cluster
        self._kind = f"{phase}WebhookConfiguration"
        self._collection = f"/apis/{REGISTRATION}/{self._kind.lower()}s"
        self._name = name
        self._build = build
        self._port = port
        self._ca_file = ca_file
        self._runner = Runner(name, self._reconcile)

    async def run(self) -> None:
        """Work until cancelled."""
        self._runner = Runner(self._name, self._reconcile)
        self.wake()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watch_one(self._cluster, self._collection, self._name, self.wake))
            tasks.create_task(watch_file(self._ca_file, self.wake))
            tasks.create_task(self._runner.run())

    def wake(self) -> None:
        self._runner.enqueue(self._name)

    async def _reconcile(self, _: str) -> Next:
        try:
            await self._publish()
        except (StatusError, OSError) as error:
            log.warning("cannot write the %s %s yet: %s", self._kind, self._name, error)
            return Next.retry(_LONGEST_RETRY_SECONDS)
        return Next.never()

    async def _publish(self) -> None:
        path = f"{self._collection}/{self._name}"
        if webhooks := await self._build(
            Endpoint(self._port, await asyncio.to_thread(self._ca_file.read_bytes))
        ):
            blank = {"apiVersion": REGISTRATION, "kind": self._kind}
            await keep(self._cluster, self._collection, self._name, blank, "webhooks", webhooks)
        elif live := await self._cluster.find(path):
            with housekeeping():
                await self._cluster.delete(path, live["metadata"]["uid"])


async def watch_one(cluster: Cluster, collection: str, name: str, on_change: Callable[[], None]) -> None:
    await Informer(
        cluster,
        collection,
        lambda body: body["metadata"]["resourceVersion"],
        params={"fieldSelector": f"metadata.name={name}"},
        on_change=lambda old, new: on_change(),
    ).run()


async def watch_file(file: Path, on_change: Callable[[], None]) -> NoReturn:
    seen = None
    while True:
        with suppress(OSError):
            if (contents := await asyncio.to_thread(file.read_bytes)) != seen:
                seen = contents
                on_change()
        await asyncio.sleep(_FILE_SECONDS)


async def keep(cluster: Cluster, collection: str, name: str, blank: Json, field: str, value: object) -> None:
    """Create the object, or replace one field of it. An apply would keep a selector that others add."""
    params = {"fieldManager": FIELD_MANAGER}
    live = await cluster.find(f"{collection}/{name}")
    with housekeeping():
        if live is None:
            body = blank | {"metadata": {"name": name}, field: value}
            await cluster.request("POST", collection, body, params=params)
        elif live.get(field) != (value or None):
            await cluster.request("PUT", f"{collection}/{name}", live | {field: value}, params=params)
