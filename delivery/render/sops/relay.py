"""Stand in for the key services that a file names.

sops takes the relay for a Vault server. When it wants a remote key, Forestay makes the real request, with the
source's own credentials and only to a server that is allowed.
"""

import base64
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from forestay.api.model import Json
from forestay.delivery.failures import Failure

Unwrap = Callable[[], Awaitable[bytes]]


class KeyRelay:
    def __init__(self) -> None:
        self.port = 0
        self.token = secrets.token_hex(16)
        self.failures: list[Failure] = []
        self._offered: dict[str, Unwrap] = {}

    def offer(self, unwrap: Unwrap) -> Json:
        """The entry for `hc_vault` that leads sops to this key."""
        name = f"key{len(self._offered)}"
        self._offered[f"/v1/relay/decrypt/{name}"] = unwrap
        return {
            "vault_address": f"http://127.0.0.1:{self.port}",
            "engine_path": "relay",
            "key_name": name,
            "created_at": "2000-01-01T00:00:00Z",
            "enc": "relayed",
        }

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        try:
            listener = socket.create_server(("127.0.0.1", 0))
            self.port = listener.getsockname()[1]
            await web.SockSite(runner, listener).start()
            yield
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        given = request.headers.get("X-Vault-Token", "").encode(errors="replace")
        if not (secrets.compare_digest(given, self.token.encode()) and request.path in self._offered):
            return web.Response(status=403)
        try:
            key = await self._offered[request.path]()
        except Failure as failure:
            self.failures.append(failure)
            return web.Response(status=400)
        return web.json_response({"data": {"plaintext": base64.b64encode(key).decode()}})
