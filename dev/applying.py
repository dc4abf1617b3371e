"""Server-side apply, for the few objects that set up a local cluster."""

import json
from collections.abc import Iterable

from forestay.api.model import Json
from forestay.dev.https import Endpoint
from forestay.install.errors import InstallError

_QUERY = "fieldManager=forestay-dev&force=true&fieldValidation=Strict"


def apply_all(api: Endpoint, bodies: Iterable[Json]) -> list[Json]:
    """Apply the objects in order, and return them as stored."""
    return [_apply(api, body) for body in bodies]


def _apply(api: Endpoint, body: Json) -> Json:
    headers = [("Content-Type", "application/apply-patch+yaml")]
    response = api.request("PATCH", f"{_path(api, body)}?{_QUERY}", json.dumps(body).encode(), headers)
    if response.status not in (200, 201):
        raise InstallError(f"Could not apply {body['kind']} {body['metadata']['name']}: {response!r}")
    stored: Json = response.json
    return stored


def _path(api: Endpoint, body: Json) -> str:
    version, kind, metadata = body["apiVersion"], body["kind"], body["metadata"]
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    discovery = api.request("GET", root)
    if discovery.status != 200:
        raise InstallError(f"Could not apply {kind} {metadata['name']}: GET {root} answered {discovery!r}")
    for resource in discovery.json["resources"]:
        if resource["kind"] == kind and "/" not in resource["name"]:
            scope = f"/namespaces/{metadata.get('namespace', 'default')}" if resource["namespaced"] else ""
            return f"{root}{scope}/{resource['name']}/{metadata['name']}"
    raise InstallError(f"Could not apply {kind} {metadata['name']}: {version} has no such kind.")
