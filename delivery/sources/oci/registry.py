"""Pull from one repository of an OCI registry. Everything is checked against its digest."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import aiohttp

from forestay.api.locations import DIGEST
from forestay.api.reasons import Reason
from forestay.api.urls import parse_url, without_query
from forestay.delivery.failures import Retryable, Stalled
from forestay.delivery.sources.archives import unpack_layers
from forestay.delivery.sources.credentials import TOKEN
from forestay.delivery.sources.network import PlainHttp
from forestay.delivery.sources.paths import Budget
from forestay.delivery.sources.programs import in_worker
from forestay.delivery.sources.web import NoTls, Web, not_the_source, parse_json, read_document
from forestay.kube.objects import dig

_MANIFEST_TYPES = (
    "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json, "
    "application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.list.v2+json"
)
_CHART_TYPES = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip")
# Some registries hide a repository from a login that may not read it.
_REFUSED = (401, 403, 404)
_NEXT_PAGE = re.compile(r'<[^?>]*(\?[^>]*)>;\s*rel="?next')
_MOST_PAGES = 10
_MOST_PAGES_OF_TAGS = 200


class _Layer(NamedTuple):
    digest: str
    size: int
    media_type: str
    file_name: str | None
    """Set for a single file, as `oras push` stores one. Other layers are tar archives."""


async def pull_artifact(url: str, digest: str, web: Web, target: Path) -> None:
    registry, budget, saved = Registry(url, web), Budget(web.limits, url), []
    async with web.cache.scratch() as scratch:
        for index, layer in enumerate(await registry.layers(digest)):
            budget.spend(layer.size)
            await registry.save(layer, scratch / str(index))
            saved.append((scratch / str(index), layer.file_name))
        await in_worker(web.limits, unpack_layers, saved, target, url, web.limits)


async def pull_chart(url: str, digest: str, web: Web, target: Path) -> None:
    registry = Registry(url, web)
    charts = [layer for layer in await registry.layers(digest) if layer.media_type in _CHART_TYPES]
    if not charts:
        raise Stalled(Reason.SOURCE_REFUSED, f"{url} is not a Helm chart; for an artifact, use repoURL")
    await registry.save(charts[0], target / "chart.tgz")


class Registry:
    def __init__(self, url: str, web: Web) -> None:
        self._url = url
        self._web = web
        self._location = parse_url(url)
        self._scheme = "https"
        self._authorization: dict[str, str] = {}
        self._logins = web.credentials.authorizations(self._location)
        """The first is in use. Like the kubelet, this goes on to the next when one is refused."""
        self._host, self._name = self._location.authority, self._location.path.strip("/")
        if self._host in ("docker.io", "index.docker.io"):
            self._host = "registry-1.docker.io"
            self._name = self._name if "/" in self._name else f"library/{self._name}"

    async def resolve(self, tag: str) -> str:
        """Ask with HEAD, since Docker Hub counts each GET of a manifest as a pull."""
        self._web.permit(self._url)
        async with self._get(f"manifests/{tag}", "HEAD") as response:
            digest = response.headers.get("Docker-Content-Digest", "")
            if response.status == 200 and DIGEST.fullmatch(digest):
                return digest
            if response.status in (401, 429):
                self._web.expect_success(response, f"{self._url}:{tag}", Reason.REVISION_NOT_FOUND)
        # Not every registry gives the digest, and not every proxy passes HEAD on.
        return _digest(await self._manifest(tag))

    async def _manifest(self, reference: str) -> bytes:
        self._web.permit(self._url)
        subject = f"{self._url}{'@' if DIGEST.fullmatch(reference) else ':'}{reference}"
        async with self._get(f"manifests/{reference}") as response:
            self._web.expect_success(response, subject, Reason.REVISION_NOT_FOUND)
            data = await read_document(response, self._url)
        if not isinstance(parse_json(data), dict):
            raise not_the_source(subject, "an OCI manifest")
        if DIGEST.fullmatch(reference) and _digest(data) != reference:
            raise self._damaged()
        return data

    async def find_manifest(self, reference: str) -> object:
        """None if there is none."""
        try:
            return parse_json(await self._manifest(reference))
        except Retryable as failure:
            if failure.reason is not Reason.REVISION_NOT_FOUND:
                raise
            return None

    async def referrers(self, digest: str) -> list[object]:
        """The descriptors of what refers to a manifest. Empty if the registry lacks that API."""
        found: list[object] = []
        query = ""
        for _ in range(_MOST_PAGES):
            async with self._get(f"referrers/{digest}{query}") as response:
                if response.status in (429, 500, 502, 503, 504):
                    self._web.expect_success(response, self._url, Reason.SOURCE_UNREACHABLE)
                index = (
                    parse_json(await read_document(response, self._url)) if response.status == 200 else None
                )
                more = _NEXT_PAGE.search(response.headers.get("Link", ""))
            if not isinstance(listed := dig(index, "manifests"), list):
                return found
            found += listed
            if not more:
                break
            query = more[1]
        return found

    async def tags(self) -> list[str]:
        self._web.permit(self._url)
        found: list[str] = []
        query = ""
        for _ in range(_MOST_PAGES_OF_TAGS):
            async with self._get(f"tags/list{query}") as response:
                self._web.expect_success(response, self._url, Reason.REVISION_NOT_FOUND)
                listed = dig(parse_json(await read_document(response, self._url)), "tags")
                more = _NEXT_PAGE.search(response.headers.get("Link", ""))
            found += map(str, listed if isinstance(listed, list) else ())
            if not more:
                return found
            query = more[1]
        raise Stalled(Reason.LIMIT_EXCEEDED, f"{self._url} has too many tags to list; give an exact version")

    async def small_blob(self, digest: str) -> bytes:
        async with self._get(f"blobs/{digest}") as response:
            self._web.expect_success(response, f"a signature of {self._url}", Reason.SOURCE_UNREACHABLE)
            data = await read_document(response, self._url)
        if _digest(data) != digest:
            raise self._damaged()
        return data

    async def layers(self, digest: str) -> list[_Layer]:
        layers = dig(parse_json(await self._manifest(digest)), "layers")
        if not isinstance(layers, list) or not layers:
            message = f"{self._url}@{digest} has no layers; name one artifact, not an index of several"
            raise Stalled(Reason.SOURCE_REFUSED, message)
        return [self._layer(layer) for layer in layers]

    def _layer(self, layer: object) -> _Layer:
        digest, size, media_type = str(dig(layer, "digest")), dig(layer, "size"), str(dig(layer, "mediaType"))
        if not DIGEST.fullmatch(digest) or not isinstance(size, int) or size < 0:
            message = f"{self._url} has a layer without a size and a SHA-256 digest"
            raise Stalled(Reason.SOURCE_REFUSED, message)
        title = dig(layer, "annotations", "org.opencontainers.image.title")
        is_file = isinstance(title, str) and not (
            dig(layer, "annotations", "io.deis.oras.content.unpack") == "true"
            or media_type.endswith("gzip")
            or title.endswith((".tgz", ".tar.gz", ".tar"))
        )
        return _Layer(digest, size, media_type, title if is_file else None)

    async def save(self, layer: _Layer, file: Path) -> None:
        async with self._get(f"blobs/{layer.digest}") as response:
            self._web.expect_success(response, f"a layer of {self._url}", Reason.SOURCE_UNREACHABLE)
            if await self._web.save(response, file, self._url) != layer.digest:
                raise self._damaged()
        if (await asyncio.to_thread(file.stat)).st_size != layer.size:
            raise self._damaged()

    def _damaged(self) -> Retryable:
        return Retryable(Reason.SOURCE_UNREACHABLE, f"what {self._url} sent does not match its digest")

    @asynccontextmanager
    async def _get(self, path: str, method: str = "GET") -> AsyncIterator[aiohttp.ClientResponse]:
        challenge, no_tls = None, None
        while True:
            url = f"{self._scheme}://{self._host}/v2/{self._name}/{path}"
            headers = {"Accept": _MANIFEST_TYPES} | self._authorization
            try:
                async with self._web.get(url, headers, admitted=True, method=method) as response:
                    # A server that the registry redirects to has no claim on the registry's password.
                    is_own = str(response.url) == url
                    if is_own and challenge is None and response.status == 401:
                        challenge = response.headers.get("WWW-Authenticate", "")
                    elif (
                        is_own and challenge is not None and response.status in _REFUSED and self._logins[1:]
                    ):
                        del self._logins[0]
                    else:
                        yield response
                        return
            except NoTls as error:
                if self._scheme == "http":
                    raise
                self._scheme, no_tls = "http", error
                continue
            except PlainHttp as refusal:
                raise no_tls or refusal from None
            while not await self._log_in(challenge):
                if not self._logins[1:]:
                    raise self._web.credentials.refused_by(self._url)
                del self._logins[0]

    async def _log_in(self, challenge: str) -> bool:
        """False if the registry's token service refuses the login."""
        login = self._logins[0] if self._logins else ""
        self._authorization = {"Authorization": login} if login else {}
        options = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        wants_token = challenge.lower().startswith("bearer ") and "realm" in options
        if not wants_token or login.startswith("Bearer "):
            return True
        realm = options["realm"]
        query = urlencode({"service": options.get("service", ""), "scope": f"repository:{self._name}:pull"})
        is_own = realm.startswith(f"{self._scheme}://{self._host}/")
        url = f"{realm}{'&' if '?' in realm else '?'}{query}"
        async with self._web.get(url, self._authorization, admitted=is_own) as response:
            if response.status in (401, 403):
                return False
            self._web.expect_success(response, without_query(realm), Reason.SOURCE_UNREACHABLE)
            answer = parse_json(await read_document(response, self._url))
        token = dig(answer, "token") or dig(answer, "access_token")
        if not isinstance(token, str) or not TOKEN.fullmatch(token):
            return False
        self._authorization = {"Authorization": f"Bearer {token}"}
        return True


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"
