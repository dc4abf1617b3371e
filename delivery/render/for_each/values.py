"""The values of one result, and an entry with its references to them filled in.

An entry has a schema, so most fields need no quotes to keep their type: a folder called `123` is still a
name, and `version: 1.10` is still 1.10. Quoting decides only where anything goes, as in a chart's values.
"""

import difflib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from forestay.api.model import Json
from forestay.delivery.render.variables.expressions import UnsetVariable, VariableError, expand
from forestay.kube.yaml_scalars import Unquoted, as_json_key, as_json_number, resolve

# Dots lead into nested values, and the key of a label may have a prefix. A dash is part of a name, or a
# missing `${labels.app-tier}` would be read as `${labels.app}` with the default "tier".
_NAME = r"[\w-]+(?:\.[\w.-]+(?:/[\w.-]+)?)?"
_WHOLE = re.compile(rf"\$\{{({_NAME})(?::[-=].*)?\}}", re.DOTALL)
VARIABLES = "source.variables"
"""It gives values as a listing does, and any listing wins over it."""


def flattened(values: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value at any depth, by its dotted name. The items of a list are named by their index."""
    for key, value in values.items() if isinstance(values, dict) else enumerate(values):
        yield f"{prefix}{key}", value
        if isinstance(value, dict | list):
            yield from flattened(value, f"{prefix}{key}.")


def typed(value: Any) -> Any:
    """What YAML makes of a value that was read as it is written."""
    if isinstance(value, dict):
        return {as_json_key(typed(key)): typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    meant = resolve(str(value))
    return as_json_number(meant) if type(meant) in (int, float) else meant  # type: ignore[arg-type]


class Values(Mapping[str, str]):
    """As a mapping, it gives each value as text."""

    def __init__(self, given: Mapping[str, Mapping[str, Any]], label: str = "") -> None:
        """`given` has the values of each listing, under that listing's name."""
        self._given = given
        self.label = label
        """Tells this result from the others, in a message."""

    def with_item(self, listing: str, label: str, values: Mapping[str, Any]) -> "Values":
        return Values({**self._given, listing: values}, f"{self.label} and {label}" if self.label else label)

    def __iter__(self) -> Iterator[str]:
        return iter({name: None for values in self._given.values() for name in values})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> str:
        value = self._as_written(name)
        if isinstance(value, dict | list):
            raise VariableError(f"${{{name}}} is a list or a mapping, so it cannot be part of a text")
        return "" if typed(value) is None else str(value)

    def _as_written(self, name: str) -> Any:
        givers = [listing for listing, values in self._given.items() if name in values]
        givers = [each for each in givers if each != VARIABLES] or givers
        if len(givers) > 1:
            raise VariableError(f"both {' and '.join(givers)} give ${{{name}}}; rename one of them")
        if not givers:
            raise KeyError(name)
        return self._given[givers[0]][name]

    def fill(self, written: Any, schema: Json, field: str) -> Any:
        """A copy with each reference replaced. Raises VariableError, which names the field."""
        if isinstance(written, list):
            items = schema.get("items", {})
            return [self.fill(item, items, f"{field}[{index}]") for index, item in enumerate(written)]
        if not isinstance(written, dict):
            return self._scalar(written, schema.get("type"), field)
        filled = {}
        for key, item in written.items():
            place = f"{field}.{key[:100]}".lstrip(".")
            name = as_json_key(self._scalar(key, "string", place))
            if name in filled:
                raise VariableError(f"{place}: this key becomes the same as another")
            inner = schema.get("properties", {}).get(name) or schema.get("additionalProperties") or {}
            filled[name] = self.fill(item, inner, place)
        return filled

    def _scalar(self, written: Any, wanted: str | None, field: str) -> Any:
        try:
            if not isinstance(written, str) or "$" not in written:
                return typed(written)
            is_text = wanted == "string" or not (wanted or isinstance(written, Unquoted))
            if not is_text and (whole := _WHOLE.fullmatch(written)) and whole[1] in set(self):
                value = self._as_written(whole[1])
                if isinstance(value, dict | list) or (value and not wanted and typed(value) is not None):
                    return typed(value)
            text = expand(str(written), self, names=_NAME)
            return text if is_text else typed(Unquoted(text))
        except UnsetVariable as unset:
            near = difflib.get_close_matches(unset.name[:100], list(self), 1)
            advice = (
                f"did you mean ${{{near[0]}}}?"
                if near
                else f"for the text itself, write $${{{unset.name[:100]}}}"
            )
            giver = " or ".join(
                dict.fromkeys(each if each == VARIABLES else "forEach" for each in self._given)
            )
            raise VariableError(
                f"{field}: {giver or 'forEach'} gives no ${{{unset.name[:100]}}}; {advice}"
            ) from None
        except ValueError as error:
            raise VariableError(f"{field}: {error}") from None
