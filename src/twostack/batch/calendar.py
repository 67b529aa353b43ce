"""Months by the calendar, in a column's time zone. Polars does the arithmetic."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import numpy as np

from twostack.column import Array, Column, Indices, zone_name
from twostack.errors import IntegerOverflowError, InvalidTypeError

_MOST_MONTHS = 12 * 100_000  # before any data, and within Polars' calendar


def _locally(micros: Array, zone: Any, move: Callable[[Any], Any]) -> Array:
    """Microseconds since the epoch, after `move` has changed them as a Polars column in the zone."""
    import polars as pl

    fixed = timedelta() if zone is None else zone.utcoffset(None)  # Polars has no zones that are mere offsets
    ahead = (fixed or timedelta()) // timedelta(microseconds=1)
    local = pl.Series(micros + ahead).cast(pl.Datetime("us", zone_name(zone) if fixed is None else None))
    return move(local).to_physical().to_numpy() - ahead  # type: ignore[no-any-return]


def _micros(times: Column) -> Array:
    if times.values.dtype.kind != "M":
        raise InvalidTypeError("months and years need dates or datetimes in on: convert it, or write days, as in '30d'")
    ticks = times.values.view(np.int64)
    extremes = np.array([ticks.min(initial=0), ticks.max(initial=0)]).view(times.values.dtype)
    if np.abs(extremes.astype("M8[M]").view(np.int64)).max() > _MOST_MONTHS:
        raise IntegerOverflowError("on goes beyond 100,000 years of the epoch, where there is no calendar: use days")
    return times.values.astype("M8[us]", copy=False).view(np.int64)


def months_later(times: Column, months: int) -> Array:
    """The same times of day in another month, or on its last day if it is too short; in microseconds, rounded down."""
    offset = f"{max(-_MOST_MONTHS, min(months, _MOST_MONTHS))}mo"

    def move(local: Any) -> Any:
        if (zone := local.dtype.time_zone) is None:
            return local.dt.offset_by(offset)
        # As in SQL, a repeated hour is its second run, and a skipped one is read by the clock of the day before.
        wall, day = local.dt.replace_time_zone(None).dt.offset_by(offset), timedelta(days=1)
        moved = wall.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null")
        if moved.has_nulls():
            skipped = moved.is_null().arg_true()
            moved.scatter(skipped, (wall.gather(skipped) - day).dt.replace_time_zone(zone, ambiguous="latest") + day)
        return moved

    return _locally(_micros(times), times.zone, move)


def month_numbers(times: Column) -> Indices:
    """For each time, the first month to begin at or after it, counted from January 1970."""
    micros = _micros(times)
    before = micros - (micros.view("M8[us]") == times.values)
    wall = _locally(before, times.zone, lambda local: local.dt.replace_time_zone(None))
    if times.zone is not None and (fixed := times.zone.utcoffset(None)):
        wall = wall + fixed // timedelta(microseconds=1)
    return wall.view("M8[us]").astype("M8[M]").view(np.int64) + 1


def month_starts(numbers: Indices, like: Column) -> Column:
    """When those months begin, in the type and zone of some times."""
    middles = (numbers.view("M8[M]").astype("M8[us]") + np.timedelta64(15, "D")).view(np.int64)
    starts = _locally(middles, like.zone, lambda local: local.dt.truncate("1mo")).view("M8[us]")
    return Column(starts.astype(np.result_type(like.values.dtype, "M8[D]")), None, like.zone)
