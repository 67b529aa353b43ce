"""Two stacks over any windows that move forwards, in Python or as a scalar kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from twostack.aggregate import Aggregate
from twostack.batch.results import blank
from twostack.batch.windows import Ranges
from twostack.column import Array, Column
from twostack.jit.fold import FAULTED, NativeFold, PythonFold
from twostack.jit.kernel import Kernel, read_only


@Kernel
def sweep(fold: Any, rows: Any, start: Any, line: Any, end: Any, least: float, stack: Any, out: Any) -> int:
    """`stack[k]` is the fold of the k rows before the line, and `back` that of the rows from the line to `pushed`."""
    status, flipped, pushed, back = 0, -1, 0, fold.empty()
    for i in range(len(start)):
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
        status |= fold.write(out, i, fold.combine(fold.load(stack, flipped - start[i]), back), least)
    return status


class FaultError(Exception):
    """Compiled code met something that only Python gets right, such as an integer beyond 64 bits."""


def kernel_arrays(columns: Sequence[Column]) -> tuple[Array, ...]:
    """Flat columns as a compiled fold reads them: their values, then their flags. It copies only what it must."""
    arrays = []
    for column in columns:
        values = column.values
        if values.dtype.char in "egLQO" or not values.dtype.isnative:
            values = _machine_numbers(column)
        arrays.append(values)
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


def _deepest(ranges: Ranges) -> int:
    return int((ranges.line - ranges.start).max()) + 1


@dataclass
class PythonSweep:
    aggregate: Aggregate[Any, Any, Any]
    skipna: bool
    least: float

    def __call__(self, columns: Sequence[Column], ranges: Ranges) -> list[Column]:
        out, rows = np.empty(len(ranges.start), object), python_rows(columns, self.aggregate.numbered)
        start, line, end = (edge.tolist() for edge in ranges)
        sweep.python(
            PythonFold(self.aggregate, self.skipna), rows, start, line, end, self.least, [None] * _deepest(ranges), out
        )
        return [Column(out)]


@dataclass
class NativeSweep:
    fold: NativeFold
    least: float
    dtype: Any
    flagged: bool

    def __call__(self, columns: Sequence[Column], ranges: Ranges) -> list[Column]:
        out, stack = (
            blank(len(ranges.start), self.dtype, flagged=self.flagged),
            np.empty(_deepest(ranges) * self.fold.words),
        )
        if sweep.native(self.fold, kernel_arrays(columns), *ranges, self.least, stack, kernel_outputs(out)) & FAULTED:
            raise FaultError
        return [out]
