"""HyperLogLog over a window.

A hash picks a *register* with its top `precision` bits, and its *rank* is the place of the lowest set bit among the
rest. The pair, packed in one integer, is a *cell*. A register's value is the highest rank that it holds.
"""

import math
from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np

from twostack.compiler.kernel import jitable
from twostack.data.column import Array, Flags
from twostack.structures.hashing import unmix

RANK_BITS = 6
TOP_RANK = 44
"""Ranks stop here, so that the registers' sum of 2**(TOP_RANK - rank) is an exact int64 at every precision."""

_COUNTER_BITS = 40
_MOST_TRIES = 1 << 16


def cell_of(hashed: int, precision: int) -> int:
    rest = hashed | 1 << TOP_RANK - 1
    return hashed >> 64 - precision << RANK_BITS | (rest & -rest).bit_length()


def cells_of(hashed: Array, precision: int) -> Array:
    rest = hashed | np.uint64(1 << TOP_RANK - 1)
    cells: Array = (hashed >> 64 - precision << RANK_BITS).astype(np.int32) | np.bitwise_count(rest ^ (rest - 1))
    return cells


def stand_ins(cells: Array, precision: int) -> Array:
    """For each cell an integer that falls in it, and that a float holds too unless its rank leaves too few to try."""
    ranks = (cells % (1 << RANK_BITS)).astype(np.uint64)
    fixed = (cells >> RANK_BITS).astype(np.uint64) << 64 - precision | 1 << ranks - 1
    found, left = np.zeros(len(cells), np.int64), np.arange(len(cells))
    for free in range(_MOST_TRIES):  # one in 1,024 is small enough
        found[left] = unmix(fixed[left] | (free << ranks[left]) & (1 << 64 - precision) - 1).view(np.int64)
        if not len(left := left[abs(found[left]) > 2**53]):
            break
    return found


@jitable
def weight(rank: int) -> int:
    """A register's term in the harmonic sum. The empty ones are counted apart."""
    return 1 << TOP_RANK - rank if rank else 0


@cache
def empty_terms(precision: int) -> Array:
    """What each number of empty registers adds to the harmonic sum: m * sigma(empty / m), in units of `weight`.

    This is the estimator of Ertl, "New cardinality estimation algorithms for HyperLogLog sketches" (2017). It needs
    no switch to linear counting and no table of biases.
    """
    registers = 1 << precision
    power = np.arange(registers) / registers
    sigma = power.copy()
    for doubling in range(precision + 6):
        power *= power
        sigma += power * 2.0**doubling
    return np.append(sigma * (registers * 2.0**TOP_RANK), math.inf)


@jitable
def estimate(terms: Array, filled: int, total: int) -> int:
    """The count, from how many registers are not empty and the sum of their weights."""
    return estimate_from(len(terms) - 1, terms[len(terms) - 1 - filled], total)


@jitable
def estimate_from(registers: int, empty_term: float, total: int) -> int:
    scale = 0.7213475204444817 * 2.0**TOP_RANK * registers * registers  # 1 / (2 ln 2)
    bias = 1 + 1.079 / registers  # of a harmonic mean of so few terms
    return int(scale / (empty_term + bias * total) + 0.5)


class Registers:
    """A multiset of cells. A register is one integer that packs a counter per rank: its length gives its value."""

    __slots__ = ("_counters", "_precision", "_total", "filled")

    def __init__(self, cells: list[int], precision: int) -> None:
        self._precision = precision
        self._counters: Any = defaultdict(int)
        self.filled = self._total = 0
        for cell in cells:
            self.push(cell)

    def push(self, cell: int, /) -> None:
        self._count(cell, 1)
        if isinstance(sparse := self._counters, dict) and len(sparse) > 1 << self._precision - 3:
            self._counters = [sparse.get(register, 0) for register in range(1 << self._precision)]  # now the smaller

    def pop(self, cell: int, /) -> None:
        self._count(cell, -1)

    def estimate(self) -> int:
        return estimate(empty_terms(self._precision), self.filled, self._total)

    def _count(self, cell: int, change: int) -> None:
        register, rank = divmod(cell, 1 << RANK_BITS)
        old = self._counters[register]
        new = self._counters[register] = old + (change << (rank - 1) * _COUNTER_BITS)
        before, after = -(-old.bit_length() // _COUNTER_BITS), -(-new.bit_length() // _COUNTER_BITS)
        if before != after:
            self.filled += (not old) - (not new)
            self._total += weight(after) - weight(before)
            if not new and isinstance(self._counters, dict):
                del self._counters[register]


def needed(cells: Array, precision: int) -> Flags:
    """Which cells outrank all later ones in their register: no other can ever be its maximum.

    These are the "future possible maxima" of Chabchoub and Hébrail's Sliding HyperLogLog (2010).
    """
    keep = np.zeros(len(cells), bool)
    best = np.zeros(1 << precision, cells.dtype)
    for stop in range(len(cells), 0, -_STRIDE):
        start = max(stop - _STRIDE, 0)
        rows = start + np.flatnonzero(cells[start:stop] > best[cells[start:stop] >> RANK_BITS])[::-1]
        rows = rows[np.argsort(cells[rows] >> RANK_BITS, kind="stable")]  # by register, newest first
        rows = rows[np.diff(np.maximum.accumulate(cells[rows]), prepend=0) > 0]
        keep[rows] = True
        np.maximum.at(best, cells[rows] >> RANK_BITS, cells[rows])
    return keep


_STRIDE = 8192  # rows thinned at a time, which bounds the scratch memory
