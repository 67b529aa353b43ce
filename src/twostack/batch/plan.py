"""What all the aggregates of one call share: the order of the rows, and the windows over them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from twostack.aggregate import TIME
from twostack.batch.arrange import Arrangement
from twostack.batch.bounds.calendar import dates_before, has_uneven_days, midnights
from twostack.batch.bounds.explicit import bounded
from twostack.batch.bounds.instants import CalendarWindows, LastRows, Sampled
from twostack.batch.bounds.intervals import CoarseWindows
from twostack.batch.bounds.rows import RowWindows, Windows
from twostack.batch.bounds.times import TimeWindows
from twostack.batch.grid import Grid, Kept, check_comparable, scaled
from twostack.data.column import Array, Column, Indices
from twostack.data.ticks import rounding_of, to_positions, to_ticks
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.query.options import Options
from twostack.window import (
    Bounds,
    Calendar,
    Duration,
    Expanding,
    Span,
    is_integer,
    parse_closed,
    parse_duration,
    row_extent,
)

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
    numbers: Indices | None = None
    """Each input row's number in some larger input; None if this is all of it."""
    times: Callable[[], Indices] | None = None
    """What gives each arranged row's time in nanoseconds, if the rows have times."""

    @property
    def has_gaps(self) -> bool:
        """Whether some places in the output get no result."""
        return self.windows.results < self.outputs

    @property
    def is_direct(self) -> bool:
        """Whether the rows are arranged as they lie in memory, and the results too."""
        return self.order is None and self.targets is None

    def sources(self, low: int, high: int) -> Rows:
        """Where the arranged rows `low:high` are in the input."""
        return slice(low, high) if self.order is None else self.order[low:high]

    def places(self, first: int, stop: int) -> Rows:
        """Where the results `first:stop` go in the output."""
        return slice(first, stop) if self.targets is None else self.targets[first:stop]

    def tags(self, tag: str, low: int, high: int) -> Indices:
        """The times or the numbers of the arranged rows `low:high`."""
        if tag == TIME:
            if self.times is None:
                raise InvalidValueError("this aggregate needs each row's time: pass on=, and a size other than Bounds")
            return self.times()[low:high]
        rows = np.arange(low, high) if self.order is None else self.order[low:high]
        return rows if self.numbers is None else self.numbers[rows]

    def sources_of(self, arranged: Indices) -> Indices:
        return arranged if self.order is None else self.order[arranged]

    def places_of(self, results: Indices) -> Indices:
        return results if self.targets is None else self.targets[results]

    def as_panel(self) -> tuple["Plan", int]:
        """The plan for rows that are several values wide, and how many: the series that alternate in memory."""
        return self, 1


def make_plan(options: Options, data: Arrangement, wanted: Arrangement | Grid | Kept | None = None) -> Plan:
    """The plan for a result at every row, or else at the `wanted` rows or times, whose groups are the data's."""
    plan = _placed(options, data, wanted)
    if (on := data.times) is not None:
        plan.times = _Nanoseconds(on, options.time_unit)
    return plan


@dataclass(slots=True)
class _Nanoseconds:
    """Times that are converted when they are first asked for."""

    _on: Column
    _unit: str | None
    _known: Indices | None = None

    def __call__(self) -> Indices:
        if self._known is None:
            self._known = scaled(*to_ticks(self._on, self._unit, "on"))
        return self._known


def _placed(options: Options, data: Arrangement, wanted: Arrangement | Grid | Kept | None) -> Plan:
    size, rows, order = options.size, data.rows, data.order
    windows: Windows
    if isinstance(size, Bounds):
        windows, targets = bounded(size, rows)
        return Plan(windows, windows.results, None, targets)
    if isinstance(wanted, Grid):
        at = wanted.queries
        return Plan(
            _between_midnights(options, data, wanted) or _windows_at(options, data, at), at.rows, order, at.order
        )
    if isinstance(wanted, Arrangement):
        return Plan(_windows_at(options, data, wanted), wanted.rows, order, wanted.order)
    if isinstance(size, int | Expanding):
        anchors = None if wanted is None else wanted.anchors
        windows = RowWindows(data.offsets, *_row_extent(options, rows), anchors)
    elif wanted is None:
        windows = _time_windows(options, data, None)
    else:
        times = data.times and data.times.take(wanted.anchors)
        at_anchors = _time_windows(options, data, Arrangement(len(wanted.anchors), None, wanted.offsets, times))
        windows = at_anchors if at_anchors.shift else Sampled(at_anchors, wanted.anchors)
    return (
        Plan(windows, rows, order, order) if wanted is None else Plan(windows, len(wanted.rows), order, wanted.targets)
    )


def _windows_at(options: Options, data: Arrangement, at: Arrangement) -> Windows:
    assert data.times is not None and at.times is not None
    check_comparable(data.times, at.times)
    if not isinstance(options.size, int | Expanding):
        return _time_windows(options, data, at)
    is_numeric = data.times.values.dtype.kind not in "mM" and at.times.values.dtype.kind not in "mM"
    times, ends = _positions(data.times, at.times) if is_numeric else _ticks(data.times, at.times, "ns")[:2]
    closed = parse_closed(options.closed)
    rounding = rounding_of(data.times, at.times)
    instants = TimeWindows(times, data.offsets, math.inf, 0, closed, options.jit, (ends, at.offsets), rounding=rounding)
    length, lead = _row_extent(options, data.rows)
    return LastRows(instants, length, lead + (not closed[1]))  # the search leaves out the edge, so the lead need not


def _between_midnights(options: Options, data: Arrangement, grid: Grid) -> Windows | None:
    """Windows that begin as a day does, if the step and the size are both by a calendar whose days are uneven."""
    size, on, at = options.size, data.times, grid.queries
    assert on is not None and at.times is not None
    if grid.dates is None or options.interval or not has_uneven_days(on.zone):
        return None
    if isinstance(size, Duration) and size.unit and isinstance(grid.step, Duration):
        rest, shift = 0, _time_shift(options.shift) + options.center * size.nanoseconds // 2
    elif isinstance(size, Calendar) and not options.center and not _time_shift(options.shift):
        rest, shift = size.nanoseconds, 0
    else:
        return None
    times, ends, tick = _ticks(on, at.times, None, coarsest=1000)
    reach = Fraction(rest, tick), Fraction(shift, tick), parse_closed(options.closed)
    starts = midnights(dates_before(grid.dates, size), on.zone)
    return CalendarWindows(times, data.offsets, *reach, options.jit, (ends, at.offsets), tick=tick, midnights=starts)


def _row_extent(options: Options, rows: int) -> tuple[int, int]:
    """How many rows a window holds, and how far past its own row the last of them is."""
    size, closed, shift = options.size, options.closed, 0 if options.shift is None else options.shift
    if type(shift) is not int and not is_integer(shift):
        raise InvalidTypeError(f"shift={shift!r} must be a number of rows, as the window's size is")
    if isinstance(size, int):
        length, lead = row_extent(size, closed)
        lead += int(shift) + ((size - 1) // 2 if options.center else 0)
    elif options.center:
        raise InvalidValueError("center=True needs a window of a fixed size, not an expanding one")
    else:
        lead = row_extent(1, closed)[1] + int(shift)
        length = rows + abs(lead) + 1
    older, far = lead + 1 - length, rows + 1
    if length == 0:  # as for a window that ends before the data begins
        return 1, -far - 1
    if older < -far or abs(lead) > far or older > far:  # edges beyond the data cover the same rows from just outside it
        older = max(-far, min(older, far))
        lead = max(-far, min(lead, max(older, 0) + far))  # still so long that no grid line moves into the data
    return lead + 1 - older, lead


def _time_windows(options: Options, data: Arrangement, at: Arrangement | None) -> TimeWindows:
    size, on = options.size, data.times
    if on is None:
        raise InvalidValueError("a window of a duration or a Span needs each row's place on that axis: pass on=")
    own = on if at is None or at.times is None else at.times
    length: Any
    if isinstance(size, Span):
        times, ends = _positions(on, own, as_floats=size.length % 1 != 0)
        number = float if times.dtype.kind == "f" else Fraction
        length, shift = number(size.length), number(_span_shift(options.shift))
    else:
        assert isinstance(size, Duration | Calendar)
        coarsest = 1000 if isinstance(size, Calendar) else options.interval
        times, ends, tick = _ticks(on, own, options.time_unit, coarsest)
        length, shift = _exact(size.nanoseconds, tick), _exact(_time_shift(options.shift), tick)
    if options.center:
        shift += length * Fraction(1, 2)
    shared = times, data.offsets, length, shift, parse_closed(options.closed), options.jit, at and (ends, at.offsets)
    if options.resolution is not None:
        return CoarseWindows(*shared, options.interval // tick, rounding=rounding_of(on, own))
    if not isinstance(size, Calendar):
        return TimeWindows(*shared, rounding=rounding_of(on, own))
    if on.values.dtype.kind == "m":
        raise InvalidTypeError("on holds durations, which have no months: convert it to dates or datetimes")
    if options.center:
        raise InvalidValueError("center=True needs a fixed size, as half a month is not one: write days, as in '30d'")
    return CalendarWindows(*shared, size.months, tick, on.zone)


def _exact(nanoseconds: int, tick: int) -> int | Fraction:
    """In ticks. Fractions are slow, and seldom needed."""
    return Fraction(nanoseconds, tick) if nanoseconds % tick else nanoseconds // tick


def _ticks(on: Column, at: Column, time_unit: str | None, coarsest: int = 0) -> tuple[Array, Array, int]:
    """Both columns in one tick, which divides `coarsest`, and the nanoseconds in it."""
    times, tick = to_ticks(on, time_unit, "on")
    if at is on and not coarsest:
        return times, times, tick
    ends, their_tick = (times, tick) if at is on else to_ticks(at, time_unit, "at")
    shared = math.gcd(tick if len(times) else 0, their_tick if len(ends) else 0, coarsest) or tick
    times = scaled(times, tick // shared)
    return times, times if at is on else scaled(ends, their_tick // shared), shared


def _positions(on: Column, at: Column, as_floats: bool = False) -> tuple[Array, Array]:
    """Both columns as integers, or else both as floats."""
    times = to_positions(on, "on")
    ends = times if at is on else to_positions(at, "at") if len(at.values) else times[:0]
    dtype = np.result_type(times, ends, float if as_floats else int)
    return times.astype(dtype, copy=False), ends.astype(dtype, copy=False)


def _time_shift(shift: Any) -> int:
    if shift is None or (is_integer(shift) and shift == 0):
        return 0
    if is_integer(shift) or not isinstance(parsed := parse_duration(shift, "shift"), Duration):
        raise InvalidTypeError(f"shift={shift!r} must be a fixed duration, such as '-5min', as the window's size is")
    return parsed.nanoseconds


def _span_shift(shift: Any) -> Any:
    shift = shift.length if isinstance(shift, Span) else 0 if shift is None else shift
    if not (is_integer(shift) or (isinstance(shift, float | np.floating) and np.isfinite(shift))):
        raise InvalidTypeError(f"shift={shift!r} must be a finite number along the axis, as the window's size is")
    return int(shift) if is_integer(shift) else float(shift)
