"""Holding a window of `approx_nunique` in little memory, by dropping the digests that later ones make useless."""

from array import array
from typing import Any

import numpy as np

from twostack.data.column import Array, Flags
from twostack.data.times import to_array
from twostack.live.history import History
from twostack.live.lowered import Lowered
from twostack.live.rules import Position
from twostack.live.tracks import SlidingTrack

FEW_ROWS = 4096
"""Thinning fewer would cost more than it saves."""


def _useful(lowered: Lowered, positions: Array, digests: Array) -> Flags:
    """Which of a key's rows can affect a later result. A digest of 0 is a missing row."""
    assert lowered.digest
    kept = np.zeros(len(digests), bool)
    entered = positions.searchsorted(lowered.rules.beyond(positions[-1:].item()))
    for part in slice(entered), slice(entered, None):  # a row that has yet to enter stands in for none that has
        present, own = np.flatnonzero(digests[part]), kept[part]
        own[present] = lowered.digest.needed(digests[part][present])
        own[present[::-1][: int(lowered.least)]] = True  # for min_periods
        own[np.flatnonzero(digests[part] == 0)[-1:]] = True  # for skipna=False
    return kept


def digests_of(history: History) -> Array:
    (column,) = history.columns
    return column.values if column.missing is None else np.where(column.missing, 0, column.values)


def thinned(lowered: Lowered, history: History) -> History:
    digests = digests_of(history)
    kept, is_long = np.ones(len(digests), bool), history.sizes > FEW_ROWS
    for end, size in zip(history.ends[is_long], history.sizes[is_long], strict=True):
        kept[end - size : end] = _useful(lowered, history.positions[end - size : end], digests[end - size : end])
    return history.where(kept)


def _compact(positions: Any, digests: Any) -> tuple[Any, Any]:
    """Arrays, or empty lists, as a track holds them."""
    fits = not len(positions) or positions.dtype == np.int64
    times = array("q", np.asarray(positions, np.int64).tobytes()) if fits else positions.tolist()
    return times, array("i", np.asarray(digests, np.int32).tobytes())


class _Keys:
    """A digest is its own key, so a view of the rows stands in for the list of them."""

    def __init__(self, track: "ThinTrack") -> None:
        self._rows = track.rows

    def __getitem__(self, at: int) -> tuple[int] | None:
        return (digest,) if (digest := self._rows[at]) else None

    def insert(self, at: int, key: Any) -> None: ...

    def __delitem__(self, at: slice) -> None: ...


class ThinTrack(SlidingTrack):
    """Its rows take twelve bytes each, and 0 is a missing one."""

    __slots__ = ("_thin_at",)

    def __init__(self, positions: Any, rows: Any) -> None:
        super().__init__(*_compact(positions, rows))
        self._thin_at = FEW_ROWS + len(rows) * 5 // 4

    def add(self, lowered: Lowered, position: Position, row: Any, places: list[int]) -> None:
        if type(self.positions) is array and not (type(position) is int and -(2**63) <= position < 2**63):
            self.positions = self.positions.tolist()
        super().add(lowered, position, row or 0, places)

    def _singly(self, position: Position, row: Any) -> tuple[Any, Any]:
        return array("q", [position]) if type(self.positions) is array else [position], array("i", [row])

    def _key(self, lowered: Lowered, row: Any) -> Any:
        return (row,) if row else None

    def _fill(self, lowered: Lowered, start: int, end: int) -> None:
        """A row at a time, because a list of all their keys would be several times the size of the window."""
        self.keys, self.held, self.present = _Keys(self), lowered.slider.build(()), 0
        self._push(lowered, range(start, end))

    def trim(self, lowered: Lowered) -> None:
        super().trim(lowered)
        if len(self.rows) < self._thin_at:
            return
        positions = np.array(self.positions) if type(self.positions) is array else to_array(self.positions)
        kept = _useful(lowered, positions, np.array(self.rows))
        if self.held:
            self._pop(lowered, map(int, self.low + np.flatnonzero(~kept[self.low : self.high])))
            self.low, self.high = int(kept[: self.low].sum()), int(kept[: self.high].sum())
        self.positions, self.rows[:] = _compact(positions[kept], np.array(self.rows)[kept])
        self._thin_at = FEW_ROWS + len(self.rows) * 5 // 4

    def needed(self, lowered: Lowered) -> tuple[Any, Any]:
        positions, rows = super().needed(lowered)
        return positions, [row or None for row in rows]
