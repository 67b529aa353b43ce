"""The tasks that bring each partition the rows that its windows reach, however many partitions away those are.

If the partitions' extents are known, each depends on just the neighbours in reach. If not, each gets a *carry*: the
merged tails of all before it, which are at most two windows for each key, and likewise the heads of all after it.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from dask.task_spec import List, Task

from twostack.cluster import piece
from twostack.cluster.dask.graph import Graph, Node, with_room
from twostack.cluster.job import LazyJob
from twostack.cluster.parcel import Parcel
from twostack.data.column import Indices

Scan = dict[int, Node]
"""Some rows from each partition, by its number."""


@dataclass
class Partitions:
    rows: Sequence[Node]
    """What gives each partition's `Parcel`."""
    preview: Sequence[Node]
    """The same, read apart if possible: what must see every partition first then keeps none of them in memory."""
    lengths: Sequence[int] | None = None
    extents: Any = None
    """A column of the earliest and the latest time that each partition can hold in turn, if they are in order."""


def numbered(parcels: Sequence[Node], starts: Sequence[Node]) -> list[Node]:
    return [Task(None, Parcel.numbered, *pair) for pair in zip(parcels, starts, strict=False)]


def counted(graph: Graph, parcels: Sequence[Node]) -> list[Node]:
    """The number of each partition's first row."""
    starts: list[Node] = [0]
    for i, rows in enumerate(parcels[:-1]):
        starts.append(graph.add("start", i, operator.add, starts[-1], graph.add("length", i, len, rows)))
    return starts


def _each(field: str, edges: Sequence[Node]) -> list[Node]:
    return [Task(None, getattr, each, field) for each in edges]


@dataclass
class Handover:
    graph: Graph
    job: LazyJob

    def results(self, parts: Partitions) -> list[Task]:
        """For each partition, a task to nest in another, which gives its columns of results."""
        job, starts = self.job, self._starts(parts)
        if job.is_numbered:
            parts.rows, parts.preview = numbered(parts.rows, starts), numbered(parts.preview, starts)
        if (spans := self._spans(parts, starts)) is None:
            return self._carried(parts)
        edges, tasks = self._edges(parts.rows), []
        for i, (first, last) in enumerate(spans.tolist()):
            before, after = List(*_each("tail", edges[first:i])), List(*_each("head", edges[i + 1 : last + 1]))
            skipped = starts[first] if True in job.counts_rows else 0
            tasks.append(self._results(before, parts.rows[i], after if job.reach.after else (), skipped))
        return tasks

    def _results(self, *arguments: Node) -> Task:
        return Task(None, with_room, piece.results, self.job, *arguments)

    def _edges(self, parcels: Sequence[Node]) -> list[Node]:
        return [self.graph.add("edges", i, piece.edges, self.job, rows) for i, rows in enumerate(parcels)]

    def _starts(self, parts: Partitions) -> list[Node]:
        """The number of each partition's first row, if it is known or needed."""
        if parts.lengths is not None:
            return [0, *accumulate(parts.lengths)]
        return counted(self.graph, parts.preview) if self.job.is_numbered else [0]

    def _spans(self, parts: Partitions, starts: Sequence[Node]) -> Indices | None:
        """The first and last partition that each one's windows can reach; None if only the data can tell."""
        job = self.job
        if job.counts_rows == {True} and parts.lengths is not None and not job.placing:
            edges = np.array(starts)
            first = edges[1:].searchsorted(edges[:-1] - job.reach.before, "right")
            last = edges[:-1].searchsorted(edges[1:] + job.reach.after) - 1
            return np.column_stack([np.minimum(first, np.arange(len(first))), last])
        if job.counts_rows == {False} and parts.extents is not None and job.call.tiebreak is None:
            times = piece.Piece(replace(job, call=job.call._replace(by=[])), Parcel({job.call.on: parts.extents}))
            start, end = times.needed_by(np.arange(len(parts.extents)))
            return np.column_stack([start[::2] // 2, (end[1::2] - 1) // 2])
        return None

    def _scan(self, step: str, merge: Callable[..., Parcel], edges: Scan, probes: Scan | None = None) -> Scan:
        """Each edge merged with all that are listed before it, in a tree: a chain would leave the workers idle, and
        idle workers read partitions that cannot be used yet."""
        places, nodes = list(edges), dict(edges)
        gaps = [1 << k for k in range(len(places).bit_length() - 1)]
        rounds = [(gap, 2 * gap - 1) for gap in gaps] + [(gap, 3 * gap - 1) for gap in reversed(gaps)]
        for level, (gap, first) in enumerate(rounds):  # Brent and Kung's prefix sum
            for earlier, i in zip(places[first - gap :: 2 * gap], places[first :: 2 * gap], strict=False):
                pair = List(*(nodes[k] for k in sorted([earlier, i])))
                nodes[i] = self.graph.add(f"{step}-{level}", i, merge, self.job, pair, *([probes[i]] if probes else []))
        return nodes

    def _carried(self, parts: Partitions) -> list[Task]:
        """A first pass finds where each key's rows begin and end in each partition. It refuses times that are out of
        order before any result is given, and it lets a carry drop the keys that have no more rows."""
        job, count = self.job, len(parts.rows)
        forwards, backwards = range(count - 1), range(count - 1, 0, -1)
        edges, upcoming, previous, checked = self._edges(parts.preview), None, None, []
        if job.placing and count > 1:
            ends = {i: self.graph.add("ends", i, getattr, each, "ends") for i, each in enumerate(edges)}
            later = self._scan("later", piece.ends, dict(reversed(ends.items())))
            upcoming = {i: Task(None, piece.outermost, job, later[i + 1], False) for i in forwards}
            checked = [self.graph.add("checked", 0, len, later[0])]
            if job.reach.after:
                earlier = self._scan("earlier", piece.ends, {i: ends[i] for i in forwards})
                previous = {i: Task(None, piece.outermost, job, earlier[i - 1], True) for i in backwards}
        before, after = self._carries(edges, upcoming, previous)
        return [self._results(before.get(i, ()), x, after.get(i, ()), 0, *checked) for i, x in enumerate(parts.rows)]

    def carries(self, parcels: Sequence[Node]) -> tuple[Scan, Scan]:
        """For each partition, a list of the rows before it that it needs, and one of those after it."""
        return self._carries(self._edges(parcels), None, None)

    def _carries(self, edges: Sequence[Node], upcoming: Scan | None, previous: Scan | None) -> tuple[Scan, Scan]:
        tails = dict(enumerate(_each("tail", edges[:-1])))
        heads = dict(reversed(list(enumerate(_each("head", edges[1:]), 1)))) if self.job.reach.after else {}
        before = {i + 1: List(node) for i, node in self._scan("before", piece.tail, tails, upcoming).items()}
        return before, {i - 1: List(node) for i, node in self._scan("after", piece.head, heads, previous).items()}
