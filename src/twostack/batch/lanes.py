"""Two stacks over windows of N rows, on eight strips of the data at once.

Each lane does just what `fold.sweep` does, in the same order, so the bits are the same. The result for a row combines
the fold of its block so far with the fold of the later rows of the block before.

Rows move between the columns and the lanes a square at a time: eight rows of eight lanes. One square is read ahead
and one written behind the arithmetic, so that the processor overlaps all three.
"""

from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from twostack.column import Array, Indices
from twostack.jit.fold import LANES, NativeFold
from twostack.jit.kernel import Kernel, jitable

STACK_BYTES = 1 << 22
"""The most that a whole block's stack may take, if it is to stay in the processor's cache."""
PIECE = 64
"""A longer block is flipped in pieces of this many rows, from marks left by a first pass."""
_AHEAD = 64  # rows between a prefetch and its use


@jitable
def _extremes(counts: Indices) -> tuple[int, int]:
    least = most = counts[0]
    for lane in range(1, LANES):
        least, most = min(least, counts[lane]), max(most, counts[lane])
    return least, most


@jitable
def _gather(fold: Any, source: Any, counts: Indices, whole: int, shift: int, row: int, tile: Array, slot: int) -> None:
    """The square at `row`, moved by `shift`, into the tile. Every lane has `whole` rows."""
    columns, places, stride = source
    if stride > 1:
        for k in range(LANES):
            fold.gather_row(columns, places, counts, row + k, (shift + row + k) * stride, tile, slot + k)
    elif row + LANES <= whole:
        fold.gather_square(columns, places, shift, row, tile, slot)
    else:
        fold.gather_square(columns, places, shift, row, tile, slot, counts)


@jitable
def _scatter(fold: Any, out: Any, source: Any, counts: Indices, whole: int, row: int, tile: Array) -> None:
    """The results of the square at `row`, from their half of the tile."""
    _, places, stride = source
    if stride > 1:
        for k in range(LANES):
            fold.scatter_row(out, places, counts, row + k, (row + k) * stride, tile, (row & LANES) + k)
    elif row + LANES <= whole:
        fold.scatter_square(out, places, row, tile, row & LANES)
    else:
        fold.scatter_square(out, places, row, tile, row & LANES, counts)


@jitable
def _flip(fold: Any, columns: Any, tile: Array, last: int, wrap: int, rows: int, state: Any, stack: Array) -> None:
    """`stack[k]` becomes the fold of the tile's k records up to `last`, and then of `state`."""
    fold.store(stack, 0, state)
    for k in range(1, rows):
        state = fold.combine(fold.read_tile(columns, tile, (last + 1 - k) & wrap), state)
        fold.store(stack, k, state)


@jitable
def _flip_piece(
    fold: Any, source: Any, before: Indices, shift: int, block: int, length: int, first: int, piece: int, room: Any
) -> None:
    """Flip rows `first:first + piece` of the block at `block`, reading them again. `before` counts each lane's rows."""
    tile, stack, marks = room
    (whole, most), rows = _extremes(before), min(piece, length - first)
    if most:
        if first == 0:
            state = fold.empty()
            for square in range((length - 1) // LANES * LANES, piece - 1, -LANES):
                if (square + LANES) % PIECE == 0 or square + LANES >= length:
                    fold.store(marks, square // PIECE, state)
                fold.prefetch(source[0], source[1], shift + block + square - _AHEAD)
                _gather(fold, source, before, whole, shift, block + square, tile, 0)
                for k in range(min(LANES, length - square) - 1, -1, -1):
                    state = fold.combine(fold.read_tile(source[0], tile, k), state)
            fold.store(marks, 0, state)
        for square in range(0, rows, LANES):
            fold.prefetch(source[0], source[1], shift + block + first + square + piece)
            _gather(fold, source, before, whole, shift, block + first + square, tile, square)
        _flip(fold, source[0], tile, rows - 1, -1, rows, fold.load(marks, first // PIECE), stack)
    if whole == 0:  # the first block of a series has an empty front
        for k in range(rows):
            fold.store(stack, k, fold.or_empty(fold.load(stack, k), before))


@Kernel
def _walk(
    fold: Any,
    columns: Any,
    strips: Indices,
    stride: int,
    length: int,
    least: float,
    out: Any,
    scratch: Array,
    plan: Any,
) -> bool:
    piece, wrap, ends = plan[0], plan[1], plan[2:]
    scratch = scratch[-scratch.ctypes.data % 64 // 8 :]  # a vector that straddles cache lines costs two accesses
    results, ring = scratch, scratch[ends[0] :]
    stack = scratch[ends[2] :]
    room, faulted = (scratch[ends[1] :], stack, scratch[ends[3] :]), False
    for batch in range(len(strips)):
        places, counts, behind = strips[batch, 0], strips[batch, 1], strips[batch, 2]
        source, (whole, rows) = (columns, places, stride), _extremes(counts)
        back, block, due = fold.empty(), -length, 0
        for square in range(-LANES, rows + LANES, LANES):
            if square + LANES < rows:
                fold.prefetch(columns, places, square + _AHEAD)
                fold.prefetch(out[:1], places, square + _AHEAD)
                _gather(fold, source, counts, whole, 0, square + LANES, ring, (square + LANES) & wrap)
            for row in range(max(square, 0), min(square + LANES, rows)):
                if row == due:
                    if row == block + length:
                        back, block = fold.empty(), row
                    due = min(row + piece, block + length)
                    if block and length <= piece:
                        _flip(fold, columns, ring, row - 1, wrap, length, fold.empty(), stack)
                    else:
                        before, shift = (counts, 0) if block else (behind, -length)
                        _flip_piece(
                            fold, source, before, shift, max(block - length, 0), length, row - block, piece, room
                        )
                back = fold.combine(back, fold.read_tile(columns, ring, row & wrap))
                window = fold.combine(fold.load(stack, due - 1 - row), back)
                faulted |= fold.write_tile(out, results, row & (2 * LANES - 1), window, least, counts, row)
            if square > 0:
                _scatter(fold, out, source, counts, whole, square - LANES, results)
    return faulted


def run_strips(
    fold: NativeFold,
    columns: tuple[Array, ...],
    strips: Indices,
    stride: int,
    length: int,
    least: float,
    out: tuple[Array, ...],
) -> bool:
    """Write the strips' results, and return whether any faulted."""
    wide = fold.in_lanes
    words, plan = _room(length, wide.words, len(columns), STACK_BYTES)
    return _walk.native(wide, columns, strips, stride, length, least, out, np.empty(words), plan)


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
