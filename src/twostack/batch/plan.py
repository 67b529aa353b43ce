"""What all the aggregates of one call share: the order of the rows, and the windows over them."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from twostack.batch.arrange import arrange
from twostack.batch.options import Options
from twostack.batch.times import TimeWindows
from twostack.batch.windows import RowWindows, Windows
from twostack.column import Column, Indices
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.ticks import to_positions, to_ticks
from twostack.window import Duration, Expanding, Span, is_integer, parse_closed, parse_duration, row_extent

Rows = slice | Indices


@dataclass(slots=True)
class Plan:
    windows: Windows
    outputs: int
    """The length of the output. A place that no result goes to is missing."""
    order: Indices | None = None
    """The input row at each arranged row; None if they are the same."""
    targets: Indices | None = None
    """The place in the output of each result; None if it is the result's own number."""

    def sources(self, low: int, high: int) -> Rows:
        """Where the arranged rows `low:high` are in the input."""
        return slice(low, high) if self.order is None else self.order[low:high]

    def places(self, first: int, stop: int) -> Rows:
        """Where the results `first:stop` go in the output."""
        return slice(first, stop) if self.targets is None else self.targets[first:stop]

    def row_numbers(self, low: int, high: int) -> Indices:
        """What `argmin` calls the arranged rows `low:high`."""
        return np.arange(low, high) if self.order is None else self.order[low:high]

    @property
    def interleaving(self) -> int:
        """How many series alternate in memory, if they need no other arranging."""
        return 1


def make_plan(options: Options, rows: int, on: Column | None = None, groups: Indices | None = None) -> Plan:
    size = options.size
    untimed = None if on is None else on.absent()
    if isinstance(size, int | Expanding):
        order, offsets, _ = arrange(rows, None if on is None else on.values, untimed, groups)
        return Plan(_row_windows(options, offsets, rows), rows, order, order)
    if on is None:
        raise InvalidValueError("a window of a duration or a Span needs each row's place on that axis: pass on=")
    length: Any
    if isinstance(size, Span):
        times, shift = to_positions(on, "on"), _span_shift(options.shift)
        exact = times.dtype.kind == "i" and size.length % 1 == 0
        times, number = (times, Fraction) if exact else (times.astype(float, copy=False), float)
        length, shift = number(size.length), number(shift)
    else:
        assert isinstance(size, Duration)
        times, tick = to_ticks(on, options.time_unit, "on")
        length, shift = Fraction(size.nanoseconds, tick), Fraction(_time_shift(options.shift), tick)
    order, offsets, arranged = arrange(rows, times, untimed, groups)
    assert arranged is not None
    shift += length / 2 if options.center else 0
    return Plan(
        TimeWindows(arranged, offsets, length, shift, parse_closed(options.closed), options.jit), rows, order, order
    )


def _row_windows(options: Options, offsets: Indices, rows: int) -> RowWindows:
    size, shift = options.size, options.shift or 0
    if type(shift) is not int and not is_integer(shift):
        raise InvalidTypeError(f"shift={shift!r} must be a number of rows, as the window's size is")
    if isinstance(size, int):
        length, lead = row_extent(size, options.closed)
        lead += int(shift) + ((size - 1) // 2 if options.center else 0)
    elif options.center:
        raise InvalidValueError("center=True needs a window of a fixed size, not an expanding one")
    else:
        lead = row_extent(1, options.closed)[1] + int(shift)
        length = rows + abs(lead) + 1
    older = lead + 1 - length
    if length == 0:  # as for a window that ends before the data begins
        return RowWindows(offsets, 1, -rows - 1)
    if (
        older < -rows or abs(lead) > rows or older > rows
    ):  # edges beyond the data cover the same rows from just outside it
        older, lead = max(-rows, min(older, rows)), max(-rows, min(lead, rows))
    return RowWindows(offsets, lead + 1 - older, lead)


def _time_shift(shift: Any) -> int:
    if shift is None or (is_integer(shift) and shift == 0):
        return 0
    if is_integer(shift) or not isinstance(parsed := parse_duration(shift, "shift"), Duration):
        raise InvalidTypeError(f"shift={shift!r} must be a fixed duration, such as '-5min', as the window's size is")
    return parsed.nanoseconds


def _span_shift(shift: Any) -> Any:
    shift = shift.length if isinstance(shift, Span) else shift or 0
    if not (is_integer(shift) or (isinstance(shift, float | np.floating) and np.isfinite(shift))):
        raise InvalidTypeError(f"shift={shift!r} must be a finite number along the axis, as the window's size is")
    return int(shift) if is_integer(shift) else float(shift)
