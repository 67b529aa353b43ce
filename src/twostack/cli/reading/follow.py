"""A log as it grows: one input for each file that has had its name, and for each time that it was emptied."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from time import sleep
from typing import IO, Any, NamedTuple, cast

from twostack.cli.faults import tell
from twostack.cli.reading.inputs import CHUNK_BYTES, Input
from twostack.cli.system import open_shared

POLL_SECONDS = 0.1
_WITNESS_BYTES = 4096


class Mark(NamedTuple):
    """What tells a file, whatever its name: some bytes that were read, which only emptying it changes."""

    inode: int
    end: int = 0
    checksum: int = 0

    def read_on(self, file: IO[bytes], size: int) -> "tuple[bytes, Mark] | None":
        """What comes next, and the mark after that; None if this is not the file that it was."""
        file.seek(self.end - (known := min(self.end, _WITNESS_BYTES)))
        data = file.read(known + size)  # at one go, since the file may be emptied at any moment
        if len(data) < known or zlib.crc32(data[:known]) != self.checksum:
            return None
        end, checksum = self.end + len(data) - known, zlib.crc32(data[-_WITNESS_BYTES:])
        return data[known:], Mark(os.fstat(file.fileno()).st_ino, end, checksum)


class Generation(Input):
    """It ends when the log has gone on in another."""

    is_file = False

    def __init__(self, log: Path, file: IO[bytes]) -> None:
        super().__init__(Path(file.name).name)
        self._log, self._file, self.is_waiting = log, file, False
        self.mark = Mark(os.fstat(file.fileno()).st_ino)

    def place(self, line: int) -> list[int]:
        """What lets `following` go on after that line."""
        return [line, *self.mark]

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_Growing(self), CHUNK_BYTES)

    def read(self, size: int) -> bytes:
        while True:
            is_over = self._is_succeeded()  # asked first, so that nothing is written between the last read and the end
            if (found := self.mark.read_on(self._file, size)) is None:
                if (copy := _find(self._log, self.mark)) is None:
                    return b""
                self.close()
                self._file = copy
                continue
            data, self.mark = found
            self.is_waiting = not (data or is_over)
            if not self.is_waiting:
                return data
            sleep(POLL_SECONDS)

    def _is_succeeded(self) -> bool:
        """Its writer may keep it open after a rotation, until that writes to the new file."""
        with suppress(FileNotFoundError):
            now = self._log.stat()
            return now.st_size > 0 and not os.path.samestat(now, os.fstat(self._file.fileno()))
        return False

    def successor(self) -> Path:
        """The log or, if that was rotated more than once meanwhile, the next file that is named like this one."""
        own, files, stem = os.fstat(self._file.fileno()), _beside(self._log), self._log.stem
        for path in (path for path, stat in files.items() if os.path.samestat(stat, own) and path != self._log):
            ours = {other: stat for other, stat in files.items() if re.match(rf"{re.escape(stem)}\D", other.name)}
            alike = {_age(other, stat): other for other, stat in ours.items() if _form(other) == _form(path)}
            later = [age for age, other in alike.items() if age > _age(path, own) and files[other].st_size]
            return alike[min(later)] if later else self._log
        return self._log

    def close(self) -> None:
        self._file.close()


class _Growing(io.RawIOBase):
    def __init__(self, generation: Generation) -> None:
        self._generation, self._ended = generation, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b"" if self._ended else self._generation.read(len(buffer))
        buffer[: len(data)], self._ended = data, not data
        return len(data)


class _Unzipped(io.RawIOBase):
    """A rotated log. Going back over its last bytes must not unzip all that lies before them again."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._zipped, self.name = file, gzip.GzipFile(fileobj=file), file.name
        self._last = self._again = b""

    def seek(self, place: int, _: int = 0) -> int:
        if 0 <= (back := self._zipped.tell() - place) <= len(self._last):
            self._again = self._last[len(self._last) - back :]
        else:
            self._zipped.seek(place)
        return place

    def read(self, size: int = -1) -> bytes:
        data = self._again + self._zipped.read(size - len(self._again))
        self._last, self._again = data[-_WITNESS_BYTES:], b""
        return data

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()


def following(path: str, place: list[int] | None) -> Iterator[Generation]:
    """From the start, or from a `place` in an earlier run. That file is read again, so that it is understood alike."""
    log, lines_done = Path(path).absolute(), None
    if place and (file := _find(log, Mark(*place[1:]))):
        lines_done = place[0]
    else:
        if place:
            tell(f"{path} was rotated, and the old file is no longer beside it: any rows that it gained are left out")
        file = _once_written(log, log)
    while True:
        with closing(Generation(log, file)) as generation:
            generation.lines_done, lines_done = lines_done, 0
            yield generation
            successor = generation.successor()
            generation.is_waiting = True
        file = _once_written(successor, log)


def _opened(path: Path, log: Path) -> IO[bytes]:
    file = open(path, "rb", buffering=0, opener=open_shared)  # noqa: SIM115
    return cast(IO[bytes], _Unzipped(file)) if path.suffix == ".gz" != log.suffix else file


def _once_written(path: Path, log: Path) -> IO[bytes]:
    while True:
        with suppress(FileNotFoundError):
            if path.stat().st_size:
                return _opened(path, log)
        sleep(POLL_SECONDS)


def _find(log: Path, mark: Mark) -> IO[bytes] | None:
    """The file with that inode or, if it was emptied or zipped, the copy that was made of it."""
    files = _beside(log)
    moved = [path for path, stat in files.items() if stat.st_ino == mark.inode]
    newest_first = sorted(files, key=lambda path: _age(path, files[path]), reverse=True)
    for path in moved + [path for path in newest_first if path.name.startswith(log.stem) and mark.end]:
        with suppress(OSError, EOFError, zlib.error), ExitStack() as stack:
            if mark.read_on(file := stack.enter_context(_opened(path, log)), 0):
                stack.pop_all()
                return file
    return None


def _beside(log: Path) -> dict[Path, os.stat_result]:
    """The files in its folder, but for any zipped copy that is still being made."""
    found = {}
    for path in {*log.parent.iterdir(), *log.resolve().parent.iterdir()}:
        with suppress(OSError):
            if path.is_file():
                found[path] = path.stat()
    return {path: stat for path, stat in found.items() if path.suffix != ".gz" or path.with_suffix("") not in found}


def _form(path: Path) -> str:
    """Its name, but for the number or date that a rotation gives it, and zipped or not."""
    return re.sub(r"\d+", "0", path.name.removesuffix(".gz"))


def _age(path: Path, stat: os.stat_result) -> tuple[int, int, str]:
    """Oldest first. Of log.1 and log.2, which may be written within one tick of the clock, the second is older."""
    number = re.search(r"\.(\d{1,3})(\.gz)?$", path.name)
    return stat.st_mtime_ns, -int(number[1]) if number else 0, path.name
