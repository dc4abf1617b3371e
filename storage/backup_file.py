"""The file that `forestay backup` writes. Every later release must read it, so add fields and change nothing.

The body is one gzip stream: a line that names the format, a line of JSON about the store, the entries, an
empty entry, and the SHA-256 of all that. An entry is the lengths of a key and its value, then both.

A file of format 1 is just the body, which anyone can read or forge. From format 2 on, the file is a line that
names the format, a line with the id of a record key, and the encrypted body. Both lines are the context of
the encryption, so they cannot be changed either.
"""

import gzip
import hashlib
import io
import re
import shutil
import struct
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO

from cryptography.exceptions import InvalidTag
from pydantic import BaseModel, ValidationError

from forestay.storage import layout
from forestay.storage.encrypted_stream import Decrypting, Encrypting
from forestay.storage.errors import Unreadable
from forestay.storage.keyring import Keyring, key_id

VERSION = 2

_UNAUTHENTICATED_VERSION = 1
_MAGIC = b"forestay-backup "
_GZIP_MAGIC = b"\x1f\x8b"
_KEY_LINE = re.compile(rb"key ([0-9a-f]{16})\n")
_SIGNS_OF_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, InvalidTag, ValidationError)
_LENGTHS = struct.Struct(">II")
_LONGEST_LINE = 4096
_LARGEST_ENTRY = 16 * 1024 * 1024
_NOT_KEPT = (
    layout.FORMAT_KEY,
    layout.IDENTITY,
    layout.MARKER,
    layout.PUSH,
    layout.IMAGE_QUESTION,
    layout.RECEIPT,
)


def belongs_in_backup(key: bytes) -> bool:
    return key.startswith(layout.ROOT) and key not in _NOT_KEPT and not key.startswith(layout.LEASES)


class MissingKey(Unreadable):
    def __init__(self, key: str) -> None:
        super().__init__(f"it is encrypted with the key {key}")


class Header(BaseModel):
    store: str
    format: int
    revision: int
    created: str


@dataclass
class Contents:
    header: Header
    file_key: str | None
    """The id of the key that encrypts the file, or None if the file is not authenticated."""
    objects: set[layout.Key] = field(default_factory=set)
    records: int = 0
    key_ids: Counter[str] = field(default_factory=Counter)
    """The keys that its records need."""

    @property
    def needed_keys(self) -> list[str]:
        return sorted({*self.key_ids, *filter(None, [self.file_key])})

    def count(self, key: bytes, value: bytes) -> None:
        if key.startswith(layout.OBJECTS):
            self.objects.add(layout.parse_object_key(key))
        elif key.startswith(layout.RECORDS):
            self.records += 1
        elif key.startswith((layout.INLINE, layout.CHUNKS)):
            self.key_ids[key_id(value)] += 1


class Writer:
    def __init__(self, file: BinaryIO, header: Header, keyring: Keyring) -> None:
        key = keyring.ids[0]
        self.contents = Contents(header, key)
        preamble = b"%s%d\nkey %s\n" % (_MAGIC, VERSION, key.encode())
        file.write(preamble)
        self._encrypting = Encrypting(file, keyring.backup_keys[key], preamble)
        self._stream = gzip.GzipFile("", "wb", 1, self._encrypting, mtime=0)
        self._sum = hashlib.sha256()
        self._write(b"%s%d\n%s\n" % (_MAGIC, VERSION, header.model_dump_json().encode()))

    def add(self, key: bytes, value: bytes) -> None:
        self.contents.count(key, value)
        self._write(_LENGTHS.pack(len(key), len(value)) + key + value)

    def finish(self) -> None:
        self._write(_LENGTHS.pack(0, 0))
        self._stream.write(self._sum.digest())
        self._stream.close()
        self._encrypting.finish()

    def _write(self, data: bytes) -> None:
        self._sum.update(data)
        self._stream.write(data)


class Reader:
    """Raises Unreadable. Only once `entries` has ended is the file known to be whole."""

    def __init__(self, file: BinaryIO, keyring: Keyring) -> None:
        version, self.file_key, self._stream = _open_body(file, keyring)
        self._sum = hashlib.sha256()
        try:
            first = self._stream.readline(_LONGEST_LINE)
            if _version_in(first) != version:
                raise _damaged()
            second = self._stream.readline(_LONGEST_LINE)
            self.header = Header.model_validate_json(second)
        except _SIGNS_OF_DAMAGE:
            raise _damaged() from None
        _require_known("store format", self.header.format, layout.FORMAT)
        self._sum.update(first + second)

    def entries(self) -> Iterator[tuple[bytes, bytes]]:
        try:
            while (lengths := _LENGTHS.unpack(self._read(_LENGTHS.size))) != (0, 0):
                key, value = map(self._read, lengths)
                if not belongs_in_backup(key):
                    raise _damaged()
                yield key, value
            if self._stream.read(self._sum.digest_size + 1) != self._sum.digest():
                raise _damaged()
        except _SIGNS_OF_DAMAGE:
            raise _damaged() from None

    def _read(self, size: int) -> bytes:
        if size > _LARGEST_ENTRY or len(data := self._stream.read(size)) < size:
            raise _damaged()
        self._sum.update(data)
        return data


def inspect(file: BinaryIO, keyring: Keyring) -> Contents:
    """Read the whole file, and raise Unreadable if anything is wrong with it."""
    reader = Reader(file, keyring)
    contents = Contents(reader.header, reader.file_key)
    try:
        for key, value in reader.entries():
            contents.count(key, value)
    except ValueError:
        raise _damaged() from None
    return contents


@dataclass(frozen=True)
class CheckedBackup:
    contents: Contents
    _copy: BinaryIO
    _keyring: Keyring

    def entries(self) -> Iterator[tuple[bytes, bytes]]:
        return Reader(self._copy, self._keyring).entries()


@contextmanager
def checked(file: BinaryIO, keyring: Keyring) -> Iterator[CheckedBackup]:
    """Raises Unreadable. It keeps a private copy, since the file could change after the check."""
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        yield CheckedBackup(inspect(copy, keyring), copy, keyring)


def _open_body(file: BinaryIO, keyring: Keyring) -> tuple[int, str | None, gzip.GzipFile]:
    """The file's format, the id of its key, and its body."""
    file.seek(0)
    first = file.readline(_LONGEST_LINE)
    if first.startswith(_GZIP_MAGIC):
        file.seek(0)
        return _UNAUTHENTICATED_VERSION, None, gzip.GzipFile("", "rb", fileobj=file)
    version = _version_in(first)
    if not (second := _KEY_LINE.fullmatch(file.readline(_LONGEST_LINE))):
        raise _damaged()
    if (key := second[1].decode()) not in keyring.backup_keys:
        raise MissingKey(key)
    plain = io.BufferedReader(Decrypting(file, keyring.backup_keys[key], first + second[0]))
    return version, key, gzip.GzipFile("", "rb", fileobj=plain)


def _version_in(line: bytes) -> int:
    version = line.removeprefix(_MAGIC).strip()
    if not line.startswith(_MAGIC) or not version.isdigit():
        raise Unreadable("it is not a backup of Forestay")
    _require_known("file format", int(version), VERSION)
    return int(version)


def _require_known(what: str, number: int, newest: int) -> None:
    if number > newest:
        raise Unreadable(
            f"it has {what} {number}, and this release knows up to {newest}; use a newer release"
        )


def _damaged() -> Unreadable:
    return Unreadable("it is truncated or damaged, or someone has changed it")
