"""HTTP/2's frames (RFC 9113), to and from bytes."""

import struct
from collections.abc import Iterable, Iterator, Mapping

import hpack

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RESET, SETTINGS, PUSH, PING, GO_AWAY, WINDOW_UPDATE, CONTINUATION = 0, 1, 3, 4, 5, 6, 7, 8, 9
END_STREAM, ACK, END_HEADERS, _PADDED, _PRIORITY = 1, 1, 4, 8, 32
ENABLE_PUSH, MOST_STREAMS, STREAM_WINDOW = 2, 3, 4
REFUSED, CANCEL = 7, 8
FIRST_WINDOW = 65_535
MOST_BYTES = 16_384
"""In one frame. Every peer must take that much, and may send no more."""
LAST_STREAM = 2**31 - 1

NUMBER = struct.Struct(">I")
SETTING = struct.Struct(">HI")
_HEAD = struct.Struct(">IBI")  # three bytes of length and one of kind, then the flags and the stream
_MOST_FIELD_BYTES = 65_536
_MOST_KNOWN_BLOCKS = 64


class Malformed(Exception):
    """The peer broke the protocol, so nothing more that it sends can be trusted."""


def pack(kind: int, flags: int, stream: int, payload: bytes | memoryview = b"") -> bytes:
    return _HEAD.pack(len(payload) << 8 | kind, flags, stream) + payload


def pack_fields(fields: Iterable[tuple[str, str]]) -> bytes:
    """A block that leaves the peer's table alone, and so can be sent again and again."""
    return hpack.Encoder().encode([(name, value, True) for name, value in fields], huffman=False)


def content(flags: int, payload: bytes) -> bytes:
    """That of a DATA or HEADERS frame, without its padding."""
    if flags & _PADDED:
        if not payload or payload[0] >= len(payload):
            raise Malformed("a frame is shorter than its padding")
        return payload[1 : len(payload) - payload[0]]
    return payload


class FrameReader:
    def __init__(self) -> None:
        self._rest = b""
        self._unfinished: tuple[int, int, bytes] | None = None

    def read(self, data: bytes) -> Iterator[tuple[int, int, int, bytes]]:
        """The kind, flags, stream and payload of each whole frame. HEADERS come joined and bare."""
        data, start = self._rest + data, 0
        while len(data) - start >= _HEAD.size:
            word, flags, stream = _HEAD.unpack_from(data, start)
            length, kind, stream = word >> 8, word & 0xFF, stream & LAST_STREAM
            if length > MOST_BYTES:
                raise Malformed("a frame is too long")
            if (end := start + _HEAD.size + length) > len(data):
                break
            payload, start = data[end - length : end], end
            if kind != HEADERS and kind != CONTINUATION and not self._unfinished:
                yield kind, flags, stream, payload
            elif whole := self._join(kind, flags, stream, payload):
                yield HEADERS, *whole
        self._rest = data[start:]

    def _join(self, kind: int, flags: int, stream: int, payload: bytes) -> tuple[int, int, bytes] | None:
        begun = self._unfinished
        if kind == HEADERS and not begun:
            joined = flags, stream, content(flags, payload)[5 if flags & _PRIORITY else 0 :]
        elif kind == CONTINUATION and begun and begun[1] == stream and len(begun[2]) < _MOST_FIELD_BYTES:
            joined = begun[0], stream, begun[2] + payload
        else:
            raise Malformed("a block of headers is broken or too long")
        self._unfinished = None if flags & END_HEADERS else joined
        return None if self._unfinished else joined


class FieldReader:
    """Decodes every block of one connection, in order, since each may change the table for the next."""

    def __init__(self) -> None:
        self._decoder = hpack.Decoder(_MOST_FIELD_BYTES)
        self._known: dict[bytes, Mapping[str, str]] = {}

    def read(self, block: bytes) -> Mapping[str, str]:
        if (fields := self._known.get(block)) is not None:
            return fields
        try:
            pairs = self._decoder.decode(block, raw=True)
        except hpack.HPACKError as error:
            raise Malformed("a block of headers cannot be read") from error
        fields = {_text(name): _text(value) for name, value in pairs}
        # Such bytes only point into the table, so the block means the same until another kind comes.
        if all(0x80 < byte < 0xFF for byte in block) and len(self._known) < _MOST_KNOWN_BLOCKS:
            self._known[block] = fields
        else:
            self._known.clear()
        return fields


def _text(raw: bytes | str) -> str:
    return raw.decode(errors="replace") if isinstance(raw, bytes) else raw
