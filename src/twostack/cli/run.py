"""One run of the command, from the reader through the windows to the output."""

import io
import os
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from dataclasses import replace
from functools import partial

import polars as pl

from twostack.cli.faults import Refusal, Reread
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
                _attempt(reader, options, live=live, whole=whole)
                break
            except Reread:
                pass
            except OutOfOrder:
                whole = True
    except (KeyboardInterrupt, SystemExit):  # the usual end of an open pipe
        _print_notes(reader)
        raise
    _print_notes(reader)


def _print_notes(reader: Reader) -> None:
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
        write = stack.enter_context(writing(options.output, layout.titles, at_once=at_once, verbatim=options.verbatim))
        plot = None if options.plot is None else stack.enter_context(plotting(options.plot, layout))
        if reader.source.is_file and sys.stderr.isatty():
            blocks = stack.enter_context(closing(_with_progress(blocks, file)))
        for rows in _joined(blocks) if whole else blocks:
            if plot:
                plot.add(rows)
            for results in (
                _answers(reader, rows, stream)
                if stream
                else [answer_whole(rows, layout, options, _at(options, layout))]
            ):
                if plot:
                    plot.add(results)
                with save() if at_once else nullcontext():
                    write(_kept(results.fill_nan(None), options))
        with nullcontext() if at_once else save():
            stack.close()  # the output takes its place before the state does


def _answers(reader: Reader, rows: pl.DataFrame, stream: Stream) -> Iterator[pl.DataFrame]:
    with reader.blame():
        yield from stream.answer(rows)
    if stream.dropped:
        reader.notes["dropped"] = f"dropped {stream.dropped} row{'s' * (stream.dropped > 1)} that came too late"


def _resumed(path: str | None, stream: Stream | None) -> Callable[[], AbstractContextManager[None]]:
    """Restore the stream, and return the way to save it."""
    if path is None or stream is None:
        return nullcontext
    resume(path, stream)
    return partial(saving, path, stream)


def _joined(blocks: Iterator[pl.DataFrame]) -> list[pl.DataFrame]:
    parts = list(blocks)
    return parts and [pl.concat(parts)]


def _at(options: Options, layout: Layout) -> pl.DataFrame | None:
    """The table of --at, whose times and keys have the same names as the input's."""
    if options.at is None:
        return None
    reader = Reader(Source(options.at), replace(options, requests=[]))
    while True:
        with suppress(Reread), reader.source.open() as file:
            for rows in _joined(reader.read(file)[1]):
                return rows.select(layout.labels)
            raise Refusal(f"--at {options.at} has no rows: give it at least one time")


def _kept(results: pl.DataFrame, options: Options) -> pl.DataFrame:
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


def _with_progress(blocks: Iterator[pl.DataFrame], file: io.BufferedReader) -> Generator[pl.DataFrame]:
    from tqdm import tqdm

    with tqdm(total=os.fstat(file.fileno()).st_size, unit="B", unit_scale=True, delay=1, leave=False) as bar:
        for rows in blocks:
            yield rows
            bar.update(file.tell() - bar.n)
