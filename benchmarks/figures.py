"""What was measured, and how it reads."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    """Seconds, over every server and every program that the work started."""
    peak_megabytes: float

    def each_of(self, count: int) -> "Cost":
        return Cost(self.wall / count, self.cpu / count, self.peak_megabytes)


@dataclass
class Row:
    name: str
    unit: str
    ours: list[float]
    baseline: list[float] = field(default_factory=list)
    """One for each of ours, taken beside it. Without any, the target is in `unit`."""
    target: float | None = None
    note: str = ""
    floor: list[float] = field(default_factory=list)
    """What a server that does nothing took, beside each baseline."""

    @property
    def results(self) -> list[float]:
        if not self.baseline:
            return self.ours
        return [ours / theirs for ours, theirs in zip(self.ours, self.baseline, strict=True)]

    @property
    def result(self) -> float:
        return statistics.median(self.results)

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        verdict = f"{self.target:g}{'x' if self.baseline else ''}, "
        if self.result <= self.target:
            return verdict + "met"
        if not self.floor:
            return verdict + "missed"
        least = replace(self, ours=self.floor).result
        return f"{verdict}missed; {_short(least)}x doing nothing"


def interleaved(rounds: int, *sides: Callable[[int], Cost]) -> list[list[Cost]]:
    """Each side's cost in each round. The order turns, so that no side always meets a warmer machine."""
    costs: list[list[Cost]] = [[] for _ in sides]
    for number in range(rounds):
        for place in range(len(sides)):
            index = (number + place) % len(sides)
            costs[index].append(sides[index](number))
    return costs


def by_cpu(
    name: str, ours: Sequence[Cost], theirs: Sequence[Cost], floor: Sequence[Cost], target: float | None
) -> Row:
    note = f"wall {_pair(ours, theirs, lambda cost: cost.wall * 1000)} ms; {_peak(ours)}"
    ours_ms, theirs_ms, floor_ms = ([cost.cpu * 1000 for cost in side] for side in (ours, theirs, floor))
    return Row(name, "ms of CPU", ours_ms, theirs_ms, target, note, floor_ms)


def by_wall(name: str, ours: Sequence[Cost], theirs: Sequence[Cost], target: float | None) -> Row:
    note = f"CPU {_pair(ours, theirs, lambda cost: cost.cpu)} s; {_peak(ours)}"
    return Row(name, "s", [cost.wall for cost in ours], [cost.wall for cost in theirs], target, note)


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]


def table(rows: Sequence[Row]) -> str:
    lines = ["| Work | Forestay | Baseline | Result (range) | Target | Beside it |", "|---" * 6 + "|"]
    for row in rows:
        sign = "x" if row.baseline else ""
        spread = f" ({_short(min(row.results))} to {_short(max(row.results))})" if len(row.ours) > 1 else ""
        cells = [
            row.name,
            f"{_short(statistics.median(row.ours))} {row.unit}",
            _short(statistics.median(row.baseline)) if row.baseline else "",
            f"{_short(row.result)}{sign}{spread}",
            row.verdict,
            row.note,
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _peak(ours: Sequence[Cost]) -> str:
    return f"peak {max(cost.peak_megabytes for cost in ours):.0f} MB"


def _pair(ours: Sequence[Cost], theirs: Sequence[Cost], figure: Callable[[Cost], float]) -> str:
    return " against ".join(_short(statistics.median(map(figure, side))) for side in (ours, theirs))


def _short(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
