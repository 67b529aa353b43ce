"""What every format is read into, and how its columns are found."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import polars as pl

from twostack.cli.faults import BadRow, Refusal, quoted
from twostack.cli.notes import Remarks
from twostack.cli.settings import Settings
from twostack.cli.uses import reads_figures
from twostack.errors import unknown_name

MAX_COLUMNS = 20_000
MAX_TITLE_ROWS = 1_000
SAMPLE_ROWS = 100
TOO_WIDE = f"there are more columns than the limit of {MAX_COLUMNS:,}: keep only those that you need"
LINE = "line"
FINGERPRINT = "fingerprint"
WHOLE_LINE = "whole line"
"""In a block whose columns are only some of the fields, if fingerprints are wanted."""
COMMENT = r"\s*(?:[#%]+|//)\s*"
FIGURE = re.compile(r"\s*[-+]?\.?[0-9][-+0-9.,:/ TZ]*(?:[eE][-+]?[0-9]+)?")
_DIRECTIVE = re.compile(rf"^{COMMENT}(?:\w+:\s*)?")


def is_figure(cell: str) -> bool:
    """Whether it looks like a number or a date, rather than a name."""
    return FIGURE.fullmatch(cell) is not None


def unmarked(name: str) -> str:
    """A first name without what precedes it in "# time" or "#Fields: time"."""
    return _DIRECTIVE.sub("", name).strip()


@dataclass(frozen=True)
class Header:
    """A row of column names that ends on a line, and the rows above it."""

    names: Sequence[str]
    line: int = 0
    separator: str | None = None
    above: Sequence["Header"] = ()

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            places.setdefault(folded(name), []).append(index)
        if self.is_marked:
            places.setdefault(folded(unmarked(self.names[0])), [0])
        places.pop("", None)
        return places

    @property
    def named(self) -> int:
        return sum(bool(name.strip()) for name in self.names)

    @property
    def is_marked(self) -> bool:
        return bool(self.names and re.match(COMMENT, self.names[0]))

    @property
    def reach(self) -> int:
        """How many cells there are, up to the last that is not empty."""
        return 1 + max(places[-1] for places in self._places.values())

    @cached_property
    def figures(self) -> list[bool]:
        return list(map(is_figure, self.names))

    @property
    def is_data(self) -> bool:
        return len(self.names) > 1 and not self.is_marked and (self.figures[0] or sum(self.figures) > 1)

    def shares(self, other: "Header") -> int:
        """How many names both have."""
        return len(self._places.keys() & other._places.keys())

    def split(self, *lists: str) -> list[str]:
        """The names in each "a,b", unless a column has that very name."""
        return [
            name.strip() for each in lists for name in ([each] if folded(each) in self._places else each.split(","))
        ]

    def unknown(self, name: str) -> Exception:
        return unknown_name("column", name, [each.strip()[:60] for each in self.names if each.strip()])

    def has(self, listed: str) -> bool:
        return all(folded(name) in self._places for name in self.split(listed))

    def find(self, name: str) -> int:
        """A column's place, whatever its letter case and spaces."""
        places = self._places.get(folded(name))
        if not places:
            raise self.unknown(name)
        if len(places) > 1:
            places = [index for index in places if self.names[index].strip() == name] or places
        if len(places) > 1:
            which = " and ".join(f"{index + 1} ({quoted(self.names[index])})" for index in places[:2])
            raise Refusal(f"{quoted(name)} is ambiguous between columns {which}: spell it exactly, or rename one")
        return places[0]


Piece = pl.DataFrame | Header
"""A block of rows, whose columns are named "0", "1", ... and `LINE`; or a new header for the blocks that follow."""


@dataclass(frozen=True)
class RawTable:
    """A format that is stored by column also has `narrowed`: the rows again, with only the columns in some places."""

    header: Header
    pieces: Iterator[Piece]
    row_count: int | None = None
    narrowed: Callable[[Collection[int]], Iterator[pl.DataFrame]] | None = None


def choose_header(rows: Sequence[Header], wanted: Sequence[str]) -> Header | None:
    """The first row that names every wanted column, unless a fuller row of names below shows it to be a title."""
    best = None
    for row in (row for row in rows if len(row.names) <= MAX_COLUMNS and all(map(row.has, wanted))):
        if best is None or (row.named > best.named and row.line == best.line):
            best = row
        elif row.named > best.named and not any(row.figures):
            below = [each for each in rows if best.line < each.line < row.line and each.separator == best.separator]
            if row.shares(best) > 1 and row.separator == best.separator and any(each.named for each in below):
                break  # both head tables
            best = row
    return best and replace(best, above=[row for row in rows if row.line < best.line and row.named])


def with_index_names(rows: Sequence[Header]) -> Iterator[Header]:
    """Under several rows of names, a row with only a first cell names the first column, as pandas writes it."""
    for k, row in enumerate(rows):
        levels = list(takewhile(lambda each: not any(each.figures), rows[k : k + 5]))
        last = levels.pop() if len({len(each.names) for each in levels}) == 1 else row
        if len(levels) > 1 and min(each.named for each in levels) > 1 == last.named and last.names[0].strip():
            yield replace(row, names=[last.names[0], *row.names[1:]])
        yield row


def check_above(header: Header, settings: Settings, remarks: Remarks) -> None:
    """Only titles and comments are skipped in silence. What may be rows of the wanted columns is not skipped."""
    earlier: dict[str | None, Header] = {}
    of_words = not reads_figures(settings)
    for row in (row for row in header.above if not row.is_marked):
        if not any(row.figures) and all(map(row.has, settings.wanted)):
            earlier[row.separator] = row
        elif (top := earlier.get(row.separator)) and (of_words or any(row.figures)) and row.reach <= top.reach:
            fix = "give each table a file of its own, or remove what is above this one"
            raise BadRow(header.line, f"a second header, below what may be data on {remarks.unit} {row.line}: {fix}")
    if data := next((row for row in header.above if row.is_data), None):
        where = f"{remarks.unit} {header.line}"
        remarks.note("above", data.line, f"looks like data, but was skipped with all above the header on {where}")


def refuse_header(rows: Sequence[Header], wanted: Sequence[str]) -> Exception:
    """Why no row would do, judged by the one most like a header."""
    if any(len(row.names) > MAX_COLUMNS for row in rows):
        return Refusal(TOO_WIDE)
    if not any(row.named for row in rows):
        return Refusal("the input is empty: it needs at least a row of column names")
    likeliest = max(rows, key=lambda row: (sum(map(row.has, wanted)), row.named - sum(row.figures)))
    if any("\0" in name for name in likeliest.names):
        return Refusal("this is not a table in plain text: if it is UTF-16, give --encoding utf-16-le or utf-16-be")
    if any(row.names[0].startswith('{"') for row in rows if row.names):
        return Refusal("JSON Lines must start with an object: remove the lines above the first")
    if 2 * sum(likeliest.figures) >= likeliest.named:
        return Refusal(
            f"no row names the column {quoted(wanted[0])}: add a header or --names, or keep it with tail -n +1"
        )
    return likeliest.unknown(next(name for name in likeliest.split(*wanted) if not likeliest.has(name)))


def text_block(rows: Sequence[Sequence[Any]], width: int) -> pl.DataFrame:
    """Rows that all have this many cells, and then their line."""
    return pl.DataFrame(rows, dict.fromkeys(map(str, range(width)), pl.String) | {LINE: pl.Int64}, orient="row")


def gathered(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """With neighbouring blocks as one. If a row is at fault, those above it come first."""
    held: list[pl.DataFrame] = []

    def release() -> Iterator[pl.DataFrame]:
        if held:
            yield pl.concat(held, rechunk=len(held) > 2)
            held.clear()

    try:
        for piece in pieces:
            if isinstance(piece, Header):
                yield from release()
                yield piece
            elif piece.height:
                held.append(piece)
    except BadRow:
        yield from release()
        raise
    yield from release()


def numbered(block: pl.DataFrame, first_line: int) -> pl.DataFrame:
    return block.hstack([pl.int_range(first_line, first_line + block.height, eager=True).alias(LINE)])


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
