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
from twostack.compiler.numba.words import allocate, move, require, words

FAN = 32
HIGHEST = 2**63 - 1
ROOT, DISTINCT = range(2)

# A node. MADE_BEFORE links all of a pool's nodes, and SIZE its free ones. The word before the counts is always 0.
_MADE_BEFORE, _SIZE, _IS_INNER, _KEYS = range(4)
_COUNTS = _KEYS + FAN + 1
_CHILDREN = _COUNTS + FAN
_MOST = _CHILDREN + FAN  # for each child, how often its commonest key occurs
_WORDS = _CHILDREN, _MOST + FAN
# A pool: its newest node, whether it keeps MOST, its free leaves and inner nodes, the two keys beside the last that was
# pushed or popped (or the highest word, for one in another leaf), and the last path from a root.
_NEWEST, _KEEPS_MOST, _FREE, _BESIDE, _PATH, _DEPTH = 0, 1, 2, 4, 6, 32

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
        node = allocate(8 * _WORDS[is_inner])
        if not node:
            return 0
        words(node)[_MADE_BEFORE], pool[_NEWEST] = pool[_NEWEST], node
    n = words(node)
    n[_SIZE], n[_IS_INNER], n[_COUNTS - 1] = 0, is_inner, 0
    for k in range(FAN):
        n[_KEYS + k], n[_COUNTS + k] = HIGHEST, 0
    for k in range(FAN * is_inner):
        n[_MOST + k] = 0
    return node


@jitable
def _free(pool: Any, node: int) -> None:
    free = _FREE + words(node)[_IS_INNER]
    words(node)[_SIZE], pool[free] = pool[free], node


@jitable
def _below(n: Any, array: int, limit: int) -> int:
    count = 0
    for k in range(FAN):
        count += n[array + k] < limit
    return count


@jitable
def _count(n: Any, i: int, change: int) -> None:
    for k in range(FAN):
        n[_COUNTS + k] += change if k >= i else 0


@jitable
def _shift(node: int, source: int, target: int) -> None:
    """Move the entries from `source` on by one place. An entry that comes in, or goes, has no count."""
    n = words(node)
    size = n[_SIZE]
    require(0 <= source <= size and 0 <= size + target - source <= FAN)
    move(node + 8 * (_KEYS + target), node + 8 * (_KEYS + source), 8 * (size - source))
    move(node + 8 * (_COUNTS + target - 1), node + 8 * (_COUNTS + source - 1), 8 * (size - source + 1))
    if n[_IS_INNER]:
        move(node + 8 * (_CHILDREN + target), node + 8 * (_CHILDREN + source), 8 * (size - source))
        move(node + 8 * (_MOST + target), node + 8 * (_MOST + source), 8 * (size - source))
    n[_SIZE] = size + target - source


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
    _shift(node, i, i + 1)
    n[_KEYS + i], n[_CHILDREN + i + 1] = left[_KEYS + half - 1], new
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
def _note_beside(pool: Any, n: Any, i: int) -> None:
    pool[_BESIDE], pool[_BESIDE + 1] = n[_KEYS + i - 1] if i else HIGHEST, n[_KEYS + i + 1] if i + 1 < FAN else HIGHEST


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
        i = _below(n, _KEYS, key)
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
    is_new = i == n[_SIZE] or n[_KEYS + i] != key
    if is_new:
        _shift(node, i, i + 1)
        n[_KEYS + i] = key
        tree[DISTINCT] += 1
        _note_beside(pool, n, i)
    _count(n, i, times)
    _mend_most(pool, depth)
    return True


@jitable
def pop(pool: Any, tree: Any, key: int, times: int = 1) -> None:
    """Of a key that it holds at least so many times."""
    node, depth = tree[ROOT], 0
    while True:
        n = words(node)
        i = _below(n, _KEYS, key)
        is_last = n[_COUNTS + i] - n[_COUNTS + i - 1] == times
        _count(n, i, -times)
        if not n[_IS_INNER]:
            break
        pool[_PATH + 2 * depth], pool[_PATH + 2 * depth + 1] = node, i
        node, depth = n[_CHILDREN + i], depth + 1
    require(i < n[_SIZE] and n[_KEYS + i] == key)
    if is_last:
        tree[DISTINCT] -= 1
        _note_beside(pool, n, i)
        while n[_SIZE] == 1:
            _free(pool, node)
            if not depth:
                tree[ROOT] = 0
                return
            depth -= 1
            node, i = pool[_PATH + 2 * depth], pool[_PATH + 2 * depth + 1]
            n = words(node)
        _shift(node, i + 1, i)
        n[_KEYS + n[_SIZE]] = HIGHEST
        if n[_IS_INNER]:
            n[_KEYS + n[_SIZE] - 1], n[_MOST + n[_SIZE]] = HIGHEST, 0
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
        i = _below(n, _COUNTS, index + 1)
        if not n[_IS_INNER]:
            after = i + (n[_COUNTS + i] == index + 1)
            return n[_KEYS + i], n[_KEYS + after] if after < FAN else HIGHEST
        index -= n[_COUNTS + i - 1]
        n = words(n[_CHILDREN + i])


@jitable
def key_at(tree: Any, index: int) -> int:
    return pair_at(tree, index)[0]


@jitable
def find(tree: Any, key: int) -> tuple[int, int, Any, int]:
    """How many keys are less, and how many equal; then the leaf and the place for it. The tree must not be empty."""
    n, less = words(tree[ROOT]), 0
    while True:
        i = _below(n, _KEYS, key)
        less += n[_COUNTS + i - 1]
        if not n[_IS_INNER]:
            return less, n[_COUNTS + i] - n[_COUNTS + i - 1] if i < n[_SIZE] and n[_KEYS + i] == key else 0, n, i
        n = words(n[_CHILDREN + i])


@jitable
def neighbours(pool: Any, tree: Any, key: int, none: int) -> tuple[int, int]:
    """The next key below and above one that has just entered the tree, or left it."""
    below, above = pool[_BESIDE], pool[_BESIDE + 1]
    if below == HIGHEST or above == HIGHEST:
        if not tree[ROOT]:
            return none, none
        less, equal, _, _ = find(tree, key)
        if below == HIGHEST:
            below = key_at(tree, less - 1) if less else none
        if above == HIGHEST:
            above = key_at(tree, less + equal) if less + equal < size_of(tree) else none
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
