"""Quantiles from a bitset of the window's places in sorted order.

A cursor rests on one word of the bitset and knows how many bits are set below it. A push or a pop flips one bit,
and the quantile is nearly always in the cursor's word, so a row costs no search and no unpredictable branch.

The words are the second half of an array. Bit `i % 64` of word `i // 64` says whether word i has any bit set, and
so on up to word 0, which lets the cursor cross any gap in logarithmic time.
"""

import numpy as np

from twostack.compiler.bits import highest_bit, lowest_bit, nth_bit, popcount, unsigned
from twostack.compiler.kernel import jitable
from twostack.data.column import Array
from twostack.structures.interpolation import LOWER, blend, locate
from twostack.structures.sweeps import network
from twostack.structures.sweeps.edges import Sweep
from twostack.structures.sweeps.segments import ColumnWindows

Bitset = tuple[Array, float, int]
"""The words, q and the interpolation."""
Cursor = tuple[int, int]
"""A word, and how many bits are set in the words before it."""


def quantiles(windows: ColumnWindows, q: float, interpolation: int) -> Array:
    if (narrow := network.quantiles(windows, q, interpolation)) is not None:
        return narrow
    words = 1 << ((windows.segments.keys.shape[1] - 1) // 64).bit_length()
    dtype = windows.numbers.dtype if interpolation >= LOWER else float
    return _sweep((np.empty(2 * words, np.int64), q, interpolation), windows, dtype)


@jitable
def _begin(bitset: Bitset, values: Array) -> Cursor:
    words = bitset[0]
    for at in range(len(words)):
        words[at] = 0
    return len(words) >> 1, 0


@jitable
def _change(bitset: Bitset, cursor: Cursor, place: int, sign: int) -> Cursor:
    words = bitset[0]
    bit = leaf = (len(words) << 5) + place
    while True:
        old = words[unsigned(bit >> 6)]
        new = words[unsigned(bit >> 6)] = old ^ 1 << (bit & 63)
        bit >>= 6
        if (old if sign > 0 else new) or not bit:
            return cursor[0], cursor[1] + sign * (leaf >> 6 < cursor[0])


@jitable
def _next_word(words: Array, at: int, upwards: bool) -> int:
    """The nearest word in that direction with a bit set. There must be one."""
    beyond = 0
    while not beyond:
        beyond = words[unsigned(at >> 6)] & (-2 << (at & 63) if upwards else ~(-1 << (at & 63)))
        at >>= 6
    while True:
        at = at << 6 | (lowest_bit(beyond) if upwards else highest_bit(beyond))
        if at >= len(words) >> 1:
            return at
        beyond = words[unsigned(at)]


@jitable
def _read(bitset: Bitset, cursor: Cursor, values: Array, count: int, newest: int, out: Array, i: int) -> Cursor:
    words, q, interpolation = bitset
    at, below = cursor
    index, fraction = locate(count, q, interpolation)
    while index < below:
        at = _next_word(words, at, False)
        below -= popcount(words[unsigned(at)])
    while index >= below + popcount(words[unsigned(at)]):
        below += popcount(words[unsigned(at)])
        at = _next_word(words, at, True)
    word = words[unsigned(at)]
    bit, first = nth_bit(word, index - below), len(words) << 5
    low = values[unsigned((at << 6) + bit - first)]
    if not fraction:
        out[i] = low
        return at, below
    above = word & -2 << bit
    if above:
        high = (at << 6) + lowest_bit(above)
    else:
        following = _next_word(words, at, True)
        high = (following << 6) + lowest_bit(words[unsigned(following)])
    out[i] = blend(float(low), float(values[unsigned(high - first)]), fraction)
    return at, below


_sweep = Sweep(_begin, _change, _read)
