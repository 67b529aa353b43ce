"""Two stacks over any windows that move forwards, in Python or compiled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from twostack.aggregate import Aggregate
from twostack.batch import tree
from twostack.batch.results import blank
from twostack.batch.windows import Ranges, Scattered
from twostack.column import Array, Column
from twostack.jit.fold import NativeFold, PythonFold
from twostack.jit.kernel import Kernel, read_only

_MACHINE_TYPES = frozenset(map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "f4", "f8"]))

HELD = 128
"""The stacks move a row at a time, but this many results at once are put together from their tops, in lanes."""


@Kernel
def sweep(fold: Any, rows: Any, start: Any, line: Any, end: Any, least: float, stack: Any, tops: Any, out: Any) -> bool:
    """`stack[k]` is the fold of the k rows before the line, and `back` that of the rows from the line to `pushed`."""
    faulted, flipped, pushed, back = False, -1, 0, fold.empty()
    for first in range(0, len(start), HELD):
        stop = min(first + HELD, len(start))
        for i in range(first, stop):
            if line[i] != flipped:
                flipped = pushed = line[i]
                front = back = fold.empty()
                fold.store(stack, 0, front)
                for k in range(1, flipped - start[i] + 1):
                    front = fold.combine(fold.read(rows, flipped - k), front)
                    fold.store(stack, k, front)
            while pushed < end[i]:
                back = fold.combine(back, fold.read(rows, pushed))
                pushed += 1
            fold.hold(tops, i - first, fold.load(stack, flipped - start[i]), back)
        faulted |= fold.write_held(out, first, stop, tops, least)
    return faulted


class FaultError(Exception):
    """Compiled code met something that only Python gets right, such as an integer beyond 64 bits."""


def kernel_arrays(columns: Sequence[Column]) -> tuple[Array, ...]:
    """Flat columns as a compiled fold reads them: their values, then their flags. It copies only what it must."""
    arrays = [_machine_numbers(c) if c.values.dtype not in _MACHINE_TYPES else c.values for c in columns]
    arrays += [column.missing for column in columns if column.missing is not None]
    return tuple(
        [read_only(each if each.flags.c_contiguous and each.flags.aligned else each.copy()) for each in arrays]
    )


def _machine_numbers(column: Column) -> Array:
    values = column.values if column.missing is None else np.where(column.missing, False, column.values)
    if values.dtype.kind in "uO" and len(values) and not -(2**63) <= values.min() <= values.max() < 2**63:
        raise FaultError
    return values.astype(column.kind)


def kernel_outputs(results: Column) -> tuple[Array, ...]:
    return (results.values,) if results.missing is None else (results.values, results.missing)


def python_rows(columns: Sequence[Column], numbered: bool) -> list[Any]:
    """Flat columns as an aggregate's values, None for a row that lacks any. If `numbered`, the last holds numbers."""
    lists = [column.to_list() for column in columns]
    numbers = lists.pop() if numbered else []
    rows = (
        lists[0]
        if len(lists) == 1
        else [None if any(x is None for x in row) else row for row in zip(*lists, strict=True)]
    )
    return [None if row is None else (row, n) for row, n in zip(rows, numbers, strict=True)] if numbered else rows


def _kernel(ranges: Ranges) -> Kernel[..., bool]:
    return tree.climb if isinstance(ranges, Scattered) else sweep


def _deepest(ranges: Ranges) -> int:
    return tree.depth(ranges) if isinstance(ranges, Scattered) else int((ranges.line - ranges.start).max()) + 1


@dataclass
class PythonSweep:
    aggregate: Aggregate[Any, Any, Any]
    skipna: bool
    least: float

    def __call__(self, columns: Sequence[Column], ranges: Ranges) -> list[Column]:
        out, rows = np.empty(len(ranges.start), object), python_rows(columns, self.aggregate.numbered)
        start, line, end = (edge.tolist() for edge in ranges)
        fold, stack = PythonFold(self.aggregate, self.skipna), [None] * _deepest(ranges)
        _kernel(ranges).python(fold, rows, start, line, end, self.least, stack, [None] * HELD, out)
        return [Column(out)]


@dataclass
class NativeSweep:
    fold: NativeFold
    least: float
    dtype: Any
    flagged: bool

    def __call__(self, columns: Sequence[Column], ranges: Ranges) -> list[Column]:
        fold, out = self.fold, blank(len(ranges.start), self.dtype, flagged=self.flagged)
        stack, tops = np.empty(_deepest(ranges) * fold.words), np.zeros(2 * HELD * fold.words)
        if _kernel(ranges).native(fold, kernel_arrays(columns), *ranges, self.least, stack, tops, kernel_outputs(out)):
            raise FaultError
        return [out]
