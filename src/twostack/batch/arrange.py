"""Putting rows in order of group, then of time, with ties in their input order."""

from typing import NamedTuple

import numpy as np

from twostack.batch.sorting import Groups, deal, is_sorted, stable_order
from twostack.data.column import NOT_A_TIME, Array, Column, Indices
from twostack.errors import InvalidTypeError
from twostack.query.options import Options


class Arrangement(NamedTuple):
    rows: int
    """How many rows the input has."""
    order: Indices | None
    """The input row at each arranged row; None if they are the same. Rows with no time are left out."""
    offsets: Indices
    """Group g is the arranged rows `offsets[g]:offsets[g + 1]`. It may be empty."""
    times: Column | None
    """The arranged rows' times."""


def arrange(
    options: Options,
    rows: int,
    on: Column | None = None,
    groups: Groups | None = None,
    tiebreak: Array | None = None,
    argument: str = "on",
) -> Arrangement:
    """Arrange the rows. Those of one time are in order of `tiebreak`, and then as they came."""
    if groups is None and tiebreak is None and (on is None or _is_in_order(on)):
        return Arrangement(rows, None, np.array([0, rows]), on)
    times = untimed = None
    if on is not None:
        times, untimed = _sortable(on, argument), on.absent()
    order = None if tiebreak is None else stable_order(tiebreak)
    if untimed is not None:
        order = np.flatnonzero(~untimed) if order is None else order[~untimed[order]]

    # Rows usually come in order of time, or at least each group's do, and then grouping them is all it takes.
    arranged, offsets, in_order = _grouped(options, rows, order, times, groups)
    if times is not None and in_order is not None and not is_sorted(in_order, offsets):
        order = _then(order, stable_order(times if order is None else times[order]))
        arranged, offsets, in_order = _grouped(options, rows, order, times, groups)
    if on is None or in_order is None:
        return Arrangement(rows, arranged, offsets, None)
    if on.values.dtype.kind in "mM":
        in_order = in_order.view(on.values.dtype)
    elif on.values.dtype.kind == "f" and on.values.itemsize < 8:  # the type tells how coarsely they were rounded
        in_order = in_order.astype(np.float32)
    return Arrangement(rows, arranged, offsets, Column(in_order, None, on.zone))


def _is_in_order(on: Column) -> bool:
    """Whether they are times that need no arranging. NaT is the least int64, so among those it could only be first."""
    if on.values.dtype.kind not in "mM" or on.missing is not None or not on.values.flags.c_contiguous:
        return False
    return len(ticks := on.values.view(np.int64)) > 0 and ticks.item(0) != NOT_A_TIME and is_sorted(ticks)


def _sortable(on: Column, argument: str) -> Array:
    values = on.values
    if values.dtype.kind not in "mMiuf":
        raise InvalidTypeError(f"{argument} holds {on.kind.__name__} values: convert them to datetimes or numbers")
    if values.dtype.kind in "mM":
        return np.ascontiguousarray(values).view(np.int64)
    is_huge = values.dtype.kind == "u" and values.itemsize == 8
    return np.ascontiguousarray(values, np.float64 if values.dtype.kind == "f" else np.uint64 if is_huge else np.int64)


def _grouped(
    options: Options, rows: int, order: Indices | None, times: Array | None, groups: Groups | None
) -> tuple[Indices | None, Indices, Array | None]:
    """The rows of `order` a group at a time, the groups' offsets, and the rows' times."""
    if order is not None and times is not None:
        times = times.take(order)
    if groups is None:
        return order, np.array([0, rows if order is None else len(order)]), times
    if order is not None:
        groups = Groups(groups.codes.take(order), groups.limit)
    dealt, offsets, times = deal(groups, times, options.jit, options.threads)
    return _then(order, dealt), offsets, times


def _then(first: Indices | None, second: Indices | None) -> Indices | None:
    """One reordering after another."""
    if first is None or second is None:
        return second if first is None else first
    return first.take(second)
