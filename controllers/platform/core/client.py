"""The client of a core's protocol.

Failures never quote an answer or a library's message, since either may hold the token or the license.
"""

import asyncio
import base64
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple, get_args
from urllib.parse import quote

import aiohttp
import orjson
from yarl import URL  # noqa: TID251 (aiohttp takes its URLs in this form)

from forestay.api.acting import has_outlived_lease
from forestay.api.errors import StatusError
from forestay.api.module import Channel
from forestay.api.platform_status import CoreEndpoint
from forestay.api.reasons import Reason
from forestay.api.text import decode_text
from forestay.controllers.platform.core.route import Route, find_route, no_ready_pod, read_secret
from forestay.delivery.failures import Failure, Retryable
from forestay.delivery.sources.pauses import PauseKey, Pauses
from forestay.kube.client import Cluster
from forestay.kube.tunnel import Tunnel

PipelineState = Literal["running", "draining", "maintenance", "stopped"]

CALL_SECONDS = 10
MOST_ANSWER_BYTES = 2**20
MOST_PIPELINES = 2000
"""A limit, because the ids of paused pipelines are stored in the Platform's status."""
_LONGEST_PAUSE_SECONDS = 300  # pipelines may be waiting to be resumed
_THE_CORE = PauseKey("the core", "")
_LONGEST_ID = 253
_TOKEN = re.compile(r"[!-~]{1,16384}")


class Answer(NamedTuple):
    call: str
    status: int
    body: bytes
    retry_after: str = ""
    date: str = ""


@dataclass
class CoreClient:
    """Calls the core, caching its address and token until a call fails. Every call is idempotent."""

    cluster: Cluster
    namespace: str
    endpoint: CoreEndpoint
    proxy: str | None = None
    """An HTTP proxy that reaches Service addresses, for a Forestay outside the cluster."""
    deployer: Callable[[], Awaitable[Cluster]] | None = None
    """For a core in another cluster, gives the client with which a port of its pod is forwarded."""
    _known: tuple[Route, str] | None = field(default=None, repr=False)
    _preparing: asyncio.Lock = field(default_factory=asyncio.Lock)
    _pauses: Pauses = field(default_factory=partial(Pauses, Reason.CORE_UNREACHABLE, _LONGEST_PAUSE_SECONDS))

    async def pipelines(self) -> dict[str, PipelineState]:
        answer = await self._call("GET", "/pipelines")
        listed = _decoded(answer)
        if not isinstance(listed, list) or len(listed) > MOST_PIPELINES:
            raise _malformed(answer, f"a list of at most {MOST_PIPELINES} pipelines")
        states: dict[str, PipelineState] = {}
        for entry in listed:
            name = entry.get("id") if isinstance(entry, dict) else None
            if not _is_id(name) or name in states:
                raise _malformed(answer, f"pipelines whose id is a unique string of 1 to {_LONGEST_ID} bytes")
            if entry.get("state") not in get_args(PipelineState):
                raise _malformed(answer, f"pipelines in the states {', '.join(get_args(PipelineState))}")
            states[entry["id"]] = entry["state"]
        return states

    async def pause(self, pipeline: str) -> None:
        await self._maintenance("PUT", pipeline)

    async def resume(self, pipeline: str) -> None:
        await self._maintenance("DELETE", pipeline)

    async def release_channel(self) -> Channel | None:
        answer = await self._call("GET", "/settings")
        settings = _decoded(answer)
        allowed = (*get_args(Channel), "", None)
        if not isinstance(settings, dict) or settings.get("releaseChannel") not in allowed:
            raise _malformed(answer, f"a releaseChannel that is one of {', '.join(get_args(Channel))}")
        channel: Channel | None = settings.get("releaseChannel") or None
        return channel

    async def _maintenance(self, method: str, pipeline: str) -> None:
        answer = await self._call(method, f"/pipelines/{quote(pipeline, safe='')}/maintenance")
        # A core that is starting may say 404 to everything, so only its list proves that a pipeline is gone.
        if answer.status != 404 or pipeline in await self.pipelines():
            _expect_success(answer)

    async def _call(self, method: str, path: str) -> Answer:
        try:
            async with asyncio.timeout(CALL_SECONDS):
                was_known = self._known is not None
                answer = await self._attempt(method, path)
                if was_known and answer.status in (401, 403):  # a core that restarted forgets its tokens
                    answer = await self._attempt(method, path)
                return answer
        except TimeoutError:
            self._known = None
            message = f"the core did not answer {method} {path} within {CALL_SECONDS} s"
            raise Retryable(Reason.CORE_UNREACHABLE, message) from None
        except StatusError as error:
            message = f"the core's Service or Secrets could not be read: {error.message}"
            raise Retryable(Reason.CLUSTER_UNAVAILABLE, message) from None

    async def _attempt(self, method: str, path: str) -> Answer:
        async with self._preparing:
            if self._known is None:
                route = await find_route(self.cluster, self.namespace, self.endpoint)
                self._known = route, await self._token(route)
            route, token = self._known
        try:
            answer = await self._send(route, method, path, token)
        except Failure:
            self._known = None
            raise
        if answer.status in (401, 403):
            self._known = None
        return answer

    async def _token(self, route: Route) -> str:
        read, hub = partial(read_secret, self.cluster, self.namespace), self.endpoint.hub
        if secret := hub.token_secret_ref:
            data = await read(secret.name, "token", "tokenSecretRef")
            if not _TOKEN.fullmatch(token := decode_text(data).strip()):
                message = f"the token in Secret {secret.name} must be one line of ASCII without spaces"
                raise Retryable(Reason.AUTHENTICATION_FAILED, message)
            return token
        if not (auth := hub.module_auth):
            return ""
        ref = auth.license_secret_ref
        data = await read(ref.name, ref.key, "moduleAuth.licenseSecretRef")
        answer = await self._send(route, "POST", "/modules", "", {"tag": auth.tag, "license": _as_text(data)})
        granted = _decoded(answer)
        given = granted.get("token") if isinstance(granted, dict) else None
        if not isinstance(given, str) or not _TOKEN.fullmatch(given):
            raise _malformed(answer, "a token of ASCII characters without spaces")
        return given

    async def _send(self, route: Route, method: str, path: str, token: str, body: Any = None) -> Answer:
        """A `Retry-After` holds back every call to this core. After a short one, the call is sent again."""
        tries = 0
        while True:
            await self._pauses.wait(_THE_CORE, tries)
            answer = await self._send_once(route, method, path, token, body)
            if not self._pauses.note(_THE_CORE, answer.status, answer.retry_after, answer.date):
                return answer
            tries += 1

    async def _send_once(self, route: Route, method: str, path: str, token: str, body: Any) -> Answer:
        if not self.deployer:
            return await self._request(route, route.url.port, method, path, token, body)
        if not route.pod:
            raise no_ready_pod(route.url)
        # The API server's proxy for Services would not do: it drops the bearer token, and ends TLS itself.
        tunnel = Tunnel(await self.deployer(), self.namespace, *route.pod)
        async with tunnel.open() as port:
            try:
                forwarded = route._replace(address="127.0.0.1")
                return await self._request(forwarded, port, method, path, token, body)
            except Failure as failure:
                raise Retryable(failure.reason, tunnel.failure or failure.message) from None

    async def _request(
        self, route: Route, port: int, method: str, path: str, token: str, body: Any
    ) -> Answer:
        url, call = route.url, f"{method} {path}"
        if has_outlived_lease():
            message = f"this replica's lease has run out, so {call} is not sent"
            raise Retryable(Reason.CORE_UNREACHABLE, message)
        host = f"[{route.address}]" if ":" in route.address else route.address
        headers = {
            "Host": f"{url.host}:{url.port}",
            "User-Agent": "forestay",
            "Accept": "application/json",
            "Accept-Encoding": "identity",
        } | ({"Authorization": f"Bearer {token}"} if token else {})
        try:
            async with (
                aiohttp.ClientSession(auto_decompress=False) as session,
                session.request(
                    method,
                    URL(f"{url.scheme}://{host}:{port}{url.path}{path}", encoded=True),
                    json=body,
                    headers=headers,
                    allow_redirects=False,
                    proxy=self.proxy,
                    ssl=route.tls,
                    server_hostname=url.host if url.scheme == "https" else None,
                ) as response,
            ):
                data = bytearray()
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > MOST_ANSWER_BYTES:
                        raise _malformed(Answer(call, response.status, b""), "at most 1 MiB")
                retry_after, date = (response.headers.get(name, "") for name in ("Retry-After", "Date"))
                return Answer(call, response.status, bytes(data), retry_after, date)
        except aiohttp.ClientConnectorCertificateError:
            message = (
                f"the core's certificate is not trusted for {url.host}; put its authority in "
                "coreHub.caSecretRef, and use a name that it has in coreHub.url"
            )
            raise Retryable(Reason.AUTHENTICATION_FAILED, message) from None
        except (aiohttp.ClientError, OSError) as error:
            message = f"the core at {url.host}:{url.port} did not answer {call}: {_cause(error)}"
            raise Retryable(Reason.CORE_UNREACHABLE, message) from None


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorSSLError):
        return "the TLS handshake failed"
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ClientHttpProxyError):
        return "no connection could be made"
    return "the connection broke"


def _as_text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return base64.b64encode(data).decode()


def _is_id(name: Any) -> bool:
    is_text = isinstance(name, str) and name.isprintable()
    return is_text and name not in ("", ".", "..") and len(name.encode()) <= _LONGEST_ID


def _expect_success(answer: Answer) -> None:
    if answer.status in (401, 403):
        advice = "check coreHub.tokenSecretRef, or without it coreHub.moduleAuth"
        raise Retryable(Reason.AUTHENTICATION_FAILED, f"the core denied {answer.call}; {advice}")
    if answer.status >= 300:
        redirect = ", and redirects are not followed" if answer.status < 400 else ""
        message = f"the core answered {answer.call} with HTTP {answer.status}{redirect}"
        raise Retryable(Reason.CORE_UNREACHABLE, message)


def _decoded(answer: Answer) -> Any:
    _expect_success(answer)
    try:
        return orjson.loads(answer.body)
    except orjson.JSONDecodeError:
        raise _malformed(answer, "JSON") from None


def _malformed(answer: Answer, expected: str) -> Retryable:
    return Retryable(Reason.CORE_UNREACHABLE, f"the core must answer {answer.call} with {expected}")
