"""Every key's rows, in Python. `Arena` has the same methods."""

from itertools import chain, repeat
from typing import Any

import numpy as np

from twostack.batch.fold import python_rows
from twostack.column import Column
from twostack.live.clock import Clock, to_array
from twostack.live.history import Block, History
from twostack.live.recipe import Recipe
from twostack.live.rules import Position
from twostack.live.tracks import DabaTrack, SlidingTrack, Track
from twostack.live.values import to_columns

SWEEP_EVENTS = 1024


class Store:
    """`add` and `extend` count only once they are followed by `commit`; `rollback` undoes them instead."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._track: Any = SlidingTrack if recipe.slider else DabaTrack if recipe.rules.daba else Track
        self._tracks: dict[Any, Any] = {}
        self._added: list[tuple[Any, Any, int]] = []
        self._until_sweep = SWEEP_EVENTS

    def add(self, key: Any, position: Position | None, row: Any, number: int) -> Any:
        """Returns the result at the key's newest position."""
        recipe = self.recipe
        if (track := self._tracks.get(key)) is None:
            track = self._track([], [])
        if position is None:
            position = track.positions[-1] + 1 if track.positions else 0
        try:
            at = track.add(recipe, position, (row, number) if recipe.numbered and row is not None else row)
        except BaseException:
            track.forget()
            raise
        self._added.append((key, track, at))
        self._tracks[key] = track
        return track.result(recipe, track.positions[-1])

    def extend(self, block: Block) -> list[Any]:
        keys = repeat(block.keys[0]) if block.codes is None else map(block.keys.__getitem__, block.codes.tolist())
        positions = repeat(None) if block.positions is None else block.positions.tolist()
        events = zip(keys, positions, python_rows(block.columns, False), block.numbered().tolist(), strict=False)
        if block.dropped is None:
            return [self.add(*event) for event in events]
        horizons = repeat(None) if block.horizons is None else block.horizons.tolist()
        return [
            self.result(event[0], None, horizon) if is_dropped else self.add(*event)
            for event, is_dropped, horizon in zip(events, block.dropped.tolist(), horizons, strict=False)
        ]

    def result(self, key: Any, instant: Position | None, horizon: Position | None) -> Any:
        """At that instant, or else at the key's newest position."""
        if (track := self._tracks.get(key)) is None or not _is_alive(track, horizon):
            return self.recipe.of_nothing()
        try:
            return track.result(self.recipe, track.positions[-1] if instant is None else instant)
        except BaseException:
            track.forget()
            raise

    def take_back(self, clock: Clock) -> bool:
        return True

    def hand_over(self, clock: Clock) -> bool:
        """Whether compiled code can take the next events."""
        return False

    def commit(self, horizon: Position | None) -> None:
        added, self._added = self._added, []
        for track in [added[0][1]] if len(added) == 1 else {track for _, track, _ in added}:
            track.trim(self.recipe)
        self._count_towards_sweep(len(added), horizon)

    def rollback(self) -> None:
        added, self._added = self._added, []
        for track in {track for _, track, _ in added}:
            track.forget()
        for key, track, at in reversed(added):
            track.remove(at)
            if not track.positions:
                self._tracks.pop(key, None)

    def _count_towards_sweep(self, events: int, horizon: Position | None) -> None:
        self._until_sweep -= events
        if self._until_sweep <= 0 and horizon is not None:
            self._tracks = {key: track for key, track in self._tracks.items() if track.positions[-1] >= horizon}
            self._until_sweep = max(SWEEP_EVENTS, len(self._tracks))

    def count_keys(self, horizon: Position | None) -> int:
        if horizon is not None:
            self._count_towards_sweep(self._until_sweep, horizon)
        return len(self._tracks)

    def count_rows(self, keys: list[Any]) -> int:
        """About how many rows these keys hold."""
        return sum([len(track.positions) for track in map(self._tracks.get, keys) if track])

    def history(self, horizon: Position | None, keys: list[Any] | None = None) -> History:
        """Of these keys, or else of all."""
        tracks = self._tracks if keys is None else {key: self._tracks[key] for key in keys if key in self._tracks}
        held = {key: track.needed(self.recipe) for key, track in tracks.items() if _is_alive(track, horizon)}
        positions, rows = (list(chain.from_iterable(each[side] for each in held.values())) for side in (0, 1))
        numbers = np.zeros(len(rows), np.int64)
        if self.recipe.numbered:
            numbers[:] = [0 if row is None else row[1] for row in rows]
            rows = [None if row is None else row[0] for row in rows]
        sizes = np.array([len(each[0]) for each in held.values()], np.int64)
        return History(list(held), sizes, to_array(positions), numbers, to_columns(rows, self.recipe.stored))

    def put(self, history: History, horizon: Position | None) -> None:
        """Replace these keys' rows."""
        numbered = self.recipe.numbered
        rows = python_rows(history.columns + [Column(history.numbers)] * numbered, numbered)
        positions, ends = history.positions.tolist(), history.ends.tolist()
        tracks = [self._track(positions[a:b], rows[a:b]) for a, b in zip([0, *ends], ends, strict=False)]
        self._tracks.update(zip(history.keys, tracks, strict=True))
        self._count_towards_sweep(len(tracks), horizon)


def _is_alive(track: Any, horizon: Position | None) -> bool:
    return horizon is None or track.positions[-1] >= horizon
