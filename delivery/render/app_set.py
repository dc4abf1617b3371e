"""One file that lists Applications. It is read in a worker, and refused whole if any of it is wrong."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from forestay.api.application import APPLICATION, ApplicationSpec
from forestay.api.limits import Limits
from forestay.api.model import Json, Model
from forestay.api.names import API_VERSION
from forestay.api.reasons import Reason
from forestay.api.scalars import ObjectName
from forestay.api.schema import structural_schema
from forestay.api.validation import field_errors
from forestay.delivery.failures import Stalled, listed
from forestay.delivery.model.cluster_facts import ClusterFacts
from forestay.delivery.render.documents import Encoded, check_size, parse_settings, read_path
from forestay.delivery.render.for_each.entries import OWN_KEYS, BadEntry, results_of
from forestay.delivery.render.for_each.listings import Listings
from forestay.delivery.render.variables.expressions import VariableError
from forestay.delivery.sources.paths import printable
from forestay.kube.objects import dig


class _Entry(ApplicationSpec):
    name: ObjectName


class _AppSet(Model):
    applications: list[Any]


class AppSetFile(NamedTuple):
    applications: list[Encoded]
    has_for_each: bool
    clusters: list[str]


def read_app_set(
    root: Path,
    path: str,
    clusters: Sequence[ClusterFacts],
    may_be_empty: bool,
    limits: Limits,
    variables: Mapping[str, str] | None = None,
) -> AppSetFile:
    data = read_path(root, path, "source.path", limits)
    document = parse_settings(data, path, limits)
    document = {} if document is None else document
    problems = [*_tidy(document, {"properties": {"applications": {}}}, ""), *_invalid(_AppSet, document)]
    entries = document.get("applications") if isinstance(document, dict) else None
    entries = entries if isinstance(entries, list) else []
    generating = [isinstance(each, dict) and not each.keys().isdisjoint(OWN_KEYS) for each in entries]
    filled = [each or variables is not None for each in generating]
    written = parse_settings(data, path, limits, as_written=True)["applications"] if any(filled) else []
    listings, schema = Listings(root, clusters, may_be_empty, limits, variables), structural_schema(_Entry)
    encoded: list[Encoded] = []
    places: dict[str, str] = {}
    size = 0
    for index, entry in enumerate(entries):
        field = f"applications[{index}]"
        try:
            results: Iterable[tuple[str, Any]] = [(field, entry)]
            if generating[index]:
                results = results_of(written[index], field, schema, listings)
            elif filled[index]:
                results = [(field, listings.variables.fill(written[index], schema, field))]
            for place, result in results:
                prefix = f"{place}: " if generating[index] else f"{place}."
                wrong = [*_tidy(result, schema, ""), *_invalid(_Entry, result)]
                if isinstance(name := dig(result, "name"), str) and places.setdefault(name, place) != place:
                    wrong.append(f"name: Duplicate value: {places[name]} has that name too")
                problems += [
                    prefix + each if isinstance(result, dict) else f"{place}: {each}" for each in wrong
                ]
                if not wrong:
                    encoded.append((printable(f"{path}: {place}"), orjson.dumps(_application(result))))
                    size += len(encoded[-1][1])
                check_size(len(encoded) + len(problems), size, limits)
        except (BadEntry, VariableError) as error:
            problems.append(str(error))
    if problems:
        message = (
            f"{printable(path)} is not a valid app set: {listed([printable(each) for each in problems])}"
        )
        raise Stalled(Reason.INVALID_MANIFEST, message)
    return AppSetFile(encoded, any(filled), sorted(listings.selected))


def _invalid(model: type[Model], value: Any) -> list[str]:
    return [f"{field}: {message}" if field else message for field, message, _ in field_errors(model, value)]


def _application(entry: Json) -> Json:
    spec = {key: value for key, value in entry.items() if key != "name"}
    # These two change when an Application leaves the set. Declaring them resets them if it comes back.
    spec["syncPolicy"] = {"suspend": False, "deletionPolicy": "orphan"} | spec.get("syncPolicy", {})
    metadata = {"name": entry["name"]}
    return {"apiVersion": API_VERSION, "kind": APPLICATION.name, "metadata": metadata, "spec": spec}


def _tidy(value: Any, schema: Json, path: str) -> Iterator[str]:
    """Drop empty fields, as the API would, and name those that it does not know."""
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from _tidy(item, schema["items"], f"{path}[{index}]")
    elif isinstance(value, dict) and (known := schema.get("properties")):
        for key in list(value):
            field = f"{path}.{printable(key)[:100]}".lstrip(".")
            if key not in known:
                near = difflib.get_close_matches(
                    key[:100], [*known, *(OWN_KEYS if "name" in known and not path else ())], 1
                )
                advice = f"did you mean {near[0]}?" if near else f"use {', '.join(known)}"
                yield f"{field}: unknown key; {advice}"
            elif value[key] is None:
                del value[key]
            else:
                yield from _tidy(value[key], known[key], field)
