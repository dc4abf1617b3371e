"""Write docs/reference.md from the models, and docs/commands.md. Run `make generate` in a checkout."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from forestay.api.model import Json, Kind
from forestay.api.names import API_VERSION
from forestay.api.schema import FREE_FORM, INT_OR_STRING, LIST_KEYS, structural_schema
from forestay.cli.command_reference import command_reference
from forestay.cli.main import app
from forestay.server.kinds import all_kinds

PAGE = Path("docs/reference.md")
COMMANDS_PAGE = Path("docs/commands.md")

_INTRODUCTION = f"""\
# API reference

<!-- Written by `python -m forestay.cli.reference`. To change it, change the models in api/. -->

Every kind has `apiVersion: {API_VERSION}`. `kubectl explain` shows the same descriptions.
A field marked *required* must be set whenever the object that holds it is.
Server-side apply merges a keyed list item by item, and replaces any other list whole.
"""

_Row = tuple[str, str, str, str]


def reference(kinds: Sequence[Kind]) -> str:
    overview = [
        (f"[{kind.name}](#{kind.name.lower()})", f"`{kind.plural}`", f"`{kind.short_name}`", _scope(kind))
        for kind in kinds
    ]
    blocks = [_INTRODUCTION, _table(("Kind", "Resource", "Short name", "Scope"), overview)]
    described: dict[str, str] = {}
    for kind in kinds:
        schema = structural_schema(kind.model)
        blocks += [f"## {kind.name}\n", f"{schema['description']}\n"]
        for part in ("spec", "status"):
            rows = list(_rows(schema["properties"][part], "", f"{kind.name} `{part}", described))
            blocks += [f"### {kind.name} {part}\n", _table(("Field", "Type", "Default", "Description"), rows)]
    return "\n".join(blocks)


def _scope(kind: Kind) -> str:
    return "namespace" if kind.namespaced else "cluster"


def _table(header: _Row, rows: Sequence[_Row]) -> str:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in (header, ["---"] * 4, *rows)]
    return "".join(f"| {line} |\n" for line in lines)


def _rows(schema: Json, prefix: str, place: str, described: dict[str, str]) -> Iterator[_Row]:
    """An object whose fields were listed before points there. `described` remembers where."""
    for name, field in schema["properties"].items():
        path = prefix + name
        inner, suffix = _innermost(field)
        shape = json.dumps([inner.get("properties"), inner.get("required")])
        earlier = described.get(shape)
        description = field["description"] + (f" Fields as in {earlier}." if earlier else "")
        yield f"`{path}`", _type(field), _default(field, name in schema.get("required", ())), description
        if inner.get("properties") and not earlier:
            if len(inner["properties"]) > 1:
                described[shape] = f"{place}.{path}`"
            yield from _rows(inner, f"{path}{suffix}.", place, described)


def _innermost(field: Json) -> tuple[Json, str]:
    for key, mark in (("items", "[]"), ("additionalProperties", ".*")):
        if key in field:
            inner, suffix = _innermost(field[key])
            return inner, mark + suffix
    return field, ""


def _type(field: Json) -> str:
    if "enum" in field:
        return ", ".join(_code(value) for value in field["enum"])
    if "items" in field:
        keys = ", ".join(f"`{key}`" for key in field.get(LIST_KEYS, ()))
        return f"list keyed by {keys}" if keys else f"list of {_type(field['items'])}"
    if "additionalProperties" in field:
        return f"map of {_type(field['additionalProperties'])}"
    if field.get(INT_OR_STRING):
        return "integer or string"
    if field.get(FREE_FORM):
        return f"any {field.get('type', 'value')}"
    bounds = (("minimum", ">", "≥"), ("maximum", "<", "≤"))
    return str(field["type"]) + "".join(
        f" {exclusive if field.get(f'exclusive{bound.title()}') else inclusive} {field[bound]}"
        for bound, exclusive, inclusive in bounds
        if bound in field
    )


def _default(field: Json, required: bool) -> str:
    if required:
        return "*required*"
    return _code(field["default"]) if "default" in field else ""


def _code(value: object) -> str:
    return f"`{value if isinstance(value, str) and value else json.dumps(value)}`"


if __name__ == "__main__":
    PAGE.write_text(reference(all_kinds()), encoding="utf-8")
    COMMANDS_PAGE.write_text(command_reference(app), encoding="utf-8")
    print(f"Wrote {PAGE} and {COMMANDS_PAGE}")
