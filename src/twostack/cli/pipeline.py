"""One run of the command, from the reader through the features to the output."""

import os
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress

import polars as pl

from twostack import TwostackError
from twostack.cli import pacing
from twostack.cli.asked import FeatureFlag
from twostack.cli.decimals import Decimals
from twostack.cli.faults import Refusal, Reread, tell
from twostack.cli.feed import Answer, Feed, OutOfOrder
from twostack.cli.files import blaming, replacing, uninterrupted
from twostack.cli.journal import open_journal
from twostack.cli.layout import Layout
from twostack.cli.notes import Notes
from twostack.cli.output import Log, output_format, writing
from twostack.cli.plot import Plot, plot_format
from twostack.cli.reading.follow import Generation, following
from twostack.cli.reading.header import LINE
from twostack.cli.reading.inputs import Input, are_small
from twostack.cli.reading.reader import Origin, Reader
from twostack.cli.selection import Selection
from twostack.cli.settings import Settings
from twostack.cli.state import State
from twostack.cli.stepper import Stepper
from twostack.cli.uses import Use
from twostack.cli.whole import answer_whole
from twostack.features.expressions import col


class _NothingNew(Exception):
    """An empty output must not replace the results of the run that counted these rows."""


def run(settings: Settings) -> None:
    """A file's output is withheld until its end, so a late surprise can start the work again."""
    inputs, notes = list(map(Input, settings.inputs)), Notes(skips=settings.on_error == "skip")
    are_files = all(each.is_file for each in inputs) and not settings.follow
    live = not are_files or settings.state is not None
    _check(settings, live)
    whole = not live and bool(settings.looks_around or settings.step or are_small(inputs))
    with ExitStack() as stack:
        stack.callback(notes.close)  # an open pipe usually ends in Ctrl-C
        state = settings.state and State(settings, stack.enter_context(open_journal(settings.state)))
        facts = state.facts if state else {}
        log = following(inputs.pop().path, facts.get("log")) if settings.follow else None
        reader = Reader(inputs, settings, notes, log, facts.get("reader"))
        while True:
            notes.reset()
            try:
                with suppress(Reread), ExitStack() as attempt:
                    return _Attempt(reader, settings, notes, state, attempt).run(live=live, whole=whole)
            except _NothingNew:
                return tell(f"{settings.output} is left as it was, since no row is new")
            except OutOfOrder:
                whole = True


def _check(settings: Settings, live: bool) -> None:
    *others, last = settings.inputs
    for path in others if settings.follow and settings.state and os.path.exists(settings.state) else settings.inputs:
        if path != "-":
            os.stat(path)
    if settings.follow and (last == "-" or (os.path.exists(last) and not os.path.isfile(last))):
        raise Refusal("--follow is for a file: leave it out, since a pipe is read as it comes anyway")
    if live and settings.looks_around:
        raise Refusal(f"{settings.looks_around} needs all the rows at once: give a file, and no --state or --follow")
    if not live and settings.live_rules:
        flag = next(iter(settings.live_rules)).replace("_", "-")
        raise Refusal(f"--{flag} is for stdin and --state: leave it out, since a file's rows are taken in time order")
    if output_format(settings.output)[0] == ".parquet" and settings.follow:
        raise Refusal("--follow adds to its --output, which Parquet does not allow: end it in .csv, .tsv or .jsonl")
    if settings.plot is not None:
        plot_format(settings.plot)
        if settings.follow:
            raise Refusal("--plot is drawn at the end, and --follow has none: leave one of them out")


class _Attempt:
    """One reading of the input. What it opens is closed with the stack."""

    def __init__(self, reader: Reader, settings: Settings, notes: Notes, state: State | None, stack: ExitStack) -> None:
        self._reader, self._settings, self._notes, self._state, self._stack = reader, settings, notes, state, stack
        self._layout, self._rows = reader.read()
        self._selection, self._decimals = Selection(self._layout, settings), Decimals(self._layout)
        self._plot = Plot(self._layout, settings) if settings.plot else None
        self._at_once = not reader.rereads and (settings.output is None or settings.follow)
        self._pauses = settings.steps_in_time and not reader.rereads
        self._log: Log | None = None

    def run(self, *, live: bool, whole: bool) -> None:
        layout, settings, state, stack = self._layout, self._settings, self._state, self._stack
        if not self._pauses:  # or else a thread is still in it
            stack.enter_context(closing(self._rows))
        feed = None if whole else (Stepper if settings.steps_in_time else Feed)(layout, settings, live=live)
        if feed and state:
            state.resume(layout, feed, self._selection, rereads=self._reader.rereads)
        unprinted = list(state.unprinted()) if state else []
        picture = settings.plot and stack.enter_context(replacing(settings.plot))  # drawn before the output, kept after
        if settings.follow and settings.output:
            self._log = stack.enter_context(
                closing(Log(settings.output, layout.titles, state.facts if state else None))
            )
        if state and self._at_once and (self._log or not state.is_current):
            state.save()
        output = writing(
            settings.output, layout.titles, at_once=self._at_once, verbatim=settings.verbatim, log=self._log
        )
        self._writer = stack.enter_context(output)
        if unprinted:
            self._write(unprinted)
        if feed:
            self._stream(feed)
        else:
            self._at_one_go()
        if self._plot:
            with blaming(settings.plot):
                self._plot.draw(picture, plot_format(settings.plot))
        if state and not self._at_once:
            is_idle = self._notes.seen and not (self._notes.taken or unprinted)
            if is_idle and settings.output and os.path.isfile(settings.output):
                raise _NothingNew
            with uninterrupted():
                stack.close()  # the output takes its place before the state does
                state.facts["reader"] = self._reader.memory
                state.facts.pop("output", None)
                state.save()

    def _blocks(self) -> Iterator[pl.DataFrame]:
        blocks: Iterator[pl.DataFrame] = map(self._decimals.counted, self._rows)
        if self._reader.rereads:
            blocks = pacing.read_ahead(blocks, self._stack.enter_context(ThreadPoolExecutor(1)))
            if sys.stderr.isatty():
                blocks = self._stack.enter_context(closing(pacing.with_progress(blocks, self._reader)))
        elif self._pauses:
            blocks = pacing.with_pauses(blocks, self._reader)
        return blocks

    def _at_one_go(self) -> None:
        layout, settings = self._layout, self._settings
        if parts := list(self._blocks()):
            rows = pl.concat(parts)
            self._note(rows.sort(layout.time) if layout.time and settings.alert else rows)
            at = None if settings.at is None else _at(settings, layout, rows, self._notes)
            self._give([answer_whole(rows, layout, settings, at)])

    def _stream(self, feed: Feed) -> None:
        state = self._state
        for block in self._blocks():
            if block.is_empty():
                self._answer(feed.pause())
                continue
            origin = self._reader.origin_of(block[LINE][0])
            feed.look_at(block)
            rows = state.seen.unseen(block, origin, self._notes) if state else block
            if rows.height:
                self._note(rows)
                self._answer(feed.answer(rows, self._reader.refuse), origin)
        if state:
            state.seen.finish()
        else:  # with a state, the last step waits for the rest of its rows
            self._answer(feed.finish())

    def _note(self, rows: pl.DataFrame) -> None:
        self._selection.note(rows)
        self._notes.taken += rows.height
        if self._plot:
            self._plot.add(self._decimals.restored(rows))

    def _answer(self, answers: Iterable[Answer], origin: Origin | None = None) -> None:
        """Those of rows go out together, also if they end in a fault. The feed is then just as far as they are."""
        held: list[pl.DataFrame] = []
        is_due = False
        try:
            for rows, results, dropped in answers:
                held += [] if results is None else [results]
                if is_due := not rows.is_empty():
                    self._count(rows, dropped, origin)
                else:
                    self._give(held)
                    held = []
        except TwostackError:
            if is_due and self._at_once:
                self._give(held)
            raise
        if is_due:
            self._give(held)

    def _count(self, rows: pl.DataFrame, dropped: pl.Series | None, origin: Origin | None) -> None:
        assert origin
        if dropped is not None:
            origin.remarks.drop((rows[LINE].filter(dropped) - origin.before).to_list())
        if self._state:
            self._state.add(rows, dropped)
            if isinstance(origin.input, Generation):
                self._state.facts["log"] = origin.input.place(rows[LINE][-1] - origin.before)
            elif not self._settings.follow:  # these may be the log's next rows, so it must be judged row by row
                self._state.facts["log"] = None
            self._state.facts["reader"] = origin.memory if self._settings.follow else self._reader.memory

    def _give(self, parts: list[pl.DataFrame]) -> None:
        restored = map(self._decimals.restored, parts)
        self._write(list(map(self._selection.kept, map(self._plot.add, restored) if self._plot else restored)))

    def _write(self, parts: list[pl.DataFrame]) -> None:
        encoded = list(map(self._writer.encode, parts))
        with self._saving(self._state, parts) if self._state else nullcontext():
            for each in encoded:
                self._writer.put(each)

    @contextmanager
    def _saving(self, state: State, parts: list[pl.DataFrame]) -> Iterator[None]:
        """Keep the state in step with the output, while the block writes these."""
        if not self._at_once:
            yield
            state.spare_memory()
        elif not self._log and any(map(len, parts)):
            with uninterrupted(), state.printing(pl.concat(parts, how="diagonal_relaxed")):
                yield
        else:
            with uninterrupted():
                yield
                if self._log:
                    self._log.settle()
                state.save()


def _at(settings: Settings, layout: Layout, rows: pl.DataFrame, notes: Notes) -> pl.DataFrame:
    """The table of --at, which is read with the same --on and --by as the input's rows."""
    fields = layout.fields_of_rows()
    asked = [FeatureFlag(name, col(field.title)) for name, field in fields.items()] + [FeatureFlag("=", "0")]
    text = [field.title for field in fields.values() if field.use in (Use.TEXT, Use.IDENTITY)]
    reader = Reader([Input(settings.at)], settings.of_table(asked, text), notes)
    while True:
        with suppress(Reread):
            own, blocks = reader.read()
            if not (parts := list(blocks)):
                return rows.clear()
            columns = {name: pl.col(str(each.node.name)) for name, each in own.results.values() if name in fields}  # type: ignore[attr-defined]
            return pl.concat(parts).with_columns(**columns)
