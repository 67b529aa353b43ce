"""Whether a column holds numbers, dates or text, which depends on what it is wanted for."""

import polars as pl

from twostack.cli.faults import BadRow, Reread
from twostack.cli.reading.cells import Cells, first, is_ascii
from twostack.cli.reading.dates import Dates, spelling
from twostack.cli.reading.numbers import LOOKS_NUMERIC, Numbers
from twostack.cli.uses import Use

_IDENTIFIER = r"^(0[0-9]|[+]|[0-9]{19}|([0-9]+\.){2})"  # such as a postcode, a phone number or an address


class ColumnReader:
    """Reads one column for one use, block after block."""

    def __init__(self, use: Use, numbers: Numbers, times: Dates, *, rereads: bool) -> None:
        self._use, self._numbers, self._times, self._rereads = use, numbers, times, rereads
        self._kind = use if use in (Use.NUMBER, Use.TIME, Use.TEXT) else None
        self._started = False
        self._levels: pl.DataType | None = None

    @property
    def doubt(self) -> BadRow | None:
        return None if self._kind is Use.TEXT else self._numbers.choice.doubt or self._times.choice.doubt

    def read(self, cells: Cells) -> pl.Series:
        if self._use is Use.COPY:
            if cells.text.dtype.is_nested():
                raise cells.unusable()
            return cells.text.replace("", None) if cells.text.dtype == pl.String else cells.text
        if cells.text.dtype == pl.Enum:
            if self._use in (Use.ORDER, Use.LABEL):
                return self._ranked(cells)
            cells = cells.as_text()
        if cells.text.dtype != pl.String:
            return _typed(cells, self._use)
        if self._use is Use.ORDER:
            self._settle_order(cells)
        elif self._use in (Use.LABEL, Use.IDENTITY) and self._kind is not Use.TEXT:
            self._settle_label(cells)
        self._started = True
        if self._kind is Use.TEXT:
            return _normalized(cells.without([""]).text)
        if self._use is Use.IDENTITY:
            return cells.present().text
        values = self._times.read(cells) if self._kind is Use.TIME else self._numbers.read(cells)
        return values.fill_nan(None) if values.dtype.is_float() else values

    def _ranked(self, cells: Cells) -> pl.Series:
        self._levels = self._levels or cells.text.dtype
        if cells.text.dtype != self._levels:
            raise cells.fault(0, "has other ordered categories than the rows above: unite them, or give --text")
        return cells.text

    def _settle_order(self, cells: Cells) -> None:
        if self._kind not in (None, Use.TEXT):
            return
        text = cells.present().text
        number = first(text.str.contains(LOOKS_NUMERIC))
        if self._kind is Use.TEXT and number is not None:
            raise cells.fault(number, "is a number below text: correct the text above, or compare all with --text")
        if self._kind is None and text.count():
            self._kind = Use.NUMBER if number is not None else Use.TIME if holds_dates(text) else Use.TEXT
            if self._kind is Use.TEXT and (index := first(text.str.contains(r"^[-+<>~$€£(]*\s*\d"))) is not None:
                raise cells.fault(index, "is not a number: remove its unit or sign, or compare as text with --text")

    def _settle_label(self, cells: Cells) -> None:
        text = cells.present().text
        index = first(~text.str.contains(LOOKS_NUMERIC) | text.str.contains(_IDENTIFIER))
        if index is None:
            self._kind = Use.NUMBER if text.count() else self._kind
            return
        if self._kind is Use.NUMBER and self._use is Use.LABEL and not self._rereads:
            raise cells.fault(index, "is text below numbers: correct it, or read them all as text with --text")
        self._kind = Use.TEXT
        if self._started and self._rereads:
            raise Reread


def holds_dates(cells: pl.Series, form: str | None = None) -> bool:
    """Whether most of the first cells are dates. Bare digits are not taken for any."""
    if cells.dtype != pl.String:
        return cells.dtype in (pl.Date, pl.Datetime)
    top = cells.drop_nulls().head(100)
    if form is not None:
        return 2 * Dates(form).parse(top).count() > len(top)
    return 2 * sum(not cell.isdigit() and spelling(cell) is not None for cell in top) > len(top)


def _normalized(text: pl.Series) -> pl.Series:
    """An accent may be stored with its letter or after it."""
    return text if is_ascii(text) else text.str.normalize("NFC")


def _typed(cells: Cells, use: Use) -> pl.Series:
    values, dtype = cells.text, cells.text.dtype
    if dtype.is_decimal() and use not in (Use.NUMBER, Use.TIME):
        return values
    if dtype.is_float() or dtype.is_decimal():
        return values.cast(pl.Float64).fill_nan(None)
    if dtype.is_integer() or dtype in (pl.Date, pl.Datetime) or (dtype == pl.Duration and use is not Use.TIME):
        return values
    if dtype in (pl.Boolean, pl.Null):
        return values.cast(pl.String if use is Use.TEXT else pl.Int64)
    raise cells.unusable()
