"""Read a request's body, as JSON or YAML, within the limits."""

from typing import Any, NamedTuple

from aiohttp import web
from aiohttp.http import HttpProcessingError

from forestay.api.errors import StatusError, bad_request, unavailable
from forestay.api.limits import Limits
from forestay.apiserver.http.forms import JSON, YAML
from forestay.apiserver.objects.documents import Parsed, compute, parse_json
from forestay.apiserver.objects.failures import quoted, too_large
from forestay.apiserver.objects.yaml_documents import to_json
from forestay.kube.offload import WorkerDied, offload

_YAML_SECONDS = 20


class Body(NamedTuple):
    value: Any
    findings: list[str]
    """What `fieldValidation` decides about."""
    size: int


def content_type(request: web.BaseRequest) -> str:
    return request.headers.get("Content-Type", "").partition(";")[0].strip().lower()


def unsupported_type(*supported: str) -> StatusError:
    message = "the body of the request was in an unknown format - accepted media types include: "
    return StatusError(415, "UnsupportedMediaType", message + ", ".join(supported))


async def read_bytes(request: web.BaseRequest, limits: Limits) -> bytes:
    data = bytearray()
    fits = (request.content_length or 0) <= limits.request_bytes
    try:
        while fits and (chunk := await request.content.readany()):
            data += chunk
            fits = len(data) <= limits.request_bytes
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise bad_request("the body broke off before its end") from None
    if not fits:
        raise too_large(f"the body is larger than {limits.describe('request_bytes')}")
    return bytes(data)


async def parse_as_declared(request: web.BaseRequest, data: bytes, limits: Limits) -> Body:
    """A missing Content-Type is JSON."""
    declared = content_type(request) or JSON
    if declared not in (JSON, YAML):
        raise unsupported_type(JSON, YAML)
    return await parse(data, limits, or_yaml=declared == YAML)


async def parse(data: bytes, limits: Limits, *, or_yaml: bool) -> Body:
    """JSON is tried first even for YAML: it is most of what clients send, and needs no worker."""
    try:
        value, duplicates = await compute(len(data), parse_json, data, limits)
    except ValueError as error:
        if not or_yaml:
            raise bad_request(f"the body is not valid JSON: {error}") from None
        value, duplicates = await _parse_yaml(data, limits)
    return Body(value, [f"duplicate field {quoted(path)}" for path in duplicates], len(data))


async def _parse_yaml(data: bytes, limits: Limits) -> Parsed:
    try:
        as_json, duplicates = await offload(to_json, data, limits, seconds=_YAML_SECONDS)
        return Parsed((await compute(len(as_json), parse_json, as_json, limits)).value, duplicates)
    except ValueError as error:
        raise bad_request(f"the body is not valid YAML: {error}") from None
    except (TimeoutError, MemoryError, WorkerDied):
        raise unavailable("the YAML body could not be read in time; send it as JSON") from None
