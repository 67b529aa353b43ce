"""HyperLogLog from a count of each cell, and for each register a mask of the ranks that it holds."""

import numpy as np

from twostack.compiler.bits import highest_bit, unsigned
from twostack.compiler.kernel import jitable
from twostack.data.column import Array
from twostack.structures.hyperloglog import RANK_BITS, empty_terms, estimate, weight
from twostack.structures.sweeps.edges import Sweep
from twostack.structures.sweeps.segments import ColumnWindows

Table = tuple[Array, Array, Array]
"""The counts by rank and register, the masks, and `empty_terms`."""
Sums = tuple[int, int]
"""How many registers are not empty, and the sum of their weights."""


def estimates(windows: ColumnWindows, cells: Array, precision: int) -> Array:
    top = int((cells & (1 << RANK_BITS) - 1).max())
    counts = np.zeros((top + 1, 1 << precision), np.uint32)
    table = counts, np.zeros(1 << precision, np.int64), empty_terms(precision)
    return _sweep(table, windows, np.int64, windows.whole(cells.astype(np.int32, copy=False)))


@jitable
def _begin(table: Table, values: Array) -> Sums:
    return 0, 0


@jitable
def _change(table: Table, sums: Sums, cell: int, sign: int) -> Sums:
    counts, masks, _ = table
    register, rank = unsigned(cell >> RANK_BITS), cell & (1 << RANK_BITS) - 1
    count = counts[unsigned(rank), register] = counts[unsigned(rank), register] + sign
    old = masks[register]
    new = masks[register] = old & ~(1 << rank) | (count != 0) << rank
    return sums[0] + (new != 0) - (old != 0), sums[1] + weight(highest_bit(new | 1)) - weight(highest_bit(old | 1))


@jitable
def _read(table: Table, sums: Sums, values: Array, count: int, newest: int, out: Array, i: int) -> Sums:
    out[i] = estimate(table[2], sums[0], sums[1])
    return sums


_sweep = Sweep(_begin, _change, _read)
