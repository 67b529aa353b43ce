"""Days and months by the calendar of a time zone. A date is a number of days since 1970-01-01."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np

from twostack.data.column import Array, Indices, zone_name
from twostack.errors import IntegerOverflowError
from twostack.window import NANOSECONDS, Calendar, Duration

_DAY = 86_400
_FIRST_MONDAY = 4
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ZONED_SECONDS = -719_000 * _DAY, 2_932_000 * _DAY  # within the years 1 to 9999, which are all that Python knows
_MOST_MONTHS = 12 * 100_000  # before any data, and within Polars' calendar


def has_uneven_days(zone: tzinfo | None) -> bool:
    return zone is not None and zone.utcoffset(None) is None


def _days_in(length: Duration) -> int:
    return length.nanoseconds // NANOSECONDS["D"]


def dates_of(multiples: Indices, step: Duration | Calendar) -> Indices:
    """The dates that are so many steps after the first month, day or Monday of 1970."""
    if isinstance(step, Calendar):
        return (multiples * step.months).view("M8[M]").astype("M8[D]").view(np.int64)
    return multiples * _days_in(step) + _FIRST_MONDAY * (step.unit == "W")


def dates_before(dates: Indices, size: Duration | Calendar) -> Indices:
    """So many days earlier, or the same day of an earlier month, or its last day if it is too short."""
    if isinstance(size, Duration):
        return dates - min(_days_in(size), 31 * _MOST_MONTHS)
    micros = dates.view("M8[D]").astype("M8[us]").view(np.int64)
    return months_later(micros, None, -size.months).view("M8[us]").astype("M8[D]").view(np.int64)


def first_steps_after(seconds: Array, step: Duration | Calendar, zone: tzinfo | None) -> Indices:
    """For each time, the first multiple of the step whose day begins after it."""
    longest = 31 * step.months if isinstance(step, Calendar) else _days_in(step)
    if np.abs(seconds).max(initial=0) + longest * _DAY >= 2**62:
        raise IntegerOverflowError("on or step goes beyond the calendar: check the times' unit, or shorten the step")
    seconds = seconds.astype(np.int64)
    eve = seconds // _DAY - 1  # this date has begun in every zone
    if isinstance(step, Calendar):
        multiples = eve.view("M8[D]").astype("M8[M]").view(np.int64) // step.months
    else:
        multiples = (eve - _FIRST_MONDAY) // longest
    while (begun := midnights(dates_of(multiples, step), zone) <= seconds).any():
        multiples += begun
    return multiples  # type: ignore[no-any-return]


def midnights(dates: Indices, zone: tzinfo | None) -> Indices:
    """When each date begins, in seconds: at the first run of a repeated midnight, or as the clocks skip one."""
    if zone is None:
        return dates * _DAY
    distinct, places = np.unique(dates, return_inverse=True)
    return np.array([_first_reading(date * _DAY, zone) for date in distinct.tolist()], np.int64)[places]


def _first_reading(wall: int, zone: tzinfo) -> int:
    """The first second at which the zone's clocks show `wall` or later."""

    def offset(second: int) -> int:
        instant = _EPOCH + timedelta(seconds=max(_ZONED_SECONDS[0], min(second, _ZONED_SECONDS[1])))
        return (instant.astimezone(zone).utcoffset() or timedelta()) // timedelta(seconds=1)

    early, late = sorted(wall - offset(wall + away) for away in (-_DAY, _DAY))
    if early == late or early + offset(early) == wall:
        return early
    return early + bisect_left(range(early, late), wall, key=lambda second: second + offset(second))


def months_later(micros: Array, zone: tzinfo | None, months: int) -> Array:
    """The same times of day in another month, or on its last day if it is too short. Polars does the arithmetic."""
    import polars as pl

    extremes = np.array([micros.min(initial=0), micros.max(initial=0)]).view("M8[us]")
    if np.abs(extremes.astype("M8[M]").view(np.int64)).max() > _MOST_MONTHS:
        raise IntegerOverflowError("on goes beyond 100,000 years of the epoch, where there is no calendar: use days")
    offset = f"{max(-_MOST_MONTHS, min(months, _MOST_MONTHS))}mo"
    if zone is None or not has_uneven_days(zone):  # Polars has no zones that are mere offsets
        ahead = ((zone and zone.utcoffset(None)) or timedelta()) // timedelta(microseconds=1)
        wall = pl.Series(micros + ahead).cast(pl.Datetime("us")).dt.offset_by(offset)
        return (wall.to_physical() - ahead).to_numpy()

    # As in SQL, a repeated hour is its second run, and a skipped one is read by the clock of the day before.
    name, day = zone_name(zone), timedelta(days=1)
    wall = pl.Series(micros).cast(pl.Datetime("us", name)).dt.replace_time_zone(None).dt.offset_by(offset)
    moved = wall.dt.replace_time_zone(name, ambiguous="latest", non_existent="null")
    if moved.has_nulls():
        skipped = moved.is_null().arg_true()
        moved.scatter(skipped, (wall.gather(skipped) - day).dt.replace_time_zone(name, ambiguous="latest") + day)
    return moved.to_physical().to_numpy()
