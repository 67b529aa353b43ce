"""What every format is read into, and how its columns are found."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from twostack.cli.faults import BadRow, Refusal, quoted
from twostack.errors import unknown_name

MAX_COLUMNS = 20_000
MAX_TITLE_ROWS = 1_000
SAMPLE_ROWS = 100
TOO_WIDE = f"there are more columns than the limit of {MAX_COLUMNS:,}: keep only those that you need"
LINE = "line"
FIGURE = r"\s*[-+]?[0-9][-+0-9.,:/ TZ]*"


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
            places.setdefault(_folded(name), []).append(index)
        places.pop("", None)
        return places

    @property
    def named(self) -> int:
        return sum(map(len, self._places.values()))

    @property
    def reach(self) -> int:
        """How many cells there are, up to the last that is not empty."""
        return 1 + max(places[-1] for places in self._places.values())

    @cached_property
    def figures(self) -> list[bool]:
        """Which cells look like numbers or dates rather than names."""
        return [bool(re.fullmatch(FIGURE, name)) for name in self.names]

    @property
    def is_data(self) -> bool:
        return len(self.names) > 1 and (self.figures[0] or sum(self.figures) > 1)

    def shares(self, other: "Header") -> int:
        """How many names both have."""
        return len(self._places.keys() & other._places.keys())

    def split(self, *lists: str) -> list[str]:
        """The names in each "a,b", unless a column has that very name."""
        return [
            name.strip() for each in lists for name in ([each] if _folded(each) in self._places else each.split(","))
        ]

    def unknown(self, name: str) -> Exception:
        return unknown_name("column", name, [each.strip()[:60] for each in self.names if each.strip()])

    def has(self, listed: str) -> bool:
        return all(_folded(name) in self._places for name in self.split(listed))

    def find(self, name: str) -> int:
        """A column's place, whatever its letter case and spaces."""
        places = self._places.get(_folded(name))
        if not places:
            raise self.unknown(name)
        if len(places) > 1:
            places = [index for index in places if self.names[index].strip() == name] or places
        if len(places) > 1:
            which = " and ".join(f"{index + 1} ({quoted(self.names[index])})" for index in places[:2])
            raise Refusal(f"{quoted(name)} is ambiguous between columns {which}: spell it exactly, or rename one")
        return places[0]


@dataclass(frozen=True)
class RawTable:
    """Blocks of rows, whose columns are named "0", "1", ... and `LINE`.

    A format that is stored by column also has `narrowed`: the rows again, with only the columns in the given places.
    """

    header: Header
    blocks: Iterator[pl.DataFrame]
    unit: str = "line"
    row_count: int | None = None
    narrowed: Callable[[Collection[int]], Iterator[pl.DataFrame]] | None = None


def choose_header(rows: Sequence[Header], wanted: Sequence[str]) -> Header | None:
    """The first row that names every wanted column, unless a fuller row of names below shows it to be a title."""
    best = None
    for row in (row for row in rows if len(row.names) <= MAX_COLUMNS and all(map(row.has, wanted))):
        if best is None or (row.named > best.named and (row.line == best.line or not any(row.figures))):
            best = row
    return best and replace(best, above=[row for row in rows if row.line < best.line and row.named])


def row_of_an_earlier_table(header: Header, wanted: Sequence[str], *, of_words: bool) -> Header | None:
    """A row above the header that fits under another header like it. Unless `of_words`, it must have a figure."""
    earlier: dict[str | None, Header] = {}
    for row in header.above:
        if not any(row.figures) and (all(map(row.has, wanted)) or row.shares(header) > 1):
            earlier[row.separator] = row
        elif (top := earlier.get(row.separator)) and (of_words or any(row.figures)) and row.reach <= top.reach:
            return row
    return None


def refuse_header(rows: Sequence[Header], wanted: Sequence[str]) -> Exception:
    """Why no row would do, judged by the one most like a header."""
    if any(len(row.names) > MAX_COLUMNS for row in rows):
        return Refusal(TOO_WIDE)
    if not any(row.named for row in rows):
        return Refusal("the input is empty: it needs at least a row of column names")
    likeliest = max(rows, key=lambda row: (sum(map(row.has, wanted)), row.named - sum(row.figures)))
    if any("\0" in name for name in likeliest.names):
        return Refusal("this is not a table in plain text: if it is UTF-16, give --encoding utf-16-le or utf-16-be")
    if any(name.startswith('{"') for name in likeliest.names):
        return Refusal("JSON Lines must start with an object: remove the lines above the first")
    if 2 * sum(likeliest.figures) >= likeliest.named:
        return Refusal(f"no row names the column {quoted(wanted[0])}: add a header, or keep it with tail -n +1")
    return likeliest.unknown(next(name for name in likeliest.split(*wanted) if not likeliest.has(name)))


def text_block(rows: Sequence[Sequence[Any]], width: int) -> pl.DataFrame:
    """Rows that all have this many cells, and then their line."""
    return pl.DataFrame(rows, dict.fromkeys(map(str, range(width)), pl.String) | {LINE: pl.Int64}, orient="row")


def gathered(rows: Iterator[Sequence[Any]], width: int) -> Iterator[pl.DataFrame]:
    """Such rows as a block. If one is at fault, those above it come first."""
    found: list[Sequence[Any]] = []
    try:
        found.extend(rows)
    except BadRow:
        yield text_block(found, width)
        raise
    yield text_block(found, width)


def numbered(block: pl.DataFrame, first_line: int) -> pl.DataFrame:
    return block.hstack([pl.int_range(first_line, first_line + block.height, eager=True).alias(LINE)])


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
