"""Files and pipes, as chunks of bytes."""

import gzip
import io
import os
import queue
import sys
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from twostack.cli.faults import Refusal

CHUNK_BYTES = 4 << 20
_PIPE_BYTES = 1 << 16


@dataclass(frozen=True)
class Source:
    """A path, or "-" for standard input."""

    path: str

    @cached_property
    def is_file(self) -> bool:
        """Whether it ends, and can be read again."""
        return self.path != "-" and os.path.isfile(self.path)

    @property
    def is_small(self) -> bool:
        return self.is_file and os.path.getsize(self.path) <= CHUNK_BYTES

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        if self.is_file:
            with open(self.path, "rb") as file:
                yield file
        elif os.path.isdir(self.path):
            raise Refusal("this is a folder: name a file in it")
        else:
            descriptor = os.dup(sys.stdin.fileno()) if self.path == "-" else os.open(self.path, os.O_RDONLY)
            yield io.BufferedReader(_Arrivals(descriptor), CHUNK_BYTES)


def chunks(stream: io.BufferedReader) -> Iterator[bytes]:
    """The stream's bytes, unzipped, without waiting for more than have arrived."""
    zipped = stream.peek(2).startswith(b"\x1f\x8b")
    try:
        yield from iter(partial(gzip.GzipFile(fileobj=stream).read if zipped else stream.read1, CHUNK_BYTES), b"")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Refusal(f"the gzip data is damaged or cut short ({error}): get the file again") from None


class _Arrivals(io.RawIOBase):
    """A pipe that a thread keeps draining, so that one read gets all that came during the work on the last."""

    def __init__(self, descriptor: int) -> None:
        self._arrived: queue.Queue[bytes | OSError] = queue.Queue(CHUNK_BYTES // _PIPE_BYTES)
        self._ended = False
        threading.Thread(target=self._drain, args=[descriptor], daemon=True).start()

    def _drain(self, descriptor: int) -> None:
        try:
            while piece := os.read(descriptor, _PIPE_BYTES):
                self._arrived.put(piece)
            self._arrived.put(b"")
        except OSError as error:
            self._arrived.put(error)
        finally:
            os.close(descriptor)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = 0
        while not self._ended and (not size or (not self._arrived.empty() and size + _PIPE_BYTES <= len(buffer))):
            if isinstance(piece := self._arrived.get(), OSError):
                raise piece
            buffer[size : size + len(piece)] = piece
            size += len(piece)
            self._ended = not piece
        return size
