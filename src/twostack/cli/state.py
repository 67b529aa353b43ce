"""The file of --state: a zip archive of the windows' snapshots."""

import io
import json
import os
import signal
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from twostack import TwostackError
from twostack.cli.faults import Refusal
from twostack.cli.feed import Feed
from twostack.cli.files import replacing, settle

_ABOUT = "twostack.json"


def resume(path: str, feed: Feed) -> None:
    """Restore the feed, unless this is its first run."""
    if not os.path.exists(path):
        return
    fix = "name another file, or delete this one to start afresh"
    try:
        # In memory, a damaged offset is a ValueError, and no OSError that could be the disk's.
        with open(path, "rb") as file, zipfile.ZipFile(io.BytesIO(file.read())) as archive:
            about = json.loads(archive.read(_ABOUT))
            if about["job"] != feed.job:
                raise Refusal(f"it was saved for {about['job']}")
            for name, window in feed.windows.items():
                window.restore(archive.read(name))
            feed.resume_at(about["clock"])
    except TwostackError as error:
        raise Refusal(f"--state {path} does not fit these options ({error}): {fix}") from None
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, RuntimeError):
        raise Refusal(f"--state {path} is damaged, or is no state: {fix}") from None


@contextmanager
def saving(path: str, feed: Feed) -> Iterator[None]:
    """Save the feed as it is now, if the block, which gives out its results, succeeds.

    The slow part comes first, so that even a kill can hardly fall between the results and the state.
    """
    with _uninterrupted(), replacing(path) as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_ABOUT, json.dumps({"job": feed.job, "clock": feed.clock}))
            for name, window in feed.windows.items():
                archive.writestr(name, window.snapshot())
        settle(file)
        yield


@contextmanager
def _uninterrupted() -> Iterator[None]:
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
