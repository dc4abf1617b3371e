"""Substitute variables in parsed values, so that a value can never add a key or a document.

Parsing loses whether a scalar was quoted, and so does Kustomize. So `mark_bare` first appends a mark to each
unquoted scalar that will not come out as the plain text of its expansion, and `substitute` takes the marks
off again. No other scalar is touched, so names, patch targets and generated hashes are what Flux gets.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson
import yaml

from forestay.api.text import decode_text
from forestay.delivery.masking import strings_in, words_around
from forestay.delivery.render.variables.expressions import UnsetVariable, VariableError, expand
from forestay.kube.objects import dig
from forestay.kube.yaml_scalars import Scalar, as_json_number, resolve

SWITCH = "kustomize.toolkit.fluxcd.io/substitute"
_BARE = "__forestay_bare__"
_DOLLAR = "__forestay_dollar__"
_QUOTED = re.compile(r"\"([^\"\\]*)\"|'([^']*)'")


@dataclass
class Variables:
    values: Mapping[str, str]
    secret_names: frozenset[str] = frozenset()
    secret_strings: set[str] = field(default_factory=set)
    """What must be masked. Substituting adds whatever it makes of these, or of a secret variable."""

    def mark_bare(self, data: bytes, has_its_quotes: bool = True) -> bytes:
        """Prepare YAML for `substitute`. What cannot be parsed is left for its reader to report."""
        try:
            text = decode_text(data, "strict")
        except UnicodeDecodeError:
            text = decode_text(data)
        ends = list(self._ends_of_typed(text, has_its_quotes)) if "${" in text else []
        pieces = (text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
        return _BARE.join(pieces).encode() if ends else data

    def mark_unquoted(self, value: Any) -> Any:
        """Prepare values whose quoting is lost, such as a spec's. Only what JSON would write gets a type."""
        if isinstance(value, dict):
            return {key: self.mark_unquoted(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.mark_unquoted(item) for item in value]
        if isinstance(value, str) and "${" in value:
            with suppress(VariableError):
                if _is_json_literal(expand(value, self.values)):
                    return value + _BARE
        return value

    def substitute(self, value: Any, path: str = "") -> Any:
        """A copy with its keys and strings expanded. Raises VariableError, which names the field."""
        if isinstance(value, list):
            return [self.substitute(item, f"{path}[{index}]") for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return self._scalar(value, path) if isinstance(value, str) else value
        result = {}
        for key, item in value.items():
            place = f"{path}.{without_marks(key)}".removeprefix(".")
            if (name := self._scalar(key.replace(_BARE, ""), place)) in result:
                raise VariableError(f"{place[:200]}: this key becomes the same as another")
            result[name] = self.substitute(item, place)
        return result

    def substitute_object(self, body: Any) -> Any:
        """Like `substitute`, unless Flux's label or annotation switches the object off."""
        if any(dig(body, "metadata", part, SWITCH) == "disabled" for part in ("labels", "annotations")):
            return orjson.loads(without_marks(orjson.dumps(body).decode()))
        return self.substitute(body)

    def _ends_of_typed(self, text: str, has_its_quotes: bool) -> Iterator[int]:
        with suppress(yaml.YAMLError):
            events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
            for event in events:
                is_bare = hasattr(event, "value") and event.implicit[0] and not event.tag
                if is_bare and "${" in event.value:
                    with suppress(VariableError):  # the object may yet be switched off, or patched
                        expanded = expand(event.value, self.values)
                        if _as_bare(expanded) != expanded if has_its_quotes else _is_json_literal(expanded):
                            yield event.end_mark.index

    def _scalar(self, written: str, path: str) -> Scalar:
        text = written.replace(_BARE, "")
        if "$" not in text:
            return without_marks(text)
        holds_secret = any("$" in secret and secret in text for secret in self.secret_strings)
        from_secrets: list[str] = []

        def observe(name: str, result: str) -> None:
            if name in self.secret_names:
                from_secrets.extend((self.values[name], result))

        try:
            expanded = expand(text.replace(_DOLLAR, "$$"), self.values, observe)
        except VariableError as error:
            is_named = holds_secret and isinstance(error, UnsetVariable)
            problem = "a variable in this secret value is not set" if is_named else error
            raise VariableError(f"{path[:200]}: {problem}") from None
        result = _as_bare(expanded) if written.endswith(_BARE) else expanded
        self.secret_strings.update(from_secrets)
        for secret in from_secrets:
            self.secret_strings.update(words_around(secret, expanded))
        if holds_secret or (from_secrets and result != expanded):
            self.secret_strings.update(strings_in(result))
        return result


def shielded(data: bytes) -> bytes:
    """Keep `substitute` from reading a chart's output, whose scripts have a use of their own for `$`."""
    return data.replace(b"$", _DOLLAR.encode())


def without_marks(text: str) -> str:
    return text.replace(_BARE, "").replace(_DOLLAR, "$")


def _is_json_literal(text: str) -> bool:
    typed = _as_bare(text)
    return typed is not None and not isinstance(typed, str) and orjson.dumps(typed) == text.encode()


def _as_bare(text: str) -> Scalar:
    """What YAML makes of a scalar. Flux's manual has people put the quotes into variables."""
    if quoted := _QUOTED.fullmatch(text):
        return quoted[1] or quoted[2] or ""
    value = resolve(text)
    try:
        return as_json_number(value) if isinstance(value, float) or type(value) is int else value
    except ValueError:
        return text
