"""Strings with a grammar of their own."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator

_UNIT_SECONDS = {"h": 3600, "ms": 0.001, "m": 60, "s": 1}
_DURATION_PART = re.compile(r"([0-9]{1,6}(?:\.[0-9]{1,6})?)(h|ms|m|s)")
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"


@lru_cache(maxsize=256)
def seconds(duration: str) -> float:
    if not duration or _DURATION_PART.sub("", duration):
        raise ValueError('must be a duration with a unit, such as "90s" or "1h30m"')
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in _DURATION_PART.findall(duration))


def checked_by(check: Callable[[str], object]) -> AfterValidator:
    """Refuse what `check` raises ValueError for, and keep the rest as written."""

    def validate(text: str) -> str:
        check(text)
        return text

    return AfterValidator(validate)


def matching(pattern: str, longest: int, advice: str) -> AfterValidator:
    compiled = re.compile(pattern)

    def check(text: str) -> None:
        if len(text) > longest or not compiled.fullmatch(text):
            raise ValueError(f"must be {advice}, and at most {longest} characters")

    return checked_by(check)


Duration = Annotated[str, checked_by(seconds)]
NamespaceName = Annotated[
    str, matching(_DNS_LABEL, 63, "lower-case letters, digits and '-', with a letter or digit at each end")
]
ObjectName = Annotated[
    str,
    matching(
        rf"{_DNS_LABEL}(\.{_DNS_LABEL})*",
        253,
        "lower-case letters, digits, '-' and '.', with a letter or digit at each end",
    ),
]
