"""A quicker way to the very bits of a float `sum` or `mean`, for as long as the values are of like magnitudes.

Let a window have under 2**k values, each of them 0 or between 2**low and 2**high in magnitude. Every error that a
compensated sum keeps is then a multiple of 2**(low - 52), and all come to less than 2**(high + 2k - 54). So if
high - low <= 55 - 2k they add up exactly, and the result is the true sum rounded once, wherever the window is split.
Any exact sum rounds to the same, and an exact sum can subtract the row that leaves.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from twostack.batch.bounds.rows import line_before
from twostack.batch.fold import CompiledFold, kernel_outputs
from twostack.compiler.llvm.frame import Storage
from twostack.compiler.llvm.machine import LANES
from twostack.compiler.llvm.running import running_loop
from twostack.data.column import Array, Column, Indices

FEWEST_ROWS = 16_384
"""Fewer do not repay looking at the values first."""
FEWEST_LEFT = 2048
"""From a value that is out of range, so many rows are left to the two stacks, and eight times as many from the next."""
_SAMPLE = 32
_USUAL_SPREAD = 21  # in bits, from the largest of a sample to the smallest of a million


def left_by_running(
    fold: CompiledFold, storage: Storage, values: Array, out: Sequence[Column], offsets: Indices, first: int, size: int
) -> Iterator[tuple[Indices, int]]:
    """Write what results it can from row `first` on, and yield the offsets and first row of each stretch left."""
    stop, k = int(offsets[-1]), max(size, 2 * LANES).bit_length()
    largest, spread = np.abs(values[stop - 1 : first : (first - stop) // _SAMPLE]).max().item(), 55 - 2 * k
    high = math.frexp(largest)[1] + max((spread - _USUAL_SPREAD) // 2, 1)
    if not (math.isfinite(largest) and abs(high) < 900):
        yield offsets, first
        return
    frame = np.array([fold.least, 1.0, 0.75 * 2.0 ** (high + k)]), values, *kernel_outputs(out), offsets
    loop, rows = running_loop(storage, fold.adds_up == "mean"), max(FEWEST_LEFT, LANES * size)
    while first < stop and (done := loop.call(frame, len(offsets) - 1, first, size, high - spread, high)) < stop:
        start, first = (int(line_before(offsets, row, size, 0)) for row in (done, done + rows))
        yield np.append(offsets[: offsets.searchsorted(first)], first), start
        rows *= 8
