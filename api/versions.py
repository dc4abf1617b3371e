"""The versions of modules: image tags and chart versions, which need not be semantic versions."""

import re
from typing import Annotated

from forestay.api.scalars import matching

_VERSION = r"[A-Za-z0-9_][A-Za-z0-9_.+-]*"
_ADVICE = "a version such as \"2.3.1\", of letters, digits, '.', '_', '+' and '-'"
_NUMBERED = re.compile(r"v?([0-9]+(?:\.[0-9]+)*)([^+]*)(?:\+.*)?")
_PART = re.compile(r"[0-9]+|[A-Za-z]+")
# `git describe` puts a `g` before the hash. Digits after a dot are part of a number, however many they are.
_HASH = re.compile(
    r"(?:^v?|[-_.])g?(?=[0-9]*[a-f])[0-9a-f]{6,}(?![^-_.])"
    r"|(?:^|[-_](?:g|(?:sha|git)\.?)?)(?P<digits>[0-9]{7,})(?![^-_.])",
    re.IGNORECASE,
)
# A date with or without a time of day, or the seconds since 1970.
_TIME = re.compile(r"20[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])[0-9]{0,6}|1[5-9][0-9]{8}")

Version = Annotated[str, matching(_VERSION, 128, _ADVICE)]
"""Strict models refuse a number in its place, with the advice to quote it."""
VersionOrEmpty = Annotated[str, matching(f"({_VERSION})?", 128, _ADVICE)]

VersionKey = tuple[tuple[int, ...], bool, tuple[tuple[bool, int, str], ...]]


def version_key(version: str) -> VersionKey:
    """Sorts part by part. A `v`, trailing zeros and `+build` do not count, and a suffix is a pre-release.

    A tag without numbers, such as `latest`, sorts first.
    """
    numbered = _NUMBERED.fullmatch(version)
    if not numbered:
        return (-1,), False, _parts(version)
    numbers = [int(number) for number in numbered[1].split(".")]
    while len(numbers) > 1 and numbers[-1] == 0:
        numbers.pop()
    return tuple(numbers), not numbered[2], _parts(numbered[2])


def is_lower(version: str, than: str) -> bool:
    """False where nothing says which came first.

    That is so for a tag without numbers, and for tags that first differ where one has a commit hash.
    """
    stems = [_before_hash(each) for each in (version, than)]
    if not all(_NUMBERED.fullmatch(stem) for stem, _ in stems):
        return False
    keys = [version_key(stem) for stem, _ in stems]
    known = [len(key[2]) for key, (_, has_hash) in zip(keys, stems, strict=True) if has_hash]
    first, second = (
        (numbers, is_release and not has_hash, suffix[: min(known, default=None)])
        for (numbers, is_release, suffix), (_, has_hash) in zip(keys, stems, strict=True)
    )
    return first < second


def _before_hash(version: str) -> tuple[str, bool]:
    """The part of a tag before its first commit hash, and whether it has one."""
    version = version.partition("+")[0]
    for found in _HASH.finditer(version):
        if not (found["digits"] and _TIME.fullmatch(found["digits"])):
            return version[: found.start()], True
    return version, False


def _parts(text: str) -> tuple[tuple[bool, int, str], ...]:
    return tuple(
        (False, int(part), "") if part.isdigit() else (True, 0, part) for part in _PART.findall(text)
    )
