"""One original of the repository, and all that the import learns about it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import StrEnum

from forestay.api.model import Json
from forestay.cli.client.input_files import Given
from forestay.cli.importing.argo import APPLICATION_SET
from forestay.cli.importing.conversion import Place
from forestay.cli.importing.draft import Draft
from forestay.cli.importing.original import Loss, Note
from forestay.cli.importing.repository.materials import Local

MADE_UP = "isMadeUp"
"""Marks an original that the import invents, only to find the originals in a chart or kustomization."""


class Verdict(StrEnum):
    WHOLE = "whole"
    SAME_OBJECTS = "same objects"
    """It renders the same, and behaves differently or needs a step."""
    NOT_NEEDED = "not needed"
    """It holds only objects of the old tool, so no Application takes its place."""
    NOT_COMPARED = "not compared"
    DIFFERS = "differs"
    REFUSED = "refused"


@dataclass(eq=False)
class Entry:
    given: Given
    parent: Entry | None = None
    part: int = 0
    """For an original that is split by its sources, which one this is."""
    draft: Draft | None = None
    local: Local | None = None
    theirs: list[Json] | None = None
    """What the old tool renders, without its own objects. None if that could not be had."""
    render_again: Callable[[], Awaitable[list[Json]]] | None = None
    """For a chart, whose generated values show by differing from one render to the next."""
    children: list[Entry] = field(default_factory=list)
    stand_ins: dict[str, str] = field(default_factory=dict)
    """Variables whose values are not known here, with what both tools are given in their place."""
    inherited: Json = field(default_factory=dict)
    """Fields of the spec as they are written, whose variables the Application goes on filling in."""
    unset: set[str] = field(default_factory=set)
    """The variables in those that nothing sets."""
    follows: list[str] = field(default_factory=list)
    """What the results of an ApplicationSet change with: `folders`, `files` or `clusters`."""
    open_range: str = ""
    """The chart's version, if that is a range which could not be pinned."""
    place: Place | None = None
    result: Json | None = None
    """The Application or Sync."""
    app_set: Json | None = None
    """For an ApplicationSet that became a Sync, the content of its file."""
    listed: str = ""
    """For an ApplicationSet that became a Sync, the repository that holds its file."""
    fetched: list[str] = field(default_factory=list)
    refs: set[tuple[str, ...]] = field(default_factory=set)
    """The group, kind, namespace and name of each object that the result writes."""
    objects: int = 0
    """How many objects were found equal."""
    is_held_back: bool = False
    """Whether `automated` was left off, though the original has it."""
    refusal: str = ""
    doubts: list[str] = field(default_factory=list)
    """Why the comparison is missing or incomplete."""
    differences: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.given.kind[1], self.namespace, self.given.name

    @property
    def namespace(self) -> str:
        return self.given.namespace("default")

    @property
    def spec(self) -> Json:
        spec = self.given.body.get("spec")
        return spec if isinstance(spec, dict) else {}

    @property
    def is_delivered(self) -> bool:
        """Whether an Application takes its place."""
        return bool(self.draft) and not self.refusal and self.theirs != [] and MADE_UP not in self.given.body

    def __str__(self) -> str:
        return "{} {}/{}".format(*self.key) + (f", source {self.part}" if self.part else "")

    def note(self, about: str, advice: str, *, is_risky: bool = False) -> None:
        if (note := Note(about, Loss(advice, is_risky))) not in self.notes:
            self.notes.append(note)

    @property
    def verdict(self) -> Verdict:
        if self.refusal:
            return Verdict.REFUSED
        if self.differences:
            return Verdict.DIFFERS
        if self.doubts:
            return Verdict.NOT_COMPARED
        if not (self.result or self.given.kind == APPLICATION_SET):
            return Verdict.NOT_NEEDED
        return Verdict.SAME_OBJECTS if self.notes or self.steps else Verdict.WHOLE
