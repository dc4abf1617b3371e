"""What an unquoted YAML scalar means to the Go library behind kubectl, Helm and Kustomize."""

import math
import re
import struct
from decimal import Decimal

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    spelling: meaning
    for meaning, words in (
        (True, ("y", "yes", "on", "true")),
        (False, ("n", "no", "off", "false")),
        (None, ("", "~", "null")),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_WORDS |= dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan)
_WORDS |= {sign + word: float(f"{sign}inf") for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF")}

_INTEGER = re.compile(
    r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})"
)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_FRACTION = re.compile(r"\.[0-9]+(?:_[0-9]+)*(?:[eE][-+]?[0-9]+(?:_[0-9]+)*)?")


class Unquoted(str):
    """A scalar as it was written, which `resolve` may yet make something else of."""

    __slots__ = ()


def resolve(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or (text[0] == "." and not _FRACTION.fullmatch(text)):
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        whole = int(digits, 8 if match["octal"] else 0)
        if -(2**63) <= whole < (2**63 if text[0] == "+" else 2**64):
            return whole
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return number
    return text


def as_json_number(number: int | float) -> int | float:
    """Kubernetes holds a whole number as an int64 where it fits, and everything else as a float."""
    if isinstance(number, float):
        if not math.isfinite(number):
            raise ValueError("JSON has no infinity or NaN; quote the value")
        if not number.is_integer():
            return number
        number = int(Decimal(repr(number)))
    return number if -(2**63) <= number < 2**63 else float(number)


def as_json_key(key: object) -> str:
    if isinstance(key, str):
        return key
    if isinstance(key, bool):
        return str(key).lower()
    if isinstance(key, int) and key < 2**63:
        return str(key)
    if isinstance(key, float) and abs(key) < 3e38:
        return _shortest_float32(key)
    raise ValueError("this cannot be a key in JSON; quote it")


def _shortest_float32(number: float) -> str:
    packed = struct.pack("f", number)
    spellings = (f"{struct.unpack('f', packed)[0]:.{digits}e}" for digits in range(9))
    shortest = next(text for text in spellings if struct.pack("f", float(text)) == packed)
    return f"{Decimal(shortest):f}" if -4 <= int(shortest.partition("e")[2]) < 6 else shortest
