"""Output. Text from a repository or a status stays text: an escape sequence could redraw the screen."""

import json
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import typer

from forestay.api.text import escape_controls, escape_json
from forestay.cli.client.options import Format

_COLOURS = {"red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36, "bold": 1, "dim": 2}


class Styled(NamedTuple):
    text: str
    colour: str | None = None
    """red, green, yellow, blue, cyan, bold or dim."""


Part = str | Styled


def one_line(text: str) -> str:
    return escape_controls(re.sub(r"[ \t]*(?:\r?\n|\t)[ \t\r\n]*", " ", text.rstrip().lstrip("\r\n\t")))


def say(*parts: Part, err: bool = False) -> None:
    """Print the parts as one line, or several if they hold newlines. Only a terminal gets colour."""
    stream = sys.stderr if err else sys.stdout
    coloured = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    line = "".join(
        f"\x1b[{_COLOURS[colour]}m{escape_controls(text)}\x1b[0m"
        if coloured and colour
        else escape_controls(text)
        for text, colour in map(styled, parts)
    )
    typer.echo(line, err=err, color=coloured)


def warn(message: str) -> None:
    say(Styled("Warning:", "yellow"), " ", message, err=True)


def styled(part: Part) -> Styled:
    return Styled(part) if isinstance(part, str) else part


def table(header: Sequence[str], rows: Sequence[Sequence[Part]], indent: str = "") -> None:
    """Columns as kubectl prints them, one row a line whatever the terminal's width."""
    lines = [[Styled(name, "bold") for name in header]] if header else []
    lines += [[Styled(one_line(text), colour) for text, colour in map(styled, row)] for row in rows]
    widths = [max(len(cell.text) for cell in column) for column in zip(*lines, strict=True)]
    for line in lines:
        while line and not line[-1].text:
            line.pop()
        parts: list[Part] = [indent]
        for cell, width in zip(line, widths, strict=False):
            parts += [cell, " " * (width - len(cell.text) + 3)]
        say(*parts[:-1])


def show(value: Any, output: Format) -> None:
    """For programs: the value is unchanged, and the format's own escapes make it safe."""
    if output is Format.JSON:
        typer.echo(escape_json(json.dumps(value, indent=2, ensure_ascii=False)))
    else:
        from forestay.kube.yaml_writer import write_yaml

        typer.echo(write_yaml(value), nl=False)
