"""Dealing the blocks of the grid to SIMD lanes. It is the same for any aggregate, whose loops it calls by address."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from twostack.batch import running
from twostack.batch.bounds.rows import line_before
from twostack.batch.fold import CompiledFold, kernel_outputs
from twostack.compiler.kernel import Kernel, jitable
from twostack.compiler.llvm.blocks import BEHIND, COUNTS, OUTCOMES, PLACES
from twostack.compiler.llvm.loops import BlockLoops, parameters_of, storage_of
from twostack.compiler.llvm.machine import LANES
from twostack.compiler.numba.words import call
from twostack.data.column import Array, Column, Flags, Indices

STACK_BYTES = 32 << 20
"""A window whose stack would be larger gets fewer lanes."""
KEPT_BYTES = 4 << 20
"""The largest stack or table that is kept between calls."""
SMALL_TABLE_ROWS = 4096
FEWEST_PLAIN, MOST_PLAIN = 64, 8192
"""After a gap, the plain loop takes so many rows: the fewer at first, and twice as many for each gap that follows."""
PANEL_ROWS = 128
"""A panel is done a band of about this many rows at a time, so that neighbouring columns find their lines in cache."""

_AT, _LIMIT, _GROUP, _PACE, _HEIGHT = range(3, 8)  # further rows of the lanes' description, which only we read
_WAIT, _PENALTY, _NEEDED = range(3)  # the pace is of the whole walk, not of a lane
_PLAIN_LOOP, _ROOM_FOR_FAULTS = 1, 2  # what a walk may stop for want of


class _Walk(NamedTuple):
    dense: int
    """The loop's address, or 0 if it is of no use."""
    plain: int
    frame: int
    length: int
    stride: int
    width: int
    begins_densely: int


@jitable
def _whole_blocks(rows: int, length: int) -> int:
    return (rows + length - 1) // length * length


@jitable
def _advance(walk: _Walk, lanes: Indices, rows: int, continuing: int, faults: Flags) -> Any:
    """Do up to so many rows of the lanes as they are described, and return how many."""
    pace, length = lanes[_PACE], walk.length
    if walk.dense and pace[_WAIT] <= 0 and (walk.begins_densely or continuing == (1 << walk.width) - 1):
        done = call(walk.dense, (walk.frame, rows, length, walk.stride, continuing)) // OUTCOMES
        if done < rows:
            is_rare = done > 4 * FEWEST_PLAIN
            pace[_WAIT] = pace[_PENALTY] = max(FEWEST_PLAIN, 0 if is_rare else min(2 * pace[_PENALTY], MOST_PLAIN))
        return done
    if not walk.plain:
        pace[_NEEDED] = _PLAIN_LOOP
        return rows
    if walk.dense:
        rows = min(rows, _whole_blocks(max(pace[_WAIT], FEWEST_PLAIN), length))
    outcome = call(walk.plain, (walk.frame, rows, length, walk.stride, continuing))
    done = outcome // OUTCOMES
    pace[_NEEDED] = _ROOM_FOR_FAULTS if outcome % OUTCOMES and not len(faults) else 0
    for lane in range(walk.width if len(faults) else 0):
        if outcome >> lane & 1:
            for row in range(done, min(done + length, lanes[COUNTS, lane])):
                faults[lanes[PLACES, lane] + row * walk.stride] = True
    done = min(done + length, rows)
    pace[_WAIT] -= done
    return done


@Kernel
def _walk_series(settings: tuple[int, ...], offsets: Indices, first: int, lanes: Indices, faults: Flags) -> int:
    """Each lane takes a strip of whole blocks, from the rows `first` on. It may pass through many groups."""
    walk, stop = _Walk(*settings), offsets[-1]
    length, at, limits, groups = walk.length, lanes[_AT], lanes[_LIMIT], lanes[_GROUP]
    share = (stop - first) // walk.width + 1
    share += (72 - share) % 512 if share > 16_384 else 0  # strips a multiple of 4 KB apart compete for the cache
    for lane in range(walk.width):
        at[lane] = limits[lane - 1] if lane else first
        limits[lane] = line_before(offsets, first + (lane + 1) * share, length, share)
        groups[lane] = np.searchsorted(offsets, at[lane], "right") - 1
    while not lanes[_PACE, _NEEDED]:
        fewest, most, busy, continuing = stop, 0, -1, 0
        for lane in range(walk.width):
            busy = lane if at[lane] < limits[lane] else busy
        if busy < 0:
            break
        for lane in range(walk.width):
            own = lane if at[lane] < limits[lane] else busy  # an idle lane repeats the work of another
            while offsets[groups[own] + 1] <= at[own]:
                groups[own] += 1
            place, count = at[own], min(offsets[groups[own] + 1], limits[own]) - at[own]
            continues = place > offsets[groups[own]]
            # The first block of a series stands in for the one before it, which adds no gap and no fault of its own.
            behind = place - length if continues else min(place, stop - length)
            lanes[PLACES, lane], lanes[BEHIND, lane], lanes[COUNTS, lane] = place, behind, count
            fewest, most, continuing = min(fewest, count), max(most, count), continuing | continues << lane
        done = _advance(walk, lanes, min(most, _whole_blocks(fewest, length)), continuing, faults)
        for lane in range(walk.width):
            at[lane] += min(done, lanes[COUNTS, lane]) if at[lane] < limits[lane] else 0
    return lanes[_PACE, _NEEDED]  # type: ignore[no-any-return]


@Kernel
def _walk_panel(settings: tuple[int, ...], offsets: Indices, first: int, lanes: Indices, faults: Flags) -> int:
    """A row is `stride` values wide, and the lanes take neighbouring columns. The last few overlap those before."""
    walk = _Walk(*settings)
    length, stride, band = walk.length, walk.stride, _whole_blocks(PANEL_ROWS, walk.length)
    for group in range(len(offsets) - 1):
        begin, end = offsets[group], offsets[group + 1]
        for top in range(max(begin, first), end, band):
            for column in range(0, stride, walk.width):
                row, bottom, left = top, min(top + band, end), min(column, stride - walk.width)
                while row < bottom:
                    behind = row - length if row > begin else min(row, offsets[-1] - length)
                    for lane in range(walk.width):
                        lanes[PLACES, lane], lanes[BEHIND, lane] = row * stride + left + lane, behind * stride + left
                        lanes[COUNTS, lane] = bottom - row
                    row += _advance(walk, lanes, bottom - row, (row > begin) * ((1 << walk.width) - 1), faults)
                    if lanes[_PACE, _NEEDED]:
                        return lanes[_PACE, _NEEDED]  # type: ignore[no-any-return]
    return 0


_NO_TABLE, _NO_FAULTS, _kept = np.empty(0), np.empty(0, bool), threading.local()


@lru_cache(maxsize=8)
def _table(loops: Any, parameters: bytes, length: int) -> Array | None:
    """None if dense steps are of no use."""
    if 8 * (words := length * loops.dense_steps.table_words) > KEPT_BYTES:
        return None
    table = np.empty(words)
    return None if loops.of(dense=True).call((np.frombuffer(parameters), table), length, name="tabulate") else table


def _stack(words: int) -> Array:
    """A vector that straddles cache lines costs two accesses. Freeing it each time would give its pages back."""
    if len(stack := getattr(_kept, "stack", _NO_TABLE)) < words:
        stack = np.empty(words + 8)
        stack = stack[-stack.ctypes.data % 64 // 8 :]
        _kept.stack = stack if stack.nbytes <= KEPT_BYTES else _NO_TABLE
    return stack


class Walker:
    """A fold made ready for windows of `length` rows, in groups at about these offsets, of columns like these."""

    def __init__(
        self, fold: CompiledFold, columns: Sequence[Column], offsets: Indices, length: int, stride: int
    ) -> None:
        program, has_front = fold.program, bool(length < np.diff(offsets).max())  # an expanding window has none
        depth = len(program.fields) * (length if has_front else 1)
        useful = stride if stride > 1 else LANES if has_front or len(offsets) > 2 else 1
        most = min(LANES, useful, STACK_BYTES // (8 * depth))
        self.fold, self.width = fold, next((width for width in (8, 4, 2) if width <= most), 1)
        self._length, self._has_front, self._words = length, has_front, depth * self.width
        self._settings = length, stride, self.width, int(fold.least >= length)
        self._is_panel = stride > 1
        self._small_table: Array | None = None
        self._parameters = parameters_of(program, fold.least)
        storage = storage_of(fold.arrays([column.apply(lambda array: array[:0]) for column in columns]), fold.room(0))
        self._loops = BlockLoops(program.general, storage, self.width, self._is_panel, has_front)
        self._storage = storage
        self._may_run = has_front and stride == 1 and len(storage.columns) == 1 and fold.least <= length

    def _table(self) -> Array | None:
        """A walker may be kept for long, so it holds on to a table only if that is small."""
        table = self._small_table
        if table is None and self._has_front:
            table = _table(self._loops, self._parameters.tobytes(), self._length)
            self._small_table = table if self._length < SMALL_TABLE_ROWS else None
        return table

    def __call__(self, columns: Sequence[Column], out: Sequence[Column], offsets: Indices, first: int) -> Flags | None:
        """Write the results of the windows that end with each row from `first` on, which is on a line of the grid.

        Rows are `stride` values wide, and flags of missing results start clear. It returns which faulted, if any did.
        """
        arrays = self.fold.arrays(columns)
        if not (self._may_run and offsets[-1] - first >= running.FEWEST_ROWS and self.fold.adds_up):
            return self._walk(arrays, out, offsets, first)
        for stretch in running.left_by_running(self.fold, self._storage, arrays[0], out, offsets, first, self._length):
            self._walk(arrays, out, *stretch)
        return None  # a sum of floats never faults

    def _walk(self, arrays: Sequence[Array], out: Sequence[Column], offsets: Indices, first: int) -> Flags | None:
        loops, table, lanes = self._loops, self._table(), np.zeros((_HEIGHT, LANES), np.int64)
        own = _NO_TABLE if table is None else table, _stack(self._words), lanes.ravel()
        frame, faults = (self._parameters, *arrays, *kernel_outputs(out), *own), _NO_FAULTS
        dense = loops.of(dense=True).address if table is not None and offsets[-1] >= self._length else 0
        plain = loops.address_if_ready(dense=False)
        kernel = (_walk_panel if self._is_panel else _walk_series).native
        while needed := kernel((dense, plain, id(frame), *self._settings), offsets, first, lanes, faults):
            lanes[_PACE] = 0
            if needed == _PLAIN_LOOP:  # both are rare enough to begin again for
                plain = loops.of(dense=False).address
            else:
                faults = np.zeros(len(out[0].values), bool)
        return None if faults is _NO_FAULTS else faults
