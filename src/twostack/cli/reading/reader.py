"""The one reader of files and pipes."""

import io
import re
import zlib
from bisect import bisect_left
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from twostack import TwostackError
from twostack.cli.faults import BadRow, Refusal, Reread, cause, quoted, worded
from twostack.cli.layout import TIME, Field, Layout
from twostack.cli.notes import Notes, Remarks
from twostack.cli.reading.cells import Cells
from twostack.cli.reading.columns import ColumnReader
from twostack.cli.reading.dates import Dates, joined
from twostack.cli.reading.fields import find_layout, find_places
from twostack.cli.reading.formats import read_table
from twostack.cli.reading.header import FINGERPRINT, LINE, SAMPLE_ROWS, WHOLE_LINE, Header, Piece, RawTable, text_block
from twostack.cli.reading.inputs import Input
from twostack.cli.reading.numbers import Numbers, likely_mark
from twostack.cli.reading.zones import Zone
from twostack.cli.settings import Settings
from twostack.cli.uses import Use

_TEXTUAL = (pl.Categorical, pl.Time)
_SUMMARY = r"(?i)^\s*(grand )?(totals?|sum|summe|gesamt|average|mean)\s*:?\s*$"

Places = dict[str, Sequence[int]]
"""Where each field is in one table."""


class Origin(NamedTuple):
    """An input that has been begun."""

    input: Input
    before: int
    """How many lines came before it."""
    remarks: Remarks
    memory: Any
    """The reader's, at that moment."""


class Reader:
    """Turns inputs into blocks of typed rows. It learns as it reads, and keeps that for a second reading.

    The blocks of files all have the same types, or `Reread` is raised; a pipe's may widen. Their `LINE` counts on from
    one input to the next.
    """

    def __init__(
        self,
        inputs: Sequence[Input],
        settings: Settings,
        notes: Notes,
        log: Iterable[Input] | None = None,
        memory: Any = None,
    ) -> None:
        """The parts of a `log` come after the inputs. `memory` is that of an earlier run."""
        self.inputs, self._settings, self._notes, self._log, self._memory = inputs, settings, notes, log, memory or {}
        self.rereads = log is None and all(each.is_file for each in inputs)
        self._tidies = self._memory.get("tidies", not self._memory)
        """False for an older state, whose fingerprints have leading spaces and whose keys have no-break ones."""
        self.bytes_read = 0
        self._columns: dict[str | None, dict[str, ColumnReader]] = {}
        """By separator, since that goes with a way to write numbers."""
        self._begun: list[Origin] = []
        self._mismatch: Any = None
        self._casts: dict[Any, Any] = {}

    def read(self) -> tuple[Layout, Generator[pl.DataFrame]]:
        settings = self._settings
        self._zone = settings.tz and Zone(settings.tz, settings.time_unit)
        if self._zone and self._memory.get("zone"):
            self._zone.memory = self._memory["zone"]
        self._last_header: list[Any] | None = self._memory.get("header")
        self._begun = []
        self._layout: Any = None
        self._schema: Any = None
        blocks = self._all_rows()
        next(blocks)
        return cast(Layout, self._layout), blocks

    @property
    def memory(self) -> dict[str, Any]:
        """What it has learnt that a next input may depend on, in a form that JSON can hold."""
        return {"zone": self._zone and self._zone.memory, "header": self._last_header, "tidies": self._tidies}

    @property
    def is_waiting(self) -> bool:
        return self._begun[-1].input.is_waiting

    def origin_of(self, line: int) -> Origin:
        return self._begun[bisect_left(self._begun, line, key=lambda each: each.before) - 1]

    def refuse(self, fault: BadRow) -> None:
        """Stop at one of the rows that were given out, or skip it."""
        _, before, remarks, _ = self.origin_of(fault.line)
        with _blaming(remarks):
            remarks.refuse(BadRow(fault.line - before, fault.complaint))

    def _all_rows(self) -> Generator[pl.DataFrame]:
        """First comes an empty block, as soon as the layout is known."""
        self._lines = self.bytes_read = 0
        for source in chain(self.inputs, self._log or ()):
            remarks = Remarks(self._notes, source.name, is_pipe=not source.is_file, lines_done=source.lines_done or 0)
            self._begun.append(Origin(source, self._lines, remarks, self.memory))
            with source.open() as file, _blaming(remarks):
                yield from self._rows_of(source, file, remarks)
                self._refuse_doubt()

    def _rows_of(self, source: Input, file: io.BufferedReader, remarks: Remarks) -> Iterator[pl.DataFrame]:
        settings, before, bytes_before = self._settings, self._begun[-1].before, self.bytes_read
        last = Header(*self._last_header) if self._log and self._last_header else None
        table = read_table(file, settings, remarks, last)
        for name in table.header.split(*settings.wanted):  # before waiting for a first row
            table.header.find(name)
        header, sample, pieces = _peek(table, SAMPLE_ROWS if source.is_file else 1)
        self._last_header = [header.names, 0, header.separator] if self._log and header.separator else None
        if self._layout is None:
            if sample.is_empty() and (self._log or source is not self.inputs[-1]):
                return
            self._layout, self._header = find_layout(settings, header, sample), header
            yield sample.clear()
        if header.separator not in self._columns:
            self._columns[header.separator] = self._new_columns(header, sample)
        columns, places = self._columns[header.separator], find_places(self._layout, self._header, header)
        block = rows = None
        for piece in table.narrowed(_needed(places, sample)) if table.narrowed else pieces:
            if isinstance(piece, Header):
                places = find_places(self._layout, self._header, piece)
            elif piece.height:
                block, self._lines = piece, before + piece[LINE][-1]
                if source.is_file:
                    done = source.size * block[LINE][-1] // table.row_count if table.row_count else file.tell()
                    self.bytes_read = bytes_before + done
                for rows in self._typed(block, columns, places, remarks):
                    yield self._alike(rows.with_columns(rows[LINE] + before) if before else rows)
        untimed = rows is not None and (not self._layout.time or rows[TIME][-1] is None)
        if source.is_file and block is not None and untimed and rows[LINE][-1] == block[LINE][-1]:  # type: ignore[index]
            _refuse_summary(block.tail(SAMPLE_ROWS))

    def _new_columns(self, header: Header, sample: pl.DataFrame) -> dict[str, ColumnReader]:
        settings, likely = self._settings, likely_mark(sample, header.separator)
        marks = [""] if header.separator is None else [settings.decimal] if settings.decimal else [".", ","]
        return {
            name: ColumnReader(field.use, Numbers(marks, likely), Dates(settings.time_format), rereads=self.rereads)
            for name, field in self._layout.fields.items()
        }

    def _typed(
        self, block: pl.DataFrame, columns: dict[str, ColumnReader], places: Places, remarks: Remarks
    ) -> Iterator[pl.DataFrame]:
        """The block as typed rows. A pipe's rows above a fault are answered, however they were bunched."""
        while block.height:
            try:
                cells = {name: self._cells(name, block, places[name]) for name in columns}
                values = {name: column.read(cells[name]) for name, column in columns.items()}
                if not self.rereads:
                    self._refuse_doubt(block[LINE][-1])
                if self._zone and TIME in values:
                    values[TIME] = self._zone.read(values[TIME], cells[TIME])
            except BadRow as fault:
                if not self.rereads and not (self._notes.skips and fault.bad_lines):
                    yield from self._typed(block.filter(block[LINE] < fault.line), columns, places, remarks)
                remarks.refuse(fault)
                block = block.filter(~block[LINE].is_in(fault.bad_lines))
            else:
                if self._settings.state is not None:
                    values[FINGERPRINT] = _fingerprints(block, self._tidies)
                yield pl.DataFrame(values | {LINE: block[LINE]})
                return

    def _cells(self, name: str, block: pl.DataFrame, places: Sequence[int]) -> Cells:
        field, lines = self._layout.fields[name], block[LINE]
        if not places:
            return Cells(field.title, pl.repeat(None, block.height, dtype=pl.String, eager=True), lines)
        parts = [Cells(field.title, block[str(place)], lines) for place in places]
        parts = [part.as_text() if len(parts) > 1 or part.text.dtype in _TEXTUAL else part for part in parts]
        if self._settings.missing and name not in self._layout.keys and field.use is not Use.COPY:
            parts = [part.without(self._settings.missing) for part in parts]
        if self._tidies and field.use not in (Use.COPY, Use.NUMBER, Use.TIME):
            parts = [part.with_plain_spaces() for part in parts]
        return parts[0] if len(parts) == 1 else Cells(field.title, joined([x.present().text for x in parts]), lines)

    def _alike(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A second reading mends most changes of type. One that is still there lies between two inputs."""
        if not self.rereads:
            return rows
        rows = rows.cast(self._casts) if self._casts else rows
        self._schema = self._schema or rows.schema
        if rows.schema == self._schema:
            return rows
        if self._mismatch == (self._schema, rows.schema):
            for name, kind in self._schema.items():
                if kind != rows.schema[name]:
                    self._casts[name] = _common(self._layout.fields[name], kind, rows.schema[name])
        self._mismatch = self._schema, rows.schema
        raise Reread

    def _refuse_doubt(self, last_line: int | None = None) -> None:
        for column in chain.from_iterable(each.values() for each in self._columns.values()):
            if (doubt := column.doubt) and (last_line is None or doubt.line <= last_line):
                raise doubt


@contextmanager
def _blaming(remarks: Remarks) -> Iterator[None]:
    """Put the input's name before what is wrong with it."""
    try:
        yield
    except BadRow as fault:
        raise Refusal(remarks.located(fault)) from None
    except TwostackError as error:
        raise Refusal(f"{remarks.name}: {worded(error)}") from None
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise Refusal(f"{remarks.name} cannot be read ({cause(error)})") from None


def _peek(table: RawTable, enough: int) -> tuple[Header, pl.DataFrame, Iterator[Piece]]:
    """The header of the first rows, those rows, and all the pieces from them on."""
    header, seen = table.header, text_block([], len(table.header.names))
    while seen.height < enough and (piece := next(table.pieces, None)) is not None:
        if not isinstance(piece, Header):
            seen = pl.concat([seen, piece]) if seen.height else piece
        elif seen.height:
            return header, seen.head(SAMPLE_ROWS), chain([seen, piece], table.pieces)
        else:
            header, seen = piece, text_block([], len(piece.names))
    return header, seen.head(SAMPLE_ROWS), chain([seen], table.pieces)


def _fingerprints(block: pl.DataFrame, tidies: bool) -> pl.Series:
    """A number for the cells of each row. Polars' own hashes may change from one release to the next."""
    cells = [block[WHOLE_LINE]] if WHOLE_LINE in block else block.drop(LINE)
    texts = [each.to_physical() if each.dtype.is_temporal() else each for each in cells if not each.dtype.is_nested()]
    joined = pl.concat_str([pl.lit(each.cast(pl.String).fill_null("")) for each in texts], separator="\x1f")
    if tidies:  # the csv module drops the spaces before a cell, and Polars keeps them
        joined = joined.str.replace_all("\x1f +", "\x1f").str.strip_chars_start(" ")
    rows = pl.select(joined.cast(pl.Binary)).to_series().to_list()
    high, low = (np.fromiter(map(each, rows), np.uint64, len(rows)) for each in (zlib.crc32, zlib.adler32))
    return pl.Series(high << np.uint64(32) | low)


def _needed(places: Places, sample: pl.DataFrame) -> set[int]:
    """The fields' places and, if there is no time, those of the text that would show a row of totals."""
    texts = {place for place, dtype in enumerate(sample.dtypes) if dtype == pl.String and TIME not in places}
    return texts.union(*places.values())


def _common(field: Field, *kinds: pl.DataType) -> pl.DataType:
    zoned = {bool(getattr(kind, "time_zone", None)) for kind in kinds}
    if field.use in (Use.TEXT, Use.COPY, Use.IDENTITY):
        return pl.String()
    if all(kind.is_numeric() for kind in kinds):
        return pl.Int64() if all(kind.is_integer() for kind in kinds) else pl.Float64()
    if all(kind in (pl.Date, pl.Datetime) for kind in kinds) and len(zoned) == 1:
        return pl.Datetime("ns", "UTC" if True in zoned else None)
    earlier, own = map(_described, kinds)
    raise Refusal(f"{quoted(field.title)} holds {own} here, but {earlier} in an earlier input: make them alike")


def _described(kind: pl.DataType) -> str:
    if kind in (pl.Date, pl.Datetime):
        return "times with a UTC offset" if getattr(kind, "time_zone", None) else "dates or times with no UTC offset"
    return "numbers" if kind.is_numeric() else "text" if kind == pl.String else str(kind)


def _refuse_summary(last_rows: pl.DataFrame) -> None:
    """With no time to give it away, a row of totals would pass for data."""
    for cells in (cells for cells in last_rows if cells.dtype == pl.String and len(cells)):
        if re.match(_SUMMARY, cells[-1] or "") and cells.str.contains(_SUMMARY).sum() == 1:
            raise BadRow(last_rows[LINE][-1], f"{quoted(cells[-1])} looks like a row of totals: remove it")
