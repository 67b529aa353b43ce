"""Numbering the distinct values of a key, so that rows can be grouped by counting."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from twostack.batch.sorting import CODE_TYPES, Groups, in_order
from twostack.compiler.kernel import Kernel, read_only
from twostack.compiler.policy import is_warm
from twostack.data.column import Array, Column, Flags, Indices, is_missing

_FEW = 1 << 12
_NEVER_MISSING = str, int


def group_values(column: Column, jit: bool) -> Groups:
    """Equal values share a code, and so do the missing ones."""
    values = column.values
    if values.dtype.kind in "OT":
        return group_objects(column.to_list())
    if values.dtype.kind in "biu":
        return with_missing(_group_integers(values, jit), column.missing)
    if values.dtype.kind == "f":
        values = values.astype(np.float64, copy=False) + 0.0  # -0.0 equals 0.0
    return with_missing(_group_bits(values, jit), column.absent())


def group_objects(items: Sequence[Any]) -> Groups:
    """The same for any hashable objects."""
    firsts: dict[Any, int] = {}
    first_rows = np.fromiter(map(firsts.setdefault, items, count()), np.int64, len(items))
    numbers = np.empty(len(items), np.int64)
    numbers[np.fromiter(firsts.values(), np.int64, len(firsts))] = np.arange(len(firsts))
    numbers[[row for key, row in firsts.items() if type(key) not in _NEVER_MISSING and is_missing(key)]] = len(firsts)
    return Groups(numbers.take(first_rows), len(firsts) + 1)


def with_missing(groups: Groups, missing: Flags | None) -> Groups:
    if missing is None:
        return groups
    return Groups(np.where(missing, np.int64(groups.limit), groups.codes), groups.limit + 1)


def group_together(keys: Sequence[Groups], jit: bool) -> Groups:
    """The groups of several keys at once."""
    groups = keys[0]
    for codes, limit in keys[1:]:
        groups = _group_integers(groups.codes.astype(np.int64, copy=False) * limit + codes, jit)
    return groups


def members(groups: Groups) -> Indices:
    """A row of each group; -1 for a code that does not occur."""
    rows = np.full(groups.limit, -1)
    rows[groups.codes] = np.arange(len(groups.codes))
    return rows


def _group_integers(values: Array, jit: bool) -> Groups:
    """Integers that are close together are their own codes."""
    if not len(values):
        return Groups(np.empty(0, np.int64), 1)
    most = max(_FEW, len(values) // 4)
    if found := in_order(values, most, jit):
        return found
    low, high = int(values.min()), int(values.max())
    if low >= 0 and high < most and values.dtype in CODE_TYPES:
        return Groups(values, high + 1)
    if high - low < most:
        return Groups(np.subtract(values, values.dtype.type(low), dtype=np.int64, casting="unsafe"), high - low + 1)
    return _group_bits(values, jit)


@Kernel
def _number(words: Array, slots: Array, distinct: Array, found: int, codes: Array) -> tuple[int, int]:
    """Code each row of words by its place in `distinct`, until that is full. Returns the rows done and the codes found.

    `slots` is a hash table of those places, with linear probing.
    """
    width, mask = words.shape[1], np.uint64(len(slots) - 1)
    for row in range(len(words)):
        mixed = np.uint64(0)
        for k in range(width):
            mixed = (mixed ^ np.uint64(words[row, k])) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        slot = mixed * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(32) & mask
        while slots[slot] >= 0:
            differs = False
            for k in range(width):
                differs |= distinct[np.uint64(slots[slot]), k] != words[row, k]
            if not differs:
                break
            slot = (slot + np.uint64(1)) & mask
        if slots[slot] < 0:
            if found == len(distinct):
                return row, found
            slots[slot] = found
            for k in range(width):
                distinct[found, k] = words[row, k]
            found += 1
        codes[row] = slots[slot]
    return len(words), found


def _group_bits(values: Array, jit: bool) -> Groups:
    """Values of a fixed size that are equal when their bytes are."""
    if values.itemsize % 4 or not (jit and is_warm(len(values))):
        unique, inverse = np.unique(values, return_inverse=True)
        return Groups(inverse, len(unique) + 1)
    word = np.dtype(np.uint32 if values.itemsize % 8 else np.uint64)
    words = read_only(np.ascontiguousarray(values).view(word).reshape(len(values), values.itemsize // word.itemsize))
    codes, known, done, room = np.empty(len(words), np.int32), words[:0], 0, _FEW
    while True:
        slots, distinct = np.full(4 * room, -1, np.int32), np.empty((room, words.shape[1]), word)
        _number.native(known, slots, distinct, 0, np.empty(len(known), np.int32))
        rows, found = _number.native(words[done:], slots, distinct, len(known), codes[done:])
        if (done := done + rows) == len(words):
            return Groups(codes, found + 1)
        known, room = read_only(distinct), room * 4
