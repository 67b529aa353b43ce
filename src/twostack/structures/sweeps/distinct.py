"""The number of distinct values, from a count for each. A hash table numbers them, which is quicker than sorting."""

import secrets

import numpy as np

from twostack.compiler.bits import highest_bit, unsigned
from twostack.compiler.kernel import Kernel, jitable
from twostack.data.column import Array
from twostack.structures.sweeps.edges import Sweep
from twostack.structures.sweeps.segments import ColumnWindows

_SLOTS_PER_VALUE = 4
_MINUS_ZERO = -(2**63)
_MULTIPLIER = secrets.randbits(63) | 1  # no result depends on it, and so no input can be made to collide


def distinct(windows: ColumnWindows) -> Array:
    codes, found = _codes(windows)
    return _sweep(np.zeros(found, codes.dtype), windows, codes.dtype, windows.whole(codes))


def _codes(windows: ColumnWindows) -> tuple[Array, int]:
    """A number for each row's value, and a bound on those numbers."""
    numbers = windows.numbers
    if numbers.dtype != float and (span := int(numbers.max()) - int(least := numbers.min())) < 2 * len(numbers):
        return np.subtract(numbers, least, out=np.empty(len(numbers), windows.key_type), casting="unsafe"), span + 1
    words, zero = numbers.view(np.int64), _MINUS_ZERO if numbers.dtype == float else 0
    codes, most, found = np.empty(len(words), windows.key_type), 1 << 12, -1
    while found < 0:  # a table that stays in the cache is worth a false start
        seen = np.empty(min(most, 1 << (len(words) + 1).bit_length()), np.int64)
        found = _number.native(
            words, zero, _MULTIPLIER, np.zeros(_SLOTS_PER_VALUE * len(seen), codes.dtype), seen, codes
        )
        most *= 32
    return codes, found


@Kernel
def _number(words: Array, zero: int, multiplier: int, slots: Array, seen: Array, codes: Array) -> int:
    """Give each row its value's code, from 1, and return how many codes there are; -1 if `seen` cannot hold them."""
    shift, last, found = 64 - highest_bit(len(slots)), len(slots) - 1, 1
    for row in range(len(words)):
        word = 0 if words[row] == zero else words[row]
        mixed = word * multiplier
        slot = (mixed ^ mixed >> 32) * multiplier >> shift & last
        code = slots[unsigned(slot)]
        while seen[unsigned(code)] != word or not code:
            if code:
                slot = slot + 1 & last
            elif found == len(seen):
                return -1
            else:
                slots[unsigned(slot)], seen[unsigned(found)] = found, word
                found += 1
            code = slots[unsigned(slot)]
        codes[row] = code
    return found


@jitable
def _begin(counts: Array, values: Array) -> int:
    return 0


@jitable
def _change(counts: Array, total: int, code: int, sign: int) -> int:
    old = int(counts[unsigned(code)])
    counts[unsigned(code)] = old + sign
    return total + (old == 0) if sign > 0 else total - (old == 1)


@jitable
def _read(counts: Array, total: int, values: Array, count: int, newest: int, out: Array, i: int) -> int:
    out[i] = total
    return total


_sweep = Sweep(_begin, _change, _read)
