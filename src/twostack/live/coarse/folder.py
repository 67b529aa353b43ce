"""The rows of one interval, and folding them: in Python, or compiled where there are enough to repay a call."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from copy import copy
from functools import cached_property, reduce
from typing import Any

import numpy as np

from twostack.aggregate import TIME
from twostack.aggregates import resolve
from twostack.batch import intervals
from twostack.batch.bounds.intervals import Coarse, Intervals
from twostack.batch.bounds.times import HIGHEST
from twostack.batch.fold import CompiledFold, FaultError, python_rows
from twostack.compiler import policy
from twostack.compiler.tracing.admission import Admission
from twostack.compiler.tracing.memo import trace_admitted
from twostack.compiler.tracing.program import Program
from twostack.compiler.tracing.states import from_fields, to_fields
from twostack.counted import Counted
from twostack.data.column import Array, Column, Indices
from twostack.data.kinds import NUMBERS
from twostack.data.ticks import slack
from twostack.live.lowered import Lowered
from twostack.live.values import to_columns
from twostack.structures import Slider

FEW_ROWS = 16
"""Python takes as many events, or folds twice as many rows, in the time of a compiled call."""
LEAP = 4096
"""The most rows from one remembered fold to the next, if they are compiled. In Python, it is a few."""

_ONE_INTERVAL = np.array([0, HIGHEST])


class _Forever(Intervals):
    """The single interval of an expanding window."""

    def of(self, time: Any, offset: int = 0) -> Any:
        return time * 0

    line = of  # type: ignore[assignment]


class Open:
    """An interval that may yet get rows: the state of its settled ones, if any, and the rest as they came.

    `states[k]` is the fold as far as `counts[k]` of those rows. Times are held as `offsets` from an `origin`.
    """

    __slots__ = ("base", "counts", "events", "offsets", "origin", "rows", "states")

    def __init__(self, folder: "Folder", origin: int, base: Any = None) -> None:
        self.origin, self.base, self.rows = origin, base, folder.stored([])
        self.offsets, self.events = array("q"), array("q")
        self.counts, self.states = [0], [folder.counted.empty() if base is None else base]

    def before(self, position: Any) -> int:
        """How many of its rows are."""
        return bisect_left(self.offsets, position - self.origin)

    def forget_after(self, count: int) -> None:
        if self.counts[-1] > count:
            kept = bisect_right(self.counts, count)
            del self.counts[kept:], self.states[kept:]

    def remember(self, count: int, state: Any) -> None:
        at = bisect_left(self.counts, count)
        if self.counts[at : at + 1] != [count]:
            first = at - (at > 1 and count - self.counts[at - 2] <= FEW_ROWS)
            self.counts[first:at], self.states[first:at] = [count], [state]

    def state(self, folder: "Folder", count: int) -> Any:
        """The fold as far as so many rows."""
        at = bisect_right(self.counts, count) - 1
        done, state = self.counts[at], self.states[at]
        while done < count:
            stop, ran = min(count, done + LEAP), None
            if stop - done > 2 * FEW_ROWS and folder.is_compiled:
                ran = folder.run(
                    folder.counted.empty(), state, self.columns(folder, done, stop), np.array([stop - done])
                )
            if ran:
                state = ran[1]
            else:
                stop = min(count, done + FEW_ROWS)
                state = reduce(folder.counted.combine, map(folder.counted.unit, self.tagged(folder, done, stop)), state)
            self.remember(done := stop, state)
        return state

    def values(self, low: int, high: int) -> Any:
        rows = self.rows[low:high]
        return rows if type(rows) is list else [row if row == row else None for row in rows]

    def tagged(self, folder: "Folder", low: int, high: int) -> Any:
        """Some rows as `unit` takes them."""
        if not (tags := folder.lowered.tags):
            return self.values(low, high)
        times = [self.origin + offset for offset in self.offsets[low:high]]
        rows = zip(
            self.values(low, high), *[times if tag == TIME else self.events[low:high] for tag in tags], strict=True
        )
        return [None if row[0] is None else row for row in rows]

    def columns(self, folder: "Folder", low: int, high: int) -> list[Column]:
        """The same as a compiled loop takes them."""
        rows = self.rows[low:high]
        columns = to_columns(rows, folder.lowered.stored) if type(rows) is list else [Column(np.array(rows))]
        for tag in folder.lowered.tags:
            columns.append(Column(self.times(low, high) if tag == TIME else np.array(self.events[low:high])))
        return columns

    def times(self, low: int, high: int) -> Array:
        offsets = np.array(self.offsets[low:high])
        fits = abs(self.origin) + int(np.abs(offsets).max(initial=0)) <= HIGHEST
        times: Array = offsets if fits else offsets.astype(object)
        times += self.origin
        return times

    def settled(self, folder: "Folder", count: int) -> "Open":
        """Another, which holds so many more of its rows as a state alone."""
        rest = Open(folder, self.origin, self.state(folder, count))
        rest.rows, rest.offsets, rest.events = self.rows[count:], self.offsets[count:], self.events[count:]
        later = bisect_right(self.counts, count)
        rest.counts += [each - count for each in self.counts[later:]]
        rest.states += self.states[later:]
        return rest

    def __copy__(self) -> "Open":
        twin = object.__new__(Open)
        twin.origin, twin.base = self.origin, self.base
        for name in "counts", "events", "offsets", "rows", "states":
            setattr(twin, name, copy(getattr(self, name)))
        return twin


class Folder:
    """What all of a window's tracks share. For sketches alone, the fold only counts."""

    def __init__(self, lowered: Lowered) -> None:
        self.lowered, self.rules = lowered, (rules := lowered.rules)
        self.counted: Counted = lowered.counted or Counted(resolve("count"), rules.given.skipna)
        self.intervals = (Intervals if rules.options.interval else _Forever)(
            rules.options.interval, rules.length, rules.rounding
        )
        self.has_plain_states = all(part.shape for part in lowered.parts) and set(lowered.kinds) <= set(NUMBERS)

    def steady_until(self, position: int) -> Any:
        """Until when later windows begin and end in the same intervals as the one that ends there. It may be early."""
        resolution, size, rounding = self.intervals
        if not resolution:
            return math.inf
        edge = position + resolution - max(position % resolution, (position - size) % resolution)
        return edge - 2 * math.ceil(slack(rounding, edge, size)) if rounding else edge

    def stored(self, rows: list[Any]) -> Any:
        """Rows as an interval holds them: floats in an array, with NaN for the missing."""
        if self.lowered.stored != (float,):
            return rows
        return array("d", [math.nan if row is None else row for row in rows])

    def stored_columns(self, columns: Sequence[Column]) -> Any:
        if self.lowered.stored != (float,):
            return python_rows(columns)
        values, missing = columns[0].values, columns[0].missing
        return array("d", (values if missing is None else np.where(missing, np.nan, values)).tobytes())

    @cached_property
    def program(self) -> Program | str:
        """One whose fields hold all of a state, so that the state can be had back; or why there is none."""
        lowered, aggregate, kinds = self.lowered, self.lowered.aggregate, self.lowered.stored
        if reason := next((part.reason for part in lowered.parts if part.reason), ""):
            return reason
        if not lowered.is_current:
            return "its globals have changed"
        if lowered.slider:
            if any(share.premaps for share in lowered.slider.shares):
                return "a sketch has a premap"
            aggregate = Slider(aggregate).folded or resolve("count")
        found = trace_admitted(Admission(), aggregate, kinds, self.rules.given.skipna, None, True).program
        if isinstance(found, str) or lowered.slider:
            return found
        is_flat = type(found.shape) is not tuple or tuple not in map(type, found.shape)
        return found if is_flat and found.shape == lowered.shape else "its results are not plain numbers"

    @property
    def is_compiled(self) -> bool:
        return policy.is_warm() and not isinstance(self.program, str)

    def run(self, past: Any, newest: Any, columns: Sequence[Column], ends: Indices) -> tuple[list[Column], Any] | None:
        """The results as `newest` takes the rows up to each end, and what it becomes; None if Python must do it.

        The last column flags the results that faulted.
        """
        program: Any = self.program
        older, newer = to_fields(program, past), to_fields(program, newest)
        if older is None or newer is None:
            return None
        fold = CompiledFold(program, self.lowered.least, program.results, [True] * len(program.results))
        try:
            arrays = fold.arrays(columns)
        except FaultError:
            return None
        out = [*fold.room(len(ends)), Column(np.empty(len(ends), bool))]
        ranges = Coarse(zeros := np.zeros(len(ends), np.int64), zeros, ends)
        ranges.cuts = _ONE_INTERVAL
        state = from_fields(program, intervals.sweep(program, fold.least, arrays, out, ranges, (older, newer)))
        return None if state is None else (out, state)
