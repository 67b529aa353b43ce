"""One key's rows by intervals, in the order of operations of `window.py`. It runs as Python, and compiled as it stands.

`w` is a `Grid`, or anything with those fields. States are known by their places: each row has two, and two spare ones
come last. `operate(rows, operation, to, a, b)` stores at `to` the state of row `a`, or those at `a` and `b` combined.

The stacks are those of `stacks.py`, with intervals for rows. Before the line an interval's entry is beside its first
row, and after the line beside its last.
"""

from typing import Any, NamedTuple

from twostack.compiler.kernel import jitable
from twostack.data.edges import Position, capped
from twostack.data.ticks import MOST_SLACK, slack
from twostack.stacks import BACK, LINE, cover, make_way

UNIT, COMBINE = range(2)
NOTHING, TOTAL = -2, -1
"""The places of the empty state, and of the window's."""


class Grid(NamedTuple):
    resolution: int
    length: int
    period: int
    """From one grid line to the next: the length, rounded up to whole intervals."""
    rounding: float


@jitable
def nudged(w: Any, time: Position, offset: int) -> Position:
    """`time + offset`, and a little more, since a time within rounding error of an interval's start is in it."""
    if not w.rounding:
        return time + offset
    most = MOST_SLACK * min(w.resolution, w.length)
    return time + offset + capped(time, slack(w.rounding, time, float(offset)), most)


@jitable
def opening(w: Any, time: Position) -> Position:
    """The start of its interval."""
    return nudged(w, time, 0) // w.resolution * w.resolution


@jitable
def first_opening(w: Any, instant: Position) -> Position:
    """The start of the window that ends then."""
    return nudged(w, instant, -w.length) // w.resolution * w.resolution


@jitable
def search(w: Any, positions: Any, low: int, near: int, high: int, start: int) -> int:
    """The first of the rows `low:high` that is not before an interval's `start`. It tries those around `near` first."""
    probe = near = max(min(near, high - 1), low)
    while low < high:
        if not low <= probe < high:
            probe = (low + high) // 2
        if nudged(w, positions[probe], 0) < start:
            low, probe = probe + 1, near + 1
        else:
            high, probe = probe, near - 1
    return low


@jitable
def fold_at(row: int) -> int:
    return 2 * row


@jitable
def _stack_at(row: int, is_stacked: bool) -> int:
    return 2 * row + 1 if is_stacked else NOTHING


@jitable
def refold(operate: Any, rows: Any, w: Any, positions: Any, marks: Any, low: int, first: int, high: int) -> None:
    """Fold the rows from `first` on, of those `low:high`."""
    if first <= marks[BACK] and first < high:
        make_way(marks, search(w, positions, low, first, first, opening(w, positions[first])))
    for row in range(first, high):
        goes_on = row > low and nudged(w, positions[row - 1], 0) >= opening(w, positions[row])
        operate(rows, UNIT, fold_at(row), row, 0)
        operate(rows, COMBINE, fold_at(row), fold_at(row - 1) if goes_on else NOTHING, fold_at(row))


@jitable
def total(operate: Any, rows: Any, w: Any, positions: Any, marks: Any, instant: int, start: int, end: int) -> None:
    """Make the `TOTAL` that of the rows `start:end`, which are the window that ends at `instant`."""
    last = search(w, positions, start, marks[BACK], end, opening(w, positions[end - 1])) if start < end else start
    if start < last:
        line = search(w, positions, start, marks[LINE], last, instant // w.period * w.period)
        first, stop = cover(marks, start, line, last)
        while first > start:
            row = search(w, positions, start, first - 1, first - 1, opening(w, positions[first - 1]))
            operate(rows, COMBINE, _stack_at(row, True), fold_at(first - 1), _stack_at(first, first < line))
            first = row
        while stop < last:
            row = search(w, positions, stop + 1, stop + 1, last, opening(w, positions[stop]) + w.resolution)
            operate(rows, COMBINE, _stack_at(row - 1, True), _stack_at(stop - 1, stop > line), fold_at(row - 1))
            stop = row
        operate(rows, COMBINE, TOTAL, _stack_at(start, start < line), _stack_at(last - 1, last > line))
    operate(rows, COMBINE, TOTAL, TOTAL if start < last else NOTHING, fold_at(end - 1) if start < end else NOTHING)
