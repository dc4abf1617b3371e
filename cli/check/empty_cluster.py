"""What a chart's `lookup` meets when there is no cluster to ask: the known kinds, and no objects.

The kinds let Helm go on to ask for objects, which shows a lookup that would need a grant.
"""

import re
from collections.abc import Iterable

from forestay.api.errors import StatusError
from forestay.api.model import Json
from forestay.kube.discovery import Resource

_PATH = re.compile(
    r"(/api/(?P<core>v1)|/apis/(?P<named>[^/]+/[^/]+))"
    r"((/namespaces/[^/]+)?/(?P<plural>[^/]+)(?P<name>/[^/]+)?)?"
)


async def read(kinds: Iterable[Resource], path: str) -> Json:
    found = _PATH.fullmatch(path)
    if not found or found["name"]:
        raise StatusError(404, "NotFound", "not found")
    if found["plural"]:
        return {"apiVersion": "v1", "kind": "List", "items": []}
    version = found["core"] or found["named"]
    resources = [
        {"name": f"{each.kind.lower()}s", "kind": each.kind, "namespaced": each.namespaced}
        for each in kinds
        if each.api_version == version
    ]
    return {"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version, "resources": resources}
