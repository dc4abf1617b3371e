"""The way between kubectl's client-side apply and its server-side apply, in both directions."""

import orjson

from forestay.api.model import Json
from forestay.apiserver.fields.comparing import compare, declared_fields
from forestay.apiserver.fields.sets import Fields, difference, go_json, union
from forestay.apiserver.fields.type_check import type_errors

KUBECTL = "kubectl"
ANNOTATION = "kubectl.kubernetes.io/last-applied-configuration"

_MOST_ANNOTATION_BYTES = 256 * 1024


def still_as_last_applied(live: Json, schema: Json) -> Fields:
    """The fields that client-side apply set and nobody has changed since."""
    try:
        last = orjson.loads(_annotations(live).get(ANNOTATION, ""))
        orjson.dumps(last)  # Refuses what is nested too deeply to walk.
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return {}
    if not isinstance(last, dict) or last.get("apiVersion") != live["apiVersion"]:
        return {}
    if any(type_errors(last, schema)):
        return {}
    return difference(declared_fields(last, schema), union(*compare(last, live, schema)))


def with_last_applied(obj: Json, applied: Json) -> Json:
    """Keep the annotation current where there is one, so that client-side apply can take over again."""
    if not _annotations(obj).get(ANNOTATION):
        return obj
    recorded = applied
    if declared := _annotations(applied):
        recorded = _with_annotations(applied, _others(declared))
    annotations = _annotations(obj) | {ANNOTATION: go_json(recorded) + "\n"}
    size = sum(len(f"{name}{value or ''}".encode()) for name, value in annotations.items())
    return _with_annotations(obj, annotations if size <= _MOST_ANNOTATION_BYTES else _others(annotations))


def _annotations(obj: Json) -> Json:
    return (obj.get("metadata") or {}).get("annotations") or {}


def _others(annotations: Json) -> Json:
    return {name: value for name, value in annotations.items() if name != ANNOTATION}


def _with_annotations(obj: Json, annotations: Json) -> Json:
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations}}
