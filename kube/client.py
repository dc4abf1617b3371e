"""Raw JSON requests to one cluster. A generated client's models would cost too much time and memory."""

import asyncio
import copy
import os
import re
import ssl
from base64 import b64decode
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Any, Literal, Self

import aiohttp
import orjson

from forestay.api.acting import ONLY_REPORTING, has_outlived_lease, may_act
from forestay.api.errors import StatusError, unavailable
from forestay.api.model import Json
from forestay.kube.answers import Room, Tally, TooLarge
from forestay.kube.credentials import Credentials
from forestay.kube.kubeconfig import Kubeconfig, KubeconfigError, load, of_this_pod

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
WATCH_SECONDS = 300
LONGEST_THROTTLE_SECONDS = 60  # for which a watch that got 429 stays away
LOGIN_FAILED = "LoginFailed"

_REVIEWS = ("/apis/authorization.k8s.io/", "/apis/authentication.k8s.io/")
_PAGE_SIZE = 500
_PAGE_SHRINKAGE = 20
_MOST_RETRIES = 10  # as in client-go
_MOST_WAITING_SECONDS = 30
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=70, sock_connect=10)
_WATCH_TIMEOUT = aiohttp.ClientTimeout(total=WATCH_SECONDS + 30, sock_connect=10)

Params = Mapping[str, str]


class Cluster:
    """A client of one API server. Every failure is a StatusError, and an unreachable server gives 503."""

    room: Room | None = None
    """For a cluster that is not trusted to keep its answers to a sane size."""

    def __init__(self, credentials: Credentials, tls: ssl.SSLContext, proxy: str | None) -> None:
        self._credentials = credentials
        self._identity: dict[str, str] = {}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0), headers={"User-Agent": "forestay"}, proxy=proxy
        )

    @classmethod
    async def connect(cls, kubeconfig: Path | None) -> Self:
        """For a server: use a kubeconfig, or without one the pod's service account."""
        return await cls.log_in(load(kubeconfig, None, {}) if kubeconfig else of_this_pod(os.environ))

    @classmethod
    async def log_in(cls, config: Kubeconfig) -> Self:
        """Raises KubeconfigError if a file that it names cannot be used, or its login plugin fails."""
        credentials = Credentials(config)
        await credentials.headers()
        return cls(credentials, await credentials.tls_context(), config.proxy)

    @property
    def server(self) -> str:
        return self._credentials.host

    async def close(self) -> None:
        await self._session.close()

    def acting_as(self, user: str) -> Self:
        """The same connections, with the rights of `user` and no others."""
        other = copy.copy(self)
        other._identity = {"Impersonate-User": user}
        return other

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        params: Params | None = None,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> Json:
        """A 429 is sent again after its `Retry-After`, since the server has not carried the request out.

        A 5xx is not, although client-go does that too: such a write may have taken effect.
        """
        if method != "GET" and not may_act() and not _changes_nothing(path, params):
            raise unavailable(ONLY_REPORTING)
        data = None if body is None else orjson.dumps(body)
        headers = {"Content-Type": content_type, "Accept": accept}
        retries, waited = 0, 0
        while True:
            try:
                # Each try looks at the lease again, and takes the credentials that are current.
                async with self._open(method, path, data, params, headers, _REQUEST_TIMEOUT) as response:
                    answer: Json = orjson.loads(await self._read(response))
                    return answer
            except StatusError as error:
                pause = error.throttled_for
                if pause is None or retries == _MOST_RETRIES or waited + pause > _MOST_WAITING_SECONDS:
                    raise
            retries, waited = retries + 1, waited + pause
            await asyncio.sleep(pause)

    async def find(self, path: str) -> Json | None:
        try:
            return await self.request("GET", path)
        except StatusError as error:
            if error.code == 404:
                return None
            raise

    async def read_data(
        self, namespace: str, kind: Literal["Secret", "ConfigMap"], name: str
    ) -> Mapping[str, bytes] | None:
        if (body := await self.find(f"/api/v1/namespaces/{namespace}/{kind.lower()}s/{name}")) is None:
            return None
        encoded = body.get("data" if kind == "Secret" else "binaryData") or {}
        texts = {} if kind == "Secret" else body.get("data") or {}
        data = {key: b64decode(value) for key, value in encoded.items()}
        return data | {key: text.encode() for key, text in texts.items()}

    async def apply(self, path: str, body: Json, manager: str, *, dry_run: bool = False) -> Json:
        params = {"fieldManager": manager, "force": "true", "fieldValidation": "Strict"}
        if dry_run:
            params["dryRun"] = "All"
        return await self.request("PATCH", path, body, params=params, content_type=APPLY_PATCH)

    async def create_if_absent(self, collection: str, body: Json) -> bool:
        """Return whether it was created."""
        try:
            await self.request("POST", collection, body)
        except StatusError as error:
            if error.reason != "AlreadyExists":
                raise
            return False
        return True

    async def delete(self, path: str, uid: str, version: str | None = None) -> None:
        """Delete the object with this UID, and its dependents in the background. A 404 is no failure."""
        preconditions = {"uid": uid} | ({"resourceVersion": version} if version else {})
        try:
            await self.request(
                "DELETE", path, {"preconditions": preconditions, "propagationPolicy": "Background"}
            )
        except StatusError as error:
            if error.code != 404:
                raise

    async def pages(self, path: str, params: Params | None = None, accept: str = JSON) -> AsyncIterator[Json]:
        """The pages of one snapshot of a collection."""
        query = {**(params or {}), "limit": str(_PAGE_SIZE)}
        tally = Tally(self.room)
        while True:
            try:
                page = await self.request("GET", path, params=query, accept=accept)
            except TooLarge:
                if query["limit"] == "1":
                    raise
                query["limit"] = str(int(query["limit"]) // _PAGE_SHRINKAGE or 1)  # its objects may be large
                continue
            if page.get("kind") != "Table":
                page.setdefault("items", [])  # Kubernetes 1.30 leaves it out of some empty lists
            tally.add_page(page)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def items(self, path: str, params: Params | None = None, accept: str = JSON) -> AsyncIterator[Json]:
        async for page in self.pages(path, params, accept):
            for item in page["items"] or ():
                yield item

    async def watch(
        self, path: str, since: str, params: Params | None = None, seconds: int = WATCH_SECONDS
    ) -> AsyncIterator[Json]:
        """Events after the resourceVersion `since`, bookmarks included, until the server ends the watch.

        A 429 is raised at once, so that the caller knows that it is falling behind.
        """
        query = {
            **(params or {}),
            "watch": "true",
            "resourceVersion": since,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        opening = self._open("GET", path, None, query, {"Accept": JSON}, _WATCH_TIMEOUT)
        async with opening as response, aclosing(self._lines(response)) as lines:
            async for line in lines:
                if (event := orjson.loads(line))["type"] == "ERROR":
                    raise StatusError.from_status(event["object"])
                yield event

    async def _read(self, response: aiohttp.ClientResponse) -> bytes | bytearray:
        return await response.read()

    async def _lines(self, response: aiohttp.ClientResponse) -> AsyncGenerator[bytearray, None]:
        unfinished = bytearray()
        async for chunk in response.content.iter_any():
            unfinished += chunk
            if b"\n" in chunk:
                *lines, unfinished = unfinished.split(b"\n")
                for line in lines:
                    yield line

    @asynccontextmanager
    async def websocket(self, path: str, protocol: str) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        try:
            async with self._session.ws_connect(
                self._credentials.host + path,
                protocols=[protocol],
                headers=await self._headers(),
                server_hostname=self._credentials.tls_server_name,
            ) as socket:
                yield socket
        except aiohttp.WSServerHandshakeError as error:
            raise StatusError(
                error.status, "", f"the cluster answered {error.status} to GET {path}"
            ) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _no_answer(error) from error

    async def _headers(self) -> dict[str, str]:
        try:
            return self._identity | await self._credentials.headers()
        except KubeconfigError as error:
            raise StatusError(503, LOGIN_FAILED, str(error)) from None

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        data: bytes | None,
        params: Params | None,
        headers: dict[str, str],
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = headers | await self._headers()
        if method != "GET" and has_outlived_lease():
            raise unavailable("this replica's lease has run out, so it writes nothing more")
        try:
            async with self._session.request(
                method,
                self._credentials.host + path,
                data=data,
                params=params,
                headers=headers,
                timeout=timeout,
                allow_redirects=False,
                server_hostname=self._credentials.tls_server_name,
            ) as response:
                if response.status >= 300:
                    refusal = _refusal(response.status, await self._read(response))
                    if re.fullmatch("[0-9]{1,6}", pause := response.headers.get("Retry-After", "")):
                        refusal.details["retryAfterSeconds"] = int(pause)
                    raise refusal
                yield response
        except (aiohttp.ClientError, TimeoutError, orjson.JSONDecodeError) as error:
            raise _no_answer(error) from error


def _changes_nothing(path: str, params: Params | None) -> bool:
    return "dryRun" in (params or ()) or path.startswith(_REVIEWS)


def _no_answer(error: Exception) -> StatusError:
    return unavailable(f"the cluster did not answer: {str(error) or type(error).__name__}")


def _refusal(code: int, body: bytes | bytearray) -> StatusError:
    try:
        status = orjson.loads(body)
    except orjson.JSONDecodeError:
        status = None
    if isinstance(status, dict) and status.get("kind") == "Status":
        return StatusError.from_status(status, code)
    return StatusError(code, "", body.decode(errors="replace").strip()[:500])
