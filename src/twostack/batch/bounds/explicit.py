"""Windows with no grid, whose edges may move backwards: those of `Bounds`, and of the calendar.

Think of a binary tree over the rows. A window's *line* is its highest node: the place inside it that is a multiple of
the greatest power of two. Its result is still the fold from the line leftwards with the fold from the line rightwards,
and all the windows with one line share those two stacks. (This is a disjoint sparse table, built only where it is
read.) Taken in order of line, any windows cost O(log n) combines for each row, and one each.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from twostack.batch.bounds.rows import Ranges, Scattered
from twostack.batch.sorting import is_sorted, stable_order
from twostack.data.column import Indices
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.window import Bounds


def tree_ranges(start: Indices, end: Indices, origin: Indices | int) -> Ranges:
    """The windows with their lines, in a tree that begins at the first row of their group."""
    before, stop = start - origin - 1, end - origin
    low_bits = np.frexp(before ^ stop)[1] - 1
    line: Any = np.where(before < 0, 0, stop >> low_bits << low_bits) + origin
    return (Ranges if is_sorted(start) and is_sorted(end) else Scattered)(start, line, end)


@dataclass
class Listed:
    """Windows whose ranges are all known."""

    known: Ranges

    @property
    def results(self) -> int:
        return len(self.known.start)

    def ranges(self, first: int, stop: int) -> Ranges:
        return type(self.known)(*(edge[first:stop].copy() for edge in self.known))


def edges_of(bounds: Bounds) -> tuple[Indices, Indices]:
    start, end = _row_numbers(bounds.start, "start"), _row_numbers(bounds.end, "end")
    if len(start) != len(end):
        raise InvalidValueError(f"Bounds has {len(start)} starts but {len(end)} ends: give one of each for a window")
    return start, end


def bounded(bounds: Bounds, rows: int) -> tuple[Listed, Indices | None]:
    """The windows, in an order that keeps together those which share partial folds, and the place of each."""
    start, end = edges_of(bounds)
    if len(wrong := np.flatnonzero((start < 0) | (end < start) | (end > rows))):
        raise InvalidValueError(
            f"window {wrong[0]} of Bounds is rows {start[wrong[0]]}:{end[wrong[0]]}: "
            f"each needs 0 <= start <= end <= {rows}, the length of the data"
        )
    ranges = tree_ranges(start, end, 0)
    order = stable_order(ranges.line * (rows + 1) + end if rows < 2**31 else ranges.line)  # ends rise within a line
    return Listed(ranges if order is None else type(ranges)(*(edge[order] for edge in ranges))), order


def _row_numbers(edge: Any, name: str) -> Indices:
    with suppress(TypeError, ValueError):  # it is ragged, or a table
        numbers = np.asarray(edge)
        if numbers.ndim == 1 and (numbers.dtype.kind in "iu" or not len(numbers)) and not np.ma.is_masked(edge):
            return numbers.astype(np.int64, copy=False)
    raise InvalidTypeError(f"the {name} of Bounds must be a flat array of integers, with none missing")
