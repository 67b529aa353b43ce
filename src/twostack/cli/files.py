"""Writing that happens whole or not at all."""

import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from twostack.cli.faults import Refusal, cause, quoted


@contextmanager
def blaming(path: str | None) -> Iterator[None]:
    """Refuse a failed write by the name of its file, or with None of stdout."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Refusal(f"cannot write {'to stdout' if path is None else quoted(path)} ({cause(error)})") from None


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A file that takes the path's place when the block ends without an exception."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a named pipe
        with blaming(path), open(path, "wb") as device, withheld(device) as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".twostack-{os.urandom(6).hex()}.tmp")
    with blaming(path):
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                settle(file)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def settle(file: IO[bytes]) -> None:
    """Wait until what is written is on the disk."""
    file.flush()
    os.fsync(file.fileno())


def stdout() -> IO[bytes]:
    """Buffered even under `python -u`, where a write that stopped short would pass for a whole one."""
    if sys.stdout is None:
        raise Refusal("stdout is closed: leave it open, or give --output")
    if isinstance(sys.stdout.buffer, io.FileIO):
        return open(sys.stdout.fileno(), "wb", closefd=False)
    return sys.stdout.buffer


@contextmanager
def withheld(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """A file that is copied to the stream when the block ends without an exception."""
    with tempfile.SpooledTemporaryFile(8 << 20) as spool:
        yield spool
        spool.seek(0)
        shutil.copyfileobj(spool, stream, 1 << 20)
        stream.flush()
