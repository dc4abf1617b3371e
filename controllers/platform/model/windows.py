"""Maintenance windows, in the wall-clock time of their zones."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time, timedelta
from typing import get_args
from zoneinfo import ZoneInfo

from forestay.api.platform_spec import Day, Window


def next_opening(windows: Sequence[Window], now: datetime) -> datetime:
    """The next time at which a core update may start, which is `now` inside a window."""
    openings = (max(start, now) for window in windows for start, end in _spans(window, now) if now < end)
    return min(openings, default=now)


def _spans(window: Window, now: datetime) -> Iterator[tuple[datetime, datetime]]:
    zone, start, end = ZoneInfo(window.time_zone), *map(time.fromisoformat, (window.start, window.end))
    today = now.astimezone(zone).date()
    for offset in range(-1, 15):  # a change of the clocks can swallow one week's window
        day = today + timedelta(days=offset)
        if not window.days or get_args(Day)[day.weekday()] in window.days:
            opens = datetime.combine(day, start, zone).astimezone(UTC)
            closes = datetime.combine(day + timedelta(days=end <= start), end, zone).astimezone(UTC)
            if opens < closes:
                yield opens, closes
