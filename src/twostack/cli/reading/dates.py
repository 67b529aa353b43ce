"""Dates and times as people write them.

A cell's shape gives a strftime format, and the format a pattern for the cells that it may read: left alone, Polars
takes 24 for a year and wraps a year that nanoseconds cannot hold.
"""

import re
from datetime import timedelta
from functools import cache

import polars as pl

from twostack.cli.faults import Refusal, cause
from twostack.cli.reading.cells import Cells, Choice, only

_DATES = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y年%m月%d日", "%Y-%m", "%d.%m.%Y", "%d.%m.%y", "%d. %m. %Y"),
    *("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%m-%y"),
    *("%d %B %Y", "%d-%B-%Y", "%d/%B/%Y", "%d %B %y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y", "%Y-%B-%d"),
    *("%A, %d %B %Y", "%A %d %B %Y", "%A, %B %d, %Y", "%A %B %d %Y"),
]
_JOINTS = [" ", "T", ", ", ":", "_"]
_CLOCKS = [
    *("%H:%M:%S", "%H:%M:%S.%3f", "%H:%M:%S.%6f", "%H:%M:%S.%9f"),  # Polars is much quicker at fixed widths
    *("%H:%M:%S%.f", "%H:%M:%S,%3f", "%H:%M", "%H.%M.%S", "%H%M%S"),
    *("%I:%M:%S%.f %p", "%I:%M:%S%.f%p", "%I:%M %p", "%I:%M%p"),
]
_ZONES = ["Z", " UTC", " GMT", "%#z"]
_PATTERNS = {
    **dict.fromkeys(["%d", "%m", "%H", "%I"], "[0-9]{1,2}"),
    **dict.fromkeys(["%y", "%M", "%S"], "[0-9]{2}"),
    **dict.fromkeys(["%A", "%B"], "[A-Za-z]{3,9}"),
    "%Y%m%d": "[12][0-9]{3}[01][0-9][0-3][0-9]",
    "%H%M%S": "[0-9]{6}",
    "%Y": "[0-9]{4}",
    "%.f": r"(?:\.[0-9]{1,9})?",
    **{f"%{digits}f": f"[0-9]{{{digits}}}" for digits in (3, 6, 9)},
    "%p": "[AaPp][Mm]",
    "%#z": " ?[-+][0-9]{2}(?::?[0-9]{2})?",
    ".": r"\.",
    "+": r"\+",
    " ": r"\s+",
}
_DIRECTIVE = re.compile("|".join(map(re.escape, sorted(_PATTERNS, key=len, reverse=True))))
_ORDER = re.compile(r"^%d([-/])%m[-/](%[Yy])")
MIDNIGHT = r"[ T]00:00(:00(\.0+)?)?$"
_DAYS = 106_750  # either side of 1970, that nanoseconds in 64 bits can reach


def spelling(cell: str) -> str | None:
    """The format that a cell has the shape of, with the day first where it might be the month.

    >>> spelling("1/31/2024 9:05 PM")
    '%d/%m/%Y %I:%M %p'
    """
    match = _grammar().fullmatch(cell)
    parts = [*_DATES, *_JOINTS, *_CLOCKS, *_ZONES]
    return match and "".join(part for part, found in zip(parts, match.groups(), strict=True) if found)


def is_clock(cell: str) -> bool:
    """Whether it is a time of day alone."""
    return ":" in cell and spelling(f"2000-01-01 {cell}") is not None


def joined(parts: list[pl.Series]) -> pl.Series:
    """As one text: a date and a time of day, or a year, a month and so on. Half a time is left to be refused."""
    if len(parts) == 2:
        return (parts[0].str.replace(MIDNIGHT, "") + " ").fill_null("") + parts[1]
    year, *rest = (part.str.replace(r"\.0*$", "").str.replace(r"^(\d(\.|$))", "0$1").fill_null("?") for part in parts)
    text = year.str.replace(r"^(69|[7-9]\d)$", "19$1").str.replace(r"^(\d\d)$", "20$1")
    for joint, part in zip("-- ::", rest, strict=False):
        text = text + joint + part
    return only(text + ":00" * (len(parts) == 4), pl.select(pl.coalesce(parts)).to_series().is_not_null())


@cache
def _grammar() -> re.Pattern[str]:
    date, joint, clock, zone = (
        "(?:" + "|".join(f"({_pattern(part)})" for part in parts) + ")" for parts in (_DATES, _JOINTS, _CLOCKS, _ZONES)
    )
    return re.compile(f"{date}(?:{joint}?{clock}{zone}?)?")


def _pattern(form: str) -> str:
    return _DIRECTIVE.sub(lambda match: _PATTERNS[match[0]], form)


def _reordered(form: str, order: str) -> str:
    """The format with its day and month in another order. A year of two digits might come first, too."""
    match = _ORDER.match(form)
    if not match or order == "dmy":
        return form
    fields = ("%m", "%d", match[2]) if order == "mdy" else (match[2], "%m", "%d")
    return match[1].join(fields) + form[match.end() :]


def _is_zoned(form: str) -> bool:
    return form.endswith(tuple(_ZONES)) or bool(re.search("%[:#]*z", form))


class Dates:
    """Reads a column as dates until a cell has a time of day. Times with an offset become UTC."""

    def __init__(self, form: str | None) -> None:
        self._given = form is not None
        self._forms = [] if form is None else [form.replace(".%f", "%.f")]  # Python's spelling of a fraction
        self.choice = Choice(["dmy"] if self._given else ["dmy", "mdy", "ymd"])

    def read(self, cells: Cells) -> pl.Series:
        is_settled = self._forms and not self._order_is_open()
        if is_settled and cells.first_unread(values := self.parse(cells.text, self.choice.options[0])) is None:
            return values
        cells = cells.present()
        if not self._given:
            self._learn(cells)
        if self._order_is_open():
            values = self.choice.read(cells, self.parse, lambda index: self._dispute(cells, index))
        else:
            values = self.parse(cells.text, self.choice.options[0])
        cells.require(values, self._complaint)
        return values

    def _order_is_open(self) -> bool:
        return len(self.choice.options) > 1 and any(map(_ORDER.match, self._forms))

    def _learn(self, cells: Cells) -> None:
        """Add the formats of new shapes, up to the first cell that has none."""
        unknown = cells.text.drop_nulls()
        for form in self._forms:
            unknown = unknown.filter(~_fits(unknown, form))
        while len(unknown) and (found := spelling(unknown[0])) and found not in self._forms:
            if self._forms and _is_zoned(found) != _is_zoned(self._forms[0]):
                break
            self._forms.append(found)
            unknown = unknown.filter(~_fits(unknown, found))

    def parse(self, text: pl.Series, order: str = "dmy") -> pl.Series:
        """Null where none of the formats so far fits."""
        forms = [_reordered(form, order) for form in self._forms]
        clocked = any(re.search("%[-_0]?[HIklTRXrcs+]", form) for form in forms)
        values = pl.repeat(None, len(text), dtype=pl.Date, eager=True)
        for index, form in enumerate(forms):
            read = self._parse_as(text, form, clocked)
            values = values.fill_null(read) if index else read
        return values

    def _parse_as(self, text: pl.Series, form: str, clocked: bool) -> pl.Series:
        if not self._given:
            if form.endswith("%#z") and (offset := _shared_offset(text)):  # as fixed text, it is read far sooner
                ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3])) * int(offset[1] + "1")
                local = self._parse_as(text, form.removesuffix("%#z") + offset[0], clocked)
                return (local - ahead).cast(pl.Datetime("ns", "UTC"))
            text = only(text, _fits(text, form))
        try:
            if not clocked:
                values = text.str.to_date(form, strict=False, cache=False)
                sound = values.dt.year() >= 100  # not two digits, where the format wants four
            else:
                values = text.str.to_datetime(form, time_unit="us", strict=False, cache=False)
                sound = values.dt.epoch("d").abs() <= _DAYS
                if re.search("%[.9]+f", form) and text.str.contains("[.,][0-9]{7}").any():
                    values = text.str.to_datetime(form, time_unit="ns", strict=False, cache=False)
        except pl.exceptions.PolarsError as error:
            raise Refusal(f"--time-format {form!r} cannot be used: {cause(error)}") from None
        values = only(values, sound)
        return values.cast(pl.Datetime("ns", "UTC" if _is_zoned(form) else None)) if clocked else values

    def _dispute(self, cells: Cells, index: int) -> str:
        form = spelling(cells.text[index]) or ""
        cell = cells.text[index : index + 1]
        forms = [_reordered(form, order) for order in self.choice.options if not self.parse(cell, order).has_nulls()]
        fixes = " or ".join(f"--time-format {form!r}" for form in forms)
        return f"is ambiguous: say which is the day and which the month, with {fixes}"

    def _complaint(self, cell: str) -> str:
        form = spelling(cell)
        if self._given:
            return f"is not a date from 1678 to 2261 in --time-format {self._forms[0]!r}: correct one of them"
        if is_clock(cell):
            return "has no date: name the column of dates too, as in --on date,time"
        if form is None:
            return "is not a date in a known spelling: correct it, name it with --missing, or give --time-format"
        if form not in self._forms:
            return "cannot be compared with the times above it: give a UTC offset to all of them or to none"
        return "is not a date from 1678 to 2261, with its day and month in the order of those above it: correct it"


def _shared_offset(text: pl.Series) -> re.Match[str] | None:
    match = re.search(r" ?([-+])([01]\d):?([0-5]\d)$", "".join(text.drop_nulls()[:1]))
    return match if match and text.str.ends_with(match[0]).all() else None


def _fits(text: pl.Series, form: str) -> pl.Series:
    return text.str.contains(f"^{_pattern(form)}$")
