"""One run of the command, from the reader through the windows to the output."""

import io
import os
import sys
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from dataclasses import replace
from functools import partial

import polars as pl

from twostack.cli.faults import Refusal, Reread
from twostack.cli.files import replacing
from twostack.cli.layout import Layout
from twostack.cli.options import Options
from twostack.cli.output import output_format, writing
from twostack.cli.plot import plot_format, plotting
from twostack.cli.reading.reader import Reader
from twostack.cli.reading.source import Source
from twostack.cli.state import resume, saving
from twostack.cli.stream import OutOfOrder, Stream
from twostack.cli.whole import answer_whole


def run(options: Options) -> None:
    """A file's output is withheld until its end, so a late surprise can start the work again."""
    source = Source(options.input)
    live = not source.is_file or options.state is not None
    _check(options, source, live)
    reader = Reader(source, options)
    whole = not live and (options.looks_around is not None or source.is_small)
    try:
        while True:
            try:
                return _attempt(reader, options, live=live, whole=whole)
            except Reread:
                pass
            except OutOfOrder:
                whole = True
    finally:  # an open pipe usually ends in Ctrl-C
        for note in reader.notes.values():
            print(f"twostack: {note}", file=sys.stderr)


def _check(options: Options, source: Source, live: bool) -> None:
    if source.path != "-":
        os.stat(source.path)
    if live and options.looks_around:
        raise Refusal(f"{options.looks_around} needs all the rows at once: give a file, and no --state")
    if not live and options.live:
        flag = next(iter(options.live)).replace("_", "-")
        raise Refusal(f"--{flag} is for stdin and --state: leave it out, since a file's rows are taken in time order")
    output_format(options.output)
    if options.plot is not None:
        plot_format(options.plot)


def _attempt(reader: Reader, options: Options, *, live: bool, whole: bool) -> None:
    at_once = not reader.source.is_file and options.output is None
    with ExitStack() as stack:
        file = stack.enter_context(reader.source.open())
        layout, blocks = reader.read(file)
        stream = None if whole else Stream(layout, options, live=live)
        save = _resumed(options.state, stream)
        picture = options.plot and stack.enter_context(replacing(options.plot))  # drawn before the output, kept after
        write = stack.enter_context(writing(options.output, layout.titles, at_once=at_once, verbatim=options.verbatim))
        plot = stack.enter_context(plotting(picture, options.plot, layout)) if picture and options.plot else None
        if reader.source.is_file:  # a thread that waited on an open pipe could not be ended
            blocks = _read_ahead(blocks, stack.enter_context(ThreadPoolExecutor(1)))
        if reader.source.is_file and sys.stderr.isatty():
            blocks = stack.enter_context(closing(_with_progress(blocks, file, reader.row_count)))
        if plot:
            blocks = map(plot.add, blocks)
        for results in _streamed(reader, blocks, stream) if stream else _at_one_go(blocks, layout, options):
            with save() if at_once else nullcontext():
                write(_kept(plot.add(results) if plot else results, options))
        with nullcontext() if at_once else save():
            stack.close()  # the output takes its place before the state does


def _read_ahead(blocks: Iterator[pl.DataFrame], thread: ThreadPoolExecutor) -> Iterator[pl.DataFrame]:
    coming = thread.submit(next, blocks, None)
    while (block := coming.result()) is not None:
        coming = thread.submit(next, blocks, None)
        yield block


def _streamed(reader: Reader, blocks: Iterator[pl.DataFrame], stream: Stream) -> Iterator[pl.DataFrame]:
    for rows in blocks:
        with reader.blame():
            for results in stream.answer(rows):
                if count := stream.dropped:
                    reader.notes["dropped"] = f"dropped {count} row{'s' * (count > 1)} that came too late"
                yield results


def _at_one_go(blocks: Iterator[pl.DataFrame], layout: Layout, options: Options) -> Iterator[pl.DataFrame]:
    if parts := list(blocks):
        rows = pl.concat(parts)
        yield answer_whole(rows, layout, options, None if options.at is None else _at(options.at, options, rows))


def _resumed(path: str | None, stream: Stream | None) -> Callable[[], AbstractContextManager[None]]:
    """Restore the stream, and return the way to save it."""
    if path is None or stream is None:
        return nullcontext
    resume(path, stream)
    return partial(saving, path, stream)


def _at(path: str, options: Options, rows: pl.DataFrame) -> pl.DataFrame:
    """The table of --at, which is read with the same --on and --by as the input's rows."""
    reader = Reader(Source(path), replace(options, requests=[], dialect=replace(options.dialect, text=[])))
    while True:
        with suppress(Reread), reader.source.open() as file:
            return pl.concat(list(reader.read(file)[1]) or [rows.clear()])


def _kept(results: pl.DataFrame, options: Options) -> pl.DataFrame:
    results = results.fill_nan(None)
    first = results["result0"]
    if (options.above, options.below) == (None, None):
        return results
    if not first.count():
        return results.clear()
    if not first.dtype.is_numeric():
        raise Refusal("--above and --below compare the first --agg's result, which is not a number: put another first")
    if options.above is not None:
        results = results.filter(pl.col("result0") > options.above)
    return results if options.below is None else results.filter(pl.col("result0") < options.below)


def _with_progress(
    blocks: Iterator[pl.DataFrame], file: io.BufferedReader, rows: int | None
) -> Generator[pl.DataFrame]:
    """The bar counts rows if their number is known, or else bytes."""
    from tqdm import tqdm

    total = rows or os.fstat(file.fileno()).st_size
    with tqdm(total=total, unit=" rows" if rows else "B", unit_scale=True, delay=1, leave=False) as bar:
        for block in blocks:
            yield block
            bar.update(block.height if rows else file.tell() - bar.n)
