"""Reads of single keys that are asked for at about the same time, sent to etcd as one.

A call costs both sides far more than a key does. A read joins only a call that has not gone out yet, so it
is as fresh as one of its own.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from forestay.storage.messages_pb2 import Entry

_MOST_KEYS = 32
_LONGEST_WAIT_SECONDS = 0.01


class Found(NamedTuple):
    revision: int
    entry: Entry | None


class SharedReads:
    def __init__(self, read: Callable[[Sequence[bytes]], Awaitable[Sequence[Found]]]) -> None:
        self._read = read
        self._gathered: dict[bytes, list[asyncio.Future[Found]]] = {}
        self._due: asyncio.Handle | None = None
        self._calls: set[asyncio.Task[None]] = set()

    async def get(self, key: bytes) -> Found:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Found] = loop.create_future()
        self._gathered.setdefault(key, []).append(answer)
        if len(self._gathered) >= _MOST_KEYS:
            self._send()
        elif not self._due:
            # A call that is under way sends the next when it ends, but a slow one is not waited for.
            self._due = loop.call_later(_LONGEST_WAIT_SECONDS if self._calls else 0, self._send)
        return await answer

    def _send(self) -> None:
        if self._due:
            self._due.cancel()
        gathered, self._gathered, self._due = self._gathered, {}, None
        if gathered:
            call = asyncio.create_task(self._answer(gathered))
            self._calls.add(call)
            call.add_done_callback(self._ended)

    def _ended(self, call: asyncio.Task[None]) -> None:
        self._calls.discard(call)
        self._send()

    async def _answer(self, gathered: dict[bytes, list[asyncio.Future[Found]]]) -> None:
        waiting = [(place, answer) for place, answers in enumerate(gathered.values()) for answer in answers]
        try:
            found = await self._read(list(gathered))
            for place, answer in waiting:
                if not answer.done():
                    answer.set_result(found[place])
        except Exception as error:
            for _, answer in waiting:
                if not answer.done():
                    answer.set_exception(error)
        except asyncio.CancelledError:
            for _, answer in waiting:
                answer.cancel()
            raise
