"""What a request asks for, read from its method and URL as Kubernetes reads it."""

from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from multidict import MultiDict

from forestay.api.names import API_VERSION
from forestay.kube.selectors import parse_field_selector

PREFIX = f"/apis/{API_VERSION}"
SELECTABLE_FIELDS = ("metadata.name", "metadata.namespace")

_VERBS = {
    "GET": "get",
    "HEAD": "get",
    "POST": "create",
    "PUT": "update",
    "PATCH": "patch",
    "DELETE": "delete",
}

Query = MultiDict[str]


@dataclass(frozen=True)
class Target:
    verb: str
    path: str
    query: Query
    resource: str = ""
    """Empty for a path that is no resource, such as discovery."""
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    """All that follows the name."""

    @classmethod
    def parse(cls, method: str, url: str) -> "Target":
        raw_path, _, raw_query = printable(url).partition("?")
        path, query = (
            unquote(raw_path),
            Query(parse_qsl(raw_query, keep_blank_values=True) if raw_query else ()),
        )
        parts = path.removeprefix(PREFIX).strip("/").split("/")
        if not path.startswith(PREFIX + "/") or not all(parts):
            return cls(method.lower(), path, query)

        verb = _VERBS.get(method, method.lower())
        if verb == "get" and parts[0] == "watch" and len(parts) > 1:  # the old form, which CRDs still serve
            verb, parts = "watch", parts[1:]
        namespace = ""
        if parts[0] == "namespaces" and len(parts) > 2:
            namespace, parts = parts[1], parts[2:]
        name = parts[1] if len(parts) > 1 else ""
        if verb == "get" and not name:
            verb = "watch" if flag(query, "watch") else "list"
        if verb == "delete" and not name:
            verb = "deletecollection"
        return cls(verb, path, query, parts[0], namespace, name, "/".join(parts[2:]))

    @property
    def selected_name(self) -> str:
        """The one object that the request can reach, if its path or its field selector says so."""
        if not self.name and self.verb in ("list", "watch") and "fieldSelector" in self.query:
            with suppress(ValueError):  # refused later, once the user is known to be allowed to ask
                selector = parse_field_selector(self.query["fieldSelector"], SELECTABLE_FIELDS)
                return selector.required_value("metadata.name") or ""
        return self.name


def flag(query: Query, name: str) -> bool | None:
    """Kubernetes reads any value but these two as true, even an empty one."""
    return query[name].lower() not in ("0", "false") if name in query else None


def printable(text: str) -> str:
    """aiohttp keeps bytes that are not UTF-8 as surrogates, which no encoder accepts."""
    return text if text.isascii() else text.encode(errors="surrogateescape").decode(errors="replace")
