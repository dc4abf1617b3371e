"""An object of another tool, which remembers what was read of it. The rest is what an import loses."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from forestay.cli.client.input_files import Given

T = TypeVar("T")

Steps = tuple[str | int, ...]

_TYPE_NAMES = {
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    list: "a list",
    dict: "a mapping",
}
_UNKNOWN = "Forestay has no counterpart"


class Unconvertible(Exception):
    """No Application can be made, and the message says why."""


class Loss(NamedTuple):
    advice: str
    is_risky: bool = False
    """Whether the Application could write something else than what runs."""
    is_general: bool = False
    """Whether it holds for every Application, so that the import of a repository says it only once."""


class Note(NamedTuple):
    field: str
    loss: Loss


class Original:
    """Reads the fields under one place in the object. Paths have dots between their steps."""

    def __init__(self, given: Given, namespace: str, *, is_source: bool = False) -> None:
        self.given = given
        self.namespace = given.namespace(namespace)
        self.notes: list[Note] = []
        self._label = f"{self}: " if is_source else ""
        self._taken: set[Steps] = set()

    def __str__(self) -> str:
        return f"{self.given.kind[1]} {self.namespace}/{self.given.name}"

    @property
    def spec(self) -> Part:
        return Part(self, ("spec",))

    @property
    def metadata(self) -> Part:
        return Part(self, ("metadata",))

    @property
    def status(self) -> Part:
        return Part(self, ("status",))

    def name_of(self, steps: Steps) -> str:
        return (
            self._label + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)[1:]
        )

    def mark(self, steps: Steps) -> None:
        self._taken.add(steps)

    def losses(self, known: Mapping[str, Loss]) -> Iterator[Note]:
        """Every field of spec that was not taken. `known` goes by the end of a path, and the longest wins."""
        yield from self.notes
        for steps in self._untaken(("spec",), self.given.body.get("spec")):
            names = [step for step in steps if isinstance(step, str)]
            tails = (".".join(names[start:]) for start in range(len(names)))
            loss = next((known[tail] for tail in tails if tail in known), Loss(_UNKNOWN, is_risky=True))
            yield Note(self.name_of(steps), loss)

    def _untaken(self, steps: Steps, value: Any) -> Iterator[Steps]:
        if steps in self._taken or not (value or type(value) is int):
            return
        is_opened = any(taken[: len(steps)] == steps for taken in self._taken)
        if not (is_opened and isinstance(value, dict | list)):
            yield steps
            return
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from self._untaken((*steps, step), inner)


class Part:
    def __init__(self, whole: Original, steps: Steps) -> None:
        self._whole = whole
        self._steps = steps

    def __truediv__(self, path: str | int) -> Part:
        more = [path] if isinstance(path, int) else path.split(".")
        return Part(self._whole, (*self._steps, *more))

    def __str__(self) -> str:
        return self._whole.name_of(self._steps)

    def peek(self, kind: type[T]) -> T | None:
        """The value, without counting it as carried over."""
        value: Any = self._whole.given.body
        for depth, step in enumerate(self._steps):
            if not isinstance(value, holder := list if isinstance(step, int) else dict):
                raise Unconvertible(
                    f"{self._whole.name_of(self._steps[:depth])} must be {_TYPE_NAMES[holder]}"
                )
            value = value.get(step) if isinstance(value, dict) else next(iter(value[int(step) :]), None)
            if value is None:
                return None
        if type(value) is not kind:
            advice = "; quote it" if kind is str and not isinstance(value, dict | list) else ""
            raise Unconvertible(f"{self} must be {_TYPE_NAMES[kind]}{advice}")
        return value

    def take(self, kind: type[T]) -> T | None:
        self._whole.mark(self._steps)
        return self.peek(kind)

    def text(self, path: str) -> str:
        return (self / path).take(str) or ""

    def flag(self, path: str) -> bool:
        return bool((self / path).take(bool))

    def required(self, path: str) -> str:
        if not (text := self.text(path)):
            raise Unconvertible(f"{self / path} is missing")
        return text

    def items(self, path: str) -> list[Part]:
        return [self / path / index for index in range(len((self / path).peek(list) or ()))]

    def take_if(self, path: str, *values: object) -> None:
        """With one of these values, the field asks for what Forestay does anyway."""
        part = self / path
        self._whole.mark((*part._steps[:-1], ""))  # so that its siblings are listed one by one
        if part.peek(type(values[0])) in values:
            self._whole.mark(part._steps)

    def lose(self, advice: str, *, is_risky: bool = False, is_general: bool = False) -> None:
        self._whole.mark(self._steps)
        self._whole.notes.append(Note(str(self), Loss(advice, is_risky, is_general)))
