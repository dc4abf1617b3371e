"""The form that a client accepts, and objects in that form."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

import orjson

from forestay.api.errors import StatusError, bad_request
from forestay.api.model import Json, Kind
from forestay.api.names import API_VERSION
from forestay.apiserver.http.tables import cells, column_definitions
from forestay.apiserver.http.target import Query

JSON, YAML = "application/json", "application/yaml"
_METADATA = "PartialObjectMetadata"
_MEDIA_TYPES = {"*/*": JSON, "*": JSON, "application/*": JSON, JSON: JSON, YAML: YAML}
_LONGEST_REMEMBERED = 512

Shape = Literal["object", "list", "watch"]


class Accepted(NamedTuple):
    media_type: str
    group: str
    version: str
    kind: str


def accepted(header: str) -> Iterator[Accepted]:
    """The entries of an Accept header that are JSON or YAML, the most wanted first."""
    ranked: list[tuple[float, int, int, Accepted]] = []
    for entry in (header or JSON).split(","):
        media_type, *rest = (part.strip() for part in entry.split(";"))
        parameters = {
            name.strip(): value.strip() for name, _, value in (part.partition("=") for part in rest)
        }
        quality = 1.0
        with suppress(ValueError):
            quality = float(parameters.get("q", 1))
        if media_type in _MEDIA_TYPES:
            found = Accepted(
                _MEDIA_TYPES[media_type], *(parameters.get(name, "") for name in ("g", "v", "as"))
            )
            ranked.append((-quality, media_type.count("*"), len(ranked), found))
    return (found for *_, found in sorted(ranked))


def not_acceptable(why: str = f"only the following media types are accepted: {JSON}, {YAML}") -> StatusError:
    return StatusError(406, "NotAcceptable", why)


class Form(NamedTuple):
    media_type: str = JSON
    conversion: str = ""
    """Table, PartialObjectMetadata, PartialObjectMetadataList, or empty for the objects themselves."""
    api_version: str = ""
    """That of the conversion."""
    include: str = ""
    """What a table's rows carry: Metadata, Object or None."""

    @classmethod
    def choose(cls, header: str, query: Query, shape: Shape) -> "Form":
        forms = (_remembered if len(header) <= _LONGEST_REMEMBERED else _offered)(header)
        if not (form := next((each for each in forms if not each._misfit(shape)), None)):
            raise not_acceptable(forms[0]._misfit(shape)) if forms else not_acceptable()
        if form.conversion != "Table":
            return form
        if (include := query.get("includeObject") or "Metadata") not in ("Metadata", "Object", "None"):
            raise bad_request("includeObject must be Metadata, Object or None")
        return form._replace(include=include)

    @classmethod
    def offered(cls, entry: Accepted) -> "Form | None":
        if not (entry.group or entry.version or entry.kind):
            return cls(entry.media_type)
        known = entry.kind in ("Table", _METADATA, f"{_METADATA}List")
        if known and entry.group == "meta.k8s.io" and entry.version in ("v1", "v1beta1"):
            return cls(entry.media_type, entry.kind, f"{entry.group}/{entry.version}")
        return None

    def _misfit(self, shape: Shape) -> str:
        if shape == "watch" and self.media_type != JSON:
            return f"a watch can only be sent as {JSON}"
        if self.conversion.startswith(_METADATA) and self.conversion.endswith("List") != (shape == "list"):
            return f"you requested {self.conversion}, which does not fit this request"
        return ""

    def of_object(self, kind: Kind, data: bytes, *, columns: bool = True) -> bytes:
        if not self.conversion:
            return data
        obj = orjson.loads(data)
        if self.conversion == _METADATA:
            return orjson.dumps(self._metadata(obj))
        metadata = {name: value for name, value in obj["metadata"].items() if name == "resourceVersion"}
        return b"".join(self._table(kind, [data], metadata, columns))

    def of_list(self, kind: Kind, items: Sequence[bytes], metadata: Json) -> list[bytes]:
        """Pieces to be sent one after another. Plain objects are neither parsed nor copied."""
        if not self.conversion:
            head = {
                "apiVersion": API_VERSION,
                "kind": f"{kind.name}List",
                "metadata": {"continue": ""} | metadata,
            }
            return _enclose(head, "items", items)
        if self.conversion == "Table":
            return self._table(kind, items, metadata, True)
        head = {"kind": self.conversion, "apiVersion": self.api_version, "metadata": metadata}
        return _enclose(head, "items", [_encode(self._metadata(orjson.loads(data))) for data in items])

    def _table(self, kind: Kind, items: Sequence[bytes], metadata: Json, columns: bool) -> list[bytes]:
        head: Json = {"kind": "Table", "apiVersion": self.api_version, "metadata": metadata}
        head["columnDefinitions"] = column_definitions(kind) if columns else None
        return _enclose(head, "rows", [_encode(self._row(kind, orjson.loads(data))) for data in items])

    def _row(self, kind: Kind, obj: Json) -> Json:
        carried = {"Object": obj, "Metadata": self._metadata(obj), "None": None}[self.include]
        return {"cells": cells(kind, obj), "object": carried}

    def _metadata(self, obj: Json) -> Json:
        return {"kind": _METADATA, "apiVersion": self.api_version, "metadata": obj["metadata"]}


def _offered(header: str) -> tuple[Form, ...]:
    return tuple(filter(None, map(Form.offered, accepted(header))))


_remembered = lru_cache(maxsize=64)(_offered)


def _encode(value: Json) -> bytes:
    return bytes(memoryview(orjson.dumps(value)))  # orjson's own result holds on to a larger buffer


def _enclose(head: Json, name: str, items: Sequence[bytes]) -> list[bytes]:
    separated = [b","] * (2 * len(items) - 1)
    separated[::2] = items
    return [orjson.dumps(head)[:-1] + f',"{name}":['.encode(), *separated, b"]}\n"]
