"""Tell every replica of something, such as that a repository has had a push.

Each message replaces the value of one key, and a watch reports every value. One that is missed must cost
only time: sources are checked at their interval too, and a webhook asks about an image again.
"""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Generic, NoReturn, TypeVar

from pydantic import BaseModel, ValidationError

from forestay.storage import messages
from forestay.storage.database import Database
from forestay.storage.errors import Compacted, Unavailable

log = logging.getLogger(__name__)

Message = TypeVar("Message", bound=BaseModel)

_RETRY_SECONDS = 0.5


class Broadcast(Generic[Message]):
    def __init__(self, database: Database, key: bytes, model: type[Message]) -> None:
        self._database = database
        self._key = key
        self._model = model
        self._listeners: list[Callable[[Message], None]] = []

    async def announce(self, message: Message) -> None:
        await self._database.write([], [messages.put(self._key, message.model_dump_json().encode())])

    @contextmanager
    def heard_by(self, listener: Callable[[Message], None]) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def follow(self) -> NoReturn:
        seen = 0
        while True:
            try:
                now = (await self._database.read()).revision
                seen = seen or now
                async with aclosing(self._database.etcd.watch(self._key, seen + 1)) as batches:
                    async for batch in batches:
                        seen = batch[-1].entry.mod_revision
                        for change in batch:
                            self._tell(change.entry.value)
            except Compacted:
                seen = 0
            except Unavailable:
                await asyncio.sleep(_RETRY_SECONDS)

    def _tell(self, value: bytes) -> None:
        with suppress(ValidationError):  # a restore deletes the key
            message = self._model.model_validate_json(value)
            for listener in self._listeners:
                listener(message)
