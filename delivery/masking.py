"""Hide strings that came from Secrets, in the forms that templates and error messages give them."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from os.path import commonprefix
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "***"

# A shorter string is hidden only where it is a whole word: "1" must not blot out every number.
_SHORTEST_INSIDE_A_WORD = 6
# Messages cut the values that they quote, to 100 characters or more, so the start of a secret is hidden too.
_SHORTEST_WHEN_CUT = 80
_BASE64_TAIL = re.compile(r"[A-Za-z0-9+/]*={0,2}")
_BASE64_LETTER = re.compile(r"[A-Za-z0-9+/]")
_MOST_TO_SCAN_FOR = 200
_OPENING = 6


class _Parts:
    """A set of substrings to search for. A large set is indexed by prefix, as a Secret may hold thousands."""

    def __init__(self, parts: set[str]) -> None:
        self.all = parts
        self._by_opening: dict[str, list[str]] = {}
        for part in parts if len(parts) > _MOST_TO_SCAN_FOR else ():
            self._by_opening.setdefault(part[:_OPENING], []).append(part)
        self._widths = set(map(len, self._by_opening))

    def within(self, text: str) -> Iterator[str]:
        candidates: Iterable[str] = self.all
        if self._by_opening:
            pieces = (text[start : start + width] for width in self._widths for start in range(len(text)))
            openings = self._by_opening.keys() & pieces
            candidates = (part for opening in openings for part in self._by_opening[opening])
        return filter(text.__contains__, candidates)


class Masker:
    """Masks secrets in text. Reuse an instance, since it first works out every encoding of every secret."""

    def __init__(self, secrets: Iterable[str]) -> None:
        distinct = {secret for secret in secrets if secret.strip()}
        self._forms = _Parts({form for secret in distinct for form in _forms(secret) if form})
        self._long: dict[str, list[str]] = {}
        for form in (each for each in self._forms.all if len(each) > _SHORTEST_WHEN_CUT):
            self._long.setdefault(form[:_SHORTEST_WHEN_CUT], []).append(form)
        self._openings = _Parts(set(self._long))
        self._cores = _Parts({core for secret in distinct for core in _base64_cores(secret.strip())})

    def text(self, text: str) -> str:
        if not self._forms.all:
            return text
        pieces: list[str] = []
        done = 0
        for start, end in sorted(self._spans(text)):
            if start > done or not pieces:
                pieces += [text[done:start], MASK]
            done = max(done, end)
        return "".join(pieces) + text[done:]

    def value(self, value: Any) -> Any:
        """A copy of a JSON value, with its keys, strings and numbers masked."""
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return MASK if type(value) in (int, float) and str(value) in self._forms.all else value

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        for form in self._forms.within(text):
            for start, end in _occurrences(form, text):
                if _stands_out(text, start, end):
                    yield start, end
        for opening in self._openings.within(text):
            for start, _ in _occurrences(opening, text):
                found = ([form, text[start : start + len(form)]] for form in self._long[opening])
                yield start, start + max(len(commonprefix(pair)) for pair in found)  # noqa: RUF071
        for core in self._cores.within(text):
            done = 0
            for start, end in _occurrences(core, text):
                if end > done:  # neighbouring base64 letters hold bits of the secret, so mask them too
                    while start and _BASE64_LETTER.match(text, start - 1):
                        start -= 1
                    tail = _BASE64_TAIL.match(text, end)
                    done = tail.end() if tail else end
                    yield start, done


def mask(text: str, secrets: Iterable[str]) -> str:
    return Masker(secrets).text(text)


def words_around(secret: str, text: str) -> Iterator[str]:
    """The words of `text` in which a secret is too short to be masked by itself."""
    done = 0
    for start, end in _occurrences(secret.strip(), text) if secret.strip() else ():
        if end > done and not _stands_out(text, start, end):
            while text[start - 1 : start].isalnum():
                start -= 1
            done = end
            while text[done : done + 1].isalnum():
                done += 1
            yield text[start:done]


def strings_in(value: Any) -> Iterator[str]:
    """The strings and numbers of a JSON value: what must be masked if it came from a Secret."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
        if isinstance(value, int) and abs(value) >= 10**6:
            # Helm holds it as a float, and prints 1.234567e+06.
            digits, _, exponent = f"{value:.14e}".partition("e")
            yield f"{digits.rstrip('0').rstrip('.')}e{exponent}"


def _stands_out(text: str, start: int, end: int) -> bool:
    inside_a_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
    return end - start >= _SHORTEST_INSIDE_A_WORD or not inside_a_word


def _occurrences(part: str, text: str) -> Iterator[tuple[int, int]]:
    start = text.find(part)
    while start >= 0:
        yield start, start + len(part)
        start = text.find(part, start + 1)


def _forms(secret: str) -> Iterator[str]:
    lines = [line.strip() for line in secret.splitlines()]  # templates indent them one by one
    for text in (secret.strip(), *(line for line in lines if len(line) >= _SHORTEST_INSIDE_A_WORD)):
        quoted = json.dumps(text, ensure_ascii=False)[1:-1]
        as_go_writes_json = re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", quoted)
        yield from (text, quoted, as_go_writes_json, json.dumps(text)[1:-1], text.replace("'", "''"))
        yield from (quote(text, safe=""), quote_plus(text))
    once = base64.b64encode(secret.encode())
    yield from (once.decode(), base64.b64encode(once).decode())


def _base64_cores(secret: str) -> Iterator[str]:
    """Yield what a secret looks like inside a longer base64 text, at each of the three alignments."""
    data = secret.encode()
    if len(data) >= _SHORTEST_INSIDE_A_WORD:
        for shift, skipped in enumerate((0, 2, 3)):
            yield base64.b64encode(bytes(shift) + data).decode()[skipped : (shift + len(data)) * 4 // 3]
