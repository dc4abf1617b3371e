"""Set one of a chart's values as `helm --set` does."""

import re
from typing import Any, NamedTuple

from forestay.api.plain_json import Json

_STEP = re.compile(r"((?:\\.|[^\\.\[])+)((?:\[[0-9]{1,4}\])*)(?:\.(?=.)|\Z)", re.DOTALL)
_WORDS = {"true": True, "false": False, "null": None}


class Parameter(NamedTuple):
    steps: tuple[str | int, ...]
    value: Any

    def set_in(self, values: Json) -> None:
        holder: Any = values
        for step, following in zip(self.steps, (*self.steps[1:], None), strict=True):
            if isinstance(step, int):
                holder += [None] * (step + 1 - len(holder))
            if following is None:
                holder[step] = self.value
                return
            wanted = list if isinstance(following, int) else dict
            if not isinstance(holder[step] if isinstance(step, int) else holder.get(step), wanted):
                holder[step] = wanted()
            holder = holder[step]


def steps_of(name: str) -> tuple[str | int, ...]:
    """Raises ValueError unless the name has the form `a.b[0].c`."""
    steps: list[str | int] = []
    at = 0
    while at < len(name) or not steps:
        if not (found := _STEP.match(name, at)):
            raise ValueError("a parameter's name must have the form a.b[0].c")
        steps += [_unescaped(found[1]), *map(int, re.findall("[0-9]+", found[2]))]
        at = found.end()
    return tuple(steps)


def at_path(path: str, text: str) -> Parameter:
    """One value from a Secret or ConfigMap. As under Flux, quotes around it keep it a string."""
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return Parameter(steps_of(path), value_of(text.strip("'\"") if is_quoted else text, is_quoted))


def value_of(text: str, is_string: bool) -> Any:
    if text.startswith("{") and text.endswith("}"):
        return [_scalar(each, is_string) for each in re.split(r"(?<!\\),", text[1:-1])]
    return _scalar(text, is_string)


def _scalar(written: str, is_string: bool) -> Any:
    text = _unescaped(written)
    if is_string:
        return text
    if re.fullmatch("0|[-+][0-9]{1,19}|[1-9][0-9]{0,18}", text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return _WORDS.get(text.lower(), text)


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)
