"""Writing that happens whole or not at all."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from twostack.cli.faults import Refusal, quoted


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A file that takes the path's place when the block ends without an exception."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a named pipe
        with open(path, "wb") as device, withheld(device) as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".twostack-{os.urandom(6).hex()}.tmp")
    try:
        file = draft.open("xb")
    except OSError as error:
        raise Refusal(
            f"cannot write {quoted(path)} ({error.strerror}): choose a folder that you can write to"
        ) from None
    try:
        with file:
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


@contextmanager
def withheld(stream: IO[bytes] | None = None) -> Iterator[IO[bytes]]:
    """A file that is copied to the stream, by default stdout, when the block ends without an exception."""
    stream = stream or sys.stdout.buffer
    with tempfile.SpooledTemporaryFile(8 << 20) as spool:
        yield spool
        spool.seek(0)
        shutil.copyfileobj(spool, stream, 1 << 20)
        stream.flush()
