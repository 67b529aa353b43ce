"""One time as nanoseconds since the epoch, and back. `ticks` does a column, and compiled code calls these too."""

import math
from datetime import datetime
from typing import Any

import numpy as np

from twostack.data.column import Array, Column, objects
from twostack.data.ticks import DOUBLE, rounding_of
from twostack.window import NANOSECONDS


def from_float(time: float, tick: int) -> int:
    whole = math.floor(time)
    return whole * tick + round((time - whole) * tick)


def microseconds(year: int, month: int, day: int, hour: int, minute: int, second: int, microsecond: int) -> int:
    # Count from March, so that a leap day ends its year. 719,469 is the count for 1 January 1970.
    year, month = (year - 1, month + 9) if month < 3 else (year, month - 3)
    days = 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 719_469
    return (((days * 24 + hour) * 60 + minute) * 60 + second) * 10**6 + microsecond


def from_datetime(t: datetime) -> int:
    """A naive one is taken as UTC."""
    whole = microseconds(t.year, t.month, t.day, t.hour, t.minute, t.second, t.microsecond)
    if offset := t.utcoffset():
        whole -= offset // offset.resolution
    return whole * 1000 + getattr(t, "nanosecond", 0)  # pandas' has them


def rounding_in(time: Any) -> float:
    """`rounding_of` for one time."""
    if not isinstance(time, float | np.floating) or time != time:
        return 0.0
    return DOUBLE if isinstance(time, float) else rounding_of(Column(np.array([time])))


def to_time(nanoseconds: int, unit: str | None) -> Any:
    """A number in that unit; or with none, a `datetime64` in UTC."""
    if unit:
        return nanoseconds / NANOSECONDS[unit] if nanoseconds % NANOSECONDS[unit] else nanoseconds // NANOSECONDS[unit]
    coarsest: Any = next(each for each in ("s", "ms", "us", "ns") if nanoseconds % NANOSECONDS[each] == 0)
    ticks = nanoseconds // NANOSECONDS[coarsest]
    return np.datetime64(ticks, coarsest) if abs(ticks) < 2**63 else nanoseconds


def in_nanoseconds(ticks: Array, tick: int) -> Array:
    """As int64 if they fit, and else as Python's integers."""
    if tick == 1 or not len(ticks):
        return ticks
    return (ticks if max(-int(ticks.min()), int(ticks.max())) * tick < 2**63 else ticks.astype(object)) * tick


def to_array(positions: list[Any]) -> Array:
    """Likewise, or as float64 if any is a float."""
    try:
        return np.array(positions, float if float in set(map(type, positions)) else np.int64)
    except OverflowError:
        return objects(positions)
