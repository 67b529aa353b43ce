"""A sorted multiset that can be indexed."""

from bisect import bisect_left, bisect_right, insort
from itertools import accumulate
from math import isqrt
from typing import Any

BLOCK = 512
"""Blocks split at twice this length, or twice the root of the size if that is more, which pays for indexing anew."""


class Ordered:
    """Sorted blocks of keys, with a Fenwick tree of their lengths. An operation takes O(log w) steps, amortized,
    and one `memmove` of a block, which costs no more than a few steps up to tens of millions of keys.

    No key in `_blocks[i]` is above `_fences[i]`, and none in the next block is below it.
    """

    __slots__ = ("_blocks", "_fences", "_tree", "size")

    def __init__(self, keys: list[Any]) -> None:
        keys = sorted(keys)
        self.size = len(keys)
        length = max(BLOCK, isqrt(len(keys)))
        self._index([keys[at : at + length] for at in range(0, len(keys) or 1, length)])

    def push(self, key: Any, /) -> None:
        at = bisect_left(self._fences, key)
        insort(self._blocks[at], key)
        self._resize(at, 1)

    def pop(self, key: Any, /) -> None:
        at = bisect_left(self._fences, key)
        while (place := bisect_left(block := self._blocks[at], key)) == len(block):
            at += 1  # a fence outlives the key that it was made from
        del block[place]
        self._resize(at, -1)

    def __getitem__(self, index: int) -> Any:
        tree, at = self._tree, 0
        step = 1 << len(tree).bit_length() >> 1
        while step:
            if at + step <= len(tree) and tree[at + step - 1] <= index:
                at += step
                index -= tree[at - 1]
            step >>= 1
        return self._blocks[at][index]

    def count_below(self, key: Any, *, inclusive: bool = False) -> int:
        bisect = bisect_right if inclusive else bisect_left
        at = bisect(self._fences, key)
        count = bisect(self._blocks[at], key)
        while at:
            count += self._tree[at - 1]
            at &= at - 1
        return count

    def _resize(self, at: int, change: int) -> None:
        self.size += change
        blocks, tree = self._blocks, self._tree
        block = blocks[at]
        if (half := len(block) // 2) >= BLOCK and half * half >= self.size:
            self._index([*blocks[:at], block[:half], block[half:], *blocks[at + 1 :]])
        elif tree and not block:
            self._index(blocks[:at] + blocks[at + 1 :])
        else:
            while at < len(tree):
                tree[at] += change
                at |= at + 1

    def _index(self, blocks: list[list[Any]]) -> None:
        self._blocks = blocks
        self._fences = [block[-1] for block in blocks[:-1]]
        before = [0, *accumulate(map(len, blocks))]
        self._tree = [before[at + 1] - before[at & (at + 1)] for at in range(len(blocks) - 1)]
