"""Decode users' files, and keep text from repositories, servers and users from acting on whatever shows it.

An escape sequence can redraw a terminal, and a line break can forge an entry in a log. The log, Events,
status and the command line all spell such characters out with the functions here. Mask secrets first, since
a secret that has been escaped is no longer recognised.
"""

import codecs
import json
import re
from typing import Any

from forestay.api.plain_json import Json

_CONTROLS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
"""Control characters but tab and newline, those that reorder or break a line, and lone surrogates."""


def decode_text(data: bytes, errors: str = "replace") -> str:
    """The text of a file, in UTF-8 or in the UTF-16 that Windows tools write, without a byte order mark."""
    return data.decode(json.detect_encoding(data), errors)


def as_utf8(data: bytes) -> bytes:
    """The file for a program that reads only UTF-8. Invalid UTF-8 is left for that program to report."""
    is_utf8 = json.detect_encoding(data).startswith("utf-8")
    return data.removeprefix(codecs.BOM_UTF8) if is_utf8 else decode_text(data).encode()


def escape_controls(text: str) -> str:
    """Spell out each character that a terminal would obey, as in \\x1b. Doing it twice changes nothing."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_line(text: str) -> str:
    """Spell out line breaks too, for a name or a log entry, which must stay on one line."""
    return escape_controls(text).replace("\n", "\\n")


def escape_json(text: str) -> str:
    """Use JSON's own escapes for what its writers leave raw. A program reads the same value as before."""
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def escape_fields(value: Any, schema: Json) -> Any:
    """Escape the fields that `schema` calls strings. Free-form data, such as Helm values, stays exact."""
    if isinstance(value, str) and schema.get("type") == "string":
        return escape_controls(value)
    if isinstance(value, list) and "items" in schema:
        return [escape_fields(item, schema["items"]) for item in value]
    if isinstance(value, dict) and (fields := schema.get("properties")):
        return {name: escape_fields(item, fields.get(name, {})) for name, item in value.items()}
    return value
