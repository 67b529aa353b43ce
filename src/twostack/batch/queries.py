"""Results at other places than every row: the rows that `step` keeps, and the times on its grid."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from twostack.batch.arrange import Arrangement
from twostack.batch.calendar import month_numbers, month_starts
from twostack.batch.options import Options
from twostack.column import Array, Column, Indices
from twostack.errors import IntegerOverflowError, InvalidTypeError, InvalidValueError
from twostack.ticks import to_positions, to_ticks
from twostack.window import NANOSECONDS, Calendar, Duration, Span, is_integer, parse_duration, parse_time_unit

MOST_STEPS = 2**31

Step = int | Duration | Calendar | Span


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


def parse_step(step: object) -> Step | None:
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


def _runs(firsts: Array, counts: Indices, stride: int = 1) -> tuple[Array, Indices]:
    """`counts[g]` numbers from each `firsts[g]`, one run after another, and the offsets of the runs."""
    offsets = np.append(0, np.cumsum(counts))
    return np.arange(offsets[-1]) * stride + np.repeat(firsts - offsets[:-1] * stride, counts), offsets


def keep(data: Arrangement, step: int) -> Kept:
    step = min(step, data.rows + 1)
    anchors, offsets = _runs(data.offsets[:-1], -(-np.diff(data.offsets) // step), step)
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


def grid(options: Options, data: Arrangement, step: Duration | Calendar | Span) -> Grid:
    assert data.times is not None
    occupied = np.flatnonzero(np.diff(data.offsets))
    ends = np.concatenate([data.offsets[occupied], data.offsets[occupied + 1] - 1])
    first, last = _multiples_reached(options, data.times.apply(lambda times: times[ends]), step).reshape(2, -1)
    if (total := (last.astype(float) - first + 1).sum()) > MOST_STEPS:
        raise InvalidValueError(f"step is so short that it gives {total:.1e} results: lengthen it")
    counts = np.zeros(len(data.offsets) - 1, np.int64)
    counts[occupied] = lengths = last - first + 1
    multiples, runs = _runs(first, lengths)
    times = _times_of(options, multiples, step, data.times)
    queries = Arrangement(len(multiples), None, np.append(0, np.cumsum(counts)), times)

    members = runs[:0] if not len(occupied) else ends[: len(occupied)]
    if data.order is not None and len(occupied):
        members = np.minimum.reduceat(data.order, members)
    appearance = members.argsort()
    shown, _ = _runs(runs[appearance], lengths[appearance])
    order = np.empty_like(shown)
    order[shown] = np.arange(len(shown))
    members = np.repeat(members[appearance], lengths[appearance])
    return Grid(queries._replace(order=order), times.apply(lambda array: array[shown]), members)


def _multiples_reached(options: Options, times: Column, step: Duration | Calendar | Span) -> Indices:
    """For each time, how many steps from the epoch first reach it."""
    values: Any
    if isinstance(step, Calendar):
        return -(-month_numbers(times) // step.months)
    if isinstance(step, Duration):
        values, tick = to_ticks(times, options.time_unit, "on")
        length = Fraction(step.nanoseconds, tick)
    else:
        values, length = to_positions(times, "on"), Fraction(step.length)
    if values.dtype.kind == "f" or (isinstance(step, Span) and length.denominator > 1):
        multiples = np.ceil(values / float(length))
        multiples -= (multiples - 1) * float(length) >= values  # the division may have rounded either way
        multiples += multiples * float(length) < values
    else:
        multiples = -(-values.astype(object) * length.denominator // length.numerator)
    if len(multiples) and np.abs(multiples).max() >= 2**63:
        raise IntegerOverflowError("step is too short to count from zero to the values of on: lengthen it")
    return multiples.astype(np.int64)  # type: ignore[no-any-return]


def _times_of(options: Options, multiples: Indices, step: Duration | Calendar | Span, like: Column) -> Column:
    """Multiples of the step, in the type of the data's times unless they fall between its ticks."""
    kind = like.values.dtype.kind
    if isinstance(step, Calendar):
        return month_starts(multiples * step.months, like)
    if isinstance(step, Span):
        is_whole = kind != "f" and isinstance(step.length, int)
        return Column(scaled(multiples, int(step.length)) if is_whole else multiples * float(step.length))
    if kind not in "mM":
        ticks, parts = Fraction(step.nanoseconds, parse_time_unit(options.time_unit or "ns")).as_integer_ratio()
        return Column(scaled(multiples, ticks) if parts == 1 and kind != "f" else multiples * float(ticks) / parts)
    own = np.datetime_data(like.values.dtype)[0]
    unit = next(unit for unit in (own, "us", "ns") if unit in NANOSECONDS and step.nanoseconds % NANOSECONDS[unit] == 0)
    return Column(scaled(multiples, step.nanoseconds // NANOSECONDS[unit]).view(f"{kind}8[{unit}]"), None, like.zone)


def scaled(ticks: Array, factor: int) -> Array:
    """Times in a unit that is `factor` times finer."""
    if factor == 1 or not ticks.any():
        return ticks
    if max(-int(ticks.min()), int(ticks.max())) * factor >= 2**63:
        raise IntegerOverflowError("the times do not fit int64 in the unit of `at` or `step`: use a coarser one")
    return ticks * factor


def check_comparable(on: Column, at: Column) -> None:
    """Refuse times of `at` that are not on the data's axis."""

    def described(times: Column) -> str:
        if times.values.dtype.kind == "M":
            return f"datetimes {'with' if times.zone else 'without'} a time zone"
        return "durations" if times.values.dtype.kind == "m" else "numbers"

    if len(on.values) and len(at.values) and described(on) != described(at):
        raise InvalidTypeError(f"at holds {described(at)} but on holds {described(on)}: convert one to match the other")
