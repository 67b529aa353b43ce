"""Files and pipes, as chunks of bytes."""

import gzip
import io
import os
import queue
import sys
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

from twostack.cli.faults import Refusal

CHUNK_BYTES = 4 << 20
_PIPE_BYTES = 1 << 16


class Input:
    """A path, or "-" for standard input."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.lines_done: int | None = None
        """How many lines earlier runs have answered, if it is known that the rest are new."""
        self.is_waiting = True
        """False if it is known to have more at hand than was read."""

    @cached_property
    def is_file(self) -> bool:
        """Whether it ends, and can be read again."""
        return self.path != "-" and os.path.isfile(self.path)

    @property
    def name(self) -> str:
        return "stdin" if self.path == "-" else self.path

    @cached_property
    def size(self) -> int:
        return os.path.getsize(self.path)

    def open(self) -> AbstractContextManager[io.BufferedReader]:
        if self.path != "-" and os.path.isdir(self.path):
            raise Refusal(f"{self.path} is a folder: name a file in it")
        if self.path == "-" and sys.stdin is None:
            raise Refusal("stdin is closed: leave it open, or name a file")
        try:
            if self.is_file:
                return open(self.path, "rb")
            pipe = io.FileIO(os.dup(sys.stdin.fileno()) if self.path == "-" else self.path)
            return nullcontext(_arrivals(pipe.read))  # closing would wait for any thread that is reading it
        except OSError as error:
            raise Refusal(f"{self.path}: {error.strerror}") from None


def are_small(files: Iterable[Input]) -> bool:
    return sum(each.size for each in files) <= CHUNK_BYTES


def chunks(stream: io.BufferedReader) -> Iterator[bytes]:
    """The stream's bytes, unzipped, without waiting for more than have arrived."""
    read = stream.read1
    if stream.peek(2).startswith(b"\x1f\x8b"):
        arrived: Any = SimpleNamespace(read=read)  # gzip would wait for a full buffer
        unzipped = gzip.GzipFile(fileobj=arrived, mode="rb")
        read = unzipped.read if stream.seekable() else _arrivals(unzipped.read1).read1
    try:
        yield from iter(partial(read, CHUNK_BYTES), b"")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Refusal(f"the gzip data is damaged or cut short ({error}): get the file again") from None


def _arrivals(read: Callable[[int], bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Arrivals(read), CHUNK_BYTES)


class _Arrivals(io.RawIOBase):
    """A pipe that a thread keeps draining, so that one read gets all that came during the work on the last."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._arrived: queue.Queue[bytes] = queue.Queue(CHUNK_BYTES // _PIPE_BYTES)
        self._ended = False
        self._fault: Exception | None = None
        threading.Thread(target=self._drain, args=[read], daemon=True).start()

    def _drain(self, read: Callable[[int], bytes]) -> None:
        try:
            while piece := read(_PIPE_BYTES):
                self._arrived.put(piece)
        except Exception as error:
            self._fault = error
        self._arrived.put(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = 0
        while not self._ended and (not size or (not self._arrived.empty() and size + _PIPE_BYTES <= len(buffer))):
            with suppress(queue.Empty):
                piece = self._arrived.get(timeout=0.5)  # on Windows, Ctrl-C does not end a wait
                buffer[size : size + len(piece)] = piece
                size += len(piece)
                self._ended = not piece
        if self._fault and not size:
            raise self._fault
        return size
