"""Two stacks over windows of N rows, on eight strips of the data at once.

Each lane does just what `fold.sweep` does, in the same order, so the bits are the same. The result for row j of a
block combines `stack[j]`, the fold of the rows after j in the block before, with the fold of this block up to j.
"""

from typing import Any

import numpy as np

from twostack.column import Array, Indices
from twostack.jit.fold import LANES, MISSING, NativeFold
from twostack.jit.kernel import Kernel, jitable

TILE_ROWS = 128
"""Rows that a lane moves at a time, so that the tiles stay in the first-level cache."""
LONGEST_STACK = 1024
"""A longer window's stack would leave the second-level cache."""


@jitable
def _gather(
    fold: Any,
    columns: Any,
    places: Indices,
    counts: Indices,
    stride: int,
    shift: int,
    first: int,
    stop: int,
    tile: Array,
) -> None:
    """Rows `first:stop` of each strip, or the rows `shift` from them, into the tile."""
    if stride > 1:
        for row in range(first, stop):
            fold.gather_row(columns, places, counts, row, (shift + row) * stride, tile, row - first)
        return
    whole = first + max(0, min(stop, _least(counts)) - first) // LANES * LANES
    for row in range(first, whole, LANES):
        fold.gather_square(columns, places, shift, row, tile, row - first)
    for row in range(whole, stop, LANES):
        fold.gather_square(columns, places, shift, row, tile, row - first, counts, stop)


@jitable
def _scatter(
    fold: Any, out: Array, places: Indices, counts: Indices, stride: int, first: int, stop: int, tile: Array
) -> None:
    """The tile into rows `first:stop` of each strip."""
    if stride > 1:
        for row in range(first, stop):
            fold.scatter_row(out, places, counts, row, row * stride, tile, row - first)
        return
    whole = first + max(0, min(stop, _least(counts)) - first) // LANES * LANES
    for row in range(first, whole, LANES):
        fold.scatter_square(out, places, row, tile, row - first)
    for row in range(whole, stop, LANES):
        fold.scatter_square(out, places, row, tile, row - first, counts, stop)


@jitable
def _least(counts: Indices) -> int:
    least = counts[0]
    for lane in range(1, LANES):
        least = min(least, counts[lane])
    return least  # type: ignore[no-any-return]


@jitable
def _most(counts: Indices) -> int:
    most = counts[0]
    for lane in range(1, LANES):
        most = max(most, counts[lane])
    return most  # type: ignore[no-any-return]


@jitable
def _flip(fold: Any, columns: Any, tile: Array, first: int, rows: int, state: Any, stack: Array) -> Any:
    """`stack[j]` becomes the fold of what follows row j of these rows of the tile, and then of `state`."""
    for j in range(rows - 1, 0, -1):
        fold.store(stack, j, state)
        state = fold.combine(fold.read_tile(columns, tile, first + j), state)
    fold.store(stack, 0, state)
    return state


@jitable
def _clear_first_blocks(fold: Any, behind: Indices, rows: int, stack: Array) -> None:
    """The first block of a series has an empty front."""
    if _least(behind) == 0:
        for j in range(rows):
            fold.store(stack, j, fold.or_empty(fold.load(stack, j), behind))


@jitable
def _carve(scratch: Array, columns: int, words: int, room: int) -> tuple[Array, Array, Array, Array, Array]:
    """Tiles for the input, the results and their flags; the stack; and the rest."""
    scratch = scratch[-scratch.ctypes.data % 64 // 8 :]  # a vector that straddles cache lines costs two accesses
    tile = room * LANES
    results = tile * columns
    marks = results + 2 * tile + room * words
    return scratch, scratch[results:], scratch[results + tile :], scratch[results + 2 * tile :], scratch[marks:]


@Kernel
def _short_windows(
    fold: Any,
    columns: Any,
    strips: Indices,
    stride: int,
    length: int,
    least: float,
    out: Any,
    scratch: Array,
    words: int,
    room: int,
) -> int:
    """A tile holds whole blocks, and each block's flip serves the next."""
    tile, results, flags, stack, _ = _carve(scratch, len(columns), words, room)
    piece, status = (room - LANES) // length * length, 0
    for batch in range(len(strips)):
        places, counts, behind = strips[batch, 0], strips[batch, 1], strips[batch, 2]
        if _most(behind):
            _gather(fold, columns, places, behind, stride, -length, 0, length, tile)
            _flip(fold, columns, tile, 0, length, fold.empty(), stack)
        _clear_first_blocks(fold, behind, length, stack)
        rows = _most(counts)
        for first in range(0, rows, piece):
            stop, seen = min(first + piece, rows), 0
            _gather(fold, columns, places, counts, stride, 0, first, stop, tile)
            for block in range(0, stop - first, length):
                back = fold.empty()
                for j in range(min(length, stop - first - block)):
                    back = fold.combine(back, fold.read_tile(columns, tile, block + j))
                    window = fold.combine(fold.load(stack, j), back)
                    seen |= fold.write_tiles(out, results, flags, block + j, window, least, counts, first + block + j)
                if first + block + length < rows:
                    _flip(fold, columns, tile, block, length, fold.empty(), stack)
            _scatter(fold, out[0], places, counts, stride, first, stop, results)
            if len(out) > 1 and seen & MISSING:
                _scatter(fold, out[-1], places, counts, stride, first, stop, flags)
            status |= seen
    return status


@Kernel
def _long_windows(
    fold: Any,
    columns: Any,
    strips: Indices,
    stride: int,
    length: int,
    least: float,
    out: Any,
    scratch: Array,
    words: int,
    room: int,
) -> int:
    """A tile holds a piece of a block. The flip keeps only a mark for each piece, and is redone from there."""
    tile, results, flags, stack, marks = _carve(scratch, len(columns), words, room)
    piece, status = room - LANES, 0
    last = (length - 1) // piece
    for batch in range(len(strips)):
        places, counts, behind = strips[batch, 0], strips[batch, 1], strips[batch, 2]
        rows = _most(counts)
        for block in range(0, rows, length):
            # The block before is rows `at:at + length` of `before`, each `shift` from its place.
            before, at, shift = (counts, block - length, 0) if block else (behind, 0, -length)
            has_front = _most(before) > 0
            front = fold.empty()
            for k in range(last if has_front else 0, 0, -1):
                fold.store(marks, k, front)
                size = min(piece, length - k * piece)
                _gather(fold, columns, places, before, stride, shift, at + k * piece, at + k * piece + size, tile)
                for j in range(size - 1, -1, -1):
                    front = fold.combine(fold.read_tile(columns, tile, j), front)
            fold.store(marks, 0, front)
            back = fold.empty()
            for k in range((min(length, rows - block) - 1) // piece + 1):
                size = min(piece, length - k * piece)
                if has_front:
                    _gather(fold, columns, places, before, stride, shift, at + k * piece, at + k * piece + size, tile)
                    _flip(fold, columns, tile, 0, size, fold.load(marks, k), stack)
                _clear_first_blocks(fold, before, size, stack)
                first, seen = block + k * piece, 0
                stop = min(first + size, rows)
                _gather(fold, columns, places, counts, stride, 0, first, stop, tile)
                for j in range(stop - first):
                    back = fold.combine(back, fold.read_tile(columns, tile, j))
                    window = fold.combine(fold.load(stack, j), back)
                    seen |= fold.write_tiles(out, results, flags, j, window, least, counts, first + j)
                _scatter(fold, out[0], places, counts, stride, first, stop, results)
                if len(out) > 1 and seen & MISSING:
                    _scatter(fold, out[-1], places, counts, stride, first, stop, flags)
                status |= seen
    return status


def run_strips(
    fold: NativeFold,
    columns: tuple[Array, ...],
    strips: Indices,
    stride: int,
    length: int,
    least: float,
    out: tuple[Array, ...],
) -> int:
    """Write the strips' results, and return their status. Flags of missing results must start clear."""
    wide, is_short = fold.in_lanes, length <= LONGEST_STACK
    room = (max(TILE_ROWS, length) if is_short else TILE_ROWS) + LANES  # tiles move eight rows at a time
    scratch = np.empty(room * (len(columns) + 2) * LANES + (room + length // TILE_ROWS + 1) * wide.words + LANES)
    kernel = _short_windows if is_short else _long_windows
    return kernel.native(wide, columns, strips, stride, length, least, out, scratch, wide.words, room)
