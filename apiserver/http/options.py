"""The options of a request, read and refused as Kubernetes does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from forestay.api.errors import FieldError, bad_request
from forestay.api.model import Json
from forestay.apiserver.http.target import SELECTABLE_FIELDS, Query, Target, flag
from forestay.apiserver.listing import Position, Selection
from forestay.apiserver.objects.deletion import PROPAGATION_FINALIZERS, Deletion
from forestay.apiserver.objects.failures import forbidden_value, invalid_options, quoted, unsupported_value
from forestay.apiserver.objects.metadata import MANAGER_BYTES, manager_problems
from forestay.kube.selectors import Requirement, Selector, parse_field_selector, parse_label_selector

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_MATCH = "resourceVersionMatch"
_DELETE_OPTIONS = {
    "dryRun": list,
    "gracePeriodSeconds": int,
    "orphanDependents": bool,
    "preconditions": dict,
    "propagationPolicy": str,
}


@dataclass(frozen=True)
class WatchOptions:
    revision: int | None
    initial_events: bool
    mark_initial_end: bool
    bookmarks: bool
    seconds: int


def selection(target: Target) -> Selection:
    text = target.query.get("fieldSelector", "")
    try:
        labels = parse_label_selector(target.query.get("labelSelector", ""))
        fields = parse_field_selector(text, SELECTABLE_FIELDS)
    except ValueError as error:
        raise bad_request(str(error)) from None
    if target.name and not fields.requirements:
        fields = Selector((Requirement("metadata.name", "In", frozenset([target.name])),))
    elif target.name and fields.required_value("metadata.name") != target.name:
        raise bad_request("fieldSelector metadata.name doesn't match requested name")
    return Selection(target.resource, target.namespace or None, labels, fields)


def revision(query: Query) -> int | None:
    text = query.get("resourceVersion")
    if text and text[0] in "+-":
        raise bad_request("invalid resource version: it has no sign")
    return _integer(query, "resourceVersion") if text else None


def page(query: Query) -> tuple[Position, int]:
    """Where a list starts, and its limit."""
    limit = max(_integer(query, "limit") or 0, 0)
    _integer(query, "timeoutSeconds")
    if problems := list(_list_problems(query)):
        raise invalid_options("ListOptions", problems)
    wanted, match = revision(query), query.get(_MATCH)
    if token := query.get("continue"):
        if wanted:
            raise bad_request("specifying resource version is not allowed when using continue")
        return Position.from_token(token), limit
    if wanted == 0:
        return Position(0), 0  # Kubernetes answers these from its cache in one piece
    return Position(wanted, exact=match == "Exact" or (not match and limit > 0)), limit


def watch(query: Query) -> WatchOptions:
    seconds = _integer(query, "timeoutSeconds") or 0
    _integer(query, "limit")
    asked, bookmarks = flag(query, "sendInitialEvents"), bool(flag(query, "allowWatchBookmarks"))
    if problems := list(_watch_problems(query, asked)):
        raise invalid_options("ListOptions", problems)
    since = revision(query)
    initial = not since if asked is None else asked
    return WatchOptions(since, initial, initial and bool(asked or bookmarks), bookmarks, seconds)


def write_options(query: Query, kind: str, *, applying: bool = False) -> Json:
    """The CreateOptions, UpdateOptions or PatchOptions that admission gets to see."""
    manager, validation = query.get("fieldManager", ""), query.get("fieldValidation", "")
    dry_run = query.getall("dryRun", [])
    problems = []
    if applying and not manager:
        problems.append(
            FieldError("fieldManager", "Required value: is required for apply patch", "FieldValueRequired")
        )
    if kind == "PatchOptions" and not applying and "force" in query:
        problems.append(forbidden_value("force", "may not be specified for non-apply patch"))
    problems += [*manager_problems("fieldManager", manager), *_dry_run_problems(dry_run)]
    if validation not in ("", "Ignore", "Strict", "Warn"):
        problems.append(unsupported_value("fieldValidation", validation, ("Ignore", "Strict", "Warn")))
    if problems:
        raise invalid_options(kind, problems)
    options = {"dryRun": dry_run, "fieldManager": manager, "fieldValidation": validation}
    return {name: value for name, value in options.items() if value}


def default_manager(user_agent: str) -> str:
    name = "".join(filter(str.isprintable, user_agent.partition("/")[0]))
    return name.encode()[:MANAGER_BYTES].decode(errors="ignore")


def delete_options(body: Any, query: Query) -> Json:
    """From the body, or from the query if there is none."""
    options = _delete_query(query) if body is None else _delete_body(body)
    problems = []
    if (policy := options.get("propagationPolicy")) is not None:
        if "orphanDependents" in options:
            message = "Invalid value: orphanDependents and propagationPolicy cannot both be set"
            problems.append(FieldError("propagationPolicy", message))
        if policy not in PROPAGATION_FINALIZERS:
            problems.append(unsupported_value("propagationPolicy", policy, [*PROPAGATION_FINALIZERS]))
    if problems := [*problems, *_dry_run_problems(options.get("dryRun", []))]:
        raise invalid_options("DeleteOptions", problems)
    return options


def deletion(options: Json) -> Deletion:
    legacy = {None: None, True: "Orphan", False: "Background"}[options.get("orphanDependents")]
    preconditions = options.get("preconditions", {})
    return Deletion(
        options.get("propagationPolicy", legacy),
        preconditions.get("uid"),
        preconditions.get("resourceVersion"),
    )


def _delete_query(query: Query) -> Json:
    options = {
        "dryRun": query.getall("dryRun", None),
        "gracePeriodSeconds": _integer(query, "gracePeriodSeconds"),
        "orphanDependents": flag(query, "orphanDependents"),
        "preconditions": {name: query[name] for name in ("uid", "resourceVersion") if name in query} or None,
        "propagationPolicy": query.get("propagationPolicy"),
    }
    return {name: value for name, value in options.items() if value is not None}


def _delete_body(body: Any) -> Json:
    if not isinstance(body, dict) or body.get("kind") not in (None, "", "DeleteOptions"):
        raise bad_request("the body of a delete must be DeleteOptions")
    options = _typed(body, _DELETE_OPTIONS)
    if "preconditions" in options:
        options["preconditions"] = _typed(options["preconditions"], {"uid": str, "resourceVersion": str})
    if not all(isinstance(value, str) for value in options.get("dryRun", ())):
        raise bad_request("dryRun in the DeleteOptions must be a list of strings")
    return options


def _typed(body: Json, types: dict[str, type]) -> Json:
    known = {name: body[name] for name in types if body.get(name) is not None}
    if wrong := [name for name, value in known.items() if type(value) is not types[name]]:
        raise bad_request(f"the DeleteOptions have a value of the wrong type for {', '.join(wrong)}")
    return known


def _integer(query: Query, name: str) -> int | None:
    if (text := query.get(name)) is None:
        return None
    if not _INTEGER.fullmatch(text) or not -(2**63) <= int(text) < 2**63:
        raise bad_request(f"invalid {name} {quoted(text)}: it must be a whole number that fits in 64 bits")
    return int(text)


def _dry_run_problems(values: list[str]) -> list[FieldError]:
    return [unsupported_value("dryRun", value, ["All"]) for value in values if value != "All"][:1]


def _list_problems(query: Query) -> Iterator[FieldError]:
    if match := query.get(_MATCH):
        if not query.get("resourceVersion"):
            yield forbidden_value(_MATCH, f"{_MATCH} is forbidden unless resourceVersion is provided")
        if query.get("continue"):
            yield forbidden_value(_MATCH, f"{_MATCH} is forbidden when continue is provided")
        if match not in ("Exact", "NotOlderThan"):
            yield unsupported_value(_MATCH, match, ("Exact", "NotOlderThan"))
        if match == "Exact" and query.get("resourceVersion") == "0":
            yield forbidden_value(_MATCH, f'{_MATCH} "Exact" is forbidden for resourceVersion "0"')
    if "sendInitialEvents" in query:
        yield forbidden_value("sendInitialEvents", "sendInitialEvents is forbidden for list")


def _watch_problems(query: Query, initial_events: bool | None) -> Iterator[FieldError]:
    match = query.get(_MATCH)
    if initial_events is not None and match != "NotOlderThan":
        yield forbidden_value(_MATCH, f"sendInitialEvents requires setting {_MATCH} to NotOlderThan")
    if match:
        if initial_events is None:
            yield forbidden_value(
                _MATCH, f"{_MATCH} is forbidden for watch unless sendInitialEvents is provided"
            )
        if match != "NotOlderThan":
            yield unsupported_value(_MATCH, match, ["NotOlderThan"])
        if query.get("continue"):
            yield forbidden_value(_MATCH, f"{_MATCH} is forbidden when continue is provided")
