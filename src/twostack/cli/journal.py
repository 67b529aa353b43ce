"""A file of records that grows one at a time. Whenever its writer dies, it holds the whole ones."""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import IO

from twostack.cli.files import blaming, discard_draft, replacing, reserving, settle

MAGIC = b"twostack state 2"
_HEAD = struct.Struct("<16sQI")
"""The mark, and the length and checksum of the records. They count only once this, in one sector, says so."""
_SIZES = struct.Struct("<3Q")

Record = tuple[bytes, bytes, bytes]


@contextmanager
def open_journal(path: str) -> Iterator["Journal"]:
    """While it is open, no other run can use it."""
    with reserving(path), closing(Journal(path)) as journal:
        discard_draft(path)
        yield journal


class Journal:
    def __init__(self, path: str) -> None:
        self._path, self.size, self._checksum = path, 0, 0
        self._ends: list[tuple[int, int]] = []
        """The size and the checksum before the records that were last appended, and after each."""
        self._file = self._opened() if os.path.exists(path) else None

    def _opened(self) -> IO[bytes]:
        return open(self._path, "r+b")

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
            self.close()  # Windows replaces no file that is open
        self._file, self.size, self._checksum = self._opened(), len(data), checksum

    def append(self, *records: Record) -> None:
        """They do not count until `keep` says so."""
        assert self._file
        self._ends = [(self.size, self._checksum)]
        with blaming(self._path):
            self._file.seek(_HEAD.size + self.size)
            for data in map(_packed, records):
                self._file.write(data)
                size, checksum = self._ends[-1]
                self._ends.append((size + len(data), zlib.crc32(data, checksum)))
            self._file.truncate()
            settle(self._file)

    def keep(self, count: int) -> None:
        """Let just so many of those that were last appended count."""
        assert self._file
        self.size, self._checksum = self._ends[count]
        with blaming(self._path):
            self._file.seek(0)
            self._file.write(_HEAD.pack(MAGIC, self.size, self._checksum))
            settle(self._file)


def _packed(record: Record) -> bytes:
    return b"".join([_SIZES.pack(*map(len, record)), *record])
