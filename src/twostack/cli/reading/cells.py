"""One column of one block, and the choice between ways to read it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from twostack.cli.faults import BadRow, Refusal, Reread, quoted

_MARKERS = ["NA", "N/A", "#N/A", "<NA>", "NaN", "-NaN", "NaT", "Null", "None", "Nil", "\\N", "-", "--", "---", "?", "."]
MISSING = {"", *(spelling for each in _MARKERS for spelling in (each, each.lower(), each.upper()))}
_PADDING = " \t\n\0\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}"


@dataclass(frozen=True)
class Cells:
    name: str
    text: pl.Series
    lines: pl.Series

    def as_text(self) -> "Cells":
        if self.text.dtype == pl.Time:  # a cast would drop the fraction
            return replace(self, text=self.text.dt.to_string("%T%.f"))
        if self.text.dtype == pl.Duration or self.text.dtype.is_nested():
            raise self.unusable()
        return replace(self, text=self.text.cast(pl.String))

    def without(self, markers: Sequence[str]) -> "Cells":
        """Without the spaces around each, and null for these markers."""
        text, dtype = self.text, self.text.dtype
        if dtype == pl.String:
            text = text.str.strip_chars(_PADDING)
        elif not dtype.is_numeric() and dtype != pl.Enum:
            return self
        compared = text.cast(pl.Float64) if dtype.is_decimal() else text  # a cast to decimals would round a marker
        marked = compared.is_in(pl.Series(markers).cast(compared.dtype, strict=False).implode())
        return replace(self, text=only(text, ~marked))

    def with_plain_spaces(self) -> "Cells":
        if self.text.dtype != pl.String or is_ascii(self.text):
            return self
        return replace(self, text=self.text.str.replace_all("[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]", " "))

    def present(self) -> "Cells":
        """Null for the usual ways to write that a number or a date is missing."""
        return self.without(list(MISSING))

    def first_unread(self, values: pl.Series) -> int | None:
        """The first cell that has text but gave no value."""
        if values.null_count() == self.text.null_count():
            return None
        return first(values.is_null() & self.text.is_not_null())

    def fault(self, index: int, complaint: str) -> BadRow:
        return BadRow(self.lines[index], f"{quoted(self.text[index])} {complaint}", self.name)

    def require(self, values: pl.Series, complaint: str | Callable[[str], str]) -> None:
        """Refuse the first cell that has text but gave no value, and with it the others of its shape."""
        if (index := self.first_unread(values)) is not None:
            fault = self.fault(index, complaint if isinstance(complaint, str) else complaint(self.text[index]))
            unread = values.is_null() & self.text.is_not_null()
            shapes = self.text.filter(unread).cast(pl.String).str.replace_all(r"\d", "0").str.replace_all(r"\pL+", "a")
            fault.bad_lines = self.lines.filter(unread).filter(shapes == shapes[0]).to_list()
            raise fault

    def unusable(self) -> Refusal:
        kind = "lists or records" if self.text.dtype.is_nested() else self.text.dtype
        return Refusal(f"column {quoted(self.name)} holds {kind}: choose one of numbers, dates or text")


def is_ascii(text: pl.Series) -> bool:
    return text.str.len_bytes().sum() == text.str.len_chars().sum()


def first(flags: pl.Series) -> int | None:
    return int(flags.arg_true()[0]) if flags.any() else None


def only(values: pl.Series, kept: pl.Series) -> pl.Series:
    """Null where `kept` is false. Polars 1 cannot `set` times or decimals."""
    return values if kept.all() else pl.select(pl.when(kept).then(values)).to_series()


class Choice:
    """The conventions that a column may still follow, such as day or month first. Its cells rule them out.

    While several are left, the first is used, and `doubt` names a cell that another would read differently.
    """

    def __init__(self, options: Sequence[str]) -> None:
        self.options = list(options)
        self.doubt: BadRow | None = None

    def read(
        self, cells: Cells, parse: Callable[[pl.Series, str], pl.Series], dispute: Callable[[int], str]
    ) -> pl.Series:
        """The values, with null for a cell that no option left can read.

        `dispute` gives the complaint about an ambiguous cell, or one of the options to settle on that.
        """
        readings = {option: parse(cells.text, option) for option in self.options}
        reach = {option: cells.first_unread(values) for option, values in readings.items()}
        furthest = None if None in reach.values() else max(filter(None, reach.values()), default=0)
        left = [option for option in self.options if reach[option] == furthest]
        differences = [first(readings[left[0]] != readings[other]) for other in left[1:]]
        if disputed := [index for index in differences if index is not None]:
            if (verdict := dispute(min(disputed))) in left:
                left = [verdict]
            elif self.doubt is None:
                self.options, self.doubt = left, cells.fault(min(disputed), verdict)
                self.doubt.bad_lines = []
        misread = self.doubt is not None and left[0] != self.options[0]
        self.options = left
        if misread or len(left) == 1:
            self.doubt = None
        if misread:
            raise Reread
        return readings[left[0]]
