"""The many series of an N-d array, seen as the groups of one flat column."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twostack.batch.bounds.intervals import Coarse
from twostack.batch.bounds.rows import Ranges, RowWindows, Windows
from twostack.batch.plan import Plan, Rows
from twostack.data.column import Indices

_INPUT, _OUTPUT = range(2)


def _repeated(pattern: Indices, origins: Indices, first: int, stop: int) -> Indices:
    """Items `first:stop` of the pattern added to each origin in turn."""
    if first == stop:
        return np.empty(0, np.int64)
    low, skip = divmod(first, len(pattern))
    high = (stop - 1) // len(pattern) + 1
    if high - low == 1:
        return pattern[skip : skip + stop - first] + origins[low]  # type: ignore[no-any-return]
    return (origins[low:high, None] + pattern).ravel()[skip : skip + stop - first]


@dataclass
class _RepeatedWindows:
    of_one: Ranges
    origins: Indices

    @property
    def results(self) -> int:
        return len(self.of_one.start) * len(self.origins)

    def ranges(self, first: int, stop: int) -> Ranges:
        one = self.of_one
        ranges = type(one)(*(_repeated(edge, self.origins, first, stop) for edge in one))
        if isinstance(one, Coarse) and isinstance(ranges, Coarse):
            origins = self.origins[first // len(one.start) : -(-stop // len(one.start))]
            return ranges.among(np.unique(origins[:, None] + one.start[0] + one.cuts[:-1]))
        return ranges


class AxisPlan(Plan):
    """The plan of one series, applied along an axis of a C-ordered array of this shape."""

    def __init__(self, one: Plan, shape: tuple[int, ...], axis: int) -> None:
        outer, rows, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
        arranged = rows if one.order is None else len(one.order)
        begins = np.arange(outer * inner + 1) * arranged
        windows: Windows = one.windows
        if isinstance(windows, RowWindows) and windows.anchors is None:
            if len(windows.offsets) != 2:
                begins = np.append(begins[:-1, None] + windows.offsets[:-1], begins[-1])
            windows = RowWindows(begins, windows.length, windows.lead)
        elif windows.results:
            windows = _RepeatedWindows(windows.ranges(0, windows.results), begins[:-1])
        super().__init__(windows, outer * inner * one.outputs)
        self.shape = (*shape[:axis], one.outputs, *shape[axis + 1 :])
        self._one, self._outer, self._rows, self._inner, self._arranged = one, outer, rows, inner, arranged

    @cached_property
    def _origins(self) -> list[Indices]:
        """Where each series begins in the input, and in the output."""
        outer, inner = np.arange(self._outer)[:, None] * self._inner, np.arange(self._inner)
        return [(outer * length + inner).ravel() for length in (self._rows, self._one.outputs)]

    @property
    def is_direct(self) -> bool:
        return self._inner == 1 and self._one.is_direct

    def _spread(self, within: Indices | None, count: int, side: int, first: int, stop: int) -> Rows:
        if within is None and self._inner == 1:
            return slice(first, stop)
        skip, origins = first % max(count, 1), self._origins[side]
        if skip + stop - first <= count:  # spare a long series the whole pattern
            rows = np.arange(skip, skip + stop - first) if within is None else within[skip : skip + stop - first]
            return rows * self._inner + origins[min(first // max(count, 1), len(origins) - 1)]  # type: ignore[no-any-return]
        return _repeated((np.arange(count) if within is None else within) * self._inner, origins, first, stop)

    def sources(self, low: int, high: int) -> Rows:
        return self._spread(self._one.order, self._arranged, _INPUT, low, high)

    def places(self, first: int, stop: int) -> Rows:
        return self._spread(self._one.targets, self._one.windows.results, _OUTPUT, first, stop)

    def tags(self, tag: str, low: int, high: int) -> Indices:
        return self._one.tags(tag, 0, self._arranged)[np.arange(low, high) % max(self._arranged, 1)]

    def sources_of(self, arranged: Indices) -> Indices:
        if self.is_direct:
            return arranged
        series, within = np.divmod(arranged, self._arranged)
        return self._one.sources_of(within) * self._inner + self._origins[_INPUT][series]

    def places_of(self, results: Indices) -> Indices:
        if self.is_direct:
            return results
        series, within = np.divmod(results, self._one.windows.results)
        return self._one.places_of(within) * self._inner + self._origins[_OUTPUT][series]

    def as_panel(self) -> tuple[Plan, int]:
        if self._inner == 1:
            return self, 1
        return (self._one if self._outer == 1 else AxisPlan(self._one, (self._outer, self._rows), 1)), self._inner
