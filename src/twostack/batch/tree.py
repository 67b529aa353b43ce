"""Windows with no grid, whose edges may move backwards.

Think of a binary tree over the rows. A window's *line* is its highest node: the place inside it that is a multiple of
the greatest power of two. Its result is still the fold from the line leftwards with the fold from the line rightwards,
and all the windows with one line share those two stacks. (This is a disjoint sparse table, built only where it is
read.) Taken in order of line, any windows cost O(log n) combines for each row, and one each.
"""

from typing import Any

import numpy as np

from twostack.batch.sorting import is_sorted
from twostack.batch.windows import Ranges, Scattered
from twostack.column import Indices
from twostack.jit.fold import FAULTED
from twostack.jit.kernel import Kernel


def tree_ranges(start: Indices, end: Indices, origin: Indices | int) -> Ranges:
    """The windows with their lines, in a tree that begins at the first row of their group."""
    before, stop = start - origin - 1, end - origin
    low_bits = np.frexp(before ^ stop)[1] - 1
    line: Any = np.where(before < 0, 0, stop >> low_bits << low_bits) + origin
    return (Ranges if is_sorted(start) and is_sorted(end) else Scattered)(start, line, end)


@Kernel
def climb(fold: Any, rows: Any, start: Any, line: Any, end: Any, least: float, stack: Any, _: Any, out: Any) -> bool:
    """`stack[2k]` is the fold of the k rows before the line, and `stack[2k + 1]` that of the k rows from it."""
    status, at, before, after = 0, -1, 0, 0
    fold.store(stack, 0, fold.empty())
    fold.store(stack, 1, fold.empty())
    for i in range(len(start)):
        if line[i] != at:
            at, before, after = line[i], 0, 0
        while before < at - start[i]:
            before += 1
            fold.store(stack, 2 * before, fold.combine(fold.read(rows, at - before), fold.load(stack, 2 * before - 2)))
        while after < end[i] - at:
            fold.store(stack, 2 * after + 3, fold.combine(fold.load(stack, 2 * after + 1), fold.read(rows, at + after)))
            after += 1
        front, back = fold.load(stack, 2 * (at - start[i])), fold.load(stack, 2 * (end[i] - at) + 1)
        status |= fold.write(out, i, fold.combine(front, back), least)
    return status & FAULTED != 0


def depth(ranges: Ranges) -> int:
    """How many states `climb` needs."""
    return 2 * int(max((ranges.line - ranges.start).max(), (ranges.end - ranges.line).max())) + 2
