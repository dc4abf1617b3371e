"""Leave a source alone for as long as its server asked with `Retry-After`.

A pause holds for one source with one set of credentials, not for its whole host. Otherwise one tenant's
quota, or one repository behind a proxy, would stop everyone's fetches from that host.
"""

import asyncio
import re
import time
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable

_MOST_TRIES = 3
_SHORTEST_SECONDS = 1.0
_LONGEST_SLEEP_SECONDS = 5.0
# A mistaken header must not stop deliveries for days.
_LONGEST_SECONDS = 3600.0


class PauseKey(NamedTuple):
    url: str
    credentials: str


class _Pause(NamedTuple):
    until: float
    message: str
    """It names a time of day and not the time left, so that status stays the same during the pause."""


class Pauses:
    def __init__(self, reason: Reason = Reason.SOURCE_UNREACHABLE, longest: float = _LONGEST_SECONDS) -> None:
        self._reason = reason
        self._longest = longest
        self._pauses: dict[PauseKey, _Pause] = {}

    async def wait(self, key: PauseKey, tries: int) -> None:
        """Return when a request may be sent. Raise if that is far off, or `tries` have met pauses already."""
        while (pause := self._pauses.get(key)) and (left := pause.until - time.monotonic()) > 0:
            if left > _LONGEST_SLEEP_SECONDS or tries >= _MOST_TRIES:
                raise Retryable(self._reason, pause.message)
            await asyncio.sleep(left)

    def note(self, key: PauseKey, status: int, retry_after: str, date: str) -> bool:
        """Whether this answer asks for a pause. GitHub asks with 403, and others with 429 or 503."""
        if (status not in (403, 429) and status < 500) or (seconds := delay(retry_after, date)) is None:
            return False
        now, seconds = time.monotonic(), min(seconds, self._longest)
        self._pauses = {other: pause for other, pause in self._pauses.items() if pause.until > now}
        if key not in self._pauses or self._pauses[key].until < now + seconds:
            end = datetime.now(UTC) + timedelta(seconds=seconds)
            message = f"{key.url} answered with HTTP {status}, and asked for no request until {end:%T} UTC"
            self._pauses[key] = _Pause(now + seconds, message)
        return True


def delay(retry_after: str, date: str) -> float | None:
    """The seconds in a `Retry-After`. A date counts from the answer's own `Date`, since clocks differ."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after.strip()):
        seconds = float(retry_after)
    elif end := _moment(retry_after):
        seconds = (end - (_moment(date) or datetime.now(UTC))).total_seconds()
    else:
        return None
    return min(max(seconds, _SHORTEST_SECONDS), _LONGEST_SECONDS)


def _moment(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
