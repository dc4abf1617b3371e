"""Hand sops the keys that Forestay got from a key service.

sops has no flag that takes a file's key, so the relay answers it as a Vault server would, on loopback.
"""

import base64
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from forestay.api.model import Json
from forestay.delivery.render.loopback import on_loopback


class KeyRelay:
    def __init__(self) -> None:
        self.port = 0
        self.token = secrets.token_hex(16)
        self._offered: dict[str, bytes] = {}

    def offer(self, key: bytes) -> Json:
        """The entry for `hc_vault` that leads sops to this key."""
        name = f"key{len(self._offered)}"
        self._offered[f"/v1/relay/decrypt/{name}"] = key
        return {
            "vault_address": f"http://127.0.0.1:{self.port}",
            "engine_path": "relay",
            "key_name": name,
            "created_at": "2000-01-01T00:00:00Z",
            "enc": "relayed",
        }

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        async with on_loopback(self._handle) as self.port:
            yield

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        given = request.headers.get("X-Vault-Token", "").encode(errors="replace")
        if not (secrets.compare_digest(given, self.token.encode()) and request.path in self._offered):
            return web.Response(status=403)
        key = self._offered[request.path]
        return web.json_response({"data": {"plaintext": base64.b64encode(key).decode()}})
