"""Times as whole numbers of ticks since the epoch, and how far rounding may have moved those that were floats."""

from typing import Any

import numpy as np

from twostack.data.column import Array, Column
from twostack.errors import IntegerOverflowError, InvalidTypeError, InvalidValueError
from twostack.window import NANOSECONDS, parse_time_unit

DOUBLE, SINGLE = 2.0**-52, 2.0**-23
"""The *rounding* of times that were given as float64 and as float32. That of integers and datetimes is 0."""
MOST_SLACK = 0.25
"""Of a window's size, so that its two edges stay apart however coarse the times are."""


class TimeOverflowError(IntegerOverflowError, InvalidValueError):
    """A time that is far out of range, as one in the wrong unit is."""


def rounding_of(*times: Column) -> float:
    sizes = [each.values.itemsize for each in times if each.values.dtype.kind == "f" and len(each.values)]
    return 0.0 if not sizes else SINGLE if min(sizes) < 8 else DOUBLE


def slack(rounding: float, instant: Any, offset: float) -> Any:
    """How near to the edge at `instant + offset` a row must be to lie on it, on an axis that has some rounding.

    The first term covers the two times, yet tells apart microseconds in seconds since the epoch. The second covers
    times near zero that were computed from larger numbers, as `linspace(-5, 5)` does.
    """
    return 1.5 * rounding * (abs(instant) + abs(offset)) + 32 * DOUBLE * abs(offset)


def to_ticks(times: Column, time_unit: str | None, argument: str) -> tuple[Array, int]:
    """Times as int64, and the nanoseconds in one of their ticks. Missing times come out as anything."""
    values = times.values
    if values.dtype.kind in "mM":
        unit, multiple = np.datetime_data(values.dtype)
        if unit not in NANOSECONDS:
            unit, multiple = "D" if unit in "YM" else "ns", 1
            values = values.astype(f"{values.dtype.kind}8[{unit}]")
        return values.view(np.int64), NANOSECONDS[unit] * multiple
    if values.dtype.kind not in "iuf":
        raise InvalidTypeError(f"{argument} holds {times.kind.__name__} values: convert them to datetimes or dates")
    if time_unit is None and len(values):
        raise InvalidValueError(
            f"{argument} holds plain numbers: give their unit, as time_unit='s', 'ms', 'us' or 'ns'"
        )
    tick, positions = parse_time_unit(time_unit or "ns"), to_positions(times, argument)
    if positions.dtype.kind == "i":
        return positions, tick
    whole = np.floor(positions)
    if len(whole) and np.abs(whole).max() >= 2**63 // tick - 1:
        raise TimeOverflowError(f"{argument} goes beyond 292 years of the epoch: check time_unit={time_unit!r}")
    return whole.astype(np.int64) * tick + np.rint((positions - whole) * tick).astype(np.int64), 1


def to_positions(axis: Column, argument: str) -> Array:
    """A numeric axis as int64 or float64. Missing positions come out as anything finite."""
    values: Any = axis.values
    if values.dtype.kind not in "iuf":
        raise InvalidTypeError(f"a Span needs numbers in {argument}, not {axis.kind.__name__} values: give a duration")
    if (absent := axis.absent()) is not None:
        values = np.where(absent, 0, values)
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise InvalidValueError(f"{argument} holds an infinity, which is in no window: make it NaN or drop its row")
    if values.dtype.kind == "u" and len(values) and values.max() >= 2**63:
        raise IntegerOverflowError(f"{argument} holds {values.max()}, which is beyond int64: subtract an origin")
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64, copy=False)  # type: ignore[no-any-return]
