"""Send one request to Forestay and to its twin, and compare the answers.

Tests see neither server's UIDs, resourceVersions or continue tokens. Each is replaced by a token such as
`@rv3@`, numbered in order of appearance, and is put back when a request holds that token. Equal answers
therefore also mean that both servers made new versions at the same moments.
"""

import itertools
import json
import re

from forestay.api.names import API_VERSION, GROUP, VERSION
from tests.apiserver.twin.crd import TWIN_GROUP

MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
SOME_TIME = "2020-01-01T00:00:00Z"
# Whether a filtered page has a continue token depends on what follows it, so a test's objects must sort last.
_NAME_PREFIX = "zz-twin-"

_RUNS = itertools.count()
_TOKEN = re.compile(r"@[a-z]+\d+@")


class Side:
    """One server, or several replicas that take requests in turn."""

    def __init__(self, group, clients):
        self._group = group
        self._clients = itertools.cycle(clients)
        self._real = {}
        self._tokens = {}
        self._latest = {}

    def _request(self, method, path, body, params, headers):
        text = body if isinstance(body, str | None) else json.dumps(body)
        return next(self._clients).request(
            method,
            self._outgoing(path),
            text and self._outgoing(text),
            params={name: self._outgoing(str(value)) for name, value in params.items()},
            headers=headers,
        )

    def trial(self, method, path, body, params, media):
        """The answer to a dry run on this side alone, as it came."""
        headers = {"content-type": media} if media else {}
        return self._request(method, path, body, params | {"dryRun": "All"}, headers).json

    def send(self, method, path, body, params, headers):
        response = self._request(method, path, body, params, headers)
        document = self._incoming(json.loads(response.text.replace(self._group, GROUP)))
        warnings = len(response.headers.get_all("Warning", []))
        return {"code": response.status, "warnings": warnings, "body": document}

    def events(self, path, params, headers, is_last):
        params = {name: self._outgoing(str(value)) for name, value in params.items()}
        events, versions = [], set()
        with next(self._clients).watch(
            self._outgoing(path), params=params, headers=headers, timeout=20
        ) as stream:
            if stream.status != 200:
                return [_failure(json.loads(json.dumps(stream.json).replace(self._group, GROUP)))]
            for raw in stream:
                document = json.loads(json.dumps(raw["object"]).replace(self._group, GROUP))
                if raw["type"] == "BOOKMARK":
                    document["metadata"]["resourceVersion"] = "some"
                else:
                    document = self._incoming(document, is_event=True)
                version = document["metadata"].get("resourceVersion")
                if self._group == GROUP or raw["type"] != "MODIFIED" or version not in versions:
                    events.append({"type": raw["type"], "object": document})
                versions.add(version)
                if is_last(events[-1]):
                    break
        return events

    def _outgoing(self, text):
        return _TOKEN.sub(lambda match: self._real[match[0]], text.replace(GROUP, self._group))

    def _token(self, family, real):
        token = f"@{family}{sum(known.startswith('@' + family) for known in self._real)}@"
        self._real[token] = real
        return token

    def _known(self, family, real):
        if (family, real) not in self._tokens:
            self._tokens[family, real] = self._token(family, real)
        return self._tokens[family, real]

    def _incoming(self, document, is_event=False):
        if document["kind"] == "Status":
            if "uid" in document.get("details", {}):
                document["details"]["uid"] = self._known("uid", document["details"]["uid"])
            return _failure(document) if document["status"] == "Failure" else document
        if "items" not in document and "rows" not in document:
            return self._object(document, is_event)
        for column in document.get("columnDefinitions") or ():
            column["description"] = Wording(column["description"])
        for item in document.get("items") or ():
            self._object(item, is_event)
        for row in document.get("rows") or ():
            row["cells"] = [
                re.sub(r"^\d+s$", "age", cell) if isinstance(cell, str) else cell for cell in row["cells"]
            ]
            if row.get("object"):
                self._object(row["object"], is_event)
        metadata = document["metadata"] = {
            name: value for name, value in document["metadata"].items() if value
        }
        for field, family in (("resourceVersion", "list"), ("continue", "page")):
            if field in metadata:
                metadata[field] = self._token(family, metadata[field])
        return document

    def _object(self, obj, is_event):
        metadata = obj["metadata"]
        metadata["uid"] = self._known("uid", metadata["uid"])
        metadata |= {name: SOME_TIME for name in metadata if name.endswith("Timestamp")}
        if self._group == TWIN_GROUP and "deletionTimestamp" in metadata and not metadata.get("finalizers"):
            for name in [name for name, value in metadata.items() if value in (None, {}, [])]:
                del metadata[name]
        if "generateName" in metadata:
            metadata["name"] = re.sub("[a-z0-9]{5}$", "xxxxx", metadata["name"])
        if entries := metadata.get("managedFields"):
            for entry in entries:
                entry.pop("time", None)
            entries.sort(key=lambda entry: json.dumps(entry, sort_keys=True))
        if real := metadata.pop("resourceVersion", None):
            metadata["resourceVersion"] = self._version(real, obj, is_event)
        return obj

    def _version(self, real, obj, is_event):
        if ("rv", real) not in self._tokens and not is_event:
            uid, content = obj["metadata"]["uid"], json.dumps(obj, sort_keys=True)
            token, previous = self._latest.get(uid, (None, None))
            if self._group == TWIN_GROUP and content == previous:  # The twin stored new times only.
                self._tokens["rv", real], self._real[token] = token, real
            self._latest[uid] = (self._known("rv", real), content)
        return self._known("rv", real)


def _failure(status):
    """All but the wording."""
    details = status.pop("details", {})
    if details.get("name", "").startswith("Generated-"):
        details["name"] = "generated"
    causes = {(cause.get("field", ""), cause.get("reason", "")) for cause in details.pop("causes", [])}
    return status | {"message": Wording(status["message"]), "details": details, "causes": sorted(causes)}


class Wording(str):
    """Equal to any other, and still there to read when a comparison fails."""

    __hash__ = None

    def __eq__(self, other):
        return isinstance(other, Wording)

    def __ne__(self, other):
        return not self == other


def disagreements(crd, forestay, path=""):
    if isinstance(crd, dict) and isinstance(forestay, dict):
        for key in crd | forestay:
            yield from disagreements(crd.get(key, "(absent)"), forestay.get(key, "(absent)"), f"{path}.{key}")
    elif isinstance(crd, list) and isinstance(forestay, list) and len(crd) == len(forestay):
        for index, items in enumerate(zip(crd, forestay, strict=True)):
            yield from disagreements(*items, f"{path}[{index}]")
    elif crd != forestay or isinstance(crd, bool) != isinstance(forestay, bool):
        yield f"{path}: the CRD has {crd!r}, Forestay has {forestay!r}"


class Pair:
    """Objects of one test carry one label, so that its lists and watches see nothing else."""

    def __init__(self, kind, namespace, spec, twin, forestay):
        self.kind = kind
        self.twin, self.forestay = Side(TWIN_GROUP, [twin]), Side(GROUP, forestay)
        self.run = f"r{next(_RUNS):04}"
        self.selector = f"run={self.run}"
        self.namespace = namespace
        scope = f"namespaces/{namespace}/" if kind.namespaced else ""
        self.collection = f"/apis/{GROUP}/{VERSION}/{scope}{kind.plural}"
        self._spec = spec

    def name(self, short="a"):
        return f"{_NAME_PREFIX}{self.run}-{short}"

    def path(self, short="a", subresource=""):
        return f"{self.collection}/{self.name(short)}/{subresource}".rstrip("/")

    def object(self, short="a", spec=None, **metadata):
        labels = {"run": self.run} | metadata.pop("labels", {})
        return {
            "apiVersion": API_VERSION,
            "kind": self.kind.name,
            "metadata": {"name": self.name(short), "labels": labels} | metadata,
            "spec": json.loads(json.dumps(self._spec)) | (spec or {}),
        }

    def send(self, method, path, body=None, *, media=None, accept=None, expect=None, differs=None, **params):
        """Returns the body that both gave."""
        __tracebackhide__ = True
        headers = {name: value for name, value in (("content-type", media), ("accept", accept)) if value}
        crd = self.twin.send(method, path, body, params, headers)
        ours = self.forestay.send(method, path, body, params, headers)
        if differs:
            assert (crd["code"], ours["code"]) == (differs.crd, differs.forestay), (crd, ours)
            return ours["body"]
        if isinstance(body, dict) and body.get("apiVersion") not in (None, API_VERSION):
            crd["warnings"] = ours["warnings"]  # See differences.py.
        context = [f"{method} {path} {params} {media or ''}", str(body)]
        context += [
            f"{who} says: {each['body'].get('message')}" for who, each in (("CRD", crd), ("Forestay", ours))
        ]
        _agree(crd, ours, context)
        assert expect in (None, ours["code"]), "\n".join(context)
        return ours["body"]

    def create(self, short="a", spec=None, **metadata):
        return self.send("POST", self.collection, self.object(short, spec, **metadata), expect=201)

    def apply(self, body, manager, path=None, **options):
        __tracebackhide__ = True
        return self.send(
            "PATCH", path or self.path(), body, media=APPLY_PATCH, fieldManager=manager, **options
        )

    def list(self, **params):
        __tracebackhide__ = True
        return self.send("GET", self.collection, **({"labelSelector": self.selector} | params))

    def events(self, is_last, accept=None, **params):
        __tracebackhide__ = True
        params = {"labelSelector": self.selector} | params
        crd, ours = (
            side.events(self.collection, params, {"accept": accept}, is_last)
            for side in (self.twin, self.forestay)
        )
        assert [each.get("type") for each in crd] == [each.get("type") for each in ours], (
            crd[-1:],
            ours[-1:],
        )
        _agree(crd, ours, [f"watch {params}"])
        return ours


def _agree(crd, ours, context):
    __tracebackhide__ = True
    if found := list(disagreements(crd, ours)):
        raise AssertionError("\n".join([*found, *context]))
