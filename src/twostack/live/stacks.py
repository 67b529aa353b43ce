"""Two stacks over rows that can change, in Python or compiled. `window.py` gives the order of operations.

The stacks share one array, with a state beside each row, and three marks say how much of it is filled in:

    FRONT <= i < LINE   stack[i] is the fold of the rows from i up to the line
    LINE <= i < BACK    stack[i] is the fold of the rows from the line to i
"""

from typing import Any

from twostack.jit.kernel import jitable

FRONT, LINE, BACK = range(3)
NO_LINE = -1


@jitable
def total(fold: Any, rows: Any, stack: Any, marks: Any, start: int, line: int, end: int) -> Any:
    """The state of `rows[start:end]`. It folds only the rows that the marks do not cover."""
    if marks[LINE] != line:  # the flip
        marks[FRONT] = marks[LINE] = marks[BACK] = line
    first, stop = max(marks[FRONT], start), min(marks[BACK], end)
    front = fold.load(stack, first) if first < line else fold.empty()
    if first > start:
        for row in range(first - 1, start - 1, -1):
            front = fold.combine(fold.read(rows, row), front)
            fold.store(stack, row, front)
        marks[FRONT] = start
    back = fold.load(stack, stop - 1) if stop > line else fold.empty()
    if stop < end:
        for row in range(stop, end):
            back = fold.combine(back, fold.read(rows, row))
            fold.store(stack, row, back)
        marks[BACK] = end
    return fold.combine(front, back)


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
