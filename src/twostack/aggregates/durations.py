"""Durations as values. They are aggregated as integer nanoseconds, and the results are durations again.

A result that falls between two of the values' ticks is rounded to the nanosecond, and then to the microsecond unless
the values are finer than that.
"""

from datetime import timedelta
from typing import Any

import numpy as np

from twostack.aggregate import together
from twostack.aggregates.logic import Any as AnyTrue
from twostack.aggregates.registry import AnyAggregate
from twostack.data.column import Column, from_objects
from twostack.data.ticks import to_ticks
from twostack.errors import IntegerOverflowError

MICROSECOND = timedelta(microseconds=1)
LONGEST = 2**63 - 1


def of_durations(aggregate: AnyAggregate) -> AnyAggregate:
    """The aggregate for one Python value at a time."""
    both = together([aggregate, AnyTrue().premap(_is_fine)])
    return both.premap(_nanoseconds).map(_duration, returns=timedelta)


def _nanoseconds(duration: Any) -> int:
    if type(duration) is timedelta:
        return duration // MICROSECOND * 1000
    ticks, tick = to_ticks(from_objects([duration]), None, "a value")
    return int(ticks[0]) * tick


def _is_fine(nanoseconds: int) -> bool:
    return nanoseconds % 1000 != 0


class Rounded(timedelta):
    """A result in Python's own type, which still knows what a column of nanoseconds would hold."""

    in_nanoseconds: Any

    def __repr__(self) -> str:
        return repr(self + timedelta())


def _duration(results: tuple[float | None, bool]) -> Any:
    result, is_fine = results
    if result is None or result != result:
        return None
    nanoseconds = round(result)
    if not _is_fine(nanoseconds) or abs(nanoseconds) > LONGEST:
        return round(nanoseconds, -3) // 1000 * MICROSECOND
    if is_fine:
        return np.timedelta64(nanoseconds, "ns")
    rounded = Rounded(microseconds=round(nanoseconds, -3) // 1000)
    rounded.in_nanoseconds = np.timedelta64(nanoseconds, "ns")
    return rounded


def as_integers(durations: Column, aggregate: AnyAggregate) -> Column:
    """What to run the aggregate on for a whole column: nanoseconds, or the column's own ticks if it is exact."""
    missing = durations.absent()
    if aggregate.result_type((int,)) is int:
        return Column(durations.values.view(np.int64), missing)
    ticks, tick = to_ticks(durations, None, "the data")
    if tick == 1:
        return Column(ticks, missing)
    ticks = ticks if missing is None else np.where(missing, 0, ticks)
    if max(-ticks.min(initial=0), ticks.max(initial=0)) > LONGEST // tick:
        raise IntegerOverflowError(f"{aggregate!r} takes durations of up to 292 years: convert them to float")
    return Column(ticks * tick, missing)


def as_durations(results: Column, durations: Column) -> Column:
    """The float results for the nanoseconds of these durations."""
    missing = results.absent()
    ticks = np.rint(results.values if missing is None else np.where(missing, 0, results.values))
    if len(ticks) and np.abs(ticks).max() > np.nextafter(2.0**63, 0):
        raise IntegerOverflowError("a result is a duration of over 292 years: convert the values to float")
    ticks = ticks.astype(np.int64)
    if holds_nanoseconds(durations):
        return Column(ticks.view("m8[ns]"), missing)
    whole, rest = np.divmod(ticks, 1000)
    return Column((whole + (rest + (whole & 1) > 500)).view("m8[us]"), missing)  # a tie goes to the even one


def holds_nanoseconds(column: Column) -> bool:
    return column.values.dtype.kind == "m" and np.datetime_data(column.values.dtype)[0] in ("ns", "ps", "fs", "as")
