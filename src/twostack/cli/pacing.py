"""Blocks that are read ahead, timed, or counted on a bar."""

import queue
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

import polars as pl

from twostack.cli.reading.reader import Reader

_PAUSE_SECONDS = 0.25


def read_ahead(blocks: Iterator[pl.DataFrame], thread: ThreadPoolExecutor) -> Iterator[pl.DataFrame]:
    coming = thread.submit(next, blocks, None)
    while (block := coming.result()) is not None:
        coming = thread.submit(next, blocks, None)
        yield block


def with_pauses(blocks: Iterator[pl.DataFrame], reader: Reader) -> Iterator[pl.DataFrame]:
    """An empty block comes now and then while the input has nothing. A pool's thread could not be left waiting."""
    asked: queue.SimpleQueue[Future[pl.DataFrame | None]] = queue.SimpleQueue()

    def serve() -> None:
        while coming := asked.get():
            try:
                coming.set_result(next(blocks, None))
            except BaseException as error:
                coming.set_exception(error)

    threading.Thread(target=serve, daemon=True).start()
    while True:
        asked.put(coming := Future[pl.DataFrame | None]())
        while not wait([coming], _PAUSE_SECONDS).done:
            if reader.is_waiting:
                yield pl.DataFrame()
        if (block := coming.result()) is None:
            return
        yield block


def with_progress(blocks: Iterator[pl.DataFrame], reader: Reader) -> Generator[pl.DataFrame]:
    from tqdm import tqdm

    with tqdm(total=sum(each.size for each in reader.inputs), unit="B", unit_scale=True, delay=1, leave=False) as bar:
        for block in blocks:
            yield block
            bar.update(reader.bytes_read - bar.n)
