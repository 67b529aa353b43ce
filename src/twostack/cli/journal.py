"""A file of records that grows one at a time. Whenever its writer dies, it holds the whole ones."""

import os
import struct
import zlib
from collections.abc import Iterator
from typing import IO

from twostack.cli.files import blaming, claim, discard_draft, replacing, settle

MAGIC = b"twostack state 2"
_HEAD = struct.Struct("<16sQI")
"""The mark, and the length and checksum of the records. They count only once this, in one sector, says so."""
_SIZES = struct.Struct("<3Q")

Record = tuple[bytes, bytes, bytes]


class Journal:
    """While it is open, no other run can use it."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file: IO[bytes] | None = None
        self.size = self._checksum = 0
        self._before = 0, 0
        if os.path.exists(path):
            self._open()
        discard_draft(path)

    def _open(self) -> None:
        self._file = open(self._path, "r+b")  # noqa: SIM115
        claim(self._file, self._path)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def read(self) -> bytes | None:
        return self._file.read() if self._file else None

    def records(self, data: bytes) -> Iterator[Record]:
        """Those in what was `read`. Damage is a ValueError."""
        magic, self.size, self._checksum = _HEAD.unpack_from(data.ljust(_HEAD.size))
        body, at = memoryview(data)[_HEAD.size : _HEAD.size + self.size], 0
        if magic != MAGIC or not 0 < self.size == len(body) or zlib.crc32(body) != self._checksum:
            raise ValueError
        while at < len(body):
            first, second, third = _SIZES.unpack_from(body, at)
            rest = body[at + _SIZES.size :]
            yield bytes(rest[:first]), bytes(rest[first : first + second]), bytes(rest[first + second :][:third])
            at += _SIZES.size + first + second + third

    def begin_with(self, record: Record) -> None:
        """Replace all the records."""
        data = _packed(record)
        with replacing(self._path) as file:
            file.write(_HEAD.pack(MAGIC, len(data), checksum := zlib.crc32(data)))
            file.write(data)
            self.close()
        self.size, self._checksum = len(data), checksum
        self._open()

    def append(self, record: Record) -> None:
        assert self._file
        data, self._before = _packed(record), (self.size, self._checksum)
        with blaming(self._path):
            self._file.seek(_HEAD.size + self.size)
            self._file.write(data)
            self._file.truncate()
            settle(self._file)
        self._end_at(self.size + len(data), zlib.crc32(data, self._checksum))

    def take_back(self) -> None:
        """Undo the last `append`."""
        self._end_at(*self._before)

    def _end_at(self, size: int, checksum: int) -> None:
        assert self._file
        with blaming(self._path):
            self._file.seek(0)
            self._file.write(_HEAD.pack(MAGIC, size, checksum))
            settle(self._file)
        self.size, self._checksum = size, checksum


def _packed(record: Record) -> bytes:
    return b"".join([_SIZES.pack(*map(len, record)), *record])
