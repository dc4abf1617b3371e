"""Expand `${NAME}` and its other forms in one string, as Flux's envsubst does.

Where that differs from a shell, Flux decides, since repositories were written against it: `$NAME` is plain
text, `$$` is always one `$`, a pattern to replace is literal, and every form of default also replaces an
empty value.
"""

import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

_OPERATOR = r":?[-=?+]|:|,,?|\^\^?|/[/#%]?|##?|%%?|"
_DEFAULTS = frozenset(colon + sign for colon in ("", ":") for sign in "-=?+")
_NUMBER = re.compile(r"[-+]?[0-9]{1,18}")
_DEEPEST = 50
_CASES: dict[str, Callable[[str], str]] = {
    "": str,
    "^": lambda value: value[:1].upper() + value[1:],
    "^^": str.upper,
    ",": lambda value: value[:1].lower() + value[1:],
    ",,": str.lower,
}

Observer = Callable[[str, str], None]
"""Is told each variable that is read, and what its expression made of it."""


class VariableError(ValueError):
    """The message quotes nothing of the text but a variable's name."""


class UnsetVariable(VariableError):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name

    def __str__(self) -> str:
        return f"the variable {self.name[:100]} is not set"


class _Expression(NamedTuple):
    name: str
    operator: str
    arguments: "list[list[str | _Expression]]"


_Parts = list[str | _Expression]


def expand(
    text: str, values: Mapping[str, str], observer: Observer | None = None, names: str = r"\w+"
) -> str:
    """Raises VariableError. A value is never expanded in its turn."""
    return _join(_Parser(text, names).parts("", ("$$",)), values, observer) if "$" in text else text


class _Parser:
    def __init__(self, text: str, names: str) -> None:
        self._head = re.compile(f"(#?)({names})({_OPERATOR})")
        self._text = text
        self._at = 0

    def parts(self, until: str, escapes: tuple[str, ...] = (), depth: int = 0) -> _Parts:
        """Read up to one of the characters in `until`. An escape stands for its second character."""
        special = re.compile("|".join(map(re.escape, (*escapes, "${", *until))))
        parts: _Parts = []
        while found := special.search(self._text, self._at):
            parts.append(self._text[self._at : found.start()])
            if found[0] in escapes:
                self._at = found.end()
                parts.append(found[0][1])
            elif found[0] == "${":
                self._at = found.end()
                parts.append(self._expression(depth + 1))
            else:
                self._at = found.start()
                return parts
        if until:
            raise _malformed()
        return [*parts, self._text[self._at :]]

    def _expression(self, depth: int) -> _Expression:
        head = self._head.match(self._text, self._at)
        if not head or (head[1] and head[3]) or depth > _DEEPEST:
            raise _malformed()
        self._at, operator, arguments = head.end(), head[3], []
        if operator.startswith("/"):
            escapes = ("$$", "\\/", "\\\\")
            arguments.append(self.parts("/", escapes, depth))
            while self._take("/"):
                pass
            arguments.append(self.parts("}", escapes, depth))
        elif operator == ":":
            arguments.append(self.parts(":}", (), depth))
            if self._take(":"):
                arguments.append(self.parts("}", (), depth))
        elif operator not in _CASES:
            arguments.append(self.parts("}", (), depth))
        if not self._take("}"):
            raise _malformed()
        return _Expression(head[2], "length" if head[1] else operator, arguments)

    def _take(self, character: str) -> bool:
        found = self._text.startswith(character, self._at)
        self._at += found
        return found


def _malformed() -> VariableError:
    return VariableError("a `${` starts no expression that is known")


def _join(parts: _Parts, values: Mapping[str, str], observer: Observer | None) -> str:
    return "".join(part if isinstance(part, str) else _evaluate(part, values, observer) for part in parts)


def _evaluate(expression: _Expression, values: Mapping[str, str], observer: Observer | None) -> str:
    name, operator, arguments = expression
    value = values.get(name)
    if operator in _DEFAULTS:
        if not value:
            return _join(arguments[0], values, observer)
        result = value
    elif value is None:
        raise UnsetVariable(name)
    else:
        result = _operate(value, operator, [_join(each, values, observer) for each in arguments])
    if observer:
        observer(name, result)
    return result


def _operate(value: str, operator: str, arguments: list[str]) -> str:
    if operator in _CASES:
        return _CASES[operator](value)
    if operator == "length":
        return str(len(value.encode()))
    if operator == ":":
        return _slice(value, arguments)
    if operator.startswith("/"):
        return _replace(value, operator, *arguments)
    sizes = range(1, len(value) + 1)
    pattern = re.sub(r"\\(.)", lambda found: f"[{found[1]}]", arguments[0].replace("[^", "[!"))
    for size in sizes if len(operator) == 1 else reversed(sizes):
        cut, rest = (value[:size], value[size:]) if "#" in operator else (value[-size:], value[:-size])
        if fnmatchcase(cut, pattern):
            return rest
    return value


def _slice(value: str, arguments: list[str]) -> str:
    if not all(map(_NUMBER.fullmatch, arguments)):
        return value
    rest = value.encode()[int(arguments[0]) :]
    return (rest[: int(arguments[1])] if arguments[1:] else rest).decode(errors="replace")


def _replace(value: str, operator: str, old: str, new: str) -> str:
    if operator == "/#":
        return new + value.removeprefix(old) if new and value.startswith(old) else value
    if operator == "/%":
        return value.removesuffix(old) + new if new and value.endswith(old) else value
    return value.replace(old, new, 1 if operator == "/" else -1)
