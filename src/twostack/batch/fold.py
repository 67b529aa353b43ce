"""Two stacks over any windows of some columns, in Python or compiled."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from twostack.aggregate import Aggregate
from twostack.aggregates.sums import Mean, Sum
from twostack.batch import intervals
from twostack.batch.bounds.intervals import Coarse
from twostack.batch.bounds.rows import Ranges
from twostack.compiler.tracing.memo import traced
from twostack.compiler.tracing.program import Program
from twostack.compiler.tracing.states import from_fields, to_fields
from twostack.counted import Counted
from twostack.data.column import Array, Column, Indices, objects
from twostack.query.results import blank
from twostack.stacks import NO_LINE, total

_MACHINE_TYPES = frozenset(map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "f4", "f8"]))
_FEW_ROWS = 100_000


class FaultError(Exception):
    """Compiled code met something that only Python gets right, such as an integer beyond 64 bits."""


def _fits(column: Column) -> bool:
    if column.values.dtype in _MACHINE_TYPES or column.values.dtype.kind not in "uO":
        return True
    values = column.values if column.missing is None else column.values[~column.missing]
    return bool(values.min(initial=0) >= -(2**63) and values.max(initial=0) < 2**63)


def _machine_numbers(column: Column, kind: type) -> Array:
    if column.values.dtype in _MACHINE_TYPES:
        return column.values
    if not _fits(column):
        raise FaultError
    values = column.values if column.missing is None else np.where(column.missing, False, column.values)
    return values.astype(kind)


def kernel_outputs(results: Sequence[Column]) -> list[Array]:
    return [array for each in results for array in (each.values, each.missing) if array is not None]


def python_rows(columns: Sequence[Column], tags: int = 0) -> list[Any]:
    """Flat columns as an aggregate's values, None for a row that lacks any. The last few hold `tags`."""
    lists = [column.to_list() for column in columns]
    lists, tagged = lists[: len(lists) - tags], lists[len(lists) - tags :]
    rows = (
        lists[0]
        if len(lists) == 1
        else [None if any(x is None for x in row) else row for row in zip(*lists, strict=True)]
    )
    return [None if each[0] is None else each for each in zip(rows, *tagged, strict=True)] if tags else rows


@dataclass
class PythonFold:
    aggregate: Aggregate[Any, Any, Any]
    skipna: bool
    least: float

    def __call__(self, columns: Sequence[Column], ranges: Ranges) -> list[Column]:
        counted, rows = Counted(self.aggregate, self.skipna), python_rows(columns, len(self.aggregate.tags))
        stack, marks = [None] * len(rows), [0, NO_LINE, 0]
        plain = (total(counted, rows, stack, marks, *at) for at in zip(*map(np.ndarray.tolist, ranges), strict=True))
        states = intervals.totals(counted, rows, ranges) if isinstance(ranges, Coarse) else plain
        return [Column(objects([counted.finalize(state, self.least) for state in states]))]


@cache
def _plain_sums() -> dict[Program | str, str]:
    return {traced(each, (float,), True).program: name for name, each in [("sum", Sum()), ("mean", Mean())]}


@dataclass
class CompiledFold:
    program: Program
    least: float
    dtypes: Sequence[Any]
    flagged: Sequence[bool]
    """For each of the program's results, whether it has flags for the missing ones."""
    _sweeps: dict[Any, tuple[Any, Array, int, int]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def adds_up(self) -> str | None:
        """Its name if it is just the sum or the mean of floats, which `running` may then do."""
        return _plain_sums().get(self.program) if self.program.fields == (float,) * 3 else None

    @cached_property
    def effort(self) -> int:
        """About how many operations a row takes in lanes."""
        return 5 if self.adds_up else len(self.program.combine.nodes)

    def takes(self, columns: Sequence[Column]) -> bool:
        """Whether all their values are machine numbers."""
        return all(map(_fits, columns))

    def arrays(self, columns: Sequence[Column]) -> list[Array]:
        """Columns as its loops read them: their values, then their flags. It copies only what it must."""
        flags = [column.missing for column in columns if column.missing is not None]
        return [*map(np.ascontiguousarray, [*map(_machine_numbers, columns, self.program.kinds), *flags])]

    def room(self, count: int, *, all_missing: bool = False) -> list[Column]:
        pairs = zip(self.dtypes, self.flagged, strict=True)
        return [blank(count, dtype, flagged=flagged, all_missing=all_missing) for dtype, flagged in pairs]

    def onward(
        self, past: Any, newest: Any, columns: Sequence[Column], ends: Indices
    ) -> tuple[list[Column], Any] | None:
        """The results of `combine(past, newest)` as `newest` takes the rows up to each end, and what it becomes.

        The states are Python's, so the program must be whole. The last column flags the results that faulted. It
        returns None if Python must do it all.
        """
        older, newer = to_fields(self.program, past), to_fields(self.program, newest)
        if older is None or newer is None or not self.takes(columns):
            return None
        ranges = Coarse(zeros := np.zeros(len(ends), np.int64), zeros, ends).among(zeros[:1])
        out, fields = self._by_intervals(columns, ranges, older, newer)
        return None if (state := from_fields(self.program, fields)) is None else (out, state)

    def _by_intervals(
        self, columns: Sequence[Column], ranges: Coarse, *carried: Sequence[Any]
    ) -> tuple[list[Column], list[Any]]:
        out = [*self.room(len(ranges.end)), Column(np.empty(len(ranges.end), bool))]
        return out, intervals.sweep(self.program, self.least, self.arrays(columns), out, ranges, carried)

    def _sweep_for(self, arrays: Sequence[Array]) -> tuple[Any, Array, int, int]:
        """Its loop for arrays like these, its parameters, the results that it may overrun by, and its tops' words."""
        if (types := tuple([array.dtype for array in arrays])) not in self._sweeps:
            from twostack.compiler.llvm import loops

            loop = loops.sweep_loop(self.program.general, loops.storage_of(arrays, self.room(0)))
            tops = 2 * loops.HELD * len(self.program.fields)
            self._sweeps[types] = loop, loops.parameters_of(self.program, self.least), loops.LANES, tops
        return self._sweeps[types]

    def __call__(self, columns: Sequence[Column], ranges: Ranges) -> list[Column]:
        """The results, and then a column that flags those which faulted."""
        if isinstance(ranges, Coarse):
            return self._by_intervals(columns, ranges)[0]
        count, arrays = len(ranges.start), self.arrays(columns)
        loop, parameters, overrun, tops = self._sweep_for(arrays)
        written: list[Array] = []

        def padded(dtype: Any) -> Array:
            written.append(np.empty(count + overrun, dtype))
            return written[-1][:count]

        pairs = zip(self.dtypes, self.flagged, strict=True)
        out = [Column(padded(dtype), padded(bool) if flagged else None) for dtype, flagged in pairs]
        # No front has more rows than there are. If they are many, it is worth finding the deepest.
        depth = len(arrays[0]) if len(arrays[0]) <= _FEW_ROWS else int((ranges.line - ranges.start).max())
        own = np.empty(len(self.program.fields) * (depth + 1)), np.zeros(tops), *map(np.ascontiguousarray, ranges)
        loop.call((parameters, *arrays, *written, *own, faults := np.empty(count + overrun, bool)), count)
        return [*out, Column(faults[:count])]
