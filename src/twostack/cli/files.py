"""Writing that happens whole or not at all."""

import errno
import hashlib
import io
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

from twostack.cli.faults import Refusal, cause, quoted
from twostack.cli.system import lock, open_shared


@contextmanager
def blaming(path: str | None) -> Iterator[None]:
    """Refuse a failed write by the name of its file, or with None of stdout."""
    try:
        yield
    except OSError as error:
        if isinstance(error, BrokenPipeError) or (path is None and error.errno == errno.EINVAL):  # as Windows says it
            raise BrokenPipeError from None
        raise Refusal(f"cannot write {'to stdout' if path is None else quoted(path)} ({cause(error)})") from None


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A file that takes the path's place when the block ends without an exception."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a named pipe
        with blaming(path), open(path, "wb") as device, withheld(device) as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    with blaming(path):
        discard_draft(path)
        file = (draft := draft_of(path)).open("xb")
        try:
            with file:
                claim(file, path)
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                settle(file)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    with suppress(OSError), ExitStack() as stack:  # Windows opens no folder, and needs none synced
        stack.callback(os.close, folder := os.open(target.parent, os.O_RDONLY))
        os.fsync(folder)


def draft_of(path: str) -> Path:
    """It has the same name in every run, so that what a killed one left is found."""
    target = Path(os.path.realpath(path))
    return target.with_name(f".twostack-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}.tmp")


def discard_draft(path: str) -> None:
    with suppress(FileNotFoundError):
        with draft_of(path).open("rb") as file:
            claim(file, path)
        draft_of(path).unlink()


def claim(file: IO[bytes], path: str) -> None:
    """Keep other runs from it until it is closed, unless its file system has no locks."""
    try:
        lock(file)
    except OSError as error:
        if isinstance(error, BlockingIOError | PermissionError):
            raise _taken(path) from None


@contextmanager
def reserving(path: str) -> Iterator[None]:
    """Keep other runs from a path that has no file yet, or whose file is replaced meanwhile."""
    token = draft_of(path).with_suffix(".lock")
    with ExitStack() as stack:
        with blaming(path):
            claim(file := stack.enter_context(open(token, "ab", opener=open_shared)), path)
            if not (token.exists() and os.path.samestat(token.stat(), os.fstat(file.fileno()))):
                raise _taken(path)  # by a run that ended just now, and removed it
        stack.callback(token.unlink, missing_ok=True)
        yield


def _taken(path: str) -> Refusal:
    return Refusal(f"another run is writing {quoted(path)}: end it, or name another file")


def settle(file: IO[bytes]) -> None:
    """Wait until what is written is on the disk."""
    file.flush()
    os.fsync(file.fileno())


def stdout() -> AbstractContextManager[IO[bytes]]:
    """Buffered even under `python -u`, where a write that stopped short would pass for a whole one."""
    if sys.stdout is None:
        raise Refusal("stdout is closed: leave it open, or give --output")
    if isinstance(sys.stdout.buffer, io.FileIO):
        return open(sys.stdout.fileno(), "wb", closefd=False)
    return nullcontext(sys.stdout.buffer)


@contextmanager
def withheld(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """A file that is copied to the stream when the block ends without an exception."""
    with tempfile.SpooledTemporaryFile(8 << 20) as spool:
        yield spool
        spool.seek(0)
        shutil.copyfileobj(spool, stream, 1 << 20)
        stream.flush()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off a first Ctrl-C or SIGTERM. A second gets through, in case the output is stuck."""
    held: list[int] = []

    def hold(number: int, _: object) -> None:
        if held:
            raise KeyboardInterrupt
        held.append(number)

    handlers = {number: signal.signal(number, hold) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if held:
        signal.raise_signal(held[0])
