"""Numbers as people write them."""

import polars as pl

from twostack.cli.faults import Reread
from twostack.cli.reading.cells import Cells, Choice, first, only

LOOKS_NUMERIC = r"(?i)^[-+\u2212]?(([0-9]+([.,'\s][0-9]{3})*([.,][0-9]*)?|[.,][0-9]+)(e[-+]?[0-9]+)?|inf|infinity)$"
_GAPS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_OTHER = {".": ",", ",": "."}
_TRUTHS = dict.fromkeys(["True", "true", "TRUE"], "1") | dict.fromkeys(["False", "false", "FALSE"], "0")


class Numbers:
    """Reads a column as integers until a cell has a fraction, and as floats from then on.

    Args:
        marks: What its decimal mark may be. With "", only a program's spelling will do.
        likely: The mark to believe, in a cell such as 1.234 where it might also separate thousands.
    """

    def __init__(self, marks: list[str], likely: str | None) -> None:
        self.choice = Choice(marks)
        self._likely = likely
        self._whole = True

    def read(self, cells: Cells) -> pl.Series:
        if self._whole or self.choice.options in (["."], [""]):
            values = cells.text.cast(pl.Int64 if self._whole else pl.Float64, strict=False)
            if cells.first_unread(values) is None:
                return values
        cells = cells.present()
        try:
            plain = self.choice.read(cells, _plain, lambda index: self._dispute(cells.text[index]))
        except Reread:
            self._whole = True  # the fractions so far may have been thousands
            raise
        floats = plain.cast(pl.Float64, strict=False)
        mark = f" with --decimal {self.choice.options[0]!r}" if self.choice.options in (["."], [","]) else ""
        cells.require(floats, f"is not a number{mark}: correct it, or name it with --missing")
        self._whole = self._whole and not plain.str.contains("[^-+0-9]").any()
        if not self._whole:
            return floats
        integers = plain.cast(pl.Int64, strict=False)
        cells.require(integers, "does not fit a 64-bit integer: give it a decimal mark, or use --text")
        return integers

    def _dispute(self, cell: str) -> str:
        mark = "." if "." in cell else ","
        if mark == self._likely:
            return mark
        return f"is ambiguous: give --decimal {mark!r} if it is a fraction, or --decimal {_OTHER[mark]!r} if thousands"


def likely_mark(sample: pl.DataFrame, separator: str | None) -> str | None:
    """The decimal mark that the top of a table shows beyond doubt; failing that, the one usual with its separator."""
    if separator in (",", None):
        return "."
    cells = pl.concat(sample.get_columns()[:-1]).str.strip_chars()
    fraction = "^[-+]?([0-9]+[{0}]([0-9]{{1,2}}|[0-9]{{4,}})|(0|[0-9]{{4,}})[{0}][0-9]+)$"
    shown = [mark for mark in _OTHER if first(cells.str.contains(fraction.format(mark))) is not None]
    if not shown:
        return None if separator == ";" else "."
    return shown[0] if len(shown) == 1 else None


def _plain(text: pl.Series, mark: str) -> pl.Series:
    """The cells as a program would write them; null where this decimal mark makes no number of one."""
    text = text.replace(_TRUTHS).str.replace("\N{MINUS SIGN}", "-", literal=True)
    if mark:
        gap = f"[{_OTHER[mark]}{_GAPS}]"
        if text.str.contains(gap).any():
            grouped = text.str.contains(f"^[-+]?[1-9][0-9]{{0,2}}({gap}[0-9]{{3}})+([{mark}][0-9]*)?$")
            text = text.str.replace_all(gap, "").zip_with(grouped, text.str.replace(gap, "?"))
        text = text.str.replace(mark, ".", literal=True)
    return only(text, text.cast(pl.Float64, strict=False).is_not_null())
