"""One run of the command, from the reader through the windows to the output."""

import operator
import os
import sys
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext, suppress
from functools import partial
from typing import IO, Any

import polars as pl

from twostack.cli.faults import Refusal, Reread, tell
from twostack.cli.feed import Feed, OutOfOrder
from twostack.cli.files import blaming, replacing
from twostack.cli.layout import Layout
from twostack.cli.output import output_format, writing
from twostack.cli.plot import Plot, plot_format
from twostack.cli.reading.inputs import Input
from twostack.cli.reading.reader import Reader
from twostack.cli.settings import Settings
from twostack.cli.state import resume, saving
from twostack.cli.whole import answer_whole


def run(settings: Settings) -> None:
    """A file's output is withheld until its end, so a late surprise can start the work again."""
    source = Input(settings.input)
    live = not source.is_file or settings.state is not None
    _check(settings, source, live)
    reader = Reader(source, settings)
    whole = not live and (settings.looks_around is not None or source.is_small)
    try:
        while True:
            try:
                with suppress(Reread):
                    return _attempt(reader, settings, live=live, whole=whole)
            except OutOfOrder:
                whole = True
    finally:  # an open pipe usually ends in Ctrl-C
        for note in reader.notes.values():
            tell(note)


def _check(settings: Settings, source: Input, live: bool) -> None:
    if source.path != "-":
        os.stat(source.path)
    if live and settings.looks_around:
        raise Refusal(f"{settings.looks_around} needs all the rows at once: give a file, and no --state")
    if not live and settings.live_rules:
        flag = next(iter(settings.live_rules)).replace("_", "-")
        raise Refusal(f"--{flag} is for stdin and --state: leave it out, since a file's rows are taken in time order")
    output_format(settings.output)
    if settings.plot is not None:
        plot_format(settings.plot)


def _attempt(reader: Reader, settings: Settings, *, live: bool, whole: bool) -> None:
    at_once = not reader.source.is_file and settings.output is None
    with ExitStack() as stack:
        file = stack.enter_context(reader.source.open())
        layout, blocks = reader.read(file)
        feed = None if whole else Feed(layout, settings, live=live)
        save: Any = nullcontext
        if feed and settings.state is not None:
            resume(settings.state, feed)
            save = partial(saving, settings.state, feed)
        picture = settings.plot and stack.enter_context(replacing(settings.plot))  # drawn before the output, kept after
        output = writing(settings.output, layout.titles, at_once=at_once, verbatim=settings.verbatim)
        write = stack.enter_context(output)
        plot = Plot(layout) if picture else None
        if reader.source.is_file:  # a thread that waited on an open pipe could not be ended
            blocks = _read_ahead(blocks, stack.enter_context(ThreadPoolExecutor(1)))
        if reader.source.is_file and sys.stderr.isatty():
            blocks = stack.enter_context(closing(_with_progress(blocks, file, reader.row_count)))
        if plot:
            blocks = map(plot.add, blocks)
        for results in _streamed(reader, blocks, feed) if feed else _at_one_go(blocks, layout, settings):
            with save() if at_once else nullcontext():
                write(_kept(plot.add(results) if plot else results, settings))
        if plot:
            with blaming(settings.plot):
                plot.draw(picture, plot_format(settings.plot))
        with nullcontext() if at_once else save():
            stack.close()  # the output takes its place before the state does


def _read_ahead(blocks: Iterator[pl.DataFrame], thread: ThreadPoolExecutor) -> Iterator[pl.DataFrame]:
    coming = thread.submit(next, blocks, None)
    while (block := coming.result()) is not None:
        coming = thread.submit(next, blocks, None)
        yield block


def _streamed(reader: Reader, blocks: Iterator[pl.DataFrame], feed: Feed) -> Iterator[pl.DataFrame]:
    for rows in blocks:
        with reader.blame():
            for results in feed.answer(rows):
                if count := feed.dropped:
                    reader.notes["dropped"] = f"dropped {count} row{'s' * (count > 1)} that came too late"
                yield results


def _at_one_go(blocks: Iterator[pl.DataFrame], layout: Layout, settings: Settings) -> Iterator[pl.DataFrame]:
    if parts := list(blocks):
        rows = pl.concat(parts)
        yield answer_whole(rows, layout, settings.step, None if settings.at is None else _at(settings, rows))


def _at(settings: Settings, rows: pl.DataFrame) -> pl.DataFrame:
    """The table of --at, which is read with the same --on and --by as the input's rows."""
    reader = Reader(Input(settings.at), Settings(**vars(settings) | {"agg": [], "text": []}))
    while True:
        with suppress(Reread), reader.source.open() as file:
            return pl.concat(list(reader.read(file)[1]) or [rows.clear()])


def _kept(results: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    results, compare = results.fill_nan(None), {"above": operator.gt, "below": operator.lt}
    for flag, limit in settings.given(*compare).items():
        if (first := results.select("^result0(_.*)?$").to_series()).count() and not first.dtype.is_numeric():
            raise Refusal(f"--{flag} compares the first --agg's result, which is not a number: put another first")
        results = results.filter(compare[flag](first, limit)) if first.count() else results.clear()
    return results


def _with_progress(blocks: Iterator[pl.DataFrame], file: IO[bytes], rows: int | None) -> Generator[pl.DataFrame]:
    """The bar counts rows if their number is known, or else bytes."""
    from tqdm import tqdm

    total = rows or os.fstat(file.fileno()).st_size
    with tqdm(total=total, unit=" rows" if rows else "B", unit_scale=True, delay=1, leave=False) as bar:
        for block in blocks:
            yield block
            bar.update(block.height if rows else file.tell() - bar.n)
