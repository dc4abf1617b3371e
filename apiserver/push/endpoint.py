"""POST /push. An event only makes Forestay look at a source sooner: nothing in it is ever applied."""

import asyncio
import logging
from base64 import b64decode

from aiohttp import web
from prometheus_client import Counter

from forestay.admission.webhooks.bodies import Bodies
from forestay.api.errors import StatusError, unavailable
from forestay.api.model import Json
from forestay.api.names import SYSTEM_NAMESPACE
from forestay.api.push import Push
from forestay.apiserver.objects.failures import from_storage
from forestay.apiserver.push.events import read_event, require_credentials
from forestay.kube.client import Cluster
from forestay.kube.informer import Informer
from forestay.storage.broadcast import Broadcast
from forestay.storage.errors import StorageError

log = logging.getLogger(__name__)

PATH = "/push"
SECRET = "forestay-push"

_READ_SECONDS = 10
_LARGEST_BODIES = 8
_CHECKS_AT_ONCE = 2  # anyone may call, and the threads serve the whole process
_EVENTS = Counter("forestay_push_events", "Events from Git hosts, by the answer's code.", ["code"])


class PushEndpoint:
    """The caller keeps `run` running."""

    def __init__(self, cluster: Cluster, pushes: Broadcast[Push]) -> None:
        self._pushes = pushes
        self._bodies = Bodies("event", seconds=_READ_SECONDS, room=_LARGEST_BODIES)
        self._checks = asyncio.Semaphore(_CHECKS_AT_ONCE)
        self._secret = Informer(
            cluster,
            f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/secrets",
            lambda body: [b64decode(value).strip() for value in (body.get("data") or {}).values()],
            params={"fieldSelector": f"metadata.name={SECRET}"},
        )
        self.run = self._secret.run
        self.routes = [web.post(PATH, self._serve)]

    async def _serve(self, request: web.Request) -> web.Response:
        try:
            code, answer = await self._accept(request)
        except (StatusError, StorageError) as error:
            failure = error if isinstance(error, StatusError) else from_storage(error)
            code, answer = failure.code, failure.to_status()
        _EVENTS.labels(code).inc()
        return web.json_response(answer, status=code)

    async def _accept(self, request: web.Request) -> tuple[int, Json]:
        if not self._secret.synced.is_set():
            raise unavailable(f"the Secret {SECRET} has not been read yet")
        if not (secrets := self._secret.items.get((SYSTEM_NAMESPACE, SECRET))):
            message = f"push events are off; turn them on with the Secret {SYSTEM_NAMESPACE}/{SECRET}"
            raise StatusError(404, "NotFound", message)
        require_credentials(request.headers)
        async with self._bodies.hold(request) as body, self._checks:
            push = await asyncio.to_thread(read_event, request.headers, body, secrets)
        if push is None:
            return 200, {"message": "the signature is right, and only pushes are acted on"}
        await self._pushes.announce(push)
        log.info("a push to %r of %r", push.ref, push.repositories[0])
        return 202, push.model_dump(exclude_defaults=True)
