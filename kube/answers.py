"""Bound the memory that another cluster's answers take, since that cluster may be hostile.

Bytes are counted after decompression, and so is what parsing will make of them: three bytes of `{},` become a
dictionary of 64.
"""

from collections.abc import Container, Hashable, Iterator
from contextlib import contextmanager

import orjson

from forestay.api.errors import StatusError, unavailable
from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.reasons import Reason

_CONTAINER_BYTES = 64
_ITEM_BYTES = 16
_ANSWERS_AT_ONCE = 4
_LISTS_AT_ONCE = 2
_MOST_PAGES = 5000
_ENTRY_BYTES = 2048


def weight(data: bytes) -> int:
    """Roughly the memory that this piece of JSON takes once it is parsed."""
    containers = data.count(b"{") + data.count(b"[")
    return len(data) + _CONTAINER_BYTES * containers + _ITEM_BYTES * data.count(b",")


class TooLarge(StatusError):
    """It counts as an outage, since it says nothing about the object that was asked for."""

    def __init__(self, what: str, limits: Limits, limit: str) -> None:
        super().__init__(503, Reason.LIMIT_EXCEEDED.value, f"{what} larger than {limits.describe(limit)}")


class Room:
    """What one cluster's unfinished answers have taken, and what its watches keep."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.taken = 0
        self.kept = 0

    @contextmanager
    def answer(self) -> Iterator["Answer"]:
        answer = Answer(self)
        try:
            yield answer
        finally:
            answer.take()  # an error's traceback would keep the data


class Answer:
    """One body, or one event of a watch after another."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self._data = bytearray()
        self._weight = 0

    def add(self, chunk: bytes) -> None:
        room, added = self._room, weight(chunk)
        most = room.limits.cluster_answer_bytes
        if self._weight + added > most:
            raise TooLarge("the cluster's answer is", room.limits, "cluster_answer_bytes")
        if room.taken + added > _ANSWERS_AT_ONCE * most:
            what = f"the cluster's answers are together {_ANSWERS_AT_ONCE} times"
            raise TooLarge(what, room.limits, "cluster_answer_bytes")
        self._data += chunk
        self._weight += added
        room.taken += added

    def take(self) -> bytearray:
        data, self._data = self._data, bytearray()
        self._room.taken -= self._weight
        self._weight = 0
        return data


class Tally:
    """The weight of one list, or of the collection that a watch keeps. Without a room it counts nothing."""

    def __init__(self, room: Room | None) -> None:
        self._room = room
        self._weights: dict[Hashable, int] = {}
        self._total = 0

    def add_page(self, page: Json) -> None:
        """Even an empty page counts, so a list of them ends too."""
        if self._room:
            limits = self._room.limits
            self._total += max(_weight_of(page), limits.cluster_list_bytes // _MOST_PAGES)
            if self._total > limits.cluster_list_bytes:
                raise TooLarge("the cluster's list is", limits, "cluster_list_bytes")

    def put(self, key: Hashable, body: Json) -> None:
        """What is kept counts together with all else that the cluster's watches keep."""
        if room := self._room:
            size = max(_weight_of(body), _ENTRY_BYTES)
            growth = size - self._weights.get(key, 0)
            if room.kept + growth > _LISTS_AT_ONCE * room.limits.cluster_list_bytes:
                what = f"what is watched in the cluster is together {_LISTS_AT_ONCE} times"
                raise TooLarge(what, room.limits, "cluster_list_bytes")
            self._weights[key] = size
            room.kept += growth

    def remove(self, key: Hashable) -> None:
        if self._room:
            self._room.kept -= self._weights.pop(key, 0)

    def keep_only(self, keys: Container[Hashable]) -> None:
        for key in [each for each in self._weights if each not in keys]:
            self.remove(key)


def _weight_of(body: Json) -> int:
    try:
        return weight(orjson.dumps(body))
    except orjson.JSONEncodeError:  # it reads deeper nesting than it writes
        raise unavailable("the cluster's answer is nested too deeply") from None
