"""The entries that one entry with `forEach` stands for."""

from collections.abc import Iterator
from typing import Any

from forestay.api.model import Json
from forestay.api.plain_json import merge_patch
from forestay.delivery.render.for_each.listings import Listings
from forestay.delivery.render.for_each.values import typed
from forestay.delivery.render.variables.expressions import VariableError
from forestay.kube.selectors import Selector, from_label_selector, parse_label_selector

OWN_KEYS = ("forEach", "overrides")
_LISTINGS = ("clusters", "list", "folders", "files")


class BadEntry(ValueError):
    """The message starts with the field that is wrong."""


def results_of(entry: Json, field: str, schema: Json, listings: Listings) -> Iterator[tuple[str, Json]]:
    """Each result, with the words that say where it came from. `entry` is as it was written."""
    for_each = _checked(entry.get("forEach"), f"{field}.forEach")
    selector = _selector(typed(for_each["clusters"]), field) if "clusters" in for_each else None
    overrides = _overrides(entry.get("overrides"), f"{field}.overrides")
    template = {key: value for key, value in entry.items() if key not in OWN_KEYS}
    unused, place = set(overrides), ""
    try:
        for values in listings.results(for_each, selector, f"{field}.forEach"):
            place = f"{field} for {values.label}"
            name = values.fill(template.get("name"), {"type": "string"}, "name")
            override = dict(overrides.get(name, {}) if isinstance(name, str) else {})
            unused.discard(str(name))
            if not override.pop("skip", False):
                # What the override replaces is not filled, since it may refer to a value that is missing.
                kept = _without_overridden(template, override)
                changes = values.fill(override, schema, "")
                if unknown := next(_unknown_removals(changes, schema), None):
                    raise BadEntry(f"{place}: its override removes {unknown[:200]}, which is an unknown key")
                yield place, merge_patch(values.fill(kept, schema, ""), changes)
    except VariableError as error:
        raise BadEntry(f"{place}: {error}" if place else str(error)) from None
    if unused:
        raise BadEntry(
            f"{field}.overrides: no result is named {min(unused)[:100]}; correct or remove that item"
        )


def _without_overridden(template: Json, override: Json) -> Json:
    return {
        key: _without_overridden(value, override[key])
        if isinstance(value, dict) and key in override
        else value
        for key, value in template.items()
        if key not in override or isinstance(override[key], dict)
    }


def _unknown_removals(changes: Json, schema: Json) -> Iterator[str]:
    """A merge drops a `null`, so the check of the result would not see a misspelt one."""
    known = schema.get("properties")
    for key, value in changes.items() if known else ():
        if value is None and key not in schema["properties"]:
            yield key
        elif isinstance(value, dict):
            inner = _unknown_removals(value, schema["properties"].get(key, {}))
            yield from (f"{key}.{each}" for each in inner)


def _checked(for_each: Any, field: str) -> Json:
    names = ", ".join(_LISTINGS)
    if not (isinstance(for_each, dict) and for_each):
        raise BadEntry(f"{field}: Required value: set at least one of {names}")
    checked = {}
    for key, value in for_each.items():
        if key not in _LISTINGS:
            raise BadEntry(f"{field}.{key[:100]}: unknown key; use {names}")
        if typed(value) is None:
            advice = "{} selects every cluster" if key == "clusters" else "give one, or remove the key"
            raise BadEntry(f"{field}.{key}: it has no value; {advice}")
        if key == "list" and not _is_list_of(value, dict):
            raise BadEntry(f"{field}.list: must be a list of mappings, as in [{{env: dev}}, {{env: prod}}]")
        if key in ("folders", "files"):
            value = [value] if isinstance(value, str) else value
            if not (value and _is_list_of(value, str) and all(value)):
                raise BadEntry(
                    f'{field}.{key}: must be a pattern such as "apps/*", or a list of them in quotes'
                )
        checked[str(key)] = value
    return checked


def _selector(value: Any, field: str) -> Selector:
    try:
        if isinstance(value, str):
            return parse_label_selector(value)
        if not isinstance(value, dict) or value.keys() - {"matchLabels", "matchExpressions"}:
            raise ValueError("must be a selector, as in env=prod or {matchLabels: {env: prod}}")
        return from_label_selector(value)
    except ValueError as error:
        raise BadEntry(f"{field}.forEach.clusters: {error}") from None


def _overrides(items: Any, field: str) -> dict[str, Json]:
    if typed(items) is None:
        return {}
    if not _is_list_of(items, dict):
        raise BadEntry(
            f"{field}: must be a list, each item with the name of a result and the fields to change"
        )
    overrides: dict[str, Json] = {}
    for index, item in enumerate(items):
        name, skip = item.get("name"), typed(item.get("skip", False))
        if not (isinstance(name, str) and name):
            raise BadEntry(f"{field}[{index}].name: Required value: the name of the result to change")
        if name in overrides:
            raise BadEntry(f"{field}[{index}].name: Duplicate value: give each result one item")
        changes = {key: value for key, value in item.items() if key not in ("name", "skip")}
        if not isinstance(skip, bool) or (skip and changes):
            raise BadEntry(f"{field}[{index}].skip: must be true or false, and true takes no other field")
        overrides[str(name)] = changes | {"skip": skip}
    return overrides


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and all(isinstance(each, kind) for each in value)
