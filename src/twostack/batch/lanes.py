"""Two stacks over windows of N rows, on eight strips of the data at once.

Each lane does just what `fold.sweep` does, in the same order, so the bits are the same. The result for a row combines
the fold of its block so far with the fold of the later rows of the block before.

Rows move between the columns and the lanes a square at a time: eight rows of eight lanes. One square is read ahead
and one written behind the arithmetic, so that the processor overlaps all three.
"""

import threading
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from twostack.batch.strips import Task
from twostack.column import Array, Indices
from twostack.jit.fold import LANES, LaneFold, NativeFold
from twostack.jit.kernel import Kernel, jitable

STACK_BYTES = 6 << 20
"""The most that a whole block's stack may take, if it is to stay in the processor's cache."""
PIECE = 64
"""A longer block is flipped in pieces of this many rows, from marks left by a first pass."""


@jitable
def _extremes(counts: Indices) -> tuple[int, int]:
    least = most = counts[0]
    for lane in range(1, LANES):
        least, most = min(least, counts[lane]), max(most, counts[lane])
    return least, most


@jitable
def _side_by_side(places: Indices) -> bool:
    """Whether the lanes are neighbouring columns of a 2-D array, so that a row of them is a vector already."""
    return bool(places[LANES - 1] - places[0] == LANES - 1)


@jitable
def _gather(
    fold: Any, source: Any, counts: Indices, whole: int, shift: int, row: int, tile: Array, slot: int, heading: int
) -> bool:
    """The square at `row`, moved by `shift`, into the tile. Every lane has `whole` rows. Return whether to give up."""
    columns, places, stride = source
    if stride > 1 and row + LANES <= whole and _side_by_side(places):
        for k in range(LANES):
            fold.gather_across(columns, places[0] + (shift + row + k) * stride, heading * stride, tile, slot + k)
    elif stride > 1:
        for k in range(LANES):
            fold.gather_row(columns, places, counts, row + k, (shift + row + k) * stride, tile, slot + k)
    elif row + LANES <= whole:
        fold.gather_square(columns, places, shift, row, tile, slot, heading)
    else:
        fold.gather_square(columns, places, shift, row, tile, slot, heading, counts)
    return fold.is_dense() and fold.has_gap(columns, tile, slot)  # type: ignore[no-any-return]


@jitable
def _scatter(fold: Any, out: Any, source: Any, counts: Indices, whole: int, row: int, tile: Array) -> None:
    """The results of the square at `row`, from their half of the tile."""
    _, places, stride = source
    if stride > 1 and row + LANES <= whole and _side_by_side(places):
        for k in range(LANES):
            fold.scatter_across(out, places[0] + (row + k) * stride, stride, tile, (row & LANES) + k)
    elif stride > 1:
        for k in range(LANES):
            fold.scatter_row(out, places, counts, row + k, (row + k) * stride, tile, (row & LANES) + k)
    elif row + LANES <= whole:
        fold.scatter_square(out, places, row, tile, row & LANES)
    else:
        fold.scatter_square(out, places, row, tile, row & LANES, counts)


@jitable
def _flip(
    fold: Any, columns: Any, tile: Array, last: int, wrap: int, rows: int, mark: Any, stack: Array, table: Any
) -> None:
    """`stack[k]` becomes the fold of the tile's k records up to `last`, and then of the mark: (a state, its rows)."""
    state, later = mark
    fold.store(stack, 0, state)
    for k in range(rows - 1):
        state = fold.grow_front(state, later + k, columns, tile, (last - k) & wrap, table)
        fold.store(stack, k + 1, state)


@jitable
def _flip_piece(fold: Any, source: Any, before: Indices, after: int, first: int, piece: int, room: Any) -> bool:
    """Flip rows `first:first + piece` of the block that ends at row `after`, reading them again.

    `before` counts the rows that each lane has there. Return whether to give up.
    """
    tile, stack, marks, table = room
    length = table[1]
    block, shift = (after - length, 0) if after else (0, -length)
    (whole, most), rows, has_gap = _extremes(before), min(piece, length - first), False
    if most:
        if first == 0:
            state = fold.empty()
            for square in range((length - 1) // LANES * LANES, piece - 1, -LANES):
                if (square + LANES) % PIECE == 0 or square + LANES >= length:
                    fold.store(marks, square // PIECE, state)
                has_gap |= _gather(fold, source, before, whole, shift, block + square, tile, 0, -1)
                for k in range(min(LANES, length - square) - 1, -1, -1):
                    state = fold.grow_front(state, length - 1 - square - k, source[0], tile, k, table)
            fold.store(marks, 0, state)
        for square in range(0, rows, LANES):
            has_gap |= _gather(fold, source, before, whole, shift, block + first + square, tile, square, 1)
        mark = fold.load(marks, first // PIECE), length - first - rows
        _flip(fold, source[0], tile, rows - 1, -1, rows, mark, stack, table)
    if most == 0 or (whole == 0 and not fold.is_dense()):  # the first block of a series has an empty front
        for k in range(rows):
            fold.store(stack, k, fold.or_empty(fold.load(stack, k), before))
    return has_gap


@jitable
def _advance(fold: Any, back: Any, walk: Any, square: int, k: int, block: int, due: int) -> tuple[Any, int]:
    """Push row k of a square and write its result. Return the new back, and a bit for each lane that faulted."""
    columns, counts, ring, wrap, stack, table, least, out, results = walk
    row = square + k
    back = fold.grow_back(back, row - block, columns, ring, (square & wrap) + k, table)
    front = fold.load(stack, due - 1 - row)
    faulted = fold.write_tile(front, back, row - block, least, out, results, (square & LANES) + k, table)
    return back, faulted & fold.lanes_with(counts, row)


@Kernel
def _walk(
    fold: Any,
    columns: Any,
    strips: Indices,
    stride: int,
    length: int,
    least: float,
    out: Any,
    entries: Array,
    scratch: Array,
    plan: Any,
) -> bool:
    """Return whether the results stand. The block begins at row `block`, and the stack lasts until row `due`."""
    piece, wrap, ends = plan[0], plan[1], plan[2:]
    scratch = scratch[-scratch.ctypes.data % 64 // 8 :]  # a vector that straddles cache lines costs two accesses
    results, ring, stack, table = scratch, scratch[ends[0] :], scratch[ends[2] :], (entries, length)
    room, faults = (scratch[ends[1] :], stack, scratch[ends[3] :], table), 0
    for batch in range(len(strips)):
        places, counts, behind = strips[batch, 0], strips[batch, 1], strips[batch, 2]
        source, (whole, rows) = (columns, places, stride), _extremes(counts)
        walk = columns, counts, ring, wrap, stack, table, least, out, results
        back, block, due = fold.empty(), -length, 0
        for square in range(-LANES, rows + LANES, LANES):
            ahead = square + LANES
            if ahead < rows and _gather(fold, source, counts, whole, 0, ahead, ring, ahead & wrap, 1):
                return False
            if 0 <= square <= min(due, rows) - LANES:  # the usual square has no flip in it, so this loop is unrolled
                for k in range(LANES):
                    back, faulted = _advance(fold, back, walk, square, k, block, due)
                    faults |= faulted
            elif square >= 0:
                for row in range(square, min(square + LANES, rows)):
                    if row == due:
                        if row == block + length:
                            back, block = fold.empty(), row
                        due = min(row + piece, block + length)
                        if block and length <= piece:
                            _flip(fold, columns, ring, row - 1, wrap, length, (fold.empty(), 0), stack, table)
                        elif _flip_piece(fold, source, counts if block else behind, block, row - block, piece, room):
                            return False
                    back, faulted = _advance(fold, back, walk, square, row - square, block, due)
                    faults |= faulted
            if square > 0:
                _scatter(fold, out, source, counts, whole, square - LANES, results)
        for lane in range(LANES if fold.is_dense() else 0):
            for row in range(0 if behind[lane] else min(length - 1, counts[lane])):
                fold.write_missing(out, places[lane] + row * stride)
    return faults == 0


@Kernel
def _tabulate(fold: Any, entries: Array, length: int, least: float) -> None:
    fold.tabulate((entries, length), least)


@lru_cache(maxsize=4)
def _table(fold: LaneFold, length: int, least: float) -> Array:
    entries = np.empty(length * fold.steps.table_words)
    _tabulate.native(fold, entries, length, least)
    return entries


_NO_TABLE = np.empty(0)
_kept = threading.local()


def run_strips(
    fold: NativeFold,
    columns: tuple[Array, ...],
    task: Task,
    stride: int,
    length: int,
    least: float,
    out: tuple[Array, ...],
) -> bool:
    """Write the strips' results, unless one faults. Flags of missing results must start clear."""

    def walk(lanes: LaneFold, entries: Array) -> bool:
        words, plan = _room(length, lanes.words, len(columns), STACK_BYTES)
        if len(getattr(_kept, "scratch", ())) < words:  # freeing it each time makes the allocator return pages
            _kept.scratch = np.empty(words)
        return _walk.native(lanes, columns, task.strips, stride, length, least, out, entries, _kept.scratch, plan)

    # Dense steps know only full windows, so those at the start of a series must have no result.
    may_be_dense = len(columns) == len(fold.program.kinds) and (least >= length or not task.begins_series)
    if may_be_dense and walk(fold.in_dense_lanes, _table(fold.in_dense_lanes, length, least)):
        return True
    return walk(fold.in_lanes, _NO_TABLE)


@lru_cache
def _room(length: int, state: int, columns: int, stack_bytes: int) -> tuple[int, tuple[int, ...]]:
    """The words of scratch memory; then the rows in a piece, the ring's mask, and where each part of it ends."""
    record = columns * LANES
    fits = 8 * length * (state + record) <= stack_bytes or length <= PIECE
    piece = -(-length // LANES) * LANES if fits else PIECE
    ring = 1 << ((length if fits else 0) + 2 * LANES - 1).bit_length()
    results, marks = 2 * LANES * 2 * LANES, length // PIECE + 1
    *ends, words = accumulate([results, ring * record, piece * record, piece * state, marks * state + LANES])
    return words, (piece, ring - 1, *ends)
