"""The one reader of files and pipes."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import polars as pl

from twostack import TwostackError
from twostack.cli.faults import BadRow, Refusal, Reread, cause, quoted, worded
from twostack.cli.layout import TIME, Field, Layout, Use, uses
from twostack.cli.reading.cells import Cells
from twostack.cli.reading.columns import ColumnReader
from twostack.cli.reading.dates import MIDNIGHT, Dates, spelling
from twostack.cli.reading.fields import find_layout
from twostack.cli.reading.formats import read_table
from twostack.cli.reading.header import FIGURE, LINE, SAMPLE_ROWS, Header, RawTable, row_of_an_earlier_table, text_block
from twostack.cli.reading.inputs import Input
from twostack.cli.reading.numbers import Numbers, likely_mark
from twostack.cli.settings import Settings

_TEXTUAL = (pl.Categorical, pl.Time)
_SUMMARY = r"(?i)^\s*(grand )?(totals?|sum|summe|gesamt|average|mean)\s*:?\s*$"


class Reader:
    """Turns a source into blocks of typed rows. It learns as it reads, and keeps that for a second reading.

    A file's blocks all have the same types, or `Reread` is raised; a pipe's may widen.
    """

    def __init__(self, source: Input, settings: Settings) -> None:
        self.source = source
        self.notes: dict[str, str] = {}
        """What the user should know at the end, by its subject."""
        self.row_count: int | None = None
        self._settings = settings
        self._values: dict[str, ColumnReader] = {}
        self._unit = "line"

    def read(self, stream: io.BufferedReader) -> tuple[Layout, Iterator[pl.DataFrame]]:
        with self.blame():
            table = read_table(stream, self._settings)
            self._unit, self.row_count = table.unit, table.row_count
            for name in table.header.split(*self._settings.wanted):  # before waiting for a first row
                table.header.find(name)
            self._look_above(table.header)
            sample, blocks = _peek(table, SAMPLE_ROWS if self.source.is_file else 1)
            if skipped := int(_starts_with_units(sample)):
                self.notes["units"] = f"{table.unit} {sample[LINE][0]} was taken for a row of units, and skipped"
                sample = sample[1:]
            layout = find_layout(self._settings, table.header, sample)
            self._values = self._values or self._new_values(layout, table.header, sample)
            if table.narrowed:
                blocks = table.narrowed(_needed(layout, sample))
        blocks = (block if index else block[skipped:] for index, block in enumerate(blocks))
        return layout, self._rows(layout, blocks if layout.time else _until_second_header(blocks, table.header))

    @contextmanager
    def blame(self) -> Iterator[None]:
        """Put the input's name before what is wrong with it."""
        name = "stdin" if self.source.path == "-" else self.source.path
        try:
            yield
        except BadRow as fault:
            fault.unit = self._unit
            raise Refusal(f"{name}, {fault}") from None
        except TwostackError as error:
            raise Refusal(f"{name}: {worded(error)}") from None
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise Refusal(f"{name} cannot be read ({cause(error)})") from None

    def _look_above(self, header: Header) -> None:
        """Only titles are skipped in silence."""
        of_words = not {Use.NUMBER, Use.ORDER} & {use for each in self._settings.agg for use in uses(each.aggregate)}
        if row := row_of_an_earlier_table(header, self._settings.wanted, of_words=of_words):
            fix = "give each table a file of its own, or remove what is above this one"
            raise BadRow(header.line, f"a second header, below what may be data on {self._unit} {row.line}: {fix}")
        if row := next((row for row in header.above if row.is_data), None):
            self.notes["above"] = (
                f"{self._unit} {row.line} looks like data, but was skipped with all above the header on"
                f" {self._unit} {header.line}"
            )

    def _new_values(self, layout: Layout, header: Header, sample: pl.DataFrame) -> dict[str, ColumnReader]:
        settings = self._settings
        marks = [""] if header.separator is None else [settings.decimal] if settings.decimal else [".", ","]
        likely = likely_mark(sample, header.separator)
        return {
            name: ColumnReader(
                field.use, Numbers(marks, likely), Dates(settings.time_format), rereads=self.source.is_file
            )
            for name, field in layout.fields.items()
        }

    def _rows(self, layout: Layout, blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        schema = block = rows = None
        with self.blame():
            for block in blocks:
                for rows in self._until_fault(layout, block):
                    if self.source.is_file and rows.schema != (schema := schema or rows.schema):
                        raise Reread
                    yield rows
            self._refuse_doubt()
            untimed = rows is not None and (not layout.time or rows[TIME][-1] is None)
            if self.source.is_file and block is not None and untimed:
                _refuse_summary(block.tail(SAMPLE_ROWS))

    def _until_fault(self, layout: Layout, block: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The block as typed rows. A pipe's rows above a fault are answered, however they were bunched."""
        if block.is_empty():
            return
        try:
            columns = {name: self._values[name].read(self._cells(name, f, block)) for name, f in layout.fields.items()}
            if not self.source.is_file:
                self._refuse_doubt(block[LINE][-1])
        except BadRow as fault:
            if not self.source.is_file:
                yield from self._until_fault(layout, block.filter(block[LINE] < fault.line))
            raise
        yield pl.DataFrame(columns | {LINE: block[LINE]})

    def _cells(self, name: str, field: Field, block: pl.DataFrame) -> Cells:
        parts = [Cells(field.title, block[str(place)], block[LINE]) for place in field.places]
        parts = [part.as_text() if len(parts) > 1 or part.text.dtype in _TEXTUAL else part for part in parts]
        if self._settings.missing and not name.startswith("key"):
            parts = [part.without(self._settings.missing) for part in parts]
        if name == TIME and len(parts) == 2:
            date, clock = (part.present().text for part in parts)
            date = date.str.replace(MIDNIGHT, "")
            return Cells(field.title, (date + " ").fill_null("") + clock, block[LINE])  # a clock alone is a fault
        return parts[0]

    def _refuse_doubt(self, last_line: int | None = None) -> None:
        for values in self._values.values():
            if (doubt := values.doubt) and (last_line is None or doubt.line <= last_line):
                raise doubt


def _peek(table: RawTable, enough: int) -> tuple[pl.DataFrame, Iterator[pl.DataFrame]]:
    """The first rows, and all the blocks, of which the first holds those."""
    seen: list[pl.DataFrame] = []
    sample = text_block([], len(table.header.names))
    while sample.height < enough and (block := next(table.blocks, None)) is not None:
        seen = [pl.concat([*seen, block])]
        sample = seen[0].head(SAMPLE_ROWS)
    return sample, chain(seen, table.blocks)


def _needed(layout: Layout, sample: pl.DataFrame) -> set[int]:
    """The fields' places and, if there is no time, those of the text that would show a row of totals."""
    texts = {place for place, dtype in enumerate(sample.dtypes) if dtype == pl.String and not layout.time}
    return texts.union(*(field.places for field in layout.fields.values()))


def _starts_with_units(sample: pl.DataFrame) -> bool:
    """Whether the first row has words, and no figure, above several columns of figures."""
    if sample.height < 2 or sample.dtypes[:-1] != [pl.String] * (sample.width - 1):
        return False
    top, below = (pl.Series(sample.row(index)[:-1], dtype=pl.String) for index in (0, 1))
    figures = below.str.contains(f"^{FIGURE}$").fill_null(False)
    words = Cells("", top, sample[LINE]).present().text
    units = words.is_not_null()
    if any(spelling(cell) for cell in below.drop_nulls()):  # with no time, it is hardly a missing value
        units |= top.eq_missing("-")
    return figures.sum() > 1 and (units & figures).any() and not words.str.contains(r"^[-+.]?\d").any()


def _until_second_header(blocks: Iterator[pl.DataFrame], header: Header) -> Iterator[pl.DataFrame]:
    """With no time to give it away, the header of a table joined on below would pass for a row of text."""
    names = set(header.names)
    telling = len(names) > 1 and max(map(len, names)) > 1  # one word, or single letters, may well be data
    for block in blocks:
        if telling and (cells := block.to_series()).dtype == pl.String:
            for *row, line in block.filter(cells.is_in(names)).iter_rows():
                if {cell or "" for cell in row} == names:
                    yield block.filter(block[LINE] < line)
                    raise BadRow(line, "a second header: remove it, or give each table a file of its own")
        yield block


def _refuse_summary(last_rows: pl.DataFrame) -> None:
    """With no time to give it away, a row of totals would pass for data."""
    for cells in (cells for cells in last_rows if cells.dtype == pl.String and len(cells)):
        if re.match(_SUMMARY, cells[-1] or "") and cells.str.contains(_SUMMARY).sum() == 1:
            raise BadRow(last_rows[LINE][-1], f"{quoted(cells[-1])} looks like a row of totals: remove it")
