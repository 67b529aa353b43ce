"""Rolling windows the slow and obvious way: list each window's rows, and aggregate them from scratch."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from twostack.aggregate import Joined, Mapped, Premapped, decimals_as_floats, readers, tagged
from twostack.aggregates import AnyAggregate, resolve
from twostack.aggregates.adapting import adapted
from twostack.aggregates.parameters import checked
from twostack.aggregates.registry import blame_values
from twostack.data.column import is_incomplete, is_missing, plain
from twostack.data.kinds import common_kind
from twostack.data.ticks import DOUBLE, MOST_SLACK, SINGLE, slack
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.window import (
    NANOSECONDS,
    Bounds,
    Calendar,
    Duration,
    Expanding,
    Span,
    parse_closed,
    parse_duration,
    parse_flag,
    parse_min_periods,
    parse_size,
    parse_time_unit,
)

_OPTIONS = "on", "by", "closed", "center", "shift", "time_unit"


def recompute(
    aggregate: AnyAggregate | str,
    values: Iterable[Any],
    size: Any,
    *,
    min_periods: int | None = None,
    skipna: bool = True,
    **options: Any,
) -> list[Any]:
    """What `rolling(values, size, ...).agg(aggregate)` should give, as a list with None for a missing result.

    Several columns are given as a tuple a row. The other options are `on`, `by`, `closed`, `center`, `shift` and
    `time_unit`. Each window's values are combined from the oldest, so floats may differ in their last bits.

    >>> recompute(ts.Concat(), ["a", "b", None, "d"], 3, min_periods=2)
    [None, 'ab', 'ab', 'bd']
    """
    agg, rows, skipna = resolve(aggregate), _items(listed("values", values)), parse_flag("skipna", skipna)
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise InvalidTypeError(
            f"recompute does not take {unknown[0]}=, only min_periods, skipna, {', '.join(_OPTIONS)}"
        )
    fewest = parse_min_periods(min_periods, parse_size(size), options.get("closed"), agg.needs_values)
    windows = window_rows(len(rows), size, **options)
    times = _nanoseconds(options.get("on"), options.get("time_unit")) if agg.needs_times else [0] * len(rows)

    def if_enough(rows: list[Any], result: Callable[[int, list[int]], Any]) -> list[Any]:
        def is_enough(window: list[int]) -> bool:
            gaps = sum(rows[row] is None for row in window)
            return len(window) - gaps >= fewest and (skipna or not gaps)

        return [result(k, each) if each is not None and is_enough(each) else None for k, each in enumerate(windows)]

    def results(agg: AnyAggregate, rows: list[Any], is_premapped: bool) -> list[Any]:
        widths = {reader.arity for reader in readers(agg)}
        # Then a tuple is several columns.
        if any(reader.reads_several for reader in readers(agg)) or (widths == {None} and not is_premapped):
            rows = [None if is_incomplete(row) else row for row in rows]
        if isinstance(agg, Premapped):
            return results(agg.inner, _items(x if x is None else agg.function(x) for x in rows), True)
        if isinstance(agg, Mapped):
            return [x if x is None else agg.function(x) for x in results(agg.inner, rows, is_premapped)]
        if isinstance(agg, Joined):
            parts = [results(part, rows, is_premapped) for part in agg.parts]
            return if_enough(rows, lambda k, _: agg.record(*[part[k] for part in parts]))
        rows = list(map(decimals_as_floats, rows)) if agg.computes else rows
        units = [agg.missing() if x is None else agg.unit(tagged(agg, x, times[i], i)) for i, x in enumerate(rows)]
        return if_enough(rows, lambda _, held: agg.finalize(reduce(agg.combine, [units[i] for i in held], agg.empty())))

    try:
        return results(adapted(agg, [common_kind({type(row) for row in rows if row is not None})]), rows, False)
    except Exception as error:
        blame_values(error, [agg])
        raise


def window_rows(
    length: int,
    size: Any,
    *,
    on: Iterable[Any] | None = None,
    by: Iterable[Any] | None = None,
    closed: str | None = None,
    center: bool = False,
    shift: Any = None,
    time_unit: str | None = None,
) -> list[list[int] | None]:
    """For each of `length` rows, the numbers of the rows in its window, oldest first; None for a row with no time.

    >>> window_rows(4, "2s", on=[5, 0, 1, 2], time_unit="s")
    [[0], [1], [1, 2], [2, 3]]
    """
    length = checked("length", length, int, lambda x: x >= 0, "a number of rows")
    size, center = parse_size(size), parse_flag("center", center)
    if isinstance(size, Bounds):
        return [list(range(start, end)) for start, end in zip(size.start, size.end, strict=True)]
    tick = parse_time_unit(time_unit) if isinstance(size, Duration) and time_unit else 1
    given = list(range(length)) if on is None else _items(listed("on", on, length))
    times = {row: _exact(t, tick) for row, t in enumerate(given)}
    is_rounded = isinstance(size, Duration | Span) and any(isinstance(t, float) and t == t for t in given)
    rounding = SINGLE if str(getattr(on, "dtype", "")).lower() == "float32" else DOUBLE
    keys = [None] * length if by is None else _items(listed("by", by, length))
    groups: dict[Any, list[tuple[Fraction, int]]] = {}
    for time, row in sorted((time, row) for row, time in times.items() if time is not None):
        groups.setdefault(keys[row], []).append((time, row))

    holds_start, holds_end = parse_closed(closed)
    extent, lead = _extent_and_lead(size, length, center, shift)

    def rows_before(axis: Any, own: Fraction, offset: Fraction, and_on: bool) -> int:
        near = Fraction(min(slack(rounding, own, float(offset)), MOST_SLACK * extent) if is_rounded else 0)
        return bisect_right(axis, own + offset + near) if and_on else bisect_left(axis, own + offset - near)

    windows: list[list[int] | None] = [None] * length
    for group in groups.values():
        axis: Any = [time for time, _ in group] if isinstance(size, Duration | Span) else range(len(group))
        for place, (_, row) in enumerate(group):
            first = rows_before(axis, axis[place], lead - extent, not holds_start)
            stop = rows_before(axis, axis[place], lead, holds_end)
            if not lead and not center:  # as it would live, a row does not see the later rows of its own time
                stop = min(stop, place + 1)
            windows[row] = [member for _, member in group[first:stop]]
    return windows


def _extent_and_lead(size: Any, length: int, center: bool, shift: Any) -> tuple[Fraction, Fraction]:
    """A window's length along its axis, and how far past its own row it ends."""
    if shift is not None and not isinstance(size, Duration | Calendar):
        kind: Any = float if isinstance(size, Span) else int
        checked("shift", getattr(shift, "length", shift), kind, math.isfinite, "a number, as the size is")
    if isinstance(size, Expanding):
        return Fraction(length + abs(shift or 0)), Fraction(shift or 0)
    if isinstance(size, int):
        return Fraction(size), Fraction((shift or 0) + center * ((size - 1) // 2))
    if isinstance(size, Span):
        extent, lead = Fraction(size.length), Fraction(getattr(shift, "length", shift or 0))
    elif isinstance(size, Duration):
        extent, lead = Fraction(size.nanoseconds), Fraction(parse_duration(shift or "0s", "shift").nanoseconds)
    else:
        raise InvalidValueError(f"size={size!r} is by the calendar, which the oracle lacks: give it ts.Bounds")
    return extent, lead + center * extent / 2


def _nanoseconds(on: Iterable[Any] | None, time_unit: str | None) -> list[int]:
    """0 for a row with no time, which is in no window."""
    times = [] if on is None else _items(on)
    if on is None or (time_unit is None and any(type(time) in (int, float) for time in times)):
        raise InvalidValueError("this aggregate needs each row's time: pass on=, with time_unit= for plain numbers")
    return [round(_exact(time, parse_time_unit(time_unit or "ns")) or 0) for time in times]


def listed(name: str, column: object, length: int | None = None) -> list[Any]:
    """The items of an argument that must be a column."""
    if not isinstance(column, Iterable):
        raise InvalidTypeError(f"{name}={column!r} must be a sequence, with an item for each row")
    if length not in (None, len(items := list(column))):
        raise InvalidValueError(f"{name} has {len(items)} items, but there are {length} rows")
    return items


def _items(column: Iterable[Any]) -> list[Any]:
    return [None if is_missing(item) else plain(item, numbers_only=True) for item in column]


def _exact(time: Any, tick: int) -> Fraction | None:
    """A time in nanoseconds, or a plain number times `tick`."""
    if time is None:
        return None
    if hasattr(time, "to_numpy"):  # pandas' times hold nanoseconds
        time = time.to_numpy()
    elif isinstance(time, datetime) and time.tzinfo:
        time = time.astimezone(UTC).replace(tzinfo=None)
    if isinstance(time, date | timedelta):
        time = np.datetime64(time) if isinstance(time, date) else np.timedelta64(time)
    if isinstance(time, np.datetime64 | np.timedelta64):
        unit, count = np.datetime_data(time.dtype)
        return Fraction(int(time.astype(np.int64)) * count * NANOSECONDS[unit])
    if not isinstance(time, int | float | Decimal | Fraction):
        raise InvalidTypeError(f"the time {time!r} must be a number, a date or a duration")
    return Fraction(time) * tick if tick == 1 else Fraction(round(Fraction(time) * tick))
