"""Two stacks over rows, for any windows. This is the definition, which `compiler.llvm` emits again as machine code.

The stacks share one array, with a state beside each row, and three marks say how much of it is filled in:

    FRONT <= i < LINE   stack[i] is the fold of the rows from i up to the line
    LINE <= i < BACK    stack[i] is the fold of the rows from the line to i
"""

from typing import Any

from twostack.compiler.kernel import jitable
from twostack.counted import Counted

FRONT, LINE, BACK = range(3)
NO_LINE = -1


def total(counted: Counted, rows: Any, stack: Any, marks: Any, start: int, line: int, end: int) -> Any:
    """The state of `rows[start:end]`, in the order of operations of `window.py`. If it raises, drop the marks."""
    first, stop = cover(marks, start, line, end)
    front = stack[first] if first < line else counted.empty()
    for row in range(first - 1, start - 1, -1):
        front = stack[row] = counted.combine(counted.unit(rows[row]), front)
    back = stack[stop - 1] if stop > line else counted.empty()
    for row in range(stop, end):
        back = stack[row] = counted.combine(back, counted.unit(rows[row]))
    return counted.combine(front, back)


@jitable
def cover(marks: Any, start: int, line: int, end: int) -> tuple[int, int]:
    """Move the marks out to a window's edges, and return which of its rows were folded already."""
    if marks[LINE] != line:  # the flip
        marks[FRONT] = marks[LINE] = marks[BACK] = line
    first, stop = max(marks[FRONT], start), min(marks[BACK], end)
    marks[FRONT], marks[BACK] = min(marks[FRONT], start), max(marks[BACK], end)
    return first, stop


@jitable
def any_line(marks: Any, start: int, end: int) -> int:
    """A line for an aggregate whose bits depend on none. Far from the newest row, it is out of a late row's way."""
    return marks[LINE] if start <= marks[LINE] <= end else (start + end) // 2


@jitable
def make_way(marks: Any, row: int) -> None:
    """Give up the folds that a late row spoils by coming in at this place."""
    if row < marks[LINE]:
        marks[LINE] = NO_LINE
    marks[BACK] = min(marks[BACK], row)


@jitable
def shift(marks: Any, by: int) -> None:
    """Follow rows and states that have moved."""
    if marks[LINE] != NO_LINE:
        marks[FRONT] += by
        marks[LINE] += by
        marks[BACK] += by
