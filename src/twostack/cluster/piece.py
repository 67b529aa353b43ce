"""Some consecutive rows of a series: their results, and which of them the rows around will need.

The grid of a duration is absolute, so any piece that holds a window gives that window's usual bits. The grid of N rows
counts from each group's first row, so a piece is told how many came before it, and starts afresh on the next line.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from twostack.batch.arrange import arrange
from twostack.batch.grid import Kept
from twostack.batch.keys import group_together
from twostack.batch.plan import Plan, make_plan
from twostack.cluster.job import Columns, LazyJob
from twostack.cluster.parcel import NUMBER, Parcel, concatenated, shown, taken
from twostack.containers.eager import flattened
from twostack.containers.numpy import ArrayRolling
from twostack.containers.schedule import Schedule, groups_of, sortable
from twostack.data.column import Flags, Indices, runs
from twostack.errors import InvalidValueError
from twostack.query.options import Options


class Piece:
    def __init__(self, job: LazyJob, rows: Parcel) -> None:
        call, self.job, self.rows = job.call, job, rows
        sources = {name: rows.source(name) for name in job.placing}
        keys = [groups_of(sources[name], call.jit) for name in call.by]
        self._groups = group_together(keys, call.jit) if keys else None
        on = None if call.on is None else sources[call.on].column
        tiebreak = None if call.tiebreak is None else sortable(sources[call.tiebreak], call.jit)
        self.arranged = arrange(job.windows[0], len(rows), on, self._groups, tiebreak)
        offsets = self.arranged.offsets
        self.occupied = np.flatnonzero(np.diff(offsets))
        """The groups that have rows."""
        self.begins, self.ends = offsets[self.occupied], offsets[self.occupied + 1]

    @classmethod
    def in_order(cls, job: LazyJob, parts: Sequence[Parcel]) -> "Piece":
        """The piece of some parts, none of which may hold a row that belongs before those of an earlier one."""
        piece = cls(job, concatenated(parts))
        if piece.arranged.order is not None and len(parts) > 1 and len(job.placing) > len(job.call.by):
            part = np.repeat(np.arange(len(parts), dtype=np.int32), list(map(len, parts))).take(piece.arranged.order)
            falls = part[1:] < part[:-1]
            falls[piece.ends[:-1] - 1] = False
            if falls.any():
                raise piece._disorder(int(falls.argmax()))
        return piece

    def _disorder(self, at: int) -> InvalidValueError:
        call = self.job.call
        argument, name = ("tiebreak", call.tiebreak) if call.on is None else ("on", call.on)
        earlier, later = taken(self.rows.columns[name], self.inputs(np.array([at, at + 1])))
        is_tied = call.on is not None and call.tiebreak is not None
        return InvalidValueError(
            f"{argument}={shown(name)} is not sorted across partitions: {earlier} comes in a later one than "
            f"{later}. Sort the data by it{' and the tiebreak' * is_tied} first, as sort_values does"
        )

    def inputs(self, arranged: Indices) -> Indices:
        """Where some arranged rows are in `rows`."""
        return arranged if self.arranged.order is None else self.arranged.order[arranged]

    def find(self, low: int, high: int) -> Indices:
        """Where the rows `low:high` are among the arranged ones, in that order."""
        order = self.arranged.order
        return np.arange(low, high) if order is None else np.flatnonzero((order >= low) & (order < high))

    def skipped(self) -> Indices:
        """For each occupied group, how many rows came before its first."""
        totals, skipped = np.zeros(len(self.arranged.offsets) - 1, np.int64), self.rows.skipped
        if skipped is not None:
            some = np.flatnonzero(skipped)
            np.add.at(totals, np.zeros_like(some) if self._groups is None else self._groups.codes[some], skipped[some])
        return totals[self.occupied]

    def groups_of(self, arranged: Indices) -> Indices:
        """Which of the occupied groups holds each of some arranged rows."""
        return self.ends.searchsorted(arranged, "right")

    def needed_by(self, probes: Indices) -> tuple[Indices, Indices]:
        """The range of arranged rows that each probe needs. No later row needs an earlier one, nor the reverse."""
        groups, start, end = self.groups_of(probes), probes, probes + 1
        for options, (before, after, _) in zip(self.job.windows, self.job.reaches, strict=True):
            if isinstance(options.size, int):
                start, end = np.minimum(start, probes - before), np.maximum(end, probes + after + 1)
            elif len(probes):
                kept = Kept(probes, probes.searchsorted(self.arranged.offsets), probes, None)
                ranges = make_plan(options, self.arranged, kept).windows.ranges(0, len(probes))
                start, end = np.minimum(start, ranges.start), np.maximum(end, ranges.end)
        return np.maximum(start, self.begins[groups]), np.minimum(end, self.ends[groups])

    def results(self, own: slice | Flags, skipped: Indices) -> list[Any]:
        """Each column of results, for the piece's own rows."""
        mine = range(len(self.rows))[own] if isinstance(own, slice) else np.flatnonzero(own)
        if 2 * len(mine) >= len(self.rows):
            # It is quickest to do every row. But a neighbour's window is cut short here, and its error is no error.
            with suppress(Exception):
                return [each[own] if isinstance(own, slice) else taken(each, mine) for each in self._run(None, skipped)]
        places = np.full(len(self.rows), -1)
        places[own] = np.arange(len(mine))
        places = places if self.arranged.order is None else places[self.arranged.order]
        anchors = np.flatnonzero(places >= 0)
        kept = Kept(anchors, anchors.searchsorted(self.arranged.offsets), np.asarray(mine), places[anchors])
        return self._run(kept, skipped)

    def _run(self, kept: Kept | None, skipped: Indices) -> list[Any]:
        plans = []
        for window, reach in zip(self.job.windows, self.job.reaches, strict=True):
            arranged = self.arranged
            if isinstance(window.size, int) and (strays := -skipped % reach.grid).any():
                lines = np.minimum(self.begins + strays, self.ends)  # the rows before them become groups of their own
                arranged = arranged._replace(offsets=np.union1d(arranged.offsets, lines))
            plans.append(make_plan(window, arranged, kept))
        return all_evaluated(self.job, plans, self.rows)


def all_evaluated(job: LazyJob, plans: Sequence[Plan], rows: Parcel) -> list[Any]:
    """Each column of results, from a plan for each of the job's windows."""
    found = {id(window): evaluated(job, window, plan, rows) for window, plan in zip(job.windows, plans, strict=True)}
    return [next(found[id(each.window)]) for each in job.query for _ in each.fields()]


def evaluated(job: LazyJob, window: Options, plan: Plan, rows: Parcel) -> Iterator[Any]:
    """Each column of results of the aggregations that have this window."""
    columns = rows.columns
    made = Schedule({None: (window, replace(plan, numbers=columns.get(NUMBER)))})
    asked = {str(k): (each.inputs, each.aggregate) for k, each in enumerate(job.query) if each.window is window}
    if not isinstance(columns[job.values[0]], np.ndarray):
        yield from Columns(rows.select(job.values).columns, job.call, made).agg(**asked).values()
        return
    for (first, *others), aggregate in asked.values():
        found = ArrayRolling(columns[first], job.call, made).agg(aggregate, *map(columns.get, others))
        yield from (column for _, column in flattened(None, found))


class Edges(NamedTuple):
    """What other partitions need of one."""

    ends: Parcel
    tail: Parcel
    head: Parcel | None


def edges(job: LazyJob, rows: Parcel) -> Edges:
    piece = Piece(job, rows)
    first = _head(piece, piece.begins, rows) if job.reach.after else None
    return Edges(_ends(piece), _tail(piece, piece.ends - 1, rows), first)


def tail(job: LazyJob, parts: Sequence[Parcel], upcoming: Parcel | None = None) -> Parcel:
    """The rows that later ones will need. If each group's next row is known, groups that have none are dropped."""
    rows = concatenated(parts)
    if upcoming is None:
        return _tail(piece := Piece(job, rows), piece.ends - 1, rows)
    piece = Piece(job, concatenated([rows.select(job.placing), upcoming]))
    return _tail(piece, piece.find(len(rows), len(piece.rows)), rows)


def _tail(piece: Piece, probes: Indices, rows: Parcel) -> Parcel:
    """The `rows` are the first of the piece's."""
    groups, start = piece.groups_of(probes), piece.needed_by(probes)[0]
    counts = piece.ends[groups] - start
    kept = piece.inputs(runs(start, counts))
    skipped = np.zeros(len(kept), np.int64)
    skipped[np.cumsum(counts) - counts] = piece.skipped()[groups] + start - piece.begins[groups]
    return rows.take(kept[kept < len(rows)], skipped[kept < len(rows)])


def head(job: LazyJob, parts: Sequence[Parcel], previous: Parcel | None = None) -> Parcel:
    """The rows that earlier ones will need. If each group's previous row is known, those with none are dropped."""
    rows = concatenated(parts)
    if previous is None:
        return _head(piece := Piece(job, rows), piece.begins, rows)
    piece = Piece(job, concatenated([previous, rows.select(job.placing)]))
    return _head(piece, piece.find(0, len(previous)), rows)


def _head(piece: Piece, probes: Indices, rows: Parcel) -> Parcel:
    """The `rows` are the last of the piece's."""
    start = piece.begins[piece.groups_of(probes)]
    kept = piece.inputs(runs(start, piece.needed_by(probes)[1] - start)) - (len(piece.rows) - len(rows))
    return rows.take(kept[kept >= 0])


def ends(job: LazyJob, parts: Sequence[Parcel]) -> Parcel:
    """Where each group's first and last rows stand. It refuses parts that are out of order."""
    return _ends(Piece.in_order(job, parts))


def _ends(piece: Piece) -> Parcel:
    return piece.rows.select(piece.job.placing).take(piece.inputs(np.union1d(piece.begins, piece.ends - 1)))


def outermost(job: LazyJob, rows: Parcel, last: bool) -> Parcel:
    """Each group's first row, or its last."""
    piece = Piece(job, rows)
    return rows.take(piece.inputs(piece.ends - 1 if last else piece.begins))


def results(
    job: LazyJob, before: Sequence[Parcel], own: Parcel, after: Sequence[Parcel], skipped: int, *_: Any
) -> list[Any]:
    """The results of a partition between its neighbours' edges. `skipped` more rows came before all of these.

    Any further arguments are the results of tasks that must come first.
    """
    piece, low = Piece(job, concatenated([*before, own, *after])), sum(map(len, before))
    return piece.results(slice(low, low + len(own)), piece.skipped() + skipped)
