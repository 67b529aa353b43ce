"""A sorted multiset of words: a B+ tree that counts, with every search of a node a few vector instructions.

A *tree* is two words: its root, or 0, and how many distinct keys it holds. A leaf has keys, and beside each the count
of those up to it. In an inner node, a key is at least any under that child and less than any under the next, and the
count is of all under the children so far. Unused keys, and the last of an inner node, are the highest word; unused
counts are the node's total. A node goes when it is empty.
"""

import ctypes
from typing import Any

import numpy as np

from twostack.compiler.kernel import jitable
from twostack.compiler.numba.vectors import LENGTH, count_below, splice
from twostack.compiler.numba.words import allocate, require, words

FAN = LENGTH
HIGHEST = 2**63 - 1
ROOT, DISTINCT = range(2)

# A node, whose arrays begin on multiples of ALIGNMENT bytes. SIZE also links a pool's free nodes.
# The words on both sides of the keys are always the highest, and those before the counts and after MOST are 0.
_SIZE, _IS_INNER, _KEYS, _ALIGNMENT = 0, 1, 4, 32
_COUNTS = _KEYS + FAN + 4
_CHILDREN = _COUNTS + FAN
_MOST = _CHILDREN + FAN  # for each child, how often its commonest key occurs
_WORDS = _CHILDREN + 1, _MOST + FAN + 1
# A pool: its newest allocation, which begins with the address of the one before; whether it keeps MOST; its free leaves
# and inner nodes; the two keys beside the last that was pushed or popped (or the highest word, for one in another
# leaf); and the path from the root to that key's leaf, whose length is 0 if the leaf is gone.
_NEWEST, _KEEPS_MOST, _FREE, _BESIDE, _PATH_LENGTH, _PATH, _DEPTH = 0, 1, 2, 4, 6, 7, 32

_release = ctypes.PYFUNCTYPE(None, ctypes.c_int64)(("PyMem_RawFree", ctypes.pythonapi))


class Pool:
    """The nodes of some trees, which are freed with it."""

    def __init__(self, keeps_most: bool) -> None:
        self.words = np.zeros(_PATH + 2 * _DEPTH, np.int64)
        self.words[_KEEPS_MOST] = keeps_most

    def __del__(self, release: Any = _release, word_at: Any = ctypes.c_int64.from_address) -> None:
        node = int(self.words[0]) if hasattr(self, "words") else 0
        while node:
            node, _ = word_at(node).value, release(node)


@jitable
def _new(pool: Any, is_inner: int) -> Any:
    """An empty node; 0 if memory ran out."""
    node = pool[_FREE + is_inner]
    if node:
        pool[_FREE + is_inner] = words(node)[_SIZE]
    else:
        memory = allocate(8 * _WORDS[is_inner] + _ALIGNMENT)
        if not memory:
            return 0
        words(memory)[0], pool[_NEWEST] = pool[_NEWEST], memory
        node = memory + _ALIGNMENT & -_ALIGNMENT
    n = words(node)
    n[_SIZE], n[_IS_INNER], n[_KEYS - 1], n[_KEYS + FAN], n[_COUNTS - 1] = 0, is_inner, HIGHEST, HIGHEST, 0
    for k in range(FAN):
        n[_KEYS + k], n[_COUNTS + k] = HIGHEST, 0
    for k in range((FAN + 1) * is_inner):
        n[_MOST + k] = 0
    return node


@jitable
def _free(pool: Any, node: int) -> None:
    free = _FREE + words(node)[_IS_INNER]
    words(node)[_SIZE], pool[free] = pool[free], node


@jitable
def _count(n: Any, i: int, change: int) -> None:
    splice(n, _COUNTS, i, 0, change)


@jitable
def _add(n: Any, i: int, key: int, times: int, is_new: int) -> None:
    """Count a key at a place, where it is already unless it `is_new`. Branching on that would often be mispredicted."""
    require(0 <= i < n[_SIZE] + is_new <= FAN)
    splice(n, _KEYS, i, -is_new, 0)
    splice(n, _COUNTS, i, -is_new, times)
    n[_KEYS + i], n[_SIZE] = key, n[_SIZE] + is_new


@jitable
def _take(n: Any, i: int, times: int, is_last: int) -> None:
    """The reverse."""
    require(0 <= i < n[_SIZE])
    total = n[_COUNTS + FAN - 1] - times
    splice(n, _KEYS, i, is_last, 0)
    splice(n, _COUNTS, i, is_last, -times)
    n[_COUNTS + FAN - 1], n[_SIZE] = total, n[_SIZE] - is_last


@jitable
def _most(n: Any) -> int:
    most = 0
    if n[_IS_INNER]:
        for k in range(FAN):
            most = max(most, n[_MOST + k])
    else:
        for k in range(FAN):
            most = max(most, n[_COUNTS + k] - n[_COUNTS + k - 1])
    return most


@jitable
def _split(pool: Any, node: int, i: int) -> bool:
    """Halve a full child."""
    n, half = words(node), FAN // 2
    left = words(n[_CHILDREN + i])
    new = _new(pool, left[_IS_INNER])
    if not new:
        return False
    right, kept, total = words(new), left[_COUNTS + half - 1], left[_COUNTS + FAN - 1]
    for k in range(half):
        right[_KEYS + k], left[_KEYS + half + k] = left[_KEYS + half + k], HIGHEST
        right[_COUNTS + k], right[_COUNTS + half + k] = left[_COUNTS + half + k] - kept, total - kept
        left[_COUNTS + half + k] = kept
    left[_SIZE] = right[_SIZE] = half
    _add(n, i, left[_KEYS + half - 1], 0, 1)
    splice(n, _CHILDREN, i + 1, -1, 0)
    splice(n, _MOST, i + 1, -1, 0)
    n[_CHILDREN + i + 1] = new
    n[_COUNTS + i] += kept
    if left[_IS_INNER]:
        left[_KEYS + half - 1] = HIGHEST
        for k in range(half):
            right[_CHILDREN + k] = left[_CHILDREN + half + k]
            right[_MOST + k], left[_MOST + half + k] = left[_MOST + half + k], 0
    n[_MOST + i], n[_MOST + i + 1] = _most(left), _most(right)
    return True


@jitable
def _mend_most(pool: Any, depth: int) -> None:
    for level in range(depth * pool[_KEEPS_MOST] - 1, -1, -1):
        n, i = words(pool[_PATH + 2 * level]), pool[_PATH + 2 * level + 1]
        n[_MOST + i] = _most(words(n[_CHILDREN + i]))


@jitable
def push(pool: Any, tree: Any, key: int, times: int = 1) -> bool:
    """False if memory ran out, and then the tree is of no more use."""
    node, depth = tree[ROOT], 0
    if not node or words(node)[_SIZE] == FAN:
        root = _new(pool, 1 if node else 0)
        if not root:
            return False
        if node:
            words(root)[_SIZE], words(root)[_CHILDREN] = 1, node
            _count(words(root), 0, size_of(tree))
        node = tree[ROOT] = root
    while True:
        n = words(node)
        i = count_below(n, _KEYS, key)
        if not n[_IS_INNER]:
            break
        if words(n[_CHILDREN + i])[_SIZE] == FAN:
            if not _split(pool, node, i):
                return False
            i += key > n[_KEYS + i]
        _count(n, i, times)
        require(depth < _DEPTH)
        pool[_PATH + 2 * depth], pool[_PATH + 2 * depth + 1] = node, i
        node, depth = n[_CHILDREN + i], depth + 1
    is_new = int((i == n[_SIZE]) | (n[_KEYS + i] != key))
    pool[_BESIDE], pool[_BESIDE + 1], pool[_PATH_LENGTH] = n[_KEYS + i - 1], n[_KEYS + i], depth
    _add(n, i, key, times, is_new)
    tree[DISTINCT] += is_new
    _mend_most(pool, depth)
    return True


@jitable
def pop(pool: Any, tree: Any, key: int, times: int = 1) -> None:
    """Of a key that it holds at least so many times."""
    node, depth = tree[ROOT], 0
    while True:
        n = words(node)
        i = count_below(n, _KEYS, key)
        if not n[_IS_INNER]:
            break
        _count(n, i, -times)
        pool[_PATH + 2 * depth], pool[_PATH + 2 * depth + 1] = node, i
        node, depth = n[_CHILDREN + i], depth + 1
    require(i < n[_SIZE] and n[_KEYS + i] == key)
    is_last = int(n[_COUNTS + i] - n[_COUNTS + i - 1] == times)
    pool[_BESIDE], pool[_BESIDE + 1], pool[_PATH_LENGTH] = n[_KEYS + i - 1], n[_KEYS + i + 1], depth
    _take(n, i, times, is_last)
    tree[DISTINCT] -= is_last
    while not n[_SIZE]:
        _free(pool, node)
        pool[_PATH_LENGTH] = 0
        if not depth:
            tree[ROOT] = 0
            return
        depth -= 1
        node, i = pool[_PATH + 2 * depth], pool[_PATH + 2 * depth + 1]
        n = words(node)
        _take(n, i, 0, 1)
        splice(n, _CHILDREN, i, 1, 0)
        splice(n, _MOST, i, 1, 0)
        n[_KEYS + n[_SIZE] - 1] = HIGHEST
    _mend_most(pool, depth)
    while words(tree[ROOT])[_IS_INNER] and words(tree[ROOT])[_SIZE] == 1:
        node, tree[ROOT] = tree[ROOT], words(tree[ROOT])[_CHILDREN]
        _free(pool, node)


@jitable
def size_of(tree: Any) -> Any:
    return words(tree[ROOT])[_COUNTS + FAN - 1] if tree[ROOT] else 0


@jitable
def pair_at(tree: Any, index: int) -> tuple[int, int]:
    """The key at that place in sorted order, and the next; or the highest word, if the next is in another leaf."""
    require(0 <= index < size_of(tree))
    n = words(tree[ROOT])
    while True:
        i = count_below(n, _COUNTS, index + 1)
        if not n[_IS_INNER]:
            after = i + (n[_COUNTS + i] == index + 1)
            return n[_KEYS + i], n[_KEYS + after]
        index -= n[_COUNTS + i - 1]
        n = words(n[_CHILDREN + i])


@jitable
def key_at(tree: Any, index: int) -> int:
    return pair_at(tree, index)[0]


@jitable
def find(tree: Any, key: int) -> tuple[int, int]:
    """How many keys are less, and how many equal. The tree must not be empty."""
    n, less = words(tree[ROOT]), 0
    while True:
        i = count_below(n, _KEYS, key)
        less += n[_COUNTS + i - 1]
        if not n[_IS_INNER]:
            return less, n[_COUNTS + i] - n[_COUNTS + i - 1] if i < n[_SIZE] and n[_KEYS + i] == key else 0
        n = words(n[_CHILDREN + i])


@jitable
def neighbours(pool: Any, tree: Any, key: int, low: int, high: int) -> tuple[int, int]:
    """The next key below and above one that has just entered the tree, or left it.

    Where there is none from `low` to `high`, it gives any word beyond those.
    """
    below, above = pool[_BESIDE], pool[_BESIDE + 1]
    if (below == HIGHEST or above == HIGHEST) and pool[_PATH_LENGTH]:  # the parent's keys bound those of other leaves
        step = _PATH + 2 * (pool[_PATH_LENGTH] - 1)
        parent, i = words(pool[step]), pool[step + 1]
        below = low - 1 if below == HIGHEST and parent[_KEYS + i - 1] < low else below
        above = min(above, high + 1) if high <= parent[_KEYS + i] < HIGHEST else above
    if (below == HIGHEST or above == HIGHEST) and tree[ROOT]:
        less, equal = find(tree, key)
        if below == HIGHEST and less:
            below = key_at(tree, less - 1)
        if above == HIGHEST and less + equal < size_of(tree):
            above = key_at(tree, less + equal)
    return below, above


@jitable
def commonest(tree: Any) -> Any:
    """The lowest such key, in a tree that is not empty and whose pool keeps MOST."""
    n = words(tree[ROOT])
    most = _most(n)
    while n[_IS_INNER]:
        i = 0
        while n[_MOST + i] < most:
            i += 1
        n = words(n[_CHILDREN + i])
    i = 0
    while n[_COUNTS + i] - n[_COUNTS + i - 1] < most:
        i += 1
    return n[_KEYS + i]
