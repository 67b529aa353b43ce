"""Trees of counts: of a segment's distinct values, for the most frequent, and of its sorted places, for the rest."""

import math

import numpy as np

from twostack.compiler.bits import highest_bit, nth_bit, popcount, unsigned
from twostack.compiler.kernel import jitable
from twostack.data.column import Array
from twostack.structures.deviation import median_deviation
from twostack.structures.sweeps import network
from twostack.structures.sweeps.edges import Sweep
from twostack.structures.sweeps.segments import ColumnWindows

Tally = tuple[Array, Array, Array]
"""The code of each sorted place, the first place of each code, and the counts."""

_VALUE, _COUNT, _PLACE = range(3)


def modes(windows: ColumnWindows) -> Array:
    return _modes(_tally(windows), windows, windows.numbers.dtype)


def ranks(windows: ColumnWindows) -> Array:
    """NaN where the newest row is missing."""
    narrow = network.ranks(windows)
    return _ranks(_tally(windows), windows, float) if narrow is None else narrow


def deviations(windows: ColumnWindows) -> Array:
    return _deviations(_tally(windows), windows, float)


def largest(windows: ColumnWindows, k: int) -> Array:
    """A row for each window, of which only the first `counts` are filled in."""
    return _largest(_tally(windows), windows, (windows.numbers.dtype, (k,)))


def commonest(windows: ColumnWindows, k: int) -> tuple[Array, Array]:
    """A row of `numbers` for each window, and one of their counts, which are 0 past the last."""
    found = _commonest(_tally(windows), windows, (windows.numbers.dtype, (3, k)))
    return found[:, _VALUE], found[:, _COUNT].astype(np.int64)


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


@jitable
def _read_commonest(tally: Tally, leaves: int, values: Array, count: int, newest: int, out: Array, i: int) -> int:
    """Each winner is taken out to find the next, and then all are put back."""
    _, firsts, tree = tally
    found = out[i]
    found[:] = 0
    for k in range(found.shape[1]):
        if tree[1] <= 0:
            break
        place, times = firsts[unsigned(-tree[1] & 0xFFFFFFFF)], -(-tree[1] >> 32)
        found[_VALUE, k], found[_COUNT, k], found[_PLACE, k] = values[place], times, place
        _change_mode(tally, leaves, place, -times)
    for k in range(found.shape[1]):
        _change_mode(tally, leaves, np.int64(found[_PLACE, k]), np.int64(found[_COUNT, k]))  # type: ignore[arg-type]
    return leaves


# A rank is counted in a bitset of sorted places, under a binary tree of its words' populations. The state is where
# the tree's leaves begin, and the words follow them. Every walk has the same length, so no branch is mispredicted.


@jitable
def _begin_places(tally: Tally, values: Array) -> int:
    leaves = 1 << highest_bit(max(len(values) - 1, 0) >> 6) + 1
    _clear(tally[2], 3 * leaves)
    return leaves


@jitable
def _begin_rank(tally: Tally, values: Array) -> int:
    _number(tally, values)
    return _begin_places(tally, values)


@jitable
def _change_places(tally: Tally, leaves: int, place: int, sign: int) -> int:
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


@jitable
def _select(tree: Array, leaves: int, index: int) -> int:
    """The place that has `index` of the window's before it."""
    node = 1
    while node < leaves:
        left = tree[unsigned(2 * node)]
        goes_right = index >= left
        node, index = 2 * node + goes_right, index - left * goes_right
    return (node - leaves << 6) + nth_bit(tree[unsigned(node + leaves)], index)


@jitable
def _read_largest(tally: Tally, leaves: int, values: Array, count: int, newest: int, out: Array, i: int) -> int:
    for k in range(min(count, out.shape[1])):
        out[i, k] = values[unsigned(_select(tally[2], leaves, count - 1 - k))]
    return leaves


@jitable
def _float_at(ordered: tuple[Array, int, Array], index: int) -> float:
    tree, leaves, values = ordered
    return float(values[unsigned(_select(tree, leaves, index))])


Search = tuple[int, int]
"""Where the leaves begin, and where the last search ended."""


@jitable
def _begin_deviation(tally: Tally, values: Array) -> Search:
    return _begin_places(tally, values), 0


@jitable
def _change_deviation(tally: Tally, state: Search, place: int, sign: int) -> Search:
    return _change_places(tally, state[0], place, sign), state[1]


@jitable
def _read_deviation(tally: Tally, state: Search, values: Array, count: int, newest: int, out: Array, i: int) -> Search:
    out[i], guess = median_deviation(_float_at, (tally[2], state[0], values), count, state[1])
    return state[0], guess


_modes = Sweep(_begin_mode, _change_mode, _read_mode)
_commonest = Sweep(_begin_mode, _change_mode, _read_commonest)
_largest = Sweep(_begin_places, _change_places, _read_largest)
_ranks = Sweep(_begin_rank, _change_places, _read_rank)
_deviations = Sweep(_begin_deviation, _change_deviation, _read_deviation)
