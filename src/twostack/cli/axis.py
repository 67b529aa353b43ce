"""Times as plain numbers, and keys as plain text: the forms in which they are compared and saved."""

from typing import Any

import polars as pl

from twostack.cli.layout import TIME, Layout
from twostack.cli.reading.zones import since_epoch
from twostack.features.nodes import Frame
from twostack.window import NANOSECONDS, Calendar, Duration, Span


def positions(rows: pl.DataFrame, layout: Layout) -> pl.Series:
    """In nanoseconds, unless the times are numbers with no unit. Dates beyond 64 bits have 128."""
    times = rows[TIME]
    if times.dtype.is_numeric():
        return since_epoch(times, layout.time_unit).to_physical() if layout.time_unit else times
    unit = NANOSECONDS[getattr(times.dtype, "time_unit", "D")]
    return times.to_physical() if unit == 1 else times.to_physical() * pl.Series([unit], dtype=pl.Int128)


def tick(layout: Layout) -> int:
    """The position of the number 1."""
    return NANOSECONDS[layout.time_unit or "ns"]


def length(frame: Frame, layout: Layout) -> float:
    """The most that a window can cover of those; 0 if its size is not along the time."""
    match frame.size:
        case Calendar(months, nanoseconds):
            return months * 31 * NANOSECONDS["D"] + nanoseconds
        case Duration(nanoseconds):
            return nanoseconds + frame.options().interval
        case Span():
            return frame.size.length * tick(layout)
    return 0


def key_texts(rows: pl.DataFrame, layout: Layout) -> pl.Series:
    """Each row's keys, as a JSON object of text."""
    if not layout.keys:
        return pl.repeat("{}", rows.height, eager=True)
    return rows[layout.keys].cast(pl.String).to_struct().struct.json_encode()


def key_columns(texts: list[str], types: dict[str, Any]) -> pl.DataFrame:
    """The keys that have these texts."""
    if not types:
        return pl.DataFrame()
    columns = pl.Series(texts).str.json_decode(pl.Struct(dict.fromkeys(types, pl.String))).struct.unnest()
    return columns.cast(types, strict=False)  # type: ignore[arg-type]
