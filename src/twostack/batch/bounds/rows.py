"""Which rows each result covers. Rows here are arranged: in order of group, and within a group in order of time."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from twostack.compiler.kernel import jitable
from twostack.data.column import Indices, runs


class Ranges(NamedTuple):
    """Result i covers rows `start[i]:end[i]`, and its stacks meet at `line[i]`. None of the three ever decreases."""

    start: Indices
    line: Indices
    end: Indices


class Scattered(Ranges):
    """Ranges in which any of the three may decrease."""


class Windows(Protocol):
    @property
    def results(self) -> int: ...

    def ranges(self, first: int, stop: int) -> Ranges:
        """Fresh arrays for results `first:stop`."""


def groups_between(offsets: Indices, first: int, stop: int) -> tuple[int, Indices]:
    """The first group that holds any of items `first:stop`, and where each such group begins and ends among them."""
    low, high = offsets.searchsorted(first, "right") - 1, offsets.searchsorted(stop, "left")
    cuts = offsets[low : high + 1] - first
    cuts[0], cuts[-1] = 0, stop - first
    return int(low), cuts


@jitable
def line_before(offsets: Indices, row: int, length: int, share: int) -> Any:
    """Where to cut the rows near `row`, for shares of about so many: on the grid of N rows, or at their end.

    Short groups are kept whole, so that lanes which take groups of one size stay in step.
    """
    if row >= offsets[-1]:
        return offsets[-1]
    into = row - offsets[np.searchsorted(offsets, row, "right") - 1]
    return row - (into if 16 * into < share else into % length)


def row_ranges(last: Indices, length: int, low: Indices, high: Indices | None) -> Ranges:
    """Windows of `length` rows that end with the rows `last`, each cut to its group's rows `low:high`.

    `high` is None if each of those rows is within its group.
    """
    line = last - low
    line //= length
    line *= length
    line += low
    edges = Ranges(last + (1 - length), line, last + 1)
    for edge in edges[:1] if high is None else edges:
        np.maximum(edge, low, out=edge)
        if high is not None:
            np.minimum(edge, high, out=edge)
    return edges


def _ungrouped_ranges(rows: Indices, lead: int, length: int, size: int) -> Ranges:
    """The same in half the passes, which matters to a fast kernel: edges that only rise are cut at their two ends."""
    line = (rows + lead if lead else rows) // length
    line *= length
    edges = Ranges(rows + (lead + 1 - length), line, rows + (lead + 1))
    for edge in edges:
        edge[: edge.searchsorted(0)], edge[edge.searchsorted(size) :] = 0, size
    return edges


@dataclass(slots=True)
class RowWindows:
    """`length` rows, the last of them `lead` past the result's own row. Group g is rows `offsets[g]:offsets[g + 1]`."""

    offsets: Indices
    length: int
    lead: int = 0
    anchors: Indices | None = None
    """The rows that have a result, in order; None for all."""

    @property
    def results(self) -> int:
        return int(self.offsets[-1]) if self.anchors is None else len(self.anchors)

    def ranges(self, first: int, stop: int) -> Ranges:
        rows = np.arange(first, stop) if self.anchors is None else self.anchors[first:stop]
        if len(self.offsets) <= 2:
            return _ungrouped_ranges(rows, self.lead, self.length, self.offsets[-1])
        if self.anchors is None:
            group, cuts = groups_between(self.offsets, first, stop)
            bounds, sizes = self.offsets[group : group + len(cuts)], cuts[1:] - cuts[:-1]
            low, high = bounds[:-1].repeat(sizes), bounds[1:].repeat(sizes) if self.lead else None
        else:
            after = self.offsets.searchsorted(rows, "right")
            low, high = self.offsets[after - 1], self.offsets[after]
        return row_ranges(rows + self.lead if self.lead else rows, self.length, low, high)

    def overhanging(self) -> Indices:
        """The rows whose windows end outside their group."""
        counts = np.minimum(self.offsets[1:] - self.offsets[:-1], abs(self.lead))
        begins = self.offsets[1:] - counts if self.lead > 0 else self.offsets[:-1]
        return begins[counts > 0] if abs(self.lead) == 1 else runs(begins, counts)
