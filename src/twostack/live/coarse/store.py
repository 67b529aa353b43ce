"""Every key's intervals. It has the methods of `live.store.Store`."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from itertools import chain, pairwise, repeat
from typing import Any

import numpy as np

from twostack.batch.fold import python_rows
from twostack.data.column import Column, Indices, objects
from twostack.data.times import to_array
from twostack.live.coarse.folder import FEW_ROWS, Folder
from twostack.live.coarse.tallies import TallyTrack
from twostack.live.coarse.track import CoarseTrack, Place, Settled
from twostack.live.history import Block, History
from twostack.live.lowered import Lowered
from twostack.live.store import SWEEP_EVENTS
from twostack.live.values import to_columns
from twostack.query.results import as_items, assembled, blank


@dataclass
class CoarseHistory(History):
    settled: dict[Any, Settled]
    """What comes before each key's rows."""


class CoarseStore:
    def __init__(self, lowered: Lowered, history: CoarseHistory | None = None) -> None:
        self.lowered, self.folder = lowered, Folder(lowered)
        self._kind = TallyTrack if lowered.slider else CoarseTrack
        self._tracks: dict[Any, CoarseTrack] = {}
        self._spared: dict[Any, CoarseTrack] | None = None
        self._added: list[tuple[Any, CoarseTrack, list[Place]]] = []
        self._until_sweep = SWEEP_EVENTS
        self._coarser: dict[float, Folder] = {}
        if history:
            self._load(history)

    def _load(self, history: CoarseHistory) -> None:
        folder, positions, events = self.folder, history.positions, history.numbered()
        for key, (low, high) in zip(history.keys, pairwise([0, *history.ends.tolist()]), strict=False):
            times = positions[low:high].tolist()
            track = self._tracks[key] = self._kind(folder, history.settled[key], times[0])
            if positions.dtype == object:
                numbers = np.array(list(map(folder.intervals.of, times)))
            else:
                numbers = folder.intervals.of(positions[low:high])
            for a, b in pairwise([low, *(low + 1 + np.flatnonzero(np.diff(numbers))).tolist(), high]):
                track.append(folder, positions[a:b], _rows(history.columns, slice(a, b)), events[a:b], [])

    def on_coarser_axis(self, rounding: float) -> "CoarseStore":
        """The same tracks, to read at a time that has more rounding than their own."""
        if rounding not in self._coarser:
            old = self.lowered
            self._coarser[rounding] = Folder(Lowered(old.rules.rounded(rounding), old.kinds, old))
        twin = copy(self)
        twin.lowered, twin.folder = self._coarser[rounding].lowered, self._coarser[rounding]
        return twin

    def begin(self, clock: Any) -> bool:
        self._added, self._spared = [], None
        return True

    def hand_over(self, clock: Any) -> bool:
        """Whether machine code takes the next `update`."""
        return False

    def spare(self) -> None:
        """Change only copies of the tracks until the call ends, so that it can `settle` and yet be undone."""
        if self._spared is None:
            self._spared, self._tracks = self._tracks, self._tracks.copy()

    def _changing(self, key: Any) -> tuple[CoarseTrack, list[Place]]:
        """The key's track, and where to note the rows that it gets."""
        if (track := self._tracks.get(key)) is None:
            track = self._kind(self.folder)
        elif self._spared and self._spared.get(key) is track:
            track = track.copy()
        places: list[Place] = []
        self._added.append((key, track, places))
        self._tracks[key] = track
        return track, places

    def add(self, key: Any, position: int, row: Any, number: int) -> Any:
        """Returns the result at the key's newest position."""
        folder, (track, places) = self.folder, self._changing(key)
        if state := track.push(folder, position, row, number, places):
            return track.finish(folder, state)
        track.add(folder, position, row, number, places)
        result = track.result(folder, newest := track.newest)
        if position < newest or not folder.rules.holds_newer:
            track.try_all(folder, places[0])
        return result

    def extend(self, block: Block) -> list[Any]:
        """A result for each event; or, if some were compiled, a column for each of the program's results."""
        assert block.positions is not None
        if len(block) <= FEW_ROWS or block.positions.dtype == object or not self.folder.is_compiled:
            return self._singly(block, slice(None))
        shape, kinds = self.folder.program.shape, self.folder.program.results  # type: ignore[union-attr]
        if self.lowered.slider:  # its results come as objects
            shape, kinds = None, (object,)
        out = [blank(len(block), kind, flagged=True, all_missing=True) for kind in kinds]
        slow: list[Any] = []
        results: list[Any] = []
        for rows, is_even in self._stretches(block):
            skipped = self._together(block, rows, out) if is_even else None
            if skipped is None:
                results += self._singly(block, rows)
            else:  # these windows end before the stretch begins, so its rows are no matter
                times = block.positions[rows := rows[:skipped]].tolist()
                found = {time: self.result(_key_of(block, rows[0]), time, None) for time in dict.fromkeys(times)}
                results += map(found.get, times)
            slow.append(rows)
        if self.lowered.slider:
            out[0].values[np.concatenate(slow)] = objects(results)
            return out[0].values.tolist()  # type: ignore[no-any-return]
        for field in out[1:]:  # those of a missing tuple are anything
            field.missing[out[0].missing] = True  # type: ignore[index]
            field.values[out[0].missing] = np.nan if field.kind is float else 0
        return _merged(shape, out, np.concatenate(slow), results)

    def _singly(self, block: Block, rows: Any) -> list[Any]:
        assert block.positions is not None
        keys = repeat(block.keys[0]) if block.codes is None else map(block.keys.__getitem__, block.codes[rows].tolist())
        values, numbers = python_rows(_rows(block.columns, rows)), _numbers(block, rows).tolist()
        events = zip(keys, block.positions[rows].tolist(), values, numbers, strict=False)
        if block.dropped is None:
            return [self.add(*event) for event in events]
        horizons = repeat(None) if block.horizons is None else block.horizons[rows].tolist()
        return [
            self.result(event[0], None, self.lowered.rules.coarsened(horizon)) if is_dropped else self.add(*event)
            for event, is_dropped, horizon in zip(events, block.dropped[rows].tolist(), horizons, strict=False)
        ]

    def _stretches(self, block: Block) -> Iterator[tuple[Indices, bool]]:
        """The events, each key's in order. Those of an *even* stretch are in order of time and share their `past`."""
        if block.codes is None:
            yield from self._stretches_of(block, np.arange(len(block)))
            return
        is_busy = np.bincount(block.codes)[block.codes] > 4 * FEW_ROWS
        yield np.flatnonzero(~is_busy), False
        busy = np.flatnonzero(is_busy)
        busy = busy[block.codes[busy].argsort(kind="stable")]
        for rows in np.split(busy, 1 + np.flatnonzero(np.diff(block.codes[busy]))) if len(busy) else ():
            yield from self._stretches_of(block, rows)

    def _stretches_of(self, block: Block, rows: Indices) -> Iterator[tuple[Indices, bool]]:
        assert block.positions is not None
        intervals, times = self.folder.intervals, block.positions[_compact(rows)]
        breaks = np.zeros(len(rows) + 1, bool)
        for numbers in intervals.of(times), intervals.of(times, -self.lowered.rules.length), intervals.line(times):
            breaks[1:-1] |= numbers[1:] != numbers[:-1]
        if not block.in_order:
            is_odd = times < np.maximum.accumulate(times)
            if (newest := self.newest(_key_of(block, rows[0]))) is not None:
                is_odd |= times < newest
            if block.dropped is not None:
                is_odd |= block.dropped[rows]
            breaks[:-1] |= is_odd
            breaks[1:] |= is_odd
        breaks[[0, -1]] = True
        cuts, done = np.flatnonzero(breaks), 0
        for k in np.flatnonzero(np.diff(cuts) > FEW_ROWS).tolist():
            if done < cuts[k]:
                yield rows[done : cuts[k]], False
            yield rows[cuts[k] : (done := cuts[k + 1])], True
        if done < len(rows):
            yield rows[done:], False

    def _together(self, block: Block, rows: Indices, out: list[Column]) -> int | None:
        """Add an even stretch, and write the results of all but the first so many. None if it has done nothing."""
        assert block.positions is not None
        folder, (track, places), chosen = self.folder, self._changing(_key_of(block, rows[0])), _compact(rows)
        columns = _rows(block.columns, chosen)
        if not (done := track.extend(folder, block.positions[chosen], columns, _numbers(block, rows), places)):
            return None
        chosen = _compact(rows[(skipped := len(rows) - len(done[0])) :])
        for column, results in zip(out, done[1], strict=True):
            column.values[chosen], column.missing[chosen] = results.values, results.missing  # type: ignore[index]
        return skipped

    def result(self, key: Any, instant: int | None, horizon: int | None) -> Any:
        """At that instant, or else at the key's newest position."""
        if (track := self._tracks.get(key)) is None or not _is_alive(track, horizon):
            return self.lowered.of_nothing()
        try:
            return track.result(self.folder, track.newest if instant is None else instant)
        except BaseException:
            track.forget()
            raise

    peek = result

    def newest(self, key: Any) -> int | None:
        return self._tracks[key].newest if key in self._tracks else None

    def commit(self, horizon: int | None) -> None:
        self._spared = None
        self.settle(horizon)

    def settle(self, horizon: int | None) -> None:
        added, self._added = self._added, []
        for track in [added[0][1]] if len(added) == 1 else {track for _, track, _ in added}:
            self._trim(track)
        self._until_sweep -= len(added)
        if self._until_sweep <= 0:
            self.keys(horizon)

    def _trim(self, track: CoarseTrack, exactly: bool = False) -> None:
        try:
            track.trim(self.folder, exactly)
        except BaseException:
            track.forget()
            raise

    def rollback(self) -> None:
        if self._spared is not None:
            self._tracks, self._added = self._spared, []
        for key, track, places in reversed(self._added):
            track.forget()
            for place in places:
                track.remove(place)
            if not track.numbers:
                self._tracks.pop(key, None)

    def keys(self, horizon: int | None) -> list[Any]:
        self._tracks = {key: track for key, track in self._tracks.items() if _is_alive(track, horizon)}
        self._until_sweep = max(SWEEP_EVENTS, len(self._tracks))
        return list(self._tracks)

    def delete(self, key: Any) -> None:
        del self._tracks[key]

    def examples(self) -> Iterator[Any]:
        """A state of each interval's rows."""
        for interval in chain(*[track.opens for track in self._tracks.values()]):
            yield interval.state(self.folder, len(interval.rows))

    def history(self, horizon: int | None) -> CoarseHistory:
        """With all rows settled that can be, so that it does not depend on when that was last done."""
        tracks = {key: track for key, track in self._tracks.items() if _is_alive(track, horizon)}
        for track in tracks.values():
            self._trim(track, exactly=True)
        opens = [interval for track in tracks.values() for interval in track.opens]
        sizes = np.array([sum([len(each.rows) for each in track.opens]) for track in tracks.values()], np.int64)
        positions = to_array([each.origin + offset for each in opens for offset in each.offsets])
        events = np.array([*chain(*[each.events for each in opens])], np.int64) if self.lowered.numbered else None
        columns = to_columns([*chain(*[each.values(0, len(each.rows)) for each in opens])], self.lowered.stored)
        settled = {key: track.settled() for key, track in tracks.items()}
        return CoarseHistory(list(tracks), sizes, positions, events, columns, settled)


def _is_alive(track: CoarseTrack, horizon: int | None) -> bool:
    return horizon is None or track.newest >= horizon


def _compact(rows: Indices) -> Any:
    """Rising rows as a slice, if they are consecutive."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows


def _rows(columns: list[Column], rows: Any) -> list[Column]:
    return [column.apply(lambda array: array[rows]) for column in columns]


def _key_of(block: Block, row: int) -> Any:
    return block.keys[0 if block.codes is None else block.codes[row]]


def _numbers(block: Block, rows: Any) -> Any:
    return block.first_number + rows if block.numbers is None and type(rows) is not slice else block.numbered()[rows]


def _merged(shape: Any, out: list[Column], rows: Indices, results: list[Any]) -> list[Any]:
    """Python's results for these rows among compiled ones: in their columns if they fit, or else all as a list."""
    fields = [results]
    if type(shape) is tuple:
        fields = [[None if each is None else True for each in results]]
        fields += [[None if each is None else each[at] for each in results] for at in range(len(shape) - 1)]
    for column, items in zip(out, fields, strict=True):
        missing = np.array([item is None for item in items], bool)
        present = [item for item in items if item is not None]
        if present and (set(map(type, present)) != {column.kind} or np.array(present).dtype != column.values.dtype):
            everything = assembled(shape, map(as_items, out))
            for row, result in zip(rows.tolist(), results, strict=True):
                everything[row] = result
            return everything
        column.values[rows[~missing]], column.missing[rows] = present, missing  # type: ignore[index]
    return out
