"""One run of the command, from the reader through the windows to the output."""

import operator
import os
import sys
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext, suppress
from functools import partial
from typing import Any

import polars as pl

from twostack.cli.faults import Refusal, Reread
from twostack.cli.feed import Feed, OutOfOrder
from twostack.cli.files import blaming, replacing
from twostack.cli.layout import Layout
from twostack.cli.notes import Notes
from twostack.cli.output import output_format, writing
from twostack.cli.plot import Plot, plot_format
from twostack.cli.reading.inputs import Input, are_small
from twostack.cli.reading.reader import Reader
from twostack.cli.settings import Settings
from twostack.cli.state import resume, saving
from twostack.cli.whole import answer_whole


def run(settings: Settings) -> None:
    """A file's output is withheld until its end, so a late surprise can start the work again."""
    inputs, notes = list(map(Input, settings.inputs)), Notes(skips=settings.on_error == "skip")
    reader = Reader(inputs, settings, notes)
    live = not reader.rereads or settings.state is not None
    _check(settings, live)
    whole = not live and (settings.looks_around is not None or are_small(inputs))
    try:
        while True:
            notes.skipped = notes.dropped = 0
            try:
                with suppress(Reread):
                    return _attempt(reader, settings, notes, live=live, whole=whole)
            except OutOfOrder:
                whole = True
    finally:  # an open pipe usually ends in Ctrl-C
        notes.close()


def _check(settings: Settings, live: bool) -> None:
    for path in settings.inputs:
        if path != "-":
            os.stat(path)
    if live and settings.looks_around:
        raise Refusal(f"{settings.looks_around} needs all the rows at once: give a file, and no --state")
    if not live and settings.live_rules:
        flag = next(iter(settings.live_rules)).replace("_", "-")
        raise Refusal(f"--{flag} is for stdin and --state: leave it out, since a file's rows are taken in time order")
    output_format(settings.output)
    if settings.plot is not None:
        plot_format(settings.plot)


def _attempt(reader: Reader, settings: Settings, notes: Notes, *, live: bool, whole: bool) -> None:
    at_once = not reader.rereads and settings.output is None
    with ExitStack() as stack:
        layout, rows = reader.read()
        blocks: Iterator[pl.DataFrame] = stack.enter_context(closing(rows))
        feed = None if whole else Feed(layout, settings, live=live)
        save: Any = nullcontext
        if feed and settings.state is not None:
            resume(settings.state, feed)
            save = partial(saving, settings.state, feed)
        picture = settings.plot and stack.enter_context(replacing(settings.plot))  # drawn before the output, kept after
        output = writing(settings.output, layout.titles, at_once=at_once, verbatim=settings.verbatim)
        write = stack.enter_context(output)
        plot = Plot(layout, settings.time_unit) if picture else None
        if reader.rereads:  # a thread that waited on an open pipe could not be ended
            blocks = _read_ahead(blocks, stack.enter_context(ThreadPoolExecutor(1)))
        if reader.rereads and sys.stderr.isatty():
            blocks = stack.enter_context(closing(_with_progress(blocks, reader)))
        if plot:
            blocks = map(plot.add, blocks)
        for results in _streamed(reader, blocks, feed, notes) if feed else _at_one_go(blocks, layout, settings, notes):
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


def _streamed(reader: Reader, blocks: Iterator[pl.DataFrame], feed: Feed, notes: Notes) -> Iterator[pl.DataFrame]:
    for rows in blocks:
        for results in feed.answer(rows, reader.refuse):
            notes.dropped = feed.dropped
            yield results


def _at_one_go(blocks: Iterator[pl.DataFrame], layout: Layout, settings: Settings, notes: Notes) -> Iterator[Any]:
    if parts := list(blocks):
        rows = pl.concat(parts)
        yield answer_whole(rows, layout, settings.step, None if settings.at is None else _at(settings, rows, notes))


def _at(settings: Settings, rows: pl.DataFrame, notes: Notes) -> pl.DataFrame:
    """The table of --at, which is read with the same --on and --by as the input's rows."""
    reader = Reader([Input(settings.at)], Settings(**vars(settings) | {"agg": [], "text": [], "names": None}), notes)
    while True:
        with suppress(Reread):
            return pl.concat(list(reader.read()[1]) or [rows.clear()])


def _kept(results: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    results, compare = results.fill_nan(None), {"above": operator.gt, "below": operator.lt}
    for flag, limit in settings.given(*compare).items():
        if (first := results.select("^result0(_.*)?$").to_series()).count() and not first.dtype.is_numeric():
            raise Refusal(f"--{flag} compares the first --agg's result, which is not a number: put another first")
        results = results.filter(compare[flag](first, limit)) if first.count() else results.clear()
    return results


def _with_progress(blocks: Iterator[pl.DataFrame], reader: Reader) -> Generator[pl.DataFrame]:
    from tqdm import tqdm

    with tqdm(total=sum(each.size for each in reader.inputs), unit="B", unit_scale=True, delay=1, leave=False) as bar:
        for block in blocks:
            yield block
            bar.update(reader.bytes_read - bar.n)
