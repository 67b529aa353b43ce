"""Results at other places than every row: the rows that `step` keeps, and the times on its grid."""

from fractions import Fraction
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from twostack.batch.arrange import Arrangement
from twostack.batch.bounds.calendar import dates_of, first_steps_after, midnights
from twostack.data.column import Array, Column, Indices, runs
from twostack.data.ticks import MOST_SLACK, rounding_of, slack, to_positions, to_ticks
from twostack.errors import IntegerOverflowError, InvalidTypeError, InvalidValueError
from twostack.query.options import Options
from twostack.window import (
    NANOSECONDS,
    Calendar,
    Duration,
    Span,
    is_integer,
    parse_closed,
    parse_duration,
    parse_time_unit,
)

MOST_STEPS = 2**31
MOST_STEPS_IN_A_GAP = 2**25  # a year of seconds
_DAY = Duration(NANOSECONDS["D"])

Stride = Duration | Calendar | Span


class Kept(NamedTuple):
    """Every kth row of each group."""

    anchors: Indices
    """Which arranged rows they are."""
    offsets: Indices
    """Where each group begins among them."""
    rows: Indices
    """Which input rows they are, in the input's order."""
    targets: Indices | None
    """The place of each anchor in `rows`; None if it is its own."""


def parse_step(step: object) -> int | Stride | None:
    """A step from any of the ways to write it; None if it keeps every row."""
    if step is None or isinstance(step, Span):
        return step
    if is_integer(step):
        if step < 1:
            raise InvalidValueError(f"step={step} must be at least 1 row")
        return None if step == 1 else int(step)
    length = parse_duration(step, "step")
    if length.nanoseconds < 0 or getattr(length, "months", length.nanoseconds) <= 0:
        raise InvalidValueError(f"step={step!r} must be longer than zero")
    if isinstance(length, Calendar) and length.nanoseconds:
        raise InvalidValueError(f"step={step!r} must be whole months or a fixed duration, not a mix of the two")
    return length


def _offsets(counts: Indices) -> Indices:
    return np.concatenate(([0], counts.cumsum()))


def keep(data: Arrangement, step: int) -> Kept:
    step = min(step, data.rows + 1)
    counts = -(-np.diff(data.offsets) // step)
    offsets = _offsets(counts)
    anchors = np.arange(offsets[-1]) * step + np.repeat(data.offsets[:-1] - offsets[:-1] * step, counts)
    if data.order is None:
        return Kept(anchors, offsets, anchors, None)
    rows, is_kept = data.order[anchors], np.zeros(data.rows, bool)
    is_kept[rows] = True
    in_order, places = np.flatnonzero(is_kept), np.empty(data.rows, np.int64)
    places[in_order] = np.arange(len(rows))
    return Kept(anchors, offsets, in_order, places[rows])


class Grid(NamedTuple):
    """Each multiple of a step from each group's first time to its last, with groups in the order that they appear."""

    queries: Arrangement
    times: Column
    members: Indices
    """For each of the times, an input row of its group."""
    step: Stride
    dates: Indices | None
    """The date that begins at each of the queries, if the step is by the calendar."""


def snapped(options: Options, data: Arrangement, step: Stride) -> Arrangement:
    """Move each row that is within rounding error of a step onto it.

    The windows on the two sides of a step round that edge differently, and could both take such a row or both leave it.
    """
    on = data.times
    if on is None or not (rounding := rounding_of(on)):
        return data
    length = _along_numbers(options, _DAY if _is_by_calendar(step, on) else step)
    places = to_positions(on, "on")
    with np.errstate(over="ignore"):
        nearest = _as_floats(np.rint(places / float(length)), length)
    near = slack(rounding, places, 2 * float(length)) + np.spacing(np.abs(on.values))  # more than either window allows
    is_on = np.abs(places - nearest) <= np.minimum(near, MOST_SLACK * float(length))
    return data._replace(times=Column(np.where(is_on, nearest, places).astype(on.values.dtype)))


def grid(options: Options, data: Arrangement, step: Stride) -> Grid:
    on = data.times
    assert on is not None
    (occupied,) = (data.offsets[1:] - data.offsets[:-1]).nonzero()
    ends = np.array([data.offsets[occupied], data.offsets[occupied + 1] - 1])
    first, last = _multiples_reached(options, on, ends.ravel(), step).reshape(ends.shape)
    if (total := (last.astype(float) - first + 1).sum()) > MOST_STEPS_IN_A_GAP:
        _refuse_a_stray_time(options, on, ends, step)
    if total > MOST_STEPS:
        raise InvalidValueError(f"step is so short that it gives {total:.1e} results: lengthen it")
    lengths = last - first + 1
    multiples, dates = runs(first, lengths), None
    if not _is_by_calendar(step, on):
        times = _times_of(options, multiples, step, on)
    elif on.zone is None:
        times = _times_of(options, dates := dates_of(multiples, step), _DAY, on)
    else:
        seconds = midnights(dates := dates_of(multiples, step), on.zone)
        is_new = np.diff(seconds, prepend=0) != 0  # a zone that crosses the date line skips a whole day
        is_new[begins := _offsets(lengths)[:-1]] = True
        lengths, dates = np.add.reduceat(is_new, begins), dates[is_new]
        times = _times_of(options, seconds[is_new], Duration(NANOSECONDS["s"]), on)
    counts = np.zeros(len(data.offsets) - 1, np.int64)
    counts[occupied] = lengths
    queries = Arrangement(len(times.values), None, _offsets(counts), times)
    if data.order is None:
        return Grid(queries, times, ends[0].repeat(lengths), step, dates)

    members = np.minimum.reduceat(data.order, ends[0])
    appearance = members.argsort()
    shown = runs(_offsets(lengths)[appearance], lengths[appearance])
    order = np.empty_like(shown)
    order[shown] = np.arange(len(shown))
    members = np.repeat(members[appearance], lengths[appearance])
    return Grid(queries._replace(order=order), times.take(shown), members, step, dates)


def _refuse_a_stray_time(options: Options, on: Column, ends: Indices, step: Stride) -> None:
    """Find the stretch with no row of any group that has the most results in it, and refuse if they are too many."""
    places = (on.values.view(np.int64) if on.values.dtype.kind in "mM" else on.values).astype(float)
    order = places.argsort()
    begun, ended = (np.sort(places[rows]).searchsorted(places[order], "right") for rows in ends)
    widest = (np.diff(places[order], append=places.max()) * (begun - ended)).argmax()
    sides = order.take([widest, widest + 1], mode="clip")
    before, after = _multiples_reached(options, on, sides, step).tolist()
    if (results := (after - before) * int(begun[widest] - ended[widest])) > MOST_STEPS_IN_A_GAP:
        older, newer = (f"{time}{' UTC' if on.zone else ''}" for time in on.values[sides])
        raise InvalidValueError(
            f"step would give {results:.1e} results between {older} and {newer}, where there is no row: "
            f"drop {older if 2 * (widest + 1) <= len(order) else newer} if it is a stray, or lengthen the step"
        )


def _is_by_calendar(step: Stride, on: Column) -> TypeGuard[Duration | Calendar]:
    if on.values.dtype.kind == "m" and isinstance(step, Calendar):
        raise InvalidTypeError("on holds durations, which have no months: convert it to dates or datetimes")
    return isinstance(step, Calendar) or (
        isinstance(step, Duration) and bool(step.unit) and on.values.dtype.kind != "m"
    )


def _multiples_reached(options: Options, on: Column, rows: Indices, step: Stride) -> Indices:
    """For the time of each row, the first multiple of the step at which a window that ends there holds it."""
    times, is_open = on.take(rows), not parse_closed(options.closed)[1]
    values: Any
    if isinstance(step, Span):
        values, length = to_positions(times, "on"), _along_numbers(options, step)
    else:
        values, tick = to_ticks(times, options.time_unit, "on")
        if _is_by_calendar(step, on):
            return first_steps_after((values.astype(object) * tick - (not is_open)) // NANOSECONDS["s"], step, on.zone)
        length = Fraction(step.nanoseconds, tick)
    near: Any = 0
    if rounding := rounding_of(times):
        near = np.minimum(slack(rounding, values, 0), MOST_SLACK * float(length)).astype(values.dtype)
    if values.dtype.kind == "f":
        multiples = np.rint(values / float(length))
        beyond = values - _as_floats(multiples, length)
        multiples += beyond >= -near if is_open else beyond > near
    else:
        is_small = max(-int(values.min(initial=0)), int(values.max(initial=1))) * length.denominator < 2**62
        values = values if is_small and length.numerator < 2**62 else values.astype(object)
        values = values + (near if is_open else -near)
        multiples = (values * length.denominator - (not is_open)) // length.numerator + 1
    if len(multiples) and np.abs(multiples).max() >= 2**63:
        raise IntegerOverflowError("step is too short to count from zero to the values of on: lengthen it")
    return multiples.astype(np.int64)  # type: ignore[no-any-return]


def _as_floats(multiples: Array, length: Fraction) -> Array:
    """Dividing last makes three tenths 0.3, which three times 0.1 is not."""
    if length.denominator > 2**53:
        return multiples * float(length)
    return multiples * float(length.numerator) / length.denominator


def _along_numbers(options: Options, step: Stride) -> Fraction:
    """A fixed step's length where `on` holds plain numbers. A `Span` is the decimal that it was written as."""
    if isinstance(step, Span):
        return Fraction(str(step.length))
    return Fraction(step.nanoseconds, parse_time_unit(options.time_unit or "ns"))


def _times_of(options: Options, multiples: Indices, step: Stride, like: Column) -> Column:
    """Multiples of a fixed step, in the type of the data's times unless they fall between its ticks."""
    kind = like.values.dtype.kind
    if kind not in "mM" or isinstance(step, Span):
        length = _along_numbers(options, step)
        is_whole = kind != "f" and length.denominator == 1
        return Column(scaled(multiples, length.numerator) if is_whole else _as_floats(multiples, length))
    own = np.datetime_data(like.values.dtype)[0]
    own = "D" if kind == "M" and own in ("Y", "M", "W") else own
    unit = next(unit for unit in (own, "us", "ns") if unit in NANOSECONDS and step.nanoseconds % NANOSECONDS[unit] == 0)
    return Column(scaled(multiples, step.nanoseconds // NANOSECONDS[unit]).view(f"{kind}8[{unit}]"), None, like.zone)


def scaled(ticks: Array, factor: int) -> Array:
    """Times in a unit that is `factor` times finer."""
    if factor == 1 or not ticks.any():
        return ticks
    if max(-int(ticks.min()), int(ticks.max())) * factor >= 2**63:
        raise IntegerOverflowError(
            "the times do not fit an int64 of the unit that this needs. Nanoseconds reach from 1678 to 2262: "
            "leave out the times beyond, or give any `at` or `step` a coarser unit"
        )
    return ticks * factor


def check_comparable(on: Column, at: Column) -> None:
    """Refuse times of `at` that are not on the data's axis."""

    def described(times: Column) -> str:
        if times.values.dtype.kind == "M":
            return f"datetimes {'with' if times.zone else 'without'} a time zone"
        return "durations" if times.values.dtype.kind == "m" else "numbers"

    if len(on.values) and len(at.values) and described(on) != described(at):
        raise InvalidTypeError(f"at holds {described(at)} but on holds {described(on)}: convert one to match the other")
