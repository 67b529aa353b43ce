"""Every key's rows, in Python. `Arena` has the same methods."""

from copy import copy
from itertools import chain, pairwise, repeat
from typing import Any

import numpy as np

from twostack.aggregate import TIME
from twostack.batch.fold import python_rows
from twostack.data.column import Column
from twostack.data.times import to_array
from twostack.live.clock import Clock
from twostack.live.digests import ThinTrack, digests_of
from twostack.live.history import Block, History
from twostack.live.lowered import Lowered
from twostack.live.rules import Position
from twostack.live.tracks import DabaTrack, SlidingTrack, Track
from twostack.live.values import to_columns

SWEEP_EVENTS = 1024


class Store:
    """A call to the window is `begin`, some others, and then `commit` or `rollback`.

    The rows that it starts with stay *shelved* in their arrays until a track is needed, which from one block to
    the next may be never.
    """

    def __init__(self, lowered: Lowered, history: History | None = None) -> None:
        self.lowered = lowered
        plain = DabaTrack if lowered.daba else Track
        self._track: Any = ThinTrack if lowered.thins else SlidingTrack if lowered.slider else plain
        self._tracks: dict[Any, Any] = {}
        self._shelved = history
        self._added: list[tuple[Any, Any]] = []
        self._places: list[int] = []
        self._until_sweep = SWEEP_EVENTS

    def begin(self, clock: Clock) -> bool:
        """Whether it can go on."""
        if self._added:  # a rollback, or a call that was interrupted, left them
            self._added, self._places = [], []
        return True

    def hand_over(self, clock: Clock) -> bool:
        """Whether compiled code can take the next calls, going on from this clock."""
        return False

    def _unshelve(self, history: History) -> None:
        rows: Any
        if self.lowered.thins:  # lists would be several times the size of the window
            positions, rows = history.positions, digests_of(history)
        else:
            tags = [Column(history.positions if tag == TIME else history.numbered()) for tag in self.lowered.tags]
            positions, rows = history.positions.tolist(), python_rows(history.columns + tags, len(tags))
        cuts = [slice(a, b) for a, b in pairwise([0, *history.ends.tolist()])]
        tracks = [self._track_of(history, own, positions[own], rows[own]) for own in cuts]
        self._tracks, self._shelved = dict(zip(history.keys, tracks, strict=True)), None

    def _track_of(self, history: History, rows: slice, positions: Any, values: Any) -> Any:
        return self._track(positions, values)

    def add(self, key: Any, position: Position | None, row: Any, number: int) -> Any:
        """Returns the result at the key's newest position."""
        lowered = self.lowered
        if self._shelved:
            self._unshelve(self._shelved)
        if (track := self._tracks.get(key)) is None:
            track = self._track([], [])
        if position is None:
            position = track.positions[-1] + 1 if track.positions else 0
        self._added.append((key, track))
        self._tracks[key] = track
        if lowered.tags and row is not None:
            row = row, *[position if tag == TIME else number for tag in lowered.tags]
        track.add(lowered, position, row, self._places)
        return track.result(lowered, track.positions[-1])

    def extend(self, block: Block) -> list[Any]:
        keys = repeat(block.keys[0]) if block.codes is None else map(block.keys.__getitem__, block.codes.tolist())
        positions = repeat(None) if block.positions is None else block.positions.tolist()
        events = zip(keys, positions, python_rows(block.columns), block.numbered().tolist(), strict=False)
        if block.dropped is None:
            return [self.add(*event) for event in events]
        horizons = repeat(None) if block.horizons is None else block.horizons.tolist()
        return [
            self.result(event[0], None, horizon) if is_dropped else self.add(*event)
            for event, is_dropped, horizon in zip(events, block.dropped.tolist(), horizons, strict=False)
        ]

    def result(self, key: Any, instant: Position | None, horizon: Position | None, is_peek: bool = False) -> Any:
        """At that instant, or else at the key's newest position."""
        if self._shelved:
            self._unshelve(self._shelved)
        if (track := self._tracks.get(key)) is None or not _is_alive(track, horizon):
            return self.lowered.of_nothing()
        track = copy(track) if is_peek and self.lowered.daba else track  # a queue cannot move back
        try:
            return track.result(self.lowered, track.positions[-1] if instant is None else instant)
        except BaseException:
            track.forget()
            raise

    def peek(self, key: Any, instant: Position | None, horizon: Position | None) -> Any:
        return self.result(key, instant, horizon, True)

    def newest(self, key: Any) -> Position | None:
        if self._shelved:
            self._unshelve(self._shelved)
        return self._tracks[key].positions[-1] if key in self._tracks else None

    def commit(self, horizon: Position | None) -> None:
        added, self._added, self._places = self._added, [], []
        for track in [added[0][1]] if len(added) == 1 else {track for _, track in added}:
            try:
                track.trim(self.lowered)
            except BaseException:
                track.forget()
                raise
        self._until_sweep -= len(added)
        if self._until_sweep <= 0:
            self._sweep(horizon)

    def rollback(self) -> None:
        for track in {track for _, track in self._added}:
            track.forget()
        for (_, track), at in reversed(list(zip(self._added, self._places, strict=False))):
            track.remove(at)
        for key, track in self._added:
            if not track.positions:
                self._tracks.pop(key, None)

    def _sweep(self, horizon: Position | None) -> None:
        if horizon is not None:
            self._tracks = {key: track for key, track in self._tracks.items() if track.positions[-1] >= horizon}
        self._until_sweep = max(SWEEP_EVENTS, len(self._tracks))

    def keys(self, horizon: Position | None) -> list[Any]:
        self._sweep(horizon)
        return list(self.history(horizon).keys if self._shelved else self._tracks)

    def delete(self, key: Any) -> None:
        del self._tracks[key]  # `newest` has found it

    def holds_under(self, rows: int) -> bool:
        """Whether it holds fewer rows than that, roughly. Asking costs no more than going over as many would."""
        if self._shelved:
            return len(self._shelved.positions) < rows
        return len(self._tracks) < rows and sum([len(track.positions) for track in self._tracks.values()]) < rows

    def history(self, horizon: Position | None, keys: list[Any] | None = None) -> History:
        """The rows of all keys, or at least of these."""
        return self._shelved.alive(horizon) if self._shelved else self._history_of(self._tracks_of(horizon, keys))

    def _tracks_of(self, horizon: Position | None, keys: list[Any] | None) -> dict[Any, Any]:
        if self._shelved:
            self._unshelve(self._shelved)
        tracks = self._tracks if keys is None else {key: self._tracks[key] for key in keys if key in self._tracks}
        return {key: track for key, track in tracks.items() if _is_alive(track, horizon)}

    def _history_of(self, tracks: dict[Any, Any]) -> History:
        held = {key: track.needed(self.lowered) for key, track in tracks.items()}
        positions, rows = (list(chain.from_iterable(each[side] for each in held.values())) for side in (0, 1))
        numbers = None
        if self.lowered.numbered:
            numbers = np.array([0 if row is None else row[-1] for row in rows], np.int64)
        if self.lowered.tags:
            rows = [None if row is None else row[0] for row in rows]
        sizes = np.array([len(each[0]) for each in held.values()], np.int64)
        return History(list(held), sizes, to_array(positions), numbers, to_columns(rows, self.lowered.stored))


def _is_alive(track: Any, horizon: Position | None) -> bool:
    return horizon is None or track.positions[-1] >= horizon
