"""What stands between a file's bytes and the tool that reads it: decryption, and variables."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.text import as_utf8
from forestay.delivery.failures import Failure, Stalled
from forestay.delivery.render.secret_leaves import with_leaves
from forestay.delivery.render.sops_and_lfs import has_ciphertext
from forestay.delivery.render.variables.expressions import VariableError
from forestay.delivery.render.variables.substitution import Variables
from forestay.delivery.sources.paths import printable
from forestay.kube.offload import Arguments, Result

_VARIABLE_ADVICE = "set it in source.variables, give it a default, or write $${ for the text itself"


class Sealed(NamedTuple):
    """A file that holds SOPS ciphertext."""

    name: str
    data: bytes


@dataclass(repr=False)
class Inputs:
    """A worker gets a copy. It cannot run sops, so it notes what it met, and is run again with the text."""

    variables: Variables | None = None
    decrypts: bool = False
    opened: dict[Sealed, bytes] = field(default_factory=dict)
    wanted: list[Sealed] = field(default_factory=list)

    def decrypted(self, data: bytes, name: str) -> bytes:
        if not (self.decrypts and has_ciphertext(as_utf8(data))):
            return data
        if (sealed := Sealed(name, data)) not in self.opened:
            self.wanted.append(sealed)
        return self.opened.get(sealed, b"")

    def yaml(self, data: bytes, name: str) -> bytes:
        """The file as it is to be parsed. What comes of it must go through `substituted`."""
        plain = self.decrypted(data, name)
        return self.marked(plain, has_its_quotes=plain == data)

    def marked(self, data: bytes, has_its_quotes: bool = True) -> bytes:
        """sops writes a file anew, and drops every quote that YAML does not need."""
        return self.variables.mark_bare(data, has_its_quotes) if self.variables else data

    def substituted(self, value: Any, name: str, *, is_object: bool = False) -> Any:
        if not (variables := self.variables):
            return value
        try:
            return variables.substitute_object(value) if is_object else variables.substitute(value)
        except VariableError as error:
            message = printable(f"{name}: {error}; {_VARIABLE_ADVICE}")
            raise Stalled(Reason.INVALID_MANIFEST, message) from None


def attempt(
    function: Callable[[*Arguments, Inputs, Limits], Result],
    arguments: tuple[*Arguments],
    inputs: Inputs,
    limits: Limits,
) -> tuple[list[Result], list[Sealed], set[str]]:
    """Gives the result unless files must first be decrypted, those files, and the strings to mask."""
    known = set(inputs.variables.secret_strings) if inputs.variables else set()
    try:
        result = function(*arguments, inputs, limits)
    except Failure:
        if not inputs.wanted:  # or else it may have failed for lack of their text
            raise
    if inputs.wanted:
        return [], list(dict.fromkeys(inputs.wanted)), set()
    found = inputs.variables.secret_strings - known if inputs.variables else set()
    return [result], [], with_leaves(found, limits)
