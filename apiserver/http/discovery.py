"""The documents that tell clients what this server offers."""

import hashlib
from collections.abc import Iterator, Sequence

import orjson

from forestay.api.model import Json
from forestay.api.names import API_VERSION, GROUP, VERSION
from forestay.apiserver.http.calls import METHODS
from forestay.apiserver.http.exchange import Answer, Exchange
from forestay.apiserver.http.forms import JSON, accepted, not_acceptable
from forestay.apiserver.http.target import PREFIX
from forestay.apiserver.strategy import Strategy

VERBS = ("delete", "deletecollection", "get", "list", "patch", "create", "update", "watch")
STATUS_VERBS = ("get", "patch", "update")
_CATEGORIES = ["forestay"]
_AGGREGATED = ("apidiscovery.k8s.io", "v2", "APIGroupDiscoveryList")
_AGGREGATED_TYPE = "{};g={};v={};as={}".format(JSON, *_AGGREGATED)


class Discovery:
    def __init__(self, strategies: Sequence[Strategy]) -> None:
        version = {"groupVersion": API_VERSION, "version": VERSION}
        group = {"name": GROUP, "versions": [version], "preferredVersion": version}
        resources = [resource for strategy in strategies for resource in _resources(strategy)]
        documents: dict[str, Json] = {
            "/apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": [group]},
            f"/apis/{GROUP}": {"kind": "APIGroup", "apiVersion": "v1"} | group,
            PREFIX: {
                "kind": "APIResourceList",
                "apiVersion": "v1",
                "groupVersion": API_VERSION,
                "resources": resources,
            },
        }
        self.documents = {path: orjson.dumps(document) for path, document in documents.items()}
        self._aggregated = orjson.dumps(_aggregated(strategies))

    def answer(self, exchange: Exchange, path: str) -> Answer:
        for entry in accepted(exchange.header("Accept")):
            if path == "/apis" and entry == (JSON, *_AGGREGATED):
                return cacheable(exchange, self._aggregated, _AGGREGATED_TYPE)
            if not entry.kind:
                return Answer([self.documents[path]], media_type=entry.media_type)
        raise not_acceptable()


def cacheable(exchange: Exchange, data: bytes, media_type: str) -> Answer:
    tag = f'"{hashlib.sha256(data).hexdigest()}"'
    known = tag in map(str.strip, exchange.header("If-None-Match").split(","))
    return Answer([] if known else [data], 304 if known else 200, media_type, {"ETag": tag, "Vary": "Accept"})


def _subresources(strategy: Strategy) -> Iterator[tuple[str, str, Sequence[str]]]:
    yield "status", strategy.kind.name, STATUS_VERBS
    for each in strategy.subresources:
        yield each.name, each.kind_name, [verb for verb, method in METHODS.items() if method in each.handlers]


def _resources(strategy: Strategy) -> Iterator[Json]:
    kind = strategy.kind
    yield {
        "name": kind.plural,
        "singularName": kind.name.lower(),
        "namespaced": kind.namespaced,
        "kind": kind.name,
        "verbs": VERBS,
        "shortNames": [kind.short_name],
        "categories": _CATEGORIES,
    }
    for name, kind_name, verbs in _subresources(strategy):
        yield {
            "name": f"{kind.plural}/{name}",
            "singularName": "",
            "namespaced": kind.namespaced,
            "kind": kind_name,
            "verbs": verbs,
        }


def _aggregated(strategies: Sequence[Strategy]) -> Json:
    version = {
        "version": VERSION,
        "resources": [*map(_aggregated_resource, strategies)],
        "freshness": "Current",
    }
    group, api_version, kind = _AGGREGATED
    items = [{"metadata": {"name": GROUP}, "versions": [version]}]
    return {"kind": kind, "apiVersion": f"{group}/{api_version}", "metadata": {}, "items": items}


def _aggregated_resource(strategy: Strategy) -> Json:
    kind = strategy.kind
    return {
        "resource": kind.plural,
        "responseKind": _response_kind(kind.name),
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "singularResource": kind.name.lower(),
        "verbs": VERBS,
        "shortNames": [kind.short_name],
        "categories": _CATEGORIES,
        "subresources": [
            {"subresource": name, "responseKind": _response_kind(kind_name), "verbs": verbs}
            for name, kind_name, verbs in _subresources(strategy)
        ],
    }


def _response_kind(name: str) -> Json:
    return {"group": GROUP, "version": VERSION, "kind": name}
