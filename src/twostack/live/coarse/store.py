"""Every key's rows and states, in Python."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from twostack.data.column import objects
from twostack.live.coarse import intervals, tallies
from twostack.live.coarse.settling import settled
from twostack.live.history import SETTLED, History
from twostack.live.lowered import Lowered
from twostack.live.rules import Position
from twostack.live.store import Store
from twostack.live.tracks import SlidingTrack, Track, end_of
from twostack.query.results import conformed
from twostack.stacks import NO_LINE
from twostack.structures.counts import Histogram

FEW_EVENTS = 1024
"""Settling after fewer would cost more than it saves."""


class CoarseTrack(Track):
    """Its first rows are `settled`, and those before `folded` have their folds. The `stack` holds all its states."""

    def __init__(
        self, positions: list[Position], rows: list[Any], states: Iterable[Any] = (), tallies: Any = ()
    ) -> None:
        self.stack = [each for state in states for each in (state, None)]
        self.settled, self.tallies = len(self.stack) // 2, tallies
        super().__init__(positions, rows)

    def forget(self) -> None:
        self.marks, self.folded, self.start = [0, NO_LINE, 0], self.settled, 0

    def add(self, lowered: Lowered, position: Position, row: Any, places: list[int]) -> None:
        super().add(lowered, position, row, places)
        self.folded = min(self.folded, places[-1])

    def _operate(self, counted: Any, operation: int, to: int, a: int, b: int) -> None:
        stack = self.stack
        stack[to] = counted.unit(self.rows[a]) if operation == intervals.UNIT else counted.combine(stack[a], stack[b])

    def fold(self, lowered: Lowered) -> None:
        counted, count = lowered.counted, len(self.rows)
        self.stack += [None] * (intervals.fold_at(count + 1) - len(self.stack))
        self.stack[intervals.NOTHING] = counted.empty()
        intervals.refold(self._operate, counted, lowered.rules, self.positions, self.marks, 0, self.folded, count)
        self.folded = count

    def _edges(self, lowered: Lowered, instant: Position) -> tuple[int, int]:
        rules, end = lowered.rules, end_of(lowered.rules, self.positions, instant)
        self.start = intervals.search(
            rules, self.positions, 0, self.start, end, intervals.first_opening(rules, instant)
        )
        return self.start, end

    def _total(self, lowered: Lowered, instant: Position, start: int, end: int) -> Any:
        self.fold(lowered)
        intervals.total(self._operate, lowered.counted, lowered.rules, self.positions, self.marks, instant, start, end)
        return self.stack[intervals.TOTAL]

    def trim(self, lowered: Lowered) -> None:
        """The store settles all its tracks at once."""

    def needed(self, lowered: Lowered) -> tuple[Any, Any]:
        return self.positions, self.rows


class _Buckets(Histogram):
    __slots__ = ()

    def add(self, key: float, count: int) -> None:
        """Push or pop it so often."""
        if count > 0:
            self.push(key)
        more = count - (1 if count > 0 else -1)
        self.counts[key] += more
        self.size += more
        self._below += more * (key < self._cursor)
        if count < 0:
            self.pop(key)


class TallyTrack(CoarseTrack, SlidingTrack):
    """With sketches. The fold counts the present rows, as a tally may have let some go."""

    def forget(self) -> None:
        super().forget()
        self.held = self.keys = None
        self.low = self.high = 0

    def _fill(self, lowered: Lowered, start: int, end: int) -> None:
        if not self.held:
            self.keys = [self._key(lowered, row) for row in self.rows]
        self.held = [_Buckets([]) if type(each) is Histogram else each for each in lowered.slider.build(())]
        self.present = 0
        self._push(lowered, range(start, end))

    def _push(self, lowered: Lowered, rows: Any) -> None:
        super()._push(lowered, rows)
        self._count(rows, 1)

    def _pop(self, lowered: Lowered, rows: Any) -> None:
        super()._pop(lowered, rows)
        self._count(rows, -1)

    def _count(self, rows: range, sign: int) -> None:
        *structures, lost = self.held
        for each in self.tallies[rows.start : rows.stop]:
            for at, (structure, tally) in enumerate(zip(structures, each, strict=True)):
                for key, count in np.frombuffer(tally, tallies.ENTRY).tolist():
                    if key != key:
                        lost[at] += sign * count
                    elif isinstance(structure, _Buckets):
                        structure.add(key, sign * count)
                    else:  # a register is the same however often it has had a cell
                        (structure.push if sign > 0 else structure.pop)(int(key))

    def result(self, lowered: Lowered, instant: Position) -> Any:
        start, end = self._edges(lowered, instant)
        self._slide(lowered, start, end)
        state = self._total(lowered, instant, start, end)
        if (spare := state[0] - lowered.least) < 0:
            return None
        folded = lowered.counted.finalize(state, lowered.least)
        return conformed(
            lowered.shape, lowered.slider.eval(self.held, None, folded, spare * lowered.rules.given.skipna)
        )


class CoarseStore(Store):
    def __init__(self, lowered: Lowered, history: History | None = None) -> None:
        super().__init__(lowered, history)
        self._track = TallyTrack if lowered.slider else CoarseTrack
        self._until_settled = _events_to_repay(history)

    def _track_of(self, history: History, rows: slice, positions: Any, values: Any) -> Any:
        assert history.states is not None and history.numbers is not None
        first = slice(rows.start, rows.start + np.count_nonzero(history.numbers[rows] < 0))
        counts = () if history.tallies is None else history.tallies[first].tolist()
        return self._track(positions, values, history.states[first], counts)

    def commit(self, horizon: Position | None) -> None:
        self._until_settled -= len(self._added)
        super().commit(horizon)
        if self._until_settled < 0:
            self._shelved = self.settled(horizon)
            self._tracks, self._until_settled = {}, _events_to_repay(self._shelved)

    def folds(self) -> list[Any]:
        """Bring every row's up to date."""
        states = []
        for track in self._tracks_of(None, None).values():
            try:
                track.fold(self.lowered)
            except BaseException:
                track.forget()
                raise
            states += track.stack[: intervals.fold_at(track.folded) : 2]
        return states

    def settled(self, horizon: Position | None) -> History:
        self.folds()
        return settled(self.lowered, self.history(horizon))

    def twin(self, horizon: Position | None) -> "CoarseStore":
        return CoarseStore(self.lowered, self.history(horizon))

    def _history_of(self, tracks: dict[Any, Any]) -> History:
        history = super()._history_of(tracks)
        flags = [row < track.settled for track in tracks.values() for row in range(len(track.rows))]
        is_settled, states, counts = np.array(flags, bool), [], None
        for track in tracks.values():
            states += track.stack[: intervals.fold_at(track.folded) : 2] + [None] * (len(track.rows) - track.folded)
        if self.lowered.slider:
            counts = np.full((len(flags), len(self.lowered.slider.shares)), b"", object)
            counts[is_settled] = objects([*chain(*chain(*[x.tallies for x in tracks.values()]))]).reshape(
                -1, counts.shape[1]
            )
        numbers = np.where(is_settled, SETTLED, history.numbered())
        return replace(history, numbers=numbers, states=objects(states), tallies=counts)


def _events_to_repay(history: History | None) -> int:
    """The cost of settling, and of deriving all again."""
    return FEW_EVENTS + (
        len(history.positions) + len(history.keys) + tallies.count_entries(history.tallies) // 8 if history else 0
    )
