"""Rank and mode. Each numbers a segment's distinct values in order, and counts by those codes."""

import math

import numpy as np

from twostack.compiler.bits import highest_bit, popcount, unsigned
from twostack.compiler.kernel import jitable
from twostack.data.column import Array
from twostack.structures.sweeps.edges import Sweep
from twostack.structures.sweeps.segments import ColumnWindows

Tally = tuple[Array, Array, Array]
"""The code of each sorted place, the first place of each code, and the counts."""


def modes(windows: ColumnWindows) -> Array:
    return _modes(_tally(windows), windows, windows.numbers.dtype)


def ranks(windows: ColumnWindows) -> Array:
    """NaN where the newest row is missing."""
    return _ranks(_tally(windows), windows, float)


def _tally(windows: ColumnWindows) -> Tally:
    keys = windows.segments.keys[0]
    return np.empty_like(keys), np.empty_like(keys), np.empty(2 * len(keys), np.int64)


@jitable
def _number(tally: Tally, values: Array) -> int:
    """Fill in the codes, and return how many there are."""
    codes, firsts, _ = tally
    code = codes[0] = firsts[0] = 0
    for place in range(1, len(values)):
        firsts[unsigned(code + 1)] = place  # overwritten until the value changes, which spares a branch
        code += values[unsigned(place)] != values[unsigned(place - 1)]
        codes[unsigned(place)] = code
    return code + 1


@jitable
def _clear(counts: Array, length: int) -> None:
    for at in range(length):
        counts[at] = 0


# The mode wins a tournament. A leaf is (count << 32) - code, so the greatest is the most frequent and then the
# smallest. Node i is the greater of nodes 2i and 2i + 1, and the state is where the leaves begin.


@jitable
def _begin_mode(tally: Tally, values: Array) -> int:
    leaves = _number(tally, values)
    _clear(tally[2], leaves)
    for code in range(leaves):
        tally[2][leaves + code] = -code
    return leaves


@jitable
def _change_mode(tally: Tally, leaves: int, place: int, sign: int) -> int:
    codes, _, tree = tally
    node = leaves + codes[unsigned(place)]
    best = tree[unsigned(node)] = tree[unsigned(node)] + (sign << 32)
    while node > 1:
        best = max(best, tree[unsigned(node ^ 1)])
        node >>= 1
        tree[unsigned(node)] = best
    return leaves


@jitable
def _read_mode(tally: Tally, leaves: int, values: Array, count: int, newest: int, out: Array, i: int) -> int:
    _, firsts, tree = tally
    out[i] = values[unsigned(firsts[unsigned(-tree[1] & 0xFFFFFFFF)])]
    return leaves


# A rank is counted in a bitset of sorted places, under a binary tree of its words' populations. The state is where
# the tree's leaves begin, and the words follow them. Every walk has the same length, so no branch is mispredicted.


@jitable
def _begin_rank(tally: Tally, values: Array) -> int:
    _number(tally, values)
    leaves = 1 << highest_bit(max(len(values) - 1, 0) >> 6) + 1
    _clear(tally[2], 3 * leaves)
    return leaves


@jitable
def _change_rank(tally: Tally, leaves: int, place: int, sign: int) -> int:
    tree, node = tally[2], leaves + (place >> 6)
    tree[unsigned(node + leaves)] ^= 1 << (place & 63)
    while node > 1:
        tree[unsigned(node)] += sign
        node >>= 1
    return leaves


@jitable
def _count_before(tree: Array, leaves: int, place: int) -> int:
    node = leaves + (place >> 6)
    count = popcount(tree[unsigned(node + leaves)] & ~(-1 << (place & 63)))
    while node > 1:
        count += tree[unsigned(node ^ 1)] & -(node & 1)
        node >>= 1
    return count


@jitable
def _read_rank(tally: Tally, leaves: int, values: Array, count: int, newest: int, out: Array, i: int) -> int:
    codes, firsts, tree = tally
    if newest < 0:
        out[i] = math.nan
        return leaves
    older = _count_before(tree, leaves, newest)  # ties are in row order, so the newest is the last of its own
    first = firsts[unsigned(codes[unsigned(newest)])]
    out[i] = (older + (older if first == newest else _count_before(tree, leaves, first))) * 0.5 + 1
    return leaves


_modes = Sweep(_begin_mode, _change_mode, _read_mode)
_ranks = Sweep(_begin_rank, _change_rank, _read_rank)
