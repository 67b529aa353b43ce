"""Folding windows that have a resolution, in the order of operations of `window.py`: in Python, and compiled."""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np

from twostack.batch.bounds.intervals import Coarse
from twostack.compiler.tracing.program import Program
from twostack.counted import Counted
from twostack.data.column import Array, Column
from twostack.stacks import NO_LINE, total


class Stacked:
    """What `stacks.total` needs to take intervals for rows. It reads the number of one, and `whole` gives its state."""

    def __init__(self, counted: Counted, whole: Any) -> None:
        self.empty, self.combine, self.unit = counted.empty, counted.combine, whole

    def past(self, stack: Any, marks: list[int], first: int, line: int, last: int) -> Any:
        """The state of the intervals `first:last`."""
        if first == last:
            return self.empty()
        return total(self, range(last), stack, marks, first, min(max(line, first), last), last)  # type: ignore[arg-type]


def totals(counted: Counted, rows: list[Any], ranges: Coarse) -> Iterator[Any]:
    """The state of each window."""
    cuts = ranges.cuts.tolist()

    def onward(state: Any, low: int, high: int) -> Any:
        return reduce(counted.combine, map(counted.unit, rows[low:high]), state)

    stacked = Stacked(counted, cache(lambda k: onward(counted.empty(), cuts[k], cuts[k + 1])))
    firsts, lines, beyond = (ranges.cuts.searchsorted(edge) for edge in ranges)
    spans = zip(firsts.tolist(), lines.tolist(), np.maximum(beyond - 1, firsts).tolist(), strict=True)
    stack, marks, seen, pushed = [None] * len(cuts), [0, NO_LINE, 0], (-1, -1, -1), 0
    for span, end in zip(spans, ranges.end.tolist(), strict=True):
        if span[2] != seen[2]:
            newest, pushed = counted.empty(), cuts[span[2]]
        if span != seen:
            past, seen = stacked.past(stack, marks, *span), span
        newest, pushed = onward(newest, pushed, end), end
        yield counted.combine(past, newest)


def sweep(
    program: Program,
    least: float,
    arrays: Sequence[Array],
    out: Sequence[Column],
    ranges: Coarse,
    carried: Sequence[Sequence[Any]],
) -> list[Any]:
    """Write each window's results to `out`, whose last column flags those that faulted.

    It may go on from the `carried` fields of `past` and `newest`, and it returns those of `newest`.
    """
    from twostack.compiler.llvm import intervals, loops

    states = intervals.to_records(program, *carried or [program.empty] * 2)
    stack, wholes = np.empty((2, len(ranges.cuts) * len(program.fields)))
    own = stack, wholes, states, ranges.cuts, *map(np.ascontiguousarray, ranges), out[-1].values
    results = [array for each in out[:-1] for array in (each.values, each.missing) if array is not None]
    loop = intervals.intervals_loop(program.general, loops.storage_of(arrays, out[:-1]))
    loop.call((loops.parameters_of(program, least), *arrays, *results, *own), len(ranges.start))
    return intervals.last_record(program, states)
