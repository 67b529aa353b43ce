"""What lies below a header: more rows of header, comments, data, and other tables."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from twostack.cli.faults import BadRow
from twostack.cli.notes import Remarks
from twostack.cli.reading.cells import MISSING
from twostack.cli.reading.dates import spelling
from twostack.cli.reading.header import COMMENT, FIGURE, Header, Piece, is_figure, text_block
from twostack.cli.settings import Settings

MAX_HEADER_ROWS = 8
_MOST_DOUBTFUL = 1_000
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|#+)")

Row = tuple[list[str], int]
"""Cells and their line. A blank line has no cells."""


class Body:
    """Sorts rows by their likeness to the table's first row of figures.

    Args:
        waits: Whether a row of words may wait for the next, which shows if it is data.
    """

    def __init__(self, header: Header, settings: Settings, remarks: Remarks, *, waits: bool) -> None:
        self._wanted, self._remarks, self._waits = settings.wanted, remarks, waits
        self._missing = MISSING | set(settings.missing)
        self._directives = {row.names[0] for row in header.above if row.is_marked}
        self._opening = header.names[0]
        self._begin(header)

    def _begin(self, header: Header) -> None:
        self.header, self._held = header, list[Row]()
        self._first: list[str] = []
        self._figures: list[int] = []
        self._after_break = self._is_foreign = False
        self._doubtful: list[Row] = []
        """The start of what is either a table of other columns, or bad rows of this one."""

    @property
    def is_steady(self) -> bool:
        """Whether a full row is data, unless it is among the `odd_rows`."""
        return bool(self._first) and not (self._after_break or self._is_foreign)

    @property
    def width(self) -> int:
        """How many cells a full row has."""
        return len(self._first) if len(self._first) >= self.header.reach else len(self.header.names)

    def odd_rows(self, block: pl.DataFrame, follows_blank: pl.Series) -> pl.Series:
        """Which of these full rows may be blank, comments or headers, or have a cell that the header lacks."""
        first = _trimmed(block.to_series())
        is_odd = first.is_in([name for name in (self._opening, *self.header.names) if name])
        if (first < "0").any():  # as are an empty cell and the marks of a comment
            is_blank = first == ""
            for cells in block:
                is_blank = is_blank & (_trimmed(cells) == "") if is_blank.any() else is_blank
            is_odd |= is_blank | first.str.contains(f"^{COMMENT}")
        for surplus in block.get_columns()[len(self.header.names) :]:
            is_odd |= _trimmed(surplus) != ""
        if follows_blank.any() or "" in self.header.names:
            usual = _trimmed(block.to_series(next(iter(self._figures), 0)))
            is_odd |= (follows_blank | (first == "")) & ~usual.str.contains(f"^(?:{FIGURE.pattern})$")
        return is_odd

    def fitted(self, block: pl.DataFrame) -> pl.DataFrame:
        """Full rows, with as many cells as the header has."""
        names = list(map(str, range(len(self.header.names))))
        absent = [pl.lit(None, pl.String).alias(name) for name in names[block.width :]]
        return block if block.width == len(names) else block.with_columns(absent).select(names)

    def pieces(self, rows: Iterable[Row], *, is_end: bool = False) -> Iterator[Piece]:
        """The data as blocks, and before them any new header. If a row is at fault, those above it come first."""
        found: list[list[Any]] = []
        width = len(self.header.names)
        try:
            for each in self._sorted(rows, is_end):
                if isinstance(each, Header):
                    yield from (text_block(found, width), each)
                    found, width = [], len(each.names)
                else:
                    found.append(each)
        except BadRow:
            yield text_block(found, width)
            raise
        yield text_block(found, width)

    def _sorted(self, rows: Iterable[Row], is_end: bool) -> Iterator[Any]:
        for cells, line in rows:
            if not cells:
                self._after_break = True
            elif header := self._header_in(cells, line):
                yield from self._flush()
                yield from self._turn_to(header)
            elif self._is_comment(cells):
                self._skip_comment(cells, line)
            elif self._is_foreign:
                yield from self._pass_over(cells, line)
            elif self._first:
                yield from self._fitted(cells, line)
            elif any(map(is_figure, cells)) or len(self._held) == MAX_HEADER_ROWS:
                yield from self._start(cells, line)
            else:
                self._held.append((cells, line))
                self._after_break = False
        if is_end or not self._waits:
            yield from self._flush()
        if is_end:
            yield from self._end_foreign()

    def _flush(self) -> Iterator[Any]:
        if self._held:
            yield from self._start(*self._held.pop())

    def _start(self, cells: list[str], line: int) -> Iterator[Any]:
        """The first row that is surely data settles the rows of words above it."""
        names = self.header.names
        if self.header.is_marked and len(cells) == len(names) - 1:  # as in "#fields time level"
            self.header = replace(self.header, names=names[1:])
            yield self.header
        self._first, self._figures = cells, [place for place, cell in enumerate(cells) if is_figure(cell)]
        held, self._held = self._held, []
        count = max((k for k, (above, _) in enumerate(held, 1) if self._is_subheader(above)), default=0)
        if count:
            which = "a row of units" if count == 1 else f"the first of {count} more rows of header"
            self._remarks.note("units", held[0][1], f"taken for {which}, and skipped")
        for row in [*held[count:], (cells, line)]:
            if self._is_comment(row[0]):
                self._skip_comment(*row)
            else:
                yield from self._fitted(*row)

    def _is_subheader(self, cells: list[str]) -> bool:
        """Whether it has words above several columns of figures, or above dates. "12kg" is a fault, and no word."""
        above = [(cells[place].strip(), self._first[place]) for place in self._figures if place < len(cells)]
        words = [(cell, below) for cell, below in above if cell not in self._missing]
        if any(spelling(below.strip()) for _, below in above):  # with no time, a dash is hardly a missing value
            words += [(cell, "") for cell, _ in above if cell == "-"]
        if any(spelling(below.strip()) and len(re.findall(r"\d", cell)) < 4 for cell, below in words):
            return True
        return len(self._figures) > 1 and bool(words) and not any(re.match(r"\s*[-+.]?\d", cell) for cell in cells)

    def _is_comment(self, cells: Sequence[str]) -> bool:
        """A mark is not enough: "#news,5" is data if the table has such rows."""
        if not (mark := re.match(COMMENT, cells[0])):
            return False
        if not self._has_width(cells) or cells[0] in self._directives:
            return True
        if _SPREADSHEET_ERROR.fullmatch(cells[0]):
            return False
        is_prose = mark[0].endswith(" ") and bool(self._figures) and not any(map(is_figure, cells))
        first = (self._first or [cells[0][mark.end() :]])[0].strip()
        if is_prose or (0 in self._figures and re.match(COMMENT, self._opening)):
            return True
        return not first.isdigit() and spelling(first) is not None

    def _skip_comment(self, cells: list[str], line: int) -> None:
        self._after_break = True
        if len(cells) > 1 and any(map(is_figure, cells)) and cells[0] not in self._directives:
            self._remarks.note("comment", line, "taken for a comment and skipped, though it has figures")

    def _header_in(self, cells: Sequence[str], line: int) -> Header | None:
        """What may be a header: it has no figure, and it starts with a known name or comes after a break."""
        known, follows_break = self.header, self._after_break or self._is_foreign
        if not (follows_break or cells[0] == self._opening or cells[0] in known.names) or any(map(is_figure, cells)):
            return None
        header = Header(cells, line, known.separator)
        if header.is_marked and not (cells[0] == self._opening and header.shares(known) > 1):
            return None
        if self._is_surely_header(header):
            return header
        is_odd = self._figures and (self._due(cells) or not self._has_width(cells))
        return header if is_odd and self._after_break else None

    def _is_surely_header(self, header: Header) -> bool:
        """Whether it repeats names as no row of data would. One word, or single letters, may well be data."""
        known = self.header
        if self._figures:
            return any(map(known.has, self._due(header.names))) or header.shares(known) > 1
        is_telling = len(known.names) > 1 and max(map(len, known.names)) > 1
        return is_telling and all(header.has(name) for name in known.names if name.strip())

    def _due(self, cells: Sequence[str]) -> list[str]:
        """The cells that stand where figures are due, and are not missing."""
        due = (cells[place].strip() for place in self._figures if place < len(cells))
        return [cell for cell in due if cell not in self._missing]

    def _has_width(self, cells: Sequence[str]) -> bool:
        return len(cells) in (len(self.header.names), len(self._first))

    def _turn_to(self, header: Header) -> Iterator[Any]:
        self._after_break = False
        if all(map(header.has, self._wanted)):
            yield from self._end_foreign()
            is_same = header.names == self.header.names
            self._begin(header)
            if not is_same:
                yield header
        elif (is_sure := self._is_surely_header(header)) or self._doubtful or not self._is_foreign:
            self._is_foreign = True
            self._doubtful.append((list(header.names), header.line))
            if is_sure:
                self._note_foreign()

    def _pass_over(self, cells: list[str], line: int) -> Iterator[list[Any]]:
        """A row of another table; unless it is just like this one's, and so shows that this one never ended."""
        self._after_break = False
        if self._doubtful:
            self._doubtful.append((cells, line))
            if self._has_width(cells) and all(map(is_figure, self._due(cells))):
                yield from self._take_back()
            elif len(self._doubtful) > _MOST_DOUBTFUL:
                self._note_foreign()

    def _take_back(self) -> Iterator[list[Any]]:
        rows, self._doubtful, self._is_foreign = self._doubtful, [], False
        for row in rows:
            yield from self._fitted(*row)

    def _end_foreign(self) -> Iterator[list[Any]]:
        """Rows of this table's width, and with no figure at all, were no other table."""
        if self._doubtful and all(self._has_width(row) and not any(map(is_figure, row)) for row, _ in self._doubtful):
            yield from self._take_back()
        self._note_foreign()

    def _note_foreign(self) -> None:
        if self._doubtful:
            self._remarks.note(
                "foreign", self._doubtful[0][1], "skipped, with the rows below it that lack your columns"
            )
            self._doubtful = []

    def _fitted(self, cells: list[str], line: int) -> Iterator[list[Any]]:
        """Empty cells at the end may differ from the header's, but only as the first row's do."""
        width, count, self._after_break = len(self.header.names), len(cells), False
        if count == width:
            yield [*cells, line]
        elif count == len(self._first) >= self.header.reach and not "".join(cells[width:]).strip():
            yield [*(cells + [""] * width)[:width], line]
        else:
            fix = "remove or complete the line" if count < width else f"quote cells that hold {self.header.separator!r}"
            self._remarks.refuse(BadRow(line, f"{count} cell{'s' * (count > 1)} where the header has {width}: {fix}"))


def _trimmed(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars_start().fill_null("")
