"""Share a replica among its clients, so that a busy one starves neither the others nor the webhooks."""

import asyncio
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager

_STARTS_IN_A_ROUND = 4
_SPARE_SHARE = 10


class InFlight:
    """Past the limit, a tenth more is kept for users who have few requests under way."""

    def __init__(self, limit: int) -> None:
        self.total = 0
        self._limit = limit
        self._spare = limit // _SPARE_SHARE
        self._by_user = Counter[str]()

    @contextmanager
    def counting(self, user: str) -> Iterator[None]:
        self.total += 1
        self._by_user[user] += 1
        try:
            yield
        finally:
            self.total -= 1
            self._by_user[user] -= 1
            if not self._by_user[user]:
                del self._by_user[user]

    def is_too_many(self, user: str) -> bool:
        """For a request that is counted already."""
        return self.total > self._limit + (self._spare if self._by_user[user] <= self._spare else 0)


class Turns:
    """Start only a few of each user's requests in one round of the event loop.

    Every step of every other request waits for a whole round, so rounds must stay short. A request that has
    started holds nothing here, and so a slow one delays no other.
    """

    def __init__(self) -> None:
        self._started = Counter[str]()
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}

    async def take(self, user: str) -> None:
        loop = asyncio.get_running_loop()
        if not self._started:
            loop.call_soon(self._next_round)
        if self._started[user] < _STARTS_IN_A_ROUND:
            self._started[user] += 1
            return
        turn = loop.create_future()
        self._waiting.setdefault(user, deque()).append(turn)
        await turn

    def _next_round(self) -> None:
        self._started.clear()
        for user, waiting in list(self._waiting.items()):
            while waiting and self._started[user] < _STARTS_IN_A_ROUND:
                if not (turn := waiting.popleft()).cancelled():
                    turn.set_result(None)
                    self._started[user] += 1
            if not waiting:
                del self._waiting[user]
        if self._started:
            asyncio.get_running_loop().call_soon(self._next_round)
