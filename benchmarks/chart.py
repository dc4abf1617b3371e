"""Draw docs/performance.svg from the tables of docs/performance.md, so that the two cannot disagree."""

import math
import re
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

_PAGE = Path(__file__).parent.parent / "docs/performance.md"
_END_OF_CHARTED_ROWS = "## At ten times the size"
_ROW = re.compile(r"^\| ([^|]+) \|[^|]*\|[^|]*\| ([\d.]+)x[^|]*\| ([\d.]+)x", re.MULTILINE)
_TICKS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
_WIDTH, _BASELINE_AT, _DOUBLING, _TOP, _LINE = 900, 690, 62, 50, 24
_MET, _MISSED, _INK, _GRID = "#2b6cb0", "#c05621", "#1a202c", "#e2e8f0"


class Bar(NamedTuple):
    name: str
    ratio: float
    target: float


def draw(bars: list[Bar]) -> Iterator[str]:
    bottom = _TOP + _LINE * len(bars)
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 30}" '
        f'font-family="sans-serif" font-size="13" fill="{_INK}">'
    )
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield _text(12, 22, "Forestay's cost as a ratio to its baseline. Left is better.", "start")
    yield _text(_WIDTH - 12, 22, "A diamond marks the target. Orange misses it.", "end")
    for tick in _TICKS:
        yield f'<path d="M{_x(tick)} {_TOP - 6}V{bottom}" stroke="{_INK if tick == 1 else _GRID}"/>'
        yield _text(_x(tick), bottom + 18, f"{tick:g}x" if tick >= 1 else f"1/{1 / tick:g}", "middle")
    for number, bar in enumerate(bars):
        middle, (left, right) = _TOP + _LINE * number + 10, sorted((_x(bar.ratio), _BASELINE_AT))
        colour = _MET if bar.ratio <= bar.target else _MISSED
        yield _text(12, middle + 4, bar.name, "start")
        yield f'<path d="M{left - 1} {middle}H{right + 1}" stroke="{colour}" stroke-width="14"/>'
        yield f'<path d="M{_x(bar.target)} {middle - 6}l6 6l-6 6l-6 -6z" fill="white" stroke="{_INK}"/>'
        yield _text(_WIDTH - 12, middle + 4, f"{bar.ratio:g}x", "end")
    yield "</svg>"


def _x(ratio: float) -> int:
    return round(_BASELINE_AT + _DOUBLING * math.log2(ratio))


def _text(x: int, y: int, text: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


if __name__ == "__main__":
    rows = _ROW.findall(_PAGE.read_text().partition(_END_OF_CHARTED_ROWS)[0])
    lines = draw([Bar(name, float(ratio), float(target)) for name, ratio, target in rows])
    _PAGE.with_suffix(".svg").write_text("\n".join(lines) + "\n")
