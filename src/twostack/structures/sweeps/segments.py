"""Many windows over one column, and the column sorted in segments that each hold some whole windows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from twostack.compiler.bits import highest_bit, unsigned
from twostack.compiler.kernel import Kernel, read_only
from twostack.data.column import Array, Column, Flags, Indices

SEGMENT_WINDOWS = 4
"""A segment is this many windows long. Longer ones overlap less, but leave the structures sparser."""

_MAGNITUDE = 2**63 - 1
_REPAIRS_PER_ROW = 4
_SHORT_TRAVEL = 32  # steps for each row and window; about what a search costs


class Segments(NamedTuple):
    """Segment s starts at row `origins[s]`, and holds the windows from `cuts[s]` up to `cuts[s + 1]`."""

    origins: Indices
    cuts: Indices
    keys: Array
    """For each of a segment's rows, the place of its value in `values`; -1 if it is missing. Ties are in row order."""
    values: Array
    """Each segment's present values in order, `sizes[s]` of them."""
    sizes: Indices


@dataclass
class ColumnWindows:
    """Window i covers the rows from `start[i]` up to `end[i]`."""

    column: Column
    absent: Flags | None
    start: Indices
    end: Indices
    compiled: bool
    forward: bool = True
    """Whether neither `start` nor `end` ever decreases."""
    scattered: bool = False
    """Whether the edges move so far that it pays to search for each window's result."""
    places: Indices | None = None
    """Where each of the caller's windows is among these, if they have been reordered."""

    @cached_property
    def gaps(self) -> Flags:
        """`absent` as an array in any case, so that one kernel serves both."""
        return np.zeros(len(self.column.values), bool) if self.absent is None else self.absent

    @cached_property
    def counts(self) -> Indices:
        """How many present values each window has."""
        if self.absent is None:
            return self.end - self.start
        counts, before = np.empty_like(self.start), np.empty(len(self.absent) + 1, np.int64)
        (_count.native if self.compiled else _count.python)(self.absent, self.start, self.end, before, counts)
        return counts

    @cached_property
    def numbers(self) -> Array:
        """64-bit numbers that are ordered as the values are."""
        values = self.column.values
        if values.dtype.kind in "OUT":
            return self._strings[0]
        dtype = float if values.dtype.kind == "f" else np.uint64 if values.dtype == np.uint64 else np.int64
        return read_only(np.require(values, dtype, ["C", "A"]))

    def values_of(self, numbers: Array) -> Column:
        """The values that these `numbers` stand for."""
        values = self.column.values
        if values.dtype.kind in "OUT":
            return Column(self._strings[1][numbers])
        return Column(numbers if values.dtype.kind == "f" else numbers.astype(values.dtype), None, self.column.zone)

    @cached_property
    def _strings(self) -> tuple[Array, Array]:
        texts = (self.column.values if self.absent is None else np.where(self.absent, "", self.column.values)).tolist()
        codes = {text: code for code, text in enumerate(sorted(set(texts)))}
        return np.fromiter(map(codes.__getitem__, texts), np.int64, len(texts)), np.array(list(codes), object)

    @property
    def key_type(self) -> np.dtype[Any]:
        return np.dtype(np.int32 if len(self.column.values) < 2**29 else np.int64)

    def whole(self, keys: Array) -> Segments:
        """All the rows as one segment, for a structure that has keys of its own and needs no values."""
        zero = np.zeros(1, np.int64)
        if self.absent is not None:
            keys = np.where(self.absent, -1, keys)
        return Segments(zero, np.array([0, len(self.start)], np.int64), keys[None], np.empty((1, 0)), zero)

    @cached_property
    def segments(self) -> Segments:
        """NumPy sorts integers several times faster than it finds an order, so each row's number rides in its key."""
        low, high, numbers = self.start, self.end, self.numbers
        if not self.forward:
            low, high = np.minimum.accumulate(low[::-1])[::-1].copy(), np.maximum.accumulate(high)
        origins, cuts = np.empty_like(low), np.empty(len(low) + 1, np.int64)
        count, length = _plan.native(low, high, origins, cuts)
        origins = origins[:count]
        packed = np.empty((count, length), np.int64)
        keys, values = np.empty(packed.shape, self.key_type), packed.view(numbers.dtype)
        segments = Segments(origins, cuts[: count + 1], keys, values, np.empty(count, np.int64))

        def arrange(order_by: Array, repairs: int) -> bool:
            _pack.native(order_by, self.gaps, origins, packed, segments.sizes)
            packed.sort()
            return _unpack.native(numbers, packed, segments, repairs)

        if not arrange(numbers, _REPAIRS_PER_ROW * packed.size):  # too many differ only in their last bits
            arrange(read_only(np.unique(numbers, return_inverse=True)[1].astype(numbers.dtype)), _MAGNITUDE)
        return segments


def any_order(windows: ColumnWindows) -> ColumnWindows:
    """The same windows in an order that keeps their edges' travel short: by blocks of starts, then by end (Mo's)."""
    start, end, rows = windows.start, windows.end, len(windows.column.values)

    def is_long(start: Indices, end: Indices) -> bool:
        return bool(np.abs(np.diff(start)).sum() + np.abs(np.diff(end)).sum() > _SHORT_TRAVEL * (rows + len(start)))

    if not is_long(start, end):
        return replace(windows, forward=False)
    block = math.isqrt(rows * int((end - start).max()) // len(start)) + 1
    order = np.lexsort((start, end, start // block))
    start, end = start[order], end[order]
    return replace(
        windows, start=start, end=end, forward=False, scattered=is_long(start, end), places=np.argsort(order)
    )


@Kernel
def _count(absent: Flags, start: Indices, end: Indices, before: Indices, counts: Indices) -> None:
    total = before[0] = 0
    for row in range(len(absent)):
        total += not absent[row]
        before[row + 1] = total
    for i in range(len(counts)):
        counts[i] = before[unsigned(end[i])] - before[unsigned(start[i])]


@Kernel
def _plan(start: Indices, end: Indices, origins: Indices, cuts: Indices) -> tuple[int, int]:
    """Fill in the segments, and return their number and their length."""
    widest = 0
    for i in range(len(start)):
        widest = max(widest, end[i] - start[i])
    length = 64
    if widest > length // 2:
        starts = end[-1] - start[0] - widest + 1
        share = (SEGMENT_WINDOWS - 1) * widest
        length = widest + starts // max((starts + share // 2) // share, 1)  # so that the last is full too
    count = served = 0
    while served < len(start):
        origins[count], cuts[count] = start[served], served
        for stride in (16, 1):
            while served + stride <= len(end) and end[served + stride - 1] <= origins[count] + length:
                served += stride
        count += 1
    cuts[count] = served
    return count, length


@Kernel
def _pack(numbers: Array, all_gaps: Flags, origins: Indices, packed: Array, sizes: Indices) -> None:
    """Make integers that sort as the numbers do, with the row in place of the last bits, and the missing last."""
    row_bits = (2 << highest_bit(packed.shape[1])) - 1
    for segment, origin in enumerate(origins):
        keys = packed[segment]
        rows, gaps = numbers[origin : origin + len(keys)], all_gaps[origin : origin + len(keys)]
        size = 0
        for row in range(len(rows)):
            bits = np.float64(rows[row] + 0.0).view(np.int64)
            key = _MAGNITUDE if gaps[row] else bits ^ (bits >> 63 & _MAGNITUDE)
            keys[row] = key & ~row_bits | row
            size += not gaps[row]
        for row in range(len(rows), len(keys)):
            keys[row] = _MAGNITUDE & ~row_bits | row
        sizes[segment] = size


@Kernel
def _unpack(numbers: Array, packed: Array, segments: Segments, repairs: int) -> bool:
    """Read the sorted keys, and repair by insertion what their lost bits left out of order, or give up.

    The values overwrite the keys as these are read.
    """
    row_bits = (2 << highest_bit(packed.shape[1])) - 1
    for segment, origin in enumerate(segments.origins):
        order, places, values = packed[segment], segments.keys[segment], segments.values[segment]
        rows, size = numbers[origin:], segments.sizes[segment]
        for place in range(size, len(order)):
            places[order[place] & row_bits] = -1
        for place in range(1, size):
            key = order[place]
            if (key ^ order[place - 1]) & ~row_bits == 0 and rows[key & row_bits] < rows[order[place - 1] & row_bits]:
                while place and rows[key & row_bits] < rows[order[place - 1] & row_bits]:
                    order[place] = order[place - 1]
                    place -= 1
                    repairs -= 1
                order[place] = key
                if repairs < 0:
                    return False
        for place in range(size):
            row = order[place] & row_bits
            places[row] = place
            values[place] = rows[row] + rows.dtype.type(0)  # turns -0.0 into 0.0
    return True
